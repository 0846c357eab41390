"""A gap is relative to the objective, unless the optimum is 0. No offset can hide an error."""

import math

import numpy as np
import pytest

import convexmc as cm
from tests.problems import NORMS, norm_named

TRACE = cm.TraceNorm()


def table(offset=0.0, noise=0.1):
    random = np.random.default_rng(0)
    signal = random.normal(size=(12, 2)) @ random.normal(size=(2, 9))
    return offset + signal + noise * random.normal(size=(12, 9))


def sampled(full):
    seen = np.random.default_rng(1).random(full.shape) < 0.7
    return cm.Observations.from_dense(np.where(seen, full, np.nan))


@pytest.mark.parametrize(("offset", "cut"), [(0, 1e-3), (1e3, 0.1), (1e5, 1)])
def test_a_ball_that_binds_is_solved_to_a_share_of_its_own_optimum(offset, cut):
    """With every cell seen, the optimum lowers each singular value by the same amount."""
    full = table(offset)
    s = np.linalg.svd(full, compute_uv=False)
    problem = cm.NormBall(cm.Observations.from_dense(full), TRACE, np.maximum(s - cut, 0).sum())
    optimum, solution = np.square(np.minimum(s, cut)).sum() / 2, cm.solve(problem, tol=1e-4)
    assert optimum * (1 - 1e-4) <= solution.lower_bound <= solution.objective
    assert solution.objective <= optimum / (1 - 1e-4)
    assert cm.check(problem, np.full(full.shape, 0.999999 * full.mean())).verdict == "suboptimal"


@pytest.mark.parametrize("offset", [0, 300])
@pytest.mark.parametrize("norm", NORMS)
def test_a_roomy_ball_is_measured_against_the_spread_and_not_the_offset(norm, offset):
    full = table(offset)
    data = sampled(full)
    measure, spread = norm_named(norm, data), len(data) * data.values.var() / 2
    problem = cm.NormBall(data, measure, 3 * measure(full))
    solution = cm.solve(problem)
    assert solution.certificate.scale == pytest.approx(spread / 1000)
    assert problem.total_loss(solution.predict(data.rows, data.cols)) <= 1e-9 * spread
    assert cm.check(problem, full + 1e-6).verdict == "optimal"
    assert cm.check(problem, full + 1e-3).verdict == "suboptimal"


@pytest.mark.parametrize(
    "where", [np.s_[0, 0], np.s_[:, 0], np.s_[:6]], ids=["cell", "one", "half"]
)
def test_values_at_another_level_hide_no_error_in_the_rest(where):
    levels = np.zeros(table().shape)
    levels[where] = 1e9
    data = cm.Observations.from_dense(levels + table())
    # This ball holds a matrix whose loss is 9% of that of the levels alone.
    ball = cm.NormBall(data, TRACE, TRACE(levels + 0.7 * table()))
    found = cm.solve(ball, max_iter=30, strict=False)
    assert not found.certified or found.objective <= 0.09 * np.square(table()).sum() / 2
    for problem in ball, cm.NormBall(data, TRACE, 1e11):
        assert not cm.check(problem, levels, time_limit=0, reference=found)
    assert cm.check(cm.MinNorm(data, TRACE), levels).verdict == "infeasible"


def test_columns_of_a_far_larger_scale_do_not_make_a_loss_count_as_zero():
    large, small = 1e9 * table(noise=0) * (np.arange(9) < 7), table() * (np.arange(9) >= 7)
    ball = cm.NormBall(cm.Observations.from_dense(large + small), TRACE, TRACE(large + 0.7 * small))
    found = cm.solve(ball, max_iter=30, strict=False)
    assert not found.certified or found.objective <= 0.09 * np.square(small).sum() / 2
    assert not cm.check(ball, large, time_limit=0, reference=found)


def test_a_ball_just_too_small_for_a_perfect_fit_is_not_taken_for_a_roomy_one():
    problem = cm.NormBall(cm.Observations.from_dense(np.diag([5.0, 1])), TRACE, 6 - 2e-6)
    assert cm.solve(problem).objective == pytest.approx(1e-12, rel=1e-5, abs=0)
    assert cm.check(problem, np.diag([5 - 2e-6, 1])).verdict == "suboptimal"


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute()], ids=repr)
def test_a_ball_that_just_holds_noiseless_data_is_solved_to_rounding(loss):
    full = table(noise=0)
    problem = cm.NormBall(cm.Observations.from_dense(full), TRACE, TRACE(full), loss)
    assert cm.solve(problem).to_dense() == pytest.approx(full, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_a_ball_that_barely_binds_keeps_no_singular_value_that_is_only_rounding(seed):
    rng = np.random.default_rng(seed)
    full = rng.normal(size=(12, 2)) @ rng.normal(size=(2, 9))
    problem = cm.NormBall(cm.Observations.from_dense(full), TRACE, TRACE(full))
    assert cm.solve(problem, solver="splitting").to_dense() == pytest.approx(full, abs=1e-11)


@pytest.mark.parametrize("last", [0.3, 0.1 + 0.2], ids=["equal", "equal to rounding"])
def test_constant_values_are_their_own_spread(last):
    data = cm.Observations([0, 0, 1], [0, 1, 0], [0.3, 0.3, last])
    for problem in cm.NormBall(data, TRACE, 5), cm.MinNorm(data, TRACE):
        assert cm.solve(problem).predict(data.rows, data.cols) == pytest.approx(0.3, rel=1e-4)


@pytest.mark.parametrize("margin", [10, 20, 30])
def test_a_tiny_logistic_loss_is_still_proven_relative_to_itself(margin):
    problem = cm.NormBall(
        cm.Observations([0, 1], [0, 1], [1, -1]), TRACE, 2 * margin, cm.Logistic()
    )
    optimum = 2 * math.log1p(math.exp(-margin))
    assert cm.solve(problem).lower_bound == pytest.approx(optimum, rel=2e-6, abs=0)
    assert cm.check(problem, np.diag([margin - 1, -margin])).verdict == "suboptimal"


def test_a_logistic_loss_counts_as_zero_once_it_is_lost_beside_that_of_a_guess():
    problem = cm.NormBall(cm.Observations([0, 1], [0, 1], [1, -1]), TRACE, 1e4, cm.Logistic())
    assert cm.solve(problem).objective < 1e-15


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("budget", [0, 0.5])
def test_an_offset_hides_no_violation_from_check_or_from_solve(norm, budget):
    full = table(1e4)
    data = sampled(full)
    problem = cm.MinNorm(data, norm_named(norm, data), budget)
    assert cm.check(problem, np.full(full.shape, 1e4), 1e-2).verdict == "infeasible"
    residuals = cm.solve(problem, tol=1e-3).predict(data.rows, data.cols) - data.values
    allowed = budget * 1.001 or 1e-5 * len(data) * data.values.var()
    assert residuals @ residuals / 2 <= allowed


@pytest.mark.parametrize("name", cm.LOSSES)
def test_a_budget_that_the_zero_matrix_just_meets_is_solved_by_it(name):
    loss = cm.LOSSES[name]()
    data = sampled(
        table() if loss.estimates else np.sign(table()) if loss.takes_labels else abs(table())
    )
    problem = cm.MinNorm(data, TRACE, math.fsum(loss.value(0 * data.values, data.values)), loss)
    solution = cm.solve(problem)
    assert solution.rank == 0
    assert solution.objective < 1e-11  # rounding may have put the budget just below the true loss
    assert cm.check(problem, np.zeros(data.shape))


@pytest.mark.parametrize(
    ("problem", "tol"),
    [
        (cm.Penalized(cm.Observations.from_dense(np.tile(table(), (99, 1))), TRACE, 9), 1e-13),
        (cm.NormBall(cm.Observations.from_dense(table(1e3)), TRACE, TRACE(table(1e3)) - 5), 1e-12),
        (cm.MinNorm(cm.Observations.from_dense(table(1e10)), TRACE), 1e-7),
    ],
    ids=["penalized", "ball", "exact"],
)
def test_a_tol_that_rounding_puts_out_of_reach_is_named_with_its_floor(problem, tol):
    with pytest.raises(cm.NotCertifiedError, match="rounding sets a floor of about") as caught:
        cm.solve(problem, tol=tol)
    found = caught.value.solution
    assert found.status == cm.Status.ROUNDING_LIMIT
    assert tol < found.floor <= found.gap * 1.5
    assert len(found.history) < 200
    assert cm.solve(problem, tol=10 * found.floor).certified


@pytest.mark.parametrize("form", ["penalized", "ball", "budget"])
@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3])
def test_a_quick_proof_of_an_optimum_is_as_tight_as_was_asked(form, tol):
    # Noise, of which a large lam fits little: the loss is nearly all of the objective.
    y = np.random.default_rng(0).normal(size=(320, 300))
    u, s, vt = np.linalg.svd(y, full_matrices=False)
    lam, data, norm = s[5], cm.Observations.from_dense(y), cm.TraceNorm()
    root = np.sqrt(s[:5] - lam)
    left, right = u[:, :5] * root, vt[:5].T * root
    dual = (left @ right.T - y).ravel()
    problem = {
        "penalized": cm.Penalized(data, norm, lam),
        "ball": cm.NormBall(data, norm, root @ root),
        "budget": cm.MinNorm(data, norm, dual @ dual / 2),
    }[form]
    assert cm.certify(problem, cm.Candidate(left, right, dual), tol).gap <= tol
