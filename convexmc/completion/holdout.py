"""How predictions of held-out cells are scored."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from convexmc.completion.columns import Columns
from convexmc.completion.features import telling_orders
from convexmc.completion.folds import Split, deal, is_dense, remote_share, transplant
from convexmc.completion.readout import Readout
from convexmc.completion.scales import FAR_APART
from convexmc.interface.checks import require_count
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

_FOLDS = 5
_ENOUGH = 5_000  # held-out cells, which measure a root mean square error to about 1%
_NEARLY_ALL = 0.9


def hold_out(
    data: Observations, columns: Columns, loss: Loss, folds: int | None, seed: int
) -> Holdout:
    """Folds in the pattern of the holes if they have one, and otherwise at random.

    Rows are the units that exchange their holes, unless it is the rows that are in order, as
    periods are. The wrong way round, late periods would be held out as scattered ones.
    """
    require_count("folds", _FOLDS if folds is None else folds, least=2)
    count, axis = folds or _FOLDS, 0
    if is_dense(data) and columns.disparity < FAR_APART:
        orders = telling_orders(columns.coded(bool(columns.decades.any())).encode(data))
        axis = int(orders == ["row-order"])
    split = transplant(data, count, seed, axis) or deal(data, count, seed)
    return Holdout(data, columns, loss, split, folds)


class Holdout:
    """Folds of `data`, and the error of predicting each from the rest.

    The error suits the loss, and `metric` names it. A wrong category is an error of 1. If the
    columns have mixed units it is measured in each one's spread, and constant ones are left out.
    """

    def __init__(
        self, data: Observations, columns: Columns, loss: Loss, split: Split, folds: int | None
    ) -> None:
        self.data, self.columns, self.pattern, self._fold = data, columns, split.pattern, split.fold
        name, self._miss, self._power = _metric(loss, columns)
        mixed = columns.mixed and not columns.category.all()
        self.metric = name + " of logarithms" * bool(columns.decades.all())
        self.metric += " in standard deviations" * mixed
        units = columns.spreads if mixed else np.ones(data.shape[1])

        sizes = np.bincount(split.fold[split.fold >= 0])
        count = folds or math.ceil(_FOLDS * _ENOUGH / sizes.sum())
        #: For each fold in use, the observations that are scored.
        self.tests: list[Indices] = []
        for k in range(min(count, len(sizes)) if (split.fold[data.weights > 0] != 0).any() else 0):
            test = (split.fold == k) & (units > 0)[data.cols]
            if mixed:  # nothing can tell the unit of a column that is held out whole
                test &= (self.training(k).col_totals > 0)[data.cols]
            self.tests.append(np.flatnonzero(test))
        scored = np.concatenate([np.zeros(0, dtype=np.int64), *self.tests])
        self._cols, self._units = data.cols[scored], units[data.cols[scored]]
        self._values = self._on_scale(data.values[scored])
        self._weights = split.weights
        self._shares = split.weights[scored] / split.weights[scored].sum()

    def __len__(self) -> int:
        return len(self._values)

    def training(self, k: int) -> Observations:
        """The observations outside fold k."""
        return self.data.subset(self._fold != k)

    def held(self, test: Indices) -> Observations:
        """The observations of one of the `tests`, with their weights in the error."""
        data = self.data
        cells = data.rows[test], data.cols[test], data.values[test]
        return Observations(*cells, data.shape, self._weights[test])

    def gather(self, predict: Callable[[int, Indices, Indices], Vector]) -> Vector:
        """The results of predict(k, rows, cols) at the scored cells of each fold k, end to end."""
        rows, cols = self.data.rows, self.data.cols
        return np.concatenate([predict(k, rows[t], cols[t]) for k, t in enumerate(self.tests)])

    def misses(self, predictions: Vector) -> Vector:
        """Each scored observation's term in the error."""
        x, y = self._on_scale(predictions), self._values
        miss = np.where(self.columns.category[self._cols], x != y, self._miss(x, y))
        return (miss / self._units) ** self._power

    def error(self, misses: Vector) -> float:
        """The error that `misses` add up to."""
        return float((self._shares @ misses) ** (1 / self._power))

    def is_worse(self, misses: Vector, others: Vector) -> bool:
        """Whether `misses` exceed `others` by more than the standard error of the difference."""
        change = misses - others
        mean = self._shares @ change
        return bool(mean > np.linalg.norm(self._shares * (change - mean)))

    @cached_property
    def remote(self) -> float:
        """The share of the holes of which the held-out cells say nothing."""
        k = next((k for k, test in enumerate(self.tests) if test.size), None)
        return 1.0 if k is None else remote_share(self.data, self.training(k), self.tests[k])

    @property
    def is_rough(self) -> bool:
        """Whether so few holes are like the held-out cells that refining their error is idle."""
        return self.remote > _NEARLY_ALL

    @cached_property
    def baselines(self) -> dict[str, float]:
        """The errors of two centrings alone, with no low-rank part."""
        means, offsets = self._baseline("mean", True), self._baseline("offsets", self.columns.mixed)
        return {"column means": means, "offsets": offsets}

    def _baseline(self, center: str, scale: bool) -> float:
        log = bool(self.columns.decades.any())

        def predict(k: int, rows: Indices, cols: Indices) -> Vector:
            readout = Readout.fit(self.training(k), self.columns, Squared(), center, scale, log)
            return readout.predict(None, rows, cols)

        return self.error(self.misses(self.gather(predict))) if len(self) else math.nan

    def _on_scale(self, values: Vector) -> Vector:
        """The scored cells' values, with logarithms in the columns that span decades."""
        shifted = np.maximum(values + self.columns.shifts[self._cols], np.finfo(float).tiny)
        return np.where(self.columns.decades[self._cols], np.log(shifted), values)


def _metric(loss: Loss, columns: Columns) -> tuple[str, Callable[[Vector, Vector], Vector], int]:
    """The error's name, its miss(prediction, value), and p: the error is (mean of miss^p)^(1/p)."""
    if columns.category.all():
        return "error rate", np.subtract, 1
    if loss.estimates and not loss.symmetric and not hasattr(loss, "losses"):
        return "pinball loss", loss.value, 1  # a distance would count its bias against it
    name, power = ("RMSE", 2) if loss.quadratic or not loss.estimates else ("MAE", 1)
    return name, lambda x, y: np.abs(x - y), power
