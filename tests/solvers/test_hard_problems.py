"""Kinds of problem on which a method of multipliers on factors tends to fail."""

from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from benchmarks.inputs import generated
from benchmarks.random_problems import random_problem
from benchmarks.sweep import holds_exactly
from convexmc.testing import planted_problem

FIRST_ORDER = [
    (cm.TraceNorm(), "proximal"),
    (cm.TraceNorm(), "factored"),
    (cm.MaxNorm(), "factored"),
]
each_solver = pytest.mark.parametrize(("norm", "solver"), FIRST_ORDER, ids=str)


def sparse_sample(repeats=0):
    """Noise in 40 cells of a 20 x 15 matrix, the first `repeats` of them observed again."""
    random = np.random.default_rng(1)
    cells = random.choice(300, 40, replace=False)
    cells = np.append(cells, cells[:repeats])
    return cm.Observations(*np.divmod(cells, 15), random.normal(size=len(cells)), (20, 15))


def least_loss(data, loss):
    """For cells seen at most twice: each pair is best fitted at its midpoint."""
    first, second = data.values[: len(data) - 40], data.values[40:]
    return sum(loss.value((first + second) / 2, y).sum() for y in (first, second))


@each_solver
@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute(), cm.Huber(0.2)], ids=str)
@pytest.mark.parametrize("repeats", [0, 12])
def test_a_ball_that_does_not_bind_gives_the_least_loss(norm, solver, loss, repeats):
    data = sparse_sample(repeats)
    solution = cm.solve(cm.NormBall(data, norm, 500, loss), solver)
    assert solution.objective == pytest.approx(least_loss(data, loss), rel=1e-6, abs=1e-7)


@each_solver
@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute(), cm.Huber(0.2)], ids=str)
def test_repeats_that_disagree_certify_at_a_tiny_lam_and_a_tight_budget(norm, solver, loss):
    data = sparse_sample(12)
    least = least_loss(data, loss)
    for problem in (
        cm.Penalized(data, norm, 1e-3, loss),
        cm.MinNorm(data, norm, least * 1.001, loss),
    ):
        solution = cm.solve(problem, solver)
        assert holds_exactly(solution)
        assert least <= problem.total_loss(solution.predict(data.rows, data.cols)) <= least * 1.01


@pytest.mark.parametrize("radius", [0.3, 0.9])
def test_the_max_norm_certifies_when_most_rows_have_no_multiplier(radius):
    # Only the one large entry is cut back to the radius; the rest fit exactly.
    data = sparse_sample()
    data = data.with_values(np.append(1.0, data.values[1:] / 100))
    solution = cm.solve(cm.NormBall(data, cm.MaxNorm(), radius), "factored")
    assert solution.objective == pytest.approx((1 - radius) ** 2 / 2, rel=2e-6)


@each_solver
def test_a_start_that_fits_exactly_has_no_slope_and_still_works(norm, solver):
    problem = cm.MinNorm(cm.Observations([0, 1], [0, 1], [1.0, 1.0]), norm)
    expected = 1 if isinstance(norm, cm.MaxNorm) else 2
    assert cm.solve(problem, solver, start=np.eye(2)).objective == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["proximal", "factored"])
@pytest.mark.parametrize("tol", [1e-6, 1e-10])
def test_a_large_problem_passes_from_single_to_double_precision(solver, tol):
    planted = planted_problem((700, 500), 3, 50_000)
    solution = cm.solve(planted.problem, solver, tol)
    assert solution.lower_bound <= planted.objective * (1 + 1e-12)
    assert solution.objective == pytest.approx(planted.objective, rel=tol)
    assert solution.rank == 3


def test_the_max_norm_on_heavy_tailed_ratings_keeps_a_modest_rank():
    data = generated(2500, 300, 32_000)
    problem = cm.Penalized(data, cm.MaxNorm(), 0.3 * cm.lam_max(data, cm.MaxNorm()))
    solution = cm.solve(problem, tol=1e-3)
    assert max(step.rank for step in solution.history) < 150


def test_the_max_norm_at_a_weak_lam_descends_under_a_rank_cap():
    data = generated(6000, 300, 32_000)
    problem = cm.Penalized(data, cm.MaxNorm(), 0.05 * cm.lam_max(data, cm.MaxNorm()))
    ours, plain = (
        cm.solve(problem, name, max_rank=10, max_iter=steps, strict=False)
        for name, steps in (("factored", 12), ("sgd", 48))
    )
    assert ours.objective < plain.objective


def test_a_binding_rank_cap_ends_by_itself_at_the_best_fit_of_that_rank():
    data = cm.Observations.from_dense(np.diag([5.0, 4, 3]))
    problem = cm.Penalized(data, cm.TraceNorm(), 1)
    capped = cm.solve(problem, max_rank=2, strict=False)
    assert (capped.status, len(capped.history) < 20) == (cm.Status.RANK_LIMIT, True)
    np.testing.assert_allclose(capped.to_dense(), np.diag([4, 3, 0]), atol=1e-5)


@pytest.mark.parametrize("seed", range(10_000, 10_040))
def test_a_random_problem_certifies_and_its_bounds_hold_in_exact_arithmetic(seed):
    assert holds_exactly(cm.solve(random_problem(seed, largest=20)))


def test_the_exact_check_rejects_a_bound_that_was_moved():
    solution = cm.solve(cm.Penalized(sparse_sample(), cm.TraceNorm(), 1))
    proof = solution.certificate
    for moved in (
        replace(proof, lower=proof.lower * 1.00001, upper=proof.upper * 1.00001),
        replace(proof, lower=proof.lower * 0.99999, upper=proof.upper * 0.99999),
    ):
        assert not holds_exactly(replace(solution, certificate=moved))


def test_a_max_norm_solution_starts_a_problem_that_observes_more_rows():
    data = sparse_sample()
    fewer = cm.solve(cm.Penalized(data.subset(data.rows > 5), cm.MaxNorm(), 3))
    assert holds_exactly(cm.solve(cm.Penalized(data, cm.MaxNorm(), 3), start=fewer))


@each_solver
@pytest.mark.parametrize("size", [1e30, 1e200])
def test_a_hopeless_start_costs_nothing(norm, solver, size):
    problem = cm.Penalized(sparse_sample(), norm, 1)
    cold, warm = (cm.solve(problem, solver, start=x) for x in (None, np.full((20, 15), size)))
    assert (warm.objective, len(warm.history)) == (cold.objective, len(cold.history))


@each_solver
def test_a_ball_of_radius_zero_gives_rank_zero_from_any_start(norm, solver):
    problem = cm.NormBall(sparse_sample(), norm, 0)
    assert cm.solve(problem, solver, start=np.ones((20, 15)), max_iter=5).rank == 0


@each_solver
@pytest.mark.parametrize("radius", [1e12, 1e300])
def test_a_vast_ball_gives_the_least_loss(norm, solver, radius):
    data = sparse_sample()
    solution = cm.solve(cm.NormBall(data, norm, radius), solver)
    assert solution.predict(data.rows, data.cols) == pytest.approx(data.values, abs=1e-3)


@pytest.mark.parametrize("solver", ["factored", "sdp"])
@pytest.mark.parametrize("seed", [14, 36, 41, 51])
def test_a_max_norm_solution_has_no_more_columns_than_rank(seed, solver):
    solution = cm.solve(random_problem(seed, largest=20), solver)
    assert solution.rank == np.linalg.matrix_rank(solution.to_dense())
    assert holds_exactly(solution)


def test_norm_weights_beyond_single_precision_give_a_valid_bound():
    data = generated(2500, 300, 32_000)
    norm = cm.WeightedTraceNorm(np.logspace(-60, 0, data.shape[0]), np.ones(data.shape[1]))
    solution = cm.solve(cm.Penalized(data, norm, 10), max_iter=3, strict=False)
    assert 0 <= solution.lower_bound <= solution.objective < np.inf


@pytest.mark.parametrize("seed", range(3))
def test_exact_completion_from_zero_does_not_inflate_the_rank(seed):
    planted = planted_problem((500, 500), 4, 32_000, form="exact", seed=seed)
    solution = cm.solve(planted.problem)
    assert solution.objective == pytest.approx(planted.objective, rel=1e-6)
    assert solution.history[1].rank > 0
    assert max(step.rank for step in solution.history) <= 40


def test_a_solution_whose_dual_cancels_in_each_cell_is_a_good_start():
    problem = random_problem(970)  # a ball that does not bind, around many repeats
    start = cm.solve(problem, tol=1e-3)
    assert holds_exactly(cm.solve(problem, start=start, max_iter=20))


def test_the_max_norm_certifies_when_errors_sit_between_rows_with_no_multiplier():
    assert holds_exactly(cm.solve(random_problem(10_007), "factored", max_iter=40))


def test_a_rank_that_only_recovers_does_not_hold_the_multipliers_in_a_cycle():
    signal = cm.theory.random_signal(90, 1)
    radius = cm.theory.mc(signal)
    data = cm.theory.Distribution.uniform(signal.shape).sample(signal, int(720 * radius), 0.5, 1)
    assert cm.solve(cm.theory.erm(data, cm.MaxNorm(), radius), tol=1e-2, max_iter=40).certified


def test_an_ordinal_max_norm_path_certifies_where_x_is_about_to_leave_zero():
    data = generated(60, 60, 1500)
    stars = data.with_values(np.ceil(data.values))
    problem, found = cm.ordinal(stars, cm.MaxNorm(), 1), None
    top = cm.lam_max(problem.data, problem.norm, problem.loss, tol=1e-2, **problem.options)
    for lam in top * 0.85 ** np.arange(1, 5):
        found = cm.solve(
            cm.ordinal(stars, problem.norm, lam), "factored", 1e-2, start=found, max_iter=60
        )
        assert found.certified
