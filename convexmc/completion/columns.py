"""What a table's values imply about its columns: their kinds, their scales and their ends."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.completion.centering import Centering, without_outliers
from convexmc.completion.coding import Coding
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.errors import OptionError
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations

Mask = NDArray[np.bool_]

KINDS = ("number", "count", "category")

# Columns are taken to be in different units from this `disparity` up. Within one rating scale,
# contested items and agreed ones differ by well under it.
_MIXED = 1.5
# Measurements reach their extreme once or twice. This many ties show the end of a scale.
_PILE = 5
# A column shows by itself that it is positive, or of yes and no, if it has this many values.
_TELLING = 10
# The standard deviations of logarithms at which nine values in ten span one decade, and two.
_SKEWED, _DECADES = 0.7, 1.4
_MOST_LEVELS = 1000  # each level of a category is a column of the matrix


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
    ) -> Columns:
        """The columns of `data`. A `loss` implies their kinds, which are otherwise guessed.

        `kinds` and `bounds` are those of `complete`. With `log` None, logarithms are for the
        columns that are skewed.
        """
        data, m = data.subset(data.weights > 0), data.shape[1]
        kind, levels = _implied_kinds(data, loss) if loss else _guessed_kinds(data)
        for j, given in _by_column("kinds", kinds, data).items():
            kind[j] = _checked_kind(data, j, given, loss)
        category, count = kind == "category", kind == "count"
        coding = Coding.of(m, _levels(data, category, levels))

        shifts, decades = _logarithms(data, ~category[:m], log)
        scored = Coding.of(m, {})
        scored.shifts[:m][decades] = shifts[decades]
        typical = without_outliers(scored.encode(data), loss or Squared())
        spreads = Centering.fit(typical, "mean", scale=True).col_scales
        disparity = _disparity(data, spreads)
        if category.any():
            spreads = np.where(category[:m], _category_spreads(data, coding), spreads)
            disparity = 1.0 if category.all() else math.inf
        bounded = category.all() or (disparity <= _MIXED and _is_one_scale(data))
        facts = shifts, decades, spreads, disparity, bool(bounded), _checked_bounds(data, bounds)
        return cls(coding, category[:m], count, *facts)

    @property
    def mixed(self) -> bool:
        """Whether the columns are in different units."""
        return self.disparity > _MIXED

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

        They are the `_ends` of the column's own values, or else of all values. A constant column
        and a positive one show their own ends in either case.
        """
        m, counts = data.shape[1], data.weights > 0
        y, cols = data.values[counts], data.cols[counts]
        (low, high), shared = _ends(y, cols, m + 1), _ends(y, np.zeros_like(cols), 1)
        own = by_column | (low == high)
        positive = (low > 0) & (np.bincount(cols, minlength=m + 1) >= _TELLING) & (shared[0] <= 0)
        low = np.where(own | (positive & (not self.bounded)), low, shared[0])
        high = np.where(own, high, shared[1])
        free = np.append(self.category, False)  # the coding gives only their levels
        low[free], high[free] = -np.inf, np.inf
        least, most = self.bounds
        least = np.where(self.count, np.ceil(np.maximum(least, 0)), least)
        return np.maximum(low, least), np.minimum(high, np.where(self.count, np.floor(most), most))


def check_values(data: Observations, loss: Loss) -> None:
    """Refuse data, or a loss, that no fit would take."""
    Penalized(data, TraceNorm(), 1.0, loss)


def each_loss(loss: Loss, m: int) -> tuple[Loss, ...]:
    """The loss of each of m columns."""
    losses: tuple[Loss, ...] = getattr(loss, "losses", (loss,) * m)
    return losses


def column_name(data: Observations, j: int) -> str:
    """Column j, as a message should name it."""
    return str(data.col_labels[j] if data.col_labels else j)


def _implied_kinds(data: Observations, loss: Loss) -> tuple[NDArray[Any], Vector | None]:
    """Each column's kind and then a new column's, and the levels that all categories share."""
    kind = [
        "category" if own.takes_labels else "number" if own.estimates else "count"
        for own in each_loss(loss, data.shape[1])
    ]
    kind.append(kind[0] if len(set(kind)) == 1 else "number")
    return np.array(kind, dtype=object), np.array([-1.0, 1.0])


def _guessed_kinds(data: Observations) -> tuple[NDArray[Any], Vector | None]:
    """As `_implied_kinds`. Whole numbers are counts, unless the table is on one rating scale."""
    y, cols, m = data.values, data.cols, data.shape[1]
    sizes = np.bincount(cols, minlength=m + 1)

    def only(holds: Mask) -> Mask:
        return np.bincount(cols[~holds], minlength=m + 1) == 0

    kind, answers = np.full(m + 1, "number", dtype=object), np.zeros(m + 1, dtype=bool)
    for no in 0.0, -1.0:
        own = only((y == no) | (y == 1))
        if own.all() and np.ptp(y):
            return np.full(m + 1, "category", dtype=object), np.array([no, 1.0])
        answers |= own & ~only(y == no) & ~only(y == 1) & (sizes >= _TELLING)
    if answers.any() or not _is_one_scale(data):
        whole = only((y >= 0) & (y % 1 == 0))
        kind[whole & (whole.all() | (sizes >= _PILE))] = "count"
    kind[answers] = "category"
    return kind, None


def _checked_kind(data: Observations, j: int, kind: Any, loss: Loss | None) -> str:
    if loss:
        raise OptionError("{loss} fixes the kind of every column; leave it out, or {kinds}")
    if kind not in KINDS:
        raise OptionError("{kinds} takes {}, not {!r}", ", ".join(KINDS), kind)
    if kind == "count":
        y = data.values[data.cols == j]
        if (wrong := y[(y < 0) | (y % 1 != 0)]).size:
            raise ValueError(f"column {column_name(data, j)} holds {wrong[0]:g}, which is no count")
    return str(kind)


def _levels(data: Observations, category: Mask, shared: Vector | None) -> dict[int, Vector]:
    """The values that each category can take. One with no value has none, and stays empty."""
    if shared is not None:
        return dict.fromkeys(np.flatnonzero(category).tolist(), shared)
    levels = {j: np.unique(data.values[data.cols == j]) for j in np.flatnonzero(category).tolist()}
    for j, own in levels.items():
        if len(own) > _MOST_LEVELS:
            message = (
                "column {0} has {1:,} different values, past the limit of {2:,} for a category; "
                'pass {ignore:"{0}"}'
            )
            raise OptionError(message, column_name(data, j), len(own), _MOST_LEVELS)
    return {j: own for j, own in levels.items() if own.size}


def _category_spreads(data: Observations, coding: Coding) -> Vector:
    """√((1 − Σp²)/2) over the levels' shares p: for two, the standard deviation of 0s and 1s."""
    variances = Centering.fit(coding.encode(data), "mean", scale=True).col_scales ** 2 / 4
    return np.sqrt(
        np.bincount(coding.owners, variances) / np.minimum(np.diff(coding.starts), 2)[:-1]
    )


def _logarithms(data: Observations, numeric: Mask, log: bool | None) -> tuple[Vector, Mask]:
    """The `shifts` and the `decades`. A column with zeros is shifted by its least other value."""
    y, cols, m = data.values, data.cols, data.shape[1]
    if log is None and _is_one_scale(data):
        log = False
    allowed = numeric & (np.bincount(cols[y < 0], minlength=m) == 0) & (log is not False)
    if not (allowed[cols] & (y > 0)).any():
        if log:
            raise OptionError("{log} needs a column of numbers in which none is negative")
        return np.full(m, np.nan), np.zeros(m, dtype=bool)
    least = np.full(m, np.inf)
    np.minimum.at(least, cols[y > 0], y[y > 0])
    least[np.isinf(least)] = least.min()
    shifts = np.where(np.bincount(cols[y == 0], minlength=m) > 0, least, 0.0)
    logs = np.log(np.where(allowed[cols], y + shifts[cols], 1))
    plain, logged = (Centering.fit(data.with_values(v), "mean", scale=True) for v in (y, logs))
    # Box and Cox's test: logarithms are the more normal if, in the values' unit, they vary less.
    suits = logged.col_scales * np.exp(logged.col_offsets) < plain.col_scales
    skewed, decades = (allowed & suits & (logged.col_scales >= s) for s in (_SKEWED, _DECADES))
    # What holds for most of a table's values also holds for the columns that are too short to tell.
    skewed, decades = (
        allowed if own[cols].mean() > 0.5 else own & (np.bincount(cols, minlength=m) >= _PILE)
        for own in (skewed, decades)
    )
    return np.where(allowed if log else skewed, shifts, np.nan), decades


def _disparity(data: Observations, spreads: Vector) -> float:
    varied = spreads > 0
    if not varied.any():
        return 1.0
    freedom = np.bincount(data.cols, minlength=data.shape[1])[varied] - 1
    logs = np.log(spreads[varied])
    # Chance alone gives the logarithm of a spread a variance of at most about 1/freedom.
    excess = np.square(logs - np.average(logs, weights=freedom)) - 1 / freedom
    return math.exp(math.sqrt(max(np.average(excess, weights=freedom), 0)))


def _is_one_scale(data: Observations) -> bool:
    """Whether values pile up at both ends and the columns' spreads are alike, as in ratings."""
    y = data.values
    if any(np.count_nonzero(y == end) < _PILE for end in (y.min(), y.max())):
        return False
    return _disparity(data, Centering.fit(data, "mean", scale=True).col_scales) <= _MIXED


def _ends(y: Vector, group: Indices, size: int) -> tuple[Vector, Vector]:
    """The two ends of each group's scale, infinite where it has none.

    The observed range is no limit in itself: a trend may well go on beyond it. An end counts if
    values pile up on it, as ratings do. Values that are never negative stay above half their least.
    """
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    on_low, on_high = (np.bincount(group[y == end[group]], minlength=size) for end in (low, high))
    floor = np.where((low >= 0) & (on_low > 0), low / 2, -np.inf)
    return np.where(on_low >= _PILE, low, floor), np.where(on_high >= _PILE, high, np.inf)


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
    ends = np.tile([-np.inf, np.inf], (data.shape[1] + 1, 1))
    for j, pair in _by_column("bounds", bounds, data).items():
        try:
            ends[j] = [far if end is None else end for end, far in zip(pair, ends[j], strict=True)]
        except (TypeError, ValueError):
            ends[j] = np.nan
        if not ends[j, 0] <= ends[j, 1]:
            raise OptionError("{bounds} takes a low end and then a high end, not {!r}", pair)
    low, high = ends.T
    if (outside := (data.values < low[data.cols]) | (data.values > high[data.cols])).any():
        t = int(outside.argmax())
        message = "cell {} is {:g}, outside {bounds}; correct it, or widen them"
        raise OptionError(message, data.cell_name(t), data.values[t])
    return low, high
