"""The search for a model: which centrings and alphas are tried, and in what order."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexmc.completion.exact import exact_fit
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model
from convexmc.completion.validation import (
    ALPHAS,
    TIGHTEST,
    Curve,
    Validation,
    summary,
    trace_curves,
)
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.observations import Observations

_FIRST_ALPHA = 0.5  # the centring is chosen at this alpha, which suits any sampling tolerably
# alpha matters only if the rows' or columns' totals vary by more than this share of their mean.
_UNEVEN = 0.25
# Offsets add up to 2 to the rank. That costs something only if the data is nearly of low rank as
# it stands, which shows in a low-rank part that leaves less than this share of their error.
_NEARLY_EXACT = 0.7
_HOPELESS = 4.0  # from this disparity up, an unscaled fit all but ignores the smaller columns
# Columns of one unit can still gain from scaling, if nine in ten have enough values for it.
_NEARLY_ALL, _WELL_FILLED = 0.1, 30
_SMALL = 200  # observations: too few to judge those signs by, and cheap to try every way on


def choose(
    holdout: Holdout,
    norm: str,
    loss: Loss,
    lam: float | None,
    alpha: float | None,
    center: str | None,
    scale: bool | None,
    n_jobs: int | None,
) -> Validation:
    """Choose, by held-out error, whichever of `lam`, `alpha`, `center` and `scale` are None."""
    free_alpha = alpha is None and norm == "weighted"
    plain = Model(norm, _FIRST_ALPHA if free_alpha else alpha, loss)
    curves: list[Curve] = []
    if lam is None and center in (None, "none") and isinstance(loss, Squared):
        curves = _exact(holdout, replace(plain, scale=bool(scale)), n_jobs)
    curves = curves or _search(holdout, plain, free_alpha, lam, center, scale, n_jobs)
    return summary(holdout, curves)


def _exact(holdout: Holdout, model: Model, n_jobs: int | None) -> list[Curve]:
    """The one curve, of one point, if `model` fits the data exactly; otherwise none."""
    if (fit := exact_fit(holdout.data, model)) is None:
        return []
    assert isinstance(fit.problem, Penalized)
    [curve] = trace_curves(holdout, [model], [fit.problem.lam], n_jobs, TIGHTEST)
    return [replace(curve, start=(fit.left, fit.right))]


def _search(
    holdout: Holdout,
    plain: Model,
    free_alpha: bool,
    lam: float | None,
    center: str | None,
    scale: bool | None,
    n_jobs: int | None,
) -> list[Curve]:
    """One choice at a time, each from the best so far: all combinations would cost too much."""
    curves: list[Curve] = []

    def best_after(*models: Model) -> Curve:
        curves.extend(trace_curves(holdout, models, None if lam is None else [lam], n_jobs))
        return min(curves, key=lambda curve: curve.error)

    ways = [("none", False)] if plain.labels else _centrings(holdout)
    allowed = dict.fromkeys((center or c, s if scale is None else scale) for c, s in ways)
    best = best_after(*(replace(plain, center=c, scale=s) for c, s in allowed))
    nearly_exact = best.error < _NEARLY_EXACT * best.errors[0]
    if center is None and not plain.labels and (nearly_exact or len(holdout.data) <= _SMALL):
        best = best_after(*dict.fromkeys(replace(c.model, center="none") for c in curves))
    if free_alpha and _is_uneven(holdout.data):
        best = best_after(replace(best.model, alpha=min(ALPHAS)))
        if best.model.alpha == _FIRST_ALPHA:  # some weighting helped, so more might
            best_after(replace(best.model, alpha=max(ALPHAS)))
    return curves


def _centrings(holdout: Holdout) -> list[tuple[str, bool]]:
    """The (center, scale) pairs worth trying: one that suits ratings, one that suits tables."""
    data, ratings = holdout.data, holdout.disparity < _HOPELESS
    well_filled = bool(np.quantile(np.bincount(data.cols), _NEARLY_ALL) >= _WELL_FILLED)
    table = holdout.mixed or well_filled or len(data) <= _SMALL
    return [("offsets", False)] * ratings + [("mean", True)] * table


def _is_uneven(data: Observations) -> bool:
    return any(t.std() > _UNEVEN * t.mean() for t in (data.row_totals, data.col_totals))
