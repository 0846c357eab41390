"""The columns' covariance, learned from a table with holes, as features of a trace-norm problem.

Each row y is taken to be normal, with the mean μ and the covariance K + ridge·I. Its expected
signal is then μ + K·a, where a = (K + ridge·I)⁻¹(y − μ) on the row's known cells and 0 elsewhere.

Let A have these a as its rows. With the column features B = (AᵀA/n)^−½, which is about K^½, and
lam = ridge·√n, the expected signal is exactly the optimum of ½‖Y − μ − X·Bᵀ‖² + lam·‖X‖: its
residual is ridge·A, and all the singular values of ridge·A·B equal lam. So the solver is handed its
answer, and the certificate confirms it.
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.completion.scales import Mask, row_blocks
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.observations import Observations

MOST_COLUMNS = 64  # each row costs the cube of their number
#: The ridges of a path, for standardised columns.
RIDGES = 0.25 ** np.arange(11)

_SWEEPS = 2  # at each ridge, from the estimate at the one before
_MOST_NUMBERS = 10**7  # in the rows' m × m moments, which limits the rows that are learned from
_NULL = 1e-8  # a smaller share of the largest singular value of A is rounding


class Covariance:
    """The `mean` μ and the `signal` K of a table's columns, which are refined as lam falls."""

    def __init__(self, data: Observations) -> None:
        weights = data.cells.totals(data.weights).toarray()
        self._known, m = weights > 0, data.shape[1]
        sums = data.cells.totals(data.weights * data.values).toarray()
        self._table = sums / np.where(self._known, weights, 1)
        self.mean, self.signal, self._ridge = np.zeros(m), np.eye(m), math.inf

    def solved(self, lam: float) -> tuple[Matrix, Matrix]:
        """The features B and the optimum X at this lam, for the table less the new `mean`."""
        table, known, (n, m) = self._table, self._known, self._table.shape
        ridge, step = lam / math.sqrt(n), table.size * m // _MOST_NUMBERS + 1
        for falling in [*RIDGES[(2 * ridge < RIDGES) & (self._ridge > 2 * RIDGES)], ridge]:
            self._ridge = falling
            for _ in range(_SWEEPS):
                self._sweep(table[::step], known[::step])
        centred = (known * (table - self.mean))[..., None]
        blocks = row_blocks(np.arange(n), m * m)
        a = np.vstack([np.linalg.solve(self._among(known[i]), centred[i])[..., 0] for i in blocks])
        _, sizes, axes = np.linalg.svd(a / math.sqrt(n), full_matrices=False)
        sizes[sizes <= _NULL * sizes[0]] = 1
        return axes.T / sizes, a @ self.signal @ axes.T * sizes

    def _among(self, known: Mask) -> Matrix:
        """For each row, the covariance of its known cells, with the identity elsewhere."""
        identity = np.eye(len(self.mean))
        both = known[:, :, None] & known[:, None]
        return np.where(both, self.signal + self._ridge * identity, identity)

    def _sweep(self, table: Matrix, known: Mask) -> None:
        """One step of expectation and conditional maximisation.

        Each column is regressed on the others, in the rows where it is known. Plain EM would use
        every row, and for a column that is mostly missing it would take thousands of steps.
        """
        n, m = table.shape
        total = self.signal + self._ridge * np.eye(m)
        gains = total @ (np.linalg.inv(self._among(known)) * known[:, None])
        expected: Vector = self.mean + (gains @ (table - self.mean)[..., None])[..., 0]
        # Each row's expected second moments, with a last column of ones for the intercept.
        rows = np.column_stack([expected, np.ones(n)])
        by_row = rows[:, :, None] * rows[:, None]
        by_row[:, :m, :m] += total - gains @ total + self._ridge * np.eye(m)
        moments, counts = by_row.mean(axis=0), known.sum(axis=0)
        by_column = np.tensordot((known / np.maximum(counts, 1)).T, by_row, 1)
        for j in np.argsort(-counts)[: np.count_nonzero(counts)]:
            precision = np.linalg.inv(by_column[j])[j]
            slopes = -precision / precision[j]
            slopes[j] = 0
            moments[j] = moments[:, j] = slopes @ moments
            moments[j, j] = slopes @ moments[j] + 1 / precision[j]
        self.mean = moments[m, :m]
        values, axes = np.linalg.eigh(moments[:m, :m] - np.outer(self.mean, self.mean))
        self.signal = (axes * np.maximum(values - self._ridge, 0)) @ axes.T
