"""An approximate inverse of the Lagrangian's Hessian in the factors.

The Hessian is S = diag(μ) + [[0, Z], [Zᵀ, 0]] on each column of W, plus the curvature of the fit.
Its diagonal deals with rows of very different weight. What is left ill conditioned is that S is
nearly singular along the singular vectors of Z near the threshold, and the fit hardly stiffens a
short column of W there. Those few directions are known from the rank step, and are deflated.
"""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.multipliers.lagrangian import Lagrangian
from convexmc.solvers.multipliers.subspace import Subspace

# U and V move at once, and their effects on x add up. So do those of the deflated directions.
_OVERLAP, _DEFLATED_OVERLAP = 2, 3
# This many of the last columns of W, which are the shortest, are deflated. Half as many serve as
# directions, beside the guard vectors.
_SHORT = 32
_LEAST_CURVATURE = 5e-3  # as a share of lam: the directions are not known well enough for less
# A row of the max norm whose multiplier is now 0 may need one a step later. So every row is treated
# as having this share of a typical multiplier more.
_ROW_FLOOR = 0.5


class Preconditioner:
    """M, at these factors. It deflates only if it is given a subspace that nearly holds them."""

    def __init__(self, lagrangian: Lagrangian, factors: Matrix, subspace: Subspace | None) -> None:
        mu, sigma, dtype = lagrangian.mu, lagrangian.size.penalty, factors.dtype
        if lagrangian.is_max:
            mu = mu + _ROW_FLOOR * mu.sum() / sigma.sum() * sigma
        squares = np.square(factors)
        fit = lagrangian.pattern.add_products(lagrangian.curvature, squares, np.zeros_like(squares))
        self._scale = 1 / (_OVERLAP * fit + mu.astype(dtype)[:, None])
        self._normal = self._basis = None
        if lagrangian.is_max:  # row i's penalty adds 4σ_i·W_i W_iᵀ: Sherman and Morrison undo it
            self._normal = self._scale * factors
            damping = 4 * sigma / (1 + 4 * sigma * np.vecdot(self._normal, factors))
            self._normal *= np.sqrt(damping).astype(dtype)[:, None]
        if subspace is not None and factors.size:
            self._basis, self._gain = _deflation(lagrangian.lam, factors, fit, subspace)

    def __call__(self, gradient: Vector, out: Vector) -> None:
        """Write M·gradient to `out`. Both are factors, flattened."""
        gradient, out = gradient.reshape(self._scale.shape), out.reshape(self._scale.shape)
        np.multiply(gradient, self._scale, out=out)
        if self._normal is not None:
            out -= np.vecdot(self._normal, gradient)[:, None] * self._normal
        if self._basis is not None:
            out[:, -_SHORT:] += self._basis @ (self._gain * (self._basis.T @ gradient[:, -_SHORT:]))


def _deflation(
    lam: float, factors: Matrix, fit: Matrix, subspace: Subspace
) -> tuple[Matrix, Matrix]:
    """Directions b_j, and how much further than the diagonal says column i may move along each.

    With σ_j the singular value of Z̃ along b_j, the curvature there is c = lam − σ_j + (the fit's),
    where the diagonal sees c + σ_j. If W itself has length along b_j, the fit resists more.
    """
    weights = subspace.weights.astype(factors.dtype)
    factors, fit = factors[:, -_SHORT:], fit[:, -_SHORT:]
    shortest = subspace.factors[:, -_SHORT // 2 :]
    basis = np.hstack([shortest, subspace.guard / subspace.roots], dtype=factors.dtype)
    lengths = np.sqrt(weights @ np.square(basis))
    basis /= np.where(lengths > 0, lengths, 1)
    values = np.append(np.full(shortest.shape[1], lam), subspace.guard_values.clip(0, lam))[:, None]
    held = np.square((weights[:, None] * basis).T @ factors).sum(axis=1, keepdims=True)
    stiffness = np.square(basis).T @ fit * (1 + held / (weights @ np.square(factors)))
    curvature = lam * (1 + _LEAST_CURVATURE) - values + _DEFLATED_OVERLAP * stiffness
    return basis, (1 / curvature - 1 / (curvature + values)).astype(factors.dtype)
