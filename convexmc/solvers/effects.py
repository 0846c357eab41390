"""The effects alone: a first guess at them, and those that may fit the data at no cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.program import Candidate, Program
from convexmc.solvers import tuning


@np.errstate(all="ignore")  # a step that is not finite is not taken
def least_squares(program: Program, x: Vector) -> Vector:
    """Effects that roughly fit what x = A(X) leaves of the targets, and exactly if any can."""
    matrix, w, theta = (
        program.design.matrix,
        program.function.weights,
        np.zeros(program.design.size),
    )
    if not theta.size:
        return theta
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    transposed, residual = matrix.T, program.function.targets - program.design.added(x, None)
    totals = w @ matrix.power(2)
    roots = 1 / np.sqrt(np.where(totals > 0, totals, np.inf))

    def normal(y: Vector) -> Vector:
        return roots * (transposed @ (w * (matrix @ (roots * y))))

    operator = LinearOperator((len(theta),) * 2, normal, dtype=float)
    for _ in range(tuning.REFINEMENTS):
        before, slope = w @ np.square(residual), roots * (transposed @ (w * residual))
        noise = SUM_ERROR * math.sqrt(before)  # below it, the slope is only rounding
        step = (
            roots
            * cg(
                operator,
                slope,
                rtol=tuning.EFFECTS_CG_TOL,
                atol=noise,
                maxiter=tuning.EFFECTS_CG_STEPS,
            )[0]
        )
        moved = residual - matrix @ step
        if not (after := w @ np.square(moved)) < before:
            break
        theta, residual = theta + step, moved
        if after > before * tuning.WORTH_REFINING:
            break
    return theta


def at_no_cost(program: Program, candidate: Candidate) -> Iterator[Candidate]:
    """Candidates near this one that may prove an optimum of 0, which solvers only approach."""
    free_part = np.where(program.design.is_free, program.effects_of(candidate), 0.0)
    if program.form.radius < math.inf and program.design.held.size:  # X can stand in for a ridge
        yield replace(candidate, effects=free_part)
    if free_part.any() and program.separable:
        # Where each loss falls to 0 on one side, as for labels, effects of the right signs will do.
        start, end = (own[: len(program.operator)] for own in program.function.zeros)
        signs = 1.0 * (np.isposinf(end) & (start > 0)) - (np.isneginf(start) & (end < 0))
        margins = signs * (program.design.matrix @ free_part)[: len(signs)]
        if (margin := margins[program.counted[: len(signs)]].min()) > 0:
            for wanted in tuning.FREE_MARGINS:
                yield replace(program.zero(), effects=free_part * (wanted / margin))
