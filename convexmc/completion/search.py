"""The search for a model: which centrings and alphas are tried, and the fit of the best."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.completion.exact import exact_fit
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Model
from convexmc.completion.result import Completion
from convexmc.completion.validation import (
    ALPHAS,
    TIGHTEST,
    Curve,
    largest_gain,
    summary,
    trace_curves,
)
from convexmc.problem.losses import Loss
from convexmc.problem.norms import takes_alpha
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve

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


def choose_and_fit(
    data: Observations,
    norm: str,
    loss: Loss,
    *,
    lam: float | None,
    tol: float,
    folds: int | None,
    seed: int,
    n_jobs: int | None,
    **choices: Any,
) -> Completion:
    """The work of `convexmc.complete`. `choices` are fields of `Model`, or None to be chosen."""
    holdout = Holdout(data, loss, folds, seed)
    fixed: dict[str, Any] = {} if takes_alpha(norm) else {"alpha": None}
    fixed |= {"center": "none", "scale": False} if loss.takes_labels else {}
    fixed |= {name: given for name, given in choices.items() if given is not None}
    plain = replace(Model(norm, fixed.get("alpha", _FIRST_ALPHA), loss), **fixed)
    if lam is None and (exact := exact_fit(data, plain)):
        negligible, fit = exact
        [curve] = trace_curves(holdout, [plain], [negligible], n_jobs, TIGHTEST)
        curves = [replace(curve, start=(fit.left, fit.right))]
    else:
        curves = _search(holdout, plain, fixed, lam, n_jobs)
    validation = summary(holdout, curves)
    best = validation.best
    problem, readout = best.model.prepare(data, best.lam)
    solution = solve(problem, tol=tol, start=best.start)
    gain = min(best.gain, largest_gain(solution))
    return Completion(data, validation, solution, replace(readout, gain=gain))


def _search(
    holdout: Holdout, plain: Model, fixed: dict[str, Any], lam: float | None, n_jobs: int | None
) -> list[Curve]:
    """Vary one choice at a time, from the best so far: all combinations would cost too much."""
    curves: dict[Model, Curve] = {}

    def vary(model: Model, **changes: Any) -> Model:
        return replace(model, **changes | fixed)

    def best_after(*models: Model) -> Curve:
        new = [model for model in dict.fromkeys(models) if model not in curves]
        found = trace_curves(holdout, new, None if lam is None else [lam], n_jobs)
        curves.update(zip(new, found, strict=True))
        return min(curves.values(), key=lambda curve: curve.error)

    best = best_after(*(vary(plain, center=c, scale=s) for c, s in _centrings(holdout)))
    if best.error < _NEARLY_EXACT * best.errors[0] or len(holdout.data) <= _SMALL:
        best = best_after(*(vary(model, center="none") for model in curves))
    if _is_uneven(holdout.data):
        best = best_after(vary(best.model, alpha=min(ALPHAS)))
        if best.model.alpha == _FIRST_ALPHA:  # some weighting helped, so more might
            best_after(vary(best.model, alpha=max(ALPHAS)))
    return list(curves.values())


def _centrings(holdout: Holdout) -> list[tuple[str, bool]]:
    """The (center, scale) pairs worth trying: one that suits ratings, one that suits tables."""
    data, ratings = holdout.data, holdout.disparity < _HOPELESS
    well_filled = bool(np.quantile(np.bincount(data.cols), _NEARLY_ALL) >= _WELL_FILLED)
    table = holdout.mixed or well_filled or len(data) <= _SMALL
    return [("offsets", False)] * ratings + [("mean", True)] * table


def _is_uneven(data: Observations) -> bool:
    return any(t.std() > _UNEVEN * t.mean() for t in (data.row_totals, data.col_totals))
