"""One run of L-BFGS on the factors at a fixed rank, with multiplier steps as they fall due."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Mask
from convexmc.linalg.lbfgs import Lbfgs
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.preconditioner import Preconditioner


class Descent(NamedTuple):
    """Where a run ended, and how it went."""

    point: LagrangianValue
    steps: int
    #: The squared length of each multiplier step that was taken.
    updates: list[float]
    #: The squared lengths of the gradient and of any next multiplier step, in the units of L.
    residual: float
    #: Whether rounding stopped it.
    stuck: bool

    @property
    def error(self) -> float:
        """The relative error of the factors, as the residual suggests it."""
        size = abs(self.point.lam * self.point.norm.value) if self.point.factors.size else 0.0
        return math.sqrt(self.residual / (size or math.inf))

    @property
    def lagging(self) -> Mask:
        """Which terms' multipliers converged slowly, though the descent between them was easy."""
        movements, count = np.array(self.point.movements), len(self.updates)
        easy = count > max(tuning.EASY * self.steps, 2)
        slow = easy and movements.sum() > self.updates[0] * tuning.SLOW**count
        return slow & (movements > movements.sum() / 10)


def step_work(point: LagrangianValue) -> float:
    """The cost of one step, in multiplications."""
    return tuning.OVERHEAD + len(point.x) * point.factors.shape[1]


def stretch(point: LagrangianValue) -> float:
    """From 1 to 2: descents are longer where a rank step costs as much as dozens of their steps."""
    return 1 + tuning.OVERHEAD / step_work(point)


def descend(
    start: LagrangianValue,
    metric: Preconditioner,
    steps: int,
    target: float,
    hold: bool,
    deadline: float,
) -> Descent:
    """Take up to `steps` steps, or until the residual is `target`. `hold` keeps the multipliers."""
    pairs = 1 + int(step_work(start) / (tuning.PAIR_COST * start.variables.size + 1))
    search, step = Lbfgs(start, min(pairs, tuning.MOST_PAIRS), metric), 0
    updates: list[float] = []
    while True:
        step, stuck = step + 1, not search.step(search.point.lagrangian.at)
        movement, slope = 0.0 if hold else sum(search.point.movements), search.residual
        due = movement > 0 and (stuck or slope <= tuning.DUE * movement)
        if (
            step == steps
            or movement + slope <= target
            or (len(updates) == tuning.MAX_UPDATES if due else stuck)
            or time.perf_counter() >= deadline
        ):
            return Descent(search.point, step, updates, movement + slope, stuck and not due)
        if due:
            updates.append(movement)
            search.resume(search.point.updated())
