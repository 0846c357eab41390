import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize

from convexmc.interface.errors import TooLargeError
from convexmc.linalg import partial_svd
from convexmc.solvers import prox
from convexmc.solvers.prox import svt

N, M = 330, 260  # large enough for the partial SVD


def full_svt(matrix, threshold):
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return (u * np.maximum(s - threshold, 0)) @ vt


def assert_matches_twin(result, matrix, threshold, rank=None):
    u, s, v = result
    dense = matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix, dtype=float)
    error = np.linalg.norm((u * s) @ v.T - full_svt(dense, threshold), 2)
    assert error <= 1e-11 * np.linalg.norm(dense, 2)
    np.testing.assert_allclose(u.T @ u, np.eye(len(s)), atol=1e-12)
    np.testing.assert_allclose(v.T @ v, np.eye(len(s)), atol=1e-12)
    assert (s > 0).all()
    assert (np.diff(s) <= 0).all()
    assert rank is None or len(s) == rank


def with_spectrum(head, tail=0.5):
    rng = np.random.default_rng(0)
    s = np.concatenate([head, np.linspace(tail, 0, M - len(head))])
    u, v = (np.linalg.qr(rng.standard_normal((side, M)))[0] for side in (N, M))
    return (u * s) @ v.T


def noise(n=N, m=M, density=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return sp.random_array((n, m), density=density, rng=rng, data_sampler=rng.standard_normal)


@pytest.fixture
def partial_only(monkeypatch):
    def step(a, threshold, known, block, depth):
        assert known.shape[1] + block.shape[1] < len(known), "took the whole SVD"
        return partial_svd.partial_svt(a, threshold, known, block, depth)

    monkeypatch.setattr(prox, "partial_svt", step)


HARD = {
    "identity, below": (lambda: sp.eye_array(M), 2.0, 0),
    "identity, at the threshold": (lambda: sp.eye_array(M), 1.0, 0),
    "all ones": (lambda: np.ones((N, M)), 1.0, 1),
    "all ones, threshold 0": (lambda: np.ones((N, M)), 0.0, 1),
    "more ties than the block": (lambda: with_spectrum([3.0] * 20), 1.0, 20),
    "tied diagonal": (lambda: sp.diags_array([3.0] * 20 + [1.0] * 300), 2.0, 20),
    "large value in the small block": (
        lambda: sp.block_diag([noise(), sp.coo_array([[50.0]])]),
        20.0,
        1,
    ),
    "values at the threshold": (lambda: with_spectrum([3.0, 2.0, 1.0, 1.0]), 1.0, 2),
    "values astride it": (lambda: with_spectrum([3.0, 1 + 1e-9, 1 - 1e-9], 0.999), 1.0, 2),
    "graded": (lambda: with_spectrum([1e10, 1e6, 1e3, 2.0]), 1.0, 4),
    "zero": (lambda: sp.csr_array((N, M)), 1.0, 0),
    "zero, threshold 0": (lambda: np.zeros((N, M)), 0.0, 0),
    "huge threshold": (noise, 1e300, 0),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("case", HARD)
def test_partial_svd_matches_the_full_svd(case, transposed, partial_only):
    build, threshold, rank = HARD[case]
    matrix = build().T if transposed else build()
    assert_matches_twin(svt(matrix, threshold), matrix, threshold, rank)


@pytest.mark.parametrize(
    ("matrix", "threshold", "rank"),
    [
        (sp.eye_array(M), 0.5, M),
        (noise(), 1.0, None),
        (np.diag([5, 4, 3]), 4, 1),
        ([[3.0, 4.0]], 1.0, 1),
        (np.ones((1, 50_000), dtype=np.float32), 1.0, 1),
        (sp.csc_matrix(np.ones((7, 1), dtype=bool)), 1.0, 1),
        ([[-2.0]], 2.0, 0),
    ],
)
def test_small_matrices_and_high_ranks_match_the_full_svd(matrix, threshold, rank):
    assert_matches_twin(svt(matrix, threshold), matrix, threshold, rank)


@pytest.mark.parametrize("seed", range(6))
def test_sparse_plus_low_rank_matches_the_full_svd_of_the_sum(seed, partial_only):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(210, 300, 2)
    sparse = noise(n, m, seed=seed)
    left, right = rng.standard_normal((n, 4)), rng.standard_normal((m, 4))
    total = sparse + left @ right.T
    threshold = np.linalg.svd(total, compute_uv=False)[2 * seed : 2 * seed + 2].mean()
    result = svt(sparse, threshold, low_rank=(left, right))
    assert_matches_twin(result, total, threshold, 2 * seed + 1)


def test_terms_that_cancel_leave_nothing(partial_only):
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((N, 2)), rng.standard_normal((M, 2))
    assert svt(-left @ right.T, 0.0, low_rank=(left, right)).s.size == 0


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_result_scales_with_the_matrix(scale, partial_only):
    matrix, factors = with_spectrum([3.0, 2.0]), (np.ones((N, 1)), np.ones((M, 1)))
    u, s, v = svt(scale * matrix, scale, low_rank=(factors[0], scale * factors[1]))
    assert_matches_twin((u, s / scale, v), matrix + 1, 1.0, 3)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("kind", ["wrong block", "zeros", "repeats", "empty"])
def test_a_misleading_start_changes_nothing(kind, transposed, partial_only):
    matrix = sp.block_diag([with_spectrum([3.0, 2.0]), sp.coo_array([[1.001]])]).toarray()
    matrix = matrix.T if transposed else matrix
    exact = np.linalg.svd(matrix)[2].T
    start = {
        "wrong block": exact[:, [0, 1, *range(3, 20)]],
        "zeros": 0 * exact[:, :3],
        "repeats": exact[:, [0, 0, 0]],
        "empty": exact[:, :0],
    }[kind]
    assert_matches_twin(svt(matrix, 1.0, start=start), matrix, 1.0, 3)


def test_the_proof_catches_a_value_that_the_search_missed(monkeypatch, partial_only):
    matrix = sp.block_diag([with_spectrum([3.0]), sp.coo_array([[1.001]])])
    search, calls = partial_svd.leading_vectors, []

    def blind_at_first(a, known, block, count, depth):
        calls.append(count)
        if len(calls) == 1:
            block[-1] = 0  # the small block is then out of the Krylov space's reach
        values, vectors = search(a, known, block, count, depth)
        assert len(calls) > 1 or np.abs(vectors[-1]).max() < 1e-3
        return values, vectors

    monkeypatch.setattr(partial_svd, "leading_vectors", blind_at_first)
    start = np.linalg.svd(matrix.toarray())[2][:1].T
    assert_matches_twin(svt(matrix, 1.0, start=start), matrix, 1.0, 2)


def test_a_large_matrix_is_never_made_dense():
    n, m = 20_000, 10_000
    diagonal = sp.diags_array(np.linspace(0, 1, m), shape=(n, m))
    left, right = np.eye(n, 1, -(n - 1)), 5 * np.eye(m, 1)  # one entry, in an empty row and column
    tracemalloc.start()
    result = svt(diagonal, 2.0, low_rank=(left, right))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.s == pytest.approx([3.0], rel=1e-12)
    assert peak < n * m * 8 / 10


def test_a_rank_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(prox, "MAX_BLOCK_CELLS", 20_000)
    with pytest.raises(TooLargeError, match="raise the threshold"):
        svt(sp.eye_array(1000), 0.5)


def test_the_same_call_gives_the_same_bits():
    for first, second in zip(svt(noise(), 7.5), svt(noise(), 7.5), strict=True):
        assert first.size
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"matrix": [[1.0, np.nan]]}, r"matrix\[0, 1\] is NaN"),
        ({"matrix": sp.csr_array([[0.0, np.inf]])}, r"matrix\[0, 1\] is inf"),
        ({"matrix": [1.0, 2.0]}, "2-dimensional"),
        ({"matrix": sp.coo_array([1.0, 2.0])}, "2-dimensional"),
        ({"matrix": sp.csr_array([[1j]])}, "real numbers"),
        ({"matrix": np.ones((0, 2))}, "at least one cell"),
        ({"threshold": -1.0}, "threshold must be"),
        ({"threshold": np.nan}, "threshold must be"),
        ({"low_rank": np.ones((3, 2))}, "must be a pair"),
        ({"low_rank": (np.ones((3, 1)), np.ones((1, 2)))}, r"shapes \(3, k\) and \(2, k\)"),
        ({"low_rank": (np.ones((3, 1)), np.full((2, 1), np.inf))}, "must be finite"),
        ({"start": np.ones((3, 1))}, "start must have 2 rows"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        svt(**{"matrix": np.ones((3, 2)), "threshold": 1.0} | arguments)


@pytest.mark.usefixtures("partial_only")
@pytest.mark.parametrize(
    ("head", "thresholds", "lowered"),
    [
        ([9.0, 7.0, 5.0, 4.0, 2.0], [0, 0, 3], [9, 7, 2, 1]),
        ([9.0, 7.0, 5.0], [1, 2, 6], [8, 5]),
        ([3.0] * 6, [1, 1, 2, 100], [2, 2, 1]),
        ([], [0, 0.1, 100], [0.5, 0.4 - 0.5 / (M - 1)]),
    ],
)
def test_each_singular_value_is_lowered_by_its_own_threshold(head, thresholds, lowered):
    matrix = with_spectrum(head)
    for a in matrix, matrix.T:
        u, s, v = svt(a, thresholds)
        np.testing.assert_allclose(s, lowered, atol=1e-10)
        values = np.linalg.svd(a, compute_uv=False)[: len(s)]
        np.testing.assert_allclose(u.T @ a @ v, np.diag(values), atol=1e-10)


@pytest.mark.usefixtures("partial_only")
def test_a_value_below_the_next_threshold_is_not_missed_if_it_should_come_first():
    """The start is an exact singular vector, and the larger value hides atop a long slope."""
    values = np.append([1.0, 1.0001], np.linspace(0.9999, 0, 3000))
    found = svt(sp.diags_array(values), [0.5, 10], start=np.eye(len(values), 1))
    np.testing.assert_allclose(found.s, [0.5001], atol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_no_search_beats_the_step_of_the_weighted_nuclear_norm(seed):
    rng = np.random.default_rng(seed)
    matrix, thresholds = rng.standard_normal((3, 2)), np.sort(rng.random(2))

    def objective(x):
        x = x.reshape(3, 2)
        return np.sum((x - matrix) ** 2) / 2 + thresholds @ np.linalg.svd(x, compute_uv=False)

    u, s, v = svt(matrix, thresholds)
    searched = min(minimize(objective, rng.standard_normal(6)).fun for _ in range(4))
    assert searched - 1e-4 <= objective(u * s @ v.T) <= searched + 1e-12


@pytest.mark.parametrize(
    ("thresholds", "cause"),
    [
        ([2, 1], r"must not fall.*threshold\[1\] is 1"),
        ([-1, 1], "must not be negative"),
        ([0, np.nan], "finite"),
        ([], "from 1 to 2"),
        ([1, 2, 3], "has 2 singular values"),
    ],
)
def test_a_bad_vector_of_thresholds_is_refused(thresholds, cause):
    with pytest.raises(ValueError, match=cause):
        svt(np.ones((3, 2)), thresholds)
