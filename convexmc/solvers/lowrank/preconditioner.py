"""An approximate inverse of the Lagrangian's Hessian in the factors and the effects.

The Hessian is S on each column of W, plus the curvature of the terms. Its diagonal deals with rows
of very different weight. Two parts off the diagonal are inverted as well: the penalty on the length
of each row, where the norm's weights can move, and the correlation of any features.

What is left ill conditioned is that S is nearly singular along the singular vectors of Z near the
threshold, where a short column of W meets little other curvature. Those few directions are known
from the rank step, and are deflated.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

_BATCH = 2**16  # numbers in a batch of rows


class Preconditioner:
    """The approximate inverse M at a point, where the fit has this curvature in each entry.

    It deflates only if it is given a subspace that nearly holds the factors.
    """

    def __init__(
        self, point: LagrangianValue, curvature: Vector, subspace: Subspace | None
    ) -> None:
        factors, penalty, dtype = point.factors, point.lagrangian.norm.penalty, point.x.dtype
        kernel, self._parts = point.lagrangian.kernel, point.lagrangian.parts
        size = (_BATCH // (factors.shape[1] + 1) or 1) * (factors.shape[1] or 1)
        cuts = {*range(0, factors.size, size), factors.size, len(point.variables)}
        self.batches = [slice(*ends) for ends in pairwise(sorted(cuts))] or [slice(0, 0)]
        in_theta = point.nu * tuning.OVERLAP * kernel.effect_sums(curvature, 2)
        self._theta_scale = (1 / np.where(in_theta > 0, in_theta, np.inf)).astype(dtype)
        p = point.p
        if penalty is not None:  # the norm is linear in a row whose weight is at its cap
            below = kernel.norm.by_side(lambda side, p: side.below_cap(p), p)
            p = p + tuning.INACTIVE_ROW_DAMPING * 2 * penalty / penalty.sum() * below
            penalty = penalty * below
        fit = tuning.OVERLAP * kernel.hessian_diagonal(point.nu * curvature, factors)
        self._scale = 1 / (fit + (point.lam * p).astype(dtype)[:, None])
        self._correlated = [
            (rows, own.inverse(fit[rows], point.lam * p[rows]))
            for rows, own in kernel.correlations
            if penalty is None and factors.size
        ]
        self._normal = self._deflation = None
        if penalty is not None:  # row i's penalty adds λρ_i·W_i W_iᵀ: Sherman and Morrison undo it
            self._normal, rho = self._scale * factors, point.lam * penalty
            damping = rho / (1 + rho * np.vecdot(self._normal, factors))
            self._normal *= np.sqrt(damping).astype(dtype)[:, None]
        if subspace is not None and factors.size and not self._correlated:
            self._deflation = _deflation(point, fit, subspace)

    def __call__(self, whole: Vector, /) -> Callable[[slice], Vector]:
        """The function from one of the `batches` to that part of M times a gradient."""
        (gradient, in_theta), normal = self._parts(whole), self._normal
        if self._correlated:  # they take the place of the diagonal, in whole factors
            scaled_all = gradient * self._scale
            for rows, inverse in self._correlated:
                scaled_all[rows] = inverse(gradient[rows])
        shortest = slice(-tuning.DEFLATED, None)
        if self._deflation is not None:
            basis, gains = self._deflation
            along = gains * (basis.T @ gradient[:, shortest])

        def scaled(batch: slice) -> Vector:
            if batch.start == gradient.size:
                return in_theta * self._theta_scale
            rows = slice(batch.start // gradient.shape[1], batch.stop // gradient.shape[1])
            out = scaled_all[rows] if self._correlated else gradient[rows] * self._scale[rows]
            if normal is not None:
                out -= np.vecdot(normal[rows], gradient[rows])[:, None] * normal[rows]
            if self._deflation is not None:
                out[:, shortest] += basis[rows] @ along
            return out.ravel()

        return scaled


def _deflation(point: LagrangianValue, fit: Matrix, subspace: Subspace) -> tuple[Matrix, Matrix]:
    """Directions b_j, and how much further than the diagonal says column i may move along each.

    With σ_j the singular value of Z̃ along b_j, the curvature there is c = lam − σ_j + (the fit's),
    where the diagonal sees c + σ_j. If W itself has length along b_j, the fit resists more.
    """
    lam, dtype = point.lam, fit.dtype
    weights = subspace.weights.astype(dtype)
    factors, fit = point.factors[:, -tuning.DEFLATED :], fit[:, -tuning.DEFLATED :]
    shortest = subspace.factors[:, -tuning.DEFLATED // 2 :]
    basis = np.hstack([shortest, subspace.extra], dtype=dtype)
    lengths = np.sqrt(weights @ np.square(basis))
    basis /= np.where(lengths > 0, lengths, 1)
    values = np.append(np.full(shortest.shape[1], lam), (point.nu * subspace.values).clip(0, lam))
    overlaps = np.square((weights[:, None] * basis).T @ factors).sum(axis=1, keepdims=True)
    of_fit = np.square(basis).T @ fit * (1 + overlaps / (weights @ np.square(factors)))
    curvature = lam * (1 + tuning.DEFLATED_FLOOR) - values[:, None] + of_fit
    return basis, (1 / curvature - 1 / (curvature + values[:, None])).astype(dtype)
