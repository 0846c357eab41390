"""Finding the values that neither their row nor their column can explain."""

from __future__ import annotations

import numpy as np

from convexmc.completion.columns import Columns
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations

_USUAL = 0.9  # the quantile of a line's residuals that stands for their size
# A typo is this many times the usual residual of its column, which is 13 standard deviations of a
# normal distribution, and this many times that of its row, which an unusual row does not meet.
_IN_COLUMN, _IN_ROW = 8.0, 4.0
_FOR_MEDIAN, _ENOUGH = 5, 8  # values in a line, for its median and its spread to ignore a typo


def find_typos(data: Observations, columns: Columns) -> Indices:
    """The observations whose residual after a median polish is far beyond the others in both lines.

    Skewed columns are judged by their logarithms, so that a long tail is not taken for typos.
    """
    judged = np.flatnonzero((data.weights > 0) & ~columns.category[data.cols])
    if columns.bounded or not judged.size:
        return judged[:0]
    rows, cols, y = data.rows[judged], data.cols[judged], data.values[judged]
    shift = columns.shifts[cols]
    np.log(y + shift, out=y, where=~np.isnan(shift))
    short = np.bincount(cols)[cols] < _ENOUGH
    groups = np.where(short & (not columns.mixed), data.shape[1], cols)  # these pool their values

    z = y - _quantile(y, groups, 0.5)
    spread = _quantile(np.abs(z), groups, _USUAL)
    z /= np.where((spread > 0) & (np.bincount(groups)[groups] >= _ENOUGH), spread, np.inf)
    z = np.abs(z - _quantile(z, rows, 0.5) * (np.bincount(rows)[rows] >= _FOR_MEDIAN))
    # However well the rows explain a column, a typo is also off by the column's own spread.
    z /= np.maximum(_quantile(z, groups, _USUAL), 1 / _IN_COLUMN)
    return judged[(z > _IN_COLUMN) & (z > _IN_ROW * _quantile(z, rows, _USUAL))]


def _quantile(values: Vector, groups: Indices, q: float) -> Vector:
    """For each value, the q-quantile of its group, rounded down to one of the values."""
    order = np.argsort(values)
    order, sizes = order[np.argsort(groups[order], kind="stable")], np.bincount(groups)
    return values[order[(sizes.cumsum() - sizes + (q * (sizes - 1)).astype(int))[groups]]]
