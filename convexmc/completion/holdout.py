"""How predictions of held-out cells are scored and compared."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from convexmc.completion.coding import Coding
from convexmc.completion.columns import Columns
from convexmc.completion.features import telling_orders
from convexmc.completion.folds import deal, is_dense, remote_share, transplant
from convexmc.completion.readout import Readout
from convexmc.completion.scales import FAR_APART
from convexmc.interface.checks import require_count
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

_FOLDS = 5
_ENOUGH = 5_000  # held-out cells, which measure a root mean square error to about 1%
_CLEAR = 2.0  # standard errors
_SWEEPING = 0.25  # the mean of (old − new)/(old + new) over the cells' terms in two errors


class Holdout:
    """Folds of `data`, and the error of predicting each from the rest.

    The folds follow the pattern of the holes, if they have one and may be `patterned`. `tests` has
    each fold's scored observations, and `cols` and `values` are theirs, end to end. The error suits
    the loss, and `metric` names it. A wrong category is an error of 1. Errors are divided by the
    `units`, which are the columns' spreads if those differ much. Values that span decades are
    scored by their logarithms. Only the `trusted` are trained on.
    """

    def __init__(
        self,
        data: Observations,
        columns: Columns,
        loss: Loss,
        folds: int | None,
        seed: int,
        patterned: bool = True,
    ) -> None:
        count = _FOLDS if folds is None else folds
        require_count("folds", count, least=2)
        self.data, self.columns, self.trusted = data, columns, np.ones(len(data), bool)
        fold = None
        if patterned and is_dense(data) and not columns.structure:
            # Rows exchange their holes, unless it is the rows that are in order, as periods are.
            # The wrong way round, late periods would be held out as scattered ones.
            ordered = columns.disparity < FAR_APART and telling_orders(data) == ["row-order"]
            fold = transplant(data, count, seed, int(ordered))
        self.pattern = "at random" if fold is None else "in the pattern of the holes"
        self.fold = deal(data, count, seed, columns.structure) if fold is None else fold

        name, self._miss, self.power = _metric(loss, columns)
        standardised = columns.mixed and not columns.decades
        self.metric = name + " of logarithms" * columns.decades
        self.metric += " in standard deviations" * standardised
        self.units = np.where(standardised & (columns.spreads > 0), columns.spreads, 1)

        self.tests: dict[int, Indices] = {}
        enough = math.ceil(count * _ENOUGH / (self.fold >= 0).sum())
        for k in range(folds or min(enough, count)):
            trained = np.bincount(data.cols, data.weights * (self.fold != k)) > 0
            # Among mixed units, nothing tells that of a column that is held out whole.
            is_scored = trained[data.cols] if columns.mixed else trained.any()
            if (test := np.flatnonzero((self.fold == k) & is_scored)).size:
                self.tests[k] = test
        held = np.concatenate([test[:0], *self.tests.values()])
        self.cols, self.values = data.cols[held], data.values[held]
        self._shares = data.weights[held] / data.weights[held].sum()

    def training(self, k: int | None) -> Observations:
        """The observations outside fold k, or with None all of them."""
        return self.data.subset((self.fold != k) & self.trusted)

    def misses(self, predictions: Vector, log: bool = False) -> Vector:
        """Each held-out observation's term in the error, or in that of the logarithms."""
        coding = self.columns.coded(log or self.columns.decades)
        x, y = coding.logged(predictions, self.cols), coding.logged(self.values, self.cols)
        miss = np.where(self.columns.category[self.cols], x != y, self._miss(x, y))
        return (miss / self.units_of(coding)[self.cols]) ** self.power

    def units_of(self, coding: Coding) -> Vector:
        """The `units` under a coding. Logarithms need none."""
        return np.where(np.isnan(coding.shifts[:-1]), self.units, 1)

    def error(self, predictions: Vector, log: bool = False) -> float:
        """The error that the `misses` add up to."""
        return float((self._shares @ self.misses(predictions, log)) ** (1 / self.power))

    def wins(self, challenger: Vector, incumbent: Vector, log: bool = False) -> bool:
        """Whether one set of predictions is clearly better than another, cell by cell.

        The error must be less by two standard errors of the difference. Where a few large values
        decide the error, no difference is clear. So it is also enough to miss most cells by far
        less, as long as the error is not clearly greater.
        """
        if not self.tests:
            return False
        new, old = self.misses(challenger, log), self.misses(incumbent, log)
        gained = self._shares @ (old - new)
        margin = _CLEAR * np.linalg.norm(self._shares * (old - new - gained))
        sweeping = self._shares @ ((old - new) / np.where(old + new, old + new, 1)) > _SWEEPING
        return bool(gained > (-margin if sweeping else margin))

    def gather(self, predict: Callable[[int, Indices, Indices], Any]) -> Any:
        """The results of predict(k, rows, cols) at the scored cells of each fold k, end to end."""
        rows, cols = self.data.rows, self.data.cols
        return np.concatenate([predict(k, rows[t], cols[t]) for k, t in self.tests.items()])

    @cached_property
    def remote(self) -> float:
        """The share of the holes of which the held-out cells say nothing."""
        for k, test in self.tests.items():
            return remote_share(self.data, self.training(k), test)
        return 1.0

    @property
    def baselines(self) -> dict[str, float]:
        """The errors of two centrings alone, with no low-rank part."""
        means, offsets = self._baseline("mean", True), self._baseline("offsets", self.columns.mixed)
        return {"column means": means, "offsets": offsets}

    def _baseline(self, center: str, scale: bool) -> float:
        def predict(k: int, rows: Indices, cols: Indices) -> Vector:
            readout = Readout.fit(
                self.training(k), self.columns, Squared(), center, scale, self.columns.decades
            )
            return readout.predict(None, rows, cols)

        return self.error(self.gather(predict)) if self.tests else math.nan


def _metric(loss: Loss, columns: Columns) -> tuple[str, Callable[[Vector, Vector], Vector], int]:
    """The error's name, its miss(prediction, value), and p: the error is (mean of miss^p)^(1/p)."""
    if columns.category.all():
        return "error rate", np.subtract, 1
    if loss.estimates and not loss.symmetric and not hasattr(loss, "losses"):
        return "pinball loss", loss.value, 1  # a distance would count its bias against it
    name, power = ("RMSE", 2) if loss.quadratic or not loss.estimates else ("MAE", 1)
    return name, lambda x, y: np.abs(x - y), power
