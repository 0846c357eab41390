"""The outer iteration: a descent at a fixed rank, a search for new directions, and a rank step.

The symbols are those of `lagrangian`. The loop only yields iterates, each with an estimate of its
duality gap. The driver proves the gap, and decides when to stop.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded
from convexmc.solvers.lowrank import rank
from convexmc.solvers.lowrank.descent import (
    Descent,
    descend,
    length_factor,
    residual_noise,
    step_work,
)
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from convexmc.solvers.lowrank.plan import Plan, first_lam
from convexmc.solvers.lowrank.preconditioner import Preconditioner
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.lowrank.subspace import Subspace, search
from convexmc.solvers.parts import separated
from convexmc.solvers.protocol import Iterate, Settings, first_order_solver


def require_singular_value_prox(program: Program) -> None:
    """Refuse a norm whose prox does not threshold singular values, as the max norm's does not."""
    if first_order_solver(program) != "proximal":
        raise OptionError(
            "a max norm, or the norm of a semidefinite X, has no singular value prox; "
            'use {solver:"factored"}'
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
    """Yield the start, and then the iterate after each descent.

    `point` is the iterate before a rank step, and `stepped` is the one after it. `work` counts the
    multiplications in all descents so far. The iterates end only if they stall.
    """
    tol, max_rank, columns = settings.tol, settings.max_rank, program.shape[1]
    penalties = Penalties(program, max_rank is not None, tol)
    kernel, random = penalties.kernel, np.random.default_rng(0)
    plan = Plan(search_width=min(tuning.OVERSAMPLING, columns))

    # The first iteration has no descent: its search and its rank step are from the start itself.
    primal, z, p = _starting_values(kernel, start)
    z = penalties.shared_bounds.together(z)
    block: Matrix = random.standard_normal((columns, plan.search_width))
    subspace = search(kernel, primal.factors, z, p, block)
    yield _estimated(program, primal, z, subspace, tol)
    multipliers = Multipliers(z, p, first_lam(program, penalties, subspace))
    point, curvature = penalties.point(primal, multipliers, plan.penalty_scale)
    stepped = rank_step(point, subspace, curvature, max_rank)
    plan = plan._replace(steps=int(plan.steps * length_factor(stepped)))

    # Separate parts of the data may share columns of W, as `rank.packed` explains. That changes the
    # cells between the parts, so every entry must be a cell, and none a bound, which has no weight.
    may_pack = program.samples_cells and program.function.weights[: kernel.count].all()
    was_packed, is_first, work = False, True, 0.0
    while plan.stalled_iterations < tuning.MOST_STALLED:
        # Set up the Lagrangian at the factors that the rank step gave.
        if may_pack and stepped.rank > max(point.rank, tuning.OVERSAMPLING):
            packed = rank.packed(stepped, curvature)
            was_packed |= packed.rank < stepped.rank
            stepped = packed
        rank_limit = min(columns, max_rank or columns)
        plan = plan.after_rank_step(point.rank, stepped.rank, rank_limit)
        if not is_first:  # the first descent takes the start's multipliers
            multipliers = plan.multipliers(program, point, tol)
        primal = _in_double_precision(stepped) if plan.at_machine_precision else stepped.primal
        point, curvature = penalties.point(primal, multipliers, plan.penalty_scale)

        # Descend.
        descent, noise = _planned_descent(plan, point, curvature, subspace, settings.deadline)
        point, is_first = descent.point, False
        work += descent.steps * step_work(point)

        # Search for new directions, which also estimates the gap, and take the rank step.
        norm_term, totals = point.lagrangian.norm, penalties.repeats.totals(point.z)
        weights = norm_term.dual_weights(point.p, point.factors, point.z, totals, descent.error)
        block = subspace.next_block(min(plan.search_width, columns), random)
        subspace = search(kernel, point.factors, point.z, weights, block)
        result = _estimated(program, _levelled(point), point.z, subspace, tol)
        stepped = rank_step(point, subspace, curvature, max_rank)

        if result.estimate <= tol:  # this may be the answer, so prefer it without its spare columns
            tidy = _estimated(program, _levelled(stepped), point.z, subspace, tol)
            result = tidy if tidy.estimate <= tol else result
            if was_packed and max_rank is None:
                result = separated(program, result)
        yield result._replace(work=work)
        plan = plan.after_descent(program, descent, noise, result.estimate, settings)


def _starting_values(kernel: Kernel, start: Candidate) -> tuple[Primal, Vector, Vector]:
    """The start's W and θ, in the precision to begin with; its dual z; and the norm's weights p."""
    program, norm = kernel.program, kernel.norm
    entry_weights = program.function.weights[: kernel.count]
    entry_weights = np.where(entry_weights > 0, entry_weights, 1.0)  # a bound has no weight
    # Unless the start has weights, each row and column weighs as much as its observations do.
    # One that nothing sees still needs a weight, for the search to divide by.
    loads = [np.where(own > 0, own, own.mean()) for own in program.operator.loads(entry_weights)]
    p = norm.feasible(start.weights or loads)
    single_precision = kernel.count >= tuning.SINGLE_FROM and p.min() > tuning.SINGLE_WEIGHT
    dtype = np.float32 if single_precision else np.float64
    factors: Matrix = norm.stack(start.left, start.right).astype(dtype)
    theta = program.effects_of(start).astype(factors.dtype)
    return Primal.of(kernel, factors, theta), program.design.completed(start.dual), p


def _in_double_precision(point: LagrangianValue) -> Primal:
    """The point's W and θ in double precision, with entries that are as accurate."""
    if point.factors.dtype == np.float64:
        return point.primal
    factors, theta = point.factors.astype(float), point.theta.astype(float)
    return Primal.of(point.lagrangian.kernel, factors, theta)


def _planned_descent(
    plan: Plan, point: LagrangianValue, curvature: Vector, subspace: Subspace, deadline: float
) -> tuple[Descent, float]:
    """The descent that the plan asks for, and its residual's noise, below which it does not aim."""
    diagonal = point.lagrangian.kernel.hessian_diagonal(curvature, point.factors)
    noise = residual_noise(point, curvature, diagonal)
    to_deflate = subspace if plan.deflates(point) else None
    preconditioner = Preconditioner(point, curvature, diagonal, to_deflate)
    steps = plan.steps
    if plan.rank_is_growing and plan.trusts_search:  # the rank then grows in long strides
        steps = point.lagrangian.norm.steps_while_growing(steps)
    target = max(plan.target_residual, noise)
    return descend(point, preconditioner, steps, target, plan.holds_multipliers, deadline), noise


def _levelled(point: LagrangianValue) -> Primal:
    """The point as `NormTerm.levelled` leaves it. Where a ball binds, its norm is the radius."""
    on_norm = point.lagrangian.on_norm
    radius = on_norm.limit if on_norm.has_room(point.lam) else None
    return point.lagrangian.norm.levelled(point.p, point.primal, radius)


def _estimated(
    program: Program, primal: Primal, z: Vector, subspace: Subspace, tol: float
) -> Iterate:
    """The iterate for the driver, with its estimated gap. The subspace is the one found for z."""
    norm, z = program.norm, z[: len(program.operator)]
    left, right = norm.split(primal.factors)
    answer = unrounded(primal.x, norm.of_factors(left, right))
    estimate = estimate_gap(program, answer, z, subspace.dual_norm, primal.theta, tol)
    return Iterate(Candidate(left, right, z, norm.split(subspace.weights), primal.theta), estimate)
