"""The directions in which the iterate most wants to grow, and the dual norm that they show."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import qr, row_lengths
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers.lowrank import tuning
from convexmc.solvers.lowrank.lagrangian import Point
from convexmc.solvers.lowrank.operator import Operator


class Subspace(NamedTuple):
    """The row space of an iterate, widened by guard vectors.

    With the norm's `weights` (p, q) absorbed, X̃ = p^½ X q^½ and Z̃ = p^−½ Z q^−½. The guard vectors
    are the leading singular vectors of Z̃ outside the row space of X̃.
    """

    factors: Matrix
    weights: Vector
    #: An orthonormal basis, which ends with the guard vectors; and Z̃ times it.
    right: Matrix
    image: Matrix
    #: Each column is [u; v], for a direction uvᵀ in X along which the fit has slope −values[k].
    guard: Matrix
    values: Vector
    #: An estimate, from below, of the spectral norm of Z̃.
    top: float

    @property
    def roots(self) -> Matrix:
        """The column [p; q]^½."""
        return np.sqrt(self.weights).astype(self.right.dtype)[:, None]

    def block(self, width: int, random: np.random.Generator) -> Matrix:
        """A start for the next search. Part is random, so that no direction stays hidden."""
        kept = self.right[:, self.right.shape[1] - len(self.values) :][:, : width - 1]
        return np.hstack([kept, random.standard_normal((len(kept), width - kept.shape[1]))])

    def steepest(self) -> Matrix:
        """Z̃'s leading directions [u; v] in the whole subspace, which a short column can hide."""
        v = np.linalg.eigh(self.image.T @ self.image)[1][:, -tuning.NEAR // 2 :]
        return np.vstack([self.image @ v / -(self.top or 1.0), self.right @ v]) / self.roots


def search(
    operator: Operator, factors: Matrix, z: Vector, weights: Vector, block: Matrix
) -> Subspace:
    """The subspace with as many guard vectors as `block`, from which their search starts."""
    n, dtype = operator.shape[0], factors.dtype
    roots = np.sqrt(weights).astype(dtype)
    matrix, roots = operator.matrix(z.astype(dtype, copy=False), roots), roots[:, None]
    known = qr(roots[n:] * factors[n:])[0]
    values, v = leading_vectors(matrix, known, block.astype(dtype), block.shape[1], tuning.DEPTH)
    image = matrix @ (right := np.hstack([known, v]))
    u = image[:, known.shape[1] :] / -np.where(values > 0, values, np.inf).astype(dtype)
    top = math.sqrt(max(np.linalg.eigvalsh((image.T @ image).astype(np.float64))[-1], 0))
    return Subspace(factors, weights, right, image, np.vstack([u, v]) / roots, values, top)


def dual_weights(point: Point, totals: Vector, error: float) -> Vector:
    """The norm's weights that suit Z best, at an iterate of about this relative error.

    Where the weights can move, those of an optimum are in proportion to the fit's pull on each
    row, up to their caps, and before it the pulls suit Z better than the multipliers do. A row of
    weight 0 magnifies the least error in Z. So a cell between two such rows is added to both, as in
    Gershgorin's theorem, and every weight is raised by about the error. `totals` are Z's entries.
    """
    operator, penalty = point.lagrangian.operator, point.lagrangian.norm.penalty
    if penalty is None:
        return point.p
    pulls, idle = row_lengths(operator.products(point.z, point.factors)), point.p == 0
    if idle.any():
        strays = idle * operator.among(totals, idle)
        pulls = pulls + strays * math.sqrt(2 * point.a.max())
    weights = pulls * (2 / pulls.sum()) if pulls.any() else point.p
    weights = weights + min(max(error, EPS), 1.0) * penalty * (2 / penalty.sum())
    return np.hstack([side.feasible(weights[k]) for side, k in point.lagrangian.norm.parts])
