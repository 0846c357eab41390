"""What the three forms share: the observations, the loss, the norm, and how cells are predicted.

A form is a way to trade the loss against the norm: as a penalty, as a limit on the norm, or as a
limit on the loss. Each is a subclass of `Statement`, which checks what the user gave and translates
it into a `Program`, the one standard form that solvers and proofs take.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import nonnegative
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.problem.compact import Compact
from convexmc.problem.effects import NO_EFFECTS, EffectColumns, Effects, FittedEffects
from convexmc.problem.features import Features
from convexmc.problem.limits import Limits
from convexmc.problem.norms.base import Norm
from convexmc.problem.observations import Observations, require_observations
from convexmc.problem.spread import scale_of
from convexmc.problem.validation import check_loss, check_sizes
from convexmc.program.cell_bounds import CellBounds, NoBounds, Prediction
from convexmc.program.forms import Form
from convexmc.program.functions import Fit, Function
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.program.operators import Entries, ThroughFeatures
from convexmc.program.program import Program, Term
from convexmc.solvers.sdp.formulation import Formulation


class Parameter(NamedTuple):
    """A problem's lam, radius or budget."""

    name: str
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class _KeywordFields:
    """The optional fields of every problem, which are given by keyword.

    `Statement` is not itself a dataclass, so that each form can order its own positional fields.
    """

    effects: Effects | None = None
    features: Features | None = None
    bounds: Any = None


class Statement(_KeywordFields, ABC):
    """Observation t of cell (i, j) is predicted by x_t = (A X Bᵀ)[i, j] + μ + a_i + b_j + c_t·β.

    A and B are the `features`, or else the identity. The `effects` are θ = (μ, a, b, β), where c_t
    holds the observation's covariates. `bounds` is a pair (low, high) that limits the prediction of
    every cell, without its covariates. The loss is Σ_t w_t·ℓ(x_t, y_t), for the observed values y
    and their weights w, plus any ridge on the effects.
    """

    data: Observations
    norm: Norm
    loss: Loss
    #: The field that holds the form's one parameter: "lam", "radius" or "budget".
    parameter_name: ClassVar[str]
    #: "norm" or "loss", if the parameter is a limit on that.
    constrained: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, self.parameter_name, nonnegative(*self.parameter))
        require_observations(self.data)
        for name, kind, example in (
            ("norm", Norm, "TraceNorm()"),
            ("loss", Loss, "Squared()"),
            ("effects", Effects | None, "Effects()"),
            ("features", Features | None, "Features(rows=A)"),
        ):
            if not isinstance(given := getattr(self, name), kind):
                raise ValueError(f"{name} must be an object such as {example}, got {given!r:.60}")
        # Effects and features that add nothing become None, like those that were not given.
        if self.effects and not any(self.effects.sizes(self.data.shape)):
            object.__setattr__(self, "effects", None)
        if self.features:
            has_any = any(side is not None for side in self.features.sides)
            object.__setattr__(
                self, "features", self.features.aligned(self.data) if has_any else None
            )
        if self.bounds is not None:
            object.__setattr__(self, "bounds", Limits.checked(self.bounds, self.data))
            # A rounded prediction meets an equality only after its cell is corrected. With features
            # or covariates, the proof cannot make such a correction to one cell alone.
            has_covariates = self.effects and self.effects.covariates is not None
            if (self.features or has_covariates) and (self.bounds.low == self.bounds.high).any():
                raise OptionError(
                    "{bounds} with low = high leave no room for rounding, which a proof needs "
                    "beside features or covariates; move the two a little apart"
                )
        self.norm.validate(self.shape)
        for loss, observations in self.loss.tied_to(self.data).parts:
            check_loss(loss, self.data.values[observations])
        # A row or column of X is in use if an observation depends on it. With bounds, all are.
        loads = self.operator.loads(self.data.weights)
        in_use = ((load > 0) | bool(self.bounds) for load in loads)
        sides = self.norm.weights(self.shape)
        check_sizes(self.fit, self.loss_at_zero, sides, in_use, self.data.first_number)
        if self.effects and not self.effects.stored:
            # Covariates that no proof can handle are refused now, and not only by `solve`.
            self.compact.program.design.require_distinguishable()

    @property
    @abstractmethod
    def name(self) -> str:
        """One of "penalized", "ball", "budget" and "exact"."""

    @property
    @abstractmethod
    def form(self) -> Form:
        """How the program trades the loss against the norm."""

    @property
    def parameter(self) -> Parameter:
        """The name and value of the problem's parameter."""
        return Parameter(self.parameter_name, getattr(self, self.parameter_name))

    @property
    def options(self) -> dict[str, Any]:
        """`effects`, `features` and `bounds`, as keywords for another problem."""
        return {"effects": self.effects, "features": self.features, "bounds": self.bounds}

    @property
    def plain(self) -> bool:
        """Whether there are no effects, features or bounds."""
        return not any(self.options.values())

    @property
    def exact(self) -> bool:
        """Whether the loss must be 0."""
        return self.form.exact

    @property
    def shape(self) -> Shape:
        """The shape of X: that of the data, or the numbers of features."""
        return self.operator.shape

    @cached_property
    def operator(self) -> Entries | ThroughFeatures:
        """The map from X to its part of the observations' predictions."""
        return self.features.through(self.data.cells) if self.features else self.data.cells

    @cached_property
    def effect_columns(self) -> EffectColumns:
        """The map from the effects θ to their part of the observations' predictions."""
        return (self.effects or NO_EFFECTS).columns(self.data.cells)

    @cached_property
    def fit(self) -> Fit:
        """The loss of the observations, as a function of their predictions."""
        return Fit(self.loss.tied_to(self.data), self.data.values, self.data.weights)

    @cached_property
    def prediction(self) -> Prediction:
        """The prediction for every cell, which leaves out the covariates."""
        designs = self.effect_columns.by_row_and_column(self.data.shape)
        return Prediction(self.operator, *map(self._without_zeroed_effects, designs))

    @cached_property
    def program(self) -> Program:
        """The problem in the standard form that solvers and proofs take."""
        design, norm = self.effect_columns, self.norm.block_norm(self.shape)
        # The ridge is a squared loss that compares each penalised effect with 0. Its term selects
        # those effects from θ, and sees no cell of X.
        penalised = np.flatnonzero(design.ridge)
        ridge = Fit(Squared(), np.zeros(len(penalised)), design.ridge[penalised])
        no_cells = Entries(penalised[:0], penalised[:0], self.shape)
        effect_columns = self._without_zeroed_effects(design.matrix)
        terms = [Term(self._function(), self.operator, effect_columns)]
        if penalised.size:
            selection = sp.eye_array(len(design.ridge), format="csr")[penalised]
            terms.append(Term(ridge, no_cells, selection))
        bounds = CellBounds(self.prediction, *self.bounds) if self.bounds else NoBounds()
        program = Program(terms, norm, self.form, bounds, effect_blocks=design.sizes)
        return replace(program, scale=scale_of(self.fit, program))

    @cached_property
    def compact(self) -> Compact:
        """The program without empty rows and columns."""
        return Compact(self.program)

    def total_loss(self, x: Vector) -> float:
        """Σ_t w_t·ℓ(x_t, y_t), given the predictions x."""
        return self.fit.value(x)

    @cached_property
    def loss_at_zero(self) -> float:
        """The loss of predicting 0 for every observation."""
        with np.errstate(all="ignore"):
            return self.total_loss(np.zeros(len(self.data)))

    def entries(self, left: Matrix, right: Matrix, theta: Vector | None = None) -> Vector:
        """The observations' predictions x, for X = left @ right.T and the effects θ."""
        x = self.operator.apply(left, right)
        return x if theta is None or not theta.size else x + self.effect_columns.matrix @ theta

    def named(self, theta: Vector | None) -> FittedEffects:
        """The effects θ, by name. None is 0."""
        return self.effect_columns.split(theta, self.data.shape)

    def predicted(self, left: Matrix, right: Matrix, theta: Vector | None) -> tuple[Matrix, Matrix]:
        """The factors of the predicted matrix, which leaves out covariates."""
        factors = self.operator.predicted_factors(left, right)
        return self.named(theta).beside(*factors) if self.effects else factors

    def to_cvxpy(self) -> tuple[Any, Any]:
        """The problem's SDP as a `cvxpy.Problem`, and the expression for the predicted matrix.

        The expression leaves out covariates, which only the observations have. Nothing that cvxpy
        returns is proven.
        """
        sdp = Formulation(self.program.with_bounds_on(self.program.bounds.limited_cells()))
        matrix, (n, m) = sdp.matrix, self.data.shape
        if isinstance(self.operator, ThroughFeatures):
            matrix = self.operator.a @ matrix @ self.operator.b.T
        if self.effects:
            theta = (sdp.to_effects @ sdp.unknowns)[:, None]
            matrix = matrix + self.prediction.row_design @ theta @ np.ones((1, m))
            matrix = matrix + np.ones((n, 1)) @ (self.prediction.col_design @ theta).T
        return sdp.cvxpy, matrix

    def _function(self) -> Function:
        """The function of the predictions in the program's first term. An exact fit replaces it."""
        return self.fit

    def _without_zeroed_effects(self, matrix: sp.csr_array) -> sp.csr_array:
        """A design matrix, with zeros in the columns of the effects that can only be 0.

        The ridge is part of the loss, so a budget of 0 forces every effect that has one to be 0.
        """
        if not (self.exact and self.effect_columns.ridge.any()):
            return matrix
        return sp.csr_array(matrix.multiply(self.effect_columns.ridge == 0))
