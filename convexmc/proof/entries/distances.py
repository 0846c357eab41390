"""What a proven distance from every optimum says about other answers, and about predictions."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector, longest_row
from convexmc.linalg.rounding import Interval
from convexmc.program.operators import Operator
from convexmc.program.program import Candidate
from convexmc.proof.entries.theorem import Optima

_SAFE = 1 + 1e-6  # far above the relative error of the sums of positive terms in an allowance
_TINY_SQUARE = 1e-200  # above what the squares of features can lose to underflow


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def matrix_distance(optima: Optima, own: Candidate, left: Matrix, right: Matrix) -> Interval:
    """Bounds on the Frobenius distance from left @ right.T to any optimal X.

    `optima` is what is proven about the candidate `own`.
    """
    sizes = np.abs(left) @ np.abs(right.T) + np.abs(own.left) @ np.abs(own.right.T)
    error = (left.shape[1] + own.left.shape[1] + 2) * EPS * np.hypot.reduce(sizes.ravel())
    apart = float(np.hypot.reduce((left @ right.T - own.left @ own.right.T).ravel(), initial=0.0))
    return _around(apart, optima.distance + error, sizes.size)


@np.errstate(all="ignore")
def entries_distance(
    optima: Optima,
    own: Candidate,
    other: tuple[Matrix, Matrix, Vector],
    operator: Operator,
    design: sp.csr_array,
    determined: bool = False,
) -> Interval:
    """Bounds on the distance of another answer's entries A(X) + Cθ from those of any optimum.

    `other` is that answer's factors and θ. Entries on which the optima may differ through their
    free effects are left out, unless all are known to be `determined`, as those that f sees are. In
    the rest, every optimum is within ‖A‖·distance + ‖|C|·drift‖ of
    `own`, and ‖A‖² is at most the largest row sum of |A|ᵀ|A|.
    """
    compared, theta = optima.determines(design) | determined, other[2]
    own_theta = optima.theta

    def length(entries: Vector) -> float:
        return float(np.hypot.reduce(entries[compared], initial=0.0))

    left, right = np.hstack([other[0], -own.left]), np.hstack([other[1], own.right])
    apart = length(operator.apply(left, right) + design @ (theta - own_theta))
    error = length(_rounding(operator, design, left, right, np.abs(theta) + np.abs(own_theta)))
    row_sums = operator.absolute.apply(*(np.ones((size, 1)) for size in operator.shape))
    gain = math.sqrt(sp.csr_array(operator.absolute.adjoint(row_sums)).max() + _TINY_SQUARE)
    radius = gain * optima.distance + length(abs(design) @ optima.drift) + error
    return _around(apart, _SAFE * radius, len(compared))


@np.errstate(invalid="ignore")  # an infinite distance through a zero feature proves nothing
def entry_radii(optima: Optima, own: Candidate, operator: Operator, design: sp.csr_array) -> Vector:
    """How far each of the candidate's entries A(X) + Cθ, as computed, can be from any optimum's."""
    ones = (np.ones((size, 1)) for size in operator.shape)
    radii = optima.distance * np.sqrt(operator.squared.apply(*ones) + _TINY_SQUARE)
    theta = optima.theta
    radii += 4 * _rounding(operator, design, own.left, own.right, np.abs(theta))
    return np.where(optima.determines(design), _SAFE * (radii + abs(design) @ optima.drift), np.inf)


def _rounding(
    operator: Operator, design: sp.csr_array, left: Matrix, right: Matrix, sizes: Vector
) -> Vector:
    """A bound on the error of A(X) + Cθ, for effects of these sizes."""
    terms = longest_row(design) + left.shape[1] + 2
    return operator.rounding(left, right) + terms * EPS * (abs(design) @ sizes) + UNDERFLOW


def _around(length: float, radius: float, terms: int) -> Interval:
    """The distances within a radius of a length, which was summed over so many terms."""
    radius += (terms + 4) * EPS * length
    return Interval(
        max(0.0, float(length - radius)), min(math.inf, float(length + radius))
    ).widened(2 * EPS)
