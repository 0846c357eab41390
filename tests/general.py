"""Small problems with effects, features and bounds, in every norm, loss and form."""

from dataclasses import replace
from itertools import product

import numpy as np

import convexmc as cm
from tests.problems import skewed_data

TERMS = "effects", "ridge", "features", "bounds", "effects+features", "effects+bounds"
NORMS = "trace", "weighted", "max", "local"
LOSSES = "squared", "absolute", "hinge", "logistic"
FORMS = "penalized", "ball", "budget"
EVERY_GENERAL_KIND = list(product(TERMS, NORMS, LOSSES, FORMS))
#: Each of the terms with each loss. The norms and the forms take turns.
SOME_GENERAL_KINDS = [
    (TERMS[i], NORMS[(i + j) % 4], LOSSES[j], FORMS[(i + j) % 3])
    for i, j in product(range(len(TERMS)), range(len(LOSSES)))
]


def general_problem(terms, norm="trace", loss="squared", form="penalized", seed=0):
    data, random, loss = skewed_data(seed), np.random.default_rng(seed), cm.LOSSES[loss]()
    if loss.takes_labels:
        data = data.with_values(np.where(data.values < 0, -1, 1))
    options, shape = {}, data.shape
    if "effects" in terms:
        covariates = random.normal(size=(len(data), 2)) if terms == "effects" else None
        options["effects"] = cm.Effects(covariates=covariates)
    if terms == "ridge":
        options["effects"] = cm.Effects(ridge=2.0)
    if "features" in terms:
        options["features"], shape = cm.Features(random.normal(size=(shape[0], 5))), (5, shape[1])
    if "bounds" in terms:
        options["bounds"] = -0.8, 1.1
    p, q = (random.uniform(1.2, 2, size) / size for size in shape)
    norm = {
        "trace": cm.TraceNorm(),
        "weighted": cm.WeightedTraceNorm(p, q),
        "max": cm.MaxNorm(),
        "local": cm.LocalMaxNorm(p, q),
    }[norm]
    problem = cm.Penalized(data, norm, 1.0, loss, **options)
    slopes = problem.operator.adjoint(problem.fit.gradient(0 * data.values))
    problem = replace(problem, lam=0.25 * norm.dual(slopes, tol=0.1))
    if form == "penalized":
        return problem
    rough = cm.solve(problem, tol=1e-2)
    size = norm.of_factors(rough.left, rough.right)
    if form == "ball":
        return cm.NormBall(data, norm, size, loss, **options)
    return cm.MinNorm(data, norm, rough.objective - problem.lam * size, loss, **options)
