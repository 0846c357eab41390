"""Proven bounds on the norm of one given matrix, and on its dual norm.

Any weights in the sets give a lower bound on the norm, and any factorisation gives an upper bound.
For the dual norm it is the other way round. `convexmc.solvers.norms` finds the best of each. Here
"max norm" stands for any norm whose sets of weights, its `sides`, leave a choice.

Every allowance for rounding in those bounds is here. ε is the spacing of floats at 1, and γ is a
small multiple of it that grows with the length of the sums.

A sum of k products is off by at most about k·ε/2 of their sizes, and each γ takes a whole ε for
each term. The 8 or 16 that it adds is a generous margin, and not a sharp count, for the operations
outside the sums, such as square roots and scalings. LAPACK's QR and SVD are assumed to have a
backward error of that same form. That is far above their errors in practice, though the textbook
bound for the worst case grows with the product of the two sides.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector, longest_row
from convexmc.linalg.lanczos import gram_enclosures
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import Interval, normalized
from convexmc.program.weights import Sides

_SMALL_SIDE = 64  # up to here, a dense Gram matrix is as quick as Lanczos, and needs no guide
_LAPACK_SIDE = 3200  # up to here, a dense Gram matrix settles a cluster too tight for Lanczos


def trace_norm_bounds(p: Vector, q: Vector, left: Matrix, right: Matrix) -> Interval:
    """Bound the trace norm of ABᵀ, where A = diag(p)^½·left and B = diag(q)^½·right.

    With LAPACK's backward error γ, Householder QR is exact for columns that are each off by γ of
    their length, which moves the norm by 2γ·Σ|A_k|·|B_k| over the columns k. The product of the two
    triangles adds half as much again. The SVD is exact for a matrix that is off by γ of its
    Frobenius norm, and the root of the number of values carries that over to the trace norm.
    """
    (left, left_unit), (right, right_unit) = normalized(left), normalized(right)
    a, b = (
        np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * factor, mode="r"))
        for weights, factor in ((p, left), (q, right))
    )
    values = np.linalg.svd(a @ b.T, compute_uv=False)
    gamma = 2 * (max(len(p), len(q)) + left.shape[1] + 8) * EPS
    column_products = np.hypot.reduce(a, initial=0) @ np.hypot.reduce(b, initial=0)
    of_svd = math.sqrt(len(values)) * math.hypot(*values)
    error = gamma * float(3 * column_products + of_svd) + UNDERFLOW
    total, unit = float(values.sum()), left_unit * right_unit
    return Interval(unit * max(total - error, 0.0), unit * (total + error))


def spectral_norm(tall: Any, guide: Matrix, tol: float) -> Interval:
    """Bounds on the largest singular value of a sparse matrix with entries of at most about 1.

    The columns of `guide` are guesses at the leading right singular vectors. Lanczos runs until its
    upper bound is within `tol` of the best that they allow. If it cannot get there, the Gram matrix
    is formed, unless that is too large.
    """
    if (side := tall.shape[1]) > _SMALL_SIDE:  # these bounds are on the square of the norm
        for found in gram_enclosures(tall, guide):
            if settled := found.upper <= found.limit * (1 + tol):
                break
        if settled or side > _LAPACK_SIDE:
            return Interval(math.sqrt(found.lower), math.sqrt(found.upper))
    gram = (tall.T @ tall).toarray()
    largest = float(np.linalg.eigvalsh(gram)[-1])
    # A sum of k products errs by k·ε/2 of their sizes, and ‖|A|ᵀ|A|‖ is at most the trace of AᵀA.
    error = longest_row(tall.T) * EPS / 2 * float(gram.trace())
    roots = Interval(math.sqrt(max(largest - error, 0.0)), math.sqrt(largest + error))
    return roots.widened(sum(tall.shape) * EPS)  # for LAPACK's eigenvalue, and for the roots


def least_tol(n: int, m: int, rank: int) -> float:
    """The least relative gap that the allowances for rounding are sure to leave room for.

    For balanced factors, each end of `trace_norm_bounds` is moved by at most 4γ·√min(n, m) of the
    norm, and its γ has a factor of 2. So the two ends account for 16 of the 64 here. The rest is a
    margin, for the other allowances and for the solver's own error.
    """
    return 64 * (max(n, m) + rank + 8) * EPS * math.sqrt(min(n, m))


def factorisation_bound(left: Matrix, right: Matrix, sides: Sides, residual: float) -> float:
    """An upper bound on the max norm of left @ right.T + R, for any R with ‖R‖ ≤ `residual`."""
    size = math.prod(
        side.root_mean_square(row_lengths(factor))
        for side, factor in zip(sides, (left, right), strict=True)
    )
    # The sums run along each row, and then over the rows of each factor.
    gamma = (len(left) + len(right) + left.shape[1] + 16) * EPS
    return (size + residual) * (1 + gamma)


def dual_max_norm_bounds(
    matrix: Any,
    factors: tuple[Matrix, Matrix],
    sides: Sides,
    weights: tuple[Vector, Vector],
    guide: Matrix,
    tol: float,
) -> Interval:
    """Bounds on the dual max norm of a sparse Z with no more rows than columns.

    The lower one is ⟨Z, UVᵀ⟩ over a bound on ‖UVᵀ‖, for any `factors` U and V. The upper one is the
    spectral norm of diag(p)^−½ Z diag(q)^−½, to within `tol`, for any `weights` p and q. That is
    quick to find if diag(p)^½·guide spans the leading left singular vectors.
    """
    (u, v), cells = factors, matrix.tocoo()
    gamma = (sum(matrix.shape) + u.shape[1]) * EPS
    inner_product = float(np.vecdot(matrix.T @ u, v).sum())
    # Its terms may cancel, so its error is a share of their sizes, Σ |Z_ij|·|U_i|·|V_j|.
    sizes = float(row_lengths(u) @ (abs(matrix) @ row_lengths(v)))
    lower = (inner_product - gamma * sizes) / factorisation_bound(u, v, sides, 0.0)

    root_p, root_q = (np.sqrt(side.feasible(w)) for side, w in zip(sides, weights, strict=True))
    scaled, unit = normalized(cells.data / (root_p[cells.row] * root_q[cells.col]))
    tall = sp.csr_array((scaled, (cells.col, cells.row)), shape=matrix.shape[::-1])
    upper = spectral_norm(tall, root_p[:, None] * guide, tol).upper * unit
    return Interval(lower, upper).widened(gamma)


def residual_bound(x: tuple[Matrix, Matrix], sides: Sides) -> float:
    """An upper bound on the max norm of R = x[0] @ x[1].T, whose terms may nearly cancel.

    It comes from the factorisation R = R·I or R = I·R, so it needs only the lengths of R's rows or
    columns. An entry of a product is off by γ of its terms' sizes. At a low rank the shorter factor
    is replaced by its QR triangle, which keeps those lengths, and is exact for columns that are
    each off by γ of their length.
    """
    by_length = sorted(zip(x, sides, strict=True), key=lambda pair: -len(pair[0]))
    (tall, tall_side), (short, short_side) = by_length
    gamma = (len(short) + short.shape[1] + 8) * EPS
    if short.shape[1] >= len(short):
        errors = gamma * row_lengths(np.abs(tall) @ np.abs(short).T)
    else:
        errors = 2 * gamma * (np.abs(tall) @ row_lengths(short.T))
        short = np.asarray(np.linalg.qr(short, mode="r"))
    lengths = row_lengths(tall @ short.T) + errors
    return tall_side.root_mean_square(lengths) * math.sqrt(short_side.total) * (1 + gamma)
