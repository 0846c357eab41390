from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexmc as cm
from benchmarks.imputation import OTHERS, at_random, masks, score
from convexmc.completion.centering import CENTERS
from tests.completion.samples import low_rank

nan = np.nan


@parametrize_with_checks([cm.MatrixCompleter(folds=2)])
def test_scikit_learn_accepts_the_estimator(estimator, check):
    check(estimator)


def test_new_rows_follow_the_fitted_pattern_even_outside_its_range():
    completer = cm.MatrixCompleter(folds=2).fit(np.outer(np.arange(1, 11), [1, 2, 3]))
    filled = completer.transform([[2, nan, 6], [100, nan, 300], [-2, nan, -6]])
    assert_allclose(filled[:, 1], [4, 200, -4], rtol=0.02)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("center", CENTERS)
def test_transform_gives_fitted_rows_their_fitted_values(center, scale):
    table = low_rank()[1] + np.linspace(0, 2, 24)[:, None]
    table[0], table[:, 1], table[1:12, 2], table[12:, 2] = nan, nan, 4.0, nan
    before = table.copy()
    completer = cm.MatrixCompleter(lam=25, alpha=0.7, center=center, scale=scale, tol=1e-9, folds=2)
    filled, known = completer.fit_transform(table), np.isfinite(table)
    assert completer.rank_ > 0
    completion = completer.completion_
    expected, seen = completion.to_dense(), known.any(axis=0)
    # `complete` leaves the empty row empty here, where a pipeline needs its model's prediction.
    assert np.isnan(expected[0]).all()
    model = replace(completion.readout, abstains=False)
    expected[0, seen] = model.predict(completion.solution, 0, np.flatnonzero(seen))
    assert_allclose(filled, expected, atol=1e-3)
    assert_array_equal(np.isfinite(filled[0]), seen)
    assert_array_equal(filled[known], table[known])
    assert_array_equal(table, before)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("center", CENTERS)
def test_transform_agrees_with_the_completion_in_empty_lines_of_ratings_too(center, scale):
    stars = np.clip(np.round(3 + 1.5 * low_rank()[1]), 1, 5)
    stars[0], stars[:, 1] = nan, nan
    completer = cm.MatrixCompleter(lam=25, alpha=0.7, center=center, scale=scale, tol=1e-9, folds=2)
    filled = completer.fit_transform(stars)
    assert completer.rank_ > 0
    assert_allclose(filled, completer.completion_.to_dense(), atol=1e-3, equal_nan=False)


def test_a_row_is_filled_alike_whatever_rows_come_with_it():
    stars = np.clip(np.round(3 + 1.5 * low_rank()[1]), 1, 5)
    completer = cm.MatrixCompleter(lam=20, folds=2).fit(stars)
    rows = np.vstack([stars[:4], 10 * stars[:4], np.full((1, 16), nan), np.ones((1, 16))])
    together = completer.transform(rows)
    assert_allclose(together, np.vstack([completer.transform([row]) for row in rows]), rtol=1e-12)
    assert together[:4].max() <= 5 < together[4:8][np.isnan(rows[4:8])].max()


def test_a_dataframe_comes_back_as_one_and_a_pipeline_takes_it():
    truth, table = low_rank()
    frame = pd.DataFrame(table, index=range(100, 124)).add_prefix("x")
    pipeline = make_pipeline(cm.MatrixCompleter(lam=20, folds=2), LinearRegression())
    assert pipeline.fit(frame, truth[:, 0]).score(frame, truth[:, 0]) > 0.9
    filled = pipeline[0].transform(frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    assert filled.notna().all(axis=None)


def test_wine_is_completed_far_better_than_by_its_medians():
    wine = load_wine().data
    hidden, completer = next(masks(wine, at_random, 0)), cm.MatrixCompleter().fit_transform
    ours, medians = (
        score(wine, hidden, imputer) for imputer in (completer, OTHERS["column median"])
    )
    assert ours <= 0.75 / 0.97 * medians


def test_an_empty_column_among_mixed_units_is_not_made_up():
    table = [[1.5, nan, 300], [2.5, nan, 500], [nan, nan, 700], [4.5, nan, 950]]
    completer = cm.MatrixCompleter(lam=1).fit(table)
    assert np.isnan(completer.transform(table)).sum(axis=0).tolist() == [0, 4, 0]
    assert completer.transform([[nan, 7, 600]])[0, 1] == 7


def test_an_empty_column_among_ratings_follows_each_rows_level():
    table = np.repeat([[1.0], [3.0], [5.0]], 6, axis=1)
    table[:, 0] = nan
    assert_allclose(cm.MatrixCompleter(folds=2).fit_transform(table)[:, 0], [1, 3, 5], atol=0.1)


HOLED = np.where(np.eye(10, 3), nan, np.outer(np.arange(1, 11), [1, 2, 3]))
MASKED = np.ma.masked_equal(np.nan_to_num(HOLED, nan=-999).astype(int), -999)
FRAME = pd.DataFrame(HOLED, columns=[*"abc"])


@pytest.mark.parametrize(
    "table",
    [MASKED, list(MASKED), FRAME.astype("Int64"), FRAME.astype("Int64").astype(object)],
    ids=["masked", "masked rows", "nullable", "objects"],
)
def test_a_masked_cell_or_na_is_a_hole(table):
    filled = cm.MatrixCompleter().fit_transform(table)
    assert_allclose(np.diag(filled), [1, 4, 9], rtol=0.02)


def test_a_failed_fit_leaves_the_estimator_unfitted():
    for completer in cm.MatrixCompleter(), cm.MatrixCompleter(lam=1).fit(HOLED):
        with pytest.raises(ValueError, match="no observations"):
            completer.fit([[nan, nan]])
        with pytest.raises(NotFittedError):
            completer.transform([[1, nan]])


def test_a_count_is_not_negative_in_a_row_beyond_the_fitted_range():
    rng = np.random.default_rng(0)
    heat = rng.uniform(5, 30, 200)
    sales = np.maximum(0, np.round(3 * (heat - 10) + rng.normal(size=200)))
    completer = cm.MatrixCompleter().fit(np.column_stack([heat, sales]))
    assert completer.transform([[2, np.nan]]).tolist() == [[2, 0]]


def test_a_column_of_times_is_refused_by_name():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=3), "heat": [1, np.nan, 2]})
    with pytest.raises(ValueError, match="'day' holds times"):
        cm.MatrixCompleter().fit(frame)
