"""What a table's values imply about its columns: their kinds, their scales and their ends."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering, without_outliers
from convexmc.completion.coding import Coding
from convexmc.completion.kinds import (
    KINDS,
    category_levels,
    category_spreads,
    checked_kind,
    column_name,
    guessed_kinds,
    implied_kinds,
)
from convexmc.completion.scales import (
    MIXED,
    TELLING,
    Mask,
    ends,
    is_one_scale,
    logarithms,
    spread_disparity,
)
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """The facts about a table's columns that hold for every model and every fold.

    A column is a `category`, a `count` or a plain number. log(value + shifts[j]) may suit it better
    than the value, unless that shift is NaN; and if it spans `decades`, errors are measured in
    those logarithms. `spreads` are standard deviations on the errors' scale. `disparity` is the
    typical factor between a column's spread and the common one, beyond chance. A table is `bounded`
    if all its columns share one scale with two ends, as ratings do. `bounds` are the user's.
    """

    coding: Coding
    category: Mask
    count: Mask
    shifts: Vector
    decades: Mask
    spreads: Vector
    disparity: float
    bounded: bool
    bounds: tuple[Vector, Vector]

    @classmethod
    def of(
        cls,
        data: Observations,
        loss: Loss | None = None,
        kinds: Any = None,
        bounds: Any = None,
        log: bool | None = False,
        categories: Collection[int] = (),
    ) -> Columns:
        """The columns of `data`. A `loss` implies their kinds, which are otherwise guessed.

        `kinds` and `bounds` are those of `complete`, and `categories` are positions. With `log`
        None, logarithms are for the columns that are skewed.
        """
        data, m = data.subset(data.weights > 0), data.shape[1]
        kind, levels = implied_kinds(data, loss) if loss else guessed_kinds(data)
        named = _by_column("kinds", kinds, data) | dict.fromkeys(categories, "category")
        for j, given in named.items():
            kind[j] = checked_kind(data, j, given, loss)
        category, count = kind == "category", kind == "count"
        coding = Coding.of(m, category_levels(data, category, levels))

        shifts, decades = logarithms(data, ~category[:m], log)
        scored = Coding.of(m, {})
        scored.shifts[:m][decades] = shifts[decades]
        typical = without_outliers(scored.encode(data), loss or Squared())
        spreads = Centering.fit(typical, "mean", scale=True).col_scales
        disparity = spread_disparity(data, spreads)
        if category.any():
            spreads = np.where(category[:m], category_spreads(data, coding), spreads)
            disparity = 1.0 if category.all() else math.inf
        bounded = category.all() or (disparity <= MIXED and is_one_scale(data))
        facts = shifts, decades, spreads, disparity, bool(bounded), _checked_bounds(data, bounds)
        return cls(coding, category[:m], count, *facts)

    @property
    def mixed(self) -> bool:
        """Whether the columns are in different units."""
        return self.disparity > MIXED

    @property
    def kinds(self) -> list[str]:
        """Each column's kind, by name."""
        return [KINDS[k] for k in self.count[:-1] + 2 * self.category]

    def coded(self, log: bool) -> Coding:
        """The coding of a model with or without logarithms."""
        shifts = np.append(self.shifts, self.shifts.max())  # NaN for a new column if for any
        return replace(self.coding, shifts=shifts) if log else self.coding

    def clipped(self, table: Matrix) -> Matrix:
        """Rows of the table, within the user's bounds."""
        return table.clip(self.bounds[0][:-1], self.bounds[1][:-1])

    def limits(self, data: Observations, by_column: bool) -> tuple[Vector, Vector]:
        """The least and greatest prediction for each column, then for a new one.

        They are the `ends` of the column's own values, or else of all values. A constant column
        and a positive one show their own ends in either case.
        """
        m, counts = data.shape[1], data.weights > 0
        y, cols = data.values[counts], data.cols[counts]
        (low, high), shared = ends(y, cols, m + 1), ends(y, np.zeros_like(cols), 1)
        own = by_column | (low == high)
        positive = (low > 0) & (np.bincount(cols, minlength=m + 1) >= TELLING) & (shared[0] <= 0)
        low = np.where(own | (positive & (not self.bounded)), low, shared[0])
        high = np.where(own, high, shared[1])
        free = np.append(self.category, False)  # the coding gives only their levels
        low[free], high[free] = -np.inf, np.inf
        least, most = self.bounds
        least = np.where(self.count, np.ceil(np.maximum(least, 0)), least)
        most = np.where(self.count, np.floor(most), most)
        return low.clip(least, most), high.clip(least, most)


def check_values(data: Observations, loss: Loss) -> None:
    """Refuse data, or a loss, that no fit would take."""
    Penalized(data, TraceNorm(), 1.0, loss)


def _by_column(option: str, given: Any, data: Observations) -> dict[int, Any]:
    """An option for each column that it covers: a dict by label or position, or one for all."""
    m = data.shape[1]
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(range(m + 1), given)
    places: dict[Any, int] = {j: j for j in range(m)}
    places |= {label: j for j, label in enumerate(data.col_labels or ())}
    if unknown := [name for name in given if name not in places]:
        known = ", ".join(column_name(data, j) for j in range(min(m, 12)))
        message = "{" + option + "} names {!r}, but the matrix's columns start with {}"
        raise OptionError(message, unknown[0], known)
    return {places[name]: value for name, value in given.items()}


def _checked_bounds(data: Observations, bounds: Any) -> tuple[Vector, Vector]:
    pairs = np.tile([-np.inf, np.inf], (data.shape[1] + 1, 1))
    for j, pair in _by_column("bounds", bounds, data).items():
        try:
            pairs[j] = [
                far if end is None else end for end, far in zip(pair, pairs[j], strict=True)
            ]
        except (TypeError, ValueError):
            pairs[j] = np.nan
        if not pairs[j, 0] <= pairs[j, 1]:
            raise OptionError("{bounds} takes a low end and then a high end, not {!r}", pair)
    low, high = pairs.T
    if (outside := (data.values < low[data.cols]) | (data.values > high[data.cols])).any():
        t = int(outside.argmax())
        message = "cell {} is {:g}, outside {bounds}; correct it, or widen them"
        raise OptionError(message, data.cell_name(t), data.values[t])
    return low, high
