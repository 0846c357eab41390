"""Limited-memory BFGS, one step at a time.

SciPy's L-BFGS-B cannot serve here: its line search needs a measurable fall in the function value,
which rounding hides long before a duality gap has closed, and it cannot keep its memory while the
function shifts under it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector

_ARMIJO = 1e-4
_CURVATURE = 0.9  # a step is long enough once the slope has fallen to this share
_NOISE = 300  # roundings in the value of a function that sums many terms
_TRIALS = 25


class _Evaluated(Protocol):
    factors: Matrix
    value: float

    @property
    def gradient(self) -> Matrix: ...


_Point = TypeVar("_Point", bound=_Evaluated)


def rounding(point: _Evaluated) -> float:
    """By how much another value may differ from this point's and still count as equal."""
    return _NOISE * float(np.finfo(point.factors.dtype).eps) * abs(point.value)


class Lbfgs(Generic[_Point]):
    """Minimise a differentiable function from `point`, which is what the function returns.

    `precondition(g, out)` writes M·g to `out`, for a positive definite M near the inverse Hessian.
    """

    def __init__(
        self, point: _Point, memory: int, precondition: Callable[[Matrix, Matrix], object]
    ) -> None:
        self._precondition, size, dtype = precondition, point.factors.size, point.factors.dtype
        # Row 0 is M·g. Row 2i + 1 is a step s_i, and row 2i + 2 is M·y_i, for the change y_i that
        # the step made to g.
        self._rows = np.empty((2 * memory + 1, size), dtype=dtype)
        self._inverse = np.zeros((memory, memory))  # of R, with R_ij = s_i·y_j unless j is older
        self._yy = np.zeros((memory, memory))  # y_i·M·y_j
        self._sy = np.zeros(memory)
        self._count, self._scale = 0, 0.5
        self.resume(point)

    @property
    def residual(self) -> float:
        """g·M·g: about twice the fall that is left."""
        return abs(float(self._products[0]))

    def resume(self, point: _Point) -> None:
        """Go on from `point`, of a function whose curvature is much like the last one's."""
        self.point = point
        self._precondition(point.gradient, self._rows[0].reshape(point.factors.shape))
        self._products = self._stored() @ point.gradient.ravel()

    def step(self, function: Callable[[Matrix], _Point]) -> bool:
        """Move to a better point. False if there is none."""
        start, mix = self.point, self._mix()
        direction, slope = mix @ self._stored(), float(mix @ self._products)
        noise = rounding(start)
        length, short, long = 1.0, 0.0, np.inf
        for trial in range(_TRIALS if slope < 0 else 0):
            step = direction if length == 1 else length * direction
            point = function(start.factors + step.reshape(start.factors.shape))
            fall = point.value - start.value
            if fall <= noise:
                end_slope = float(direction @ point.gradient.ravel())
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
                self._remember(step, point, length * (end_slope - slope))
                return True
        return False

    def _stored(self) -> Vector:
        return self._rows[: 2 * self._count + 1]

    def _mix(self) -> Vector:
        """−H·g as a combination of the rows, by the compact form of Byrd, Nocedal and Schnabel."""
        products, scale = self._products, self._scale
        k, mix = len(products) // 2, np.empty_like(products)
        inverse = self._inverse[:k, :k]
        a = inverse @ products[1::2]
        mix[0] = -scale
        mix[1::2] = (scale * (products[2::2] - self._yy[:k, :k] @ a) - self._sy[:k] * a) @ inverse
        mix[2::2] = scale * a
        return mix

    def _remember(self, step: Vector, point: _Point, sy: float) -> None:
        """Store the step, which led to `point`. Each y enters as a difference of products."""
        rows, before, slot = self._rows, self._products, self._count % len(self._sy)
        change, gradient = rows[2 * slot + 2], self.point.gradient.ravel()
        rows[2 * slot + 1], change[:] = step, rows[0]
        self._precondition(point.gradient, rows[0].reshape(point.factors.shape))
        np.subtract(rows[0], change, out=change)
        self.point, self._count = point, self._count + 1
        self._products = self._stored() @ point.gradient.ravel()
        yy = float(self._products[2 * slot + 2] - change @ gradient)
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
