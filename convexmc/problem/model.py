"""How X and the effects predict the data, and what that costs: all of a problem but its form."""

from __future__ import annotations

import math
from abc import ABC
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Shape, Vector
from convexmc.linalg.errors import OptionError
from convexmc.problem.bounded_fit import bounded
from convexmc.problem.box import Box, Limits
from convexmc.problem.design import Design, FittedEffects
from convexmc.problem.effects import NO_EFFECTS, Effects
from convexmc.problem.features import FeatureCells, Features
from convexmc.problem.fit import ExactFit, Fit
from convexmc.problem.losses import Loss
from convexmc.problem.norms import Norm, TraceNorm
from convexmc.problem.norms.weights import Weights
from convexmc.problem.observations import Observations, require_observations
from convexmc.problem.operator import Cells
from convexmc.problem.rounding import SUM_ERROR, Bounds
from convexmc.problem.validation import check_loss, check_sizes


@dataclass(frozen=True, eq=False, kw_only=True)
class _Options:
    effects: Effects | Design | None = None
    features: Features | None = None
    bounds: Any = None


class Model(_Options, ABC):
    """Observation t of cell (i, j) is predicted by x_t = (A X Bᵀ)[i, j] + μ + a_i + b_j + c_t·β."""

    data: Observations
    norm: Norm
    loss: Loss

    def __post_init__(self) -> None:
        require_observations(self.data)
        for name, kind, example in (
            ("norm", Norm, "TraceNorm()"),
            ("loss", Loss, "Squared()"),
            ("effects", Effects | Design | None, "Effects()"),
            ("features", Features | None, "Features(rows=A)"),
        ):
            if not isinstance(given := getattr(self, name), kind):
                raise ValueError(f"{name} must be an object such as {example}, got {given!r:.60}")
        if isinstance(self.effects, Effects) and not any(self.effects.sizes(self.data.shape)):
            object.__setattr__(self, "effects", None)
        if self.features and all(side is None for side in self.features.sides):
            object.__setattr__(self, "features", None)
        if self.features:
            object.__setattr__(self, "features", self.features.aligned(self.data))
        if self.bounds is not None and not isinstance(self.bounds, Limits):
            object.__setattr__(self, "bounds", Box.checked(self.bounds, self.data))
        self.norm.validate(self.shape)
        if self.bounds and (self.features or self.design.sizes[-1]):
            raise OptionError(
                "{bounds} are not supported together with features or covariates; leave them out, "
                "and clip the predictions"
            )
        for loss, t in self.fit.loss.parts:
            check_loss(loss, self.data.values[t])
        loads = self.operator.loads(self.data.weights)
        used = (np.ones(len(own), bool) if self.bounds else own > 0 for own in loads)
        check_sizes(self.fit, self.loss_at_zero, [side.centre for side in self.weight_set], used)
        if isinstance(self.effects, Effects) and not self.effects.stored:
            self.design.require_separable()

    @property
    def options(self) -> dict[str, Any]:
        """`effects`, `features` and `bounds`, as keywords for another problem."""
        return {"effects": self.effects, "features": self.features, "bounds": self.bounds}

    @property
    def plain(self) -> bool:
        """Whether there are no effects, features or bounds."""
        return not any(self.options.values())

    @property
    def shape(self) -> Shape:
        """The shape of X: that of the data, or the numbers of features."""
        return self.operator.shape

    @cached_property
    def operator(self) -> Cells | FeatureCells:
        """The map from X to its part of the entries that the loss sees."""
        return self.features.through(self.data.cells) if self.features else self.data.cells

    @cached_property
    def design(self) -> Design:
        """The map from the effects to theirs."""
        design = (self.effects or NO_EFFECTS).design(self.data.cells)
        matrix = design.matrix
        if self.exact and design.ridge.any():  # which a budget of 0 leaves no room for
            matrix = matrix.multiply(design.ridge == 0).tocsr()
        return replace(design, matrix=matrix, counted=self.counted)

    @property
    def counted(self) -> Any:
        """Which observations matter: those with a weight, or with bounds."""
        return (self.data.weights > 0) | bool(self.bounds)

    @property
    def exact(self) -> bool:
        """Whether the loss must be 0."""
        return False

    @cached_property
    def shares_cells(self) -> bool:
        """Whether the observations of a cell have one prediction, which covariates may part."""
        return not self.design.sizes[-1] or len(self.data.cells.groups.first) == len(self.data)

    @cached_property
    def fit(self) -> Fit:
        """The function f of the entries."""
        cells, count = self.data.cells, len(self.data)
        if self.effects and not self.shares_cells:
            cells = Cells(np.arange(count), np.zeros(count, int), (count, 1))
        fit = (ExactFit if self.exact else Fit)(self.data, self.loss, cells)
        return bounded(fit, self.bounds.at(cells)) if self.bounds else fit

    @cached_property
    def weight_set(self) -> tuple[Weights, Weights]:
        """The norm's sets of row weights and of column weights."""
        return self.norm.weight_set(self.shape)

    def total_loss(self, x: Vector) -> float:
        """Σ_t w_t·ℓ(x_t, y_t), given the entries x."""
        return self.fit.total_loss(x)

    @cached_property
    def loss_at_zero(self) -> float:
        """loss(0)."""
        with np.errstate(all="ignore"):
            return self.total_loss(np.zeros(len(self.data)))

    def entries(self, left: Matrix, right: Matrix, theta: Vector | None = None) -> Vector:
        """The entries x, for X = left @ right.T and the effects θ."""
        x = self.operator.apply(left, right)
        return x if theta is None or not theta.size else x + self.design.matrix @ theta

    def conjugate(self, z: Vector) -> float:
        """c(z), the conjugate of the loss with its ridge, for a z that suits the free effects."""
        ridge = self.design.conjugate(z @ self.design.matrix) if self.effects else 0.0
        return self.fit.conjugate(z) + ridge

    def named(self, theta: Vector | None) -> FittedEffects:
        """The effects θ, by name. None is 0."""
        return self.design.split(theta, self.data.shape)

    def predicted(self, left: Matrix, right: Matrix, theta: Vector | None) -> tuple[Matrix, Matrix]:
        """The factors of the predicted matrix, which leaves out covariates."""
        factors = self.operator.lifted(left, right)
        return self.named(theta).beside(*factors) if self.effects else factors

    def size_of_move(self, sizes: Vector) -> Bounds:
        """`Norm.of_cells` for a sparse matrix that moves each entry x_t by sizes[t].

        With features there is no such matrix. This is then only a measure in the units of the norm.
        """
        data, once = self.data, self.fit.best.distinct
        norm = TraceNorm() if self.features else self.norm
        size = norm.of_cells(data.rows[once], data.cols[once], sizes[once], data.shape)
        if isinstance(self.operator, FeatureCells):
            size /= self.operator.gain(*self.norm.weights(self.shape))
        return Bounds(size, size).widened(SUM_ERROR + min(max(data.shape), len(once)) * EPS)

    def norm_of_move(self, sizes: Vector) -> float:
        """An upper bound on the norm that it takes to move each entry x_t by sizes[t], or inf."""
        if self.effects and not self.shares_cells:
            return math.inf
        if not self.features:
            return self.size_of_move(sizes).upper
        length = float(np.hypot.reduce(sizes[self.fit.best.distinct]))
        return self._reach * length * (1 + (len(sizes) + 64) * EPS)

    def norm_of_scaling(self, x: Vector, error: Vector, norm: float) -> float:
        """The norm that it takes to scale the entries until they have no loss, or inf."""
        best, t = self.fit.best, self.fit.best.distinct
        low, high, x, error = best.low[t], best.high[t], x[t], error[t]
        sign: Vector = (low > 0) * np.isposinf(high) - 1.0 * (high < 0) * np.isneginf(low)
        if self.plain or self.bounds or not ((margins := sign * x - error) > 0).all():
            return math.inf
        scale = (np.where(sign > 0, low, -high) / margins).max(initial=0) * (1 + 4 * EPS)
        return max(float(scale) - 1, 0.0) * norm

    @cached_property
    def _reach(self) -> float:
        """The most norm that a move of length 1 takes: ‖X‖ ≤ √(rank·max p·max q)·‖X‖_F."""
        assert isinstance(self.operator, FeatureCells)
        least = self.operator.least_singular_value(self.fit.best.distinct)
        weights = math.prod(math.sqrt(side.high.max()) for side in self.weight_set)
        return math.sqrt(min(self.shape)) * weights / least if least else math.inf
