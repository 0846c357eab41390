"""The allowances for rounding that every proven bound shares.

Rounding makes a relative error of at most ε, unless the number underflows. Then the error is
absolute, and a later product may magnify it. So a bound on rounding is computed from sizes that are
first raised to a floor, at which no partial product can underflow.

A *share* of an array is the size of one of its entries over that of the largest, its *unit*.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.linalg.lowrank import row_lengths

#: The relative error of one term, plus that of NumPy's pairwise sum of up to 2⁶⁴ of them.
SUM_ERROR = 64 * EPS

#: The floor of a share of an array's largest entry. Its square, times any norm weight that a
#: problem accepts, does not underflow.
_SMALLEST_SHARE = 1e-90
#: The floor of an entry of a factor of X. The product of two does not underflow.
SMALLEST_FACTOR = 1e-150
#: The floor of a coefficient of an operator. Neither its product with a factor underflows, nor that
#: of two coefficients with a share and the root of a norm weight.
SMALLEST_COEFFICIENT = 1e-60


class Interval(NamedTuple):
    """lower ≤ the true value ≤ upper."""

    lower: float
    upper: float

    def widened(self, error: float) -> Interval:
        """The bounds on a value that is not negative, moved apart by a relative `error`.

        An end that is NaN proves nothing, so it becomes 0 or infinity.
        """
        lower, upper = self.lower * (1 - error), self.upper * (1 + error)
        return Interval(max(0.0, lower), min(math.inf, upper))  # in this order, they drop a NaN

    def excess_over(self, limit: float) -> Interval:
        """Bounds on value/limit − 1, or 0 if that is negative."""
        return Interval(*(ratio(max(end - limit, 0.0), limit) for end in self)).widened(2 * EPS)


def ratio(part: float, whole: float) -> float:
    """part/whole, where 0/0 is 0 and anything else over 0 is infinite."""
    if not whole:
        return math.inf if part else 0.0
    return part / whole


def normalized(array: Matrix) -> tuple[Matrix, float]:
    """(array/unit, unit), with a largest entry of about 1. The unit is a power of two."""
    unit = power_of_two(min(float(np.abs(array).max(initial=0.0)), sys.float_info.max))
    return array / unit, unit


def raised(array: Any, floor: float) -> Any:
    """|array|, with each entry that is not 0 raised to at least `floor`. It is dense or sparse."""
    sizes = abs(array)
    stored = sizes.data if sp.issparse(sizes) else sizes
    np.maximum(stored, floor, out=stored, where=stored != 0)
    return sizes


def magnitudes(factor: Matrix) -> tuple[Matrix, float]:
    """(shares, unit) with |factor| ≤ unit·shares, and no share so small that its square is lost."""
    shares = np.abs(factor)
    unit = float(shares.max(initial=0.0))
    shares /= unit or 1.0
    return np.maximum(shares, _SMALLEST_SHARE, out=shares), unit


def product_error(left: Matrix, right: Matrix) -> tuple[Vector, Vector]:
    """Vectors u and v such that u_i·v_j bounds the rounding in entry (i, j) of left @ right.T.

    An inner product of k non-zero terms is off by k·ε times the lengths of its vectors. That holds
    however each column is scaled between the factors, so they are balanced first.
    """
    left_peaks, right_peaks = (np.abs(side).max(axis=0) for side in (left, right))
    common_peaks = np.sqrt(left_peaks) * np.sqrt(right_peaks)
    u, u_unit = magnitudes(left / np.where(left_peaks > 0, left_peaks, 1) * common_peaks)
    v, v_unit = magnitudes(right / np.where(right_peaks > 0, right_peaks, 1) * common_peaks)
    # An inner product has no more non-zero terms than a row of either factor has, so it is enough
    # to count them in the factor with fewer rows.
    shorter = min(right, left, key=len)
    terms = np.count_nonzero(shorter, axis=1).max()
    return (terms + 2) * EPS * (u_unit * v_unit) * row_lengths(u), row_lengths(v)
