"""A preconditioner for features that are correlated, as sparse ones that overlap usually are.

With features, the data see X = UVᵀ only through the row features times U and the column features
times V. The fit's curvature in each column of U is then about a multiple of G, the Gram matrix of
the row features, whose large eigenvalues a diagonal does not see. Likewise for V.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.partial_svd import leading_vectors
from convexmc.solvers import tuning


class Correlation:
    """The Gram matrix G = Fᵀ·diag(counts)·F, approximated by a diagonal plus LLᵀ.

    F has a row of features for each row of the data, and `counts` are those rows' numbers of
    observations. L has few columns, and comes from Nyström's method: L = G·B, for leading
    directions B that are scaled so that BᵀGB = I. The diagonal is the part of G's own that LLᵀ
    leaves out.
    """

    def __init__(self, features: Any, counts: Indices) -> None:
        root = features * np.sqrt(counts)[:, None]  # G = rootᵀ·root
        diagonal = counts @ (features * features)
        # The leading directions are sought after scaling, or common features would fill them.
        scale = 1 / np.sqrt(diagonal + diagonal.mean())
        width = min(tuning.CORRELATED, *root.shape)
        block = np.random.default_rng(0).standard_normal((len(scale), width))
        values, vectors = leading_vectors(
            root * scale, block[:, :0], block, width, tuning.CORRELATED_DEPTH
        )
        kept = values > tuning.CORRELATED_CUT * values[0]
        directions = scale[:, None] * vectors[:, kept] / values[kept]
        self._leading = root.T @ (root @ directions)  # L
        explained = np.vecdot(self._leading, self._leading) / diagonal
        self._unexplained = np.fmax(1 - explained, tuning.UNEXPLAINED)
        self._trace = diagonal.sum()

    def inverse(self, fit: Matrix, rest: Vector) -> Callable[[Matrix], Matrix]:
        """The function that multiplies each column of a gradient by its inverse Hessian.

        `fit` is the diagonal of the fit's Hessian, in the shape of the factor. `rest` is what the
        norm adds to it in each row.

        The Hessian in column c is taken to be s_c·G + diag(rest), where the multiple s_c is read
        from the fit's diagonal, fit[:, c]. That is a diagonal D_c plus s_c·LLᵀ, which Woodbury's
        identity inverts through the small matrix I + s_c·LᵀD_c⁻¹L.
        """
        dtype = fit.dtype
        multiples = (fit.sum(axis=0) / self._trace)[:, None, None]
        diagonals = fit * self._unexplained[:, None] + rest[:, None]
        scale = (1 / diagonals).astype(dtype)
        leading = self._leading.astype(dtype)
        # These arrays have one small matrix for each column c. The first is LᵀD_c⁻¹L.
        grams = np.array([(leading.T * own) @ leading for own in scale.T], float)
        small = np.eye(leading.shape[1]) + multiples * grams
        cores = (multiples * np.linalg.inv(small)).astype(dtype)

        def apply(gradient: Matrix) -> Matrix:
            scaled = gradient * scale
            coefficients = np.matvec(cores, scaled.T @ leading)  # a row for each column c
            return scaled - scale * (leading @ coefficients.T)

        return apply
