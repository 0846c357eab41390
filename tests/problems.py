"""Small problems that several test files share."""

import itertools

import numpy as np

import convexmc as cm
from convexmc.program.losses.margin import MarginLoss

NORMS = ["trace", "weighted", "max"]
FORMS = ["penalized", "ball", "budget"]
EVERY_KIND = list(itertools.product(NORMS, cm.LOSSES, FORMS))
#: The solvers that are meant to reach any tolerance, unlike the textbook ones.
EXACT_SOLVERS = ["proximal", "factored", "splitting", "interior", "sdp"]


def solvers_for(norm):
    return [
        name for name in EXACT_SOLVERS if norm != "max" or name not in ("proximal", "splitting")
    ]


def skewed_data(seed, shape=(7, 5), count=30, labels=False, noise=0.3):
    """Rank 2 plus noise, sampled unevenly with replacement, with uneven observation weights."""
    random, (n, m) = np.random.default_rng(seed), shape
    truth = random.normal(size=(n, 2)) @ random.normal(size=(2, m))
    chances = (np.arange(1, side + 1) ** -0.7 for side in shape)
    rows, cols = (random.choice(len(p), count, p=p / p.sum()) for p in chances)
    values = truth[rows, cols] + noise * random.normal(size=count)
    weights = random.uniform(0.3, 3, count)
    return cm.Observations(rows, cols, np.sign(values) if labels else values, shape, weights)


def norm_named(name, data):
    if name == "weighted":
        return cm.WeightedTraceNorm.empirical(data)
    return {"trace": cm.TraceNorm, "max": cm.MaxNorm}[name]()


def skewed_problem(norm="trace", loss="squared", form="penalized", seed=0, **sampling):
    """A problem whose answer is neither the zero matrix nor an exact fit."""
    loss = cm.LOSSES[loss]()
    data = skewed_data(seed, labels=isinstance(loss, MarginLoss), **sampling)
    if isinstance(loss, cm.Poisson):
        data = data.with_values(np.exp(data.values / 2).round())
    norm, zero = norm_named(norm, data), np.zeros(len(data))
    slopes, (p, q) = np.zeros(data.shape), norm.weights(data.shape)
    np.add.at(slopes, (data.rows, data.cols), data.weights * loss.derivative(zero, data.values))
    lam_max = np.linalg.norm(slopes / np.sqrt(np.outer(p, q)), 2)
    at_zero = data.weights @ loss.value(zero, data.values)
    if form == "penalized":
        return cm.Penalized(data, norm, 0.2 * lam_max, loss)
    if form == "ball":
        return cm.NormBall(data, norm, 0.7 * at_zero / lam_max, loss)
    roomy = cm.MinNorm(data, norm, at_zero, loss)
    least = roomy.total_loss(roomy.program.minimisers.ranges.nearest(zero))
    return cm.MinNorm(data, norm, least + 0.3 * (at_zero - least), loss)
