"""What only the interior-point method has: cliques, and problems too degenerate to descend."""

import cvxpy as cp
import numpy as np
import pytest

import convexmc as cm
from benchmarks.hard import band, pascals
from benchmarks.sweep import holds_exactly
from convexmc.program import Penalty, Program
from convexmc.solvers.driver import drive
from convexmc.solvers.interior import MAX_WORK, cliques
from convexmc.solvers.interior.cliques import chain
from convexmc.solvers.presolve import Presolve
from tests.problems import NORMS, norm_named
from tests.program.test_extending import assert_certified_and_equal, classes, sensing
from tests.solvers.semidefinite import FORMS, assert_optimal_for_the_max_norm, semidefinite_program


def shuffled_band(seed, size=400, width=2):
    random = np.random.default_rng(seed)
    data = band(random, size, width).data
    return cm.Observations(random.permutation(size)[data.rows], data.cols, data.values)


@pytest.mark.parametrize("seed", range(3))
def test_each_cell_of_a_shuffled_band_lies_in_its_own_small_clique(seed):
    problem = cm.MinNorm(shuffled_band(seed, 400, 6), cm.TraceNorm())
    order, cuts, owner, *_ = chain(problem.program)
    places = np.argsort(order)
    for nodes in problem.data.rows, 400 + problem.data.cols:
        assert ((cuts[owner] <= places[nodes]) & (places[nodes] < cuts[owner + 2])).all()
    assert np.diff(cuts).max() <= 26


def test_a_random_pattern_is_one_clique():
    rows, cols = np.nonzero(np.random.default_rng(0).random((40, 40)) < 0.3)
    problem = cm.MinNorm(cm.Observations(rows, cols, rows + 1.0), cm.TraceNorm())
    assert list(chain(problem.program).cuts) == [0, 0, 80]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_a_chain_of_cliques_has_the_optimum_of_the_first_order_solver(norm, form, monkeypatch):
    monkeypatch.setattr(cliques, "WORK_PER_CLIQUE", 0)  # or so small a band would be one clique
    data = shuffled_band(0, 100, 3)
    problem = form(data, norm_named(norm, data), 0.7 * data.values @ data.values / 2, cm.Huber())
    if form is not cm.MinNorm:
        size = cm.lam_max(data, problem.norm, problem.loss)
        problem = form(
            data, problem.norm, size / 2 if form is cm.Penalized else 50 / size, cm.Huber()
        )
    assert len(chain(Presolve(problem.program).program).cuts) > 5
    solution = cm.solve(problem, "interior")
    assert holds_exactly(solution)
    rough = cm.solve(problem, "factored", 1e-4)
    assert rough.lower_bound <= solution.objective <= rough.objective * (1 + 1e-6)


def test_blocks_that_share_no_line_have_the_sum_of_their_norms():
    rows, cols = np.nonzero(np.kron(np.eye(30), np.ones((8, 8))))
    problem = cm.MinNorm(cm.Observations(rows, cols, 1.0 + rows // 8), cm.TraceNorm())
    assert len(chain(problem.program).cuts) > 5
    solution = cm.solve(problem, "interior")
    assert solution.objective == pytest.approx(8 * 465, rel=1e-6)
    assert np.count_nonzero(solution.to_dense()) == len(rows)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", [lambda r: band(r, 70, 5), lambda r: pascals(r, 35)])
def test_a_band_and_a_vast_offset_certify_by_default(make, seed):
    solution = cm.solve(make(np.random.default_rng(seed)))
    assert holds_exactly(solution)
    assert len(solution.history) < 100


def test_a_problem_past_the_limit_is_refused_naming_what_to_use():
    data = cm.Observations.from_dense(np.ones((110, 110)))
    problem = cm.Penalized(data, cm.TraceNorm(), 1)
    assert chain(problem.program).work > MAX_WORK
    with pytest.raises(cm.TooLargeError, match=r'side 12,100 .* solver="auto"'):
        cm.solve(problem, "interior")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("features", [False, True])
def test_a_semidefinite_x_is_certified_and_agrees_with_cvxpy(form, features):
    program, reference = semidefinite_program(form, features=features)
    proof = drive(program, "interior").certificate
    assert_certified_and_equal(proof.lower, proof.upper, reference)
    assert np.array_equal(proof.candidate.left, proof.candidate.right)


def test_a_semidefinite_x_may_have_weights_that_are_not_fixed():
    program, reference = semidefinite_program("penalty", "max")
    found = drive(program, "interior").certificate.candidate
    assert_optimal_for_the_max_norm(program, reference, found)


def test_an_operator_of_any_kind_is_solved():
    term, norm, loss, size = sensing(np.random.default_rng(0))
    proof = drive(Program([term], norm, Penalty(1.0)), "interior").certificate
    assert proof.gap <= 1e-6
    assert proof.upper == pytest.approx(cp.Problem(cp.Minimize(loss + size)).solve(cp.CLARABEL))


def test_a_loss_that_is_not_separable_is_refused_by_name():
    term, norm, *_ = classes(np.random.default_rng(0))
    needs = r'interior-point method needs a sum over single entries.* solver="auto"'
    with pytest.raises(ValueError, match=needs):
        drive(Program([term], norm, Penalty(1.0)), "interior")


def test_a_cap_on_the_rank_is_refused_by_name():
    problem = cm.Penalized(cm.Observations.from_dense(np.eye(3)), cm.TraceNorm(), 0.5)
    with pytest.raises(ValueError, match=r'interior solver cannot cap the rank; .*"factored"'):
        cm.solve(problem, "interior", max_rank=1)
