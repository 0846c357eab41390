"""Whether a column is exactly a linear combination of others, decided in whole numbers.

Floating point can show that columns are independent, but never that they are dependent: a column
that differs from a combination in its last digit still gives the effects one more direction.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # which loads its linalg only when that is first used
from numpy.typing import NDArray

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.forest import DIGIT_BITS, Forest

#: An array of Python's integers, which have no limit on their size.
Integers = NDArray[Any]

_MOST_WORK = 10**8  # products of machine words in an elimination, which take a few seconds
_WORD_BITS = 64


def is_combination(forest: Forest, columns: Matrix, counted: Indices) -> bool:
    """Whether the last of the columns is proven to be a combination of the rest and of indicators.

    There is one indicator column for each group of the `forest`. Taking the forest's residual of
    every column eliminates those. Only the rows that are `counted` matter.
    """
    exact = np.column_stack([_exact_residual(forest, column)[counted] for column in columns.T])
    others, last = exact[:, :-1], exact[:, -1]
    if not last.any() or not others.size:
        return not last.any()
    # The rows that Gaussian elimination would pivot on determine the only possible coefficients.
    rounded = forest.residual(columns[:, :-1])[counted]
    permutation = scipy.linalg.lu(rounded, p_indices=True)[0]
    pivots = np.argsort(permutation)[: others.shape[1]]
    numerators, denominator = _solve_exactly(exact[pivots])
    return denominator != 0 and not (others @ numerators - denominator * last).any()


def _exact_residual(forest: Forest, column: Vector) -> Integers:
    """A multiple of `forest.residual(column)` in whole numbers, with no rounding."""
    total = np.zeros(len(column), object)
    for digits in forest.exact_residuals(column):
        total = (total << DIGIT_BITS) + digits.astype(np.int64)
    return total // (np.gcd.reduce(total) or 1)


def _solve_exactly(system: Integers) -> tuple[Integers, int]:
    """The x with system[:, :-1] @ x = system[:, -1], as numerators over one denominator.

    This is Bareiss's elimination, in which every division is exact. Step k clears the first column
    in all rows but k, and drops it, so that only the numerators are left at the end. The
    denominator is 0 if a pivot is, or if the numbers grow so long that the rest would take too much
    time.
    """
    previous = 1
    for k in range(len(system)):
        pivot, row = system[k, 0], system[k, 1:]
        words = 1 + pivot.bit_length() // _WORD_BITS
        work = len(system) * system.size * words**2
        if not pivot or work > _MOST_WORK:
            return system[:, -1], 0
        system = (pivot * system[:, 1:] - np.outer(system[:, 0], row)) // previous
        system[k], previous = row, pivot
    return system[:, -1], previous
