"""How far every optimum is from a candidate, whether there is only one, and its rank.

Take any point (G, θ, z) of a `Lifted` program, with G = WWᵀ, and any optimum (G*, θ*, z*). Write Δ
for the step from the point to the optimum. Norms of matrices are Frobenius norms, unless marked ₂.

- From `face`: the columns of Q span W and the null vectors of the slack matrix S, and Π projects
  off them. S = ΠSΠ + E with a small E, and ΠSΠ ⪰ σΠ with a margin σ > 0.
- From `growth`: (x̂, ẑ) = (x + ξ, z + ζ) is a nearby pair in which ẑ is exactly a subgradient at
  x̂.

Since S*G* = 0, ΠG = 0 and Cᵀz* = 0,

    ⟨ΔS, ΔG⟩ = −⟨S*, G⟩ − ⟨ΠSΠ, G*⟩ − ⟨E, ΔG⟩,   and also   ⟨ΔS, ΔG⟩ = Δz·Δx + ⟨Cᵀz, Δθ⟩.

Setting the two equal, with ΠSΠ ⪰ σΠ, gives

    σ·tr(ΠG*) + ⟨S*, G⟩ + Σ (z* − ẑ)(x* − x̂) ≤ −⟨E, ΔG⟩ − ⟨Cᵀz, Δθ⟩ − ζ·Δx − ξ·(z* − ẑ).

Call the left side R² = R₁² + R₂² + R₃². None of its three parts is negative, because the program is
convex. On the right, the residuals E, Cᵀz, ζ and ξ of the optimality conditions multiply steps, and
each step is at most a multiple of R. So R, and with it every step, is at most a multiple of the
residuals. `_steps_within` carries this out.

Those multiples hold for optima within some radius. If the bound comes out below that radius, it
holds for all of them. To see that, note that the point is an exact optimum of the program perturbed
by its residuals. As that perturbation is taken away, the optimum leaves the point along a path that
cannot reach the radius. So some optimum is within the bound, and as the set of optima is convex,
another beyond the radius would give one between the bound and the radius.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import accurate_product
from convexmc.linalg.arrays import EPS, Indices, Mask, Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.certificate import certify
from convexmc.proof.entries.face import Face, face_of, independence, injectivity
from convexmc.proof.entries.growth import Growth, growth_near
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.verified import (
    MAX_NUMBERS,
    SAFETY,
    UnprovenError,
    least_singular_value,
    norm_bound,
    require_size,
)

# The first radius to try. If the bound is not below it, the next is this many times the bound.
_FIRST_RADIUS, _RADIUS_GROWTH = 1e-8, 4
_COPIES_OF_G = 8  # about how many arrays of the size of G a proof holds at once


@dataclass(frozen=True, eq=False)
class Optima:
    """What is proven about every optimum."""

    #: Every optimal X is within this of the candidate's, in the Frobenius norm.
    distance: float
    #: Whether all optima have the same X, and the same prediction for each observation.
    unique: bool
    #: The least and the most that the rank of an optimal X can be.
    rank: tuple[int, int]
    #: Why no more is proven. It is empty if the optimum is unique and its rank is known.
    reason: str
    #: Every optimal θ is within `theta_radii` of the candidate's, `theta`, plus some combination of
    #: the columns of `null_space`.
    theta: Vector = field(repr=False)
    theta_radii: Vector = field(repr=False)
    null_space: Matrix = field(repr=False)

    def determines(self, design: sp.csr_array) -> Mask:
        """Which entries of design @ θ no such combination changes."""
        return abs(design @ sp.csr_array(self.null_space)).sum(axis=1) == 0


class _StepBounds(NamedTuple):
    """Upper bounds on ‖(ΔG, Δθ)‖, on ‖ΔX‖, on ‖Δθ‖ and on the rank; and whether X is unique."""

    whole: float
    x: float
    theta: float
    rank: int
    unique: bool


class _DualBounds(NamedTuple):
    """Bounds on R, on ‖ΔS‖, and on ‖z* − ẑ‖ over the active terms."""

    r: float = math.inf
    slack_step: float = math.inf
    active_step: float = math.inf


@np.errstate(all="ignore")  # overflow and NaN fail the checks
def locate(program: Program, candidate: Candidate) -> Optima:
    """Prove what can be proven about every optimum of `program`, without trusting `candidate`."""
    proof, theta = certify(program, candidate), program.effects_of(candidate)
    # These are the last three fields of an `Optima` that proves nothing about θ.
    any_effects = theta, np.full(len(theta), math.inf), np.zeros((len(theta), 0))
    is_zero = not (candidate.left.any() or candidate.right.any())
    if program.form.largest_norm(proof.upper) == 0 and is_zero and program.norm.high.all():
        # Every optimum has a norm of 0, and the norm weighs every cell.
        reason = "the effects are not proven unique" if theta.size else ""
        return Optima(0.0, not reason, (0, 0), reason, *any_effects)
    try:
        if proof.scale and program.form.radius < math.inf:
            raise UnprovenError("no margin in the dual: the ball holds a fit that has no loss")
        require_size(_COPIES_OF_G * program.norm.size**2)
        lifted, point = lift(program, candidate)
        face, radius = face_of(lifted, point), _FIRST_RADIUS
        while (steps := _steps_within(lifted, point, face, radius)).whole >= radius:
            radius = _RADIUS_GROWTH * steps.whole
            if not radius < 1:
                raise UnprovenError("the candidate is too far from an optimum, for its margins")
    except UnprovenError as failure:
        return Optima(math.inf, False, (0, min(program.shape)), str(failure), *any_effects)
    return _in_original_units(lifted, candidate, theta, steps)


def _in_original_units(
    lifted: Lifted, candidate: Candidate, theta: Vector, steps: _StepBounds
) -> Optima:
    """The findings that follow from the bounds on the steps."""
    left, right, units = candidate.left, candidate.right, lifted.units
    # The unit of X_ij is the product of those of two rows of W, and this is the largest.
    x_unit = float(units.w[: len(left)].max() * units.w[len(left) :].max())
    distance = float(SAFETY * steps.x * x_unit) if steps.rank else 0.0
    # The computed singular values are those of a matrix that is within `error` of X. The product
    # rounds once for each column, and LAPACK's SVD is taken to err by ε for each row and column of
    # X. The 8 and the doubling are a margin on that, and not sharp constants.
    size = np.hypot.reduce((abs(left) @ abs(right.T)).ravel())
    error = 2 * (lifted.size + left.shape[1] + 8) * EPS * size
    # By Weyl's inequality, a singular value moves by no more than the matrix does.
    singular_values = np.linalg.svd(left @ right.T, compute_uv=False)
    least_rank = int((singular_values > distance + error).sum())
    most_rank = min(steps.rank, len(left), len(right))

    reason = ""
    if not steps.unique:
        reason = "the dual is not proven unique with a margin, so X may not be either"
    elif least_rank < most_rank:
        reason = "no margin in the dual: a singular value is at its threshold, so the rank is open"
    theta_radii = SAFETY * steps.theta * units.theta[: len(theta)]
    null_space = lifted.null_space[: len(theta)]
    rank = least_rank, most_rank
    return Optima(distance, steps.unique, rank, reason, theta, theta_radii, null_space)


def _steps_within(lifted: Lifted, point: LiftedPoint, face: Face, radius: float) -> _StepBounds:
    """The bounds that hold for optima with ‖(ΔG, Δθ)‖ ≤ radius."""
    growth = growth_near(lifted, point, radius)
    active, xi, zeta, curvature = growth.active, growth.xi, growth.zeta, growth.least_curvature
    theta_gradient, error = accurate_product(lifted.design[:, lifted.basic].T, point.z)
    theta_residual = float(norm(abs(theta_gradient) + error)) + RESIDUAL_FLOOR  # ≥ ‖Cᵀz‖

    # 1. Bound the step by R. With D = diag(weights), `injectivity` gives
    #        ‖(ΔG, Δθ)‖ ≤ ‖D·Δx‖/α + off_face_gain·‖the part of ΔG off the face‖.
    # The weights make ‖D(x* − x̂)‖ ≤ R₃, and so ‖D·Δx‖ ≤ R₃ + ‖Dξ‖.
    weights = np.sqrt(np.minimum(curvature, 1))
    alpha, beta = injectivity(lifted, face, weights)
    off_face_gain = 1 + beta / alpha
    # G is on the face, so the part off it is that of G*, whose square is at most
    # 2·‖G*Π‖² ≤ 2·‖G*‖₂·tr(ΠG*) = 2·‖G*‖₂·R₁²/σ.
    optimal_g_norm = face.w_norm**2 + radius
    off_face_per_r = math.sqrt(2 * optimal_g_norm / face.margin)
    # By Cauchy–Schwarz on (R₃, R₁), the step is at most step_per_r·R + step_offset.
    step_per_r = math.hypot(1 / alpha, off_face_gain * off_face_per_r)
    step_offset = float(norm(weights * xi)) / alpha

    # 2. Bound the right side of the inequality for R², but for its last part, ξ·(z* − ẑ). The
    # residuals E and Cᵀz multiply the step, and so does Bᵀζ over the terms with no curvature. Over
    # those with curvature, ζ·(x* − x̂) is at most ‖ζ/√curvature‖·R₃, which is tighter. On
    # such a term ζ or ξ is 0, so ζ·Δx is ζ·(x* − x̂).
    curved = curvature > 0
    flat_residual = float(norm(np.where(curved, 0, zeta) @ abs(lifted.matrix)))
    curved_residual = float(norm(zeta[curved] / np.sqrt(curvature[curved])))
    residual = face.e_norm + theta_residual + flat_residual
    # So R² ≤ linear·R + constant + |ξ·(z* − ẑ)|.
    linear = residual * step_per_r + curved_residual
    constant = residual * step_offset

    # 3. Bound that last part, in which only active terms have a ξ. At worst, each z* is anywhere
    # between its two slopes. `_dual_steps` does better if the active terms determine z*.
    slope_ranges = (lifted.right_slope - lifted.left_slope)[active]
    at_worst = float(xi[active] @ slope_ranges)
    dual = _dual_steps(lifted, point, face, growth, theta_residual, linear, constant)
    r = min(_quadratic_bound(linear, constant + at_worst), dual.r)
    step = SAFETY * (step_per_r * r + step_offset)
    if not step < math.inf:
        raise UnprovenError("the dual is not proven unique, and its multipliers have no bound")

    # 4. Draw the conclusions. G holds X twice, so ‖ΔX‖ ≤ ‖ΔG‖/√2.
    x_and_theta = step / math.sqrt(2), step
    # If z* is not determined, the active terms may be so many that they determine X by themselves.
    # Both pairs of bounds then hold, and the one that is tighter on X is kept.
    if step < radius and dual.slack_step == math.inf:
        x_and_theta = min(x_and_theta, _sharp_steps(lifted, face, growth, r**2))
    most_rank, unique = _rank_and_uniqueness(face, growth, dual, off_face_gain)
    return _StepBounds(step, *x_and_theta, most_rank, unique)


def _quadratic_bound(linear: float, constant: float) -> float:
    """An upper bound on every R with R² ≤ linear·R + constant. It is above the larger root."""
    return SAFETY * (linear + math.sqrt(constant))


def _rank_and_uniqueness(
    face: Face, growth: Growth, dual: _DualBounds, off_face_gain: float
) -> tuple[int, bool]:
    """The most rank that an optimal G can have, and whether there is proven to be only one.

    Fix one optimal dual z*. It satisfies the optimality conditions together with every optimal G*,
    so the columns of each G* are null vectors of the same S* = ΠSΠ + E + ΔS. For such a vector v of
    length 1, ΠSΠv = −Π(E + ΔS)v, and so ‖Πv‖ ≤ (‖E‖ + ‖ΔS‖)/σ. That is the `sine` of its angle to
    the span of Q.

    Rank. If the sine is below 1, no null vector is orthogonal to Q. So the null space of S* has no
    more dimensions than Q has columns.

    Uniqueness. Let H be the difference of two optima (G*, θ*).

    - Its part in G is made of those null vectors, so at most √2·sine·‖H‖ of it is off the face.
    - It changes the x of no term that has a weight in D. A curved term has the subgradient z* at
      only one x, and so has an active term whose z* is strictly between its two slopes.

    So `injectivity` gives ‖H‖ ≤ off_face_gain·√2·sine·‖H‖. If that factor is below 1, then H = 0.
    """
    size, rank = face.q.shape
    sine = SAFETY * (face.e_norm + dual.slack_step) / face.margin
    margins = growth.margin[growth.margin > 0]
    between_slopes = (margins > dual.active_step).all()
    contracts = math.sqrt(2) * sine * off_face_gain < 1
    return rank if sine < 1 else size, bool(contracts and between_slopes)


def _dual_steps(
    lifted: Lifted,
    point: LiftedPoint,
    face: Face,
    growth: Growth,
    theta_residual: float,
    linear: float,
    constant: float,
) -> _DualBounds:
    """The bounds that hold if the active terms' gradients are independent, or else infinite ones.

    It is given that R² ≤ linear·R + constant + |ξ·(z* − ẑ)|, and that ‖Cᵀz‖ ≤ `theta_residual`.

    Let δ be z* − ẑ on the active terms, and let the *rest* be Δz − δ. The linear map
    J: z ↦ (SW, Cᵀz) takes z* to (S*W, 0), so

        least·‖δ‖ ≤ ‖Jδ‖ ≤ ‖S*W‖ + ‖Jz‖ + ‖J·rest‖,

    where `least` is the least singular value of J on the active terms. Terms with the same x and
    the same breakpoint count as one in δ, as in `independence`, since only their sum is determined.
    Each part on the right is a residual or a multiple of R. So ξ·δ is too, which completes the
    inequality for R².
    """
    least, largest = independence(lifted, point.w, face, growth.active)
    rest_per_r, rest_offset = _effect_of_the_rest(lifted, growth)
    if not (least > 0 and rest_per_r < math.inf):
        return _DualBounds()

    # The first part is ‖S*W‖ ≤ √(‖S*‖₂·⟨S*, G⟩) = √‖S*‖₂·R₂. For now, suppose that ‖ΔS‖ ≤ 1.
    optimal_s_norm = face.s_norm + face.e_norm + 1
    # Going from (S, Cᵀz) or from (SQ, Cᵀz) to (SW, Cᵀz) multiplies a norm by at most this.
    gain = max(face.w_norm, 1)
    # By Cauchy–Schwarz on (R₂, R₃), ‖δ‖ ≤ delta_per_r·R + delta_offset.
    delta_per_r = math.hypot(math.sqrt(optimal_s_norm), gain * rest_per_r) / least
    delta_offset = gain * (face.sq_norm + theta_residual + rest_offset) / least

    xi_norm = float(norm(growth.xi))
    r = _quadratic_bound(linear + xi_norm * delta_per_r, constant + xi_norm * delta_offset)
    active_step = SAFETY * (delta_per_r * r + delta_offset)
    slack_step = SAFETY * (largest * active_step + rest_per_r * r + rest_offset)
    # A result below 1 justifies the supposition. If ‖ΔS‖ were some t > 1, then `delta_per_r` and r
    # would each grow by at most √t, and the same steps would give t ≤ t·slack_step.
    return _DualBounds(r, slack_step, active_step) if slack_step < 1 else _DualBounds()


def _effect_of_the_rest(lifted: Lifted, growth: Growth) -> tuple[float, float]:
    """Numbers a and b such that the rest of Δz moves (S, Cᵀz) by at most a·R₃ + b.

    The rest is z* − ẑ on the terms that are not active, plus ζ on all terms, and it acts through
    Bᵀ. A term that is not active has (z* − ẑ)² ≤ most_curvature·(z* − ẑ)(x* − x̂). So over those
    terms, z* − ẑ is √most_curvature times a vector whose length is at most R₃.
    """
    matrix = lifted.matrix
    # An entry of Cᵀz in which no active term has a part says nothing about δ, so it is left out.
    of_g = np.arange(matrix.shape[1]) < lifted.size**2
    of_active_terms = abs(matrix[growth.active]).sum(axis=0) > 0
    scaled = sp.diags_array(np.sqrt(growth.most_curvature)) @ matrix[:, of_g | of_active_terms]
    return norm_bound(scaled), float(norm(growth.zeta @ abs(matrix)))


def _sharp_steps(
    lifted: Lifted, face: Face, growth: Growth, r_squared: float
) -> tuple[float, float]:
    """Bounds on ‖ΔX‖ and ‖Δθ‖ that go as R² and not as R, or else infinite ones.

    This is the argument of exact recovery. With Q = [U; V], the tangent space T holds the matrices
    MVᵀ + UNᵀ, and X is one of them. Split ΔX into its parts in T and off T.

    - The part off T is the corner of a positive semidefinite block of ΠG*Π. So its norm is at most
      half of tr(ΠG*) ≤ R²/σ.
    - An active term with a margin has margin·|x* − x̂| ≤ (z* − ẑ)(x* − x̂), and those sum to at
      most R². So the entries of such terms move by a multiple of R², and not of R.
    - If those entries determine T and θ, with a least singular value α > 0, then the step in T and
      θ is at most the move that it causes in them, over α.
    """
    # These are the terms with a margin that observe or bound X. The norm's own are in no group.
    terms = np.flatnonzero((growth.margin > 0) & (lifted.group >= 0))
    if not terms.size or (face.q.size + len(lifted.basic)) ** 2 > MAX_NUMBERS:
        return math.inf, math.inf
    # Any positive `typical_margin` is sound. The weights keep a few tiny margins from spoiling the
    # bound: as each is at most margin/typical_margin, ‖weights·(x* − x̂)‖ ≤ R²/typical_margin.
    typical_margin = min(float(np.median(growth.margin[terms])), 1.0)
    weights = sp.diags_array(np.minimum(growth.margin[terms] / typical_margin, 1))
    whole_move = r_squared / typical_margin + float(norm(growth.xi[terms]))  # ≥ ‖weights·Δx‖

    # The part off T causes at most β·tr(ΠG*) of that move, and the step in T and θ all the rest.
    off_trace = r_squared / face.margin
    beta = norm_bound(weights @ lifted.maps[terms])
    tangent_move = whole_move + beta * off_trace

    tangent_map = _tangent_map(lifted, face, terms, weights)
    alpha = least_singular_value(tangent_map, 2 * face.jacobian_error)  # it is made from 2Q
    step = tangent_move / alpha if alpha else math.inf  # ≥ ‖(M, N, Δθ)‖
    # With UᵀM = 0, MVᵀ and UNᵀ are orthogonal, so their sum is at most ‖Q‖₂·‖(M, N)‖.
    return math.sqrt(1 + face.skew) * step + off_trace / 2, step


def _tangent_map(lifted: Lifted, face: Face, terms: Indices, weights: sp.dia_array) -> sp.csr_array:
    """The map from [M; N] and the effects to the terms' weighted entries at MVᵀ + UNᵀ, and to UᵀM.

    Many pairs (M, N) give the same matrix, so the entries alone would make a singular map. Every
    matrix in T has a pair with UᵀM = 0, and on that pair the added rows change nothing.
    """
    size, rank = face.q.shape
    # With P = [M; N], the corner of PQᵀ + QPᵀ is MVᵀ + UNᵀ, and term t has ⟨2·A_t·Q, P⟩ there.
    entries = weights @ lifted.jacobian(2 * face.q, terms)
    u_transposed = face.q.T * (np.arange(size) < lifted.row_count)  # [Uᵀ, 0]
    overlap = sp.kron(u_transposed, sp.eye_array(rank), "csr")  # P ↦ UᵀM, with both flattened
    overlap.resize(rank**2, entries.shape[1])  # it has zeros for θ
    # The variables that the norm adds to θ have no part in these terms, so they are left out.
    columns = np.append(np.ones(size * rank, bool), lifted.basic < lifted.effect_count)
    return sp.vstack([entries, overlap], "csr")[:, columns]
