"""The three forms of the completion problem. Throughout, loss(X) = Σ_t w_t·ℓ(X[i_t, j_t], y_t)."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from convexmc.linalg.arrays import EPS, Vector, blocks, nonnegative
from convexmc.linalg.errors import InfeasibleError
from convexmc.problem.best_fit import BestFit, best_fit
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations, require_observations

# Squares and products of numbers in this range neither overflow nor vanish in double precision.
_SMALLEST, _LARGEST = 1e-120, 1e120
# The loss at X = 0 must leave room below it for a gap, and above it for a poor iterate.
_SMALLEST_LOSS, _LARGEST_LOSS = 1e-260, 1e260


def loss_gradient(data: Observations, loss: Loss, x: Vector) -> Vector:
    """z_t = w_t·ℓ′(x_t, y_t), given the entries x[t] = X[i_t, j_t]."""
    return data.weights * loss.derivative(x, data.values)


class _Form:
    """What the three forms share: data, a norm and a loss that fit together."""

    data: Observations
    norm: Norm
    loss: Loss

    def total_loss(self, x: Vector) -> float:
        """loss(X), given the entries x[t] = X[i_t, j_t]."""
        parts = blocks(x, self.data.values, self.data.weights)
        return float(np.sum([(w * self.loss.value(u, y)).sum() for u, y, w in parts]))

    @cached_property
    def loss_at_zero(self) -> float:
        """loss(0)."""
        with np.errstate(all="ignore"):
            return self.total_loss(np.broadcast_to(0.0, len(self.data)))

    def _validate(self, parameter: str) -> None:
        require_observations(self.data)
        for name, kind, example in ("norm", Norm, "TraceNorm()"), ("loss", Loss, "Squared()"):
            if not isinstance(given := getattr(self, name), kind):
                raise ValueError(f"{name} must be an object such as {example}, got {given!r:.60}")
        object.__setattr__(self, parameter, nonnegative(parameter, getattr(self, parameter)))
        data = self.data
        self.loss.validate(data.values)
        largest = float(np.abs(data.values).max())
        if largest and not _SMALLEST <= largest <= _LARGEST:
            raise ValueError(
                f"the largest value has size {largest:g}, outside {_SMALLEST:g} to {_LARGEST:g}, "
                "where double precision can hold the loss; change the values' unit"
            )
        at_zero = self.loss_at_zero
        if not _SMALLEST_LOSS <= at_zero <= _LARGEST_LOSS and data.values[data.weights > 0].any():
            raise ValueError(
                f"the loss of the zero matrix is {at_zero:g}, outside {_SMALLEST_LOSS:g} to "
                f"{_LARGEST_LOSS:g}, where double precision can hold it; rescale the observation "
                "weights or the values"
            )
        p, q = self.norm.weights(data.shape)
        for line, weights, totals in (("row", p, data.row_totals), ("column", q, data.col_totals)):
            if (free := np.flatnonzero((weights == 0) & (totals > 0))).size:
                raise ValueError(
                    f"{line} {free[0]} has observations but norm weight 0, so nothing would hold "
                    "it back; give it a positive weight, for example by smoothing with alpha < 1"
                )
            used = weights[totals > 0]
            if not _SMALLEST <= used.min() <= used.max() <= _LARGEST:
                raise ValueError(
                    f"the norm's {line} weights run from {used.min():g} to {used.max():g}, outside "
                    f"{_SMALLEST:g} to {_LARGEST:g}, where double precision can hold the norm; "
                    "rescale or smooth them"
                )


@dataclass(frozen=True, eq=False)
class Penalized(_Form):
    """Minimise loss(X) + lam·‖X‖."""

    data: Observations
    norm: Norm
    lam: float
    loss: Loss = field(default_factory=Squared)

    def __post_init__(self) -> None:
        self._validate("lam")
        if self.lam == 0:
            raise ValueError(
                "lam is 0, which leaves the missing cells undetermined; for the matrix of least "
                "norm that fits the data exactly, use MinNorm with budget=0"
            )


@dataclass(frozen=True, eq=False)
class NormBall(_Form):
    """Minimise loss(X) subject to ‖X‖ ≤ radius."""

    data: Observations
    norm: Norm
    radius: float
    loss: Loss = field(default_factory=Squared)

    def __post_init__(self) -> None:
        self._validate("radius")


@dataclass(frozen=True, eq=False)
class MinNorm(_Form):
    """Minimise ‖X‖ subject to loss(X) ≤ budget. A budget of 0 is exact completion.

    Raises `InfeasibleError` if no matrix meets the budget.
    """

    data: Observations
    norm: Norm
    budget: float = 0.0
    loss: Loss = field(default_factory=Squared)
    #: The entries that make the loss least, which the certificate corrects a candidate towards.
    best_fit: BestFit = field(init=False, repr=False)

    @np.errstate(under="ignore")  # a loss that only tends to 0 is meant to underflow at its best
    def __post_init__(self) -> None:
        self._validate("budget")
        fit = best_fit(self.data, self.loss)
        object.__setattr__(self, "best_fit", fit)
        if self.budget == 0 and len(fit.conflicts):
            first, second = fit.conflicts[0]
            raise InfeasibleError(
                f"cell {self.data.cell_name(first)} was observed as {self.data.values[first]} and "
                f"as {self.data.values[second]}, so no matrix fits with budget=0; raise the "
                "budget, or use Penalized"
            )
        if self.budget == 0 and not fit.attained:
            raise InfeasibleError(
                f"the {type(self.loss).__name__.lower()} loss is never 0, so no matrix fits "
                "with budget=0; raise the budget, or use the hinge loss"
            )
        least = self.total_loss(fit.nearest(np.zeros(len(self.data))))
        if self.budget < least * (1 - 16 * EPS):
            raise InfeasibleError(
                f"the budget is {self.budget:g}, but repeated cells that disagree, such as "
                f"{self.data.cell_name(fit.conflicts[0, 0])}, keep the loss of every matrix at "
                f"{least:.12g} or more; raise the budget, or use Penalized"
            )


Problem: TypeAlias = Penalized | NormBall | MinNorm

#: Each form by the name of its parameter.
PARAMETERS: dict[str, type[Problem]] = {"lam": Penalized, "radius": NormBall, "budget": MinNorm}


def parameter_of(problem: Problem) -> tuple[str, float]:
    """The name and value of the problem's lam, radius or budget."""
    name = next(name for name, form in PARAMETERS.items() if isinstance(problem, form))
    return name, getattr(problem, name)
