import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import convexmc as cm
from benchmarks import verdicts
from convexmc.oracle import verdict
from convexmc.solvers.norms import max_norm
from convexmc.solvers.protocol import Iterate, Solver
from convexmc.testing import assert_optimal, conformance_suite, planted_problem

DIAGONAL = cm.Observations.from_dense(np.diag([5.0, 4, 3]))
SHRINK = cm.Penalized(DIAGONAL, cm.TraceNorm(), 1)  # the optimum is diag(4, 3, 2), at 10.5
IDENTITY = cm.Observations([0, 1], [0, 1], [1.0, 1.0])


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setattr(verdict, "solve", lambda *_, **__: pytest.fail("a solver was run"))


@pytest.mark.parametrize("t", [-1, -0.3, 0, 0.9, 1])
@pytest.mark.parametrize("norm", [cm.TraceNorm(), cm.MaxNorm()], ids=str)
def test_every_one_of_many_optima_is_accepted(norm, t):
    assert cm.check(cm.MinNorm(IDENTITY, norm), [[1, t], [t, 1]]).verdict == "optimal"


@pytest.mark.parametrize("norm", [cm.TraceNorm(), cm.MaxNorm()], ids=str)
def test_a_matrix_just_past_the_optima_is_suboptimal(norm):
    report = cm.check(cm.MinNorm(IDENTITY, norm), [[1, 1.001], [1.001, 1]])
    assert report.verdict == "suboptimal"
    assert report.excess.lower <= 0.001 / 1.001 <= report.excess.upper


def test_the_rank_one_completion_is_not_the_one_of_least_norm():
    problem = cm.MinNorm(cm.Observations.from_dense([[1, 2], [2, np.nan]]), cm.TraceNorm())
    assert cm.check(problem, [[1, 2], [2, 1]])
    report = cm.check(problem, [[1, 2], [2, 4]])
    assert not report
    assert report.excess.lower <= 1 / 5 <= report.excess.upper


@pytest.mark.parametrize(("share", "expected"), [(0.9, "optimal"), (1.1, "suboptimal")])
def test_the_verdict_turns_at_tol(share, expected):
    error = np.sqrt(2 * 10.5 * share * 1e-6)
    report = cm.check(SHRINK, np.diag([4 + error, 3, 2]))
    assert report.verdict == expected
    assert report.objective.lower <= 10.5 + error**2 / 2 <= report.objective.upper
    assert report.optimum.lower <= 10.5 <= report.optimum.upper


def test_an_excess_of_exactly_tol_is_undecided():
    report = cm.check(SHRINK, np.diag([5, 3, 2]), tol=0.5 / 11)
    assert report.verdict == "undecided"
    assert not report
    assert report.cause is None


@pytest.mark.parametrize(("scale", "expected"), [(1 + 5e-7, "optimal"), (1 + 2e-6, "infeasible")])
def test_a_ball_may_be_overshot_by_tol(scale, expected):
    ball = cm.NormBall(cm.Observations.from_dense(np.diag([3.0, 1])), cm.TraceNorm(), 1)
    report = cm.check(ball, np.diag([scale, 0]))
    assert report.verdict == expected
    assert report.violation.lower <= scale - 1 <= report.violation.upper


@pytest.mark.parametrize(("error", "expected"), [(1e-6, "optimal"), (3e-6, "infeasible")])
def test_an_exact_fit_may_be_missed_by_tol_of_the_norm(error, expected):
    assert (
        cm.check(cm.MinNorm(IDENTITY, cm.TraceNorm()), np.diag([1 - error, 1])).verdict == expected
    )


@pytest.mark.parametrize(("over", "expected"), [(5e-7, "optimal"), (1e-4, "infeasible")])
def test_a_budget_may_be_overspent_by_tol(over, expected):
    problem = cm.MinNorm(DIAGONAL, cm.TraceNorm(), 1.5)
    assert cm.check(problem, np.diag(np.array([5, 4, 3]) - np.sqrt(1 + over))).verdict == expected


def test_only_zero_lies_in_a_ball_of_radius_zero():
    ball = cm.NormBall(DIAGONAL, cm.TraceNorm(), 0)
    assert cm.check(ball, np.zeros((3, 3))).verdict == "optimal"
    assert str(cm.check(ball, np.eye(3))).startswith("infeasible")


@pytest.mark.parametrize(
    "case", [case for case in conformance_suite() if case.situation == "plain"]
)
def test_a_certified_solution_passes_at_the_same_tol_and_in_float32(case):
    solution = cm.solve(case.problem, tol=1e-5)
    assert cm.check(case.problem, solution.to_dense(), 1e-5, reference=solution)
    single = solution.left.astype(np.float32), solution.right.astype(np.float32)
    assert cm.check(case.problem, single, 1e-4, reference=solution)


def test_no_verdict_on_perturbed_optima_is_wrong():
    usual, structured = verdicts.run(3).split("\n\n")
    for table in usual, structured:
        assert [line.endswith("| 0 |") for line in table.splitlines()[2:]] == [True] * 3


@pytest.mark.usefixtures("no_solver")
def test_a_good_enough_own_certificate_needs_no_solver():
    assert cm.check(SHRINK, np.diag([4, 3, 2]))


@pytest.mark.usefixtures("no_solver")
def test_a_reference_needs_no_solver():
    planted = planted_problem((30, 20), 2, 400, form="exact")
    x = planted.left @ planted.right.T
    assert cm.check(planted.problem, x, reference=planted.reference)
    data = planted.problem.data
    filled = np.zeros(data.shape)
    filled[data.rows, data.cols] = data.values
    assert cm.check(planted.problem, filled, reference=planted.reference).verdict == "suboptimal"


def test_a_reference_is_verified_and_not_believed():
    other = cm.solve(replace(SHRINK, lam=2))
    forged = replace(other, problem=SHRINK)
    assert cm.check(SHRINK, forged).verdict == "suboptimal"
    assert cm.check(SHRINK, other.to_dense(), reference=forged).verdict == "suboptimal"
    assert cm.check(SHRINK, np.diag([4, 3, 2]), reference=forged).verdict == "optimal"


def test_the_report_prints_bounds_rounded_outwards():
    lines = str(cm.check(SHRINK, np.diag([3, 2, 1]))).splitlines()
    assert lines[0] == "suboptimal: the excess objective is proven to be above tol=1e-06"
    assert lines[1] == "  objective     11.99999999 to 12.00000001"
    assert lines[3].startswith("  excess        0.124 to 0.126")
    assert lines[4].startswith("  cause         the candidate is optimal for lam = 2,")


WIDE = cm.Penalized(cm.Observations.from_dense(np.ones((2, 3))), cm.TraceNorm(), 1)


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        (np.ones((3, 2)), r"must have shape \(2, 3\).*transposed"),
        (np.ones((2, 4)), r"must have shape \(2, 3\)"),
        (np.ones(6), "2-dimensional"),
        ([[1, 1, 1], [1, np.nan, 1]], r"candidate\[1, 1\] is NaN"),
        (np.full((2, 3), np.inf), "must be finite"),
        (np.ones((2, 3), complex), "real numbers"),
        ((np.ones((2, 1)), np.ones((1, 3))), r"left @ right\.T"),
        ((np.ones((2, 1)), np.full((3, 1), np.nan)), "is NaN"),
        (np.full((2, 3), 1e200), "diverged"),
        (None, "candidate"),
    ],
)
def test_a_malformed_candidate_gets_an_error_and_no_verdict(candidate, message):
    with pytest.raises(ValueError, match=message):
        cm.check(WIDE, candidate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol must be"),
        ({"problem": DIAGONAL}, "problem must be"),
        ({"reference": np.eye(3)}, "reference must be a Solution"),
        ({"reference": planted_problem((4, 4), 1).reference}, "reference is for 16 observations"),
    ],
)
def test_other_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cm.check(**{"problem": SHRINK, "candidate": np.eye(3), **options})


@pytest.fixture
def slow_solver(monkeypatch):
    """A solver that gets nowhere, and must be stopped by the clock long before it stalls."""

    def crawl(problem, start, settings):
        for _ in range(20):
            time.sleep(0.05)
            yield Iterate(start)
        pytest.fail("the time limit was ignored")

    for name in "proximal", "splitting":
        monkeypatch.setitem(cm.SOLVERS, name, Solver(crawl))


def test_a_check_that_runs_out_of_time_is_undecided_and_says_why(slow_solver):
    report = cm.check(SHRINK, np.diag([3, 2, 1]), time_limit=0.2)
    assert str(report).startswith("undecided: the time limit ran out")
    assert report.optimum.lower <= 10.5 <= report.optimum.upper


def test_a_candidate_that_proves_itself_needs_no_time(no_solver):
    assert cm.check(SHRINK, np.diag([4, 3, 2]), time_limit=0)
    assert cm.check(SHRINK, np.diag([3, 2, 1]), time_limit=0).verdict == "undecided"


@pytest.mark.parametrize("time_limit", [0, 0.2])
def test_the_search_for_a_cause_keeps_to_the_time_limit(time_limit, slow_solver):
    optimum = cm.Candidate(np.diag([4.0, 3, 2]), np.eye(3), -np.eye(3).ravel())
    report = cm.check(SHRINK, np.diag([5, 4, 2.5]), reference=optimum, time_limit=time_limit)
    assert (report.verdict, report.cause) == ("suboptimal", None)


def test_an_ample_time_limit_changes_nothing():
    wrong = np.diag([3, 2, 1])
    assert str(cm.check(SHRINK, wrong, time_limit=3600)) == str(cm.check(SHRINK, wrong))


def test_a_negative_time_limit_is_refused():
    with pytest.raises(ValueError, match="time_limit must be"):
        cm.check(SHRINK, np.eye(3), time_limit=-1)


def test_a_sparse_candidate_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="toarray"):
        cm.check(SHRINK, sp.eye_array(3))


def labelled(diagonal):
    return pd.DataFrame(np.diag(diagonal), pd.Index([7, 30, 45], name="user"), [*"xyz"])


def test_a_labelled_candidate_is_matched_to_the_datas_labels():
    table, best = labelled([5.0, 4, 3]), labelled([4.0, 3, 2])
    problem = replace(SHRINK, data=cm.read(table, layout="wide"))
    assert_optimal(problem, best.iloc[::-1, [1, 2, 0]].rename_axis(None))
    assert_optimal(problem, best.iloc[::-1].rename(index=str))
    assert_optimal(problem, (best.iloc[::-1], labelled([1.0, 1, 1]).T.iloc[[1, 2, 0]]))
    assert_optimal(problem, cm.solve(replace(SHRINK, data=cm.read(table[::-1], layout="wide"))))
    assert cm.check(problem, best.set_axis([45, 30, 7])).verdict == "suboptimal"
    with pytest.raises(ValueError, match="lacks the data's label 'y'"):
        cm.check(problem, best.rename(columns={"y": "w"}))


def test_position_counts_if_either_side_has_no_labels():
    problem = replace(SHRINK, data=cm.read(labelled([5.0, 4, 3]), layout="wide"))
    assert cm.check(problem, pd.DataFrame(np.diag([4, 3, 2])))
    assert cm.check(SHRINK, labelled([4, 3, 2]))


def test_labels_match_although_the_reader_has_tidied_them(tmp_path):
    dates, names = pd.date_range("2020-01-01", periods=3), [" a", "b\N{NO-BREAK SPACE}c", "d"]
    table, best = (pd.DataFrame(np.diag(d), dates, names) for d in ([5.0, 4, 3], [4.0, 3, 2]))
    table.to_csv(tmp_path / "table.csv")
    data = cm.read(tmp_path / "table.csv", layout="wide")
    assert_optimal(cm.Penalized(data, cm.TraceNorm(), 1), best[::-1])


def test_default_labels_are_ambiguous_if_the_data_have_them_in_another_order():
    data = cm.Observations([0, 1], [0, 1], [5.0, 4], col_labels=[1, 0])
    problem, best = cm.Penalized(data, cm.TraceNorm(), 1), pd.DataFrame([[0, 4.0], [3, 0]])
    with pytest.raises(ValueError, match="another order"):
        cm.check(problem, best)
    assert_optimal(problem, best.rename_axis(columns="film"))


def test_the_time_limit_covers_the_max_norm_of_the_candidate(monkeypatch):
    problem = cm.NormBall(cm.Observations([0], [0], [1.0], (40, 30)), cm.MaxNorm(), 1)
    monkeypatch.setattr(max_norm, "_step_length", lambda *_: pytest.fail("a step was taken"))
    report = cm.check(problem, np.random.default_rng(0).normal(size=(40, 30)), time_limit=0)
    assert report.verdict == "infeasible"


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in conformance_suite("trace", ["huber", "logistic"], "all", "bounds")
        if case.situation == "repeated-cells"
    ],
)
def test_a_certified_solution_keeps_its_bounds_to_the_same_tol(case):
    assert_optimal(case.problem, cm.solve(case.problem))
