"""The search for a model: which are tried, in what order, and which stays."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from convexmc.completion.columns import Columns
from convexmc.completion.covariance import MOST_COLUMNS
from convexmc.completion.curves import NEARLY_ALL, Curve, Schedule, trace_curve
from convexmc.completion.features import telling_orders
from convexmc.completion.folds import is_dense
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import WITH_COVARIANCE, Model
from convexmc.completion.scales import FAR_APART
from convexmc.completion.validation import ALPHAS
from convexmc.interface.errors import OptionError
from convexmc.problem.norms import takes_alpha
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

# Offsets suit ratings, and standardised columns suit tables.
_OFFSETS: dict[str, Any] = {"center": "offsets", "scale": False}
_SCALED: dict[str, Any] = {"center": "mean", "scale": True}
_PLAIN = Model("weighted", 0.5, Squared())  # this alpha suits any sampling tolerably
# alpha matters only if the rows' or columns' totals vary by more than this share of their mean.
_UNEVEN = 0.25
# Offsets add up to 2 to the rank. That costs something only if the data is nearly of low rank as
# it stands, which shows in a low-rank part that leaves less than this share of their error.
_NEARLY_EXACT = 0.7
_SMALL = 200  # observations: too few to judge that by, and cheap to try every way on
# Weights and the pattern only refine a low-rank part that leaves less than this share of the error.
_USEFUL = 0.997
_TALL = 2.5  # rows for each column


def fixed_choices(
    columns: Columns, norm: str, loss: Loss | None, lam: float | None, choices: dict[str, Any]
) -> dict[str, Any]:
    """The fields of `Model` that the user gave, and those that follow from them or the data."""
    given = {name: choice for name, choice in choices.items() if choice is not None}
    loss = loss or Squared()
    fixed = {"norm": norm, "loss": loss} | ({} if takes_alpha(norm) else {"alpha": None})
    no_logs = np.isnan(columns.log_coding.shifts).all() or not loss.estimates
    if given.get("log") and no_logs:
        raise OptionError(
            "{log} needs a column of numbers in which none is negative, and no loss for labels or "
            "counts"
        )
    as_they_are = lam is not None or not loss.quadratic  # these speak of the values themselves
    if as_they_are or no_logs or columns.bounded:
        fixed["log"] = False
    if as_they_are or norm != "weighted":
        fixed["features"] = "none"
    if loss.takes_labels:
        fixed |= {"center": "none", "scale": False}
    fixed |= given

    implied = WITH_COVARIANCE if fixed.get("features") == "covariance" else {}
    if implied and len(columns.coding.owners) > MOST_COLUMNS:
        message = '{features:"covariance"} takes at most {} columns and indicators; leave it out'
        raise OptionError(message, MOST_COLUMNS)
    if structure := fixed.get("structure"):  # the centred matrix must keep it
        if len(columns.coding.owners) > len(columns.category):
            raise OptionError("{structure} does not go with a category of more than two values")
        uncentred = structure == "semidefinite" or fixed.get("center") == "none"
        implied = {"center": "none" if uncentred else "mean", "features": "none"}
        implied |= {"scale": False, "log": False, "alpha": 0.0 if takes_alpha(norm) else None}
    for name in implied:
        if fixed.setdefault(name, implied[name]) != implied[name]:
            cause = "{structure}" if structure else '{features:"covariance"}'
            raise OptionError(cause + " does not go with this {" + name + "}; leave out one")
    return fixed


@dataclass(frozen=True)
class Search:
    """The `curves` of the models that have been tried, all of which make the `fixed` choices."""

    holdout: Holdout
    fixed: dict[str, Any]
    lams: list[float] | None
    offered: Collection[str]
    schedule: Schedule
    curves: dict[Model, Curve] = field(default_factory=dict)

    def better(self, old: Curve, new: Curve) -> Curve:
        """`old`, unless `new` clearly wins. Two models of logarithms are compared in those."""
        log = old.model.log and new.model.log
        return new if self.holdout.wins(new.predictions, old.predictions, log) else old

    def tried(self, model: Model, *changes: dict[str, Any]) -> Curve:
        """The best of these changes to `model`, which are given from the simplest on."""
        curves, holdout = self.curves, self.holdout
        models = [replace(model, **change | self.fixed) for change in changes]
        for new in models:
            is_idle = curves and (self.schedule.remaining == 0 or holdout.remote > NEARLY_ALL)
            if not (new in curves or is_idle):
                curves[new] = trace_curve(holdout, new, self.lams, self.schedule)
        found = [curves[new] for new in models if new in curves]
        return reduce(self.better, found or curves.values())

    def first(self) -> Curve:
        """The covariance if the columns are few, or else a centring; with logarithms or without."""
        data, columns = self.holdout.data, self.holdout.columns
        are_few = is_dense(data) and len(columns.coding.owners) <= min(MOST_COLUMNS, data.shape[0])
        model = _SCALED if columns.disparity >= FAR_APART else _OFFSETS
        if are_few and WITH_COVARIANCE | self.fixed == self.fixed | WITH_COVARIANCE:
            model = WITH_COVARIANCE
        logs = columns.decades, not columns.decades
        return self.tried(_PLAIN, *(model | {"log": log} for log in logs))

    def best(self) -> Curve:
        """The curve of the best model. One choice varies at a time, from the best so far."""
        data, columns, tried = self.holdout.data, self.holdout.columns, self.tried
        first, dense, numeric = self.first(), is_dense(data), not columns.category.any()
        log = first.model.log
        centrings = [_OFFSETS] if log or columns.disparity < FAR_APART else []
        centrings += [_SCALED] if dense or columns.mixed else []
        best = tried(replace(_PLAIN, log=log), *centrings)

        # Only a low-rank model that is no worse than the covariance is worth small changes.
        leads = self.better(best, first) is best
        may_be_exact = len(data) <= _SMALL or best.error < _NEARLY_EXACT * best.errors[0]
        if leads:  # the covariance's choice of logarithms need not suit it
            best = tried(best.model, {}, {"log": not log})
        if leads and numeric and may_be_exact:
            best = tried(best.model, {}, *(own | {"center": "none"} for own in centrings))
        totals = data.row_totals, data.col_totals
        is_uneven = any(own.std() > _UNEVEN * own.mean() for own in totals)
        weighs = is_uneven and leads and best.error < _USEFUL * best.errors[0]
        features = ["pattern"] if weighs and not (dense or columns.mixed) else []
        if numeric and dense:
            features = telling_orders(columns.coded(best.model.log).encode(data))
        offered = ({"features": name} for name in features if name in self.offered)
        best = tried(best.model, {}, *offered)
        if weighs and best.model.features == "none":
            best = tried(best.model, {}, *({"alpha": alpha} for alpha in ALPHAS))

        # The covariance is the simpler model only if the rows are many.
        is_tall = data.shape[0] >= _TALL * data.shape[1] and first.model.features == "covariance"
        return self.better(first, best) if is_tall else self.better(best, first)
