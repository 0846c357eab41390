"""The dual of the max norm or local max norm, between proven bounds and with no SDP.

The size of a factor U is the largest √Σ p_i·|u_i|² over the norm's weights p: for the max norm, the
length of its longest row. The dual norm ‖Z‖* is the largest ⟨Z, UVᵀ⟩ over factors of size 1.

Given U, let q be the weights that are as nearly in proportion to the lengths of the rows of ZᵀU as
the caps allow. The best v_j is in proportion to row j of ZᵀU over q_j, and gives a lower bound. Let
p come likewise from ZV. The spectral norm of diag(p)^−½ Z diag(q)^−½ is an upper bound, as it is
for any weights in the sets. This module raises the lower bound by ascent in U, until the two meet.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.errors import unproven
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import Interval, normalized
from convexmc.program.weights import Sides, Weights, under_caps
from convexmc.proof.norms import dual_max_norm_bounds
from convexmc.solvers.tuning import (
    ASCENT_DENSE_CELLS,
    ASCENT_DENSE_RATIO,
    ASCENT_FIRST_RANK,
    ASCENT_FIRST_TARGET,
    ASCENT_LAST_TARGET,
    ASCENT_LONGEST_STEP,
    ASCENT_PROBE,
    ASCENT_ROUNDS,
    ASCENT_SADDLE_RATIO,
    ASCENT_SHORTEST_ROW,
    ASCENT_STEPS,
    ASCENT_TARGET_SHARE,
    SAFE_LENGTH,
    SIDE_ERROR_SHARE,
)


def dual_norm(matrix: Any, sides: Sides, tol: float) -> float:
    """An upper bound on ‖Z‖* that is proven to be within a relative `tol` of it.

    Z is the `matrix`. A ValueError says so if the two bounds cannot be brought that close.
    """
    if matrix.shape[0] > matrix.shape[1]:  # the ascent is in U, which should be the smaller factor
        matrix, sides = matrix.T, (sides[1], sides[0])
    cells = sp.coo_array(sp.csr_array(matrix))  # which sums repeated cells
    cells.eliminate_zeros()
    if cells.nnz == 0:
        return 0.0

    # Rows and columns of zeros are dropped. If any other must have the weight 0, then its row of a
    # factor can grow without limit, and so can ⟨Z, UVᵀ⟩.
    (used_rows, rows), (used_cols, cols) = (np.unique(k, return_inverse=True) for k in cells.coords)
    row_caps, col_caps = sides[0].high[used_rows], sides[1].high[used_cols]
    if not (row_caps.all() and col_caps.all()):
        return math.inf
    entries, unit = normalized(cells.data)
    sparse = sp.csr_array((entries, (rows, cols)))
    lower, upper = _maximise(sparse, (under_caps(row_caps), under_caps(col_caps)), tol)
    if not 1 - lower / upper <= tol:
        raise unproven("the dual norm", lower * unit, upper * unit, tol)
    return upper * unit


def _maximise(sparse: sp.csr_array, sides: Sides, tol: float) -> Interval:
    """The bounds on ‖Z‖*, for Z = `sparse`, after rounds of ascent that each end with a proof.

    A round ascends until the norm of the gradient is below `target`. If the gap is still above
    `tol`, the next round has a lower target, or more columns in U, up to n + 1.
    """
    (n, m), (row_set, col_set) = sparse.shape, sides
    is_dense = n * m <= ASCENT_DENSE_RATIO * sparse.nnz + ASCENT_DENSE_CELLS
    z = sparse.toarray() if is_dense else sparse
    random, negligible = np.random.default_rng(0), SIDE_ERROR_SHARE * tol
    first_rank = min(ASCENT_FIRST_RANK, n + 1)
    u = _of_size_one(random.standard_normal((n, first_rank)), row_set, row_set.centre)
    target = max(negligible, ASCENT_FIRST_TARGET)
    for _ in range(ASCENT_ROUNDS):
        u, gradient_norm = _ascend(z, u, sides, max(target, ASCENT_LAST_TARGET))
        v, q = _best_factor(z.T @ u, col_set)
        _, p = _best_factor(z @ v, row_set)
        # A floor under the weights keeps rows too small to matter from spoiling the bound.
        weights = p + negligible * row_set.centre, q + negligible * col_set.centre
        # The directions of U that are not fading give the scaled matrix's leading singular vectors.
        squares, rotation = np.linalg.eigh((u.T * row_set.centre) @ u)
        leading = u @ rotation[:, squares > gradient_norm * squares[-1]]
        accuracy = max(2 * negligible, gradient_norm)
        bounds = dual_max_norm_bounds(sparse, (u, v), sides, weights, leading, accuracy)
        gap, rank = 1 - bounds.lower / bounds.upper, leading.shape[1]
        if gap <= tol or target < ASCENT_LAST_TARGET:
            break

        # A gap far above the gradient marks a saddle point. Either U has too few columns, or under
        # caps it has let a part of Z fade that should grow. New random columns mend both. If U has
        # columns to spare, only fading is possible, so a stricter test is used: the gradient is
        # below 1, and its square root is larger.
        at_saddle = gap > ASCENT_SADDLE_RATIO * gradient_norm
        uses_all_columns = rank == u.shape[1]
        has_faded = gap > ASCENT_SADDLE_RATIO * math.sqrt(gradient_norm)
        if at_saddle and (uses_all_columns or has_faded) and rank <= n:
            added = min(rank, n + 1 - rank)
            columns = random.standard_normal((n, added)) * math.sqrt(gap / added)
            u = _of_size_one(np.hstack([leading, columns]), row_set, p)
            target = min(target, gap / ASCENT_SADDLE_RATIO)
        else:  # the gap is in proportion to the gradient
            target = gradient_norm * max(ASCENT_TARGET_SHARE * tol / gap, 1 / ASCENT_SADDLE_RATIO)
    return bounds


def _ascend(z: Any, u: Matrix, sides: Sides, target: float) -> tuple[Matrix, float]:
    """Raise the lower bound until its relative gradient has a norm below `target`.

    Returns U and that norm. The method is Polak and Ribière's conjugate gradients, preconditioned
    by the weights, with a secant step. It uses gradients alone, because rounding hides the rise in
    the value long before the bounds meet.
    """
    transposed, (row_set, col_set) = z.T, sides

    def best_response(factor: Matrix) -> tuple[Matrix, Vector]:
        """The move D to the best U for the best V, and its weights p. The gradient is diag(p)·D."""
        v, _ = _best_factor(transposed @ factor, col_set)
        best, p = _best_factor(z @ v, row_set)
        return best - factor, p

    direction, last_gradient, last_square = 0 * u, 0 * u, 1.0
    for _ in range(ASCENT_STEPS):
        move, p = best_response(u)
        gradient = p[:, None] * move
        # Polak and Ribière's coefficient. A "square" is the gradient's preconditioned norm squared.
        beta = max(np.vdot(gradient - last_gradient, move) / last_square, 0.0)
        last_gradient, last_square = gradient, float(np.vdot(gradient, move))
        if (gradient_norm := math.sqrt(last_square)) <= target:
            break
        direction = move + beta * direction
        heading = direction / math.sqrt(p @ np.vecdot(direction, direction))

        # A short probe along the heading measures the curvature. Rows whose weights are below their
        # caps can be far shorter than the rest, and the probe must be short beside those too.
        shortest_row = math.sqrt(row_set.level(p, np.vecdot(u, u)))
        probe = ASCENT_PROBE * max(shortest_row, ASCENT_SHORTEST_ROW)
        move_ahead, p_ahead = best_response(u + probe * heading)
        slope = np.vdot(gradient, heading)
        curvature = (slope - p_ahead @ np.vecdot(move_ahead, heading)) / probe
        # This is Newton's step along the heading, but no longer than ASCENT_LONGEST_STEP.
        length = slope / max(curvature, abs(slope) / ASCENT_LONGEST_STEP)
        u = _of_size_one(u + length * heading, row_set, p)
    return u, gradient_norm


def _best_factor(gradient: Matrix, side: Weights) -> tuple[Matrix, Vector]:
    """The factor of size 1 that has the largest inner product with `gradient`, and its weights."""
    lengths = np.maximum(row_lengths(gradient), SAFE_LENGTH)
    p = side.feasible(lengths)
    size = math.sqrt(lengths @ (lengths / p))  # of the factor diag(p)⁻¹·gradient
    return gradient / (p * size)[:, None], p


def _of_size_one(factor: Matrix, side: Weights, p: Vector) -> Matrix:
    """The factor with its rows scaled so that its size is 1, and is attained by the weights p."""
    squares = np.maximum(np.vecdot(factor, factor), SAFE_LENGTH**2)
    return factor * np.sqrt(side.levelled(p, squares, 1.0) / squares)[:, None]
