"""Cross-validation: held-out error along the path of each model."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from convexmc.completion.columns import Columns, check_values
from convexmc.completion.features import ORDERS
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model, Setup
from convexmc.completion.readout import split_prediction
from convexmc.interface.checks import finite_array
from convexmc.interface.display import html_table
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.paths import descending
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

#: The plain trace norm, the even mixture, and nearly all the weight on the observed marginals.
ALPHAS = (0.0, 0.5, 0.9)

# The gap of a search fit. It is first order in the fit's error, so held-out error has long settled.
# Where the loss is a small part of the objective, the gap must be small beside the loss.
_LOOSEST, _TIGHTEST, _SHARE_OF_LOSS = 1e-2, 1e-5, 0.03
_NO_CHANGE = 1e-3  # a smaller relative change in the error counts as none
#: With this share of `remote` holes, the error is a rough guide, and refining it is idle.
NEARLY_ALL = 0.9
# On large data each step costs more than all before it, so it must promise this share of the error.
_WORTHWHILE, _WORTHWHILE_IF_ROUGH = 5e-3, 0.1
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


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A curve for each model, and the errors of the `baselines` on the same `held_out` values.

    `best` is the chosen curve. `metric` names the error, and `pattern` says how the values were
    held out. With nothing to hold out, every error is NaN. `mixed_units` says that the columns'
    spreads differ too much for them to be in one unit.
    """

    curves: tuple[Curve, ...]
    best: Curve
    baselines: dict[str, float]
    metric: str
    held_out: int
    mixed_units: bool
    pattern: str

    @property
    def lam(self) -> float:
        """The best lam, for a fit to all the data."""
        return self.best.lam

    @property
    def alpha(self) -> float | None:
        """The best alpha, for the weighted norm."""
        return self.best.model.alpha

    @property
    def error(self) -> float:
        """The held-out error at the best lam and alpha."""
        return self.best.error

    def __repr__(self) -> str:
        return f"Validation({self.best.model}, lam {self.lam:.4g}: {self.metric} {self.error:.4g})"

    def _repr_html_(self) -> str:
        rows = {str(c.model): f"{c.error:.4g} at lam {c.lam:.4g}" for c in self.curves}
        rows |= {f"{name} alone": f"{error:.4g}" for name, error in self.baselines.items()}
        return html_table(f"{self.metric} on {self.held_out:,} held-out values", rows)


def cross_validate(
    data: Observations,
    norm: str = "weighted",
    loss: Loss = Squared(),  # noqa: B008
    *,
    lams: ArrayLike | None = None,
    alphas: ArrayLike | None = None,
    center: str = "none",
    scale: bool = False,
    effects: Effects | None = None,
    features: Features | None = None,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Validation:
    """Measure held-out error over lam, for `norm` "trace", "max", or "weighted" at each alpha.

    Without `lams`, each path runs from `lam_max` down until its error turns up or levels off.
    Without `folds`, the cells are split in five and only as many parts take a turn as it needs to
    hold out 5,000. Centring and norm weights come from each training part alone. `n_jobs` is
    joblib's, and the result does not depend on it.

    With `effects` or `features`, the errors are those of the solution of `Penalized` with these,
    which gets no gain and is not clipped.
    """
    choices: list[float | None] = [*ALPHAS] if takes_alpha(norm) else [None]
    if alphas is not None:
        choices = finite_array("alphas", alphas, 1).tolist()
    if not choices:
        raise ValueError("alphas is empty: give at least one value")
    if features and takes_alpha(norm):
        raise OptionError(
            '{features} need {norm:"trace"} or {norm:"max"}; scale them to weigh them'
        )
    check_values(data, loss, effects=effects, features=features)
    models = [Model(norm, alpha, loss, center, scale) for alpha in choices]
    holdout = Holdout(data, Columns.of(data, loss), loss, folds, seed)
    # The jobs are the models' whole paths or else the folds' solves, whichever there are more of.
    outer, inner = (n_jobs, 1) if len(models) > len(holdout.tests) else (1, n_jobs)
    curves = Parallel(outer)(
        delayed(trace_curve)(holdout, model, lams, Schedule(inner), effects, features)
        for model in models
    )
    return summary(holdout, curves, min(curves, key=lambda curve: curve.error))


def summary(holdout: Holdout, curves: Iterable[Curve], best: Curve) -> Validation:
    """The curves, beside the baselines of the folds that they were measured on."""
    facts = holdout.metric, len(holdout.values), holdout.columns.mixed, holdout.pattern
    return Validation(tuple(curves), best, holdout.baselines, *facts)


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
            best = Curve(
                model, lams, lams, lam, errors[-1], gain, (first.left, first.right), predictions
            )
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
    x = fit.predict(
        *cells, effects.covariates[test] if effects and effects.covariates is not None else None
    )
    return replace(readout, falls_back=False).read(lambda *_: x, *cells, clip=False)


def _is_past_best(holdout: Holdout, model: Model, errors: list[float], past_top: bool) -> bool:
    """Whether a path with these errors so far has nothing more to gain.

    The top of a path can be flat, or bumpy for labels and small data, before it falls. Once the fit
    has halved the loss, it is `past_top`. The path of large data is smooth, and its gains shrink by
    a steady factor, which foretells the next.
    """
    recent, earlier = errors[-_PATIENCE:], errors[:-_PATIENCE]
    rough = holdout.remote > NEARLY_ALL
    if len(recent) == _PATIENCE and (
        rough or (len(holdout.tests) == 1 and not holdout.columns.category.any())
    ):
        before, latest = -np.diff(recent)
        worthwhile = (_WORTHWHILE_IF_ROUGH if rough else _WORTHWHILE) * errors[-1]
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
    sums = np.zeros(2)
    for fit, data in fits:
        effects, x = split_prediction(fit, data.rows, data.cols)
        sums += np.array([(data.values - effects) * fit.problem.loss.quadratic, x]) @ (
            data.weights * x
        )
    return float(np.clip(sums[0] / (sums[1] or 1), 1, _MOST_GAIN))
