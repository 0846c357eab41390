"""Proofs are of the problem as given: no tolerance replaces it by a nearby one."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import convexmc as cm

TRACE, INF = cm.TraceNorm(), np.inf
ROWS, COLS = np.divmod(np.arange(48), 6)
RANDOM = np.random.default_rng(0)
DATA = cm.Observations(ROWS, COLS, RANDOM.normal(size=48))
A, B = RANDOM.normal(size=(2, 48))
INDICATORS = np.eye(5)[RANDOM.permutation(48) % 5]


def with_covariates(*columns, **effects):
    covariates = np.column_stack(columns)
    return cm.Penalized(DATA, TRACE, 1, effects=cm.Effects(covariates=covariates, **effects))


@pytest.mark.parametrize(
    ("columns", "redundant"),
    [
        ([A, B], A),
        ([A, B], -B / 8),
        ([A], RANDOM.normal(size=8)[ROWS]),
        ([A], np.full(48, 0.1)),
        ([A, A.round() + 3], 7 * A.round() - ROWS),
        ([A, INDICATORS[:, 1:]], INDICATORS[:, 0]),
        ([A, INDICATORS], INDICATORS @ RANDOM.normal(size=5)),
    ],
    ids=["copy", "multiple", "of the row", "constant", "integers", "indicator", "of the group"],
)
def test_a_covariate_that_is_exactly_a_combination_changes_nothing(columns, redundant):
    fewer, more = (cm.ground_truth(with_covariates(*columns, *own)) for own in ([], [redundant]))
    assert more.objective == pytest.approx(fewer.objective, rel=1e-9)
    assert more.distance < 1e-8


@pytest.mark.parametrize(
    "columns",
    [
        [A, 1.8 * A + 32],
        [A, B, 0.3 * A + 0.7 * B],
        [RANDOM.normal(size=8)[ROWS] + RANDOM.normal(size=6)[COLS]],
        [A, np.where(np.arange(48) == 47, np.nextafter(A, 9), A)],
        [np.append(1e20, A[1:]), np.append(1e20, B[1:])],
    ],
    ids=["units", "mixture", "row plus column", "last digit", "shared fill value"],
)
def test_a_covariate_that_only_rounding_parts_from_a_combination_is_refused(columns):
    with pytest.raises(ValueError, match=r"covariate \d is within .* drop it"):
        with_covariates(*columns)


def test_more_covariates_than_observations_fit_them_all():
    data = cm.Observations([0, 0, 1], [0, 1, 0], [1.0, 2.0, 4.0])
    effects = cm.Effects(False, False, False, np.random.default_rng(1).normal(size=(3, 5)))
    assert cm.solve(cm.Penalized(data, TRACE, 1, effects=effects)).objective < 1e-20


def test_a_stored_solution_with_inseparable_covariates_opens_without_its_false_bound():
    """Its coefficients (1, −1) with X = 0 have the objective 1/32, and it claimed about 7."""
    stored = cm.load(Path(__file__).parents[1] / "files" / "format-2-collinear.npz")
    assert stored.problem.effects.covariates.shape == (6, 2)
    assert stored.lower_bound <= 1 / 32
    with pytest.raises(ValueError, match="covariate"):
        cm.solve(stored.problem)


@pytest.mark.parametrize(("y", "low", "high", "lam"), [(2, 3, 0, 1), (1, 6, 1, 2)])
def test_an_effect_that_only_the_bounds_tell_from_another_is_not_held_fixed(y, low, high, lam):
    """The effects give any additive matrix, so X is the contrast that the bounds force."""
    bounds = [[-INF, low], [low, -INF]], [[INF, INF], [INF, high]]
    effects = cm.Effects(ridge=([0, 1.0], [0, 1.0]))
    data = cm.Observations([0], [0], [y], (2, 2))
    truth = cm.ground_truth(cm.Penalized(data, TRACE, lam, effects=effects, bounds=bounds))
    optimum = (y + lam / 2 - 2 * low + high) / 4 * np.array([[1, -1], [-1, 1]])
    assert np.linalg.norm(truth.left @ truth.right.T - optimum) <= truth.distance < 1e-8


def test_a_cap_that_the_sum_need_not_use_leaves_its_row_free():
    """With weights (1 − t, t), any second entry as large as the first costs nothing more."""
    data = cm.Observations([0], [0], [5.0], (2, 1))
    problem = cm.Penalized(data, cm.LocalMaxNorm([1, 1e-16], [1]), 1)
    assert cm.ground_truth(problem).distance >= 4


def test_caps_that_exceed_one_by_rounding_are_an_allowance_in_the_distance():
    """One row is lighter by the excess, and the optimum puts that on the row that is 0."""
    caps = [0.5, 0.5 + 2.0**-47]
    problem = cm.Penalized(cm.Observations([0], [0], [5.0], (2, 1)), cm.LocalMaxNorm(caps, [1]), 1)
    truth = cm.ground_truth(problem)
    assert truth.unique
    assert abs(truth.to_dense()[0, 0] - (5 - 0.5**0.5)) <= truth.distance < 1e-10


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute(), cm.Huber(0.3), cm.Quantile(0.1)])
def test_zero_is_optimal_only_if_its_loss_is_exactly_within_the_budget(loss):
    y, delta, tau = Fraction(0.7), Fraction(0.3), Fraction(0.1)
    at_zero = {
        "squared": y * y / 2,
        "absolute": y,
        "huber": delta * (y - delta / 2),
        "quantile": tau * y,
    }[loss.name]
    data, nearest = cm.Observations([0], [0], [0.7]), float(at_zero)
    for budget in np.nextafter(nearest, 0), nearest, np.nextafter(nearest, 1):
        solution = cm.solve(cm.MinNorm(data, TRACE, budget, loss))
        assert (solution.objective == 0) == (at_zero <= budget)


def test_a_budget_that_no_matrix_meets_by_a_rounding_gets_no_upper_bound():
    twice = cm.Observations([0, 0], [0, 0], [1.0, 3.0])
    candidate = cm.Candidate(np.full((1, 1), 2.0), np.ones((1, 1)), np.zeros(2))
    assert cm.certify(cm.MinNorm(twice, TRACE, 1.0), candidate).upper < 2.001
    assert cm.certify(cm.MinNorm(twice, TRACE, 1 - 2.0**-52), candidate).upper == INF


def test_a_budget_that_only_a_far_entry_meets_does_not_prove_zero():
    data = cm.Observations([0, 0], [0, 0], [2.0, -2.0], weights=[1 + 2.0**-50, 1])
    zero = cm.Candidate(np.zeros((1, 0)), np.zeros((1, 0)), np.zeros(2))
    assert cm.certify(cm.MinNorm(data, TRACE, 4.0, cm.Absolute()), zero).upper >= 2


@pytest.mark.parametrize(
    ("counts", "bounds"),
    [([1e6, np.nextafter(1e6, 0)], None), ([2.0, 2.0], (None, np.log(2)))],
    ids=["two counts with one rounded logarithm", "a bound at the logarithm, rounded down"],
)
def test_an_exact_fit_that_only_a_rounded_logarithm_allows_gets_no_upper_bound(counts, bounds):
    data = cm.Observations([0, 0], [0, 0], counts)
    problem = cm.MinNorm(data, TRACE, 0, cm.Poisson(), bounds=bounds)
    candidate = cm.Candidate(np.log([counts[:1]]), np.ones((1, 1)), np.zeros(2))
    assert cm.certify(problem, candidate).upper == INF
