"""The terms of the augmented Lagrangian.

Each is a convex function that may have kinks, smoothed around a multiplier m₀ with a penalty
parameter ρ. With g* its conjugate, the smoothed function of h is

    max over m of ⟨m, h⟩ − g*(m) − Σ (m − m₀)²/2ρ.

The best m is both its gradient and the next multiplier.
"""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.fit import Fit
from convexmc.problem.norms.weights import Weights

_Gradient = TypeVar("_Gradient", float, Vector)


class Smoothed(NamedTuple, Generic[_Gradient]):
    """A term's value, its gradient m, and Σ (m − m₀)²/ρ: its multiplier step, squared."""

    value: float
    gradient: _Gradient
    movement: float


class Envelope:
    """The fit, smoothed: its Moreau envelope. With no `penalty`, a smooth fit stands for itself."""

    def __init__(self, fit: Fit, multiplier: Vector, penalty: Vector | None) -> None:
        self.fit, self.multiplier, self.penalty = fit, multiplier, penalty
        if penalty is not None:
            self._step, self._shift = 1 / penalty, multiplier / penalty

    def __call__(self, x: Vector) -> Smoothed[Vector]:
        u, z = self._minimise(x)
        value = 0.0 if self.fit.exact else self.fit.value(u)
        if self.penalty is None:
            return Smoothed(value, z, 0.0)
        miss = x - u  # the multiplier step is ρ times this
        movement = float((z - self.multiplier) @ miss)
        return Smoothed(value + float(z @ miss) - movement / 2, z, max(movement, 0.0))

    def curvature(self, x: Vector, reach: float) -> Vector:
        """The second derivative in each x_t, averaged over x_t ± reach."""
        return (self._minimise(x + reach)[1] - self._minimise(x - reach)[1]) / (2 * reach)

    def _minimise(self, x: Vector) -> tuple[Vector, Vector]:
        """The u that minimises fit(u) + ⟨z₀, x − u⟩ + Σ ρ_t (x_t − u_t)²/2, and the gradient."""
        if self.penalty is None:
            return x, self.fit.gradient(x)
        shifted = x + self._shift
        u = self.fit.prox(shifted, self._step)
        return u, self.penalty * (shifted - u)


class Support:
    """The support function of the norm's row and column weights, smoothed.

    At half the squared lengths of the factors' rows, it is the norm. Fixed weights make it linear,
    and need no `penalty`.
    """

    def __init__(
        self, sides: tuple[Weights, Weights], multiplier: Vector, penalty: Vector | None
    ) -> None:
        self.sides, self.multiplier, self.penalty = sides, multiplier, penalty
        n = len(sides[0].centre)
        self.parts = (sides[0], slice(n)), (sides[1], slice(n, None))

    def __call__(self, a: Vector) -> Smoothed[Vector]:
        if self.penalty is None:
            return Smoothed(float(self.multiplier @ a), self.multiplier, 0.0)
        p, value = np.empty(len(a)), 0.0
        for side, own in self.parts:
            # The weights have a fixed sum, so a common level in a would add only rounding.
            before, rho = self.multiplier[own], self.penalty[own]
            excess = a[own] - (level := side.level(before, a[own]))
            p[own] = side.project(before + rho * excess, rho, before)
            value += float(level * side.total + p[own] @ excess)
        change = p - self.multiplier
        movement = float(change @ (change / self.penalty))
        return Smoothed(value - movement / 2, p, movement)

    def hessian(self, p: Vector, direction: Vector) -> Vector:
        """The change in the gradient p. The weights that are off their bounds keep their sum."""
        change = np.zeros_like(p)
        for side, own in self.parts:
            free = (side.low < p[own]) & (p[own] < side.high)
            if self.penalty is not None and free.any():
                rho = self.penalty[own] * free
                change[own] = rho * (direction[own] - rho @ direction[own] / rho.sum())
        return change


class Constraint(NamedTuple):
    """The constraint h ≤ limit, smoothed, with its multiplier held between `low` and `high`.

    With low = high it is a part of the objective: that multiple of h.
    """

    limit: float
    multiplier: float
    penalty: float
    low: float
    high: float

    def __call__(self, h: float) -> Smoothed[float]:
        m = min(max(self.multiplier + self.penalty * (h - self.limit), self.low), self.high)
        movement = (m - self.multiplier) ** 2 / self.penalty
        # The constant keeps the value as large as the terms whose rounding it carries.
        return Smoothed(m * (h - self.limit) - movement / 2 + self.high * self.limit, m, movement)

    def curvature(self, m: float) -> float:
        """The second derivative, where the gradient is m."""
        return self.penalty * (self.low < m < self.high)
