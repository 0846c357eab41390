"""Proven bounds on the norm of one given matrix, and on its dual norm.

Any weights in the sets give a lower bound on the norm, and any factorisation gives an upper bound.
For the dual norm it is the other way round. `convexmc.solvers.norms` finds the best of each.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.linalg.lanczos import gram_enclosures
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import Interval, normalized
from convexmc.program.weights import Sides

_SMALL_SIDE = 64  # up to here, a dense Gram matrix is as quick as Lanczos, and needs no guide
_LAPACK_SIDE = 3200  # up to here, a dense Gram matrix settles a cluster too tight for Lanczos


def trace_norm_bounds(p: Vector, q: Vector, left: Matrix, right: Matrix) -> Interval:
    """Bound the trace norm of ABᵀ, where A = diag(p)^½·left and B = diag(q)^½·right.

    With LAPACK's backward error γ, Householder QR is exact for columns that are each off by γ of
    their length, which moves the norm by 2γ·Σ|A_k|·|B_k|. The SVD is exact for a matrix that is off
    by γ of its Frobenius norm, and √k carries that over to the trace norm.
    """
    (left, left_unit), (right, right_unit) = normalized(left), normalized(right)
    a, b = (
        np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * factor, mode="r"))
        for weights, factor in ((p, left), (q, right))
    )
    values = np.linalg.svd(a @ b.T, compute_uv=False)
    gamma = 2 * (max(len(p), len(q)) + left.shape[1] + 8) * EPS
    terms = np.hypot.reduce(a, initial=0) @ np.hypot.reduce(b, initial=0)
    error = gamma * float(3 * terms + math.sqrt(len(values)) * math.hypot(*values)) + UNDERFLOW
    total, unit = float(values.sum()), left_unit * right_unit
    return Interval(unit * max(total - error, 0.0), unit * (total + error))


def spectral_norm(tall: Any, guide: Matrix, tol: float) -> Interval:
    """Bounds on the largest singular value of a sparse matrix with entries of at most about 1.

    The upper one is within `tol` of the best that the guide allows, if Lanczos or LAPACK can tell.
    """
    if (side := tall.shape[1]) > _SMALL_SIDE:
        for found in gram_enclosures(tall, guide):
            if settled := found.upper <= found.limit * (1 + tol):
                break
        if settled or side > _LAPACK_SIDE:
            return Interval(math.sqrt(found.lower), math.sqrt(found.upper))
    top = math.sqrt(np.linalg.eigvalsh((tall.T @ tall).toarray())[-1])
    return Interval(top, top).widened(sum(tall.shape) * EPS)


def least_tol(n: int, m: int, rank: int) -> float:
    """The least relative gap that the allowances for rounding are sure to leave room for."""
    return 64 * (max(n, m) + rank + 8) * EPS * math.sqrt(min(n, m))


def factorisation_bound(left: Matrix, right: Matrix, sides: Sides, rest: float) -> float:
    """At least the max norm of left @ right.T plus a matrix whose norm is at most `rest`."""
    size = math.prod(
        side.root_mean_square(row_lengths(own))
        for side, own in zip(sides, (left, right), strict=True)
    )
    return (size + rest) * (1 + (len(left) + len(right) + left.shape[1] + 16) * EPS)


def dual_max_norm_bounds(
    matrix: Any,
    factors: tuple[Matrix, Matrix],
    sides: Sides,
    weights: tuple[Vector, Vector],
    guide: Matrix,
    tol: float,
) -> Interval:
    """Bounds on the dual max norm of a sparse Z with no more rows than columns.

    The lower one is ⟨Z, UVᵀ⟩ over the size of the `factors` U and V. The upper one is the spectral
    norm of Z under any `weights`, to within `tol`, whose leading left vectors the `guide` spans.
    """
    (u, v), cells = factors, matrix.tocoo()
    rounding = (sum(matrix.shape) + u.shape[1]) * EPS
    lower = float(np.vecdot(matrix.T @ u, v).sum()) / factorisation_bound(u, v, sides, 0.0)
    a, b = (np.sqrt(side.feasible(own)) for side, own in zip(sides, weights, strict=True))
    scaled, unit = normalized(cells.data / (a[cells.row] * b[cells.col]))
    tall = sp.csr_array((scaled, (cells.col, cells.row)), shape=matrix.shape[::-1])
    upper = spectral_norm(tall, a[:, None] * guide, tol).upper * unit
    return Interval(lower, upper).widened(rounding)


def residual_bound(x: tuple[Matrix, Matrix], sides: Sides) -> float:
    """At least the max norm of the product of the factors x, from X = X·I or X = I·X.

    An entry of a product is off by k·ε of its terms' sizes. Householder QR, which keeps the lengths
    of the rows of that product, is exact for columns that are each off by γ of their length.
    """
    (tall, own), (short, other) = sorted(zip(x, sides, strict=True), key=lambda pair: -len(pair[0]))
    gamma = (len(short) + short.shape[1] + 8) * EPS
    if short.shape[1] >= len(short):
        errors = gamma * row_lengths(np.abs(tall) @ np.abs(short).T)
    else:
        errors = 2 * gamma * (np.abs(tall) @ row_lengths(short.T))
        short = np.asarray(np.linalg.qr(short, mode="r"))
    lengths = row_lengths(tall @ short.T) + errors
    return own.root_mean_square(lengths) * math.sqrt(other.total) * (1 + gamma)
