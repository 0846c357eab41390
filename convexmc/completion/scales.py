"""The scales of a table's columns: whether they are one, where they end, and their logarithms."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from convexmc.completion.centering import Centering, column_means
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
# A mean over a geometric mean. Nine in ten log-normal values then span three decades.
_DECADES = 8.0
_BLOCK_CELLS = 2**20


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


def log_shifts(data: Observations, numeric: Mask) -> Vector:
    """The s for which a column has the logarithms log(value + s), or NaN if it has none.

    That is 0, or for a column with zeros the geometric mean of its other values. A smaller shift
    would put the zeros far below the rest, and a small miss there would be a huge one among those.
    """
    y, cols, m = data.values, data.cols, data.shape[1]
    logs, positives = (np.bincount(cols, x, m) for x in (np.log(np.where(y > 0, y, 1)), y > 0))
    shifts = np.exp(logs / np.maximum(positives, 1)) * (np.bincount(cols, y == 0, m) > 0)
    return np.where(numeric & (np.bincount(cols, y < 0, m) == 0), shifts, np.nan)


def spans_decades(data: Observations, shifts: Vector) -> bool:
    """Whether every column has logarithms, and most have a mean far above their usual value."""
    y = data.values + shifts[data.cols]
    means, logs = (column_means(data, x)[data.cols] for x in (y, np.log(y)))
    return bool(np.median(means / np.exp(logs)) > _DECADES)


def row_blocks(rows: Indices, m: int) -> list[Indices]:
    """`rows`, each of m cells, in blocks whose temporary arrays stay small beside the table."""
    return np.array_split(rows, min(len(rows) * m // _BLOCK_CELLS + 1, len(rows) or 1))
