"""One contract for every operator, against its matrix written out in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexmc.linalg.lazy import Product
from convexmc.problem.space import Space, real_features
from convexmc.program.operators import (
    DenseCells,
    Entries,
    Operator,
    Stacked,
    ThroughFeatures,
)
from convexmc.solvers.equilibration import RowScaled

SHAPE = 6, 4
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


def corner(random):
    chosen = np.arange(24).reshape(SHAPE)[:4, :3].ravel()
    return DenseCells((4, 3), SHAPE), exactly(np.eye(24)[chosen])


def combined(random, storage=np.asarray):
    coefficients = random.normal(size=(7, 24)) * (random.random((7, 24)) < 0.4)
    return Space(SHAPE).combinations(storage(coefficients)), exactly(coefficients)


def scaled(random):
    (operator, matrix), scales = combined(random), random.uniform(0.5, 2, 7)
    return RowScaled(operator, scales), matrix * exactly(scales)[:, None]


def of_complex_x(operator, real, imaginary):
    """The operator, and the matrix on Y of the complex measurements (real + i·imaginary) @ X."""
    y = np.eye(24, dtype=int).reshape(*SHAPE, 24)
    x_real, x_imaginary = (
        (y[:3, :2] + y[3:, 2:]).reshape(6, 24),
        (y[3:, :2] - y[:3, 2:]).reshape(6, 24),
    )
    return operator, np.vstack(
        [real @ x_real - imaginary @ x_imaginary, real @ x_imaginary + imaginary @ x_real]
    )


def complex_entries(random):
    cells, matrix = seen_through(np.eye(3), np.eye(2), 8, random)
    return of_complex_x(COMPLEX.cells(cells), matrix, 0 * matrix)


def complex_combined(random, storage=np.asarray):
    real, imaginary = random.normal(size=(2, 5, 6))
    operator = COMPLEX.combinations(storage(real + 1j * imaginary))
    return of_complex_x(operator, exactly(real), exactly(imaginary))


def complex_rank_one(random):
    (a, b), (c, d) = (random.normal(size=(2, 5, size)) for size in (3, 2))
    operator = COMPLEX.diagonal_of_product(real_features(a + 1j * b), real_features(c - 1j * d))

    def outer(left, right):
        return (exactly(left)[:, :, None] * exactly(right)[:, None]).reshape(5, 6)

    return of_complex_x(operator, outer(a, c) - outer(b, d), outer(a, d) + outer(b, c))


def hankel_projection():
    line = np.add.outer(*map(range, SHAPE)).ravel()
    same = exactly(1.0 * (line[:, None] == line))
    return same / same.sum(axis=1)


def means(inner):
    return HANKEL.structured(inner[0]), inner[1] @ hankel_projection()


def deviations(random):
    return HANKEL.structure_terms()[0].operator, exactly(np.eye(24)) - hankel_projection()


def structured(random):
    (first, above), (second, below) = means(entries(random)), deviations(random)
    return first.joined(second), np.vstack([above, below])


COMPLEX, HANKEL = Space((3, 2), is_complex=True), Space(SHAPE, "hankel")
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
    "corner": corner,
    "dense measurements": combined,
    "sparse measurements": lambda random: combined(random, sp.csr_array),
    "scaled": scaled,
    "complex entries": complex_entries,
    "complex dense measurements": complex_combined,
    "complex sparse measurements": lambda random: complex_combined(random, sp.csr_array),
    "complex rank one": complex_rank_one,
    "means of entries": lambda random: means(entries(random)),
    "means of measurements": lambda random: means(combined(random)),
    "means of features": lambda random: means(through_features(random)),
    "deviations": deviations,
    "structured": structured,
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
    assert {type(build(random)[0]) for build in OPERATORS.values()} >= ours


def test_an_operator_states_its_matrix(case):
    operator, matrix = case
    assert (len(operator), operator.shape) == (len(matrix), SHAPE)
    assert_close(operator.matrix(), matrix)
    assert np.count_nonzero(matrix) <= operator.coefficient_count


@pytest.mark.parametrize("rank", [0, 1, 6])
def test_apply_is_the_matrix_times_the_product_of_the_factors(case, rank, random):
    (operator, matrix), (left, right) = case, factors(random, rank)
    assert_close(operator.apply(left, right), matrix @ (left @ right.T).ravel())
    assert_close(operator.of_matrix(left @ right.T), matrix @ (left @ right.T).ravel())


def test_the_adjoint_is_the_transpose_whole_and_in_factors(case, random):
    operator, matrix = case
    z = random.normal(size=len(matrix))
    expected = (z @ matrix).reshape(SHAPE)
    assert_close(operator.adjoint(z), expected)
    assert_close(Product(*operator.adjoint_factors(z)) @ np.eye(SHAPE[1]), expected)
    assert_close(Product(*operator.adjoint_factors(z)).T @ np.eye(SHAPE[0]), expected.T)


@pytest.mark.parametrize("rank", [1, 6])
def test_products_are_those_of_the_adjoint_with_each_factor(case, rank, random):
    (operator, matrix), (left, right) = case, factors(random, rank)
    z = random.normal(size=len(matrix))
    adjoint = (z @ matrix).reshape(SHAPE)
    with_right, with_left = operator.products(z, left, right)
    assert_close(with_right, adjoint @ right)
    assert_close(with_left, adjoint.T @ left)


@pytest.mark.parametrize("cancelling", [False, True])
def test_rounding_bounds_the_error_of_apply_and_is_of_its_order(case, cancelling, random, request):
    operator, matrix = case
    left, right = (side * 10 ** random.uniform(-3, 3, 5) for side in factors(random, 5))
    if cancelling:
        left, right = np.hstack([left, left]), np.hstack([right, -right * (1 + 1e-12)])
    exact = matrix @ (exactly(left) @ exactly(right).T).ravel()
    errors = np.abs(exactly(operator.apply(left, right)) - exact)
    bound = operator.error_bound(left, right)
    assert errors.any()
    assert (errors <= exactly(bound)).all()
    # A cell that is alone in its class has the deviation x − x, whose terms are not 0.
    subtracts = request.node.callspec.params["case"] in ("deviations", "structured")
    size = (
        np.maximum(np.abs(matrix).sum(axis=1), subtracts)
        * np.linalg.norm(left)
        * np.linalg.norm(right)
    )
    assert (bound <= 1e-12 * size).all()


@pytest.mark.parametrize("cancelling", [False, True])
def test_an_enclosure_holds_the_exact_entries(case, cancelling, random):
    operator, matrix = case
    left, right = (side * 10 ** random.uniform(-3, 3, 5) for side in factors(random, 5))
    if cancelling:
        left, right = np.hstack([left, left]), np.hstack([right, -right * (1 + 1e-12)])
    x, radius = operator.enclosure(left, right)
    exact = matrix @ (exactly(left) @ exactly(right).T).ravel()
    assert (np.abs(exactly(x) - exact) <= exactly(radius)).all()


def test_an_enclosure_of_a_long_sum_is_right_to_a_few_roundings_of_its_terms(random):
    coefficients, (left, right) = random.normal(size=(3, 40_000)), random.normal(size=(2, 200, 3))
    operator = Space((200, 200)).combinations(coefficients)
    sizes = np.abs(coefficients) @ np.abs(left @ right.T).ravel()
    assert (operator.enclosure(left, right).radius < 1e-15 * sizes).all()


def test_the_absolute_operator_and_the_row_lengths_bound_the_coefficients(case):
    operator, matrix = case
    assert (dense(operator.absolute.matrix()) >= np.abs(matrix.astype(float)) * (1 - 1e-15)).all()
    assert (exactly(operator.row_lengths) ** 2 >= (matrix * matrix).sum(axis=1)).all()


def test_the_matrix_is_within_its_stated_error(case):
    operator, matrix = case
    errors = np.abs(exactly(dense(operator.matrix())) - matrix)
    if operator.coefficient_error < np.inf:
        assert (errors <= Fraction(operator.coefficient_error) * np.abs(matrix)).all()
    else:
        assert (errors <= operator.roundings * 2.0**-52 * dense(operator.absolute.matrix())).all()


def test_the_gram_matrix_is_that_of_the_rows(case):
    operator, matrix = case
    rows = np.arange(1, len(matrix), 2)
    assert_close(operator.gram(rows), matrix[rows] @ matrix[rows].T)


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
