"""How often `ground_truth` proves the entries of a random problem, and what that costs."""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import convexmc as cm
from benchmarks.inputs import movielens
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


def one_bit(seed: int) -> cm.Problem:
    """Signs of a matrix of rank 1, fitted within a ball and bounds as in the lesson on one bit."""
    random = np.random.default_rng(seed)
    side, per_row = random.integers(10, 41), random.choice([10, 20, 40, 80])
    matrix = 2.0 * np.outer(*random.choice([-1, 1], (2, side)))
    rows, cols = random.integers(side, size=(2, per_row * side))
    signs = np.sign(matrix[rows, cols] + random.logistic(size=len(rows)))
    data = cm.Observations(rows, cols, signs, matrix.shape)
    return cm.NormBall(data, cm.TraceNorm(), 2.0 * side, cm.Logistic(), bounds=(-2, 2))


def ordinal(seed: int) -> cm.Problem:
    """Ratings on 3 to 5 levels, with a threshold between each two levels for each row."""
    random = np.random.default_rng(seed)
    (n, m), levels = random.integers(6, 21, 2), random.integers(3, 6)
    scores = random.normal(size=(n, 2)) @ random.normal(size=(2, m)) + random.normal(0, 0.3, (n, m))
    ratings = np.digitize(scores, np.quantile(scores, np.arange(1, levels) / levels))
    data = cm.Observations.from_dense(np.where(random.random((n, m)) < 0.7, ratings, np.nan))
    return cm.ordinal(data, cm.TraceNorm(), random.uniform(0.5, 3))


def planted(seed: int, side: int, rank: int, seen: float, noise: float) -> cm.Problem:
    """A large matrix of low rank, never formed: exact completion, or with noise, penalised."""
    random = np.random.default_rng(seed)
    left, right = random.normal(size=(2, side, rank))
    rows, cols = np.divmod(random.choice(side**2, int(seen * side**2), replace=False), side)
    values = np.vecdot(left[rows], right[cols]) + noise * random.normal(size=len(rows))
    data = cm.Observations(rows, cols, values, (side, side))
    if noise:
        return cm.Penalized(data, cm.TraceNorm(), 3 * noise * np.sqrt(seen * side))
    return cm.MinNorm(data, cm.TraceNorm())


def relative_distance(truth: cm.GroundTruth) -> float:
    """The proven distance, over the size of X."""
    return truth.distance and truth.distance / (
        np.sum((truth.left.T @ truth.left) * (truth.right.T @ truth.right)) ** 0.5 or 1e-300
    )


def shares(options: Options) -> Iterator[Row]:
    """For each kind of problem, the share with each finding."""
    makers = {
        name: (partial(random_problem, losses=a, norms=b, side=c), d)
        for name, (a, b, c, d) in KINDS.items()
    }
    makers["robust PCA, no noise"] = partial(recovery, side=50, rank=2, seen=0.9, outliers=0.05), 20
    makers["one bit, with bounds"], makers["ordinal, hinge loss"] = (one_bit, 40), (ordinal, 60)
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
            is_whole = bool(truth.unique and not truth.reason)
            found.append((distance, truth.fit_distance, is_whole, time.process_time() - began))
        distances, of_fit, whole, seconds = np.array(found).T
        yield {
            "problems": f"{count}: {name}",
            "a distance or predictions": f"{np.mean(np.minimum(distances, of_fit) < np.inf):.1%}",
            "some distance": f"{np.mean(distances < np.inf):.1%}",
            f"within {_CLOSE:g}": f"{np.mean(distances <= _CLOSE):.1%}",
            "and unique, with its rank": f"{np.mean(whole * (distances <= _CLOSE)):.1%}",
            "median distance": f"{np.median(distances):.0e}",
            "median CPU time": duration(float(np.median(seconds))),
        }


def costs(options: Options) -> Iterator[Row]:
    """The time of `ground_truth`, against that of a solve to 1e-9."""
    random = np.random.default_rng(options.first_seed)
    problems: dict[str, cm.Problem] = {}
    for side, shares_of_top in (100, (0.5, 0.2, 0.1, 0.03)), (220, (0.1, 0.05, 0.02)):
        matrix = random.normal(size=(side, 5)) @ random.normal(size=(5, side))
        matrix += random.normal(size=matrix.shape)
        data = cm.Observations.from_dense(
            np.where(random.random(matrix.shape) < 0.4, matrix, np.nan)
        )
        top = cm.lam_max(data, cm.TraceNorm())
        for share in shares_of_top:
            name = f"{side} × {side}, lam {share} of lam_max"
            problems[name] = cm.Penalized(data, cm.TraceNorm(), share * top)
    a, b = random.normal(size=(2, 200, 15))
    matrix = a @ np.outer(*random.normal(size=(2, 15))) @ b.T + random.normal(size=(200, 200))
    data = cm.Observations.from_dense(np.where(random.random(matrix.shape) < 0.3, matrix, np.nan))
    lam = 0.3 * cm.lam_max(data, cm.TraceNorm(), features=cm.Features(a, b))
    problems["200 × 200, 15 features a side"] = cm.Penalized(
        data, cm.TraceNorm(), lam, features=cm.Features(a, b)
    )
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


def large(options: Options) -> Iterator[Row]:
    """What is proven of large problems, in how much time and memory."""
    makers = {
        "5,000 × 5,000, rank 5, 2% seen, noisy": partial(
            planted, options.first_seed, 5000, 5, 0.02, 0.5
        ),
        "5,000 × 5,000, rank 5, 2% seen, exact": partial(
            planted, options.first_seed, 5000, 5, 0.02, 0.0
        ),
        "MovieLens, lam 22": lambda: cm.Penalized(movielens(options.data), cm.TraceNorm(), 22),
    }
    for name, make in makers.items():
        if options.wants(name):
            problem, began = make(), time.process_time()
            tracemalloc.start()
            truth, peak = cm.ground_truth(problem), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield {
                "problem": name,
                "unique": truth.findings()["unique"],
                "relative distance": f"{relative_distance(truth):.0e}",
                "CPU time": duration(time.process_time() - began),
                "peak of arrays": f"{peak / 1e9:.2f} GB",
            }
