"""The multipliers of cells that were observed more than once."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.functions import Ranges
from convexmc.program.minimisers import bisected
from convexmc.program.program import Program

_BISECTIONS = 40  # the interpolation that follows is exact, or of second order in what is left
_FLAT = 40.0  # the margin beyond which the slope of the logistic loss is constant to rounding


class Repeats:
    """The entries that share their cell with another.

    Only a cell's total of z enters the matrix Z. How that total is shared among observations that
    disagree is a small problem of its own, which is solved here exactly.
    """

    def __init__(self, program: Program) -> None:
        # `_entries` are the entries with repeats, `_cell` numbers their cells from 0, and `_first`
        # is the place among them of each cell's first entry.
        index = program.operator.groups.number
        self._entries = np.flatnonzero(np.bincount(index)[index] > 1)
        _, self._first, self._cell = np.unique(
            index[self._entries], return_index=True, return_inverse=True
        )
        self._program = program

    def totals(self, z: Vector) -> Vector:
        """The same Z, with all of each cell's total in one of its entries."""
        if not self._entries.size:
            return z
        z, totals = z.copy(), np.bincount(self._cell, z[self._entries])
        z[self._entries] = 0
        z[self._entries[self._first]] = totals
        return z

    def shared(self, z: Vector) -> Vector:
        """The z with the same total in each cell that gives the best lower bound.

        Its entries in a cell are subgradients of their losses at one common value of x. Bisection
        brackets that value, and z is interpolated between the gradients at the bracket's two ends.

        That takes losses of one entry each, so for any other f, z stays as it is. It also stays in
        a cell whose entries have limits, or are not equal.
        """
        program = self._program
        if not (self._entries.size and program.separable):
            return z
        (low, high), group = program.domain, program.groups.number
        is_shared = (np.bincount(group)[group] > 1) & np.isinf(low) & np.isinf(high)
        if not (entries := np.flatnonzero(is_shared)).size:
            return z
        function = program.function.subset(entries)
        _, cell = np.unique(group[entries], return_inverse=True)
        totals = np.bincount(cell, z[entries])
        # The common value is within `reach` of 0. Beyond that, the slope of each loss is either
        # constant or larger than any total.
        largest_residual = np.abs(totals).max() / function.weights.min()
        reach = _FLAT + np.abs(function.targets).max() + largest_residual
        bracket = Ranges(np.full(len(totals), -reach), np.full(len(totals), reach))
        ends = bisected(function, cell, lambda slope: slope < totals, bracket, _BISECTIONS)
        below, above = (function.gradient(end[cell]) for end in ends)
        # Each cell goes as far from the lower gradients to the higher ones as meets its total.
        missing, span = totals - np.bincount(cell, below), np.bincount(cell, above - below)
        fraction = (missing / np.where(span > 0, span, 1)).clip(0, 1)
        shared = z.copy()
        shared[entries] = below + fraction[cell] * (above - below)
        return shared
