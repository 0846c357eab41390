"""An approximate inverse of the Lagrangian's Hessian in the factors.

The Hessian is S on each column of W, plus the curvature of the terms. Its diagonal deals with rows
of very different weight. What is left ill conditioned is that S is nearly singular along the
singular vectors of Z near the threshold, where a short column of W meets little other curvature.
Those few directions are known from the rank step, and are deflated.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.lowrank import tuning
from convexmc.solvers.lowrank.lagrangian import Point
from convexmc.solvers.lowrank.subspace import Subspace

_BATCH = 2**16  # numbers in a batch of rows


class Preconditioner:
    """M, at a point. It deflates only if it is given a subspace that nearly holds the factors."""

    def __init__(self, point: Point, curvature: Vector, subspace: Subspace | None) -> None:
        factors, penalty, dtype = point.factors, point.lagrangian.norm.penalty, point.x.dtype
        operator, self._parts = point.lagrangian.operator, point.lagrangian.parts
        size = (_BATCH // (factors.shape[1] + 1) or 1) * (factors.shape[1] or 1)
        cuts = {*range(0, factors.size, size), factors.size, len(point.variables)}
        self.batches = [slice(*ends) for ends in pairwise(sorted(cuts))] or [slice(0, 0)]
        if point.effects.size:
            own = point.nu * (tuning.OVERLAP * operator.sums(curvature, 2) + operator.ridge)
            self._effects = (1 / np.where(own > 0, own, np.inf)).astype(dtype)
        p = point.p
        if penalty is not None:  # the norm is linear in a row whose weight is at its cap
            below = np.hstack([side.below_cap(p[k]) for side, k in point.lagrangian.norm.parts])
            p = p + tuning.INACTIVE_ROW_DAMPING * 2 * penalty / penalty.sum() * below
            penalty = penalty * below
        fit = operator.diagonal(point.nu * curvature, factors)
        self._scale = 1 / (tuning.OVERLAP * fit + (point.lam * p).astype(dtype)[:, None])
        self._correlated = [
            (rows, own.inverse(tuning.OVERLAP * fit[rows], point.lam * p[rows]))
            for rows, own in operator.correlations
            if penalty is None and factors.size
        ]
        self._normal = self._basis = None
        if penalty is not None:  # row i's penalty adds λρ_i·W_i W_iᵀ: Sherman and Morrison undo it
            self._normal, rho = self._scale * factors, point.lam * penalty
            damping = rho / (1 + rho * np.vecdot(self._normal, factors))
            self._normal *= np.sqrt(damping).astype(dtype)[:, None]
        if subspace is not None and factors.size and not self._correlated:
            self._basis, self._gain = _deflation(point, fit, subspace)

    def __call__(self, whole: Vector, /) -> Callable[[slice], Vector]:
        """The function from one of the `batches` to that part of M times a gradient."""
        gradient, in_effects = self._parts(whole)
        short, normal, basis = slice(-tuning.DEFLATED, None), self._normal, self._basis
        if self._correlated:  # they take the place of the diagonal, in whole factors
            scaled_all = gradient * self._scale
            for rows, inverse in self._correlated:
                scaled_all[rows] = inverse(gradient[rows])
        along = None if basis is None else self._gain * (basis.T @ gradient[:, short])

        def scaled(batch: slice) -> Vector:
            if batch.start == gradient.size:
                return in_effects * self._effects if in_effects.size else in_effects
            rows = slice(batch.start // gradient.shape[1], batch.stop // gradient.shape[1])
            out = scaled_all[rows] if self._correlated else gradient[rows] * self._scale[rows]
            if normal is not None:
                out -= np.vecdot(normal[rows], gradient[rows])[:, None] * normal[rows]
            if basis is not None and along is not None:
                out[:, short] += basis[rows] @ along
            return out.ravel()

        return scaled


def _deflation(point: Point, fit: Matrix, subspace: Subspace) -> tuple[Matrix, Matrix]:
    """Directions b_j, and how much further than the diagonal says column i may move along each.

    With σ_j the singular value of Z̃ along b_j, the curvature there is c = lam − σ_j + (the fit's),
    where the diagonal sees c + σ_j. If W itself has length along b_j, the fit resists more.
    """
    lam, dtype = point.lam, fit.dtype
    weights = subspace.weights.astype(dtype)
    factors, fit = point.factors[:, -tuning.DEFLATED :], fit[:, -tuning.DEFLATED :]
    shortest = subspace.factors[:, -tuning.DEFLATED // 2 :]
    basis = np.hstack([shortest, subspace.guard], dtype=dtype)
    lengths = np.sqrt(weights @ np.square(basis))
    basis /= np.where(lengths > 0, lengths, 1)
    values = np.append(np.full(shortest.shape[1], lam), (point.nu * subspace.values).clip(0, lam))[
        :, None
    ]
    held = np.square((weights[:, None] * basis).T @ factors).sum(axis=1, keepdims=True)
    along = np.square(basis).T @ fit * (1 + held / (weights @ np.square(factors)))
    curvature = lam * (1 + tuning.DEFLATED_FLOOR) - values + tuning.OVERLAP * along
    return basis, (1 / curvature - 1 / (curvature + values)).astype(dtype)
