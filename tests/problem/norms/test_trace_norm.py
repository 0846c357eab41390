import numpy as np
import pytest
import scipy.sparse as sp

from convexmc.problem.norms import TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations

# The rows hold 3/4, 1/4 and none of the observations, and the columns half each.
DATA = Observations([0, 0, 0, 1], [0, 0, 1, 1], [5.0, 1.0, 0.0, 2.0], shape=(3, 2))


def path(n):
    """A matrix whose top singular values, 2cos(kπ/(2n + 1)), are tightly clustered."""
    return sp.eye_array(n) + sp.eye_array(n, k=1)


def test_the_trace_norm_sums_the_singular_values_and_its_dual_takes_the_largest():
    x = [[3, 0], [4, 5]]  # singular values √45 and √5
    assert TraceNorm()(x) == pytest.approx(4 * 5**0.5)
    assert TraceNorm().dual(x) == pytest.approx(3 * 5**0.5)


def test_given_weights_are_used_as_given():
    norm, x = WeightedTraceNorm([4, 9], [1, 16]), np.diag([1.0, -3.0])
    assert norm(x) == pytest.approx(2 * 1 + 12 * 3)
    assert norm.dual(x) == pytest.approx(1 / 2)


@pytest.mark.parametrize(
    ("norm", "p", "q"),
    [
        (WeightedTraceNorm.empirical(DATA), [13 / 24, 7 / 24, 4 / 24], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.empirical(DATA, 1), [3 / 4, 1 / 4, 0], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.empirical(DATA, 0), [1 / 3, 1 / 3, 1 / 3], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.smoothed([9, 1], [2, 0], 0.25), [0.6, 0.4], [5 / 8, 3 / 8]),
        (WeightedTraceNorm.geometric(DATA), [1 / 2, 12**-0.5, 0], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.geometric(DATA, 1), [3 / 4, 1 / 4, 0], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.geometric(DATA, 0), [1 / 3, 1 / 3, 1 / 3], [1 / 2, 1 / 2]),
        (WeightedTraceNorm.transductive(DATA, [2], [0], 1), [0.6, 0.2, 0.2], [0.6, 0.4]),
        (WeightedTraceNorm.transductive(DATA, [2], [0]), [7 / 15, 4 / 15, 4 / 15], [0.55, 0.45]),
        (WeightedTraceNorm.transductive(DATA, [], [], 1), [3 / 4, 1 / 4, 0], [1 / 2, 1 / 2]),
    ],
)
def test_weights_follow_their_formulas(norm, p, q):
    assert norm.p == pytest.approx(p)
    assert norm.q == pytest.approx(q)


def test_an_observation_counts_as_many_times_as_its_weight():
    norm = WeightedTraceNorm.empirical(Observations([0, 1], [1, 0], [1, 1], weights=[4, 1]), 1)
    assert norm.p == pytest.approx([0.8, 0.2])
    assert norm.q == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_dual_is_infinite_only_if_an_entry_meets_a_zero_weight(form):
    norm = WeightedTraceNorm([4, 0], [0, 1])
    assert norm.dual(form([[0, 6], [0, 0]])) == pytest.approx(3)
    assert norm.dual(form([[0, 6], [0, 1]])) == norm.dual(form([[1, 6], [0, 0]])) == np.inf


def test_balanced_factors_keep_the_matrix_and_attain_the_norm():
    rng = np.random.default_rng(0)
    norm = WeightedTraceNorm(rng.random(6), rng.random(5))
    left, right = rng.standard_normal((6, 3)), rng.standard_normal((5, 3))
    u, v = norm.balance(left, right)
    np.testing.assert_allclose(u @ v.T, left @ right.T)
    assert norm.of_factors(u, v) == pytest.approx(norm(left @ right.T))


@pytest.mark.parametrize("tol", [1e-2, 1e-8, 1e-11])
def test_the_sparse_dual_is_an_upper_bound_within_tol(tol):
    rng = np.random.default_rng(0)
    z = sp.random_array((300, 400), density=0.05, rng=rng, data_sampler=rng.standard_normal)
    exact = np.linalg.norm(z.toarray(), 2)
    assert exact * (1 - 1e-14) <= TraceNorm().dual(z, tol=tol) <= exact / (1 - tol)


def test_a_cluster_too_tight_for_lanczos_is_settled_densely_or_refused(monkeypatch):
    exact = 2 * np.cos(np.pi / 1801)
    assert TraceNorm().dual(path(900)) == pytest.approx(exact, rel=1e-12)
    monkeypatch.setattr("convexmc.proof.norms._LAPACK_SIDE", 0)
    with pytest.raises(ValueError, match="ask for a larger tol"):
        TraceNorm().dual(path(900))
    assert TraceNorm().dual(path(900), tol=1e-3) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WeightedTraceNorm([1, -1], [1]), r"p\[1\] is -1"),
        (lambda: WeightedTraceNorm([1], [np.nan]), r"q\[0\] is NaN"),
        (lambda: WeightedTraceNorm([0, 0], [1]), "at least one positive"),
        (lambda: WeightedTraceNorm([1], [1])(np.eye(2)), "lengths 1 and 1"),
        (lambda: WeightedTraceNorm([1], [1]).dual(sp.eye_array(2)), "lengths 1 and 1"),
        (lambda: WeightedTraceNorm.empirical(DATA, 1.5), "alpha"),
        (lambda: WeightedTraceNorm.geometric(DATA, -0.5), "alpha"),
        (lambda: WeightedTraceNorm.transductive(DATA, [3], [0]), "test_rows is out of range"),
        (lambda: WeightedTraceNorm.transductive(DATA, [0, 1], [0]), "same length"),
    ],
)
def test_bad_weights_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
