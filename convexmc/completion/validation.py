"""Cross-validation: held-out error along the path of each model."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from convexmc.completion.columns import Columns, check_values
from convexmc.completion.features import ORDERS
from convexmc.completion.holdout import Holdout, hold_out
from convexmc.completion.model import Model
from convexmc.completion.readout import split_prediction
from convexmc.interface.checks import finite_array
from convexmc.interface.display import html_table
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.paths import descending, top_lam
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

#: The plain trace norm, the even mixture, and nearly all the weight on the observed marginals.
ALPHAS = (0.0, 0.5, 0.9)

# lam/lam_max. Noisy data has its best lam among the short steps. Only nearly exact data reaches the
# long ones, where the error falls in proportion to lam.
_SHARES = np.cumprod([1.0] + [0.7] * 10 + [0.5] * 4 + [0.25] * 3)
# The gap of a search fit. It is first order in the fit's error, so held-out error has long settled.
# Where the loss is a small part of the objective, the gap must be small beside the loss.
_LOOSEST, _TIGHTEST, _SHARE_OF_LOSS = 1e-2, 1e-5, 0.03
_NO_CHANGE = 1e-3  # a smaller relative change in the error counts as none
_ROUGH = 0.05  # where the error is a rough guide, a step must gain this share of the first error
# Once the rank grows by this factor and this many in a step, it is taking in the noise, and each
# step costs more than all before it. On large data the next must then promise this share.
_SURGE, _SURGE_RANK, _WORTHWHILE = 1.3, 5, 3e-3
_BUMP = 1.15  # the most that an error rises by and then falls again
_MOST_GAIN = 4.0
_PATIENCE = 3  # steps without a change after which a path has levelled off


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

    `error` is the least, and `lam` the largest that reaches it. There, X was multiplied by `gain`
    to undo some of its shrinkage, one fold's fit had the factors `start`, and the held-out cells
    got the `predictions`.
    """

    model: Model
    lams: Vector
    errors: Vector
    lam: float
    error: float
    gain: float = 1.0
    start: tuple[Matrix, Matrix] | None = None
    predictions: Vector | None = None

    @property
    def share(self) -> float:
        """The least error over that at the largest lam, or NaN if only one was tried."""
        return self.error / (float(self.errors[0]) or 1) if len(self.errors) > 1 else math.nan

    def __repr__(self) -> str:
        return f"Curve({self.model}, lam {self.lam:.4g}: {self.error:.4g})"


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A curve for each model, and the errors of the `baselines` on the same `held_out` values.

    `metric` names the error, and `pattern` says how the values were held out. With nothing to hold
    out, every error is NaN. `mixed_units` says that the columns' spreads differ too much for them
    to be in one unit.
    """

    curves: tuple[Curve, ...]
    baselines: dict[str, float]
    metric: str
    held_out: int
    mixed_units: bool
    pattern: str

    @property
    def best(self) -> Curve:
        """The curve that reaches the least error; of equals, the first."""
        return min(self.curves, key=lambda curve: curve.error)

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
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Validation:
    """Measure held-out error over lam, for `norm` "trace", "max", or "weighted" at each alpha.

    Without `lams`, each path runs from `lam_max` down until its error turns up or levels off.
    Without `folds`, the cells are split in five and only as many parts take a turn as it needs to
    hold out 5,000. Centring and norm weights come from each training part alone. `n_jobs` is
    joblib's, and the result does not depend on it.
    """
    choices: list[float | None] = [*ALPHAS] if takes_alpha(norm) else [None]
    if alphas is not None:
        choices = finite_array("alphas", alphas, 1).tolist()
    if not choices:
        raise ValueError("alphas is empty: give at least one value")
    check_values(data, loss)
    models = [Model(norm, alpha, loss, center, scale) for alpha in choices]
    holdout = hold_out(data, Columns.of(data, loss), loss, folds, seed)
    return summary(holdout, trace_curves(holdout, models, lams, Schedule(n_jobs)))


def summary(holdout: Holdout, curves: Sequence[Curve]) -> Validation:
    """The curves, beside the baselines of the folds that they were measured on."""
    facts = holdout.metric, len(holdout), holdout.columns.mixed, holdout.pattern
    return Validation(tuple(curves), holdout.baselines, *facts)


def trace_curves(
    holdout: Holdout, models: Sequence[Model], lams: ArrayLike | None, schedule: Schedule
) -> list[Curve]:
    """Follow the models' paths in step. The solves of one step are independent jobs.

    When the time is up, a path that has an error to show goes no further.
    """
    paths = [_Path(holdout, model, lams) for model in models]
    with Parallel(n_jobs=schedule.n_jobs) as parallel:
        while going := [path for path in paths if path.goes_on(schedule.remaining)]:
            jobs = (job for path in going for job in path.jobs(schedule))
            solutions = iter(parallel(jobs))
            for path in going:
                path.advance([next(solutions) for _ in holdout.tests])
                if schedule.progress:
                    curve = path.curve
                    step = float(curve.lams[-1]), float(curve.errors[-1])
                    schedule.progress(Trial(curve.model, *step, schedule.seconds))
    return [path.curve for path in paths]


class _Path:
    """One model's fits as lam falls, on every fold at once, and their `curve` so far."""

    def __init__(self, holdout: Holdout, model: Model, lams: ArrayLike | None) -> None:
        self._holdout, self._tol, self._stops_early = holdout, _LOOSEST, lams is None
        data, columns, count = holdout.data, holdout.columns, len(holdout.tests)
        folds = [model.prepare(holdout.training(k), columns) for k in range(count)]
        self._problems, self._readouts = [fold[0] for fold in folds], [fold[1] for fold in folds]
        # lam has to outweigh the dual norm of the noise, which grows as the square root of the
        # number of observations. So a fold gets the root of its share of lam.
        self._roots = [math.sqrt(len(holdout.training(k)) / len(data)) for k in range(count)]
        self._lams = _lams(model.prepare(data, columns)[0]) if lams is None else descending(lams)
        self._latest: Sequence[Solution | None] = [None] * count
        self._errors: list[float] = []
        self.curve = Curve(
            model, self._lams[:1], np.array([math.nan]), float(self._lams[0]), math.nan
        )
        self._finished = not len(holdout)
        if lams is None and not (self._finished or model.joint):  # at lam_max, X is 0
            self._record(holdout.gather(lambda k, i, j: self._readouts[k].predict(None, i, j)))

    def goes_on(self, remaining: float | None) -> bool:
        """Whether there is another step to take, with this much time left."""
        return not self._finished and (remaining != 0 or not self._errors)

    def jobs(self, schedule: Schedule) -> Iterator[Any]:
        """Each fold's solve at the next lam."""
        lam = self._lams[len(self._errors)]
        for problem, root, start in zip(self._problems, self._roots, self._latest, strict=True):
            options = {"start": start, "time_limit": schedule.remaining, "strict": False}
            yield delayed(solve)(replace(problem, lam=lam * root), tol=self._tol, **options)

    def advance(self, fits: Sequence[Solution]) -> None:
        """Score the solutions of `jobs`, and decide whether to go on."""
        rank = self._latest[0].rank if self._latest[0] else math.inf
        self._latest, holdout, first = fits, self._holdout, fits[0]
        gain = min(self._best_gain(fits), largest_gain(first))
        readouts = [replace(readout, gain=gain) for readout in self._readouts]
        predictions = holdout.gather(lambda k, i, j: readouts[k].predict(fits[k], i, j))
        turned_up = self._record(predictions, gain=gain, start=(first.left, first.right))

        problem = first.problem
        loss = problem.total_loss(first.predict(problem.data.rows, problem.data.cols))
        wanted = _SHARE_OF_LOSS * loss / first.objective if first.objective else _LOOSEST
        self._tol = min(max(wanted, _TIGHTEST), _LOOSEST)
        recent, earlier = self._errors[-_PATIENCE:], self._errors[:-_PATIENCE]
        levelled_off = min(recent) >= (1 - _NO_CHANGE) * min(earlier, default=math.inf)
        levelled_off |= holdout.is_rough and -np.diff(recent)[-1:].sum() < _ROUGH * self._errors[0]
        # The top of a path can be flat, or bumpy for labels and small data, before it falls. Once
        # the fit has halved the loss, that part is past.
        past_top = loss <= problem.loss_at_zero / 2
        smooth = len(fits) == 1 and not holdout.columns.category.any()
        past_best = (turned_up or levelled_off) if past_top else (turned_up and smooth)
        if smooth and first.rank >= max(_SURGE * rank, rank + _SURGE_RANK) and earlier:
            before, latest = -np.diff(recent)
            past_best |= latest < before and 2 * latest - before < _WORTHWHILE * recent[-1]
        if self.curve.model.features in ORDERS:  # the error may rise for a while, as trends turn
            settled = np.ptp(recent) <= _NO_CHANGE * recent[-1] and past_top and bool(earlier)
            past_best = settled or recent[-1] > _BUMP * self.curve.error
        self._finished = (past_best and self._stops_early) or len(self._errors) == len(self._lams)

    def _best_gain(self, fits: Sequence[Solution]) -> float:
        """The gain that suits the held-out values best, in the units of the fit."""
        return _gain(
            (fit, readout.centering.apply(readout.coding.encode(self._holdout.held(test))))
            for fit, readout, test in zip(fits, self._readouts, self._holdout.tests, strict=True)
            if test.size
        )

    def _record(self, predictions: Vector, **fit: Any) -> bool:
        """Extend the curve by one lam, and say whether its error is clearly above the least."""
        holdout, misses = self._holdout, self._holdout.misses(predictions)
        error, least = holdout.error(misses), min(self._errors, default=math.inf)
        self._errors.append(error)
        lams = self._lams[: len(self._errors)]
        self.curve = replace(self.curve, lams=lams, errors=np.array(self._errors))
        if error < least:
            fit |= {"lam": float(lams[-1]), "error": error, "predictions": predictions}
            self.curve, self._least_misses = replace(self.curve, **fit), misses
        return error > (1 + _NO_CHANGE) * least and holdout.is_worse(misses, self._least_misses)


def _lams(problem: Penalized) -> Vector:
    """`lam_max`, and then the steps from just above the largest lam that could be the best.

    That is the `lam_max` of noise of the values' size, which they become under random signs: a
    larger lam would only shrink what stands clear of the noise.
    """
    data, norm, loss = problem.data, problem.norm, problem.loss
    lams = _SHARES * top_lam(data, norm, loss, effects=problem.effects, features=problem.features)
    if not (loss.quadratic and norm.fixed):
        return lams
    noise = data.with_values(data.values * np.random.default_rng(0).choice([-1, 1], len(data)))
    above = np.count_nonzero(lams[1:] > top_lam(noise, norm, loss, features=problem.features))
    return lams[above:] if problem.effects else np.delete(lams, np.s_[1:above])


def largest_gain(solution: Solution) -> float:
    """The multiple of X that fits its own observations best.

    It undoes all that the norm shrank them by, so it is the most that a gain may be.
    """
    return _gain([(solution, solution.problem.data)])


def _gain(fits: Iterable[tuple[Solution, Observations]]) -> float:
    """The g ≥ 1 for which effects + g·X has the least loss on these observations.

    It is 1 for the robust losses, whose fits are the user's own choice of bias.
    """
    terms = [
        (loss.tied_to(data), data, *split_prediction(fit, data.rows, data.cols))
        for fit, data in fits
        if (loss := fit.problem.loss).quadratic or not loss.estimates
    ]

    def slope(g: float) -> float:
        return sum(
            float((data.weights * x) @ own.derivative(effects + g * x, data.values))
            for own, data, effects, x in terms
        )

    if slope(1) >= 0:
        return 1.0
    return _MOST_GAIN if slope(_MOST_GAIN) <= 0 else float(brentq(slope, 1, _MOST_GAIN, xtol=1e-6))
