"""The optimality conditions of a program, as measurements of an answer. They prove nothing.

With Z = A*(z) for the slopes z of f, an optimum in balanced factors L and R has

    ZR + λ·diag(p)·L = 0,   ZᵀL + λ·diag(q)·R = 0,   Cᵀz = 0.
"""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.oracle.answers import Answer
from convexmc.problem.forms import Problem
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.start import Guess, slopes_at, starting_candidate

_NOISE = 1e-6  # singular values below this share of the largest would only slow a warm start
_ALIGNED = 0.95  # the cosine below which a candidate is too far from stationary to be worth a solve


def smooth(program: Program) -> bool:
    """Whether f has a gradient, which no constraint, bound or cone adds a multiplier to."""
    if not program.function.finite or program.bounds or not program.norm.rectangular:
        return False
    x = np.zeros(len(program.function))
    has_kinks = np.isfinite(program.function.breakpoints(x).position).any()
    return not has_kinks and bool(
        np.isfinite(program.function.curvatures(x, x).high[program.counted]).all()
    )


def slopes(program: Program, answer: Answer) -> Vector:
    """The z of the answer, for the entries of A(X)."""
    return slopes_at(program, program.entries(*answer))


def leading_part(problem: Problem, answer: Answer) -> Candidate:
    """X in balanced factors, less what rounding to float32 adds, with the loss's slope as dual."""
    program, answer = problem.program, answer.normalised(problem)
    left, right = answer.real_form(problem)
    if problem.is_complex:  # of all the real matrices that hold X, half its real form is the least
        left, right = program.operator.trimmed(*program.norm.balanced(left / 2, right), _NOISE**2)
    guess = Guess(left, right, effects=answer.effects)
    whole = starting_candidate(program, guess, None)
    values = program.norm.sides[0].centre @ np.square(whole.left)
    keep = values > _NOISE * values.max(initial=0)
    z = slopes(program, Answer(whole.left, whole.right, answer.effects))
    return Candidate(whole.left[:, keep], whole.right[:, keep], z, effects=answer.effects)


def factor_residuals(
    program: Program, z: Vector, lam: float, weights: Vector, factors: tuple[Matrix, Matrix]
) -> list[Matrix]:
    """The left sides of the first two conditions, for these weights [p; q]."""
    gradients, sides = program.operator.products(z, *factors), program.norm.split(weights[:, None])
    return [
        own + lam * p * factor for own, p, factor in zip(gradients, sides, factors, strict=True)
    ]


def effect_residuals(program: Program, z: Vector, answer: Answer) -> Vector:
    """The left side of the third condition, for this z and the slopes of the answer's ridge."""
    of_ridge = program.function.gradient(program.entries(*answer))[len(z) :]
    return np.append(z, of_ridge) @ program.design.matrix


def may_be_stationary(problem: Problem, answer: Answer) -> bool:
    """A quick way to rule a program out: whether the two parts of the conditions are opposite."""
    program, norm, answer = problem.program, problem.program.norm, answer.normalised(problem)
    if not (norm.fixed and smooth(program) and (part := leading_part(problem, answer)).left.size):
        return True
    factors, roots = norm.balanced(part.left, part.right), np.sqrt(norm.centre)[:, None]
    gradient = norm.stack(*program.operator.products(slopes(program, answer), *factors))
    descent, place = -gradient / np.where(roots > 0, roots, np.inf), roots * norm.stack(*factors)
    descent, place = (
        m / (np.abs(m).max(initial=0) or 1.0) for m in (descent, place)
    )  # or they overflow
    return bool(
        np.vdot(descent, place) >= _ALIGNED * np.linalg.norm(descent) * np.linalg.norm(place)
    )
