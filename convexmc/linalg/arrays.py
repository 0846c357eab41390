"""Array types, the constants of double precision, and small helpers for both."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, int]

EPS = float(np.finfo(np.float64).eps)
#: Underflow is an absolute error, of 5e-324 at a time. This is more than any number of them.
UNDERFLOW = 1e-300

_LARGEST_EXPONENT = 1023  # of a power of two that a double can hold


def blocks(*vectors: NDArray[Any], size: int = 2**14) -> Iterator[list[NDArray[Any]]]:
    """Equally long vectors in pieces, on which a chain of NumPy operations stays in cache."""
    for start in range(0, len(vectors[0]), size):
        yield [vector[start : start + size] for vector in vectors]


def power_of_two(number: float) -> float:
    """The power of two nearest to `number`, or 1 for 0. Scaling by it is free of rounding."""
    return math.ldexp(1.0, min(round(math.log2(number)), _LARGEST_EXPONENT)) if number > 0 else 1.0


def longest_row(matrix: Any) -> int:
    """The most terms in an entry of `matrix` @ anything."""
    if not sp.issparse(matrix):
        return int(matrix.shape[1])
    return int(np.diff(matrix.tocsr().indptr).max(initial=0))


def as_dense(matrix: Any) -> Matrix:
    """A dense or sparse matrix, as an array."""
    return matrix.toarray() if sp.issparse(matrix) else matrix


def embedded_rows(rows: Matrix, positions: Indices, height: int) -> Matrix:
    """An array of this height, with the rows at these positions and zeros elsewhere."""
    whole = np.zeros((height, *rows.shape[1:]))
    whole[positions] = rows
    return whole
