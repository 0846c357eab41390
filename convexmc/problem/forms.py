"""The forms of the completion problem. Throughout, loss(X) = Σ_t w_t·ℓ(X[i_t, j_t], y_t).

Every form is the saddle problem

    min over X, max over ν and λ, of  ν·(f(X) − budget) + λ·(‖X‖ − radius),

where f is the form's `fit`, and `loss_term` and `norm_term` give each limit and the interval of its
multiplier. Each form also turns the inequality of `convexmc.proof.certificate` into its own lower
bound, and a matrix into its own upper bound.
"""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias, cast

import numpy as np

from convexmc.linalg.arrays import EPS, Indices, Vector, nonnegative
from convexmc.linalg.errors import OptionError
from convexmc.problem.fit import ExactFit, Fit
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.norms.weights import Weights
from convexmc.problem.observations import Observations, require_observations
from convexmc.problem.operator import Cells, renumbered
from convexmc.problem.rounding import BUDGET_ERROR, SUM_ERROR, Bounds
from convexmc.problem.validation import check_loss, check_sizes

#: c(z), the conjugate of a form's fit: as computed, or rounded up.
Conjugate: TypeAlias = Callable[[Vector], float]
#: Some of the rows, or of the columns.
Lines: TypeAlias = Indices | slice

# A ball this many times the size of the values holds a best fit, even for the logistic loss, whose
# best margin is 750. In a larger one the norm would be lost to rounding beside the radius.
_AMPLE = 1000.0
# Residuals of this share of the spread are no more than the allowances for rounding can leave.
_NEGLIGIBLE = 1e-12


class Term(NamedTuple):
    """The largest multiplier·(value − limit) with low ≤ multiplier ≤ high.

    That is a part of the objective if low = high, and the constraint value ≤ limit if high is inf.
    """

    limit: float
    low: float
    high: float


class Parameter(NamedTuple):
    """A form's lam, radius or budget."""

    name: str
    value: float


class Form(ABC):
    """What the forms share: data, a norm and a loss that fit together."""

    data: Observations
    norm: Norm
    loss: Loss
    parameter_name: ClassVar[str]
    #: "norm" or "loss", if the parameter is a limit on that.
    bounded: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        require_observations(self.data)
        for name, kind, example in ("norm", Norm, "TraceNorm()"), ("loss", Loss, "Squared()"):
            if not isinstance(given := getattr(self, name), kind):
                raise ValueError(f"{name} must be an object such as {example}, got {given!r:.60}")
        object.__setattr__(self, self.parameter_name, nonnegative(*self.parameter))
        self.norm.validate(self.data.shape)
        for loss, t in self.fit.loss.parts:
            check_loss(loss, self.data.values[t])
        check_sizes(self.fit, self.loss_at_zero, *(side.centre for side in self.weight_set))

    # What the problem is.

    @property
    @abstractmethod
    def name(self) -> str:
        """One of "penalized", "ball", "budget" and "exact"."""

    @property
    def parameter(self) -> Parameter:
        """The name and value of the form's parameter."""
        return Parameter(self.parameter_name, getattr(self, self.parameter_name))

    @property
    def operator(self) -> Cells:
        """The map from X to the entries that the loss sees."""
        return self.data.cells

    @cached_property
    def fit(self) -> Fit:
        """The function f of those entries."""
        return Fit(self.data, self.loss)

    @cached_property
    def weight_set(self) -> tuple[Weights, Weights]:
        """The norm's sets of row weights and of column weights."""
        return self.norm.weight_set(self.data.shape)

    @property
    def loss_term(self) -> Term:
        """The budget, and the interval of ν."""
        return Term(0.0, 1.0, 1.0)

    @property
    def norm_term(self) -> Term:
        """The radius, and the interval of λ."""
        return Term(0.0, 1.0, 1.0)

    def total_loss(self, x: Vector) -> float:
        """loss(X), given the entries x[t] = X[i_t, j_t]."""
        return self.fit.total_loss(x)

    @cached_property
    def loss_at_zero(self) -> float:
        """loss(0)."""
        with np.errstate(all="ignore"):
            return self.total_loss(np.zeros(len(self.data)))

    # Its bounds. A matrix enters as its entries x ± error, and bounds on its norm.

    @abstractmethod
    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """What f(X) + d·‖X‖ ≥ −c(z) proves of the optimum, but for the last roundings."""

    @abstractmethod
    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        """A d that is small enough for `lower_bound` to reach a positive `lower`, if any is."""

    @property
    def largest_norm(self) -> float:
        """The radius, or inf if there is none. A matrix beyond it is repaired by scaling."""
        return self.norm_term.limit if self.bounded == "norm" else math.inf

    def objective(self, loss: Bounds, norm: Bounds) -> Bounds:
        """Bounds on the objective of a matrix."""
        if not (lam := self.norm_term.low):
            return loss
        return Bounds(loss.lower + lam * norm.lower, loss.upper + lam * norm.upper).widened(2 * EPS)

    def violation(self, x: Vector, error: Vector, loss: Bounds, norm: Bounds) -> Bounds:
        """Bounds on how far a matrix is from feasible, in relative terms."""
        return Bounds(0.0, 0.0)

    def upper_bound(self, x: Vector, error: Vector, norm: float) -> float:
        """An upper bound on the optimum, from a matrix whose norm is at most `largest_norm`."""
        return self.objective(Bounds(0.0, self.fit.most_loss(x, error)), Bounds(0.0, norm)).upper

    def upper_after_move(self, x: Vector, error: Vector, norm: float, upper: float) -> float:
        """`upper`, or less if the matrix can be moved to an objective of about 0."""
        return upper

    def gap_scale(self, optimum: float) -> float:
        """What gaps are measured against if an optimum this small counts as 0, and otherwise 0."""
        return 0.0

    # The same problem in other terms.

    @abstractmethod
    def rescaled(self, fit: Fit, norm: Norm, loss_unit: float, norm_unit: float) -> Problem:
        """This problem with other parts, whose loss and norm are these over their units.

        A parameter that is far larger than makes any difference is cut down to one that has the
        same optimum.
        """

    @property
    def compact(self) -> tuple[Problem, Lines, Lines]:
        """The problem on the rows and columns that have observations, and which those are.

        Its optimum is the same, since dropping a line raises no norm and a line of zeros adds none.
        """
        return self._compact or (cast("Problem", self), slice(None), slice(None))

    @cached_property
    def _compact(self) -> tuple[Problem, Lines, Lines] | None:
        data = self.data
        if data.row_totals.all() and data.col_totals.all():
            return None
        (rows, i), (cols, j) = renumbered(data.rows), renumbered(data.cols)
        fewer = Observations(i, j, data.values, (len(rows), len(cols)), data.weights, copy=False)
        norm = self.norm.restricted(data.shape, rows, cols)
        return replace(cast("Problem", self), data=fewer, norm=norm, loss=self.fit.loss), rows, cols

    def norm_of_move(self, sizes: Vector) -> Bounds:
        """`Norm.of_cells` for a sparse matrix that moves each entry x_t by sizes[t]."""
        data, once = self.data, self.fit.best.distinct
        size = self.norm.of_cells(data.rows[once], data.cols[once], sizes[once], data.shape)
        return Bounds(size, size).widened(SUM_ERROR + min(max(data.shape), len(once)) * EPS)


@dataclass(frozen=True, eq=False)
class Penalized(Form):
    """Minimise loss(X) + lam·‖X‖."""

    data: Observations
    norm: Norm
    lam: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name = "penalized", "lam"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam == 0:
            raise OptionError(
                "{lam} is 0, which leaves the missing cells undetermined; for the matrix of least "
                "norm that fits the data exactly, use MinNorm with {budget:0}"
            )

    @property
    def norm_term(self) -> Term:
        return Term(0.0, self.lam, self.lam)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−c(z), after scaling z so that d ≤ lam."""
        return -conjugate(z if d <= self.lam else z / d * (self.lam * (1 - 2 * EPS)))

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        # −c(θz) is concave in θ, so it lies above its chord from θ = 1 to a little below.
        if not (slack := (value := -self.fit.conjugate(z)) - lower) > 0:
            return 0.0
        back = min(64 * slack / value, 0.5)
        drop = value + self.fit.conjugate((1 - back) * z)
        return self.lam / (1 - back * slack / max(slack, drop))

    def rescaled(self, fit: Fit, norm: Norm, loss_unit: float, norm_unit: float) -> Problem:
        # X = 0 is optimal from the dual norm of the loss's slope there, and this is above that.
        p, q = (math.sqrt(weights.min()) for weights in norm.weights(fit.data.shape))
        ample = 2 * float(np.abs(fit.gradient(0 * fit.y)).sum()) / p / q
        lam = min(self.lam * (norm_unit / loss_unit), ample or 1.0)
        return Penalized(fit.data, norm, max(lam, sys.float_info.min), fit.loss)  # lest it be 0


@dataclass(frozen=True, eq=False)
class NormBall(Form):
    """Minimise loss(X) subject to ‖X‖ ≤ radius."""

    data: Observations
    norm: Norm
    radius: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name, bounded = "ball", "radius", "norm"

    @property
    def norm_term(self) -> Term:
        return Term(self.radius, 0.0, math.inf)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−c(z) − radius·d."""
        return -conjugate(z) - self.radius * d * (1 + 2 * EPS)

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        return _ratio(-self.fit.conjugate(z) - lower, self.radius)

    def violation(self, x: Vector, error: Vector, loss: Bounds, norm: Bounds) -> Bounds:
        """‖X‖/radius − 1."""
        return _overshoot(norm, self.radius)

    def upper_after_move(self, x: Vector, error: Vector, norm: float, upper: float) -> float:
        """The loss left by a sparse move of X to entries that have none, if the ball holds it."""
        if norm < self.radius and upper < self.gap_scale(0.0):
            move, left = self.fit.perfected(x, error)
            if (norm + self.norm_of_move(move).upper) * (1 + 2 * EPS) <= self.radius:
                return min(left, upper)
        return upper

    def gap_scale(self, optimum: float) -> float:
        """A thousandth of the spread, which is the loss of the values' offsets.

        The whole spread would let a gap of 1e-6 pass squared errors in the third digit.
        """
        spread, negligible = self._spread
        return spread / 1000 if optimum <= negligible else 0.0

    @cached_property
    @np.errstate(all="ignore")
    def _spread(self) -> tuple[float, float]:
        """The spread, and the loss that double precision cannot tell from 0 beside it."""
        offsets = self.fit.offsets
        spread = min(self.loss_at_zero, self.total_loss(offsets))
        perfect = np.clip(offsets, *self.fit.loss.zeros(self.data.values))
        far = np.isinf(perfect)  # where the loss only tends to 0
        near = np.where(far, np.sign(perfect) * _AMPLE, perfect + _NEGLIGIBLE * (offsets - perfect))
        rounding = self.total_loss(near) + far.any() * EPS / 2 * spread
        return spread, min(_NEGLIGIBLE * spread, rounding)

    def rescaled(self, fit: Fit, norm: Norm, loss_unit: float, norm_unit: float) -> Problem:
        ample = _AMPLE * norm.of_cells(fit.data.rows, fit.data.cols, fit.targets, fit.data.shape)
        return NormBall(fit.data, norm, min(self.radius / norm_unit, ample or 1.0), fit.loss)


@dataclass(frozen=True, eq=False)
class MinNorm(Form):
    """Minimise ‖X‖ subject to loss(X) ≤ budget. A budget of 0 is exact completion.

    Raises `InfeasibleError` if no matrix meets the budget.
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

    @cached_property
    def fit(self) -> Fit:
        """The loss under a budget. Exact completion is a form of its own: see `ExactFit`."""
        return (Fit if self.budget else ExactFit)(self.data, self.loss)

    @property
    def name(self) -> str:
        return "exact" if self.fit.exact else "budget"

    @property
    def loss_term(self) -> Term:
        return super().loss_term if self.fit.exact else Term(self.budget, 0.0, math.inf)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """(−c(z) − budget)/d."""
        return float(np.divide(-conjugate(z) - self.budget, d))

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        return (-self.fit.conjugate(z) - self.budget) / lower

    def objective(self, loss: Bounds, norm: Bounds) -> Bounds:
        return norm

    def violation(self, x: Vector, error: Vector, loss: Bounds, norm: Bounds) -> Bounds:
        """loss(X)/budget − 1. For an exact fit, the residual's norm c over min(‖X‖ + 2c, s).

        Here s is the norm that the residual of the values' offsets has, so none of them can hide c.
        """
        if not self.fit.exact:
            return _overshoot(loss, self.budget)
        residual = np.abs(self.fit.repaired(x, 0.0) - x)
        least = self.norm_of_move(np.maximum(residual - error, 0)).lower
        pairs = (least, norm.upper), (self.norm_of_move(residual + error).upper, norm.lower)
        shares = Bounds(*(_ratio(c, min(a + 2 * c, self._spread_norm)) for c, a in pairs))
        return shares.widened(SUM_ERROR)

    def upper_bound(self, x: Vector, error: Vector, norm: float) -> float:
        """(‖X‖ + c)/(1 − v), where c is the norm of a sparse correction that meets the budget.

        ‖X‖ + c bounds the optimum. The divisor makes the gap at least v, which is the violation or
        c/(‖X‖ + 2c) if that is more, up to ½. So X itself, and not only its repair, is the answer.
        """
        fit, budget = self.fit, self.budget
        if norm == 0 and self.loss_at_zero <= budget * (1 + BUDGET_ERROR):
            return 0.0
        c = self.norm_of_move(np.abs(fit.repaired(x, budget) - x) + error).upper
        v = _ratio(c, self._spread_norm) if fit.exact else fit.most_loss(x, error) / budget - 1
        return max(norm + 2 * c, (norm + c) / (1 - min(v, 0.5))) * (1 + SUM_ERROR)

    @cached_property
    def _spread_norm(self) -> float:
        residual = self.fit.repaired(self.fit.offsets, 0.0) - self.fit.offsets
        return self.norm_of_move(np.abs(residual)).lower or math.inf

    def rescaled(self, fit: Fit, norm: Norm, loss_unit: float, norm_unit: float) -> Problem:
        budget = min(self.budget, 2 * self.loss_at_zero)
        return MinNorm(fit.data, norm, budget / loss_unit, fit.loss)


def _overshoot(value: Bounds, limit: float) -> Bounds:
    """Bounds on value/limit − 1, or 0 if that is negative."""
    return Bounds(*(_ratio(max(end - limit, 0.0), limit) for end in value)).widened(2 * EPS)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0


Problem: TypeAlias = Penalized | NormBall | MinNorm

#: Each form by the name of its parameter.
PARAMETERS: dict[str, type[Problem]] = {
    form.parameter_name: form for form in (Penalized, NormBall, MinNorm)
}
