"""The effects alone: a first guess at them, and their simplest form."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import SUM_ERROR
from convexmc.proof.certificate import Candidate

_ROUNDS, _CG_TOL, _CG_STEPS = 5, 1e-4, 500  # five rounds of this accuracy reach rounding
_MARGINS = 1 + 1e-9, 50.0  # at which the hinge loss is 0, and the logistic loss is lost to rounding


@np.errstate(all="ignore")  # a step that is not finite is not taken
def least_squares(problem: Problem, x: Vector) -> Vector:
    """Effects that roughly fit what the entries x leave of the targets, and exactly if any can."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    matrix, ridge, w = problem.design.matrix, problem.design.ridge, problem.data.weights
    transposed, residual = matrix.T, problem.fit.targets - x
    totals = w @ matrix.power(2) + ridge
    roots, theta = 1 / np.sqrt(np.where(totals > 0, totals, np.inf)), np.zeros(len(ridge))

    def normal(y: Vector) -> Vector:
        return roots * (transposed @ (w * (matrix @ (roots * y))) + ridge * roots * y)

    operator = LinearOperator((len(ridge),) * 2, normal, dtype=float)
    for _ in range(_ROUNDS):
        before, slope = (
            w @ np.square(residual),
            roots * (transposed @ (w * residual) - ridge * theta),
        )
        noise = SUM_ERROR * math.sqrt(before)  # below it, the slope is only rounding
        step = roots * cg(operator, slope, rtol=_CG_TOL, atol=noise, maxiter=_CG_STEPS)[0]
        moved = residual - matrix @ step
        if not (after := w @ np.square(moved)) < before:
            break
        theta, residual = theta + step, moved
        if after > before / 100:
            break
    return theta


def centred(problem: Problem, theta: Vector) -> Vector:
    """The same predictions, with the mean of free row and column effects moved into μ."""
    design, theta, start = problem.design, theta.copy(), 1
    for size in design.sizes[1:3] * design.sizes[0]:
        own, start = slice(start, start + size), start + size
        if size and not design.ridge[own].any():
            seen = (problem.counted @ design.matrix)[own] > 0
            theta[0] += (level := theta[own][seen].mean())
            theta[own] -= level * (seen | bool(problem.bounds))
    return theta


def at_no_cost(problem: Problem, candidate: Candidate) -> Iterator[Candidate]:
    """Candidates near this one that may prove an optimum of 0, which solvers only approach."""
    if candidate.effects is None:
        return
    theta = np.where(problem.design.ridge > 0, 0.0, candidate.effects)
    unproven = replace(candidate, dual=0 * candidate.dual, effects=theta, binding=None)
    if problem.bounded == "norm" and not np.array_equal(theta, candidate.effects):
        yield unproven
    margin = (problem.design.matrix @ theta * problem.data.values)[problem.data.weights > 0].min()
    if problem.fit.loss.takes_labels and margin > 0:
        zero = replace(unproven, left=candidate.left[:, :0], right=candidate.right[:, :0])
        yield from (replace(zero, effects=theta * (wanted / margin)) for wanted in _MARGINS)
