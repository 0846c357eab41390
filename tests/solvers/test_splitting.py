"""Douglas–Rachford splitting, its acceleration, and when "auto" takes it."""

from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from convexmc.linalg.anderson import Anderson
from convexmc.program.forms import Ball, Penalty
from convexmc.solvers.splitting.proxes import thresholded
from tests.general import general_problem

TRACE = cm.TraceNorm()


@pytest.mark.parametrize("shape", [(7, 4), (4, 7)])
@pytest.mark.parametrize(("form", "values"), [(Penalty(1), [3, 1]), (Ball(2), [2])])
def test_thresholding_through_the_gram_matrix_shrinks_planted_singular_values(shape, form, values):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    left, right = thresholded(u * [5, 3, 1, 0] @ vt, 2.0, form.norm_multiplier)
    assert left @ right.T == pytest.approx(u[:, : len(values)] * values @ vt[: len(values)])
    assert left.T @ left == pytest.approx(right.T @ right)


def test_anderson_solves_a_slow_linear_iteration_in_about_as_many_steps_as_it_has_unknowns():
    rates, anderson, u = np.geomspace(0.01, 1, 5), Anderson(5, 10), np.zeros(5)
    for _ in range(20):
        residual = rates * (1 - u)
        u = anderson.next_point(u, residual, np.linalg.norm(residual))
    assert u == pytest.approx(1, abs=1e-6)  # plain steps would leave an error of 0.8


@pytest.mark.parametrize("terms", ["effects", "ridge", "features", "bounds", "effects+bounds"])
def test_splitting_agrees_with_the_sdp_in_a_general_model(terms):
    problem = general_problem(terms)
    ours, exact = cm.solve(problem, "splitting"), cm.solve(problem, "sdp")
    assert max(ours.lower_bound, exact.lower_bound) <= min(ours.objective, exact.objective)


def test_auto_recovers_a_matrix_from_gross_errors_by_splitting():
    random = np.random.default_rng(0)
    truth = random.normal(size=(60, 2)) @ random.normal(size=(2, 60))
    table = truth + 10 * random.normal(size=truth.shape) * (random.random(truth.shape) < 0.05)
    solution = cm.solve(
        cm.Penalized(cm.Observations.from_dense(table), TRACE, 60**0.5, cm.Absolute())
    )
    assert solution.solver == "splitting"
    assert solution.to_dense() == pytest.approx(truth, abs=1e-3)


def test_a_large_sparse_matrix_is_never_held_whole():
    cells = np.arange(5000)
    problem = cm.Penalized(cm.Observations(cells, cells, 1.0 + (cells == 0)), TRACE, 1.5)
    assert cm.solve(problem).solver == "proximal"
    with pytest.raises(cm.TooLargeError, match='use solver="proximal"'):
        cm.solve(problem, "splitting")


def test_splitting_refuses_a_max_norm():
    with pytest.raises(ValueError, match='use solver="factored"'):
        cm.solve(replace(general_problem("effects"), norm=cm.MaxNorm()), "splitting")
