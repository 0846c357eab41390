"""The loss with which `entry_range` tilts a problem."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.losses.base import Interval, Loss


@dataclass(frozen=True)
class Ramp(Loss):
    """max(0, slope·(x − y)). It changes units as a loss of the given `degree` does, so that it can
    be mixed with one."""

    slope: float
    degree: float = 1.0
    symmetric, shift_invariant, piecewise_linear = False, True, True

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.maximum(self.slope * (x - y), 0)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return self.slope * (self.slope * (x - y) > 0)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        low, high = self.slopes(y)
        return np.minimum(np.maximum(y, x - step * high), x - step * low)

    def slopes(self, y: Vector) -> Interval:
        return min(self.slope, 0.0), max(self.slope, 0.0)

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * y

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return (y - np.inf, y) if self.slope > 0 else (y, y + np.inf)

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        return replace(self, slope=self.slope * unit ** (1 - self.degree)), unit**self.degree

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.pos(self.slope * (x - y))
