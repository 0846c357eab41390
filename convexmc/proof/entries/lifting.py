"""Any program as a `Lifted` one, in units in which a given candidate has size 1.

The terms are, in order: a bound for each cell that has one, the program's own terms, and those that
state the norm. The last of all takes the value of the norm, which for fixed weights p is
Σ p_i·G_ii/2.

A constraint is written as an exact penalty: M·dist(x, [lower, upper]) has the same minimisers once
M exceeds the largest multiplier. Where no bound on the multiplier is known, M is infinite. Every
unit is a power of two, so scaling rounds nothing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import UNDERFLOW, Indices, Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.certificate import certify
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint, Units
from convexmc.proof.entries.verified import UnprovenError, require_size, spanning_columns

# Columns of C get this length, so that the least singular value is that of X's part and not theirs.
_EFFECT_LENGTH = 4.0
_MOST_MAP_ERROR = 1e-9  # `verified.SAFETY` covers such a change in a bound on a norm
_MOST_EXPONENT = 900  # of a unit, which leaves its multiples room before they overflow at 2^1024


class _Block(NamedTuple):
    """Some terms, with the candidate's z. The other fields are those of `Lifted`, and broadcast."""

    maps: Any = None
    design: Any = None
    z: Any = None
    breakpoint: Any = math.inf
    left_slope: Any = 0.0
    right_slope: Any = 0.0
    inactive_bound: Any = math.inf
    term_error: Any = 0.0
    map_error: Any = 0.0
    group: Any = -1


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
    guess = norm.feasible(candidate.weights)
    # `feasible` leaves each side's total a little short, which is made up here.
    p = norm.by_side(lambda side, own: side.total * (own / own.sum()), guess)
    half_diagonal = np.square(w).sum(axis=1) / 2

    cells = program.bounds.limited_cells()
    require_size(len(cells))
    listed = program.with_bounds_on(cells)
    z = np.append(program.multipliers_of(candidate, cells), candidate.dual)
    x = listed.operator.apply(candidate.left, candidate.right)
    # A form that sets no lam has a multiplier in its place. At an optimum, ⟨z, x⟩ + lam·‖X‖ = 0.
    lam = program.form.lam or float(-z @ x / (p @ half_diagonal))
    if not lam > 0:
        raise UnprovenError("no margin in the dual: the constraint has no positive multiplier")

    own_terms = _own_terms(listed, listed.design.added(x, theta), z, lam)
    last_term = _price_or_limit(listed, program, candidate, lam)
    norm_terms, levels = _norm_terms(program, half_diagonal, p, lam, last_term)
    return _in_units(listed, [own_terms, *norm_terms], w, np.append(theta, levels), lam)


def _own_terms(program: Program, x: Vector, z: Vector, lam: float) -> _Block:
    """The program's terms near the entries x, with each A_t as a symmetric matrix like G."""
    function, operator, norm = program.function, program.operator, program.norm
    require_size(2 * operator.coefficient_count)
    rows = operator.matrix().tocoo()
    # The coefficient of a cell of X is split between its two places in G, at (i, j) and (j, i).
    i, j = np.divmod(rows.col.astype(np.int64), norm.shape[1])
    j += norm.shape[0]
    places = np.tile(rows.row, 2), np.append(i * norm.size + j, j * norm.size + i)
    maps = sp.csr_array((np.tile(rows.data / 2, 2), places), (len(function), norm.size**2))

    position, (left, right), inactive_bound = function.breakpoints(x)
    if program.form.exact and program.samples_cells and program.reach:
        # Moving cell (i, j) by 1 takes a norm of at most √(p_i·q_j), which bounds its multiplier.
        # The exact penalty is twice that bound.
        penalty = 2 * lam * operator.apply(*norm.split(np.sqrt(norm.high)[:, None]))
        penalty = np.pad(penalty, (0, len(function) - len(penalty)))
        left, right = np.maximum(left, -penalty), np.minimum(right, penalty)
    depends_on_matrix = np.arange(len(function)) < len(operator)
    return _Block(
        maps,
        program.design.matrix,
        program.design.completed(z),
        breakpoint=position,
        left_slope=left,
        right_slope=right,
        inactive_bound=inactive_bound,
        term_error=function.rounding,
        map_error=operator.coefficient_error,
        group=np.where(depends_on_matrix, program.groups.number, -1),
    )


def _price_or_limit(listed: Program, program: Program, candidate: Candidate, lam: float) -> _Block:
    """The function that takes the value of the norm: lam times it, or else a limit on it.

    A budget becomes the ball whose radius is the optimal norm, which the certificate encloses. The
    ball becomes an exact penalty, at twice a bound on its multiplier. There are two cases.

    - X = 0 meets any bounds. Then the budget is tight at every optimum, which could otherwise
      shrink towards 0, so each optimum minimises f in the ball. Since no loss is below 0, the
      ball's multiplier is at most f(0)/radius.
    - Bounds rule out X = 0, so f(0) and the penalty are infinite. The budget may now be slack, and
      the ball would then miss some optima. But in that case no feasible point is strictly inside
      the ball, so its multipliers are unbounded, and the active terms' gradients are dependent.
      With an infinite penalty and dependent gradients, the theorem proves no distance.

    `listed` is the program with its bounds among its terms.
    """
    form = program.form
    if max(form.loss_multiplier.high, form.norm_multiplier.high) < math.inf:
        return _Block(left_slope=lam, right_slope=lam)  # neither is constrained: this is a penalty
    least = most = form.radius
    if most == math.inf:  # the form is a budget
        proof = certify(program, candidate)
        least, most = proof.lower, proof.upper
    if not least > 0:
        raise UnprovenError("no margin in the dual, which does not prove a norm above 0")
    zeros = np.zeros(len(listed.function))
    penalty = 2 * listed.function.value_bound(zeros, zeros) / least
    return _Block(breakpoint=most, right_slope=penalty, term_error=most - least)


def _norm_terms(
    program: Program, a: Vector, p: Vector, lam: float, last_term: _Block
) -> tuple[list[_Block], Vector]:
    """The terms that state the norm, and the values of the variables that they add to θ.

    Here a_i = G_ii/2, and p holds the candidate's weights. A side with fixed weights adds Σ p_i·a_i
    to the norm. A side whose weights can move adds the largest such sum, which by duality is the
    least t + Σ cap_i·s_i with a_i ≤ t + s_i and s_i ≥ 0. So it gets a level t, an excess s_i for
    each cap, and a term for each of those constraints.
    """
    norm = program.norm
    # No multiplier of those constraints exceeds that of the norm. This sum is twice a bound on it.
    penalty = last_term.left_slope + last_term.right_slope
    constraint = _Block(breakpoint=0.0, right_slope=penalty)
    half_diagonal = sp.eye_array(norm.size**2, format="csr")[:: norm.size + 1] / 2
    # `costs` holds the coefficient in the norm of each entry of θ so far. The effects have none.
    blocks, variables, costs = [], [], [0.0] * program.design.size
    fixed_weights = np.zeros(norm.size)
    for side, rows in zip(norm.sides, norm.slices, strict=True):
        if side.fixed:
            fixed_weights[rows] = side.centre
            continue
        count, capped = len(side.centre), np.flatnonzero(side.high < side.total)
        # These rows pick t, and then each s_i, out of θ.
        added = 1 + len(capped)
        picks = sp.eye_array(added, len(costs) + added, k=len(costs), format="csr")
        ceilings = sp.hstack([np.ones((count, 1)), sp.eye_array(count, format="csc")[:, capped]])
        room = side.high - p[rows]
        # The constraints are a_i − t − s_i ≤ 0, with the multiplier lam·p_i, and then −s_i ≤ 0,
        # with lam·(cap_i − p_i). Row i of `ceilings` forms t + s_i.
        blocks += [
            constraint._replace(
                maps=half_diagonal[rows], design=-ceilings @ picks, z=lam * p[rows]
            ),
            constraint._replace(design=-picks[1:], z=lam * room[capped]),
        ]
        # Where a weight is strictly between 0 and its cap, a_i = t. The furthest from both gives t.
        level = a[rows][np.minimum(p[rows], room).argmax()]
        variables += [level, *np.maximum(a[rows][capped] - level, 0)]
        costs += [side.total, *side.high[capped]]

    # Caps whose sum is a rounding above 1 count as fixed weights that are known to their leeway.
    # That is sound because all optima share one choice of weights, and are optima with it alone.
    leeway = max(side.leeway for side in norm.sides)
    if not leeway <= _MOST_MAP_ERROR:
        raise UnprovenError("the caps leave a tiny weight free; lower them until they sum to 1")
    last_term = last_term._replace(
        maps=sp.csr_array([fixed_weights]) @ half_diagonal,
        design=sp.csr_array([costs]),
        z=[lam],
        map_error=leeway,
    )
    return [*blocks, last_term], np.array(variables)


def _in_units(
    program: Program, blocks: list[_Block], w: Matrix, theta: Vector, lam: float
) -> tuple[Lifted, LiftedPoint]:
    """The blocks as one program, and (W, θ, z) as a point of it, both in the units of `_units`."""
    terms = _stacked(blocks, len(w) ** 2, len(theta))
    units = _units(program, terms, w, lam)
    # A coefficient is multiplied by the unit of its variable, and divided by that of its term.
    per_x_unit = sp.diags_array(1 / units.x)
    maps = per_x_unit @ (terms.maps @ sp.diags_array(_g_unit(units.w)))
    design = per_x_unit @ (terms.design @ sp.diags_array(units.theta))

    # Infinity means that a term has no breakpoint, so one that overflows is brought back in range.
    # It is then still too far away to change the term near the candidate.
    has_breakpoint = np.isfinite(terms.breakpoint) & (terms.left_slope < terms.right_slope)
    position = np.where(has_breakpoint, np.nan_to_num(terms.breakpoint / units.x), math.inf)

    basic, null_space = _basic_columns(program, terms.design)
    lifted = Lifted(
        maps=sp.csr_array(maps),
        map_error=terms.map_error,
        design=sp.csr_array(design),
        effect_count=program.design.size,
        basic=basic,
        null_space=null_space,
        row_count=program.shape[0],
        function=program.function,
        breakpoint=position,
        left_slope=terms.left_slope / units.z,
        right_slope=terms.right_slope / units.z,
        inactive_bound=terms.inactive_bound / units.x,
        term_error=terms.term_error / units.x,
        group=terms.group,
        units=units,
    )
    return lifted, LiftedPoint(w / units.w[:, None], theta / units.theta, terms.z / units.z)


def _units(program: Program, terms: _Block, w: Matrix, lam: float) -> Units:
    """Units in which W, S, each A_t and each column of C have a size of about 1.

    Any units give a sound proof. But the theorem adds up steps and residuals of different kinds,
    so it is tight only if they are on one scale. Each unit below is chosen given those before it.
    """
    p, largest_value = program.norm.centre, np.abs(program.function.targets).max()

    # W. Row i is measured in length/√p_i, where `length` is that of the longest column of √p·W. So
    # that column gets a length of 1, and the norm becomes length²·tr(G)/2 whatever the weights.
    row_unit = 1 / _unit(np.sqrt(p))
    length = np.hypot.reduce(w / row_unit[:, None]).max(initial=0.0)
    length = length or np.sqrt(largest_value * p.max())  # if W = 0, the data give the scale
    w_unit = row_unit * _unit(length)
    g_unit = _g_unit(w_unit)
    map_lengths = _row_lengths(terms.maps @ sp.diags_array(g_unit))
    depends_on_g = map_lengths > 0

    # θ. Take the rows of C whose terms depend on G, each relative to the length of its A_t. There
    # each column gets the length `_EFFECT_LENGTH`. One that is 0 there takes the scale of the data.
    relative_design = sp.diags_array(depends_on_g / _unit(map_lengths)) @ terms.design
    column_lengths = _row_lengths(relative_design.T)
    theta_unit = _unit(np.where(column_lengths > 0, _EFFECT_LENGTH / column_lengths, largest_value))

    # x. Each A_t gets a length of 1. In a term of θ alone, the row of C does.
    design_lengths = _row_lengths(terms.design @ sp.diags_array(theta_unit))
    x_unit = _unit(np.where(depends_on_g, map_lengths, design_lengths))

    # z. Every product x_t·z_t is in the unit of the objective, which is lam·length²/2. Then
    # lam·‖X‖ becomes tr(G), which gives S a diagonal of about 1.
    objective_unit = _unit(lam * length**2 / 2)
    z_unit = _power_of_two(objective_unit / x_unit)

    # Scaling by a power of two is exact but for underflow, which `RESIDUAL_FLOOR` must cover.
    if not UNDERFLOW * max(g_unit.max(), 1) < RESIDUAL_FLOOR * x_unit.min():
        raise UnprovenError("the problem is out of the range of double precision")
    return Units(x_unit, z_unit, w_unit, theta_unit)


def _g_unit(w_unit: Vector) -> Vector:
    """The unit of each entry of G = WWᵀ, flattened, which is checked to be in range."""
    return np.ravel(_power_of_two(np.outer(w_unit, w_unit)))


def _basic_columns(program: Program, design: sp.csr_array) -> tuple[Indices, Matrix]:
    """Columns of the lifted C that span the rest, on the terms that count; and its null vectors."""
    counted = np.ones(design.shape[0], bool)  # the norm's terms all count
    counted[: len(program.function)] = program.counted
    # A covariate may be a combination of the others with coefficients that are not whole numbers.
    # `spanning_columns` could not prove that, but the program's own design has.
    redundant = program.design.covariates.redundant
    first_covariate = sum(program.design.blocks[:-1])
    return spanning_columns(design[counted], redundant[redundant >= first_covariate])


def _stacked(blocks: list[_Block], *widths: int) -> _Block:
    """All the terms as one block, whose `maps` and `design` have these widths.

    Those two matrices are the first two fields of a block, and all the others are vectors.
    """
    matrices = (
        sp.vstack([_padded(block[k], len(block.z), width) for block in blocks], "csr")
        for k, width in enumerate(widths)
    )
    vectors = (
        np.concatenate([np.broadcast_to(block[k], len(block.z)) for block in blocks])
        for k in range(2, len(_Block._fields))
    )
    return _Block(*matrices, *vectors)


def _padded(part: Any, height: int, width: int) -> sp.csr_array:
    """A sparse matrix, or None, filled out with zeros."""
    padded = sp.csr_array((height, 0) if part is None else part, dtype=float, copy=True)
    padded.resize(height, width)
    return padded


def _row_lengths(rows: Any) -> Vector:
    """The length of each row of a sparse matrix, with no square that could overflow."""
    cells, lengths = rows.tocoo(), np.zeros(rows.shape[0])
    np.hypot.at(lengths, cells.row, cells.data)
    return lengths


def _unit(sizes: Any) -> Any:
    """The power of two that is nearest to each size, and 1 for a size of 0."""
    return _power_of_two(np.where(sizes == 0, 1, sizes))


def _power_of_two(sizes: Any) -> Any:
    """The power of two that is nearest to each size, which must be positive and well in range."""
    exponents = np.rint(np.log2(sizes))
    if not (np.abs(exponents) < _MOST_EXPONENT).all():
        raise UnprovenError("the candidate is out of the range of double precision")
    return np.ldexp(1.0, exponents.astype(int))
