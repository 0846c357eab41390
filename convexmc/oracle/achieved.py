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
from convexmc.linalg.rounding import SUM_ERROR, Interval, normalized, ratio
from convexmc.oracle.answers import Answer
from convexmc.problem.forms import Problem
from convexmc.problem.norms import LocalMaxNorm, WeightedTraceNorm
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
    if not (problem.structure or problem.constraints):
        return found
    unit = _size_of_x(problem)
    distances = [_distance(problem, term, answer) for term in _conditions(problem)]
    if problem.space.is_semidefinite:
        # The real form of a complex X holds each of its numbers twice.
        of_real_form = distance_from_cone(*answer.real_form(problem))
        distances.append(Interval(*(end / math.sqrt(problem.space.copies) for end in of_real_form)))
    shares = (Interval(*(ratio(end, unit) for end in own)).widened(SUM_ERROR) for own in distances)
    return replace(found, violation=Interval(*map(max, found.violation, *shares)))


def _norm(problem: Problem, answer: Answer, tol: float, deadline: float) -> Interval:
    """Bounds on ‖X‖.

    The real form of a complex X has each of its singular values twice. So it has the same norm, if
    the two copies of a row or column each take half of its weight. Under half of its cap they could
    take unequal weights, but the mean of those does as well, by concavity.
    """
    if not (answer.left.any() and answer.right.any()):
        return Interval(0.0, 0.0)
    norm = problem.norm
    if problem.is_complex:
        halves = (np.tile(side.high / 2, 2) for side in norm.weight_set(problem.shape))
        norm = (WeightedTraceNorm if norm.fixed else LocalMaxNorm)(*halves)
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


def _conditions(problem: Problem) -> list[Term]:
    """The terms of the constraints and of a linear structure, each of which is a `Box`."""
    return [term for term in problem.program.terms[1:] if len(term.operator)]


def _lengths(problem: Problem, term: Term) -> Vector:
    """The Euclidean length of each entry's coefficients in X, or 1 if it has none."""
    lengths = term.operator.row_lengths / problem.space.copies
    return np.where(lengths > 0, lengths, 1.0)


def _distance(problem: Problem, term: Term, answer: Answer) -> Interval:
    """Bounds on √Σ d_t², where d_t is the Frobenius distance of X from meeting entry t of a box."""
    x, error = term.operator.enclosure(answer.left, answer.right)
    low, high = term.function.domain
    beyond = np.maximum(low - x, x - high)  # negative inside the box
    error = error + np.where(np.isfinite(beyond), EPS * np.abs(beyond), 0.0)
    ends = (np.maximum(beyond + own, 0) / _lengths(problem, term) for own in (-error, error))
    return Interval(*(float(np.hypot.reduce(end)) for end in ends)).widened((len(x) + 8) * EPS)


def _size_of_x(problem: Problem) -> float:
    """The Frobenius norm that X should have, going by the problem alone.

    It is that of a matrix whose entries would give the values their mean absolute deviation, so
    neither an offset nor an outlier can hide a violation. A constraint may force a larger one.
    """
    program, fit = problem.program, problem.fit
    gain = np.sqrt(np.mean(_lengths(problem, program.terms[0])[fit.w > 0] ** 2))
    deviation = Spread(fit, problem.operator, program.norm).deviation()
    of_values = math.sqrt(problem.space.copies * math.prod(problem.shape)) * deviation / gain
    forced = (
        np.abs(term.function.domain.nearest(np.zeros(1)) / _lengths(problem, term)).max()
        for term in _conditions(problem)
    )
    return float(max([of_values * bool(problem.largest_target), *forced]) or of_values)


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
