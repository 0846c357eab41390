"""Cells that were observed more than once."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.best_fit import bracket
from convexmc.problem.forms import Problem

_BISECTIONS = 40  # the interpolation that follows is exact, or of second order in what is left
_REACH = 40.0  # the margin beyond which the slope of the logistic loss is constant to rounding


class Repeats:
    """The observations `index` that share their cell with another, for sorted observations.

    Only a cell's total of z enters the matrix Z. How that total is shared among observations that
    disagree is a small problem of its own, which is solved here exactly.
    """

    def __init__(self, problem: Problem) -> None:
        data = problem.data
        follows = (data.rows[1:] == data.rows[:-1]) & (data.cols[1:] == data.cols[:-1])
        self.index = np.flatnonzero(np.append(follows, False) | np.append(False, follows))
        self._cell = np.cumsum(np.append(True, ~follows)[self.index]) - 1
        self._loss = problem.loss
        self._y, self._w = data.values[self.index], data.weights[self.index]

    def totals(self, z: Vector) -> Vector:
        """The sum of z over each repeated cell."""
        return np.asarray(np.bincount(self._cell, z[self.index]), dtype=float)

    def share(self, z: Vector) -> Vector:
        """The z with the same totals and the best lower bound: each cell's slopes at one point."""
        if not len(self.index):
            return z
        loss, y, w, cell, totals = self._loss, self._y, self._w, self._cell, self.totals(z)
        far = np.full(len(totals), _REACH + np.abs(y).max() + np.abs(totals).max() / w.min())
        ends = bracket(loss, y, w, cell, lambda slope: slope < totals, -far, far, _BISECTIONS)
        low, high = (w * loss.derivative(end[cell], y) for end in ends)
        missing, span = totals - np.bincount(cell, low), np.bincount(cell, high - low)
        shared = z.copy()
        shared[self.index] = low + (missing / np.where(span > 0, span, 1)).clip(0, 1)[cell] * (
            high - low
        )
        return shared
