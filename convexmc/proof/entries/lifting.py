"""Any program as a `Lifted` one, in units in which a given candidate has size 1.

The program's own terms come first, with every bound on a cell listed. The rest state the norm,
which for fixed weights is the least Σ p_i·G_ii/2. A constraint is a kink with an infinite slope, or
with any slope that is steeper than its multiplier can be. Every unit is a power of two.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Matrix, Vector
from convexmc.program.program import Candidate, Program
from convexmc.proof.certificate import certify
from convexmc.proof.entries.lifted import FLOOR, Lifted, LiftedPoint, Units
from convexmc.proof.entries.verified import UnprovenError, require_size, spanning_columns

# Columns of C get this length, so that the least singular value is that of X's part and not theirs.
_EFFECT_LENGTH = 4.0
_MOST_MAP_ERROR = 1e-9  # the theorem's factor of safety covers such a change in a bound on a norm


class _Block(NamedTuple):
    """Some terms, with the candidate's z. The fields are those of `Lifted`, and broadcast."""

    maps: Any
    design: Any
    z: Any
    kink: Any = math.inf
    low: Any = 0.0
    high: Any = 0.0
    wall: Any = math.inf
    doubt: Any = 0.0
    map_error: Any = 0.0
    cell: Any = -1


def lift(program: Program, candidate: Candidate) -> tuple[Lifted, LiftedPoint]:
    """A lifted program that has every optimum of `program`, and the candidate as a point of it."""
    norm = program.norm
    if not (program.separable and norm.rectangular):
        raise UnprovenError("entries are proven only for a separable loss and a rectangular X")
    if name := program.function.unverified:
        raise UnprovenError(f"the {name} loss has no proven second derivative")
    w, theta = norm.stack(candidate.left, candidate.right), program.effects_of(candidate)
    w = w[:, w.any(axis=0)]
    require_size(w.shape[1] ** 2)
    guess = norm.centre if candidate.weights is None else norm.stack(*candidate.weights)
    p = norm.by_side(lambda side, own: side.total * (own / own.sum()), guess)
    a = np.square(w).sum(axis=1) / 2

    require_size(len(cells := program.bounds.limited_cells()))
    listed, multipliers = program.with_bounds_on(cells), np.zeros(len(cells))
    if candidate.binding is not None:
        multipliers = candidate.binding.toarray().ravel()[cells]
    z = np.append(multipliers, candidate.dual)
    x = listed.operator.apply(candidate.left, candidate.right)
    # At an optimum, ⟨Z, X⟩ + λ·‖X‖ = 0.
    if not (lam := program.form.lam or float(-z @ x / (p @ a))) > 0:
        raise UnprovenError("no margin in the dual: the constraint has no positive multiplier")
    own_terms = _own_terms(listed, listed.design.added(x, theta), z, lam)
    norm_terms, levels = _norm_terms(
        program, a, p, lam, _norm_limit(listed, program, candidate, lam)
    )
    return _in_units(listed, cells, [own_terms, *norm_terms], w, np.append(theta, levels), lam)


def _own_terms(program: Program, x: Vector, z: Vector, lam: float) -> _Block:
    """The program's terms near the entries x, with each A_t as a symmetric matrix like G."""
    function, operator, norm = program.function, program.operator, program.norm
    require_size(2 * operator.coefficient_count)
    rows = operator.matrix().tocoo()
    i, j = np.divmod(rows.col.astype(np.int64), norm.shape[1])
    j += norm.slices[-1].start
    places = np.tile(rows.row, 2), np.append(i * norm.size + j, j * norm.size + i)
    maps = sp.csr_array((np.tile(rows.data / 2, 2), places), (len(function), norm.size**2))

    kink, (low, high), wall = function.breakpoints(x)
    if program.form.exact and program.corrects_cells:
        # Moving cell (i, j) by 1 takes a norm of at most √(p_i·q_j), which bounds its multiplier.
        steep = 2 * lam * operator.apply(*norm.split(np.sqrt(norm.high)[:, None]))
        steep = np.pad(steep, (0, len(function) - len(steep)))
        low, high = np.maximum(low, -steep), np.minimum(high, steep)
    sees_matrix = np.arange(len(function)) < len(operator)
    return _Block(
        maps,
        program.design.matrix,
        program.design.completed(z),
        kink,
        low,
        high,
        wall,
        doubt=function.rounding,
        map_error=EPS * bool(operator.roundings),  # a coefficient may be a rounded product
        cell=np.where(sees_matrix, program.groups.number, -1),
    )


def _norm_limit(
    listed: Program, program: Program, candidate: Candidate, lam: float
) -> dict[str, float]:
    """The fields of the term that takes the norm itself: its price, or else its limit.

    A budget has the optima of the ball whose radius is its optimal value. Since X = 0 is in that
    ball, and no loss is below 0, the multiplier is at most f(0)/radius. Bounds may leave that ball
    no interior, and fewer optima. Its multipliers are then unbounded, which the theorem refuses.
    """
    form = program.form
    if max(form.loss_multiplier.high, form.norm_multiplier.high) < math.inf:
        return {"low": lam, "high": lam}
    least = most = form.radius
    if most == math.inf:
        proof = certify(program, candidate)
        least, most = proof.lower, proof.upper
    if not least > 0:
        raise UnprovenError("no margin in the dual, which does not prove a norm above 0")
    steep = 2 * listed.loss_at_zero / least if listed.function.finite else math.inf
    return {"kink": most, "high": steep, "doubt": most - least}


def _norm_terms(
    program: Program, a: Vector, p: Vector, lam: float, limit: dict[str, float]
) -> tuple[list[_Block], Vector]:
    """The terms of the norm, where a_i = G_ii/2, and the values of any new variables.

    Weights that can move take one level t for each side and an excess s_i ≥ 0 for each cap, with
    a_i ≤ t + s_i. The norm is then the least t + t′ + Σ cap_i·s_i.
    """
    norm, size = program.norm, len(a)
    steep = limit["high"] * (1 if "kink" in limit else 2)  # above λ, which bounds each multiplier
    blocks, levels, halves = [], [], sp.eye_array(size**2, format="csr")[:: size + 1] / 2
    offset, prices, weights = program.design.size, [], np.zeros(size)
    for side, rows in zip(norm.sides, norm.slices, strict=True):
        if side.fixed:
            weights[rows] = side.centre
            continue
        count, capped = len(side.centre), np.flatnonzero(side.high < side.total)
        level = a[rows][np.minimum(p[rows], side.high - p[rows]).argmax()]
        own = sp.eye_array(1 + len(capped), offset + 1 + len(capped), k=offset, format="csr")
        above = sp.hstack([np.ones((count, 1)), sp.eye_array(count, format="csc")[:, capped]])
        blocks.append(_Block(halves[rows], -above @ own, lam * p[rows], 0.0, high=steep))
        spare = lam * (side.high - p[rows])[capped]
        blocks.append(_Block(None, -own[1:], spare, 0.0, high=steep))
        levels += [level, *np.maximum(a[rows][capped] - level, 0)]
        prices += [side.total, *side.high[capped]]
        offset += 1 + len(capped)
    # All optima share one choice of the weights, and are optima of the program with those alone.
    if not (leeway := max(side.leeway for side in norm.sides)) <= _MOST_MAP_ERROR:
        raise UnprovenError("the caps leave a tiny weight free; lower them until they sum to 1")
    priced = sp.csr_array([[0.0] * (offset - len(prices)) + prices])
    weighted = sp.csr_array([weights]) @ halves
    blocks.append(_Block(weighted, priced, np.array([lam]), map_error=leeway, **limit))
    return blocks, np.array(levels)


def _in_units(
    program: Program,
    bounded_cells: Indices,
    blocks: list[_Block],
    w: Matrix,
    theta: Vector,
    lam: float,
) -> tuple[Lifted, LiftedPoint]:
    """Scale so that W, the diagonal of S, each A_t and each column of C have size about 1."""
    maps, unscaled = (
        sp.vstack([_padded(block[k], len(block.z), width) for block in blocks], "csr")
        for k, width in enumerate((len(w) ** 2, len(theta)))
    )
    z, kink, low, high, wall, doubt, map_error, cell = (
        np.concatenate([np.broadcast_to(block[k], len(block.z)) for block in blocks])
        for k in range(2, len(_Block._fields))
    )
    p = program.norm.centre
    w_unit = 1 / _unit(np.sqrt(p))
    values = np.abs(program.function.targets).max()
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
    counted[: len(program.function)] = program.counted
    # A covariate may be redundant with coefficients that are not whole, which the design has proven.
    redundant = program.design.covariates.redundant
    redundant = redundant[redundant >= sum(program.design.blocks[:-1])]
    moving, null = spanning_columns(unscaled[counted], redundant)
    lifted = Lifted(
        maps=sp.csr_array(rows @ maps),
        design=sp.csr_array(rows @ effects),
        moving=moving,
        null=null,
        kink=np.where(low < high, kink / x_unit, math.inf),
        low=low / z_unit,
        high=high / z_unit,
        function=program.function,
        bounded_cells=bounded_cells,
        wall=wall / x_unit,
        doubt=doubt / x_unit,
        map_error=map_error,
        cell=cell,
        units=Units(x_unit, z_unit, w_unit, theta_unit),
        split=program.shape[0],
        effect_count=program.design.size,
    )
    return lifted, LiftedPoint(w / w_unit[:, None], theta / theta_unit, z / z_unit)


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
