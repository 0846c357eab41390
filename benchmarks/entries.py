"""How often `ground_truth` proves the entries of a random problem, and what that costs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import convexmc as cm
from benchmarks.tables import Options, Row, duration, figure
from benchmarks.timing import timed

_CLOSE = 1e-8  # the relative distance that counts as proven
_SMOOTH, _FIXED = ("squared", "huber", "logistic", "poisson"), ("trace", "weighted")
#: Each row's losses, norms, longest side, and number of problems for each 1,000 of `--problems`.
KINDS = {
    "smooth loss, trace or weighted norm": (_SMOOTH, _FIXED, 60, 500),
    "absolute loss, trace norm": (("absolute",), ("trace",), 40, 50),
    "quantile or hinge loss": (("quantile", "hinge"), _FIXED, 30, 40),
    "smooth loss, max or local max norm": (_SMOOTH, ("max", "local"), 30, 40),
}


def random_problem(
    seed: int, losses: tuple[str, ...], norms: tuple[str, ...], side: int
) -> cm.Problem:
    """Rank 1 to 5 plus noise, with 20% to 100% of the cells seen, in units of 1e-3 to 1e3.

    lam is 3% to 80% of lam_max, and a radius or a budget is that of a rough solution at that lam.
    Half have effects. Those of rows and columns have a ridge half of the time, and always for
    labels and counts, where a line of equal values would leave no optimum.
    """
    random = np.random.default_rng(seed)
    (n, m), rank = random.integers(5, side + 1, 2), random.integers(1, 6)
    matrix = random.normal(size=(n, rank)) @ random.normal(size=(rank, m)) / np.sqrt(rank)
    rows, cols = np.nonzero(random.random((n, m)) < random.uniform(0.2, 1))
    y = matrix[rows, cols] + random.choice([0.01, 0.1, 1]) * random.normal(size=len(rows))
    name, unit = random.choice(losses), 10 ** random.uniform(-3, 3)
    loss = cm.Huber(unit * random.uniform(0.3, 1)) if name == "huber" else cm.LOSSES[name]()
    counts = random.poisson(np.exp(1 + y / 2))
    values = unit * y if loss.estimates else np.sign(y) if loss.takes_labels else counts
    data = cm.Observations(rows, cols, values, (n, m), random.uniform(0.5, 2, len(y)))
    norm = {
        "trace": lambda _: cm.TraceNorm(),
        "weighted": cm.WeightedTraceNorm.empirical,
        "max": lambda _: cm.MaxNorm(),
        "local": cm.LocalMaxNorm.empirical,
    }[random.choice(norms)](data)
    ridge = float(random.random() < 0.5 or not loss.estimates)
    ridge /= unit if loss.estimates and loss.piecewise_linear else 1
    options = {"effects": cm.Effects(ridge=ridge)} if random.random() < 0.5 else {}
    lam = 10 ** random.uniform(-1.5, -0.1) * cm.lam_max(data, norm, loss, **options)
    penalized, form = cm.Penalized(data, norm, lam, loss, **options), random.integers(3)
    if not form:
        return penalized
    rough = cm.solve(penalized, tol=1e-3, strict=False)
    size = norm.of_factors(rough.left, rough.right)
    if form == 1:
        return cm.NormBall(data, norm, size, loss, **options)
    return cm.MinNorm(data, norm, rough.objective - lam * size, loss, **options)


def recovery(seed: int, side: int, rank: int, seen: float, outliers: float = 0.0) -> cm.Problem:
    """A matrix of low rank with no noise: exact completion, or with outliers, robust PCA."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(side, rank)) @ random.normal(size=(rank, side))
    matrix += (random.random(matrix.shape) < outliers) * random.normal(0, 10, matrix.shape)
    data = cm.Observations.from_dense(np.where(random.random(matrix.shape) < seen, matrix, np.nan))
    if outliers:
        return cm.Penalized(data, cm.TraceNorm(), np.sqrt(side * seen), cm.Absolute())
    return cm.MinNorm(data, cm.TraceNorm())


def relative_distance(truth: cm.GroundTruth) -> float:
    """The proven distance, over the size of X."""
    return truth.distance and truth.distance / (
        np.linalg.norm(truth.left @ truth.right.T) or 1e-300
    )


def shares(options: Options) -> Iterator[Row]:
    """For each kind of problem, the share with each finding."""
    makers = {
        name: (partial(random_problem, losses=a, norms=b, side=c), d)
        for name, (a, b, c, d) in KINDS.items()
    }
    makers["robust PCA, no noise"] = partial(recovery, side=50, rank=2, seen=0.9, outliers=0.05), 20
    for name, (make, share) in makers.items():
        if not options.wants(name):
            continue
        count, found = max(share * options.problems // 1000, 1), []
        for seed in range(options.first_seed, options.first_seed + count):
            problem, began = make(seed), time.process_time()
            try:
                truth = cm.ground_truth(problem)
            except cm.NotCertifiedError as error:
                truth = error.solution
            distance = relative_distance(truth)
            found.append((distance, truth.unique and not truth.reason, time.process_time() - began))
        distances, whole, seconds = np.array(found).T
        yield {
            "problems": f"{count}: {name}",
            "some distance": f"{np.mean(distances < np.inf):.1%}",
            f"within {_CLOSE:g}": f"{np.mean(distances <= _CLOSE):.1%}",
            "and unique, with its rank": f"{np.mean(whole * (distances <= _CLOSE)):.1%}",
            "median distance": f"{np.median(distances):.0e}",
            "median CPU time": duration(float(np.median(seconds))),
        }


def costs(options: Options) -> Iterator[Row]:
    """The time of `ground_truth`, against that of a solve to 1e-9."""
    random = np.random.default_rng(options.first_seed)
    matrix = random.normal(size=(100, 5)) @ random.normal(size=(5, 100)) + random.normal(
        size=(100, 100)
    )
    data = cm.Observations.from_dense(np.where(random.random((100, 100)) < 0.4, matrix, np.nan))
    top = cm.lam_max(data, cm.TraceNorm())
    problems = {
        f"100 × 100, lam {share} of lam_max": cm.Penalized(data, cm.TraceNorm(), share * top)
        for share in (0.5, 0.2, 0.1, 0.03)
    }
    problems["exact, 300 × 300, rank 5"] = recovery(options.first_seed, 300, 5, 0.3)
    for name, problem in problems.items():
        if options.wants(name):
            plain = options.solve(problem, tol=1e-9)[0]
            seconds, truth = timed(partial(cm.ground_truth, problem), options.repeats)
            yield {
                "problem": name,
                "optimal rank": truth.optimal_rank,
                "relative distance": f"{relative_distance(truth):.0e}",
                "time": duration(seconds),
                "times a solve to 1e-9": figure(seconds / plain),
            }
