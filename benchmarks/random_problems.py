"""Seeded small problems that vary everything which makes a solver stumble."""

from __future__ import annotations

import numpy as np

import convexmc as cm
from convexmc.program.losses.margin import MarginLoss

#: Seeds below this have no band and no offset, so their figures compare across versions.
FIRST_EXTENDED_SEED = 1000
# Listed here, so that a new loss in the package changes no seed's problem.
_LOSSES = cm.Squared, cm.Absolute, cm.Huber, cm.Quantile, cm.Hinge, cm.Logistic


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
    loss_type = _LOSSES[random.integers(len(_LOSSES))]
    labels = issubclass(loss_type, MarginLoss)
    scale = 1.0 if labels else 10 ** random.uniform(-6, 6)
    loss = cm.Huber(scale * 10 ** random.uniform(-1, 0)) if loss_type is cm.Huber else loss_type()
    offset = 0.0 if labels else scale * offset
    data = _observations(random, largest, band)
    values = np.where(data.values < 0, -1, 1) if labels else scale * data.values + offset
    return _posed(random, data.with_values(values), loss, offset)


def count_problem(seed: int, largest: int = 60) -> cm.Problem:
    """As `random_problem`, with the Poisson loss, on counts whose level is from 0.1 to 10,000."""
    random = np.random.default_rng([seed, 2])
    data = _observations(random, largest, _band_and_offset(seed)[0])
    counts = random.poisson(10 ** random.uniform(-1, 4) * np.exp(data.values / 2))
    return _posed(random, data.with_values(counts), cm.Poisson(), 0.0)


def mixed_problem(seed: int, largest: int = 60) -> cm.Problem:
    """As `random_problem`, with two to four losses shared out among the columns.

    Labels then stand beside real values on a scale of 0.1 to 100, and counts at such a level.
    """
    random = np.random.default_rng([seed, 3])
    data = _observations(random, largest, _band_and_offset(seed)[0])
    kinds = random.choice([*_LOSSES, cm.Poisson], random.integers(2, 5), replace=False)
    losses = [kind() for kind in random.choice(kinds, data.shape[1])]
    real, labels = np.array([(loss.estimates, loss.takes_labels) for loss in losses])[data.cols].T
    scale, y = 10 ** random.uniform(-1, 2), data.values
    counts = random.poisson(scale * np.exp(y / 2))
    values = np.select([real, labels], [scale * y, np.where(y < 0, -1, 1)], counts)
    return _posed(random, data.with_values(values), cm.ByColumn(losses), 0.0)


def _posed(
    random: np.random.Generator, data: cm.Observations, loss: cm.Loss, offset: float
) -> cm.Problem:
    """The problem with a random norm, form and strength, measured from the constant `offset`."""
    norm, each = _norm(random, data), loss.tied_to(data)
    strength = 10 ** random.uniform(-4, 0.2)

    constant = np.full(len(data), offset)
    slopes = np.zeros(data.shape)
    np.add.at(slopes, (data.rows, data.cols), data.weights * each.derivative(constant, data.values))
    # For the max norm this is an upper bound on lam_max, usually within a few per cent.
    measure = cm.WeightedTraceNorm.empirical(data, 1) if isinstance(norm, cm.MaxNorm) else norm
    lam_max = measure.dual(slopes) or 1.0
    baseline = float(data.weights @ each.value(constant, data.values))
    match random.choice(["penalized", "ball", "budget"]):
        case "penalized":
            return cm.Penalized(data, norm, strength * lam_max, loss)
        case "ball":
            radius = baseline / lam_max * 10 ** random.uniform(-1.5, 1.2)
            of_ones = norm.of_factors(*(np.ones((side, 1)) for side in data.shape))
            return cm.NormBall(data, norm, radius + abs(offset) * of_ones, loss)
    roomy = cm.MinNorm(data, norm, 2 * baseline, loss)
    least = roomy.total_loss(roomy.program.minimisers.ranges.nearest(constant))
    exact = least == 0 and not roomy.program.minimisers.unattained.size and random.random() < 0.5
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
