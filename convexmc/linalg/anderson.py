"""Anderson acceleration of a fixed-point iteration u ← u + r(u).

It takes the combination of the last few steps whose residuals r cancel best, as if r were linear.
That is a quasi-Newton method for r(u) = 0, and on a linear problem it is GMRES (Walker and Ni, SIAM
Journal on Numerical Analysis 49, 2011).
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import UNDERFLOW, Vector

_GROWTH = 2.0  # an extrapolation is undone if it leaves this many times the least residual so far
_RIDGE = 1e-6  # added to the Gram matrix's diagonal, relatively, since residuals nearly align


class Anderson:
    """The last `memory` changes in the residual and in the plain next point, u + r."""

    def __init__(self, size: int, memory: int) -> None:
        self._residual_changes, self._point_changes = np.empty((2, memory, size))
        self._gram = np.empty((memory, memory))
        self.restart()

    def restart(self) -> None:
        """Forget every step, as is needed when the iteration itself has changed."""
        self._count, self._least = 0, math.inf
        self._last: tuple[Vector, Vector] | None = None

    def next_point(self, u: Vector, residual: Vector, length: float) -> Vector:
        """The point to try after u, whose residual has this Euclidean `length`."""
        if self._last and self._count and not length <= _GROWTH * self._least:
            _, plain = self._last
            self.restart()
            return plain
        last, plain = self._last, u + residual
        self._last, self._least = (residual, plain), min(self._least, length)
        if last is None:
            return plain
        # The newest pair takes the place of the oldest.
        k, self._count = self._count % len(self._gram), self._count + 1
        kept = min(self._count, len(self._gram))
        changes = self._residual_changes[:kept]
        np.subtract(residual, last[0], out=changes[k])
        np.subtract(plain, last[1], out=self._point_changes[k])
        self._gram[k, :kept] = self._gram[:kept, k] = changes @ changes[k]
        self._gram[k, k] += _RIDGE * (self._gram[k, k] + length**2) + UNDERFLOW
        weights = np.linalg.solve(self._gram[:kept, :kept], changes @ residual)
        return plain - weights @ self._point_changes[:kept]
