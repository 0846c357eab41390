"""Choosing a model for the observations, and fitting it to all of them."""

from __future__ import annotations

from dataclasses import replace

from convexmc.completion.holdout import Holdout
from convexmc.completion.result import Completion
from convexmc.completion.search import choose
from convexmc.completion.validation import largest_gain
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve


def choose_and_fit(
    data: Observations,
    norm: str,
    loss: Loss,
    lam: float | None,
    alpha: float | None,
    center: str | None,
    scale: bool | None,
    tol: float,
    folds: int | None,
    seed: int,
    n_jobs: int | None,
) -> Completion:
    """The work of `convexmc.complete`, which documents the arguments."""
    holdout = Holdout(data, loss, folds, seed)
    validation = choose(holdout, norm, loss, lam, alpha, center, scale, n_jobs)
    best = validation.best
    centred, chosen_norm, readout = best.model.prepare(data)
    solution = solve(Penalized(centred, chosen_norm, best.lam, loss), tol=tol, start=best.start)
    readout = replace(readout, gain=min(best.gain, largest_gain(solution)))
    return Completion(data, validation, solution, readout)
