"""The convex functions f of a program's entries x. None is ever negative.

The conjugate of f is f*(z) = sup over x of ⟨z, x⟩ − f(x). The domain of a function is where it is
finite, and that of f* is the set of the subgradients of f. Solvers use the plain methods. Proofs
use those that end in `_bound`, which allow for rounding.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Vector, blocks
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.losses import Loss

_BLOCK = 2**14  # entries at a time, so that a chain of NumPy operations stays in cache

#: The halvings of an interval between targets with which a minimiser is found.
BISECTIONS = 80


class Ranges(NamedTuple):
    """An interval for each entry."""

    low: Vector
    high: Vector

    def nearest(self, x: Vector) -> Vector:
        """The projection of x onto the intervals."""
        return np.minimum(np.maximum(x, self.low), self.high)


class Function(ABC):
    """A convex function of a vector. A subclass that is not `Separable` must be smooth and finite.

    It sets `targets` and `curvature`, and defines the abstract methods.
    """

    #: Entries at which f is small. Solvers take the size of x from them.
    targets: Vector
    #: The second derivative in entry t is at most curvature·weights[t]. It is infinite at a kink.
    curvature: float
    #: Some point of the domain of f* is within this, in every entry, of what `feasible_dual` gives.
    dual_radius = 0.0
    #: Whether f is finite everywhere.
    finite = True

    def __len__(self) -> int:
        return len(self.targets)

    @abstractmethod
    def value(self, x: Vector) -> float:
        """f(x), for an x in the domain."""

    @abstractmethod
    def gradient(self, x: Vector) -> Vector:
        """A subgradient of f, for an x in the domain."""

    @abstractmethod
    def feasible_dual(self, z: Vector) -> Vector:
        """A point near z in the domain of f*."""

    @abstractmethod
    def value_bound(self, x: Vector, error: Vector) -> float:
        """An upper bound on f within x ± error."""

    @abstractmethod
    def conjugate_bound(self, z: Vector, radius: Vector) -> float:
        """An upper bound on f* at the points of its domain within z ± radius, or a rounding more."""

    @abstractmethod
    def expression(self, cp: Any, x: Any) -> tuple[Any, list[Any]]:
        """f(x) and the constraints of its domain, for an expression x of the module cvxpy, `cp`."""

    def least_value_bound(self, x: Vector, error: Vector) -> float:
        """A lower bound on f within x ± error. No function is below 0."""
        return 0.0

    def conjugate(self, z: Vector) -> float:
        """f*(z), for a z in its domain."""
        return self.conjugate_bound(z, np.zeros(len(z)))

    @property
    def weights(self) -> Vector:
        """How much each entry counts."""
        return np.ones(len(self))

    @property
    def centre(self) -> Vector | float:
        """The offset of the targets, which says nothing about how large the residuals are."""
        return 0.0

    @property
    def parts(self) -> list[tuple[Any, slice]]:
        """The functions that this one is the sum of, each with the entries that it takes."""
        return [(self, slice(0, len(self)))]

    @cached_property
    def domain(self) -> Ranges:
        """The intervals on which f is finite."""
        return Ranges(*(np.broadcast_to(end, len(self)) for end in (-math.inf, math.inf)))

    def exact_value(self, x: Vector) -> Fraction | None:
        """f(x) with no rounding, if it is known to be rational."""
        return None

    def rescaled(self, unit: float) -> tuple[Self, float] | None:
        """The function g and the factor c with f(unit·x) = c·g(x), if g is of the same kind."""
        return None

    def astype(self, dtype: DTypeLike) -> Self:
        """The same function, for solvers whose entries are of this type."""
        return self

    def tightened(self, margin: float) -> Self:
        """The function whose domain is narrower by a margin at each end, where it has the room."""
        return self


class Breakpoints(NamedTuple):
    """Near some entries, each term of a separable function is smooth, or linear beside one kink."""

    #: Where the kink is, or infinity if the term is smooth.
    position: Vector
    #: The least and the largest slope, which beside a kink are the slopes on its two sides.
    slopes: Ranges
    #: Where a second kink is, further from the entries, or infinity if there is none.
    second: Vector


class Separable(Function):
    """A sum of functions of one entry each, f(x) = Σ_t f_t(x_t)."""

    @abstractmethod
    def prox(self, x: Vector, step: Vector) -> Vector:
        """The u that minimises f(u) + Σ_t (u_t − x_t)²/(2·step_t)."""

    @abstractmethod
    def conjugates(self, z: Vector) -> Vector:
        """The terms f_t*(z_t)."""

    @abstractmethod
    def subset(self, which: Indices) -> Separable:
        """The sum of some of the terms, in the given order."""

    @abstractmethod
    def shifted(self, shift: Vector) -> Self | None:
        """The function x ↦ f(x + shift), if it is of the same kind."""

    @abstractmethod
    def times(self, factor: float) -> Self:
        """The function factor·f, for a positive factor."""

    @abstractmethod
    def breakpoints(self, x: Vector) -> Breakpoints:
        """The shape of each term near x."""

    @abstractmethod
    def curvatures(self, low: Vector, high: Vector) -> Ranges:
        """The least and the largest second derivative of each term from low to high, off kinks."""

    @property
    @abstractmethod
    def zeros(self) -> Ranges:
        """The interval on which each term is 0. Both ends are infinite if it only tends to 0."""

    @property
    @abstractmethod
    def rounding(self) -> Vector:
        """A move in each entry that changes its term by more than rounding changes the formulas."""

    @property
    def unverified(self) -> str:
        """The name of any loss of the user's own, whose `curvatures` no test has verified."""
        return ""

    @cached_property
    def slopes(self) -> Ranges:
        """The domain of each term's conjugate. It is 0 alone for a term that counts for nothing."""
        return Ranges(*(self.feasible_dual(np.full(len(self), end)) for end in (-np.inf, np.inf)))


class Fit(Separable):
    """The loss of the observations: f(x) = Σ_t w_t·ℓ(x_t, y_t)."""

    def __init__(self, loss: Loss, y: Vector, w: Vector) -> None:
        self.loss, self.y, self.w, self.curvature = loss, y, w, loss.curvature
        self.targets = loss.targets(y)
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
        """Dividing z_t by w_t, or rounding it, moves a term by about ε·|z_t·x_t|."""
        if radius.any():
            z = _worst_end(self, z, radius)
        sums = []
        for loss, y, w, piece in self._blocks(z):
            terms, x = _conjugates(loss, y, w, piece), np.abs(loss.targets(y))
            size = np.abs(terms).sum() + np.abs(piece) @ (x + loss.rounding(y) / SUM_ERROR)
            sums.append((terms.sum(), size, (1 + w) @ (1 + x)))
        total, size, underflows = (np.add.reduce(column) for column in zip(*sums, strict=True))
        return float(total + SUM_ERROR * size + UNDERFLOW * underflows)

    def exact_value(self, x: Vector) -> Fraction | None:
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
        t = np.flatnonzero(self.w)
        return self.w[t] @ self.loss.subset(t).expression(cp, x[t], self.y[t]), []

    def subset(self, which: Indices) -> Fit:
        return Fit(self.loss.subset(which), self.y[which], self.w[which])

    def shifted(self, shift: Vector) -> Fit | None:
        return Fit(self.loss, self.y - shift, self.w) if self.loss.shift_invariant else None

    def times(self, factor: float) -> Fit:
        return Fit(self.loss, self.y, self.w * factor)

    def rescaled(self, unit: float) -> tuple[Fit, float] | None:
        if (found := self.loss.rescaled(unit)) is None:
            return None
        return Fit(found[0], self.y / unit, self.w), found[1]

    def astype(self, dtype: DTypeLike) -> Fit:
        return Fit(self.loss, self.y.astype(dtype, copy=False), self.w.astype(dtype, copy=False))

    def breakpoints(self, x: Vector) -> Breakpoints:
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
        return self.by_loss(lambda loss, y, w: 0.0 if loss.takes_labels else _offset(y, w))

    @property
    def unverified(self) -> str:
        return next((loss.name for loss, _ in self.loss.parts if not loss.shipped), "")

    @cached_property
    def zero_is_perfect(self) -> bool:
        """Whether f(0) is truly 0, and not by underflow."""
        slopes = self._sum(lambda loss, y, w: np.abs(loss.derivative(0 * y, y))[w > 0])
        return not slopes and not self.value(np.zeros(len(self)))

    def stays_above(self, best: Vector, budget: float) -> bool:
        """Whether f is certainly above the budget, given the minimisers that bisection found."""
        last_bracket = 2 * np.abs(self.targets).max() / 2**BISECTIONS
        return self.least_value_bound(best, 4 * EPS * np.abs(best) + last_bracket) > budget

    def by_loss(self, level: Callable[[Loss, Vector, Vector], Vector | float]) -> Vector:
        """The results of level(loss, targets, weights), for the observations of each plain loss."""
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


@dataclass(eq=False)
class Box(Separable):
    """The indicator of low ≤ x ≤ high, which is 0 there and infinite elsewhere.

    An exact fit is a box of width 0, and bounds on the prediction are a box on more entries.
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
        return 0.0

    def gradient(self, x: Vector) -> Vector:
        return np.zeros_like(x)

    def prox(self, x: Vector, step: Vector) -> Vector:
        return self.domain.nearest(x).astype(x.dtype, copy=False)

    def feasible_dual(self, z: Vector) -> Vector:
        return np.where(np.isfinite(np.where(z > 0, self.high, self.low)), z, 0.0)

    def conjugates(self, z: Vector) -> Vector:
        return z * np.where(z == 0, 0.0, np.where(z > 0, self.high, self.low))

    def conjugate(self, z: Vector) -> float:
        return float(self.conjugates(z).sum())

    def value_bound(self, x: Vector, error: Vector) -> float:
        return 0.0 if ((self.low <= x - error) & (x + error <= self.high)).all() else math.inf

    def conjugate_bound(self, z: Vector, radius: Vector) -> float:
        terms = self.conjugates(_worst_end(self, z, radius))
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
        ends = self.low / unit, self.high / unit
        return Box(*ends, self.targets / unit, self.guess_weights, self.end_error / unit), unit

    def astype(self, dtype: DTypeLike) -> Box:
        return replace(self, low=self.low.astype(dtype), high=self.high.astype(dtype))

    def tightened(self, margin: float) -> Box:
        margins = np.minimum(margin, (self.high - self.low) / 4)
        return replace(self, low=self.low + margins, high=self.high - margins)

    def breakpoints(self, x: Vector) -> Breakpoints:
        """The kink is the end that is nearer to x, and the slope beyond it is infinite."""
        nearer, further = np.where(x - self.low <= self.high - x, self.domain, self.domain[::-1])
        limited = np.isfinite(nearer)
        below = np.where(limited & (nearer == self.low), -math.inf, 0.0)
        above = np.where(limited & (nearer == self.high), math.inf, 0.0)
        return Breakpoints(
            nearer, Ranges(below, above), np.where(nearer == further, np.inf, further)
        )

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
        return _offset(self.targets, pinned) if pinned.any() else 0.0


def _conjugates(loss: Loss, y: Vector, w: Vector, z: Vector) -> Vector:
    """The conjugate of w·ℓ is w·ℓ*(z/w). Clipping takes back the rounding of that quotient."""
    low, high = loss.slopes(y)
    return w * loss.conjugate(np.minimum(np.maximum(z / np.where(w > 0, w, 1), low), high), y)


def _worst_end(function: Separable, z: Vector, radius: Vector) -> Vector:
    """The point of z ± radius with the largest conjugate. Each term is convex, so it is an end."""
    below, above = function.feasible_dual(z - radius), function.feasible_dual(z + radius)
    return np.where(function.conjugates(below) > function.conjugates(above), below, above)


def _offset(y: Vector, w: Vector) -> float:
    """The weighted mean of y, or 0 if y is constant, and so is all signal."""
    counted = y[w > 0]
    return float(w @ y / w.sum()) if np.ptp(counted) > SUM_ERROR * np.abs(counted).max() else 0.0
