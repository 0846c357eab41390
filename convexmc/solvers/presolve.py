"""Presolve: a program with the same optima that solvers find easier, and the way there and back.

No proof rests on it. Every candidate is taken back to the given program before it is judged.

Throughout, `presolved` takes something from the given program to the presolved one, and
`postsolved` takes it back. A *unit* is what 1 in the presolved program stands for in the given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix, Vector, embedded_rows, power_of_two
from convexmc.program.cell_bounds import NoBounds
from convexmc.program.functions import Separable
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, ThroughFeatures, renumbered
from convexmc.program.program import Candidate, Program, Term
from convexmc.program.weights import FixedWeights, Weights
from convexmc.solvers import tuning
from convexmc.solvers.protocol import Iterate, Settings, Solver

Pair = tuple[Matrix, Matrix]
_Each = TypeVar("_Each")


class Presolve:
    """`program` is the given one, rearranged and rescaled.

    `theta` is a guess at the effects. Where the loss allows, its unpenalised part is subtracted
    from the targets, which removes a large offset. The targets, weights and features are then
    scaled to a size of about 1. See `_SortedCells` for how the program is rearranged.

    The given program's `bounds` on every cell are dropped. `working_set` deals with those.
    """

    #: How often a solver can expect to be started.
    expected_starts = 1

    def __init__(self, given: Program, theta: Vector | None = None) -> None:
        self._given, design, count = given, given.design, len(given.operator)
        sortable = isinstance(given.operator, Entries | ThroughFeatures) and given.norm.rectangular
        layout_class = _SortedCells if sortable and given.separable else _Layout
        self._layout = layout = layout_class(given)
        function, matrix = given.function, design.matrix
        # The given θ is `_shift` plus `_unit` times the presolved θ. `_unit` is also that of x.
        self._shift, self._unit, loss_unit = np.zeros(design.size), 1.0, 1.0
        if given.separable:
            # The entries after those of A(X), which state a ridge, stay last and in their order.
            order = np.append(layout.order, np.arange(count, len(function)))
            function = function.subset(order)
            matrix = matrix[order] if design.size else sp.csr_array((len(order), 0))
            shift = self._shift if theta is None else np.where(design.is_free, theta, 0.0)
            if shift.any() and (shifted := function.shifted(matrix @ shift)) is not None:
                function, self._shift = shifted, shift
            function, self._unit, loss_unit = _normalised(function, len(layout.order))

        matrix_unit = self._unit / layout.feature_unit
        row_unit, col_unit = map(math.sqrt, layout.weight_units)
        # The unit of X is split between its factors so that both keep equal shares of the norm.
        balance = col_unit / row_unit
        self._factor_units = math.sqrt(matrix_unit * balance), math.sqrt(matrix_unit / balance)
        self._dual_unit = loss_unit / self._unit
        norm_unit = matrix_unit * row_unit * col_unit
        objective_unit = loss_unit if given.form.budget == math.inf else norm_unit
        self.program = _capped(
            replace(
                given,
                terms=[Term(function, layout.operator, matrix)],
                norm=layout.norm,
                form=given.form.rescaled(loss_unit, norm_unit),
                bounds=NoBounds(),
                scale=given.scale.rescaled(objective_unit, self._unit, norm_unit),
            )
        )

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates, still to be `postsolved`, from a start for the given program."""
        return solver.iterate(self.program, self.presolved(start), settings)

    def presolved(self, candidate: Candidate) -> Candidate:
        """A candidate for the given program, as one for the presolved program."""
        layout, (left_unit, right_unit) = self._layout, self._factor_units
        left, right = layout.presolved((candidate.left, candidate.right))
        return Candidate(
            left / left_unit,
            right / right_unit,
            candidate.dual[layout.order] / self._dual_unit,
            candidate.weights and layout.presolved_weights(candidate.weights),
            (self._given.effects_of(candidate) - self._shift) / self._unit,
        )

    def postsolved(self, candidate: Candidate) -> Candidate:
        """A candidate for the presolved program, as one for the given program."""
        given, layout, (left_unit, right_unit) = self._given, self._layout, self._factor_units
        dual = np.zeros(len(given.operator))
        dual[layout.order] = candidate.dual
        dual *= self._dual_unit
        left = np.multiply(candidate.left, left_unit, dtype=float)
        right = np.multiply(candidate.right, right_unit, dtype=float)
        weights = None if given.norm.fixed else candidate.weights
        theta = self._shift + self._unit * given.effects_of(candidate).astype(float)
        theta = given.design.centred(theta, in_use=bool(given.bounds))
        return Candidate(
            *layout.postsolved((left, right)),
            dual,
            weights and layout.postsolved_weights(weights),
            theta if theta.size else None,
        )


def _normalised(function: Separable, observed: int) -> tuple[Separable, float, float]:
    """The rescaled f, the unit of its entries x, and the unit of its value.

    Its targets and weights have a size of about 1 on the first `observed` entries. A loss that
    cannot be rescaled in x keeps its targets, and a unit of 1 for x.
    """
    weights = function.weights[:observed]
    targets = function.targets[:observed][weights > 0]
    unit = power_of_two(math.sqrt(targets @ targets / len(targets)))
    rescaled = function.rescaled(unit)
    function, loss_unit = rescaled or (function, 1.0)
    weight_unit = power_of_two(float(function.weights[:observed].sum()) / len(targets))
    if weight_unit != 1:
        function = function.times(1 / weight_unit)
    return function, unit if rescaled else 1.0, loss_unit * weight_unit


def _capped(program: Program) -> Program:
    """The program with its lam, radius or budget cut down, if that is needlessly large.

    Beyond some size, lam and the budget make X = 0 optimal, and a ball holds a best fit.
    """
    if not program.plain:
        return program
    function, norm = program.function, program.norm
    slopes = function.gradient(np.zeros(len(function)))
    # X = 0 is optimal once lam reaches the dual norm of the gradient there, which this lam exceeds.
    least_weight = math.prod(math.sqrt(side.centre.min()) for side in norm.sides)
    lam = 2 * float(np.abs(slopes).sum()) / least_weight or 1.0
    radius = math.inf
    if program.form.radius < math.inf:
        norm_of_targets = program.operator.move_size(np.abs(function.targets), norm).upper
        radius = tuning.AMPLE_RADIUS * norm_of_targets or 1.0
    budget = 2 * program.loss_at_zero or 1.0
    return replace(program, form=program.form.at_most(lam, radius, budget))


class _Layout:
    """The order of the entries and of the rows and columns of X. This one changes nothing."""

    #: What 1 stands for in the product of the features, and in the weights of each factor.
    feature_unit, weight_units = 1.0, (1.0, 1.0)

    def __init__(self, given: Program) -> None:
        self.operator, self.norm = given.operator, given.norm
        #: Entry k of the presolved A(X) is entry order[k] of the given one.
        self.order: Indices = np.arange(len(given.operator))

    def presolved(self, factors: Pair) -> Pair:
        """The pair as it is. All four maps of this layout are the identity."""
        return factors

    postsolved = presolved_weights = postsolved_weights = presolved


class _SortedCells(_Layout):
    """The layout in which products with a rectangular X are fastest.

    It has no entry that counts for nothing, and no row or column that no entry sees. X has at least
    as many rows as columns. Those of the data are in order of falling number of entries, and the
    entries of each function are sorted by row and then by column.
    """

    def __init__(self, given: Program) -> None:
        operator: Any = given.operator
        featured = isinstance(operator, ThroughFeatures)
        cells, features = (
            (operator.cells, (operator.a, operator.b)) if featured else (operator, (None, None))
        )
        kept = np.flatnonzero(given.counted[: len(cells)])
        indices = cells.rows[kept], cells.cols[kept]
        self._sides = [
            _FactorMap(*parts, given.norm.fixed)
            for parts in zip(indices, features, given.norm.sides, strict=True)
        ]
        self._transposed = self._sides[0].size < self._sides[1].size
        rows, cols = self._oriented(self._sides)
        cells = Entries(rows.index, cols.index, (rows.used_count, cols.used_count))
        # Each function that f is a sum of has one run of the entries, which is sorted by itself.
        starts = np.searchsorted(kept, [own.start for _, own in given.function.parts])
        runs = zip(starts, np.split(cells.flat, starts[1:]), strict=True)
        order = np.concatenate([start + np.argsort(flat) for start, flat in runs])
        self.order = kept[order]
        cells = Entries(cells.rows[order], cells.cols[order], cells.shape)
        del rows.index, cols.index  # to save memory, since each is as long as the data
        self.operator = ThroughFeatures(cells, rows.features, cols.features) if featured else cells
        self.norm = BlockNorm(rows.weights, cols.weights)
        self.feature_unit = rows.feature_unit * cols.feature_unit
        self.weight_units = rows.weight_unit, cols.weight_unit

    def presolved(self, factors: Pair) -> Pair:
        return self._oriented(self._each(_FactorMap.presolved, factors))

    def postsolved(self, factors: Pair) -> Pair:
        return self._each(_FactorMap.postsolved, self._oriented(factors))

    def presolved_weights(self, weights: Pair) -> Pair:
        return self._oriented(self._each(_FactorMap.select, weights))

    def postsolved_weights(self, weights: Pair) -> Pair:
        return self._each(_FactorMap.embed, self._oriented(weights))

    def _oriented(self, pair: Sequence[_Each]) -> tuple[_Each, _Each]:
        """The pair for the rows and the columns, swapped if X is transposed."""
        return (pair[1], pair[0]) if self._transposed else (pair[0], pair[1])

    def _each(self, method: Callable[[_FactorMap, Matrix], Matrix], pair: Pair) -> Pair:
        """A method of `_FactorMap`, applied by each side of the given X to its half of the pair."""
        return method(self._sides[0], pair[0]), method(self._sides[1], pair[1])


class _FactorMap:
    """The map between one factor of the given X and that factor of the presolved X.

    For the left factor, `index` holds the row of the data that each entry is in, `features` has a
    row for each row of the data or is None, and `weights` are the norm's row weights. The right
    factor has the same for columns. Without features a factor has a row for each row of the data,
    and with them it has one for each feature. Either way, only those that some entry sees are kept.

    With fixed weights, turning dense features to their principal axes changes no norm, and lets a
    diagonal preconditioner undo their correlations.
    """

    def __init__(self, index: Indices, features: Any, weights: Weights, is_fixed: bool) -> None:
        used, self.index = renumbered(index)
        #: How many rows, or columns, of the data have an entry.
        self.used_count = len(used)
        self._full_size = len(weights.centre)
        self.features, self.feature_unit, self.weight_unit = None, 1.0, 1.0
        #: The matrices that take a factor from the principal axes to the features, and back.
        self._axes: Pair | None = None
        if features is not None:
            features = features[used]
            used = np.flatnonzero(abs(features).sum(axis=0))
            if not used.size:
                raise ValueError("the features of every observation are 0, so X predicts nothing")
            features = features[:, used]
        self._used, self.weights = used, weights.restricted(used)
        if (
            is_fixed
            and isinstance(features, np.ndarray)
            and min(features.shape) <= tuning.MOST_AXES
        ):
            features = self._to_principal_axes(features)
        if is_fixed:
            self.weight_unit = power_of_two(float(self.weights.centre.mean()))
            self.weights = FixedWeights(self.weights.centre / self.weight_unit)
        if features is not None:
            self.feature_unit = power_of_two(
                math.sqrt((features * features).sum() / self.used_count)
            )
            self.features = features / self.feature_unit
        #: The number of rows of the presolved factor.
        self.size = len(self.weights.centre)

    def select(self, given: Matrix) -> Matrix:
        """The rows that are in use."""
        return given[self._used]

    def embed(self, own: Matrix) -> Matrix:
        """The rows that are in use, among zeros."""
        return embedded_rows(own, self._used, self._full_size)

    def presolved(self, factor: Matrix) -> Matrix:
        """A factor of the given X, as one of the presolved X."""
        return self.select(factor) if self._axes is None else self._axes[1] @ self.select(factor)

    def postsolved(self, factor: Matrix) -> Matrix:
        """A factor of the presolved X, as one of the given X."""
        return self.embed(factor if self._axes is None else self._axes[0] @ factor)

    def _to_principal_axes(self, features: Matrix) -> Matrix:
        """The features along their principal axes. This also sets `_axes`, and all weights to 1.

        Each feature is first divided by the root of its weight, and each row of them counts once
        for every entry that it has. Axes whose singular value is only rounding are dropped.
        """
        roots, counts = np.sqrt(self.weights.centre), np.bincount(self.index)[:, None]
        _, values, axes = np.linalg.svd(np.sqrt(counts) * features / roots, full_matrices=False)
        axes = axes[values > len(values) * EPS * values[0]]
        self._axes = (axes / roots).T, axes * roots
        self.weights = FixedWeights(np.ones(len(axes)))
        return features @ self._axes[0]
