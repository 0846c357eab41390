"""A fit that is infinite outside the bounds on the entries."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from convexmc.linalg.arrays import Indices, Vector
from convexmc.linalg.errors import InfeasibleError
from convexmc.problem.best_fit import BestFit
from convexmc.problem.box import Limits
from convexmc.problem.fit import ExactFit, Fit
from convexmc.problem.rounding import SUM_ERROR


def bounded(free: Fit, limits: Limits) -> Fit:
    """The sum of `free` and the indicator of low ≤ x ≤ high."""
    return (_BoundedExactFit if free.exact else _BoundedFit)(free, limits)


class _Bounded(Fit):
    """In one dimension, the best point of an interval is the nearest to the best of the line."""

    def __init__(self, free: Fit, limits: Limits) -> None:
        super().__init__(free.data, free.loss, free.cells)
        self._free, (self._low, self._high), self.curvature = free, limits, math.inf

    @property
    def unbounded(self) -> Fit:
        return self._free

    @cached_property
    def best(self) -> BestFit:
        free = self._free.best
        return replace(free, low=self._clipped(free.low), high=self._clipped(free.high))

    @property
    def imperfect(self) -> Indices:
        return np.append(self._free.imperfect, np.flatnonzero(self._moved))

    @property
    def _moved(self) -> Vector:
        """How far the bounds keep each entry from the loss's own best."""
        best = self.best.nearest(np.zeros(len(self.data)))
        return np.abs(self._free.best.nearest(best) - best)

    def prox(self, x: Vector, step: Vector) -> Vector:
        return self._clipped(super().prox(x, step))

    def repaired(self, x: Vector, budget: float) -> Vector:
        return self._clipped(super().repaired(self._clipped(x), budget))

    def require(self, budget: float) -> None:
        self._free.require(budget)
        best, moved = self.best.nearest(np.zeros(len(self.data))), self._moved
        if moved.any() and (self.exact or self._out_of_reach(budget)):
            raise InfeasibleError(
                "{bounds} keep cells such as {} from their values, so the loss of every matrix is "
                "{:.12g} or more, above {budget:{:g}}; raise the budget, or widen the bounds",
                *(self.data.cell_name(int(moved.argmax())), self.total_loss(best), budget),
            )

    def _clipped(self, x: Vector) -> Vector:
        return np.minimum(np.maximum(x, self._low), self._high).astype(x.dtype, copy=False)


class _BoundedExactFit(_Bounded, ExactFit):
    """The indicator of the entries that have no loss and are within the bounds."""

    @cached_property
    def _is_consistent(self) -> bool:
        t = np.flatnonzero(self._zero_error)
        zeros, error = self.best.low[t], self._zero_error[t]
        inside = (self._low[t] <= zeros - error) & (zeros + error <= self._high[t])
        return super()._is_consistent and bool(inside.all())


class _BoundedFit(_Bounded):
    """Any split of z into a slope of the loss and a multiplier of a bound gives a bound on c(z)."""

    def feasible_dual(self, z: Vector) -> Vector:
        bounded = np.isfinite(np.where(z > 0, self._high, self._low))
        return np.where(bounded, z, self._free.feasible_dual(z))

    def conjugates(self, z: Vector) -> Vector:
        slope, end = self._split(z)
        return self._free.conjugates(slope) + (z - slope) * end

    def conjugate(self, z: Vector) -> float:
        return float(self.conjugates(z).sum())

    def conjugate_bound(self, z: Vector) -> float:
        slope, end = self._split(z)
        error = SUM_ERROR * (np.abs(z) + np.abs(slope)) @ np.abs(end)
        return self._free.conjugate_bound(slope) + float(((z - slope) * end).sum() + error)

    def _split(self, z: Vector) -> tuple[Vector, Vector]:
        """The loss's part of z, and the bound that the rest presses on, or 0."""
        slope = self._free.feasible_dual(np.clip(z, *self._slopes))
        return slope, np.where(z == slope, 0.0, np.where(z > slope, self._high, self._low))

    @cached_property
    def _slopes(self) -> list[Vector]:
        """The loss's slope at each bound. Beyond that, the bound takes over."""
        return [
            np.where(finite := np.isfinite(end), self._free.gradient(np.where(finite, end, 0)), end)
            for end in (self._low, self._high)
        ]
