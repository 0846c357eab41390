"""Proven bounds, from both sides, on what one given matrix achieves.

The certificate encloses the optimum. Calling a matrix suboptimal or infeasible also takes a lower
bound on its own objective or violation, and calling it optimal takes an upper bound that does not
depend on how it was factored. Every step allows for rounding in the direction that widens a bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import SUM_ERROR, Bounds
from convexmc.proof.answer import furthest, measure
from convexmc.proof.certificate import Certificate, gap


@dataclass(frozen=True)
class Evaluation:
    """Bounds on the norm, loss and objective of X, and on its form's relative `violation`."""

    norm: Bounds
    loss: Bounds
    objective: Bounds
    violation: Bounds


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def evaluate(
    problem: Problem,
    left: Matrix,
    right: Matrix,
    accuracy: float,
    deadline: float = math.inf,
    effects: Vector | None = None,
) -> Evaluation:
    """Bound what X = left @ right.T achieves, with these effects.

    `accuracy` is the relative width to aim for, until `time.perf_counter` reaches `deadline`.
    """
    answer = measure(problem, left, right, effects)
    norm = Bounds(0.0, 0.0)
    if left.any() and right.any():
        lower, upper = problem.norm.enclose(left, right, accuracy, deadline)
        norm = Bounds(lower, min(upper, answer.norm))
    ridge = 0.0 if effects is None else problem.design.penalty(effects).lower
    least = problem.fit.least_loss(answer.x, answer.error) + ridge
    loss = Bounds(max(0.0, least), min(math.inf, problem.most_loss(answer)))
    violation = problem.violation(answer, loss, norm)
    if problem.bounds:
        beyond = _beyond(problem, problem.predicted(left, right, effects))
        violation = Bounds(*map(max, violation, beyond))
    return Evaluation(norm, loss, problem.objective(loss, norm), violation)


def _beyond(problem: Problem, predicted: tuple[Matrix, Matrix]) -> Bounds:
    """How far the prediction is outside its bounds, in the terms of `furthest`."""
    both = (problem.bounds.overshoots(*predicted, rounding=sign) for sign in (-1, 1))
    least, most = (furthest(problem, below + above) for below, above in both)
    return Bounds(max(0.0, least), min(math.inf, most)).widened(SUM_ERROR)


def excess(problem: Problem, objective: Bounds, optimum: Certificate) -> Bounds:
    """Bound (objective − optimum)/objective, relative as the gap is, and 0 if that is negative.

    While the optimum may yet prove to be 0, the excess may be the smaller one, over the spread.
    """
    lower = gap(optimum.upper, objective.lower, problem.gap_scale(optimum.lower))
    return Bounds(lower, gap(optimum.lower, objective.upper, optimum.scale)).widened(SUM_ERROR)
