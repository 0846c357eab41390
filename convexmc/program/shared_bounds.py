"""Bounds on entries that a loss sees too.

A cell that is observed and also has bounds gives two equal entries, each with a dual number. The
matrix A*(z), and Cᵀz, depend only on the sum of the two. So a solver may take the two terms as one,
the loss restricted to an interval, and a candidate may give just that sum.

The conjugate f*(z), and so the lower bound on the optimum, does depend on how the sum is split. The
best split clips it to the loss's derivatives at the two ends of the interval, for the loss, and
gives the rest to the bound.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, Indices, Vector
from convexmc.program.functions import Box, Function, Ranges, Separable
from convexmc.program.program import Program


def shared_bounds(program: Program) -> Unshared:
    """The losses of the program that share their entry with a bound, if there are any."""
    function = program.function
    if function.finite or not program.separable:
        return Unshared()
    (first, number), is_bound = program.groups, program.counted & (function.weights == 0)
    bound_of_group = np.full(len(first), -1)
    bound_of_group[number[is_bound]] = np.flatnonzero(is_bound)
    losses = np.flatnonzero((function.weights > 0) & (bound_of_group[number] >= 0))
    return (
        SharedBounds(function, losses, bound_of_group[number[losses]])
        if losses.size
        else Unshared()
    )


class Unshared:
    """`SharedBounds` for a program that has none, so that there is nothing to split."""

    #: The curvature that the bounds add to the `joined_parts`.
    curvature = 0.0

    def together(self, z: Vector) -> Vector:
        return z

    def apart(self, z: Vector) -> Vector:
        return z

    def best_split(self, z: Vector, radius: Vector) -> Enclosure:
        return Enclosure(z, radius)

    def joined_parts(self, function: Function, dtype: DTypeLike) -> list[Any]:
        return [part for part, _ in function.parts]


class Restricted(NamedTuple):
    """A separable function that is finite everywhere, with each entry confined to its interval."""

    function: Separable
    ranges: Ranges

    def value(self, x: Vector) -> float:
        return self.function.value(x)

    def prox(self, x: Vector, step: Vector) -> Vector:
        """The function's own prox, clipped to the intervals. That is exact in one dimension."""
        return self.ranges.nearest(self.function.prox(x, step))


class SharedBounds(Unshared):
    """The entries of a function's `losses` that are in a group with one of its `bounds`.

    Both are indices of entries, and entry `losses[k]` is equal to entry `bounds[k]`. Several losses
    may share one bound. A bound is an entry that has a limit but no weight.
    """

    curvature = math.inf

    def __init__(self, function: Separable, losses: Indices, bounds: Indices) -> None:
        self._function, self.losses, self.bounds = function, losses, bounds

    def together(self, z: Vector) -> Vector:
        """The z in which each bound's multiplier is spread over the losses of its group."""
        z = z.copy()
        z[self.losses] += z[self.bounds] / np.bincount(self.bounds)[self.bounds]
        z[self.bounds] = 0
        return z

    @np.errstate(all="ignore")  # the slope at an infinite bound is not used
    def apart(self, z: Vector) -> Vector:
        """The z with the same sums, in which no loss has more than its slope at the bound.

        A sum that is not feasible loses the part that would point to an infinite bound.
        """
        function, z = self._function, z.astype(float)
        of_losses, (low, high) = function.subset(self.losses), function.domain
        ends = Ranges(low[self.bounds], high[self.bounds])
        slopes = z[self.losses]
        if of_losses.finite:  # an exact fit is a box, which has no slope to clip to
            slopes_at_ends = (np.where(np.isinf(end), end, of_losses.gradient(end)) for end in ends)
            slopes = slopes.clip(*slopes_at_ends)
        slopes = of_losses.feasible_dual(slopes)
        rest = Box.between(*ends).feasible_dual(z[self.losses] - slopes)
        np.add.at(z, self.bounds, rest)
        z[self.losses] = slopes
        return z

    def best_split(self, z: Vector, radius: Vector) -> Enclosure:
        """For any feasible dual within z ± radius, an enclosure of one with the same sums.

        Its losses have the slopes of `apart`, and its bounds take the rest, with all the rounding.
        A group stays as it is unless that rest is certain to have a sign that its bound allows.
        """
        split, count = self.apart(self.together(z)), len(z)

        def by_bound(values: Vector) -> Vector:
            """At each bound, the total of the values of its losses, and 0 at other entries."""
            return np.bincount(self.bounds, values[self.losses], count).astype(float)

        rest = z + by_bound(z - split)
        # The rest takes on the radii of its whole group, doubled to cover their own rounding. It is
        # also a rounded sum, with a term for each loss and a few more operations.
        roundings = by_bound(np.ones(count)) + 4
        term_sizes = np.abs(z) + by_bound(np.abs(z) + np.abs(split))
        error = 2 * (radius + by_bound(radius)) + roundings * EPS * term_sizes
        is_safe = (np.abs(rest) > error) & (self._function.feasible_dual(rest) == rest)
        losses, bounds = self.losses[is_safe[self.bounds]], self.bounds[is_safe[self.bounds]]
        z, radius = z.copy(), radius.copy()
        z[losses], radius[losses] = split[losses], 0.0
        z[bounds], radius[bounds] = rest[bounds], error[bounds]
        return Enclosure(z, radius)

    def joined_parts(self, function: Function, dtype: DTypeLike) -> list[Any]:
        """The parts of the function, or a tightened copy, with each bound moved to its losses."""
        low, high = (end.astype(dtype) for end in function.domain)
        low[self.losses] = np.maximum(low[self.losses], low[self.bounds])
        high[self.losses] = np.minimum(high[self.losses], high[self.bounds])
        low[self.bounds], high[self.bounds] = -np.inf, np.inf
        # A margin of −∞ takes a box's own ends away, since the intervals now stand for them.
        return [
            Restricted(part.tightened(-math.inf), Ranges(low[own], high[own]))
            for part, own in function.parts
        ]
