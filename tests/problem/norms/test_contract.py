"""What holds for every norm."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from convexmc.interface.errors import TooLargeError
from convexmc.problem.norms import LocalMaxNorm, MaxNorm, TraceNorm, WeightedTraceNorm
from convexmc.solvers.norms.max_norm import prove

SHAPES = [(1, 1), (1, 6), (6, 1), (7, 5), (8, 13)]


@pytest.fixture(params=["trace", "weighted", "max", "local"])
def norm_for(request):
    return {
        "trace": lambda n, m: TraceNorm(),
        "weighted": lambda n, m: WeightedTraceNorm(np.geomspace(1e-3, 1, n), np.linspace(2, 1, m)),
        "max": lambda n, m: MaxNorm(),
        "local": lambda n, m: LocalMaxNorm(np.linspace(1, 2, n) / n, np.linspace(3, 1, m) / m),
    }[request.param]


def gaussian(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_norm_and_its_dual_are_norms(norm_for, shape):
    norm, x, y = norm_for(*shape), gaussian(shape), gaussian(shape, 1)
    for measure in norm, norm.dual:
        assert type(measure(x)) is float
        assert measure(0 * x) == measure(sp.csr_array(shape)) == 0 < measure(x)
        assert measure(x + y) <= (measure(x) + measure(y)) * (1 + 1e-8)
        for scale in -3, 1e-100, 1e100, 1e-200, 1e200:
            assert measure(scale * x) / abs(scale) == pytest.approx(measure(x), rel=1e-8)
            assert measure(sp.csr_array(scale * x)) / abs(scale) == pytest.approx(measure(x), 1e-8)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_inner_product_is_at_most_the_norm_times_the_dual_norm(norm_for, shape):
    norm, x = norm_for(*shape), gaussian(shape)
    for z in x, np.sign(x), gaussian(shape, 1):
        assert np.vdot(x, z) <= norm(x) * norm.dual(z) * (1 + 1e-12)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_norm_lies_between_the_bounds_that_the_certificate_uses(norm_for, shape):
    norm, left, right = norm_for(*shape), gaussian((shape[0], 3)), gaussian((shape[1], 3), 1)
    x = left @ right.T
    rows, cols = np.nonzero(x)
    assert WeightedTraceNorm(*norm.weights(shape))(x) <= norm(x) * (1 + 1e-12)
    assert norm(x) * (1 - 1e-8) <= norm.of_factors(left, right)
    assert norm(x) * (1 - 1e-8) <= norm.block_norm(shape).of_cells(rows, cols, x[rows, cols])


@pytest.mark.parametrize(
    "form",
    [np.int8, np.float32, np.ndarray.tolist, sp.csr_matrix, sp.csc_array, sp.lil_array],
)
def test_the_form_of_the_input_does_not_matter(norm_for, form):
    norm, x = norm_for(4, 6), np.random.default_rng(0).integers(-128, 128, (4, 6))
    x[1], x[:, 2] = 0, 0
    for measure in norm, norm.dual:
        assert measure(form(x)) == pytest.approx(measure(x.astype(float)), rel=1e-8)


def test_repeats_in_a_sparse_matrix_add_up_and_the_input_is_left_alone(norm_for):
    norm = norm_for(2, 2)
    z = sp.coo_array((np.int8([100, 100, 5, -5]), ([0, 0, 1, 1], [1, 1, 0, 0])))
    for measure in norm, norm.dual:
        assert measure(z) == pytest.approx(measure([[0, 200], [0, 0]]), rel=1e-8)
    assert z.data.tolist() == [100, 100, 5, -5]


@pytest.mark.parametrize("norm_for", ["trace", "weighted", "max"], indirect=True)
def test_the_dual_of_a_large_sparse_matrix_needs_no_dense_copy(norm_for):
    n, m = 30_000, 10_000
    norm, cols = norm_for(n, m), np.arange(n) % m
    values = np.where(cols == 7, -50.0, 1.0)
    tracemalloc.start()
    found = norm.dual(sp.coo_array((values, (np.arange(n), cols))), tol=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # With one entry in each row the columns are orthogonal, and every sign can be matched.
    p, q = norm.weights((n, m))
    spectral = np.sqrt(np.bincount(cols, values**2 / p) / q).max()
    exact = np.abs(values).sum() if isinstance(norm, MaxNorm) else spectral
    assert exact * (1 - 1e-12) <= found <= exact * (1 + 1e-4)
    assert peak < n * m * 8 / 10


def test_the_norm_of_a_huge_sparse_matrix_is_refused(norm_for):
    with pytest.raises(TooLargeError, match="dense copy"):
        norm_for(20_000, 20_000)(sp.eye_array(20_000))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1.0, np.nan]], r"matrix\[0, 1\] is NaN"),
        (sp.csr_array([[0.0, np.inf]]), r"matrix\[0, 1\] is inf"),
        ([1.0, 2.0], "2-dimensional"),
        ([[1j, 2.0]], "real numbers"),
        (np.ones((0, 2)), "at least one cell"),
    ],
)
def test_a_bad_matrix_is_refused_by_name(norm_for, matrix, message):
    for measure in norm_for(1, 2), norm_for(1, 2).dual:
        with pytest.raises(ValueError, match=message):
            measure(matrix)


@pytest.mark.parametrize("tol", [0, -1e-3, 1, np.nan, "tight"])
def test_a_bad_tolerance_is_refused(norm_for, tol):
    with pytest.raises(ValueError, match="tol must be"):
        norm_for(1, 1).dual([[1.0]], tol=tol)


def test_the_weight_sets_give_the_norm_of_a_matrix_of_rank_one(norm_for):
    norm, u, v = norm_for(7, 5), gaussian(7), gaussian(5, 1)
    rows, cols = norm.weight_set((7, 5))
    assert norm(np.outer(u, v)) ** 2 == pytest.approx(rows.support(u * u) * cols.support(v * v))
    for p in rows.centre, rows.feasible(u):
        assert ((rows.low <= p) & (p <= rows.high)).all()
        assert p.sum() == pytest.approx(rows.total)
    assert sum(map(Fraction, rows.feasible(u))) <= 1 or rows.fixed


def norm_under(p, q, matrix):
    """The norm that these sets of row and column weights define."""
    return prove(matrix, np.eye(matrix.shape[1]), (p, q), 1e-8).upper


def test_a_part_and_the_transpose_keep_their_norms(norm_for):
    norm, rows, cols = norm_for(7, 5), np.array([6, 0, 2]), np.array([4, 1, 0, 3])
    part, whole = gaussian((3, 4)), np.zeros((7, 5))
    whole[np.ix_(rows, cols)] = part
    p, q = norm.weight_set((7, 5))
    on_part = norm_under(p.restricted(rows), q.restricted(cols), part)
    assert on_part == pytest.approx(norm(whole), rel=2e-8)
    assert norm_under(q, p, whole.T) == pytest.approx(norm(whole), rel=2e-8)
