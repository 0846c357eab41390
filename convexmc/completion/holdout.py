"""Which observations are held out, and how predictions of them are scored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from convexmc.completion.centering import Centering, column_means, column_spreads, without_outliers
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss, MarginLoss, Quantile, Squared
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations

_FOLDS = 5
_ENOUGH = 5_000  # held-out cells, which measure a root mean square error to about 1%
# Columns are taken to be in different units from this `disparity` up. Within one rating scale,
# contested items and agreed ones differ by well under it.
_MIXED = 1.5


class Holdout:
    """Folds of `data`, and the error of predicting each from the rest.

    The error is the share of wrong labels for a margin loss, the root mean square error for the
    squared loss, the mean loss itself for a quantile, and otherwise the mean absolute error. If the
    columns have mixed units it is measured in each column's standard deviation, and constant
    columns are left out.
    """

    def __init__(self, data: Observations, loss: Loss, folds: int | None, seed: int) -> None:
        if folds is not None and not (isinstance(folds, Integral) and folds >= 2):
            raise ValueError(f"folds must be an integer of at least 2, got {folds}")
        Penalized(data, TraceNorm(), 1.0, loss)  # refuses values that no fit would take
        self.data, self._labels = data, isinstance(loss, MarginLoss)
        self._pinball = loss if isinstance(loss, Quantile) else None
        self._power = 2 if isinstance(loss, Squared) else 1
        typical = without_outliers(data, loss)
        spreads = column_spreads(typical, column_means(typical))
        #: The typical factor between a column's spread and the common one, beyond chance.
        self.disparity = _disparity(data, spreads)
        self.mixed = not self._labels and self.disparity > _MIXED
        units = spreads if self.mixed else np.ones(data.shape[1])

        self._fold, cells = deal(data, folds or _FOLDS, seed)
        count = folds or min(_FOLDS, math.ceil(_FOLDS * _ENOUGH / cells))
        #: For each fold in use, the observations that are scored.
        self.tests: list[Indices] = []
        for k in range(min(count, cells) if cells > 1 else 0):
            test = (self._fold == k) & (units > 0)[data.cols]
            if self.mixed:  # nothing can tell the unit of a column that is held out whole
                test &= (self.training(k).col_totals > 0)[data.cols]
            self.tests.append(np.flatnonzero(test))
        scored = np.concatenate([np.zeros(0, dtype=np.int64), *self.tests])
        self._values, self._units = data.values[scored], units[data.cols[scored]]
        self._shares = data.weights[scored] / data.weights[scored].sum()

    def __len__(self) -> int:
        return len(self._values)

    @property
    def metric(self) -> str:
        """The name of the error."""
        name = "error rate" if self._labels else "RMSE" if self._power == 2 else "MAE"
        return ("pinball loss" if self._pinball else name) + " in standard deviations" * self.mixed

    def training(self, k: int) -> Observations:
        """The observations outside fold k."""
        return self.data.subset(self._fold != k)

    def cells(self, k: int) -> tuple[Indices, Indices]:
        """The rows and columns to predict in fold k."""
        return self.data.rows[self.tests[k]], self.data.cols[self.tests[k]]

    def misses(self, predictions: Sequence[Vector]) -> Vector:
        """Each scored observation's term in the error, given the predictions for each fold."""
        y = np.concatenate(predictions)
        if self._labels:
            return ((y < 0) != (self._values < 0)).astype(float)
        if self._pinball:
            return self._pinball.value(y, self._values) / self._units
        return np.abs((y - self._values) / self._units) ** self._power

    def error(self, misses: Vector) -> float:
        """The error that `misses` add up to."""
        return float((self._shares @ misses) ** (1 / self._power))

    def best_multiple(self, base: Sequence[Vector], change: Sequence[Vector]) -> float:
        """The g for which base + g·change has the least squared error; 1 if change is 0."""
        wanted = (self._values - np.concatenate(base)) / self._units
        given = np.concatenate(change) / self._units
        size = self._shares @ np.square(given)
        return float(self._shares @ (wanted * given) / size) if size else 1.0

    def is_worse(self, misses: Vector, others: Vector) -> bool:
        """Whether `misses` exceed `others` by more than the standard error of the difference."""
        change = misses - others
        mean = self._shares @ change
        return bool(mean > np.linalg.norm(self._shares * (change - mean)))

    def baselines(self) -> dict[str, float]:
        """The errors of the column means, and of row and column offsets, with no low-rank part."""
        means, offsets = [], []
        for k in range(len(self.tests)):
            train, (rows, cols) = self.training(k), self.cells(k)
            means.append(column_means(train)[cols])
            offsets.append(Centering.fit(train, "offsets", self.mixed).restore(rows, cols, 0.0))
        return {
            name: self.error(self.misses(predictions)) if len(self) else math.nan
            for name, predictions in (("column means", means), ("offsets", offsets))
        }


def deal(data: Observations, folds: int, seed: int) -> tuple[Indices, int]:
    """Each observation's fold, or -1 if its weight is 0, and the number of cells dealt.

    Cells are dealt, not observations, so a repeated cell is never on both sides of a split. They
    are dealt row by row, so every fold leaves each row its share of them.
    """
    m, counts = data.shape[1], data.weights > 0
    cells, cell = np.unique((data.rows * m + data.cols)[counts], return_inverse=True)
    order = np.argsort(cells // m + np.random.default_rng(seed).random(len(cells)) / 2)
    fold_of_cell = np.empty(len(cells), dtype=np.int64)
    fold_of_cell[order] = np.arange(len(cells)) % folds
    fold = np.full(len(data), -1)
    fold[counts] = fold_of_cell[cell]
    return fold, len(cells)


def _disparity(data: Observations, spreads: Vector) -> float:
    varied = spreads > 0
    if not varied.any():
        return 1.0
    freedom = np.bincount(data.cols[data.weights > 0], minlength=data.shape[1])[varied] - 1
    logs = np.log(spreads[varied])
    # Chance alone gives the logarithm of a spread a variance of at most about 1/freedom.
    excess = np.square(logs - np.average(logs, weights=freedom)) - 1 / freedom
    return math.exp(math.sqrt(max(np.average(excess, weights=freedom), 0)))
