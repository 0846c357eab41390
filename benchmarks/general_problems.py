"""Seeded small problems with effects, features or bounds, on the data of `random_problems`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

import convexmc as cm
from benchmarks.random_problems import random_problem

KINDS = "effects", "features", "bounds", "effects+features", "effects+bounds"


def general_problem(seed: int, largest: int = 60) -> cm.Problem:
    """The data, norm, loss and form of `random_problem(seed)`, in the kind KINDS[seed % 5].

    Some max norms become local ones. Effects are free or under a ridge, and some have covariates,
    collinear ones among them. Features are dense or sparse, on one side or both, and some are rank
    deficient. Bounds cut into the values on one side or both. A radius or a budget is taken from a
    rough penalised solve, which shows that it can be met. An exact fit stays one if it must exist.
    """
    plain, random = random_problem(seed, largest), np.random.default_rng([seed, 2])
    data, norm, loss, kind = plain.data, plain.norm, plain.loss, KINDS[seed % len(KINDS)]
    options: dict[str, Any] = {}
    shape = list(data.shape)
    if "effects" in kind:
        options["effects"] = _effects(random, plain, covariates="bounds" not in kind)
    if "features" in kind:
        sides = [_features(random, size) for size in data.shape]
        if (blank := random.integers(4)) < 2:
            sides[blank] = None
        options["features"] = cm.Features(*sides)
        shape = [k if a is None else a.shape[1] for a, k in zip(sides, data.shape, strict=True)]
        if isinstance(norm, cm.WeightedTraceNorm):
            norm = cm.WeightedTraceNorm(*(10 ** -random.uniform(0, 2, k) for k in shape))
    if isinstance(norm, cm.MaxNorm) and (local := np.random.default_rng([seed, 3])).random() < 0.4:
        norm = cm.LocalMaxNorm(
            *(local.dirichlet(np.full(k, 3)) ** local.uniform(0.3, 1) for k in shape)
        )
    if "bounds" in kind:
        low, high = np.quantile(data.values, random.uniform([0, 0.7], [0.3, 1]))
        if loss.takes_labels:
            low, high = np.array([-1, 1]) * random.uniform(0.5, 3)
        options["bounds"] = [(low, high), (low, high), (low, None), (None, high)][
            random.integers(4)
        ]
        if isinstance(norm, cm.WeightedTraceNorm) and not (norm.p.all() and norm.q.all()):
            norm = cm.WeightedTraceNorm.empirical(data)

    if plain.name == "exact" and not (loss.takes_labels and "features" in kind):
        try:
            return cm.MinNorm(data, norm, 0.0, loss, **options)
        except ValueError:
            pass
    free = cm.Penalized(data, norm, 1.0, loss, **options | {"bounds": None})
    slopes = free.fit.gradient(plain.fit.centre if "effects" in kind else 0 * data.values)
    measure = cm.WeightedTraceNorm(*norm.weights(free.shape))
    top = measure.dual(sp.coo_array(free.operator.adjoint(slopes)).toarray()) or 1.0
    problem = replace(free, lam=top * 10 ** random.uniform(-3, 0.2), **options)
    if plain.name == "penalized":
        return problem
    rough = cm.solve(problem, tol=0.1, max_iter=20, strict=False)
    slack = 1 + 10 ** random.uniform(-2, 0)
    if plain.name == "ball":
        size = (rough.objective - _loss(rough)) / problem.lam
        return cm.NormBall(data, norm, max(size, 0) * slack, loss, **options)
    return cm.MinNorm(
        data, norm, _loss(rough) * slack or 1e-3 * plain.loss_at_zero, loss, **options
    )


def _loss(solution: cm.Solution) -> float:
    problem, theta = solution.problem, solution.certificate.candidate.effects
    cells, covariates = problem.data.cells, problem.effects and problem.effects.covariates
    x = solution.predict(cells.rows, cells.cols, covariates)
    return problem.total_loss(x) + (0.0 if theta is None else problem.effect_columns.penalty(theta))


def _effects(random: np.random.Generator, plain: cm.Problem, covariates: bool) -> cm.Effects:
    data, columns = plain.data, None
    if covariates and random.random() < 0.3:
        columns = random.normal(size=(len(data), 3)) * 10 ** random.uniform(-2, 2, 3)
        if random.random() < 0.5:
            columns = np.round(columns * 2**30) / 2**30  # so that a sum of two is exact
            columns[:, 2] = columns[:, 0] + columns[:, 1] if random.random() < 0.5 else data.rows
    spread = np.std(data.values) or 1.0
    unit = np.abs(plain.fit.gradient(data.values - spread * np.sign(data.values))).mean() / spread
    ridge = unit * 10 ** random.uniform(-1, 1) if random.random() < 0.4 else 0.0
    mean, rows, cols = (bool(on) for on in random.random(3) < 0.8)
    return cm.Effects(mean or not (rows or cols), rows, cols, columns, ridge)


def _features(random: np.random.Generator, size: int) -> Any:
    width = random.integers(1, 16)
    dense = random.normal(size=(size, width)) + random.choice([0, 2])
    match random.integers(4):
        case 0:
            return dense @ random.normal(size=(width, width + 3))
        case 1:
            return sp.hstack([sp.eye_array(size), dense * (random.random(dense.shape) < 0.2)])
    return dense
