"""The outer loop: a descent at a fixed rank, a look at the spectrum, and a rank step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.errors import OptionError
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.estimate import estimate_gap
from convexmc.solvers.lowrank import rank, tuning
from convexmc.solvers.lowrank.descent import descend, step_work, stretch
from convexmc.solvers.lowrank.lagrangian import Point
from convexmc.solvers.lowrank.merging import merged
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from convexmc.solvers.lowrank.plan import Plan, first_lam, next_multipliers
from convexmc.solvers.lowrank.preconditioner import Preconditioner
from convexmc.solvers.lowrank.subspace import Subspace, dual_weights, search
from convexmc.solvers.parts import separated
from convexmc.solvers.protocol import Iterate, Settings

_SINGLE_WEIGHT = 1e-14  # with smaller norm weights, Z̃ᵀZ̃ could overflow single precision
_ROUNDINGS = 4  # the residual cannot fall below what errors of this many ε in x would cause
_IDLE = 10  # iterations that are stationary and gain nothing, before giving up


def require_fixed_weights(problem: Problem) -> None:
    """Refuse a max norm, whose prox is as hard as the whole problem."""
    if not problem.norm.fixed:
        message = 'the {} norm has no singular value prox; use {solver:"factored"}'
        raise OptionError(message, problem.norm.name)


def proximal(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates when the rank step thresholds singular values."""
    return merged(partial(_iterate, settings=settings, rank_step=rank.threshold), problem, start)


def factored(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates when the rank step projects onto the semidefinite cone."""
    return _iterate(problem, start, settings, rank.project)


def _iterate(
    problem: Problem, start: Candidate, settings: Settings, rank_step: rank.RankStep
) -> Iterator[Iterate]:
    """Yield the start, and then the iterate after each descent."""
    tol, cap, (_, m) = settings.tol, settings.max_rank, problem.shape
    penalties, random = Penalties(problem, cap is not None, tol), np.random.default_rng(0)
    operator, plan = penalties.operator, Plan(min(tuning.GUARD, m))
    guesses = start.weights or problem.operator.loads(problem.data.weights + bool(problem.bounds))
    p = np.hstack([s.feasible(own) for s, own in zip(problem.weight_set, guesses, strict=True)])
    single = len(problem.data) >= tuning.SINGLE_FROM and p.min() > _SINGLE_WEIGHT
    factors: Matrix = np.vstack(
        [start.left, start.right], dtype=np.float32 if single else np.float64
    )
    effects = np.zeros(len(operator.ridge)) if start.effects is None else start.effects
    x = operator.entries(factors, effects := effects.astype(factors.dtype))
    judged = partial(_judged, problem, tol)
    subspace = search(operator, factors, start.dual, p, random.standard_normal((m, plan.width)))
    yield judged(factors, effects, x, start.dual, subspace)

    multipliers = Multipliers(start.dual, p, first_lam(problem, penalties, subspace))
    point, curvature = penalties.point(factors, effects, x, multipliers, plan.gains)
    moved, work = rank_step(point, subspace, curvature, cap), 0.0
    plan = plan._replace(steps=int(plan.steps * stretch(moved)))
    shared = False  # whether parts of the data may have come to share columns
    while plan.idle < _IDLE:
        grew = moved.factors.shape[1] > max(point.factors.shape[1], tuning.GUARD)
        if grew and not (problem.features or problem.bounds):
            whole, moved = moved, rank.packed(moved, curvature)
            shared |= moved is not whole
        plan = plan.for_rank(point.factors.shape[1], moved.factors.shape[1], min(m, cap or m))
        if work:
            multipliers = next_multipliers(problem, point, plan, tol)
        factors, effects, x = moved.factors, moved.effects, moved.x
        if plan.rounded and factors.dtype == np.float32:
            factors, effects = factors.astype(np.float64), effects.astype(np.float64)
            x = operator.entries(factors, effects)
        point, curvature = penalties.point(factors, effects, x, multipliers, plan.gains)

        metric = Preconditioner(point, curvature, subspace if plan.deflates(point) else None)
        noise = (_ROUNDINGS * float(np.finfo(x.dtype).eps)) ** 2 * float(curvature @ np.square(x))
        steps = (
            tuning.GROWING_STEPS
            if plan.growing and plan.trusted and problem.norm.fixed
            else plan.steps
        )
        target = max(plan.target, noise)
        descent = descend(point, metric, steps, target, plan.holds, settings.deadline)
        point, work = descent.point, work + descent.steps * step_work(point)
        weights = dual_weights(point, penalties.repeats.totals(point.z), descent.error)
        block = subspace.block(min(plan.width, m), random)
        subspace = search(operator, point.factors, point.z, weights, block)
        result = judged(*_levelled(point), point.z, subspace)
        moved = rank_step(point, subspace, curvature, cap)
        if result.estimate <= tol:  # this may be the answer, and the rank step has tidied it
            tidy = judged(*_levelled(moved), point.z, subspace)
            result = tidy if tidy.estimate <= tol else result
            result = separated(problem, result) if shared and cap is None else result
        yield result._replace(work=work)
        plan = plan.after(problem, descent, noise, result.estimate, settings)


def _levelled(point: Point) -> tuple[Matrix, Vector, Vector]:
    """Factors whose active rows have one length, which only capped rows exceed; θ; and the entries.

    Where the weights can move, the longest row sets the norm, so its excess would be an error of
    first order in the objective. The multipliers balance the fit's pull, so levelling leaves one
    of second order.
    """
    own, a, p = point.lagrangian, point.a, point.p
    if own.norm.penalty is None:
        return point.factors, point.effects, point.x
    binds = own.norm_term.limit / 2 if own.norm_term.curvature(point.lam) else None
    level = np.hstack([side.levelled(p[k], a[k], binds) for side, k in own.norm.parts])
    factors = point.factors * np.sqrt(np.where(a > 0, level / a, 1)).astype(a.dtype)[:, None]
    return factors, point.effects, own.operator.entries(factors, point.effects)


def _judged(
    problem: Problem,
    tol: float,
    factors: Matrix,
    effects: Vector,
    x: Vector,
    z: Vector,
    subspace: Subspace,
) -> Iterate:
    """The variables, whose entries are x, with the dual z that the subspace was found for."""
    n = problem.shape[0]
    left, right, p, q = factors[:n], factors[n:], subspace.weights[:n], subspace.weights[n:]
    norm = problem.norm.of_factors(left, right)
    estimate = estimate_gap(problem, x, norm, z, subspace.top, effects, tol)
    return Iterate(Candidate(left, right, z, (p, q), effects), estimate)
