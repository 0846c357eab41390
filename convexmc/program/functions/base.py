"""What a function is: a convex f of a program's entries x, which is never negative.

The conjugate of f is f*(z) = sup over x of ⟨z, x⟩ − f(x). The domain of a function is where it is
finite, and that of f* is the set of the subgradients of f. Solvers use the plain methods. Proofs
use those that end in `_bound`, which allow for rounding. A breakpoint is an x where f has no
derivative, such as the 0 of |x|, or an end of the domain.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from convexmc.linalg.arrays import Indices, Vector
from convexmc.linalg.rounding import SUM_ERROR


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
    #: The second derivative in entry t is at most curvature·weights[t]. It is inf at a breakpoint.
    curvature: float
    #: How far rounding may leave the result of `feasible_dual` from the domain of f*, in any entry.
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
        """An upper bound on f* at the points of its domain within z ± radius.

        It must also allow for z itself being rounded once, since a form may have scaled it.
        """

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
    """Near some entries, each term of a function is smooth, or linear beside one breakpoint."""

    #: Where the breakpoint is, or infinity if the term is smooth.
    position: Vector
    #: The least and the largest slope, which are the slopes on the two sides of a breakpoint.
    slopes: Ranges
    #: Where a second breakpoint is, further from the entries, or infinity if there is none.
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

    def stretched(self, scales: Vector) -> Self:
        """The function x ↦ f(x/scales). Only an entry of a box may have a scale other than 1."""
        return self

    def collapsed(self, width: float) -> Self:
        """The function in which each interval of the domain that is this thin is its midpoint."""
        return self

    @abstractmethod
    def breakpoints(self, x: Vector) -> Breakpoints:
        """The shape of each term near x."""

    @abstractmethod
    def curvatures(self, low: Vector, high: Vector) -> Ranges:
        """The range of each term's second derivative from low to high, but for breakpoints."""

    @property
    @abstractmethod
    def zeros(self) -> Ranges:
        """The interval on which each term is 0. Both ends are infinite if it only tends to 0."""

    @property
    @abstractmethod
    def rounding(self) -> Vector:
        """An error in each entry x_t that stands for the rounding in the formulas of its term.

        A proof widens x by it. For example, it covers the rounding of log y in the Poisson loss.
        """

    @property
    def unverified(self) -> str:
        """The name of any loss of the user's own, whose `curvatures` no test has verified."""
        return ""

    @cached_property
    def slopes(self) -> Ranges:
        """The domain of each term's conjugate, which is the range of its subgradients."""
        return Ranges(*(self.feasible_dual(np.full(len(self), end)) for end in (-np.inf, np.inf)))


def worst_end(function: Separable, z: Vector, radius: Vector) -> Vector:
    """The point of z ± radius with the largest conjugate. Each term is convex, so it is an end."""
    below, above = function.feasible_dual(z - radius), function.feasible_dual(z + radius)
    return np.where(function.conjugates(below) > function.conjugates(above), below, above)


def mean_offset(y: Vector, w: Vector) -> float:
    """The weighted mean of y. It is 0 if y is constant, since then the constant is the signal."""
    counted = y[w > 0]
    return float(w @ y / w.sum()) if np.ptp(counted) > SUM_ERROR * np.abs(counted).max() else 0.0
