"""The proximal step of the trace norm by partial SVD: a block Krylov search from a warm start."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import orthonormalize, qr

_ORTHOGONAL = 64  # unit vectors are orthogonal if their inner product is at most this many ε


class Svd(NamedTuple):
    """The matrix (u * s) @ v.T. u and v have orthonormal columns, and s falls."""

    u: Matrix
    s: Vector
    v: Matrix

    def __repr__(self) -> str:
        return f"Svd({len(self.u)} x {len(self.v)}, of rank {len(self.s)})"


def partial_svt(
    matrix: Any, threshold: float | Vector, known: Matrix, block: Matrix, depth: int
) -> tuple[Svd, Svd]:
    """Minimise ‖X − A‖²_F/2 + threshold·‖X‖_trace over the X whose rows lie in a subspace.

    The subspace is spanned by the orthonormal columns of `known`, and by as many `leading_vectors`
    as `block` has columns. With V its basis, X is the thresholded SVD of AV, times Vᵀ. That is
    exact within the subspace, and is the whole prox once the subspace holds every singular vector
    above the threshold. A is anything with `@` and `.T`, in the precision of `known` and `block`.
    The threshold may also be a rising vector, with one for each column of A.

    Returns X, and the subspace's other singular triplets, whose values are at most the threshold.
    Their right vectors are the next call's `block`. An empty block leaves the subspace as `known`.
    """
    right = known
    if block.size:
        _, found = leading_vectors(matrix, known, block, block.shape[1], depth)
        right = np.hstack([known, found])
    left, core = qr(matrix @ right)
    u, s, vt = np.linalg.svd(core.astype(np.float64), full_matrices=False)
    u, v = left @ u.astype(left.dtype), right @ vt.T.astype(right.dtype)
    lowered = s - np.broadcast_to(threshold, len(right))[: len(s)]
    r = int(np.count_nonzero(lowered > 0))
    return Svd(u[:, :r], lowered[:r], v[:, :r]), Svd(u[:, r:], s[r:], v[:, r:])


def leading_vectors(
    matrix: Any, known: Matrix, block: Matrix, count: int, depth: int
) -> tuple[Vector, Matrix]:
    """Estimate the `count` largest singular values and right vectors of A outside span(known).

    A is anything with `@` and `.T`, and `known` has orthonormal columns. The search space is that
    of `block`, AᵀA·block, and so on to `depth` terms. A block finds as many copies of a repeated
    value as it has columns. The values are estimates from below, largest first.

    This is the Rayleigh–Ritz method: with B an orthonormal basis of the search space, the estimates
    come from the eigenvectors of the small matrix BᵀAᵀAB.
    """
    n, k = known.shape
    width, transposed = block.shape[1], matrix.T
    if k + depth * width >= n:  # the search space would be all there is
        basis = np.linalg.qr(known, mode="complete")[0][:, k:]
        image = matrix @ basis
        projected = image.T @ image
    else:
        # `space` holds `known` and then B, which is filled in one block at a time.
        space = np.empty((n, k + depth * width), dtype=block.dtype, order="F")
        space[:, :k] = known
        basis, projected = space[:, k:], np.zeros((depth * width, depth * width))
        for start in range(0, depth * width, width):
            end = start + width
            block = extend(space[:, : k + start], block)
            basis[:, start:end] = block
            block = transposed @ (matrix @ block)
            projected[start:end, :end] = block.T @ basis[:, :end]  # eigh reads the lower half
    squares, vectors = np.linalg.eigh(projected)
    largest = slice(None, -count - 1, -1)  # the last `count`, in reverse
    values = np.sqrt(np.maximum(squares[largest], 0))
    return values, basis @ vectors[:, largest].astype(basis.dtype)


def extend(basis: Matrix, block: Matrix) -> Matrix:
    """Orthonormal columns, orthogonal to `basis`, that span with it all of `block`."""
    new = block[:, : len(basis) - basis.shape[1]]
    overlap = basis.T @ new
    for _ in range(2):  # Gram–Schmidt loses orthogonality, which a second pass restores
        new = orthonormalize(new - basis @ overlap)
        overlap = basis.T @ new
        if np.abs(overlap).max(initial=0) <= _ORTHOGONAL * np.finfo(new.dtype).eps:
            return new
    # Part of the block lay inside the basis; Householder QR fills in other directions.
    return np.linalg.qr(np.hstack([basis, block]))[0][:, basis.shape[1] :]
