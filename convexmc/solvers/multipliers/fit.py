"""The loss's term of the augmented Lagrangian."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import MinNorm, Problem
from convexmc.solvers.multipliers.repeats import Repeats

# Curvature is measured over a step in x that changes z by this share of its typical size, and is
# taken to be at least this share of its greatest value, since the next step may meet a kink.
_REACH, _LEAST_CURVATURE = 0.3, 0.02


class Fit:
    """The loss as a smooth function of x: its Moreau envelope, shifted by a multiplier z₀.

        E(x) = min over u of loss(u) + ⟨z₀, x − u⟩ + Σ ρ_t (x_t − u_t)²/2

    A call leaves `u`, its `loss`, and the gradient `z`, which is the next multiplier. A smooth loss
    that is at most `leniency` times stiffer than the penalty ρ stands for itself, and is then
    called direct. For an exact fit the loss is 0 or infinite.
    """

    #: ρ is this many times the typical z, for data of size 1. The loop adjusts it.
    stiffness, least_stiffness = 5.0, 1.0

    def __init__(self, problem: Problem, dual: Vector, leniency: float) -> None:
        self._leniency = leniency
        data = self._data = problem.data
        exact = isinstance(problem, MinNorm) and problem.budget == 0
        self._zeros = problem.fit.best if isinstance(problem, MinNorm) and exact else None
        self._loss, self._curvature = problem.loss, math.inf if exact else problem.loss.curvature
        self._y, self._w = data.values, data.weights
        self._weighted = bool((data.weights != 1).any())
        self.repeats = Repeats(problem)
        self.multiplier = self.z = dual
        self.direct = False

    def is_direct(self, slope: float) -> bool:
        """Whether the loss needs no multiplier, where z is typically of size `slope`."""
        return self._curvature / self._leniency <= self.stiffness * slope  # false for a kink

    def tune(self, slope: float, weights: Vector, dtype: DTypeLike) -> None:
        """Set the precision, and ρ in proportion to z, which is to √(p_i q_j) of these weights."""
        if self.direct:  # the multiplier has been idle, and may be needed now
            self.multiplier = self.z
        data, self.direct = self._data, self.is_direct(slope)
        if self._y.dtype != dtype:
            self._y, self._w = data.values.astype(dtype), data.weights.astype(dtype)
        if not self.direct:
            roots = np.sqrt(weights)
            shares = roots[data.rows] * roots[data.shape[0] :][data.cols]
            self._rho = shares * (self.stiffness * slope / math.sqrt(shares @ shares / len(data)))
            self._step = self._w / self._rho

    def __call__(self, x: Vector) -> float:
        """E(x)."""
        self.u, self.z = self._minimise(x)
        self.loss = (
            0.0 if self._zeros else float(self._weigh(self._loss.value(self.u, self._y)).sum())
        )
        if self.direct:
            return self.loss
        return self.loss + float((self.z + self.multiplier) @ (x - self.u)) / 2

    def movement(self) -> float:
        """Σ (z − z₀)²/ρ: the squared length of the next multiplier step."""
        if self.direct:
            return 0.0
        change = self.z - self.multiplier
        return float(change @ (change / self._rho))

    def update(self) -> None:
        """The multiplier step."""
        self.multiplier = self.z

    def settle_repeats(self) -> None:
        """Share z within repeated cells at once, where steps of a small ρ would take too long."""
        if len(self.repeats.index) and not (self._zeros or self.direct) and self._step.mean() > 1:
            shared = self.repeats.share(self.z)
            self.multiplier, self.z = self.multiplier + (shared - self.z), shared

    def typical_slope(self) -> float:
        """The root mean square of the entries of Z."""
        z = self.z
        if len(self.repeats.index):
            z = np.append(np.delete(z, self.repeats.index), self.repeats.totals(z))
        return math.sqrt(z @ z / len(z))

    def curvature(self, x: Vector) -> Vector:
        """The second derivative of E in each x_t, averaged over a neighbourhood of x_t."""
        reach = _REACH / self.stiffness
        secant = (self._minimise(x + reach)[1] - self._minimise(x - reach)[1]) / (2 * reach)
        most = self._w * self._curvature
        return np.maximum(
            secant, _LEAST_CURVATURE * (most if self.direct else most.clip(0, self._rho))
        )

    def _minimise(self, x: Vector) -> tuple[Vector, Vector]:
        if self.direct:
            return x, self._weigh(self._loss.derivative(x, self._y))
        v = x + self.multiplier / self._rho
        u = self._zeros.nearest(v) if self._zeros else self._loss.prox(v, self._y, self._step)
        return u, self._rho * (v - u)

    def _weigh(self, terms: Vector) -> Vector:
        return self._w * terms if self._weighted else terms
