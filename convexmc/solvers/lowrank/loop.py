"""The outer loop: a descent at a fixed rank, a look at the spectrum, and a rank step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.program import Candidate, Program
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded
from convexmc.solvers.lowrank import rank
from convexmc.solvers.lowrank.descent import descend, step_work, stretch
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from convexmc.solvers.lowrank.plan import Plan, first_lam, next_multipliers
from convexmc.solvers.lowrank.preconditioner import Preconditioner
from convexmc.solvers.lowrank.subspace import Subspace, dual_weights, search
from convexmc.solvers.parts import separated
from convexmc.solvers.protocol import Iterate, Settings, first_order_solver


def require_singular_value_prox(program: Program) -> None:
    """Refuse a norm whose prox does not threshold singular values, as the max norm's does not."""
    if first_order_solver(program) != "proximal":
        raise OptionError(
            'a max norm, or the norm of a semidefinite X, has no singular value prox; use {solver:"factored"}'
        )


def proximal(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates when the rank step thresholds singular values."""
    return _iterate(program, start, settings, rank.threshold)


def factored(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates when the rank step projects onto the semidefinite cone."""
    return _iterate(program, start, settings, rank.project)


def _iterate(
    program: Program, start: Candidate, settings: Settings, rank_step: rank.RankStep
) -> Iterator[Iterate]:
    """Yield the start, and then the iterate after each descent."""
    tol, cap, norm, m = settings.tol, settings.max_rank, program.norm, program.shape[1]
    penalties, random = Penalties(program, cap is not None, tol), np.random.default_rng(0)
    kernel, plan = penalties.kernel, Plan(min(tuning.OVERSAMPLING, m))
    judged = partial(_judged, program, tol)

    weights = program.function.weights[: kernel.count]
    p = norm.feasible(start.weights or program.operator.loads(np.where(weights > 0, weights, 1.0)))
    single = kernel.count >= tuning.SINGLE_FROM and p.min() > tuning.SINGLE_WEIGHT
    factors: Matrix = norm.stack(start.left, start.right).astype(
        np.float32 if single else np.float64
    )
    theta = program.effects_of(start).astype(factors.dtype)
    x, z = kernel.entries(factors, theta), program.design.completed(start.dual)
    subspace = search(kernel, factors, z, p, random.standard_normal((m, plan.width)))
    yield judged(factors, theta, x, z, subspace)

    multipliers = Multipliers(z, p, first_lam(program, penalties, subspace))
    point, curvature = penalties.point(factors, theta, x, multipliers, plan.gains)
    moved, work = rank_step(point, subspace, curvature, cap), 0.0
    plan = plan._replace(steps=int(plan.steps * stretch(moved)))
    # Parts of the data may share columns, unless bounds or the operator see the cells between them.
    may_pack = program.samples_cells and program.function.weights[: kernel.count].all()
    is_packed = False
    while plan.idle < tuning.MOST_IDLE:
        if may_pack and moved.factors.shape[1] > max(point.factors.shape[1], tuning.OVERSAMPLING):
            whole, moved = moved, rank.packed(moved, curvature)
            is_packed |= moved is not whole
        plan = plan.for_rank(point.factors.shape[1], moved.factors.shape[1], min(m, cap or m))
        if work:
            multipliers = next_multipliers(program, point, plan, tol)
        factors, theta, x = moved.factors, moved.theta, moved.x
        if plan.rounded and factors.dtype == np.float32:
            factors, theta = factors.astype(np.float64), theta.astype(np.float64)
            x = kernel.entries(factors, theta)
        point, curvature = penalties.point(factors, theta, x, multipliers, plan.gains)

        noise = (tuning.ROUNDINGS * float(np.finfo(x.dtype).eps)) ** 2 * float(
            curvature @ np.square(x)
        )
        brief = plan.growing and plan.trusted and norm.fixed
        steps, target = tuning.GROWING_STEPS if brief else plan.steps, max(plan.target, noise)
        metric = Preconditioner(point, curvature, subspace if plan.deflates(point) else None)
        descent = descend(point, metric, steps, target, plan.holds, settings.deadline)
        point, work = descent.point, work + descent.steps * step_work(point)

        weights = dual_weights(point, penalties.repeats.totals(point.z), descent.error)
        block = subspace.block(min(plan.width, m), random)
        subspace = search(kernel, point.factors, point.z, weights, block)
        result = judged(*_levelled(point), point.z, subspace)
        moved = rank_step(point, subspace, curvature, cap)
        if result.estimate <= tol:  # this may be the answer, and the rank step has tidied it
            tidy = judged(*_levelled(moved), point.z, subspace)
            result = tidy if tidy.estimate <= tol else result
            result = separated(program, result) if is_packed and cap is None else result
        yield result._replace(work=work)
        plan = plan.after(program, descent, noise, result.estimate, settings)


def _levelled(point: LagrangianValue) -> tuple[Matrix, Vector, Vector]:
    """Factors whose active rows have one length, which only capped rows exceed; θ; and the entries.

    Where the weights can move, the longest row sets the norm, so its excess would be an error of
    first order in the objective. The multipliers balance the fit's gradient, so levelling leaves
    one of second order.
    """
    own, a = point.lagrangian, point.a
    if own.norm.penalty is None:
        return point.factors, point.theta, point.x
    norm = own.kernel.norm
    radius = own.on_norm.limit / len(norm.sides) if own.on_norm.curvature(point.lam) else None
    level = norm.by_side(lambda side, p, a: side.levelled(p, a, radius), point.p, a)
    factors = point.factors * np.sqrt(np.where(a > 0, level / a, 1)).astype(a.dtype)[:, None]
    return factors, point.theta, own.kernel.entries(factors, point.theta)


def _judged(
    program: Program,
    tol: float,
    factors: Matrix,
    theta: Vector,
    x: Vector,
    z: Vector,
    subspace: Subspace,
) -> Iterate:
    """The variables, whose entries are x, with the dual z that the subspace was found for."""
    norm, z = program.norm, z[: len(program.operator)]
    left, right = norm.split(factors)
    answer = unrounded(x, norm.of_factors(left, right))
    estimate = estimate_gap(program, answer, z, subspace.top, theta, tol)
    return Iterate(Candidate(left, right, z, norm.split(subspace.weights), theta), estimate)
