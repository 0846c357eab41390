"""How far every optimum is from a point of a `Lifted` program, whether there is one, and its rank.

Take any point (G, θ, z) with G = WWᵀ, and write Δ for the step from it to an optimum (G*, θ*). Let
ℓ be the value at the point of the tangents that `growth` finds, and let the optimum's objective be
at most ℓ + e, where e is the *excess*. With the divergences D_t, and the margin σ and the residual
E of `face`, convexity gives (8):

    σ·tr(ΠG*) + Σ D_t(x*_t) ≤ e − ⟨E, ΔG⟩ − ⟨Cᵀz, Δθ⟩ − (ẑ − z)·Δx.

Call the left side R². On the right, the residuals of the optimality conditions multiply steps, and
each step is at most a multiple of R. So R, and with it every step, is at most a multiple of the
residuals plus √e.

Those multiples hold within some radius. The inequality also holds on the whole segment from the
point to the optimum. So if the bound comes out below the radius, that segment cannot reach it.

Norms of matrices are Frobenius norms, unless marked ₂.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.proof.entries.face import Face
from convexmc.proof.entries.growth import Growth, growth_near
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint
from convexmc.proof.entries.verified import SAFETY, Spectra, UnprovenError, norm_bound

# The first radius to try. If the bound is not below it, the next is this many times the bound.
_FIRST_RADIUS, _RADIUS_GROWTH = 1e-8, 4


class Steps(NamedTuple):
    """Upper bounds on ‖ΔX‖, on ‖Δθ‖ and on the rank; and whether the optimum is proven unique."""

    x: float
    #: The bound, repeated for each variable. It leaves out the loose ones, which have infinity.
    theta: Vector
    rank: int
    unique: bool


class _RepairedPoint(NamedTuple):
    """A point G̃ = W̃W̃ᵀ, θ̃ at which every active term is exactly at its breakpoint: see (13)."""

    #: The γ of (12), and at least ‖B‖₂ on the active terms.
    independence: float
    largest: float
    #: At least ‖diag(most_curvature)^½·B‖₂, on G and the variables that the active terms see.
    curved: float
    #: Upper bounds on ‖(W̃ − W, θ̃ − θ)‖, and on ‖(G̃ − G, θ̃ − θ)‖.
    factor_step: float
    step: float
    #: By (14), its objective is at most ℓ + excess.
    excess: float


@np.errstate(all="ignore")  # overflow and NaN fail the checks
def steps_to_optima(lifted: Lifted, point: LiftedPoint, spectra: Spectra, optimal: bool) -> Steps:
    """What holds for every optimum, or unless `optimal`, for every point below the ceiling.

    Raises `UnprovenError` if an assumption is not verified.
    """
    if lifted.copies == 2:  # (27): G becomes the real form, which is twice as large
        point = point._replace(w=lifted.real_form(point.w))
        lifted = replace(lifted, maps=lifted.maps / 2, map_errors=lifted.map_errors / 2)
    face, entries, radius = Face(lifted, point, spectra), lifted.entries(point), _FIRST_RADIUS
    while radius < 1:
        growth = growth_near(lifted, entries, point.z, face.theta_gradient, radius)
        repair = _repair(lifted, face, growth) if optimal else None
        found = _steps_within(lifted, face, growth, repair, radius)
        if isinstance(found, Steps):
            return found
        radius = _RADIUS_GROWTH * found
    raise UnprovenError("the candidate is too far from an optimum, for its margins")


def _steps_within(
    lifted: Lifted, face: Face, growth: Growth, repair: _RepairedPoint | None, radius: float
) -> Steps | float:
    """The bounds, if the one on ‖(ΔG, Δθ)‖ is below `radius`, and otherwise that one alone."""
    # 1. Bound the step by R, as in (9). These weights make ‖weights·Δx‖ ≤ R + ‖weights·ξ‖.
    weights = np.sqrt(np.minimum(growth.rate, 1))
    if not (alpha := face.injectivity(weights, growth.loose)) > 0:
        raise UnprovenError(
            "the loss does not hold every direction, as when there are several optima"
        )
    beta = norm_bound(sp.diags_array(weights) @ (abs(lifted.maps) + lifted.map_errors))
    off_face_gain = 1 + beta / alpha
    off_face_per_r = math.sqrt(2 * (face.w_norm**2 + radius) / face.margin)
    step_per_r = math.hypot(1 / alpha, off_face_gain * off_face_per_r)
    step_offset = float(norm(weights * growth.xi)) / alpha

    # 2. Find an excess: that of the repair (14) if there is one, and otherwise the ceiling's (11).
    above_tangents = lifted.ceiling * (1 + SUM_ERROR) - growth.tangent_value
    excess = repair.excess if repair else float(np.maximum(above_tangents, 0))

    # 3. Bound R, as in (10). The residuals E and Cᵀz multiply the step, and so does Bᵀζ over the
    # terms that do not grow. On the others, ζ·Δx is at most ‖ζ/√rate‖·R, which is tighter.
    grows = growth.rate > 0
    residual = (
        face.e_norm + face.theta_residual + _moved_by(lifted, np.where(grows, 0, growth.zeta))
    )
    linear = residual * step_per_r + float(norm(growth.zeta[grows] / np.sqrt(growth.rate[grows])))
    r = SAFETY * (linear + math.sqrt(excess + residual * step_offset))
    step = SAFETY * (step_per_r * r + step_offset)
    if not step < math.inf:
        raise UnprovenError("the candidate is not proven to be near a feasible point")
    if not (farthest := max(step, repair.step if repair else 0)) < radius:
        return farthest

    # 4. Draw the conclusions. G holds a corner twice, and a real form holds X twice.
    bounds = step, step
    rank, unique = lifted.size, False
    if repair:
        rank, unique = _rank_and_uniqueness(lifted, face, growth, repair, r, off_face_gain)
    else:  # both pairs of bounds hold, and the one that is tighter on X is kept
        bounds = min(bounds, _sharp_steps(lifted, face, growth, r * r))
    theta = np.full(lifted.design.shape[1], bounds[1])
    theta[lifted.basic[growth.loose]] = math.inf
    return Steps(
        bounds[0] / math.sqrt(len(lifted.program.norm.sides) * lifted.copies),
        theta,
        rank // lifted.copies,
        unique,
    )


def _moved_by(lifted: Lifted, sizes: Vector) -> float:
    """An upper bound on ‖Bᵀz‖, for any z of these sizes."""
    return float(norm(sizes @ abs(lifted.matrix)) + norm(sizes @ lifted.map_errors))


def _repair(lifted: Lifted, face: Face, growth: Growth) -> _RepairedPoint | None:
    """The repair that exists if the active terms have independent gradients.

    Terms with the same x and the same breakpoint count as one, since one step mends them all.
    """
    active = growth.active
    if growth.loose.any() or not np.isfinite(growth.most_curvature).all():
        return None
    # A term that is in no group gets a negative number of its own.
    group = np.where(lifted.group < 0, -1 - np.arange(len(lifted.group)), lifted.group)
    keys = group[active], lifted.breakpoint[active], lifted.term_error[active]
    distinct = active[np.unique(keys, axis=1, return_index=True)[1]]
    gamma, miss = face.independence(distinct), float(norm(growth.xi)) + RESIDUAL_FLOOR
    largest = norm_bound(lifted.matrix[distinct]) + norm_bound(lifted.map_errors)
    if not SAFETY * 4 * largest * miss < gamma**2:
        return None
    factor_step = SAFETY * 2 * miss / gamma
    step = (2 * max(face.w_norm, 1) + factor_step) * factor_step
    residual = face.e_norm + face.theta_residual + _moved_by(lifted, growth.zeta)
    # A variable that no active term sees has no part in the repair, or in the bound (18).
    takes_part = np.append(
        np.ones(len(lifted.cells), bool), abs(lifted.basic_design[active]).sum(axis=0) > 0
    )
    roots = sp.diags_array(np.sqrt(growth.most_curvature))
    curved = norm_bound(roots @ lifted.matrix[:, takes_part]) + norm_bound(
        roots @ lifted.map_errors
    )
    excess = residual * step + face.s_norm * factor_step**2 + (curved * step) ** 2 / 2
    return _RepairedPoint(gamma, largest, curved, factor_step, step, excess)


def _rank_and_uniqueness(
    lifted: Lifted,
    face: Face,
    growth: Growth,
    repair: _RepairedPoint,
    r: float,
    off_face_gain: float,
) -> tuple[int, bool]:
    """The most rank that an optimal G can have, and whether there is proven to be only one.

    The repair shows that an optimal dual z* exists. It is near z, and the columns of every optimal
    G* are null vectors of its slack matrix S*.
    """
    # (17): the step in z on the terms that are not active moves (S, Cᵀz) by at most `rest`.
    rest = math.sqrt(2) * repair.curved * r + _moved_by(lifted, growth.zeta)
    # (18), with ‖ΔS‖ ≤ 1 for now, bounds the step on the active terms.
    s_norm, gain = face.s_norm + 1, max(2 * face.w_norm, 1)
    on_w = math.sqrt(s_norm) * r + s_norm * repair.factor_step  # ≥ ‖S*W‖
    moved = 2 * on_w + gain * (face.sq_norm + face.theta_residual + rest)
    active_step = SAFETY * moved / repair.independence
    # A result below 1 justifies that supposition, by the bootstrap after (19).
    slack_step = SAFETY * (repair.largest * active_step + rest)
    # (20): this is at least the sine of the angle between a null vector of S* and the span of Q.
    sine = SAFETY * (face.e_norm + slack_step) / face.margin
    if not (slack_step < 1 and sine < 1):
        return lifted.size, False
    # (21): the difference of two optima would be shorter than itself.
    between_slopes = (growth.margin[growth.margin > 0] > active_step).all()
    contracts = SAFETY * math.sqrt(2) * sine * off_face_gain < 1
    return face.q.shape[1], bool(contracts and between_slopes and not lifted.has_thin_box)


def _sharp_steps(
    lifted: Lifted, face: Face, growth: Growth, r_squared: float
) -> tuple[float, float]:
    """The bounds (16) on ‖ΔG‖, as far as it is X, and on ‖Δθ‖. They go as R² and not as R.

    This is the argument of exact recovery. An active term with a margin has margin·u ≤ D_t, so its
    entry moves by a multiple of R². So does the part of ΔG off the tangent space. If those entries
    determine the tangent space and θ, the same holds for the whole step.
    """
    # These are the terms with a margin that see only X and the effects.
    margins = np.where(lifted.group >= 0, growth.margin, 0)
    if not margins.any():
        return math.inf, math.inf
    # Any positive `typical` is sound. The weights keep a few tiny margins from spoiling the bound:
    # as each is at most margin/typical, ‖weights·u‖ ≤ R²/typical.
    typical = min(float(np.median(margins[margins > 0])), 1.0)
    weights, off_trace = np.minimum(margins / typical, 1), r_squared / face.margin
    beta = norm_bound(sp.diags_array(weights) @ (abs(lifted.maps) + lifted.map_errors))
    move = r_squared / typical + float(norm(weights * growth.xi)) + beta * off_trace
    try:
        tau = face.tangent_injectivity(weights, growth.loose)
    except UnprovenError:  # it is too large, which leaves the other bound
        tau = 0.0
    step = SAFETY * move / tau if tau else math.inf
    return 2 * math.sqrt(1 + face.skew) * step + SAFETY * off_trace, step
