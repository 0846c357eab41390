"""The outer loop: a rank step, a descent, a look at the spectrum, and then the next lam."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.estimate import estimate_gap
from convexmc.solvers.multipliers.descent import MAX_UPDATES, Descent, descend
from convexmc.solvers.multipliers.lagrangian import Lagrangian
from convexmc.solvers.multipliers.preconditioner import Preconditioner
from convexmc.solvers.multipliers.slack import Slack
from convexmc.solvers.multipliers.subspace import GUARD, Search, Subspace
from convexmc.solvers.protocol import Iterate, Settings

#: Takes the factors and their subspace to better factors, of whatever rank, and samples them.
RankStep = Callable[[Lagrangian, Matrix, Subspace, Settings], Matrix]

# Descent steps between rank steps. They start few, and grow while they do not suffice.
_GROWING_STEPS, _FIRST_STEPS, _LARGE_FIRST_STEPS = 5, 30, 12
_MOST_STEPS, _STEP_GROWTH = 300, 1.3
_CROWDED = 0.97  # the rank has far to grow if even the last guard value is this share of lam
_TRUSTED_ERROR = 0.17  # beyond this relative error, guard values may be the error's own
_DEFLATION_ERROR = 0.03  # and beyond this one, guard vectors are too rough to precondition with
_CLOSE = 0.01  # below this gap, it is in proportion to the square root of the residual
_AIM = 0.5  # a descent aims at this share of tol
_ROUNDING = 4  # the residual cannot fall below what errors of this many ε in x would cause
_IDLE_ROUNDS = 10  # at rounding level, with nothing gained, before giving up
_CAPPED_MARGIN = 100  # a guard value this many errors above lam is there to stay
_EASY, _HARD = 0.24, 0.02  # multiplier steps per descent step
_FAST = 1e-4  # the fall in movement, over a full run of multiplier steps, that needs no help
_STIFFEN, _SOFTEN = 3.0, 0.7
_TINY_SLOPE = 1e-3  # stands in for the z of a start that fits exactly
_CANCELLED = 1e-9  # a Z this much smaller still is the rounding of slopes that cancel in each cell


def iterate(
    problem: Problem, start: Candidate, settings: Settings, rank_step: RankStep
) -> Iterator[Iterate]:
    """Yield the start, and then the iterate after each descent."""
    loop = _Loop(problem, start, settings, rank_step)
    yield loop.judge(start.dual, loop.subspace.top)
    loop.begin()
    estimate, idle = math.inf, 0
    while idle < _IDLE_ROUNDS:
        growing = loop.change_rank()
        descent, at_rounding = loop.improve(growing)
        yield (result := loop.report())
        previous, estimate = estimate, result.estimate
        if growing:
            continue
        if loop.is_capped():
            return
        stuck = at_rounding and estimate >= previous * 0.99 and not loop.lagrangian.in_transit
        idle = idle + 1 if stuck else 0
        loop.plan_descent(descent, at_rounding, previous, estimate)
        loop.move_multipliers(descent)


class _Loop:
    """The stages of an iteration, in order, and what they carry from one to the next."""

    def __init__(
        self, problem: Problem, start: Candidate, settings: Settings, rank_step: RankStep
    ) -> None:
        self.problem, self.settings, self.rank_step = problem, settings, rank_step
        self.lagrangian = lagrangian = Lagrangian(problem, start, settings.max_rank is not None)
        self.search, self.slack = Search(lagrangian), Slack(lagrangian)
        dtype = np.float32 if lagrangian.single else np.float64
        self.factors: Matrix = np.vstack([start.left, start.right], dtype=dtype)
        self.subspace, self.width = self.search.first(self.factors), GUARD
        #: The most steps of the next descent, and the residual at which it may end.
        self.steps, self.target = _LARGE_FIRST_STEPS if lagrangian.large else _FIRST_STEPS, 0.0
        #: The relative error of the factors, as the last descent's residual suggests it.
        self.error = 0.0

    def begin(self) -> None:
        """The start solves the penalised problem for about the lam that its Z is feasible for."""
        lam, tiny = self.subspace.top, _TINY_SLOPE / self.lagrangian.unit_slope
        lam = lam if lam > _CANCELLED * tiny else tiny
        self.lagrangian.advance(lam, lower=not self.factors.size)  # at that lam, 0 would stay 0
        self.factors = self.lagrangian.tune(self.factors)

    def change_rank(self) -> bool:
        """Take the rank step. True if the rank is growing: it has much further to go."""
        before, most = self.factors.shape[1], self.problem.data.shape[1]
        self.factors = self.rank_step(self.lagrangian, self.factors, self.subspace, self.settings)
        rank = self.factors.shape[1]
        growing = bool(
            before + self.width // 2 <= rank < min(most, self.settings.max_rank or most)
            and self.subspace.guard_values[-1] > _CROWDED * self.lagrangian.lam
        )
        doubling = growing and self.error < _TRUSTED_ERROR
        self.width = max(GUARD, min(2 * self.width, rank)) if doubling else GUARD
        return growing

    def improve(self, growing: bool) -> tuple[Descent, bool]:
        """Descend, and find the next subspace. Also says whether rounding ended the descent."""
        lagrangian, factors = self.lagrangian, self.lagrangian.tune(self.factors)
        noise = (_ROUNDING * float(np.finfo(factors.dtype).eps)) ** 2 * lagrangian.inertia
        # The max norm's guard vectors are noise until its multipliers have had time to settle.
        brief = growing and self.error < _TRUSTED_ERROR and not lagrangian.is_max
        steps = _GROWING_STEPS if brief else self.steps
        target = max(self.target, noise)
        deflate = lagrangian.large and not growing and self.error < _DEFLATION_ERROR
        preconditioner = Preconditioner(lagrangian, factors, self.subspace if deflate else None)
        deadline = self.settings.deadline
        descent = descend(lagrangian, factors, preconditioner, steps, target, growing, deadline)
        self.factors, penalty = descent.factors, lagrangian.size.total * lagrangian.norm
        self.error = math.sqrt(descent.residual / (penalty or math.inf))
        lagrangian.fit.settle_repeats()
        self.subspace = self.search(self.factors, self.width, self.error)
        return descent, descent.residual <= noise or descent.stuck

    def report(self) -> Iterate:
        """The factors with their best dual."""
        lagrangian, slack, tol = self.lagrangian, self.slack, self.settings.tol
        dual = lagrangian.fit.z, self.subspace.top
        result = self.judge(*dual)
        lagrangian.resting = slack.applies and slack.gap() <= tol / 4
        if slack.applies and (other := self.judge(slack.dual, 0.0)).estimate < result.estimate:
            dual, result = (slack.dual, 0.0), other
        if result.estimate <= tol:
            # This may be the answer, so drop the columns that are dying and put the rest in order.
            self.factors = self.rank_step(lagrangian, self.factors, self.subspace, self.settings)
            if (tidy := self.judge(*dual)).estimate <= tol:
                return tidy
        return result

    def judge(self, dual: Vector, d: float) -> Iterate:
        """The factors with this dual, whose Z̃ has a spectral norm of about d."""
        lagrangian, n = self.lagrangian, self.lagrangian.n
        factors, x = self.factors, lagrangian.x
        p, q = np.split(self.subspace.weights, [n])
        if lagrangian.is_max:
            d *= math.sqrt(p.sum() * q.sum())
            factors = lagrangian.levelled(factors)
            x = lagrangian.pattern.sample(factors[:n], factors[n:])
        left, right = factors[:n], factors[n:]
        norm = self.problem.norm.of_factors(left, right)
        estimate = estimate_gap(self.problem, x, norm, dual, d)
        return Iterate(Candidate(left, right, dual, (p, q)), estimate)

    def is_capped(self) -> bool:
        """Whether the factors are stationary at `max_rank`, and the optimum is beyond it."""
        if self.factors.shape[1] != self.settings.max_rank or self.lagrangian.in_transit:
            return False
        excess = float(self.subspace.guard_values.max(initial=0) / self.lagrangian.lam - 1)
        tol = self.settings.tol
        return self.error < tol and excess > _CAPPED_MARGIN * self.error + tol

    def plan_descent(
        self, descent: Descent, at_rounding: bool, previous: float, estimate: float
    ) -> None:
        """Set the precision, target and length of the next descent, from the last two gaps."""
        if at_rounding and self.factors.dtype == np.float32:
            self.lagrangian.single = False
        self.target = 0.0
        if 0 < estimate < _CLOSE:
            self.target = descent.residual * min((_AIM * self.settings.tol / estimate) ** 2, 0.1)
        moving = sum(descent.movements) > 0
        if descent.steps == self.steps and (moving or previous / 3 < estimate < _CLOSE):
            self.steps = min(int(self.steps * _STEP_GROWTH), _MOST_STEPS)

    def move_multipliers(self, descent: Descent) -> None:
        """Adjust the penalties, take a multiplier step if one is due, and move lam."""
        lagrangian, movement = self.lagrangian, sum(descent.movements)
        if movement > 0:
            _balance(lagrangian, descent)
            if descent.residual <= 2 * movement:
                lagrangian.update()
        if self.error < _TRUSTED_ERROR:  # a lam that runs ahead of the descent makes it diverge
            lagrangian.advance(lagrangian.lam)


def _balance(lagrangian: Lagrangian, descent: Descent) -> None:
    """Stiffen the terms whose multipliers lag behind an easy descent; soften all for a hard one."""
    movement, rate = sum(descent.movements), descent.updates / descent.steps
    slow = movement > descent.first_movement * _FAST ** (descent.updates / MAX_UPDATES)
    for term, own in zip(lagrangian.terms, descent.movements, strict=True):
        if rate > _EASY and descent.updates > 2 and slow and own > movement / 10:
            term.stiffness *= _STIFFEN
        elif rate < _HARD and descent.steps >= _FIRST_STEPS and own > 0:
            term.stiffness = max(term.stiffness * _SOFTEN, term.least_stiffness)
