"""The entries at which a separable function is least, when no norm holds them back.

Entries of one group are always equal, so their terms are minimised together.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Indices, Mask, Vector
from convexmc.program.functions import BISECTIONS, FAR, Ranges, Separable
from convexmc.program.operators import Groups


class Minimisers(NamedTuple):
    """The function is least where each entry is within its `ranges`."""

    ranges: Ranges
    #: Each row is two entries of one group whose terms cannot both be 0.
    conflicts: Indices
    #: The entries whose term only tends to 0.
    unattained: Indices

    @property
    def imperfect(self) -> Indices:
        """At least one entry of each group that has a positive value even at its best."""
        return np.append(self.unattained, self.conflicts)


def intersected(ranges: Ranges, groups: Groups) -> Ranges:
    """For each entry, the intersection of its group's intervals. It is empty if low > high."""
    if len(groups.first) == len(groups.number):
        return ranges
    low, high = np.full(len(groups.first), -np.inf), np.full(len(groups.first), np.inf)
    np.maximum.at(low, groups.number, ranges.low)
    np.minimum.at(high, groups.number, ranges.high)
    return Ranges(low[groups.number], high[groups.number])


def minimisers(function: Separable, groups: Groups) -> Minimisers:
    """Where the function is least, if the entries of each group are equal.

    That is the intersection of the intervals where a group's terms are 0, unless it is empty.
    """
    start, end = function.zeros
    unattained = np.flatnonzero(np.isposinf(start) | np.isneginf(end))
    start, end = np.where(start == np.inf, FAR, start), np.where(end == -np.inf, -FAR, end)
    low, high = intersected(Ranges(start, end), groups)

    members = np.flatnonzero(low > high)  # of the groups whose terms conflict
    _, first, group = np.unique(groups.number[members], return_index=True, return_inverse=True)
    # The pair that shows a conflict is the interval that ends first and the one that starts last.
    conflicts = np.empty((len(first), 2), dtype=np.int64)
    ends_first, starts_last = (end == high)[members], (start == low)[members]
    conflicts[group[ends_first], 0] = members[ends_first]
    conflicts[group[starts_last], 1] = members[starts_last]
    if members.size:
        # The best entries lie between the conflicting intervals: from where the slope stops being
        # negative to where it starts being positive. In one dimension, the best point of the domain
        # is then the nearest one to the best of the whole line.
        terms = function.subset(members)
        between = Ranges(high[members[first]], low[members[first]])
        # Each pass overwrites one of `low` and `high`, for the members only.
        for ends, is_before in (low, lambda slope: slope < 0), (high, lambda slope: slope <= 0):
            bracket = bisected(terms, group, is_before, between, BISECTIONS)
            ends[members] = np.mean(bracket, axis=0)[group]
        low, high = map(intersected(function.domain, groups).nearest, (low, high))
    return Minimisers(Ranges(low, high), conflicts, unattained)


def bisected(
    function: Separable,
    group: Indices,
    is_before: Callable[[Vector], Mask],
    bracket: Ranges,
    steps: int,
) -> Ranges:
    """Halve each group's bracket around the point where `is_before(total slope)` turns false."""
    below, above = bracket
    for _ in range(steps):
        middle = (below + above) / 2
        slopes = np.bincount(group, function.gradient(middle[group])).astype(float)
        before = is_before(slopes)
        below, above = np.where(before, middle, below), np.where(before, above, middle)
    return Ranges(below, above)
