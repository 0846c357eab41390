"""The allowances for rounding that every proven bound shares."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.linalg.lowrank import row_lengths

#: The relative error of one term, plus that of NumPy's pairwise sum of up to 2⁶⁴ of them.
SUM_ERROR = 64 * EPS

# The square of this, times any norm weight that a problem accepts, is still free of underflow.
_SMALLEST_SHARE = 1e-90


class Interval(NamedTuple):
    """lower ≤ the true value ≤ upper."""

    lower: float
    upper: float

    def widened(self, error: float) -> Interval:
        """The bounds on a value that is not negative, moved apart by a relative `error`."""
        return Interval(self.lower * (1 - error), self.upper * (1 + error))

    def excess_over(self, limit: float) -> Interval:
        """Bounds on value/limit − 1, or 0 if that is negative."""
        return Interval(*(ratio(max(end - limit, 0.0), limit) for end in self)).widened(2 * EPS)


def ratio(part: float, whole: float) -> float:
    """part/whole, where 0/0 is 0."""
    if not whole:
        return math.inf if part else 0.0
    return part / whole


def normalized(array: Matrix) -> tuple[Matrix, float]:
    """(array/unit, unit), with a largest entry of about 1. The unit is a power of two."""
    unit = power_of_two(float(np.abs(array).max(initial=0.0)))
    return array / unit, unit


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
    a, b = (np.abs(side).max(axis=0) for side in (left, right))
    roots = np.sqrt(a) * np.sqrt(b)
    u, u_unit = magnitudes(left / np.where(a > 0, a, 1) * roots)
    v, v_unit = magnitudes(right / np.where(b > 0, b, 1) * roots)
    terms = (min(right, left, key=len) != 0).sum(axis=1).max()
    return (terms + 2) * EPS * (u_unit * v_unit) * row_lengths(u), row_lengths(v)
