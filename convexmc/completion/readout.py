"""The fitted predictor: the way from a solver's X to predictions in the data's own units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.completion.centering import Centering, positions, without_outliers
from convexmc.completion.coding import Coding, Entries
from convexmc.completion.columns import Columns
from convexmc.completion.kinds import each_loss
from convexmc.completion.scales import Mask
from convexmc.interface.checks import index_vector
from convexmc.linalg.arrays import Indices, Shape, Vector
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.program.losses.base import Loss


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """A readout multiplies X by `gain`, undoes `centering` and `coding`, and clips to `limits`.

    In the matrix's columns that are `rates`, X is the logarithm of a mean. If it `falls_back`, the
    offsets of `fallback` predict alone in a row or column that is new or not `observed`. If it
    `abstains`, those get NaN. The table's columns that are `whole` are rounded. `rates`, `whole`
    and `limits` end with an entry for a new column. `deduced` has the places, in order, and the
    values of cells that are known exactly: (i, j) has the place i·(m + 1) + j.
    """

    centering: Centering
    fallback: Centering
    observed: tuple[Mask, Mask]
    coding: Coding
    limits: tuple[Vector, Vector]
    rates: Mask
    whole: Mask
    gain: float = 1.0
    falls_back: bool = False
    abstains: bool = False
    deduced: tuple[Indices, Vector] = field(default=(np.zeros(0, dtype=np.int64), np.zeros(0)))

    @classmethod
    def plain(
        cls, data: Observations, centering: Centering, low: float = -np.inf, high: float = np.inf
    ) -> Readout:
        """The readout that only undoes `centering`, and clips to `low` and `high`."""
        observed, m = (data.row_totals > 0, data.col_totals > 0), data.shape[1]
        limits, none = (np.full(m + 1, low), np.full(m + 1, high)), np.zeros(m + 1, dtype=bool)
        return cls(centering, centering, observed, Coding.of(m, {}), limits, none, none)

    @classmethod
    def fit(
        cls, data: Observations, columns: Columns, loss: Loss, center: str, scale: bool, log: bool
    ) -> Readout:
        """Estimate the centrings and limits from `data` alone.

        A column whose loss does not estimate its values, but scores or rates, is left as it is.
        """
        coding = columns.coded(log)
        if not loss.estimates:  # a count under the Poisson loss is not also logged
            linear = np.array([own.estimates for own in each_loss(loss, len(coding.owners))])
            logged = np.append(linear[coding.starts[:-2]], False)
            coding = replace(coding, shifts=np.where(logged, coding.shifts, np.nan))
        typical = without_outliers(coding.encode(data), loss)
        (n, m), fallback = typical.shape, Centering.fit(typical, "offsets", scale)
        if loss.estimates:
            centering = fallback if center == "offsets" else Centering.fit(typical, center, scale)
            rates = np.zeros(m + 1, dtype=bool)
        else:
            own = Centering.fit(typical, "none" if center == "none" else "mean", scale)
            offsets, scales = (
                np.where(linear, own.col_offsets, 0),
                np.where(linear, own.col_scales, 1),
            )
            centering = Centering(0.0, np.zeros(n), offsets, scales)
            rates = np.append(~linear & np.isnan(coding.levels[:-1]), False)
        observed = typical.row_totals > 0, typical.col_totals > 0
        limits = columns.limits(data, scale)
        return cls(
            centering, fallback, observed, coding, limits, rates, columns.count, falls_back=True
        )

    @property
    def shape(self) -> Shape:
        """The numbers of the table's rows and columns."""
        return self.centering.shape[0], len(self.whole) - 1

    def predict(self, solution: Solution | None, rows: ArrayLike, cols: ArrayLike) -> Any:
        """The predictions at the cells (rows, cols), which broadcast and may lie past the end.

        With no solution, X is 0.
        """
        if solution is not None:
            refuse_ids(solution.problem.data, self.shape, rows, cols)
        i, j = np.broadcast_arrays(*positions(rows, cols, self.shape))
        return self.read(self.entries(solution), i.ravel(), j.ravel()).reshape(i.shape)[()]

    def seen(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Whether each cell's row and column both have an observation."""
        i, j = positions(rows, cols, self.shape)
        return self._seen(i, self.coding.starts[j])

    def entries(self, solution: Solution | None) -> Entries:
        """The solution's entries in the centred matrix, with the gain on the low-rank part."""

        def at(rows: Indices, cols: Indices) -> Vector:
            if solution is None:
                return np.zeros(len(rows))
            effects, low_rank = split_prediction(solution, rows, cols)
            return effects + self.gain * low_rank

        return at

    def scores(self, entries: Entries, rows: Indices, cols: Indices) -> Vector:
        """The coded matrix at its cells (rows, cols), given the `entries` of the centred one."""
        x, seen = np.zeros(len(rows)), self._seen(rows, cols) | (not self.falls_back)
        x[seen] = entries(rows[seen], cols[seen])
        y = self.centering.restore(rows, cols, x)
        np.exp(y, out=y, where=self.rates[cols])
        tied = (y == 0) & ~np.isnan(self.coding.levels[cols])  # the offsets choose the label
        return np.where(seen & ~tied, y, self.fallback.restore(rows, cols, 0))

    def read(
        self, entries: Entries, rows: Indices, cols: Indices, clip: ArrayLike = True
    ) -> Vector:
        """The table at the cells (rows, cols). The limits hold wherever `clip` is true."""
        y = self.coding.decode(lambda i, c: self.scores(entries, i, c), rows, cols)
        places, values = self.deduced
        if places.size:
            wanted = rows * (self.shape[1] + 1) + cols
            found = np.searchsorted(places, wanted).clip(max=len(places) - 1)
            exact = places[found] == wanted
        y = np.where(clip, y.clip(self.limits[0][cols], self.limits[1][cols]), y)
        y = np.where(self.whole[cols], np.floor(y + 0.5), y)
        if self.abstains:
            y[~self.seen(rows, cols)] = np.nan
        return np.where(exact, values[found], y) if places.size else y

    def knowing(self, table: Any) -> Readout:
        """This readout, with the cells of `table` that are not NaN as the deduced ones."""
        rows, cols = np.nonzero(~np.isnan(table))
        return replace(self, deduced=(rows * (self.shape[1] + 1) + cols, table[rows, cols]))

    def _seen(self, rows: Indices, cols: Indices) -> Any:
        return np.append(self.observed[0], False)[rows] & np.append(self.observed[1], False)[cols]


def refuse_ids(data: Observations, shape: Shape, rows: ArrayLike, cols: ArrayLike) -> None:
    """If `data` has labels, refuse a position more than one past the end of a table of `shape`."""
    if not (data.row_labels or data.col_labels):
        return
    for name, given, size in zip(("rows", "cols"), (rows, cols), shape, strict=True):
        if (last := index_vector(name, np.ravel(given)).max(initial=0)) > size:
            raise ValueError(
                f"{name} takes positions from 0 to {size - 1}, or {size} for a new one, but got "
                f"{last}; for ids, use completion.at(row_labels, col_labels), or find their "
                "positions in data.row_labels and data.col_labels"
            )


def split_prediction(solution: Solution, rows: Indices, cols: Indices) -> tuple[Vector, Vector]:
    """The effects in these cells, and the low-rank part. A new line adds nothing to either."""
    fitted, (n, m) = solution.effects, solution.problem.data.shape
    effects = fitted.mean + np.append(fitted.rows, 0)[rows] + np.append(fitted.cols, 0)[cols]
    low_rank, old = np.zeros(len(rows)), (rows < n) & (cols < m)
    low_rank[old] = solution.predict(rows[old], cols[old]) - effects[old]
    return effects, low_rank
