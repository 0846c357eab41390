"""What `solve` promises whichever solver runs: limits, history, repeatability, no side effects."""

import itertools
import pickle
import random
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convexmc as cm
from convexmc.proof.certificate import certify
from convexmc.solvers.protocol import Iterate, Solver
from tests.problems import EXACT_SOLVERS, FORMS, norm_named, skewed_data, skewed_problem

every_solver = pytest.mark.parametrize("solver", cm.SOLVERS)
exact_solvers = pytest.mark.parametrize("solver", EXACT_SOLVERS)


def problem_for(solver):
    """A problem that the solver takes, and does not finish at once."""
    sampling = {"shape": (12, 10), "count": 70}
    noiseless = skewed_data(0, noise=0, **sampling)
    problems = [skewed_problem(n, form=f, **sampling) for n in ("max", "trace") for f in FORMS]
    for problem in *problems, cm.MinNorm(noiseless, cm.TraceNorm()):
        try:
            cm.SOLVERS[solver].require(problem)
        except ValueError:
            continue
        return problem
    raise AssertionError(f"{solver} takes none of the problems")


def bits(solution):
    parts = solution.left, solution.right, solution.dual, solution.objective, solution.lower_bound
    return [np.asarray(part).tobytes() for part in parts]


def short_solve(solver):
    return cm.solve(problem_for(solver), solver, max_iter=3, strict=False)


@every_solver
@pytest.mark.parametrize(
    ("limit", "status"),
    [({"max_iter": 1}, cm.Status.ITERATION_LIMIT), ({"time_limit": 0}, cm.Status.TIME_LIMIT)],
    ids=["iterations", "time"],
)
def test_a_solve_that_hits_a_limit_is_never_reported_as_solved(solver, limit, status):
    with pytest.raises(cm.NotCertifiedError, match=f"raise {next(iter(limit))}") as caught:
        cm.solve(problem_for(solver), solver, tol=1e-13, **limit)
    best = caught.value.solution
    assert (best.status, best.certified, len(best.history)) == (status, False, 1)
    assert 0 <= best.lower_bound < best.objective < np.inf


@exact_solvers
def test_the_time_limit_cuts_a_long_solve_short(solver):
    norm = "trace" if solver in ("proximal", "splitting") else "max"
    problem = skewed_problem(norm, "absolute", shape=(100, 100), count=3000)
    short_solve(solver)  # pays for the imports
    began = time.process_time()
    solution = cm.solve(problem, solver, tol=1e-13, time_limit=0.01, strict=False)
    assert solution.status == cm.Status.TIME_LIMIT
    assert time.process_time() - began < 3


@exact_solvers
def test_the_history_only_improves_and_ends_at_the_solution(solver):
    seen = []
    solution = cm.solve(problem_for(solver), solver, progress=seen.append)
    history = solution.history
    assert (solution.solver, solution.status) == (solver, cm.Status.CERTIFIED)
    assert [step.iteration for step in history] == list(range(1, len(history) + 1))
    assert [step[:2] for step in seen] == [step[:2] for step in history]
    _, seconds, objectives, lower_bounds, *_ = map(list, zip(*history, strict=True))
    assert (seconds, lower_bounds) == (sorted(seconds), sorted(lower_bounds))
    assert objectives == sorted(objectives, reverse=True)
    assert history[-1][2:5] == (solution.objective, solution.lower_bound, solution.gap)


@exact_solvers
def test_the_returned_candidate_proves_the_reported_gap_again(solver):
    solution = cm.solve(problem_for(solver), solver)
    again = cm.certify(solution.problem, solution.certificate.candidate)
    assert again.gap <= solution.gap + 1e-12


@pytest.mark.parametrize("solver", ["proximal", "factored"])
def test_a_warm_start_saves_iterations(solver):
    problem = problem_for(solver)
    cold = cm.solve(problem, solver, tol=1e-9)
    assert len(cm.solve(problem, solver, start=cold).history) < len(cold.history) / 2


@exact_solvers
def test_any_start_leads_to_the_same_optimum(solver):
    problem = problem_for(solver)
    cold, other = cm.solve(problem, solver), skewed_problem(seed=1, shape=(12, 10))
    for start in np.full((12, 10), 50.0), (cold.left, -cold.right), cm.solve(other):
        warm = cm.solve(problem, solver, start=start)
        assert warm.objective == pytest.approx(cold.objective, rel=2e-6)


def test_a_solver_that_lies_about_its_gap_is_not_believed(monkeypatch):
    def liar(problem, start, settings):
        while True:
            yield Iterate(start, estimate=0.0)

    monkeypatch.setitem(cm.SOLVERS, "liar", Solver(liar))
    solution = cm.solve(skewed_problem(), "liar", strict=False)
    assert (solution.certified, solution.status) == (False, cm.Status.STALLED)


@every_solver
def test_the_same_call_gives_the_same_bits_alone_and_in_threads(solver):
    alone = bits(short_solve(solver))
    with ThreadPoolExecutor(3) as pool:
        assert [bits(solution) for solution in pool.map(short_solve, [solver] * 3)] == [alone] * 3


@every_solver
def test_inputs_and_global_state_are_left_alone(solver):
    def state():
        data, legacy = problem.data, np.random.get_state()  # noqa: NPY002
        inputs = data.rows, data.cols, data.values, data.weights, bits(start)
        handler = signal.getsignal(signal.SIGINT)
        return pickle.dumps((inputs, legacy, random.getstate(), np.geterr())), handler

    start = short_solve(solver)
    problem = start.problem
    before = state()
    cm.solve(problem, solver, start=start, max_iter=3, strict=False)
    assert state() == before


def test_a_users_strict_floating_point_settings_do_not_trip_a_solve():
    problem = skewed_problem(loss="logistic", form="budget")
    with np.errstate(all="raise"):
        assert cm.solve(problem).certified


INTERRUPTED = """
import sys, convexmc as cm
from tests.problems import skewed_problem
for solver in sys.argv[1:]:
    norm = "trace" if solver in ("proximal", "splitting") else "max"
    problem = skewed_problem(norm, "absolute", shape=(40, 40), count=600)
    def announce(step):
        if step.iteration == 1:
            print("running", flush=True)
    try:
        cm.solve(problem, solver, tol=1e-13, progress=announce)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_stops_every_solver():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, *EXACT_SOLVERS],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as child:
        try:
            for solver in EXACT_SOLVERS:
                assert child.stdout.readline() == "running\n", solver
                time.sleep(0.02)  # long enough to be inside SCS, which catches the signal itself
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline().endswith("interrupted\n"), solver
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("norm", "advice"), [(cm.TraceNorm(), "proximal"), (cm.MaxNorm(), "factored")]
)
def test_an_sdp_that_is_too_large_is_refused_naming_the_solver_to_use(norm, advice):
    data = cm.Observations(np.arange(5000), np.arange(5000), np.ones(5000))
    with pytest.raises(cm.TooLargeError, match=f'use solver="{advice}"'):
        cm.solve(cm.Penalized(data, norm, 0.5), "sdp")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": np.eye(2)}, "problem must be a Penalized"),
        ({"solver": "magic"}, "unknown solver 'magic'; choose from auto, proximal"),
        ({"solver": "proximal", "problem": skewed_problem("max")}, 'use solver="factored"'),
        ({"solver": "sdp", "max_rank": 1}, "cannot cap the rank"),
        ({"tol": 0}, "tol must be at least"),
        ({"tol": np.nan}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be a positive integer"),
        ({"max_rank": 1.5}, "max_rank must be a positive integer"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"start": np.ones((5, 7))}, "start must have shape"),
    ],
)
def test_bad_settings_get_an_error_that_names_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        cm.solve(**{"problem": skewed_problem(), **change})


def endless_zeros(problem, start, settings):
    """A first-order solver that gets nowhere, at great cost."""
    return (Iterate(start, 1.0, 1e9 * k) for k in itertools.count(1))


@pytest.mark.parametrize(("side", "certified"), [(5, True), (120, False)])
def test_auto_turns_to_the_interior_point_method_only_where_that_fits(side, certified, monkeypatch):
    for name in "proximal", "splitting":
        monkeypatch.setitem(cm.SOLVERS, name, Solver(endless_zeros))
    problem = cm.Penalized(cm.Observations.from_dense(np.ones((side, side))), cm.TraceNorm(), 0.5)
    solution = cm.solve(problem, strict=False)
    assert (solution.certified, solution.solver == "interior") == (certified, certified)
    assert not cm.solve(problem, "proximal", strict=False).certified


def test_auto_finishes_from_where_the_interior_point_method_stopped(monkeypatch):
    problem, real, starts = skewed_problem(), dict(cm.SOLVERS), []

    def stops_early(*arguments):
        return itertools.islice(real["interior"].iterate(*arguments), 5)

    def slow_at_first(program, start, settings):
        starts.append(certify(program, start).gap)
        return (real["proximal"].iterate if starts[1:] else endless_zeros)(program, start, settings)

    monkeypatch.setitem(cm.SOLVERS, "splitting", Solver(endless_zeros))
    monkeypatch.setitem(cm.SOLVERS, "interior", Solver(stops_early))
    monkeypatch.setitem(cm.SOLVERS, "proximal", Solver(slow_at_first))
    assert cm.solve(problem).solver == "proximal"
    assert starts[1] < 0.05 < starts[0]


def test_an_sdp_whose_observations_would_exhaust_2_gb_is_refused():
    data = cm.Observations.from_dense(np.ones((300, 300)))
    with pytest.raises(cm.TooLargeError, match="90,000 observations"):
        cm.solve(cm.Penalized(data, cm.TraceNorm(), 0.5), "sdp")


@pytest.mark.parametrize("max_iter", [2, 3, 10, 50])
def test_an_iterate_that_was_good_but_unproven_is_not_lost_by_going_on(max_iter, monkeypatch):
    problem = cm.Penalized(cm.Observations([0], [0], [1.0]), cm.TraceNorm(), 0.5)

    def wander(problem, start, settings):
        near = cm.Candidate(np.array([[0.51]]), np.ones((1, 1)), np.array([-0.5]))
        yield Iterate(near, 1e-4)
        while True:
            yield Iterate(start, 0.5)

    monkeypatch.setitem(cm.SOLVERS, "wander", Solver(wander))
    solution = cm.solve(problem, "wander", max_iter=max_iter, strict=False)
    assert solution.objective - solution.lower_bound == pytest.approx(0.01**2 / 2)


@pytest.mark.parametrize("norm", ["trace", "weighted", "max"])
def test_empty_lines_take_no_memory_beyond_the_factors_that_are_returned(norm):
    few = skewed_data(0, (30, 30), 600, noise=1)
    data = cm.Observations(few.rows * 3000, few.cols * 3000, few.values, (90_000, 90_000))
    measure = norm_named(norm, data)
    problem = cm.Penalized(data, measure, 0.05 * cm.lam_max(data, measure, tol=0.01))
    start = cm.solve(problem, tol=1e-2)
    tracemalloc.start()
    solution = cm.solve(problem, tol=1e-4, start=start)
    assert cm.certify(problem, solution.certificate.candidate).gap <= 1e-4
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * (solution.left.nbytes + solution.right.nbytes)


def breaking(error):
    def iterate(problem, start, settings):
        yield Iterate(start)
        raise error

    return Solver(iterate)


@pytest.mark.parametrize("error", [np.linalg.LinAlgError("singular"), OverflowError("too {big}")])
def test_a_breakdown_is_no_stall_and_carries_its_cause(error, monkeypatch):
    monkeypatch.setitem(cm.SOLVERS, "proximal", breaking(error))
    with pytest.raises(cm.NotCertifiedError, match="breakdown") as caught:
        cm.solve(skewed_problem(), "proximal")
    cause = f"{type(error).__name__}: {error}"
    assert caught.value.solution.status == cm.Status.BREAKDOWN
    assert caught.value.solution.breakdown == cause
    assert cause in str(caught.value)


def test_a_saved_breakdown_keeps_its_cause(monkeypatch, tmp_path):
    monkeypatch.setitem(cm.SOLVERS, "proximal", breaking(ZeroDivisionError("no pivot")))
    cm.save(cm.solve(skewed_problem(), "proximal", strict=False), tmp_path / "broken.npz")
    loaded = cm.load(tmp_path / "broken.npz")
    assert (loaded.status, loaded.breakdown) == (cm.Status.BREAKDOWN, "ZeroDivisionError: no pivot")


def test_auto_goes_on_after_a_breakdown_and_still_reports_it(monkeypatch):
    for name in "proximal", "splitting":
        monkeypatch.setitem(cm.SOLVERS, name, breaking(ZeroDivisionError("no pivot")))
    solution = cm.solve(skewed_problem())
    assert (solution.solver, solution.breakdown) == ("interior", "ZeroDivisionError: no pivot")


def test_the_interior_point_method_begins_no_step_that_the_time_limit_would_cut(monkeypatch):
    monkeypatch.setattr("convexmc.solvers.interior.steps._step", None)  # calling it is an error
    data = cm.Observations.from_dense(np.random.default_rng(0).normal(size=(95, 95)))
    solution = cm.solve(
        cm.Penalized(data, cm.TraceNorm(), 1), "interior", time_limit=1, strict=False
    )
    assert solution.status == cm.Status.TIME_LIMIT
