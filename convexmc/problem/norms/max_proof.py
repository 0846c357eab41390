"""The max norm of a matrix, between proven bounds and with no SDP.

For weights p and q, let UΣVᵀ be the SVD of diag(p)^½ X diag(q)^½. If p and q each sum to 1, then
f(p, q) = trace Σ is at most ‖X‖. And X is the product of diag(p)^−½ UΣ^½ and diag(q)^−½ VΣ^½, whose
longest rows bound ‖X‖ from above. f is concave, its gradient is half the squared lengths of those
rows, and at its maximum the two bounds meet. An interior-point method finds that maximum.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.norms.trace_norm import trace_norm_bounds
from convexmc.problem.rounding import SUM_ERROR, normalized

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

    `upper` is the longest row of `left` times the longest row of `right`, plus the longest row or
    column of the tiny residual X − left @ right.T. `lower` is the trace norm of
    diag(p)^½ X diag(q)^½, where p and q are probability vectors. Both allow for rounding.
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


def least_tol(n: int, m: int, rank: int) -> float:
    """The least relative gap that the allowances for rounding are sure to leave room for."""
    return 64 * (max(n, m) + rank + 8) * EPS * math.sqrt(min(n, m))


def prove(left: Matrix, right: Matrix, tol: float, deadline: float = math.inf) -> MaxNormProof:
    """Bounds on ‖left @ right.T‖: within a relative `tol`, unless steps or time run out first.

    With w = (p, q), maximise 2f(w) − (Σw)²/2 over w ≥ 0. At the optimum each row's slack
    z = Σw − (its squared length) is at least 0, and wz = 0. Newton steps follow wz = μ as μ falls.
    """
    n, m = len(left), len(right)
    (left, a), (right, b) = normalized(left), normalized(right)
    x = given = left, right
    w = np.concatenate([np.full(n, 1 / n), np.full(m, 1 / m)])
    vectors, s = _weighted_svd(x, w)
    # The steps cost far less if X has low rank but for a remainder that `tol` can absorb.
    kept = s * math.sqrt(n * m) > tol / 16 * s.sum()
    if 2 * kept.sum() < min(n, m, left.shape[1]):
        vectors, s = vectors[:, kept], s[kept]
        x = _balanced(vectors, s, w, n)
    w, s = w * (s.sum() / 2 or 1.0), s * s.sum() / 2
    z, proof = np.full(n + m, w.sum()), None
    for count in range(_MAX_STEPS if s.size else 0):
        squares, total = np.square(vectors) @ s / w, w.sum()
        lower = s.sum() / math.sqrt(w[:n].sum() * w[n:].sum())
        gap = 1 - lower / math.sqrt(squares[:n].max() * squares[n:].max())
        if gap <= tol / 2 and (proof := _bounds(given, w, vectors, s, tol)).gap <= tol:
            break
        if count == 0:
            z *= max(gap, tol)
        now = w @ z / total**2  # the gap that is due to μ
        mu = max(float(np.clip(_LAG * gap, _KEPT * now, now)), tol / 8) * total**2 / (n + m)
        step = _newton_step(vectors, s, n, w, w * z, mu + w * (squares - total), deadline)
        if time.perf_counter() >= deadline:
            break
        w, z, proof = _moved(w, step), _moved(z, mu / (w * z) - 1 - step), None
        vectors, s = _weighted_svd(x, w)
    proof, root = proof or _bounds(given, w, vectors, s, tol), math.sqrt(a) * math.sqrt(b)
    factors = proof.left * root, proof.right * root
    return MaxNormProof(a * b * proof.lower, a * b * proof.upper, *factors, proof.p, proof.q)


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
    """The relative change d in w that solves (H + wwᵀ + diag(barrier))·d = gradient.

    H is the curvature of −2f: dᵀHd = Σ_kl K_kl²·σ_k σ_l/(σ_k + σ_l), where
    K = Uᵀ diag(d_p) U − Vᵀ diag(d_q) V. At a low rank r, H has rank r(r + 1)/2, and Woodbury's
    identity solves the system. Otherwise conjugate gradients need two matrix products a step.
    """
    sign = np.where(np.arange(len(w)) < n, 1.0, -1.0)
    coupling = np.outer(s, s) / np.add.outer(s, s)
    if (pairs := len(s) * (len(s) + 1) // 2) <= min(len(w), _PAIRS, _ROOT_CELLS / len(w)):
        i, j = np.triu_indices(len(s))
        root = (
            sign[:, None] * vectors[:, i] * vectors[:, j] * np.sqrt(coupling[i, j] * (1 + (i < j)))
        )
        root, scaled = (
            np.column_stack([root, w]) / np.sqrt(barrier)[:, None],
            gradient / np.sqrt(barrier),
        )
        inner = np.linalg.solve(np.eye(pairs + 1) + root.T @ root, scaled @ root)
        return (scaled - root @ inner) / np.sqrt(barrier)
    squares = np.square(vectors)
    diagonal = barrier + np.vecdot(squares @ coupling, squares) + w * w
    step, residual = np.zeros(len(w)), gradient
    direction = residual / diagonal
    size = first = residual @ direction
    for _ in range(_MAX_CG_STEPS):
        if size <= _CG_TOL**2 * first or time.perf_counter() >= deadline:
            break
        k = (vectors.T * (sign * direction)) @ vectors
        image = sign * np.vecdot(vectors @ (coupling * k), vectors)
        image += w * (w @ direction) + barrier * direction
        length = size / (direction @ image)
        step, residual = step + length * direction, residual - length * image
        before, size = size, residual @ (residual / diagonal)
        direction = residual / diagonal + size / before * direction
    return step


def _moved(positive: Vector, change: Vector) -> Vector:
    """The vector after a relative change, cut short so as to stay positive."""
    return positive * (1 + change / max(1.0, -change.min() / (1 - _KEPT)))


def _bounds(x: Factors, w: Vector, vectors: Matrix, s: Vector, tol: float) -> MaxNormProof:
    """The proof that the weights w and their SVD give."""
    n = len(x[0])
    p, q = (side / side.sum() for side in np.split(w, [n]))
    lower = trace_norm_bounds(p, q, *x).lower * (1 - SUM_ERROR)
    left, right = _balanced(vectors, s, w, n)
    residual = np.hstack([x[0], -left]), np.hstack([x[1], right])
    if (rest := _longest_line(residual)) > tol / 8 * lower:
        # Dividing by tiny weights magnifies the SVD's rounding, but in rows that are short enough
        # to take on the residual's own factors.
        vectors, errors = _weighted_svd(residual, ones := np.ones(len(w)))
        kept = errors > tol / 8 * lower
        u, v = _balanced(vectors[:, kept], errors[kept], ones, n)
        left, right = np.hstack([left, u]), np.hstack([right, v])
        rest = _longest_line((np.hstack([x[0], -left]), np.hstack([x[1], right])))
    upper = float(row_lengths(left).max() * row_lengths(right).max()) + rest
    return MaxNormProof(lower, upper * (1 + (left.shape[1] + 16) * EPS), left, right, p, q)


def _longest_line(x: Factors) -> float:
    """An upper bound on ‖X‖, from X = X·I or X = I·X: the length of its longest short line.

    An entry of a product is off by k·ε of its terms' sizes. Householder QR, which keeps the lengths
    of those lines, is exact for columns that are each off by γ of their length.
    """
    tall, short = sorted(x, key=len, reverse=True)
    gamma = (len(short) + short.shape[1] + 8) * EPS
    if _is_full(x):
        errors = gamma * row_lengths(np.abs(tall) @ np.abs(short).T)
    else:
        errors = 2 * gamma * (np.abs(tall) @ row_lengths(short.T))
        short = np.asarray(np.linalg.qr(short, mode="r"))
    return float((row_lengths(tall @ short.T) + errors).max()) * (1 + gamma)
