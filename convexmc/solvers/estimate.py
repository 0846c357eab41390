"""The certificate's formulas with no allowance for rounding and no proof of the dual norm."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate, Certificate, gap


@np.errstate(all="ignore")
def estimate_gap(problem: Problem, x: Vector, norm: float, z: Vector, d: float) -> float:
    """The gap if X had entries x and the given norm, and Z had dual norm d. This is no proof."""
    lower, upper = _plain_bounds(problem, x, norm, z, d)
    least = upper if lower else problem.upper_after_move(x, np.zeros_like(x), norm, upper)
    return gap(min(lower, upper), max(lower, upper), problem.gap_scale(least))


@np.errstate(all="ignore")
def rounding_floor(problem: Problem, candidate: Candidate, proof: Certificate) -> float:
    """The part of the candidate's proven gap that only allows for rounding."""
    left, right, d = candidate.left, candidate.right, proof.dual_norm
    x, norm = problem.operator.apply(left, right), problem.norm.of_factors(left, right)
    z = problem.fit.feasible_dual(candidate.dual)
    lower, upper = _plain_bounds(problem, x, norm, z, d.value * (1 - d.rounding))
    if not 0 < proof.upper < math.inf:
        return 0.0
    return max(0.0, proof.upper - upper + lower - proof.lower) / max(proof.upper, proof.scale)


def _plain_bounds(
    problem: Problem, x: Vector, norm: float, z: Vector, d: float
) -> tuple[float, float]:
    if norm > problem.largest_norm:
        x, norm = x * (problem.largest_norm / norm), problem.largest_norm
    upper = problem.upper_bound(x, np.broadcast_to(0.0, x.shape), norm)
    lower = problem.lower_bound(problem.fit.conjugate, z.astype(float, copy=False), d)
    return lower if 0 < lower < math.inf else 0.0, min(math.inf, upper)
