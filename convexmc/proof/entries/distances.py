"""What a proven distance from every optimum says about other answers, and about predictions.

Throughout, `optima` is what is proven about the candidate `own`. Each bound is the triangle
inequality through that candidate.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector, longest_row
from convexmc.linalg.rounding import Interval
from convexmc.program.candidate import Candidate
from convexmc.program.operators import Operator
from convexmc.proof.entries.theorem import Optima
from convexmc.proof.entries.verified import SAFETY

_TINY_SQUARE = 1e-200  # above what the squares of features can lose to underflow
# A prediction sums the same terms in another order, and is rounded again when a radius is added.
_PREDICTION_ROUNDINGS = 4


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def matrix_distance(optima: Optima, own: Candidate, left: Matrix, right: Matrix) -> Interval:
    """Bounds on the Frobenius distance from left @ right.T to any optimal X."""
    sizes = np.abs(left) @ np.abs(right.T) + np.abs(own.left) @ np.abs(own.right.T)
    # Each column of the factors adds one rounding to an entry, and 2 more cover the subtraction.
    error = (left.shape[1] + own.left.shape[1] + 2) * EPS * _length(sizes)
    apart = _length(left @ right.T - own.left @ own.right.T)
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

    `other` holds that answer's factors and θ. Entries on which the optima may differ through their
    free effects are left out, unless all are known to be `determined`, as those that f counts are.
    """
    compared = optima.determines(design) | determined
    other_left, other_right, theta = other
    left, right = np.hstack([other_left, -own.left]), np.hstack([other_right, own.right])
    difference = operator.apply(left, right) + design @ (theta - optima.theta)
    errors = _rounding(operator, design, left, right, np.abs(theta) + np.abs(optima.theta))

    # ‖A‖² is at most the largest row sum of |A|ᵀ|A|.
    column_sums = operator.absolute.adjoint(_row_sums(operator.absolute))
    operator_norm = math.sqrt(sp.csr_array(column_sums).max() + _TINY_SQUARE)
    through_effects = abs(design) @ optima.theta_radii
    radius = operator_norm * optima.distance + _length((through_effects + errors)[compared])
    return _around(_length(difference[compared]), SAFETY * radius, len(compared))


@np.errstate(invalid="ignore")  # an infinite distance through a zero feature proves nothing
def entry_radii(optima: Optima, own: Candidate, operator: Operator, design: sp.csr_array) -> Vector:
    """How far each of the candidate's entries A(X) + Cθ, as computed, can be from any optimum's."""
    through_matrix = optima.distance * operator.row_lengths
    through_effects = abs(design) @ optima.theta_radii
    errors = _rounding(operator, design, own.left, own.right, np.abs(optima.theta))
    radii = through_matrix + through_effects + _PREDICTION_ROUNDINGS * errors
    return np.where(optima.determines(design), SAFETY * radii, np.inf)


def _row_sums(operator: Operator) -> Vector:
    """The sum of each entry's coefficients, which is A(X) for an X of ones."""
    return operator.apply(*(np.ones((size, 1)) for size in operator.shape))


def _rounding(
    operator: Operator, design: sp.csr_array, left: Matrix, right: Matrix, sizes: Vector
) -> Vector:
    """A bound on the error in each entry of A(X) + Cθ, where |θ| is at most `sizes`."""
    # The effects are summed by themselves, or beside the columns of the factors. The 2 is for a
    # difference of two θ, and for the addition to A(X).
    terms = longest_row(design) + left.shape[1] + 2
    return operator.error_bound(left, right) + terms * EPS * (abs(design) @ sizes) + UNDERFLOW


def _length(array: Matrix) -> float:
    """The Frobenius norm, with no square that could overflow or underflow."""
    return float(np.hypot.reduce(array.ravel(), initial=0.0))


def _around(length: float, radius: float, terms: int) -> Interval:
    """The distances within `radius` of a `length`, which was summed over so many `terms`."""
    # Each term costs the length one rounding. The 4 is a margin for the few operations around them.
    radius += (terms + 4) * EPS * length
    lower, upper = max(0.0, float(length - radius)), min(math.inf, float(length + radius))
    return Interval(lower, upper).widened(2 * EPS)
