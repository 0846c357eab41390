"""The local max norm: its value and dual, and the way through the solvers and the files."""

import itertools
import json

import cvxpy as cp
import numpy as np
import pytest

import convexmc as cm
from convexmc.cli import main
from convexmc.files.suite import read_problem, write_problem
from convexmc.problem.solving import certify
from convexmc.program.candidate import Candidate
from tests.problem.norms.test_max_norm import KINDS, hard_matrices

NAN = np.nan
T = cm.Observations.from_dense([[5, 3, NAN, 1], [4, NAN, 1, 1], [1, 1, NAN, 5], [NAN, 1, 5, 4]])
SOLVERS = ["factored", "interior", "sdp"]


def uneven(shape, powers=(0.8, 0.6)):
    """A norm with caps that sum to 1 on a side whose power is 1, and to more below that."""
    shares = (np.geomspace(1, 0.03, size) for size in shape)
    return cm.LocalMaxNorm(*((p / p.sum()) ** k for p, k in zip(shares, powers, strict=True)))


def sparse_data(shape=(9, 12)):
    """Noisy values of rank 2, with nothing in the second row or the third column."""
    random = np.random.default_rng(0)
    x = random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1]))
    x = np.where(random.random(shape) < 0.6, x + 0.1 * random.normal(size=shape), NAN)
    x[1], x[:, 2] = NAN, NAN
    return cm.Observations.from_dense(x)


def least_over_weights(norm, z):
    """The dual norm: the least Σp for which [[diag p, Z], [Zᵀ, diag q]] is semidefinite."""
    p, q, d = cp.Variable(z.shape[0]), cp.Variable(z.shape[1]), cp.Variable()
    held = [p <= d * norm.row_caps, q <= d * norm.col_caps, cp.sum(p) <= d, cp.sum(q) <= d]
    block = cp.bmat([[cp.diag(p), z], [z.T, cp.diag(q)]])
    return cp.Problem(cp.Minimize(d), [*held, block >> 0]).solve(solver="CLARABEL")


def largest_over_weights(norm, data, lam=None):
    """The least norm that fits the data, or the penalised optimum, from the side of the weights."""
    p, q, z = (cp.Variable(size) for size in (*data.shape, len(data)))
    cells = np.eye(np.prod(data.shape))[:, data.rows * data.shape[1] + data.cols]
    matrix = cp.reshape(cells @ z, data.shape, order="C") / (lam or 1)
    held = [p <= norm.row_caps, q <= norm.col_caps, cp.sum(p) <= 1, cp.sum(q) <= 1]
    block = cp.bmat([[cp.diag(p), matrix], [matrix.T, cp.diag(q)]])
    value = data.values @ z - (cp.sum_squares(z) / 2 if lam else 0)
    return cp.Problem(cp.Maximize(value), [*held, block >> 0]).solve(solver="CLARABEL")


@pytest.mark.parametrize("kind", KINDS)
def test_the_norm_and_its_dual_agree_with_sdps_over_the_weights(kind):
    x = hard_matrices(5, 0)[kind]
    x, powers = x / np.abs(x).max(), [(0.8, 0.6), (1, 0.7), (0, 0.9)][KINDS.index(kind) % 3]
    norm = uneven(x.shape, powers)
    whole = cm.Observations.from_dense(x)
    assert norm(x) == pytest.approx(largest_over_weights(norm, whole), rel=1e-6)
    assert norm.dual(x) == pytest.approx(least_over_weights(norm, x), rel=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("powers", [(0.8, 0.6), (1, 0.9), (1 - 1e-9, 0.99)])
def test_the_evidence_proves_both_bounds_on_hard_matrices(kind, powers):
    x = hard_matrices(24, 1)[kind]
    norm = uneven(x.shape, powers)
    proof = norm.proof(x)
    for weights, caps in (proof.p, norm.row_caps), (proof.q, norm.col_caps):
        assert ((weights >= 0) & (weights <= caps * (1 + 1e-14))).all()
        assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert proof.lower <= np.linalg.norm(np.sqrt(np.outer(proof.p, proof.q)) * x, "nuc")
    assert norm.of_factors(proof.left, proof.right) <= proof.upper <= proof.lower / (1 - 1e-8)
    assert proof.left @ proof.right.T == pytest.approx(x, abs=1e-6 * np.abs(x).max())
    assert norm.dual(x) * proof.upper >= np.vdot(x, x)


def test_the_norm_of_a_diagonal_matrix_fills_the_caps_from_its_largest_entry_down():
    proof = cm.LocalMaxNorm([0.4] * 4, [0.4] * 4).proof(np.diag([1, -5, 3, 2]))
    assert proof.lower <= 0.4 * 5 + 0.4 * 3 + 0.2 * 2 <= proof.upper


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_tau_runs_from_the_weighted_trace_norm_to_the_max_norm(alpha):
    data = sparse_data()
    x, weighted = (
        data.cells.adjoint(data.values).toarray(),
        cm.WeightedTraceNorm.empirical(data, alpha),
    )
    first, between, last = (cm.LocalMaxNorm.empirical(data, alpha, tau) for tau in (0, 0.1, 1))
    for local, other in (first, weighted), (last, cm.MaxNorm()):
        assert local.fixed == other.fixed
        assert (local(x), local.dual(x)) == pytest.approx((other(x), other.dual(x)), rel=2e-8)
    assert 1.01 * first(x) < between(x) < last(x) / 1.01


def test_a_line_with_a_cap_of_zero_is_free_so_it_may_have_no_observation():
    norm = cm.LocalMaxNorm([0.7, 0, 0.7], [1, 1, 0])
    x = [[2, 0, 1e15], [1e15, 1e15, 1], [0, 1, 0]]
    assert norm(x) == pytest.approx(np.sqrt(0.7 * 2**2 + 0.3 * 1**2))
    assert norm([[0, 0, 1], [1, 1, 1], [0, 0, 1]]) == 0
    assert norm.dual([[0, 0, 1], [0, 0, 0], [0, 0, 0]]) == np.inf
    with pytest.raises(ValueError, match=r"row 1 has observations.* but norm weight 0"):
        cm.Penalized(cm.Observations([1], [0], [1.0], (3, 3)), norm, 1.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cm.LocalMaxNorm([0.3, 0.3, 0.3], [1]), "row_caps sum to 0.9, so no weights"),
        (lambda: cm.LocalMaxNorm([1], [0.5, 0.5 - 1e-12]), "col_caps sum to 0.999999999999,"),
        (lambda: cm.LocalMaxNorm([2, -1], [1]), "must not be negative"),
        (lambda: cm.LocalMaxNorm([1, NAN], [1]), "NaN"),
        (lambda: cm.LocalMaxNorm([1, 1e-200], [1]), "must be 0 or at least 1e-120"),
        (lambda: cm.LocalMaxNorm.empirical(T, tau=1.5), "tau must be between 0 and 1"),
        (lambda: cm.Penalized(T, uneven((4, 5)), 1.0), "caps have lengths 4 and 5"),
    ],
)
def test_bad_caps_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize(("cap", "value"), [(0.25, 15.895446), (0.3, 16.999531), (1, 17.4)])
def test_each_solver_finds_the_known_optima(cap, value, solver):
    solution = cm.solve(cm.Penalized(T, cm.LocalMaxNorm([cap] * 4, [cap] * 4), 4), solver, 1e-7)
    assert solution.objective == pytest.approx(value, abs=3e-6)


@pytest.mark.parametrize("powers", [(0.8, 0.6), (0.95, 0.6), (0.6, 1), (0.99, 0.99)], ids=str)
@pytest.mark.parametrize("lam", [None, 3.0], ids=["exact", "penalized"])
def test_empty_lines_may_leave_caps_that_sum_to_less_than_one(powers, lam):
    data = sparse_data()
    norm = uneven(data.shape, powers)
    problem = cm.Penalized(data, norm, lam) if lam else cm.MinNorm(data, norm)
    optimum = largest_over_weights(norm, data, lam)
    for solver in "auto", "interior", "sdp":
        assert cm.solve(problem, solver).objective == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute(), cm.Hinge(), cm.Logistic()], ids=str)
def test_the_solvers_agree_under_a_radius_and_under_a_budget(loss):
    data = T.with_values(np.sign(T.values - 2)) if loss.takes_labels else T
    norm = uneven(data.shape)
    for problem in cm.NormBall(data, norm, 0.7, loss), cm.MinNorm(data, norm, 4.0, loss):
        for one, other in itertools.permutations([cm.solve(problem, s) for s in SOLVERS], 2):
            assert one.lower_bound <= other.objective


def test_weights_above_their_caps_prove_no_more_than_the_optimum():
    problem = cm.Penalized(T, cm.LocalMaxNorm([0.3] * 4, [0.3] * 4), 4)
    theirs = cm.solve(cm.Penalized(T, cm.MaxNorm(), 4)).certificate.candidate
    random = np.random.default_rng(0)
    for spread in np.linspace(0, 1, 30):
        weights = tuple(p * np.exp(spread * random.normal(size=4)) for p in theirs.weights)
        proof = certify(problem, Candidate(theirs.left, theirs.right, theirs.dual, weights))
        assert 0 < proof.lower <= 16.999531 <= proof.upper


def test_the_path_begins_where_the_optimum_leaves_zero():
    data = sparse_data()
    norm = uneven(data.shape)
    top = least_over_weights(norm, data.cells.adjoint(data.values).toarray())
    assert cm.lam_max(data, norm) == pytest.approx(top, rel=1e-6)
    ranks = [solution.rank for solution in cm.path(data, norm, 4, lowest=0.5)]
    assert ranks[0] == 0 < min(ranks[1:])


@pytest.mark.parametrize("tau", [0, 0.2])
def test_check_tells_the_optimum_from_that_of_the_max_norm(tau):
    problem = cm.Penalized(T, cm.LocalMaxNorm.empirical(T, tau=tau), 4)
    assert cm.check(problem, cm.solve(problem, tol=1e-8).to_dense()).verdict == "optimal"
    other = cm.solve(cm.Penalized(T, cm.MaxNorm(), 4))
    assert cm.check(problem, other.to_dense()).verdict == "suboptimal"


@pytest.mark.parametrize("solver", sorted(cm.SOLVERS.keys() - set(SOLVERS)))
def test_a_method_for_another_norm_refuses(solver):
    for problem in cm.Penalized(T, uneven(T.shape), 4), cm.NormBall(T, uneven(T.shape), 1):
        with pytest.raises(ValueError, match=r"norm.*factored"):
            cm.solve(problem, solver)


def test_a_saved_solution_and_an_exported_problem_keep_their_caps(tmp_path):
    data = sparse_data()
    problem = cm.Penalized(data, uneven(data.shape), 3.0)
    cm.save(cm.solve(problem), tmp_path / "solution.npz")
    write_problem(problem, tmp_path / "problem.json")
    loaded = cm.load(tmp_path / "solution.npz")
    assert loaded.certified
    for norm in loaded.problem.norm, read_problem(tmp_path / "problem.json").norm:
        assert np.array_equal(norm.row_caps, problem.norm.row_caps)
        assert np.array_equal(norm.col_caps, problem.norm.col_caps)


def test_the_command_line_gives_tau_to_the_norm_or_to_the_loss(tmp_path, capsys):
    file = tmp_path / "diagonal.csv"
    np.savetxt(file, np.diag([1, 5, 3, 2]), delimiter=",")
    common = [str(file), "--layout", "wide", "--norm", "local"]
    assert main(["norm", *common, "--tau", "0.25", "--json"]) == 0
    cap = 0.25**0.75
    value = json.loads(capsys.readouterr().out)["value"]
    assert value == pytest.approx(5 * cap + 3 * cap + 2 * (1 - 2 * cap))

    solve = ["solve", *common, "--lam", "1", "--tau", "0.25", "-o", str(tmp_path / "x.npz")]
    assert main(solve) == 0
    assert cm.load(tmp_path / "x.npz").problem.norm.row_caps == pytest.approx([cap] * 4)
    assert main([*solve, "--loss", "quantile"]) == 2
    assert "--norm-tau" in capsys.readouterr().err
    assert main([*solve, "--loss", "quantile", "--norm-tau", "0.5"]) == 0
    problem = cm.load(tmp_path / "x.npz").problem
    assert (problem.loss.tau, *problem.norm.col_caps) == pytest.approx([0.25] + [0.5] * 4)


def test_the_dual_closes_when_only_rows_of_tiny_entries_are_below_their_caps():
    random = np.random.default_rng(1)
    z = random.normal(size=(20, 30)) * (random.random((20, 30)) < 0.3)
    z[:, 0], z[8:] = z[:, 0] + 1, 1e-6 * z[8:]
    norm = cm.LocalMaxNorm(np.full(20, 0.1), np.full(30, 1 / 30))
    # The eight large rows have their caps, and the rest add only their squares, of about 1e-12.
    assert norm.dual(z) == pytest.approx(np.linalg.norm(z[:8], 2) * np.sqrt(10 * 30), rel=2e-8)
