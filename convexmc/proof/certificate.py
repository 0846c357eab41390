"""Proven bounds, lower ≤ optimum ≤ upper, from any candidate at all.

Put any numbers z_t into the sparse matrix Z = Σ z_t e_i e_jᵀ, let d be at least the dual norm of Z,
and let c(z) = Σ_t (w_t ℓ)*(z_t). Fenchel's inequality and ⟨Z, X⟩ ≥ −d·‖X‖ give, for every X,

    loss(X) + d·‖X‖ ≥ −c(z).

Each form's lower bound is that one inequality. Its upper bound is the objective of the candidate,
once made feasible. Nothing here trusts a solver: a wrong candidate only gives a wide gap. Every
step allows for rounding in the direction that widens the gap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector, blocks
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.lowrank import row_lengths, sample
from convexmc.linalg.spectral import SpectralBound, spectral_bound
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem, loss_gradient
from convexmc.problem.norms import MaxNorm

#: The relative error of one term, plus that of NumPy's pairwise sum of up to 2⁶⁴ of them.
SUM_ERROR = 64 * EPS
# Underflow is an absolute error, of 5e-324 at a time. This is more than any number of them.
_UNDERFLOW = 1e-300
# The square of this, times any norm weight that a problem accepts, is still free of underflow.
_SMALLEST_SHARE = 1e-90
# The optimum of NormBall can be 0, so its gap is relative to at least this share of loss(0).
_BALL_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A claim to be judged: X = left @ right.T, and one dual number z_t per observation.

    At an optimum z_t is the derivative of w_t·ℓ at X. `weights` are for the max norm alone: any
    positive row and column weights (p, q) bound its dual norm, and the right ones do so tightly.
    """

    left: Matrix
    right: Matrix
    dual: Vector
    weights: tuple[Vector, Vector] | None = None


@dataclass(frozen=True, eq=False)
class Certificate:
    """lower ≤ optimum ≤ upper, with the candidate that proves it.

    `probabilistic` is true if the lower bound rests on a random start, and so fails with a chance
    of at most `convexmc.linalg.lanczos.FAILURE_PROBABILITY`.
    """

    candidate: Candidate
    lower: float
    upper: float
    gap: float
    probabilistic: bool


@one_blas_thread()
def certify(problem: Problem, candidate: Candidate, tol: float = 0.0) -> Certificate:
    """Prove bounds on the optimum of `problem`, without trusting `candidate`.

    A positive `tol` allows a quicker proof that is only tight enough to show a gap of `tol`.
    """
    _check_shapes(problem, candidate)
    with np.errstate(all="ignore"):  # overflow and NaN end as the trivial bounds, inf and 0
        candidate, upper = _upper_bound(problem, candidate)
        if not candidate.dual.any():
            return Certificate(candidate, 0.0, upper, gap(problem, 0.0, upper), False)
        z = _feasible_dual(problem, candidate.dual)
        enough = tol and _sufficient_dual_norm(problem, z, upper - tol * _gap_unit(problem, upper))
        d = dual_norm_bound(problem, replace(candidate, dual=z), enough)
        lower = _lower_bound(problem, z, d.value)
    return Certificate(candidate, lower, upper, gap(problem, lower, upper), d.probabilistic)


def with_factors(problem: Problem, proof: Certificate, left: Matrix, right: Matrix) -> Certificate:
    """The same lower bound, with the upper bound that other factors give."""
    with np.errstate(all="ignore"):
        candidate, upper = _upper_bound(problem, replace(proof.candidate, left=left, right=right))
    return replace(proof, candidate=candidate, upper=upper, gap=gap(problem, proof.lower, upper))


def combine(problem: Problem, old: Certificate, new: Certificate) -> Certificate:
    """The better upper bound and the better lower bound of two certificates."""
    primal = new if new.upper <= old.upper else old
    dual = new if new.lower >= old.lower else old
    candidate = replace(dual.candidate, left=primal.candidate.left, right=primal.candidate.right)
    width = gap(problem, dual.lower, primal.upper)
    return Certificate(candidate, dual.lower, primal.upper, width, dual.probabilistic)


def gap(problem: Problem, lower: float, upper: float) -> float:
    """(upper − lower)/upper, and 0 when both are 0. For NormBall, over at least loss(0)/1000."""
    if upper == math.inf:
        return math.inf
    return (upper - lower) / _gap_unit(problem, upper) if upper != lower else 0.0


def estimate_gap(problem: Problem, x: Vector, norm: float, z: Vector, d: float) -> float:
    """The gap if X had entries x and the given norm, and Z had dual norm d. This is no proof."""
    with np.errstate(all="ignore"):
        if isinstance(problem, NormBall) and norm > problem.radius:
            x = x * (problem.radius / norm)
        upper = _objective(problem, x, np.broadcast_to(0.0, x.shape), norm)
        return abs(gap(problem, _lower_bound(problem, z.astype(np.float64, copy=False), d), upper))


def dual_norm_bound(problem: Problem, candidate: Candidate, enough: float = 0.0) -> SpectralBound:
    """A number d that is at least the dual norm of Z: the spectral norm of p^−½ Z q^−½.

    The max norm is at least the weighted trace norm for any probability vectors p and q, so the
    same d, with the candidate's weights scaled to sum to 1, bounds its dual too.
    """
    data = problem.data
    p, q = problem.norm.weights(data.shape)
    if isinstance(problem.norm, MaxNorm):
        p, q = candidate.weights or (p, q)
        p, q = (v / np.abs(v).sum() * (1 - SUM_ERROR) for v in (np.abs(p), np.abs(q)))
    a, b = np.sqrt(p), np.sqrt(q)
    subspace = a[:, None] * candidate.left, b[:, None] * candidate.right
    return spectral_bound(
        data.rows,
        data.cols,
        candidate.dual,
        data.shape,
        divisors=(a, b),
        subspace=subspace,
        enough=enough,
    )


def _lower_bound(problem: Problem, z: Vector, d: float) -> float:
    """The inequality of this module, solved for the objective. No optimum is below 0."""
    d += _UNDERFLOW
    match problem:
        case Penalized():
            lam = problem.lam
            lower = _dual_value(problem, z if d <= lam else z / d * (lam * (1 - 2 * EPS)))
        case NormBall():
            lower = _dual_value(problem, z) - problem.radius * d * (1 + 2 * EPS)
        case MinNorm():
            lower = (_dual_value(problem, z) - problem.budget) / d
    return lower * (1 - 4 * EPS) if 0 < lower < math.inf else 0.0


def _sufficient_dual_norm(problem: Problem, z: Vector, lower: float) -> float:
    """A d that is small enough for `_lower_bound` to reach `lower`, or 0 if there is none."""
    value = _dual_value(problem, z)
    if not 0 < lower < math.inf:
        return math.inf if lower <= 0 else 0.0
    match problem:
        case Penalized() if value >= lower:
            # −c(θz) is concave in θ, so it lies above its chord from θ = 1 to a little below.
            back = min((value - lower) / value * 64, 1.0)
            drop = value - _dual_value(problem, (1 - back) * z)
            d = problem.lam / (1 - 0.99 * back * (value - lower) / max(drop, value - lower, 1e-300))
        case NormBall() if problem.radius > 0:
            d = (value - lower) / problem.radius
        case MinNorm():
            d = (value - problem.budget) / lower
        case _:
            d = 0.0
    return d if d > 0 else 0.0


def _feasible_dual(problem: Problem, z: Vector) -> Vector:
    """z, moved into the range where c(z) is finite."""
    w = problem.data.weights
    if isinstance(problem, MinNorm) and problem.budget == 0:
        fit = problem.best_fit
        return np.where(np.isfinite(np.where(z > 0, fit.high, fit.low)), z, 0.0)
    parts = []
    for z_t, y_t, w_t in blocks(z, problem.data.values, w):
        low, high = problem.loss.slopes(y_t)
        parts.append(np.where(w_t > 0, np.minimum(np.maximum(z_t, w_t * low), w_t * high), 0.0))
    return np.concatenate(parts)


def _dual_value(problem: Problem, dual: Vector) -> float:
    """−c(z), rounded down. For an exact fit, the loss is the indicator of its zeros."""
    data, loss, sums = problem.data, problem.loss, []
    if isinstance(problem, MinNorm) and problem.budget == 0:
        fit = problem.best_fit
        for z, low, high in blocks(dual, fit.low, fit.high):
            terms = z * np.where(z == 0, 0.0, np.where(z > 0, high, low))
            sums.append((terms.sum(), np.abs(terms).sum(), len(z)))
    else:
        for z, y, w in blocks(dual, data.values, data.weights):
            least, most = loss.slopes(y)
            terms = w * loss.conjugate(
                np.minimum(np.maximum(z / np.where(w > 0, w, 1), least), most), y
            )
            size = np.abs(y)
            sums.append((terms.sum(), np.abs(terms).sum() + np.abs(z) @ size, w @ (1 + size)))
    total, size, tiny = (np.sum(column) for column in zip(*sums, strict=True))
    return float(-total - SUM_ERROR * size - _UNDERFLOW * (1 + tiny))


def _upper_bound(problem: Problem, candidate: Candidate) -> tuple[Candidate, float]:
    """The candidate, scaled into the ball if there is one, and its objective, rounded up."""
    data, rank = problem.data, candidate.left.shape[1]
    (u, u_unit), (v, v_unit) = magnitudes(candidate.left), magnitudes(candidate.right)
    unit, norm_error = u_unit * v_unit, (max(data.shape) + rank + 8) * EPS
    norm = unit * problem.norm.of_factors(u, v) * (1 + norm_error)
    if isinstance(problem, NormBall) and not norm <= problem.radius:
        shrink = math.sqrt(problem.radius) / math.sqrt(norm) * (1 - 4 * EPS)
        unit = unit * shrink * shrink
        candidate = replace(candidate, left=shrink * candidate.left, right=shrink * candidate.right)
    x = sample(candidate.left, candidate.right, data.rows, data.cols)
    # An inner product of length k is off by at most k·ε·|u|·|v|.
    x_error = (rank + 2) * EPS * unit * row_lengths(u)[data.rows] * row_lengths(v)[data.cols]
    upper = _objective(problem, x, x_error, norm)
    return candidate, upper if upper < math.inf else math.inf


def magnitudes(factor: Matrix) -> tuple[Matrix, float]:
    """(shares, unit) with |factor| ≤ unit·shares, and no share so small that its square is lost."""
    size = np.abs(factor)
    unit = float(size.max(initial=0.0))
    return np.maximum(size / (unit or 1.0), _SMALLEST_SHARE), unit


def _objective(problem: Problem, x: Vector, x_error: Vector, norm: float) -> float:
    """An upper bound on the optimum, from a matrix of this norm whose entries are x ± x_error."""
    data = problem.data
    if isinstance(problem, MinNorm):
        once = problem.best_fit.distinct
        change = (np.abs(_within_budget(problem, x) - x) + x_error)[once]
        change[np.isinf(problem.best_fit.low[once]) & np.isinf(problem.best_fit.high[once])] = 0
        correction = problem.norm.of_cells(data.rows[once], data.cols[once], change, data.shape)
        # Counting the correction once would bound the optimum. Twice, a small gap also proves the
        # correction small, so that X itself, and not only X + correction, is the answer.
        return (norm + 2 * correction) * (1 + SUM_ERROR)
    # The loss is convex, so over an interval it is largest at one end.
    value = problem.loss.value
    parts = blocks(x, x_error, data.values, data.weights)
    loss = np.sum(
        [(w * np.maximum(value(u + e, y), value(u - e, y))).sum() for u, e, y, w in parts]
    )
    penalty = problem.lam * norm if isinstance(problem, Penalized) else 0.0
    return float(loss + penalty) * (1 + SUM_ERROR)


def _within_budget(problem: MinNorm, x: Vector) -> Vector:
    """Entries that meet the budget, on the way from x to the nearest best fit."""
    best, budget = problem.best_fit.nearest(x), problem.budget * (1 - SUM_ERROR)
    if budget == 0:
        return best
    excess = problem.total_loss(x) - budget
    if excess <= 0:
        return x
    slope = float(loss_gradient(problem.data, problem.loss, x) @ (x - best))
    step = max(1.05 * excess / slope, EPS) if slope > 0 else 1.0  # by convexity, no less will do
    while step < 1:
        if problem.total_loss(moved := x + step * (best - x)) <= budget:
            return moved
        step *= 2
    return best


def _gap_unit(problem: Problem, upper: float) -> float:
    if isinstance(problem, NormBall):
        return max(upper, _BALL_FLOOR * problem.loss_at_zero)
    return upper


def _check_shapes(problem: Problem, candidate: Candidate) -> None:
    (n, m), rank = problem.data.shape, np.atleast_1d(candidate.left).shape[-1]
    parts = [
        ("left", candidate.left, (n, rank)),
        ("right", candidate.right, (m, rank)),
        ("dual", candidate.dual, (len(problem.data),)),
    ]
    if candidate.weights is not None:
        parts += [
            ("weights[0]", candidate.weights[0], (n,)),
            ("weights[1]", candidate.weights[1], (m,)),
        ]
    for name, array, shape in parts:
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != np.float64:
            raise ValueError(
                f"the candidate's {name} must be a float64 array of shape {shape}, "
                f"got {getattr(array, 'dtype', type(array).__name__)} of shape {np.shape(array)}"
            )
