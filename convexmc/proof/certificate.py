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

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.spectral import SpectralBound, spectral_bound
from convexmc.problem.forms import NormBall, Problem
from convexmc.problem.rounding import UNDERFLOW, magnitudes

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
        candidate, upper, norm = _upper_bound(problem, candidate)
        if not candidate.dual.any():
            return Certificate(candidate, 0.0, upper, gap(problem, 0.0, upper), False)
        fit, enough = problem.fit, 0.0
        z, target = fit.feasible_dual(candidate.dual), upper - tol * _gap_unit(problem, upper)
        if tol and target <= 0:
            enough = math.inf
        elif tol and target < math.inf and (value := -fit.conjugate(z)) > 0:
            enough = max(0.0, problem.sufficient_dual_norm(value, norm, target))
        d = dual_norm_bound(problem, replace(candidate, dual=z), enough)
        lower = problem.lower_bound(fit.conjugate_bound, z, d.value + UNDERFLOW)
        lower = lower * (1 - 4 * EPS) if 0 < lower < math.inf else 0.0
    return Certificate(candidate, lower, upper, gap(problem, lower, upper), d.probabilistic)


def with_factors(problem: Problem, proof: Certificate, left: Matrix, right: Matrix) -> Certificate:
    """The same lower bound, with the upper bound that other factors give."""
    with np.errstate(all="ignore"):
        candidate, upper, _ = _upper_bound(
            problem, replace(proof.candidate, left=left, right=right)
        )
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


def dual_norm_bound(problem: Problem, candidate: Candidate, enough: float = 0.0) -> SpectralBound:
    """A number d that is at least the dual norm of Z: the spectral norm of p^−½ Z q^−½.

    The max norm is at least the weighted trace norm for any probability vectors p and q, so the
    same d, with the candidate's weights scaled to sum to 1, bounds its dual too.
    """
    data = problem.data
    sets = problem.weight_set
    weights = candidate.weights or (side.centre for side in sets)
    a, b = (np.sqrt(side.feasible(p)) for side, p in zip(sets, weights, strict=True))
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


def _upper_bound(problem: Problem, candidate: Candidate) -> tuple[Candidate, float, float]:
    """The candidate, scaled into the ball if there is one, its objective and its norm."""
    left, right = candidate.left, candidate.right
    (u, u_unit), (v, v_unit) = magnitudes(left), magnitudes(right)
    norm_error = (max(problem.data.shape) + left.shape[1] + 8) * EPS
    norm = u_unit * v_unit * problem.norm.of_factors(u, v) * (1 + norm_error)
    if not norm <= (radius := problem.largest_norm):
        shrink = math.sqrt(radius) / math.sqrt(norm) * (1 - 4 * EPS)
        left, right, norm = shrink * left, shrink * right, radius
        candidate = replace(candidate, left=left, right=right)
    operator = problem.operator
    upper = problem.upper_bound(operator.apply(left, right), operator.rounding(left, right), norm)
    return candidate, upper if upper < math.inf else math.inf, norm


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
