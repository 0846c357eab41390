"""Proven upper bounds on the dual norm, which for given weights is a spectral norm.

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

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Matrix, Vector, as_dense, power_of_two
from convexmc.linalg.cholesky import least_multiple, proven_ceiling
from convexmc.linalg.lanczos import EigenvalueBounds, gram_enclosures, orthonormal
from convexmc.linalg.lazy import Product
from convexmc.linalg.rounding import magnitudes, normalized, raised
from convexmc.program.candidate import Candidate
from convexmc.program.operators import Entries, Operator
from convexmc.program.program import Program

#: Up to this length of the shorter side, the bound is deterministic.
MAX_GRAM_SIDE = 3000

_DENSE_CELLS = 2**20  # a dense block of this many cells is no burden
_ALWAYS_DENSE_CELLS = 2**16  # up to here, a dense matrix is quicker however few its entries
_FORMED_CELLS = 2**22  # up to here, an adjoint that is a product is formed
_SPARSE_COST = 150  # one multiplication in a sparse product takes as long as this many dense ones
_EXTRA_VECTORS = 16  # eigenvectors that are sought for a second attempt at a Lanczos bound
_RESTARTS = 6  # the most rounds that ARPACK gets to find them


class SpectralBound(NamedTuple):
    """A `value` that is at least the spectral norm.

    If it is `probabilistic`, it is wrong with a chance of at most `lanczos.FAILURE_PROBABILITY`.
    `rounding` is the share of it that only allows for rounding.
    """

    value: float
    probabilistic: bool = False
    rounding: float = 0.0


def dual_norm_bound(
    program: Program, candidate: Candidate, dual: Enclosure, enough: float = 0.0
) -> SpectralBound:
    """A number d that is at least the dual norm of Z = A*(z), for every z within `dual`.

    The norm is at least the weighted trace norm for any weights p and q in its sets, so the
    spectral norm of diag(p)^−½ Z diag(q)^−½ will do. The candidate suggests the weights, and its
    factors the leading singular vectors. The caller has no use for a bound below `enough`.
    """
    operator, norm = program.operator, program.norm
    z, radius = (part[: len(operator)] for part in dual)
    roots = norm.split(np.sqrt(norm.feasible(candidate.weights)))
    factors = candidate.left, candidate.right
    central_roots = norm.split(np.sqrt(norm.feasible(None)))
    # Z is taken in the unit of the largest z_t. Any rounding in forming it widens the radius.
    shares, unit = normalized(z)
    if operator.adjoint_fill > _FORMED_CELLS and norm.rectangular:
        d = _product_bound(operator, shares, roots, candidate.right, enough / unit)
    else:
        formed = sp.coo_array(operator.adjoint(shares))
        cells = Entries(formed.row, formed.col, operator.shape)
        if norm.rectangular:
            d = spectral_bound(cells, formed.data, roots, factors, enough / unit)
        elif norm.size <= MAX_GRAM_SIDE:
            d = _eigenvalue_bound(cells, formed.data, roots[0], central_roots[0])
        else:
            d = _shifted_bound(cells, formed.data, roots, factors)
        radius = radius + operator.roundings * EPS * raised(z, UNDERFLOW)
    d = d._replace(value=d.value * unit)
    if not radius.any():
        return d
    # The true z is within `radius` of this one. The triangle inequality adds the dual norm of the
    # difference, bounded with the central weights, since the candidate's may be near 0. For a
    # semidefinite X, d is the top eigenvalue of −(Z + Zᵀ), which is at most twice that norm.
    gain = 1.0 if norm.rectangular else 2.0
    rest = gain * schur_bound(operator, radius, *central_roots)
    value = min(math.inf, (d.value + rest) * (1 + 2 * EPS))
    return SpectralBound(value, d.probabilistic, d.rounding + rest / (value or 1.0))


def spectral_bound(
    cells: Entries,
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
    # Rows and columns with no entry are left out, and the shorter side is put second.
    sides = map(_occupied, (cells.rows, cells.cols), divisors, factors)
    (rows, a, _), (cols, b, guide) = sorted(sides, key=lambda side: -len(side[1]))
    cells = Entries(rows, cols, (len(a), len(b)))
    tall, unit, entry_error = _assemble(cells, entries, a, b)
    if not 0 < unit < math.inf:
        return SpectralBound(0.0 if unit == 0 else math.inf)
    # No entry of `tall` is above √2, so this cap is still above its norm, and is safe to square.
    enough = min(enough / unit, 4.0 * len(entries))
    probabilistic = len(b) > MAX_GRAM_SIDE
    # Both numbers are bounds on λ_max(AᵀA), but only `proven` allows for rounding.
    if probabilistic:
        square, proven = _lanczos_bound(tall, b[:, None] * guide, enough**2)
    else:
        square, proven = proven_ceiling(_gram(tall), enough**2)
    # Either route sums at most `terms` products at a time, so it sees AᵀA with an error of at most
    # terms·ε·|A|ᵀ|A|, whose norm is at most that matrix's largest row sum.
    absolute, terms = abs(tall), len(a) + len(b)
    if sp.issparse(tall):
        terms = int(np.diff(tall.indptr).max() + np.bincount(tall.indices).max(initial=0))
    largest_row_sum = float((absolute.T @ (absolute @ np.ones(len(b)))).max())
    proven += terms * EPS * largest_row_sum
    bound = (math.sqrt(proven) + entry_error) * (1 + 4 * EPS)
    return SpectralBound(bound * unit, probabilistic, 1 - math.sqrt(square) / bound)


def schur_bound(operator: Operator, sizes: Vector, a: Vector, b: Vector) -> float:
    """Bound the spectral norm of diag(a)⁻¹·Z·diag(b)⁻¹, for the adjoint Z at any z of these sizes.

    It is at most √(largest row sum × largest column sum), which is doubled to allow for rounding.
    """
    shares, unit = magnitudes(sizes)
    shares *= sizes != 0
    # A divisor of 0 makes the bound infinite, but only if its row or column has an entry.
    inverses = 1 / a[:, None], 1 / b[:, None]
    finite = (np.where(inverse < math.inf, inverse, 1) for inverse in inverses)
    bound = 2.0
    # One pass is for the rows, and one for the columns. Each `sums` lacks its own side's divisor.
    for sums, inverse in zip(operator.absolute.products(shares, *finite), inverses, strict=True):
        bound *= float(np.where(sums > 0, np.sqrt(sums) * np.sqrt(inverse), sums).max())
    return bound * unit


def _occupied(index: Indices, divisors: Vector, factor: Matrix) -> tuple[Indices, Vector, Matrix]:
    """The index, the divisors and the factor of one side, for only the rows that have an entry."""
    used = np.bincount(index, minlength=len(divisors)) > 0
    if used.all():
        return index, divisors, factor
    return (np.cumsum(used) - 1)[index], divisors[used], factor[used]


def _eigenvalue_bound(
    cells: Entries, entries: Vector, roots: Vector, central_roots: Vector
) -> SpectralBound:
    """The dual norm for a semidefinite X: a d ≥ 0 with Z + Zᵀ + d·diag(p) ⪰ 0, for some weights p.

    Z is `cells.adjoint(entries)`. The suggested weights are roots², and may be nearly 0, so
    dividing by them would magnify rounding. Their multiple t is therefore only estimated. A
    multiple δ of the central weights is then proven to make up what is missing. The sets are
    convex, so d = t + δ.
    """
    matrix, unit, entry_error = _assemble(cells, entries, central_roots, central_roots)
    if not 0 < unit < math.inf:
        return SpectralBound(0.0 if unit == 0 else math.inf)
    slack = as_dense(matrix + matrix.T)
    shares = np.square(roots / np.where(central_roots > 0, central_roots, 1))
    if not np.isfinite(shares).all():
        return SpectralBound(math.inf)
    t = least_multiple(slack, shares) if np.ptp(shares) > 0 else 0.0
    # Each sum is rounded once, and a share a few times. The sum also has the error of Z twice.
    size = float(np.linalg.norm(slack)) + t * shares.max()
    slack.flat[:: len(slack) + 1] += t * shares
    top, delta = proven_ceiling(-slack, 0.0, size)
    value = (t + max(delta + 2 * entry_error + 8 * EPS * size, 0.0)) * (1 + 4 * EPS)
    return SpectralBound(value * unit, False, 1 - (t + top) / (value or 1.0))


def _shifted_bound(
    cells: Entries, entries: Vector, divisors: tuple[Vector, Vector], factors: tuple[Matrix, Matrix]
) -> SpectralBound:
    """`_eigenvalue_bound` for a matrix that is too large to factorise.

    With the A of `spectral_bound`, d is the top eigenvalue of −(A + Aᵀ). That is at most ‖cI − A −
    Aᵀ‖ − c for any c, and equal to that once c is 2·‖A‖.
    """
    shift = 2 * spectral_bound(cells, entries, divisors, factors).value
    diagonal = np.arange(cells.shape[0])
    rows = np.concatenate([cells.rows, cells.cols, diagonal])
    cols = np.concatenate([cells.cols, cells.rows, diagonal])
    entries = np.concatenate([-entries, -entries, shift * np.square(divisors[0])])
    shifted = spectral_bound(Entries(rows, cols, cells.shape), entries, divisors, factors)
    value = shifted.value - shift * (1 - 8 * EPS)
    return shifted._replace(value=max(value, 0.0) if value < math.inf else math.inf)


def _product_bound(
    operator: Operator,
    z: Vector,
    divisors: tuple[Vector, Vector],
    guide: Matrix,
    enough: float,
) -> SpectralBound:
    """`spectral_bound` for an adjoint that is a product of matrices, and is never formed."""
    if not 0 < (size := schur_bound(operator, np.abs(z), *divisors)) < math.inf:
        return SpectralBound(0.0 if size == 0 else math.inf)
    left, right = (sp.diags_array(np.where(by > 0, 1 / by, 0)) for by in divisors)
    unit = power_of_two(size)
    tall = Product(*map(sp.csr_array, [left, *operator.adjoint_factors(z / unit), right]))
    enough = min(enough / unit, 4.0)  # still above the norm, and safe to square
    square, proven = _lanczos_bound(tall, divisors[1][:, None] * guide, enough**2)
    # Lanczos sees products with A that are off by δ, and so with AᵀA off by 2δ‖A‖ + δ².
    error = 2 * operator.roundings * EPS * size
    bound = (math.sqrt(proven) * unit + error) * (1 + 4 * EPS)
    return SpectralBound(bound, True, 1 - math.sqrt(square) * unit / bound)


def _assemble(cells: Entries, entries: Vector, a: Vector, b: Vector) -> tuple[Any, float, float]:
    """The matrix A of `spectral_bound`, as (A/unit, unit, a bound on the norm of its error).

    Its largest entry is about 1. A unit that is 0 says that A is, and one that is not finite that
    A overflowed.
    """
    n, m = cells.shape
    dense = n * m <= max(_ALWAYS_DENSE_CELLS, 2 * len(entries)) and m <= MAX_GRAM_SIDE

    def summed(terms: Vector) -> Any:
        """The matrix with the total of the terms in each cell."""
        if dense:
            return np.bincount(cells.flat, terms, n * m).reshape(n, m)
        return cells.totals(terms)

    def divided(matrix: Any) -> Vector:
        """The stored entries of `matrix`, divided in place."""
        stored: Vector = matrix if dense else matrix.data
        if (a != 1).any() or (b != 1).any():
            by = a[:, None] * b if dense else a.repeat(np.diff(matrix.indptr)) * b[matrix.indices]
            np.divide(stored, by, out=stored, where=stored != 0)
        return stored.ravel()

    entries, scale = normalized(entries)
    matrix = summed(entries)
    sum_error: Vector = np.zeros(1)
    if np.count_nonzero(matrix if dense else matrix.data) < np.count_nonzero(entries):
        # Repeats of a cell can all but cancel, and a small divisor would magnify the rounding of
        # their sum. So split each into a head, on a grid that sums exactly, and a tiny tail.
        repeats = int(summed(np.ones(len(entries))).max())
        grid = power_of_two(8.0 * repeats)
        head = (entries + grid) - grid
        matrix = summed(head) + summed(entries - head)
        sum_error = divided(summed(np.abs(entries - head))) * (repeats * EPS)
    stored = divided(matrix)
    largest = float(np.max([stored.max(initial=0.0), -stored.min(initial=0.0), sum_error.max()]))
    if not 0 < largest < math.inf:
        return matrix, largest, 0.0
    unit = power_of_two(largest)
    stored /= unit
    # Each entry is off by a few roundings, and by `sum_error`. The Frobenius norm bounds both.
    error = 8 * EPS * np.linalg.norm(stored) + 2 * np.linalg.norm(sum_error / unit)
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


def _enclose(tall: Any, guide: Matrix, enough: float) -> EigenvalueBounds:
    """The first bounds on λ_max(AᵀA) that reach `enough`, or that more steps could improve little.

    No step can bring the upper bound below its `limit`. If that is above `enough`, the bound may
    stop as far again above it. If `enough` is 0, it must come within rounding of the limit.
    """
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

    gram, count = LinearOperator((side, side), apply, dtype=float), min(_EXTRA_VECTORS, side - 1)
    start = np.random.default_rng(0).standard_normal(side)
    try:
        return eigsh(gram, count, v0=start, ncv=4 * count, maxiter=_RESTARTS, tol=1e-6)[1]
    except ArpackError as error:
        return getattr(error, "eigenvectors", np.zeros((side, 0)))
