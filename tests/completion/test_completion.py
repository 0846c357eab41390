import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.completion import fitting
from tests.completion.samples import low_rank, noisy_data, rms

nan = np.nan


@pytest.fixture(scope="module")
def ratings():
    """Whole stars from 1 to 5, with an empty row and an empty column."""
    table = np.clip(np.round(3 + 1.5 * low_rank()[1]), 1, 5)
    table[2], table[:, 3] = nan, nan
    return table, cm.complete(table, folds=3)


def test_the_last_fit_is_certified_on_all_the_data_and_beats_the_means(ratings):
    table, found = ratings
    assert len(found.solution.problem.data) == np.isfinite(table).sum()
    assert found.solution.gap <= 1e-4
    assert found.error < 0.8 * min(found.baselines.values())


def test_observed_cells_are_untouched_and_ratings_stay_on_their_scale(ratings):
    table, found = ratings
    filled, known = found.to_dense(), np.isfinite(table)
    assert_array_equal(filled[known], table[known])
    everywhere = found.predict(np.arange(24)[:, None], np.arange(16))
    assert (everywhere.min(), everywhere.max()) == (1, 5)


def test_empty_and_new_lines_fall_back_to_the_offsets(ratings):
    table, found = ratings
    rows, cols = [2, 99, 0, 0, 99], [0, 0, 3, 99, 99]
    assert_allclose(found.predict(rows, cols), cm.Centering.fit(found.data).restore(rows, cols, 0))
    assert found.predict(99, 99) == pytest.approx(np.nanmean(table))
    assert found.seen([*rows, 0], [*cols, 0]).tolist() == [False] * 5 + [True]


def test_a_noiseless_table_is_recovered_even_beyond_the_observed_range():
    truth = np.outer(np.linspace(1, 2, 12), np.linspace(1, 2, 10))
    table = np.where(np.random.default_rng(0).random(truth.shape) < 0.85, truth, nan)
    table[-1, -1] = nan
    assert_allclose(cm.complete(table, folds=3).to_dense(), truth, rtol=1e-2)


def test_a_tiny_table_of_rank_one_is_completed_exactly():
    found = cm.complete([[1, 2, 3], [2, 4, 6], [3, nan, 9]])
    assert found.predict(2, 1) == pytest.approx(6, abs=1e-3)


@pytest.mark.parametrize(("noise", "level"), [(0, 0), (0.02, 0), (0.3, 1e6)])
def test_a_table_of_rank_one_is_recovered_to_within_its_noise(noise, level):
    truth, table = low_rank(rank=1, noise=noise)
    assert rms(cm.complete(table + level, folds=2).to_dense() - level - truth) < noise + 1e-3


def test_pure_noise_is_not_mistaken_for_structure_even_if_every_cell_is_repeated():
    rng = np.random.default_rng(0)
    holes = rng.random((25, 25)) >= 0.6
    once = cm.Observations.from_dense(np.where(holes, nan, 1))
    data = once.with_values(rng.normal(size=len(once))).subset(np.tile(np.arange(len(once)), 2))
    found = cm.complete(data, folds=3)
    assert found.error > 0.95 * data.values.std()
    assert rms(found.predict(*np.nonzero(holes))) < 0.3


def test_changing_the_units_of_mixed_columns_changes_only_the_units_of_the_answer():
    truth, table = low_rank()
    units = np.geomspace(1e-4, 1e4, 16)
    one, other = (
        (cm.complete(table * u + 7 * u, center="mean", folds=3).to_dense() - 7 * u) / u
        for u in (units, units[::-1])
    )
    assert_allclose(one, other, atol=1e-2)
    assert rms((one - truth)[np.isnan(table)]) < 0.4


def test_an_empty_column_among_mixed_units_stays_empty():
    table = [[1.5, nan, 300], [2.5, nan, 500], [nan, nan, 700], [4.5, nan, 950]]
    assert np.isnan(cm.complete(table, lam=1).to_dense()).sum(axis=0).tolist() == [0, 4, 0]


def test_a_constant_column_is_filled_with_its_constant():
    table = low_rank()[1]
    table[:, 0] = np.where(np.isnan(table[:, 0]), nan, 0.1)
    assert (cm.complete(table, lam=30, folds=2).to_dense()[:, 0] == 0.1).all()


def test_a_panel_with_a_missing_block_is_completed_better_than_by_offsets():
    rng, years = np.random.default_rng(0), np.linspace(0, 1, 15)
    truth = 100 + 20 * rng.normal(size=(20, 1)) - 40 * rng.uniform(0, 2, (20, 1)) * years
    table = truth + rng.normal(size=truth.shape)
    table[:3, 10:] = nan
    found = cm.complete(table, folds=3)
    offsets = cm.Centering.fit(found.data).restore(np.arange(3)[:, None], np.arange(10, 15), 0)
    assert rms((found.to_dense() - truth)[:3, 10:]) < rms(offsets - truth[:3, 10:])


@pytest.mark.parametrize(
    "table",
    [[[2, nan]], [[1, 2], [2, nan]], [[0, 0], [0, nan]]],
    ids=str,
)
def test_a_tiny_table_is_filled_with_numbers_of_its_own_size(table):
    filled = cm.complete(table).to_dense()
    assert np.nanmin(table) <= filled.min() <= filled.max() <= 2 * np.nanmax(table)


@pytest.mark.parametrize("loss", [cm.Hinge(), cm.Logistic()], ids=str)
def test_labels_come_back_as_labels_and_an_empty_row_gets_the_majority(loss):
    truth, table = (np.sign(x) for x in low_rank(shape=(20, 12), rank=1, noise=0))
    table[:, 0], truth[:, 0], table[0] = -1, -1, nan
    found = cm.complete(table, "trace", loss, folds=2)
    assert (found.model.center, found.validation.metric) == ("none", "error rate")
    assert_array_equal(found.to_dense()[1:], truth[1:])
    assert found.predict(0, 0) == -1


@pytest.mark.parametrize("loss", [cm.Absolute(), cm.Huber(0.5)], ids=str)
def test_with_a_robust_loss_outliers_do_not_leak_in_through_the_centring(loss):
    truth, table = low_rank()
    table[np.random.default_rng(1).random(table.shape) < 0.05] += 50
    filled = cm.complete(table, "trace", loss, folds=3).to_dense()
    assert rms((filled - truth)[np.isnan(table)]) < 0.7 * rms(truth)


def test_given_choices_are_kept():
    found = cm.complete(noisy_data(), lam=20, alpha=0.3, center="mean", scale=False, folds=2)
    assert (found.solution.problem.lam, found.model.alpha) == (20, 0.3)
    assert (found.model.center, found.model.scale) == ("mean", False)


@pytest.mark.parametrize("dtype", ["Int64", object])
def test_a_dataframe_keeps_its_labels_text_and_full_columns(dtype):
    frame = pd.DataFrame(
        {"name": list("wxyz"), "a": [1, 2, 3, 4], "b": pd.array([2, pd.NA, 6, 8], dtype=dtype)},
        index=["007", "NA", "=1", "007"],
    )
    found = cm.complete(frame, lam=0.1)
    filled = found.to_frame()
    pd.testing.assert_frame_equal(filled[["name", "a"]], frame[["name", "a"]])
    assert filled["b"].tolist() == [2, found.predict(1, 1), 6, 8]
    assert frame["b"].hasnans


@pytest.mark.parametrize("last", [1.0, nan])
def test_a_long_dataframe_is_completed_as_the_matrix_that_it_lists(last):
    frame = pd.DataFrame(
        {"userId": [1, 1, 2, 2], "movieId": [50, 60, 50, 60], "rating": [3.0, 4.0, 2.0, last]}
    )
    filled = cm.complete(frame, lam=1).to_frame()
    assert (filled.index.tolist(), filled.columns.tolist()) == ([1, 2], [50, 60])
    assert filled.to_numpy().ravel()[:3].tolist() == [3, 4, 2]
    assert 1 <= filled.loc[2, 60] <= 4


def test_an_id_column_of_a_dataframe_is_kept_and_is_no_part_of_the_matrix():
    table = np.array([[1.5, 3], [2.5, nan], [0.5, 1], [4.5, 9]])
    frame = pd.DataFrame({"id": [907, 15, 4410, 62], "a": table[:, 0], "b": table[:, 1]})
    filled = cm.complete(frame, lam=0.1).to_frame()
    pd.testing.assert_series_equal(filled["id"], frame["id"])
    assert_array_equal(filled[["a", "b"]], cm.complete(table, lam=0.1).to_dense())


def test_a_hole_that_a_dataframe_marks_with_text_is_filled():
    frame = pd.DataFrame({"a": [1.5, 2.5, 0.5], "b": ["3.0", "NA", "1.0"]})
    found = cm.complete(frame, lam=0.1)
    assert found.to_frame()["b"].tolist() == [3, found.to_dense()[1, 1], 1]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (
            {"a": [1.5, nan, 2.5], "b": [3.5, 1.5, 2], "patient_id": [7, 3, 9]},
            "looks like ids.*ignore=",
        ),
        (
            {"x": [1, 1, 2], "y": [5, 6, 5], "z": [3.5, nan, 1.5]},
            "one observation per line.*layout=",
        ),
        ({"x": [0.5, 0.5, 1.5], "y": [5.5, 6.5, 5.5], "z": [3.5, 4, 1.5]}, "no hole.*missing=0"),
    ],
)
def test_a_doubtful_dataframe_is_refused_with_the_cause_and_the_way_out(columns, cause):
    with pytest.raises(ValueError, match=cause):
        cm.complete(pd.DataFrame(columns))


def test_completing_an_array_does_not_load_pandas():
    script = (
        "import sys, convexmc as cm\n"
        "cm.complete([[1, 2], [2, float('nan')]], lam=1)\n"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_progress_hears_of_every_trial():
    trials = []
    found = cm.complete(noisy_data(), folds=2, progress=trials.append)
    assert min(own.error for own in trials if own.model == found.model) == found.validation.error
    assert {trial.model for trial in trials} == {curve.model for curve in found.validation.curves}


def test_a_time_limit_cuts_the_search_short_and_still_fills_every_hole():
    trials = []
    found = cm.complete(noisy_data(), time_limit=0, progress=trials.append)
    assert trials == []
    assert np.isfinite(found.to_dense()).all()


def test_a_table_of_one_value_or_with_no_hole_says_what_to_pass():
    [note] = cm.complete([[1, nan, 1], [1, 1, nan]]).notes
    assert "every value is 1" in str(note)
    [note] = cm.complete([[-9, 2.5], [1.5, -9], [0.5, 1]], lam=1).notes
    assert "missing=-9" in str(note)


def test_top_ranks_a_rows_holes_by_their_predictions(ratings):
    table, found = ratings
    for row in 0, 7, 99:
        cols, values = found.top(row, 3)
        holes = np.isnan(table[row]) if row < 24 else np.ones(16, dtype=bool)
        holes[3] = False  # the empty column
        assert holes[cols].all()
        assert_array_equal(values, found.predict(row, cols))
        assert_array_equal(values, np.sort(found.predict(row, np.flatnonzero(holes)))[::-1][:3])
    assert len(found.top(0, 99)[0]) == np.isnan(table[0]).sum() - 1


def test_top_needs_no_dense_matrix():
    rng, n = np.random.default_rng(0), 20_000
    data = cm.Observations(*rng.integers(n, size=(2, 2000)), rng.integers(1, 6, 2000), (n, n))
    found = cm.complete(data, "trace", lam=9, center="offsets", scale=False, folds=2)
    assert len(found.top(5, 4)[0]) == 4
    with pytest.raises(ValueError, match="top"):
        found.to_dense()


def test_html_and_repr_are_short_and_labels_stay_text():
    frame = pd.DataFrame(low_rank()[1] * np.geomspace(1, 1e4, 16)).add_prefix("c")
    found = cm.complete(frame.assign(**{"<b>": nan}), lam=20, folds=2)
    assert "&lt;b&gt;" in found._repr_html_()
    assert "<b>" not in found._repr_html_()
    assert "column means" in found.validation._repr_html_()
    shown = found, found.validation, found.validation.best, found.readout, found.columns
    assert all(len(repr(each)) < 400 for each in shown)


def test_on_plentiful_data_models_are_compared_on_a_sample_and_the_best_is_fitted_to_all(
    monkeypatch,
):
    monkeypatch.setattr(fitting, "_PLENTY", 2000)
    trials, (truth, table) = [], low_rank(shape=(800, 8), share=0.8)
    found = cm.complete(table, folds=2, progress=trials.append)
    assert len({trial.model for trial in trials}) > len(found.validation.curves) == 1
    assert found.validation.held_out == len(found.solution.problem.data) == len(found.data)
    assert rms((found.to_dense() - truth)[np.isnan(table)]) < 0.4


def test_integer_columns_keep_every_digit_and_never_overflow():
    x = np.random.default_rng(0).permutation(np.arange(40, 64))
    x[0] = 70
    large = pd.array(x * 10**16 + 1, dtype="Int64")
    frame = pd.DataFrame({"x": x, "large": large, "small": pd.array(2 * x % 128, dtype="Int8")})
    frame["unsigned"] = pd.array(3 * x, dtype="UInt8")
    frame.iloc[0, 1:] = pd.NA
    filled = cm.complete(frame, folds=2).to_frame()
    assert filled["large"].tolist()[1:] == large.tolist()[1:]
    assert filled.iloc[0, 2:].tolist() == [140, 210]
    assert filled["unsigned"].dtype == "UInt8"


def test_a_typo_does_not_spoil_its_row_in_a_transform():
    rng = np.random.default_rng(1)
    table = np.outer(rng.normal(size=40), [3, 10, -1]) + rng.normal([20, 100, 0], 0.1, (40, 3))
    truth, table[7, :2] = table[7, 1], (2000, nan)
    filled = cm.MatrixCompleter(lam=1).fit_transform(table)
    assert filled[7, 0] == 2000
    assert abs(filled[7, 1] - truth) < 5


def test_top_ranks_in_the_table_s_units_when_only_some_columns_are_logged():
    rng = np.random.default_rng(2)
    table = np.exp(rng.normal(0, 0.5, (60, 1)) + rng.normal(0, 0.3, (60, 6)))
    table[:, 1] += 1
    table[0, 0], table[1:9, :3] = -0.1, nan  # a column with a negative value has no logarithms
    completion = cm.complete(table, lam=1, log=True, center="offsets", scale=False)
    for row in range(1, 9):
        assert (np.diff(completion.top(row, 3)[1]) <= 0).all()


def test_bounds_hold_in_a_column_beyond_the_table_s_own_limits(ratings):
    assert cm.complete(ratings[0], lam=5, bounds={3: (10, 20)}).predict(0, 3) == 10


def test_top_takes_columns_of_one_unit_whose_spreads_differ():
    table = low_rank()[1] * np.geomspace(1, 30, 16)
    found = cm.complete(table, lam=20, folds=2)
    assert found.validation.mixed_units
    best = np.sort(found.to_dense()[0, np.isnan(table[0])])[::-1]
    assert_allclose(found.top(0, 2)[1], best[:2], rtol=1e-12)


@pytest.mark.parametrize("fit", [cm.complete, cm.cross_validate, cm.MatrixCompleter().fit])
def test_measurements_are_refused_by_name(fit):
    with pytest.raises(ValueError, match="got Measurements"):
        fit(cm.Measurements([[1, 1, 0, 0], [0, 0, 1, 1]], [2, 1], (2, 2)))


def test_complex_values_are_refused_by_name():
    table = np.array([[1, 2j], [2, nan]])
    for fit, data in (
        (cm.complete, table),
        (cm.complete, pd.DataFrame(table, columns=["a", "b"])),
        (cm.cross_validate, cm.Observations.from_dense(table)),
        (cm.MatrixCompleter().fit, table),
    ):
        with pytest.raises(ValueError, match=r"(?i)complex"):
            fit(data)
