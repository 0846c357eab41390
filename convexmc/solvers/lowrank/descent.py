"""The descent: one run of L-BFGS on the Lagrangian at a fixed rank.

The method of multipliers would minimise the Lagrangian before each multiplier step. Here the step
is taken as soon as the gradient is small beside it, and L-BFGS goes on with its memory intact.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Mask, Matrix, Vector
from convexmc.linalg.lbfgs import Lbfgs
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.preconditioner import Preconditioner


class Descent(NamedTuple):
    """The point at which a descent ended, and how it went."""

    point: LagrangianValue
    #: The number of steps of L-BFGS.
    steps: int
    #: The squared length of each multiplier step that was taken, in order.
    updates: list[float]
    #: The squared length of the gradient, plus that of any next multiplier step, in the units of L.
    residual: float
    #: Whether it ended because rounding left the line search no better point.
    line_search_failed: bool

    @property
    def squared_step(self) -> float:
        """The squared length of the multiplier step from the last point, taken or not."""
        return sum(self.point.squared_steps)

    @property
    def error(self) -> float:
        """An estimate of the factors' relative error, or 0 if there are no factors.

        The residual is quadratic in their error, and the term λ·‖X‖ is quadratic in the factors
        themselves. So the estimate is the square root of the ratio of the two.
        """
        norm_term = abs(self.point.lam * self.point.norm.value) if self.point.rank else 0.0
        return math.sqrt(self.residual / (norm_term or math.inf))

    @property
    def lagging(self) -> Mask:
        """Three flags: whether the multiplier of the fit, the weights or the constraint was slow.

        That is so if L-BFGS needed few steps between multiplier steps, and yet those shrank slowly.
        Only a term with a fair share of the next multiplier step is blamed.
        """
        squared_steps, count = np.array(self.point.squared_steps), len(self.updates)
        total = squared_steps.sum()
        easy = count > max(tuning.EASY_DESCENT * self.steps, tuning.TOO_FEW_UPDATES)
        # Each of the `count` steps should have shrunk the next by the factor SLOW_CONTRACTION.
        slow = easy and total > self.updates[0] * tuning.SLOW_CONTRACTION**count
        return slow & (squared_steps > tuning.LAGGING_SHARE * total)


def step_work(point: LagrangianValue) -> float:
    """The cost of one step of L-BFGS, in multiplications."""
    return tuning.OVERHEAD + point.lagrangian.kernel.program.operator.work(point.rank)


def length_factor(point: LagrangianValue) -> float:
    """How much longer descents should be: from 1 on a large problem to 2 on a small one.

    On a small problem, a search and a rank step cost as much as dozens of steps of L-BFGS.
    """
    return 1 + tuning.OVERHEAD / step_work(point)


def residual_noise(point: LagrangianValue, curvature: Vector, diagonal: Matrix) -> float:
    """The residual that rounding errors in x alone would cause.

    An entry is rounded in proportion to its own size, or to that of the terms that it sums if they
    cancel. The deviations of X from a structure are such entries: they tend to 0, and their
    rounding does not. The fit's `curvature` in x weighs the entries. Its Hessian's `diagonal` in W
    weighs the terms, and counts each one in both factors.
    """
    of_entries = float(curvature @ np.square(point.x))
    of_terms = float(np.vdot(diagonal, np.square(point.factors))) / 2
    relative_error = tuning.ROUNDINGS * float(np.finfo(point.x.dtype).eps)
    return relative_error**2 * max(of_entries, of_terms)


def descend(
    start: LagrangianValue,
    preconditioner: Preconditioner,
    most_steps: int,
    target: float,
    hold_multipliers: bool,
    deadline: float,
) -> Descent:
    """Take steps of L-BFGS and of the multipliers, until the residual is at most `target`.

    The descent also ends after `most_steps` steps of L-BFGS, after MAX_UPDATES multiplier steps, at
    the `deadline`, or when the line search fails and there is no multiplier step to take.
    """
    # L-BFGS remembers as many pairs of vectors as cost about one step to use.
    pair_work = tuning.PAIR_COST * start.variables.size + 1
    memory = min(1 + int(step_work(start) / pair_work), tuning.MOST_PAIRS)
    lbfgs, steps = Lbfgs(start, memory, preconditioner), 0
    updates: list[float] = []
    while True:
        failed = not lbfgs.step(lbfgs.point.lagrangian.at)
        steps += 1
        squared_gradient = lbfgs.squared_gradient
        squared_step = 0.0 if hold_multipliers else sum(lbfgs.point.squared_steps)
        residual = squared_step + squared_gradient
        minimised = failed or squared_gradient <= tuning.UPDATE_AT * squared_step
        update_multipliers = minimised and squared_step > 0
        out_of_updates = len(updates) == tuning.MAX_UPDATES
        exhausted = out_of_updates if update_multipliers else failed
        if (
            residual <= target
            or steps == most_steps
            or exhausted
            or time.perf_counter() >= deadline
        ):
            return Descent(lbfgs.point, steps, updates, residual, failed and not update_multipliers)
        if update_multipliers:
            updates.append(squared_step)
            lbfgs.resume(lbfgs.point.after_multiplier_step())
