"""The entries that make the loss least when no norm holds them back, cell by cell."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.losses import Loss
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells

#: A margin at which a loss that only tends to 0 has underflowed to it.
FAR = 750.0
_BISECTIONS = 80  # enough to close an interval of 2·FAR to rounding


@dataclass(frozen=True, eq=False)
class BestFit:
    """loss(X) is least where low[t] ≤ X[i_t, j_t] ≤ high[t] for every observation t.

    Observations of one cell share their interval. `distinct` picks one observation of each cell
    that counts, and each row of `conflicts` is two observations of a cell that no entry fits both
    of. `unattained` lists the observations whose loss only tends to 0.
    """

    low: Vector
    high: Vector
    distinct: Indices
    conflicts: Indices
    unattained: Indices

    @property
    def attained(self) -> bool:
        """Whether the loss of every observation reaches 0."""
        return not len(self.unattained)

    def nearest(self, x: Vector) -> Vector:
        """The best-fitting entries nearest to x."""
        return np.minimum(np.maximum(x, self.low), self.high)


def best_fit(data: Observations, loss: Loss, cells: Cells | None = None) -> BestFit:
    """Intersect, for each cell, the intervals where its observations have no loss."""
    (distinct, cell), loss = (cells or data.cells).groups, loss.bound(data)
    start, end = loss.zeros(data.values)
    counts = data.weights > 0
    start, end = np.where(counts, start, -np.inf), np.where(counts, end, np.inf)
    unattained = np.flatnonzero(np.isposinf(start) | np.isneginf(end))
    start, end = np.where(start == np.inf, FAR, start), np.where(end == -np.inf, -FAR, end)
    low, high = np.full(len(distinct), -np.inf), np.full(len(distinct), np.inf)
    np.maximum.at(low, cell, start)
    np.minimum.at(high, cell, end)

    torn = np.flatnonzero(low > high)
    members = np.flatnonzero((low > high)[cell])
    group = np.searchsorted(torn, cell[members])
    conflicts = np.empty((len(torn), 2), dtype=np.int64)
    for side, is_extreme in enumerate((end == high[cell], start == low[cell])):
        conflicts[group[is_extreme[members]], side] = members[is_extreme[members]]
    # Where observations disagree, the best entries lie between them: bisect on the derivative for
    # the point where it stops being negative, and for the point where it starts being positive.
    if len(torn):
        y, w, between = data.values[members], data.weights[members], (high[torn], low[torn])
        loss = loss.subset(members)
        low[torn], high[torn] = (
            np.mean(bracket(loss, y, w, group, is_before, *between, _BISECTIONS), axis=0)
            for is_before in (lambda slope: slope < 0, lambda slope: slope <= 0)
        )
    counted = distinct[np.isfinite(low) | np.isfinite(high)]
    return BestFit(low[cell], high[cell], counted, conflicts, unattained)


def bracket(
    loss: Loss,
    y: Vector,
    w: Vector,
    cell: Indices,
    is_before: Callable[[Vector], NDArray[np.bool_]],
    below: Vector,
    above: Vector,
    steps: int,
) -> tuple[Vector, Vector]:
    """Bisect, in each cell, to the entry where the slope of its loss stops being `is_before`."""
    for _ in range(steps):
        middle = (below + above) / 2
        slope = np.bincount(cell, w * loss.derivative(middle[cell], y))
        before = is_before(np.asarray(slope, dtype=float))
        below, above = np.where(before, middle, below), np.where(before, above, middle)
    return below, above
