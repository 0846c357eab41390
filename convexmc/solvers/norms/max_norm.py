"""The max norm or local max norm of a matrix, between proven bounds and with no SDP.

For weights p and q, let UΣVᵀ be the SVD of diag(p)^½ X diag(q)^½. If p and q are in the norm's
sets, then f(p, q) = trace Σ is at most ‖X‖. And X is the product of diag(p)^−½ UΣ^½ and
diag(q)^−½ VΣ^½, whose rows' lengths bound ‖X‖ from above. f is concave, its gradient is half the
squares of those lengths, and at its maximum the two bounds meet. An interior-point method finds it.

Throughout, w stacks p on q, `vectors` stacks U on V, s is the diagonal of Σ, and X has n rows.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector, embedded_rows
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import normalized
from convexmc.program.weights import Sides
from convexmc.proof.norms import factorisation_bound, residual_bound, trace_norm_bounds
from convexmc.solvers.tuning import (
    BARRIER_LAG,
    LEAST_SHARE_KEPT,
    MAX_NORM_CG_STEPS,
    MAX_NORM_CG_TOL,
    MAX_NORM_STEPS,
    SIDE_ERROR_SHARE,
    WOODBURY_CELLS,
    WOODBURY_RANK,
)

Factors = tuple[Matrix, Matrix]


@dataclass(frozen=True, eq=False)
class MaxNormProof:
    """lower ≤ ‖X‖ ≤ upper, with the evidence for each.

    `upper` is `norm.of_factors(left, right)`, plus at most the longest row or column of the tiny
    residual X − left @ right.T. `lower` is the trace norm of diag(p)^½ X diag(q)^½, where p and q
    are probability vectors under the norm's caps. Both allow for rounding.
    """

    lower: float
    upper: float
    left: Matrix = field(repr=False)
    right: Matrix = field(repr=False)
    p: Vector = field(repr=False)
    q: Vector = field(repr=False)

    @property
    def gap(self) -> float:
        """(upper − lower) / upper, and 0 for the zero matrix."""
        return (self.upper - self.lower) / self.upper if self.upper else 0.0


def prove(
    left: Matrix, right: Matrix, sides: Sides, tol: float, deadline: float = math.inf
) -> MaxNormProof:
    """Bounds on ‖left @ right.T‖: within a relative `tol`, unless steps or time run out first.

    Rows and columns whose cap is 0 have no part in the norm, and get zeros in the proof's factors.
    """
    rows, cols = (np.flatnonzero(side.high > 0) for side in sides)
    n, m = len(left), len(right)
    (left, left_unit), (right, right_unit) = normalized(left[rows]), normalized(right[cols])
    restricted = sides[0].restricted(rows), sides[1].restricted(cols)
    proof = _maximise((left, right), restricted, tol, deadline)
    root = math.sqrt(left_unit) * math.sqrt(right_unit)
    return MaxNormProof(
        left_unit * right_unit * proof.lower,  # exact, since the units are powers of two
        left_unit * right_unit * proof.upper,
        embedded_rows(proof.left * root, rows, n),
        embedded_rows(proof.right * root, cols, m),
        embedded_rows(proof.p, rows, n),
        embedded_rows(proof.q, cols, m),
    )


def _maximise(given: Factors, sides: Sides, tol: float, deadline: float) -> MaxNormProof:
    """The proof from the w that maximises 2f over the sets, for X = given[0] @ given[1].T.

    Each limit on a weight, 0 or its cap, has a slack and a multiplier. Newton steps hold their
    product near the barrier parameter τ, as τ falls. Every step is a relative change, since the
    weights come to differ by many orders of magnitude.
    """
    row_set, col_set = sides
    # The steps work on the factors x, which may only approximate X. The proof is for those `given`.
    x, n = given, len(given[0])
    w, caps = np.append(row_set.centre, col_set.centre), np.append(row_set.high, col_set.high)
    negligible = SIDE_ERROR_SHARE * tol
    vectors, s = _weighted_svd(x, w)
    # The steps cost far less if X has low rank but for a remainder that `tol` can absorb.
    # These first weights are the caps over their sum, so no weight can exceed Σcaps times its first
    # value. A singular value under them therefore adds at most `gain` times itself to the norm.
    gain = math.sqrt(row_set.high.sum() * col_set.high.sum())
    kept = s * gain > negligible / 2 * s.sum()
    if 2 * kept.sum() < min(*given[0].shape, len(given[1])):
        vectors, s = vectors[:, kept], s[kept]
        x = _balanced(vectors, s, w, n)

    # Limit k is on the weight w[limited[k]]: from below if its sign is 1, and from above if −1.
    free = np.flatnonzero(np.append(row_set.low, col_set.low) < caps)
    capped = np.append(row_set.capped, n + col_set.capped)
    limited = np.append(free, capped)
    signs = np.repeat([1.0, -1.0], [len(free), len(capped)])
    slacks = np.append(w[free], (caps - w)[capped])
    multipliers = proof = None
    for _ in range(MAX_NORM_STEPS if s.size and free.size else 0):
        squared_lengths = np.square(vectors) @ s / w  # of the factors' rows: the gradient of 2f
        lower = s.sum()
        of_rows, of_cols = squared_lengths[:n], squared_lengths[n:]
        upper = math.sqrt(row_set.support(of_rows) * col_set.support(of_cols))
        gap = 1 - lower / upper  # with no allowance for rounding, so it only prompts a proof
        if gap <= tol / 2 and (proof := _proof(given, sides, w, vectors, s, tol)).gap <= tol:
            break

        tau_per_gap = 2 * lower / len(slacks)  # on the central path, τ is in proportion to the gap
        if multipliers is None:
            multipliers = tau_per_gap * max(gap, tol) / slacks
        # The next τ aims at a share of the true gap. It may not exceed the τ that the slacks and
        # multipliers now stand at, nor fall too far below that.
        central_gap = float(np.mean(slacks * multipliers)) / tau_per_gap
        wanted_gap = float(np.clip(BARRIER_LAG * gap, LEAST_SHARE_KEPT * central_gap, central_gap))
        tau = max(wanted_gap, negligible) * tau_per_gap

        rates = signs * w[limited] / slacks  # a slack's relative change, over that of its weight
        # In relative changes of w, these are the barrier's diagonal Hessian, and the gradient of
        # 2f + τ·Σ log(slack).
        barrier = np.bincount(limited, rates**2 * slacks * multipliers, len(w)).astype(float)
        gradient = w * squared_lengths + tau * np.bincount(limited, rates, len(w))
        d_w = _newton_step(vectors, s, n, w, barrier, gradient, deadline)
        if time.perf_counter() >= deadline:
            break
        # The multipliers' step is Newton's for slack·multiplier = τ, and has a length of its own.
        d_slacks = rates * d_w[limited]
        d_multipliers = tau / (slacks * multipliers) - 1 - d_slacks
        length = _step_length(d_slacks)
        w = w * (1 + length * d_w)
        slacks = slacks * (1 + length * d_slacks)
        multipliers = multipliers * (1 + _step_length(d_multipliers) * d_multipliers)
        vectors, s = _weighted_svd(x, w)
        proof = None
    return proof or _proof(given, sides, w, vectors, s, tol)


def _weighted_svd(x: Factors, w: Vector) -> tuple[Matrix, Vector]:
    """The `vectors` and s for the weights w, without the singular values that are only rounding."""
    root_p, root_q = np.split(np.sqrt(w)[:, None], [len(x[0])])
    # With the heaviest first, Householder's rounding in each row and column is in scale with it.
    rows, cols = np.argsort(-root_p[:, 0]), np.argsort(-root_q[:, 0])
    left, right = (root_p * x[0])[rows], (root_q * x[1])[cols]
    if left.shape[1] >= min(len(left), len(right)):  # the product is no larger than its factors
        u, s, vt = np.linalg.svd(left @ right.T, full_matrices=False)
    else:
        left_basis, left_triangle = np.linalg.qr(left)
        right_basis, right_triangle = np.linalg.qr(right)
        u, s, vt = np.linalg.svd(left_triangle @ right_triangle.T)
        u, vt = left_basis @ u, vt @ right_basis.T
    # The argsort of a permutation is its inverse, which puts the rows back in their order.
    rank = np.count_nonzero(s > 2 * EPS * s.max(initial=0))
    return np.vstack([u[np.argsort(rows), :rank], vt.T[np.argsort(cols), :rank]]), s[:rank]


def _balanced(vectors: Matrix, s: Vector, w: Vector, n: int) -> Factors:
    """The factors diag(p)^−½ UΣ^½ and diag(q)^−½ VΣ^½."""
    both = vectors * np.sqrt(s) / np.sqrt(w)[:, None]
    return both[:n], both[n:]


def _newton_step(
    vectors: Matrix,
    s: Vector,
    n: int,
    w: Vector,
    barrier: Vector,
    gradient: Vector,
    deadline: float,
) -> Vector:
    """The relative change d in w that solves (H + diag(barrier))·d = gradient, keeping Σp and Σq.

    H is the Hessian of −2f: dᵀHd = Σ_kl K_kl²·s_k s_l/(s_k + s_l), where
    K = Uᵀ diag(d_p) U − Vᵀ diag(d_q) V. At a low rank r, H has rank r(r + 1)/2, and Woodbury's
    identity solves the system. Otherwise conjugate gradients need two matrix products a step.
    A weight with no barrier is fixed.
    """
    sign = np.where(np.arange(len(w)) < n, 1.0, -1.0)
    coupling = np.outer(s, s) / np.add.outer(s, s)
    hessian_rank = len(s) * (len(s) + 1) // 2
    if hessian_rank <= min(len(w), WOODBURY_RANK, WOODBURY_CELLS / len(w)):
        scale, keep_sums = _preconditioner(barrier, w, n)
        i, j = np.triu_indices(len(s))
        # H = root @ root.T, with a column for each entry of K's upper triangle.
        root: Matrix = vectors[:, i] * vectors[:, j] * np.sqrt(coupling[i, j] * (1 + (i < j)))
        root = keep_sums((sign * scale)[:, None] * root)
        right_side = keep_sums(scale * gradient)
        inner = np.linalg.solve(np.eye(hessian_rank) + root.T @ root, right_side @ root)
        return scale * keep_sums(right_side - root @ inner)

    # Conjugate gradients, preconditioned by the diagonal, within the steps that keep the sums.
    squares = np.square(vectors)
    diagonal = barrier + np.vecdot(squares @ coupling, squares) * (barrier > 0)
    scale, keep_sums = _preconditioner(diagonal, w, n)
    step: Vector = np.zeros(len(w))
    direction = residual = keep_sums(scale * gradient)
    square = first_square = residual @ residual
    for _ in range(MAX_NORM_CG_STEPS):
        if square <= MAX_NORM_CG_TOL**2 * first_square or time.perf_counter() >= deadline:
            break
        d = scale * direction
        k = (vectors.T * (sign * d)) @ vectors
        hessian_times_d = sign * np.vecdot(vectors @ (coupling * k), vectors)
        image = scale * (hessian_times_d + barrier * d)
        length = square / (direction @ image)
        step += length * d
        residual = keep_sums(residual - length * image)
        last_square, square = square, residual @ residual
        direction = residual + square / last_square * direction
    return step


def _preconditioner(
    diagonal: Vector, w: Vector, n: int
) -> tuple[Vector, Callable[[Matrix], Matrix]]:
    """The scale diagonal^−½, and the projection onto those e for which scale·e keeps Σp and Σq."""
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    normals = np.zeros((2, len(w)))
    normals[0, :n], normals[1, n:] = np.split(w * scale, [n])
    normals /= np.where(normals.any(axis=1), row_lengths(normals), 1)[:, None]

    def keep_sums(e: Matrix) -> Matrix:
        for _ in range(2):  # the part to remove can be far larger than the rest
            e = e - normals.T @ (normals @ e)
        return e

    return scale, keep_sums


def _step_length(change: Vector) -> float:
    """How much of a relative change to take, so that positive numbers stay well above 0."""
    return 1 / max(1.0, -float(change.min()) / (1 - LEAST_SHARE_KEPT))


def _proof(
    x: Factors, sides: Sides, w: Vector, vectors: Matrix, s: Vector, tol: float
) -> MaxNormProof:
    """The proof that the weights w and their SVD give. Its bounds hold however wrong those are."""
    (row_set, col_set), n = sides, len(x[0])
    lower = trace_norm_bounds(row_set.feasible(w[:n]), col_set.feasible(w[n:]), *x).lower
    negligible = SIDE_ERROR_SHARE * tol * lower

    def residual(left: Matrix, right: Matrix) -> Factors:
        """The factors of X − left @ right.T."""
        return np.hstack([x[0], -left]), np.hstack([x[1], right])

    left, right = _balanced(vectors, s, w, n)
    if (residual_norm := residual_bound(residual(left, right), sides)) > negligible:
        # Dividing by tiny weights magnifies the SVD's rounding. But a row with a tiny weight tends
        # to be short, so the residual's own factors can be appended at little cost to the bound.
        ones = np.ones(len(w))
        vectors, errors = _weighted_svd(residual(left, right), ones)
        kept = errors > negligible
        more_left, more_right = _balanced(vectors[:, kept], errors[kept], ones, n)
        left, right = np.hstack([left, more_left]), np.hstack([right, more_right])
        residual_norm = residual_bound(residual(left, right), sides)
    upper = factorisation_bound(left, right, sides, residual_norm)
    return MaxNormProof(lower, upper, left, right, w[:n], w[n:])
