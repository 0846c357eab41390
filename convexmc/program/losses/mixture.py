"""Losses that differ from one observation to the next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Vector
from convexmc.program.losses.base import Ends, Loss, Subset


class Mixture(Loss):
    """Observation t has the loss `losses[index[t]]`. Methods take one entry for each observation.

    Equal losses are joined, so that a method makes one pass for each of the distinct `kinds`.
    """

    def __init__(self, losses: Sequence[Loss], index: ArrayLike) -> None:
        self.kinds = [loss for k, loss in enumerate(losses) if loss not in losses[:k]]
        self._index: Any = np.array([self.kinds.index(loss) for loss in losses])[np.asarray(index)]
        self.curvature = max(kind.curvature for kind in self.kinds)
        for flag in "takes_labels", "symmetric", "shift_invariant":
            setattr(self, flag, all(getattr(kind, flag) for kind in self.kinds))

    @property
    def estimates(self) -> bool:
        return all(kind.estimates for kind in self.kinds)

    @cached_property
    def parts(self) -> list[tuple[Loss, Subset]]:
        found = (np.flatnonzero(self._index == k) for k in range(len(self.kinds)))
        return [(kind, t) for kind, t in zip(self.kinds, found, strict=True) if t.size]

    def subset(self, which: Subset) -> Loss:
        used, index = np.unique(self._index[which], return_inverse=True)
        kinds = [self.kinds[k] for k in used] or self.kinds[:1]
        return Mixture(kinds, index) if len(kinds) > 1 else kinds[0]

    def value(self, x: Vector, y: Vector) -> Vector:
        return self._each("value", x, y)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return self._each("derivative", x, y)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return self._each("prox", x, y, step)

    def slopes(self, y: Vector) -> Ends:
        return self._ends("slopes", y)

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return self._each("conjugate", z, y)

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return self._ends("zeros", y)

    def rounding(self, y: Vector) -> Vector:
        return self._each("rounding", y)

    def targets(self, y: Vector) -> Vector:
        return self._each("targets", y)

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        stacked = cp.hstack([kind.expression(cp, x[t], y[t]) for kind, t in self.parts])
        stacked_order = np.argsort(self._index, kind="stable")  # the observation in each place
        return stacked[np.argsort(stacked_order)]

    def rescaled(self, unit: float) -> tuple[Loss, float] | None:
        """The kinds in another unit, if that changes them all by the same factor."""
        pairs = [pair for kind in self.kinds if (pair := kind.rescaled(unit))]
        if len(pairs) < len(self.kinds) or len({factor for _, factor in pairs}) > 1:
            return None
        return Mixture([kind for kind, _ in pairs], self._index), pairs[0][1]

    def validate(self, y: Vector) -> None:
        for kind, t in self.parts:
            kind.validate(y[t])

    def _each(self, method: str, *vectors: Vector) -> Vector:
        """The results of each kind's method on its own observations, as one vector."""
        parts, result = self.parts, np.empty(len(self._index), np.result_type(*vectors))
        for kind, t in parts:
            result[t] = getattr(kind, method)(*(vector[t] for vector in vectors))
        return result

    def _ends(self, method: str, y: Vector) -> tuple[Vector, Vector]:
        """`_each`, for a method that gives the two ends of an interval."""
        low, high = np.empty((2, len(self._index)))
        for kind, t in self.parts:
            low[t], high[t] = getattr(kind, method)(y[t])
        return low, high
