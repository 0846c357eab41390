"""The search for a model: which are tried, and the fit of the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.columns import Columns, check_values
from convexmc.completion.features import FEATURES, telling_orders
from convexmc.completion.folds import is_dense
from convexmc.completion.holdout import Holdout, hold_out
from convexmc.completion.model import Model
from convexmc.completion.relations import MAX_COLUMNS, Relations
from convexmc.completion.result import Completion
from convexmc.completion.scales import FAR_APART
from convexmc.completion.typos import find_typos
from convexmc.completion.validation import (
    ALPHAS,
    Curve,
    Schedule,
    Trial,
    largest_gain,
    summary,
    trace_curves,
)
from convexmc.interface.checks import nonnegative
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.losses import ByColumn
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Logistic
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Squared

_FIRST_ALPHA = 0.5  # the centring is chosen at this alpha, which suits any sampling tolerably
# alpha matters only if the rows' or columns' totals vary by more than this share of their mean.
_UNEVEN = 0.25
# Offsets add up to 2 to the rank. That costs something only if the data is nearly of low rank as
# it stands, which shows in a low-rank part that leaves less than this share of their error.
_NEARLY_EXACT = 0.7
# Columns of one unit can still gain from scaling, if nine in ten have enough values for it.
_NEARLY_ALL, _WELL_FILLED = 0.1, 30
_SMALL = 200  # observations: too few to judge those signs by, and cheap to try every way on
_REMOTE = 0.25  # with a larger share of remote holes, the error is unknown
_USEFUL, _EXACT = 0.997, 0.003  # shares of the error between which a fit is worth refining
_PLENTY, _PLENTY_ROWS = 200_000, 200  # observations and rows, on which a model shows its worth
_SEARCH_TIME = 0.7  # the share of a time limit after which the last fit begins
_SMALL_COUNT = 30  # a Poisson distribution with a larger mean is all but normal


def choose_and_fit(
    data: Observations,
    norm: str,
    loss: Loss | None,
    *,
    lam: float | None,
    tol: float,
    folds: int | None,
    seed: int,
    n_jobs: int | None,
    kinds: Any,
    bounds: Any,
    screen: bool,
    time_limit: float | None,
    progress: Callable[[Trial], object] | None = None,
    categories: Collection[int] = (),
    offered: Collection[str] = FEATURES,
    **choices: Any,
) -> Completion:
    """The work of `convexmc.complete`. `choices` are fields of `Model`, or None to be chosen.

    The columns `categories` are of that kind whatever `kinds` says. Features are chosen from those
    `offered`.
    """
    limit = None if time_limit is None else nonnegative("time_limit", time_limit)
    schedule = Schedule(n_jobs, progress, limit)
    check_values(data, loss or Squared())
    fixed = _fixed_choices(norm, loss, lam, choices)
    plain = replace(Model(norm, fixed.get("alpha", _FIRST_ALPHA), loss or Squared()), **fixed)

    given = loss, kinds, bounds, fixed.get("log"), categories
    columns, clean = Columns.of(data, *given), data
    typos = find_typos(data, columns)[: None if screen else 0]
    if typos.size:
        clean = data.subset(np.delete(np.arange(len(data)), typos))
        columns = Columns.of(clean, *given)
    holdout = hold_out(clean, columns, plain.loss, folds, seed)
    searching = replace(schedule, time_limit=limit and _SEARCH_TIME * limit)
    if (sample := _sample_of_rows(clean, seed)) is not clean:
        trial = hold_out(sample, columns, plain.loss, folds, seed)
        model = summary(trial, _search(trial, plain, fixed, lam, offered, searching)).best.model
        curves = trace_curves(holdout, [model], None if lam is None else [lam], searching)
    else:
        curves = _search(holdout, plain, fixed, lam, offered, searching)
    validation = summary(holdout, curves)

    best = validation.best
    problem, readout = best.model.prepare(clean, columns, best.lam)
    solution = solve(
        problem, tol=tol, start=best.start, time_limit=schedule.remaining, strict=limit is None
    )
    gain = min(best.gain, largest_gain(solution))
    readout = replace(readout, gain=gain, abstains=not _has_one_level(clean, columns))
    relations, error = None, best.error
    if is_dense(clean) and clean.shape[1] <= MAX_COLUMNS:
        relations = Relations.among(np.where(columns.category, np.nan, _table(clean)))
        readout = readout.knowing(columns.clipped(relations.deduce(_table(data))))
        error = _error_with(relations, holdout, best)
    error = error if holdout.remote <= _REMOTE else math.nan
    return Completion(data, validation, solution, readout, error, typos, columns, relations)


def _fixed_choices(
    norm: str, loss: Loss | None, lam: float | None, choices: dict[str, Any]
) -> dict[str, Any]:
    """The user's choices, and those that follow from them."""
    fixed: dict[str, Any] = {} if takes_alpha(norm) else {"alpha": None}
    if lam is not None or (loss and not loss.quadratic):  # these speak of the values as they are
        fixed |= {"log": False, "features": "none", "loss": loss or Squared()}
    if loss:
        fixed |= {"loss": loss} | ({"center": "none", "scale": False} if loss.takes_labels else {})
    if norm != "weighted":
        fixed["features"] = "none"
    fixed |= {name: given for name, given in choices.items() if given is not None}
    if fixed.get("log") and loss and not loss.estimates:
        raise OptionError("{log} does not go with a loss for labels or counts")
    return fixed


def _sample_of_rows(data: Observations, seed: int) -> Observations:
    """Enough whole rows to choose a model by, or the data itself if that saves less than half."""
    count = data.shape[0] * _PLENTY // len(data)
    if len(data) < 2 * _PLENTY or count < _PLENTY_ROWS:
        return data
    rows = np.random.default_rng(seed).permutation(data.shape[0])[data.rows]
    t = rows < count
    return Observations(
        rows[t], data.cols[t], data.values[t], (count, data.shape[1]), data.weights[t]
    )


def _search(
    holdout: Holdout,
    plain: Model,
    fixed: dict[str, Any],
    lam: float | None,
    offered: Collection[str],
    schedule: Schedule,
) -> list[Curve]:
    """Vary one choice at a time, from the best so far: all combinations would cost too much."""
    data, columns = holdout.data, holdout.columns
    curves: dict[Model, Curve] = {}

    def vary(model: Model, **changes: Any) -> Model:
        return replace(model, **changes | fixed)

    def best_after(*models: Model) -> Curve:
        if not curves or not (schedule.remaining == 0 or holdout.is_rough):
            new = [model for model in dict.fromkeys(models) if model not in curves]
            found = trace_curves(holdout, new, None if lam is None else [lam], schedule)
            curves.update(zip(new, found, strict=True))
        return min(curves.values(), key=lambda curve: curve.error)

    plain = vary(plain, log=bool(columns.decades.any()))
    best = best_after(*(vary(plain, center=c, scale=s) for c, s in _centrings(holdout)))
    if not np.isnan(columns.shifts).all():
        scale = best.model.scale or best.model.log
        best = best_after(vary(best.model, log=not best.model.log, scale=scale))
    numeric = not columns.category.any()
    if numeric and (best.share < _NEARLY_EXACT or len(data) <= _SMALL):
        alike = [model for model in curves if model.log == best.model.log]
        best = best_after(*(vary(model, center="none") for model in alike))
    # Weights and features refine a low-rank part: one that has found something, but not everything.
    uneven = _is_uneven(data) and not (best.share > _USEFUL or best.share < _EXACT)
    features = ["pattern"] if uneven and not (is_dense(data) or columns.mixed) else []
    if numeric and is_dense(data) and not best.share < _EXACT:
        features = telling_orders(columns.coded(best.model.log).encode(data))
    best = best_after(*(vary(best.model, features=name) for name in features if name in offered))
    if uneven and best.model.features == "none":
        best = best_after(vary(best.model, alpha=min(ALPHAS)))
        if best.model.alpha == _FIRST_ALPHA:  # some weighting helped, so more might
            best = best_after(vary(best.model, alpha=max(ALPHAS)))
    if "loss" not in fixed and (by_kind := _loss_by_kind(data, columns)):
        best_after(vary(best.model, loss=by_kind, center="mean", scale=True, features="none"))
    return list(curves.values())


def _centrings(holdout: Holdout) -> list[tuple[str, bool]]:
    """The (center, scale) pairs worth trying: one that suits ratings, one that suits tables."""
    data, ratings = holdout.data, holdout.columns.disparity < FAR_APART
    well_filled = bool(np.quantile(np.bincount(data.cols), _NEARLY_ALL) >= _WELL_FILLED)
    table = holdout.columns.mixed or well_filled or len(data) <= _SMALL
    both = [("offsets", False)] * ratings + [("mean", True)] * table
    return both[:1] if holdout.is_rough else both


def _is_uneven(data: Observations) -> bool:
    return any(t.std() > _UNEVEN * t.mean() for t in (data.row_totals, data.col_totals))


def _loss_by_kind(data: Observations, columns: Columns) -> Loss | None:
    """The logistic loss for indicators and the Poisson loss for small counts, if there are any."""
    sums = np.bincount(data.cols, data.weights * data.values, data.shape[1])
    counts = columns.count[:-1] & (sums < _SMALL_COUNT * data.col_totals)
    if not (counts.any() or columns.category.any()):
        return None
    losses = Squared(), Poisson(), Logistic()
    return ByColumn(losses[k] for k in (counts + 2 * columns.category)[columns.coding.owners])


def _table(data: Observations) -> Matrix:
    table, counts = np.full(data.shape, np.nan), data.weights > 0
    table[data.rows[counts], data.cols[counts]] = data.values[counts]
    return table


def _error_with(relations: Relations, holdout: Holdout, curve: Curve) -> float:
    """The curve's error, once the held-out cells that the relations fix have those values."""
    if curve.predictions is None or not relations.terms.size:
        return curve.error
    exact = holdout.gather(lambda k, i, j: relations.deduce(_table(holdout.training(k)))[i, j])
    return holdout.error(holdout.misses(np.where(np.isnan(exact), curve.predictions, exact)))


def _has_one_level(data: Observations, columns: Columns) -> bool:
    """Whether the table's scale says roughly what a row or column with no value would hold.

    It does on a bounded scale, and if the offsets leave most of the variance of a common unit.
    """
    if columns.bounded or columns.mixed or columns.decades.any():
        return columns.bounded
    residuals = Centering.fit(data).apply(data).values
    return bool(2 * residuals.var() >= data.values.var())
