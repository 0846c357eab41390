"""From a user's request to a `Completion`: the search, the last fit and its readout."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.classes import with_softmax
from convexmc.completion.columns import Columns, check_values
from convexmc.completion.curves import Schedule, Trial, largest_gain
from convexmc.completion.features import FEATURES
from convexmc.completion.folds import places
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Setup
from convexmc.completion.readout import Readout
from convexmc.completion.result import Completion
from convexmc.completion.scales import row_blocks
from convexmc.completion.search import Search, fixed_choices
from convexmc.completion.typos import suspects
from convexmc.completion.uncertainty import calibrated, hole_errors
from convexmc.completion.validation import summary
from convexmc.interface.checks import nonnegative
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

_FOLDS_OF_SUSPECTS = 3  # all take a turn, so each suspect is held out once and trained on twice
_REMOTE = 0.25  # with a larger share of remote holes, the error is unknown
_PLENTY, _PLENTY_ROWS = 200_000, 200  # observations and rows, on which a model shows its worth
_SEARCH_TIME = 0.7  # the share of a time limit after which the last fit begins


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
    structure = choices.get("structure")
    columns_of = partial(Columns.of, loss=loss, kinds=kinds, bounds=bounds, categories=categories)
    columns = columns_of(data, structure=structure)
    fixed = fixed_choices(columns, norm, loss, lam, choices)
    searching = replace(schedule, time_limit=limit and _SEARCH_TIME * limit)

    def search_on(part: Observations, folds: int | None = folds, patterned: bool = True) -> Search:
        holdout = Holdout(part, columns, fixed["loss"], folds, seed, patterned)
        return Search(holdout, fixed, None if lam is None else [lam], offered, searching)

    typos = suspects(data, columns) & screen
    if typos.any():  # both sides are scored on every cell, the suspects too
        trusting, wary = (search_on(data, _FOLDS_OF_SUSPECTS, False) for _ in range(2))
        wary.holdout.trusted = ~typos
        kept = trusting.first()
        typos &= trusting.better(kept, wary.first()) is not kept
        columns = columns_of(data.subset(~typos))

    search = search_on(data.subset(~typos))
    holdout = search.holdout
    sample = None if structure else _sample_of_rows(holdout.data, seed)
    best = search.tried(search_on(sample).best().model, {}) if sample else search.best()

    setup = Setup(best.model, holdout)
    problem, start = setup.at(best.lam, best.start)
    solution = solve(
        problem, tol=tol, start=start, time_limit=schedule.remaining, strict=limit is None
    )
    coding, predictions = with_softmax(holdout, best, setup.readout.coding)
    readout = replace(setup.readout, coding=coding, gain=min(best.gain, largest_gain(solution)))
    readout = _for_the_holes(readout, solution, holdout)

    error, errors = math.nan, np.full(data.shape[1], np.nan)
    if holdout.remote <= _REMOTE and not math.isnan(best.error):
        predictions = readout.rounded(predictions, holdout.cols)
        error, errors = hole_errors(holdout, predictions)
        readout = replace(readout, calibration=calibrated(holdout, predictions, coding))
    validation = summary(holdout, search.curves.values(), best)
    return Completion(
        data, validation, solution, readout, error, errors, np.flatnonzero(typos), columns
    )


def _for_the_holes(readout: Readout, solution: Solution, holdout: Holdout) -> Readout:
    """The last readout, which rounds counts, knows tied cells, and may leave empty lines empty."""
    data, columns = holdout.data, holdout.columns
    carries = np.where(columns.count, 0.5, np.nan)
    if columns.structure:  # tied cells must be rounded alike
        readout = replace(readout, deduced=_tied_cells(data, columns.structure))
    else:
        for j, fills in _count_fills(data, columns, readout, solution):
            carries[j] = _carry(fills)
    abstains = not _has_one_level(readout.coding.encode(data), columns)
    return replace(readout, carries=carries, abstains=abstains)


def _sample_of_rows(data: Observations, seed: int) -> Observations | None:
    """Enough whole rows to choose a model by, unless that saves less than half."""
    count = data.shape[0] * _PLENTY // len(data)
    if len(data) < 2 * _PLENTY or count < _PLENTY_ROWS:
        return None
    rows = np.random.default_rng(seed).permutation(data.shape[0])[data.rows]
    t = rows < count
    return Observations(
        rows[t], data.cols[t], data.values[t], (count, data.shape[1]), data.weights[t]
    )


def _tied_cells(data: Observations, structure: str) -> tuple[Indices, Vector]:
    """The `places` that were observed, and the mean in each. A mirrored cell is thereby known."""
    data = data.subset(data.weights > 0)
    where = places(structure, data.rows, data.cols, data.shape[1])
    known, place = np.unique(where, return_inverse=True)
    return known, np.bincount(place, data.weights * data.values) / np.bincount(place, data.weights)


def _count_fills(
    data: Observations, columns: Columns, readout: Readout, solution: Solution
) -> Iterator[tuple[int, Vector]]:
    """Each column of counts, and its fills. In a large table, a sample of rows stands for all."""
    counted = np.flatnonzero(columns.count[:-1])
    rows = row_blocks(np.random.default_rng(0).permutation(data.shape[0]), len(counted))[0]
    holes = data.cells.totals(data.weights)[rows][:, counted].toarray() == 0
    fills = readout.predict(solution, rows[:, None], counted)
    return zip(counted, map(np.extract, holes.T, fills.T), strict=True)


def _carry(fills: Vector) -> float:
    """What to add before these are rounded down, so that they keep their total.

    A half would round rare events away.
    """
    fractions = np.sort(fills.round(9) % 1)
    ends = np.unique(np.r_[0, fractions, 1])
    cuts = np.append(0.5, (ends[:-1] + ends[1:]) / 2)
    rounded_up = len(fills) - np.searchsorted(fractions, cuts)
    return float(1 - cuts[np.abs(rounded_up - fractions.sum()).argmin()])


def _has_one_level(coded: Observations, columns: Columns) -> bool:
    """Whether the table's scale says roughly what a row or column with no value would hold.

    It does on a bounded scale, and if the offsets leave most of the variance of a common unit.
    """
    if columns.bounded or columns.mixed:
        return columns.bounded
    return bool(2 * Centering.fit(coded).apply(coded).values.var() >= coded.values.var())
