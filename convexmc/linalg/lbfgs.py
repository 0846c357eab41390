"""Limited-memory BFGS, one step at a time.

SciPy's L-BFGS-B cannot serve here: its line search needs a measurable fall in the function value,
which rounding hides long before a duality gap has closed, and it cannot keep its memory while the
function shifts under it.

Throughout, g is the gradient and M is the preconditioner. A pair is a step s and the change y that
it made to g. H is the estimate of the inverse Hessian: a multiple of M, updated by the latest
pairs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.threads import Threads

# The line search seeks the Wolfe conditions, with the constants of Nocedal and Wright.
_ARMIJO = 1e-4  # the value must fall by this share of what the slope promises
_CURVATURE = 0.9  # a step is long enough once the slope has fallen to this share
_NOISE = 300  # roundings in the value of a function that sums many terms
_TRIALS = 25  # the most lengths that are tried
_LENGTHENING_TRIALS, _LENGTHENING = 8, 4  # how often a step may be lengthened, and by what factor
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.5  # where in its bracket a shortened step may lie
_FIRST_SCALE = 0.5  # the multiple of M for the first step, before any pair has measured it
_NUMBERS_PER_CELL = 4  # to `Threads`, this many variables are as much work as one cell


class _Evaluated(Protocol):
    """A function at one point."""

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


def value_noise(point: _Evaluated) -> float:
    """By how much another value may differ from this point's and still count as equal."""
    return _NOISE * float(np.finfo(point.variables.dtype).eps) * abs(point.value)


class Lbfgs(Generic[_Point]):
    """The state of L-BFGS: the present `point`, and up to `memory` pairs.

    A point is what the function returns: the variables, with the value and the gradient there.

    With many variables the time goes on moving them through memory, so all that a step does to one
    of the metric's batches is done while that is in cache.
    """

    def __init__(self, point: _Point, memory: int, metric: Metric) -> None:
        self._metric, count = metric, len(point.variables)
        # Vector 0 is M·g, vector 2i + 1 is s_i, and vector 2i + 2 is M·y_i. A new pair takes the
        # slot i of the oldest. `_products` holds the inner product of each vector with g.
        self._vectors = np.empty((2 * memory + 1, count), dtype=point.variables.dtype)
        # This is R⁻¹, where R_ij = s_i·y_j, or 0 if pair j is older than pair i.
        self._inverse = np.zeros((memory, memory))
        self._yy = np.zeros((memory, memory))  # y_i·M·y_j
        self._sy = np.zeros(memory)  # s_i·y_i
        self._count = 0  # the pairs since the memory was last cleared
        self._scale = _FIRST_SCALE  # γ, the multiple of M that the pairs update
        self._threads, self._batches = Threads(count // _NUMBERS_PER_CELL), metric.batches
        self.resume(point)

    @property
    def squared_gradient(self) -> float:
        """g·M·g, which is about twice the distance of the value from its minimum."""
        return abs(float(self._products[0]))

    def resume(self, point: _Point, difference: Vector | None = None) -> None:
        """Go on from `point`, of a function with much the same curvature as the last one.

        If `difference` is given, the change in M·g is written to it.
        """
        self.point, gradient = point, point.gradient
        stored = self._vectors[: 2 * self._count + 1]
        scaled = self._metric(gradient)

        def absorb(batch: slice) -> Vector:
            """Store this batch of M·g, and return its part of the inner products."""
            new = scaled(batch)
            if difference is not None:
                np.subtract(new, stored[0, batch], out=difference[batch])
            stored[0, batch] = new
            return stored[:, batch] @ gradient[batch]

        first, *others = self._threads.map(absorb, self._batches)
        self._products: Vector = sum(others, first)

    def step(self, function: Callable[[Vector], _Point]) -> bool:
        """Move to a better point, by a line search along −H·g, and return whether one was found.

        If none was, the point stays as it is and the memory is cleared.
        """
        start, mix = self.point, self._direction()  # −H·g is this mix of the stored vectors
        slot = self._count % len(self._sy)
        stored, step = self._vectors[: len(mix)], self._vectors[2 * slot + 1]
        moved = np.empty_like(start.variables)

        def move(batch: slice) -> None:  # the step takes the place of the oldest one
            step[batch] = mix @ stored[:, batch]
            np.add(start.variables[batch], step[batch], out=moved[batch])

        self._threads.map(move, self._batches)
        slope, noise = float(mix @ self._products), value_noise(start)
        length, too_short, too_long = 1.0, 0.0, np.inf
        trials = _TRIALS if slope < 0 else 0  # a direction that does not lead down fails at once
        for trial in range(trials):
            # The first trial has length 1, and its variables are `moved`.
            point = function(start.variables + length * step if trial else moved)
            change = point.value - start.value
            if change <= noise:
                end_slope = float(step @ point.gradient)
                if change >= -noise:  # rounding hides the change, so the trapezoid rule measures it
                    change = length * (slope + end_slope) / 2
            if not change <= _ARMIJO * length * slope:  # a change of nan comes here too
                too_long = length
                # The parabola with this change and the first slope is least at this share of the
                # length. The next trial is at that share of the bracket, which usually starts at 0.
                share = -slope * length / (2 * (change - slope * length))
                share = min(share, _MOST_SHARE) if share > _LEAST_SHARE else _LEAST_SHARE
                length = too_short + (too_long - too_short) * share
            elif end_slope < _CURVATURE * slope and trial < _LENGTHENING_TRIALS:
                too_short = length  # the value fell, and is still falling steeply
                length = min(_LENGTHENING * length, (too_short + too_long) / 2)
            else:
                if trial:
                    step *= length
                self._remember(point, slot, length * (end_slope - slope))
                return True
        self._forget()
        return False

    def _forget(self) -> None:
        """Clear the memory, so that the next step is along −M·g."""
        self._count, self._products = 0, self._products[:1]

    def _direction(self) -> Vector:
        """The coefficients of −H·g in the stored vectors.

        This is the compact form of Byrd, Nocedal and Schnabel (1994). With the pairs as the columns
        of S and Y, D = diag(s_i·y_i), the scale γ, and a = R⁻¹Sᵀg, it is

            −H·g = −γ·M·g + S·R⁻ᵀ(γ·(YᵀM·g − YᵀMY·a) − D·a) + γ·MY·a.
        """
        products, scale = self._products, self._scale
        k, mix = len(products) // 2, np.empty_like(products)
        inverse = self._inverse[:k, :k]
        a = inverse @ products[1::2]
        mix[0] = -scale
        mix[1::2] = (scale * (products[2::2] - self._yy[:k, :k] @ a) - self._sy[:k] * a) @ inverse
        mix[2::2] = scale * a
        return mix

    def _remember(self, point: _Point, slot: int, sy: float) -> None:
        """Complete the pair whose step led to `point`, and whose s·y is given.

        y itself is never formed. Its inner products are those of the new g less those of the old.
        """
        before, self._count = self._products, self._count + 1
        self.resume(point, self._vectors[2 * slot + 2])
        # With g₀ the old gradient and y = g − g₀, y·M·y = 2·g·M·y − g·M·g + g₀·M·g₀.
        yy = float(2 * self._products[2 * slot + 2] - self._products[0] + before[0])
        if not (sy > 0 and yy > 0):  # the function is not convex here, so what was learnt is void
            self._forget()
            return
        k = len(self._products) // 2
        with_y = np.zeros(2 * k + 1)  # the inner product of each stored vector with y
        with_y[: len(before)] = self._products[: len(before)] - before
        # The new pair's own s·y is left out here, since it is R's diagonal entry.
        with_y[2 * slot + 1], with_y[2 * slot + 2] = 0.0, yy
        self._yy[slot, :k] = self._yy[:k, slot] = with_y[2::2]
        # R loses the oldest pair's row and column, and gains a column for the newest. By age it is
        # a triangle, so its inverse loses the same, and gains −R⁻¹·(that column)/(s·y).
        inverse = self._inverse[:k, :k]
        inverse[slot] = inverse[:, slot] = 0.0
        inverse[:, slot] = inverse @ with_y[1::2] / -sy
        inverse[slot, slot] = 1 / sy
        self._sy[slot], self._scale = sy, sy / yy
