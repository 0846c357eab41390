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
from convexmc.problem.forms import Lines, Problem
from convexmc.problem.rounding import UNDERFLOW, magnitudes
from convexmc.proof.spectral import SpectralBound, spectral_bound

_AIM = 0.9  # a proof that need only show `tol` aims at this share of it; the rest is for rounding
_TIGHT_SIDE = 150  # up to here, the tightest bound on d costs less than asking for a looser one


@dataclass(frozen=True, eq=False)
class Candidate:
    """A claim to be judged: X = left @ right.T, and one dual number z_t per observation.

    At an optimum z_t is the derivative of w_t·ℓ at X. `weights` are for a norm whose weights are
    not fixed: any row and column weights (p, q) of its sets bound its dual norm, and the right
    ones do so tightly.
    """

    left: Matrix
    right: Matrix
    dual: Vector
    weights: tuple[Vector, Vector] | None = None


@dataclass(frozen=True, eq=False)
class Certificate:
    """lower ≤ optimum ≤ upper, with the candidate that proves it.

    `dual_norm` is the d of the lower bound. `scale` is 0 unless the candidate proves that the
    optimum of a ball is 0. It is then the problem's `gap_scale`, which the gap is relative to.
    """

    candidate: Candidate
    lower: float
    upper: float
    dual_norm: SpectralBound
    scale: float

    def __post_init__(self) -> None:
        if self.lower > self.upper:
            raise ValueError(
                f"the lower bound {self.lower!r} is above the upper bound {self.upper!r}, so "
                "neither is proven; if the loss is your own, its methods disagree with each other, "
                "and otherwise this is a fault in convexmc"
            )

    @property
    def gap(self) -> float:
        """(upper − lower)/upper, or over `scale` if that is larger."""
        return gap(self.lower, self.upper, self.scale)

    @property
    def probabilistic(self) -> bool:
        """Whether `lower` rests on a random start: see `linalg.lanczos.FAILURE_PROBABILITY`."""
        return self.dual_norm.probabilistic


def gap(lower: float, upper: float, scale: float = 0.0) -> float:
    """(upper − lower)/max(upper, scale), and 0 when the bounds are equal."""
    if upper == math.inf:
        return math.inf
    return (upper - lower) / max(upper, scale) if upper > lower else 0.0


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, inf and 0
def certify(problem: Problem, candidate: Candidate, tol: float = 0.0) -> Certificate:
    """Prove bounds on the optimum of `problem`, without trusting `candidate`.

    A positive `tol` allows a quicker proof that is only tight enough to show a gap of `tol`.
    """
    _check_shapes(problem, candidate)
    x, error, norm = measure(problem, candidate.left, candidate.right)
    if not norm <= problem.largest_norm:
        candidate = _shrunk(candidate, math.sqrt(problem.largest_norm) / math.sqrt(norm))
        x, error, norm = *_entries(problem, candidate.left, candidate.right), problem.largest_norm
    upper = min(math.inf, problem.upper_bound(x, error, norm))  # NaN is not less
    scale = problem.gap_scale(problem.upper_after_move(x, error, norm, upper))
    target = upper - _AIM * tol * max(upper, scale)
    if target <= 0 or not candidate.dual.any():
        return Certificate(candidate, 0.0, upper, SpectralBound(math.inf), scale)

    z = problem.fit.feasible_dual(candidate.dual)
    quick = target < upper and min(problem.data.shape) > _TIGHT_SIDE
    enough = max(0.0, problem.sufficient_dual_norm(z, target)) if quick else 0.0
    d = dual_norm_bound(problem, replace(candidate, dual=z), enough)
    lower = problem.lower_bound(problem.fit.conjugate_bound, z, d.value + UNDERFLOW)
    lower = lower * (1 - 4 * EPS) if 0 < lower < math.inf else 0.0  # no optimum is below 0
    return Certificate(candidate, lower, upper, d, scale)


def combine(old: Certificate, new: Certificate) -> Certificate:
    """The better lower bound of two certificates, and the upper bound with the narrower gap."""
    dual = new if new.lower >= old.lower else old
    return joined(min(new, old, key=lambda c: (gap(dual.lower, c.upper, c.scale), c.upper)), dual)


def joined(primal: Certificate, dual: Certificate) -> Certificate:
    """The factors and upper bound of one certificate, with the lower bound of another."""
    candidate = replace(dual.candidate, left=primal.candidate.left, right=primal.candidate.right)
    return Certificate(candidate, dual.lower, primal.upper, dual.dual_norm, primal.scale)


def measure(problem: Problem, left: Matrix, right: Matrix) -> tuple[Vector, Vector, float]:
    """The entries of X = left @ right.T, a bound on their errors, and an upper bound on ‖X‖."""
    x, error = _entries(problem, left, right)
    compact, rows, cols = problem.compact
    if compact is not problem and _holds_all(left, rows) and _holds_all(right, cols):
        problem, left, right = compact, left[rows], right[cols]
    (u, u_unit), (v, v_unit) = magnitudes(left), magnitudes(right)
    sums = (max(len(u), len(v)) + u.shape[1] + 8) * EPS  # down a column, and across the columns
    return x, error, u_unit * v_unit * problem.norm.of_factors(u, v) * (1 + sums)


def dual_norm_bound(problem: Problem, candidate: Candidate, enough: float = 0.0) -> SpectralBound:
    """A number d that is at least the dual norm of Z: the spectral norm of p^−½ Z q^−½.

    The norm is at least the weighted trace norm for any p and q in its sets, so any will do.
    """
    compact, rows, cols = problem.compact
    (row_set, col_set), given = compact.weight_set, candidate.weights
    p, q = (given[0][rows], given[1][cols]) if given else (row_set.centre, col_set.centre)
    a, b = np.sqrt(row_set.feasible(p)), np.sqrt(col_set.feasible(q))
    subspace = candidate.left[rows], candidate.right[cols]
    return spectral_bound(compact.operator, candidate.dual, (a, b), subspace, enough)


def _entries(problem: Problem, left: Matrix, right: Matrix) -> tuple[Vector, Vector]:
    compact, rows, cols = problem.compact
    left, right = left[rows], right[cols]
    return compact.operator.apply(left, right), compact.operator.rounding(left, right)


def _holds_all(factor: Matrix, lines: Lines) -> bool:
    return np.count_nonzero(factor[lines]) == np.count_nonzero(factor)


def _shrunk(candidate: Candidate, root: float) -> Candidate:
    """Each factor times `root`, with no entry rounded up: one that has underflowed is set to 0."""
    left, right = (root * (1 - 4 * EPS) * side for side in (candidate.left, candidate.right))
    for side in left, right:
        side[(side < UNDERFLOW) & (side > -UNDERFLOW)] = 0
    return replace(candidate, left=left, right=right)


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
