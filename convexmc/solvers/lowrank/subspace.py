"""The search for the directions in which new columns would lower the objective fastest.

They are the leading singular vectors of the fit's gradient Z = A*(z), and the largest singular
value is the dual norm of Z, which the gap depends on.

Throughout, the norm's row weights p and column weights q are absorbed, as X̃ = p^½ X q^½ and
Z̃ = p^−½ Z q^−½. The norm is then the trace norm of X̃, and its dual is the spectral norm of Z̃.
A vector is a right singular vector, with one number for each column of X. A pair of singular
vectors with Z̃v = σu gives W the new column [−u; v], divided by the roots of the weights. That adds
−uvᵀ to X̃, along which the fit falls at the rate σ. The other symbols are those of `lagrangian`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import orthonormalize
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.kernel import Kernel


class Subspace(NamedTuple):
    """The row space of X̃, with the *extra* vectors: the leading singular vectors outside it."""

    #: The iterate's W, and the weights, p and then q, that the search used.
    factors: Matrix
    weights: Vector
    #: An orthonormal basis, which ends with the extra vectors that were found; and Z̃ times it.
    basis: Matrix
    image: Matrix
    #: The extra vectors, as columns that could be added to W; and their singular values.
    extra: Matrix
    values: Vector
    #: An estimate, from below, of the dual norm of Z.
    dual_norm: float
    #: Gives Z̃'s leading singular vectors in the whole subspace, as columns for W. The extra
    #: vectors miss any that lie along a short column of W.
    steepest: Callable[[], Matrix]

    @property
    def roots(self) -> Matrix:
        """The square roots of the weights, as a column."""
        return np.sqrt(self.weights).astype(self.basis.dtype)[:, None]

    def next_block(self, width: int, random: np.random.Generator) -> Matrix:
        """A start of `width` vectors for the next search: the extra vectors, and random ones.

        At least one is random, so that no direction stays hidden.
        """
        first_extra = self.basis.shape[1] - self.extra.shape[1]
        kept = self.basis[:, first_extra : first_extra + width - 1]
        fresh = random.standard_normal((len(kept), width - kept.shape[1]))
        return np.hstack([kept, fresh])


def search(kernel: Kernel, factors: Matrix, z: Vector, weights: Vector, block: Matrix) -> Subspace:
    """The subspace for W and z, with an extra vector for each column of the starting `block`.

    `weights` has p and then q. There are fewer extra vectors if the row space leaves no room.
    """
    norm, dtype, width = kernel.norm, factors.dtype, block.shape[1]
    roots, block = np.sqrt(weights).astype(dtype), block.astype(dtype)
    matrix: Any = kernel.adjoint(z.astype(dtype, copy=False), roots)
    _, right_factor = norm.split(roots[:, None] * factors)
    known, shift = orthonormalize(right_factor), 0.0
    if not norm.rectangular:
        # A semidefinite X grows along the most negative eigenvectors of Z̃ + Z̃ᵀ. After a shift by
        # at least its largest eigenvalue, those are the leading singular vectors. Twice the
        # spectral norm of Z̃ is such a shift.
        largest, _ = leading_vectors(matrix, known[:, :0], block, 1, tuning.KRYLOV_DEPTH)
        shift = 2 * float(largest[0])
        matrix = _ShiftedSymmetric(matrix, shift)
    values, vectors = leading_vectors(matrix, known, block, width, tuning.KRYLOV_DEPTH)
    basis = np.hstack([known, vectors])
    image = matrix @ basis
    gram = (image.T @ image).astype(np.float64)
    spectral_norm = math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0))

    def as_columns(images: Matrix, right: Matrix, values: Any) -> Matrix:
        """The columns [−u; v] for W, from the singular vectors v, with Z̃v = value·u."""
        left = images / -np.where(values > 0, values, np.inf).astype(dtype)
        return norm.stack(left, right) / roots[:, None]

    def steepest() -> Matrix:
        """The leading NEAR_THRESHOLD/2 singular vectors in the basis, scaled by the top value."""
        leading = np.linalg.eigh(gram)[1][:, -tuning.NEAR_THRESHOLD // 2 :].astype(dtype)
        return as_columns(image @ leading, basis @ leading, np.array(spectral_norm))

    extra = as_columns(image[:, known.shape[1] :], vectors, values)
    dual_norm = max(spectral_norm - shift, 0.0)
    return Subspace(factors, weights, basis, image, extra, values - shift, dual_norm, steepest)


class _ShiftedSymmetric(NamedTuple):
    """The matrix M + Mᵀ − shift·I."""

    matrix: Any
    shift: float

    def __matmul__(self, block: Matrix) -> Matrix:
        return self.matrix @ block + self.matrix.T @ block - self.shift * block

    @property
    def T(self) -> _ShiftedSymmetric:
        return self
