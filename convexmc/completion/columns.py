"""What a table's values imply about its columns: their kinds, their scales and their ends."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering, without_outliers
from convexmc.completion.coding import Coding
from convexmc.completion.folds import places
from convexmc.completion.kinds import (
    category_levels,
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
    log_shifts,
    spans_decades,
    spread_disparity,
)
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

_CATEGORY_SPREAD = 0.5  # that of 0s and 1s in equal numbers


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """The facts about a table's columns that hold for every model and every fold.

    A column is a `category`, a `count` or a plain number. `coding` and `log_coding` are for models
    without and with logarithms. `spreads` are standard deviations, and `disparity` is the typical
    factor between a column's spread and the common one, beyond chance. A table is `bounded` if all
    its columns share one scale with two ends, as ratings do. If its values span `decades`, only
    relative errors mean anything. `bounds` and `structure` are the user's.
    """

    coding: Coding
    log_coding: Coding
    category: Mask
    count: Mask
    spreads: Vector
    disparity: float
    bounded: bool
    decades: bool
    bounds: tuple[Vector, Vector]
    structure: str | None

    @classmethod
    def of(
        cls,
        data: Observations,
        loss: Loss | None = None,
        kinds: Any = None,
        bounds: Any = None,
        categories: Collection[int] = (),
        structure: str | None = None,
    ) -> Columns:
        """The columns of `data`. A `loss` implies their kinds, which are otherwise guessed.

        `kinds` and `bounds` are those of `complete`, and `categories` are positions. A matrix
        with a `structure` is known to have one scale, and its default kind is a number.
        """
        data, m = data.subset(data.weights > 0), data.shape[1]
        kind, levels = implied_kinds(data, loss) if loss else guessed_kinds(data)
        if structure and not loss:
            kind[:] = "number"
        named = _by_column("kinds", kinds, data) | dict.fromkeys(categories, "category")
        for j, given in named.items():
            kind[j] = checked_kind(data, j, given, loss)
        coding = Coding.of(m, category_levels(data, kind == "category", levels))
        category = kind[:m] == "category"
        shifts = log_shifts(data, ~category)
        log_coding = replace(coding, shifts=np.append(shifts, shifts.max()))

        spreads = Centering.fit(without_outliers(data, loss or Squared()), "mean", True).col_scales
        disparity = spread_disparity(data, spreads * ~category)
        if structure:
            disparity = 1.0
        elif category.any() and not category.all():
            spreads[category], disparity = _CATEGORY_SPREAD, math.inf
        bounded = bool(structure or category.all() or (disparity <= MIXED and is_one_scale(data)))
        decades = not bounded and spans_decades(data, shifts)
        facts = kind == "count", spreads, disparity, bounded, decades
        return cls(coding, log_coding, category, *facts, _checked_bounds(data, bounds), structure)

    @property
    def mixed(self) -> bool:
        """Whether the columns seem to be in different units."""
        return self.disparity > MIXED

    def coded(self, log: bool) -> Coding:
        """The coding with logarithms, or the one without."""
        return self.log_coding if log else self.coding

    def limits(self, data: Observations) -> tuple[Vector, Vector]:
        """The least and greatest prediction for each column, then for a new one.

        They are the `ends` of all values on a bounded scale, and for a short column in a common
        unit. Any other column shows its own, and so does a constant one.
        """
        m, t = data.shape[1], np.flatnonzero(data.weights)
        if self.structure:  # copies of one value are no pile
            t = t[np.unique(places(self.structure, data.rows[t], data.cols[t], m), True)[1]]
        y, cols = data.values[t], data.cols[t]
        own, shared = ends(y, cols, m + 1), ends(y, np.zeros_like(cols), 1)
        telling = (np.bincount(cols, minlength=m + 1) >= TELLING) | self.mixed
        low, high = np.where((telling & (not self.bounded)) | (own[0] == own[1]), own, shared)
        free = np.append(self.category, False)  # the coding gives only their levels
        low[free], high[free] = -np.inf, np.inf
        least, most = self.bounds
        least = np.where(self.count, np.ceil(np.maximum(least, 0)), least)
        most = np.where(self.count, np.floor(most), most)
        return low.clip(least, most), high.clip(least, most)


def check_values(data: Observations, loss: Loss, **options: Any) -> None:
    """Refuse data, a loss or a problem's `options` that no fit would take."""
    require_observations(data)
    if any(own.normalised for own in getattr(loss, "losses", [loss]) if isinstance(own, Loss)):
        raise OptionError(
            "a softmax's cells cannot be held out one by one; give the classes as one column, and "
            "leave out {loss}"
        )
    Penalized(data, TraceNorm(), 1.0, loss, **options)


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
