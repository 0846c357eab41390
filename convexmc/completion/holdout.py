"""Which observations are held out, and how predictions of them are scored."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from convexmc.completion.centering import Centering, without_outliers
from convexmc.linalg.arrays import Indices, Vector, require_count
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations

_FOLDS = 5
_ENOUGH = 5_000  # held-out cells, which measure a root mean square error to about 1%
# Columns are taken to be in different units from this `disparity` up. Within one rating scale,
# contested items and agreed ones differ by well under it.
_MIXED = 1.5


class Holdout:
    """Folds of `data`, and the error of predicting each from the rest.

    The error suits the loss, and `metric` names it. If the columns have mixed units it is measured
    in each column's standard deviation, and constant columns are left out.
    """

    def __init__(self, data: Observations, loss: Loss, folds: int | None, seed: int) -> None:
        require_count("folds", _FOLDS if folds is None else folds, least=2)
        Penalized(data, TraceNorm(), 1.0, loss)  # refuses values that no fit would take
        self.data = data
        name, self._miss, self._power = _metric(loss)
        spreads = Centering.fit(without_outliers(data, loss), "mean", scale=True).col_scales
        #: The typical factor between a column's spread and the common one, beyond chance.
        self.disparity = _disparity(data, spreads)
        self.mixed = not loss.takes_labels and self.disparity > _MIXED
        self.metric = name + " in standard deviations" * self.mixed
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

    def training(self, k: int) -> Observations:
        """The observations outside fold k."""
        return self.data.subset(self._fold != k)

    def gather(self, predict: Callable[[int, Indices, Indices], Vector]) -> Vector:
        """The results of predict(k, rows, cols) at the scored cells of each fold k, end to end."""
        rows, cols = self.data.rows, self.data.cols
        return np.concatenate([predict(k, rows[t], cols[t]) for k, t in enumerate(self.tests)])

    def misses(self, predictions: Vector) -> Vector:
        """Each scored observation's term in the error."""
        return (self._miss(predictions, self._values) / self._units) ** self._power

    def error(self, misses: Vector) -> float:
        """The error that `misses` add up to."""
        return float((self._shares @ misses) ** (1 / self._power))

    def best_gain(self, base: Vector, change: Vector) -> float:
        """The g ≥ 1 for which the predictions base + g·change have the least squared error."""
        return gain(change / self._units, (self._values - base) / self._units, self._shares)

    def is_worse(self, misses: Vector, others: Vector) -> bool:
        """Whether `misses` exceed `others` by more than the standard error of the difference."""
        change = misses - others
        mean = self._shares @ change
        return bool(mean > np.linalg.norm(self._shares * (change - mean)))

    def baseline(self, center: str, scale: bool) -> float:
        """The error of a centring alone, with no low-rank part."""

        def predict(k: int, rows: Indices, cols: Indices) -> Vector:
            return Centering.fit(self.training(k), center, scale).restore(rows, cols, 0)

        return self.error(self.misses(self.gather(predict))) if len(self) else math.nan


def gain(x: Vector, y: Vector, w: Vector) -> float:
    """The g ≥ 1 that minimises Σ w·(g·x − y)²."""
    size = w @ np.square(x)
    return max(float(w @ (x * y) / size), 1.0) if size else 1.0


def deal(data: Observations, folds: int, seed: int) -> tuple[Indices, int]:
    """Each observation's fold, or -1 if its weight is 0, and the number of cells dealt.

    Cells are dealt, not observations, so a repeated cell is never on both sides of a split. They
    are dealt row by row, so every fold leaves each row its share of them.
    """
    counts = data.weights > 0
    first, cell = data.subset(counts).cells.groups
    order = np.argsort(
        data.rows[counts][first] + np.random.default_rng(seed).random(len(first)) / 2
    )
    fold = np.full(len(data), -1)
    fold[counts] = np.argsort(order)[cell] % folds
    return fold, len(first)


def _metric(loss: Loss) -> tuple[str, Callable[[Vector, Vector], Vector], int]:
    """The error's name, its miss(prediction, value), and p: the error is (mean of miss^p)^(1/p)."""
    if loss.takes_labels:
        return "error rate", lambda x, y: 1.0 * ((x < 0) != (y < 0)), 1
    if not loss.symmetric:  # its fit is biased on purpose, which a distance would count against it
        return "pinball loss", loss.value, 1
    name, power = ("RMSE", 2) if loss.quadratic else ("MAE", 1)
    return name, lambda x, y: np.abs(x - y), power


def _disparity(data: Observations, spreads: Vector) -> float:
    varied = spreads > 0
    if not varied.any():
        return 1.0
    freedom = np.bincount(data.cols[data.weights > 0], minlength=data.shape[1])[varied] - 1
    logs = np.log(spreads[varied])
    # Chance alone gives the logarithm of a spread a variance of at most about 1/freedom.
    excess = np.square(logs - np.average(logs, weights=freedom)) - 1 / freedom
    return math.exp(math.sqrt(max(np.average(excess, weights=freedom), 0)))
