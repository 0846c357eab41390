"""Features are chosen where the table holds what they describe."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from convexmc.completion.features import telling_orders
from tests.completion.samples import low_rank, rms


def test_who_rated_what_is_used_where_it_tells_of_taste():
    rng = np.random.default_rng(0)
    liking = np.outer(rng.choice([-1, 1], 60), rng.choice([-1, 1], 500))
    chance = np.where(np.outer(np.arange(60) < 30, liking[0] > 0), 0.2, 0.03)
    chance = np.maximum(chance, np.where(np.outer(np.arange(60) >= 30, liking[0] < 0), 0.2, 0))
    stars = 3 + liking + rng.normal(size=liking.shape)
    seen = rng.random(stars.shape) < chance * rng.gamma(3, 0.2, 500)
    table = np.where(seen, stars, np.nan)
    found, plain = (cm.complete(table, folds=3, features=given) for given in (None, "none"))
    assert found.model.features == "pattern"
    assert found.solution.effects.rows.any()
    ours, theirs = (rms((each.to_dense() - 3 - liking)[~seen]) for each in (found, plain))
    assert ours < 0.9 * theirs


@pytest.mark.parametrize("order", ["row-order", "column-order"])
def test_smooth_series_are_filled_along_their_order(order):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(12, 30)).cumsum(axis=1).cumsum(axis=1)
    truth = truth.T if order == "row-order" else truth
    table = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    assert telling_orders(cm.Observations.from_dense(table)) == [order]
    options = {"center": "offsets", "scale": False, "folds": 2}
    found, plain = (cm.complete(table, features=given, **options) for given in (None, "none"))
    assert rms(found.to_dense() - truth) < 0.5 * rms(plain.to_dense() - truth)


def test_shuffled_lines_have_no_order():
    assert telling_orders(cm.Observations.from_dense(low_rank(shape=(60, 40))[1])) == []


def test_the_transformer_gives_fitted_rows_their_fitted_values_through_an_order():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(20, 15)).cumsum(axis=1).cumsum(axis=1)
    table[rng.random(table.shape) < 0.2] = np.nan
    completer = cm.MatrixCompleter(center="offsets", scale=False, folds=2, tol=1e-8)
    filled = completer.fit_transform(table)
    assert completer.completion_.model.features == "column-order"
    assert_allclose(filled, completer.completion_.to_dense(), atol=1e-2)
