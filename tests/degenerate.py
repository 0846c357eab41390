"""Tiny problems on the edge of losing a rank or their uniqueness, with optima in closed form.

Each number is a float, and each optimum is that of those floats, in 100 digits. A threshold is
missed by 0, by a rounding, or by a power of ten, on either side.
"""

from dataclasses import dataclass, replace

import mpmath
import numpy as np

import convexmc as cm
from convexmc.problem.truth import proven

mp = mpmath.mp.clone()
mp.dps = 100
TRACE, NAN, dense = cm.TraceNorm(), np.nan, cm.Observations.from_dense
NOISE = mp.mpf(10) ** -80  # of the closed forms themselves, relatively


@dataclass
class Degenerate:
    """A problem, and optima among which are the farthest ones and those of least and most rank."""

    problem: cm.Problem
    optima: list
    is_unique: bool


def near_one(random):
    return 1 + random.choice([0, -1, 1]) * 10.0 ** -random.integers(3, 17)


def exact(array):
    return mp.matrix(np.asarray(array).tolist())


def thresholded(random, unit):
    """A fully seen matrix, real or complex, whose singular values are tied or at the threshold."""
    (n, m), is_complex = random.integers(1, 5, 2), random.random() < 0.25
    parts = [1, 1j * is_complex] if is_complex else [1, 0]
    u, v = (np.linalg.qr(random.normal(size=(k, min(n, m), 2)) @ parts)[0] for k in (n, m))
    values = [
        3,
        *(random.choice([3, 1, 1, 0.5, 0]) * near_one(random) for _ in range(min(n, m) - 1)),
    ]
    data = unit * (u * values) @ v.T
    left, values, right = mp.svd(exact(data), full_matrices=False)
    values, lam = list(values), mp.mpf(unit)
    form = random.choice([cm.Penalized, cm.NormBall, cm.MinNorm])
    parameter = unit
    if form is cm.NormBall:  # the largest of these levels is the one whose excess is the radius
        parameter = float(sum(max(value - lam, 0) for value in values))
        lam = max((sum(values[:k]) - parameter) / k for k in range(1, len(values) + 1))
    if form is cm.MinNorm:
        parameter = float(sum(min(value, lam) ** 2 for value in values) / 2)
        rests = (
            2 * mp.mpf(parameter) - sum(s**2 for s in values[k:]) for k in range(1, len(values) + 1)
        )
        lam = mp.sqrt(max(rest / k for k, rest in enumerate(rests, 1)))
    optimum = left * mp.diag([max(value - lam, 0) for value in values]) * right
    return Degenerate(form(dense(data), TRACE, parameter), [optimum], True)


def diagonal(random, unit):
    """Only the diagonal of a 2 × 2 matrix is seen. The holes are free within √|x₁x₂|."""
    name = random.choice(["squared", "huber", "absolute", "logistic", "poisson", "exact"])
    y = unit * np.array([random.choice([2, -3]), random.choice([1, 1, 2, 0.5]) * near_one(random)])
    signs, sizes, lam = np.sign(y), [abs(mp.mpf(value)) for value in y], unit
    if name in ("squared", "huber"):
        loss = cm.Huber(1.5 * unit) if name == "huber" else cm.Squared()
        choices = [[max(size - lam, 0) for size in sizes]]
    elif name == "absolute":
        loss, lam = cm.Absolute(), near_one(random)
        choices = [sizes] * bool(lam <= 1) + [[0, 0]] * bool(lam >= 1)
    elif name == "logistic":
        loss, lam, y = cm.Logistic(), random.choice([0.5, 0.25]) * near_one(random), signs
        choices = [[max(mp.log(1 / mp.mpf(lam) - 1), 0)] * 2]
    elif name == "poisson":
        loss, lam, y, signs = cm.Poisson(), near_one(random), np.array([5.0, 2.0]), [1, 1]
        choices = [[max(mp.log(value - mp.mpf(lam)), 0) for value in y]]
    else:
        choices = [sizes]
    data = cm.Observations([0, 1], [0, 1], y)
    problem = cm.MinNorm(data, TRACE) if name == "exact" else cm.Penalized(data, TRACE, lam, loss)
    optima = [
        mp.diag(list(signs)) * mp.matrix([[a, t], [t, b]])
        for a, b in choices
        for t in (0, mp.sqrt(a * b), -mp.sqrt(a * b))
    ]
    return Degenerate(problem, optima, len(choices) == 1 and not choices[0][0] * choices[0][1])


def corner(random, unit):
    """[[a, b], [c, ?]] is completed to rank 1 if |bc| ≤ a², and otherwise by ±a."""
    a, b = unit * random.uniform(0.5, 2, 2) * random.choice([-1, 1], 2)
    c = a * a / b * random.choice([1, -1, 0.5, 2]) * near_one(random)
    share = mp.mpf(b) * c / (mp.mpf(a) * a)
    optimum = mp.matrix([[a, b], [c, a * max(-1, min(1, share))]])
    return Degenerate(cm.MinNorm(dense([[a, b], [c, NAN]]), TRACE), [optimum], True)


def clipped(random, unit):
    """The max norm of a row is its largest entry, so the optimum clips it. A hole is free."""
    y = unit * np.array([3, *(random.choice([3, -1, 1, 0.5]) * near_one(random) for _ in range(2))])
    sizes = sorted((abs(mp.mpf(value)) for value in y), reverse=True)
    lam = float(sum(max(size - unit * random.choice([0, 1]), 0) for size in sizes)) * near_one(
        random
    )
    level = max(0, *((sum(sizes[:k]) - lam) / k for k in (1, 2, 3)))
    row, holes = [max(-level, min(level, mp.mpf(value))) for value in y], random.integers(2)
    optima = [mp.matrix([row + [end] * holes]) for end in (level, -level)]
    problem = cm.Penalized(dense([[*y, *[NAN] * holes]]), cm.MaxNorm(), lam)
    return Degenerate(problem, optima, not (holes and level))


def one_cell(random, unit):
    """A cell is seen twice, with the absolute loss, so the optima are an interval within bounds."""
    y = unit * np.array([1, random.choice([1, 2]) * near_one(random)])
    weights = np.array([1, random.choice([2, 0.5]) * near_one(random)])
    low = unit * random.choice([-1, 0.5, 1]) * near_one(random)
    high = max(low, unit * random.choice([1, 2, 3]) * near_one(random))
    data = cm.Observations([0, 0], [0, 0], y, (1, 1), weights)
    points = {mp.mpf(min(max(x, low), high)) for x in (0.0, *y)}
    costs = {
        x: abs(x) + sum(mp.mpf(w) * abs(x - v) for w, v in zip(weights, y, strict=True))
        for x in points
    }
    optima = [mp.matrix([[x]]) for x in points if costs[x] == min(costs.values())]
    problem = cm.Penalized(data, TRACE, 1.0, cm.Absolute(), bounds=(low, high))
    return Degenerate(problem, optima, len(optima) == 1)


def semidefinite(random, unit):
    """A fully seen symmetric matrix, whose eigenvalues are thresholded."""
    size = random.integers(1, 5)
    u = np.linalg.qr(random.normal(size=(size, size)))[0]
    values = [random.choice([3, 1, 1, 0, -1]) * near_one(random) for _ in range(size)]
    data = unit * (u * values) @ u.T
    values, vectors = mp.eigsy((exact(data) + exact(data.T)) / 2)
    optimum = vectors * mp.diag([max(value - unit, 0) for value in values]) * vectors.T
    problem = cm.Penalized(dense(data), TRACE, unit, structure="semidefinite")
    return Degenerate(problem, [optimum], True)


KINDS = thresholded, diagonal, corner, clipped, one_cell, semidefinite


def false_claims(seed, ranges=True):
    """What is false of all that is claimed about one problem, and the relative distance proven.

    The claims are those of `ground_truth`, of its answer spoilt by a small share, and of the
    ranges.
    """
    random = np.random.default_rng([seed, 27])
    unit = 10 ** random.uniform(-3, 3) if random.random() < 0.5 else 1.0
    case = KINDS[seed % len(KINDS)](random, unit)
    problem, truth = case.problem, cm.ground_truth(case.problem)
    own, share = truth.certificate.candidate, 10.0 ** -random.integers(6, 16)
    left, right, dual = (
        part * (1 + share * random.normal(size=part.shape))
        for part in (own.left, own.right, own.dual)
    )
    spoilt = replace(own, left=left, right=left if problem.structure else right, dual=dual)
    spoilt = proven(replace(truth, certificate=cm.certify(problem, spoilt)))
    false = [*_false_findings(case, truth), *_false_findings(case, spoilt)]
    if ranges:
        i, j = (int(random.integers(size)) for size in problem.shape)
        low, high = cm.entry_range(problem, i, j)
        for optimum in case.optima:
            x, noise = optimum[i, j], NOISE * unit
            if not (
                low.real - noise <= x.real <= high.real + noise
                and low.imag - noise <= x.imag <= high.imag + noise
            ):
                false.append("range")
    return false, truth.distance / unit


def _false_findings(case, truth):
    data, (least, most) = case.problem.data, truth.optimal_rank
    noise = NOISE * np.abs(data.values).max()
    ours = exact(truth.left) * exact(truth.right.T) if truth.rank else mp.zeros(*data.shape)
    if truth.unique not in (None, case.is_unique):
        yield "uniqueness"
    for optimum in case.optima:
        step = optimum - ours
        if mp.norm(step) > truth.distance + noise:
            yield "distance"
        cells = zip(data.rows.tolist(), data.cols.tolist(), strict=True)
        if mp.norm([step[cell] for cell in cells]) > truth.fit_distance + noise:
            yield "predictions"
        if not least <= sum(value > noise for value in mp.svd(optimum, compute_uv=False)) <= most:
            yield "rank"
