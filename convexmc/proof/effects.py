"""A dual that suits the free effects: one with Cᵀz = 0 exactly, for their columns of C.

With any other z the lower bound is −∞, and a projection in floating point leaves rounding. So z is
put on a binary grid, where sums are exact, and its sum over each group is then seen to be 0. For
other covariates, an exact dual is proven to lie within a `doubt` of it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.problem.design import Free
from convexmc.problem.forest import Forest
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import SUM_ERROR

_ROUNDS = 8  # of setting to 0 the entries that a projection takes across that end of their slopes
_AT_END = 0.01  # the share of the change that an entry takes even at another end of its slopes
_LEAST_SHARE = 1e-8  # so that every group can still be balanced
_BLOCK = 2**18  # numbers that are balanced at a time, so that they stay in cache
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
    if problem.design.free.obstacle:
        return Dual(np.zeros(len(z)))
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
    small_integers = (free.others == np.round(free.others)) & (np.abs(free.others) < 2**20)
    live = ~small_integers[:, order].all(axis=1)
    live[~live] = forest.residual(free.others[~live].T)[order].any(axis=0)  # exact, for those
    if not live.any():
        return z, np.where(np.isfinite(z), 0.0, math.inf)

    # Moving by Dᵀy keeps the groups' sums at 0, and the y with C D y = Cᵀz leaves no other sum.
    columns = free.others if live.all() else free.others[live]
    seeds = free.basis.T if live.all() else forest.residual(columns.T)
    ways = np.empty(columns.shape)
    for block in np.array_split(np.arange(len(ways)), min(ways.size // _BLOCK + 1, len(ways))):
        ways[block] = _on_grid(free, forest, _spread(free, room[:, None] * seeds[:, block], room)).T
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


def _spread(free: Free, z: Matrix, room: Vector) -> Matrix:
    """Roughly the nearest z with no sum in any group, by Σ change²/room. No proof rests on this.

    z may have several columns, which conjugate gradients then treat as one long vector.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    totals = room @ free.incidence
    groups = free.incidence @ sp.diags_array(1 / np.sqrt(np.where(totals > 0, totals, 1)))
    changes, unit = sp.diags_array(room) @ groups, np.abs(z).max(axis=0) + UNDERFLOW
    normal, sums = groups.T @ changes, groups.T @ z / unit
    matrix = LinearOperator(
        (sums.size, sums.size), lambda y: (normal @ y.reshape(sums.shape)).ravel(), dtype=float
    )
    noise = SUM_ERROR * float(np.linalg.norm(groups.T @ np.abs(z) / unit))
    y = cg(matrix, sums.ravel(), rtol=_CG_TOL, atol=noise, maxiter=_CG_STEPS)[0]
    return z - changes @ (unit * y.reshape(sums.shape))


def _on_grid(free: Free, forest: Forest, z: Matrix) -> Matrix:
    """A z nearby whose sum over each group is exactly 0, or else NaN. Each column has its grid."""
    groups = free.incidence.T
    largest = np.maximum(np.abs(z).max(axis=0), (groups @ np.abs(z)).max(axis=0, initial=0))
    grid = np.ldexp(1.0, np.frexp(np.maximum(largest * 2 * EPS, UNDERFLOW))[1])
    whole = np.round(forest.balanced(np.round(z / grid)))
    exact = (groups @ np.abs(whole)).max(initial=0) < 2**53 and not (groups @ whole).any()
    return whole * (grid if exact else math.nan)
