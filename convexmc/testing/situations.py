"""Small data sets, each of a kind that breaks solvers."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import scipy  # which loads its linalg only when that is first used
from numpy.random import Generator

from convexmc.linalg.arrays import Shape
from convexmc.problem.observations import Observations


@dataclass(frozen=True)
class Situation:
    """Data, and how hard to regularise it, in units that suit every norm and loss.

    `lam` is a share of lam_max, `radius` of loss(0)/lam_max, and `budget` of the way from the
    least loss to loss(0). `labels` is false if signs or counts as values would lose the point.
    `norms`, `losses`, `forms` and `models`, where given, are the only ones that it suits.
    """

    about: str
    data: Callable[[Generator], Observations]
    lam: float = 0.15
    radius: float = 0.9
    budget: float = 0.1
    labels: bool = True
    norms: Collection[str] = ()
    losses: Collection[str] = ()
    forms: Collection[str] = ()
    models: Collection[str] = ()


_PLAIN = ("plain",)


def _noisy(random: Generator, shape: Shape = (12, 9), chance: object = 0.6) -> Observations:
    """Rank 3 plus noise, with each cell seen with the given chance."""
    n, m = shape
    table = random.normal(size=(n, 3)) @ random.normal(size=(3, m)) + random.normal(0, 0.3, shape)
    rows, cols = np.nonzero(np.less(random.random(shape), np.asarray(chance)))
    return Observations(rows, cols, table[rows, cols], shape)


def _skewed(random: Generator) -> Observations:
    return _noisy(random, (10, 16), np.outer(np.geomspace(1.5, 0.4, 10), np.geomspace(1, 0.3, 16)))


def _threshold(random: Generator) -> Observations:
    u, v = (np.linalg.qr(random.normal(size=(side, 4)))[0] for side in (7, 5))
    return Observations.from_dense(u * [5, 4, 3, 1] @ v.T)


def _empty_lines(random: Generator) -> Observations:
    data = _noisy(random, chance=0.8)
    return data.subset(~np.isin(data.rows, (0, 5, 11)) & ~np.isin(data.cols, (3, 8)))


def _repeats(random: Generator) -> Observations:
    data = _noisy(random)
    data = data.subset(random.integers(len(data), size=2 * len(data)))
    return data.with_values(data.values + random.normal(0, 0.3, len(data)))


def _zeros(random: Generator) -> Observations:
    data = _noisy(random, chance=0.7)
    return data.with_values(np.maximum(data.values, 0))


def _blocks(random: Generator) -> Observations:
    data = _noisy(random, (12, 12), 0.9)
    data = data.subset(data.rows % 3 == data.cols % 3)
    return data.with_values(data.values * (1 + data.rows % 3))


def _weighted(random: Generator) -> Observations:
    data = _noisy(random)
    weights = np.append(0, 4 ** random.uniform(-1, 1, len(data) - 1))
    return Observations(data.rows, data.cols, data.values, data.shape, weights)


def _scaled(unit: float) -> Callable[[Generator], Observations]:
    def build(random: Generator) -> Observations:
        data = _noisy(random)
        return data.with_values(unit * data.values)

    return build


SITUATIONS = {
    "plain": Situation("rank 3 plus noise, with 60% of the cells seen", _noisy),
    "skewed": Situation("some rows and columns seen far more than others", _skewed),
    "weak-penalty": Situation(
        "little regularisation, so slow convergence and a high rank",
        lambda random: _noisy(random, (14, 14), 0.5),
        lam=0.02,
        budget=0.002,
        forms=("penalized", "budget"),
    ),
    "tied-values": Situation(
        "a Hadamard matrix, whose singular values are all equal",
        lambda _: Observations.from_dense(scipy.linalg.hadamard(8)),
        models=_PLAIN,
    ),
    "at-threshold": Situation(
        "singular values 5, 4, 3 and 1, and an optimum that lowers each by exactly 3",
        _threshold,
        lam=3 / 5,
        radius=3 / (25.5 / 5),
        budget=14 / 25.5,
        norms=("trace", "weighted"),
        losses=("squared",),
        forms=("penalized", "ball", "budget"),
        models=_PLAIN,
    ),
    "zero-optimum": Situation(
        "lam so large that the optimum is the zero matrix",
        _noisy,
        lam=1.25,
        forms=("penalized",),
        models=("plain", "features", "bounds"),
    ),
    "roomy-ball": Situation(
        "a radius so large that the loss can all but vanish", _noisy, radius=30, forms=("ball",)
    ),
    "many-optima": Situation(
        "only the diagonal is seen, so the optimum is not unique",
        lambda _: Observations(range(4), range(4), np.ones(4)),
        models=_PLAIN,
    ),
    "empty-rows": Situation("rows and columns with no observation, the last too", _empty_lines),
    "repeated-cells": Situation("cells seen several times, in no order; each counts", _repeats),
    "stored-zeros": Situation("half of the observed values are 0", _zeros, labels=False),
    "disconnected": Situation("three blocks that share no row or column", _blocks),
    "observation-weights": Situation("observations of unequal weight, one of them 0", _weighted),
    "tiny-scale": Situation("values of about 1e-6", _scaled(1e-6), labels=False),
    "huge-scale": Situation("values of about 1e6", _scaled(1e6), labels=False),
    "single-row": Situation(
        "a 1 x 12 matrix", lambda random: _noisy(random, (1, 12)), models=_PLAIN
    ),
    "single-column": Situation(
        "a 12 x 1 matrix", lambda random: _noisy(random, (12, 1)), models=_PLAIN
    ),
}
