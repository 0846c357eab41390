"""The forms with a limit on the loss: a budget, or an exact fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.errors import OptionError
from convexmc.problem.features import MAX_EXACT_CELLS
from convexmc.problem.fit import Fit
from convexmc.problem.forms.base import NEGLIGIBLE, Conjugate, Form, Measured, overshoot, ratio
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations
from convexmc.problem.rounding import SUM_ERROR, Bounds
from convexmc.problem.sdp import Term


@dataclass(frozen=True, eq=False)
class MinNorm(Form):
    """Minimise ‖X‖ subject to loss(X) ≤ budget. A budget of 0 is exact completion.

    Raises `InfeasibleError` if no entries meet the budget.
    """

    data: Observations
    norm: Norm
    budget: float = 0.0
    loss: Loss = field(default_factory=Squared)
    parameter_name, bounded = "budget", "loss"

    @np.errstate(under="ignore")  # a loss that only tends to 0 is meant to underflow at its best
    def __post_init__(self) -> None:
        super().__post_init__()
        self.fit.require(self.budget)
        indirect = self.features or not self.shares_cells
        if self.exact and indirect and self._norm_of_repair(self._a_best_fit) == math.inf:
            raise OptionError(
                "an exact fit through features or covariates can be proven only if X alone can "
                "give the observations any values, and for at most {:,} of them; give a small "
                "budget, such as {budget:{:.1e}}",
                *(MAX_EXACT_CELLS, 1e-10 * self.total_loss(self.fit.offsets) or 1e-10),
            )

    @property
    def exact(self) -> bool:
        """Exact completion is a form of its own: see `ExactFit`."""
        return not self.budget

    @property
    def name(self) -> str:
        return "exact" if self.exact else "budget"

    @property
    def loss_term(self) -> Term:
        return super().loss_term if self.exact else Term(self.budget, 0.0, math.inf)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """(−c(z) − budget)/d."""
        return float(np.divide(-conjugate(z) - self.budget, d))

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        return (-self.conjugate(z) - self.budget) / lower

    def objective(self, loss: Bounds, norm: Bounds) -> Bounds:
        return norm

    def violation(self, answer: Measured, loss: Bounds, norm: Bounds) -> Bounds:
        """loss(X)/budget − 1. For an exact fit, the residual's norm c over min(‖X‖ + 2c, s).

        Here s is the norm that the residual of the values' offsets has, so none of them can hide c.
        """
        if not self.exact or answer.ridge:
            return overshoot(loss, self.budget)
        residual = np.abs(self.fit.repaired(answer.x, 0.0) - answer.x)
        least = self.size_of_move(np.maximum(residual - answer.error, 0)).lower
        most = self.size_of_move(residual + answer.error).upper
        if not self.plain:  # X is then only a part of the entries, or in other units
            norm = Bounds(*[self.size_of_move(np.abs(answer.x)).lower] * 2)
        pairs = (least, norm.upper), (most, norm.lower)
        shares = Bounds(*(ratio(c, min(a + 2 * c, self._spread_norm)) for c, a in pairs))
        return shares.widened(SUM_ERROR)

    def upper_bound(self, answer: Measured) -> float:
        """(‖X‖ + c)/(1 − v), where c is the norm of a correction that meets the budget.

        ‖X‖ + c bounds the optimum. The divisor makes the gap at least v, which is the violation or
        c/(‖X‖ + 2c) if that is more, up to ½. So X itself, and not only its repair, is the answer.
        """
        norm, loss = answer.norm, math.inf if self.exact else self.most_loss(answer)
        is_zero = not (norm or answer.ridge or answer.x.any() or answer.error.any())
        if loss <= self.budget or (is_zero and self._zero_is_feasible):
            return norm * (1 + SUM_ERROR)
        c = self._norm_of_repair(answer)
        v = ratio(c, self._spread_norm) if self.exact else loss / self.budget - 1
        return max(norm + 2 * c, (norm + c) / (1 - min(v, 0.5))) * (1 + SUM_ERROR)

    def _norm_of_repair(self, answer: Measured) -> float:
        """An upper bound on the norm that it takes to meet the budget, or inf."""
        x, error, norm, ridge = answer
        room = (self.budget - ridge) * (1 - SUM_ERROR) if ridge else self.budget
        if (distances := self.fit.distances_to_budget(x, room)) is None:
            return math.inf
        move = self.norm_of_move(distances + error)
        return min(move, self.norm_of_scaling(x, error, norm)) if self.exact else move

    @cached_property
    def _zero_is_feasible(self) -> bool:
        return self.fit.meets(np.zeros(len(self.data)), self.budget)

    @property
    def _a_best_fit(self) -> Measured:
        zero = np.zeros(len(self.data))
        x = self.fit.best.nearest(zero)
        return Measured(x, NEGLIGIBLE * (np.abs(x) + np.abs(x).max() + NEGLIGIBLE), 1.0)

    @cached_property
    def _spread_norm(self) -> float:
        residual = self.fit.repaired(self.fit.offsets, 0.0) - self.fit.offsets
        return self.size_of_move(np.abs(residual)).lower or math.inf

    @cached_property
    def _spread(self) -> tuple[float, float]:
        targets = self.fit.targets
        size, spread = (self.size_of_move(np.abs(targets - x)).lower for x in (0, self.fit.offsets))
        return spread, NEGLIGIBLE * spread + SUM_ERROR * size

    def rescaled(self, fit: Fit, loss_unit: float, norm_unit: float, **parts: Any) -> Self:
        budget = min(self.budget, 2 * self.loss_at_zero) if self.plain else self.budget
        return replace(self, data=fit.data, loss=fit.loss, budget=budget / loss_unit, **parts)
