"""Cross-validation: held-out error along the path of each model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from convexmc.completion.holdout import Holdout, gain
from convexmc.completion.model import Model
from convexmc.linalg.arrays import Matrix, Vector, finite_array
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve
from convexmc.solvers.paths import descending, top_lam
from convexmc.solvers.solution import Solution

#: The plain trace norm, the even mixture, and nearly all the weight on the observed marginals.
ALPHAS = (0.0, 0.5, 0.9)

# lam/lam_max. Noisy data has its best lam among the short steps. Only nearly exact data reaches the
# long ones, where the error falls in proportion to lam.
_SHARES = np.cumprod([1.0] + [0.7] * 10 + [0.5] * 4 + [0.25] * 3)
# The gap of a search fit. It is first order in the fit's error, so held-out error has long settled.
# Where the loss is a small part of the objective, the gap must be small beside the loss.
_LOOSEST, TIGHTEST, _SHARE_OF_LOSS = 1e-2, 1e-5, 0.03
_NO_CHANGE = 1e-3  # a smaller relative change in the error counts as none
_PATIENCE = 3  # steps without a change after which a path has levelled off


@dataclass(frozen=True, eq=False)
class Curve:
    """The held-out error of one model at each lam that was tried, largest lam first.

    `error` is the least, and `lam` the largest that reaches it. There, X was multiplied by `gain`
    to undo some of its shrinkage, and one fold's fit had the factors `start`.
    """

    model: Model
    lams: Vector
    errors: Vector
    lam: float
    error: float
    gain: float = 1.0
    start: tuple[Matrix, Matrix] | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A curve for each model, and the errors of the `baselines` on the same `held_out` values.

    `metric` names the error. With nothing to hold out, every error is NaN. `mixed_units` says
    that the columns' spreads differ too much for them to be in one unit.
    """

    curves: tuple[Curve, ...]
    baselines: dict[str, float]
    metric: str
    held_out: int
    mixed_units: bool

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
    models = [Model(norm, alpha, loss, center, scale) for alpha in choices]
    holdout = Holdout(data, loss, folds, seed)
    return summary(holdout, trace_curves(holdout, models, lams, n_jobs))


def summary(holdout: Holdout, curves: Sequence[Curve]) -> Validation:
    """The curves, beside the baselines of the folds that they were measured on."""
    means, offsets = holdout.baseline("mean", True), holdout.baseline("offsets", holdout.mixed)
    baselines = {"column means": means, "offsets": offsets}
    return Validation(tuple(curves), baselines, holdout.metric, len(holdout), holdout.mixed)


def trace_curves(
    holdout: Holdout,
    models: Sequence[Model],
    lams: ArrayLike | None,
    n_jobs: int | None,
    first_tol: float = _LOOSEST,
) -> list[Curve]:
    """Follow the models' paths in step. The solves of one step are independent jobs."""
    paths = [_Path(holdout, model, lams, first_tol) for model in models]
    with Parallel(n_jobs=n_jobs) as parallel:
        while going := [path for path in paths if not path.finished]:
            solutions = iter(parallel(job for path in going for job in path.jobs()))
            for path in going:
                path.advance([next(solutions) for _ in holdout.tests])
    return [path.curve for path in paths]


class _Path:
    """One model's fits as lam falls, on every fold at once, and their `curve` so far."""

    def __init__(self, holdout: Holdout, model: Model, lams: ArrayLike | None, tol: float) -> None:
        self._holdout, self._tol, self._stops_early = holdout, tol, lams is None
        if lams is None:
            whole = model.prepare(holdout.data)[0]
            self._lams = top_lam(whole.data, whole.norm, whole.loss) * _SHARES
        else:
            self._lams = descending(lams)
        folds = [model.prepare(holdout.training(k)) for k in range(len(holdout.tests))]
        self._problems, self._readouts = [fold[0] for fold in folds], [fold[1] for fold in folds]
        self._latest: Sequence[Solution | None] = [None] * len(folds)
        self._errors: list[float] = []
        self.curve = Curve(
            model, self._lams[:1], np.array([math.nan]), float(self._lams[0]), math.nan
        )
        self.finished = not len(holdout)
        if lams is None and not self.finished:  # at lam_max, X is 0
            self._record(holdout.gather(lambda k, i, j: self._readouts[k].restore(i, j, 0.0)))

    def jobs(self) -> list[Any]:
        """Each fold's solve at the next lam.

        lam has to outweigh the dual norm of the noise, which grows as the square root of the
        number of observations. So a fold gets the root of its share of lam.
        """
        lam, total = self._lams[len(self._errors)], len(self._holdout.data)
        problems = (replace(p, lam=lam * math.sqrt(len(p.data) / total)) for p in self._problems)
        return [
            delayed(solve)(problem, tol=self._tol, start=start, strict=False)
            for problem, start in zip(problems, self._latest, strict=True)
        ]

    def advance(self, fits: Sequence[Solution]) -> None:
        """Score the solutions of `jobs`, and decide whether to go on."""
        self._latest, holdout, first = fits, self._holdout, fits[0]
        centrings = [readout.centering for readout in self._readouts]
        base = holdout.gather(lambda k, i, j: centrings[k].restore(i, j, 0))
        full = holdout.gather(lambda k, i, j: centrings[k].restore(i, j, fits[k].predict(i, j)))
        best_gain = min(holdout.best_gain(base, full - base), largest_gain(first))
        readouts = [replace(readout, gain=best_gain) for readout in self._readouts]
        predictions = holdout.gather(lambda k, i, j: readouts[k].predict(fits[k], i, j))
        turned_up = self._record(predictions, gain=best_gain, start=(first.left, first.right))

        problem = first.problem
        loss = problem.total_loss(problem.operator.apply(first.left, first.right))
        wanted = _SHARE_OF_LOSS * loss / first.objective if first.objective else _LOOSEST
        self._tol = min(max(wanted, TIGHTEST), _LOOSEST)
        recent, earlier = self._errors[-_PATIENCE:], self._errors[:-_PATIENCE]
        levelled_off = min(recent) >= (1 - _NO_CHANGE) * min(earlier, default=math.inf)
        # The top of a path can be flat, or bumpy for labels and small data, before it falls. Once
        # the fit has halved the loss, that part is past.
        past_top = loss <= problem.loss_at_zero / 2
        smooth = len(fits) == 1 and not problem.loss.takes_labels
        past_best = (turned_up or levelled_off) if past_top else (turned_up and smooth)
        self.finished = (past_best and self._stops_early) or len(self._errors) == len(self._lams)

    def _record(self, predictions: Vector, **fit: Any) -> bool:
        """Extend the curve by one lam, and say whether its error is clearly above the least."""
        holdout, misses = self._holdout, self._holdout.misses(predictions)
        error, least = holdout.error(misses), min(self._errors, default=math.inf)
        self._errors.append(error)
        lams = self._lams[: len(self._errors)]
        self.curve = replace(self.curve, lams=lams, errors=np.array(self._errors))
        if error < least:
            self.curve = replace(self.curve, lam=float(lams[-1]), error=error, **fit)
            self._least_misses = misses
        return error > (1 + _NO_CHANGE) * least and holdout.is_worse(misses, self._least_misses)


def largest_gain(solution: Solution) -> float:
    """The multiple of X that fits its own observations best, or 1 if the loss is not quadratic.

    It undoes all that the norm shrank them by, so it is the most that a gain may be.
    """
    problem = solution.problem
    if not problem.loss.quadratic:
        return 1.0
    return gain(problem.operator.apply(solution.left, solution.right), problem.fit.y, problem.fit.w)
