import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.linalg import hankel

import convexmc as cm
from benchmarks.entries import one_bit, ordinal, planted, random_problem, recovery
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


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_a_large_problem_is_proven_without_forming_its_matrix(noise):
    problem = planted(0, 3100, 1, 0.008, noise)
    tracemalloc.start()
    truth, peak = cm.ground_truth(problem), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3100**2  # the bytes of X
    assert (truth.distance < 1e-5, truth.bound, truth.optimal_rank[0]) == (True, "probabilistic", 1)
    left, right = np.random.default_rng(0).normal(size=(2, 3100, 1))
    assert truth.unique if noise else truth.distance_from(left, right).upper < 1e-5


@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_a_fully_seen_matrix_has_one_optimum_in_the_max_norm(form):
    """The max norm of one row is its largest entry, so each form clips the row at 2."""
    parameter = {cm.Penalized: 3.0, cm.NormBall: 2.0, cm.MinNorm: 2.5}[form]
    data = cm.Observations.from_dense([[4, -3, 1, 0.5], [0, 0, 0, 0]])
    truth = cm.ground_truth(form(data, cm.MaxNorm(), parameter))
    assert truth.unique
    assert np.linalg.norm(truth.to_dense() - [[2, -2, 1, 0.5], [0] * 4]) <= truth.distance < 1e-5


def test_the_predictions_are_proven_where_x_is_not():
    data = cm.Observations.from_dense([[4, -3, 1, NAN]])
    truth = cm.ground_truth(cm.Penalized(data, cm.MaxNorm(), 3.0))
    assert (truth.distance, truth.unique) == (np.inf, None)
    assert np.linalg.norm(truth.to_dense()[0, :3] - [2, -2, 1]) <= truth.fit_distance < 1e-5
    assert "proven for the observations" in repr(truth)


def test_predictions_in_the_linear_part_of_a_loss_are_proven_on_the_block_that_has_weight():
    """The first entry pulls with the slope 1 and the second with 3 − t, which add up to lam."""
    data = cm.Observations.from_dense([[9, 3, 1, NAN]])
    truth = cm.ground_truth(cm.Penalized(data, cm.MaxNorm(), 1.5, cm.Huber()))
    assert np.linalg.norm(truth.to_dense()[0, :3] - [2.5, 2.5, 1]) <= truth.fit_distance < 1e-4


def test_a_loss_with_no_curvature_proves_no_prediction():
    data = cm.Observations.from_dense([[9, 1, NAN]])  # the first can be anything from 1 to 8
    assert cm.ground_truth(cm.Penalized(data, cm.MaxNorm(), 1.0, cm.Huber())).fit_distance >= 3.5


def test_a_budget_that_bounds_leave_unspent_does_not_make_a_fully_seen_matrix_unique():
    data, bounds = cm.Observations.from_dense([[1, 0]]), ([[1, -np.inf]], None)
    truth = cm.ground_truth(cm.MinNorm(data, cm.MaxNorm(), 1e-3, bounds=bounds))
    assert not truth.unique
    assert min(truth.distance, truth.fit_distance) >= 2e-3**0.5


@pytest.mark.parametrize(
    ("values", "lam", "unique"),
    [([2, 3], 1.0, False), ([2, 0.5], 1.0, True), ([2, 1], 1.0, None)],
)
def test_two_optima_are_claimed_only_if_both_parts_are_proven_not_to_vanish(values, lam, unique):
    data = cm.Observations([0, 1], [0, 1], values)
    assert cm.ground_truth(cm.Penalized(data, TRACE, lam)).unique is unique


@pytest.mark.parametrize("make", [one_bit, ordinal])
def test_one_bit_and_ordinal_problems_get_a_distance_that_holds_the_sdps_answer(make):
    truth = cm.ground_truth(problem := make(11))
    other = cm.solve(problem, "sdp", 1e-7)
    assert truth.distance < 1e-3
    assert truth.distance_from(other.left, other.right).upper < 2e-2


def test_a_threshold_that_is_free_to_move_leaves_x_proven_but_not_the_fit():
    """X = 0, and each row's threshold can be anywhere from −1 to 1, or beyond 1."""
    data = cm.Observations.from_dense([[1, 2], [1, 1]])
    truth = cm.ground_truth(cm.ordinal(data, TRACE, 9.0))
    assert (truth.distance < 1e-5, truth.fit_distance, truth.unique) == (True, np.inf, None)


def test_many_features_are_not_too_large():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 40, 15))
    data = cm.Observations.from_dense(a @ random.normal(size=(15, 15)) @ b.T)
    truth = cm.ground_truth(cm.Penalized(data, TRACE, 3000.0, features=cm.Features(a, b)))
    assert truth.unique
    assert truth.distance < 1e-7


def recoveries():
    random, nan = np.random.default_rng(0), NAN
    matrix, operator = np.outer(*random.normal(size=(2, 6))), random.normal(size=(30, 36))
    measured = cm.Measurements(operator, operator @ matrix.ravel(), (6, 6))
    yield "sensing", cm.MinNorm(measured, TRACE), matrix
    semidefinite = {"structure": "semidefinite", "slack": 1e-12}
    holed = cm.Observations.from_dense([[1, 2], [2, nan]])
    yield "semidefinite", cm.MinNorm(holed, TRACE, **semidefinite), [[1, 2], [2, 4]]
    x, a = (random.normal(size=(*shape, 2)) @ [1, 1j] for shape in ((4,), (30, 4)))
    intensities = cm.Measurements.rank_one(a.conj(), a, abs(a.conj() @ x) ** 2)
    yield "phases", cm.MinNorm(intensities, TRACE, **semidefinite), np.outer(x, x.conj())
    series = np.tile([1.0, 2, 4], 5)
    seen = np.where(np.isin(range(15), [4, 5, 7, 9]), nan, series)
    holed = cm.Observations.from_dense(hankel(seen[:8], seen[7:]))
    yield "hankel", cm.MinNorm(holed, TRACE, structure="hankel"), hankel(series[:8], series[7:])
    holed = cm.Observations.from_dense([[1, 2j], [-2j, nan]])
    yield "complex", cm.MinNorm(holed, TRACE), [[1, 2j], [-2j, 1]]
    problem = cm.Penalized(diagonal(5, -4, 3), TRACE, 1.0, structure="semidefinite")
    yield "penalised semidefinite", problem, np.diag([4, 0, 2])


@pytest.mark.parametrize(
    ("problem", "optimum"), [pytest.param(*case, id=name) for name, *case in recoveries()]
)
def test_recovery_is_proven_for_measurements_structures_and_complex_values(problem, optimum):
    truth = cm.ground_truth(problem)
    assert truth.distance < 1e-7
    assert truth.distance_from(np.array(optimum), np.eye(len(optimum))).upper < 1e-7
    assert truth.optimal_rank[0] == np.linalg.matrix_rank(optimum)


def test_the_softmax_and_constraints_are_proven_unique():
    classes = cm.Observations.from_dense(np.eye(3)[[0, 1, 2, 1]])
    features = cm.Features(rows=[[1, 0], [1, 1], [0, 2], [1, 2]])
    sums = cm.Constraints(np.kron(np.eye(4), np.ones(4)), 10, 10)
    for problem, objective in (
        (cm.Penalized(classes, TRACE, 0.5, cm.Softmax(), features=features), 3.163333),
        (cm.Penalized(T, TRACE, 1.0, constraints=sums), 16.827584),
    ):
        truth = cm.ground_truth(problem)
        assert truth.objective == pytest.approx(objective, abs=1e-6)
        assert (truth.unique, truth.distance < 1e-9) == (True, True)


def test_progress_is_reported_and_a_time_limit_is_kept():
    steps, problem = [], random_problem(0, ("squared",), ("trace",), 30)
    assert cm.ground_truth(problem, progress=steps.append, time_limit=1e3).unique
    assert steps[-1].gap <= 1e-9
    with pytest.raises(cm.NotCertifiedError, match="time limit"):
        cm.ground_truth(problem, time_limit=0)
    with pytest.raises(ValueError, match="time_limit"):
        cm.ground_truth(problem, time_limit=-1)


def test_a_rank_that_is_too_large_is_given_as_the_reason(monkeypatch):
    monkeypatch.setattr("convexmc.proof.entries.verified.MAX_NUMBERS", 10)
    truth = cm.ground_truth(cm.Penalized(T, TRACE, 1.0))
    assert (truth.certified, truth.distance) == (True, np.inf)
    assert truth.reason.startswith("too large")
