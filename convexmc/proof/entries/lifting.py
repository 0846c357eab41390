"""Any program as a `Lifted` one, in units in which a given candidate has size 1.

The terms are, in order: a bound for each cell that has one, the program's own terms, and those that
state the norm. The last of all takes the value of the norm, which for fixed weights p is
Σ p_i·G_ii/2.

A constraint is a term whose slope beyond its breakpoint is infinite. Every unit is a power of two,
so scaling rounds nothing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.program.operators import Entries
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint, Units
from convexmc.proof.entries.verified import UnprovenError, coefficients, require_size

# Columns of C get this length, so that the least singular value is that of X's part and not theirs.
_EFFECT_LENGTH = 4.0
_THIN = 1e-8  # a box that is narrower than this, in the units of x, is stated as an equality
_MOST_MAP_ERROR = 1e-9  # `verified.SAFETY` covers such a change in a bound on a norm
_MOST_EXPONENT = 900  # of a unit, which leaves its multiples room before they overflow at 2^1024


class _Block(NamedTuple):
    """Some terms, with the candidate's z. The other fields are those of `Lifted`, and broadcast.

    The two matrices of maps still have a column for every cell of G.
    """

    maps: Any = None
    map_errors: Any = None
    design: Any = None
    z: Any = None
    breakpoint: Any = math.inf
    left_slope: Any = 0.0
    right_slope: Any = 0.0
    far_end: Any = math.inf
    term_error: Any = 0.0
    group: Any = -1


@np.errstate(all="ignore")  # overflow and NaN fail the checks
def lift(program: Program, proof: Certificate) -> tuple[Lifted, LiftedPoint]:
    """A lifted program that has every optimum of `program`, and the candidate as a point of it."""
    norm, candidate = program.norm, proof.candidate
    if not program.separable:
        raise UnprovenError("entries are proven only for a separable loss")
    if name := program.function.unverified:
        raise UnprovenError(f"the {name} loss has no proven second derivative")
    if not norm.high.all():
        raise UnprovenError("the norm gives a row or a column no weight, so nothing holds it")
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
    if obstacle := listed.design.covariates.obstacle:
        raise UnprovenError(str(obstacle))
    z = np.append(program.multipliers_of(candidate, cells), candidate.dual)
    x = listed.operator.apply(candidate.left, candidate.right)
    # A form that sets no lam has a multiplier in its place. At an optimum, ⟨z, x⟩ + lam·‖X‖ = 0.
    lam = program.form.lam or float(-z @ x / (p @ half_diagonal))
    if not lam > 0:
        raise UnprovenError("no margin in the dual: the constraint has no positive multiplier")

    # The last term is lam times the norm, or a limit on it. A budget becomes the ball whose radius
    # is the optimal norm, which the certificate encloses. Either way, (2) gives the ceiling.
    form, ceiling = program.form.with_loss_in_objective(proof.upper)
    if form.lam:
        last_term, ceiling = _Block(left_slope=lam, right_slope=lam), ceiling * (lam / form.lam)
    else:
        doubt = 0.0 if form is program.form else proof.upper - proof.lower
        last_term = _Block(breakpoint=form.radius, right_slope=math.inf, term_error=doubt)
    if not math.isfinite(last_term.term_error):
        raise UnprovenError("no answer is proven to meet the budget")

    own_terms = _own_terms(listed, listed.design.added(x, theta), z)
    norm_terms, levels = _norm_terms(program, half_diagonal, p, lam, last_term)
    return _in_units(listed, [own_terms, *norm_terms], w, np.append(theta, levels), lam, ceiling)


def _own_terms(program: Program, x: Vector, z: Vector) -> _Block:
    """The program's terms near the entries x, with each A_t as a symmetric matrix like G."""
    function, operator, norm = program.function, program.operator, program.norm

    def on_g(on_x: sp.csr_array) -> sp.csr_array:
        """The coefficient of a cell of X is split between its places (i, j) and (j, i) in G."""
        stored = on_x.tocoo()
        i, j = np.divmod(stored.col.astype(np.int64), norm.shape[1])
        j += norm.slices[-1].start
        places = np.tile(stored.row, 2), np.append(i * norm.size + j, j * norm.size + i)
        return sp.csr_array((np.tile(stored.data / 2, 2), places), (len(function), norm.size**2))

    maps, map_errors = map(on_g, coefficients(operator))
    if not norm.rectangular:  # two coefficients then share each place, and their sum is rounded
        map_errors += EPS * abs(maps)
    position, (left, right), far_end = function.breakpoints(x)
    depends_on_matrix = np.arange(len(function)) < len(operator)
    return _Block(
        maps,
        map_errors,
        program.design.matrix,
        program.design.completed(z),
        position,
        left,
        right,
        far_end,
        term_error=function.rounding,
        group=np.where(depends_on_matrix, program.groups.number, -1),
    )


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
    constraint = _Block(breakpoint=0.0, right_slope=math.inf)
    # `costs` holds the coefficient in the norm of each entry of θ so far. The effects have none.
    blocks, variables, costs = [], [], [0.0] * program.design.size
    fixed_weights = np.zeros(norm.size)
    for side, rows in zip(norm.sides, norm.slices, strict=True):
        if side.fixed:
            fixed_weights[rows] = side.centre
            continue
        # The copies of a row have one weight, so their a are added up.
        count = len(side.centre) // side.copies
        sums = sp.hstack([sp.eye_array(count)] * side.copies, "csr")
        own_a, own_p, caps, total = (
            sums @ a[rows],
            p[rows][:count],
            side.high[:count],
            side.total / side.copies,
        )
        capped = np.flatnonzero(caps < total)
        # These rows pick t, and then each s_i, out of θ.
        added = 1 + len(capped)
        picks = sp.eye_array(added, len(costs) + added, k=len(costs), format="csr")
        ceilings = sp.hstack([np.ones((count, 1)), sp.eye_array(count, format="csc")[:, capped]])
        room = caps - own_p
        # The constraints are a_i − t − s_i ≤ 0, with the multiplier lam·p_i, and then −s_i ≤ 0,
        # with lam·(cap_i − p_i). Row i of `ceilings` forms t + s_i.
        blocks += [
            constraint._replace(
                maps=_on_diagonal(sums, rows.start, norm.size),
                design=-ceilings @ picks,
                z=lam * own_p,
            ),
            constraint._replace(design=-picks[1:], z=lam * room[capped]),
        ]
        # Where a weight is strictly between 0 and its cap, a_i = t. The furthest from both gives t.
        level = own_a[np.minimum(own_p, room).argmax()]
        variables += [level, *np.maximum(own_a[capped] - level, 0)]
        costs += [total, *caps[capped]]

    # Caps whose sum is a rounding above 1 count as fixed weights that are known to their leeway.
    # That is sound because all optima share one choice of weights, and are optima with it alone.
    leeway = max(side.leeway for side in norm.sides)
    if not leeway <= _MOST_MAP_ERROR:
        raise UnprovenError("the caps leave a tiny weight free; lower them until they sum to 1")
    maps = _on_diagonal(sp.csr_array([fixed_weights]), 0, norm.size)
    last_term = last_term._replace(
        maps=maps, map_errors=leeway * maps, design=sp.csr_array([costs]), z=[lam]
    )
    return [*blocks, last_term], np.array(variables)


def _on_diagonal(rows: sp.csr_array, first: int, size: int) -> sp.csr_array:
    """The maps that multiply these rows with a = diag(G)/2, from its entry `first` on."""
    cells = (first + rows.indices.astype(np.int64)) * (size + 1)
    return sp.csr_array((rows.data / 2, cells, rows.indptr), (rows.shape[0], size**2))


def _in_units(
    program: Program, blocks: list[_Block], w: Matrix, theta: Vector, lam: float, ceiling: float
) -> tuple[Lifted, LiftedPoint]:
    """The blocks as one program, and (W, θ, z) as a point of it, both in the units of `_units`."""
    terms = _stacked(blocks, len(w) ** 2, len(w) ** 2, len(theta))
    flat = np.union1d(terms.maps.indices, terms.map_errors.indices)
    cells = Entries(*np.divmod(flat, len(w)), (len(w), len(w)))
    maps, map_errors = (
        sp.csr_array(
            (own.data, np.searchsorted(flat, own.indices), own.indptr), (len(terms.z), len(flat))
        )
        for own in terms[:2]
    )
    units = _units(program, cells, maps, terms.design, w, lam)
    # A coefficient is multiplied by the unit of its variable, and divided by that of its term.
    per_x_unit, g_unit = sp.diags_array(1 / units.x), sp.diags_array(_g_unit(cells, units.w))
    design = per_x_unit @ (terms.design @ sp.diags_array(units.theta))

    # Infinity means that a term has no breakpoint, so one that overflows is brought back in range.
    # It is then still too far away to change the term near the candidate.
    has_breakpoint = np.isfinite(terms.breakpoint) & (terms.left_slope < terms.right_slope)
    position = np.where(has_breakpoint, np.nan_to_num(terms.breakpoint / units.x), math.inf)
    # An optimum stays one if a thin box is replaced by the equality that it meets there.
    across = terms.far_end / units.x - position
    thin = abs(across) < _THIN
    across = np.where(thin, across, 0.0)

    # No other column can stand in for one that has a term to itself, as the norm's variables do.
    effects = program.design
    basic = np.union1d(effects.independent, [*effects.held, *range(effects.size, len(theta))])
    lifted = Lifted(
        program,
        cells,
        maps=sp.csr_array(per_x_unit @ (maps @ g_unit)),
        map_errors=sp.csr_array(per_x_unit @ (map_errors @ g_unit)),
        design=sp.csr_array(design),
        basic=basic.astype(int),
        breakpoint=position + across / 2,
        left_slope=np.where(thin, -math.inf, terms.left_slope / units.z),
        right_slope=np.where(thin, math.inf, terms.right_slope / units.z),
        far_end=np.where(thin, math.inf, terms.far_end / units.x),
        term_error=terms.term_error / units.x + abs(across),
        has_thin_box=bool(thin.any()),
        group=terms.group,
        ceiling=ceiling / (units.x[0] * units.z[0]),
        units=units,
    )
    return lifted, LiftedPoint(w / units.w[:, None], theta / units.theta, terms.z / units.z)


def _units(
    program: Program,
    cells: Entries,
    maps: sp.csr_array,
    design: sp.csr_array,
    w: Matrix,
    lam: float,
) -> Units:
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
    g_unit = _g_unit(cells, w_unit)
    map_lengths = _row_lengths(maps @ sp.diags_array(g_unit))
    depends_on_g = map_lengths > 0

    # θ. Take the rows of C whose terms depend on G, each relative to the length of its A_t. There
    # each column gets the length `_EFFECT_LENGTH`. One that is 0 there takes the scale of the data.
    relative_design = sp.diags_array(depends_on_g / _unit(map_lengths)) @ design
    column_lengths = _row_lengths(relative_design.T)
    theta_unit = _unit(np.where(column_lengths > 0, _EFFECT_LENGTH / column_lengths, largest_value))

    # x. Each A_t gets a length of 1. In a term of θ alone, the row of C does.
    design_lengths = _row_lengths(design @ sp.diags_array(theta_unit))
    x_unit = _unit(np.where(depends_on_g, map_lengths, design_lengths))

    # z. Every product x_t·z_t is in the unit of the objective, which is lam·length²/2. Then
    # lam·‖X‖ becomes tr(G), which gives S a diagonal of about 1.
    objective_unit = _unit(lam * length**2 / 2)
    z_unit = _power_of_two(objective_unit / x_unit)

    # Scaling by a power of two is exact but for underflow, which `RESIDUAL_FLOOR` must cover.
    if not UNDERFLOW * max(g_unit.max(), 1) < RESIDUAL_FLOOR * x_unit.min():
        raise UnprovenError("the problem is out of the range of double precision")
    return Units(x_unit, z_unit, w_unit, theta_unit)


def _g_unit(cells: Entries, w_unit: Vector) -> Vector:
    """The unit of each of these cells of G = WWᵀ, which is checked to be in range."""
    return np.asarray(_power_of_two(w_unit[cells.rows] * w_unit[cells.cols]))


def _stacked(blocks: list[_Block], *widths: int) -> _Block:
    """All the terms as one block, whose matrices have these widths.

    The matrices are the first fields of a block, and all the others are vectors.
    """
    matrices = (
        sp.vstack([_padded(block[k], len(block.z), width) for block in blocks], "csr")
        for k, width in enumerate(widths)
    )
    vectors = (
        np.concatenate([np.broadcast_to(block[k], len(block.z)) for block in blocks])
        for k in range(len(widths), len(_Block._fields))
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
