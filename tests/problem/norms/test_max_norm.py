import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag, hadamard, hilbert

from convexmc.interface.errors import TooLargeError
from convexmc.problem.norms import MaxNorm, max_norm
from convexmc.solvers.norms import max_dual
from convexmc.solvers.norms import max_norm as max_norm_solver

norm = MaxNorm()


def hard_matrices(n, seed):
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal
    gaussian, tall = normal((n, n + 1)), normal((n, 3))
    return {
        "gaussian": gaussian,
        "sign": np.sign(gaussian),
        "low rank": tall @ normal((3, n)),
        "nearly low rank": tall @ normal((3, n)) + 1e-5 * normal((n, n)),
        "semidefinite": tall @ tall.T,
        "tall": normal((3 * n, 2)),
        "blocks": block_diag(gaussian, 3 * normal((2, 2)), np.zeros((1, 2))),
        "weak block": block_diag(np.sign(gaussian), 1e-6 * tall),
        "sparse": gaussian * (rng.random((n, n + 1)) < 2 / n),
        "graded": gaussian * 10 ** rng.uniform(-6, 0, (n, 1)) * 10 ** rng.uniform(-6, 0, n + 1),
        "vanishing rows": gaussian * np.geomspace(1, 1e-200, n)[:, None],
        "heavy tails": rng.standard_cauchy((n, n)),
        "ties": np.kron(rng.integers(-1, 2, (4, 4)), np.ones((3, 2))),
        "near ties": np.outer(1 - 1e-6 * rng.random(n), normal(n)),
        "near identity": np.eye(n) + 1e-7 * normal((n, n)),
    }


KINDS = list(hard_matrices(2, 0))


def assert_proves(proof, x, tol):
    """Check both bounds from the evidence alone."""
    for weights in proof.p, proof.q:
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert proof.lower <= np.linalg.norm(np.sqrt(np.outer(proof.p, proof.q)) * x, "nuc")

    def longest(matrix):
        return np.linalg.norm(matrix, axis=1).max()

    rest = x - proof.left @ proof.right.T
    product = longest(proof.left) * longest(proof.right)
    assert product + min(longest(rest), longest(rest.T)) <= proof.upper
    assert 0 <= proof.upper - proof.lower <= tol * proof.upper
    assert 0 <= proof.gap <= tol


@pytest.mark.parametrize(
    ("x", "exact"),
    [
        (np.eye(9), 1),
        (np.ones((4, 7)), 1),
        ([[1, 1], [0, 1]], 2 / 3**0.5),
        ([[2, 1], [1, 3]], 3),
        (hilbert(30), 1),
        (np.outer([1, 2], [3, -4]), 8),
        ([[1, -7, 0, 7, 3]], 7),
        (hadamard(2), 2**0.5),
        (hadamard(64), 8),
        (block_diag(hadamard(16), [[4.5]], np.zeros((2, 3))), 4.5),
        (np.kron([[1, 1], [0, 1]], hadamard(4)), 4 / 3**0.5),
    ],
)
def test_the_bounds_enclose_known_max_norms(x, exact):
    proof = norm.proof(x)
    assert proof.lower <= exact <= proof.upper == norm(x) <= exact * (1 + 1e-8)


@pytest.mark.parametrize(
    ("n", "value"), [(4, 1.326123), (8, 1.510484), (16, 1.704480), (32, 1.905446)]
)
def test_triangular_ones_have_their_known_max_norms(n, value):
    assert norm(np.tri(n)) == pytest.approx(value, abs=5e-7)


@pytest.mark.parametrize(
    ("z", "exact"),
    [
        (hadamard(2), 2 * 2**0.5),
        (hadamard(64), 64**1.5),
        (np.tri(20), 210),
        (np.diag([3, 0, -4]), 7),
        ([[1, -7, 0, 3]], 11),
        (np.outer([1, -2], [3, -4, 5]), 36),
        (block_diag(hadamard(16), 1e-3 * hadamard(4)), 64.008),
    ],
)
def test_the_dual_is_just_above_its_known_values(z, exact):
    assert exact <= norm.dual(z) <= exact * (1 + 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_the_norm_and_its_dual_agree_with_their_sdps(kind):
    x = hard_matrices(5, 0)[kind]
    x, n = x / np.abs(x).max(), len(x)
    gram, t = cp.Variable((sum(x.shape),) * 2, PSD=True), cp.Variable()
    primal = cp.Problem(cp.Minimize(t), [gram[:n, n:] == x, cp.diag(gram) <= t])
    dual = cp.Problem(cp.Maximize(cp.sum(cp.multiply(x, gram[:n, n:]))), [cp.diag(gram) == 1])
    assert norm(x) == pytest.approx(primal.solve(solver="CLARABEL"), rel=2e-7)
    assert norm.dual(x) == pytest.approx(dual.solve(solver="CLARABEL"), rel=2e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "tol"), [(3, 1e-10), (17, 1e-3), (24, 1e-8), (45, 1e-8)])
def test_the_proof_holds_and_the_dual_closes_on_hard_matrices(kind, n, tol):
    x = hard_matrices(n, seed=n)[kind]
    proof = norm.proof(x, tol)
    assert_proves(proof, x, tol)
    # The weights give a Z of dual norm at most 1 with ⟨Z, X⟩ ≥ lower, so its dual norm is about 1.
    roots = np.sqrt(np.outer(proof.p, proof.q))
    u, _, vt = np.linalg.svd(roots * x, full_matrices=False)
    loose = max(tol, 1e-6)
    assert 1 - tol <= norm.dual(roots * (u @ vt), tol=loose) <= 1 / (1 - loose)
    assert norm.dual(x, tol=tol) * proof.upper >= np.vdot(x, x)


@pytest.mark.parametrize(("n", "m"), [(2000, 4), (1000, 12)])
def test_the_proof_closes_when_many_rows_nearly_tie(n, m):
    rng = np.random.default_rng(0)
    x = np.sign(rng.standard_normal((n, m))) + 1e-5 * rng.standard_normal((n, m))
    assert_proves(norm.proof(x), x, 1e-8)


def test_the_zero_matrix_has_a_proof():
    assert_proves(norm.proof(np.zeros((2, 3))), np.zeros((2, 3)), 0)


def test_the_dual_finds_the_rank_that_it_needs(monkeypatch):
    monkeypatch.setattr(max_dual, "ASCENT_FIRST_RANK", 1)
    assert norm.dual(sp.csr_array(hadamard(32))) == pytest.approx(32**1.5, rel=1e-8)


def test_a_matrix_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(max_norm, "MAX_CELLS", 8)
    with pytest.raises(TooLargeError, match="of_factors"):
        norm(np.eye(3))


def test_bounds_that_do_not_meet_raise(monkeypatch):
    x = hard_matrices(20, 0)["gaussian"]
    monkeypatch.setattr(max_norm_solver, "MAX_NORM_STEPS", 2)
    monkeypatch.setattr(max_dual, "ASCENT_ROUNDS", 1)
    for measure in norm, norm.dual:
        with pytest.raises(ValueError, match=r"is between .* ask for a larger tol"):
            measure(x)


@pytest.mark.parametrize("measure", [norm.proof, norm.dual])
def test_a_tolerance_below_rounding_raises(measure):
    with pytest.raises(ValueError, match="ask for"):
        measure(np.tri(5), tol=1e-16)
