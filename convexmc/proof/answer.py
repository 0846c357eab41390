"""The upper bound: the objective of an answer, once it has been made feasible.

An answer is an X and a θ. It may be outside the domain of f, or over its budget. The proof then
shows that a feasible *repair* of it exists, without forming one: it finds feasible entries nearby,
and the operator bounds the norm c of a *correction* to X that gives those entries. The objective
with the norm ‖X‖ + c bounds the optimum.

The answer that is returned is X itself, and not its repair. So the bound is raised until the gap
is at least X's *violation*, which is how far X is from feasible, relative to `Program.scale`. A
small gap then shows that X is nearly feasible too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, UNDERFLOW, Mask, Matrix, Vector
from convexmc.linalg.rounding import SUM_ERROR, Interval, magnitudes, ratio
from convexmc.program.corrections import Reach
from convexmc.program.functions import Ranges
from convexmc.program.program import Program

_FIRST_STEP = 1.05  # times the step towards the minimiser that the tangent says the budget needs
_MOST_VIOLATION = 0.5  # a larger violation raises the bound no further


class Measured(NamedTuple):
    """What an X and a θ come to: the entries are within x ± error, and ‖X‖ is at most `norm`."""

    x: Vector
    error: Vector
    norm: float


class UpperBound(NamedTuple):
    """The optimum is at most `value`.

    If `scale` is positive, the optimum counts as 0, and the gap is relative to at least `scale`.
    """

    value: float
    scale: float = 0.0


class Repair(NamedTuple):
    """Some correction of norm at most `correction` makes X feasible, with f at most `loss`."""

    loss: float
    correction: float


def measure(program: Program, left: Matrix, right: Matrix, theta: Vector) -> Measured:
    """The answer X = left @ right.T with the effects θ, with every rounding allowed for."""
    operator, design, norm = program.operator, program.design, _norm_bound(program, left, right)

    def with_effects(of_matrix: Vector, error: Vector) -> Measured:
        error = design.padded(error) + design.error_bound(of_matrix, theta)
        return Measured(design.added(of_matrix, theta), error, norm)

    answer = with_effects(operator.apply(left, right), operator.error_bound(left, right))
    if operator.has_long_sums and _is_mostly_rounding(program, answer):
        return with_effects(*operator.enclosure(left, right))
    return answer


def _is_mostly_rounding(program: Program, answer: Measured) -> bool:
    """Whether the errors in the entries more than double a part of f, as in a very thin box."""
    x, error = answer.x, answer.error
    return any(
        part.value_bound(x[own], error[own]) > 2 * part.value_bound(x[own], 0 * error[own])
        for part, own in program.function.parts
    )


def _norm_bound(program: Program, left: Matrix, right: Matrix) -> float:
    """At least the norm of left @ right.T. It is 0 only if a factor is, and never by underflow."""
    (u, u_unit), (v, v_unit) = magnitudes(left), magnitudes(right)
    if not (u_unit and v_unit):
        return 0.0
    # The norm is summed down each column, in which zeros add no rounding, and across the columns.
    terms = max(np.count_nonzero(side.any(axis=1)) for side in (left, right)) + left.shape[1] + 8
    unit = u_unit * v_unit + UNDERFLOW
    return unit * program.norm.of_factors(u, v) * (1 + terms * EPS) + UNDERFLOW


def upper_bound(program: Program, answer: Measured) -> UpperBound:
    """An upper bound on the optimum, which is infinite if the answer cannot be made feasible.

    Any bounds on the cells that the answer may break must be among the program's terms.
    """
    form, norm = program.form, answer.norm
    loss = program.function.value_bound(answer.x, answer.error)
    if _within_budget(program, answer, loss):
        repair, violation = Repair(loss, 0.0), 0.0
    else:
        repair = _repaired(program, answer)
        violation = min(_violation(program, answer, repair) * (1 + 4 * SUM_ERROR), _MOST_VIOLATION)
        norm = (norm + repair.correction) * (1 + 2 * EPS)
    # Where the norm is the objective, the correction counts twice, so that the gap also shows how
    # near X is to a feasible matrix.
    surcharge = repair.correction if form.budget < math.inf else 0.0
    upper = form.objective(repair.loss, norm + surcharge) * (1 + 4 * EPS)
    upper += min(form.lam, norm, UNDERFLOW)  # lam·norm may have underflowed, unless either is 0
    if not (norm <= form.radius and repair.loss < math.inf and upper < math.inf):
        return UpperBound(math.inf)
    optimum_at_most = min(upper, loss_within_reach(program, answer, upper))
    scale = program.scale.of_gap(optimum_at_most)
    # The gap is over the larger of the bound and the scale. Either way, it reaches the violation.
    return UpperBound(float(max(upper / (1 - violation), upper + violation * scale)), scale)


def loss_within_reach(program: Program, answer: Measured, upper: float) -> float:
    """A second upper bound on the optimum in a ball, which may show that it counts as 0; or inf.

    X is corrected so that every group of entries that can have no loss has none. If that stays in
    the ball, the optimum is at most the loss of the other entries. It is only tried if the
    objective, `upper`, is small.
    """
    radius = program.form.radius
    has_room, is_small = answer.norm < radius < math.inf, upper < program.scale.of_gap(0.0)
    if not (has_room and is_small and program.separable):
        return math.inf
    best, group = program.minimisers, program.groups.number
    if (answer.norm + _scaling(program, answer)) * (1 + 2 * EPS) <= radius:
        return 0.0
    moves = _movable(program) & ~np.isin(group, group[best.imperfect])
    correction, spill = _correction(program, answer, best.ranges.nearest(answer.x), moves)
    if not (answer.norm + correction) * (1 + 2 * EPS) <= radius:
        return math.inf
    stays = np.flatnonzero(~moves)
    if not stays.size:
        return 0.0
    return program.function.subset(stays).value_bound(
        answer.x[stays], (answer.error + spill)[stays]
    )


def _within_budget(program: Program, answer: Measured, loss: float) -> bool:
    """Whether f is proven finite and within any budget, given an upper bound on it, `loss`.

    Where only rounding could decide that, and the entries are exact, f is summed in fractions.
    """
    function, budget = program.function, program.form.budget
    if loss <= budget:
        return loss < math.inf
    if answer.error.any() or not loss <= budget * (1 + 4 * SUM_ERROR):
        return False
    exact = function.exact_value(answer.x)
    return exact is not None and exact <= budget


def feasible_entries(program: Program, answer: Measured) -> tuple[Measured, float, Mask]:
    """The entries that a repair aims for, an upper bound on f there, and which entries it moves.

    The answer's entries are projected onto the domain of f. Under a budget, they are then moved on
    towards the minimisers of f. The `norm` of the result is not measured, and is left at 0.
    """
    (first, group), (low, high) = program.groups, program.domain
    x, error = answer.x[first][group], answer.error[first][group]  # one value for each group
    outside = ~((low <= x - error) & (x + error <= high))
    moves = _movable(program) & (outside | (program.form.budget < math.inf))
    # A correction takes an entry exactly to its target, so an entry that moves has no error.
    inside = Measured(np.where(moves, program.domain.nearest(x), x), np.where(moves, 0, error), 0.0)
    target, loss = _towards_budget(program, inside, moves)
    return target, loss, moves


def _repaired(program: Program, answer: Measured) -> Repair:
    """The repair by a correction from the operator, or by scaling if that takes less norm."""
    if not program.separable:
        return Repair(math.inf, math.inf)
    target, loss, moves = feasible_entries(program, answer)
    correction, spill = _correction(program, answer, target.x, moves)
    if spill.any():
        target = target._replace(error=target.error + spill)
        loss = program.function.value_bound(target.x, target.error)
    if not _within_budget(program, target, loss):
        correction = math.inf
    scaling = _scaling(program, answer)
    return Repair(0.0, scaling) if scaling < correction else Repair(loss, correction)


def _towards_budget(program: Program, start: Measured, moves: Mask) -> tuple[Measured, float]:
    """Entries between `start` and the minimisers of f, and an upper bound on f there.

    The step is doubled until they meet the budget. If none does, they are the minimisers.
    """
    function, budget = program.function, program.form.budget
    x, error = start.x, start.error
    if (loss := function.value_bound(x, error)) <= budget:
        return start, loss
    best = np.where(moves, program.minimisers.ranges.nearest(x), x)
    slope = float(function.gradient(x) @ (x - best))
    # By convexity, no shorter step than the tangent's will do.
    step = max(_FIRST_STEP * (loss - budget) / slope, EPS) if slope > 0 else 1.0
    while step < 1:
        moved = program.domain.nearest(x + step * (best - x))
        if (loss := function.value_bound(moved, error)) <= budget:
            return start._replace(x=moved), loss
        step *= 2
    return start._replace(x=best), function.value_bound(best, error)


def _movable(program: Program) -> Mask:
    """Which entries a correction can move. It cannot move those that are effects by themselves."""
    return program.design.padded(program.corrector.moves) > 0


def _correction(
    program: Program, answer: Measured, target: Vector, moves: Mask
) -> tuple[float, Vector]:
    """The norm and the spill of a correction that takes the entries in `moves` to `target`."""
    first, group = program.groups
    distances = np.zeros(len(first))
    np.maximum.at(distances, group, program.function.rounding)  # a target may itself be rounded
    distances += np.abs(target - answer.x)[first] + answer.error[first]
    count = len(program.operator)
    norm, spill = program.corrector.bound(np.where(moves, distances[group], 0.0)[:count])
    return norm, program.design.padded(np.broadcast_to(spill, count))


def _scaling(program: Program, answer: Measured) -> float:
    """The norm that scaling X and θ up adds, if that takes f to 0, or else inf.

    It does for the hinge loss, once every entry has the sign of its label. This works for any
    operator. It changes every cell, so bounds on the cells rule it out.
    """
    if program.bounds.reach < Reach.ANYTHING or program.minimisers.imperfect.size:
        return math.inf
    low, high = program.minimisers.ranges
    error = answer.error + 4 * EPS * np.abs(answer.x) + program.function.rounding
    known = Ranges(answer.x - error, answer.x + error)
    # An entry whose interval excludes 0 needs the factor that takes it to the nearer end.
    needed = np.where(low > 0, low / known.low, np.where(high < 0, high / known.high, 1.0))
    factor = needed.max(initial=1.0) * (1 + 4 * EPS)
    reaches = ((low <= factor * known.low) & (factor * known.high <= high)).all()
    return (factor - 1) * answer.norm if reaches else math.inf


def _violation(program: Program, answer: Measured, repair: Repair) -> float:
    """How far X is from feasible, as the largest of three relative measures.

    They are the distance of an entry from the domain of f, the norm of the correction, and the
    share by which f is over the budget. The first two are 0 unless `Program.scale` has their unit.
    """
    if repair.correction == math.inf:
        return math.inf
    scale, inside = program.scale, program.domain.nearest(answer.x)
    distances = np.abs(inside - answer.x) + answer.error
    overshoot = distances[inside != answer.x].max(initial=0.0)
    finite = ((part, own) for part, own in program.function.parts if part.finite)
    loss = sum(part.value_bound(answer.x[own], answer.error[own]) for part, own in finite)
    excess = program.form.excess(Interval(0.0, loss), Interval(0.0, 0.0)).upper
    return max(overshoot / scale.deviation, ratio(repair.correction, scale.residual_norm), excess)
