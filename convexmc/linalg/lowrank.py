"""Matrices held as factors, X = left @ right.T."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector

# Householder QR is as fast on a block with fewer rows per column, or fewer rows, than these.
_CHOLESKY_ASPECT, _CHOLESKY_ROWS = 2, 150
_SAFE_LENGTH = 1e-15  # products of two such lengths are far from underflow in single precision
_MOST_ERROR = 1e-3  # the largest loss of orthogonality that a second Cholesky pass is left to mend
_WELL_CONDITIONED = 16  # below this condition number of the Gram matrix, one pass is enough


def row_lengths(matrix: Matrix) -> Vector:
    """The Euclidean length of each row."""
    lengths: Vector = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return lengths


def svd(left: Matrix, right: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """The thin singular value decomposition X = U diag(s) Vᵀ, as (U, s, V)."""
    (u, a), (v, b) = qr(left), qr(right)
    rotate_left, s, rotate_right = np.linalg.svd(a @ b.T, full_matrices=False)
    return u @ rotate_left, s, v @ rotate_right.T


def trim(left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
    """Factors with only as many columns as X has rank, and no row longer than it was.

    The rows of each factor are projected onto the span of the other's, less the directions whose
    singular value is below `cut` of the largest. Unlike an SVD, this cannot raise the max norm.
    """
    for _ in range(2):  # once for each factor, since each pass swaps them
        _, s, vt = np.linalg.svd(qr(right)[1], full_matrices=False)
        basis = vt[s > cut * s.max(initial=0)].T
        left, right = right @ basis, left @ basis
    return left, right


def orthonormalize(block: Matrix) -> Matrix:
    """An orthonormal basis whose span holds the columns of `block`."""
    return qr(block)[0]


def qr(block: Matrix) -> tuple[Matrix, Matrix]:
    """The thin QR factorisation.

    Cholesky QR is several times faster than Householder QR on a tall block, but it squares the
    condition number. So it is repeated once where needed, and Householder takes what is left.
    """
    n, k = block.shape
    basis, triangle, eps = block, np.eye(k), float(np.finfo(block.dtype).eps)
    tall = k > 0 and n > max(_CHOLESKY_ASPECT * k, _CHOLESKY_ROWS)
    for _ in range(2 if tall else 0):  # each `break` leaves the block to Householder QR
        gram = (basis.T @ basis).astype(np.float64)
        lengths = np.sqrt(gram.diagonal())
        if not (lengths.min() > _SAFE_LENGTH and lengths.max() < 1 / _SAFE_LENGTH):
            break
        try:  # the columns are scaled to length 1, so that only their angles affect the condition
            factor = np.linalg.cholesky(gram / np.outer(lengths, lengths)).T
        except np.linalg.LinAlgError:
            break
        inverse = np.linalg.inv(factor)
        condition = float(np.abs(inverse).max()) ** 2  # about that of the Gram matrix
        if condition * eps > _MOST_ERROR:
            break
        basis = basis @ (inverse / lengths[:, None]).astype(block.dtype)
        triangle = (factor * lengths) @ triangle
        if condition < _WELL_CONDITIONED:
            return basis, triangle.astype(block.dtype)
    return np.linalg.qr(block)


def principal_columns(factor: Any, cut: float) -> Any:
    """The factor W, real or complex, rotated to have orthogonal columns, longest first.

    That leaves W·Wᴴ as it is. Columns that add less than the share `cut` of the most to it are then
    dropped, which makes no row longer.
    """
    _, lengths, rotation = np.linalg.svd(factor, full_matrices=False)
    return factor @ rotation[np.square(lengths) > cut * lengths.max(initial=0) ** 2].conj().T
