"""Between a table's values and the numbers that are fitted: logarithms, and indicators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.observations import Observations

#: The values of a matrix at the cells (rows, cols).
Entries = Callable[[Indices, Indices], Vector]
#: A column's words: those for 0, 1, 2 and so on, or a word for each of some numbers.
Words = Sequence[Any] | Mapping[float, Any]


def nearest_word(words: Words, value: float) -> Any:
    """The word whose number is nearest to `value`."""
    if isinstance(words, Mapping):
        return words[min(words, key=lambda number: abs(number - value))]
    return words[int(value)]


@dataclass(frozen=True, eq=False, repr=False)
class Coding:
    """Column j of the table becomes the columns from starts[j] up to starts[j + 1] of a matrix.

    Column c of the matrix is 1 where the value is levels[c], and 0 elsewhere. A column with two
    levels needs only one such indicator, in which −1 stands for others[j]. Where levels[c] is NaN,
    the matrix holds log(value + shifts[j]), or the value itself if that is NaN too.
    An indicator competes with its category's others as links[0, c]·x + links[1, c].
    Each array ends with an entry for a column that was never seen.
    """

    starts: Indices
    levels: Vector
    others: Vector
    shifts: Vector
    links: Matrix

    @classmethod
    def of(cls, m: int, levels: Mapping[int, Vector]) -> Coding:
        """The coding of m columns, of which some have these `levels`, and none is a logarithm."""
        widths, others = np.ones(m + 1, dtype=np.int64), np.full(m + 1, np.nan)
        for j, own in levels.items():
            widths[j], others[j] = (len(own), np.nan) if len(own) > 2 else (1, own[0])
        starts = np.append(0, widths.cumsum())
        indicated = np.full(starts[-1], np.nan)
        for j, own in levels.items():
            indicated[starts[j] : starts[j + 1]] = own[-widths[j] :]
        unlinked = np.outer([1.0, 0.0], np.ones(starts[-1]))
        return cls(starts, indicated, others, np.full(m + 1, np.nan), unlinked)

    @property
    def owners(self) -> Indices:
        """The table's column for each column of the matrix."""
        return np.repeat(np.arange(len(self.others) - 1), np.diff(self.starts[:-1]))

    def encode(self, data: Observations) -> Observations:
        """The observations of the matrix."""
        t, cols = self.expanded(data.cols)
        y, level = self.logged(data.values, data.cols)[t], self.levels[cols]
        y = np.where(np.isnan(level), y, 1.0 * (y == level) - (y == self.others[data.cols[t]]))
        if self.starts[-2] == data.shape[1]:
            return data.with_values(y)
        shape = data.shape[0], int(self.starts[-2])
        return Observations(
            data.rows[t], cols, y, shape, data.weights[t], row_labels=data.row_labels
        )

    def decode(self, entries: Entries, rows: Indices, cols: Indices) -> Vector:
        """The table's values at these cells. Among indicators, the largest after its link wins."""
        t, coded = self.expanded(cols)
        x = entries(rows[t], coded)
        if len(t) > len(cols):
            scores = x * self.links[0, coded] + self.links[1, coded]
            best = np.lexsort((scores, t))[np.bincount(t).cumsum() - 1]
            x, coded = x[best], coded[best]
        level, other = self.levels[coded], self.others[cols]
        chosen = np.where((x < 0) & ~np.isnan(other), other, level)
        return np.where(np.isnan(level), self.unlogged(x, cols), chosen)

    def expected(self, x: Vector, cols: Indices) -> Vector:
        """The values that the matrix's entries x stand for, where no category has over two levels.

        A category gets the mean of its two levels, weighted as x is between −1 and 1.
        """
        level, other = self.levels[cols], self.others[cols]
        between = other + (level - other) * (x + 1) / 2
        return np.where(np.isnan(level), self.unlogged(x, cols), between)

    def logged(self, y: Vector, cols: Indices) -> Vector:
        """Values of the columns `cols`, as logarithms where those have them."""
        shift = self.shifts[cols]
        return np.where(np.isnan(shift), y, np.log(np.fmax(y + shift, np.finfo(float).tiny)))

    @np.errstate(over="ignore")
    def unlogged(self, x: Vector, cols: Indices) -> Vector:
        """The inverse of `logged`."""
        return np.where(np.isnan(self.shifts[cols]), x, np.exp(x) - self.shifts[cols])

    def expanded(self, cols: Indices) -> tuple[Indices, Indices]:
        """For each cell of the matrix that stands for one of `cols`, that one and its column."""
        widths = np.diff(self.starts)[cols]
        t = np.repeat(np.arange(len(cols)), widths)
        return t, (self.starts[cols] - (widths.cumsum() - widths))[t] + np.arange(len(t))
