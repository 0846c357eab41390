"""The losses for labels y = ±1, which are functions of the margin yx."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from convexmc.interface.checks import require
from convexmc.linalg.arrays import Vector
from convexmc.program.losses.base import Ends, Loss


class MarginLoss(Loss):
    """A loss for labels y = ±1 that falls, with slope at most 1, as the margin yx grows."""

    takes_labels = True

    def slopes(self, y: Vector) -> Ends:
        return np.minimum(-y, 0), np.maximum(-y, 0)

    def validate(self, y: Vector) -> None:
        rule = f"must be labels -1 or +1 for the {self.name} loss"
        require("values", y, np.abs(y) == 1, rule)


@dataclass(frozen=True)
class Hinge(MarginLoss):
    """max(0, 1 − yx), for labels y = ±1."""

    piecewise_linear = True

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.maximum(1 - y * x, 0)

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction:
        return max(1 - y * x, Fraction(0))

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return -y * (y * x < 1)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        margin = y * x
        return y * np.maximum(margin, np.minimum(margin + step, 1))

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * y

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return np.where(y > 0, 1.0, -np.inf), np.where(y > 0, np.inf, -1.0)

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.pos(1 - cp.multiply(y, x))


@dataclass(frozen=True)
class Logistic(MarginLoss):
    """log(1 + exp(−yx)), for labels y = ±1."""

    curvature = 0.25

    def value(self, x: Vector, y: Vector) -> Vector:
        margin = y * x
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return -y * _sigmoid(-y * x)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        # The margin u solves u = a + step·σ(−u), with a = yx. The equation is concave for u > 0
        # and convex for u < 0, so Newton's method is monotone from between 0 and the root.
        a = y * x
        u = np.minimum(np.maximum(a, 0), a + step)
        accuracy = math.sqrt(np.finfo(u.dtype).eps)  # the step after this one would be rounding
        for _ in range(_NEWTON_STEPS):
            s = _sigmoid(-u)
            change = (a + step * s - u) / (1 + step * s * (1 - s))
            u = u + change
            if np.abs(change).max() <= accuracy:
                break
        return y * u

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        s = -y * z  # in [0, 1], where the conjugate is the negative entropy; 0·log 0 is 0
        return s * np.log(np.where(s > 0, s, 1)) + (1 - s) * np.log1p(-np.where(s < 1, s, 0))

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return y * np.inf, y * np.inf

    def curvatures(self, low: Vector, high: Vector, y: Vector) -> Ends:
        far, near = np.maximum(-low, high), np.clip(0, low, high)
        return _sigmoid(far) * _sigmoid(-far), _sigmoid(near) * _sigmoid(-near)

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        return cp.logistic(-cp.multiply(y, x))


# Far from its root the logistic prox gains about 1 in margin per step, and the root is below 745.
_NEWTON_STEPS = 800


def _sigmoid(x: Vector) -> Vector:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1, small) / (1 + small)
