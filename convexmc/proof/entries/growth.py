"""How nearly each z_t of a candidate is a subgradient at x_t, and how fast subgradients grow there.

Each (x_t, z_t) is moved by (ξ_t, ζ_t) to a pair (x̂_t, ẑ_t) in which ẑ_t is exactly a subgradient of
f_t at x̂_t. For an active term, x̂ is the breakpoint and ẑ is the subgradient nearest to z. For any
other, x̂ is x and ẑ is the derivative.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Vector
from convexmc.proof.entries.lifted import Lifted, LiftedPoint
from convexmc.proof.entries.verified import SAFETY, UnprovenError

# These thresholds affect how much is proven, but any values would give a sound proof.
_AT_BREAKPOINT = 1e-12  # a term whose x is this near to its breakpoint is active
_LEAST_MARGIN = 1e-8  # a smaller margin counts as none
_LEAST_CURVATURE = 1e-6  # and so does a smaller curvature

# The relative error in a loss's derivative times its weight. That takes a few operations, each good
# to about ε, so this is a margin above their number and not a sharp constant.
_DERIVATIVE_ERROR = 8 * EPS


class Growth(NamedTuple):
    """The `active` terms, and bounds for each term that hold at any optimum (x*, z*) nearby."""

    active: Indices
    #: Upper bounds on |ξ| and |ζ|.
    xi: Vector
    zeta: Vector
    #: How far ẑ is inside the two slopes of an active term: (z* − ẑ)(x* − x̂) ≥ margin·|x* − x̂|.
    margin: Vector
    #: (z* − ẑ)(x* − x̂) ≥ least_curvature·(x* − x̂)².
    least_curvature: Vector
    #: For a term that is not active, |z* − ẑ| ≤ most_curvature·|x* − x̂|.
    most_curvature: Vector


def growth_near(lifted: Lifted, point: LiftedPoint, radius: float) -> Growth:
    """The bounds that hold for optima whose G and θ are within `radius` of the point's."""
    x, error = lifted.entries(point)
    z = point.z
    active = lifted.active(x, z, error + _AT_BREAKPOINT)
    xi = np.where(active, abs(x - lifted.breakpoint) + error, 0)
    row_lengths = np.sqrt((lifted.matrix**2).sum(axis=1))
    reach = SAFETY * (radius * row_lengths + xi + error)  # how far x* can be from x, or from x̂

    # A term leaves out the far end of a two-sided bound, so x* must not be able to reach it.
    room = (lifted.inactive_bound - x) * np.sign(lifted.inactive_bound - lifted.breakpoint)
    if not (np.isinf(lifted.inactive_bound) | (room > reach)).all():
        raise UnprovenError("an entry is too near to both ends of its interval")

    # A term that is not active: the derivative has its own rounding, and that which x passes on.
    least, most = lifted.curvatures(x, reach)
    derivatives = lifted.derivatives(x)
    passed_on = np.where(np.isfinite(lifted.breakpoint), 0, most) * (error + EPS * abs(x))
    rounding = _DERIVATIVE_ERROR * abs(derivatives) + passed_on + UNDERFLOW / lifted.units.z
    off_derivative = abs(derivatives - z) + rounding

    # An active term: each slope is a product that was rounded, so it is first moved inwards.
    left = lifted.left_slope * (1 + 2 * EPS * np.sign(lifted.left_slope))
    right = lifted.right_slope * (1 - 2 * EPS * np.sign(lifted.right_slope))
    inside = np.minimum(z - left, right - z)  # negative if z is beyond a slope
    margin = np.where(active & (inside > _LEAST_MARGIN), inside, 0)

    zeta = np.where(active, np.maximum(-inside, 0), off_derivative)
    # Since |x* − x̂| ≤ reach, a margin acts as a great curvature.
    least = np.where(active, margin / reach, np.where(least > _LEAST_CURVATURE, least, 0))
    return Growth(np.flatnonzero(active), xi, zeta, margin, least, np.where(active, 0, most))
