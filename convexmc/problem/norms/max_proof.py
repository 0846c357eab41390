"""The max norm of a matrix, between proven bounds and with no SDP.

For weights p and q, let UΣVᵀ be the SVD of diag(p)^½ X diag(q)^½. If p and q each sum to 1, then
f(p, q) = trace Σ is at most ‖X‖. And X is the product of diag(p)^−½ UΣ^½ and diag(q)^−½ VΣ^½, whose
longest rows bound ‖X‖ from above. f is concave, its gradient is half the squared lengths of those
rows, and at its maximum the two bounds meet. An interior-point method finds that maximum.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector, power_of_two
from convexmc.linalg.errors import TooLargeError
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.norms.base import unproven

#: The most cells whose max norm is evaluated: it takes a dense SVD at each step.
MAX_CELLS = 50_000_000

_MAX_STEPS = 150  # 10 to 25 are usual
_MAX_CG_STEPS = 1000  # reached only when many rows nearly tie
_LOW_RANK = 16  # up to this rank r, the curvature's own rank of r(r + 1)/2 is far below that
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


def prove(x: Matrix, tol: float) -> MaxNormProof:
    """Bounds on ‖X‖ within a relative gap of `tol`, or a ValueError.

    With w = (p, q), maximise 2f(w) − (Σw)²/2 over w ≥ 0. At the optimum each row's slack
    z = Σw − (its squared length) is at least 0, and wz = 0. Newton steps follow wz = μ as μ falls.
    """
    n, m = x.shape
    if x.size > MAX_CELLS:
        raise TooLargeError(
            f"a {n:,} x {m:,} matrix is past the max norm's limit of {MAX_CELLS:,} cells; "
            "MaxNorm().of_factors(left, right) gives an upper bound at any size"
        )
    w = np.concatenate([np.full(n, 1 / n), np.full(m, 1 / m)])
    if not x.any():
        return MaxNormProof(0.0, 0.0, np.zeros((n, 0)), np.zeros((m, 0)), w[:n], w[n:])
    if tol < (least := 4 * _rounding(n, m)):
        raise ValueError(f"tol={tol:g} is lost in rounding at this size; ask for over {least:.1e}")
    root = power_of_two(math.sqrt(np.abs(x).max()))
    x = x / root / root
    vectors, s = _weighted_svd(x, w)
    w, s = w * s.sum() / 2, s * s.sum() / 2
    z = np.full(n + m, w.sum())
    for count in range(_MAX_STEPS):
        squares, total = np.square(vectors) @ s / w, w.sum()
        lower = s.sum() / math.sqrt(w[:n].sum() * w[n:].sum())
        gap = 1 - lower / math.sqrt(squares[:n].max() * squares[n:].max())
        if gap <= tol / 2 and (proof := _bounds(x, w, vectors, s, tol)).gap <= tol:
            break
        if count == 0:
            z *= max(gap, tol)
        now = w @ z / total**2  # the gap that is due to μ
        mu = max(float(np.clip(_LAG * gap, _KEPT * now, now)), tol / 8) * total**2 / (n + m)
        step = _newton_step(vectors, s, n, w, w * z, mu + w * (squares - total))
        w, z = _moved(w, step), _moved(z, mu / (w * z) - 1 - step)
        vectors, s = _weighted_svd(x, w)
    else:
        proof = _bounds(x, w, vectors, s, tol)
    lower, upper = proof.lower * root * root, proof.upper * root * root
    if not proof.gap <= tol:
        raise unproven("the max norm", lower, upper, tol)
    return replace(
        proof, lower=lower, upper=upper, left=proof.left * root, right=proof.right * root
    )


def _weighted_svd(x: Matrix, w: Vector) -> tuple[Matrix, Vector]:
    """[U; V] and the diagonal of Σ, less the singular values that are only rounding."""
    a, b = np.split(np.sqrt(w), [len(x)])
    # With the heaviest first, Householder's rounding in each row and column is in scale with it.
    rows, cols = np.argsort(-a), np.argsort(-b)
    u, s, vt = np.linalg.svd((a[:, None] * x * b)[rows][:, cols], full_matrices=False)
    rank = np.count_nonzero(s > 2 * EPS * s[0])
    return np.vstack([u[np.argsort(rows), :rank], vt.T[np.argsort(cols), :rank]]), s[:rank]


def _newton_step(
    vectors: Matrix, s: Vector, n: int, w: Vector, barrier: Vector, gradient: Vector
) -> Vector:
    """The relative change d in w that solves (H + wwᵀ + diag(barrier))·d = gradient.

    H is the curvature of −2f: dᵀHd = Σ_kl K_kl²·σ_k σ_l/(σ_k + σ_l), where
    K = Uᵀ diag(d_p) U − Vᵀ diag(d_q) V. Conjugate gradients need two matrix products a step.
    """
    sign = np.where(np.arange(len(w)) < n, 1.0, -1.0)
    coupling, squares = np.outer(s, s) / np.add.outer(s, s), np.square(vectors)
    diagonal = barrier  # preconditioned by this alone, the system is the identity plus a low rank
    if len(s) > _LOW_RANK:
        diagonal = barrier + np.vecdot(squares @ coupling, squares) + w * w
    step, residual = np.zeros(len(w)), gradient
    direction = residual / diagonal
    size = first = residual @ direction
    for _ in range(_MAX_CG_STEPS):
        if size <= _CG_TOL**2 * first:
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


def _bounds(x: Matrix, w: Vector, vectors: Matrix, s: Vector, tol: float) -> MaxNormProof:
    """The proof that the weights w and their SVD give."""
    n, m = x.shape
    left, right = np.split(vectors * np.sqrt(s) / np.sqrt(w)[:, None], [n])
    residual = x - left @ right.T
    if _longest_line(residual) > tol / 8:
        # Dividing by tiny weights magnifies the SVD's rounding, but in rows that are short enough
        # to take on the residual's own factors.
        u, errors, vt = np.linalg.svd(residual, full_matrices=False)
        kept = errors > tol / 8
        left = np.hstack([left, u[:, kept] * np.sqrt(errors[kept])])
        right = np.hstack([right, vt[kept].T * np.sqrt(errors[kept])])
        residual = x - left @ right.T
    rounding = _rounding(n, m)
    upper = row_lengths(left).max() * row_lengths(right).max() + _longest_line(residual)
    p, q = np.split(w, [n])
    lower = s.sum() / math.sqrt(p.sum() * q.sum())
    return MaxNormProof(
        float(lower * (1 - rounding)),
        float(upper * (1 + rounding)),
        left,
        right,
        p / p.sum(),
        q / q.sum(),
    )


def _rounding(n: int, m: int) -> float:
    """The relative allowance for rounding in either bound.

    An entry of a product, or the SVD's backward error, is within about (n + m)·ε of its scale, and
    √min(n, m) carries that over to the max norm and to the trace norm.
    """
    return (n + m + 16) * EPS * math.sqrt(min(n, m))


def _longest_line(x: Matrix) -> float:
    """An upper bound on ‖X‖, from X = X·I or X = I·X."""
    return float(min(row_lengths(x).max(), row_lengths(x.T).max()))
