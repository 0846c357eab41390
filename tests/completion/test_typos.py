"""A typo is named and kept out of the fit. Long tails and unusual rows are not typos."""

import numpy as np
import pytest

import convexmc as cm
from convexmc.completion.columns import Columns
from convexmc.completion.typos import suspects
from tests.completion.samples import low_rank, rms


def typos(table):
    data = cm.Observations.from_dense(table)
    found = suspects(data, Columns.of(data))
    return list(zip(data.rows[found], data.cols[found], strict=True))


def test_a_typo_stays_in_its_cell_and_is_named():
    truth, table = low_rank(shape=(40, 25), seed=4)
    table[3, 5] = 800
    options = {"lam": 40, "alpha": 0.5, "center": "mean", "scale": False, "folds": 2}
    found, spoiled = (cm.complete(table, screen=screen, **options) for screen in (True, False))
    assert found.to_dense()[3, 5] == 800
    assert "(3, 5) is 800" in str(found.notes[0])
    errors = [rms((each.to_dense() - truth)[np.isnan(table)]) for each in (found, spoiled)]
    assert errors[0] < 0.3 < errors[1]


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_slipped_decimal_point_in_a_panel_is_found(factor):
    table = low_rank()[1] + np.linspace(40, 80, 24)[:, None]
    table[20, 2] = 73 * factor
    assert typos(table) == [(20, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_clean_tables_have_none(seed):
    table = low_rank(shape=(100, 12), seed=seed)[1]
    giant = table * np.where(np.arange(100) == 7, 50, 1)[:, None]
    for clean in table, np.exp(2 * table), np.floor(np.exp(1 + table)), giant:
        assert typos(clean) == []


def test_suspects_stay_in_the_fit_if_they_predict_each_other():
    rng = np.random.default_rng(0)
    level = np.exp(rng.normal(3, 0.3, (60, 1)) + rng.normal(0, 0.1, (1, 40)))
    level[:4, -3:] *= 20  # a few shops have a holiday peak
    table = np.where(rng.random(level.shape) < 0.15, np.nan, rng.poisson(level))
    found = cm.complete(table, folds=2)
    assert typos(table)
    assert not found.typos.size
    assert len(found.solution.problem.data) == len(found.data)


def test_a_typo_in_one_row_does_not_hide_the_same_value_in_another():
    rng = np.random.default_rng(1)
    table = np.outer(rng.normal(size=40), [3, 10, -1]) + rng.normal([20, 100, 0], 0.1, (40, 3))
    table[7, 0] = 2000
    completer = cm.MatrixCompleter(folds=2).fit(table)
    assert completer.completion_.typos.tolist() == [21]
    same, near = completer.transform([[2000, np.nan, 0], [2000.001, np.nan, 0]])
    assert same[1] == pytest.approx(near[1], rel=1e-4)
