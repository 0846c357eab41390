"""How far every optimum is from a candidate, whether there is only one, and its rank.

Take any point (G, θ, z) of a `Lifted` program, with G = WWᵀ, and any optimum (G*, θ*, z*). Let Q span W
and any other null vectors of S, and let Π project off Q. Split S = ΠSΠ + E, with ΠSΠ ⪰ σΠ. Move
each (x_t, z_t) by (ξ_t, ζ_t), to an (x̂_t, ẑ_t) on the graph of the slopes of f_t. Expanding
⟨S* − S, G* − G⟩ in two ways, and writing Δ for the step to the optimum, gives

    σ·tr(ΠG*) + ⟨S*, G⟩ + Σ (z* − ẑ)(x* − x̂) ≤ −⟨E, ΔG⟩ − ⟨Cᵀz, Δθ⟩ − ζ·Δx − ξ·(z* − ẑ).

Call the left side R² = a² + b² + c². Each of its terms is a square because the problem is convex.
The right side is residuals times steps, and the steps are at most multiples of R (`_primal`,
`_dual`). So R, and with it every step, is at most a multiple of the residuals.

Those multiples hold for optima within some radius. If the bound comes out below that radius, it
holds for all of them, and there is one: as the residuals grow from 0 to their size, the optimum
leaves the point along a path that cannot reach the radius, and the set of optima is convex.

Each bound is a short formula in positive numbers, so `_SAFE` covers its own rounding.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import accurate_product
from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Mask, Matrix, Vector
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.program.program import Candidate, Program
from convexmc.proof.certificate import certify
from convexmc.proof.entries.lifted import FLOOR, Lifted, LiftedPoint
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.verified import (
    MAX_NUMBERS,
    UnprovenError,
    least_singular_value,
    norm_bound,
    require_size,
)

_SAFE = 1 + 1e-6  # far above the relative error of a sum of `MAX_NUMBERS` positive terms
# These only choose among valid arguments: what counts as a null vector of S, as being at a kink, as
# a margin there, and as curved; and the first radius to try.
_NULL, _AT_KINK, _CORNER, _FLAT, _RADIUS = 1e-11, 1e-12, 1e-8, 1e-6, 1e-8


@dataclass(frozen=True, eq=False)
class Optima:
    """What is proven about every optimum. `reason` says why no more is, and is empty if all is."""

    #: Every optimal X is within this of the candidate's, in the Frobenius norm.
    distance: float
    #: Whether all optima have the same X, and the same prediction for each observation.
    unique: bool
    #: The least and the most that the rank of an optimal X can be.
    rank: tuple[int, int]
    reason: str
    #: Every optimal θ is within `drift` of the candidate's, `theta`, plus some combination of the
    #: columns of `null`.
    theta: Vector = field(repr=False)
    drift: Vector = field(repr=False)
    null: Matrix = field(repr=False)

    def determines(self, design: sp.csr_array) -> Mask:
        """Which entries of design @ θ no such combination changes."""
        return abs(design @ sp.csr_array(self.null)).sum(axis=1) == 0


class _Face(NamedTuple):
    """Q, with ‖QᵀQ − I‖ ≤ `skew`; σ; and bounds on ‖W‖₂, ‖S‖₂, ‖SQ‖ and ‖E‖."""

    q: Matrix
    skew: float
    margin: float
    w: float
    s: float
    sq: float
    e: float
    #: A bound on the rounding of any matrix that is made of products of rows of B with Q or W.
    rounding: float


class _Growth(NamedTuple):
    """Bounds on |ξ| and |ζ|, on how far ẑ is inside a kink's slopes, and on the growth of a slope:
    least·(x* − x̂)² ≤ (z* − ẑ)(x* − x̂), and off the kinks, |z* − ẑ| ≤ most·|x* − x̂|."""

    kinks: Indices
    xi: Vector
    zeta: Vector
    margin: Vector
    least: Vector
    most: Vector


class _Steps(NamedTuple):
    """Bounds on ‖(ΔG, Δθ)‖, on ‖ΔX‖, on |Δθ| and on the rank; and whether the optimum is unique."""

    whole: float
    x: float
    theta: float
    rank: int
    unique: bool


@np.errstate(all="ignore")  # overflow and NaN fail the checks
def locate(program: Program, candidate: Candidate) -> Optima:
    """Prove what can be proven about every optimum of `program`, without trusting `candidate`."""
    proof, theta = certify(program, candidate), program.effects_of(candidate)
    any_effects = theta, np.full(len(theta), math.inf), np.zeros((len(theta), 0))
    is_zero = not (candidate.left.any() or candidate.right.any())
    if program.form.largest_norm(proof.upper) == 0 and is_zero and program.norm.high.all():
        # Every optimum has a norm of 0, and the norm weighs every cell.
        why = "the effects are not proven unique" * bool(program.design.size)
        return Optima(0.0, not why, (0, 0), why, *any_effects)
    try:
        if proof.scale and program.form.radius < math.inf:
            raise UnprovenError("no margin in the dual: the ball holds a fit that has no loss")
        require_size(8 * program.norm.size**2)
        lifted, point = lift(program, candidate)
        face, radius = _face(lifted, point), _RADIUS
        while (steps := _within(lifted, point, face, radius)).whole >= radius:
            if not (radius := 4 * steps.whole) < 1:
                raise UnprovenError("the candidate is too far from an optimum, for its margins")
    except UnprovenError as failure:
        return Optima(math.inf, False, (0, min(program.shape)), str(failure), *any_effects)
    return _optima(lifted, candidate, theta, steps)


def _optima(lifted: Lifted, candidate: Candidate, theta: Vector, steps: _Steps) -> Optima:
    """The bounds, in the problem's own units."""
    left, right, units, k = candidate.left, candidate.right, lifted.units, lifted.effect_count
    unit = float(units.w[: len(left)].max() * units.w[len(left) :].max())
    distance = _SAFE * steps.x * unit if steps.rank else 0.0
    # The product and LAPACK's SVD are exact for a matrix that is off by this much. Then use Weyl.
    size = np.hypot.reduce((abs(left) @ abs(right.T)).ravel())
    error = 2 * (len(units.w) + left.shape[1] + 8) * EPS * size
    least = int((np.linalg.svd(left @ right.T, compute_uv=False) > distance + error).sum())
    most, reason = min(steps.rank, len(left), len(right)), ""
    if not steps.unique:
        reason = "the dual is not proven unique with a margin, so X may not be either"
    elif least < most:
        reason = "no margin in the dual: a singular value is at its threshold, so the rank is open"
    drift = _SAFE * steps.theta * units.theta[:k]
    return Optima(
        float(distance), steps.unique, (least, most), reason, theta, drift, lifted.null[:k]
    )


def _face(lifted: Lifted, point: LiftedPoint) -> _Face:
    """On vectors that are orthogonal to Q, S is S + QQᵀ. And ‖E‖ ≤ √2·‖S(I − Π)‖."""
    (s, s_error), lengths = lifted.slack(point.z), norm(point.w, axis=0)
    q = point.w / lengths
    if not np.isfinite(shifted := s + q @ q.T).all():
        raise UnprovenError("the candidate is not finite")
    values, vectors = np.linalg.eigh(shifted)
    # Q must span W exactly, so it is these columns over their lengths, and `q` is Q rounded.
    columns = np.hstack([point.w, vectors[:, np.abs(values) < _NULL]])
    scales = np.pad(lengths, (0, columns.shape[1] - len(lengths)), constant_values=1)
    q, (size, rank) = columns / scales, columns.shape
    skew = float(norm(q.T @ q - np.eye(rank))) + (size + 4) * rank * EPS
    if not skew < 0.5:
        raise UnprovenError("the columns of the candidate's factors are far from orthogonal")
    image, image_error = accurate_product(s, columns)
    sq = float(norm(image / scales) + norm(image_error / scales + s_error @ abs(q))) + FLOOR
    sizes = (abs(point.z) @ abs(lifted.maps)).reshape(size, size)
    share = (lifted.longest_sum + size) * EPS + lifted.map_error.max()
    margin = least_eigenvalue(s + q @ q.T) - share * float(norm(sizes) + 2 * rank)
    if not margin > 0:
        raise UnprovenError("no margin in the dual, as when there are several optima")
    w, e = math.sqrt(1 + skew) * lengths.max(initial=0.0), math.sqrt(2 / (1 - skew)) * sq
    rounding = share * norm(lifted.matrix.data) * 2 * (1 + rank) * max(w, 1)
    return _Face(q, skew, margin, w, norm_bound(sizes), sq, e, rounding)


def _growth(lifted: Lifted, point: LiftedPoint, radius: float) -> _Growth:
    """At a kink x̂ is the kink, and ẑ is the nearest slope to z. Elsewhere x̂ is x."""
    (x, error), z, low, high = lifted.entries(point), point.z, lifted.low, lifted.high
    at = lifted.at_kink(x, z, error + _AT_KINK)
    xi = np.where(at, abs(x - lifted.kink) + error, 0)
    reach = _SAFE * (radius * np.sqrt((lifted.matrix**2).sum(axis=1)) + xi + error)
    room = (lifted.wall - x) * np.sign(lifted.wall - lifted.kink)
    if not (np.isinf(lifted.wall) | (room > reach)).all():
        raise UnprovenError("an entry is too near to both ends of its interval")
    least, most = lifted.curvatures(x, reach)
    slopes = lifted.slopes(x)
    moved = np.where(np.isfinite(lifted.kink), 0, most) * (error + EPS * abs(x))
    zeta = abs(slopes - z) + 8 * EPS * abs(slopes) + moved + UNDERFLOW / lifted.units.z
    # A slope is a product that was rounded. Since (z* − ẑ)(x* − x̂) ≥ margin·|x* − x̂|, a kink with
    # a margin acts as a great curvature.
    inside = np.minimum(
        z - low * (1 + 2 * EPS * np.sign(low)), high * (1 - 2 * EPS * np.sign(high)) - z
    )
    zeta, margin = (
        np.where(at, np.maximum(-inside, 0), zeta),
        np.where(at & (inside > _CORNER), inside, 0),
    )
    least = np.where(at, margin / reach, np.where(least > _FLAT, least, 0))
    return _Growth(np.flatnonzero(at), xi, zeta, margin, least, np.where(at, 0, most))


def _primal(lifted: Lifted, face: _Face, weights: Vector) -> tuple[float, float]:
    """α and β, with α·‖(ΔG, Δθ)‖ ≤ |D·Δx| + (α + β)·‖the part of ΔG that is not QMQᵀ‖.

    D holds the `weights`. α is the least singular value of DB on the face, and β is its largest.
    """
    held, (size, rank) = np.flatnonzero(weights), face.q.shape
    require_size(len(held) * (rank * (rank + 1) // 2 + len(lifted.moving)))
    rows = sp.diags_array(weights[held]) @ lifted.jacobian(face.q, held)
    columns = [rows[:, size * rank :].toarray()]
    for k in range(rank):  # M has the orthonormal basis e_k·e_kᵀ, (e_k·e_lᵀ + e_l·e_kᵀ)/√2
        columns.append(rows[:, k : size * rank : rank] @ face.q[:, k:])
        columns[-1][:, 1:] *= math.sqrt(2)
    alpha = least_singular_value(np.hstack(columns), face.rounding) / (1 + face.skew)
    if not alpha > 0:
        raise UnprovenError(
            "the loss does not hold every direction, as when there are several optima"
        )
    return alpha, norm_bound(sp.diags_array(weights) @ lifted.matrix[:, : size**2])


def _dual(lifted: Lifted, w: Matrix, face: _Face, kinks: Indices) -> tuple[float, float]:
    """The least singular value of z ↦ (SW, Cᵀz) on the kinks, and the largest of z ↦ (S, Cᵀz).

    Terms with the same x and the same kink are one term, whose z is the sum of theirs.
    """
    cell = np.where(lifted.cell < 0, -1 - np.arange(len(lifted.cell)), lifted.cell)
    first = np.unique([cell[kinks], lifted.kink[kinks]], axis=1, return_index=True)[1]
    rows = lifted.jacobian(w, kinks[first])
    return least_singular_value(rows.T, face.rounding), norm_bound(lifted.matrix[kinks[first]])


def _within(lifted: Lifted, point: LiftedPoint, face: _Face, radius: float) -> _Steps:
    """The bounds that hold for optima with ‖(ΔG, Δθ)‖ ≤ radius."""
    growth, matrix, size = _growth(lifted, point, radius), lifted.matrix, len(point.w)
    kinks, xi, zeta, curved = growth.kinks, growth.xi, growth.zeta, growth.least > 0
    balance = accurate_product(lifted.design[:, lifted.moving].T, point.z)
    sums = float(norm(abs(balance.midpoint) + balance.radius)) + FLOOR

    # The part of ΔG off the face has a square of at most 2·‖G*‖₂·tr(ΠG*), and |D(x* − x̂)| ≤ c.
    weights = np.sqrt(np.minimum(growth.least, 1))
    alpha, beta = _primal(lifted, face, weights)
    gain = 1 + beta / alpha
    per_r = math.hypot(1 / alpha, gain * math.sqrt(2 * (face.w**2 + radius) / face.margin))
    base = float(norm(weights * xi)) / alpha  # ‖(ΔG, Δθ)‖ ≤ per_r·R + base
    residual = face.e + sums + float(norm(np.where(curved, 0, zeta) @ abs(matrix)))
    linear = residual * per_r + float(norm(zeta[curved] / np.sqrt(growth.least[curved])))

    # R² ≤ linear·R + residual·base + ξ·|z* − ẑ|, and at worst z* is anywhere among its slopes.
    # Then nothing bounds the `shift` ‖ΔS‖, or the `pull` |z* − ẑ| on the kinks.
    worst = float(xi[kinks] @ (lifted.high - lifted.low)[kinks])
    r, shift, pull = _SAFE * (linear + math.sqrt(residual * base + worst)), math.inf, math.inf
    # While ‖ΔS‖ ≤ 1, ‖S*W‖ ≤ √‖S*‖₂·b. The other terms move S, and the entries of Cᵀz that the
    # kinks have a part in, by at most stiff·c + loose.
    least, largest = _dual(lifted, point.w, face, kinks)
    used = (np.arange(matrix.shape[1]) < size**2) | (abs(matrix[kinks]).sum(axis=0) > 0)
    stiff = norm_bound(sp.diags_array(np.sqrt(growth.most)) @ matrix[:, used])
    loose, scale = float(norm(zeta @ abs(matrix))), max(face.w, 1)
    if least > 0 and stiff < math.inf:  # then, on the kinks, |z* − ẑ| ≤ slope·R + start
        slope = math.hypot(math.sqrt(face.s + face.e + 1), scale * stiff) / least
        start, moved = scale * (face.sq + sums + loose) / least, float(norm(xi))
        near = _SAFE * (linear + moved * slope + math.sqrt(residual * base + moved * start))
        if (change := _SAFE * (largest * (slope * near + start) + stiff * near + loose)) < 1:
            r, shift, pull = min(r, near), change, _SAFE * (slope * near + start)
    step = _SAFE * (per_r * r + base)
    if not step < math.inf:
        raise UnprovenError("the dual is not proven unique, and its multipliers have no bound")

    # A null vector of S* is within this angle of Q, and so is the difference of two optima. That
    # has D·Δx = 0, unless z* is at the end of a kink's slopes.
    angle = _SAFE * (face.e + shift) / face.margin
    most = face.q.shape[1] if angle < 1 else size
    unique = math.sqrt(2) * angle * gain < 1 and (growth.margin[growth.margin > 0] > pull).all()
    found = step / math.sqrt(2), step
    if step < radius and shift == math.inf:
        found = min(found, _sharp(lifted, face, growth, r**2))
    return _Steps(step, *found, most, bool(unique))


def _sharp(lifted: Lifted, face: _Face, growth: _Growth, square: float) -> tuple[float, float]:
    """Bounds on ‖ΔX‖ and |Δθ| that go as R², if the kinks alone hold the tangent space T.

    With Q = [U; V], T holds the AVᵀ + UBᵀ with UᵀA = 0. The part of X* off T has a norm of at most
    tr(ΠG*)/2 ≤ R²/2σ, and Σ margin·|x* − x̂| ≤ R².
    """
    held, (size, rank) = np.flatnonzero((growth.margin > 0) & (lifted.cell >= 0)), face.q.shape
    if not held.size or (size * rank + len(lifted.moving)) ** 2 > MAX_NUMBERS:
        return math.inf, math.inf
    level = min(float(np.median(growth.margin[held])), 1.0)
    weights = sp.diags_array(np.minimum(growth.margin[held] / level, 1))
    rows = lifted.jacobian(2 * face.q, held)
    gauge = sp.kron(face.q.T * (np.arange(size) < lifted.split), sp.eye_array(rank), "csr")
    gauge.resize(rank**2, rows.shape[1])
    shown = np.append(np.ones(size * rank, bool), lifted.moving < lifted.effect_count)
    tangent = sp.vstack([weights @ rows, gauge], "csr")[:, shown]
    alpha, off = least_singular_value(tangent, 2 * face.rounding), square / face.margin
    beta = norm_bound(weights @ lifted.matrix[held][:, : size**2])
    step = (
        (square / level + float(norm(growth.xi[held])) + beta * off) / alpha if alpha else math.inf
    )
    return math.sqrt(1 + face.skew) * step + off / 2, step
