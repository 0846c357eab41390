"""Cheap estimates of the gap that the certificate would prove for an iterate.

They use the certificate's formulas, but make no allowance for rounding, and take the solver's word
for the dual norm d of A*(z). An *answer* is the entries x and the norm that X and θ come to.
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import ratio
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.proof.answer import Measured, upper_bound
from convexmc.proof.certificate import Certificate, gap, with_bounds_at_risk
from convexmc.proof.dual import feasible_dual
from convexmc.solvers import tuning


def unrounded(x: Vector, norm: float) -> Measured:
    """The answer whose entries are taken to be exactly x."""
    return Measured(x, np.broadcast_to(0.0, x.shape), norm)


def unrounded_answer(program: Program, candidate: Candidate) -> Measured:
    """What a candidate comes to, with no allowance for rounding."""
    x = program.entries(candidate.left, candidate.right, program.effects_of(candidate))
    return unrounded(x, program.norm.of_factors(candidate.left, candidate.right))


def within_ball(program: Program, answer: Measured, theta: Vector) -> Measured:
    """The answer after X is scaled into any ball, as the certificate scales the factors."""
    if not answer.norm > (radius := program.form.radius):
        return answer
    of_effects = program.design.matrix @ theta
    return unrounded(of_effects + (answer.x - of_effects) * (radius / answer.norm), radius)


def may_be_restored_to_zero(program: Program, answer: Measured) -> bool:
    """Whether an optimum of 0 is likely, but only `restoration` could take the answer to it.

    That is so in a ball with room to spare, if the loss is small and no correction is sharp.
    """
    has_room = answer.norm < program.form.radius < math.inf
    if (
        not (has_room and program.separable)
        or program.sharply_corrected[: len(program.operator)].all()
    ):
        return False
    return program.function.value(answer.x) < tuning.NEARLY_NO_LOSS * program.scale.spread


@np.errstate(all="ignore")
def estimate_gap(
    program: Program, answer: Measured, z: Vector, d: float, theta: Vector, tol: float = 0.0
) -> float:
    """The gap of an answer with the effects θ, if A*(z) had the dual norm d. This is no proof.

    An answer that the certificate could not make feasible has no upper bound. It gets a first-order
    guess at the objective after a repair. If it is over a budget, which `restoration` does not
    mend, its estimate is kept at 2·`tol` or more.
    """
    answer, form = within_ball(program, answer, theta), program.form
    lower = _lower_bound(program, z, d, theta)
    upper, scale = upper_bound(program, answer)
    least_gap = 0.0
    if upper == math.inf and d:
        # Moving entry t into its bounds costs |z_t| of loss for each unit that it moves. Any loss
        # above the budget is then traded for norm, each unit of which saves d of it.
        inside = program.domain.nearest(answer.x)
        distances = np.abs(inside - answer.x)
        loss = program.function.value(inside) + float(np.abs(z) @ distances[: len(z)])
        extra_norm = max(loss - form.budget, 0.0) / d
        upper = min(math.inf, form.objective(loss, answer.norm + extra_norm))  # NaN becomes inf
        # The guess itself is off by about the square of the relative distance.
        second_order = ratio(float(distances @ distances), float(inside @ inside))
        violation = min(max(distances.max() / program.scale.deviation, second_order), 1.0)
        least_gap = max(violation, 2 * tol * (program.function.value(inside) > form.budget))
    if not lower and may_be_restored_to_zero(program, answer):
        scale = program.scale.of_gap(0.0)
    # Unproven bounds may cross, and then their distance still measures the error.
    return max(gap(min(lower, upper), max(lower, upper), scale), least_gap)


@np.errstate(all="ignore")
def rounding_floor(program: Program, proof: Certificate) -> float:
    """The part of a certificate's gap that only allows for rounding."""
    if not 0 < proof.upper < math.inf:
        return 0.0
    candidate, d = proof.candidate, proof.dual_norm
    listed = with_bounds_at_risk(program, candidate)
    answer = within_ball(listed, unrounded_answer(listed, candidate), listed.effects_of(candidate))
    upper = min(upper_bound(listed, answer).value, proof.upper)
    relaxation, claim = program.relaxation(candidate)
    z, radius = feasible_dual(relaxation, claim, candidate.weights)
    function, shared = relaxation.function, shared_bounds(relaxation)

    def conjugate(z: Vector) -> float:
        """f*, at the split that the proof took. What a better split would gain is not rounding."""
        return function.conjugate(function.feasible_dual(shared.best_split(z, radius).midpoint))

    lower = program.form.lower_bound(conjugate, z, d.value * max(1 - d.rounding, 0.0))
    lower = lower if 0 < lower < math.inf else 0.0
    return max(0.0, proof.upper - upper + lower - proof.lower) / max(proof.upper, proof.scale)


def _lower_bound(program: Program, z: Vector, d: float, theta: Vector) -> float:
    """The lower bound if the effects were held at θ, so that z need not have Cᵀz = 0."""
    function, design, shared = program.function, program.design, shared_bounds(program)
    of_effects = design.matrix @ theta

    def conjugate(z: Vector) -> float:
        """f*(z) − ⟨z, Cθ⟩, the conjugate of x ↦ f(x + Cθ), after z is moved into its domain."""
        z = function.feasible_dual(shared.apart(shared.together(z)))
        return function.conjugate(z) - float(z @ of_effects)

    lower = program.form.lower_bound(conjugate, design.completed(z.astype(float, copy=False)), d)
    return lower if 0 < lower < math.inf else 0.0
