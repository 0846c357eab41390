"""The directions in which the iterate most wants to grow, and the dual norm that they show.

Throughout, the norm's weights p and q are absorbed: X̃ = p^½ X q^½ and Z̃ = p^−½ Z q^−½.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import qr, row_lengths
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.lagrangian import LagrangianValue


class Subspace(NamedTuple):
    """The row space of an iterate, oversampled by the leading singular vectors of Z̃ outside it."""

    factors: Matrix
    weights: Vector
    #: An orthonormal basis, which ends with the extra vectors; and Z̃ times it.
    basis: Matrix
    image: Matrix
    #: The extra vectors, as columns that could be added to W; and their singular values.
    extra: Matrix
    values: Vector
    #: An estimate, from below, of the dual norm of Z.
    top: float
    #: Gives Z̃'s leading directions in the whole subspace, which a short column of W can hide.
    steepest: Callable[[], Matrix]

    @property
    def roots(self) -> Matrix:
        """The square roots of the weights, as a column."""
        return np.sqrt(self.weights).astype(self.basis.dtype)[:, None]

    def block(self, width: int, random: np.random.Generator) -> Matrix:
        """A start for the next search. Part is random, so that no direction stays hidden."""
        kept = self.basis[:, self.basis.shape[1] - self.extra.shape[1] :][:, : width - 1]
        return np.hstack([kept, random.standard_normal((len(kept), width - kept.shape[1]))])


def search(kernel: Kernel, factors: Matrix, z: Vector, weights: Vector, block: Matrix) -> Subspace:
    """The subspace with as many extra vectors as `block`, from which their search starts."""
    norm, dtype, width = kernel.norm, factors.dtype, block.shape[1]
    roots, block = np.sqrt(weights).astype(dtype), block.astype(dtype)
    matrix: Any = kernel.adjoint(z.astype(dtype, copy=False), roots)
    known, shift = qr(norm.split(roots[:, None] * factors)[1])[0], 0.0
    if not norm.rectangular:
        # A semidefinite X grows along the most negative eigenvectors of Z̃ + Z̃ᵀ. After a shift by at
        # least its largest eigenvalue, those are the leading singular vectors.
        shift = 2 * float(leading_vectors(matrix, known[:, :0], block, 1, tuning.DEPTH)[0][0])
        matrix = _ShiftedSymmetric(matrix, shift)
    values, vectors = leading_vectors(matrix, known, block, width, tuning.DEPTH)
    basis = np.hstack([known, vectors])
    image = matrix @ basis
    gram = (image.T @ image).astype(np.float64)
    top = math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0))

    def as_columns(left: Matrix, right: Matrix, values: Any) -> Matrix:
        """Columns of W from right singular vectors, their images and their values."""
        left = left / -np.where(values > 0, values, np.inf).astype(dtype)
        return norm.stack(left, right) / roots[:, None]

    def steepest() -> Matrix:
        leading = np.linalg.eigh(gram)[1][:, -tuning.NEAR // 2 :].astype(dtype)
        return as_columns(image @ leading, basis @ leading, np.array(top))

    extra = as_columns(image[:, known.shape[1] :], vectors, values)
    return Subspace(
        factors, weights, basis, image, extra, values - shift, max(top - shift, 0.0), steepest
    )


class _ShiftedSymmetric(NamedTuple):
    """The matrix M + Mᵀ − shift·I."""

    matrix: Any
    shift: float

    def __matmul__(self, block: Matrix) -> Matrix:
        return self.matrix @ block + self.matrix.T @ block - self.shift * block

    @property
    def T(self) -> _ShiftedSymmetric:
        return self


def dual_weights(point: LagrangianValue, totals: Vector, error: float) -> Vector:
    """The norm's weights that suit Z best, at an iterate of about this relative error.

    Where the weights can move, those of an optimum are in proportion to the row norms of the fit's
    gradient, up to their caps, and before it those norms suit Z better than the multipliers do. A
    row of weight 0 magnifies the least error in Z. So a cell between two such rows is added to both,
    as in Gershgorin's theorem, and every weight is raised by about the error. `totals` are Z's
    entries.
    """
    kernel, penalty = point.lagrangian.kernel, point.lagrangian.norm.penalty
    if penalty is None:
        return point.p
    gradient = kernel.add_products(point.z, point.factors, np.zeros_like(point.factors))
    sizes, inactive = row_lengths(gradient), point.p == 0
    if inactive.any():
        between_inactive = inactive * kernel.sizes_among(totals, inactive)
        sizes = sizes + between_inactive * math.sqrt(2 * point.a.max())
    weights = sizes * (2 / sizes.sum()) if sizes.any() else point.p
    weights = weights + min(max(error, EPS), 1.0) * penalty * (2 / penalty.sum())
    return kernel.norm.feasible(kernel.norm.split(weights))
