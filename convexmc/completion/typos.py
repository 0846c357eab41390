"""Finding the values that neither their row nor their column can explain.

They are only suspects: the model that leaves them out must win on held-out cells like any other.
"""

from __future__ import annotations

import numpy as np

from convexmc.completion.columns import Columns
from convexmc.completion.scales import Mask
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations

_USUAL = 0.9  # the quantile of a line's residuals that stands for their size
# A typo is this many times the usual residual of its column, which is 13 standard deviations of a
# normal distribution, and this many times that of its row, which an unusual row does not meet.
_IN_COLUMN, _IN_ROW = 8.0, 4.0
_FOR_MEDIAN, _ENOUGH = 5, 8  # values in a line, for its median and its spread to ignore a typo


def suspects(data: Observations, columns: Columns) -> Mask:
    """Whether each value stands out as a logarithm, or half as far if it stands out as it is too.

    A long tail stands out only as it is.
    """
    found = np.zeros(len(data), dtype=bool)
    judged = np.flatnonzero((data.weights > 0) & ~columns.category[data.cols])
    if judged.size and not columns.bounded:
        rows, cols, y = data.rows[judged], data.cols[judged], data.values[judged]
        short = np.bincount(cols)[cols] < _ENOUGH
        groups = np.where(short & (not columns.mixed), data.shape[1], cols)  # these pool values
        plain, logs = (_excess(x, rows, groups) for x in (y, columns.log_coding.logged(y, cols)))
        found[judged] = logs > np.where(plain > 1, 0.5, 1)
    return found


def _excess(y: Vector, rows: Indices, cols: Indices) -> Vector:
    """Each residual of a median polish, over the most that its row and its column make likely."""
    z = y - _quantile(y, cols, 0.5)
    spread = _quantile(np.abs(z), cols, _USUAL)
    z /= np.where((spread > 0) & (np.bincount(cols)[cols] >= _ENOUGH), spread, np.inf)
    z = np.abs(z - _quantile(z, rows, 0.5) * (np.bincount(rows)[rows] >= _FOR_MEDIAN))
    # However well the rows explain a column, a typo is also off by the column's own spread.
    z /= np.maximum(_quantile(z, cols, _USUAL), 1 / _IN_COLUMN)
    return z / np.maximum(_IN_COLUMN, _IN_ROW * _quantile(z, rows, _USUAL))


def _quantile(values: Vector, groups: Indices, q: float) -> Vector:
    """For each value, the q-quantile of its group, rounded down to one of the values."""
    order = np.argsort(values)
    order, sizes = order[np.argsort(groups[order], kind="stable")], np.bincount(groups)
    return values[order[(sizes.cumsum() - sizes + (q * (sizes - 1)).astype(int))[groups]]]
