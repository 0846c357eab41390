"""Every problem as a `Program`, in units in which a given candidate has size 1.

There is a term for each observation, bound and ridge. The rest state the norm, which for fixed
weights is the least (Σ p_i·G_ii + Σ q_j·G_jj)/2. A constraint is a kink with an infinite slope, or
with any slope that is steeper than its multiplier can be. Every unit is a power of two.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.problem.effects import NO_EFFECTS
from convexmc.problem.forms import Problem
from convexmc.problem.losses import Squared
from convexmc.problem.operator import Cells
from convexmc.proof.certificate import Candidate, certify
from convexmc.proof.entries.program import FLOOR, Point, Program, Smooth, Units
from convexmc.proof.entries.verified import UnprovenError, require_size, spanning_columns

# Columns of C get this length, so that the least singular value is that of X's part and not theirs.
_EFFECT_LENGTH = 4.0
_MOST_MAP_ERROR = 1e-9  # the theorem's factor of safety covers such a change in a bound on a norm


class _Terms(NamedTuple):
    """Some terms, with the candidate's z. The fields are those of `Program`, and broadcast."""

    maps: Any
    effects: Any
    z: Any
    kink: Any = math.inf
    low: Any = 0.0
    high: Any = 0.0
    wall: Any = math.inf
    doubt: Any = 0.0
    map_error: Any = 0.0
    cell: Any = -1


def lift(problem: Problem, candidate: Candidate) -> tuple[Program, Point]:
    """A program that has every optimum of `problem`, and the candidate as a point of it."""
    design, sets = problem.design, problem.weight_set
    w = np.vstack([candidate.left, candidate.right])
    theta = np.zeros(len(design.ridge)) if candidate.effects is None else candidate.effects
    w, given = w[:, w.any(axis=0)], candidate.weights or [side.centre for side in sets]
    require_size(w.shape[1] ** 2)
    p = np.concatenate(
        [s.centre if s.fixed else q / q.sum() for s, q in zip(sets, given, strict=True)]
    )
    lam = problem.norm_term.low if problem.bounded is None else _multiplier(problem, candidate, p)

    blocks, smooth = _observations(problem, candidate, theta, lam)
    start, held = sum(len(block.z) for block in blocks), np.flatnonzero(design.ridge)
    ridge = design.ridge[held]
    smooth.append(Smooth(start + np.arange(len(held)), Squared(), 0 * ridge, ridge))
    blocks.append(_Terms(None, sp.eye_array(len(theta), format="csr")[held], ridge * theta[held]))
    norm, levels = _norm(problem, candidate, np.square(w).sum(axis=1) / 2, p, lam)
    return _in_units(problem, blocks + norm, smooth, w, np.append(theta, levels), lam)


def _multiplier(problem: Problem, candidate: Candidate, p: Vector) -> float:
    """The λ with ⟨Z, X⟩ + λ·‖X‖ = 0."""
    left, right = candidate.left, candidate.right
    norm = p @ np.square(np.vstack([left, right])).sum(axis=1) / 2
    lam = -(candidate.dual * problem.operator.apply(left, right)).sum() / norm
    if not lam > 0:
        raise UnprovenError("no margin in the dual: the constraint has no positive multiplier")
    return float(lam)


def _observations(
    problem: Problem, candidate: Candidate, theta: Vector, lam: float
) -> tuple[list[_Terms], list[Smooth]]:
    """The terms of the observations, and then those of the bounds in every cell."""
    data, fit, design, (n, m) = problem.data, problem.fit, problem.design, problem.shape
    sides = problem.features.sides if problem.features else (None, None)
    a, b = (
        sp.csr_array(sp.eye_array(size) if side is None else side)
        for side, size in zip(sides, data.shape, strict=True)
    )
    require_size(4 * a.nnz * b.nnz)
    a, b = a @ sp.eye_array(n, n + m), b @ sp.eye_array(m, n + m, k=n)
    every = sp.csr_array(sp.kron(a, b))
    every = (every + every[:, np.arange((n + m) ** 2).reshape(n + m, -1).T.ravel()]) / 2

    cell, y, weights, z = data.cells.flat, data.values, data.weights, candidate.dual
    terms, (start, end), smooth = np.arange(len(y)), fit.loss.zeros(y), []
    x = problem.operator.apply(candidate.left, candidate.right) + design.matrix @ theta
    if fit.exact:  # with one x for each cell, no multiplier exceeds λ·√(p_i·q_j), since S ⪰ 0
        p, q = (side.high for side in problem.weight_set)
        plain = not problem.features and not design.sizes[3]
        steep = 2 * lam * np.sqrt(p[data.rows]) * np.sqrt(q[data.cols]) if plain else math.inf
        kink, low, high, wall = _interval(x, start, end, np.where(weights > 0, steep, 0))
    else:
        kink, wall = np.where(np.isfinite(start), start, end), np.full(len(y), math.inf)
        low, high = (np.where(weights > 0, slope, 0) * weights for slope in fit.loss.slopes(y))
        for loss, t in fit.loss.parts:
            if not loss.shipped:
                raise UnprovenError(f"the {loss.name} loss has no proven second derivative")
            if not loss.piecewise_linear:
                smooth.append(Smooth(terms[t], loss, y[t], weights[t]))
                kink[t] = math.inf
    doubt = fit.loss.rounding(y)
    map_error = EPS if all(side is not None for side in sides) else 0.0  # of a product of features
    same = terms if design.sizes[3] else cell
    seen = _Terms(every[cell], design.matrix, z, kink, low, high, wall, doubt, map_error, same)
    if problem.bounds is None:
        return [seen], smooth

    # Where a bound binds in a cell that was seen, z is its multiplier plus the loss's slope.
    floor, ceiling = (np.broadcast_to(side, data.shape).ravel() for side in problem.bounds)
    for side, pick in (floor[cell], np.maximum), (ceiling[cell], np.minimum):
        if not fit.exact:
            z = np.where(np.isfinite(side), pick(z, fit.gradient(side)), z)
    z = np.clip(z, low, high)
    rest = np.bincount(cell, candidate.dual - z, n * m)
    rest += 0 if candidate.binding is None else candidate.binding.toarray().ravel()
    grid = Cells(*np.divmod(np.arange(n * m), m), data.shape)
    effects = (problem.effects or NO_EFFECTS).design(grid).matrix
    effects = effects @ sp.diags_array(1.0 * ((design.ridge == 0) | (not fit.exact)))
    x = (candidate.left @ candidate.right.T).ravel() + effects @ theta
    box = _Terms(every, effects, rest, *_interval(x, floor, ceiling, math.inf))
    return [seen._replace(z=z), box._replace(cell=grid.flat)], smooth


def _interval(x: Vector, start: Vector, end: Vector, steep: Any) -> tuple[Vector, ...]:
    """The kink, two slopes and wall of start ≤ x ≤ end. The kink is the end that is nearer to x."""
    below = x - start <= end - x
    kink, wall = np.where(below, [start, end], [end, start])
    low, high = np.where(kink == start, -steep, 0), np.where(kink == end, steep, 0)
    return kink, low, high, np.where((start == end) | (steep == 0), math.inf, wall)


def _norm(
    problem: Problem, candidate: Candidate, a: Vector, p: Vector, lam: float
) -> tuple[list[_Terms], Vector]:
    """The terms of the norm, where a_i = G_ii/2, and the values of any new variables.

    Weights that can move take one level t for each side and an excess s_i ≥ 0 for each cap, with
    a_i ≤ t + s_i. The norm is then the least t + t′ + Σ cap_i·s_i.
    """
    size, steep, total = len(a), 2 * lam, {"low": lam, "high": lam}
    if problem.bounded and not problem.fit.exact:
        # A budget has the optima of the ball whose radius is its optimal value. Since X = 0 is in
        # that ball, and no loss is below 0, its multiplier is at most loss(0)/radius. Bounds may
        # leave that ball no interior, and fewer optima; its multipliers are then unbounded, which
        # the theorem refuses.
        least = most = problem.largest_norm
        if most == math.inf:
            least, most = (proof := certify(problem, candidate)).lower, proof.upper
        if not least > 0:
            raise UnprovenError("no margin in the dual, which does not prove a norm above 0")
        steep = 2 * problem.loss_at_zero / least if problem.bounds is None else math.inf
        total = {"kink": most, "high": steep, "doubt": most - least}

    blocks, levels, halves = [], [], sp.eye_array(size**2, format="csr")[:: size + 1] / 2
    offset, prices, weights = len(problem.design.ridge), [], np.zeros(size)
    for side, nodes in zip(
        problem.weight_set, np.split(np.arange(size), [problem.shape[0]]), strict=True
    ):
        if side.fixed:
            weights[nodes] = side.centre
            continue
        capped = np.flatnonzero(side.high < side.total)  # under a cap of 0, an excess is free
        level = a[nodes][np.minimum(p[nodes], side.high - p[nodes]).argmax()]
        own = sp.eye_array(1 + len(capped), offset + 1 + len(capped), k=offset, format="csr")
        above = sp.hstack(
            [np.ones((len(nodes), 1)), sp.eye_array(len(nodes), format="csc")[:, capped]]
        )
        blocks.append(_Terms(halves[nodes], -above @ own, lam * p[nodes], 0.0, high=steep))
        spare = lam * (side.high - p[nodes])[capped]
        blocks.append(_Terms(None, -own[1:], spare, 0.0, high=steep))
        levels += [level, *np.maximum(a[nodes][capped] - level, 0)]
        prices += [side.total, *side.high[capped]]
        offset += 1 + len(capped)
    priced = sp.csr_array([[0.0] * (offset - len(prices)) + prices])
    # All optima share one choice of the weights, and are optima of the problem with those alone.
    if not (leeway := max(side.leeway for side in problem.weight_set)) <= _MOST_MAP_ERROR:
        raise UnprovenError("the caps leave a tiny weight free; lower them until they sum to 1")
    norm = sp.csr_array([weights]) @ halves
    blocks.append(_Terms(norm, priced, np.array([lam]), map_error=leeway, **total))
    return blocks, np.array(levels)


def _in_units(
    problem: Problem,
    blocks: list[_Terms],
    smooth: list[Smooth],
    w: Matrix,
    theta: Vector,
    lam: float,
) -> tuple[Program, Point]:
    """Scale so that W, the diagonal of S, each A_t and each column of C have size about 1."""
    maps, unscaled = (
        sp.vstack([_padded(block[k], len(block.z), width) for block in blocks], "csr")
        for k, width in enumerate((len(w) ** 2, len(theta)))
    )
    z, kink, low, high, wall, doubt, map_error, cell = (
        np.concatenate([np.broadcast_to(block[k], len(block.z)) for block in blocks])
        for k in range(2, len(_Terms._fields))
    )
    p = np.concatenate([side.centre for side in problem.weight_set])
    w_unit = 1 / _unit(np.sqrt(p))
    values = np.abs(problem.fit.loss.targets(problem.data.values)).max()
    length = np.hypot.reduce(w / w_unit[:, None]).max(initial=0.0) or np.sqrt(values * p.max())
    w_unit, objective_unit = w_unit * _unit(length), _unit(lam * length**2 / 2)
    block_unit = _unit(np.outer(w_unit, w_unit), zero=False).ravel()
    maps = maps @ sp.diags_array(block_unit)
    lengths = _lengths(maps)
    shares = sp.diags_array((lengths > 0) / _unit(lengths)) @ unscaled
    theta_unit = _unit(
        np.where(_lengths(shares.T) > 0, _EFFECT_LENGTH / _lengths(shares.T), values)
    )
    effects = unscaled @ sp.diags_array(theta_unit)
    x_unit = _unit(np.where(lengths > 0, lengths, _lengths(effects)))
    rows, z_unit = sp.diags_array(1 / x_unit), _unit(objective_unit / x_unit, zero=False)
    if not UNDERFLOW * max(block_unit.max(), 1) < FLOOR * x_unit.min():
        raise UnprovenError("the problem is out of the range of double precision")

    counted = np.isfinite(kink) & (low < high) | (low == high) & (high > 0)
    for terms, _, _, weights in smooth:
        counted[terms] = weights > 0
    # What is redundant on the observations stays so if no other term sees it, as for a covariate.
    redundant, other_terms = problem.design.free.redundant, counted.copy()
    other_terms[: len(problem.data)] = False
    seen_elsewhere = abs(unscaled[other_terms][:, redundant]).sum(axis=0) > 0
    moving, null = spanning_columns(unscaled[counted], redundant[~seen_elsewhere])
    program = Program(
        maps=sp.csr_array(rows @ maps),
        effects=sp.csr_array(rows @ effects),
        moving=moving,
        null=null,
        kink=np.where(low < high, kink / x_unit, math.inf),
        low=low / z_unit,
        high=high / z_unit,
        smooth=smooth,
        wall=wall / x_unit,
        doubt=doubt / x_unit,
        map_error=map_error,
        cell=cell,
        units=Units(x_unit, z_unit, w_unit, theta_unit),
        split=problem.shape[0],
        effect_count=len(problem.design.ridge),
    )
    return program, Point(w / w_unit[:, None], theta / theta_unit, z / z_unit)


def _padded(part: Any, height: int, width: int) -> sp.csr_array:
    padded = sp.csr_array((height, 0) if part is None else part, dtype=float, copy=True)
    padded.resize(height, width)
    return padded


def _lengths(rows: Any) -> Vector:
    """The length of each row of a sparse matrix, with no square that could overflow."""
    cells, lengths = rows.tocoo(), np.zeros(rows.shape[0])
    np.hypot.at(lengths, cells.row, cells.data)
    return lengths


def _unit(size: Any, zero: bool = True) -> Any:
    """The nearest powers of two, well within range; and 1 for 0, if a size may be `zero`."""
    powers = np.rint(np.log2(np.where((size == 0) & zero, 1, size)))
    if not (np.abs(powers) < 900).all():
        raise UnprovenError("the candidate is out of the range of double precision")
    return np.ldexp(1.0, powers.astype(int))
