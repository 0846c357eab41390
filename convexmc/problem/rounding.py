"""The allowances for rounding that every proven bound shares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, power_of_two

#: The relative error of one term, plus that of NumPy's pairwise sum of up to 2⁶⁴ of them.
SUM_ERROR = 64 * EPS

# The square of this, times any norm weight that a problem accepts, is still free of underflow.
_SMALLEST_SHARE = 1e-90


class Bounds(NamedTuple):
    """lower ≤ the true value ≤ upper."""

    lower: float
    upper: float

    def widened(self, error: float) -> Bounds:
        """The bounds on a value that is not negative, moved apart by a relative `error`."""
        return Bounds(self.lower * (1 - error), self.upper * (1 + error))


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
