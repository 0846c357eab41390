"""Programs with a semidefinite X, each with cvxpy's own statement of it."""

import cvxpy as cp
import numpy as np
import pytest

from convexmc.program import (
    Ball,
    BlockNorm,
    Budget,
    Entries,
    FixedWeights,
    Penalty,
    Program,
    Simplex,
    Term,
)
from convexmc.program.operators import ThroughFeatures
from tests.program.test_extending import squared

FORMS = ["penalty", "ball", "budget"]


def semidefinite_program(form, norm="weighted trace", features=False):
    """The data have a negative eigenvalue, so X ⪰ 0 binds. The last row and column are unseen."""
    random, x = np.random.default_rng(0), cp.Variable((7, 7), PSD=True)
    factor, weights = random.normal(size=(6, 4)), random.uniform(0.5, 4, 7)
    rows, cols = np.nonzero(random.random((6, 6)) < 0.8)
    y = (factor * [2, 1, 1, -1] @ factor.T)[rows, cols]
    operator, prediction = Entries(rows, cols, (7, 7)), x
    if features:
        a = np.eye(7) + 0.3 * random.normal(size=(7, 7))
        operator, prediction = ThroughFeatures(operator, a, a), a @ x @ a.T
    loss, budget = cp.sum_squares(prediction[rows, cols] - y) / 2, 0.7 * y @ y / 2
    side, size = {
        "weighted trace": (FixedWeights(weights), weights @ cp.diag(x) / 2),
        "max": (Simplex(7), cp.max(cp.diag(x)) / 2),
    }[norm]
    own, reference = {
        "penalty": (Penalty(1.5), cp.Problem(cp.Minimize(loss + 1.5 * size))),
        "ball": (Ball(0.5), cp.Problem(cp.Minimize(loss), [size <= 0.5])),
        "budget": (Budget(budget), cp.Problem(cp.Minimize(size), [loss <= budget])),
    }[form]
    return Program([Term(squared(y), operator)], BlockNorm(side), own), reference


def assert_optimal_for_the_max_norm(program, reference, candidate):
    """The candidate has cvxpy's objective, and its z and weights meet the optimality conditions."""
    x, lam = candidate.left @ candidate.right.T, program.form.lam
    cells, p = program.operator, candidate.weights[0] / candidate.weights[0].sum()
    residuals = x[cells.rows, cells.cols] - program.function.targets
    objective = residuals @ residuals / 2 + lam * x.diagonal().max() / 2
    assert objective == pytest.approx(reference.solve(cp.CLARABEL), rel=1e-6)
    assert candidate.dual == pytest.approx(residuals, abs=1e-4)
    z = np.zeros(x.shape)
    z[cells.rows, cells.cols] = candidate.dual
    assert np.linalg.eigvalsh(lam * np.diag(p) + z + z.T)[0] == pytest.approx(0, abs=1e-6)
