"""What one iteration decides for the next: lam, the multipliers, and the length of the descent.

Every form is solved as the penalised one, with a lam that moves: down to the lam that was asked
for, or to the one at which the radius or the budget is just met.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.program import Program
from convexmc.proof.answer import loss_within_reach
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded, within_ball
from convexmc.solvers.lowrank.descent import Descent, step_work, stretch
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from convexmc.solvers.lowrank.subspace import Subspace
from convexmc.solvers.protocol import Settings

_NO_SLOPE = 1e-12  # a Z with entries this small is only the rounding of slopes that cancel
_SOME_SLOPE = 1e-3  # stands in for them


class Plan(NamedTuple):
    """The state of the outer loop, besides the iterate."""

    #: The number of extra vectors, and whether the rank has much further to grow.
    width: int
    growing: bool = False
    #: The highest rank so far. Holding the multipliers while it only recovers could make a cycle.
    peak: int = 0
    #: The most steps of the next descent, and the residual at which it may end.
    steps: int = tuning.FIRST_STEPS
    target: float = 0.0
    #: The factors on the penalty parameters; whether a multiplier step is due; and whether the
    #: multipliers are good enough already.
    gains: Vector = np.ones(3)
    due: bool = False
    settled: bool = False
    #: The last iterate's relative error and estimated gap, and whether rounding limited them.
    error: float = 0.0
    estimate: float = math.inf
    rounded: bool = False
    #: The least estimate so far, and how many iterations in a row were stationary and did not
    #: halve it.
    best: float = math.inf
    idle: int = 0

    def for_rank(self, old: int, new: int, most: int) -> Plan:
        """The plan after a rank step. The search doubles in width while most of it is taken up."""
        growing = max(old + self.width // 2, self.peak + 1) <= new < most
        width = max(
            tuning.OVERSAMPLING, min(2 * self.width, new) if growing and self.trusted else 0
        )
        return self._replace(width=width, growing=growing, peak=max(self.peak, new))

    @property
    def trusted(self) -> bool:
        """Whether the extra vectors show the optimum's rank, and not just the iterate's error."""
        return self.error < tuning.TRUSTED_ERROR

    @property
    def holds(self) -> bool:
        """Whether the multipliers are to stay as they are, since a step would only disturb."""
        return self.growing or self.settled

    def deflates(self, point: LagrangianValue) -> bool:
        """Whether the last subspace is accurate enough to precondition with, and that would pay."""
        accurate = not self.growing and self.error < tuning.DEFLATION_ERROR
        return accurate and step_work(point) > tuning.OVERHEAD + tuning.DEFLATION_FROM

    def after(
        self, program: Program, descent: Descent, noise: float, estimate: float, settings: Settings
    ) -> Plan:
        """The plan after a descent, whose residual could not have fallen below `noise`."""
        point, tol, movement = descent.point, settings.tol, sum(descent.point.movements)
        slow, steps = estimate > self.estimate / 3, self.steps
        if descent.steps == steps and (slow or movement > 0):
            steps = min(int(steps * tuning.STEP_GROWTH ** stretch(point)), tuning.MOST_STEPS)
        # Rounding slows a descent well before it stops it.
        rounded = descent.stuck or descent.residual <= noise * (100 if slow else 1)
        capped = point.factors.shape[1] == settings.max_rank and descent.error < tol
        arrived = math.isclose(point.price, _next_lam(program, point, tol)) and not _held(point)
        idle = (rounded or capped) and arrived and estimate > self.best / 2
        # If the gap would close with Z's dual norm at lam, only the descent has work left.
        answer = unrounded(point.x, program.norm.of_factors(*program.norm.split(point.factors)))
        state = answer, point.z[: len(program.operator)], point.price, point.theta, tol
        in_vain = self.settled and estimate > self.estimate  # the norm's weights may have to move
        settled = movement > 0 and not in_vain and estimate_gap(program, *state) < tol / 2

        if idle:  # the rounding in z is in proportion to the penalty parameters
            gains = np.sqrt(self.gains)
        elif settled:
            gains = np.maximum(self.gains / tuning.PENALTY_GROWTH ** (estimate > 10 * tol), 1)
        else:
            # In a ball that holds a perfect fit lam falls without end, and ρ must not follow it.
            lagging, answer = descent.lagging, within_ball(program, answer, point.theta)
            loss = abs(point.fit.value)
            lagging[0] |= not min(loss, loss_within_reach(program, answer, loss))
            gains = self.gains * tuning.PENALTY_GROWTH**lagging
        return self._replace(
            steps=steps,
            # The gap goes as the square root of the residual, and the next descent aims at tol/2.
            target=descent.residual * min(tol / 2 / estimate, 1 / 3) ** 2 if estimate else 0.0,
            gains=gains,
            due=descent.residual <= 2 * movement,
            settled=settled,
            error=descent.error,
            estimate=estimate,
            rounded=rounded,
            best=min(self.best, estimate),
            idle=self.idle + 1 if idle else 0,
        )


def first_lam(program: Program, penalties: Penalties, start: Subspace) -> float:
    """A step on from the lam that the start's Z is feasible for, which the start about solves."""
    shares = penalties.shares(start.weights)
    unit = len(shares) / float(np.linalg.norm(shares))  # the dual norm of a Z of size 1 and rank 1
    lam = start.top if start.top > _NO_SLOPE * unit else _SOME_SLOPE * unit
    if asked := program.form.lam:
        return max(lam / tuning.LAM_STRIDE, asked)
    return lam if start.factors.size else lam / tuning.LAM_ROOM  # at lam itself, 0 would stay 0


def next_multipliers(
    program: Program, point: LagrangianValue, plan: Plan, tol: float
) -> Multipliers:
    """The multipliers after the descent to `point`. lam waits while the rank grows."""
    own, step = point.lagrangian, plan.due and not plan.holds
    return Multipliers(
        point.z if step else own.fit.held(point.z),
        point.p if step else own.norm.multiplier,
        point.price if plan.growing else _next_lam(program, point, tol),
    )


def _next_lam(program: Program, point: LagrangianValue, tol: float) -> float:
    if asked := program.form.lam:
        return max(point.price / tuning.LAM_STRIDE, asked)
    # In a ball, lam costs the lower bound at most lam·radius. Below tol, it need fall no further.
    enough = tol * abs(point.fit.value) / (2 * program.form.norm_multiplier.limit or math.inf)
    return max(point.price, enough)


def _held(point: LagrangianValue) -> bool:
    """Whether the multiplier of a radius or a budget would have moved further."""
    own = point.lagrangian
    pairs = (own.on_loss, point.nu), (own.on_norm, point.lam)
    return any(term.low < term.high and not term.curvature(m) for term, m in pairs)
