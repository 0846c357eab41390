"""A preconditioner for features that are correlated, as sparse ones that overlap usually are.

The fit's curvature in each column of U is about a multiple of G, the Gram matrix of the row
features, whose large eigenvalues a diagonal does not see. Likewise for V.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers import tuning

_DEPTH = 3  # Krylov terms: the directions need only be rough
_UNEXPLAINED = 0.01  # the least share of the diagonal that stays there, which keeps float32 stable


class Correlation:
    """G = Aᵀ·diag(counts)·A as a diagonal plus LLᵀ, where L is from Nyström's method."""

    def __init__(self, features: Any, counts: Indices) -> None:
        tall, diagonal = features * np.sqrt(counts)[:, None], counts @ (features * features)
        roots, width = 1 / np.sqrt(diagonal + diagonal.mean()), min(tuning.CORRELATED, *tall.shape)
        block = np.random.default_rng(0).standard_normal((len(roots), width))
        values, vectors = leading_vectors(tall * roots, block[:, :0], block, width, _DEPTH)
        live = values > 1e-6 * values[0]
        self._leading = tall.T @ (tall @ (roots[:, None] * vectors[:, live] / values[live]))
        explained = np.vecdot(self._leading, self._leading) / diagonal
        self._trace, self._shares = diagonal.sum(), np.fmax(1 - explained, _UNEXPLAINED)

    def inverse(self, fit: Matrix, rest: Vector) -> Callable[[Matrix], Matrix]:
        """By Woodbury, column c times (D_c + s_c·LLᵀ)⁻¹, whose diagonal is fit[:, c] + rest."""
        dtype, sizes = fit.dtype, (fit.sum(axis=0) / self._trace)[:, None, None]
        scale = (1 / (fit * self._shares[:, None] + rest[:, None])).astype(dtype)
        leading = self._leading.astype(dtype)
        grams = np.array([(leading.T * own) @ leading for own in scale.T], float)
        cores = (sizes * np.linalg.inv(np.eye(leading.shape[1]) + sizes * grams)).astype(dtype)

        def apply(gradient: Matrix) -> Matrix:
            scaled = gradient * scale
            return scaled - scale * (leading @ np.matvec(cores, scaled.T @ leading).T)

        return apply
