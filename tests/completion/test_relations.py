"""What the other columns fix exactly is filled exactly, and nothing else is claimed to be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.completion.relations import Relations
from tests.completion.samples import low_rank

nan = np.nan


def deduced(table):
    return Relations.among(table).deduce(table)


@pytest.mark.parametrize("seed", range(5))
def test_a_total_among_many_other_columns_fixes_just_the_rows_that_lack_one_term(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(300, 25)) * rng.lognormal(0, 2, 25) + 100
    truth[:, 4:7] = rng.uniform(0, 50, (300, 3))
    truth[:, 3] = truth[:, 4:7].sum(axis=1)
    table = np.where(rng.random(truth.shape) < 0.2, nan, truth)  # so hardly a row is whole
    fixed = np.zeros(table.shape, dtype=bool)
    fixed[:, 3:7] = np.isnan(table[:, 3:7]) & (np.isnan(table[:, 3:7]).sum(axis=1) == 1)[:, None]
    assert_allclose(deduced(table), np.where(fixed, truth, nan), rtol=1e-9)


def test_celsius_and_fahrenheit_are_exact_in_every_interface():
    table = np.array([[0, 32, 1.3], [10, 50, 0.2], [25, 77, 4.1], [100, 212, 2], [nan, 41, 3.3]])
    found, completer = cm.complete(table, lam=1), cm.MatrixCompleter(lam=1)
    assert (
        found.to_dense()[4, 0] == found.predict(4, 0) == completer.fit_transform(table)[4, 0] == 5
    )
    assert completer.transform([[-40.5, nan, nan]])[0, 1] == pytest.approx(-40.9)


def test_the_error_is_zero_if_every_hole_is_fixed():
    parts = np.random.default_rng(0).normal(size=(40, 3))
    table = np.c_[parts, parts.sum(axis=1)]
    table[:9, 3] = nan
    assert cm.complete(table, lam=1).error < 1e-12


@pytest.mark.parametrize("shape", [(8, 60), (12, 12), (40, 6)])
def test_chance_agreements_on_a_short_scale_are_no_relations(shape):
    for seed in range(5):
        stars = np.round(3 + low_rank(shape, noise=1, share=0.8, seed=seed)[1]).clip(1, 5)
        assert np.isnan(deduced(stars)).all()


def test_repeated_columns_do_not_fix_the_holes_of_the_others():
    table = np.random.default_rng(0).normal(5, size=(20, 3))[:, [0, 1, 1, 1, 2, 2]]
    table[0, :3] = nan
    assert_array_equal(np.argwhere(~np.isnan(deduced(table))), [[0, 1], [0, 2]])


def test_a_new_row_that_breaks_a_relation_gets_nothing_from_it():
    relations = Relations.among(np.outer(np.arange(1.0, 9), [1, 2, 3.5]))
    assert_allclose(relations.deduce(np.array([[1, 2, nan], [1, 5, nan]]))[:, 2], [3.5, nan])


def test_ratings_that_agree_by_chance_are_no_relation():
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(20):
        stars = np.clip(
            np.round(3 + rng.normal(0, 0.7, (30, 1)) + rng.normal(0, 0.5, (30, 12))), 1, 5
        )
        found += len(Relations.among(np.where(rng.random((30, 12)) < 0.5, stars, np.nan)).terms)
    assert found == 0
