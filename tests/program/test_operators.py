"""One contract for every operator, against its matrix written out in exact fractions."""

from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexmc.program.operators import Entries, Operator, Stacked, ThroughFeatures

SHAPE = 5, 4
exactly = np.vectorize(Fraction, otypes=[object])


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def seen_through(a, b, count, random):
    """Some cells of a @ X @ b.T, with repeats, and the matrix that takes X.ravel() to them."""
    rows, cols = random.integers(len(a), size=count), random.integers(len(b), size=count)
    outer = [
        np.outer(exactly(a[i]), exactly(b[j])).ravel() for i, j in zip(rows, cols, strict=True)
    ]
    return Entries(rows, cols, (len(a), len(b))), np.array(outer)


def entries(random, count=8):
    return seen_through(np.eye(SHAPE[0]), np.eye(SHAPE[1]), count, random)


def through_features(random, storage=(np.asarray, np.asarray), lines=(7, 3)):
    shapes = zip(lines, SHAPE, strict=True)
    a, b = (random.normal(size=shape) * (random.random(shape) < 0.7) for shape in shapes)
    cells, matrix = seen_through(a, b, 12, random)
    return ThroughFeatures(cells, storage[0](a), storage[1](b)), matrix


def stacked(*parts):
    operators, matrices = zip(*parts, strict=True)
    return Stacked(operators), np.vstack(matrices)


SPARSE, MIXED = (sp.csr_array, sp.csr_array), (sp.csr_array, np.asarray)
OPERATORS = {
    "few entries": entries,
    "many entries": lambda random: entries(random, 40),
    "dense features": through_features,
    "dense features of many columns": lambda random: through_features(random, lines=(3, 9)),
    "sparse features": lambda random: through_features(random, SPARSE),
    "sparse and dense features": lambda random: through_features(random, MIXED),
    "stacked entries": lambda random: stacked(entries(random), entries(random, 3)),
    "stacked kinds": lambda random: stacked(
        entries(random), through_features(random), through_features(random, SPARSE)
    ),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=OPERATORS)
def case(request, random):
    """An operator, and its matrix in fractions."""
    return OPERATORS[request.param](random)


def factors(random, rank):
    return [random.normal(size=(size, rank)) for size in SHAPE]


def assert_close(found, expected):
    assert_allclose(dense(found), expected.astype(float), rtol=0, atol=1e-12, strict=True)


def test_the_contract_covers_every_operator(random):
    ours = {kind for kind in Operator.__subclasses__() if kind.__module__.startswith("convexmc.")}
    assert {type(build(random)[0]) for build in OPERATORS.values()} == ours


def test_an_operator_states_its_matrix(case):
    operator, matrix = case
    assert (len(operator), operator.shape) == (len(matrix), SHAPE)
    assert_close(operator.matrix(), matrix)
    assert np.count_nonzero(matrix) <= operator.coefficient_count


@pytest.mark.parametrize("rank", [0, 1, 6])
def test_apply_is_the_matrix_times_the_product_of_the_factors(case, rank, random):
    (operator, matrix), (left, right) = case, factors(random, rank)
    assert_close(operator.apply(left, right), matrix @ (left @ right.T).ravel())


def test_the_adjoint_is_the_transpose_whole_and_in_factors(case, random):
    operator, matrix = case
    z = random.normal(size=len(matrix))
    expected = (z @ matrix).reshape(SHAPE)
    assert_close(operator.adjoint(z), expected)
    assert_close(reduce(np.matmul, map(dense, operator.adjoint_factors(z))), expected)


@pytest.mark.parametrize("rank", [1, 6])
def test_products_are_those_of_the_adjoint_with_each_factor(case, rank, random):
    (operator, matrix), (left, right) = case, factors(random, rank)
    z = random.normal(size=len(matrix))
    adjoint = (z @ matrix).reshape(SHAPE)
    with_right, with_left = operator.products(z, left, right)
    assert_close(with_right, adjoint @ right)
    assert_close(with_left, adjoint.T @ left)


@pytest.mark.parametrize("cancelling", [False, True])
def test_rounding_bounds_the_error_of_apply_and_is_of_its_order(case, cancelling, random):
    operator, matrix = case
    left, right = (side * 10 ** random.uniform(-3, 3, 5) for side in factors(random, 5))
    if cancelling:
        left, right = np.hstack([left, left]), np.hstack([right, -right * (1 + 1e-12)])
    exact = matrix @ (exactly(left) @ exactly(right).T).ravel()
    errors = np.abs(exactly(operator.apply(left, right)) - exact)
    bound = operator.error_bound(left, right)
    assert errors.any()
    assert (errors <= exactly(bound)).all()
    size = np.abs(matrix).sum(axis=1) * np.linalg.norm(left) * np.linalg.norm(right)
    assert (bound <= 1e-12 * size).all()


def test_the_entries_of_a_group_are_equal(case):
    operator, matrix = case
    first, number = operator.groups
    assert (matrix[first][number] == matrix).all()


@pytest.mark.parametrize("second", ["few entries", "dense features"])
def test_joined_operators_have_the_entries_of_each_in_turn(case, second, random):
    for other, rest in OPERATORS[second](random), case:
        assert_close(case[0].joined(other).matrix(), np.vstack([case[1], rest]))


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
        a.rows, a.cols, a.apply(left, right), a.error_bound(left, right), strict=True
    ):
        exact = sum(Fraction(u) * Fraction(v) for u, v in zip(left[i], right[j], strict=True))
        assert abs(Fraction(x) - exact) <= error


def test_observations_share_a_group_just_when_they_share_a_cell():
    a = cells(500)
    first, cell = a.groups
    assert len(first) == len(set(zip(a.rows, a.cols, strict=True)))
    assert (a.rows[first][cell] == a.rows).all()
    assert (a.cols[first][cell] == a.cols).all()
