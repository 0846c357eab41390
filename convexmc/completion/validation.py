"""Cross-validation: the curves of several models, beside the baselines."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from convexmc.completion.columns import Columns, check_values
from convexmc.completion.curves import Curve, Schedule, trace_curve
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model
from convexmc.interface.checks import finite_array
from convexmc.interface.display import html_table
from convexmc.interface.errors import OptionError
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

#: The plain trace norm, the even mixture, and nearly all the weight on the observed marginals.
ALPHAS = (0.0, 0.5, 0.9)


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
    check_values(data, loss, effects=effects, features=features)
    if features and takes_alpha(norm):
        raise OptionError(
            '{features} need {norm:"trace"} or {norm:"max"}; scale them to weigh them'
        )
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
