"""The preconditioner's correction for the directions in which a short column of W moves too slowly.

The symbols are those of `lagrangian` and `subspace`. Take a pair of singular vectors of Z̃, with the
value σ, as a column b for W. When a column of W moves along b, the norm has the curvature lam, and
Z takes σ from that. The fit adds a curvature in proportion to the column's squared length. So the
true curvature is

    c = lam − σ + (the fit's),

which is nearly 0 if σ is near lam and the column is short. The diagonal of the Hessian has no part
from Z, so it sees c + σ, and gives far too short a step. To *deflate* b is to add the missing step,
1/c − 1/(c + σ) times the gradient's component along b.
"""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.corrections import CorrectRows
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

_SHORTEST = slice(-tuning.DEFLATED, None)  # a rank step puts the shortest columns of W last


class Deflation:
    """The extra step of each of the shortest columns w_i of W, along each of a few directions b_j.

    `fit` is the diagonal of the fit's Hessian, in the shape of W. The `subspace` is that of the
    last search, and must nearly hold the point's factors.
    """

    def __init__(self, point: LagrangianValue, fit: Matrix, subspace: Subspace) -> None:
        weights = subspace.weights.astype(fit.dtype)
        self._basis, values = _directions(point, subspace, weights)
        columns = point.factors[:, _SHORTEST]
        of_fit = _fit_curvature(self._basis, columns, fit[:, _SHORTEST], weights)
        # These have a row for each b_j and a column for each w_i. The floor keeps c away from 0.
        sigma = values[:, None]
        c = point.lam * (1 + tuning.DEFLATED_FLOOR) - sigma + of_fit
        self._extra_steps = (1 / c - 1 / (c + sigma)).astype(fit.dtype)

    def __call__(self, gradient: Matrix) -> CorrectRows:
        components = self._basis.T @ gradient[:, _SHORTEST]
        moves = self._extra_steps * components

        def correct(rows: slice, scaled: Matrix) -> None:
            scaled[:, _SHORTEST] += self._basis[rows] @ moves

        return correct


def _directions(
    point: LagrangianValue, subspace: Subspace, weights: Vector
) -> tuple[Matrix, Vector]:
    """The b_j as columns of length 1 in the norm's `weights`, and their singular values σ_j.

    There are two kinds with σ near lam. The columns of an optimal W have σ = lam, and the shortest
    of them are taken. The search's extra vectors have the largest values outside W.
    """
    own = subspace.factors[:, -tuning.DEFLATED // 2 :]
    basis = np.hstack([own, subspace.extra], dtype=weights.dtype)
    lengths = np.sqrt(weights @ np.square(basis))
    basis /= np.where(lengths > 0, lengths, 1)
    own_values = np.full(own.shape[1], point.lam)
    # The Lagrangian has ν·Z. A value above lam would give a negative curvature.
    extra_values = (point.nu * subspace.values).clip(0, point.lam)
    return basis, np.append(own_values, extra_values)


def _fit_curvature(basis: Matrix, columns: Matrix, fit: Matrix, weights: Vector) -> Matrix:
    """In cell (j, i), the fit's curvature when the column w_i moves along the direction b_j.

    That move changes WWᵀ along w_i·b_jᵀ + b_j·w_iᵀ, at a rate in proportion to |w_i|. By itself it
    has about the curvature Σ_k b_kj²·fit_ki, which goes as |w_i|².

    But b_j may be the direction of a column of W, of length ℓ_j. Moving that column along w_i then
    changes WWᵀ in the very same way, at the rate ℓ_j. A gradient makes both moves at once, and
    their joint curvature goes as |w_i|² + ℓ_j². That is more by the factor 1 + ℓ_j²/|w_i|².
    """
    alone = np.square(basis).T @ fit
    components = (weights[:, None] * basis).T @ columns  # of each w_i along each b_j
    squared_along = np.square(components).sum(axis=1, keepdims=True)  # ℓ_j²
    squared_lengths = weights @ np.square(columns)  # |w_i|²
    return alone * (1 + squared_along / squared_lengths)
