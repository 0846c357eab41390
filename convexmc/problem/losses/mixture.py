"""Losses that differ from one observation, or one column, to the next."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Vector
from convexmc.problem.losses.base import Interval, Loss, Subset
from convexmc.problem.observations import Observations


class Mixture(Loss):
    """Observation t has the loss `losses[index[t]]`. Methods take one entry for each observation.

    One of `losses` may itself be a mixture, for just those observations that have it, in order.
    Equal losses are joined, so that a method makes one pass for each of the distinct `kinds`.
    """

    def __init__(self, losses: Sequence[Loss], index: ArrayLike) -> None:
        self.kinds: list[Loss] = []
        index = np.asarray(index)
        self._index: Any = np.array([self._number(loss) for loss in losses])[index]
        for k, loss in enumerate(losses):
            if isinstance(loss, Mixture):
                numbers = np.array([self._number(kind) for kind in loss.kinds])
                self._index[index == k] = numbers[loss._index]
        self.curvature = max(kind.curvature for kind in self.kinds)
        for flag in "takes_labels", "symmetric", "shift_invariant":
            setattr(self, flag, all(getattr(kind, flag) for kind in self.kinds))

    def _number(self, loss: Loss) -> int:
        """The place of a plain loss in `kinds`, which gain it if it is new."""
        if isinstance(loss, Mixture):
            return -1
        if loss not in self.kinds:
            self.kinds.append(loss)
        return self.kinds.index(loss)

    @property
    def estimates(self) -> bool:
        return all(kind.estimates for kind in self.kinds)

    @cached_property
    def parts(self) -> list[tuple[Loss, Subset]]:
        found = (np.flatnonzero(self._index == k) for k in range(len(self.kinds)))
        return [(kind, t) for kind, t in zip(self.kinds, found, strict=True) if t.size]

    def bound(self, data: Observations) -> Loss:
        if len(data) != len(self._index):
            raise ValueError(f"the loss is for {len(self._index)} observations, not {len(data)}")
        return self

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

    def slopes(self, y: Vector) -> Interval:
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
        return stacked[np.argsort(np.argsort(self._index, kind="stable"))]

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
        parts, result = self.parts, np.empty(len(self._index), np.result_type(*vectors))
        for kind, t in parts:
            result[t] = getattr(kind, method)(*(vector[t] for vector in vectors))
        return result

    def _ends(self, method: str, y: Vector) -> tuple[Vector, Vector]:
        low, high = np.empty((2, len(self._index)))
        for kind, t in self.parts:
            low[t], high[t] = getattr(kind, method)(y[t])
        return low, high


class ByColumn(Mixture):
    """A loss for each column, for a table that mixes real values, labels and counts."""

    def __init__(self, losses: Iterable[Loss]) -> None:
        self.losses = tuple(losses) if isinstance(losses, Iterable) else ()
        for given in self.losses or [losses]:
            if not isinstance(given, Loss) or isinstance(given, Mixture) or not self.losses:
                raise ValueError(
                    "ByColumn needs a list with a loss for each column, such as "
                    f"[Squared(), Logistic()], got {given!r:.60}"
                )
        super().__init__(self.losses, np.arange(len(self.losses)))

    def __repr__(self) -> str:
        return f"ByColumn({reprlib.repr(list(self.losses))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByColumn) and self.losses == other.losses

    def __hash__(self) -> int:
        return hash(self.losses)

    @property
    def parts(self) -> list[tuple[Loss, Subset]]:
        raise ValueError(
            "ByColumn needs the column of each value, so it works only as the loss of a problem"
        )

    def bound(self, data: Observations) -> Loss:
        if len(self.losses) != data.shape[1]:
            raise ValueError(
                f"ByColumn has {len(self.losses)} losses, but the data have {data.shape[1]} "
                "columns; give one for each"
            )
        ends = np.bincount(data.cols).cumsum()[:-1]
        for j, y in enumerate(np.split(data.values[np.argsort(data.cols, kind="stable")], ends)):
            try:
                if y.size:
                    self.losses[j].validate(y)
            except ValueError as error:
                name = data.col_labels[j] if data.col_labels else j
                raise ValueError(f"in column {name!r}, {error}") from None
        return self.subset(data.cols)
