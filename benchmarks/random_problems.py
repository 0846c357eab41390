"""Seeded small problems that vary everything which makes a solver stumble."""

from __future__ import annotations

import numpy as np

import convexmc as cm
from convexmc.problem.losses import MarginLoss


def random_problem(seed: int, largest: int = 60) -> cm.Problem:
    """The problem numbered `seed`, with at most `largest` rows and columns.

    Drawn independently: the norm, loss and form; the shape; the density (5% to 100%); the skew of
    the sampling; the noise; repeated cells; disconnected blocks; observation weights; the scale of
    the data (1e-6 to 1e6); the spread of the norm weights (to 1e6); and the strength of the
    regularisation, from 1e-4 of the one that makes the answer 0 to above it.
    """
    random = np.random.default_rng(seed)
    loss_type = list(cm.LOSSES.values())[random.integers(len(cm.LOSSES))]
    labels = issubclass(loss_type, MarginLoss)
    scale = 1.0 if labels else 10 ** random.uniform(-6, 6)
    loss = cm.Huber(scale * 10 ** random.uniform(-1, 0)) if loss_type is cm.Huber else loss_type()
    data = _observations(random, largest)
    data = data.with_values(np.where(data.values < 0, -1, 1) if labels else scale * data.values)
    norm = _norm(random, data)
    strength = 10 ** random.uniform(-4, 0.2)

    zero = np.zeros(len(data))
    slopes = np.zeros(data.shape)
    np.add.at(slopes, (data.rows, data.cols), data.weights * loss.derivative(zero, data.values))
    # For the max norm this is an upper bound on lam_max, usually within a few per cent.
    measure = cm.WeightedTraceNorm.empirical(data, 1) if isinstance(norm, cm.MaxNorm) else norm
    lam_max = measure.dual(slopes) or 1.0
    at_zero = float(data.weights @ loss.value(zero, data.values))
    match random.choice(["penalized", "ball", "budget"]):
        case "penalized":
            return cm.Penalized(data, norm, strength * lam_max, loss)
        case "ball":
            return cm.NormBall(
                data, norm, at_zero / lam_max * 10 ** random.uniform(-1.5, 1.2), loss
            )
    roomy = cm.MinNorm(data, norm, 2 * at_zero, loss)
    least = roomy.total_loss(roomy.best_fit.nearest(zero))
    exact = least == 0 and roomy.best_fit.attained and random.random() < 0.5
    return cm.MinNorm(data, norm, 0.0 if exact else least + strength * (at_zero - least), loss)


def _observations(random: np.random.Generator, largest: int) -> cm.Observations:
    n, m = (int(side) for side in random.integers(1, largest + 1, 2))
    rank, noise = random.integers(1, 6), random.choice([0, 0.01, 0.1, 1])
    truth = random.normal(size=(n, rank)) @ random.normal(size=(rank, m)) / np.sqrt(rank)
    skew = random.uniform(0, 1.2)
    chance = np.outer(np.arange(1, n + 1) ** -skew, np.arange(1, m + 1) ** -skew)
    if random.random() < 0.2:
        blocks = random.integers(2, 4)
        chance *= (np.arange(n) % blocks)[:, None] == np.arange(m) % blocks
    count = max(round(10 ** random.uniform(np.log10(0.05), 0) * np.count_nonzero(chance)), 1)
    repeats = random.random() < 0.3
    cells = random.choice(n * m, count, replace=repeats, p=chance.ravel() / chance.sum())
    values = truth.ravel()[cells] + noise * random.normal(size=count)
    weights = 10 ** random.uniform(-1, 1, count) if random.random() < 0.3 else None
    return cm.Observations(*np.divmod(cells, m), values, (n, m), weights)


def _norm(random: np.random.Generator, data: cm.Observations) -> cm.Norm:
    match random.choice(["trace", "weighted", "max"]):
        case "trace":
            return cm.TraceNorm()
        case "max":
            return cm.MaxNorm()
    if random.random() < 0.5:
        return cm.WeightedTraceNorm.empirical(data, random.choice([0.5, 0.9, 1]))
    spread = random.uniform(0, 6)
    return cm.WeightedTraceNorm(*(10 ** -random.uniform(0, spread, side) for side in data.shape))
