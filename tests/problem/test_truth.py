from dataclasses import dataclass, replace

import numpy as np
import pytest

import convexmc as cm
from benchmarks.entries import recovery
from tests.problems import skewed_problem

TRACE, NAN = cm.TraceNorm(), np.nan
T = cm.Observations.from_dense([[5, 3, NAN, 1], [4, NAN, 1, 1], [1, 1, NAN, 5], [NAN, 1, 5, 4]])


def diagonal(*values):
    return cm.Observations.from_dense(np.diag(values))


@pytest.mark.parametrize(
    ("problem", "optimum", "ranks"),
    [
        (cm.Penalized(diagonal(5, 4, 3), TRACE, 1.0), np.diag([4, 3, 2]), (3, 3)),
        (cm.Penalized(diagonal(5, 4, 3), TRACE, 3.0), np.diag([2, 1, 0]), (2, 3)),
        (cm.Penalized(diagonal(5, 4, 3), TRACE, 5.0), np.zeros((3, 3)), (0, 1)),
        (cm.Penalized(diagonal(5, 4, 3), TRACE, 6.0), np.zeros((3, 3)), (0, 0)),
        (cm.Penalized(diagonal(2, 2, 2), TRACE, 1.0), np.eye(3), (3, 3)),
        (cm.Penalized(diagonal(0, 0), TRACE, 1.0), np.zeros((2, 2)), (0, 0)),
        (cm.Penalized(diagonal(3 * 2.0**200, 0), TRACE, 2.0**200), np.diag([2.0**201, 0]), (1, 1)),
        (cm.Penalized(diagonal(3 / 2**200, 0), TRACE, 2.0**-200), np.diag([2.0**-199, 0]), (1, 1)),
        (cm.NormBall(diagonal(3, 0.5), TRACE, 1.0), np.diag([1, 0]), (1, 1)),
        (cm.NormBall(diagonal(3, 1), TRACE, 0.0), np.zeros((2, 2)), (0, 0)),
        (cm.MinNorm(diagonal(3, 1), TRACE, 6.0), np.zeros((2, 2)), (0, 0)),
        (
            cm.MinNorm(cm.Observations.from_dense([[1, 2], [2, NAN]]), TRACE),
            [[1, 2], [2, 1]],
            (2, 2),
        ),
        (cm.MinNorm(cm.Observations([0, 0], [0, 0], [2, 2], (1, 2)), TRACE), [[2, 0]], (1, 1)),
    ],
)
def test_known_optima_are_proven_unique_with_their_rank(problem, optimum, ranks):
    truth = cm.ground_truth(problem)
    assert (truth.unique, truth.optimal_rank, truth.certified) == (True, ranks, True)
    assert np.linalg.norm(truth.to_dense() - optimum) <= truth.distance
    assert truth.distance <= 1e-10 * np.abs(problem.data.values).max()
    assert bool(truth.reason) == (ranks[0] < ranks[1])


@pytest.mark.parametrize("form", ["penalized", "ball", "budget"])
@pytest.mark.parametrize(
    ("norm", "loss"), [("weighted", "logistic"), ("trace", "absolute"), ("max", "huber")]
)
def test_the_proven_optimum_is_the_one_that_the_sdp_finds(norm, loss, form):
    problem = skewed_problem(norm, loss, form, shape=(6, 5), count=90)
    truth = cm.ground_truth(problem)
    assert (truth.unique, truth.reason) == (True, "")
    assert truth.distance < 1e-7
    assert truth.to_dense() == pytest.approx(cm.solve(problem, "sdp", 1e-8).to_dense(), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "objective"),
    [
        ({"effects": cm.Effects()}, 5.653820),
        ({"effects": cm.Effects(ridge=1)}, 6.323726),
        ({"bounds": (1.5, 4)}, 16.782430),
        ({"loss": cm.Poisson()}, 5.391190),
        ({"features": cm.Features(rows=[[1, 0], [1, 1], [0, 2], [1, 2]])}, 11.793058),
        ({"lam": 4.0, "norm": cm.LocalMaxNorm([0.25] * 4, [0.25] * 4)}, 15.895446),
    ],
)
def test_the_general_problem_is_proven_too(options, objective):
    truth = cm.ground_truth(cm.Penalized(T, **{"norm": TRACE, "lam": 1.0} | options))
    assert truth.objective == pytest.approx(objective, abs=1e-6)
    assert truth.unique
    assert truth.distance < 1e-9


def test_a_covariate_that_the_effects_already_give_changes_nothing():
    plain = cm.Penalized(T, TRACE, 1.0, effects=cm.Effects())
    by_row = np.array([0.1, 0.7, 0.2, 1.3])[T.rows, None]
    a, b = (
        cm.ground_truth(p) for p in (plain, replace(plain, effects=cm.Effects(covariates=by_row)))
    )
    assert b.unique
    assert np.linalg.norm(a.left @ a.right.T - b.left @ b.right.T) <= a.distance + b.distance < 1e-7


def test_a_problem_with_no_optimum_is_not_called_unique():
    labels = cm.Observations.from_dense([[1, 1, 1], [1, -1, NAN], [-1, 1, -1]])
    effects = cm.Effects(mean=False, cols=False)  # that of the first row grows without end
    assert not cm.ground_truth(
        cm.Penalized(labels, TRACE, 0.3, cm.Logistic(), effects=effects)
    ).unique


@pytest.mark.parametrize(("seen", "outliers"), [(0.6, 0.0), (1.0, 0.05)])
def test_recovery_is_proven_though_its_dual_is_not_unique(seen, outliers):
    truth, random = cm.ground_truth(recovery(0, 30, 2, seen, outliers)), np.random.default_rng(0)
    planted = random.normal(size=(30, 2)) @ random.normal(size=(2, 30))
    assert truth.distance < 1e-10 * np.linalg.norm(planted)
    assert truth.to_dense() == pytest.approx(planted, abs=1e-11)
    assert truth.optimal_rank[0] == 2


def test_a_loss_of_ones_own_is_solved_but_not_proven():
    @dataclass(frozen=True)
    class Mine(cm.Squared):
        pass

    truth = cm.ground_truth(cm.Penalized(T, TRACE, 1.0, Mine()))
    assert (truth.certified, truth.distance, truth.optimal_rank) == (True, np.inf, (0, 4))
    assert "mine loss has no proven second derivative" in truth.reason


def test_a_large_problem_is_refused_before_any_work():
    with pytest.raises(cm.TooLargeError, match="up to 1,000 rows plus columns"):
        cm.ground_truth(cm.Penalized(cm.Observations([0], [0], [1], (900, 101)), TRACE, 1.0))


def test_a_rank_that_is_too_large_is_given_as_the_reason(monkeypatch):
    monkeypatch.setattr("convexmc.proof.entries.verified.MAX_NUMBERS", 10)
    truth = cm.ground_truth(cm.Penalized(T, TRACE, 1.0))
    assert (truth.certified, truth.distance) == (True, np.inf)
    assert truth.reason.startswith("too large")
