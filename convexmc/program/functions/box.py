"""The indicator function of a box, which states an exact fit and bounds as part of f."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from convexmc.linalg.arrays import UNDERFLOW, Indices, Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.functions.base import Breakpoints, Ranges, Separable, mean_offset, worst_end


@dataclass(eq=False)
class Box(Separable):
    """The indicator of low ≤ x ≤ high, which is 0 there and infinite elsewhere.

    An exact fit is a box of width 0, and bounds on the prediction are a box on more entries. The
    conjugate is the largest ⟨z, x⟩ over the box, so a z may not point towards an infinite end.
    """

    low: Vector
    high: Vector
    targets: Vector
    #: How much each target should count in a first guess.
    guess_weights: Vector
    #: The true ends are within this of `low` and `high`, as log y is of its rounded value.
    end_error: Vector
    curvature, finite = math.inf, False

    @classmethod
    def between(cls, low: Vector, high: Vector) -> Box:
        """The box with exactly these ends, which says nothing about the size of x."""
        zeros = np.zeros(len(low))
        return cls(low, high, zeros, zeros, zeros)

    def value(self, x: Vector) -> float:
        """0, since x is taken to be in the domain. Only `value_bound` checks that."""
        return 0.0

    def gradient(self, x: Vector) -> Vector:
        return np.zeros_like(x)

    def prox(self, x: Vector, step: Vector) -> Vector:
        return self.domain.nearest(x).astype(x.dtype, copy=False)

    def feasible_dual(self, z: Vector) -> Vector:
        return np.where(np.isfinite(self._end_towards(z)), z, 0.0)

    def conjugates(self, z: Vector) -> Vector:
        return z * np.where(z == 0, 0.0, self._end_towards(z))

    def conjugate(self, z: Vector) -> float:
        return float(self.conjugates(z).sum())

    def value_bound(self, x: Vector, error: Vector) -> float:
        return 0.0 if ((self.low <= x - error) & (x + error <= self.high)).all() else math.inf

    def conjugate_bound(self, z: Vector, radius: Vector) -> float:
        """The allowances are for the sum, for the error in the ends, and for underflow.

        A z that underflowed when it was scaled has moved towards 0. That raises a term only if the
        term is negative, and then the end that z points to is the one that is nearest to 0.
        """
        terms = self.conjugates(worst_end(self, z, radius))
        rounding = SUM_ERROR * np.abs(terms).sum() + 2 * (np.abs(z) + radius) @ self.end_error
        underflow = UNDERFLOW * (1 + np.abs(self.domain.nearest(np.zeros(1))).sum())
        return float(terms.sum() + rounding + underflow)

    def exact_value(self, x: Vector) -> Fraction | None:
        return None if self.value_bound(x, self.end_error) else Fraction(0)

    def expression(self, cp: Any, x: Any) -> tuple[Any, list[Any]]:
        equal = self.low == self.high
        pinned = np.flatnonzero(equal)
        below, above = (np.flatnonzero(~equal & np.isfinite(end)) for end in self.domain)
        constraints = [x[pinned] == self.low[pinned]] if pinned.size else []
        constraints += [x[below] >= self.low[below]] if below.size else []
        constraints += [x[above] <= self.high[above]] if above.size else []
        return 0.0, constraints

    def subset(self, which: Indices) -> Box:
        vectors = self.low, self.high, self.targets, self.guess_weights, self.end_error
        return Box(*(vector[which] for vector in vectors))

    def shifted(self, shift: Vector) -> Box:
        targets = self.targets - shift * (self.guess_weights > 0)
        return replace(self, low=self.low - shift, high=self.high - shift, targets=targets)

    def times(self, factor: float) -> Box:
        return self

    def rescaled(self, unit: float) -> tuple[Box, float]:
        """No factor changes an indicator. With `unit` for the factor, z keeps its size."""
        ends = self.low / unit, self.high / unit
        return Box(*ends, self.targets / unit, self.guess_weights, self.end_error / unit), unit

    def stretched(self, scales: Vector) -> Box:
        vectors = "low", "high", "targets", "end_error"
        return replace(self, **{name: scales * getattr(self, name) for name in vectors})

    def collapsed(self, width: float) -> Box:
        thin = np.flatnonzero(self.high - self.low <= width)
        low, high = self.low.copy(), self.high.copy()
        low[thin] = high[thin] = (low[thin] + high[thin]) / 2
        return replace(self, low=low, high=high)

    def astype(self, dtype: DTypeLike) -> Box:
        return replace(self, low=self.low.astype(dtype), high=self.high.astype(dtype))

    def tightened(self, margin: float) -> Box:
        """Each interval keeps at least half of its width."""
        margins = np.minimum(margin, (self.high - self.low) / 4)
        return replace(self, low=self.low + margins, high=self.high - margins)

    def breakpoints(self, x: Vector) -> Breakpoints:
        """The breakpoint is the end that is nearer to x, and the slope beyond it is infinite."""
        nearer, further = np.where(x - self.low <= self.high - x, self.domain, self.domain[::-1])
        limited = np.isfinite(nearer)
        below = np.where(limited & (nearer == self.low), -math.inf, 0.0)
        above = np.where(limited & (nearer == self.high), math.inf, 0.0)
        second = np.where(nearer == further, np.inf, further)
        return Breakpoints(nearer, Ranges(below, above), second)

    def curvatures(self, low: Vector, high: Vector) -> Ranges:
        return Ranges(np.zeros(len(self)), np.zeros(len(self)))

    @property
    def weights(self) -> Vector:
        return self.guess_weights

    @cached_property
    def domain(self) -> Ranges:
        return Ranges(self.low, self.high)

    @property
    def zeros(self) -> Ranges:
        return self.domain

    @property
    def rounding(self) -> Vector:
        return self.end_error

    @property
    def centre(self) -> float:
        """The mean of the entries that are pinned."""
        pinned = self.guess_weights * (self.low == self.high)
        return mean_offset(self.targets, pinned) if pinned.any() else 0.0

    def _end_towards(self, z: Vector) -> Vector:
        """The x of the box with the largest ⟨z, x⟩."""
        return np.where(z > 0, self.high, self.low)
