import time
from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from convexmc.oracle import convergence, verdict

DATA = cm.Observations.from_dense(np.diag([5.0, 4, 3]))
SHRINK = cm.Penalized(DATA, cm.TraceNorm(), 1)  # the optimum is diag(4, 3, 2), at 10.5
ERRORS = 10.0 ** -np.arange(5)


def in_place():
    x = np.diag([0.0, 3, 2])
    for error in ERRORS:
        x[0, 0] = 4 + error
        yield x


def test_each_iterate_gets_tight_bounds_although_the_solver_overwrites_it():
    found = convergence(SHRINK, in_place())
    truth = ERRORS**2 / 2 / (10.5 + ERRORS**2 / 2)
    assert (found.excess[:, 0] <= truth).all()
    assert (truth <= found.excess[:, 1]).all()
    assert np.ptp(found.excess, axis=1).max() < 2e-9
    assert found.iterations.tolist() == [1, 2, 3, 4, 5]
    assert found.reached(1e-6) == (4, found.seconds[3])
    assert found.reached(1e-12) is None


def test_only_the_solver_is_on_the_clock(monkeypatch):
    clock, evaluate = [0.0], verdict.achieved

    def solver():
        for x in in_place():
            clock[0] += 1
            yield x

    def slowly(*args):
        clock[0] += 100
        return evaluate(*args)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(verdict, "achieved", slowly)
    assert convergence(SHRINK, solver()).seconds.tolist() == [1, 2, 3, 4, 5]
    assert clock[0] == 505


def test_a_good_reference_spares_the_solve_and_a_wrong_one_changes_nothing(monkeypatch):
    wrong, right = cm.solve(replace(SHRINK, lam=2)), cm.solve(SHRINK, tol=1e-10)
    assert convergence(SHRINK, in_place(), reference=wrong).reached(1e-6)[0] == 4
    monkeypatch.setattr(verdict, "solve", None)
    assert convergence(SHRINK, in_place(), reference=right).reached(1e-6)[0] == 4


def test_an_infeasible_or_diverged_iterate_is_recorded_and_has_not_arrived():
    ball = cm.NormBall(DATA, cm.TraceNorm(), 6)
    found = convergence(ball, [np.diag([5, 4, 3]), np.full((3, 3), np.nan), np.diag([3, 2, 1])])
    assert found.violation[:, 0] == pytest.approx([1, np.inf, 0])
    assert found.reached(1e-6)[0] == 3


@pytest.mark.parametrize(
    ("iterates", "message"),
    [([], "is empty"), (np.eye(3), "for one answer, use check"), ([np.eye(2)], "must have shape")],
)
def test_what_is_no_series_of_answers_is_refused(iterates, message):
    with pytest.raises(ValueError, match=message):
        convergence(SHRINK, iterates)
