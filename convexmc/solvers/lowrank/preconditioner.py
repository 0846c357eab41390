"""An approximate inverse of the Lagrangian's Hessian in the factors and the effects.

In the symbols of `lagrangian`, the Hessian is S on each column of W, plus the curvature of the
terms. Its diagonal deals with rows of very different weight. Two parts off the diagonal are
inverted as well: the penalty on the length of each row, where the norm's weights can move, and the
correlation of any features.

What is left ill conditioned is that S is nearly singular along the singular vectors of Z whose
values are near lam, where a short column of W meets little other curvature. Those few directions
are known from the search. They are deflated, which means that each gets a step size of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

_BATCH = 2**16  # numbers in a batch of rows, which should fit in cache


class Preconditioner:
    """The approximate inverse M at a point, where the fit has this curvature in each entry.

    It deflates only if it is given a subspace, which must nearly hold the factors. It is a
    `convexmc.linalg.lbfgs.Metric`, so it gives its product with a gradient one batch at a time.
    """

    def __init__(
        self, point: LagrangianValue, curvature: Vector, subspace: Subspace | None
    ) -> None:
        factors, penalty, dtype = point.factors, point.lagrangian.norm.penalty, point.x.dtype
        kernel, self._unpacked = point.lagrangian.kernel, point.lagrangian.unpacked
        self.batches = _batches(point)

        # The diagonal. An effect that no entry sees has no curvature, and does not move.
        in_theta = point.nu * tuning.OVERLAP * kernel.effect_sums(curvature, 2)
        self._theta_scale = (1 / np.where(in_theta > 0, in_theta, np.inf)).astype(dtype)
        p = point.p
        if penalty is not None:  # the norm is linear in a row whose weight is at its cap
            below_cap = kernel.norm.by_side(lambda side, p: side.below_cap(p), p)
            # A row of weight 0 may gain one, so it is damped by a share of its typical weight. The
            # typical weights are in proportion to the penalty parameters, and sum to 2 as p does.
            p = p + tuning.INACTIVE_ROW_DAMPING * 2 * penalty / penalty.sum() * below_cap
            penalty = penalty * below_cap
        fit = tuning.OVERLAP * kernel.hessian_diagonal(point.nu * curvature, factors)
        of_norm = (point.lam * p).astype(dtype)[:, None]
        self._scale = 1 / (fit + of_norm)  # the inverse of the diagonal, in the shape of W

        # The parts off the diagonal.
        self._correlated = [
            (rows, correlation.inverse(fit[rows], point.lam * p[rows]))
            for rows, correlation in kernel.correlations
            if penalty is None and factors.size
        ]
        self._normal = self._deflation = None
        if penalty is not None:
            # Row i's penalty adds λρ_i·W_i W_iᵀ to the Hessian. By the Sherman–Morrison formula,
            # that takes n_i n_iᵀ from the inverse, where n_i is row i of `_normal`.
            self._normal, rho = self._scale * factors, point.lam * penalty
            damping = rho / (1 + rho * np.vecdot(self._normal, factors))
            self._normal *= np.sqrt(damping).astype(dtype)[:, None]
        if subspace is not None and factors.size and not self._correlated:
            self._deflation = _deflation(point, fit, subspace)

    def __call__(self, whole: Vector, /) -> Callable[[slice], Vector]:
        """The function from one of the `batches` to that part of M times a gradient."""
        gradient, in_theta = self._unpacked(whole)
        normal = self._normal
        if self._correlated:  # they take the place of the diagonal, in whole factors
            scaled_all = gradient * self._scale
            for rows, inverse in self._correlated:
                scaled_all[rows] = inverse(gradient[rows])
        shortest = slice(-tuning.DEFLATED, None)
        if self._deflation is not None:
            basis, extra_steps = self._deflation
            along = extra_steps * (basis.T @ gradient[:, shortest])

        def scaled(batch: slice) -> Vector:
            if batch.start == gradient.size:  # this batch is θ
                return in_theta * self._theta_scale
            rows = slice(batch.start // gradient.shape[1], batch.stop // gradient.shape[1])
            out = scaled_all[rows] if self._correlated else gradient[rows] * self._scale[rows]
            if normal is not None:
                out -= np.vecdot(normal[rows], gradient[rows])[:, None] * normal[rows]
            if self._deflation is not None:
                out[:, shortest] += basis[rows] @ along
            return out.ravel()

        return scaled


def _batches(point: LagrangianValue) -> list[slice]:
    """Slices that cover the variables: whole rows of W in each, and then θ in one of its own."""
    rows_in_batch = _BATCH // (point.rank + 1) or 1
    batch_size, theta_start = rows_in_batch * (point.rank or 1), point.factors.size
    cuts = {*range(0, theta_start, batch_size), theta_start, len(point.variables)}
    return [slice(*ends) for ends in pairwise(sorted(cuts))] or [slice(0, 0)]


def _deflation(point: LagrangianValue, fit: Matrix, subspace: Subspace) -> tuple[Matrix, Matrix]:
    """Directions b_j, and how much further than the diagonal says column i may move along each.

    The directions are the shortest columns of the searched W and the subspace's extra vectors, and
    the columns that move are the last, which are the shortest. `fit` is the fit's Hessian diagonal.

    With σ_j the singular value of Z̃ along b_j, the curvature there is c = lam − σ_j + (the fit's),
    where the diagonal sees c + σ_j. If W itself has length along b_j, the fit resists more.

    Returns the b_j as columns, and a matrix with the extra step 1/c − 1/(c + σ_j) in cell (j, i).
    """
    lam, dtype = point.lam, fit.dtype
    weights = subspace.weights.astype(dtype)
    factors, fit = point.factors[:, -tuning.DEFLATED :], fit[:, -tuning.DEFLATED :]

    # The directions have length 1 in the norm's weights.
    shortest = subspace.factors[:, -tuning.DEFLATED // 2 :]
    basis = np.hstack([shortest, subspace.extra], dtype=dtype)
    lengths = np.sqrt(weights @ np.square(basis))
    basis /= np.where(lengths > 0, lengths, 1)

    # Their singular values σ_j. Along a column of an optimal W, that is lam.
    extra_values = (point.nu * subspace.values).clip(0, lam)
    values = np.append(np.full(shortest.shape[1], lam), extra_values)[:, None]

    # The fit's curvature along b_j in column i, raised by W's squared length along b_j.
    components = (weights[:, None] * basis).T @ factors
    overlaps = np.square(components).sum(axis=1, keepdims=True)
    squared_lengths = weights @ np.square(factors)
    of_fit = np.square(basis).T @ fit * (1 + overlaps / squared_lengths)
    curvature = lam * (1 + tuning.DEFLATED_FLOOR) - values + of_fit
    return basis, (1 / curvature - 1 / (curvature + values)).astype(dtype)
