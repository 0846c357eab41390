"""Proven bounds on eigenvalues, from a Cholesky factorisation in floating point.

If the factorisation of a symmetric n × n matrix M runs to completion, then
λ_min(M) ≥ −(n + 1)·ε·trace(M) (Demmel's bound; Rump, BIT 46, 2006).
"""

from __future__ import annotations

import math

import numpy as np
import scipy  # which loads its linalg only when that is first used

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, Vector

_LEAST_SHARE = 1e-10  # added to a share, which may be too small to divide by
_MARGIN_GROWTH = 16  # of the margin above the estimated eigenvalue, after each failed factorisation
_SEED = 0x9E3779B9  # not 0, which users draw data from: the start could then be an eigenvector
_INVERSE_ITERATIONS = 12  # enough for an estimate that is within a factor of 2 of λ_min


def proven_floor(matrix: Matrix, guess: float) -> float:
    """A lower bound on λ_min of a symmetric matrix M.

    It is `guess`, less an allowance for rounding, if M − guess·I can be factorised, and else −inf.
    """
    n, shifted = len(matrix), matrix.copy()
    shifted.flat[:: n + 1] -= guess  # the diagonal
    # This is Demmel's bound, with room for the rounding of the shift and of guess − rounding.
    rounding = (n + 2) * EPS * float(shifted.trace()) + EPS * abs(guess) + UNDERFLOW
    try:
        factor = np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return -math.inf
    return guess - rounding if np.isfinite(factor.diagonal()).all() else -math.inf


def least_eigenvalue(matrix: Matrix) -> float:
    """A lower bound on λ_min of a symmetric matrix, or 0 if no positive one is proven.

    Inverse iteration estimates λ_min from above, and `proven_floor` confirms half of that.
    """
    x = np.random.default_rng(_SEED).standard_normal(len(matrix))
    try:
        factor = scipy.linalg.cho_factor(matrix.T)
    except ValueError:  # it is not positive definite, or not finite
        return 0.0
    for _ in range(_INVERSE_ITERATIONS):
        x = scipy.linalg.cho_solve(factor, x / np.linalg.norm(x), check_finite=False)
    del factor  # it is as large as the matrix, which is copied next
    half_estimate = 0.5 / float(np.linalg.norm(x))  # ‖x‖ ≈ 1/λ_min
    return max(0.0, proven_floor(matrix, half_estimate))


def proven_ceiling(matrix: Matrix, enough: float, size: float = 0.0) -> tuple[float, float]:
    """A number t for which tI − G can be factored, and the bound on λ_max(G) that this proves.

    G is the symmetric `matrix`. If it may have negative eigenvalues, `size` is about its norm.
    A positive `enough` is tried first, since the caller has no use for a smaller bound.
    """
    n, negated = len(matrix), -matrix
    # The allowance is below (n + 2)²·ε·t, so this t would prove `enough`.
    t = enough * (1 - (n + 2) ** 2 * EPS)
    if t and (bound := -proven_floor(negated, -t)) < math.inf:
        return t, bound
    top = float(np.linalg.eigvalsh(matrix)[-1])
    margin = 4 * n * EPS * max(top, size, EPS**2)
    while (bound := -proven_floor(negated, -(top + margin))) == math.inf:
        margin *= _MARGIN_GROWTH
    return max(top, 0.0), bound


def least_multiple(matrix: Matrix, shares: Vector) -> float:
    """About the least t ≥ 0 with matrix + t·diag(shares) ⪰ 0.

    The Rayleigh quotient is accurate even where small shares make the eigenvalue itself noisy.
    """
    scales = 1 / np.sqrt(shares + _LEAST_SHARE)
    vector = scales * np.linalg.eigh(scales[:, None] * matrix * scales)[1][:, 0]
    return max(-float(vector @ matrix @ vector), 0.0)
