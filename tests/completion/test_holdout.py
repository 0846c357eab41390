import numpy as np
import pytest

import convexmc as cm
from benchmarks.hard import band
from convexmc.completion.columns import Columns
from convexmc.completion.folds import deal
from convexmc.completion.holdout import Holdout
from tests.completion.samples import low_rank, noisy_data


def held(data, loss=cm.Squared()):  # noqa: B008
    return Holdout(data, Columns.of(data, loss), loss, None, 0)


def test_a_repeated_cell_is_never_on_both_sides_of_a_split():
    rng = np.random.default_rng(0)
    data = cm.Observations(*rng.integers(6, size=(2, 200)), rng.normal(size=200))
    holdout = held(data, cm.Squared())
    assert len(holdout.values) == 200
    for k in range(5):
        train = holdout.training(k)
        cells = set(zip(data.rows[holdout.tests[k]], data.cols[holdout.tests[k]], strict=True))
        assert not cells & set(zip(train.rows, train.cols, strict=True))


def test_every_fold_takes_an_even_share_of_every_row():
    data = noisy_data()
    counts = np.zeros((24, 5))
    np.add.at(counts, (data.rows, deal(data, 5, 0)), 1)
    assert np.ptp(counts, axis=1).max() == 1


def test_folds_do_not_depend_on_the_order_of_the_observations():
    data = noisy_data()
    assert (deal(data.subset(np.s_[::-1]), 5, 0) == deal(data, 5, 0)[::-1]).all()


def test_plentiful_data_is_split_once():
    assert len(held(noisy_data(shape=(200, 200)), cm.Squared()).tests) == 1


def test_columns_have_mixed_units_only_if_their_spreads_differ_beyond_chance():
    def mixed(table):
        return held(cm.Observations.from_dense(table), cm.Squared()).columns.mixed

    assert not mixed(low_rank(shape=(30, 400), share=0.1)[1])
    assert mixed(low_rank()[1] * np.where(np.arange(16) == 0, 100, 1))


@pytest.mark.parametrize(
    ("loss", "metric", "error"),
    [(cm.Squared(), "RMSE", 2**0.5), (cm.Absolute(), "MAE", 1), (cm.Hinge(), "error rate", 0.5)],
)
def test_the_error_suits_the_loss(loss, metric, error):
    holdout = held(cm.Observations.from_dense([[1, -1]]), loss)
    assert holdout.metric == metric
    assert holdout.error(np.ones(2)) == pytest.approx(error)


def test_a_quantile_is_scored_by_its_own_loss():
    holdout = held(cm.Observations.from_dense([[1, -1]]), cm.Quantile(0.9))
    assert holdout.metric == "pinball loss"
    assert holdout.error(np.ones(2)) == pytest.approx(0.1)
    assert holdout.error(-np.ones(2)) == pytest.approx(0.9)


def test_only_a_clearly_smaller_error_wins():
    holdout = held(noisy_data())
    old, other = holdout.values + np.random.default_rng(0).normal(size=(2, len(holdout.values)))
    lucky = holdout.values + (other - holdout.values) * 0.98 * holdout.error(old) / holdout.error(
        other
    )
    assert holdout.error(lucky) < holdout.error(old)
    assert not holdout.wins(lucky, old)
    # The same gain is clear if every cell shares in it.
    assert holdout.wins(holdout.values + 0.98 * (old - holdout.values), old)


@pytest.mark.parametrize("transposed", [False, True])
def test_late_periods_are_held_out_as_late_periods_whichever_way_the_table_lies(transposed):
    table = np.random.default_rng(1).normal(size=(30, 24)).cumsum(axis=1)
    table[:7, 15:] = np.nan
    holdout = held(cm.Observations.from_dense(table.T if transposed else table))
    data, test = holdout.data, np.concatenate([*holdout.tests.values()])
    units, periods = (data.cols, data.rows) if transposed else (data.rows, data.cols)
    expected = {(unit, period) for unit in range(7, 30) for period in range(15, 24)}
    assert set(zip(units[test], periods[test], strict=True)) == expected


def test_holes_at_random_are_held_out_at_random():
    assert all(held(noisy_data(shape=(60, 12), seed=k)).pattern == "at random" for k in range(10))


def test_only_the_column_with_holes_is_scored():
    table = low_rank(shape=(80, 5), share=1)[1]
    table[:20, 2] = np.nan
    holdout = held(cm.Observations.from_dense(table))
    assert set(holdout.data.cols[np.concatenate([*holdout.tests.values()])]) == {2}


def test_the_error_of_a_missing_block_is_reported_within_a_factor_of_its_size():
    walks = np.random.default_rng(2).normal(size=(90, 20)).cumsum(axis=1)
    table = walks.copy()
    table[:30, 12:] = np.nan
    found = cm.complete(table, folds=2)
    actual = np.sqrt(np.mean(np.square(found.to_dense() - walks)[:30, 12:]))
    assert 1 / 1.3 < actual / found.error < 1.3


@pytest.mark.parametrize("pattern", ["band", "wide band", "two blocks"])
def test_the_error_is_unknown_where_the_holes_are_far_from_the_data(pattern):
    i, j = np.indices((60, 60))
    seen = {"band": abs(i - j) <= 2, "wide band": abs(i - j) <= 9}.get(pattern, i // 30 == j // 30)
    table = np.where(seen, low_rank(shape=(60, 60), share=1)[1], np.nan)
    found = cm.complete(table, "trace", lam=2, center="mean", scale=False)
    assert np.isnan(found.error)
    assert "unknown" in str(found.notes[0])


def test_a_path_ends_early_where_the_holes_gain_nothing_from_it():
    data, trials = band(np.random.default_rng(0), 900, 10).data, []
    found = cm.complete(data, tol=1e-2, progress=trials.append)
    errors = [trial.error for trial in trials]
    assert np.isnan(found.error)
    assert errors[-2] - errors[-1] > 0.03 * errors[0]  # within the band, it still falls fast


def test_no_weights_are_tried_for_a_low_rank_part_that_found_nothing():
    rng, trials = np.random.default_rng(0), []
    seen = rng.random((80, 80)) < np.geomspace(0.04, 0.5, 80)
    noise = np.where(seen, rng.normal(size=seen.shape), np.nan)
    cm.complete(noise, folds=2, progress=trials.append)
    assert {(trial.model.alpha, trial.model.features) for trial in trials} == {(0.5, "none")}
