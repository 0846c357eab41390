from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from convexmc.oracle import report
from tests.testing.solvers import douglas_rachford, proximal_gradient


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    table = random.normal(size=(20, 4)) @ random.normal(size=(4, 20)) + random.normal(
        0, 0.3, (20, 20)
    )
    chance = np.geomspace(1, 0.4, 20)
    table[random.random((20, 20)) > np.outer(chance, chance)] = np.nan
    return cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 2)


@pytest.fixture(scope="module")
def optimum(problem):
    return proximal_gradient(problem)


@pytest.mark.parametrize(("factor", "words"), [(2, "twice"), (0.5, "half"), (1.3, "not 2")])
def test_another_lam_is_given_and_a_factor_of_two_is_named(problem, factor, words):
    cause = cm.check(problem, proximal_gradient(replace(problem, lam=2 * factor))).cause
    assert cause.name == "lam"
    assert words in str(cause)
    assert cause.problem.lam == pytest.approx(2 * factor, rel=1e-5)


def test_a_factor_of_the_number_of_observations_is_named(problem):
    count = len(problem.data)
    cause = cm.check(replace(problem, lam=2 / count), proximal_gradient(problem)).cause
    assert f"lam = 2, which is {count} times the given one, the number of observations" in str(
        cause
    )


@pytest.mark.parametrize(
    "changes",
    [{"loss": cm.Absolute(), "lam": 1.5}, {"norm": cm.MaxNorm(), "lam": 30}],
    ids=["absolute", "max"],
)
def test_a_doubled_lam_is_named_for_other_losses_and_norms(problem, changes):
    asked = replace(problem, **changes)
    wrong = cm.solve(replace(asked, lam=2 * asked.lam)).to_dense()
    assert "twice" in str(cm.check(asked, wrong).cause)


def test_a_budget_for_the_loss_without_its_half_is_named(problem):
    asked = cm.MinNorm(problem.data, problem.norm, 40)
    cause = cm.check(asked, cm.solve(replace(asked, budget=20)).to_dense()).cause
    assert (cause.name, cause.problem.budget) == ("budget", 20)


def test_the_weighted_norm_for_the_plain_one_and_the_reverse_are_named(problem, optimum):
    weighted = replace(problem, norm=cm.WeightedTraceNorm.empirical(problem.data), lam=40)
    assert "alpha = 0.5, at lam = 40" in str(cm.check(problem, proximal_gradient(weighted)).cause)
    assert "plain trace norm, at lam = 2" in str(cm.check(weighted, optimum).cause)


def test_a_capped_rank_is_named_whether_fitted_or_truncated(problem, optimum):
    u, s, vt = np.linalg.svd(optimum)
    for wrong in proximal_gradient(problem, rank=2), (u[:, :3] * s[:3], vt[:3].T):
        assert cm.check(problem, wrong).cause.name == "rank"


def test_pasted_cells_are_named_in_float32_too(problem, optimum):
    pasted = optimum.astype(np.float32)
    pasted[problem.data.rows, problem.data.cols] = problem.data.values
    assert cm.check(problem, pasted).cause.name == "pasted"


def test_a_transpose_is_named(problem, optimum):
    assert cm.check(problem, optimum.T).cause.name == "transposed"


@pytest.mark.parametrize("iterations", [2, 6, 20])
def test_stopping_early_cannot_be_proven_and_is_not_named(problem, iterations):
    assert cm.check(problem, proximal_gradient(problem, iterations)).cause is None


def test_junk_in_an_empty_row_is_not_blamed_on_weights_that_ignore_the_row():
    table = np.vstack([np.diag([5.0, 4, 3]), np.full(3, np.nan)])
    problem = cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 1)
    cause = cm.check(problem, np.vstack([np.diag([4, 3, 2]), [1, 2, 3]])).cause
    assert (cause.name, str(cause)[-5:]) == ("empty", "row 3")


def test_an_exact_fit_is_not_called_pasted(problem):
    assert cm.check(problem, douglas_rachford(problem)).cause is None


def test_no_cause_is_named_without_evidence(problem, optimum):
    noise = np.random.default_rng(1).normal(size=optimum.shape)
    for wrong in noise, optimum + 0.01 * noise, 1.1 * optimum, -optimum:
        found = cm.check(problem, wrong)
        assert found.verdict == "suboptimal"
        assert found.cause is None
        assert "  cause " not in str(found)


def test_a_verdict_does_not_wait_for_a_diagnosis(problem, optimum, monkeypatch):
    monkeypatch.setattr(report, "proven_cause", lambda _: pytest.fail("diagnosed unasked"))
    assert repr(cm.check(problem, optimum.T)).startswith("Report(suboptimal, excess=")
