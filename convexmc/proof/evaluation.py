"""Proven bounds, from both sides, on what one given matrix achieves.

The certificate encloses the optimum. Calling a matrix suboptimal or infeasible also takes a lower
bound on its own objective or violation, and calling it optimal takes an upper bound that does not
depend on how it was factored. Every step allows for rounding in the direction that widens a bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.norms import MaxNorm, Norm, WeightedTraceNorm
from convexmc.problem.rounding import SUM_ERROR, Bounds, magnitudes
from convexmc.proof.certificate import Certificate, gap

_BISECTIONS = 18  # of the exponent of a step between 2⁻⁶⁴ and 1: they fix the step to 0.02%
_DENSE_WORK = 1e9  # n·m·min(n, m), up to which some dozens of dense SVDs are affordable
_REWEIGHTINGS = 1000  # each costs a QR of the factors; a few hundred usually reach 1e-6
_LEAST_WEIGHT = 1e-9  # in all, so that dividing by a weight does not magnify rounding


@dataclass(frozen=True)
class Evaluation:
    """Bounds on the norm, loss and objective of X, and on how far it is from feasible.

    The violation is relative, and 0 for a feasible X. For `NormBall` it is ‖X‖/radius − 1. For
    `MinNorm` it is the smaller of loss(X)/budget − 1 and c/(‖X‖ + 2c). Here c is the size, by
    `Norm.of_cells`, of the least move of the observed cells, straight towards their best fit, that
    meets the budget; for an exact fit that move is the residual. The certificate counts X as
    ‖X‖ + 2c, so the violation of a solution is never above its gap.
    """

    norm: Bounds
    loss: Bounds
    objective: Bounds
    violation: Bounds


def evaluate(problem: Problem, left: Matrix, right: Matrix, accuracy: float) -> Evaluation:
    """Bound what X = left @ right.T achieves. `accuracy` is the relative width to aim for."""
    norm = _norm_bounds(problem.norm, left, right, accuracy)
    x = problem.operator.apply(left, right)
    # An inner product of length k is off by at most k·ε·Σ|u_i·v_i|.
    x_error = (left.shape[1] + 2) * EPS * problem.operator.apply(np.abs(left), np.abs(right))
    loss = _loss_bounds(problem, x, x_error)
    match problem:
        case Penalized():
            lower, upper = (a + problem.lam * b for a, b in zip(loss, norm, strict=True))
            return Evaluation(norm, loss, _widened(lower, upper, 2 * EPS), Bounds(0.0, 0.0))
        case NormBall():
            return Evaluation(norm, loss, loss, _overshoot(norm, problem.radius))
        case MinNorm():
            violation = _overshoot(loss, problem.budget)
            if violation.upper > 0:
                repair = _repair_share(problem, x, x_error, norm)
                violation = Bounds(*map(min, violation, repair))
            return Evaluation(norm, loss, norm, violation)


def excess(problem: Problem, objective: Bounds, optimum: Certificate) -> Bounds:
    """Bound (objective − optimum)/objective, relative as the gap is, and 0 if that is negative."""
    lower, upper = (
        gap(problem, best, own) if own > best else 0.0
        for own, best in zip(objective, (optimum.upper, optimum.lower), strict=True)
    )
    return _widened(lower, upper, SUM_ERROR)


def _norm_bounds(norm: Norm, left: Matrix, right: Matrix, accuracy: float) -> Bounds:
    if not (left.any() and right.any()):
        return Bounds(0.0, 0.0)
    shape = len(left), len(right)
    (u, u_unit), (v, v_unit) = magnitudes(left), magnitudes(right)
    as_given = u_unit * v_unit * norm.of_factors(u, v) * (1 + (max(shape) + u.shape[1] + 8) * EPS)
    # Factors of size 1 have squares that neither overflow nor vanish, whatever the norm's weights.
    a, b = power_of_two(u_unit), power_of_two(v_unit)
    left, right = left / a, right / b
    if isinstance(norm, MaxNorm):
        small = shape[0] * shape[1] * min(shape) <= _DENSE_WORK or 2 * left.shape[1] >= min(shape)
        lower, upper = (_max_norm_whole if small else _max_norm_factored)(left, right, accuracy)
    else:
        lower, upper = _trace_norm_bounds(*norm.weights(shape), left, right)
    return Bounds(a * b * lower, min(a * b * upper, as_given))


def _trace_norm_bounds(p: Vector, q: Vector, left: Matrix, right: Matrix) -> Bounds:
    """Bound the trace norm of ABᵀ, where A = diag(p)^½·left and B = diag(q)^½·right.

    With LAPACK's backward error γ, Householder QR is exact for columns that are each off by γ of
    their length, which moves the norm by 2γ·Σ|A_k|·|B_k|, and each singular value is off by γ·σ₁.
    """
    a, b = (
        np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * factor, mode="r"))
        for weights, factor in ((p, left), (q, right))
    )
    values = np.linalg.svd(a @ b.T, compute_uv=False)
    gamma = 2 * (max(len(p), len(q)) + left.shape[1] + 8) * EPS
    terms = np.linalg.norm(a, axis=0) @ np.linalg.norm(b, axis=0)
    total, error = float(values.sum()), gamma * float(3 * terms + len(values) * values[0])
    return Bounds(max(total - error, 0.0), total + error)


def _max_norm_whole(left: Matrix, right: Matrix, accuracy: float) -> Bounds:
    """Bound the max norm by its proof for the rounded product, at the best accuracy that closes."""
    # The max norm of the product's error is at most the length of its longest row.
    error = (left.shape[1] + 2) * EPS * float(row_lengths(np.abs(left) @ np.abs(right).T).max())
    while accuracy < 1:
        try:
            proof = MaxNorm().proof(left @ right.T, accuracy)
        except ValueError:
            accuracy *= 10
        else:
            return Bounds(max(proof.lower - error, 0.0), proof.upper + error)
    return Bounds(0.0, math.inf)


def _max_norm_factored(left: Matrix, right: Matrix, accuracy: float) -> Bounds:
    """Bound the max norm without forming X, by the weighted trace norms that are below it.

    Each step balances the factors for the weights, and multiplies each weight by the squared length
    of its row, with momentum on the logarithms that restarts when the trace norm falls. Any weights
    give a lower bound, and any balanced factors an upper one.
    """
    norm = MaxNorm()
    n, best, least, most, before, age = len(left), (left, right), math.inf, 0.0, 0.0, 0
    logs = trial = np.zeros(n + len(right))
    for _ in range(_REWEIGHTINGS):
        p, q = (softmax(part) + _LEAST_WEIGHT / len(part) for part in np.split(trial, [n]))
        p, q = p / p.sum(), q / q.sum()
        a, b = WeightedTraceNorm(p, q).balance(left, right)
        squares = np.square(row_lengths(np.vstack([a, b])))
        if (size := norm.of_factors(a, b)) < least:
            best, least = (a, b), size
        if (trace := p @ squares[:n]) >= most:
            weights, most = (p, q), trace
        if most >= least * (1 - accuracy) or trace == 0:
            break
        age, before = age + 1 if trace > before else 0, trace
        new = np.log(np.concatenate([p, q]) * np.maximum(squares / trace, EPS))
        logs, trial = new, new + age / (age + 3) * (new - logs)
    lower = _trace_norm_bounds(*weights, left, right).lower
    # Rounding leaves a difference from X, whose max norm is at most its trace norm.
    ones = np.ones(len(left)), np.ones(len(right))
    rest = _trace_norm_bounds(*ones, np.hstack([left, -best[0]]), np.hstack([right, best[1]]))
    return _widened(lower, least + rest.upper, SUM_ERROR + left.shape[1] * EPS)


def _loss_bounds(problem: Problem, x: Vector, x_error: Vector) -> Bounds:
    """Bound the loss of entries x ± x_error. It is convex: above its tangent, largest at an end."""
    loss, y, w = problem.loss, problem.data.values, problem.data.weights
    fall = np.abs(loss.derivative(x, y)) * x_error
    least = np.maximum(loss.value(x, y) * (1 - SUM_ERROR) - fall, 0)
    most = np.maximum(loss.value(x - x_error, y), loss.value(x + x_error, y))
    return _widened(float((w * least).sum()), float((w * most).sum()), SUM_ERROR)


def _overshoot(value: Bounds, limit: float) -> Bounds:
    """Bound value/limit − 1, or 0 if that is negative."""
    if limit == 0:
        return Bounds(*(math.inf if end > 0 else 0.0 for end in value))
    lower, upper = (max(end - limit, 0.0) / limit for end in value)
    return _widened(lower, upper, 2 * EPS)


def _repair_share(problem: MinNorm, x: Vector, x_error: Vector, norm: Bounds) -> Bounds:
    """Bound c/(‖X‖ + 2c), where c is the size of the least step·(best fit − x) within budget."""
    data, once = problem.data, problem.fit.best.distinct
    move = problem.fit.best.nearest(x) - x

    def loss_after(step: float) -> Bounds:
        # Moving towards an interval brings no two points further apart, so x_error still holds.
        rounding = 2 * EPS * (np.abs(x) + step * np.abs(move))
        return _loss_bounds(problem, x + step * move, x_error + rounding)

    steps = Bounds(1.0, 1.0)
    if problem.budget > 0:
        ends = []
        for end in (0, 1):  # the loss falls all the way, so each bound on it gives one on the step
            short, long = -64.0, 0.0
            for _ in range(_BISECTIONS):
                middle = (short + long) / 2
                enough = loss_after(2**middle)[end] <= problem.budget
                short, long = (short, middle) if enough else (middle, long)
            ends.append(2**long if end else 2**short * (short > -64))
        steps = Bounds(*ends)
    shares = []
    for step, error, size in zip(steps, (-x_error, x_error), norm[::-1], strict=True):
        cells = np.maximum(np.abs(move) + error, 0)[once]
        c = step * problem.norm.of_cells(data.rows[once], data.cols[once], cells, data.shape)
        shares.append(c / (size + 2 * c) if c else 0.0)
    return _widened(shares[0], shares[1], SUM_ERROR + 2 * max(data.shape) * EPS)


def _widened(lower: float, upper: float, error: float) -> Bounds:
    return Bounds(lower * (1 - error), upper * (1 + error))
