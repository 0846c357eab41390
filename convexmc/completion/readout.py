"""The fitted predictor: the way from a solver's X to predictions in the data's own units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convexmc.completion.centering import Centering, positions, without_outliers
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.losses import Loss
from convexmc.problem.observations import Observations
from convexmc.solvers.solution import Solution

Mask = NDArray[np.bool_]

# Measurements reach their extreme once or twice. This many ties show the end of a scale.
_PILE = 5


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """A readout multiplies X by `gain`, undoes `centering`, and clips the result to `limits`.

    Where a row or column is not `observed`, the offsets of `fallback` predict alone. `limits` are
    the lowest and highest prediction for each column, then for a new one. With `labels`,
    predictions are signs.
    """

    centering: Centering
    fallback: Centering
    observed: tuple[Mask, Mask]
    limits: tuple[Vector, Vector]
    labels: bool = False
    gain: float = 1.0

    @classmethod
    def plain(cls, data: Observations, centering: Centering) -> Readout:
        """The readout that only undoes `centering`."""
        observed = data.row_totals > 0, data.col_totals > 0
        endless = np.full(data.shape[1] + 1, np.inf)
        return cls(centering, centering, observed, (-endless, endless))

    @classmethod
    def fit(cls, data: Observations, loss: Loss, center: str, scale: bool) -> Readout:
        """Estimate everything but the gain, from `data` alone."""
        typical = without_outliers(data, loss)
        fits = {
            how: Centering.fit(typical, how, scale) for how in dict.fromkeys((center, "offsets"))
        }
        plain, limits = cls.plain(data, fits[center]), _limits(data, scale)
        return replace(plain, fallback=fits["offsets"], limits=limits, labels=loss.takes_labels)

    def predict(self, solution: Solution, rows: ArrayLike, cols: ArrayLike) -> Any:
        """The predictions at the cells (rows, cols), which broadcast and may lie past the end."""
        i, j = np.broadcast_arrays(rows, cols)
        x, seen = np.zeros(i.shape), self.seen(i, j)
        x[seen] = solution.predict(i[seen], j[seen])
        return self.restore(i, j, x)

    def seen(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Whether each cell's row and column both have an observation."""
        i, j = positions(rows, cols, self.centering.shape)
        return np.append(self.observed[0], False)[i] & np.append(self.observed[1], False)[j]

    def restore(self, rows: Indices, cols: Indices, x: ArrayLike, clip: ArrayLike = True) -> Any:
        """The predictions where X has the entries x. The limits hold wherever `clip` is true."""
        fitted = self.centering.restore(rows, cols, self.gain * np.asarray(x))
        fallback = self.fallback.restore(rows, cols, 0)
        y = np.where(self.seen(rows, cols), fitted, fallback)
        if self.labels:  # the offsets break a tie
            return np.where(np.where(y == 0, fallback, y) < 0, -1.0, 1.0)[()]
        j = positions(rows, cols, self.centering.shape)[1]
        return np.where(clip, y.clip(self.limits[0][j], self.limits[1][j]), y)[()]


def _limits(data: Observations, by_column: bool) -> tuple[Vector, Vector]:
    """The `_ends` of each column's own values, or of all values unless the column is constant."""
    m, counts = data.shape[1], data.weights > 0
    y, cols = data.values[counts], data.cols[counts]
    low, high = _ends(y, cols, m + 1)
    own, shared = by_column | (low == high), _ends(y, np.zeros_like(cols), 1)
    return np.where(own, low, shared[0]), np.where(own, high, shared[1])


def _ends(y: Vector, group: Indices, size: int) -> tuple[Vector, Vector]:
    """The two ends of each group's scale, infinite where it has none.

    The observed range is no limit in itself: a trend may well go on beyond it. An end counts if
    values pile up on it, as ratings do. Values that are never negative stay so.
    """
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    on_low, on_high = (np.bincount(group[y == end[group]], minlength=size) for end in (low, high))
    floor = np.where((low >= 0) & (on_low > 0), 0, -np.inf)
    return np.where(on_low >= _PILE, low, floor), np.where(on_high >= _PILE, high, np.inf)
