"""A ball that may not bind, so that the optimum is the least loss of any matrix."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import NormBall
from convexmc.proof.certificate import gap
from convexmc.solvers.multipliers.lagrangian import Lagrangian


class Slack:
    """Then lam falls without end, but X is good enough long before, and Z = 0 proves it."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        self._lagrangian = lagrangian

    @property
    def applies(self) -> bool:
        """Whether X is inside the ball and lam wants to fall."""
        problem, size = self._lagrangian.problem, self._lagrangian.size
        inside = isinstance(problem, NormBall) and self._lagrangian.norm < problem.radius
        return inside and size.total == size.low

    @cached_property
    def dual(self) -> Vector:
        """The slopes of the loss at its least value. They cancel in each cell."""
        return self._lagrangian.fit.repeats.share(np.zeros(len(self._lagrangian.x)))

    def gap(self) -> float:
        """The gap that the present lam would leave, once the multipliers had converged."""
        problem, fit = self._lagrangian.problem, self._lagrangian.fit
        y, w = problem.data.values, problem.data.weights
        least = -float(w @ problem.loss.conjugate(self.dual / w, y))
        loss = fit.loss - float(self.dual @ fit.u)
        moved = problem.upper_after_move(self._lagrangian.x, 0 * y, self._lagrangian.norm, loss)
        return gap(least, loss, problem.gap_scale(moved))
