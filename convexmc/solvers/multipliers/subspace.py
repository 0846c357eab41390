"""The subspace in which the rank of the iterate changes, and the search for it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import qr, row_lengths
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers.multipliers.lagrangian import Lagrangian

#: The usual number of guard vectors. A sparse product with fewer columns is hardly faster.
GUARD = 16
_FRESH = 2  # of them start at random each time, so that no direction stays hidden
_DEPTH = 6  # Krylov steps: the values nearest the threshold decide the gap, so a deep search pays
# The shift of the max norm's weights: the least, the number of tries, and its growth between them.
_LEAST_SHIFT, _SHIFTS, _SHIFT_GROWTH = 1e-13, 3, 3.0
_SHIFTED = 0.1  # a direction is the shift's doing if it has this share of its weight from it


@dataclass(frozen=True, eq=False)
class Subspace:
    """The span of the iterate `factors`, widened by the directions in which it most wants to grow.

    With the norm's `weights` (p, q) absorbed, X̃ = p^½ X q^½ and Z̃ = p^−½ Z q^−½. The guard vectors
    are the leading singular vectors of Z̃ outside the span of X̃. `left` and `right` are orthonormal
    bases of both together, in which X̃ is `core` and Z̃ projects to `gradient`.
    """

    factors: Matrix
    weights: Vector
    left: Matrix
    right: Matrix
    core: Matrix
    gradient: Matrix
    #: Each column is [u; v], for a descent direction uvᵀ in X̃ of slope −guard_values[k].
    guard: Matrix
    guard_values: Vector
    #: An estimate, from below, of the spectral norm of Z̃.
    top: float

    @property
    def roots(self) -> Matrix:
        """The column [p; q]^½."""
        return np.sqrt(self.weights).astype(self.left.dtype)[:, None]

    def steepest(self, count: int) -> Matrix:
        """The steepest descent directions [u; v] in the whole subspace."""
        u, _, vt = (part.astype(self.left.dtype) for part in np.linalg.svd(self.gradient))
        count = min(count, *self.gradient.shape)
        return np.vstack([self.left @ u[:, :count], self.right @ -vt[:count].T])

    def share(self, part: Vector) -> float:
        """How much of the steepest direction's weight comes from this part of `weights`."""
        return float(np.square(self.steepest(1)[:, 0]) @ (part / self.weights)) / 2


class Search:
    """Finds the subspace of each iterate, starting from the guard vectors of the one before."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        self._lagrangian, self._random = lagrangian, np.random.default_rng(0)
        self._guard: Matrix = np.zeros((lagrangian.pattern.shape[1], 0))

    def first(self, factors: Matrix) -> Subspace:
        """The subspace at the start, whose weights are all positive."""
        return self._explore(factors, self._lagrangian.mu, GUARD)

    def __call__(self, factors: Matrix, width: int, error: float) -> Subspace:
        """The subspace with `width` guard vectors, at an iterate of about this relative error."""
        lagrangian = self._lagrangian
        weights = lagrangian.mu / lagrangian.size.total
        if not lagrangian.is_max:
            return self._explore(factors, weights, width)
        # At an optimum the max norm's multipliers are in proportion to the fit's pull on each row.
        # Before it, the pulls suit Z better.
        z, sigma = lagrangian.fit.z.astype(factors.dtype, copy=False), lagrangian.size.penalty
        pulls = row_lengths(lagrangian.pattern.add_products(z, factors, np.zeros_like(factors)))
        if total := pulls.sum(dtype=np.float64):
            weights = pulls * (2 / total)
        # A pull can be 0, and Z̃ then magnifies the least error in its row. So shift the weights,
        # until it is not such rows that set the norm of Z̃. That costs the bound about `shift`.
        spread, shift = sigma * (2 / sigma.sum()), min(max(error, _LEAST_SHIFT), 1.0)
        for _ in range(_SHIFTS):
            subspace = self._explore(factors, weights + shift * spread, width)
            ratio = subspace.top / lagrangian.lam
            if ratio < 1 + _SHIFT_GROWTH * shift or subspace.share(shift * spread) < _SHIFTED:
                break
            shift *= _SHIFT_GROWTH * ratio
        return subspace

    def _explore(self, factors: Matrix, weights: Vector, width: int) -> Subspace:
        pattern, z, dtype = self._lagrangian.pattern, self._lagrangian.fit.z, factors.dtype
        (n, m), rank = pattern.shape, factors.shape[1]
        roots = np.sqrt(weights).astype(dtype)
        if (roots != 1).any():
            z = z / (roots[:n].take(pattern.rows) * roots[n:].take(pattern.cols))
        matrix, scaled = pattern.matrix(z.astype(dtype, copy=False)), roots[:, None] * factors

        known, right_core = qr(scaled[n:])
        width = min(width, m)
        kept = self._guard[:, : max(width - _FRESH, 0)]
        block = np.hstack([kept, self._random.standard_normal((m, width - kept.shape[1]))])
        values, v = leading_vectors(matrix, known, block.astype(dtype), width, _DEPTH)
        self._guard, right = v, np.hstack([known, v])
        image = matrix @ right
        u = image[:, known.shape[1] :] / -np.where(values > 0, values, np.inf).astype(dtype)
        left, left_core = qr(np.hstack([scaled[:n], u]))

        gradient = (left.T @ image).astype(np.float64)
        core = np.zeros_like(gradient)
        core[:, : len(right_core)] = left_core[:, :rank].astype(np.float64) @ right_core.T
        top = math.sqrt(max(np.linalg.eigvalsh(gradient.T @ gradient)[-1], 0))
        guard = np.vstack([u, v])
        return Subspace(factors, weights, left, right, core, gradient, guard, values, top)
