"""The candidate that a solver starts from."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.operand import as_factors
from convexmc.problem.forms import Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.effects import centred, least_squares
from convexmc.solvers.solution import Solution

_NEGLIGIBLE = 1e-12  # a singular value below this share of the largest is rounding
# A start that is this many times too large is further from the optimum than zero is, by so much
# that the way back would be long, and might overflow.
_HOPELESS = 1e6


def starting_candidate(problem: Problem, start: Any, max_rank: int | None) -> Candidate:
    """Zero, an earlier solution or a user's matrix, as a candidate for `problem.compact`.

    It is balanced, and has a guess at its dual. A start that is hopelessly large gives way to zero.
    """
    (compact, rows, cols), dual, weights = problem.compact, None, None
    zero: list[Matrix] = [np.zeros((size, 0)) for size in compact.shape]
    (left, right), theta, binding = zero, None, None
    if start is not None:
        given = (start.left, start.right) if isinstance(start, Solution) else start
        fits = isinstance(start, Solution) and start.problem.shape == problem.shape
        left, right = given if fits else as_factors("start", given, problem.shape)
        left, right = left[rows], right[cols]
    if _is_hopeless(compact, left, right):
        left, right = zero
    elif isinstance(start, Solution):
        dual, weights = _dual_for(problem, start), _weights_for(problem, start)
        same = start.problem.design.sizes == problem.design.sizes
        theta = start.certificate.candidate.effects if same else None
        binding = start.certificate.candidate.binding if problem.bounds else None
    if left.size and weights is None:
        norm = WeightedTraceNorm(*compact.norm.weights(compact.shape))
        left, right = norm.balance(left, right)
    sizes = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    keep = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max(initial=0))[:max_rank]
    left, right = left[:, keep], right[:, keep]
    if problem.effects and theta is None:
        theta = centred(compact, least_squares(compact, compact.operator.apply(left, right)))
    if dual is None:
        dual, binding = compact.fit.gradient(compact.entries(left, right, theta)), None
    return Candidate(left, right, dual, weights, theta, binding)


def _is_hopeless(problem: Problem, left: Matrix, right: Matrix) -> bool:
    """Whether the factors are far too large for the values, the loss or the ball."""
    with np.errstate(all="ignore"):
        u, v = problem.operator.lifted(left, right)
        largest = (np.abs(u).max(axis=0) * np.abs(v).max(axis=0)).max(initial=0)
        if largest > _HOPELESS * np.abs(problem.fit.targets).max():
            return True
        loss = problem.total_loss(problem.operator.apply(left, right))
        if not loss <= _HOPELESS**2 * problem.loss_at_zero:  # it can grow exponentially
            return True
        return problem.norm.of_factors(left, right) > _HOPELESS * problem.largest_norm


def _dual_for(problem: Problem, start: Solution) -> Vector | None:
    """The solution's dual, if it is for the same observations and loss."""
    same = start.problem.loss == problem.loss and all(
        np.array_equal(getattr(problem.data, name), getattr(start.problem.data, name))
        for name in ("rows", "cols", "values", "weights")
    )
    return start.dual if same and start.dual.any() else None


def _weights_for(problem: Problem, start: Solution) -> tuple[Vector, Vector] | None:
    """The solution's max-norm weights, if every observed row and column has one."""
    (compact, rows, cols), weights = problem.compact, start.certificate.candidate.weights
    if weights is None or problem.norm.fixed:
        return None
    p, q, loads = weights[0][rows], weights[1][cols], compact.operator.loads(compact.data.weights)
    return (p, q) if p[loads[0] > 0].all() and q[loads[1] > 0].all() else None
