"""The term of the augmented Lagrangian for the max norm, the radius and the budget."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Vector


class Maximum:
    """A smoothed maximum of some numbers h, around a multiplier λ₀ and with penalties σ:

        max over λ ≥ 0 with low ≤ Σλ ≤ high of ⟨λ, h⟩ − Σ (λ − λ₀)²/2σ.

    A call leaves the gradient `lam`, which is the next multiplier, and its `total`. With low = high
    the term stands for low·max(h). Otherwise it stands for the constraint h ≤ 0, whose multiplier
    is held between the two.
    """

    least_stiffness = 0.1

    def __init__(self, multiplier: Vector, stiffness: float) -> None:
        self.multiplier = self.lam = multiplier
        self.total = self.low = self.high = float(multiplier.sum())
        self.penalty: Vector = np.ones_like(multiplier)
        #: σ is this many times the curvature that it works against. The loop adjusts it.
        self.stiffness = stiffness

    def __call__(self, h: Vector) -> float:
        """The term's value."""
        free = self.multiplier + self.penalty * h
        if len(h) == 1:
            self.total = min(max(float(free[0]), self.low), self.high)
            self.lam = np.array([self.total])
        elif self.low == self.high:
            self.lam = self._project(free)
        else:
            positive = np.maximum(free, 0)
            total = float(positive.sum())
            self.total = min(max(total, self.low), self.high)
            self.lam = positive if self.total == total else self._project(free)
        change = self.lam - self.multiplier
        self._movement = float(change @ (change / self.penalty))
        return float(self.lam @ h) - self._movement / 2

    @property
    def at_bound(self) -> bool:
        """Whether a constraint's multiplier would have moved further."""
        return self.low < self.high and not self.low < self.total < self.high

    def movement(self) -> float:
        """Σ (λ − λ₀)²/σ: the squared length of the next multiplier step."""
        return self._movement

    def update(self) -> None:
        """The multiplier step."""
        self.multiplier = self.lam

    def restart(self, total: float, low: float, high: float) -> None:
        """Scale the multiplier to a new total, with new bounds on it."""
        self.multiplier = self.multiplier * (total / self.multiplier.sum())
        self.lam = self.lam * (total / self.lam.sum())
        self.total, self.low, self.high = total, low, high

    def _project(self, point: Vector) -> Vector:
        """max(point − τσ, 0), with the τ that makes the sum `total`."""
        # Newton's method on τ, from the last support. After one step the support only shrinks.
        support = self.lam > 0
        for _ in range(len(point) + 1):
            moved = point - (point @ support - self.total) / (self.penalty @ support) * self.penalty
            previous, support = support, moved > 0
            if support.tobytes() == previous.tobytes():
                break
        # Only at a wild trial point can rounding or overflow leave nothing.
        return moved * support if support.any() else self.multiplier
