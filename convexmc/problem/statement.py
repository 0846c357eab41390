"""What the three forms share: the observations, the loss, the norm, and how cells are predicted.

A form is a way to trade the loss against the norm: as a penalty, as a limit on the norm, or as a
limit on the loss. Each is a subclass of `Statement`, which checks what the user gave and translates
it into a `Program`, the one standard form that solvers and proofs take.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import nonnegative
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.problem.combinations import check_combination, check_pinned_bounds, check_types
from convexmc.problem.compact import Compact
from convexmc.problem.constraints import Constraints
from convexmc.problem.effects import NO_EFFECTS, EffectColumns, Effects, FittedEffects
from convexmc.problem.features import Features
from convexmc.problem.limits import Limits
from convexmc.problem.measurements import Measurements
from convexmc.problem.normalisers import Normalisers
from convexmc.problem.norms.base import Norm
from convexmc.problem.observations import Observations
from convexmc.problem.space import MAX_STRUCTURED_CELLS, Space
from convexmc.problem.spread import scale_of
from convexmc.problem.validation import check_loss, check_sizes
from convexmc.program.cell_bounds import CellBounds, ListedCellBounds, NoBounds, Prediction
from convexmc.program.forms import Form
from convexmc.program.functions import Fit, Function
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.program.operators import Entries, ThroughFeatures
from convexmc.program.program import Program, Term
from convexmc.solvers.sdp.formulation import Formulation

#: What a problem is given to fit.
Data: TypeAlias = Observations | Measurements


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
    structure: str | None = None
    constraints: Constraints | None = None
    slack: float = 0.0


class Statement(_KeywordFields, ABC):
    """Observation t of cell (i, j) is predicted by x_t = (A X Bᵀ)[i, j] + μ + a_i + b_j + c_t·β.

    A and B are the `features`, or else the identity. The `effects` are θ = (μ, a, b, β), where c_t
    holds the observation's covariates. `bounds` is a pair (low, high) that limits the prediction of
    every cell, without its covariates. The loss is Σ_t w_t·ℓ(x_t, y_t), for the observed values y
    and their weights w, plus any ridge on the effects. For `Measurements`, the first term of x_t
    is measurement t of X.

    X must have the `structure`, and meet the `constraints`. `slack` widens each constraint, and an
    exact fit, by that share of its scale.
    """

    #: The `Observations`, or the `Measurements`.
    data: Any
    norm: Norm
    loss: Loss
    #: The field that holds the form's one parameter: "lam", "radius" or "budget".
    parameter_name: ClassVar[str]
    #: "norm" or "loss", if the parameter is a limit on that.
    constrained: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, self.parameter_name, nonnegative(*self.parameter))
        object.__setattr__(self, "slack", nonnegative("slack", self.slack))
        check_types(self)
        # Effects and features that add nothing become None, like those that were not given.
        if self.effects and not any(self.effects.sizes(self.data.shape)):
            object.__setattr__(self, "effects", None)
        if self.features and all(side is None for side in self.features.sides):
            object.__setattr__(self, "features", None)
        check_combination(self)
        if self.features:
            object.__setattr__(self, "features", self.features.aligned(self.data))
        if self.bounds is not None:
            object.__setattr__(self, "bounds", Limits.checked(self.bounds, self.data))
            check_pinned_bounds(self)
        self.norm.validate(self.shape)
        self.space.require_suitable(self.norm)
        for loss, observations in self.loss.tied_to(self.data).parts:
            check_loss(loss, self.space.parts(self.data.values)[observations])
        # A row or column of X is in use if an observation depends on it. Solvers drop the others,
        # but only from a real X that is seen through cells and has nothing else to meet.
        is_measured = isinstance(self.data, Measurements)
        is_general = bool(self.constraints or self.structure or self.is_complex or is_measured)
        loads = zip(self.operator.loads(self.fit.w), self.shape, strict=True)
        in_use = ((load[:size] > 0) | bool(self.bounds) | is_general for load, size in loads)
        use = "has a part in the problem" if is_general else "has observations or bounds"
        sides = self.norm.weights(self.shape)
        check_sizes(self.fit, self.loss_at_zero, sides, in_use, use, self.data.first_number)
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
        """The optional fields, as keywords for another problem."""
        return {own.name: getattr(self, own.name) for own in fields(_KeywordFields)}

    @property
    def limits(self) -> str:
        """What an answer has to meet, in words: "the radius and the bounds", for instance."""
        names = ["exact fit" if self.exact else self.parameter_name] * bool(self.constrained)
        names += [name for name in ("bounds", "structure", "constraints") if self.options[name]]
        slack = f" (with a slack of {self.slack:g})" if self.slack and names else ""
        return " and ".join(f"the {name}" for name in names) + slack

    @property
    def plain(self) -> bool:
        """Whether this is completion of a real matrix, with no option and no softmax."""
        sees_cells = isinstance(self.operator, Entries)
        return sees_cells and not (any(self.options.values()) or self.normalisers.count)

    @property
    def exact(self) -> bool:
        """Whether the loss must be 0."""
        return self.form.exact

    @property
    def shape(self) -> Shape:
        """The shape of X: that of the data, or the numbers of features."""
        return self.space.shape

    @cached_property
    def space(self) -> Space:
        """The matrices that X ranges over."""
        shape = self._through_features.shape if self.features else self.data.shape
        return Space(shape, self.structure, self.is_complex)

    @property
    def is_complex(self) -> bool:
        """Whether X is complex, as it is if the data or the constraints are."""
        return self.data.is_complex or bool(self.constraints and self.constraints.is_complex)

    @cached_property
    def operator(self) -> Any:
        """The `Operator` that gives X's part of the observations' predictions, in the program."""
        space = self.space
        if isinstance(self.data, Measurements):
            return space.structured(self.data.on(space))
        if self.features:
            return space.structured(space.through(self._through_features))
        return space.structured(space.cells(self.data.cells))

    @cached_property
    def effect_columns(self) -> EffectColumns:
        """The map from the effects θ to their part of the observations' predictions."""
        if isinstance(self.data, Measurements) or self.is_complex:  # no effect depends on a cell
            nowhere = np.zeros(len(self.fit), int)
            cells = Entries(nowhere, nowhere, self.data.shape)
        else:
            cells = self.data.cells
        return (self.effects or NO_EFFECTS).columns(cells).with_normalisers(self.normalisers.matrix)

    @cached_property
    def fit(self) -> Fit:
        """The loss of the observations, as a function of their predictions."""
        y, w = self.space.parts(self.data.values), self.space.for_each_part(self.data.weights)
        return Fit(self.loss.tied_to(self.data), y, w)

    @cached_property
    def normalisers(self) -> Normalisers:
        """The hidden effects of any softmax."""
        return Normalisers(self.fit, self.data)

    @cached_property
    def prediction(self) -> Prediction:
        """The prediction for every cell of a real matrix, which leaves out the covariates.

        With `Measurements` it is X, since their mean belongs to them and not to the cells.
        """
        designs = self.effect_columns.by_row_and_column(self.data.shape)
        if isinstance(self.data, Measurements):
            cells = self.space.structured(_no_cells(self.shape))
            return Prediction(cells, *(sp.csr_array(design.shape) for design in designs))
        return Prediction(self.operator, *map(self._without_zeroed_effects, designs))

    @cached_property
    def program(self) -> Program:
        """The problem in the standard form that solvers and proofs take.

        Its terms are the loss, any constraints, any structure and any ridge, in that order.
        """
        design, norm = self.effect_columns, self.space.block_norm(self.norm)
        terms = [Term(self._function(), self.operator, self._without_zeroed_effects(design.matrix))]
        if self.constraints:
            terms.append(self.constraints.term(self.space, self.slack, self.largest_target or 1.0))
        terms += self.space.structure_terms()
        # The ridge is a squared loss that compares each penalised effect with 0. Its term selects
        # those effects from θ, and sees no cell of X.
        if (penalised := np.flatnonzero(design.ridge)).size:
            ridge = Fit(Squared(), np.zeros(len(penalised)), design.ridge[penalised])
            selection = sp.eye_array(len(design.ridge), format="csr")[penalised]
            terms.append(Term(ridge, _no_cells(self.shape), selection))
        program = Program(terms, norm, self.form, self._cell_bounds(), effect_blocks=design.blocks)
        return replace(program, scale=scale_of(self.fit, program))

    @property
    def largest_target(self) -> float:
        """The size of the data, which a slack is a share of."""
        return float(np.abs(self.fit.targets[self.fit.w > 0]).max())

    @cached_property
    def compact(self) -> Compact:
        """The program without empty rows and columns."""
        return Compact(self.program)

    def total_loss(self, x: Vector) -> float:
        """Σ_t w_t·ℓ(x_t, y_t), for the predictions x. Complex ones are given by `Space.parts`."""
        return self.fit.value(self.normalisers.added(x))

    @cached_property
    def loss_at_zero(self) -> float:
        """The loss of predicting 0 for every observation."""
        with np.errstate(all="ignore"):
            return self.total_loss(np.zeros(len(self.fit)))

    def entries(self, left: Matrix, right: Matrix, theta: Vector | None = None) -> Vector:
        """The observations' predictions x, for the program's factors and the effects θ."""
        x = self.operator.apply(left, right)
        return x if theta is None or not theta.size else x + self.effect_columns.matrix @ theta

    def named(self, theta: Vector | None) -> FittedEffects:
        """The effects θ, by name. None is 0."""
        return self.effect_columns.split(theta, self.data.shape)

    def predicted(self, left: Matrix, right: Matrix, theta: Vector | None) -> tuple[Matrix, Matrix]:
        """The factors of the predicted matrix, without covariates, from those of the program.

        X is first projected onto any structure, which a solution has only to within its gap.
        """
        left, right = self.space.outward(*self.space.projected(left, right))
        if self.features:
            left, right = self._through_features.predicted_factors(left, right)
        has_effects_on_cells = self.effects and not isinstance(self.data, Measurements)
        return self.named(theta).beside(left, right) if has_effects_on_cells else (left, right)

    def to_cvxpy(self) -> tuple[Any, Any]:
        """The problem's SDP as a `cvxpy.Problem`, and the expression for the predicted matrix.

        The expression leaves out covariates, which only the observations have. Nothing that cvxpy
        returns is proven.
        """
        sdp = Formulation(self.program.with_bounds_on(self.program.bounds.limited_cells()))
        matrix, (n, m) = self.space.matrix_in(sdp.matrix), self.data.shape
        if self.features:
            matrix = self._through_features.a @ matrix @ self._through_features.b.T
        if self.effects:
            theta = (sdp.to_effects @ sdp.unknowns)[:, None]
            matrix = matrix + self.prediction.row_design @ theta @ np.ones((1, m))
            matrix = matrix + np.ones((n, 1)) @ (self.prediction.col_design @ theta).T
        return sdp.cvxpy, matrix

    @cached_property
    def _through_features(self) -> ThroughFeatures:
        features: Any = self.features
        return features.through(self.data.cells)

    def _cell_bounds(self) -> NoBounds:
        """The bounds. A proof lists them all if its corrections may change every cell."""
        if not self.bounds:
            return NoBounds()
        is_general = isinstance(self.data, Measurements) or self.constraints
        is_small = math.prod(self.data.shape) <= MAX_STRUCTURED_CELLS
        listed = (is_general or self.space.has_classes) and is_small
        return (ListedCellBounds if listed else CellBounds)(self.prediction, *self.bounds)

    def _function(self) -> Function:
        """The function of the predictions in the program's first term. An exact fit replaces it."""
        return self.fit

    def _without_zeroed_effects(self, matrix: sp.csr_array) -> sp.csr_array:
        """A design matrix, with zeros in the columns of the effects that can only be 0.

        The ridge is part of the loss, so a budget of 0 forces every effect that has one to be 0.
        And row effects may as well be 0 if they could only trade with a softmax's normalisers.
        """
        columns = self.effect_columns
        is_zero = (columns.ridge > 0) & self.exact
        if not self.bounds and self.normalisers.absorb_row_effects(self.data):
            is_zero[columns.slices[2]] = True
        return sp.csr_array(matrix.multiply(~is_zero)) if is_zero.any() else matrix


def _no_cells(shape: Shape) -> Entries:
    return Entries(np.zeros(0, int), np.zeros(0, int), shape)
