"""The scales of a table's columns: whether they are one, where they end, and their logarithms."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from convexmc.completion.centering import Centering
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations

Mask = NDArray[np.bool_]

#: Columns are taken to be in different units from this `disparity` up. Within one rating scale,
#: contested items and agreed ones differ by well under it.
MIXED = 1.5
#: From this disparity up, an unscaled fit all but ignores the smaller columns.
FAR_APART = 4.0
#: Measurements reach their extreme once or twice. This many ties show the end of a scale.
PILE = 5
#: A column shows by itself that it is positive, or of yes and no, if it has this many values.
TELLING = 10
# The standard deviations of logarithms at which nine values in ten span one decade, and two.
_SKEWED, _DECADES = 0.7, 1.4


def spread_disparity(data: Observations, spreads: Vector) -> float:
    """The typical factor between a column's spread and the common one, beyond chance."""
    varied = spreads > 0
    if not varied.any():
        return 1.0
    freedom = np.bincount(data.cols, minlength=data.shape[1])[varied] - 1
    logs = np.log(spreads[varied])
    # Chance alone gives the logarithm of a spread a variance of at most about 1/freedom.
    excess = np.square(logs - np.average(logs, weights=freedom)) - 1 / freedom
    return math.exp(math.sqrt(max(np.average(excess, weights=freedom), 0)))


def is_one_scale(data: Observations) -> bool:
    """Whether values pile up at both ends and the columns' spreads are alike, as in ratings."""
    y = data.values
    if any(np.count_nonzero(y == end) < PILE for end in (y.min(), y.max())):
        return False
    return spread_disparity(data, Centering.fit(data, "mean", scale=True).col_scales) <= MIXED


def ends(y: Vector, group: Indices, size: int) -> tuple[Vector, Vector]:
    """The two ends of each group's scale, infinite where it has none.

    The observed range is no limit in itself: a trend may well go on beyond it. An end counts if
    values pile up on it, as ratings do. Values that are never negative stay above half their least.
    """
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    on_low, on_high = (np.bincount(group[y == end[group]], minlength=size) for end in (low, high))
    floor = np.where((low >= 0) & (on_low > 0), low / 2, -np.inf)
    return np.where(on_low >= PILE, low, floor), np.where(on_high >= PILE, high, np.inf)


def logarithms(data: Observations, numeric: Mask, log: bool | None) -> tuple[Vector, Mask]:
    """The `shifts` and the `decades`. A column with zeros is shifted by its least other value."""
    y, cols, m = data.values, data.cols, data.shape[1]
    if log is None and is_one_scale(data):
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
        allowed if own[cols].mean() > 0.5 else own & (np.bincount(cols, minlength=m) >= PILE)
        for own in (skewed, decades)
    )
    return np.where(allowed if log else skewed, shifts, np.nan), decades
