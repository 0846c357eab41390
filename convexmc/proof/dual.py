"""A dual that is exactly feasible: in the domain of f*, and with Cᵀz = 0.

With any other z the lower bound is −∞, and a projection in floating point leaves rounding. Each of
the kinds of effect that `program.design` describes has its own remedy:

- For effects that mark groups, z is put on a binary grid, where sums are exact. Its sum over each
  group is then seen to be 0.
- For covariates and held effects, an exactly feasible dual is proven to lie within a small radius.

The domain of f* gives each z_t an interval, its *slopes*, which is *one-sided* if 0 is an end.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.linalg.forest import Forest, Incidence
from convexmc.linalg.lazy import conjugate_gradients
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.design import Design
from convexmc.program.functions import Ranges
from convexmc.program.program import Program

_ROUNDS = 8  # of projecting again, after setting to 0 the one-sided entries that crossed 0
_ROOM_AT_END = 0.01  # the room of an entry that is at an end of its slopes other than 0
_LEAST_SHARE = 1e-8  # of the largest room, so that the sum of every group can still be made 0
_BLOCK = 2**18  # numbers that are balanced at a time, so that they stay in cache
_CG_STEPS, _CG_TOL = 100, 1e-4  # the forest mends what these leave, but spreads it less evenly


def feasible_dual(
    program: Program, claim: Vector, weights: tuple[Vector, Vector] | None = None
) -> Enclosure:
    """An enclosure of a feasible dual for all the entries, near a claim for those of A(X).

    Where none is found it is 0, which proves nothing. The norm's `weights` say which entries can
    bear most change, and affect only how tight a bound is.
    """
    function, design, count = program.function, program.design, len(claim)

    z = function.feasible_dual(design.padded(claim))[:count]
    radius = np.broadcast_to(function.dual_radius, count)
    # Only an f that is not separable has a `dual_radius`, and with free effects it gets no dual.
    # Its `conjugate_bound` covers the rounding of a scaled z within the radius, so that needs room
    # too.
    if function.dual_radius:
        radius = radius + 2 * EPS * np.abs(z)
    if design.is_free.any():
        z, radius = _orthogonal_to_free_effects(program, z, weights)
    # The z of a held effect's own entry is minus the sum of the others in its column. It is off by
    # the sum of their radii, which is doubled to cover its own rounding, and by ε for each term of
    # the sum. Four spare terms cover the products and the rounding of `sizes`.
    terms = np.bincount(design.matrix.indices, minlength=design.size) + 4
    column_sums = design.absolute.T
    sizes, radii = (column_sums @ design.padded(own) for own in (np.abs(z), radius))
    held_radius = (terms * EPS * sizes + 2 * radii)[design.held]
    return Enclosure(design.completed(z), np.append(radius, held_radius))


def _orthogonal_to_free_effects(
    program: Program, z: Vector, weights: tuple[Vector, Vector] | None
) -> Enclosure:
    """Project z onto Cᵀz = 0 for the free effects, and keep it within its slopes.

    Each entry changes in proportion to its *room*, which is small near an end of its slopes. For an
    end at 0, the room is the entry's share of the largest |z|. For any other, it is the distance to
    that end as a share of the end, plus a little, since scaling can undo a small overshoot there.
    """
    nothing = Enclosure(np.zeros(len(z)), np.zeros(len(z)))
    if not program.separable or program.design.covariates.obstacle:
        return nothing
    low, high = slopes = Ranges(*(end[: len(z)] for end in program.function.slopes))
    one_sided, sign = (low == 0) | (high == 0), np.sign(z)
    shares = program.operator.shares(*program.norm.split(program.norm.feasible(weights)))
    shares = np.fmax(shares / shares.max(), _LEAST_SHARE)
    for _ in range(_ROUNDS):
        if not 0 < (largest := np.abs(z).max()) < math.inf:
            break
        room = np.where(one_sided, np.abs(z) / largest, 1.0)
        for end in slopes:
            room = np.fmin(room, np.abs(1 - z / end) + _ROOM_AT_END)
        moved, radius = _projected(program.design, z, room * shares)
        if not np.isfinite(moved + radius).all():
            break
        crossed = one_sided & (room > 0) & ~(sign * moved >= radius)
        if crossed.any():  # so an optimum has 0 there, and in any entry that is smaller still
            z = np.where(one_sided & (room <= room[crossed].max()), 0.0, z)
            continue
        # Scaling keeps Cᵀz = 0, and brings z within the other ends.
        overshoots = ((moved + radius) / high)[high > 0], ((moved - radius) / low)[low < 0]
        moved *= (1 - 4 * EPS) / np.concatenate(overshoots).max(initial=1.0)
        return Enclosure(moved, radius + 2 * EPS * np.abs(moved))
    return nothing


def _projected(design: Design, z: Vector, room: Vector) -> Enclosure:
    """z, changed in proportion to `room` so that Cᵀz = 0. The radius is infinite on failure."""
    changing = np.argsort(-room)[: np.count_nonzero(room)]  # the forest prefers the first of them
    incidence, covariates = design.incidence, design.covariates
    forest = Forest(incidence, changing)
    z = _on_grid(incidence, forest, _spread(incidence, z, room))
    # On the entries where z is not 0, a covariate may be exactly a combination of the groups. Its
    # sum is then 0 already.
    matters = np.array(
        [any(own[changing].any() for own in forest.exact_residuals(c)) for c in covariates.values]
    )
    if not matters.any():
        return Enclosure(z, np.where(np.isfinite(z), 0.0, math.inf))
    if matters.all():
        columns, seeds = covariates.values, covariates.basis.T
    else:
        columns = covariates.values[matters]
        seeds = forest.residual(columns.T)
    return _orthogonal_to_covariates(incidence, forest, z, room, columns, seeds)


def _orthogonal_to_covariates(
    incidence: Incidence, forest: Forest, z: Vector, room: Vector, columns: Matrix, seeds: Matrix
) -> Enclosure:
    """An enclosure of a dual near z with K·z = 0, which keeps z's sum of 0 over every group.

    The rows of K are the covariates' `columns`. Let the rows of D be any directions whose sum over
    every group is 0. Then z − Dᵀy keeps its sums at 0, and the y that solves K·Dᵀ·y = K·z makes
    K·z = 0 too. D is made from the `seeds`, which with the groups span the covariates.
    """
    directions = np.empty(columns.shape)
    block_count = min(columns.size // _BLOCK + 1, len(columns))
    for block in np.array_split(range(len(columns)), block_count):
        spread = _spread(incidence, room[:, None] * seeds[:, block], room)
        directions[block] = _on_grid(incidence, forest, spread).T
    matrix, sizes = columns @ directions.T, np.abs(columns) @ np.abs(directions).T
    failure = Enclosure(z, np.full(len(z), math.inf))
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return failure
    z = _on_grid(incidence, forest, z - inverse @ (columns @ z) @ directions)

    # What is left of K·z is rounding. If ‖I − inverse·matrix‖∞ ≤ ¼, then by the Neumann series the
    # y that removes it has |y| ≤ |inverse·residual|/(1 − ¼). The factor 2 below covers that.
    residual = np.abs((columns * z).sum(axis=1))
    residual += SUM_ERROR * (np.abs(columns) @ np.abs(z)) + UNDERFLOW
    defect = np.abs(np.eye(len(matrix)) - inverse @ matrix)
    defect += (len(z) + len(matrix) + 4) * EPS * np.abs(inverse) @ sizes
    if not defect.sum(axis=1).max() <= 1 / 4:
        return failure
    largest_y = 2 * (np.abs(inverse) @ residual).max()
    return Enclosure(z, largest_y * np.abs(directions).sum(axis=0))


def _spread(incidence: Incidence, z: Matrix, room: Vector) -> Matrix:
    """Roughly the z with a sum of 0 in every group, and the least Σ change²/room.

    No proof rests on this. Conjugate gradients treat several columns of z as one long vector.
    """
    totals = room @ incidence.matrix
    groups = incidence.matrix @ sp.diags_array(1 / np.sqrt(np.where(totals > 0, totals, 1)))
    changes = sp.diags_array(room) @ groups
    unit = np.abs(z).max(axis=0) + UNDERFLOW
    normal, sums = groups.T @ changes, groups.T @ z / unit
    noise = SUM_ERROR * float(np.linalg.norm(groups.T @ np.abs(z) / unit))
    y = conjugate_gradients(
        lambda y: (normal @ y.reshape(sums.shape)).ravel(), sums.ravel(), _CG_TOL, noise, _CG_STEPS
    )
    return z - changes @ (unit * y.reshape(sums.shape))


def _on_grid(incidence: Incidence, forest: Forest, z: Matrix) -> Matrix:
    """A z nearby whose sum over each group is exactly 0, or else NaN. Each column has its grid."""
    groups = incidence.matrix.T
    largest = np.maximum(np.abs(z).max(axis=0), (groups @ np.abs(z)).max(axis=0, initial=0))
    finest = np.maximum(largest * 2 * EPS, UNDERFLOW)  # every sum is then below 2⁵¹ steps
    grid = np.ldexp(1.0, np.frexp(finest)[1])  # the next power of two
    whole = np.round(forest.balanced(np.round(z / grid)))
    exact = (groups @ np.abs(whole)).max(initial=0) < 2**53 and not (groups @ whole).any()
    return whole * (grid if exact else math.nan)
