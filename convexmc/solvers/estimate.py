"""The certificate's formulas with no allowance for rounding and no proof of the dual norm."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import gap


def estimate_gap(problem: Problem, x: Vector, norm: float, z: Vector, d: float) -> float:
    """The gap if X had entries x and the given norm, and Z had dual norm d. This is no proof."""
    with np.errstate(all="ignore"):
        if norm > problem.largest_norm:
            x, norm = x * (problem.largest_norm / norm), problem.largest_norm
        upper = problem.upper_bound(x, np.broadcast_to(0.0, x.shape), norm)
        lower = problem.lower_bound(problem.fit.conjugate, z.astype(float, copy=False), d)
        return abs(gap(problem, max(0.0, lower), upper))
