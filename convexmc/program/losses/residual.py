"""The losses for real values, which are functions of the residual x − y."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from convexmc.interface.checks import nonnegative
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import EPS, Vector
from convexmc.program.losses.base import Ends, Loss

# No dual number of the Huber loss exceeds delta, and a proof needs them well clear of underflow.
_SMALLEST_DELTA = 1e-260


class _Residual(Loss):
    """A function of the residual x − y that is 0 only where that is."""

    shift_invariant = True

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return y, y


class _Pinball(_Residual):
    """A loss that is linear on each side of x = y."""

    piecewise_linear = True

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * y

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        return self, unit


@dataclass(frozen=True)
class Squared(_Residual):
    """(x − y)²/2."""

    curvature, quadratic = 1.0, True

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.square(x - y) / 2

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction:
        return (x - y) ** 2 / 2

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return x - y

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return y + (x - y) / (1 + step)

    def slopes(self, y: Vector) -> Ends:
        return -math.inf, math.inf

    def curvatures(self, low: Vector, high: Vector, y: Vector) -> Ends:
        return 1.0, 1.0

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * (y + z / 2)

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        return self, unit**2

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.square(x - y) / 2


@dataclass(frozen=True)
class Absolute(_Pinball):
    """|x − y|: the loss that shrugs off outliers."""

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.abs(x - y)

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction:
        return abs(x - y)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return np.sign(x - y)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return np.minimum(np.maximum(y, x - step), x + step)

    def slopes(self, y: Vector) -> Ends:
        return -1.0, 1.0

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.abs(x - y)


@dataclass(frozen=True)
class Huber(_Residual):
    """r²/2 up to |r| = delta, then delta·(|r| − delta/2), with r = x − y."""

    delta: float = 1.0
    curvature = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", nonnegative("delta", self.delta))
        if self.delta < _SMALLEST_DELTA:
            raise OptionError(
                "{delta} must be at least {:g}, got {:g}; as it shrinks, the Huber loss tends to "
                "delta times the absolute loss, so use that",
                *(_SMALLEST_DELTA, self.delta),
            )

    def value(self, x: Vector, y: Vector) -> Vector:
        slope = self.derivative(x, y)
        return slope * (x - y - slope / 2)

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction:
        slope = min(abs(x - y), Fraction(self.delta))
        return slope * (abs(x - y) - slope / 2)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return (x - y).clip(-self.delta, self.delta)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return x - step * ((x - y) / (1 + step)).clip(-self.delta, self.delta)

    def slopes(self, y: Vector) -> Ends:
        return -self.delta, self.delta

    def curvatures(self, low: Vector, high: Vector, y: Vector) -> Ends:
        a, b, delta = low - y, high - y, self.delta  # rounding cannot carry a or b across ±delta
        return 1.0 * ((a > -delta) & (b < delta)), 1.0 * ((b >= -delta) & (a <= delta))

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * (y + z / 2)

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        # Far from the unit, delta/unit could leave the range of a float. Long before that, one of
        # the two pieces is lost to rounding.
        delta = self.delta / unit
        if delta < EPS**2:
            return Absolute(), self.delta * unit
        return Huber(delta) if delta < EPS**-2 else Squared(), unit**2

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.huber(x - y, self.delta) / 2


@dataclass(frozen=True)
class Quantile(_Pinball):
    """max(−tau·r, (1 − tau)·r), with r = x − y: the pinball loss, least at the tau-quantile."""

    tau: float = 0.75
    symmetric = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", nonnegative("tau", self.tau))
        if not 0 < self.tau < 1:
            raise OptionError("{tau} must be between 0 and 1, exclusive, got {}", self.tau)

    def value(self, x: Vector, y: Vector) -> Vector:
        return self.derivative(x, y) * (x - y)

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction:
        return max(x - y, Fraction(0)) - Fraction(self.tau) * (x - y)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return np.sign(x - y).clip(-self.tau, 1 - self.tau)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return np.minimum(np.maximum(y, x - step * (1 - self.tau)), x + step * self.tau)

    def slopes(self, y: Vector) -> Ends:
        return -self.tau, 1 - self.tau

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.maximum(self.tau * (y - x), (1 - self.tau) * (x - y))


@dataclass(frozen=True)
class Ramp(_Pinball):
    """max(0, x − y), or with a `sign` of −1, max(0, y − x). `entry_range` tilts a problem by it."""

    sign: float
    symmetric = False

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.maximum(self.sign * (x - y), 0)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return self.sign * (self.sign * (x - y) > 0)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        low, high = self.slopes(y)
        return np.minimum(np.maximum(y, x - step * high), x - step * low)

    def slopes(self, y: Vector) -> Ends:
        return min(self.sign, 0.0), max(self.sign, 0.0)

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return (y - np.inf, y) if self.sign > 0 else (y, y + np.inf)

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.pos(self.sign * (x - y))
