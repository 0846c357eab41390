"""The manual's definitions of loss, norm and violation, written out again on dense arrays.

A study that judges the package's formulas cannot use them. So this reads only what a user states of
a problem. The one exception is the value of a max norm, which takes a solver, and is passed in.
"""

from __future__ import annotations

import numpy as np

import convexmc as cm
from convexmc.linalg.arrays import Matrix, Vector

_LABELS = cm.Hinge, cm.Logistic
_LONGEST_STEP = 10  # between sorted values, in ranges that all steps would span at their median


def total_loss(problem: cm.Problem, x: Vector) -> float:
    """Σ w·ℓ(x, y), without any ridge."""
    y = problem.data.values
    r = x - y
    match problem.loss:
        case cm.Squared():
            each = r**2 / 2
        case cm.Absolute():
            each = np.abs(r)
        case cm.Huber(delta=delta):
            each = np.where(np.abs(r) <= delta, r**2 / 2, delta * (np.abs(r) - delta / 2))
        case cm.Quantile(tau=tau):
            each = np.maximum(-tau * r, (1 - tau) * r)
        case cm.Hinge():
            each = np.maximum(0, 1 - y * x)
        case cm.Logistic():
            each = np.logaddexp(0, -y * x)
    return float(problem.data.weights @ each)


def trace_norm(norm: cm.Norm, matrix: Matrix) -> float:
    """The sum of the singular values of diag(p)^½ X diag(q)^½."""
    return float(np.linalg.norm(_weighted(norm, matrix), "nuc"))


def violation(problem: cm.Problem, x: Vector, loss: float, norm: float) -> float:
    """The violation of the form's constraint by an answer with these entries, loss and norm."""
    match problem:
        case cm.NormBall(radius=radius):
            return max(_ratio(norm, radius) - 1, 0.0)
        case cm.MinNorm(budget=0):
            return _misfit(problem, x, norm)
        case cm.MinNorm(budget=budget):
            return max(loss / budget - 1, 0.0)
    return 0.0


def overshoot(problem: cm.Problem, predicted: Matrix) -> float:
    """The largest overshoot of a bound, over the values' mean absolute deviation."""
    if problem.bounds is None:
        return 0.0
    deviation = np.abs(problem.data.values - _offsets(problem))[problem.data.weights > 0].mean()
    return float(np.abs(predicted - np.clip(predicted, *problem.bounds)).max() / deviation)


def _misfit(problem: cm.MinNorm, x: Vector, norm: float) -> float:
    """c/min(‖X‖ + 2c, s), for the size c of the residual and the size s of the spread."""
    c, s = (_size(problem, _residual(problem, entries)) for entries in (x, _offsets(problem)))
    if problem.effects or problem.features or problem.bounds:
        norm = _size(problem, x)
    return _ratio(c, min(norm + 2 * c, s))


def _residual(problem: cm.MinNorm, x: Vector) -> Vector:
    """How far each entry is from having no loss."""
    y = problem.data.values
    return np.maximum(1 - y * x, 0) if isinstance(problem.loss, cm.Hinge) else x - y


def _offsets(problem: cm.Problem) -> Vector:
    """What the spread is measured from: the values' mean, once long steps between them are cut."""
    y, weights = problem.data.values, problem.data.weights
    levels, places = np.unique(y, return_inverse=True)
    if isinstance(problem.loss, _LABELS) or len(levels) == 1:
        return np.zeros(len(y))
    steps = np.diff(levels)
    longest = _LONGEST_STEP * len(steps) * np.quantile(steps, 0.5, method="higher")
    cut = np.append(0, np.minimum(steps, longest).cumsum())[places]
    exact = isinstance(problem, cm.MinNorm) and problem.budget == 0  # where weights mean nothing
    return y - cut + np.average(cut, weights=weights > 0 if exact else weights)


def _size(problem: cm.MinNorm, entries: Vector) -> float:
    """The size of the matrix that has these entries, by its rows or by its columns if that is less.

    A trace norm sums their weighted lengths, and a max norm takes the longest.
    """
    data, norm = problem.data, cm.TraceNorm() if problem.features else problem.norm
    matrix, counted = np.zeros(data.shape), data.weights > 0
    matrix[data.rows[counted], data.cols[counted]] = entries[counted]
    lengths = [np.linalg.norm(_weighted(norm, matrix), axis=axis) for axis in (1, 0)]
    match norm:
        case cm.MaxNorm():
            return min(map(np.max, lengths))
        case cm.LocalMaxNorm():
            return min(map(_capped_length, lengths, (norm.row_caps, norm.col_caps)))
    return min(map(np.sum, lengths))


def _capped_length(lengths: Vector, caps: Vector) -> float:
    """The largest √Σ p·lengths² over the probability vectors p ≤ caps: the longest fill first."""
    order = np.argsort(-lengths)
    shares = np.diff(np.minimum(caps[order].cumsum(), 1), prepend=0)
    return float(np.sqrt(shares @ lengths[order] ** 2))


def _weighted(norm: cm.Norm, matrix: Matrix) -> Matrix:
    weighted = isinstance(norm, cm.WeightedTraceNorm)
    return np.sqrt(np.outer(norm.p, norm.q)) * matrix if weighted else matrix


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else np.inf if part else 0.0
