"""Proven upper bounds on the spectral norm.

An iterative SVD approaches the spectral norm from below, so it proves nothing. Here a guess
becomes a bound through a Cholesky factorisation, or, for a matrix too large for that, through
Lanczos from a random start, with a stated chance of failure.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Matrix, Vector, longest_row, power_of_two
from convexmc.linalg.cholesky import proven_floor
from convexmc.linalg.lanczos import Enclosure, Product, gram_enclosures, orthonormal
from convexmc.problem.features import FeatureCells
from convexmc.problem.operator import Cells

#: Up to this length of the shorter side, the bound is deterministic.
MAX_GRAM_SIDE = 3000

_DENSE_CELLS = 2**20  # a dense block of this many cells is no burden
_PRODUCT_CELLS = 2**22  # up to here, AᵀZB is formed
_SPARSE_COST = 150  # one multiplication in a sparse product takes as long as this many dense ones
_SPARE, _RESTARTS = 16, 6  # eigenvectors sought for a second attempt, and ARPACK's rounds for them


class SpectralBound(NamedTuple):
    """A number that is at least the spectral norm: always, or but for `FAILURE_PROBABILITY`.

    `rounding` is the share of it that only allows for rounding.
    """

    value: float
    probabilistic: bool = False
    rounding: float = 0.0


def spectral_bound(
    cells: Cells,
    entries: Vector,
    divisors: tuple[Vector, Vector],
    factors: tuple[Matrix, Matrix],
    enough: float = 0.0,
) -> SpectralBound:
    """Bound the spectral norm of A = diag(a)⁻¹·Z·diag(b)⁻¹ from above, with (a, b) = `divisors`.

    Z is `cells.adjoint(entries)`, and 0/0 is 0. The last two arguments affect only how tight the
    bound is: the factors, times a and b, roughly span the leading singular vectors, and the caller
    has no use for a bound below `enough`.
    """
    if not entries.any():
        return SpectralBound(0.0)
    (a, b), guide = divisors, factors[1]
    if len(a) < len(b):
        cells, a, b, guide = Cells(cells.cols, cells.rows, (len(b), len(a))), b, a, factors[0]
    tall, unit, entry_error = _assemble(cells, entries, a, b)
    if not 0 < unit < math.inf:
        return SpectralBound(0.0 if unit == 0 else math.inf)
    enough, probabilistic = min(enough / unit, 4.0 * len(entries)), len(b) > MAX_GRAM_SIDE
    if probabilistic:
        square, proven = _lanczos_bound(tall, b[:, None] * guide, enough**2)
    else:
        square, proven = _cholesky_bound(_gram(tall), enough**2)
    # Either route sums at most `terms` products at a time, so it sees AᵀA with an error of at most
    # terms·ε·|A|ᵀ|A|, whose norm is at most that matrix's largest row sum.
    size, terms = abs(tall), len(a) + len(b)
    if sp.issparse(tall):
        terms = int(np.diff(tall.indptr).max() + np.bincount(tall.indices).max(initial=0))
    proven += terms * EPS * float((size.T @ (size @ np.ones(len(b)))).max())
    bound = (math.sqrt(proven) + entry_error) * (1 + 4 * EPS)
    return SpectralBound(bound * unit, probabilistic, 1 - math.sqrt(square) / bound)


def schur_bound(operator: Cells | FeatureCells, sizes: Vector, a: Vector, b: Vector) -> float:
    """Bound the spectral norm of diag(a)⁻¹·Z·diag(b)⁻¹, for the adjoint Z at any z of these sizes.

    It is at most √(largest row sum × largest column sum), which is doubled to allow for rounding.
    """
    a, b = 1 / a, 1 / b
    rows, cols = operator.absolute_sums(sizes, *(np.where(c < math.inf, c, 1) for c in (a, b)))
    sums = (np.where(own > 0, own * c, own).max() for own, c in ((rows, a), (cols, b)))
    return 2 * math.prod(map(math.sqrt, sums))


def product_bound(
    operator: FeatureCells,
    entries: Vector,
    divisors: tuple[Vector, Vector],
    factors: tuple[Matrix, Matrix],
    enough: float,
) -> tuple[SpectralBound, Vector]:
    """`spectral_bound` for AᵀZB, but for an error: the adjoint at a z of the returned sizes."""
    (n, m), cells, (a, b) = operator.shape, operator.cells, divisors
    z, repeats = cells.diagonal(entries), cells.diagonal(np.ones(len(entries))).max()
    terms = sum(longest_row(own) + longest_row(own.T) for own in (operator.a, operator.b, z))
    error = (terms + repeats + 16) * EPS * np.abs(entries)
    if min(n, m) <= MAX_GRAM_SIDE and n * m <= _PRODUCT_CELLS:
        whole = sp.coo_array(operator.adjoint(entries))
        cells = Cells(whole.row, whole.col, (n, m))
        return spectral_bound(cells, whole.data, divisors, factors, enough), error

    if not 0 < (size := schur_bound(operator, np.abs(entries), a, b)) < math.inf:
        return SpectralBound(0.0 if size == 0 else math.inf), 0 * error
    left, right = operator.a * np.where(a > 0, 1 / a, 0), operator.b * np.where(b > 0, 1 / b, 0)
    tall = Product(sp.csr_array(left).T, z / (unit := power_of_two(size)), sp.csr_array(right))
    square, proven = _lanczos_bound(tall, b[:, None] * factors[1], min(enough / unit, 4.0) ** 2)
    # Lanczos sees products with A that are off by δ, and so with AᵀA off by 2δ‖A‖ + δ².
    bound = (math.sqrt(proven) * unit + 2 * schur_bound(operator, error, a, b)) * (1 + 4 * EPS)
    return SpectralBound(bound, True, 1 - math.sqrt(square) * unit / bound), 0 * error


def _assemble(cells: Cells, entries: Vector, a: Vector, b: Vector) -> tuple[Any, float, float]:
    """A/unit, with its largest entry about 1; that unit; and a bound on the norm of its error."""
    n, m = cells.shape
    dense = n * m <= max(_DENSE_CELLS // 16, 2 * len(entries)) and m <= MAX_GRAM_SIDE

    def summed(terms: Vector) -> Any:
        if dense:
            return np.bincount(cells.flat, terms, n * m).reshape(n, m)
        return cells.adjoint(terms).tocsr()

    def divided(matrix: Any) -> Vector:
        """The stored entries of `matrix`, divided in place."""
        stored: Vector = matrix if dense else matrix.data
        if (a != 1).any() or (b != 1).any():
            by = a[:, None] * b if dense else a.repeat(np.diff(matrix.indptr)) * b[matrix.indices]
            np.divide(stored, by, out=stored, where=stored != 0)
        return stored.ravel()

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
    stored = divided(matrix)
    largest = float(np.max([stored.max(initial=0.0), -stored.min(initial=0.0), doubt.max()]))
    if not 0 < largest < math.inf:
        return matrix, largest, 0.0
    unit = power_of_two(largest)
    stored /= unit
    # Each entry is off by a few roundings, and by `doubt`. The Frobenius norm bounds their effect.
    error = 8 * EPS * np.linalg.norm(stored) + 2 * np.linalg.norm(doubt / unit)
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


def _cholesky_bound(gram: Matrix, enough: float) -> tuple[float, float]:
    """A number t for which tI − G can be factored, and the bound on λ_max(G) that this proves."""
    n, negated = len(gram), -gram
    # The allowance is below (n + 2)²·ε·t, so this t would prove `enough`.
    t = enough * (1 - (n + 2) ** 2 * EPS)
    if t and (bound := -proven_floor(negated, -t)) < math.inf:
        return t, bound
    top, margin = max(float(np.linalg.eigvalsh(gram)[-1]), EPS**2), 4 * n * EPS
    while (bound := -proven_floor(negated, -top * (1 + margin))) == math.inf:
        margin *= 16
    return top, bound


def _lanczos_bound(tall: Any, guide: Matrix, enough: float) -> tuple[float, float]:
    """A bound on λ_max(AᵀA), but for `FAILURE_PROBABILITY`, without and with its rounding.

    If the guide leaves out eigenvectors that are close to the top, the bound is loose, so they are
    sought and added to it for a second attempt.
    """
    best = _enclose(tall, guide, enough)
    if best.lower < enough < best.upper:
        wider = _enclose(tall, np.hstack([guide, _leading_beside(tall, guide)]), enough)
        best = min(best, wider, key=lambda found: found.upper)
    return best.upper / (1 + best.rounding), best.upper


def _enclose(tall: Any, guide: Matrix, enough: float) -> Enclosure:
    """The first enclosure that is good enough, or to which more steps could add little."""
    for found in gram_enclosures(tall, guide):
        slack = found.limit - enough if enough else found.rounding * found.upper
        if found.upper <= max(enough, found.limit + slack):
            break
    return found


def _leading_beside(tall: Any, guide: Matrix) -> Matrix:
    """Leading eigenvectors of AᵀA off the guide's span: as many as ARPACK finds in a few rounds."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh  # slow to import

    side, wide, basis = tall.shape[1], tall.T, orthonormal(guide)

    def apply(x: Vector) -> Vector:
        image = wide @ (tall @ (x - basis @ (x @ basis)))
        return image - basis @ (image @ basis)

    gram, count = LinearOperator((side, side), apply, dtype=float), min(_SPARE, side - 1)
    start = np.random.default_rng(0).standard_normal(side)
    try:
        return eigsh(gram, count, v0=start, ncv=4 * count, maxiter=_RESTARTS, tol=1e-6)[1]
    except ArpackError as error:
        return getattr(error, "eigenvectors", np.zeros((side, 0)))
