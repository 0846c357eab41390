"""Seeded small problems that vary everything which makes a solver stumble."""

from __future__ import annotations

import numpy as np

import convexmc as cm
from convexmc.problem.losses import MarginLoss

#: Seeds below this have no band and no offset, so their figures compare across versions.
FIRST_EXTENDED_SEED = 1000


def random_problem(seed: int, largest: int = 60) -> cm.Problem:
    """The problem numbered `seed`, with at most `largest` rows and columns.

    Drawn independently: the norm, loss and form; the shape; the density (5% to 100%); the skew of
    the sampling; the noise; repeated cells; disconnected blocks; observation weights; the scale of
    the data (1e-6 to 1e6); the spread of the norm weights (to 1e6); and the strength of the
    regularisation, from 1e-4 of the one that makes the answer 0 to above it.

    From `FIRST_EXTENDED_SEED` up, 15% are seen only in a band about the diagonal, and 15% of those
    with real values have an offset of 10 to 100,000 times their spread. The regularisation is then
    measured from the constant matrix, so that the answer still has to fit the variation.
    """
    random = np.random.default_rng(seed)
    band, offset = _band_and_offset(seed)
    loss_type = list(cm.LOSSES.values())[random.integers(len(cm.LOSSES))]
    labels = issubclass(loss_type, MarginLoss)
    scale = 1.0 if labels else 10 ** random.uniform(-6, 6)
    loss = cm.Huber(scale * 10 ** random.uniform(-1, 0)) if loss_type is cm.Huber else loss_type()
    offset = 0.0 if labels else scale * offset
    data = _observations(random, largest, band)
    values = np.where(data.values < 0, -1, 1) if labels else scale * data.values + offset
    data = data.with_values(values)
    norm = _norm(random, data)
    strength = 10 ** random.uniform(-4, 0.2)

    constant = np.full(len(data), offset)
    slopes = np.zeros(data.shape)
    np.add.at(slopes, (data.rows, data.cols), data.weights * loss.derivative(constant, data.values))
    # For the max norm this is an upper bound on lam_max, usually within a few per cent.
    measure = cm.WeightedTraceNorm.empirical(data, 1) if isinstance(norm, cm.MaxNorm) else norm
    lam_max = measure.dual(slopes) or 1.0
    baseline = float(data.weights @ loss.value(constant, data.values))
    match random.choice(["penalized", "ball", "budget"]):
        case "penalized":
            return cm.Penalized(data, norm, strength * lam_max, loss)
        case "ball":
            radius = baseline / lam_max * 10 ** random.uniform(-1.5, 1.2)
            of_ones = norm.of_factors(*(np.ones((side, 1)) for side in data.shape))
            return cm.NormBall(data, norm, radius + abs(offset) * of_ones, loss)
    roomy = cm.MinNorm(data, norm, 2 * baseline, loss)
    least = roomy.total_loss(roomy.fit.best.nearest(constant))
    exact = least == 0 and roomy.fit.best.attained and random.random() < 0.5
    return cm.MinNorm(data, norm, 0.0 if exact else least + strength * (baseline - least), loss)


def _band_and_offset(seed: int) -> tuple[float, float]:
    """The band's half-width, as a share of the side, and the offset, from a stream of their own."""
    if seed < FIRST_EXTENDED_SEED:
        return 1.0, 0.0
    random = np.random.default_rng([seed, 1])
    band, offset = random.uniform(0.03, 0.3), random.choice([-1, 1]) * 10 ** random.uniform(1, 5)
    has_band, has_offset = random.random(2) < 0.15
    return band if has_band else 1.0, offset if has_offset else 0.0


def _observations(random: np.random.Generator, largest: int, band: float) -> cm.Observations:
    n, m = (int(side) for side in random.integers(1, largest + 1, 2))
    rank, noise = random.integers(1, 6), random.choice([0, 0.01, 0.1, 1])
    truth = random.normal(size=(n, rank)) @ random.normal(size=(rank, m)) / np.sqrt(rank)
    skew = random.uniform(0, 1.2)
    chance = np.outer(np.arange(1, n + 1) ** -skew, np.arange(1, m + 1) ** -skew)
    chance *= np.abs(np.arange(n)[:, None] / n - np.arange(m) / m) <= band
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
