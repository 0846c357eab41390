"""The columns' covariance recovers their relations, and its problem has a known optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from convexmc.completion.covariance import Covariance
from tests.completion.samples import low_rank, noisy_data, rms

nan = np.nan


@pytest.mark.parametrize("weighted", [False, True])
def test_the_expected_signal_is_the_optimum_that_the_sdp_finds(weighted):
    data = noisy_data(shape=(14, 4))
    weights = np.random.default_rng(0).uniform(1, 9, len(data)) ** weighted
    data = cm.Observations(data.rows, data.cols, data.values, data.shape, weights)
    covariance = Covariance(data)
    features, optimum = covariance.solved(lam := covariance.lams[2])
    centred = data.with_values(data.values - covariance.mean[data.cols])
    problem = cm.Penalized(centred, cm.TraceNorm(), lam, features=cm.Features(cols=features))
    exact = cm.solve(problem, solver="sdp", tol=1e-8)
    assert optimum.any()
    assert_allclose(exact.predict(*np.indices(data.shape)), optimum @ features.T, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_expected_signal_is_optimal_when_the_rows_span_only_a_subspace(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(4, 7))
    table[rng.random(table.shape) < 0.2] = nan
    data = cm.Observations.from_dense(table)
    covariance = Covariance(data)
    features, optimum = covariance.solved(lam := covariance.lams[3])
    centred = data.with_values(data.values - covariance.mean[data.cols])
    problem = cm.Penalized(centred, cm.TraceNorm(), lam, features=cm.Features(cols=features))
    assert cm.check(problem, optimum, effects={}).verdict == "optimal"


def test_a_planted_covariance_is_learned_from_rows_with_holes():
    rng, planted = np.random.default_rng(0), np.array([[1, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]])
    table = rng.multivariate_normal([0, 1, 0], planted, 20_000)
    table[table[:, 0] > 0, 1] = nan  # so the known values of column 1 are too low
    covariance = Covariance(cm.Observations.from_dense(table))
    covariance.solved(covariance.lams[-1])
    assert_allclose(covariance.mean, [0, 1, 0], atol=0.04)
    assert_allclose(covariance.signal, planted, atol=0.04)


@pytest.mark.parametrize("combine", [np.sum, np.prod, lambda parts, axis: 32 + 1.8 * parts[:, 0]])
def test_a_total_a_product_and_a_change_of_unit_are_recovered(combine):
    parts = np.random.default_rng(0).uniform(1, 9, (60, 3))
    truth = np.c_[parts, combine(parts, axis=1)]
    table = truth.copy()
    table[:5, 3] = table[5:10, 0] = nan
    completer = cm.MatrixCompleter(folds=2).fit(table[2:])
    assert completer.completion_.solution.certified
    assert_allclose(completer.completion_.to_dense(), truth[2:], rtol=1e-3)
    assert_allclose(completer.transform(table), truth, rtol=1e-3)


def test_ties_in_running_totals_give_no_wild_fill():
    rng = np.random.default_rng(5)
    steps = (rng.random((30, 10)) < 0.1) * rng.integers(1, 50, (30, 10))
    totals = rng.integers(10, 500, (30, 1)) + steps.cumsum(axis=1)
    table = np.where(rng.random(totals.shape) < 0.1, nan, totals)
    assert abs(cm.complete(table, folds=2).to_dense() - totals).max() < 50  # one step


def test_logarithms_do_not_blow_up_a_column_that_is_known_only_near_zero():
    rng = np.random.default_rng(0)
    short = np.geomspace(8, 0.03, 60) * np.exp(0.15 * rng.normal(size=60))
    long = np.linspace(8, 2, 60) + 0.3 * rng.normal(size=60)
    shares = np.array([0.01, 0.03, 0.06, 0.12, 0.5, 0.9])
    rates = (np.outer(short, 1 - shares) + np.outer(long, shares)).round(2)
    table = rates.copy()
    table[:40, 2] = nan
    assert rms((cm.complete(table, folds=2).to_dense() - rates)[:40, 2]) < 0.3


def test_the_covariance_of_too_many_columns_is_refused():
    with pytest.raises(ValueError, match="at most 64 columns"):
        cm.complete(low_rank(shape=(5, 65))[1], features="covariance")


def test_columns_of_one_value_each_are_filled_with_it():
    found = cm.complete([[3, nan], [nan, 7]], features="covariance")
    assert_allclose(found.to_dense(), [[3, 7], [3, 7]])
