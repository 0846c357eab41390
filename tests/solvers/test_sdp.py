"""The SDP: its formulation, each of its two libraries, and what it makes of their failures."""

import itertools
import signal
import threading
import time
from types import SimpleNamespace

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
import scs

import convexmc as cm
from benchmarks.random_problems import random_problem
from convexmc.program import Ball, Entries, Penalty, Program, Term
from convexmc.proof.certificate import certify
from convexmc.solvers import sdp
from convexmc.solvers.sdp.conic import clarabel_dual, factor_entries
from convexmc.solvers.sdp.formulation import Formulation
from convexmc.solvers.sdp.recovery import Recovery
from tests.problems import skewed_problem
from tests.program.test_extending import assert_certified_and_equal, squared, trace_of_semidefinite
from tests.solvers.semidefinite import FORMS, assert_optimal_for_the_max_norm, semidefinite_program

SHRINK = cm.Penalized(cm.Observations.from_dense(np.diag([5.0, 4, 3])), cm.TraceNorm(), 1)


def spoil_first_batch(monkeypatch, status):
    """Make SCS end its first batch with this status and, as it then does, with no point."""
    solve, statuses = scs.SCS.solve, [status]

    def spoiled(self, **options):
        raw = solve(self, **options)
        if statuses:
            raw["x"], raw["info"]["status_val"] = raw["x"] * np.nan, statuses.pop()
        return raw

    monkeypatch.setattr(scs.SCS, "solve", spoiled)


@pytest.mark.parametrize(
    "status", [scs.INFEASIBLE_INACCURATE, scs.UNBOUNDED_INACCURATE, scs.INDETERMINATE]
)
def test_a_guess_at_the_end_of_a_batch_does_not_end_the_solve(status, monkeypatch):
    spoil_first_batch(monkeypatch, status)
    assert cm.solve(SHRINK, "sdp").objective == pytest.approx(10.5)


def test_a_failure_of_scs_is_a_stall(monkeypatch):
    spoil_first_batch(monkeypatch, scs.FAILED)
    assert cm.solve(SHRINK, "sdp", strict=False).status == "stalled"


def test_the_program_has_the_problems_own_value_and_matrix():
    # Each entry of a diagonal matrix is lowered by lam·√(p_i·q_i): by 2, 1 and 6.
    norm = cm.WeightedTraceNorm([4, 1, 9], [1, 1, 4])
    problem = cm.Penalized(SHRINK.data, norm, 1)
    program = Formulation(problem.program, unit=0.1)
    assert program.cvxpy.solve("SCS", eps=1e-9) == pytest.approx(2 + 0.5 + 4.5 + 2 * 3 + 3)
    assert program.matrix.value == pytest.approx(np.diag([3, 3, 0]), abs=1e-6)


@pytest.mark.parametrize("form", ["penalized", "ball", "budget"])
@pytest.mark.parametrize("loss", cm.LOSSES)
@pytest.mark.parametrize("norm", ["weighted", "max"])
def test_clarabel_alone_gives_a_point_that_certifies(norm, loss, form):
    program = skewed_problem(norm, loss, form).compact.program
    recovery = Recovery(program, unit=0.5, objective_unit=3.0)
    assert clarabel_dual(recovery.cvxpy, np.inf)
    assert min(certify(program, each).gap for each in recovery.candidates(True)) < 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_a_semidefinite_x_is_recovered_with_a_dual_that_certifies_it(form):
    program, reference = semidefinite_program(form)
    recovery = Recovery(program, unit=0.5, objective_unit=3.0)
    assert clarabel_dual(recovery.cvxpy, np.inf)
    for candidate in recovery.candidates(any_rank=True):
        assert np.array_equal(candidate.left, candidate.right)
        proof = certify(program, candidate)
        assert_certified_and_equal(proof.lower, proof.upper, reference)


def test_the_weights_of_a_semidefinite_x_are_recovered_without_the_duals_own_diagonal():
    program, reference = semidefinite_program("penalty", "max")
    recovery = Recovery(program, unit=0.5, objective_unit=3.0)
    assert clarabel_dual(recovery.cvxpy, np.inf)
    assert_optimal_for_the_max_norm(program, reference, next(recovery.candidates()))


def semidefinite_diagonal(values, form, side):
    """The first entries of the diagonal of a semidefinite X are observed."""
    cells = Entries(np.arange(len(values)), np.arange(len(values)), (side, side))
    return Program([Term(squared(np.array(values)), cells)], trace_of_semidefinite(side), form)


def test_the_multiplier_of_a_semidefinite_ball_leaves_out_the_duals_own_diagonal():
    recovery = Recovery(semidefinite_diagonal([5.0, 4, 3, -7], Ball(6.0), 4), objective_unit=10)
    assert clarabel_dual(recovery.cvxpy, np.inf)
    assert recovery.lam() == pytest.approx(2)  # lowered by 2 and clipped at 0, they sum to 6


def test_the_unseen_rows_of_a_semidefinite_x_count_towards_the_limit():
    with pytest.raises(cm.TooLargeError, match="601 rows and columns"):
        sdp.require(semidefinite_diagonal([5.0, 4, 3], Penalty(1.0), sdp.MAX_SIZE + 1))


def test_a_budget_on_values_with_a_large_offset_is_certified():
    random = np.random.default_rng(0)
    data = cm.Observations.from_dense(101_325 + random.normal(size=(6, 5)))
    assert cm.solve(cm.MinNorm(data, cm.TraceNorm(), 0.1), "sdp", max_iter=20).certified


@pytest.mark.parametrize("seed", [500_093, 500_115, 2612])
def test_a_ball_whose_multiplier_is_far_from_1_is_certified(seed):
    assert cm.solve(random_problem(seed), "sdp", max_iter=12).certified


def test_the_multiplier_of_a_ball_is_the_lam_with_the_same_answer():
    recovery = Recovery(cm.NormBall(SHRINK.data, cm.TraceNorm(), 6).program, objective_unit=10)
    assert clarabel_dual(recovery.cvxpy, np.inf)
    assert recovery.lam() == pytest.approx(2)  # diag(5, 4, 3), lowered by 2, has norm 6


@pytest.mark.parametrize(
    ("pattern", "cliques"),
    [(np.eye(3), [2] * 3), (np.ones((4, 1)), [2] * 4), (np.ones((5, 2)), [3] * 5)],
    ids=["diagonal", "star", "two columns"],
)
def test_the_cost_of_clarabel_is_summed_over_the_cliques(pattern, cliques):
    expected = sum((k * (k + 1) // 2) ** 2 for k in cliques)
    block = sp.block_array([[None, sp.coo_array(pattern)], [sp.coo_array(pattern.T), None]])
    assert factor_entries(block.toarray() != 0) == expected


@pytest.mark.parametrize(("limit", "certified"), [(10**6, True), (10, False)])
def test_clarabel_takes_over_only_where_it_fits_in_memory(limit, certified, monkeypatch):
    monkeypatch.setattr(sdp, "scs_batches", lambda *arguments: itertools.repeat(False))
    monkeypatch.setattr(sdp, "MAX_FACTOR_ENTRIES", limit)
    assert cm.solve(SHRINK, "sdp", max_iter=20, strict=False).certified == certified


def test_scs_carries_on_after_a_panic_in_clarabel(monkeypatch):
    panics = []

    def panic(*arguments):
        panics.append(BaseException("index out of bounds"))
        raise panics[-1]

    spoil_first_batch(monkeypatch, scs.INDETERMINATE)
    monkeypatch.setattr(clarabel, "DefaultSolver", panic)
    assert cm.solve(
        cm.MinNorm(cm.Observations([0, 1], [0, 1], [1, 2]), cm.TraceNorm()), "sdp"
    ).certified
    assert len(panics) == 1


def watch_clarabel(monkeypatch, in_first_iteration):
    """Return a list that gets the number of each of Clarabel's iterations."""
    real, seen = clarabel.DefaultSolver, []

    def watched(*arguments):
        solver = real(*arguments)

        def set_callback(callback):
            def counted(info):
                seen.append(info.iterations)
                if len(seen) == 1:
                    in_first_iteration()
                return callback(info)

            solver.set_termination_callback(counted)

        return SimpleNamespace(set_termination_callback=set_callback, solve=solver.solve)

    monkeypatch.setattr(clarabel, "DefaultSolver", watched)
    return seen


def test_clarabel_stops_at_the_deadline(monkeypatch):
    seen = watch_clarabel(monkeypatch, lambda: None)
    clarabel_dual(Formulation(SHRINK.program).cvxpy, time.perf_counter())
    assert seen == [0]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_clarabel(monkeypatch):
    def press():
        time.sleep(0.05)  # until the main thread is waiting
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2)

    seen = watch_clarabel(monkeypatch, press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            clarabel_dual(Formulation(SHRINK.program).cvxpy, np.inf)
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen == [0]
