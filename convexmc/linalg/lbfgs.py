"""Limited-memory BFGS, one step at a time.

SciPy's L-BFGS-B cannot serve here: its line search needs a measurable fall in the function value,
which rounding hides long before a duality gap has closed, and it cannot keep its memory while the
function shifts under it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.threads import Threads

_ARMIJO = 1e-4
_CURVATURE = 0.9  # a step is long enough once the slope has fallen to this share
_NOISE = 300  # roundings in the value of a function that sums many terms
_TRIALS = 25


class _Evaluated(Protocol):
    variables: Vector
    value: float

    @property
    def gradient(self) -> Vector: ...


class Metric(Protocol):
    """A positive definite M near the inverse Hessian. `batches` cover the variables."""

    batches: list[slice]

    def __call__(self, gradient: Vector, /) -> Callable[[slice], Vector]:
        """The function from a batch to that part of M·gradient."""


_Point = TypeVar("_Point", bound=_Evaluated)


def rounding(point: _Evaluated) -> float:
    """By how much another value may differ from this point's and still count as equal."""
    return _NOISE * float(np.finfo(point.variables.dtype).eps) * abs(point.value)


class Lbfgs(Generic[_Point]):
    """Minimise a differentiable function from `point`, which is what the function returns.

    With many variables the time goes on moving them through memory, so all that a step does to one
    of the metric's batches is done while that is in cache.
    """

    def __init__(self, point: _Point, memory: int, metric: Metric) -> None:
        self._metric, count = metric, len(point.variables)
        # Vector 0 is M·g. Vector 2i + 1 is a step s_i, and vector 2i + 2 is M·y_i, for the change
        # y_i that the step made to g.
        self._vectors = np.empty((2 * memory + 1, count), dtype=point.variables.dtype)
        self._inverse = np.zeros((memory, memory))  # of R, with R_ij = s_i·y_j unless j is older
        self._yy = np.zeros((memory, memory))  # y_i·M·y_j
        self._sy = np.zeros(memory)
        self._count, self._scale = 0, 0.5
        self._threads, self._batches = Threads(count // 4), metric.batches
        self.resume(point)

    @property
    def residual(self) -> float:
        """g·M·g: about twice the fall that is left."""
        return abs(float(self._products[0]))

    def resume(self, point: _Point, change: Vector | None = None) -> None:
        """Go on from `point`, of a function with much the same curvature as the last one.

        If `change` is given, the change in M·g is written to it.
        """
        self.point, gradient, stored = point, point.gradient, self._vectors[: 2 * self._count + 1]
        scaled = self._metric(gradient)

        def absorb(batch: slice) -> Vector:
            new = scaled(batch)
            if change is not None:
                np.subtract(new, stored[0, batch], out=change[batch])
            stored[0, batch] = new
            return stored[:, batch] @ gradient[batch]

        first, *others = self._threads.map(absorb, self._batches)
        self._products: Vector = sum(others, first)

    def step(self, function: Callable[[Vector], _Point]) -> bool:
        """Move to a better point. False if there is none."""
        start, mix, slot = self.point, self._mix(), self._count % len(self._sy)
        stored, step = self._vectors[: len(mix)], self._vectors[2 * slot + 1]
        moved = np.empty_like(start.variables)

        def move(batch: slice) -> None:  # the step takes the place of the oldest one
            step[batch] = mix @ stored[:, batch]
            np.add(start.variables[batch], step[batch], out=moved[batch])

        self._threads.map(move, self._batches)
        slope, noise = float(mix @ self._products), rounding(start)
        length, short, long = 1.0, 0.0, np.inf
        for trial in range(_TRIALS if slope < 0 else 0):
            point = function(start.variables + length * step if trial else moved)
            fall = point.value - start.value
            if fall <= noise:
                end_slope = float(step @ point.gradient)
                if fall >= -noise:  # rounding hides the fall, so the trapezoid rule measures it
                    fall = length * (slope + end_slope) / 2
            if not fall <= _ARMIJO * length * slope:
                long = length
                guess = -slope * length / (2 * (fall - slope * length))  # the parabola's minimum
                length = short + (long - short) * (min(guess, 0.5) if guess > 0.1 else 0.1)
            elif end_slope < _CURVATURE * slope and trial < 8:
                short = length
                length = min(4 * length, (short + long) / 2)
            else:
                if trial:
                    step *= length
                self._remember(point, slot, length * (end_slope - slope))
                return True
        self._count, self._products = 0, self._products[:1]
        return False

    def _mix(self) -> Vector:
        """−H·g as a mix of the vectors, by the compact form of Byrd, Nocedal and Schnabel."""
        products, scale = self._products, self._scale
        k, mix = len(products) // 2, np.empty_like(products)
        inverse = self._inverse[:k, :k]
        a = inverse @ products[1::2]
        mix[0] = -scale
        mix[1::2] = (scale * (products[2::2] - self._yy[:k, :k] @ a) - self._sy[:k] * a) @ inverse
        mix[2::2] = scale * a
        return mix

    def _remember(self, point: _Point, slot: int, sy: float) -> None:
        """Complete the pair whose step led to `point`. y enters as a difference of products."""
        before, self._count = self._products, self._count + 1
        self.resume(point, self._vectors[2 * slot + 2])
        yy = float(2 * self._products[2 * slot + 2] - self._products[0] + before[0])
        if not (sy > 0 and yy > 0):  # the function is not convex here, so what was learnt is void
            self._count, self._products = 0, self._products[:1]
            return
        k = len(self._products) // 2
        with_y = np.zeros(2 * k + 1)
        with_y[: len(before)] = self._products[: len(before)] - before
        with_y[2 * slot + 1], with_y[2 * slot + 2] = 0.0, yy
        self._yy[slot, :k] = self._yy[:k, slot] = with_y[2::2]
        inverse = self._inverse[:k, :k]
        inverse[slot] = inverse[:, slot] = 0.0
        inverse[:, slot] = inverse @ with_y[1::2] / -sy
        inverse[slot, slot] = 1 / sy
        self._sy[slot], self._scale = sy, sy / yy
