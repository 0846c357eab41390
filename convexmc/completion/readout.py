"""The fitted predictor: the way from a solver's X to predictions in the data's own units."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convexmc.completion.centering import Centering, positions, without_outliers
from convexmc.completion.coding import Coding, Entries
from convexmc.completion.columns import Columns
from convexmc.completion.folds import places
from convexmc.completion.kinds import each_loss
from convexmc.completion.scales import Mask
from convexmc.interface.checks import index_vector
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Shape, Vector
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.program.losses.base import Loss


class Calibration(NamedTuple):
    """In cell (i, j), a held-out miss was about rows[i]·cols[j] times one of the sorted `scores`.

    `rows` and `cols` end with an entry for a new line. With no scores, nothing is known. A hole
    that a structure ties to an observed cell is within `tied` of its fill.
    """

    rows: Vector
    cols: Vector
    scores: Vector
    tied: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """A readout multiplies X by `gain`, undoes `centering` and `coding`, and clips to `limits`.

    In the matrix's columns that are `rates`, X is the logarithm of a mean. If it `falls_back`, the
    offsets of `fallback` predict alone in a row or column that is new or not `observed`. If it
    `abstains`, those get NaN. A count is rounded down after its column's number in `carries` is
    added; that is NaN for other columns. `rates`, `carries` and `limits` end with an entry for a
    new column. `deduced` has the `places` under `structure`, in order, and the values of cells that
    are known exactly. `calibration` gives the intervals.
    """

    centering: Centering
    fallback: Centering
    observed: tuple[Mask, Mask]
    coding: Coding
    limits: tuple[Vector, Vector]
    rates: Mask
    carries: Vector
    calibration: Calibration
    gain: float = 1.0
    falls_back: bool = False
    abstains: bool = False
    structure: str | None = None
    deduced: tuple[Indices, Vector] = (np.zeros(0, dtype=np.int64), np.zeros(0))

    @classmethod
    def plain(
        cls, data: Observations, centering: Centering, low: float = -np.inf, high: float = np.inf
    ) -> Readout:
        """The readout that only undoes `centering`, and clips to `low` and `high`."""
        observed, (n, m) = (data.row_totals > 0, data.col_totals > 0), data.shape
        ones = np.ones(m + 1)
        by_column = (low * ones, high * ones), ones == 0, np.nan * ones
        calibration = Calibration(np.ones(n + 1), ones, ones[:0])
        return cls(centering, centering, observed, Coding.of(m, {}), *by_column, calibration)

    @classmethod
    def fit(
        cls,
        data: Observations,
        columns: Columns,
        loss: Loss,
        center: str,
        scale: bool,
        log: bool,
    ) -> Readout:
        """Estimate the centrings and limits from `data` alone. Counts are not yet rounded.

        A column whose loss does not estimate its values, but scores or rates, is left as it is.
        """
        coding = columns.coded(log)
        typical = without_outliers(coding.encode(data), loss)
        linear = np.array([own.estimates for own in each_loss(loss, typical.shape[1])])
        fallback = centering = Centering.fit(typical, "offsets", scale)
        if center != "offsets":
            centering = Centering.fit(typical, center, scale)
        if not linear.all():
            offsets, scales = centering.col_offsets * linear, centering.col_scales**linear
            centering = Centering(0.0, centering.row_offsets, offsets, scales)
        return replace(
            cls.plain(data, centering),
            fallback=fallback,
            observed=(typical.row_totals > 0, typical.col_totals > 0),
            coding=coding,
            limits=columns.limits(data),
            rates=np.append(~linear & np.isnan(coding.levels[:-1]), False),
            falls_back=True,
        ).under(columns.structure)

    def under(self, structure: str | None) -> Readout:
        """This readout for a matrix of that structure, in which no line is on its own."""
        rows, cols = (own | bool(structure) for own in self.observed)
        return replace(self, structure=structure, observed=(rows, cols))

    @property
    def shape(self) -> Shape:
        """The numbers of the table's rows and columns."""
        return self.centering.shape[0], len(self.carries) - 1

    def predict(self, solution: Solution | None, rows: ArrayLike, cols: ArrayLike) -> Any:
        """The predictions at the cells (rows, cols), which broadcast and may lie past the end.

        With no solution, X is 0.
        """
        if solution is not None:
            refuse_ids(solution.problem.data, self.shape, rows, cols)
        i, j = np.broadcast_arrays(*positions(rows, cols, self.shape))
        return self.read(self.entries(solution), i.ravel(), j.ravel()).reshape(i.shape)[()]

    def interval(
        self, solution: Solution, rows: ArrayLike, cols: ArrayLike, level: float = 0.9
    ) -> tuple[Any, Any]:
        """The low and high ends of ranges about `predict`, which hold a share `level` of values.

        They are infinite where nothing was learned of the error, and NaN for a category.
        """
        check_level(level)
        y, (i, j) = self.predict(solution, rows, cols), positions(rows, cols, self.shape)
        by_row, by_col, scores, tied = self.calibration
        # The rank of split conformal prediction: a new score is as likely to have any of N + 1.
        score = np.append(scores, np.inf)[math.ceil(level * (len(scores) + 1)) - 1]
        is_tied = ~np.isnan(self._deduced(i, j)) & bool(self.structure)
        known = is_tied | (self.seen(rows, cols) & (score < np.inf) & (by_col[j] < np.inf))
        middle = self.coding.logged(y, j)
        half = np.where(is_tied, tied, np.where(known, score, 1) * by_row[i] * by_col[j])
        limits = self.limits[0][j], self.limits[1][j]
        low, high = (self.coding.unlogged(middle + x, j).clip(*limits) for x in (-half, half))
        ends = np.where(known, np.fmin(low, y), -np.inf), np.where(known, np.fmax(high, y), np.inf)
        is_number = np.isnan(self.coding.levels[self.coding.starts[j]])
        low, high = np.where(is_number, ends, np.nan)
        return low, high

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
        y = self.centering.restore(rows, cols, entries(rows, cols))
        np.exp(y, out=y, where=self.rates[cols])
        tied = (y == 0) & ~np.isnan(self.coding.levels[cols])  # the offsets choose the label
        unseen = ~self._seen(rows, cols) & self.falls_back
        return np.where(unseen | tied, self.fallback.restore(rows, cols, 0), y)

    def read(
        self, entries: Entries, rows: Indices, cols: Indices, clip: ArrayLike = True
    ) -> Vector:
        """The table at the cells (rows, cols). The limits hold wherever `clip` is true."""
        y = self.coding.decode(lambda i, c: self.scores(entries, i, c), rows, cols)
        clipped = y.clip(self.limits[0][cols], self.limits[1][cols])
        y = self.rounded(np.where(clip, clipped, y), cols)
        if self.abstains:
            y[~self.seen(rows, cols)] = np.nan
        deduced = self._deduced(rows, cols)
        return np.where(np.isnan(deduced), y, deduced)

    def _deduced(self, rows: Indices, cols: Indices) -> Any:
        """The values of the cells that are `deduced`, and NaN for the others."""
        known, values = self.deduced
        if not known.size:
            return np.nan
        wanted = places(self.structure, rows, cols, self.shape[1])
        found = np.searchsorted(known, wanted) % len(known)
        return np.where(known[found] == wanted, values[found], np.nan)

    def rounded(self, y: Vector, cols: Indices) -> Vector:
        """Values of the columns `cols`, with the counts made whole."""
        return np.where(np.isnan(self.carries[cols]), y, np.floor(y + self.carries[cols]))

    def _seen(self, rows: Indices, cols: Indices) -> Any:
        return np.append(self.observed[0], False)[rows] & np.append(self.observed[1], False)[cols]


def check_level(level: float) -> None:
    """Refuse a level of an interval that is no share."""
    if not 0 < level < 1:
        raise OptionError("the level of an interval must be between 0 and 1, got {}", level)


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
