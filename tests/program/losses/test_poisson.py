"""The Poisson loss: known optima, and its allowances for rounding against exact arithmetic."""

import mpmath
import numpy as np
import pytest

import convexmc as cm
from convexmc.program.functions import Fit
from convexmc.proof.answer import Measured, feasible_entries
from tests.problems import EXACT_SOLVERS

N, TRACE, POISSON = np.nan, cm.TraceNorm(), cm.Poisson()
T = cm.Observations.from_dense([[5, 3, N, 1], [4, N, 1, 1], [1, 1, N, 5], [N, 1, 5, 4]])
COUNTS = [0, 1e-100, 1e-7, 0.5, 1, 1 + 1e-9, 2, 3, 977, 1e9, 1e100]


@pytest.fixture(autouse=True)
def _digits():
    with mpmath.workdps(200):
        yield


def x_log_x(x):
    return x * mpmath.log(x) if x else 0


def exact_loss(x, y):
    x, y = mpmath.mpf(x), mpmath.mpf(y)
    return mpmath.exp(x) - y * x - y + x_log_x(y)


def one_count(y, w=1.0):
    return Fit(POISSON, np.array([y], float), np.array([w], float))


def moves(seed):
    random = np.random.default_rng(seed)
    return [0.0, *random.choice([-1, 1], 60) * 10 ** random.uniform(-17, 2, 60)]


@pytest.mark.parametrize("y", COUNTS)
def test_the_bounds_on_the_loss_hold_where_its_terms_cancel(y):
    fit, no_error = one_count(y), np.zeros(1)
    for move in moves(0):
        x = np.array([np.log(y or 1) + move])
        least, most = fit.least_value_bound(x, no_error), fit.value_bound(x, no_error)
        assert least <= exact_loss(x[0], y) <= most
        assert abs(move) < 1e-3 or most - least <= 1e-8 * most


@pytest.mark.parametrize("y", COUNTS)
@pytest.mark.parametrize("w", [1, 0.3])
def test_the_bound_on_the_conjugate_holds_out_to_the_end_of_the_slopes(y, w):
    fit, unit = one_count(y, w), y or 1
    for slope in [move * unit for move in moves(1)] + [move * unit - y for move in moves(2)]:
        z = fit.feasible_dual(np.array([w * slope]))
        mean = max(y + mpmath.mpf(z[0]) / w, 0)
        exact = w * (x_log_x(mean) - x_log_x(mpmath.mpf(y)) - (mean - y))
        excess = fit.conjugate_bound(z, np.zeros(1)) - exact
        assert 0 <= excess <= 1e-11 * (abs(exact) + abs(z[0])) + 1e-290


@pytest.mark.parametrize("y", [3, 977, 1e9])
@pytest.mark.parametrize("share", [1e-6, 1e-16, 1e-22])
def test_repaired_entries_truly_meet_the_budget(y, share):
    program = cm.MinNorm(cm.Observations([0], [0], [y]), TRACE, share * y, POISSON).program
    for move in moves(3):
        answer = Measured(np.array([np.log(y) + move]), np.zeros(1), 0.0)
        (x,) = feasible_entries(program, answer)[0].x
        assert exact_loss(x, y) <= share * y


@pytest.mark.parametrize("solver", EXACT_SOLVERS)
def test_the_known_value_holds(solver):
    solution = cm.solve(cm.Penalized(T, TRACE, 1, POISSON), solver, tol=1e-7)
    assert solution.objective == pytest.approx(5.391190, abs=1e-6)


@pytest.mark.parametrize("solver", EXACT_SOLVERS)
def test_an_exact_fit_has_the_logarithms_of_the_counts(solver):
    table = np.array([[1, 20, 0.5], [300, 2, 7]])
    solution = cm.solve(cm.MinNorm(cm.Observations.from_dense(table), TRACE, 0, POISSON), solver)
    assert solution.lower_bound <= np.linalg.norm(np.log(table), "nuc") <= solution.objective


def test_a_count_of_zero_has_no_exact_fit():
    data = cm.Observations.from_dense([[2, 0]])
    with pytest.raises(cm.InfeasibleError, match=r"never 0 for the value 0 in cell \(0, 1\)"):
        cm.MinNorm(data, TRACE, 0, POISSON)


@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_counts_of_one_are_fitted_by_the_zero_matrix(form):
    solution = cm.solve(form(T.with_values(np.ones(len(T))), TRACE, 1, POISSON))
    assert (solution.objective, solution.rank) == (0, 0)


def test_a_ball_is_not_cut_down_to_the_size_of_small_counts():
    problem = cm.NormBall(cm.Observations.from_dense([[1e-4]]), TRACE, 8, POISSON)
    assert cm.solve(problem).objective == pytest.approx(float(exact_loss(-8, 1e-4)))


def test_the_counts_themselves_are_a_harmless_start_and_a_wrong_answer():
    counts = np.array([[5000.0, 30], [800, 2]])
    problem = cm.Penalized(cm.Observations.from_dense(counts), TRACE, 1, POISSON)
    assert cm.solve(problem, start=counts).certified
    assert cm.check(problem, counts).verdict == "suboptimal"
    assert "is zero" not in str(cm.check(problem, counts + 1))


def test_a_negative_count_is_refused():
    with pytest.raises(ValueError, match=r"must not be negative .* values\[1\] is -2"):
        cm.Penalized(cm.Observations.from_dense([[1, -2]]), TRACE, 1, POISSON)
