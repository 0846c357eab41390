import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.completion.centering import CENTERS
from tests.completion.samples import low_rank, noisy_data


def additive(row_spread, col_spread, noise, shape=(300, 200), share=0.1):
    rng = np.random.default_rng(0)
    truth = 3 + row_spread * rng.normal(size=(shape[0], 1)) + col_spread * rng.normal(size=shape[1])
    table = np.where(rng.random(shape) < share, truth + noise * rng.normal(size=shape), np.nan)
    return truth, cm.Observations.from_dense(table)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("center", CENTERS)
def test_restore_undoes_apply(center, scale):
    table = low_rank()[1] * np.geomspace(1e-3, 1e3, 16) + 5
    table[:, 3], table[:, 4], table[5] = 0.1, np.nan, np.nan
    data = cm.Observations.from_dense(table)
    centering = cm.Centering.fit(data, center, scale)
    back = centering.restore(data.rows, data.cols, centering.apply(data).values)
    assert_allclose(back, data.values, rtol=1e-10)


def test_mean_with_scale_standardises_each_column():
    table = low_rank()[1] * np.arange(1, 17) + np.arange(16)
    data = cm.Observations.from_dense(table)
    expected = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)
    found = cm.Centering.fit(data, "mean", scale=True).apply(data)
    assert_allclose(found.values, expected[data.rows, data.cols], atol=1e-12)


def test_a_weight_of_two_counts_as_a_repeat_in_means_and_scales():
    weighted = cm.Observations([0, 1, 2], [0, 0, 0], [1.0, 4.0, 99.0], weights=[2, 1, 0])
    centering = cm.Centering.fit(weighted, "mean", scale=True)
    assert centering.col_offsets == pytest.approx([2.0])
    assert centering.col_scales == pytest.approx([np.std([1, 1, 4])])


def test_offsets_recover_an_additive_table():
    truth, data = additive(1, 2, noise=0, shape=(30, 20), share=0.5)
    found = cm.Centering.fit(data).restore(np.arange(30)[:, None], np.arange(20), 0)
    assert_allclose(found, truth, atol=1e-5)


@pytest.mark.parametrize("row_spread", [0.3, 1.0])
def test_the_ridge_is_the_variance_of_the_noise_over_that_of_the_offsets(row_spread):
    ridge = cm.Centering.fit(additive(row_spread, 0.5, noise=1)[1]).row_ridge
    assert ridge == pytest.approx(1 / row_spread**2, rel=0.25)


def test_offsets_do_not_depend_on_the_unit_of_values_or_weights():
    data = noisy_data()
    other = cm.Observations(data.rows, data.cols, 1e6 * data.values, weights=1e-3 * data.weights)
    expected = 1e6 * cm.Centering.fit(data).row_offsets
    assert_allclose(cm.Centering.fit(other).row_offsets, expected, rtol=1e-6)


def test_a_constant_column_is_restored_exactly_whatever_the_solver_says():
    data = cm.Observations.from_dense([[0.1, 1], [0.1, 5], [0.1, 2], [np.nan, 9]])
    assert cm.Centering.fit(data, "offsets", scale=True).restore(3, 0, 123.0) == 0.1


def test_an_index_past_the_end_has_no_offset_of_its_own():
    data = noisy_data()
    centering = cm.Centering.fit(data)
    assert_array_equal(centering.restore(99, np.arange(16), 0), centering.col_offsets)
    assert centering.restore(99, 99, 0) == pytest.approx(data.values.mean())


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(ValueError, match="center must be one of none, mean, offsets"):
        cm.Centering.fit(noisy_data(), "median")
    with pytest.raises(ValueError, match=r"for shape \(24, 16\)"):
        cm.Centering.fit(noisy_data()).apply(noisy_data(shape=(3, 3)))
    with pytest.raises(ValueError, match="indices start at 0"):
        cm.Centering.fit(noisy_data()).restore(-1, 0, 0)


@pytest.mark.parametrize("function", [cm.Centering.fit, cm.cross_validate])
def test_a_bare_array_is_refused_with_the_way_to_observations(function):
    with pytest.raises(ValueError, match=r"Observations\.from_dense"):
        function(np.ones((3, 3)))
