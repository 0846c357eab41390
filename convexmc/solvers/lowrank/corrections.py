"""Corrections to a diagonal preconditioner, each for one part of the Hessian off its diagonal.

The variables are the entries of a matrix W, and a gradient has the same shape. Throughout, `scale`
is the inverse of the Hessian's diagonal, in that shape too. So with no correction, the
preconditioned gradient is gradient * scale.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector

#: Takes a batch of rows and those rows of gradient * scale, which it corrects in place.
CorrectRows = Callable[[slice, Matrix], None]
#: Takes a gradient, does any work that needs all of its rows, and leaves the rest for each batch.
Correction = Callable[[Matrix], CorrectRows]


class RowPenalties:
    """The correction for a penalty on the length of each row, which adds ρ_i·W_i W_iᵀ to its block.

    Let D be the diagonal in row i, and d = D⁻¹W_i. By the Sherman–Morrison formula,

        (D + ρ_i·W_i W_iᵀ)⁻¹ = D⁻¹ − n nᵀ,  where n = d·√(ρ_i / (1 + ρ_i·⟨d, W_i⟩)).
    """

    def __init__(self, rho: Vector, factors: Matrix, scale: Matrix) -> None:
        d = scale * factors
        squared_multiples = rho / (1 + rho * np.vecdot(d, factors))
        d *= np.sqrt(squared_multiples).astype(scale.dtype)[:, None]
        self._n = d  # with a row for each i

    def __call__(self, gradient: Matrix) -> CorrectRows:
        def correct(rows: slice, scaled: Matrix) -> None:
            n = self._n[rows]
            scaled -= np.vecdot(n, gradient[rows])[:, None] * n

        return correct


class BlockInverses:
    """The correction that replaces the diagonal, in some runs of rows, by a better inverse.

    Each of the `inverses` is a run of rows, and the function to apply to those rows of a gradient.
    """

    def __init__(
        self, inverses: Sequence[tuple[slice, Callable[[Matrix], Matrix]]], scale: Matrix
    ) -> None:
        self._inverses, self._scale = inverses, scale

    def __call__(self, gradient: Matrix) -> CorrectRows:
        whole = gradient * self._scale
        for rows, inverse in self._inverses:
            whole[rows] = inverse(gradient[rows])

        def correct(rows: slice, scaled: Matrix) -> None:
            scaled[:] = whole[rows]

        return correct
