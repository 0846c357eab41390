"""Feasibility restoration: the Gauss–Newton method that takes a nearly feasible answer inside.

A solver meets a constraint only in the limit, and a thin box, such as an equality with a slack,
leaves no room to aim inside it. But near a solution, Newton's method on the constraints alone
converges quadratically, and its least-norm steps change the objective only to first order in the
violation. The proof then only has to confirm that the result is inside.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy  # which loads its sparse.linalg only when that is first used

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import principal_columns
from convexmc.program.candidate import Candidate
from convexmc.program.functions import Ranges
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.kernel import threaded


def restorations(
    program: Program, candidate: Candidate, goal: Ranges, deadline: float
) -> Iterator[Candidate]:
    """Yield answers near the candidate whose entries are within the `goal`, or at its rounding.

    A column of the factors that should be 0 makes the steps singular. So the shortest columns are
    dropped, and each rank that this leaves is tried, the lowest first. The answers end at the
    `deadline`.
    """
    norm, tried = program.norm, set()
    whole = norm.stack(candidate.left, candidate.right)
    for cut in tuning.TRIM_CUTS:
        left, right = norm.split(principal_columns(whole, cut))
        factors = norm.stack(*program.operator.trimmed(left, right, cut))
        if factors.shape[1] not in tried:
            tried.add(factors.shape[1])
            try:
                found = _restored(program, factors, program.effects_of(candidate), goal, deadline)
            except TimeoutError:
                return
            if found:
                left, right = norm.split(found[0])
                yield replace(candidate, left=left, right=right, effects=found[1])


def _restored(
    program: Program, factors: Matrix, theta: Vector, goal: Ranges, deadline: float
) -> tuple[Matrix, Vector] | None:
    """W and θ after Gauss–Newton steps, or None if those stop well short of the goal.

    Distances are measured in X, so each entry's is divided by the length of its row. The steps aim
    inside the goal by as much as the start is outside it, or at the middle of a thinner interval.
    An entry is *active* from the time that it is not that far inside, and is then held at its aim.
    """
    lengths = np.sqrt(program.design.padded(program.operator.squared_lengths))
    lengths[lengths == 0] = 1.0
    x = program.entries(*program.norm.split(factors), theta)
    size = np.abs(x / lengths).max()
    violation = np.abs((goal.nearest(x) - x) / lengths).max()
    margins = np.minimum(
        max(violation, tuning.LEAST_MARGIN * size) * lengths, (goal.high - goal.low) / 2
    )
    aim = Ranges(goal.low + margins, goal.high - margins)
    half_way = Ranges(goal.low + margins / 2, goal.high - margins / 2)

    active, last = margins * 2 >= goal.high - goal.low, np.inf
    for _ in range(tuning.RESTORATION_STEPS):
        outside = half_way.nearest(x) != x
        if not outside.any():
            return factors, theta
        has_grown = (outside & ~active).any()
        active |= outside
        residual = np.where(active, aim.nearest(x) - x, 0.0) / lengths
        length = float(np.linalg.norm(residual))
        if not (length < last / 2 or (has_grown and length < np.inf)):
            break
        change, theta_change = _step(program, factors, active / lengths, residual, deadline)
        factors, theta, last = factors + change, theta + theta_change, length
        x = program.entries(*program.norm.split(factors), theta)
    violation = np.abs((goal.nearest(x) - x) / lengths).max()
    return (factors, theta) if violation <= tuning.LEAST_MARGIN * size else None


def _step(
    program: Program, factors: Matrix, row_scales: Vector, residual: Vector, deadline: float
) -> tuple[Matrix, Vector]:
    """The least changes in W and θ that remove the residual of the scaled entries, to first order.

    Each column of W is scaled by its length, so that a change is measured by its effect on X. That
    makes the least-squares problem as well conditioned as the operator allows.

    Entries that depend on each other at a solution, as those of a structure do, are barely
    independent near one. The Jacobian then has spurious singular values, of about the residual over
    the least singular value of X. The step is damped by that ratio, as in the Levenberg–Marquardt
    method. The damping vanishes with the residual, so the convergence stays quadratic.
    """
    norm, operator, design = program.norm, program.operator.with_cells(threaded), program.design
    left, right = norm.split(factors)
    squares = np.square(factors).sum(axis=0)
    squares += tuning.RESTORATION_SHORTEST * squares.max(initial=0)
    column_scales = 1 / np.sqrt(squares)
    effect_sizes = np.sqrt(np.square(row_scales) @ design.matrix.power(2))
    effect_scales = design.is_free / np.where(effect_sizes > 0, effect_sizes, np.inf)

    def unpacked(step: Vector) -> tuple[Matrix, Vector]:
        in_factors, in_theta = np.split(step, [factors.size])
        return in_factors.reshape(factors.shape) * column_scales, in_theta * effect_scales

    def jacobian(step: Vector) -> Vector:
        if time.perf_counter() > deadline:
            raise TimeoutError
        change, theta_change = unpacked(step)
        d_left, d_right = norm.split(change)
        x = operator.apply(np.hstack([d_left, left]), np.hstack([right, d_right]))
        return row_scales * design.added(x, theta_change)

    def transposed(values: Vector) -> Vector:
        z = row_scales * values
        products = operator.products(z[: len(operator)], left, right)
        in_factors = norm.add_to(np.zeros_like(factors), *products)
        return np.append(in_factors * column_scales, design.transposed @ z * effect_scales)

    shape = len(residual), factors.size + design.size
    matrix = scipy.sparse.linalg.LinearOperator(shape, jacobian, transposed, dtype=float)
    unit, accuracy = np.abs(residual).max(), tuning.RESTORATION_ACCURACY
    step = scipy.sparse.linalg.lsqr(
        matrix,
        residual / unit,
        damp=np.linalg.norm(residual) / squares.min(initial=np.inf),
        atol=accuracy**2,
        btol=accuracy,
        iter_lim=tuning.RESTORATION_LSQR_STEPS,
    )[0]
    return unpacked(unit * step)
