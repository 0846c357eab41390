"""Lower and upper bounds on the largest eigenvalue of a matrix that is too large to factorise.

The Lanczos method gives the lower bound, a Ritz value. The upper bound holds unless its random
start is all but orthogonal to the leading eigenvector, which has a known and tiny probability.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector
from convexmc.linalg.lazy import Product

#: The chance, over the random start, that any upper end from two runs of `enclosures` is wrong.
FAILURE_PROBABILITY = 1e-9

_MAX_STEPS = 768  # resolves a relative eigenvalue gap of about 3e-4 with no help from convergence
_STRIDE = 16  # steps between enclosures

# The next two allowances for rounding are assumed, and not derived. The textbook bounds have their
# form, a multiple of ε for each step or column, but with a constant that in the worst case grows
# with the length of the vectors. In practice it is a few ε, and these are generous margins on that.
#
# With full reorthogonalisation, the Ritz values are those of a matrix near C. This is the relative
# error that each step adds to it, in its product with C and its projections.
_STEP_ERROR = 16 * EPS
# This is the relative error for each column of the small matrix in `gram_enclosures`. It covers the
# basis not being quite orthonormal, the forming of H and R, and LAPACK's error in the eigenvalue.
_BASIS_ERROR = 1024 * EPS

_ROOT_STEPS, _ROOT_TOL = 32, 1e-9  # of Newton's method, whose next step would be lost to rounding
_MOST_PROJECTIONS = 3  # a vector that so many projections still cancel is in the span already


def digest(*arrays: ArrayLike) -> int:
    """A cryptographic hash of the arrays, as a seed: repeatable, yet nobody can steer by it."""
    hashed = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(array.ravel().data)
    return int.from_bytes(hashed.digest())


def enclosures(
    apply: Callable[[Vector], Vector],
    deflated: Matrix,
    seed: int,
    chance: float = FAILURE_PROBABILITY / 2,
) -> Iterator[tuple[float, float]]:
    """Yield ever tighter intervals around λ, the largest eigenvalue of C.

    C is the positive semidefinite operator `apply`, restricted to the complement of the
    orthonormal columns of `deflated`. After k Lanczos steps from a unit vector v, with Ritz values
    θ_i and off-diagonal entries β_i, the next Lanczos vector is Π(C − θ_i)v / Πβ_i. It has length
    1, so |γ|·Π(λ − θ_i) ≤ Πβ_i, where γ is the component of v along λ's eigenvector. For v uniform
    on the sphere in n dimensions, |γ| < δ/√n has probability below δ. Otherwise λ is at most the
    largest root of Π(t − θ_i) = Πβ_i·√n/δ. Here δ is the `chance`.

    That chance holds only if C was not chosen to suit v. So `seed` must be the `digest` of all that
    `apply` depends on, and v is drawn from that and from the digest of `deflated`.
    """
    n, offset = deflated.shape
    steps = min(_MAX_STEPS, n - offset)
    vectors = np.empty((offset + 2 * _STRIDE, n))  # the deflated ones, and then the Lanczos vectors
    vectors[:offset] = deflated.T
    tridiagonal = np.zeros((steps + 1, steps + 1))
    start = np.random.default_rng([seed, digest(deflated)]).standard_normal((n,))
    if steps == 0 or _append(vectors, offset, start) == 0:
        yield 0.0, 0.0
        return
    log_product = math.log(math.sqrt(n) / chance)  # the logarithm of Πβ_i·√n/δ
    for k in range(1, steps + 1):
        if offset + k == len(vectors):  # most runs stop early, so take memory as it is needed
            vectors = np.vstack([vectors, np.empty((k, n))])
        image = apply(vectors[offset + k - 1])
        tridiagonal[k - 1, k - 1] = vectors[offset + k - 1] @ image
        beta = _append(vectors, offset + k, image)
        tridiagonal[k, k - 1] = beta  # `eigvalsh` reads only the lower triangle
        exhausted = beta == 0 or k == n - offset  # the Ritz values are then eigenvalues
        log_product += 0.0 if exhausted else math.log(beta)
        if exhausted or k % _STRIDE == 0:
            ritz = np.linalg.eigvalsh(tridiagonal[:k, :k])
            top = max(float(ritz[-1]), 0.0)
            # The largest root is this far above the largest Ritz value.
            excess = 0.0 if exhausted else _root(ritz[-1] - ritz, log_product)
            yield top, (top + excess) * (1 + k * _STEP_ERROR)
            if exhausted:
                return


class EigenvalueBounds(NamedTuple):
    """Bounds lower ≤ λ ≤ upper, and a `limit` that no more steps could bring `upper` below.

    `rounding` is the relative allowance that `upper` and `limit` include.
    """

    lower: float
    limit: float
    upper: float
    rounding: float


def gram_enclosures(tall: Any, guide: Matrix) -> Iterator[EigenvalueBounds]:
    """Yield ever tighter intervals around λ, the largest eigenvalue of G = AᵀA.

    A is `tall`, in CSR or CSC form, or a `Product` of such. The columns of `guide` are a guess at
    the leading eigenvectors, and Q is an orthonormal basis for them. In the basis [Q, Q⊥],
    G = [[H, Rᵀ], [R, C]]. If C ⪯ βI then G is at most the same matrix with βI for C, whose largest
    eigenvalue depends only on H, RᵀR and β. When the guess is good R is small, so a loose β will
    do, however closely the leading eigenvalues crowd.
    """
    basis, wide = orthonormal(guide), tall.T
    image = wide @ (tall @ basis)
    h = basis.T @ image
    r: Any = np.linalg.qr(image - basis @ h, mode="r")  # square, with the same RᵀR
    # The matrix in `upper_bound` has 2·len(h) columns. The 1 keeps an allowance with no guide.
    rounding = _BASIS_ERROR * (2 * len(h) + 1)

    def upper_bound(beta: float) -> float:
        """The largest eigenvalue with βI for C, rounded up."""
        blocks = np.block([[h, r.T], [r, beta * np.eye(len(h))]])
        return float(np.linalg.eigvalsh(blocks).max(initial=beta)) * (1 + rounding)

    top_of_h = float(np.linalg.eigvalsh(h).max(initial=0.0))
    parts = tall.factors if isinstance(tall, Product) else [tall]
    seed = digest(*(x for a in parts for x in (a.format, a.shape, a.indptr, a.indices, a.data)))
    # The largest eigenvalue of C lies between `ritz` and β, so no later β can be below `ritz`.
    for ritz, beta in enclosures(lambda x: wide @ (tall @ x), basis, seed):
        yield EigenvalueBounds(max(top_of_h, ritz), upper_bound(ritz), upper_bound(beta), rounding)


def orthonormal(guide: Matrix) -> Matrix:
    """Orthonormal columns that span the guide, whatever its scale and even if it holds NaN."""
    guide = np.where(np.isfinite(guide), guide, 0.0)
    largest = np.abs(guide).max(axis=0)
    return np.linalg.qr(guide[:, largest > 0] / largest[largest > 0])[0]


def _root(gaps: Vector, log_product: float) -> float:
    """The e > 0 with Σ log(e + gaps) = log_product, approached from above."""
    # In log e the sum is convex and increasing, so Newton's method stays above the root.
    log_e = log_product / len(gaps)
    for _ in range(_ROOT_STEPS):
        e = max(math.exp(log_e), UNDERFLOW)
        step = float((np.log(e + gaps).sum() - log_product) / (e / (e + gaps)).sum())
        log_e -= step
        if step < _ROOT_TOL:
            break
    return math.exp(log_e)


def _append(vectors: Matrix, count: int, vector: Vector) -> float:
    """Store `vector` as row `count`, made orthonormal to the rows before it.

    Returns the length of its part that is orthogonal to them, or 0 if it has none.
    """
    known = vectors[:count]
    for _ in range(_MOST_PROJECTIONS):  # repeat while the projection cancels most of the vector
        before = float(np.linalg.norm(vector))
        vector = vector - (known @ vector) @ known
        length = float(np.linalg.norm(vector))
        if length > before / 2:
            vectors[count] = vector / length
            return length
    return 0.0
