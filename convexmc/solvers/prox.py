"""Singular value thresholding, the proximal step of the trace norm, by partial SVD."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.interface.checks import finite_array, nonnegative, require
from convexmc.interface.errors import TooLargeError
from convexmc.interface.matrices import as_factors, checked_matrix
from convexmc.linalg.arrays import Matrix, Shape, Vector, power_of_two
from convexmc.linalg.lanczos import digest, enclosures
from convexmc.linalg.lazy import PlusLowRank
from convexmc.linalg.lowrank import orthonormalize, row_lengths
from convexmc.linalg.partial_svd import Svd, partial_svt
from convexmc.solvers.tuning import (
    SVT_DENSE_CELLS,
    SVT_DENSE_SHARE,
    SVT_DEPTH,
    SVT_OVERSAMPLING,
    SVT_PATIENCE,
    SVT_TOL,
)

#: The most cells in a block of singular vectors (400 MB).
MAX_BLOCK_CELLS = 50_000_000


def svt(
    matrix: Any,
    threshold: float | ArrayLike,
    *,
    low_rank: tuple[ArrayLike, ArrayLike] | None = None,
    start: ArrayLike | None = None,
) -> Svd:
    """The matrix A with each singular value lowered by `threshold`, but not below 0.

        argmin over X of ‖X − A‖²_F/2 + threshold·‖X‖_trace = Σ_k max(σ_k − threshold, 0)·u_k v_kᵀ

    A is `matrix`, dense or sparse, plus left @ right.T if `low_rank` is (left, right). That sum is
    formed only if it is small, or if the result's rank is a large share of its shorter side.
    `start` holds guesses at the right singular vectors as columns, such as an earlier result's `v`.
    It affects only the speed.

    `threshold` may be a vector τ that never falls, in which τ_k is for the k-th largest value, and
    the last is for all further ones. The result then minimises ‖X − A‖²_F/2 + Σ_k τ_k·σ_k(X),
    although that penalty, the weighted nuclear norm, is not convex.

    Each singular triplet is converged to 1e-12·‖A‖, and a value that close to the threshold counts
    as equal to it. No larger value is missed: a dense SVD proves that, or else Lanczos from a
    random start, whose chance of failure is below 1e-9.
    """
    base = checked_matrix(matrix)
    n, m = base.shape
    thresholds = _checked_thresholds(threshold, min(n, m))
    left, right = _checked_factors(low_rank, (n, m))
    guess = np.zeros((m, 0)) if start is None else finite_array("start", start, 2)
    if len(guess) != m:
        raise ValueError(f"start must have {m} rows, one per matrix column, but has {len(guess)}")

    # A and the guess are scaled to entries of about 1, so that no square overflows or vanishes. The
    # size of each low-rank term is first moved into its left factor.
    peaks = np.abs(right).max(axis=0)
    left, right = left * peaks, right / np.where(peaks > 0, peaks, 1)
    largest_entry = max(abs(base).max(), np.abs(left).max(initial=0))
    unit = power_of_two(float(largest_entry))
    a = PlusLowRank(base / unit, left / unit, right)
    guess = guess / (np.abs(guess).max(initial=0) or 1)
    if n >= m:
        u, s, v = _converge(a, thresholds / unit, guess)
    else:
        v, s, u = _converge(a.T, thresholds / unit, a @ guess)
    return Svd(u, s * unit, v)


def _converge(a: PlusLowRank, thresholds: Vector, guess: Matrix) -> Svd:
    """Repeat `partial_svt` on a matrix that has at least as many rows as columns.

    Each restart improves the vectors that have not converged. Once those above the threshold have,
    the rest of the matrix is proven to lie below it; if it cannot be, more vectors are converged.
    """
    n, m = a.base.shape
    # The two terms of A may cancel, and then it is their own size that sets the rounding.
    low_rank_size = float(row_lengths(a.left.T) @ row_lengths(a.right.T))
    random = np.random.default_rng(0)
    # The columns of v are the right singular vectors so far. The first `converged` are kept fixed.
    # The next attempt at a proof waits until `required` have converged. `width` vectors are sought.
    v, converged, required, oversampling = guess, 0, 0, SVT_OVERSAMPLING
    width = v.shape[1] + oversampling
    known: Matrix
    for restart in itertools.count(1):
        block_cells = min(n * width, MAX_BLOCK_CELLS)
        dense = n * m <= SVT_DENSE_CELLS or SVT_DENSE_SHARE * n * m <= block_cells
        if dense:  # the subspace is the whole space, so one step is exact
            known, block = np.eye(m), np.zeros((m, 0))
        elif n * width <= MAX_BLOCK_CELLS:
            fresh = random.standard_normal((m, max(width - v.shape[1], 0)))
            known = orthonormalize(v[:, :converged])
            block = np.hstack([v[:, converged:width], fresh])
        else:
            raise TooLargeError(
                f"thresholding this matrix needs {width:,} singular vectors of length {n:,}, which "
                f"is past the limit of {MAX_BLOCK_CELLS:,} cells; raise the threshold"
            )
        shrunk, below = partial_svt(a, thresholds, known, block, SVT_DEPTH)
        # These are all the triplets found, with the singular values of A itself.
        u, v = np.hstack([shrunk.u, below.u]), np.hstack([shrunk.v, below.v])
        s = np.append(shrunk.s + thresholds[: len(shrunk.s)], below.s)
        accuracy = SVT_TOL * (s[0] + low_rank_size)
        rank = int(np.count_nonzero(shrunk.s > accuracy))
        if dense:
            break
        residuals = row_lengths((a.T @ u - v * s).T)
        # Only the vectors before the first large residual count as converged.
        converged = int(np.logical_and.accumulate(residuals <= accuracy).sum())
        # If rank = width, every value found is above the threshold, and more may be.
        if rank < width and converged >= max(rank, required):
            # A further value must be below the next threshold. It must also be below the values
            # that are kept, or else it would take the place of one of them, and a lower threshold.
            level = np.append(s[:rank], thresholds[rank : rank + 1]).min()
            if _rest_is_below(a, u[:, :converged], v[:, :converged], level + 2 * accuracy):
                break
            required = converged + 1
            oversampling *= 2
        elif rank == width or restart % SVT_PATIENCE == 0:
            oversampling *= 2
        width = max(rank, required, converged) + oversampling
    return Svd(u[:, :rank].copy(), shrunk.s[:rank], v[:, :rank].copy())


def _rest_is_below(a: PlusLowRank, u: Matrix, v: Matrix, level: float) -> bool:
    """Whether it is proven that ‖(I − UUᵀ) A (I − VVᵀ)‖ ≤ level."""
    transposed = a.T

    def gram(x: Vector) -> Vector:
        """Aᵀ(I − UUᵀ)A·x. Off the span of V, its top eigenvalue is the square of that norm."""
        image = a @ x
        return transposed @ (image - u @ (u.T @ image))

    base = sp.find(a.base) if sp.issparse(a.base) else [a.base]
    seed = digest(*base, a.left, a.right, u)
    for lower, upper in enclosures(gram, v, seed):
        if math.sqrt(upper) <= level or math.sqrt(lower) > level:
            break
    return math.sqrt(upper) <= level


def _checked_thresholds(threshold: Any, count: int) -> Vector:
    """The argument `threshold`, with one for each of `count` singular values."""
    if not np.ndim(threshold):
        return np.full(count, nonnegative("threshold", threshold))
    given = finite_array("threshold", threshold, 1)
    if not 1 <= len(given) <= count:
        raise ValueError(
            f"threshold has {len(given):,} values, but the matrix has {count:,} singular values; "
            f"give from 1 to {count:,}"
        )
    require("threshold", given, given >= 0, "must not be negative")
    is_rising = np.diff(given, prepend=0) >= 0
    require("threshold", given, is_rising, "must not fall, since the largest value comes first")
    return np.pad(given, (0, count - len(given)), "edge")


def _checked_factors(low_rank: Any, shape: Shape) -> tuple[Matrix, Matrix]:
    """The two factors in the argument `low_rank`. They have no columns if it is None."""
    if low_rank is None:
        return np.zeros((shape[0], 0)), np.zeros((shape[1], 0))
    if not isinstance(low_rank, tuple | list) or len(low_rank) != 2:
        raise ValueError("low_rank must be a pair (left, right); for an SVD, give (u * s, v)")
    return as_factors("low_rank", low_rank, shape)
