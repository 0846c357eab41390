"""Proven bounds, from both sides, on what one given matrix achieves.

The certificate encloses the optimum. Calling a matrix suboptimal or infeasible also takes a lower
bound on its own objective or violation, and calling it optimal takes an upper bound that does not
depend on how it was factored. Every step allows for rounding in the direction that widens a bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import SUM_ERROR, Bounds
from convexmc.proof.certificate import Certificate, gap, measure


@dataclass(frozen=True)
class Evaluation:
    """Bounds on the norm, loss and objective of X, and on its form's relative `violation`."""

    norm: Bounds
    loss: Bounds
    objective: Bounds
    violation: Bounds


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def evaluate(
    problem: Problem, left: Matrix, right: Matrix, accuracy: float, deadline: float = math.inf
) -> Evaluation:
    """Bound what X = left @ right.T achieves.

    `accuracy` is the relative width to aim for, until `time.perf_counter` reaches `deadline`.
    """
    x, error, as_given = measure(problem, left, right)
    norm = Bounds(0.0, 0.0)
    if left.any() and right.any():
        lower, upper = problem.norm.enclose(left, right, accuracy, deadline)
        norm = Bounds(lower, min(upper, as_given))
    least, most = problem.fit.least_loss(x, error), problem.fit.most_loss(x, error)
    loss = Bounds(max(0.0, least), min(math.inf, most))
    violation = problem.violation(x, error, loss, norm)
    return Evaluation(norm, loss, problem.objective(loss, norm), violation)


def excess(problem: Problem, objective: Bounds, optimum: Certificate) -> Bounds:
    """Bound (objective − optimum)/objective, relative as the gap is, and 0 if that is negative.

    While the optimum may yet prove to be 0, the excess may be the smaller one, over the spread.
    """
    lower = gap(optimum.upper, objective.lower, problem.gap_scale(optimum.lower))
    return Bounds(lower, gap(optimum.lower, objective.upper, optimum.scale)).widened(SUM_ERROR)
