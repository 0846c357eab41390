"""Proven bounds, from both sides, on what one given answer achieves.

The certificate encloses the optimum. Calling an answer suboptimal or infeasible also takes a lower
bound on its own objective or violation, and calling it optimal takes an upper bound that does not
depend on how it was factored. Every step allows for rounding in the direction that widens a bound.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.rounding import SUM_ERROR, Interval, ratio
from convexmc.program.program import Program
from convexmc.proof.answer import Measured, measure
from convexmc.proof.certificate import Certificate, gap


@dataclass(frozen=True)
class Evaluation:
    """Bounds on the norm, the loss and the objective of an answer, and on its relative violation.

    The loss is f without any indicator, since the violation speaks for those.
    """

    norm: Interval
    loss: Interval
    objective: Interval
    violation: Interval


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def evaluate(
    program: Program,
    left: Matrix,
    right: Matrix,
    theta: Vector,
    norm: Interval,
    size_of_fit: Interval | None = None,
    surplus: float = 0.0,
) -> Evaluation:
    """Bound what X = left @ right.T achieves with the effects θ, given proven bounds on ‖X‖.

    The residual of an exact fit is relative to `size_of_fit`, which by default is ‖X‖. The loss
    that is meant may be less than that at θ, by at most `surplus`. The violation leaves out any
    constraints and structure, which are the terms after the first.
    """
    answer, form = measure(program, left, right, theta), program.form
    norm = Interval(norm.lower, min(norm.upper, answer.norm))
    loss = loss_bounds(program.function.parts, answer)
    loss = Interval(max(0.0, loss.lower - surplus), loss.upper)  # in this order, it drops a NaN
    objective = Interval(*map(form.objective, loss, norm)).widened(2 * EPS)
    overshoot = program.bounds.overshoot(left, right, theta)
    of_bounds = (end / program.scale.deviation for end in overshoot)
    of_residual = _residual_share(program, answer, size_of_fit or norm)
    violations = form.excess(loss, norm), of_residual, of_bounds
    largest_violation = Interval(*map(max, *violations))  # of the lower ends, and of the upper ends
    return Evaluation(norm, loss, objective, largest_violation)


def size_of_entries(program: Program, x: Vector) -> Interval:
    """The size of the entries in the units of the norm, for a fit of which X is only a part."""
    size = _size(program, np.abs(x)).lower
    return Interval(size, size)


def _size(program: Program, distances: Vector) -> Interval:
    """The size, in the units of the norm, of moving the first term's entries by these distances."""
    operator = program.terms[0].operator
    return operator.move_size(distances[: len(operator)], program.norm)


def loss_bounds(parts: list[tuple[Any, slice]], answer: Measured) -> Interval:
    """Bounds on the sum of those functions that are finite everywhere, at the answer's entries."""
    least = most = 0.0
    for function, own in parts:
        if function.finite:
            least += function.least_value_bound(answer.x[own], answer.error[own])
            most += function.value_bound(answer.x[own], answer.error[own])
    return Interval(least, most).widened(len(parts) * EPS)


def _residual_share(program: Program, answer: Measured, norm: Interval) -> Interval:
    """The violation of an exact fit: the norm c of the residual, over min(‖X‖ + 2c, s).

    ‖X‖ + 2c is the objective that `convexmc.proof.answer.upper_bound` gives the repair of X. And s
    is the norm of the residual of a constant prediction, so a large offset cannot hide c.
    """
    low, high = program.domain
    residual = np.abs(program.domain.nearest(answer.x) - answer.x)
    error = np.where(np.isfinite(low) | np.isfinite(high), answer.error, 0.0)  # if it can matter
    least = _size(program, np.maximum(residual - error, 0)).lower
    most = _size(program, residual + error).upper
    spread = program.scale.residual_norm
    lower = ratio(least, min(norm.upper + 2 * least, spread))
    upper = ratio(most, min(norm.lower + 2 * most, spread))
    return Interval(lower, upper).widened(SUM_ERROR)


def excess(program: Program, objective: Interval, optimum: Certificate) -> Interval:
    """Bound (objective − optimum)/objective, relative as the gap is, and 0 if that is negative.

    If the optimum counts as 0, the divisor is at least `Scale.of_gap`, which makes the excess less.
    The lower end uses that divisor if the optimum may count as 0, and the upper end only if it is
    proven to.
    """
    lower = gap(optimum.upper, objective.lower, program.scale.of_gap(optimum.lower))
    upper = gap(optimum.lower, objective.upper, optimum.scale)
    return Interval(lower, upper).widened(SUM_ERROR)
