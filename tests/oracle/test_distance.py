"""The distance and the assertion cover all that an answer predicts, and not only its X."""

import numpy as np
import pytest

import convexmc as cm
from convexmc.testing import assert_close_to_optimum

dense, TRACE = cm.Observations.from_dense, cm.TraceNorm()

# A fully seen table is additive plus a contrast of singular value 4, which lam = 1 shrinks to 3.
CONTRAST = np.array([[1.0, -1], [-1, 1]])
ROWS, COLS = np.array([10.0, 20]), np.array([0.0, 4])
ADDITIVE = ROWS[:, None] + COLS
TABLE, X = ADDITIVE + 2 * CONTRAST, 1.5 * CONTRAST
EFFECTS = cm.Penalized(dense(TABLE), TRACE, 1, effects=cm.Effects())


def assert_distance(problem, answer, expected):
    report = cm.check(problem, answer, reference=cm.ground_truth(problem))
    assert expected - 1e-6 < report.distance.lower <= expected
    assert expected <= report.distance.upper < expected + 1e-6


def test_wrong_effects_count_though_x_is_right():
    wrong = X, {"rows": ROWS + np.array([3, 4]), "cols": COLS}
    assert_distance(EFFECTS, wrong, 50**0.5)
    assert_distance(EFFECTS, ADDITIVE + X + 1000, 2000)
    with pytest.raises(AssertionError, match=r"the prediction is 7\.07 from the optimum"):
        assert_close_to_optimum(EFFECTS, wrong)


def test_the_prediction_is_held_to_rtol_of_its_own_size():
    share = 2e-3 / np.linalg.norm(ADDITIVE + X)
    assert_close_to_optimum(EFFECTS, ADDITIVE + X + 1e-3, 1.01 * share)
    with pytest.raises(AssertionError, match="proven to be above"):
        assert_close_to_optimum(EFFECTS, ADDITIVE + X + 1e-3, 0.99 * share)


def test_free_effects_may_trade_off():
    assert_close_to_optimum(
        EFFECTS, X, 1e-9, effects={"mean": 7, "rows": ROWS - 9, "cols": COLS + 2}
    )


def test_a_wrong_x_counts_though_the_prediction_is_right():
    with pytest.raises(AssertionError, match="X is 2 from the optimum"):
        assert_close_to_optimum(EFFECTS, X + 1, effects={"rows": ROWS - 1, "cols": COLS})


def test_an_empty_row_may_have_any_free_effect_but_not_any_penalised_one():
    data, x = dense([[1.0, 3], [np.nan, np.nan]]), np.zeros((2, 2))
    free, held = (
        cm.Penalized(data, TRACE, 9, effects=cm.Effects(False, True, False, ridge=ridge))
        for ridge in (0, 2)
    )
    assert_distance(free, (x, {"rows": [2, 1000]}), 0)
    assert_distance(free, (x, {"rows": [3, 1000]}), 2**0.5)
    assert_distance(held, (x, {"rows": [1, 1000]}), 1000 * 2**0.5)


@pytest.mark.parametrize("copies", [1, 2])
def test_wrong_coefficients_count_also_if_covariates_repeat(copies):
    """The covariate is orthogonal to the diagonal, so its coefficient is 2 and X is diag(4, 3)."""
    covariate = np.array([0.0, 3, 4, 0])
    effects = cm.Effects(False, False, False, np.column_stack([covariate] * copies))
    problem = cm.Penalized(dense([[5, 6], [8, 4]]), TRACE, 1, effects=effects)
    x, right = np.diag([4.0, 3]), np.full(copies, 2 / copies)
    assert_close_to_optimum(problem, (x, {"coefficients": right}), 1e-9)
    assert_distance(problem, (x, {"coefficients": 2 * right}), 10)
    with pytest.raises(AssertionError, match="the fit is 10 from the optimum"):
        assert_close_to_optimum(problem, (x, {"coefficients": 2 * right}))


def test_features_that_magnify_an_error_in_x_count():
    """Each diagonal entry minimises (a·x − y)²/2 + x, so it is (y − 1/a)/a."""
    features = cm.Features(np.diag([1.0, 1024]))
    problem = cm.Penalized(dense(np.diag([5, 4])), TRACE, 1, features=features)
    x, unit = np.diag([4, (4 - 1 / 1024) / 1024]), np.eye(2)
    assert_close_to_optimum(problem, (x, unit))
    off = x + np.diag([0, 2.0**-20])
    assert_distance(problem, (off, unit), 2.0**-10)
    with pytest.raises(AssertionError, match=r"the prediction is 0\.000977"):
        assert_close_to_optimum(problem, (off, unit))


def test_effects_that_are_not_proven_are_at_any_distance():
    problem = cm.NormBall(dense(TABLE), TRACE, 0, effects=cm.Effects())
    report = cm.check(problem, ADDITIVE + 1000, reference=cm.ground_truth(problem))
    assert report.distance.lower <= 2000 <= report.distance.upper
