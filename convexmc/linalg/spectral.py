"""Proven upper bounds on the spectral norm.

An iterative SVD approaches the spectral norm from below, so it proves nothing. Here a guess
becomes a bound through a Cholesky factorisation, or, for a matrix too large for that, through
Lanczos from a random start, with a stated chance of failure.
"""

from __future__ import annotations

import math
import sys
import zlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix, Shape, Vector, power_of_two
from convexmc.linalg.lanczos import enclosures
from convexmc.linalg.lowrank import orthonormalize
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.linalg.pattern import Pattern

#: Up to this length of the shorter side, not counting empty lines, the bound is deterministic.
MAX_GRAM_SIDE = 3000

_DENSE_CELLS = 2**20  # a dense block of this many cells is no burden
_EIGENVALUE_SIDE = 150  # below this, computing every eigenvalue costs less than a failed guess
_SPARSE_COST = 150  # one multiplication in a sparse product takes as long as this many dense ones
# Vectors deflated at a second attempt, and the search for them.
_SPARE, _SEARCHES, _SEARCH_DEPTH = 16, 3, 8
_BASIS_ERROR = 1024 * EPS  # per column: loss of orthogonality, and LAPACK's backward error


class SpectralBound(NamedTuple):
    """A number that is at least the spectral norm: always, or but for `FAILURE_PROBABILITY`."""

    value: float
    probabilistic: bool


def spectral_bound(
    rows: Indices,
    cols: Indices,
    entries: Vector,
    shape: Shape,
    *,
    divisors: tuple[Vector, Vector] | None = None,
    subspace: tuple[Matrix, Matrix] | None = None,
    enough: float = 0.0,
) -> SpectralBound:
    """Bound the spectral norm of A = Σ_t entries[t]·e_rows[t] e_cols[t]ᵀ from above.

    With `divisors` (a, b), cell (i, j) of A is divided by a_i·b_j, unless it is 0. The two hints
    affect only how tight and how fast the bound is. `subspace` roughly spans the leading left and
    right singular vectors, and the caller has no use for a bound below `enough`.
    """
    if not entries.any():
        return SpectralBound(0.0, False)
    a, b = divisors or (np.ones(shape[0]), np.ones(shape[1]))
    other, guide = subspace or (np.zeros((shape[0], 0)), np.zeros((shape[1], 0)))
    if min(shape) > _EIGENVALUE_SIDE:  # empty rows and columns would only cost time and memory
        (rows, a, other), (cols, b, guide) = _in_use(rows, a, other), _in_use(cols, b, guide)
    if len(a) < len(b):
        rows, cols, a, b, guide = cols, rows, b, a, other
    tall, unit, entry_error = _assemble(rows, cols, entries, a, b)
    if not 0 < unit < math.inf:
        return SpectralBound(0.0 if unit == 0 else math.inf, False)
    enough, probabilistic = min(enough / unit, 4.0 * len(entries)), len(b) > MAX_GRAM_SIDE
    if probabilistic:
        square = _deflated_bound(tall, guide, enough**2)
    else:
        square = _cholesky_bound(_gram(tall), guide, enough**2)
    # Either route sums at most `terms` products at a time, so it sees AᵀA with an error of at most
    # terms·ε·|A|ᵀ|A|, whose norm is at most that matrix's largest row sum.
    size, terms = abs(tall), len(a) + len(b)
    if sp.issparse(tall):
        terms = int(np.diff(tall.indptr).max() + np.bincount(tall.indices).max(initial=0))
    square += terms * EPS * float((size.T @ (size @ np.ones(len(b)))).max())
    return SpectralBound((math.sqrt(square) + entry_error) * (1 + 4 * EPS) * unit, probabilistic)


def _in_use(lines: Indices, divisor: Vector, guide: Matrix) -> tuple[Indices, Vector, Matrix]:
    """`lines` renumbered without gaps, and the parts of `divisor` and `guide` that go with them."""
    used = np.bincount(lines, minlength=len(guide)) > 0
    if used.all():
        return lines, divisor, guide
    return (np.cumsum(used) - 1)[lines], divisor[used], guide[used]


def _basis(guide: Matrix) -> Matrix:
    """Orthonormal columns that span the guide, whatever its scale and even if it holds NaN."""
    guide = np.where(np.isfinite(guide), guide, 0.0)
    largest = np.abs(guide).max(axis=0)
    return orthonormalize(guide[:, largest > 0] / largest[largest > 0])


def _assemble(
    rows: Indices, cols: Indices, entries: Vector, a: Vector, b: Vector
) -> tuple[Any, float, float]:
    """A/unit, with its largest entry about 1; that unit; and a bound on the norm of its error."""
    n, m = shape = len(a), len(b)
    dense = n * m <= max(_DENSE_CELLS // 16, 2 * len(entries)) and m <= MAX_GRAM_SIDE

    def summed(terms: Vector) -> Any:
        if dense:
            return np.bincount(rows * m + cols, terms, n * m).reshape(shape)
        return sp.csr_array((terms, (rows, cols)), shape=shape)

    def divided(matrix: Any) -> Vector:
        """The stored entries of `matrix`, divided in place."""
        cells: Vector = matrix if dense else matrix.data
        if (a != 1).any() or (b != 1).any():
            by = a[:, None] * b if dense else a.repeat(np.diff(matrix.indptr)) * b[matrix.indices]
            np.divide(cells, by, out=cells, where=cells != 0)
        return cells.ravel()

    scale = power_of_two(min(float(np.abs(entries).max()), sys.float_info.max))
    entries = entries / scale
    matrix = summed(entries)
    doubt: Vector = np.zeros(1)
    if np.count_nonzero(matrix if dense else matrix.data) < np.count_nonzero(entries):
        # Repeats of a cell can all but cancel, and a small divisor would magnify the rounding of
        # their sum. So split each into a head, on a grid that sums exactly, and a tiny tail.
        repeats = int(summed(np.ones(len(entries))).max())
        grid = power_of_two(8.0 * repeats)
        head = (entries + grid) - grid
        matrix = summed(head) + summed(entries - head)
        doubt = divided(summed(np.abs(entries - head))) * (repeats * EPS)
    cells = divided(matrix)
    largest = float(np.max([cells.max(initial=0.0), -cells.min(initial=0.0), doubt.max()]))
    if not 0 < largest < math.inf:
        return matrix, largest, 0.0
    unit = power_of_two(largest)
    cells /= unit
    # Each entry is off by a few roundings, and by `doubt`. The Frobenius norm bounds their effect.
    error = 8 * EPS * np.linalg.norm(cells) + 2 * np.linalg.norm(doubt / unit)
    return matrix, max(unit * scale, sys.float_info.min * EPS), float(error)


def _gram(tall: Any) -> Matrix:
    """AᵀA as a dense array. Long rows go through BLAS, in blocks; short rows stay sparse."""
    if not sp.issparse(tall):
        return np.asarray(tall.T @ tall)
    side = tall.shape[1]
    is_long = np.diff(tall.indptr) > side / math.sqrt(_SPARSE_COST)
    short, long = tall[~is_long], tall[is_long]
    gram: Matrix = (short.T.tocsr() @ short).toarray()
    height = max(_DENSE_CELLS // side, side // 2)
    for start in range(0, long.shape[0], height):
        block = long[start : start + height].toarray()
        gram += block.T @ block
    return gram


def _cholesky_bound(gram: Matrix, guide: Matrix, enough: float) -> float:
    """A number t ≥ λ_max(G), proven by factoring tI − G.

    If floating-point Cholesky of a symmetric n × n matrix M runs to completion, then
    λ_min(M) ≥ −(n + 1)·ε·trace(M) (Demmel's bound; Rump, BIT 46, 2006).
    """
    n = len(gram)

    def proven(t: float) -> float | None:
        shifted = -gram
        shifted.flat[:: n + 1] += t
        try:
            np.linalg.cholesky(shifted)
        except np.linalg.LinAlgError:
            return None
        return t + (n + 2) * EPS * float(shifted.trace()) + EPS * t

    if n > _EIGENVALUE_SIDE and enough > 0:
        # Half-way from an estimate to what the caller needs is likely both to hold and to do.
        basis = _basis(guide)
        estimate = float(np.linalg.eigvalsh(basis.T @ gram @ basis).max(initial=0.0))
        if estimate < enough and (bound := proven((estimate + enough) / 2)) is not None:
            return bound
    top, margin = max(float(np.linalg.eigvalsh(gram)[-1]), EPS**2), 4 * n * EPS
    while (bound := proven(top * (1 + margin))) is None:
        margin *= 16
    return bound


def _deflated_bound(tall: Any, guide: Matrix, enough: float) -> float:
    """A number t ≥ λ_max(G), G = AᵀA, but for a chance of `FAILURE_PROBABILITY`.

    In an orthonormal basis [Q, Q⊥], G = [[H, Rᵀ], [R, C]]. If C ⪯ βI then G is at most the same
    matrix with βI for C, whose largest eigenvalue depends only on H, RᵀR and β. When Q holds the
    leading eigenvectors R is small, so a loose β will do. If the guide leaves out some that are
    close to the top, the bound is loose, so they are sought and deflated for a second attempt.
    """
    seed = zlib.crc32(tall.data)  # repeatable, yet no solver can have steered by this start
    rows = np.repeat(np.arange(tall.shape[0], dtype=np.int32), np.diff(tall.indptr))
    tall = Pattern(rows, tall.indices, tall.shape).matrix(tall.data)
    basis = _basis(guide)
    estimate, bound = _arrow_bound(tall, basis, enough, seed, hasty=True)
    if not estimate < enough < bound:
        return bound
    block: Matrix = np.random.default_rng(0).standard_normal((len(basis), _SPARE))
    for _ in range(_SEARCHES):
        block = leading_vectors(tall, basis, block, _SPARE, _SEARCH_DEPTH)[1]
    wider = _basis(np.hstack([basis, block]))
    return min(bound, _arrow_bound(tall, wider, enough, seed + 1, hasty=False)[1])


def _arrow_bound(
    tall: Any, basis: Matrix, enough: float, seed: int, hasty: bool
) -> tuple[float, float]:
    """An estimate of λ_max(G) from below, and the bound on it with Q = `basis`.

    If `hasty`, it gives up as soon as it is clear that only a better Q could give `enough`.
    """
    wide = tall.T
    image = wide @ (tall @ basis)
    head = basis.T @ image
    coupling = np.asarray(np.linalg.qr(image - basis @ head, mode="r"))

    def top(beta: float) -> float:
        arrow = np.block([[head, coupling.T], [coupling, beta * np.eye(len(coupling))]])
        rounding = _BASIS_ERROR * (len(arrow) + 1)
        return float(np.linalg.eigvalsh(arrow).max(initial=beta)) * (1 + rounding)

    estimate, bound = float(np.linalg.eigvalsh(head).max(initial=0.0)), math.inf
    for ritz, beta in enclosures(lambda x: wide @ (tall @ x), basis, seed):
        estimate, bound, best_possible = max(estimate, ritz), top(beta), top(ritz)
        # Stop when the bound is good enough, or when more steps could gain little.
        slack = best_possible - enough if enough else _BASIS_ERROR * bound
        if bound <= max(enough, best_possible + slack):
            break
        if hasty and estimate < enough < best_possible:
            break
    return estimate, bound
