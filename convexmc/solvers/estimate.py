"""What the certificate would say of an iterate, if it took the solver's word for the numbers."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.program import Candidate, Program
from convexmc.program.shared_bounds import SharedBounds
from convexmc.proof.answer import Measured, upper_bound
from convexmc.proof.certificate import Certificate, gap, with_bounds_at_risk
from convexmc.proof.dual import feasible_dual


def unrounded(x: Vector, norm: float) -> Measured:
    """The answer whose entries are taken to be exactly x."""
    return Measured(x, np.broadcast_to(0.0, x.shape), norm)


def unrounded_answer(program: Program, candidate: Candidate) -> Measured:
    """What a candidate comes to, with no allowance for rounding."""
    x = program.entries(candidate.left, candidate.right, candidate.effects)
    return unrounded(x, program.norm.of_factors(candidate.left, candidate.right))


def within_ball(program: Program, answer: Measured, theta: Vector | None) -> Measured:
    """The answer after X is scaled into any ball, as the certificate scales the factors."""
    if not answer.norm > (radius := program.form.radius):
        return answer
    of_effects = program.design.added(np.zeros(len(program.operator)), theta)
    return unrounded(of_effects + (answer.x - of_effects) * (radius / answer.norm), radius)


@np.errstate(all="ignore")
def estimate_gap(
    program: Program, answer: Measured, z: Vector, d: float, theta: Vector | None, tol: float = 0.0
) -> float:
    """The gap of an answer with the effects θ, if A*(z) had the dual norm d. This is no proof.

    An answer that the certificate could not make feasible is charged for its excess at the price d,
    and its estimate is kept above `tol`.
    """
    answer, form = within_ball(program, answer, theta), program.form
    lower, (upper, scale) = _lower_bound(program, z, d, theta), upper_bound(program, answer)
    least = 0.0
    if upper == math.inf and d:
        inside = program.domain.nearest(answer.x)
        distances = np.abs(inside - answer.x)
        loss = program.function.value(inside) + float(np.abs(z) @ distances[: len(z)])
        over_budget = max(loss - form.budget, 0.0) / d
        upper = min(math.inf, form.objective(loss, answer.norm + over_budget))
        least = max(min(distances.max() / program.scale.deviation, 1.0), 2 * tol)
    return max(gap(min(lower, upper), max(lower, upper), scale), least)


@np.errstate(all="ignore")
def rounding_floor(program: Program, proof: Certificate) -> float:
    """The part of a certificate's gap that only allows for rounding."""
    if not 0 < proof.upper < math.inf:
        return 0.0
    candidate, d = proof.candidate, proof.dual_norm
    listed = with_bounds_at_risk(program, candidate)
    answer = within_ball(listed, unrounded_answer(listed, candidate), candidate.effects)
    upper = min(upper_bound(listed, answer).value, proof.upper)
    relaxation, claim = program.relaxation(candidate)
    z, radius = feasible_dual(relaxation, claim, candidate.weights)
    function, shared = relaxation.function, SharedBounds(relaxation)

    def conjugate(z: Vector) -> float:
        """f*, at the split that the proof took. What a better split would gain is not rounding."""
        return function.conjugate(function.feasible_dual(shared.best_split(z, radius).midpoint))

    lower = program.form.lower_bound(conjugate, z, d.value * max(1 - d.rounding, 0.0))
    lower = lower if 0 < lower < math.inf else 0.0
    return max(0.0, proof.upper - upper + lower - proof.lower) / max(proof.upper, proof.scale)


def _lower_bound(program: Program, z: Vector, d: float, theta: Vector | None) -> float:
    """The lower bound if the effects were held at θ, so that z need not have Cᵀz = 0."""
    function, design, shared = program.function, program.design, SharedBounds(program)
    of_effects = design.matrix @ theta if theta is not None and theta.size else None

    def conjugate(z: Vector) -> float:
        z = function.feasible_dual(shared.apart(shared.together(z)))
        return function.conjugate(z) - (0.0 if of_effects is None else float(z @ of_effects))

    lower = program.form.lower_bound(conjugate, design.completed(z.astype(float, copy=False)), d)
    return lower if 0 < lower < math.inf else 0.0
