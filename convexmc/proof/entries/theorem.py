"""How far every optimum is from a candidate, whether there is only one, and its rank.

Take any point (G, θ, z) of a `Lifted` program, with G = WWᵀ, and any optimum (G*, θ*, z*). Write Δ
for the step from the point to the optimum. The module `face` defines Q, Π, E and the margin σ, and
`growth` defines the pairs (x̂, ẑ) = (x + ξ, z + ζ). Since S*G* = 0, ΠG = 0 and Cᵀz* = 0,

    ⟨ΔS, ΔG⟩ = −⟨S*, G⟩ − ⟨ΠSΠ, G*⟩ − ⟨E, ΔG⟩,   and also   ⟨ΔS, ΔG⟩ = Δz·Δx + ⟨Cᵀz, Δθ⟩.

Setting the two equal, with ΠSΠ ⪰ σΠ, gives

    σ·tr(ΠG*) + ⟨S*, G⟩ + Σ (z* − ẑ)(x* − x̂) ≤ −⟨E, ΔG⟩ − ⟨Cᵀz, Δθ⟩ − ζ·Δx − ξ·(z* − ẑ).

Call the left side R². None of its three parts is negative, because the program is convex. On the
right, the residuals E, Cᵀz, ζ and ξ of the optimality conditions multiply steps, and each step is
at most a multiple of R. So R, and with it every step, is at most a multiple of the residuals.

Those multiples hold for optima within some radius. If the bound comes out below that radius, it
holds for all of them, and there is one: as the residuals grow from 0 to their size, the optimum
leaves the point along a path that cannot reach the radius, and the set of optima is convex.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import accurate_product
from convexmc.linalg.arrays import EPS, Mask, Matrix, Vector
from convexmc.program.program import Candidate, Program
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
    x_unit = float(units.w[: len(left)].max() * units.w[len(left) :].max())
    distance = float(SAFETY * steps.x * x_unit) if steps.rank else 0.0
    # The product and LAPACK's SVD are exact for a matrix that is off by `error`. By Weyl's
    # inequality, no singular value of an optimum is further from these than that and the distance.
    size = np.hypot.reduce((abs(left) @ abs(right.T)).ravel())
    error = 2 * (lifted.size + left.shape[1] + 8) * EPS * size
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

    # First, ‖(ΔG, Δθ)‖ ≤ step_per_r·R + step_offset. With D = diag(weights), ‖D(x* − x̂)‖² is at
    # most the third part of R², and the square of ΔG off the face is at most 2·‖G*‖₂·tr(ΠG*).
    weights = np.sqrt(np.minimum(curvature, 1))
    alpha, beta = injectivity(lifted, face, weights)
    off_face_gain = 1 + beta / alpha
    off_face_per_r = math.sqrt(2 * (face.w_norm**2 + radius) / face.margin)
    step_per_r = math.hypot(1 / alpha, off_face_gain * off_face_per_r)
    step_offset = float(norm(weights * xi)) / alpha

    # So R² ≤ linear·R + constant + ξ·|z* − ẑ|. The ζ of a curved term multiplies a part of R
    # itself, and the other residuals multiply the step.
    curved = curvature > 0
    flat_residual = float(norm(np.where(curved, 0, zeta) @ abs(lifted.matrix)))
    residual = face.e_norm + theta_residual + flat_residual
    linear = residual * step_per_r + float(norm(zeta[curved] / np.sqrt(curvature[curved])))
    constant = residual * step_offset

    # That leaves ξ·|z* − ẑ|, which has two bounds. At worst, each z* of an active term is anywhere
    # between its two slopes. `_dual_steps` does better if the active terms determine z*.
    worst = float(xi[active] @ (lifted.right_slope - lifted.left_slope)[active])
    dual = _dual_steps(lifted, point, face, growth, theta_residual, linear, constant)
    r = min(_quadratic_bound(linear, constant + worst), dual.r)
    step = SAFETY * (step_per_r * r + step_offset)
    if not step < math.inf:
        raise UnprovenError("the dual is not proven unique, and its multipliers have no bound")

    # A null vector of S* is within this angle of Q, and so is the difference of two optima. That
    # difference has D·Δx = 0, unless the z* of an active term has reached one of its slopes.
    angle = SAFETY * (face.e_norm + dual.slack_step) / face.margin
    most_rank = face.q.shape[1] if angle < 1 else lifted.size
    margins_hold = (growth.margin[growth.margin > 0] > dual.active_step).all()
    unique = math.sqrt(2) * angle * off_face_gain < 1 and margins_hold

    x_and_theta = step / math.sqrt(2), step  # G holds X twice
    # If z* is not determined, the active terms may be so many that they determine X by themselves.
    if step < radius and dual.slack_step == math.inf:
        x_and_theta = min(x_and_theta, _sharp_steps(lifted, face, growth, r**2))
    return _StepBounds(step, *x_and_theta, most_rank, bool(unique))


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

    They follow from R² ≤ linear·R + constant + ξ·|z* − ẑ|, and from ‖Cᵀz‖ ≤ `theta_residual`.
    """
    matrix = lifted.matrix
    least, largest = independence(lifted, point.w, face, growth.active)
    # The terms that are not active move S, and those entries of Cᵀz that an active term has a part
    # in, by at most stiffness·R + zeta_effect.
    in_g = np.arange(matrix.shape[1]) < lifted.size**2
    columns = in_g | (abs(matrix[growth.active]).sum(axis=0) > 0)
    stiffness = norm_bound(sp.diags_array(np.sqrt(growth.most_curvature)) @ matrix[:, columns])
    zeta_effect = float(norm(growth.zeta @ abs(matrix)))
    if not (least > 0 and stiffness < math.inf):
        return _DualBounds()

    # Suppose that ‖ΔS‖ ≤ 1, which bounds ‖S*‖₂, and which the last line checks. Since
    # ‖S*W‖² ≤ ‖S*‖₂·⟨S*, G⟩, it follows that ‖z* − ẑ‖ ≤ per_r·R + offset on the active terms.
    optimal_s_norm, w_norm = face.s_norm + face.e_norm + 1, max(face.w_norm, 1)
    per_r = math.hypot(math.sqrt(optimal_s_norm), w_norm * stiffness) / least
    offset = w_norm * (face.sq_norm + theta_residual + zeta_effect) / least
    xi_norm = float(norm(growth.xi))
    r = _quadratic_bound(linear + xi_norm * per_r, constant + xi_norm * offset)
    active_step = SAFETY * (per_r * r + offset)
    slack_step = SAFETY * (largest * active_step + stiffness * r + zeta_effect)
    return _DualBounds(r, slack_step, active_step) if slack_step < 1 else _DualBounds()


def _quadratic_bound(linear: float, constant: float) -> float:
    """An upper bound on every R with R² ≤ linear·R + constant."""
    return SAFETY * (linear + math.sqrt(constant))


def _sharp_steps(
    lifted: Lifted, face: Face, growth: Growth, r_squared: float
) -> tuple[float, float]:
    """Bounds on ‖ΔX‖ and ‖Δθ‖ that go as R², if the active terms determine the tangent space T.

    With Q = [U; V], T holds the matrices AVᵀ + UBᵀ with UᵀA = 0. The part of X* off T has a norm of
    at most tr(ΠG*)/2 ≤ R²/2σ, and Σ margin·|x* − x̂| ≤ R². So the entries of the terms that have a
    margin move by a multiple of R². If the map from T and θ to those entries has a least singular
    value α > 0, the step in T and θ is at most that move over α. Otherwise the bounds are infinite.
    """
    terms, (size, rank) = np.flatnonzero((growth.margin > 0) & (lifted.group >= 0)), face.q.shape
    if not terms.size or (size * rank + len(lifted.basic)) ** 2 > MAX_NUMBERS:
        return math.inf, math.inf
    typical_margin = min(float(np.median(growth.margin[terms])), 1.0)
    weights = sp.diags_array(np.minimum(growth.margin[terms] / typical_margin, 1))

    # The map from (A, B) and the effects to the weighted entries. The rows of `gauge` below them
    # give UᵀA, so that the (A, B) which change no X do not make the map singular.
    rows = lifted.jacobian(2 * face.q, terms)
    u_transposed = face.q.T * (np.arange(size) < lifted.row_count)
    gauge = sp.kron(u_transposed, sp.eye_array(rank), "csr")
    gauge.resize(rank**2, rows.shape[1])
    columns = np.append(np.ones(size * rank, bool), lifted.basic < lifted.effect_count)
    tangent = sp.vstack([weights @ rows, gauge], "csr")[:, columns]

    alpha = least_singular_value(tangent, 2 * face.rounding)
    beta = norm_bound(weights @ lifted.maps[terms])
    off_tangent = r_squared / face.margin
    entries_step = r_squared / typical_margin + float(norm(growth.xi[terms])) + beta * off_tangent
    step = entries_step / alpha if alpha else math.inf
    return math.sqrt(1 + face.skew) * step + off_tangent / 2, step
