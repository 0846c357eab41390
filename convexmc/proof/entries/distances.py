"""What is proven about every optimum, and what that says about other answers and predictions.

Throughout, `optima` is what is proven about the candidate `own`. Each bound is the triangle
inequality through that candidate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Mask, Matrix, Vector, longest_row
from convexmc.linalg.rounding import Interval
from convexmc.program.candidate import Candidate
from convexmc.program.operators import Operator
from convexmc.program.program import Program
from convexmc.proof.entries.verified import SAFETY, length, norm_bound, singular_values

_TINY_SQUARE = 1e-200  # above what the squares of features can lose to underflow
# A prediction sums the same terms in another order, and is rounded again when a radius is added.
_PREDICTION_ROUNDINGS = 4


@dataclass(frozen=True, eq=False)
class Optima:
    """What is proven about every optimum. The defaults prove nothing."""

    #: The least and the most that the rank of an optimal X can be.
    rank: tuple[int, int]
    #: Every optimal θ is the candidate's, `theta`, plus some combination of the columns of
    #: `null_space`, plus a step in the ellipsoid whose half axes are the `theta_radii`.
    theta: Vector = field(repr=False)
    theta_radii: Vector = field(repr=False)
    null_space: sp.csc_array = field(repr=False)
    #: Each entry of every optimum is within this of the candidate's, by `convexity`.
    entry_radii: Vector = field(repr=False)
    #: The entries of the observations that count are within this, in the Euclidean norm.
    fit_distance: float = math.inf
    #: Every optimal X is within this of the candidate's, in the Frobenius norm.
    distance: float = math.inf
    #: Whether all optima have the same X and the same entries. It is None if neither is proven.
    unique: bool | None = None
    #: Why no more is proven. It is empty if the optimum is unique and its rank is known.
    reason: str = ""
    #: Whether any of this rests on a random start: see `linalg.lanczos.FAILURE_PROBABILITY`.
    probabilistic: bool = False

    def determines(self, design: sp.csr_array) -> Mask:
        """Which entries of design @ θ no combination of the null space changes."""
        return abs(design @ self.null_space).sum(axis=1) == 0


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def matrix_distance(
    optima: Optima, own: tuple[Matrix, Matrix], left: Matrix, right: Matrix
) -> Interval:
    """Bounds on the Frobenius distance from left @ right.T to any optimal X. All may be complex."""
    values, error = singular_values(np.hstack([left, -own[0]]), np.hstack([right, own[1]]))
    return _around(length(values), optima.distance + error, len(values))


@np.errstate(all="ignore")
def entries_distance(
    optima: Optima,
    own: Candidate,
    other: tuple[Matrix, Matrix, Vector],
    operator: Operator,
    design: sp.csr_array,
    compared: Mask | None = None,
) -> Interval:
    """Bounds on the distance of another answer's entries A(X) + Cθ from those of any optimum.

    `other` holds that answer's factors and θ. Only the entries `compared` count, and no free effect
    may change those, as none changes the entries that f counts. By default they are all such
    entries.
    """
    compared = optima.determines(design) if compared is None else compared
    other_left, other_right, theta = other
    left, right = np.hstack([other_left, -own.left]), np.hstack([other_right, own.right])
    difference = operator.apply(left, right) + design @ (theta - optima.theta)
    errors = _rounding(operator, design, left, right, np.abs(theta) + np.abs(optima.theta))

    # ‖A‖² is at most the largest row sum of |A|ᵀ|A|.
    column_sums = operator.absolute.adjoint(_row_sums(operator.absolute) * compared)
    operator_norm = math.sqrt(sp.csr_array(column_sums).max() + _TINY_SQUARE)
    through_effects = norm_bound(design[compared] @ sp.diags_array(optima.theta_radii))
    radius = operator_norm * optima.distance + through_effects + length(errors[compared])
    return _around(length(difference[compared]), SAFETY * radius, len(compared))


@np.errstate(invalid="ignore")  # an infinite distance through a zero feature proves nothing
def entry_radii(
    optima: Optima, program: Program, own: Candidate, operator: Operator, design: sp.csr_array
) -> Vector:
    """How far each of the candidate's entries A(X) + Cθ, as computed, can be from any optimum's."""
    through_matrix = optima.distance * operator.row_lengths
    through_effects = abs(design) @ optima.theta_radii
    errors = _rounding(operator, design, own.left, own.right, np.abs(optima.theta))
    radii = np.where(optima.determines(design), through_matrix + through_effects, np.inf)
    # An entry that is also one of the program's may be held by its loss.
    (first, number), count = program.operator.joined(operator).groups, len(program.operator)
    twin = np.minimum(first[number[count:]], count - 1)
    same_effects = (program.design.matrix[twin] != design).sum(axis=1) == 0
    is_twin = (first[number[count:]] < count) & same_effects
    radii = np.fmin(radii, np.where(is_twin, optima.entry_radii[twin], np.inf))
    return SAFETY * (radii + _PREDICTION_ROUNDINGS * errors)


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


def _around(centre: float, radius: float, terms: int) -> Interval:
    """The distances within `radius` of a `centre`, which is a length over so many `terms`."""
    # Each term costs the length one rounding. The 4 is a margin for the few operations around them.
    radius += (terms + 4) * EPS * centre
    lower, upper = max(0.0, float(centre - radius)), min(math.inf, float(centre + radius))
    return Interval(lower, upper).widened(2 * EPS)
