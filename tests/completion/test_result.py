"""Predictions by label, and the refusal of a label where a position is wanted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.cli import main

USERS, FILMS = ["Zoë", "ann", "Bob", "007"], [2, 58559, 79132]
STARS = np.array([[4.9, 3.1, np.nan], [4.2, np.nan, 1.3], [1.1, 2.4, 4.7], [np.nan, 1.5, 3.8]])
LINES = pd.DataFrame(
    [(USERS[i], FILMS[j], STARS[i, j]) for i, j in np.argwhere(~np.isnan(STARS))],
    columns=["user", "item", "rating"],
)


@pytest.fixture(scope="module")
def found():
    return cm.complete(LINES, lam=1)


def test_labels_broadcast_and_give_the_predictions_at_their_positions(found):
    table = found.predict(*np.indices(STARS.shape))
    assert len(np.unique(table)) == table.size
    assert_array_equal(found.at(np.array(USERS)[:, None], FILMS), table)
    assert_array_equal(found.at(pd.Series(USERS[:2]), (79132, 2)), found.predict([0, 1], [2, 0]))
    expected = found.predict(2, 0)
    assert found.at("Bob", 2) == found.at(" Bob", "2") == found.at("Bob", 2.0) == expected
    assert found.at([], []).shape == (0,)


def test_labels_get_the_predictions_of_the_command_line_whether_known_or_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LINES.to_csv("in.csv", index=False)
    pairs = pd.DataFrame({"user": ["ann", "7", "Bob", "Ed"], "item": [58559, 2, 1, 3]})
    pairs.to_csv("pairs.csv", index=False)
    assert main(["complete", "in.csv", "--lam", "1", "--predict", "pairs.csv", "-o", "o.csv"]) == 0
    found = cm.complete(cm.read("in.csv"), lam=1)
    predictions = found.at(pairs["user"], pairs["item"])
    assert_allclose(predictions, pd.read_csv("o.csv")["prediction"])
    assert_array_equal(predictions, found.predict([1, 4, 2, 4], [1, 0, 3, 3]))


def test_a_label_in_another_letter_case_is_asked_about(found):
    with pytest.raises(ValueError, match='case="ignore"'):
        found.at("bob", 2)
    assert found.at("bob", 2, case="ignore") == found.predict(2, 0)
    assert found.at("bob", 2, case="keep") == found.predict(4, 0)


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.Index([30, 2, 1, 0]),
        pd.date_range("2021-01-13", periods=4, unit="ns"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
)
def test_the_labels_are_those_of_the_filled_frame(index):
    table = STARS if index is None else pd.DataFrame(STARS, index, ["a", "b", "c"])
    found = cm.complete(table, lam=1)
    rows, cols = found.to_frame().axes
    expected = found.predict(np.arange(4), 1)
    assert len(set(expected)) == 4
    for labels in rows, rows.to_numpy(), list(rows):
        assert_array_equal(found.at(labels, cols[1]), expected)
    assert found.at(rows[3], cols[1]) == expected[3]


def test_with_labels_a_position_more_than_one_past_the_end_is_refused(found):
    assert not found.seen(4, 3)
    for ask in (
        lambda: found.predict(1, 58559),
        lambda: found.predict([0, 5], 0),
        lambda: found.seen(0, 4),
        lambda: found.top(5),
    ):
        with pytest.raises(ValueError, match=r"takes positions .* completion\.at\("):
            ask()


def test_top_ranks_a_count_that_is_never_above_one_among_the_other_counts():
    table = np.random.default_rng(0).poisson([0.1, 2, 5, 9], (60, 4)).astype(float)
    table[:, 0], table[0] = table[:, 0].clip(max=1), [np.nan, np.nan, 5, np.nan]
    found = cm.complete(table, folds=2)
    assert found.kinds[0] == "category"
    assert found.top(0, 3)[0].tolist() == [3, 1, 0]
