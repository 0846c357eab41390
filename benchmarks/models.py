"""Effects, features and bounds: on real data against their own peers, and small against SCS."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import convexmc as cm
from benchmarks import peers, ratings, small
from benchmarks.inputs import combinations, movielens
from benchmarks.tables import TOL, Options, Row, Speedup, figure, our_time, peer_time, summary
from benchmarks.timing import Trial, fewest, once
from convexmc.interface.matrices import as_factors


def on_ratings(options: Options) -> Iterator[Row]:
    """Each model on ml-latest-small, at about the plain problem's rank."""
    data, norm = movielens(options.data), cm.TraceNorm()
    plain, low, high = cm.Penalized(data, norm, 19), data.values.min(), data.values.max()
    biased = replace(plain, lam=17, effects=cm.Effects(mean=False, ridge=17))
    pattern = replace(plain, lam=16, effects=cm.Effects(ridge=5), features=_pattern(data))
    models = {
        "plain": (plain, TOL),
        "free effects": (replace(plain, lam=17, effects=cm.Effects()), TOL),
        "cmfrec's biases": (biased, TOL),
        "bounds at 0.5 and 5 stars": (replace(plain, bounds=(low, high)), TOL),
        "the pattern as features, to 1e-4": (pattern, 1e-4),
    }
    options.solve(models["free effects"][0])  # so that no timed run pays for SciPy's imports
    base = options.solve(plain)[0]
    for name in filter(options.wants, models):
        problem, tol = models[name]
        seconds, solution = options.solve(problem, tol=tol)
        row: Row = {"model": name, "rank": solution.rank, "time": our_time(seconds, solution)}
        row |= {"over plain": f"{figure(seconds / base)}x", "speed-up on cmfrec": ""}
        if problem is biased and options.cmfrec_cap:
            race = ratings.race(biased, replace(options, softimpute_cap=0))
            row["speed-up on cmfrec"] = race["speed-up on cmfrec"]
        yield row


def on_a_panel(options: Options) -> Iterator[Row]:
    """MC-NNM on Proposition 99: our time to a proven gap, and causaltensor's to that true error."""
    table, treated = _proposition_99(options.data)
    data = cm.Observations.from_dense(np.where(treated, np.nan, table))
    for lam in 30, 100:
        problem = cm.Penalized(data, cm.TraceNorm(), lam, effects=cm.Effects(mean=False))
        seconds, solution = options.solve(problem)
        row: Row = {"lam": lam, "objective": f"{solution.objective:.1f}"}
        row["convexmc"] = our_time(seconds, solution)
        if find_spec("causaltensor"):
            finish = fewest(
                lambda steps, problem=problem: _mc_nnm(problem, table, treated, steps),
                lambda trial, best=solution.objective: trial.objective <= best * (1 + TOL),
                options.cap(100, seconds),
            )
            row["causaltensor"] = peer_time(finish, f"{finish.trial.objective:.1f}")
            row["speed-up"] = Speedup.of(finish, seconds, solution.certified)
        yield row


def against_scs(options: Options, side: int = 100, count: int = 3000) -> Iterator[Row]:
    """Penalised problems of each kind, with the data of the 100x100 table."""
    peers.scs_max_norm(np.eye(2))
    plain, random = dict(combinations(side, count)), np.random.default_rng(0)
    data = plain["trace, squared, penalized"].data
    features = cm.Features(sp.hstack([sp.eye_array(side), random.normal(size=(side, 5)) / 3]))
    counts = data.with_values(random.poisson(np.exp(data.values / 2)))
    mixed = data.with_values(np.where(data.cols % 2, np.sign(data.values), data.values))
    kinds = {
        "effects": {"effects": cm.Effects()},
        "features": {"features": features},
        "bounds": {"bounds": (-1.5, 1.5)},
        "local max norm": {"norm": cm.LocalMaxNorm.empirical(data)},
    }
    losses = "squared", "absolute", "logistic"
    problems = {
        (kind, loss): replace(plain[f"trace, {loss}, penalized"], **parts)
        for kind, parts in kinds.items()
        for loss in losses
    }
    problems["Poisson", ""] = cm.Penalized(counts, cm.TraceNorm(), 1, cm.Poisson())
    by_column = cm.ByColumn([cm.Squared(), cm.Logistic()] * (side // 2))
    problems["ByColumn", ""] = cm.Penalized(mixed, cm.TraceNorm(), 1, by_column)
    stars = data.with_values(data.values.round().clip(-2, 2))
    problems["ordinal", "hinge"] = cm.ordinal(stars, cm.TraceNorm(), 1)
    speedups = []
    for (kind, loss), given in problems.items():
        if options.wants(kind):
            top = cm.lam_max(given.data, given.norm, given.loss, tol=1e-3, **given.options)
            row, speedup = small.race(replace(given, lam=top / 4), options, ())
            speedups.append(speedup)
            yield {"kind": kind, "loss": loss, **row, "speed-up": speedup}
    yield from summary(speedups, "kind")


def _pattern(data: cm.Observations, weight: float = 0.6) -> cm.Features:
    """Each line's own weighted indicator, beside its pattern of observations at length `weight`."""
    seen = sp.csr_array(data.cells.adjoint(np.ones(len(data))))
    sides = []
    for lines, p in zip(
        (seen, seen.T), cm.WeightedTraceNorm.empirical(data).weights(data.shape), strict=True
    ):
        own = sp.diags_array((p / p.mean()) ** -0.5)
        sides.append(sp.hstack([own, lines * (weight / np.sqrt(lines.sum(axis=1)))[:, None]]))
    return cm.Features(*sides)


def _proposition_99(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    long = pd.read_csv(next((folder / "prop99").glob("*.csv")), sep=";")
    table, treated = (
        long.pivot(index="State", columns="Year", values=name).to_numpy()
        for name in ("PacksPerCapita", "treated")
    )
    return table, treated > 0


def _mc_nnm(problem: cm.Penalized, table: np.ndarray, treated: np.ndarray, steps: int) -> Trial:
    from causaltensor.cauest.MCNNM import MCNNMPanelSolver

    settings = {"O": table, "l": problem.lam, "eps": 0.0, "max_iter": steps}
    seconds, fit = once(lambda: MCNNMPanelSolver(treated).solve_with_regularizer(**settings))
    theta = np.append(fit.row_fixed_effects, fit.column_fixed_effects)
    answer = peers.Answer(seconds, as_factors("M", fit.M, table.shape), effects=theta)
    return peers.score(problem, answer)
