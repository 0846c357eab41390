"""The columns' covariance, learned from a table with holes, as features of a trace-norm problem.

Each row y is taken to be normal, with the mean μ and the covariance K + ridge·I. Its expected
signal is then μ + K·a, where a = (K + ridge·I)⁻¹(y − μ) on the row's known cells and 0 elsewhere.

Let A have these a as its rows. With the column features B = (AᵀA/n)^−½, which is about K^½, and
lam = ridge·√n, the expected signal is exactly the optimum of ½‖Y − μ − X·Bᵀ‖² + lam·‖X‖: its
residual is ridge·A, and all the singular values of ridge·A·B equal lam. So the solver is handed its
answer, and the certificate confirms it.

The rows of A may span only a subspace, as they do if there are fewer rows than columns.
B then has a column for each axis of that subspace. The signal can still have a part beyond it,
which is K's regression on the part within. B takes that part on, and A·B does not change.
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.completion.scales import Mask, row_blocks
from convexmc.linalg.arrays import Matrix
from convexmc.problem.observations import Observations

MOST_COLUMNS = 64  # each row costs the cube of their number

_RIDGES = 0.25 ** np.arange(11)  # those of a path, for standardised columns
_SWEEPS = 2  # at each ridge, from the estimate at the one before
_MOST_NUMBERS = 10**7  # in the rows' m × m moments, which limits the rows that are learned from
_NULL = 1e-8  # a smaller share of the largest singular value of A is rounding


class Covariance:
    """The `mean` μ and the `signal` K of a table's columns, which are refined as lam falls.

    `lams` are those of a path. Weights divide a cell's ridge in a, and do not count towards K.
    """

    def __init__(self, data: Observations) -> None:
        (n, m), self._weights = data.shape, data.cells.totals(data.weights).toarray()
        self._known = self._weights > 0
        self._weights[~self._known] = typical = self._weights[self._known].mean()
        self._table = data.cells.totals(data.weights * data.values).toarray() / self._weights
        self.mean, self.signal, self._ridge = np.zeros(m), np.eye(m), math.inf
        self.lams = _RIDGES * typical * math.sqrt(n)

    def solved(self, lam: float) -> tuple[Matrix, Matrix]:
        """The features B and the optimum X at this lam, for the table less the new `mean`."""
        table, known, (n, m) = self._table, self._known, self._table.shape
        ridge, step = lam / self.lams[0], table.size * m // _MOST_NUMBERS + 1
        for falling in [*_RIDGES[(2 * ridge < _RIDGES) & (self._ridge > 2 * _RIDGES)], ridge]:
            self._ridge = falling
            for _ in range(_SWEEPS):
                self._sweep(table[::step], known[::step])
        a, noises = known * (table - self.mean), lam / math.sqrt(n) / self._weights
        for i in row_blocks(np.arange(n), m * m):
            among = self.signal * (known[i, :, None] & known[i, None]) + noises[i, None] * np.eye(m)
            a[i] = np.linalg.solve(among, a[i, :, None])[..., 0]
        if not a.any():  # the means fit every cell
            return np.eye(m), a
        _, sizes, axes = np.linalg.svd(a / math.sqrt(n), full_matrices=False)
        spanned = sizes > _NULL * sizes[0]
        sizes, axes = sizes[spanned], axes[spanned].T
        along = self.signal @ axes
        within = axes.T @ along
        beyond = (along - axes @ within) @ np.linalg.pinv(within, _NULL, hermitian=True)
        return (axes + beyond) / sizes, a @ along * sizes

    def _posterior(self, table: Matrix, known: Mask) -> tuple[Matrix, Matrix]:
        """The mean and the covariance of each row, given its known cells.

        The covariance of a row's holes is the inverse of their block of the precision matrix.
        """
        precision = np.linalg.inv(self.signal + self._ridge * np.eye(len(self.mean)))
        counts = (~known).sum(axis=1)
        covariances = np.zeros((len(table), *precision.shape))
        for count in np.unique(counts):
            i = np.flatnonzero(counts == count)[:, None, None]
            j = np.nonzero(~known[counts == count])[1].reshape(len(i), count, 1)
            covariances[i, j, j.mT] = np.linalg.inv(precision[j, j.mT])
        rows = np.where(known, table, self.mean)
        return rows - np.matvec(covariances, (rows - self.mean) @ precision), covariances

    def _sweep(self, table: Matrix, known: Mask) -> None:
        """One step of expectation and conditional maximisation.

        Each column is regressed on the others, in the rows where it is known. Plain EM would use
        every row, and for a column that is mostly missing it would take thousands of steps.
        """
        n, m = table.shape
        expected, covariances = self._posterior(table, known)
        # Second moments over all rows, then over those in which each column is known. A last column
        # of ones gives the intercept.
        rows, counts = np.column_stack([expected, np.ones(n)]), known.sum(axis=0)
        shares = np.vstack([np.ones(n) / n, (known / np.maximum(counts, 1)).T])
        second = np.array([(rows.T * own) @ rows for own in shares])
        second[:, :m, :m] += np.tensordot(shares, covariances, 1) + self._ridge * np.eye(m)
        moments, *by_column = second
        for j in np.argsort(-counts)[: np.count_nonzero(counts)]:
            precision = np.linalg.inv(by_column[j])[j]
            slopes = -precision / precision[j]
            slopes[j] = 0
            moments[j] = moments[:, j] = slopes @ moments
            moments[j, j] = slopes @ moments[j] + 1 / precision[j]
        self.mean = moments[m, :m]
        values, axes = np.linalg.eigh(moments[:m, :m] - np.outer(self.mean, self.mean))
        self.signal = (axes * np.maximum(values - self._ridge, 0)) @ axes.T
