import numpy as np
import pytest

import convexmc as cm
from convexmc.completion.holdout import Holdout, deal
from tests.completion.samples import low_rank, noisy_data


def test_a_repeated_cell_is_never_on_both_sides_of_a_split():
    rng = np.random.default_rng(0)
    data = cm.Observations(*rng.integers(6, size=(2, 200)), rng.normal(size=200))
    holdout = Holdout(data, cm.Squared(), None, 0)
    assert len(holdout) == 200
    for k in range(5):
        train = holdout.training(k)
        held = set(zip(data.rows[holdout.tests[k]], data.cols[holdout.tests[k]], strict=True))
        assert not held & set(zip(train.rows, train.cols, strict=True))


def test_every_fold_takes_an_even_share_of_every_row():
    data = noisy_data()
    counts = np.zeros((24, 5))
    np.add.at(counts, (data.rows, deal(data, 5, 0)[0]), 1)
    assert np.ptp(counts, axis=1).max() == 1


def test_folds_do_not_depend_on_the_order_of_the_observations():
    data = noisy_data()
    assert (deal(data.subset(np.s_[::-1]), 5, 0)[0] == deal(data, 5, 0)[0][::-1]).all()


def test_plentiful_data_is_split_once():
    assert len(Holdout(noisy_data(shape=(200, 200)), cm.Squared(), None, 0).tests) == 1


def test_columns_have_mixed_units_only_if_their_spreads_differ_beyond_chance():
    def mixed(table):
        return Holdout(cm.Observations.from_dense(table), cm.Squared(), None, 0).mixed

    assert not mixed(low_rank(shape=(30, 400), share=0.1)[1])
    assert mixed(low_rank()[1] * np.where(np.arange(16) == 0, 100, 1))


@pytest.mark.parametrize(
    ("loss", "metric", "error"),
    [(cm.Squared(), "RMSE", 2**0.5), (cm.Absolute(), "MAE", 1), (cm.Hinge(), "error rate", 0.5)],
)
def test_the_error_suits_the_loss(loss, metric, error):
    holdout = Holdout(cm.Observations.from_dense([[1, -1]]), loss, None, 0)
    assert holdout.metric == metric
    assert holdout.error(holdout.misses(np.ones(2))) == pytest.approx(error)


def test_a_quantile_is_scored_by_its_own_loss():
    holdout = Holdout(cm.Observations.from_dense([[1, -1]]), cm.Quantile(0.9), None, 0)
    assert holdout.metric == "pinball loss"
    assert holdout.error(holdout.misses(np.ones(2))) == pytest.approx(0.1)
    assert holdout.error(holdout.misses(-np.ones(2))) == pytest.approx(0.9)
