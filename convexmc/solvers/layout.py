"""The layout of a presolved program: the order of its entries, and of the rows and columns of X.

`presolved` takes a pair of factors from the given program to the presolved one, and `postsolved`
takes it back. The two methods for weights do the same for the norm's row and column weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from convexmc.linalg.arrays import EPS, Indices, Matrix, Vector, embedded_rows, power_of_two
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, ThroughFeatures, renumbered
from convexmc.program.program import Program
from convexmc.program.weights import FixedWeights, Weights
from convexmc.solvers import tuning
from convexmc.solvers.equilibration import RowScaled, row_scales

Pair = tuple[Matrix, Matrix]
_Each = TypeVar("_Each")


def layout_of(given: Program) -> Layout:
    """The best layout for the program. Cells can be sorted only if f takes them one by one."""
    if not given.separable:
        return Layout(given)
    layouts: dict[type, type[Layout]] = {Entries: Layout}
    if given.norm.rectangular:
        layouts = {Entries: _SortedCells, ThroughFeatures: _SortedFeatures}
    return layouts.get(type(given.operator), _Equilibrated)(given)


class Layout:
    """The layout that changes nothing."""

    #: The given operator is this many times the presolved one.
    operator_unit = 1.0
    #: Besides that, each entry of the presolved A(X) is the given one times its scale.
    scales: Vector | float = 1.0

    def __init__(self, given: Program) -> None:
        self.operator, self.norm = given.operator, given.norm
        #: Entry k of the presolved A(X) is entry order[k] of the given one.
        self.order: Indices = np.arange(len(given.operator))

    def presolved(self, factors: Pair) -> Pair:
        """The pair as it is. All four maps of this layout are the identity."""
        return factors

    postsolved = presolved_weights = postsolved_weights = presolved


class _Equilibrated(Layout):
    """The layout of a general operator, in which its rows have a length of about 1."""

    def __init__(self, given: Program) -> None:
        super().__init__(given)
        self.operator_unit, self.scales = row_scales(given)
        self.operator = RowScaled(given.operator, self.scales / self.operator_unit)


class _SortedCells(Layout):
    """The layout in which products with cells of a rectangular X are fastest.

    It has no entry that counts for nothing, and no row or column that no entry sees. X has at least
    as many rows as columns. Those of the data are in order of falling number of entries, and the
    entries of each function are sorted by row and then by column.
    """

    def __init__(self, given: Program) -> None:
        cells = self._cells_of(given)
        kept = np.flatnonzero(given.counted[: len(cells)])
        (used_rows, rows), (used_cols, cols) = map(renumbered, (cells.rows[kept], cells.cols[kept]))
        self._maps = self._map(given, 0, used_rows, rows), self._map(given, 1, used_cols, cols)
        self._transposed = self._maps[0].size < self._maps[1].size
        shape = self._oriented((len(used_rows), len(used_cols)))
        cells = Entries(*self._oriented((rows, cols)), shape)
        order = _sorted_within_parts(given, kept, cells)
        self.order = kept[order]
        self.operator = self._operator_of(Entries(cells.rows[order], cells.cols[order], shape))
        self.norm = BlockNorm(*(side.weights for side in self._oriented(self._maps)))

    def presolved(self, factors: Pair) -> Pair:
        return self._oriented(self._each("presolved", factors))

    def postsolved(self, factors: Pair) -> Pair:
        return self._each("postsolved", self._oriented(factors))

    def presolved_weights(self, weights: Pair) -> Pair:
        return self._oriented(self._each("select", weights))

    def postsolved_weights(self, weights: Pair) -> Pair:
        return self._each("embed", self._oriented(weights))

    def _cells_of(self, given: Any) -> Entries:
        """The cells of the data that the entries are."""
        return given.operator

    def _map(self, given: Any, side: int, used: Indices, index: Indices) -> Any:
        """The map of the left factor (side 0) or the right. Entry t is in row used[index[t]]."""
        return _RowMap(used, given.norm.sides[side])

    def _operator_of(self, cells: Entries) -> Any:
        """The presolved operator, given the presolved cells."""
        return cells

    def _oriented(self, pair: Sequence[_Each]) -> tuple[_Each, _Each]:
        """The pair for the rows and the columns, swapped if X is transposed."""
        return (pair[1], pair[0]) if self._transposed else (pair[0], pair[1])

    def _each(self, method: str, pair: Pair) -> Pair:
        """A method of `_RowMap`, applied by each side of the given X to its half of the pair."""
        left_map: Callable[[Matrix], Matrix] = getattr(self._maps[0], method)
        return left_map(pair[0]), getattr(self._maps[1], method)(pair[1])


class _SortedFeatures(_SortedCells):
    """`_SortedCells` for cells of a @ X @ b.T. A factor of X has a row for each feature."""

    def _cells_of(self, given: Any) -> Entries:
        return given.operator.cells

    def _map(self, given: Any, side: int, used: Indices, index: Indices) -> Any:
        features = (given.operator.a, given.operator.b)[side][used]
        has_few_axes = isinstance(features, np.ndarray) and min(features.shape) <= tuning.MOST_AXES
        if has_few_axes and given.norm.fixed:
            return _PrincipalAxes(features, given.norm.sides[side], np.bincount(index))
        return _FeatureMap(features, given.norm.sides[side])

    def _operator_of(self, cells: Entries) -> Any:
        """Each side's features are scaled to rows of length about 1."""
        sides = [side.features for side in self._oriented(self._maps)]
        units = [power_of_two(math.sqrt((own * own).sum() / own.shape[0])) for own in sides]
        self.operator_unit = math.prod(units)
        return ThroughFeatures(cells, sides[0] / units[0], sides[1] / units[1])


def _sorted_within_parts(given: Program, kept: Indices, cells: Entries) -> Indices:
    """The order that sorts the cells of the `kept` entries, within each function of the sum f."""
    starts = np.searchsorted(kept, [own.start for _, own in given.function.parts])
    runs = zip(starts, np.split(cells.flat, starts[1:]), strict=True)
    return np.concatenate([start + np.argsort(flat) for start, flat in runs])


class _RowMap:
    """The map that keeps only the rows of a factor that are `used`. `weights` are the norm's."""

    def __init__(self, used: Indices, weights: Weights) -> None:
        self._used, self._full_size = used, len(weights.centre)
        #: The norm's weights for the rows of the presolved factor.
        self.weights = weights.restricted(used)

    @property
    def size(self) -> int:
        """The number of rows of the presolved factor."""
        return len(self.weights.centre)

    def select(self, given: Matrix) -> Matrix:
        """The rows that are in use."""
        return given[self._used]

    def embed(self, own: Matrix) -> Matrix:
        """The rows that are in use, among zeros."""
        return embedded_rows(own, self._used, self._full_size)

    presolved, postsolved = select, embed


class _FeatureMap(_RowMap):
    """The map that keeps the rows of a factor whose features are not 0 throughout."""

    def __init__(self, features: Any, weights: Weights) -> None:
        used = np.flatnonzero(abs(features).sum(axis=0))
        if not used.size:
            raise ValueError("the features of every observation are 0, so X predicts nothing")
        super().__init__(used, weights)
        #: The features that multiply the presolved factor.
        self.features = features[:, used]


class _PrincipalAxes(_FeatureMap):
    """The map that also turns dense features to their principal axes, under fixed weights.

    That changes no norm, and lets a diagonal preconditioner undo the features' correlations. Each
    feature is first divided by the root of its weight, so that all the new weights are 1. Row i of
    the features counts once for each of its counts[i] entries.
    """

    def __init__(self, features: Matrix, weights: Weights, counts: Indices) -> None:
        super().__init__(features, weights)
        roots = np.sqrt(self.weights.centre)
        scaled = np.sqrt(counts[:, None]) * self.features / roots
        _, values, axes = np.linalg.svd(scaled, full_matrices=False)
        axes = axes[values > len(values) * EPS * values[0]]  # the others are only rounding
        self._to_axes, self._from_axes = axes * roots, (axes / roots).T
        self.weights = FixedWeights(np.ones(len(axes)))
        self.features = self.features @ self._from_axes

    def presolved(self, factor: Matrix) -> Matrix:
        return self._to_axes @ self.select(factor)

    def postsolved(self, factor: Matrix) -> Matrix:
        return self.embed(self._from_axes @ factor)
