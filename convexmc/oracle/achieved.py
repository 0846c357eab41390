"""What an answer achieves in a user's problem, whose X may be complex or have more to meet.

`proof.evaluation` measures an answer against the loss, the form and the bounds. This module adds
what only the problem knows: the norm of a complex X, the best normalisers of a softmax, and how far
X is from its structure and its constraints.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import Interval, normalized
from convexmc.oracle.answers import Answer
from convexmc.problem.forms import Problem
from convexmc.program.program import Term
from convexmc.program.scale import Spread
from convexmc.proof.answer import measure
from convexmc.proof.evaluation import Evaluation, evaluate, size_of_entries


@np.errstate(all="ignore")  # overflow ends as the trivial bounds
def achieved(problem: Problem, answer: Answer, tol: float, deadline: float) -> Evaluation:
    """Bounds on what `answer` achieves. Its norm is known to `tol`, unless `deadline` passes."""
    program, answer = problem.program, answer.normalised(problem)
    norm = _norm(problem, answer, tol, deadline)
    # Beside effects or features, X is only a part of the fit, or is in other units.
    size = None if problem.plain else size_of_entries(program, answer.entries(problem))
    found = evaluate(program, *answer, norm, size, _surplus(problem, answer))
    violations = [found.violation]
    if problem.constraints:
        violations.append(_of_constraints(problem, answer))
    if problem.structure:
        violations.append(_of_structure(problem, answer))
    return replace(
        found, violation=Interval(*(max(ends) for ends in zip(*violations, strict=True)))
    )


def _norm(problem: Problem, answer: Answer, tol: float, deadline: float) -> Interval:
    """Bounds on ‖X‖."""
    if not (answer.left.any() and answer.right.any()):
        return Interval(0.0, 0.0)
    norm = problem.space.norm_of_real_form(problem.norm)
    return norm.enclose(*answer.real_form(problem), tol, deadline)


def _surplus(problem: Problem, answer: Answer) -> float:
    """At least what the loss would fall by, if the normalisers of a softmax had no rounding.

    A normaliser that is off by δ adds w·Σy·(exp(δ) − 1 − δ), which is at most w·Σy·δ²·exp|δ|/2.
    """
    normalisers, fit = problem.normalisers, problem.fit
    if not normalisers.count:
        return 0.0
    x, error, _ = measure(problem.program, *answer)
    members = normalisers.matrix.nonzero()[0]
    # logsumexp moves no further than its arguments do, and its sum has a term for each class.
    delta = np.abs(normalisers.best(x)).max() + error[members].max()
    delta += (problem.data.shape[1] + 8) * EPS * (1 + delta)
    return float(fit.w[members] @ fit.y[members] * delta**2 * np.exp(delta))  # twice the bound


def _of_constraints(problem: Problem, answer: Answer) -> Interval:
    """The largest overshoot of a constraint, relative to the size that its value should have.

    That is what its coefficients make of typical entries, or the least that its limits allow.
    """
    term = problem.program.terms[1]
    sizes = np.maximum(_lengths(problem, term) * _typical_entry(problem), _least_values(term))
    return Interval(*(float((end / sizes).max()) for end in _overshoots(term, answer))).widened(EPS)


def _of_structure(problem: Problem, answer: Answer) -> Interval:
    """The Frobenius distance of X from its structure, relative to a matrix of typical entries."""
    copies, count = problem.space.copies, problem.space.copies * math.prod(problem.shape)
    size = math.sqrt(count) * _typical_entry(problem)
    if problem.space.is_semidefinite:
        distance = distance_from_cone(*answer.real_form(problem))
        size *= math.sqrt(copies)  # the real form of a complex X holds each number twice
    else:
        deviations = _overshoots(problem.program.terms[1 + bool(problem.constraints)], answer)
        distance = Interval(*(float(np.hypot.reduce(end)) for end in deviations))
    return Interval(distance.lower / size, distance.upper / size).widened((count + 8) * EPS)


def _overshoots(term: Term, answer: Answer) -> tuple[Vector, Vector]:
    """Lower and upper bounds on the distance of each entry of a term from its box."""
    x, error = term.operator.enclosure(answer.left, answer.right)
    low, high = term.function.domain
    beyond = np.maximum(low - x, x - high)  # negative inside the box
    error = error + np.where(np.isfinite(beyond), 2 * EPS * np.abs(beyond), 0.0)
    return np.maximum(beyond - error, 0), np.maximum(beyond + error, 0)


def _typical_entry(problem: Problem) -> float:
    """The size that an entry of X should have. It depends on the problem, and not on the answer.

    Such entries would give the values their mean absolute deviation, so neither an offset nor an
    outlier can hide a violation. A constraint may force larger ones.
    """
    (first, *later), fit = problem.program.terms, problem.fit
    gain = math.sqrt(np.mean(_lengths(problem, first)[fit.w > 0] ** 2))
    of_values = Spread(fit, first.operator, problem.program.norm).deviation() / gain
    if not problem.constraints:
        return of_values
    least_norm = float((_least_values(later[0]) / _lengths(problem, later[0])).max())
    forced = least_norm / math.sqrt(problem.space.copies * math.prod(problem.shape))
    # Values that are all 0 have no size. Their deviation counts as 1, which is the last resort.
    return max(of_values if problem.largest_target else 0.0, forced) or of_values


def _least_values(term: Term) -> Vector:
    """The least size that its box allows each entry of a term."""
    return np.abs(term.function.domain.nearest(np.zeros(1)))


def _lengths(problem: Problem, term: Term) -> Vector:
    """The Euclidean length of each entry's coefficients in X, or 1 if it has none."""
    lengths = term.operator.row_lengths / problem.space.copies
    return np.where(lengths > 0, lengths, 1.0)


def distance_from_cone(left: Matrix, right: Matrix) -> Interval:
    """Bound the Frobenius distance of a square X = left @ right.T from the semidefinite matrices.

    Its square is that of the skew part of X, plus those of the symmetric part's negative
    eigenvalues. One QR of both factors gives a small matrix with the same distance. A distance
    moves no further than the matrix does, so the allowances are those of
    `proof.norms.trace_norm_bounds`.
    """
    if np.array_equal(left, right):
        return Interval(0.0, 0.0)
    (left, left_unit), (right, right_unit) = normalized(left), normalized(right)
    a, b = np.hsplit(np.asarray(np.linalg.qr(np.hstack([left, right]), mode="r")), 2)
    core = a @ b.T
    negative = np.minimum(np.linalg.eigvalsh(core + core.T), 0)
    distance = float(np.hypot.reduce(np.append(row_lengths(core - core.T), negative))) / 2
    gamma = 2 * (len(left) + 2 * left.shape[1] + 8) * EPS
    column_products = np.hypot.reduce(a, initial=0) @ np.hypot.reduce(b, initial=0)
    error = 5 * gamma * float(column_products) + UNDERFLOW  # ‖core‖_F is at most those products
    unit = left_unit * right_unit
    return Interval(unit * max(distance - error, 0.0), unit * (distance + error))
