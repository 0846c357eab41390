"""The operator of a set of cells, against the dense matrix and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexmc.program.operators import Entries


def cells(count):
    random = np.random.default_rng(0)
    return Entries(random.integers(30, size=count), random.integers(20, size=count), (30, 20))


@pytest.mark.parametrize("count", [250, 1000], ids=["gathered", "formed"])
@pytest.mark.parametrize("rank", [0, 1, 300])
def test_the_action_on_factors_is_indexing_their_product(count, rank):
    a, random = cells(count), np.random.default_rng(1)
    left, right = random.normal(size=(rank, 30)).T, random.normal(size=(20, rank))
    assert_allclose(a.apply(left, right), (left @ right.T)[a.rows, a.cols], atol=1e-12)


def test_the_adjoint_and_the_diagonal_are_those_of_the_operators_matrix():
    a, z = cells(500), np.random.default_rng(1).normal(size=500)
    matrix = np.eye(600).reshape(30, 20, 600)[a.rows, a.cols]
    assert_allclose(a.adjoint(z).toarray().ravel(), matrix.T @ z, atol=1e-13)
    assert_allclose(
        a.squared.adjoint(z).toarray().ravel(), np.diag(matrix.T * z @ matrix), atol=1e-13
    )


def test_the_rounding_bound_holds_in_exact_arithmetic():
    a, random = cells(40), np.random.default_rng(1)
    left, right = (random.normal(size=(n, 9)) * 10 ** random.uniform(-3, 3, 9) for n in a.shape)
    for i, j, x, error in zip(
        a.rows, a.cols, a.apply(left, right), a.rounding(left, right), strict=True
    ):
        exact = sum(Fraction(u) * Fraction(v) for u, v in zip(left[i], right[j], strict=True))
        assert abs(Fraction(x) - exact) <= error


def test_observations_share_a_group_just_when_they_share_a_cell():
    a = cells(500)
    first, cell = a.groups
    assert len(first) == len(set(zip(a.rows, a.cols, strict=True)))
    assert (a.rows[first][cell] == a.rows).all()
    assert (a.cols[first][cell] == a.cols).all()
