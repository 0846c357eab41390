"""The max norm or local max norm of a matrix, between proven bounds and with no SDP.

For weights p and q, let UΣVᵀ be the SVD of diag(p)^½ X diag(q)^½. If p and q are in the norm's
sets, then f(p, q) = trace Σ is at most ‖X‖. And X is the product of diag(p)^−½ UΣ^½ and
diag(q)^−½ VΣ^½, whose rows' lengths bound ‖X‖ from above. f is concave, its gradient is half the
squares of those lengths, and at its maximum the two bounds meet. An interior-point method finds it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.rounding import normalized
from convexmc.program.weights import Sides
from convexmc.proof.norms import factorisation_bound, residual_bound, trace_norm_bounds

Factors = tuple[Matrix, Matrix]

_MAX_STEPS = 150  # 10 to 25 are usual
_MAX_CG_STEPS = 1000  # reached only when many rows nearly tie
_PAIRS, _ROOT_CELLS = 2000, 30_000_000  # the largest rank of H, and size of its root, to factor
_CG_TOL = 1e-2  # more accurate Newton steps gain nothing while μ falls only tenfold
_KEPT = 0.1  # the least share of μ, of each weight and of each slack that a step keeps
_LAG = 0.02  # μ waits for the gap at this share of it: weights that vanish early are slow to return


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

    Lines whose cap is 0 have no part in the norm, and get rows of zeros in the proof's factors.
    """
    rows, cols = (side.high > 0 for side in sides)
    (left, a), (right, b) = normalized(left[rows]), normalized(right[cols])
    own = sides[0].restricted(np.flatnonzero(rows)), sides[1].restricted(np.flatnonzero(cols))
    proof, root = _maximise((left, right), own, tol, deadline), math.sqrt(a) * math.sqrt(b)
    evidence = []
    for part, lines in zip(
        (proof.left * root, proof.right * root, proof.p, proof.q), (rows, cols) * 2, strict=True
    ):
        evidence.append(np.zeros((len(lines), *part.shape[1:])))
        evidence[-1][lines] = part
    return MaxNormProof(a * b * proof.lower, a * b * proof.upper, *evidence)


def _maximise(given: Factors, sides: Sides, tol: float, deadline: float) -> MaxNormProof:
    """The proof from the w = (p, q) that maximises 2f over the sets.

    Each bound on a weight, from below or by its cap, has a slack and a multiplier. Newton steps
    hold the product of the two near μ as μ falls.
    """
    (rows, cols), x, n = sides, given, len(given[0])
    w, caps = np.append(rows.centre, cols.centre), np.append(rows.high, cols.high)
    vectors, s = _weighted_svd(x, w)
    # The steps cost far less if X has low rank but for a remainder that `tol` can absorb.
    kept = s * math.sqrt(rows.high.sum() * cols.high.sum()) > tol / 16 * s.sum()
    if 2 * kept.sum() < min(*given[0].shape, len(given[1])):
        vectors, s = vectors[:, kept], s[kept]
        x = _balanced(vectors, s, w, n)
    free = np.flatnonzero(np.append(rows.low, cols.low) < caps)
    capped = np.append(rows.capped, n + cols.capped)
    line, sign = np.append(free, capped), np.repeat([1.0, -1.0], [len(free), len(capped)])
    slack, z, proof = np.append(w[free], (caps - w)[capped]), None, None
    for _ in range(_MAX_STEPS if s.size and free.size else 0):
        squares, f = np.square(vectors) @ s / w, s.sum()
        gap = 1 - f / math.sqrt(rows.support(squares[:n]) * cols.support(squares[n:]))
        if gap <= tol / 2 and (proof := _bounds(given, sides, w, vectors, s, tol)).gap <= tol:
            break
        unit = 2 * f / len(slack)  # the μ that would cause a gap of 1
        z = unit * max(gap, tol) / slack if z is None else z
        now = float(np.mean(slack * z)) / unit
        mu = max(float(np.clip(_LAG * gap, _KEPT * now, now)), tol / 8) * unit
        rate = sign * w[line] / slack  # a slack's relative change, over that of its weight
        barrier = np.bincount(line, rate**2 * slack * z, len(w)).astype(float)
        gradient = w * squares + mu * np.bincount(line, rate, len(w))
        step = _newton_step(vectors, s, n, w, barrier, gradient, deadline)
        if time.perf_counter() >= deadline:
            break
        change, length = rate * step[line], _length(rate * step[line])
        dz = mu / (slack * z) - 1 - change
        w, slack = w * (1 + length * step), slack * (1 + length * change)
        z = z * (1 + _length(dz) * dz)
        (vectors, s), proof = _weighted_svd(x, w), None
    return proof or _bounds(given, sides, w, vectors, s, tol)


def _weighted_svd(x: Factors, w: Vector) -> tuple[Matrix, Vector]:
    """[U; V] and the diagonal of Σ, less the singular values that are only rounding."""
    a, b = np.split(np.sqrt(w)[:, None], [len(x[0])])
    # With the heaviest first, Householder's rounding in each row and column is in scale with it.
    rows, cols = np.argsort(-a[:, 0]), np.argsort(-b[:, 0])
    left, right = (a * x[0])[rows], (b * x[1])[cols]
    if _is_full(x):
        u, s, vt = np.linalg.svd(left @ right.T, full_matrices=False)
    else:
        (left, c), (right, d) = np.linalg.qr(left), np.linalg.qr(right)
        u, s, vt = np.linalg.svd(c @ d.T)
        u, vt = left @ u, vt @ right.T
    rank = np.count_nonzero(s > 2 * EPS * s.max(initial=0))
    return np.vstack([u[np.argsort(rows), :rank], vt.T[np.argsort(cols), :rank]]), s[:rank]


def _is_full(x: Factors) -> bool:
    """Whether the factors take at least as much room as their product."""
    return x[0].shape[1] >= min(len(x[0]), len(x[1]))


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
    """The relative change d in w that keeps Σp and Σq, and so solves (H + barrier)·d = gradient.

    H is the curvature of −2f: dᵀHd = Σ_kl K_kl²·σ_k σ_l/(σ_k + σ_l), where
    K = Uᵀ diag(d_p) U − Vᵀ diag(d_q) V. At a low rank r, H has rank r(r + 1)/2, and Woodbury's
    identity solves the system. Otherwise conjugate gradients need two matrix products a step.
    A weight with no barrier is fixed.
    """
    sign = np.where(np.arange(len(w)) < n, 1.0, -1.0)
    coupling = np.outer(s, s) / np.add.outer(s, s)
    if (pairs := len(s) * (len(s) + 1) // 2) <= min(len(w), _PAIRS, _ROOT_CELLS / len(w)):
        scale, keep_sums = _scaled(barrier, w, n)
        i, j = np.triu_indices(len(s))
        root: Matrix = vectors[:, i] * vectors[:, j] * np.sqrt(coupling[i, j] * (1 + (i < j)))
        root, scaled = keep_sums((sign * scale)[:, None] * root), keep_sums(scale * gradient)
        inner = np.linalg.solve(np.eye(pairs) + root.T @ root, scaled @ root)
        return scale * keep_sums(scaled - root @ inner)
    squares = np.square(vectors)
    diagonal = barrier + np.vecdot(squares @ coupling, squares) * (barrier > 0)
    scale, keep_sums = _scaled(diagonal, w, n)
    step: Vector = np.zeros(len(w))
    direction = residual = keep_sums(scale * gradient)
    size = first = residual @ residual
    for _ in range(_MAX_CG_STEPS):
        if size <= _CG_TOL**2 * first or time.perf_counter() >= deadline:
            break
        d = scale * direction
        k = (vectors.T * (sign * d)) @ vectors
        image = scale * (sign * np.vecdot(vectors @ (coupling * k), vectors) + barrier * d)
        length = size / (direction @ image)
        step, residual = step + length * d, keep_sums(residual - length * image)
        before, size = size, residual @ residual
        direction = residual + size / before * direction
    return step


def _scaled(diagonal: Vector, w: Vector, n: int) -> tuple[Vector, Callable[[Matrix], Matrix]]:
    """diagonal^−½, and the projection onto those e for which d = diagonal^−½·e keeps Σp and Σq."""
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    normals = np.zeros((2, len(w)))
    normals[0, :n], normals[1, n:] = np.split(w * scale, [n])
    normals /= np.where(normals.any(axis=1), row_lengths(normals), 1)[:, None]

    def keep_sums(e: Matrix) -> Matrix:
        for _ in range(2):  # the part to remove can be far larger than the rest
            e = e - normals.T @ (normals @ e)
        return e

    return scale, keep_sums


def _length(change: Vector) -> float:
    """How much of a relative change to take, so that positive numbers stay well above 0."""
    return 1 / max(1.0, -float(change.min()) / (1 - _KEPT))


def _bounds(
    x: Factors, sides: Sides, w: Vector, vectors: Matrix, s: Vector, tol: float
) -> MaxNormProof:
    """The proof that the weights w and their SVD give."""
    (rows, cols), n = sides, len(x[0])
    lower = trace_norm_bounds(rows.feasible(w[:n]), cols.feasible(w[n:]), *x).lower
    left, right = _balanced(vectors, s, w, n)
    residual = np.hstack([x[0], -left]), np.hstack([x[1], right])
    if (rest := residual_bound(residual, sides)) > tol / 8 * lower:
        # Dividing by tiny weights magnifies the SVD's rounding, but in rows that are short enough
        # to take on the residual's own factors.
        vectors, errors = _weighted_svd(residual, ones := np.ones(len(w)))
        kept = errors > tol / 8 * lower
        u, v = _balanced(vectors[:, kept], errors[kept], ones, n)
        left, right = np.hstack([left, u]), np.hstack([right, v])
        rest = residual_bound((np.hstack([x[0], -left]), np.hstack([x[1], right])), sides)
    upper = factorisation_bound(left, right, sides, rest)
    return MaxNormProof(lower, upper, left, right, w[:n], w[n:])
