import tracemalloc
from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest

import convexmc as cm
from convexmc.solvers.textbook import TEXTBOOK
from convexmc.solvers.textbook.stacked import project, squash
from convexmc.solvers.textbook.svt import TAU

SHAPE = (8, 11)


@cache
def problem(norm, form, loss="squared"):
    """Rank 2, with repeated cells, observation weights and an empty row."""
    random = np.random.default_rng(0)
    truth = random.normal(size=(SHAPE[0], 2)) @ random.normal(size=(2, SHAPE[1]))
    rows, cols = random.integers(1, SHAPE[0], 80), random.integers(0, SHAPE[1], 80)
    values = truth[rows, cols] + (form != "exact") * 0.3 * random.normal(size=80)
    if loss in ("hinge", "logistic"):
        values = np.sign(values)
    data = cm.Observations(rows, cols, values, SHAPE, random.uniform(0.5, 2, 80))
    norm, unit = {
        "trace": (cm.TraceNorm(), 1),
        "weighted": (cm.WeightedTraceNorm.empirical(data), 9),
        "max": (cm.MaxNorm(), 9),
    }[norm]
    loss = cm.LOSSES[loss]()
    if form == "penalized":
        return cm.Penalized(data, norm, 1.5 * unit, loss)
    return cm.NormBall(data, norm, 9 / unit, loss) if form == "ball" else cm.MinNorm(data, norm)


@cache
def sdp(*case):
    return cm.solve(problem(*case), "sdp", tol=1e-5 if case[0] == "max" else 1e-7)


def cases(solver, norms, form, losses, error, gap):
    return [
        pytest.param(solver, (norm, form, loss), error, gap, id=f"{solver}-{norm}-{form}-{loss}")
        for norm in norms
        for loss in losses
    ]


TRACE, SMOOTH, KINKED = ["trace", "weighted"], ["squared", "logistic"], ["absolute", "hinge"]
# In 1,000 steps, a rate of 1/√k leaves an error near 3e-2, and a rate of 1/k one near 1e-3.
CASES = [
    *cases("subgradient", TRACE, "penalized", ["squared", "absolute"], 3e-2, 1e-1),
    *cases("smoothed", TRACE, "penalized", ["squared", *KINKED], 3e-3, 1e-2),
    *cases("svt", TRACE, "exact", ["squared"], 5e-2, 1e-1),
    *cases("soft-impute", TRACE, "penalized", [*SMOOTH, "huber"], 1e-6, 1e-6),
    *cases("accelerated", TRACE, "penalized", [*SMOOTH, "huber"], 1e-6, 1e-6),
    *cases("sgd", [*TRACE, "max"], "penalized", ["squared", "hinge"], 3e-2, 3e-1),
    *cases("sgd", [*TRACE, "max"], "ball", ["squared"], 3e-2, 3e-1),
    *cases("projected", ["max"], "ball", SMOOTH, 1e-4, 1e-2),
    *cases("squash", ["max"], "penalized", SMOOTH, 1e-4, 1e-2),
]
STEPS = {"sgd": 400, "projected": 2500, "squash": 2500}
FIRST_CASE = {case.values[0]: case.values[1] for case in reversed(CASES)}


@pytest.mark.parametrize(("solver", "case", "error", "gap"), CASES)
def test_each_method_agrees_with_the_sdp_as_far_as_its_rate_allows(solver, case, error, gap):
    exact = sdp(*case)
    found = cm.solve(problem(*case), solver, max_iter=STEPS.get(solver, 1000), strict=False)
    assert found.lower_bound <= exact.objective
    assert exact.lower_bound <= found.objective <= exact.objective * (1 + error)
    assert found.gap <= gap


@pytest.mark.parametrize("solver", TEXTBOOK)
def test_the_same_call_gives_the_same_bits(solver):
    first, second = (
        cm.solve(problem(*FIRST_CASE[solver]), solver, max_iter=50, strict=False) for _ in range(2)
    )
    assert first.rank > 0
    assert np.array_equal(first.to_dense(), second.to_dense())


@pytest.mark.parametrize("solver", sorted(set(TEXTBOOK) - {"svt"}))
def test_a_good_start_helps(solver):
    case = FIRST_CASE[solver]
    cold, warm = (
        cm.solve(problem(*case), solver, start=start, max_iter=10, strict=False)
        for start in (None, sdp(*case))
    )
    assert warm.objective < cold.objective


@pytest.mark.parametrize("solver", ["sgd", "projected", "squash"])
def test_max_rank_caps_the_factors(solver):
    assert sdp(*FIRST_CASE[solver]).rank > 1
    found = cm.solve(problem(*FIRST_CASE[solver]), solver, max_rank=1, max_iter=3, strict=False)
    assert (found.rank, found.certified) == (1, False)


def test_svt_solves_the_problem_with_the_added_frobenius_term():
    data = cm.Observations([0, 0, 0, 0, 1, 2, 3], [0, 1, 2, 3, 0, 0, 0], np.ones(7))
    x = cp.Variable(data.shape)
    objective = TAU * np.sqrt(x.size) * cp.normNuc(x) + cp.sum_squares(x) / 2
    cp.Problem(cp.Minimize(objective), [x[data.rows, data.cols] == 1]).solve("SCS", eps=1e-9)

    iterates = TEXTBOOK["svt"].iterate(cm.MinNorm(data, cm.TraceNorm()).program, None, None)
    last = [next(iterates) for _ in range(600)][-1].candidate
    assert last.left @ last.right.T == pytest.approx(x.value, abs=1e-5)
    assert x.value[3, 3] < 1 / 3 - 0.02  # the least trace norm puts 1/3 in every hole


@pytest.mark.parametrize("seed", range(3))
def test_squash_is_the_prox_of_the_longest_squared_row(seed):
    random = np.random.default_rng(seed)
    w, beta = random.normal(size=(7, 3)), 10 ** random.uniform(-2, 0.5, 7)
    a = cp.Variable(w.shape)
    distance = cp.sum(cp.square(a - w), axis=1) @ (0.5 / beta)
    cp.Problem(cp.Minimize(cp.max(cp.sum(cp.square(a), axis=1)) + distance)).solve("SCS", eps=1e-9)
    assert squash(w, beta) == pytest.approx(a.value, abs=1e-6)


@pytest.mark.parametrize("radius", [0.0, 0.3, 3.0, 300.0])
def test_project_finds_the_nearest_factors_in_the_weighted_ball(radius):
    random = np.random.default_rng(0)
    w, (p, steps) = random.normal(size=(7, 3)), 10 ** random.uniform(-1, 1, (2, 7))
    a = cp.Variable(w.shape)
    inside = cp.norm(cp.multiply(np.sqrt(p / 2)[:, None], a), "fro") <= np.sqrt(radius)
    distance = cp.sum(cp.square(a - w), axis=1) @ (1 / steps)
    cp.Problem(cp.Minimize(distance), [inside]).solve("SCS", eps=1e-9)
    assert project(w, p, steps, radius) == pytest.approx(a.value, abs=1e-6)


@pytest.mark.parametrize("steps", [1, 2, 3, 13])
def test_one_iteration_is_one_step(steps):
    table = np.array([[5.0, 3, np.nan], [4, np.nan, 1], [np.nan, 1, 5]])
    x = np.zeros((3, 3))
    for _ in range(steps):
        u, s, vt = np.linalg.svd(np.where(np.isnan(table), x, table))
        x = u * np.maximum(s - 0.5, 0) @ vt
    task = cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 0.5)
    found = cm.solve(task, "soft-impute", max_iter=steps, strict=False)
    assert found.to_dense() == pytest.approx(x)
    assert len(found.history) == steps


@pytest.mark.parametrize(
    ("solver", "case"),
    [
        ("subgradient", ("max", "penalized")),
        ("smoothed", ("trace", "ball")),
        ("svt", ("trace", "penalized")),
        ("svt", ("max", "exact")),
        ("soft-impute", ("trace", "penalized", "absolute")),
        ("accelerated", ("trace", "exact")),
        ("sgd", ("trace", "exact")),
        ("projected", ("max", "penalized")),
        ("projected", ("max", "ball", "hinge")),
        ("squash", ("trace", "penalized")),
    ],
    ids=str,
)
def test_a_refusal_names_a_solver_that_takes_the_problem(solver, case):
    with pytest.raises(ValueError, match="use solver=") as refusal:
        cm.solve(problem(*case), solver)
    cm.SOLVERS[str(refusal.value).split('"')[1]].require(problem(*case))


def test_a_dense_method_refuses_a_large_matrix():
    data = cm.Observations(np.arange(4000), np.arange(4000), np.ones(4000))
    with pytest.raises(cm.TooLargeError, match='solver="proximal"'):
        cm.solve(cm.Penalized(data, cm.TraceNorm(), 0.5), "soft-impute")


@pytest.mark.parametrize("weight", [1.0, 4.0])
def test_the_accelerated_method_certifies_a_large_matrix_without_forming_it(weight):
    side, values = 4000, np.append([5.0, 4, 3], np.linspace(0.5, 0.1, 3997))
    data = cm.Observations(np.arange(side), np.arange(side), values)
    norm = cm.WeightedTraceNorm(np.append(weight, np.ones(side - 1)), np.ones(side))
    tracemalloc.start()
    found = cm.solve(cm.Penalized(data, norm, 1.0), "accelerated", tol=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.predict(np.arange(4), np.arange(4)) == pytest.approx(
        [5 - np.sqrt(weight), 3, 2, 0], abs=1e-3
    )
    assert peak < side * side * 8 / 4


@pytest.mark.parametrize("norm", TRACE)
def test_momentum_with_restarts_needs_far_fewer_steps_than_soft_impute(norm):
    weak = replace(problem(norm, "penalized"), lam=problem(norm, "penalized").lam / 10)
    needed = len(cm.solve(weak, "accelerated", tol=1e-10).history)
    assert cm.solve(weak, "soft-impute", max_iter=needed, strict=False).gap > 1e-5
