"""The total loss of the observations, as a function of their predictions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Vector, blocks
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.functions.base import Breakpoints, Ranges, Separable, mean_offset, worst_end
from convexmc.program.losses import Loss

_BLOCK = 2**14  # entries at a time, so that a chain of NumPy operations stays in cache

#: This stands for an infinite entry. A loss that falls as exp(−|x|) has underflowed to 0 here.
FAR = 750.0
#: The halvings with which a minimiser is found, of an interval whose ends are targets or ±FAR.
BISECTIONS = 80


class Fit(Separable):
    """The total loss f(x) = Σ_t w_t·ℓ(x_t, y_t) of the values y, which have the weights w."""

    def __init__(self, loss: Loss, y: Vector, w: Vector) -> None:
        self.loss, self.y, self.w, self.curvature = loss, y, w, loss.curvature
        self.targets = loss.targets(y)
        # The loss may differ between observations, so each block of entries has its own.
        self._losses = [loss.subset(slice(t, t + _BLOCK)) for t in range(0, len(y), _BLOCK)]

    def value(self, x: Vector) -> float:
        if len(x) <= _BLOCK:  # a small problem's time goes on calls
            return float((self.w * self.loss.value(x, self.y)).sum())
        return self._sum(lambda loss, y, w, x: w * loss.value(x, y), x)

    def gradient(self, x: Vector) -> Vector:
        return self.w * self.loss.derivative(x, self.y)

    def prox(self, x: Vector, step: Vector) -> Vector:
        return self.loss.prox(x, self.y, step * self.w)

    def feasible_dual(self, z: Vector) -> Vector:
        feasible = np.empty_like(z)
        for loss, y, w, piece, out in self._blocks(z, feasible):
            low, high = loss.slopes(y)
            with np.errstate(invalid="ignore"):  # a weight of 0 times an infinite slope
                out[:] = np.where(w > 0, np.minimum(np.maximum(piece, w * low), w * high), 0.0)
        return feasible

    def conjugates(self, z: Vector) -> Vector:
        return np.concatenate([_conjugates(*block) for block in self._blocks(z)])

    def conjugate(self, z: Vector) -> float:
        return self._sum(_conjugates, z)

    def value_bound(self, x: Vector, error: Vector) -> float:
        """Each term is convex, so it is largest at an end of its interval."""

        def largest(loss: Loss, y: Vector, w: Vector, x: Vector, error: Vector) -> Vector:
            error = error + loss.rounding(y)
            return w * np.maximum(loss.value(x + error, y), loss.value(x - error, y))

        if self.zero_is_perfect and not (x.any() or error.any()):
            return 0.0
        return self._sum(largest, x, error) * (1 + SUM_ERROR)

    def least_value_bound(self, x: Vector, error: Vector) -> float:
        """Each term is convex, so it is above its tangent."""

        def least(loss: Loss, y: Vector, w: Vector, x: Vector, error: Vector) -> Vector:
            drop = np.abs(loss.derivative(x, y)) * (error + loss.rounding(y))
            return w * np.maximum(loss.value(x, y) * (1 - SUM_ERROR) - drop, 0)

        return self._sum(least, x, error) * (1 - SUM_ERROR)

    def conjugate_bound(self, z: Vector, radius: Vector) -> float:
        """Dividing z_t by w_t, or rounding it, changes a term by about ε·|z_t|·|target|."""
        if radius.any():
            z = worst_end(self, z, radius)
        sums = []
        for loss, y, w, piece in self._blocks(z):
            terms, target_sizes = _conjugates(loss, y, w, piece), np.abs(loss.targets(y))
            rounding = SUM_ERROR * np.abs(terms).sum()
            rounding += np.abs(piece) @ (SUM_ERROR * target_sizes + loss.rounding(y))
            underflow = UNDERFLOW * ((1 + w) @ (1 + target_sizes))
            sums.append(terms.sum() + rounding + underflow)
        return float(np.add.reduce(sums))

    def exact_value(self, x: Vector) -> Fraction | None:
        """Equal terms are counted and not summed, and terms that are surely 0 are skipped."""
        total = Fraction(0)
        is_zero = (self.zeros.nearest(x) == x) & (self.rounding == 0)
        for loss, t in self.loss.parts:
            terms = np.column_stack([x[t], self.y[t], self.w[t]])[~is_zero[t]]
            for (entry, y, w), count in Counter(map(tuple, terms.tolist())).items():
                if (value := loss.exact_value(Fraction(entry), Fraction(y))) is None:
                    return None
                total += count * Fraction(w) * value
        return total

    def expression(self, cp: Any, x: Any) -> tuple[Any, list[Any]]:
        for loss, t in self.loss.parts:
            loss.check_expression(cp, self.y[t])
        counted = np.flatnonzero(self.w)
        terms = self.loss.subset(counted).expression(cp, x[counted], self.y[counted])
        return self.w[counted] @ terms, []

    def subset(self, which: Indices) -> Fit:
        return Fit(self.loss.subset(which), self.y[which], self.w[which])

    def shifted(self, shift: Vector) -> Fit | None:
        return Fit(self.loss, self.y - shift, self.w) if self.loss.shift_invariant else None

    def times(self, factor: float) -> Fit:
        return Fit(self.loss, self.y, self.w * factor)

    def rescaled(self, unit: float) -> tuple[Fit, float] | None:
        if (found := self.loss.rescaled(unit)) is None:
            return None
        loss, factor = found
        return Fit(loss, self.y / unit, self.w), factor

    def astype(self, dtype: DTypeLike) -> Fit:
        return Fit(self.loss, self.y.astype(dtype, copy=False), self.w.astype(dtype, copy=False))

    def breakpoints(self, x: Vector) -> Breakpoints:
        """Only a piecewise linear loss has a breakpoint, which is the finite end of its zeros."""
        position, (start, end) = np.full(len(self), math.inf), self.zeros
        for loss, t in self.loss.parts:
            if loss.piecewise_linear:
                position[t] = np.where(np.isfinite(start), start, end)[t]
        return Breakpoints(position, self.slopes, np.full(len(self), math.inf))

    def curvatures(self, low: Vector, high: Vector) -> Ranges:
        least, most = np.zeros((2, len(self)))
        for loss, t in self.loss.parts:
            if not loss.piecewise_linear:
                least[t], most[t] = loss.curvatures(low[t], high[t], self.y[t])
        return Ranges(self.w * least, self.w * most)

    @property
    def weights(self) -> Vector:
        return self.w

    @cached_property
    def zeros(self) -> Ranges:
        start, end = self.loss.zeros(self.y)
        return Ranges(np.where(self.w > 0, start, -np.inf), np.where(self.w > 0, end, np.inf))

    @property
    def rounding(self) -> Vector:
        return np.broadcast_to(self.loss.rounding(self.y), len(self))

    @property
    def centre(self) -> Vector:
        """The mean of the targets that have the same loss. Labels have no offset."""
        return self.by_loss(lambda loss, y, w: 0.0 if loss.takes_labels else mean_offset(y, w))

    @property
    def unverified(self) -> str:
        return next((loss.name for loss, _ in self.loss.parts if not loss.shipped), "")

    @cached_property
    def zero_is_perfect(self) -> bool:
        """Whether f(0) is truly 0, and not by underflow."""
        slopes = self._sum(lambda loss, y, w: np.abs(loss.derivative(0 * y, y))[w > 0])
        return not slopes and not self.value(np.zeros(len(self)))

    def stays_above(self, best: Vector, budget: float) -> bool:
        """Whether f is certainly above the budget, given the minimisers that bisection found.

        The true minimisers are within the last bracket of `best`, but for a few roundings.
        """
        start, end = self.zeros
        unattained = np.isposinf(start) | np.isneginf(end)
        last_bracket = 2 * np.abs(np.where(unattained, FAR, self.targets)).max() / 2**BISECTIONS
        return self.least_value_bound(best, 4 * EPS * np.abs(best) + last_bracket) > budget

    def by_loss(self, level: Callable[[Loss, Vector, Vector], Vector | float]) -> Vector:
        """For each entry, level(loss, targets, weights) of the entries that share its loss."""
        levels = np.zeros(len(self))
        for loss, t in self.loss.parts:
            if self.w[t].any():
                levels[t] = level(loss, self.targets[t], self.w[t])
        return levels

    def _blocks(self, *vectors: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
        """Each block's loss, followed by its piece of y, of w and of each vector."""
        pieces = blocks(self.y, self.w, *vectors, size=_BLOCK)
        return ((loss, *own) for loss, own in zip(self._losses, pieces, strict=True))

    def _sum(self, terms: Callable[..., Vector], *vectors: NDArray[Any]) -> float:
        return float(np.add.reduce([terms(*block).sum() for block in self._blocks(*vectors)]))


def _conjugates(loss: Loss, y: Vector, w: Vector, z: Vector) -> Vector:
    """The conjugate of w·ℓ is w·ℓ*(z/w). Clipping takes back the rounding of that quotient."""
    low, high = loss.slopes(y)
    return w * loss.conjugate(np.minimum(np.maximum(z / np.where(w > 0, w, 1), low), high), y)
