"""What one iteration decides for the next: lam, the multipliers, the penalties and the effort.

Every form is solved as the penalised one, with a lam that moves. It falls by stages to the lam that
was asked for, which is known as continuation, or it seeks the lam at which the radius or the budget
is just met.

The symbols are those of `lagrangian`. A gap here is an estimate of the relative duality gap, `tol`
is the gap that is sought, and a residual is a `Descent.residual`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.program import Program
from convexmc.proof.answer import Measured, loss_within_reach
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded, within_ball
from convexmc.solvers.lowrank.descent import Descent, length_factor, step_work
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties, PenaltyScale
from convexmc.solvers.lowrank.subspace import Subspace
from convexmc.solvers.protocol import Settings


class Plan(NamedTuple):
    """The state of the outer iteration, besides the iterate."""

    #: The number of singular vectors that the next search seeks, beyond the iterate's own.
    search_width: int
    #: Whether the rank has much further to grow.
    rank_is_growing: bool = False
    #: The highest rank so far. A rank that only returns to it is not growing, or there could be a
    #: cycle.
    highest_rank: int = 0

    #: The most steps of the next descent.
    steps: int = tuning.FIRST_STEPS
    #: The residual at which it may end sooner.
    target_residual: float = 0.0
    #: The factors on its penalty parameters.
    penalty_scale: PenaltyScale = PenaltyScale(*np.ones(3))
    #: Whether it should begin with a multiplier step.
    update_multipliers: bool = False
    #: Whether the multipliers are good enough already, so that only the factors need to improve.
    multipliers_converged: bool = False

    #: The relative error of the last iterate's factors.
    error: float = 0.0
    #: Its estimated gap, and the least one so far.
    gap: float = math.inf
    best_gap: float = math.inf
    #: Whether rounding limited the last descent. If that was in single precision, the next is not.
    at_machine_precision: bool = False
    #: How many iterations in a row were stationary, and did little for the gap.
    stalled_iterations: int = 0

    @property
    def trusts_search(self) -> bool:
        """Whether the vectors that a search finds show the optimum, not the iterate's error."""
        return self.error < tuning.TRUSTED_ERROR

    @property
    def holds_multipliers(self) -> bool:
        """Whether the multipliers are to stay as they are, since a step would only disturb."""
        return self.rank_is_growing or self.multipliers_converged

    def deflates(self, point: LagrangianValue) -> bool:
        """Whether the last subspace is accurate enough to precondition with, and that would pay."""
        accurate = not self.rank_is_growing and self.error < tuning.DEFLATION_ERROR
        return accurate and step_work(point) > tuning.OVERHEAD + tuning.DEFLATION_FROM

    def multipliers(self, program: Program, point: LagrangianValue, tol: float) -> Multipliers:
        """The multipliers after the descent to `point`. While the rank grows, lam stays put."""
        lam = point.effective_lam if self.rank_is_growing else _next_lam(program, point, tol)
        if self.update_multipliers and not self.holds_multipliers:
            return Multipliers(point.z, point.p, lam)
        lagrangian = point.lagrangian
        return Multipliers(lagrangian.fit.held(point.z), lagrangian.norm.multiplier, lam)

    def after_rank_step(self, old_rank: int, new_rank: int, rank_limit: int) -> Plan:
        """The plan after a rank step.

        The rank is growing if the step added many of the vectors that the search found. The next
        search is then wider, if its vectors can be trusted.
        """
        took_much = new_rank - old_rank >= self.search_width // tuning.GROWING_ONE_IN
        growing = took_much and self.highest_rank < new_rank < rank_limit
        width = tuning.OVERSAMPLING
        if growing and self.trusts_search:
            width = max(width, min(tuning.SEARCH_GROWTH * self.search_width, new_rank))
        highest = max(self.highest_rank, new_rank)
        return self._replace(search_width=width, rank_is_growing=growing, highest_rank=highest)

    def after_descent(
        self, program: Program, descent: Descent, noise: float, gap: float, settings: Settings
    ) -> Plan:
        """The plan after a descent to this estimated gap. `noise` is the floor of its residual."""
        plan = self._with_stall_counted(program, descent, noise, gap, settings)
        plan = plan._with_multipliers_planned(program, descent, gap, settings.tol)
        plan = plan._with_effort_planned(descent, gap, settings.tol)
        # Those steps compare the new gap with the old ones, so it is recorded last.
        return plan._replace(error=descent.error, gap=gap, best_gap=min(self.best_gap, gap))

    def _is_slow(self, gap: float) -> bool:
        """Whether this gap is less of a gain on the last one than an iteration should bring."""
        return gap > self.gap / tuning.EXPECTED_PROGRESS

    def _with_stall_counted(
        self, program: Program, descent: Descent, noise: float, gap: float, settings: Settings
    ) -> Plan:
        """The plan that records whether the iteration stalled.

        It did if the iterate cannot move, and the gap has hardly fallen. What can hold an iterate
        is rounding or a limit on the rank, but neither does so while lam has yet to change.
        """
        # Rounding slows a descent well before it stops it, so a slow one counts from further off.
        floor = noise * tuning.NEAR_NOISE if self._is_slow(gap) else noise
        at_machine_precision = descent.line_search_failed or descent.residual <= floor
        point, tol = descent.point, settings.tol
        at_rank_limit = point.rank == settings.max_rank and descent.error < tol
        stationary = (at_machine_precision or at_rank_limit) and _lam_is_final(program, point, tol)
        count = 0
        if stationary and gap > tuning.STALLED_SHARE * self.best_gap:
            count = self.stalled_iterations + 1
        return self._replace(at_machine_precision=at_machine_precision, stalled_iterations=count)

    def _with_multipliers_planned(
        self, program: Program, descent: Descent, gap: float, tol: float
    ) -> Plan:
        """The plan that says whether the multipliers step next, and with what penalty parameters.

        The stall must have been counted already.
        """
        point = descent.point
        answer = unrounded(point.x, program.norm.of_factors(*program.norm.split(point.factors)))
        converged = self._have_converged(program, descent, answer, gap, tol)
        if self.stalled_iterations:
            # The rounding in z is in proportion to the penalty parameters. The square root undoes
            # half of the steps by which they grew.
            scale = np.sqrt(self.penalty_scale)
        elif converged:
            scale = self._eased_scale(gap, tol)
        else:
            scale = self._raised_scale(program, descent, answer)
        # The residual is the squared multiplier step plus the squared gradient. While multipliers
        # are held it is the gradient's alone, which makes this test easier to pass.
        step_outweighs_gradient = descent.squared_step >= descent.residual / 2
        return self._replace(
            penalty_scale=PenaltyScale(*scale),
            update_multipliers=step_outweighs_gradient,
            multipliers_converged=converged,
        )

    def _have_converged(
        self, program: Program, descent: Descent, answer: Measured, gap: float, tol: float
    ) -> bool:
        """Whether the multipliers would still move, but are good enough to be held where they are.

        Only z is tested. So if they were held already and the gap got worse, then the norm's
        weights may yet have to move, and the answer is no.
        """
        held_in_vain = self.multipliers_converged and gap > self.gap
        if held_in_vain or not descent.squared_step > 0:
            return False
        return _closes_gap(program, descent.point, answer, tol)

    def _with_effort_planned(self, descent: Descent, gap: float, tol: float) -> Plan:
        """The plan that says when the next descent is to end.

        It may be longer if this one was slow, or if it has multipliers to bring in as well.
        """
        steps = self.steps
        if self._is_slow(gap) or descent.squared_step > 0:
            steps = self._more_steps(descent)
        target = _target_residual(descent.residual, gap, tol)
        return self._replace(steps=steps, target_residual=target)

    def _more_steps(self, descent: Descent) -> int:
        """A longer limit on the steps of a descent, if this one used them all."""
        if descent.steps != self.steps:
            return self.steps
        growth = tuning.STEP_GROWTH ** length_factor(descent.point)
        return min(int(self.steps * growth), tuning.MOST_STEPS)

    def _eased_scale(self, gap: float, tol: float) -> Vector:
        """The penalty scale with some of its growth undone, for a better conditioned descent."""
        shrink = tuning.PENALTY_GROWTH if gap > tuning.FAR_FROM_TOL * tol else 1.0
        return np.maximum(np.divide(self.penalty_scale, shrink), 1)

    def _raised_scale(self, program: Program, descent: Descent, answer: Measured) -> Vector:
        """The penalty scale, raised for each term whose multiplier lags.

        In a ball that holds a perfect fit, lam falls without end. The fit's penalty parameter is in
        proportion to lam and must not follow it down, so then it is raised too.
        """
        fit_lags, weights_lag, constraint_lags = descent.lagging
        loss = abs(descent.point.fit.value)
        answer = within_ball(program, answer, descent.point.theta)
        fits_perfectly = min(loss, loss_within_reach(program, answer, loss)) == 0
        raised = fit_lags or fits_perfectly, weights_lag, constraint_lags
        return np.where(raised, tuning.PENALTY_GROWTH, 1) * self.penalty_scale


def first_lam(program: Program, penalties: Penalties, start: Subspace) -> float:
    """The lam of the first descent.

    At an optimum the dual norm of Z is lam, so the start's dual norm is the lam that suits it. The
    penalised form takes one stage from there, towards the lam that was asked for. The other forms
    stay there, unless the start is X = 0, which only a lower lam can move.
    """
    shares = penalties.shares(start.weights)
    # For a Z of rank 1, the dual norm is about |z| over the typical share. With N entries of size
    # 1, that is √N over |shares|/√N.
    unit = len(shares) / float(np.linalg.norm(shares))
    lam = start.dual_norm
    if not lam > tuning.NEGLIGIBLE_DUAL * unit:  # such a Z is only rounding, and suggests no lam
        lam = tuning.STAND_IN_DUAL * unit
    if asked := program.form.lam:
        return max(lam / tuning.LAM_STRIDE, asked)
    return lam if start.factors.size else lam / tuning.LAM_ROOM


def _next_lam(program: Program, point: LagrangianValue, tol: float) -> float:
    """The next stage of the continuation, or else the lam that a constraint has led to."""
    if asked := program.form.lam:
        return max(point.effective_lam / tuning.LAM_STRIDE, asked)
    # In a ball, lam costs the lower bound at most lam·radius. Within tol, it need fall no further.
    affordable = tuning.GAP_AIM * tol * abs(point.fit.value)
    small_enough = affordable / (program.form.norm_multiplier.limit or math.inf)
    return max(point.effective_lam, small_enough)


def _lam_is_final(program: Program, point: LagrangianValue, tol: float) -> bool:
    """Whether lam has no stage left, and no constraint's multiplier was stopped by its range."""
    lagrangian = point.lagrangian
    clipped = lagrangian.on_loss.clips(point.nu) or lagrangian.on_norm.clips(point.lam)
    return not clipped and math.isclose(point.effective_lam, _next_lam(program, point, tol))


def _closes_gap(program: Program, point: LagrangianValue, answer: Measured, tol: float) -> bool:
    """Whether z would close the gap if its dual norm were lam.

    At a minimum of the Lagrangian that dual norm is at most lam, so then only W needs to improve.
    """
    z = point.z[: len(program.operator)]
    gap = estimate_gap(program, answer, z, point.effective_lam, point.theta, tol)
    return gap < tuning.GAP_AIM * tol


def _target_residual(residual: float, gap: float, tol: float) -> float:
    """The residual at which the gap should be within `tol`, and well below what it is.

    The gap is about in proportion to the length of the gradient, and so to the square root of the
    residual.
    """
    if not gap:
        return 0.0
    reduction = min(tuning.GAP_AIM * tol / gap, 1 / tuning.EXPECTED_PROGRESS)
    return residual * reduction**2
