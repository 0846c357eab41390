"""Several functions as one: each takes its own run of the entries, and their values add up."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from convexmc.linalg.arrays import EPS, Indices, Vector
from convexmc.program.functions import Breakpoints, Function, Ranges, Separable


def summed(functions: Sequence[Function]) -> Any:
    """The sum of the functions, which is `Separable` if they all are."""
    parts = [part for function in functions for part, _ in function.parts if len(part)]
    if len(parts) == 1:
        return parts[0]
    return (SeparableSum if all(isinstance(part, Separable) for part in parts) else Sum)(parts)


class Sum(Function):
    """The function f(x) = Σ_b f_b(x_b), where the pieces x_b follow each other in x."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._functions = functions
        ends = [0, *accumulate(map(len, functions))]
        self._slices = [slice(start, end) for start, end in pairwise(ends)]
        self.targets = self._attribute("targets")
        self.curvature = max(function.curvature for function in functions)
        self.dual_radius = max(function.dual_radius for function in functions)
        self.finite = all(function.finite for function in functions)

    @property
    def parts(self) -> list[tuple[Any, slice]]:
        return list(zip(self._functions, self._slices, strict=True))

    def value(self, x: Vector) -> float:
        return sum(self._each("value", x))

    def gradient(self, x: Vector) -> Vector:
        return np.concatenate(self._each("gradient", x))

    def feasible_dual(self, z: Vector) -> Vector:
        return np.concatenate(self._each("feasible_dual", z))

    def conjugate(self, z: Vector) -> float:
        return sum(self._each("conjugate", z))

    def value_bound(self, x: Vector, error: Vector) -> float:
        return _sum_rounded_up(self._each("value_bound", x, error))

    def least_value_bound(self, x: Vector, error: Vector) -> float:
        return -_sum_rounded_up([-value for value in self._each("least_value_bound", x, error)])

    def conjugate_bound(self, z: Vector, radius: Vector) -> float:
        return _sum_rounded_up(self._each("conjugate_bound", z, radius))

    def exact_value(self, x: Vector) -> Fraction | None:
        values = self._each("exact_value", x)
        return None if None in values else sum(values, Fraction(0))

    def expression(self, cp: Any, x: Any) -> tuple[Any, list[Any]]:
        found = [function.expression(cp, x[own]) for function, own in self.parts]
        values, constraints = zip(*found, strict=True)
        return sum(values), [constraint for own in constraints for constraint in own]

    def astype(self, dtype: DTypeLike) -> Any:
        return summed([function.astype(dtype) for function in self._functions])

    def tightened(self, margin: float) -> Any:
        return summed([function.tightened(margin) for function in self._functions])

    @cached_property
    def weights(self) -> Vector:
        return self._attribute("weights")

    @property
    def centre(self) -> Vector:
        return self._attribute("centre")

    @cached_property
    def domain(self) -> Ranges:
        return _joined([function.domain for function in self._functions])

    def _each(self, method: str, *vectors: Vector) -> list[Any]:
        """The result of each function's method, on its own pieces of the vectors."""
        return [getattr(part, method)(*(v[own] for v in vectors)) for part, own in self.parts]

    def _attribute(self, name: str) -> Vector:
        """Each function's number, or numbers, of this name, as one for each entry."""
        return np.concatenate([np.broadcast_to(getattr(f, name), len(f)) for f in self._functions])


class SeparableSum(Sum, Separable):
    """A sum whose functions are all separable."""

    def prox(self, x: Vector, step: Vector) -> Vector:
        return np.concatenate(self._each("prox", x, step))

    def conjugates(self, z: Vector) -> Vector:
        return np.concatenate(self._each("conjugates", z))

    def subset(self, which: Indices) -> Any:
        """`which` must keep the functions in their order, though not the entries within each."""
        pieces = (
            which[(own.start <= which) & (which < own.stop)] - own.start for own in self._slices
        )
        return summed([f.subset(t) for f, t in zip(self._functions, pieces, strict=True) if t.size])

    def shifted(self, shift: Vector) -> Any:
        functions = self._each("shifted", shift)
        return None if None in functions else summed(functions)

    def stretched(self, scales: Vector) -> Any:
        return summed(self._each("stretched", scales))

    def collapsed(self, width: float) -> Any:
        return summed([function.collapsed(width) for function in self._functions])

    def times(self, factor: float) -> Any:
        return summed([function.times(factor) for function in self._functions])

    def rescaled(self, unit: float) -> tuple[Any, float] | None:
        """The factor is that of the first function, and the others are weighted to suit it."""
        found = [function.rescaled(unit) for function in self._functions]
        if None in found:
            return None
        factor = found[0][1]
        return summed([function.times(own / factor) for function, own in found]), factor

    def breakpoints(self, x: Vector) -> Breakpoints:
        positions, slopes, seconds = zip(*self._each("breakpoints", x), strict=True)
        return Breakpoints(np.concatenate(positions), _joined(slopes), np.concatenate(seconds))

    def curvatures(self, low: Vector, high: Vector) -> Ranges:
        return _joined(self._each("curvatures", low, high))

    @cached_property
    def zeros(self) -> Ranges:
        return _joined([function.zeros for function in self._functions])

    @property
    def rounding(self) -> Vector:
        return self._attribute("rounding")

    @property
    def unverified(self) -> str:
        """One of the functions' names, if any has one: every name sorts after the empty string."""
        return max(function.unverified for function in self._functions)


def _joined(pieces: Sequence[Ranges]) -> Ranges:
    return Ranges(*map(np.concatenate, zip(*pieces, strict=True)))


def _sum_rounded_up(values: Sequence[float]) -> float:
    return sum(values) + len(values) * EPS * sum(map(abs, values))
