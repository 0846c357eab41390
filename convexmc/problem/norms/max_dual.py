"""The dual of the max norm, between proven bounds and with no SDP.

‖Z‖* is the largest Σ Z_ij·⟨u_i, v_j⟩ over unit vectors. Given U, the best v_j points along row j of
ZᵀU, so the sum of those rows' lengths b_j is a lower bound. With a_i the lengths of the rows of ZV,
√(Σa·Σb) times the spectral norm of diag(a)^−½ Z diag(b)^−½ is an upper bound, as it is for any
positive weights. At the best U the two meet.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.norms.base import unproven
from convexmc.problem.norms.trace_norm import spectral_norm
from convexmc.problem.rounding import normalized

_FIRST_RANK = 12  # enough for most matrices with a side of a few hundred
_PROBE, _STRIDE = 1e-5, 0.5  # in radians: the step that measures curvature, and the longest step
_STEPS = 500  # steps of ascent between tries of the proof, at most
_MAX_ROUNDS = 60  # tries of the proof; 2 to 5 are usual
_FIRST_TARGET = 1e-3  # a gradient small enough to show whether the rank will do
_LAST_TARGET = 1e-13  # a gradient that is little more than rounding
_SADDLE = 100  # a gap this many times the gradient's size shows that the rank is too low
_DENSE = 4  # up to this many cells for each entry, dense products are the faster
_TINY = 1e-150  # a length that is as good as 0, yet safe to square and to divide by


def dual_norm(matrix: Any, tol: float) -> float:
    """An upper bound on ‖Z‖*, proven to be within a relative `tol` of it, or a ValueError."""
    cells = sp.coo_array(sp.csr_array(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T))
    cells.eliminate_zeros()
    if cells.nnz == 0:
        return 0.0
    rows, cols = (np.unique(lines, return_inverse=True)[1] for lines in cells.coords)
    n, m = shape = int(rows.max()) + 1, int(cols.max()) + 1
    entries, unit = normalized(cells.data)
    z = sp.csr_array((entries, (rows, cols)), shape=shape)
    if n * m <= _DENSE * (len(entries) + 10_000):
        z = z.toarray()

    rng = np.random.default_rng(0)
    u = _directions(rng.standard_normal((n, min(_FIRST_RANK, n + 1))))[0]
    target = max(tol / 8, _FIRST_TARGET)
    for _ in range(_MAX_ROUNDS):
        u, gradient = _ascend(z, u, max(target, _LAST_TARGET))
        v, b = _directions(z.T @ u)
        a, rounding = row_lengths(z @ v), (n + m) * EPS
        lower = float(b.sum()) * (1 - rounding)
        # A floor under the weights keeps rows too small to matter from spoiling the bound.
        a, b = a / a.sum() + tol / (8 * n), b / b.sum() + tol / (8 * m)
        a, b = np.sqrt(a / a.sum()), np.sqrt(b / b.sum())
        # The directions that U is not giving up are the scaled matrix's leading singular vectors.
        squares, rotation = np.linalg.eigh(u.T @ u)
        live = rotation[:, squares > gradient * squares[-1]]
        scaled, size = normalized(entries / (a[rows] * b[cols]))
        tall, guide = sp.csr_array((scaled, (cols, rows)), shape=(m, n)), a[:, None] * u @ live
        upper = spectral_norm(tall, guide, max(tol / 4, gradient)).upper * size * (1 + rounding)
        gap, rank = 1 - lower / upper, live.shape[1]
        if gap <= tol:
            return upper * unit
        if target < _LAST_TARGET:
            break
        if gap > _SADDLE * gradient and rank == u.shape[1] <= n:
            new = rng.standard_normal((n, min(rank, n + 1 - rank)))
            u = _directions(np.hstack([u, new * math.sqrt(gap / new.shape[1])]))[0]
            target = min(target, gap / _SADDLE)
        else:  # the gap is in proportion to the gradient
            target = gradient * max(tol / gap / 4, 1 / _SADDLE)
    raise unproven("the dual norm", lower * unit, upper * unit, tol)


def _ascend(z: Any, u: Matrix, target: float) -> tuple[Matrix, float]:
    """Raise Σ_j |(ZᵀU)_j| until its relative gradient is below `target`. Return U and that size."""
    transposed = z.T

    def slope(rows: Matrix) -> tuple[Matrix, Vector]:
        """The gradient along the spheres, and the curvature in each row, which is about a_i."""
        pull = z @ _directions(transposed @ rows)[0]
        return pull - np.vecdot(pull, rows)[:, None] * rows, _directions(pull)[1]

    # Polak and Ribière's conjugate gradients, with a secant step. They use slopes alone, because
    # rounding hides the rise in the value long before the bounds meet.
    direction, before, square = 0 * u, 0 * u, 1.0
    for _ in range(_STEPS):
        gradient, a = slope(u)
        scaled = gradient / a[:, None]
        share = max(np.vdot(gradient - before, scaled) / square, 0.0)
        before, square = gradient, float(np.vdot(gradient, scaled))
        if (size := math.sqrt(square / a.sum())) <= target:
            break
        direction = scaled + share * (direction - np.vecdot(direction, u)[:, None] * u)
        way = direction / math.sqrt(a @ np.vecdot(direction, direction) / a.sum())
        rise = np.vdot(gradient, way)
        bend = (rise - np.vdot(slope(_directions(u + _PROBE * way)[0])[0], way)) / _PROBE
        u = _directions(u + rise / max(bend, abs(rise) / _STRIDE) * way)[0]
    return u, size


def _directions(matrix: Matrix) -> tuple[Matrix, Vector]:
    """The rows scaled to length 1, and their lengths."""
    lengths = np.maximum(row_lengths(matrix), _TINY)
    return matrix / lengths[:, None], lengths
