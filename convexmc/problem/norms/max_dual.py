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

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.linalg.lbfgs import Lbfgs
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.pattern import Pattern
from convexmc.linalg.spectral import spectral_bound
from convexmc.problem.norms.base import unproven

_FIRST_RANK = 12  # enough for most matrices with a side of a few hundred
_MEMORY = 10  # L-BFGS pairs
_STEPS = 500  # L-BFGS steps between tries of the proof, at most
_MAX_ROUNDS = 60  # tries of the proof; 2 to 5 are usual
_FIRST_TARGET = 1e-3  # a gradient small enough to show whether the rank will do
_LAST_TARGET = 1e-13  # a gradient that is little more than rounding
_SADDLE = 100  # a gap this many times the gradient's size shows that the rank is too low
_TINY = 1e-150  # a length that is as good as 0, yet safe to square and to divide by


def dual_norm(matrix: Any, tol: float) -> float:
    """An upper bound on ‖Z‖*, proven to be within a relative `tol` of it, or a ValueError."""
    cells = sp.coo_array(sp.csr_array(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T))
    cells.eliminate_zeros()
    if cells.nnz == 0:
        return 0.0
    rows, cols = (np.unique(lines, return_inverse=True)[1] for lines in cells.coords)
    n, m = shape = int(rows.max()) + 1, int(cols.max()) + 1
    unit = power_of_two(float(np.abs(cells.data).max()))
    entries = cells.data / unit
    z = Pattern(rows, cols, shape).matrix(entries)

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
        bound = spectral_bound(
            rows,
            cols,
            entries / (a[rows] * b[cols]),
            shape,
            subspace=(a[:, None] * u @ live, b[:, None] * v @ live),
            enough=lower * (1 + tol / 2),
        )
        upper = bound.value * (1 + rounding)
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
    # The curvature in row i is about a_i, so a row of length √a_i makes it about 1.
    lengths = np.sqrt(_directions(z @ _directions(transposed @ u)[0])[1])

    def negated(point: Vector) -> tuple[float, Vector]:
        rows, scale = _directions(point.reshape(u.shape))
        v, b = _directions(transposed @ rows)
        pull = z @ v
        gradient = (np.vecdot(pull, rows)[:, None] * rows - pull) / scale[:, None]
        return -float(b.sum()), gradient.ravel()

    search = Lbfgs(negated, (u * lengths[:, None]).ravel(), _MEMORY)
    for _ in range(_STEPS):
        size = math.sqrt(search.gradient @ search.gradient / -search.value)
        if size <= target or not search.step():
            break
    return _directions(search.point.reshape(u.shape))[0], size


def _directions(matrix: Matrix) -> tuple[Matrix, Vector]:
    """The rows scaled to length 1, and their lengths."""
    lengths = np.maximum(row_lengths(matrix), _TINY)
    return matrix / lengths[:, None], lengths
