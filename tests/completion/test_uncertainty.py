"""Errors and intervals speak of the holes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.files import load_readout
from tests.completion.samples import low_rank, mixed_frame, rms

nan = np.nan


@pytest.fixture(scope="module")
def noisy_columns():
    """Six columns whose noise and units differ, their holes, and the completion."""
    rng = np.random.default_rng(1)
    noise = [0.05, 0.05, 0.1, 0.3, 1, 3] * rng.normal(size=(1500, 6))
    truth = (rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 6)) + noise) * [1, 100, 1, 1, 0.01, 1]
    holes = rng.random(truth.shape) < 0.15
    holes[holes.all(axis=1)] = False
    return truth, holes, cm.complete(np.where(holes, nan, truth))


@pytest.fixture(scope="module")
def sparse_rows():
    """Forty full rows above many that have a few values each."""
    noisy = low_rank(shape=(200, 80), rank=4, noise=0.2, share=1)[1]
    chance = np.where(np.arange(200) < 40, 0.7, 0.04)[:, None]
    holes = (np.random.default_rng(1).random(noisy.shape) > chance) & (np.arange(80) > 0)
    return noisy, holes, cm.complete(np.where(holes, nan, noisy), folds=3)


def test_each_columns_error_is_in_its_own_unit(noisy_columns):
    truth, holes, found = noisy_columns
    misses = np.where(holes, found.to_dense() - truth, nan)
    assert_allclose(found.errors, np.sqrt(np.nanmean(misses**2, axis=0)), rtol=0.25)
    assert found.validation.metric == "RMSE in standard deviations"
    assert found.error == pytest.approx(rms((misses / truth.std(axis=0))[holes]), rel=0.1)


def test_intervals_cover_their_share_of_the_holes_and_about_that_of_each_column(noisy_columns):
    truth, holes, found = noisy_columns
    rows, cols = np.nonzero(holes)
    for level in 0.5, 0.9:
        low, high = found.interval(rows, cols, level)
        inside = (low <= truth[holes]) & (truth[holes] <= high)
        assert inside.mean() == pytest.approx(
            level, abs=3 * np.sqrt(level * (1 - level) / len(rows))
        )
    assert_allclose(np.bincount(cols, inside) / np.bincount(cols), 0.9, atol=0.06)


def test_the_error_weighs_rows_as_the_holes_do(sparse_rows):
    truth, holes, found = sparse_rows
    actual = rms((found.to_dense() - truth)[holes])
    assert found.validation.error < 0.8 * actual
    assert found.error == pytest.approx(actual, rel=0.15)


def test_intervals_are_wider_in_sparse_rows_and_cover_both_kinds(sparse_rows):
    truth, holes, found = sparse_rows
    low, high = found.interval(*np.indices(truth.shape))
    assert (high - low)[40:].mean() > 2 * (high - low)[:40].mean()
    inside = (low <= truth) & (truth <= high)
    for rows in np.s_[:40], np.s_[40:]:
        assert 0.85 < inside[rows][holes[rows]].mean() < 0.97


def test_an_interval_is_infinite_where_the_error_is_unknown(noisy_columns):
    i, j = np.indices((60, 60))
    band = np.where(abs(i - j) <= 2, low_rank(shape=(60, 60), share=1)[1], nan)
    far = cm.complete(band, "trace", lam=2, center="mean", scale=False)
    assert np.isnan(far.errors).all()
    found = noisy_columns[2]
    for ends in far.interval(0, 30), found.interval(1500, 0), found.interval(0, 0, 0.99999):
        assert ends == (-np.inf, np.inf)


def test_intervals_go_by_label_and_a_category_has_none():
    frame = mixed_frame(80)[1].set_axis(pd.RangeIndex(100, 180))
    found = cm.complete(frame, lam=40, folds=2)
    low, high = found.interval_at([100, 101], "income", 0.8)
    assert_array_equal([low, high], found.interval([0, 1], 1, 0.8))
    assert (low < found.at([100, 101], "income")).all()
    assert (found.at([100, 101], "income") < high).all()
    assert np.isnan(found.interval_at(100, "town")).all()


@pytest.mark.parametrize("level", [0, 1, 90, nan])
def test_a_level_that_is_no_share_is_refused(noisy_columns, level):
    with pytest.raises(ValueError, match="between 0 and 1"):
        noisy_columns[2].interval(0, 0, level)


@pytest.mark.parametrize("known", [1, 2, 3])
def test_the_error_of_a_column_is_unknown_if_too_few_values_show_its_unit(known, tmp_path):
    rng = np.random.default_rng(0)
    table = (rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 4))) * [1, 10, 1, 5000]
    table[known:, 3] = table[5:15, 0] = nan
    found = cm.complete(table, folds=2)
    assert np.isnan(found.errors[3])
    assert 0.05 < found.errors[0] < 0.3
    assert found.interval(50, 3) == (-np.inf, np.inf)
    assert np.isfinite(found.interval(5, 0)).all()
    cm.save(found.solution, tmp_path / "fit.npz", found.readout)
    assert load_readout(tmp_path / "fit.npz").interval(found.solution, 50, 3)[1] == np.inf


def test_one_lucky_hit_does_not_make_the_error_tiny():
    found = cm.complete([[1, 2], [3, nan]])
    assert found.error > found.validation.error / 3


@pytest.mark.parametrize("mirrored", [0, 0.5])
def test_tied_cells_share_an_interval_which_spans_only_what_ties_differ_by(mirrored):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 100, (30, 2))
    distances = np.hypot(*(points[:, None] - points).T)
    table = np.where(np.tri(30) > 0, distances, nan)
    table[20, 3], table[0, 1] = nan, distances[0, 1] + mirrored
    found = cm.complete(table, structure="symmetric", folds=2)
    assert found.interval(3, 20) == pytest.approx(found.interval(20, 3))
    assert np.ptp(found.interval(3, 20)) > 2
    expected = distances[0, 29] - mirrored, distances[0, 29] + mirrored
    assert found.interval(0, 29) == pytest.approx(expected)
    assert found.error == pytest.approx(found.validation.error)
