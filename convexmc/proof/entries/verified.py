"""Proven bounds on eigenvalues, singular values and dependencies, with their rounding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy  # which loads its linalg only when that is first used
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix
from convexmc.linalg.cholesky import least_eigenvalue

#: The most numbers in one array (200 MB).
MAX_NUMBERS = 25_000_000
#: A bound that is a short formula in positive numbers is multiplied by this, to cover its own
#: rounding. It is far above the relative error of a sum of `MAX_NUMBERS` positive terms.
SAFETY = 1 + 1e-6

# Dependencies are sought with coefficients that are whole multiples of 1/this. It is 7!, which
# every number up to 10 divides.
_DENOMINATOR = 5040
_DEPENDENT = 1e-11  # a smaller pivot makes a column a suspect, which whole numbers then judge


class UnprovenError(Exception):
    """An assumption of the theorem could not be verified. The message says which."""


def require_size(numbers: int) -> None:
    """Give up on an array that is too large."""
    if numbers > MAX_NUMBERS:
        raise UnprovenError(f"too large: it needs an array of over {MAX_NUMBERS:,} numbers")


def norm_bound(matrix: Any) -> float:
    """An upper bound on ‖A‖₂, whose square is at most the largest row sum of |A|ᵀ|A|."""
    size = abs(matrix)
    return math.sqrt((size.T @ (size @ np.ones(size.shape[1]))).max(initial=0.0))


def least_singular_value(tall: Any, error: float) -> float:
    """A lower bound on σ_min of every matrix within `error` of A = `tall` in the spectral norm."""
    if not tall.shape[1]:
        return math.inf
    if tall.shape[0] < tall.shape[1]:
        return 0.0
    require_size(tall.shape[1] ** 2)
    gram = (tall.T @ tall).toarray() if sp.issparse(tall) else tall.T @ tall
    # An entry of AᵀA rounds once for each row of A, and the trace of AᵀA is at least ‖|A|ᵀ|A|‖.
    gram_error = tall.shape[0] * EPS * float(gram.trace())
    least_square = max(least_eigenvalue(gram) - gram_error, 0.0)
    return max(math.sqrt(least_square) - error, 0.0)


def spanning_columns(columns: sp.csr_array, redundant: Indices) -> tuple[Indices, Matrix]:
    """Some columns that span all the rest exactly, and the null vectors that show it.

    Columns that depend on each other only to rounding span one more direction, so each null vector
    is checked in whole numbers. Those that are already known to be `redundant` need no check. Their
    null vectors are unknown, and are filled with NaN.
    """
    count = columns.shape[1]
    require_size(count**2)
    tried = np.delete(np.arange(count), redundant)
    gram = (columns.T @ columns).toarray()
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    cosines = gram / np.outer(lengths, lengths)
    triangle, order = scipy.linalg.qr(cosines[np.ix_(tried, tried)], mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)
    kept, suspects = np.split(tried[order], [rank])

    # Fit each suspect by the kept columns, and round the coefficients.
    null = np.eye(count)[:, suspects] * _DENOMINATOR
    null[kept] = -np.rint(np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept] @ null))
    # Doubles multiply and add whole numbers below 2⁵³ exactly.
    used = columns[:, null.any(axis=1)].data
    is_exact = (used == np.rint(used)).all() and (abs(columns) @ np.abs(null) < 2**53).all()
    if not is_exact or (columns @ null).any():
        raise UnprovenError("some covariates are too nearly dependent on the other effects")
    return np.sort(kept), np.hstack([null, np.full((count, len(redundant)), np.nan)])
