"""Convex sets of weights: those p with low ≤ p ≤ high and Σp = total.

A norm has one set for the rows and one for the columns, and ‖X‖ is the largest trace norm of
diag(p)^½ X diag(q)^½ over them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.rounding import SUM_ERROR


class Weights(ABC):
    """The weights p with `low` ≤ p ≤ `high` and Σp = `total`. `centre` is one of them."""

    #: Whether the set is one point.
    fixed: ClassVar[bool]
    low: Vector
    high: Vector
    centre: Vector
    total: float

    @abstractmethod
    def support(self, a: Vector) -> float:
        """The largest ⟨p, a⟩ over the set."""

    @abstractmethod
    def feasible(self, p: Vector) -> Vector:
        """Weights like p that are, even after rounding, nowhere above some point of the set."""

    @abstractmethod
    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        """The p in the set with the least Σ (p − point)²/scale. It is likely to be like `near`."""


class Point(Weights):
    """The one vector p."""

    fixed = True

    def __init__(self, p: Vector) -> None:
        self.low = self.high = self.centre = p
        self.total = float(p.sum())

    def support(self, a: Vector) -> float:
        return float(self.centre @ a)

    def feasible(self, p: Vector) -> Vector:
        return self.centre

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        return self.centre


class Simplex(Weights):
    """Every probability vector of a given size."""

    fixed, total = False, 1.0

    def __init__(self, size: int) -> None:
        self.low, self.high, self.centre = np.zeros(size), np.ones(size), np.full(size, 1 / size)

    def support(self, a: Vector) -> float:
        return float(a.max())

    def feasible(self, p: Vector) -> Vector:
        return np.abs(p) / np.abs(p).sum() * (1 - SUM_ERROR)

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        """max(point − τ·scale, 0), by Newton's method on the τ that makes the sum 1."""
        support = near > 0
        for _ in range(len(point) + 1):  # after the first step, the support only shrinks
            moved = point - (point @ support - 1) / (scale @ support) * scale
            previous, support = support, moved > 0
            if support.tobytes() == previous.tobytes():
                break
        return moved * support if support.any() else near  # an overflow leaves nothing
