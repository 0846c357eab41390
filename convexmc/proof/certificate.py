"""Proven bounds, lower ≤ optimum ≤ upper, from any candidate at all.

Take any z with Cᵀz = 0, and let d be at least the dual norm of Z = A*(z). Fenchel's inequality,
f(x) ≥ ⟨z, x⟩ − f*(z), and ⟨Z, X⟩ ≥ −d·‖X‖ give, for every X and θ,

    f(A(X) + Cθ) + d·‖X‖ ≥ −f*(z).

Each form's lower bound is that one inequality. `dual` finds such a z near the candidate's, and
`spectral` proves d. The upper bound, from `answer`, is the objective of the candidate once it is
made feasible. Nothing here trusts a solver: a wrong candidate only gives a wide gap. Every step
allows for rounding in the direction that widens the gap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from convexmc.linalg.arrays import EPS, UNDERFLOW, Vector
from convexmc.program.candidate import Candidate, check_shapes
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.proof.answer import UpperBound, measure, upper_bound
from convexmc.proof.dual import feasible_dual
from convexmc.proof.spectral import SpectralBound, dual_norm_bound

_AIM = 0.9  # a proof that need only show `tol` aims at this share of it; the rest is for rounding
_TIGHT_SIDE = 150  # up to here, the tightest bound on d costs less than asking for a looser one


@dataclass(frozen=True, eq=False)
class Certificate:
    """lower ≤ optimum ≤ upper, with the candidate that proves it.

    `dual_norm` is the d of the lower bound. `scale` is 0 unless the candidate proves that the
    optimum counts as 0. It is then what the gap is relative to.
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
def certify(program: Program, candidate: Candidate, tol: float = 0.0) -> Certificate:
    """Prove bounds on the optimum of `program`, without trusting `candidate`.

    A positive `tol` allows a quicker proof that is only tight enough to show a gap of `tol`.
    """
    check_shapes(program, candidate)
    candidate, (upper, scale) = _upper_bound(program, candidate)
    target = upper - _AIM * tol * max(upper, scale)  # the lower bound that would show `tol`
    relaxation, claim = program.relaxation(candidate)  # the claim is the candidate's z
    if target <= 0 or not claim.any():
        return Certificate(candidate, 0.0, upper, SpectralBound(math.inf), scale)

    function, form = relaxation.function, program.form
    z, z_radius = dual = feasible_dual(relaxation, claim, candidate.weights)
    enough = 0.0  # a d that is this small would reach the target
    if target < upper and min(program.shape) > _TIGHT_SIDE:
        enough = max(0.0, form.sufficient_dual_norm(function.conjugate, z, target))
    d = dual_norm_bound(relaxation, candidate, dual, enough)

    def conjugate(z: Vector) -> float:
        """At least f* of a feasible dual that has the same A*(z) as one within z ± z_radius.

        The form may first scale z down, which only narrows the radius that it needs.
        """
        return function.conjugate_bound(*shared_bounds(relaxation).best_split(z, z_radius))

    lower = form.lower_bound(conjugate, z, d.value + UNDERFLOW)
    lower = float(lower) * (1 - 4 * EPS) if 0 < lower < math.inf else 0.0  # no optimum is below 0
    return Certificate(candidate, lower, upper, d, scale)


def combine(old: Certificate, new: Certificate) -> Certificate:
    """The better lower bound of two certificates, and the upper bound with the narrower gap.

    That need not be the lesser upper bound, since the two may have different scales.
    """
    below = new if new.lower >= old.lower else old
    above = min(new, old, key=lambda own: (gap(below.lower, own.upper, own.scale), own.upper))
    return joined(above, below)


def joined(above: Certificate, below: Certificate) -> Certificate:
    """The factors and upper bound of one certificate, with the lower bound of another."""
    own = above.candidate
    candidate = replace(below.candidate, left=own.left, right=own.right, effects=own.effects)
    return Certificate(candidate, below.lower, above.upper, below.dual_norm, above.scale)


def _upper_bound(program: Program, candidate: Candidate) -> tuple[Candidate, UpperBound]:
    """The candidate, scaled into any ball, and its upper bound."""
    theta, radius = program.effects_of(candidate), program.form.radius
    answer = measure(program, candidate.left, candidate.right, theta)
    outside_ball = not answer.norm <= radius
    if outside_ball:
        # Each of the two factors takes the root of the ratio.
        candidate = _shrunk(candidate, math.sqrt(radius) / math.sqrt(answer.norm))
    listed = with_bounds_at_risk(program, candidate)
    if outside_ball or listed is not program:
        norm = min(radius, answer.norm)  # measuring it again would add its rounding again
        answer = measure(listed, candidate.left, candidate.right, theta)._replace(norm=norm)
    return candidate, upper_bound(listed, answer)


def with_bounds_at_risk(program: Program, candidate: Candidate) -> Program:
    """The program with every bound listed that the candidate, or its repair, could break."""
    answer = candidate.left, candidate.right, program.effects_of(candidate)
    return program.with_bounds_on(program.bounds.cells_at_risk(*answer, program.operator))


def _shrunk(candidate: Candidate, factor: float) -> Candidate:
    """Both factors times `factor`. No entry is rounded up, so one that underflows is set to 0."""
    left, right = (factor * (1 - 4 * EPS) * side for side in (candidate.left, candidate.right))
    for side in left, right:
        side[np.abs(side) < UNDERFLOW] = 0
    return replace(candidate, left=left, right=right)
