"""The loss for counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.interface.checks import require
from convexmc.linalg.arrays import EPS, Vector
from convexmc.program.losses.base import Ends, Loss

# The prox starts within 0.57 of its root, and a Newton step leaves at most half the error's square.
_NEWTON_STEPS = 5


@dataclass(frozen=True)
class Poisson(Loss):
    """exp(x) − yx − (y − y·log y), for counts y ≥ 0 with mean exp(x).

    Those terms cancel near x = log y, so the formulas here are in r = x − log y.
    """

    symmetric, estimates = False, False

    @np.errstate(over="ignore")
    def value(self, x: Vector, y: Vector) -> Vector:
        r = x - _log(y)
        near = y * np.maximum(np.expm1(np.minimum(r, 1)) - r, 0)
        return np.where((y > 0) & (r < 1), near, np.exp(x) - y * (1 + r))

    @np.errstate(over="ignore")
    def derivative(self, x: Vector, y: Vector) -> Vector:
        return np.exp(x) - y

    @np.errstate(divide="ignore")
    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        # u + step·exp(u) = a is convex in u, so Newton's method is monotone from above the root.
        # The start is above it: u ≤ a, and v = step·exp(u) solves v + log v = a + log step, so v is
        # at most the larger of that number and 1.
        a, log_step = x + step * y, np.log(step)
        u = np.minimum(a, np.log(np.maximum(a + log_step, 1)) - log_step)
        for _ in range(_NEWTON_STEPS):
            mean = np.exp(u)
            u = u - (u - x + step * (mean - y)) / (1 + step * mean)
        return u

    def slopes(self, y: Vector) -> Ends:
        return -y, math.inf

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        # (y + z)·log(y + z) − y·log y − z, where y + z is the mean, and 0·log 0 is 0.
        share = z / np.where(y > 0, y, 1)
        r = np.where(y > 0, np.log1p(np.where(share > -1, share, 0)), _log(z))
        return z * _log(y) + ((y + z) * r - z)

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        best = np.where(y > 0, _log(y), -np.inf)
        return best, best

    @np.errstate(over="ignore")
    def curvatures(self, low: Vector, high: Vector, y: Vector) -> Ends:
        return np.exp(low), np.exp(high)

    def rounding(self, y: Vector) -> Vector:
        # r is off by about ε·|log y|, and expm1(r) − r by ε·r, as if r had moved by ε. The factor
        # is for the conjugate, whose slope is as steep as log ε within rounding of z = −y.
        return 32 * EPS * (1 + np.abs(_log(y)))

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        r = x - _log(y)
        return cp.multiply(np.where(y > 0, y, 1), cp.exp(r)) - cp.multiply(y, 1 + r)

    def targets(self, y: Vector) -> Vector:
        return np.where(y > 0, _log(y), -1)  # a count of 0 is like a label: the lower the better

    def validate(self, y: Vector) -> None:
        require("values", y, y >= 0, "must not be negative for the poisson loss")


def _log(y: Vector) -> Vector:
    """log y, and 0 where y is 0."""
    return np.log(np.where(y > 0, y, 1))
