from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from convexmc.files.suite import export_suite, read_problem
from convexmc.testing import assert_optimal, conformance_suite
from convexmc.testing.conformance import CHOICES, seeded
from convexmc.testing.kinds import PLANTINGS
from convexmc.testing.models import MODELS
from tests.testing.solvers import alternating_ridge, douglas_rachford, proximal_gradient

PENALIZED = conformance_suite(["trace", "weighted"], "squared", "penalized")
BY_NAME = {case.name.removesuffix("-squared-penalized"): case.problem for case in PENALIZED}


@pytest.mark.parametrize("case", PENALIZED)
@pytest.mark.parametrize("solver", [proximal_gradient, alternating_ridge])
def test_correct_solvers_pass(solver, case):
    assert_optimal(case.problem, solver(case.problem))


@pytest.mark.parametrize("case", conformance_suite("trace", "squared", "exact"))
def test_a_correct_solver_of_exact_completion_passes(case):
    assert_optimal(case.problem, douglas_rachford(case.problem))


def test_the_correct_solvers_find_different_optima_where_there_are_many():
    problem = BY_NAME["many-optima-trace"]
    left, right = alternating_ridge(problem)
    assert np.abs(left @ right.T - proximal_gradient(problem)).max() > 0.1


def lam_doubled(problem):
    return proximal_gradient(replace(problem, lam=2 * problem.lam))


def mean_loss(problem):
    return proximal_gradient(replace(problem, lam=len(problem.data) * problem.lam))


def rank_capped(problem):
    return proximal_gradient(problem, rank=2)


def zeros_dropped(problem):
    return proximal_gradient(replace(problem, data=problem.data.subset(problem.data.values != 0)))


def repeats_summed(problem):
    data, table = problem.data, np.full(problem.data.shape, np.nan)
    table[data.rows, data.cols] = 0
    np.add.at(table, (data.rows, data.cols), data.values)
    return proximal_gradient(replace(problem, data=cm.Observations.from_dense(table)))


def no_square_root(problem):
    return proximal_gradient(problem, power=1)


@pytest.mark.parametrize(
    ("solver", "name", "cause"),
    [
        (lam_doubled, "plain-trace", "twice the given one"),
        (mean_loss, "plain-trace", "mean loss in place of the sum"),
        (rank_capped, "weak-penalty-trace", "rank capped too low"),
        (zeros_dropped, "stored-zeros-trace", "stored zeros dropped"),
        (repeats_summed, "repeated-cells-trace", "repeated cells summed"),
        (no_square_root, "skewed-weighted", "without the square root"),
    ],
)
def test_broken_solvers_are_caught_and_the_message_says_why(solver, name, cause):
    with pytest.raises(AssertionError, match=f"(?s)^suboptimal.*  cause .*{cause}"):
        assert_optimal(BY_NAME[name], solver(BY_NAME[name]))


def test_the_failure_message_is_the_report():
    problem = BY_NAME["plain-trace"]
    wrong = np.ones(problem.data.shape)
    with pytest.raises(AssertionError) as failure:
        assert_optimal(problem, wrong)
    assert str(failure.value) == str(cm.check(problem, wrong))


def test_an_assertion_fails_as_undecided_when_its_time_runs_out():
    problem = BY_NAME["weak-penalty-trace"]
    nearly = proximal_gradient(problem, iterations=100)
    with pytest.raises(AssertionError, match=r"^undecided"):
        assert_optimal(problem, nearly, 1e-12, time_limit=1e-9)


@pytest.mark.parametrize("case", PENALIZED[:1])
def test_pytest_names_a_test_after_its_case(case, request):
    assert request.node.name.endswith("[plain-trace-squared-penalized]")


def test_filters_that_are_left_out_select_the_usual_kinds_and_no_name_repeats():
    cases = conformance_suite()
    assert len({case.name for case in cases}) == len(cases)
    kinds = {(type(c.problem), type(c.problem.norm), type(c.problem.loss)) for c in cases}
    assert len(kinds) == 3 * 3 * 6
    assert all(case.problem.plain for case in cases)


OTHER_KINDS = [
    case
    for filters in (
        ("trace", "squared", "all", MODELS[1:]),
        ("local", "squared", "penalized", ["plain", "features"]),
        ("trace", ["poisson", "bycolumn"], "ball", ["plain", "ridge"]),
    )
    for case in conformance_suite(*filters)
    if case.situation == "plain"
]


@pytest.mark.parametrize("case", OTHER_KINDS)
def test_in_the_other_kinds_an_optimum_passes_and_one_that_ignores_the_model_fails(case):
    problem, solution = case.problem, cm.solve(case.problem, tol=1e-7)
    named = solution.effects._asdict()
    assert_optimal(problem, (solution.left, solution.right), effects=named, reference=solution)
    assert not cm.check(problem, (1.1 * solution.left, solution.right), effects=named)
    if (problem.effects or problem.bounds) and not case.name.endswith("exact-ridge"):
        bare = cm.solve(replace(problem, effects=None, bounds=None))
        assert not cm.check(problem, (bare.left, bare.right), reference=solution)


def test_a_case_is_the_same_whichever_filter_chose_it():
    again = conformance_suite("weighted", ["huber", "squared"])
    first = PENALIZED[1]
    (second,) = (case for case in again if case.name == first.name)
    assert first.problem.lam == second.problem.lam
    assert np.array_equal(first.problem.data.values, second.problem.data.values)


@pytest.mark.parametrize("case", conformance_suite(["trace", "weighted"], "squared"))
def test_situations_hold_what_their_names_say(case):
    data = case.problem.data
    assert (len(set(zip(data.rows, data.cols, strict=True))) < len(data)) == (
        case.situation == "repeated-cells"
    )
    assert (0 in data.values) == (case.situation == "stored-zeros")
    if case.situation == "empty-rows":
        assert data.shape[0] - 1 in data.empty_rows
    if case.situation == "at-threshold":
        table = data.values.reshape(data.shape)
        u, _, vt = np.linalg.svd(table, full_matrices=False)
        assert_optimal(case.problem, u * [2, 1, 0, 0, 0] @ vt, 1e-9)
    if case.situation == "zero-optimum":
        assert_optimal(case.problem, np.zeros(data.shape), 1e-9)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"norm": "nuclear"}, "unknown norm 'nuclear'; choose from trace"),
        ({"loss": cm.Squared()}, "unknown loss"),
        ({"loss": "logistic", "form": "exact"}, "no case has"),
    ],
)
def test_a_filter_that_would_test_nothing_is_an_error(filters, message):
    with pytest.raises(ValueError, match=message):
        conformance_suite(**filters)


PLANTED = conformance_suite("trace", kind=CHOICES["kind"][1:])


@pytest.mark.parametrize("case", [case for case in PLANTED if case.problem.exact])
def test_the_planted_matrix_of_each_kind_is_its_exact_optimum(case):
    matrix = PLANTINGS[case.situation].build(seeded(case.situation)).matrix
    assert_optimal(case.problem, matrix)
    assert cm.check(case.problem, 0.999 * matrix).verdict == "infeasible"


@pytest.mark.parametrize("case", [case for case in PLANTED if not case.problem.exact])
def test_in_every_kind_an_optimum_passes_and_one_that_ignores_what_x_must_meet_fails(case):
    problem, solution = case.problem, cm.solve(case.problem, tol=1e-7)
    assert_optimal(problem, solution.left @ solution.right.T, reference=solution)
    assert solution.rank
    if (problem.structure or problem.constraints) and case.situation != "phase-lift":
        free = cm.solve(replace(problem, structure=None, constraints=None), tol=1e-3)
        assert cm.check(problem, free, reference=solution).verdict == "infeasible"


def test_other_kinds_come_only_by_their_own_filter():
    everything = conformance_suite("trace", "all", "ball", "all")
    assert not {case.situation for case in everything} & set(PLANTINGS)
    assert [case.name for case in conformance_suite("max", form="ball", kind="hankel")] == [
        "periodic-max-squared-ball"
    ]
    with pytest.raises(ValueError, match="no case has loss='softmax'"):
        conformance_suite(loss="softmax")


def test_every_kind_is_exported_and_read_back_as_the_same_problem(tmp_path):
    cases = [case for case in PLANTED if case.name.endswith("penalized")]
    export_suite(cases, tmp_path)
    for case in cases:
        again = read_problem(tmp_path / f"{case.name}.json")
        assert_optimal(again, cm.solve(case.problem))
