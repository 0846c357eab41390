"""A table whose cells are tied to each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from tests.completion.samples import rms

nan = np.nan
PLACES = np.random.default_rng(0).uniform(0, 10, (6, 2))
MILES = np.linalg.norm(PLACES[:, None] - PLACES, axis=2).round(1)
CHART = pd.DataFrame(np.where(np.tri(6, dtype=bool), MILES, nan), [*"ABCDEF"], [*"ABCDEF"])


@pytest.mark.parametrize("chart", [CHART, CHART.T], ids=["lower", "upper"])
def test_a_triangle_is_asked_about_and_either_answer_is_followed(chart):
    with pytest.raises(ValueError, match=r'structure="symmetric".*structure="none"'):
        cm.complete(chart)
    assert_array_equal(cm.complete(chart, structure="symmetric", lam=1).to_dense(), MILES)
    assert cm.complete(chart, structure="none", lam=1).solution.problem.structure is None


def test_names_in_two_orders_are_not_taken_for_symmetric():
    with pytest.raises(ValueError, match="same labels, in the same order"):
        cm.complete(CHART.iloc[::-1], structure="symmetric")


@pytest.mark.parametrize("structure", ["symmetric", "semidefinite"])
def test_a_mirrored_cell_does_not_flatter_the_error(structure):
    rng = np.random.default_rng(0)
    factor, noise = rng.normal(size=(30, 1)), np.triu(0.3 * rng.normal(size=(30, 30)))
    truth, holes = factor @ factor.T + noise + np.triu(noise, 1).T, np.triu(rng.random((30, 30)), 1)
    holes = holes + holes.T > 0.7
    found = cm.complete(np.where(holes, nan, truth), structure=structure, folds=3)
    assert_allclose(found.to_dense(), found.to_dense().T, atol=1e-9)
    assert rms((found.to_dense() - truth)[holes]) < 0.4
    assert 0.3 < found.error < 0.45


def test_symmetric_counts_are_rounded_alike():
    rng = np.random.default_rng(0)
    sizes, holes = rng.uniform(1, 5, 12), np.triu(rng.random((12, 12)) < 0.3, 1)
    table = np.where(holes | holes.T, nan, np.outer(sizes, sizes).round())
    filled = cm.complete(table, structure="symmetric", kinds="count", lam=9, folds=2).to_dense()
    assert_array_equal(filled, filled.T.round())


@pytest.mark.parametrize(("structure", "sign"), [("hankel", 1), ("toeplitz", -1)])
def test_a_missing_diagonal_of_a_wave_is_recovered(structure, sign):
    i, j = np.indices((8, 8))
    truth = np.sin((i + sign * j) / 2)
    table = np.where(i + sign * j == 3, nan, truth)
    found = cm.complete(table, structure=structure, center="none", lam=0.1, folds=2)
    assert_allclose(found.to_dense(), truth, atol=0.01)
