"""Effects, features and bounds that do not fit the data, or each other, are refused by name."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import convexmc as cm

DATA = cm.Observations.from_dense([[1, 2, 5], [3, None, 4]])
LINE = np.arange(5.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"effects": True}, r"such as Effects\(\)"),
        (lambda: {"effects": cm.Effects(rows=[1, 2])}, "effects.rows must be True or False"),
        (lambda: {"effects": cm.Effects(ridge=-1)}, "ridge must be a finite number"),
        (lambda: {"effects": cm.Effects(ridge=([1, 1, 1], 1))}, "3 values for 2 rows"),
        (lambda: {"effects": cm.Effects(covariates=np.ones((4, 1)))}, "each of the 5 observations"),
        (lambda: {"effects": cm.Effects(covariates=1 + 1e-10 * LINE[:, None] ** 2)}, "covariate 0"),
        (lambda: {"features": np.eye(2)}, "such as Features"),
        (lambda: {"features": cm.Features(cols=np.eye(2))}, "each of the data's 3 columns"),
        (lambda: {"features": cm.Features([[np.nan], [1]])}, "features.rows must be finite"),
        (lambda: {"bounds": 3}, r"a pair \(low, high\)"),
        (lambda: {"bounds": (2, 1)}, "low <= high"),
        (lambda: {"bounds": (np.nan, 1)}, "no NaN"),
        (lambda: {"bounds": ([0, 0], 9)}, "do not broadcast"),
    ],
)
def test_a_part_that_does_not_fit_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cm.Penalized(DATA, cm.TraceNorm(), 1, **options())


def assert_encloses(solution, objective, predicted):
    """Compare with the optimum that cvxpy finds between the bounds 2 and 3, which must matter."""
    unbounded = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    optimum = cp.Problem(cp.Minimize(objective), [predicted >= 2, predicted <= 3]).solve("CLARABEL")
    assert optimum > 1.01 * unbounded
    assert solution.certified
    assert (solution.lower_bound, solution.objective) == pytest.approx((optimum, optimum), rel=2e-6)


def test_bounds_with_features_are_solved():
    a, x = np.array([[1, 0.5, 0], [-1, 2, 1]]), cp.Variable((3, 3))
    problem = cm.Penalized(DATA, cm.TraceNorm(), 1, bounds=(2, 3), features=cm.Features(a))
    loss = cp.sum_squares((a @ x)[DATA.rows, DATA.cols] - DATA.values) / 2
    assert_encloses(cm.solve(problem), loss + cp.normNuc(x), a @ x)


def test_bounds_with_covariates_are_solved_and_leave_the_covariates_out():
    effects = cm.Effects(mean=False, rows=False, cols=False, covariates=LINE[:, None])
    problem = cm.Penalized(DATA, cm.TraceNorm(), 1, bounds=(2, 3), effects=effects)
    x, beta = cp.Variable((2, 3)), cp.Variable()
    loss = cp.sum_squares(x[DATA.rows, DATA.cols] + beta * LINE - DATA.values) / 2
    assert_encloses(cm.solve(problem), loss + cp.normNuc(x), x)


def test_bounds_are_kept_in_25_million_cells_and_refused_past_their_limit():
    def problem(side):
        data = cm.Observations([0], [0], [1.0], (side, side))
        return cm.Penalized(data, cm.TraceNorm(), 1, bounds=(0, 1))

    assert problem(5000).bounds.low.size == 1
    with pytest.raises(cm.TooLargeError, match="clip the predictions"):
        problem(10_001)


@pytest.mark.parametrize("budget", [0, 0.4])
def test_a_budget_that_the_bounds_rule_out_is_infeasible(budget):
    with pytest.raises(cm.InfeasibleError, match=r"\(0, 2\).* 0.5 or more"):
        cm.MinNorm(DATA, cm.TraceNorm(), budget, bounds=(0, 4))


def test_an_exact_fit_through_too_few_features_asks_for_a_slack():
    with pytest.raises(ValueError, match="pass slack=1e-12"):
        cm.MinNorm(DATA, cm.TraceNorm(), features=cm.Features(np.ones((2, 1))))


def test_a_textbook_method_refuses_effects():
    with pytest.raises(ValueError, match="needs no effects, features or bounds"):
        cm.solve(cm.Penalized(DATA, cm.TraceNorm(), 1, effects=cm.Effects()), "soft-impute")


@pytest.mark.parametrize(
    ("values", "loss", "message"),
    [([3] * 5, cm.Hinge(), "two levels"), (LINE, cm.Squared(), "for labels")],
)
def test_ordinal_needs_levels_and_a_loss_for_labels(values, loss, message):
    with pytest.raises(ValueError, match=message):
        cm.ordinal(DATA.with_values(values), cm.TraceNorm(), 1, loss)


def test_options_that_add_nothing_leave_the_plain_problem():
    options = {"effects": cm.Effects(False, False, False), "features": cm.Features()}
    assert cm.Penalized(DATA, cm.TraceNorm(), 1, **options).plain


def test_one_covariate_too_many_is_refused_before_any_copy_in_sparse_form():
    data = cm.Observations(*np.divmod(np.arange(2000), 40), np.ones(2000))
    effects = cm.Effects(covariates=np.ones((2000, 1001)))
    tracemalloc.start()
    with pytest.raises(cm.TooLargeError, match="1,001 covariates"):
        cm.Penalized(data, cm.TraceNorm(), 1, effects=effects)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < effects.covariates.nbytes / 4


@pytest.mark.parametrize(
    "options",
    [{"features": cm.Features(np.ones((2, 1)))}, {"effects": cm.Effects(covariates=[1.0, 3, 2])}],
    ids=["features", "covariates"],
)
def test_bounds_that_pin_a_cell_are_refused_where_no_correction_could_meet_them(options):
    data = cm.Observations.from_dense([[1, 2], [3, None]])
    with pytest.raises(ValueError, match="low = high"):
        cm.Penalized(data, cm.TraceNorm(), 1, bounds=([0, 2], [5, 2]), **options)
