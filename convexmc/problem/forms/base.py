"""What the forms share. Throughout, loss = Σ_t w_t·ℓ(x_t, y_t), plus any ridge on the effects.

Every form is the saddle problem

    min over X, max over ν and λ, of  ν·(f(X) − budget) + λ·(‖X‖ − radius),

where f is the form's `fit`, and `loss_term` and `norm_term` give each limit and the interval of its
multiplier. Each form also turns the inequality of `convexmc.proof.certificate` into its own lower
bound, and a matrix into its own upper bound.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from convexmc.linalg.arrays import EPS, Indices, Vector, nonnegative
from convexmc.problem.best_fit import FAR
from convexmc.problem.box import Box
from convexmc.problem.fit import Fit
from convexmc.problem.model import Model
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells, renumbered
from convexmc.problem.rounding import SUM_ERROR, Bounds
from convexmc.problem.sdp import Formulation
from convexmc.problem.sdp import Term as Term

#: c(z), the conjugate of a form's fit: as computed, or rounded up.
Conjugate: TypeAlias = Callable[[Vector], float]
#: Some of the rows, or of the columns.
Lines: TypeAlias = Indices | slice

#: Residuals of this share of the spread are no more than the allowances for rounding can leave.
NEGLIGIBLE = 1e-12


class Parameter(NamedTuple):
    """A form's lam, radius or budget."""

    name: str
    value: float


class Measured(NamedTuple):
    """An answer within the bounds: its entries x ± error, and its norm and ridge from above."""

    x: Vector
    error: Vector
    norm: float
    ridge: float = 0.0


class Form(Model):
    """A model, with an objective and a constraint."""

    parameter_name: ClassVar[str]
    #: "norm" or "loss", if the parameter is a limit on that.
    bounded: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, self.parameter_name, nonnegative(*self.parameter))
        super().__post_init__()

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
    def loss_term(self) -> Term:
        """The budget, and the interval of ν."""
        return Term(0.0, 1.0, 1.0)

    @property
    def norm_term(self) -> Term:
        """The radius, and the interval of λ."""
        return Term(0.0, 1.0, 1.0)

    @property
    def needs_slack(self) -> bool:
        """Whether a budget may be out of reach of a correction in the observed cells."""
        cellwise = not self.features and self.shares_cells and not self.design.ridge.any()
        return self.bounded == "loss" and not self.exact and not cellwise

    def to_cvxpy(self) -> tuple[Any, Any]:
        """The problem's SDP as a `cvxpy.Problem`, and the expression for the predicted matrix.

        The expression leaves out covariates, which only the observations have. Nothing that cvxpy
        returns is proven.
        """
        sdp = Formulation(self, self.loss_term, self.norm_term)
        return sdp.cvxpy, sdp.prediction

    # Its bounds.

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

    def violation(self, answer: Measured, loss: Bounds, norm: Bounds) -> Bounds:
        """Bounds on how far an answer is from meeting the constraint, in relative terms."""
        return Bounds(0.0, 0.0)

    def most_loss(self, answer: Measured) -> float:
        """An upper bound on the answer's loss. That of its ridge has room for this last sum."""
        return self.fit.most_loss(answer.x, answer.error) + answer.ridge

    def upper_bound(self, answer: Measured) -> float:
        """An upper bound on the optimum: infinite if the answer cannot be made feasible."""
        if not answer.norm <= self.largest_norm:
            return math.inf
        return self.objective(Bounds(0.0, self.most_loss(answer)), Bounds(0.0, answer.norm)).upper

    def upper_after_move(self, answer: Measured, upper: float) -> float:
        """`upper`, or less if the answer can be moved to an objective of about 0."""
        return upper

    def gap_scale(self, optimum: float) -> float:
        """What gaps are measured against if an optimum this small counts as 0, and otherwise 0.

        That is a thousandth of the spread: the whole would let a gap of 1e-6 pass squared errors in
        the third digit. Only effects, a ball or a budget let data be fitted at no cost.
        """
        if self.effects is None and (self.bounded is None or self.exact):
            return 0.0
        spread, negligible = self._spread
        return spread / 1000 if optimum <= negligible else 0.0

    @cached_property
    @np.errstate(all="ignore")
    def _spread(self) -> tuple[float, float]:
        """The objective of the values' offsets, and the one that rounding cannot tell from 0."""
        offsets = self.fit.offsets
        spread = min(self.loss_at_zero, self.total_loss(offsets))
        perfect = np.clip(offsets, *self.fit.loss.zeros(self.data.values))
        far = np.isinf(perfect)  # where the loss only tends to 0
        near = np.where(far, np.sign(perfect) * FAR, perfect + NEGLIGIBLE * (offsets - perfect))
        rounding = self.total_loss(near) + far.any() * EPS / 2 * spread
        negligible = min(NEGLIGIBLE * spread, rounding)
        if self.effects:  # which take up any offset, but for its rounding
            error = SUM_ERROR * np.abs(near) * ~far
            clipping = self.norm_term.low * self.size_of_move(error).upper * bool(self.bounds)
            negligible += self.fit.most_loss(near, error) + min(clipping, NEGLIGIBLE * spread)
        return spread, negligible

    # The same problem in other terms.

    @abstractmethod
    def rescaled(self, fit: Fit, loss_unit: float, norm_unit: float, **parts: Any) -> Self:
        """This problem with another fit and other `parts`: these ones, over their units.

        A parameter that is far larger than makes any difference is cut down to one that has the
        same optimum.
        """

    def relaxed(self, unseen: Cells) -> Self:
        """The problem whose bounds hold only in the observed cells and in these.

        They follow the observations, with weight 0. Its optimum is no higher than this one's.
        """
        assert isinstance(self.bounds, Box)
        data, count = self.data, len(unseen.rows)
        rows, cols = np.append(data.rows, unseen.rows), np.append(data.cols, unseen.cols)
        like, weights = np.pad(np.arange(len(data)), (0, count)), np.pad(data.weights, (0, count))
        more = Observations(rows, cols, data.values[like], data.shape, weights, copy=False)
        parts: dict[str, Any] = {"data": more, "loss": self.fit.loss.subset(like)}
        return replace(self, bounds=self.bounds.at(more.cells), **parts)

    @property
    def compact(self) -> tuple[Self, Lines, Lines]:
        """The problem on the rows and columns that have observations, and which those are.

        Its optimum is the same, since dropping a line raises no norm and a line of zeros adds none.
        Bounds hold in empty lines too, and X has no such lines under features, so those keep all.
        """
        return self._compact or (self, slice(None), slice(None))

    @cached_property
    def _compact(self) -> tuple[Self, Lines, Lines] | None:
        data = self.data
        if self.features or self.bounds or (data.row_totals.all() and data.col_totals.all()):
            return None
        (rows, i), (cols, j) = renumbered(data.rows), renumbered(data.cols)
        fewer = Observations(i, j, data.values, (len(rows), len(cols)), data.weights, copy=False)
        parts: dict[str, Any] = {"data": fewer, "loss": self.fit.loss}
        parts["norm"] = self.norm.restricted(data.shape, rows, cols)
        return replace(self, effects=self.effects and self.design, **parts), rows, cols


def overshoot(value: Bounds, limit: float) -> Bounds:
    """Bounds on value/limit − 1, or 0 if that is negative."""
    return Bounds(*(ratio(max(end - limit, 0.0), limit) for end in value)).widened(2 * EPS)


def ratio(part: float, whole: float) -> float:
    """part/whole, where 0/0 is 0."""
    return part / whole if whole else math.inf if part else 0.0
