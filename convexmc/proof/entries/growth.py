"""How nearly each z_t of a candidate is a subgradient at x_t, and how fast f_t grows from there.

Each (x_t, z_t) is moved by at most (ξ_t, ζ_t) to a pair (x̂_t, ẑ_t) in which ẑ_t is exactly a
subgradient of f_t at x̂_t. For an active term, x̂ is the breakpoint and ẑ is the subgradient nearest
to z. For any other, x̂ is x and ẑ is the derivative. The *divergence* (3) of a term is how far it is
above that tangent: D_t(x′) = f_t(x′) − f_t(x̂) − ẑ·(x′ − x̂).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Mask, Vector, longest_row
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.proof.entries.lifted import Lifted
from convexmc.proof.entries.verified import SAFETY

# These thresholds affect how much is proven, but any values would give a sound proof.
_AT_BREAKPOINT = 1e-12  # a term whose x is this near to its breakpoint is active
_LEAST_MARGIN = 1e-8  # a smaller margin counts as none
_LEAST_CURVATURE = 1e-6  # and so does a smaller curvature

#: The relative error in a loss's derivative times its weight. That takes a few operations, each
#: good to about ε, so this is a margin above their number and not a sharp constant.
DERIVATIVE_ERROR = 8 * EPS


class Growth(NamedTuple):
    """The `active` terms, and bounds for each term at any x′ nearby, with u = (|x′ − x| − ξ)₊."""

    active: Indices
    #: Upper bounds on |x̂ − x| and |ẑ − z|.
    xi: Vector
    zeta: Vector
    #: How far ẑ is inside the two slopes of an active term, so that D_t(x′) ≥ margin·u: see (4).
    margin: Vector
    #: D_t(x′) ≥ rate·u², also by (4).
    rate: Vector
    #: At least f_t″, for a term that is not active. For any term, it is infinite if x′ can reach a
    #: breakpoint other than x̂.
    most_curvature: Vector
    #: A lower bound on the value ℓ that the tangents have at the point: see (5).
    tangent_value: float
    #: The basic variables that no growing term sees, and that the tangents ignore: see (26).
    loose: Mask


def growth_near(
    lifted: Lifted, entries: Enclosure, z: Vector, theta_gradient: Vector, radius: float
) -> Growth:
    """The bounds that hold within `radius` of the point that has these entries and this dual.

    `theta_gradient` is at least |Cᵀz|.
    """
    x, error = entries
    active = lifted.active(x, z, error + _AT_BREAKPOINT)
    xi = np.where(active, abs(x - lifted.breakpoint) + error, 0)
    row_lengths = np.sqrt((lifted.matrix**2).sum(axis=1)) + lifted.map_errors.sum(axis=1)
    reach = SAFETY * (radius * row_lengths + xi + error)  # how far x′ can be from x, or from x̂

    # A term that is not active: the derivative has its own rounding, and that which x passes on.
    # The slopes of the norm's terms are exact.
    least, most = lifted.curvatures(x, reach)
    derivatives = lifted.derivatives(x)
    rounding = np.where(np.isfinite(lifted.breakpoint), 0, most) * (error + EPS * abs(x))
    rounding[lifted.own] += (DERIVATIVE_ERROR * abs(derivatives))[lifted.own]
    off_derivative = abs(derivatives - z) + rounding + UNDERFLOW / lifted.units.z

    # An active term: each slope is a product that was rounded, so it is first moved inwards.
    left = lifted.left_slope * (1 + 2 * EPS * np.sign(lifted.left_slope))
    right = lifted.right_slope * (1 - 2 * EPS * np.sign(lifted.right_slope))
    inside = np.minimum(z - left, right - z)  # negative if z is beyond a slope
    margin = np.where(active & (inside > _LEAST_MARGIN), inside, 0)

    zeta = np.where(active, np.maximum(-inside, 0), off_derivative)
    # Since u ≤ reach, a margin acts as a great curvature.
    rate = np.where(active, margin / reach, np.where(least > _LEAST_CURVATURE, least / 2, 0))
    most = np.where(abs(lifted.far_end - x) > reach, np.where(active, 0, most), np.inf)

    # Every term is 0 at its breakpoint. The last term's value is the price of the norm, or else 0.
    own, units = lifted.own, lifted.units
    at = (np.where(active, lifted.breakpoint, x) * units.x)[own], (error * units.x)[own]
    value = lifted.program.function.least_value_bound(*at) / (units.x[0] * units.z[0])
    value += lifted.left_slope[-1] * max(x[-1] - error[-1], 0)
    value = value * (1 - SUM_ERROR) - SAFETY * (abs(z) + zeta)[active] @ xi[active]

    # A loose variable may be anywhere, so its entry of Cᵀẑ must be exactly 0. If its terms see no
    # other loose one, their ẑ can be moved towards 0 until it is, each by at most `shift`.
    sizes = abs(lifted.basic_design)
    loose = ((rate > 0) | np.isinf(lifted.breakpoint)) @ sizes == 0
    loose &= longest_row(sizes[:, loose]) == 1
    shift = SAFETY * sizes[:, loose].power(-1) @ (theta_gradient + zeta @ sizes)[loose]
    value -= np.where(shift > 0, shift * (abs(x - lifted.breakpoint) + error), 0).sum()
    return Growth(np.flatnonzero(active), xi, zeta + shift, margin, rate, most, float(value), loose)
