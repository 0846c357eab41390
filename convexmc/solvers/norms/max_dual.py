"""The dual of the max norm or local max norm, between proven bounds and with no SDP.

‖Z‖* is the largest Σ Z_ij·⟨u_i, v_j⟩ over factors of size 1: for the max norm, over unit vectors.
Given U, let b_j be the lengths of the rows of ZᵀU, and q the weights that are as nearly in
proportion to b as the caps allow. The best v_j is then in proportion to row j over q_j, which gives
a lower bound. With p found likewise from ZV, the spectral norm of diag(p)^−½ Z diag(q)^−½ is an
upper bound, as it is for any weights in the sets. At the best U the two meet.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.errors import unproven
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import normalized
from convexmc.program.weights import Sides, Weights, under_caps
from convexmc.proof.norms import dual_max_norm_bounds

_FIRST_RANK = 12  # enough for most matrices with a side of a few hundred
_PROBE, _STRIDE = 1e-5, 0.5  # in radians: the step that measures curvature, and the longest step
_SHORTEST = 1e-4  # the least share of _PROBE that rounding leaves a use for
_STEPS = 500  # steps of ascent between tries of the proof, at most
_MAX_ROUNDS = 60  # tries of the proof; 2 to 5 are usual
_FIRST_TARGET = 1e-3  # a gradient small enough to show whether the rank will do
_LAST_TARGET = 1e-13  # a gradient that is little more than rounding
_SADDLE = 100  # a gap this many times the gradient's size shows that the rank is too low
_DENSE = 4  # up to this many cells for each entry, dense products are the faster
_TINY = 1e-150  # a length that is as good as 0, yet safe to square and to divide by


def dual_norm(matrix: Any, sides: Sides, tol: float) -> float:
    """An upper bound on ‖Z‖*, proven to be within a relative `tol` of it, or a ValueError."""
    if matrix.shape[0] > matrix.shape[1]:
        matrix, sides = matrix.T, (sides[1], sides[0])
    cells = sp.coo_array(sp.csr_array(matrix))
    cells.eliminate_zeros()
    if cells.nnz == 0:
        return 0.0
    (used_rows, rows), (used_cols, cols) = (np.unique(k, return_inverse=True) for k in cells.coords)
    caps = sides[0].high[used_rows], sides[1].high[used_cols]
    if not (caps[0].all() and caps[1].all()):
        return math.inf
    row_set, col_set = sides = under_caps(caps[0]), under_caps(caps[1])
    n, m = shape = len(used_rows), len(used_cols)
    entries, unit = normalized(cells.data)
    z = sparse = sp.csr_array((entries, (rows, cols)), shape=shape)
    if n * m <= _DENSE * (len(entries) + 10_000):
        z = z.toarray()

    rng = np.random.default_rng(0)
    u = _sized(rng.standard_normal((n, min(_FIRST_RANK, n + 1))), row_set, row_set.centre)
    target = max(tol / 8, _FIRST_TARGET)
    for _ in range(_MAX_ROUNDS):
        u, gradient = _ascend(z, u, sides, max(target, _LAST_TARGET))
        v, q = _best(z.T @ u, col_set)
        p = _best(z @ v, row_set)[1]
        # A floor under the weights keeps rows too small to matter from spoiling the bound.
        weights = p + tol / 8 * row_set.centre, q + tol / 8 * col_set.centre
        # The directions that U is not giving up are the scaled matrix's leading singular vectors.
        squares, rotation = np.linalg.eigh((u.T * row_set.centre) @ u)
        live = rotation[:, squares > gradient * squares[-1]]
        accuracy = max(tol / 4, gradient)
        lower, upper = dual_max_norm_bounds(sparse, (u, v), sides, weights, u @ live, accuracy)
        gap, rank = 1 - lower / upper, live.shape[1]
        if gap <= tol:
            return upper * unit
        if target < _LAST_TARGET:
            break
        # A saddle has too few columns, or under caps has let a part of Z fade that should grow.
        full, faded = rank == u.shape[1], gap > _SADDLE * math.sqrt(gradient)
        if gap > _SADDLE * gradient and (full or faded) and rank <= n:
            new = rng.standard_normal((n, min(rank, n + 1 - rank)))
            u = _sized(np.hstack([u @ live, new * math.sqrt(gap / new.shape[1])]), row_set, p)
            target = min(target, gap / _SADDLE)
        else:  # the gap is in proportion to the gradient
            target = gradient * max(tol / gap / 4, 1 / _SADDLE)
    raise unproven("the dual norm", lower * unit, upper * unit, tol)


def _ascend(z: Any, u: Matrix, sides: Sides, target: float) -> tuple[Matrix, float]:
    """Raise the lower bound until its relative gradient is below `target`. Return U and that."""
    transposed, (row_set, col_set) = z.T, sides

    def slope(rows: Matrix) -> tuple[Matrix, Vector]:
        """The way to the best U for the best V, and weights p. The gradient is their product."""
        best, p = _best(z @ _best(transposed @ rows, col_set)[0], row_set)
        return best - rows, p

    # Polak and Ribière's conjugate gradients, with a secant step. They use slopes alone, because
    # rounding hides the rise in the value long before the bounds meet.
    direction, before, square = 0 * u, 0 * u, 1.0
    for _ in range(_STEPS):
        scaled, p = slope(u)
        gradient = p[:, None] * scaled
        share = max(np.vdot(gradient - before, scaled) / square, 0.0)
        before, square = gradient, float(np.vdot(gradient, scaled))
        if (size := math.sqrt(square)) <= target:
            break
        direction = scaled + share * direction
        way = direction / math.sqrt(p @ np.vecdot(direction, direction))
        # Rows below their caps can be far shorter than the rest, and the probe must be short too.
        shortest = math.sqrt(row_set.level(p, np.vecdot(u, u)))
        probe = _PROBE * max(shortest, _SHORTEST)
        ahead, weights = slope(u + probe * way)
        rise = np.vdot(gradient, way)
        bend = (rise - weights @ np.vecdot(ahead, way)) / probe
        u = _sized(u + rise / max(bend, abs(rise) / _STRIDE) * way, row_set, p)
    return u, size


def _best(pull: Matrix, side: Weights) -> tuple[Matrix, Vector]:
    """The factor of size 1 that has the largest inner product with `pull`, and its weights."""
    lengths = np.maximum(row_lengths(pull), _TINY)
    p = side.feasible(lengths)
    return pull / (p * math.sqrt(lengths @ (lengths / p)))[:, None], p


def _sized(factor: Matrix, side: Weights, p: Vector) -> Matrix:
    """The factor with its rows scaled so that its size is 1, and is attained by the weights p."""
    squares = np.maximum(np.vecdot(factor, factor), _TINY**2)
    return factor * np.sqrt(side.levelled(p, squares, 1.0) / squares)[:, None]
