"""What an answer's factors and effects come to, with every rounding allowed for."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.problem.forms import Lines, Measured, Problem
from convexmc.problem.rounding import SUM_ERROR, magnitudes


def measure(problem: Problem, left: Matrix, right: Matrix, theta: Vector | None = None) -> Measured:
    """The entries for X = left @ right.T and the effects θ, and bounds on their error and norm."""
    compact, rows, cols = problem.compact
    x, error = (
        f(left[rows], right[cols]) for f in (compact.operator.apply, compact.operator.rounding)
    )
    ridge, design = 0.0, problem.design
    if theta is not None and theta.any():
        error = error + EPS * np.abs(x) + design.rounding(theta)
        x, ridge = x + design.matrix @ theta, design.penalty(theta).upper
    if compact is not problem and _holds_all(left, rows) and _holds_all(right, cols):
        problem, left, right = compact, left[rows], right[cols]
    (u, u_unit), (v, v_unit) = magnitudes(left), magnitudes(right)
    sums = (max(len(u), len(v)) + u.shape[1] + 8) * EPS  # down a column, and across the columns
    return Measured(x, error, u_unit * v_unit * problem.norm.of_factors(u, v) * (1 + sums), ridge)


def clipped(problem: Problem, answer: Measured, beyond: sp.coo_array) -> Measured:
    """The answer, after a sparse correction to X that takes back what is `beyond` the bounds."""
    x, norm = np.clip(answer.x, *problem.bounds.at(problem.data.cells)), answer.norm
    if beyond.nnz:
        move = problem.norm.of_cells(beyond.row, beyond.col, beyond.data, problem.shape)
        norm = (norm + move * (1 + SUM_ERROR + max(problem.shape) * EPS)) * (1 + 2 * EPS)
    return answer._replace(x=x, norm=norm)


def furthest(problem: Problem, overshoots: sp.coo_array) -> float:
    """The largest overshoot of a bound, over the values' typical distance from their offset."""
    return float(overshoots.data.max(initial=0) / problem.fit.deviation)


def _holds_all(factor: Matrix, lines: Lines) -> bool:
    return np.count_nonzero(factor[lines]) == np.count_nonzero(factor)
