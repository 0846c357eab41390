"""Proven bounds, lower ≤ optimum ≤ upper, from any candidate at all.

Put any numbers z_t into the sparse matrix Z = Σ z_t e_i e_jᵀ, let d be at least the dual norm of Z,
and let c(z) = Σ_t (w_t ℓ)*(z_t). Fenchel's inequality and ⟨Z, X⟩ ≥ −d·‖X‖ give, for every X,

    loss(X) + d·‖X‖ ≥ −c(z).

Each form's lower bound is that one inequality. With features, d bounds the dual norm of AᵀZB. A
ridge adds its conjugate to c, and so does a bound in the cells where it binds. Free effects limit
z. The upper bound is the objective of the candidate, once made feasible. Nothing here trusts a
solver: a wrong candidate only gives a wide gap. Every step allows for rounding in the direction
that widens the gap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector, brief
from convexmc.problem.forms import Measured, Problem
from convexmc.problem.operator import Cells
from convexmc.problem.rounding import SUM_ERROR
from convexmc.proof.answer import clipped, furthest, measure
from convexmc.proof.effects import Dual, conjugate_bound, feasible_dual
from convexmc.proof.spectral import SpectralBound, product_bound, schur_bound, spectral_bound

_AIM = 0.9  # a proof that need only show `tol` aims at this share of it; the rest is for rounding
_TIGHT_SIDE = 150  # up to here, the tightest bound on d costs less than asking for a looser one


@dataclass(frozen=True, eq=False)
class Candidate:
    """A claim to be judged: X = left @ right.T, and one dual number z_t per observation.

    At an optimum z_t is the derivative of w_t·ℓ at X. `weights` are for a norm whose weights are
    not fixed: any row and column weights (p, q) of its sets bound its dual norm, and the right
    ones do so tightly. `effects` are μ, a, b and β in one vector. `binding` is a sparse matrix like
    Z, with the multipliers of the bounds in cells that were not observed.
    """

    left: Matrix
    right: Matrix
    dual: Vector
    weights: tuple[Vector, Vector] | None = None
    effects: Vector | None = None
    binding: sp.coo_array | None = None

    def __repr__(self) -> str:
        return brief(self, "left", "right", "dual")


@dataclass(frozen=True, eq=False)
class Certificate:
    """lower ≤ optimum ≤ upper, with the candidate that proves it.

    `dual_norm` is the d of the lower bound. `scale` is 0 unless the candidate proves that the
    optimum is 0. It is then the problem's `gap_scale`, which the gap is relative to.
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
    candidate, answer, violation = _repaired(problem, candidate)
    upper = min(math.inf, problem.upper_bound(answer))  # NaN is not less
    scale = problem.gap_scale(problem.upper_after_move(answer, upper))
    if violation:  # so that X itself, and not only its repair, is within the gap of the bounds
        share = min(violation * (1 + 4 * SUM_ERROR), 0.5)
        upper = max(upper / (1 - share), upper + share * scale)
    target = upper - _AIM * tol * max(upper, scale)
    problem, claim = relaxed(problem, candidate)
    if target <= 0 or not claim.any():
        return Certificate(candidate, 0.0, upper, SpectralBound(math.inf), scale)

    z, doubt = dual = exact_dual(problem, claim, candidate.weights)
    quick = target < upper and min(problem.shape) > _TIGHT_SIDE
    enough = max(0.0, problem.sufficient_dual_norm(z, target)) if quick else 0.0
    d = dual_norm_bound(problem, candidate, enough, dual)
    lower = problem.lower_bound(
        lambda z: conjugate_bound(problem, z, doubt), z, d.value + UNDERFLOW
    )
    lower = lower * (1 - 4 * EPS) if 0 < lower < math.inf else 0.0  # no optimum is below 0
    return Certificate(candidate, lower, upper, d, scale)


def combine(old: Certificate, new: Certificate) -> Certificate:
    """The better lower bound of two certificates, and the upper bound with the narrower gap."""
    dual = new if new.lower >= old.lower else old
    return joined(min(new, old, key=lambda c: (gap(dual.lower, c.upper, c.scale), c.upper)), dual)


def joined(primal: Certificate, dual: Certificate) -> Certificate:
    """The factors and upper bound of one certificate, with the lower bound of another."""
    own = primal.candidate
    candidate = replace(dual.candidate, left=own.left, right=own.right, effects=own.effects)
    return Certificate(candidate, dual.lower, primal.upper, dual.dual_norm, primal.scale)


def relaxed(problem: Problem, candidate: Candidate) -> tuple[Problem, Vector]:
    """The problem with bounds only where the candidate has multipliers; and those multipliers."""
    binding = candidate.binding
    if binding is None or not binding.nnz:
        return problem, candidate.dual
    unseen = Cells(binding.row, binding.col, problem.shape)
    return problem.relaxed(unseen), np.append(candidate.dual, binding.data)


def dual_norm_bound(
    problem: Problem, candidate: Candidate, enough: float = 0.0, dual: Dual | None = None
) -> SpectralBound:
    """A number d that is at least the dual norm of Z: the spectral norm of p^−½ Z q^−½.

    The norm is at least the weighted trace norm for any p and q in its sets, so any will do. `dual`
    takes the place of the candidate's own.
    """
    (compact, rows, cols), (z, doubt) = problem.compact, dual or Dual(candidate.dual)
    operator, roots = compact.operator, _roots(problem, candidate.weights)
    subspace = candidate.left[rows], candidate.right[cols]
    if isinstance(operator, Cells):
        d = spectral_bound(operator, z, roots, subspace, enough)
    else:
        d, error = product_bound(operator, z, roots, subspace, enough)
        doubt = error if doubt is None else error + doubt
    if doubt is None:
        return d
    more = schur_bound(operator, doubt, *_roots(problem, None))  # by the triangle inequality
    value = min(math.inf, (d.value + more) * (1 + 2 * EPS))
    return SpectralBound(value, d.probabilistic, d.rounding + more / (value or 1.0))


def exact_dual(problem: Problem, claim: Vector, weights: tuple[Vector, Vector] | None) -> Dual:
    """A feasible dual near the claim, changed most in the cells where these weights are largest."""
    if problem.effects and isinstance(cells := problem.compact[0].operator, Cells):
        a, b = _roots(problem, weights)
        return feasible_dual(problem, claim, a[cells.rows] * b[cells.cols])
    return feasible_dual(problem, claim)


def _roots(problem: Problem, weights: tuple[Vector, Vector] | None) -> tuple[Vector, Vector]:
    """The square roots of weights in the compact problem's sets: like these, or else central."""
    compact, rows, cols = problem.compact
    row_set, col_set = compact.weight_set
    p, q = (weights[0][rows], weights[1][cols]) if weights else (row_set.centre, col_set.centre)
    return np.sqrt(row_set.feasible(p)), np.sqrt(col_set.feasible(q))


def _repaired(problem: Problem, candidate: Candidate) -> tuple[Candidate, Measured, float]:
    """The candidate, scaled into any ball; what it comes to within any bounds; its overshoot."""
    answer = measure(problem, candidate.left, candidate.right, candidate.effects)
    if not answer.norm <= (radius := problem.largest_norm):
        candidate = _shrunk(candidate, math.sqrt(radius) / math.sqrt(answer.norm))
        answer = measure(problem, candidate.left, candidate.right, candidate.effects)
        answer = answer._replace(norm=radius)
    if not problem.bounds:
        return candidate, answer, 0.0
    predicted = problem.predicted(candidate.left, candidate.right, candidate.effects)
    beyond = sp.coo_array(sum(problem.bounds.overshoots(*predicted)))
    return candidate, clipped(problem, answer, beyond), furthest(problem, beyond)


def _shrunk(candidate: Candidate, root: float) -> Candidate:
    """Each factor times `root`, with no entry rounded up: one that has underflowed is set to 0."""
    left, right = (root * (1 - 4 * EPS) * side for side in (candidate.left, candidate.right))
    for side in left, right:
        side[(side < UNDERFLOW) & (side > -UNDERFLOW)] = 0
    return replace(candidate, left=left, right=right)


def _check_shapes(problem: Problem, candidate: Candidate) -> None:
    (n, m), rank = problem.shape, np.atleast_1d(candidate.left).shape[-1]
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
    if candidate.effects is not None:
        parts.append(("effects", candidate.effects, problem.design.ridge.shape))
    if (binding := candidate.binding) is not None:
        if not (problem.bounds and isinstance(binding, sp.coo_array) and binding.shape == (n, m)):
            raise ValueError("the candidate's binding must be a coo_array like X, for its bounds")
        parts.append(("binding", binding.data, (binding.nnz,)))
    for name, array, shape in parts:
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != np.float64:
            raise ValueError(
                f"the candidate's {name} must be a float64 array of shape {shape}, "
                f"got {getattr(array, 'dtype', type(array).__name__)} of shape {np.shape(array)}"
            )
