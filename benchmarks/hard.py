"""Ordinary problems that are ill conditioned or degenerate: small lams, kinks, offsets, bands."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

import convexmc as cm
from benchmarks.inputs import movielens
from benchmarks.ratings import race
from benchmarks.tables import Options, Row, our_time
from convexmc.linalg.arrays import Indices, Vector

_MEAN_STARS = 3.5  # puts MovieLens's offset back
_CMFREC_COLUMNS = "convexmc to error", "cmfrec to error", "speed-up to error"


def signal(random: Generator, rows: Indices, cols: Indices, rank: int = 3) -> Vector:
    """Entries of size 1 from a random matrix of this rank."""
    left, right = (random.normal(size=(lines.max() + 1, rank)) for lines in (rows, cols))
    return np.vecdot(left[rows], right[cols]) / np.sqrt(rank)


def long_tail(random: Generator, users: int = 1500, items: int = 2000) -> cm.Observations:
    """Half-star ratings of 50 items that a third of the users rate, and of many that few do."""
    popularity = np.append(np.full(50, 0.37), 3e-4 + random.pareto(1.5, items - 50) / 1500)
    activity = random.gamma(2, 0.5, (users, 1))
    rows, cols = np.nonzero(random.random((users, items)) < activity * popularity)
    stars = random.normal(3 + 0.6 * signal(random, rows, cols, 5), 0.7)
    return cm.Observations(rows, cols, (np.round(2 * stars) / 2).clip(0.5, 4))


def band(random: Generator, side: int = 300, reach: int = 15) -> cm.Problem:
    """Exact completion from the cells within `reach` of the diagonal."""
    rows, cols = np.nonzero(np.tri(side, k=reach) - np.tri(side, k=-reach - 1))
    return cm.MinNorm(cm.Observations(rows, cols, signal(random, rows, cols)), cm.TraceNorm())


def short_of_recovery(random: Generator, side: int = 4000, per_row: int = 27) -> cm.Problem:
    """Exact completion from slightly too few cells. Its optimum has a tail of tiny values."""
    rows, cols = np.unravel_index(random.choice(side**2, side * per_row, False), (side, side))
    return cm.MinNorm(cm.Observations(rows, cols, signal(random, rows, cols)), cm.TraceNorm())


def pascals(random: Generator, side: int = 100) -> cm.Problem:
    """Air pressures, which vary in their sixth digit, under the max norm."""
    rows, cols = np.nonzero(random.random((side, side)) < 0.4)
    pressures = random.normal(101_325 + signal(random, rows, cols), 0.1)
    return cm.Penalized(cm.Observations(rows, cols, pressures), cm.MaxNorm(), float(side))


def book_ratings(random: Generator, count: int = 9000) -> cm.Observations:
    """Book ratings: half by one reader, a twentieth by readers of one book, and most books once."""
    lone, regulars = count // 20, count // 33
    activity = random.lognormal(0, 2, regulars)
    activity[0] = activity.sum()
    readers = random.choice(regulars, count - lone, p=activity / activity.sum())
    readers = np.append(readers, regulars + np.arange(lone))
    books = np.where(random.random(count) < 0.14, -random.integers(count // 10, size=count), 0)
    books = np.unique(np.where(books, books, np.arange(count) + 1), return_inverse=True)[1]
    explicit = np.append(0.1, random.beta(0.7, 0.9, regulars + lone - 1))[readers]
    return cm.Observations(
        readers, books, random.binomial(1, explicit) * random.integers(5, 11, count)
    )


def rated_once(random: Generator, count: int = 9000) -> cm.Problem:
    """Those ratings, centred, under the weighted norm."""
    data = book_ratings(random, count)
    data = cm.Centering.fit(data, "offsets").apply(data)
    return _penalized(data, cm.WeightedTraceNorm.empirical(data, 0.9), 0.17)


def _penalized(
    data: cm.Observations, norm: cm.Norm, share: float, loss: str = "squared"
) -> cm.Problem:
    chosen = cm.LOSSES[loss]()
    return cm.Penalized(data, norm, share * cm.lam_max(data, norm, chosen), chosen)


def _shifted(data: cm.Observations, mean: float) -> cm.Observations:
    return data.with_values(data.values - data.values.mean() + mean)


#: Each kind, from a generator and the data folder.
KINDS: dict[str, Callable[[Generator, Path], cm.Problem]] = {
    "small-lam": lambda _, data: _penalized(movielens(data), cm.TraceNorm(), 0.01),
    "tiny-lam": lambda random, _: _penalized(_shifted(long_tail(random), 0), cm.TraceNorm(), 1e-3),
    "exact-ratings": lambda _, data: cm.MinNorm(movielens(data), cm.TraceNorm()),
    "raw-absolute": lambda _, data: _penalized(
        _shifted(movielens(data), _MEAN_STARS), cm.TraceNorm(), 0.03, "absolute"
    ),
    "max-absolute": lambda _, data: _penalized(movielens(data), cm.MaxNorm(), 0.3, "absolute"),
    "raw-max-ball": lambda random, _: cm.NormBall(long_tail(random), cm.MaxNorm(), 5.0),
    "max-offset": lambda random, _: pascals(random),
    "band": lambda random, _: band(random),
    "too-few-cells": lambda random, _: short_of_recovery(random),
    "rated-once": lambda random, _: rated_once(random),
}
_CMFREC_STATES = "small-lam", "tiny-lam"


def kinds(options: Options) -> Iterator[Row]:
    """Our time to a gap of 1e-6, and cmfrec's to a true error of 1e-6 where it can take part."""
    for name in filter(options.wants, KINDS):
        problem = KINDS[name](np.random.default_rng(options.first_seed), options.data)
        seconds, solution = options.solve(problem)
        row: Row = {"kind": name, "observations": f"{len(problem.data):,}", "rank": solution.rank}
        row |= {"ended by": solution.solver, "time": our_time(seconds, solution)}
        if name in _CMFREC_STATES and options.cmfrec_cap:
            raced = race(problem, replace(options, softimpute_cap=0), to_gap=False)
            row |= {column: raced[column] for column in _CMFREC_COLUMNS}
        yield row
