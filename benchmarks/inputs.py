"""The inputs of the benchmarks: real and generated ratings, and small problems of every kind."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import convexmc as cm
from convexmc.linalg.arrays import Indices, Vector
from convexmc.program.losses.margin import MarginLoss
from convexmc.program.operators import Entries

MOVIELENS = "ml-latest-small/ratings.csv"
JESTER = "jester/jester-data-1.csv.gz"


def movielens(folder: Path) -> cm.Observations:
    """GroupLens's ml-latest-small, centred on its mean."""
    users, films, stars = np.loadtxt(
        folder / MOVIELENS, delimiter=",", skiprows=1, usecols=(0, 1, 2), unpack=True
    )
    return _centred(users, films, stars)


def jester(folder: Path) -> cm.Observations:
    """The first Jester set, centred on its mean. Column 0 is a count, and 99 means missing."""
    table = np.loadtxt(folder / JESTER, delimiter=",")[:, 1:]
    rows, cols = np.nonzero(table != 99)
    return _centred(rows, cols, table[rows, cols])


def generated(n: int, m: int, count: int, seed: int = 0) -> cm.Observations:
    """`count` half-star ratings in distinct cells, centred on their mean.

    The rows' and columns' popularities are log-normal. Signal and noise are equally strong, and
    the signal's 50 singular values decay as k^−0.7. Rows and columns left empty are dropped.
    """
    random = np.random.default_rng(seed)
    p, q = random.lognormal(0, 1, n), random.lognormal(0, 1.5, m)
    cells, draws = np.zeros(0, dtype=int), int(1.6 * count)
    while len(cells) < count:
        rows = random.choice(n, draws, p=p / p.sum())
        cells = np.sort(np.append(cells, rows * m + random.choice(m, draws, p=q / q.sum())))
        cells = cells[np.diff(cells, prepend=-1) > 0]  # np.unique hashes, which is far slower
    rows, cols = np.divmod(np.sort(random.permutation(cells)[:count]), m)
    spectrum = np.arange(1, 51) ** -0.7
    left = random.normal(size=(n, 50)) * (0.7 * spectrum / np.linalg.norm(spectrum))
    stars = 3.5 + Entries(rows, cols, (n, m)).apply(left, random.normal(size=(m, 50)))
    stars += 0.7 * random.normal(size=count)
    return _centred(rows, cols, np.clip(np.round(2 * stars) / 2, 0.5, 5))


def _centred(rows: Indices, cols: Indices, values: Vector) -> cm.Observations:
    rows, cols = (np.unique(ids, return_inverse=True)[1] for ids in (rows, cols))
    return cm.Observations(rows, cols, values - values.mean())


class Ratings(NamedTuple):
    """How to get a set of ratings from the data folder, and a strong and a weak lam for it."""

    load: Callable[[Path], cm.Observations]
    strong: float
    weak: float
    #: For each alpha, the lam at which the empirical weighted norm has about the strong lam's rank.
    weighted: dict[float, float]


RATINGS = {
    "movielens": Ratings(movielens, 22, 12, {0.5: 25_000, 0.9: 21_000, 1: 19_000}),
    "jester": Ratings(jester, 600, 400, {0.5: 890_000, 0.9: 885_000, 1: 885_000}),
    "6000x4000": Ratings(
        lambda _: generated(6000, 4000, 10**6), 42, 30, {0.5: 105_000, 0.9: 95_000, 1: 97_000}
    ),
    "30000x8000": Ratings(
        lambda _: generated(30_000, 8000, 10**6), 38, 26, {0.5: 194_000, 0.9: 178_000, 1: 188_000}
    ),
}


def combinations(side: int, count: int, seed: int = 0) -> Iterator[tuple[str, cm.Problem]]:
    """The 45 problems of 3 norms, 5 losses and 3 forms, by name, on one noisy matrix of rank 3.

    `count` cells are drawn with replacement, row or column i with a chance in proportion to i^−½.
    """
    random = np.random.default_rng(seed)
    chance = np.arange(1, side + 1) ** -0.5
    rows, cols = random.choice(side, (2, count), p=chance / chance.sum())
    truth = random.normal(size=(side, 3)) @ random.normal(size=(3, side)) / np.sqrt(3)
    y = (truth + 0.3 * random.normal(size=(side, side)))[rows, cols]
    real, labels = (cm.Observations(rows, cols, v, (side, side)) for v in (y, np.sign(y)))
    weighted = cm.WeightedTraceNorm.empirical(real)
    for norm_name, norm in {
        "trace": cm.TraceNorm(),
        "weighted": weighted,
        "max": cm.MaxNorm(),
    }.items():
        for loss_name in ("squared", "absolute", "huber", "hinge", "logistic"):
            loss_type = cm.LOSSES[loss_name]
            loss, data = loss_type(), labels if issubclass(loss_type, MarginLoss) else real
            lam_max = cm.lam_max(data, norm, loss)
            at_zero = float(loss.value(np.zeros(count), data.values).sum())
            name = f"{norm_name}, {loss_name}"
            yield f"{name}, penalized", cm.Penalized(data, norm, lam_max / 4, loss)
            yield f"{name}, ball", cm.NormBall(data, norm, at_zero / lam_max, loss)
            yield f"{name}, budget", cm.MinNorm(data, norm, 0.3 * at_zero, loss)
