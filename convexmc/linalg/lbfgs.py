"""Limited-memory BFGS, one step at a time.

SciPy's L-BFGS-B cannot serve here: its line search needs a measurable fall in the function value,
which rounding hides long before a duality gap has closed, and it cannot keep its memory while the
function shifts under it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexmc.linalg.arrays import Vector

_ARMIJO = 1e-4
_CURVATURE = 0.9  # a step is long enough once the slope has fallen to this share
_NOISE = 1e3  # roundings by which two values of the function may differ and still count as equal
_TRIALS = 25


class Lbfgs:
    """Minimise a differentiable function, which returns its value and gradient, from `point`.

    `precondition(g, out)` writes M·g to `out`, for a positive definite M near the inverse Hessian.
    """

    def __init__(
        self,
        function: Callable[[Vector], tuple[float, Vector]],
        point: Vector,
        memory: int,
        precondition: Callable[[Vector, Vector], object] = np.positive,
    ) -> None:
        self._function, self._precondition, self.point = function, precondition, point
        # Row 0 is M·g. Row 2i + 1 is a step s_i, and row 2i + 2 is M·y_i, for the change y_i that
        # the step made to g.
        self._rows = np.empty((2 * memory + 1, len(point)), dtype=point.dtype)
        self._inverse = np.zeros((memory, memory))  # of R, with R_ij = s_i·y_j unless j is older
        self._yy = np.zeros((memory, memory))  # y_i·M·y_j
        self._sy = np.zeros(memory)
        self._count, self._scale = 0, 0.5
        self.refresh()

    @property
    def residual(self) -> float:
        """g·M·g: about twice the fall that is left."""
        return abs(float(self._products[0]))

    def refresh(self) -> None:
        """Evaluate the function again, after a change that left its curvature much as it was."""
        self.value, self.gradient = self._function(self.point)
        self._precondition(self.gradient, self._rows[0])
        self._products = self._stored() @ self.gradient

    def step(self) -> bool:
        """Move to a better point, at which the function was last called. False if there is none."""
        mix = self._mix()
        direction, slope = mix @ self._stored(), float(mix @ self._products)
        noise = _NOISE * float(np.finfo(self.point.dtype).eps) * abs(self.value)
        length, short, long = 1.0, 0.0, np.inf
        for trial in range(_TRIALS if slope < 0 else 0):
            step = direction if length == 1 else length * direction
            point = self.point + step
            value, gradient = self._function(point)
            end_slope = float(direction @ gradient)
            # Where rounding hides the fall, the trapezoid rule on the two slopes measures it.
            fall = value - self.value
            if abs(fall) <= noise:
                fall = length * (slope + end_slope) / 2
            if not fall <= _ARMIJO * length * slope:
                long = length
                guess = -slope * length / (2 * (fall - slope * length))  # the parabola's minimum
                length = short + (long - short) * (min(guess, 0.5) if guess > 0.1 else 0.1)
            elif end_slope < _CURVATURE * slope and trial < 8:
                short = length
                length = min(4 * length, (short + long) / 2)
            else:
                self._remember(step, gradient, length * (end_slope - slope))
                self.point, self.value, self.gradient = point, value, gradient
                return True
        self.refresh()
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

    def _remember(self, step: Vector, gradient: Vector, sy: float) -> None:
        """Store the step, which led to `gradient`. Each y enters as a difference of products."""
        rows, before, slot = self._rows, self._products, self._count % len(self._sy)
        change = rows[2 * slot + 2]
        rows[2 * slot + 1], change[:] = step, rows[0]
        self._precondition(gradient, rows[0])
        np.subtract(rows[0], change, out=change)
        self._count += 1
        self._products = self._stored() @ gradient
        yy = float(self._products[2 * slot + 2] - change @ self.gradient)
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
