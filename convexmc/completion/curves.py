"""One model's held-out error as lam falls, and when to stop following it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from convexmc.completion.features import ORDERS
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model, Setup
from convexmc.completion.readout import split_prediction
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.observations import Observations
from convexmc.problem.paths import descending
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve

# The gap of a search fit. It is first order in the fit's error, so held-out error has long settled.
# Where the loss is a small part of the objective, the gap must be small beside the loss.
_LOOSEST, _TIGHTEST, _SHARE_OF_LOSS = 1e-2, 1e-5, 0.03
_NO_CHANGE = 1e-3  # a smaller relative change in the error counts as none
#: With this share of `remote` holes, the error is a rough guide, and refining it is idle.
NEARLY_ALL = 0.9
# On large data each step costs more than all before it, so it must promise this share of the error.
_WORTHWHILE = 5e-3
# Remote holes keep about the error that the path began with, so there it is a share of that.
_WORTHWHILE_IF_ROUGH = 0.05
_BUMP = 1.15  # the most that an error rises by and then falls again
_MOST_GAIN = 4.0
_PATIENCE = 3  # steps without a gain after which a path has levelled off


class Trial(NamedTuple):
    """One step of a search: a model's held-out error at one lam, so many seconds in."""

    model: Model
    lam: float
    error: float
    seconds: float


@dataclass(frozen=True)
class Schedule:
    """How a search is run: joblib's `n_jobs`, whom to tell of each `Trial`, and for how long."""

    n_jobs: int | None = None
    progress: Callable[[Trial], object] | None = None
    time_limit: float | None = None
    began: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        """The time since the search began."""
        return time.perf_counter() - self.began

    @property
    def remaining(self) -> float | None:
        """The time that is left, if there is a limit."""
        return None if self.time_limit is None else max(self.time_limit - self.seconds, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """The held-out error of one model at each lam that was tried, largest lam first.

    `lam` is the best, and has the `error`. There, X was multiplied by `gain` to undo some of its
    shrinkage, one fold's fit had the factors `start`, and the held-out cells got the `predictions`.
    """

    model: Model
    lams: Vector
    errors: Vector
    lam: float
    error: float
    gain: float = 1.0
    start: tuple[Matrix, Matrix] | None = None
    predictions: Any = None

    def __repr__(self) -> str:
        return f"Curve({self.model}, lam {self.lam:.4g}: {self.error:.4g})"


def trace_curve(
    holdout: Holdout,
    model: Model,
    given: ArrayLike | None,
    schedule: Schedule,
    effects: Effects | None = None,
    features: Features | None = None,
) -> Curve:
    """Follow one model's path on every fold, through the `given` lams or until it is past its best.

    It also ends when the time is up. With no step taken, its error and its predictions are NaN.
    """
    whole, *setups = (Setup(model, holdout, k, effects, features) for k in (None, *holdout.tests))
    lams = whole.lams() if given is None else descending(given)
    best = Curve(model, lams, lams, float(lams[0]), math.nan, predictions=np.nan * holdout.values)
    errors: list[float] = []
    scores: list[float] = []  # the errors of what the model fits, which may be logarithms
    fits: Any = [None] * len(setups)
    tol = _LOOSEST
    for lam in lams.tolist():
        if not setups or schedule.remaining == 0:
            break
        fits = Parallel(schedule.n_jobs)(
            delayed(solve)(
                problem, tol=tol, start=start, time_limit=schedule.remaining, strict=False
            )
            for problem, start in (own.at(lam, fit) for own, fit in zip(setups, fits, strict=True))
        )
        first, folds = fits[0], [*zip(setups, fits, holdout.tests.values(), strict=True)]
        held = ((fit, own.coded(holdout.data.subset(test))) for own, fit, test in folds)
        gain = 1.0 if whole.stated else min(_gain(held), largest_gain(first))
        predictions = np.concatenate(
            [_predictions(holdout.data, gain, effects, *fold) for fold in folds]
        )
        errors.append(holdout.error(predictions))
        scores.append(holdout.error(predictions, model.log))
        if np.argmin(scores) == len(scores) - 1:
            factors = first.left, first.right
            best = Curve(model, lams, lams, lam, errors[-1], gain, factors, predictions)
        if schedule.progress:
            schedule.progress(Trial(model, lam, errors[-1], schedule.seconds))

        problem = first.problem
        loss = problem.total_loss(first.predict(problem.data.rows, problem.data.cols))
        tol = min(max(_SHARE_OF_LOSS * loss / (first.objective or 1), _TIGHTEST), _LOOSEST)
        past_top = loss <= problem.loss_at_zero / 2
        if given is None and _is_past_best(holdout, model, scores, past_top):
            break
    return replace(best, lams=lams[: len(errors) or 1], errors=np.array(errors or [math.nan]))


def _predictions(
    data: Observations,
    gain: float,
    effects: Effects | None,
    setup: Setup,
    fit: Solution,
    test: Indices,
) -> Vector:
    """One fold's predictions of the observations `test`."""
    readout, cells = replace(setup.readout, gain=gain), (data.rows[test], data.cols[test])
    if not setup.stated:
        return readout.read(readout.entries(fit), *cells)
    covariates = effects.covariates if effects else None
    x = fit.predict(*cells, None if covariates is None else covariates[test])
    return replace(readout, falls_back=False).read(lambda *_: x, *cells, clip=False)


def _is_past_best(holdout: Holdout, model: Model, errors: list[float], past_top: bool) -> bool:
    """Whether a path with these errors so far has nothing more to gain.

    The top of a path can be flat, or bumpy for labels and small data, before it falls. Once the fit
    has halved the loss, it is `past_top`. The path of large data is smooth, and its gains shrink by
    a steady factor, which foretells the next.
    """
    recent, earlier = errors[-_PATIENCE:], errors[:-_PATIENCE]
    rough = holdout.remote > NEARLY_ALL
    is_smooth = len(holdout.tests) == 1 and not holdout.columns.category.any()
    if len(recent) == _PATIENCE and (rough or is_smooth):
        before, latest = -np.diff(recent)
        worthwhile = _WORTHWHILE_IF_ROUGH * errors[0] if rough else _WORTHWHILE * errors[-1]
        if latest < before and (latest < 0 or latest**2 < worthwhile * before):
            return True
    levelled_off = min(recent) >= (1 - _NO_CHANGE) * min(earlier, default=math.inf)
    if model.features in ORDERS:  # the error may rise for a while, as trends turn
        levelled_off &= bool(np.ptp(recent) <= _NO_CHANGE * errors[-1])
    return past_top and (levelled_off or errors[-1] > _BUMP * min(errors))


def largest_gain(solution: Solution) -> float:
    """The multiple of X that fits its own observations best.

    It undoes all that the norm shrank them by, so it is the most that a gain may be.
    """
    return _gain([(solution, solution.problem.data)])


def _gain(fits: Iterable[tuple[Solution, Observations]]) -> float:
    """The g ≥ 1 with which effects + g·X is nearest to these values. Other losses have no gain."""
    along, size = 0.0, 0.0
    for fit, data in fits:
        effects, x = split_prediction(fit, data.rows, data.cols)
        along += float((data.weights * x) @ (data.values - effects)) * fit.problem.loss.quadratic
        size += float((data.weights * x) @ x)
    return float(np.clip(along / (size or 1), 1, _MOST_GAIN))
