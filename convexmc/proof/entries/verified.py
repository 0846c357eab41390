"""Proven bounds on eigenvalues, singular values and dependencies, with their rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Matrix, Vector
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.linalg.lanczos import FAILURE_PROBABILITY, enclosures
from convexmc.linalg.lazy import conjugate_gradients
from convexmc.program.operators import Operator

#: The most numbers in one array (200 MB).
MAX_NUMBERS = 25_000_000
#: A bound that is a short formula in positive numbers is multiplied by this, to cover its own
#: rounding. It is far above the relative error of a sum of `MAX_NUMBERS` positive terms.
SAFETY = 1 + 1e-6

_FORMED = 500  # up to this size, forming a matrix costs no more than a few Lanczos runs
_POWER_STEPS = 3
_SMALLEST_SHARE = 1e-30  # a product of three such shares is far from underflow
_LANCZOS_VECTORS = 100  # about how many vectors a Lanczos run keeps
# Dependencies are sought with coefficients that are whole multiples of 1/this. It is 7!, which
# every number up to 10 divides.
_DENOMINATOR = 5040


class UnprovenError(Exception):
    """An assumption of the theorem could not be verified. The message says which."""


def require_size(numbers: int) -> None:
    """Give up on an array that is too large."""
    if numbers > MAX_NUMBERS:
        raise UnprovenError(f"too large: it needs an array of over {MAX_NUMBERS:,} numbers")


def coefficients(operator: Operator) -> tuple[sp.csr_array, sp.csr_array]:
    """The operator's `matrix`, and a bound on the error in each of its coefficients."""
    require_size(operator.coefficient_count)
    matrix = operator.matrix()
    if operator.coefficient_error == math.inf:
        return matrix, operator.roundings * EPS * operator.absolute.matrix()
    errors = operator.coefficient_error * abs(matrix)
    errors.eliminate_zeros()
    return matrix, errors


def length(vector: Vector) -> float:
    """The Euclidean length, with no square that could overflow or underflow."""
    return float(np.hypot.reduce(vector, initial=0.0))


def norm_bound(matrix: Any) -> float:
    """An upper bound on ‖|A|‖₂, for a sparse A.

    Its square is at most the largest (|A|ᵀ|A|v)_i/v_i, for any positive v (Collatz and Wielandt).
    A few steps of the power method make that nearly tight.
    """
    sizes, v = abs(matrix), np.ones(matrix.shape[1])
    if not 0 < (unit := sizes.data.max(initial=0.0)) < math.inf:
        return float(unit)
    sizes.data = np.maximum(sizes.data / unit, _SMALLEST_SHARE)
    for _ in range(_POWER_STEPS):
        image = sizes.T @ (sizes @ v)
        square, v = (image / v).max(), np.maximum(image / image.max(), _SMALLEST_SHARE)
    return float(unit * math.sqrt(square))


@dataclass
class Spectra:
    """Lower bounds on the spectra of matrices that are known only by their products.

    A small matrix is formed and factorised. A large one is left to Lanczos from a random start. Run
    number k may fail with the chance FAILURE_PROBABILITY/2ᵏ, so that all of them together stay
    within that probability. `seed` must be the `digest` of all that the matrices depend on.
    """

    seed: int
    runs: int = 0
    #: Whether any bound that was returned rests on a random start.
    probabilistic: bool = False

    def least_eigenvalue(
        self,
        apply: Callable[[Vector], Vector],
        size: int,
        largest: float,
        error: float,
        formed: int = _FORMED,
    ) -> float:
        """A lower bound on λ_min of a symmetric H, or 0 if no positive one is proven.

        ‖H‖₂ is at most `largest`, and apply(v) is within error·‖v‖ of Hv. Up to the size `formed`,
        and where Lanczos cannot decide, the bound comes from a Cholesky factorisation.
        """
        if not size:
            return math.inf
        if not largest + error < math.inf:
            return 0.0
        # Either route multiplies at most `size` orthonormal vectors, and sees H with each of those
        # errors on both sides of the diagonal.
        allowance = 2 * math.sqrt(size) * (error + EPS * largest)
        if size > formed:
            require_size(_LANCZOS_VECTORS * size)
            self.runs += 1
            start = np.zeros((size, 0)), self.seed + self.runs, FAILURE_PROBABILITY / 2**self.runs
            for ritz, top in enclosures(lambda v: largest * v - apply(v), *start):
                # λ_min is between these two, and the run may stop once they are within a factor 2.
                lower, estimate = largest - top - allowance, largest - ritz - allowance
                if estimate <= 0:
                    return 0.0
                if lower > estimate / 2:
                    break
            if lower > 0:
                self.probabilistic = True
                return lower
        require_size(size**2)
        matrix = np.array([apply(column) for column in np.eye(size)])
        return max(least_eigenvalue(matrix) - allowance, 0.0)

    def least_singular_value(
        self, gram: Callable[[Vector], Vector], size: int, largest: float, error: float
    ) -> float:
        """A lower bound on σ_min of a matrix A with `size` columns, where gram(v) is AᵀAv.

        ‖A‖₂ is at most `largest`, and a product with A or Aᵀ errs by `error` times its vector.
        """
        gram_error = error * (2 * largest + error) + UNDERFLOW
        return math.sqrt(self.least_eigenvalue(gram, size, largest * largest, gram_error))


@np.errstate(all="ignore")
def singular_values(left: Matrix, right: Matrix) -> tuple[Vector, float]:
    """The singular values of a matrix near left @ right.T, and a bound on its distance from that.

    The distance is in the Frobenius norm. LAPACK's QR and SVD are taken to have the backward error
    γ of `proof.norms`. The two factorisations, their product and the SVD then each move the matrix
    by at most γ·Σ|left_k|·|right_k|, over the columns k.
    """
    size = np.hypot.reduce(abs(left), initial=0.0) @ np.hypot.reduce(abs(right), initial=0.0)
    if not 4 * size < math.inf:
        return np.zeros(0), math.inf
    a, b = (np.asarray(np.linalg.qr(factor, mode="r")) for factor in (left, right))
    gamma = 2 * (max(len(left), len(right)) + left.shape[1] + 8) * EPS
    return np.linalg.svd(a @ b.T, compute_uv=False), float(4 * gamma * size + min(size, UNDERFLOW))


def null_vectors(columns: sp.csr_array, basic: Indices) -> sp.csc_array:
    """A basis of the null space of a matrix whose `basic` columns are a basis of its range.

    Each other column is fitted by those, and the rounded coefficients are checked in whole numbers.
    A vector that fails the check is unknown, and is filled with NaN.
    """
    count, kept, sizes = columns.shape[1], columns[:, basic], abs(columns)
    gram, is_used = kept.T @ kept, sizes.sum(axis=0) > 0
    fractional = (columns != columns.rint()).sum(axis=0) > 0
    found = [sp.eye_array(count, format="csc")[:, ~is_used]]
    for column in np.setdiff1d(np.flatnonzero(is_used), basic):
        null = _DENOMINATOR * np.eye(1, count, column)[0]
        fit = conjugate_gradients(gram.dot, columns @ null @ kept, EPS, 0.0, 10 * count)
        null[basic] = -np.rint(fit)
        # Doubles multiply and add whole numbers below 2⁵³ exactly.
        is_exact = not null[fractional].any() and (sizes @ abs(null) < 2**53).all()
        is_null = is_exact and not (columns @ null).any()
        found.append(sp.csc_array(np.where(is_null, null, np.nan)[:, None]))
    return sp.hstack(found, "csc")
