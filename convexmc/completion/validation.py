"""Cross-validation: held-out error along the path of each model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model
from convexmc.linalg.arrays import Matrix, Vector, finite_array
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss, Squared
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

    `gains` are the factors that X was multiplied by, at each lam, to undo some of its shrinkage.
    `start` is the factors of one fold's fit at the best lam, for a refit to start from.
    """

    model: Model
    lams: Vector
    errors: Vector
    gains: Vector
    start: tuple[Matrix, Matrix] = field(repr=False)

    @property
    def lam(self) -> float:
        """The lam of least error; of equals, the largest."""
        return float(self.lams[np.argmin(self.errors)])

    @property
    def gain(self) -> float:
        """The gain at that lam."""
        return float(self.gains[np.argmin(self.errors)])

    @property
    def error(self) -> float:
        """The least error."""
        return float(self.errors.min())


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
    choices: list[float | None] = [*ALPHAS] if norm == "weighted" else [None]
    if alphas is not None:
        choices = finite_array("alphas", alphas, 1).tolist()
    if not choices:
        raise ValueError("alphas is empty: give at least one value")
    models = [Model(norm, alpha, loss, center, scale) for alpha in choices]
    holdout = Holdout(data, loss, folds, seed)
    return summary(holdout, trace_curves(holdout, models, lams, n_jobs))


def summary(holdout: Holdout, curves: Sequence[Curve]) -> Validation:
    """The curves, beside the baselines of the folds that they were measured on."""
    return Validation(
        tuple(curves), holdout.baselines(), holdout.metric, len(holdout), holdout.mixed
    )


def trace_curves(
    holdout: Holdout,
    models: Sequence[Model],
    lams: ArrayLike | None,
    n_jobs: int | None,
    first_tol: float = _LOOSEST,
) -> list[Curve]:
    """Walk down the models' paths in step. The solves of one step are independent jobs."""
    walks = [_Walk(holdout, model, lams, first_tol) for model in models]
    with Parallel(n_jobs=n_jobs) as parallel:
        while going := [walk for walk in walks if not walk.finished]:
            solutions = iter(parallel(job for walk in going for job in walk.jobs()))
            for walk in going:
                walk.advance([next(solutions) for _ in holdout.tests])
    return [walk.curve() for walk in walks]


class _Walk:
    """One model's way down its path, on every fold at once."""

    def __init__(self, holdout: Holdout, model: Model, lams: ArrayLike | None, tol: float) -> None:
        self._holdout, self._model, self._stops_early = holdout, model, lams is None
        self._folds = [model.prepare(holdout.training(k)) for k in range(len(holdout.tests))]
        self._latest: Sequence[Solution | None] = [None] * len(self._folds)
        self._errors: list[float] = []
        self._gains: list[float] = []
        n, m = holdout.data.shape
        self._start: tuple[Matrix, Matrix] = np.zeros((n, 0)), np.zeros((m, 0))
        self._tol, self._stopped = tol, False
        if lams is None:
            centred, norm, _ = model.prepare(holdout.data)
            self._lams = top_lam(centred, norm, model.loss) * _SHARES
        else:
            self._lams = descending(lams)
        if not len(holdout):
            self._errors, self._gains, self._stopped = [math.nan], [1.0], True
        elif lams is None:  # at lam_max, X is 0
            self._record([np.zeros(len(test)) for test in holdout.tests], 1.0)

    @property
    def finished(self) -> bool:
        return self._stopped or len(self._errors) == len(self._lams)

    def jobs(self) -> list[Any]:
        """Each fold's solve at the next lam.

        lam has to outweigh the dual norm of the noise, which grows as the square root of the
        number of observations. So a fold gets the root of its share of lam.
        """
        lam, total = self._lams[len(self._errors)], len(self._holdout.data)
        return [
            delayed(solve)(
                Penalized(train, norm, lam * math.sqrt(len(train) / total), self._model.loss),
                tol=self._tol,
                start=start,
                strict=False,
            )
            for (train, norm, _), start in zip(self._folds, self._latest, strict=True)
        ]

    def advance(self, solutions: Sequence[Solution]) -> None:
        """Score the solutions of `jobs`, and decide whether to go on."""
        self._latest, holdout, first = solutions, self._holdout, solutions[0]
        entries = [
            readout.entries(solutions[k], *holdout.cells(k))
            for k, (_, _, readout) in enumerate(self._folds)
        ]
        turned_up = self._record(entries, min(self._best_gain(entries), largest_gain(first)))
        if np.argmin(self._errors) == len(self._errors) - 1:
            self._start = first.left, first.right

        problem = first.problem
        x = first.predict(problem.data.rows, problem.data.cols)
        loss = problem.total_loss(x)
        wanted = _SHARE_OF_LOSS * loss / first.objective if first.objective else _LOOSEST
        self._tol = min(max(wanted, TIGHTEST), _LOOSEST)
        recent, earlier = self._errors[-_PATIENCE:], self._errors[:-_PATIENCE]
        level = min(recent) >= (1 - _NO_CHANGE) * min(earlier, default=math.inf)
        # The top of a path can be flat, or bumpy for labels and small data, before it falls. Once
        # the fit has halved the loss, that part is past.
        past_top = loss <= problem.loss_at_zero / 2
        smooth = len(self._folds) == 1 and not self._model.labels
        self._stopped = self._stops_early and (
            (turned_up or level) if past_top else (turned_up and smooth)
        )

    def curve(self) -> Curve:
        errors, gains = np.array(self._errors), np.array(self._gains)
        return Curve(self._model, self._lams[: len(errors)], errors, gains, self._start)

    def _best_gain(self, entries: Sequence[Vector]) -> float:
        base, change = [], []
        for k, (_, _, readout) in enumerate(self._folds):
            rows, cols = self._holdout.cells(k)
            base.append(readout.centering.restore(rows, cols, 0))
            change.append(readout.centering.col_scales[cols] * entries[k])
        return max(self._holdout.best_multiple(base, change), 1.0)

    def _record(self, entries: Sequence[Vector], gain: float) -> bool:
        """Add the error of these held-out entries of X, and say if it is clearly past the least."""
        holdout = self._holdout
        misses = holdout.misses(
            [
                readout.restore(*holdout.cells(k), gain * entries[k])
                for k, (_, _, readout) in enumerate(self._folds)
            ]
        )
        error, least = holdout.error(misses), min(self._errors, default=math.inf)
        self._errors.append(error)
        self._gains.append(gain)
        if error < least:
            self._least_misses = misses
        return error > (1 + _NO_CHANGE) * least and holdout.is_worse(misses, self._least_misses)


def largest_gain(solution: Solution) -> float:
    """The multiple of X that fits its own observations best, or 1 if the loss is not squared.

    It undoes all that the norm shrank them by, so it is the most that a gain may be.
    """
    data = solution.problem.data
    if not isinstance(solution.problem.loss, Squared):
        return 1.0
    x = solution.predict(data.rows, data.cols)
    size = data.weights @ np.square(x)
    return max(float(data.weights @ (x * data.values) / size), 1.0) if size else 1.0
