"""Effects, features and bounds: known optima, and agreement with independent formulations."""

import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import convexmc as cm
from benchmarks.general_problems import general_problem as seeded_problem
from benchmarks.inputs import generated
from tests.general import SOME_GENERAL_KINDS, general_problem

_ = None
T = cm.Observations.from_dense([[5, 3, _, 1], [4, _, 1, 1], [1, 1, _, 5], [_, 1, 5, 4]])
SIGNS = cm.Observations.from_dense([[1, -1], [1, _]])
TRACE, A = cm.TraceNorm(), np.array([[1, 0], [1, 1], [0, 2], [1, 2]])
KNOWN = {
    "effects": (cm.Penalized(T, TRACE, 1, effects=cm.Effects()), 5.653820),
    "ridge": (cm.Penalized(T, TRACE, 1, effects=cm.Effects(ridge=1)), 6.323726),
    "bounds": (cm.Penalized(T, TRACE, 1, bounds=(1.5, 4)), 16.782430),
    "features": (cm.Penalized(T, TRACE, 1, features=cm.Features(rows=A)), 11.793058),
    "ordinal": (cm.ordinal(T, TRACE, 1), 6.795531),
    "one-bit": (
        cm.NormBall(SIGNS, TRACE, 10, cm.Logistic(), bounds=(-1, 1)),
        3 * np.log1p(1 / np.e),
    ),
}
every_solver = pytest.mark.parametrize("solver", ["proximal", "factored", "interior", "sdp"])


@every_solver
@pytest.mark.parametrize(("problem", "optimum"), KNOWN.values(), ids=KNOWN)
def test_known_optima(problem, optimum, solver):
    assert cm.solve(problem, solver, 1e-7).objective == pytest.approx(optimum, abs=2e-6)


@pytest.mark.parametrize(("problem", "optimum"), KNOWN.values(), ids=KNOWN)
def test_to_cvxpy_has_the_same_optimum_and_prediction(problem, optimum):
    program, predicted = problem.to_cvxpy()
    assert program.solve(cp.CLARABEL) == pytest.approx(optimum, abs=2e-6)
    if problem.loss.quadratic:  # the fit in the observed cells is then unique
        rows, cols = problem.data.rows, problem.data.cols
        assert_allclose(
            predicted.value[rows, cols], cm.solve(problem).predict(rows, cols), atol=5e-3
        )


def test_to_cvxpy_takes_one_more_constraint():
    data = cm.Observations.from_dense([[1, 0], [0, -3]])
    program, x = cm.Penalized(data, TRACE, 0.5).to_cvxpy()
    cp.Problem(program.objective, [*program.constraints, x >> 0, x == x.T]).solve(cp.CLARABEL)
    assert_allclose(x.value, [[0.5, 0], [0, 0]], atol=1e-4)


@pytest.mark.parametrize("kind", SOME_GENERAL_KINDS, ids="-".join)
def test_the_fast_solver_agrees_with_the_sdp(kind):
    problem = general_problem(*kind)
    fast, exact = cm.solve(problem), cm.solve(problem, "sdp")
    assert fast.lower_bound <= exact.objective
    assert exact.lower_bound <= fast.objective


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_are_certified(seed):
    assert cm.solve(seeded_problem(seed, 10)).gap <= 1e-6


def test_every_term_at_once_matches_the_problem_written_by_hand():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(4, 3)), random.normal(size=(4, 6)), random.normal(size=(12, 2))
    ridge = np.array([1, 0, 2, 0.5]), 3.0
    options = {"effects": cm.Effects(covariates=c, ridge=ridge), "features": cm.Features(a, b)}
    found = cm.solve(cm.Penalized(T, TRACE, 0.7, cm.Absolute(), **options))
    x, mean, rows, cols, beta = map(cp.Variable, [(3, 6), (), 4, 4, 2])
    fit = (a @ x @ b.T)[T.rows, T.cols] + mean + rows[T.rows] + cols[T.cols] + c @ beta
    loss = cp.norm1(fit - T.values) + (ridge[0] @ rows**2 + 3 * cp.sum_squares(cols)) / 2
    optimum = cp.Problem(cp.Minimize(loss + 0.7 * cp.normNuc(x))).solve(cp.CLARABEL)
    assert found.objective == pytest.approx(optimum, rel=2e-6)
    x.value, (mean.value, rows.value, cols.value, beta.value) = (
        found.left @ found.right.T,
        found.effects,
    )
    assert_allclose(found.predict(T.rows, T.cols, c), fit.value)


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_an_additive_table_costs_nothing(form, offset):
    data = cm.Observations.from_dense(np.array([[1, 2], [3, np.nan]]) + offset)
    found = cm.solve(form(data, TRACE, float(form is not cm.MinNorm), effects=cm.Effects()))
    assert (found.rank, found.objective) == (0, pytest.approx(0, abs=1e-8))
    assert found.predict(1, 1) - offset == pytest.approx(4)


def test_an_empty_row_gets_the_average_row_and_keeps_within_the_bounds():
    data = cm.Observations.from_dense([[1, 2], [3, 4], [_, _]])
    assert_allclose(
        cm.solve(cm.Penalized(data, TRACE, 1, effects=cm.Effects())).to_dense()[2], [2, 3]
    )
    bounded = cm.solve(cm.Penalized(data, TRACE, 1, bounds=(2, None)))
    assert (bounded.left @ bounded.right.T)[2].min() == pytest.approx(2, abs=1e-5)


@every_solver
def test_a_row_of_one_label_with_a_free_effect_has_no_minimiser_but_a_proven_gap(solver):
    labels = cm.Observations.from_dense([[1, 1, 1, 1], [1, -1, 1, -1]])
    problem = cm.Penalized(labels, TRACE, 9, cm.Logistic(), effects=cm.Effects(False, cols=False))
    assert cm.solve(problem, solver).objective == pytest.approx(4 * np.log(2), rel=1e-6)


@pytest.mark.parametrize("loss", [cm.Hinge(), cm.Logistic()], ids=str)
def test_labels_that_the_effects_separate_cost_nothing(loss):
    assert cm.solve(cm.Penalized(SIGNS, TRACE, 1, loss, effects=cm.Effects())).objective < 1e-12


@every_solver
def test_an_exact_fit_through_features_that_reach_every_value(solver):
    data = cm.Observations([0, 1], [0, 1], [6.0, 4.0])
    problem = cm.MinNorm(data, TRACE, features=cm.Features(np.diag([2, 4])))
    assert cm.solve(problem, solver).objective == pytest.approx(4, rel=1e-6)


def test_a_budget_that_the_features_cannot_meet_is_named():
    problem = cm.MinNorm(T, TRACE, 0.01, features=cm.Features(np.ones((4, 1))))
    with pytest.raises(cm.NotCertifiedError, match="no answer within the budget"):
        cm.solve(problem)


@pytest.mark.parametrize("terms", ["effects", "ridge", "features", "bounds", "effects+bounds"])
def test_x_is_zero_from_lam_max_up_and_a_path_starts_there(terms):
    problem = general_problem(terms)
    top = cm.lam_max(problem.data, TRACE, **problem.options)
    ranks = [cm.solve(replace(problem, lam=share * top), tol=1e-9).rank for share in (1.001, 0.999)]
    assert ranks == [0, 1]
    found = cm.path(problem.data, TRACE, 3, **problem.options)
    assert [one.problem.lam for one in found] == pytest.approx(top * np.geomspace(1, 0.1, 3), 2e-3)


def test_lam_max_is_infinite_if_the_bounds_rule_zero_out():
    assert cm.lam_max(T, TRACE, bounds=(1, 5)) == np.inf
    assert all(one.to_dense().min() >= 1 for one in cm.path(T, TRACE, 2, bounds=(1, 5)))


def test_large_sparse_features_are_proven_with_no_dense_matrix():
    data = generated(6000, 5000, 20_000)
    n, m = data.shape
    twice = cm.Features(*(sp.hstack([sp.eye_array(k)] * 2) / np.sqrt(2) for k in (n, m)))
    lam = 0.8 * cm.lam_max(data, TRACE)
    tracemalloc.start()
    found = cm.solve(cm.Penalized(data, TRACE, lam, features=twice))
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert found.objective == pytest.approx(
        cm.solve(cm.Penalized(data, TRACE, lam)).objective, 1e-6
    )
    assert (found.bound, peak < 4 * n * m) == ("probabilistic", True)


def test_to_cvxpy_keeps_the_effects_that_only_the_bounds_need():
    data = cm.Observations(T.rows, T.cols, T.values, (5, 4))
    problem = cm.Penalized(data, TRACE, 1, effects=cm.Effects(), bounds=(1, 5))
    assert problem.to_cvxpy()[0].solve(cp.CLARABEL) == pytest.approx(
        cm.solve(problem).objective, 1e-5
    )


def test_a_radius_that_the_bounds_put_out_of_reach_is_named():
    with pytest.raises(cm.NotCertifiedError, match="no answer within the radius"):
        cm.solve(cm.NormBall(T, TRACE, 1, bounds=(1, 5)))


def test_frames_of_features_and_of_bounds_are_matched_by_label():
    labels = {"row_labels": list("dcba"), "col_labels": list("wxyz")}
    data = cm.Observations(T.rows, T.cols, T.values, **labels)
    features = cm.Features(pd.DataFrame([*A, [7, 7]], list("dcbae")).sort_index())
    assert cm.solve(cm.Penalized(data, TRACE, 1, features=features)).objective == pytest.approx(
        11.793058, 2e-6
    )
    high = np.arange(16.0).reshape(4, 4)
    frame = pd.DataFrame(high, *labels.values()).sort_index().iloc[:, ::-1]
    assert np.array_equal(cm.Penalized(data, TRACE, 1, bounds=(0, frame)).bounds.high, high)


def test_a_poor_split_between_a_loss_and_its_bound_is_not_taken_for_rounding():
    """Here the first dual cancels to Z = 0, and proves far less than its best split would."""
    solution = cm.solve(seeded_problem(800434))
    assert solution.certified
    assert cm.verify(solution).confirmed
