"""Ratings to experiment on."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from convexmc.files import read
from convexmc.linalg.arrays import Vector
from convexmc.problem.observations import Observations
from convexmc.theory.sampling import Seed

_USERS, _FILMS, _RANK, _RATINGS = 120, 60, 3, 3000


def synthetic_ratings(seed: Seed = 0) -> Observations:
    """Made-up half-star ratings of rank 3, with offsets and noise.

    Some users rate more than others, and some films are rated more.
    """
    rng = np.random.default_rng(seed)
    taste = 0.5 * rng.normal(size=(_USERS, _RANK)) @ rng.normal(size=(_RANK, _FILMS))
    offsets = 3.2 + 0.3 * rng.normal(size=(_USERS, 1)) + 0.3 * rng.normal(size=_FILMS)
    noisy = offsets + taste + 0.3 * rng.normal(size=(_USERS, _FILMS))
    stars = np.clip(np.round(2 * noisy) / 2, 0.5, 5)
    chance = np.outer(rng.lognormal(0, 0.5, _USERS), rng.lognormal(0, 0.5, _FILMS)).ravel()
    cells = np.sort(rng.choice(chance.size, _RATINGS, replace=False, p=chance / chance.sum()))
    rows, cols = np.divmod(cells, _FILMS)
    return Observations(rows, cols, stars[rows, cols], (_USERS, _FILMS))


def read_ratings(path: Path | None) -> Observations:
    """The ratings in a file, or the made-up ones if there is none."""
    return synthetic_ratings() if path is None else read(path)


def split(data: Observations, seed: Seed, share: float) -> list[Observations]:
    """Training, validation and test parts, the last two each `share` of the data."""
    order, held = np.random.default_rng(seed).permutation(len(data)), round(share * len(data))
    return [data.subset(part) for part in np.split(order, [-2 * held, -held])]


def rmse(errors: Vector) -> float:
    """The root mean square."""
    return float(np.sqrt(np.mean(np.square(errors))))
