"""A dual that suits the free effects: one with Cᵀz = 0 exactly, for their columns of C.

With any other z the lower bound is −∞, and a projection in floating point leaves rounding. So z is
put on a binary grid, where sums are exact, and its sum over each group is then seen to be 0. For
other covariates, an exact dual is proven to lie within a `doubt` of it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.problem.design import Free
from convexmc.problem.forest import Forest
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import SUM_ERROR, UNDERFLOW

_ROUNDS = 8  # of setting to 0 the entries that a projection takes across that end of their slopes
_AT_END = 0.01  # the share of the change that an entry takes even at another end of its slopes
_LEAST_SHARE = 1e-8  # so that every group can still be balanced
_CG_STEPS, _CG_TOL = 100, 1e-4  # the forest mends what these leave, but spreads it less evenly


class Dual(NamedTuple):
    """Some exactly feasible dual is within `doubt` of z in every entry."""

    z: Vector
    doubt: Vector | None = None


def feasible_dual(problem: Problem, claim: Vector, shares: Vector | float = 1.0) -> Dual:
    """A feasible dual near the claim. Where none is found it is 0, which proves nothing.

    `shares` say how much of the change each entry can bear, and affect only how tight a bound is.
    """
    fit, z = problem.fit, problem.fit.feasible_dual(claim)
    if not problem.effects or problem.design.ridge.all():
        return Dual(z)
    low, high = (fit.feasible_dual(np.full(len(z), end)) for end in (-math.inf, math.inf))
    signed, sign = (low == 0) | (high == 0), np.sign(z)
    shares = np.fmax(shares / np.max(shares), _LEAST_SHARE)
    for _ in range(_ROUNDS):
        if not 0 < (largest := np.abs(z).max()) < math.inf:
            break
        room = np.where(signed, np.abs(z) / largest, 1.0)
        for end in low, high:
            room = np.fmin(room, np.abs(1 - z / end) + _AT_END)
        moved, doubt = _projected(problem.design.free, z, room * shares)
        if not np.isfinite(moved + doubt).all():
            break
        crossed = signed & (room > 0) & ~(sign * moved >= doubt)
        if crossed.any():  # so an optimum has 0 there, and in any entry that is smaller still
            z = np.where(signed & (room <= room[crossed].max()), 0.0, z)
            continue
        # Scaling keeps Cᵀz = 0, and brings z within the other ends.
        over = ((moved + doubt) / high)[high > 0], ((moved - doubt) / low)[low < 0]
        moved *= (1 - 4 * EPS) / np.concatenate(over).max(initial=1.0)
        return Dual(moved, doubt + 2 * EPS * np.abs(moved))
    return Dual(np.zeros(len(z)))


def conjugate_bound(problem: Problem, z: Vector, doubt: Vector | None) -> float:
    """c at any dual within `doubt` of z, rounded up. Each term is convex, so largest at an end."""
    fit, design, ridge = problem.fit, problem.design, 0.0
    if design.ridge.any():
        sizes = abs(design.matrix)
        terms = np.bincount(sizes.indices, minlength=len(design.ridge)) + 4
        error = terms * EPS * (np.abs(z) @ sizes) + (0 if doubt is None else 2 * doubt @ sizes)
        ridge = design.conjugate(np.abs(z @ design.matrix) + error) * (1 + 2 * SUM_ERROR)
    if doubt is not None:
        below, above = fit.feasible_dual(z - doubt), fit.feasible_dual(z + doubt)
        z = np.where(fit.conjugates(below) > fit.conjugates(above), below, above)
    return fit.conjugate_bound(z) + ridge


def _projected(free: Free, z: Vector, room: Vector) -> tuple[Vector, Vector]:
    """z, changed in proportion to `room` so that Cᵀz = 0; and its doubt: inf on failure."""
    order = np.argsort(-room)[: np.count_nonzero(room)]
    forest = Forest(free.incidence, free.ends, order)
    z = _on_grid(free, forest, _spread(free, z, room))
    # Where z is not 0, a column may be 0, or be exactly a combination of groups: its sum is then 0.
    seen, left = free.others[:, order], forest.residual(free.others.T).T
    whole = ((seen == np.round(seen)) & (np.abs(seen) < 2**20)).all(axis=1)  # so `left` is exact
    live = left[:, order].any(axis=1) | ~whole
    if not live.any():
        return z, np.where(np.isfinite(z), 0.0, math.inf)

    # Moving by Dᵀy keeps the groups' sums at 0, and the y with C D y = Cᵀz leaves no other sum.
    columns = free.others[live]
    seeds = free.basis if live.all() else left[live]
    ways = np.array([_on_grid(free, forest, _spread(free, room * c, room)) for c in seeds])
    matrix, sizes = columns @ ways.T, np.abs(columns) @ np.abs(ways).T
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return z, np.full(len(z), math.inf)
    z = _on_grid(free, forest, z - inverse @ (columns @ z) @ ways)
    sums = np.abs((columns * z).sum(axis=1)) + SUM_ERROR * np.abs(columns) @ np.abs(z)
    defect = np.abs(np.eye(len(matrix)) - inverse @ matrix)
    defect += (len(z) + len(matrix) + 4) * EPS * np.abs(inverse) @ sizes
    if not defect.sum(axis=1).max() <= 1 / 4:  # else |y| ≤ |inverse·sums|/(1 − 1/4), by Neumann
        return z, np.full(len(z), math.inf)
    return z, 2 * (np.abs(inverse) @ sums).max() * np.abs(ways).sum(axis=0)


def _spread(free: Free, z: Vector, room: Vector) -> Vector:
    """Roughly the nearest z with no sum in any group, by Σ change²/room. No proof rests on this."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    groups, unit = free.incidence, float(np.abs(z).max()) or 1.0
    totals, transposed = room @ groups, groups.T
    roots = 1 / np.sqrt(np.where(totals > 0, totals, 1))

    def normal(y: Vector) -> Vector:
        return roots * (transposed @ (room * (groups @ (roots * y))))

    matrix, sums = LinearOperator((len(roots),) * 2, normal, dtype=float), transposed @ z / unit
    noise = SUM_ERROR * float(np.linalg.norm(roots * (transposed @ np.abs(z)))) / unit
    y = cg(matrix, roots * sums, rtol=_CG_TOL, atol=noise, maxiter=_CG_STEPS)[0]
    return z - unit * room * (groups @ (roots * y))


def _on_grid(free: Free, forest: Forest, z: Vector | Matrix) -> Vector:
    """A z nearby whose sum over each group is exactly 0, or else NaN."""
    groups = free.incidence
    largest = float(max(np.abs(z).max(), (np.abs(z) @ groups).max(initial=0)))
    grid = power_of_two(max(largest * 4 * EPS, UNDERFLOW)) if largest < math.inf else math.nan
    whole = np.round(forest.balanced(np.round(z / grid)))
    exact = (np.abs(whole) @ groups).max(initial=0) < 2**53 and not (whole @ groups).any()
    return whole * (grid if exact else math.nan)
