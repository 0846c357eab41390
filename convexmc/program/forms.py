"""The three ways to trade the function f against the norm.

Each is the saddle-point problem

    min over X and θ, max over ν and λ, of   ν·(f − budget) + λ·(‖X‖ − radius),

in which each multiplier is either a fixed number or free to be any that is not negative. Beside a
fixed multiplier, the budget or the radius in that formula is 0.

A proof finds a dual vector z, and a bound d on the dual norm of A*(z). They show that
f + d·‖X‖ ≥ −f*(z) for all X and θ, and each form turns that into a lower bound of its own.
"""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from convexmc.linalg.arrays import EPS, Vector
from convexmc.linalg.rounding import Interval, ratio

#: f*(z), as computed or rounded up.
Conjugate: TypeAlias = Callable[[Vector], float]

# In `Penalty.sufficient_dual_norm`, z can always shrink by the share slack/value. The chord tests a
# share that is this many times as large, since −f*(s·z) is nearly flat around an optimal z.
_CHORD = 64


class Multiplier(NamedTuple):
    """The range of a multiplier m, from `low` to `high`, in the term m·(value − `limit`).

    The term is maximised over m. That makes it a part of the objective if low = high, and the
    constraint value ≤ limit if high is inf.
    """

    limit: float
    low: float
    high: float


_ONE = Multiplier(0.0, 1.0, 1.0)


class Form(ABC):
    """An objective, and perhaps a constraint, in terms of f and the norm."""

    #: The price of the norm, or 0 if the form sets none. The limits are infinite if it sets none.
    lam, radius, budget = 0.0, math.inf, math.inf
    #: The ranges of ν and of λ. By default each is 1.
    loss_multiplier = norm_multiplier = _ONE
    #: Whether this is an `ExactFit`.
    exact: ClassVar[bool] = False

    @abstractmethod
    def objective(self, loss: float, norm: float) -> float:
        """The objective of an X with this value of f and this norm."""

    @abstractmethod
    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """What f + d·‖X‖ ≥ −f*(z) proves of the optimum, but for the last roundings."""

    @abstractmethod
    def sufficient_dual_norm(self, conjugate: Conjugate, z: Vector, lower: float) -> float:
        """A d that is small enough for `lower_bound` to reach a positive `lower`, if any is."""

    @abstractmethod
    def largest_norm(self, upper: float) -> float:
        """The most that the norm of an optimum can be, if its objective is at most `upper`."""

    @abstractmethod
    def rescaled(self, loss_unit: float, norm_unit: float) -> Self:
        """The form with the same optima, when f and the norm are measured in these units."""

    @abstractmethod
    def at_most(self, lam: float, radius: float, budget: float) -> Self:
        """The same form, with its lam, radius or budget lowered to at most the one given."""

    def with_loss_in_objective(self, upper: float) -> tuple[Form, float]:
        """A form whose objective F has f in it, and a number c, given that the optimum ≤ `upper`.

        Every optimum of this form is feasible in that one, and has F ≤ c there.
        """
        return self, upper

    def excess(self, loss: Interval, norm: Interval) -> Interval:
        """Bounds on the share by which f is over a positive budget, or the norm over the radius."""
        return Interval(0.0, 0.0)


@dataclass(frozen=True)
class Penalty(Form):
    """Minimise f + lam·‖X‖."""

    lam: float

    @property
    def norm_multiplier(self) -> Multiplier:  # type: ignore[override]
        return Multiplier(0.0, self.lam, self.lam)

    def objective(self, loss: float, norm: float) -> float:
        return loss + self.lam * norm

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−f*(z), after scaling z so that d ≤ lam."""
        return -conjugate(z if d <= self.lam else z / d * (self.lam * (1 - 2 * EPS)))

    def sufficient_dual_norm(self, conjugate: Conjugate, z: Vector, lower: float) -> float:
        """lam/s, for a scaling s of z that is sure to keep −f*(s·z) at or above `lower`.

        That function of s is concave, so it lies above its chord from s = 1 − length to s = 1. The
        scaling is where the chord falls to `lower`, or the chord's end if it stays above.
        """
        value = -conjugate(z)
        if not (slack := value - lower) > 0:
            return 0.0
        length = min(_CHORD * slack / value, 0.5)
        drop = value + conjugate((1 - length) * z)
        least_scaling = 1 - length * slack / max(slack, drop)
        return self.lam / least_scaling

    def largest_norm(self, upper: float) -> float:
        """upper/lam, since f ≥ 0. It is rounded up, and never underflows to 0."""
        return upper / self.lam + upper * EPS / self.lam + (upper > 0) * sys.float_info.min

    def rescaled(self, loss_unit: float, norm_unit: float) -> Penalty:
        return Penalty(max(self.lam * (norm_unit / loss_unit), sys.float_info.min))  # never 0

    def at_most(self, lam: float, radius: float, budget: float) -> Penalty:
        return Penalty(min(self.lam, lam))


@dataclass(frozen=True)
class Ball(Form):
    """Minimise f subject to ‖X‖ ≤ radius."""

    radius: float

    @property
    def norm_multiplier(self) -> Multiplier:  # type: ignore[override]
        return Multiplier(self.radius, 0.0, math.inf)

    def objective(self, loss: float, norm: float) -> float:
        return loss

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−f*(z) − radius·d."""
        return -conjugate(z) - self.radius * d * (1 + 2 * EPS)

    def sufficient_dual_norm(self, conjugate: Conjugate, z: Vector, lower: float) -> float:
        return ratio(-conjugate(z) - lower, self.radius)

    def largest_norm(self, upper: float) -> float:
        return self.radius

    def rescaled(self, loss_unit: float, norm_unit: float) -> Ball:
        return Ball(self.radius / norm_unit)

    def at_most(self, lam: float, radius: float, budget: float) -> Ball:
        return Ball(min(self.radius, radius))

    def excess(self, loss: Interval, norm: Interval) -> Interval:
        return norm.excess_over(self.radius)


@dataclass(frozen=True)
class Budget(Form):
    """Minimise ‖X‖ subject to f ≤ budget. For a budget of 0, use `ExactFit`."""

    budget: float

    def __post_init__(self) -> None:
        if (self.budget == 0) != self.exact:
            raise ValueError("an ExactFit has a budget of 0, and any other Budget a positive one")

    @property
    def loss_multiplier(self) -> Multiplier:  # type: ignore[override]
        return Multiplier(self.budget, 0.0, math.inf)

    def objective(self, loss: float, norm: float) -> float:
        return norm

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """(−f*(z) − budget)/d."""
        return float(np.divide(-conjugate(z) - self.budget, d))

    def sufficient_dual_norm(self, conjugate: Conjugate, z: Vector, lower: float) -> float:
        return (-conjugate(z) - self.budget) / lower

    def largest_norm(self, upper: float) -> float:
        return upper

    def rescaled(self, loss_unit: float, norm_unit: float) -> Budget:
        return Budget(max(self.budget / loss_unit, sys.float_info.min))  # never 0

    def at_most(self, lam: float, radius: float, budget: float) -> Budget:
        return replace(self, budget=min(self.budget, budget))

    def with_loss_in_objective(self, upper: float) -> tuple[Form, float]:
        """An optimum lies in the ball of the optimal norm, and meets the budget."""
        return Ball(upper), self.budget

    def excess(self, loss: Interval, norm: Interval) -> Interval:
        return loss.excess_over(self.budget)


@dataclass(frozen=True)
class ExactFit(Budget):
    """Minimise ‖X‖ subject to f = 0, where f is the indicator of a `Box`.

    The constraint f ≤ 0 has no interior, so it need have no multiplier. An indicator needs none: it
    is simply added to the objective, with ν = 1.
    """

    budget: float = 0.0
    loss_multiplier, exact = _ONE, True

    def rescaled(self, loss_unit: float, norm_unit: float) -> ExactFit:
        return self

    def with_loss_in_objective(self, upper: float) -> tuple[Form, float]:
        """F is the norm plus the indicator f."""
        return Penalty(1.0), upper
