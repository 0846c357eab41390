from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from convexmc.problem.truth import proven
from convexmc.problem.validation import check_loss
from convexmc.program.losses.residual import Ramp

TRACE, NAN, dense = cm.TraceNorm(), np.nan, cm.Observations.from_dense
# [[a, b], [c, a]] has the trace norm max(√(4a² + (b − c)²), |b + c|).
TWO = dense([[1, NAN], [NAN, 1]])
MEAN, ROWS = cm.Effects(rows=False, cols=False), cm.Effects(cols=False)


@pytest.mark.parametrize(
    ("problem", "cell", "low", "high"),
    [
        (cm.MinNorm(TWO, TRACE), (0, 1), -1, 1),
        (cm.MinNorm(dense([[2, 1], [1, NAN]]), cm.MaxNorm()), (1, 1), -1, 2),
        (cm.MinNorm(TWO, TRACE, 0, cm.Hinge()), (0, 1), -1, 1),
        (cm.MinNorm(TWO, TRACE, 0.25), (0, 1), -0.5, 0.5),
        (cm.NormBall(TWO, TRACE, 4.0), (0, 1), -2 - 3**0.5, 2 + 3**0.5),
        (cm.Penalized(TWO, TRACE, 0.25, cm.Logistic()), (0, 1), -np.log(3), np.log(3)),
        (cm.Penalized(TWO, TRACE, 0.25, bounds=(-0.5, 2)), (0, 1), -0.5, 0.75),
        (cm.Penalized(TWO, TRACE, 0.5, features=cm.Features(2 * np.eye(2))), (0, 1), -0.75, 0.75),
        (cm.Penalized(dense([[1, 2]]), TRACE, 9.0, cm.Absolute(), effects=MEAN), (0, 0), 1, 2),
        (cm.MinNorm(dense([[1, 3]]), TRACE, 2.0, effects=MEAN), (0, 0), 1, 3),
    ],
)
def test_a_known_range_is_enclosed_closely(problem, cell, low, high):
    found = cm.entry_range(problem, *cell)
    assert low - 1e-3 <= found[0] <= low
    assert high <= found[1] <= high + 1e-3


def test_the_unit_of_the_data_makes_no_difference():
    low, high = cm.entry_range(cm.Penalized(TWO.with_values([1e6, 1e6]), TRACE, 2.5e5), 0, 1)
    assert -7.51e5 <= low <= -7.5e5 < 7.5e5 <= high <= 7.51e5


def test_a_proven_distance_gives_every_range_at_once():
    problem = cm.MinNorm(dense([[1, 2], [2, NAN]]), TRACE)
    low, high = cm.entry_range(problem, [[0], [1]], [0, 1])
    optimum = np.array([[1, 2], [2, 1]])
    assert ((low <= optimum) & (optimum <= high)).all()
    assert (high - low <= 2.01 * cm.ground_truth(problem).distance + 1e-13).all()


def test_effects_fix_a_prediction_only_if_observations_join_its_row_and_column():
    data = dense([[1, 2, NAN], [3, NAN, NAN], [NAN, NAN, 7]])
    problem = cm.Penalized(data, TRACE, 1.0, effects=cm.Effects())
    low, high = cm.entry_range(problem, [1, 0], [1, 2])
    assert 4 - 1e-9 < low[0] <= 4 <= high[0] < 4 + 1e-9
    assert (low[1], high[1]) == (-np.inf, np.inf)


def test_a_range_allows_for_effects_that_are_a_little_off(monkeypatch):
    problem = cm.Penalized(dense([[1, 3]]), TRACE, 9.0, effects=MEAN)
    truth = cm.ground_truth(problem)
    off = cm.certify(problem, replace(truth.certificate.candidate, effects=np.array([2 + 1e-9])))
    found = proven(replace(truth, certificate=off))
    monkeypatch.setattr("convexmc.problem.ranges.ground_truth", lambda problem, **_: found)
    low, high = cm.entry_range(problem, 0, 0)
    assert 2 - 1e-6 < low <= 2 <= high < 2 + 1e-6


def test_a_cell_that_the_norm_does_not_weigh_can_be_anything():
    problem = cm.Penalized(dense([[3, 1], [NAN, NAN]]), cm.WeightedTraceNorm([1, 0], [1, 1]), 1.0)
    assert cm.entry_range(problem, 1, 0) == (-np.inf, np.inf)


def test_a_cell_outside_the_matrix_is_refused():
    with pytest.raises(ValueError, match="out of range"):
        cm.entry_range(cm.MinNorm(TWO, TRACE), 2, 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ramp_passes_the_checks_that_a_users_loss_gets(sign):
    class Checked(Ramp):
        pass

    check_loss(Checked(sign), np.array([-1.0, 0.0, 2.5]))
    other, factor = Ramp(sign).rescaled(4.0)
    x = np.array([-1.0, 1.0])
    assert factor * other.value(x, 0 * x) == pytest.approx(Ramp(sign).value(4 * x, 0 * x))


@pytest.mark.parametrize(
    "problem",
    [
        cm.Penalized(dense([[1, 1], [1, -1]]), TRACE, 0.5, cm.Logistic(), effects=cm.Effects()),
        cm.NormBall(dense([[0, 0], [3, 1]]), TRACE, 1.0, cm.Poisson(), effects=cm.Effects()),
        cm.MinNorm(dense([[1, 1], [1, -1]]), TRACE, 0.5, cm.Logistic(), effects=ROWS),
    ],
)
def test_a_problem_with_no_minimiser_gets_an_error(problem):
    with pytest.raises(ValueError, match="no minimiser"):
        cm.entry_range(problem, 0, 0)


@pytest.mark.parametrize(
    "changes", [{"bounds": (-3, 3)}, {"effects": replace(ROWS, ridge=0.1)}, {"effects": MEAN}]
)
def test_labels_that_agree_have_a_minimiser_if_something_holds_their_effect(changes):
    problem = cm.Penalized(dense([[1, 1], [1, -1]]), TRACE, 0.5, cm.Logistic(), effects=ROWS)
    assert np.isfinite(cm.entry_range(replace(problem, **changes), 0, 0)).all()


def test_a_budget_that_effects_alone_can_meet_has_a_minimiser():
    problem = cm.MinNorm(dense([[1, 1]]), TRACE, 0.5, cm.Logistic(), effects=MEAN)
    low, high = cm.entry_range(problem, 0, 0)
    assert -1e-3 < low + np.log(np.expm1(0.25)) <= 0
    assert high == np.inf


def test_without_time_for_a_solve_the_norm_still_gives_finite_ends():
    steps, problem = [], cm.NormBall(dense([[2, 1], [1, NAN]]), cm.MaxNorm(), 2.0)
    low, high = cm.entry_range(problem, 1, 1, time_limit=0, progress=steps.append)
    assert -2.001 < low <= -1 < 2 <= high < 2.001
    assert len(steps) == 1


def test_an_end_far_beyond_the_values_is_finite():
    """The ball leaves room for any t with √(1 + t²) ≤ 1e6."""
    low, high = cm.entry_range(cm.NormBall(dense([[1, NAN]]), TRACE, 1e6), 0, 1)
    assert -1.001e6 < low <= -((1e12 - 1) ** 0.5) < (1e12 - 1) ** 0.5 <= high < 1.001e6


def test_an_observed_cell_that_its_loss_holds_needs_no_tilt(monkeypatch):
    monkeypatch.setattr("convexmc.solvers.ranges.drive", lambda *_, **__: pytest.fail("solved"))
    low, high = cm.entry_range(cm.Penalized(dense([[4, -3, 1, NAN]]), cm.MaxNorm(), 3.0), 0, [1, 2])
    assert (low <= [-2, 1]).all()
    assert (high >= [-2, 1]).all()
    assert (high - low < 1e-4).all()


def test_a_missing_correlation_has_its_known_range():
    data = dense([[1, 0.5, 0.6], [0.5, 1, NAN], [0.6, NAN, 1]])
    low, high = cm.entry_range(cm.MinNorm(data, TRACE, structure="semidefinite", slack=1e-12), 1, 2)
    assert -1e-3 < low - (0.3 - 0.48**0.5) <= 0 <= high - (0.3 + 0.48**0.5) < 1e-3


def test_a_complex_entry_has_a_range_for_each_part():
    """The hole can be any number in the unit disc."""
    low, high = cm.entry_range(cm.MinNorm(dense([[1j, NAN], [NAN, 1]]), TRACE), 0, [0, 1])
    for found, ends in (-low, [-1j, 1 + 1j]), (high, [1j, 1 + 1j]):
        beyond = (found - np.array(ends)).view(float)
        assert ((beyond >= 0) & (beyond < 1e-3)).all()


def test_a_complex_optimum_of_zero_has_a_range():
    problem = cm.Penalized(dense([[1, 2j], [3, None]]), TRACE, 100)
    assert cm.entry_range(problem, 1, 1) == pytest.approx((0, 0), abs=1e-9)


def test_an_infeasible_problem_has_no_range():
    negative_trace = cm.Constraints(np.eye(2).ravel(), high=-1)
    options = {"structure": "semidefinite", "constraints": negative_trace}
    with pytest.raises(cm.InfeasibleError):
        cm.entry_range(cm.Penalized(dense(np.eye(2)), TRACE, 1, **options), 0, 1)
