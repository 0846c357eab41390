"""Cells that were observed more than once."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.best_fit import bracket
from convexmc.problem.forms import Problem

_BISECTIONS = 40  # the interpolation that follows is exact, or of second order in what is left
_FLAT = 40.0  # the margin beyond which the slope of the logistic loss is constant to rounding


class Repeats:
    """The observations that share their cell with another, among sorted observations.

    Only a cell's total of z enters the matrix Z. How that total is shared among observations that
    disagree is a small problem of its own, which is solved here exactly.
    """

    def __init__(self, problem: Problem) -> None:
        follows, fit = np.diff(problem.data.cells.flat) == 0, problem.fit
        self._index = np.flatnonzero(np.append(follows, False) | np.append(False, follows))
        self._cell = np.cumsum(np.append(True, ~follows)[self._index]) - 1
        self._loss = fit.loss.subset(self._index)
        self._alike = problem.shares_cells
        self._y, self._w = fit.y[self._index], fit.w[self._index]

    def totals(self, z: Vector) -> Vector:
        """The same Z, with all of each cell's total in one of its observations."""
        if len(self._index):
            z, sums = z.copy(), np.bincount(self._cell, z[self._index])
            z[self._index] = np.where(np.diff(self._cell, prepend=-1), sums[self._cell], 0)
        return z

    def shared(self, z: Vector) -> Vector:
        """The z with the same totals and the best lower bound: each cell's slopes at one point."""
        if not len(self._index) or not self._alike:
            return z
        loss, y, w, cell = self._loss, self._y, self._w, self._cell
        totals = np.bincount(cell, z[self._index])
        reach = _FLAT + np.abs(loss.targets(y)).max() + np.abs(totals).max() / w.min()
        far = np.full(len(totals), reach)
        ends = bracket(loss, y, w, cell, lambda slope: slope < totals, -far, far, _BISECTIONS)
        low, high = (w * loss.derivative(end[cell], y) for end in ends)
        missing, span = totals - np.bincount(cell, low), np.bincount(cell, high - low)
        part, shared = (missing / np.where(span > 0, span, 1)).clip(0, 1), z.copy()
        shared[self._index] = low + part[cell] * (high - low)
        return shared
