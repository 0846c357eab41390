"""The three forms of the completion problem: a penalty, a limit on the norm, one on the loss."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from convexmc.interface.checks import nonnegative
from convexmc.interface.errors import OptionError
from convexmc.problem.feasibility import box_of_zeros, require_feasible, require_provable
from convexmc.problem.norms.base import Norm
from convexmc.problem.statement import Statement
from convexmc.program.forms import Ball, Budget, ExactFit, Form, Penalty
from convexmc.program.functions import Function
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared


@dataclass(frozen=True, eq=False)
class Penalized(Statement):
    """Minimise loss(X) + lam·‖X‖."""

    data: Any
    norm: Norm
    lam: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name = "penalized", "lam"

    def __post_init__(self) -> None:
        if nonnegative("lam", self.lam) == 0:
            raise OptionError(
                "{lam} is 0, which leaves the missing cells undetermined; for the matrix of least "
                "norm that fits the data exactly, use MinNorm with {budget:0}"
            )
        super().__post_init__()
        require_provable(self)

    @property
    def form(self) -> Form:
        return Penalty(self.lam)


@dataclass(frozen=True, eq=False)
class NormBall(Statement):
    """Minimise loss(X) subject to ‖X‖ ≤ radius."""

    data: Any
    norm: Norm
    radius: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name, constrained = "ball", "radius", "norm"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_provable(self)

    @property
    def form(self) -> Form:
        return Ball(self.radius)


@dataclass(frozen=True, eq=False)
class MinNorm(Statement):
    """Minimise ‖X‖ subject to loss(X) ≤ budget. A budget of 0 is exact completion.

    Raises `InfeasibleError` if no entries meet the budget.
    """

    data: Any
    norm: Norm
    budget: float = 0.0
    loss: Loss = field(default_factory=Squared)
    parameter_name, constrained = "budget", "loss"

    @np.errstate(under="ignore")  # a loss that only tends to 0 is meant to underflow at its best
    def __post_init__(self) -> None:
        super().__post_init__()
        require_feasible(self)
        require_provable(self)

    @property
    def name(self) -> str:
        return "exact" if self.exact else "budget"

    @property
    def form(self) -> Form:
        return Budget(self.budget) if self.budget else ExactFit()

    def _function(self) -> Function:
        return box_of_zeros(self) if self.exact else self.fit


Problem: TypeAlias = Penalized | NormBall | MinNorm

#: Each form by the name of its parameter: "lam", "radius" or "budget".
PARAMETERS: dict[str, type[Problem]] = {
    form.parameter_name: form for form in (Penalized, NormBall, MinNorm)
}
