from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import convexmc as cm

SHRINK = cm.Penalized(cm.Observations.from_dense(np.diag([5.0, 4, 3])), cm.TraceNorm(), 1)


class Foreign:
    """As much of a JAX array as the array protocols define."""

    def __init__(self, array):
        self._array = np.asarray(array, dtype=np.float32)

    def __array__(self, dtype=None, copy=None):
        return self._array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class Parameter(Foreign):
    """A torch tensor with a gradient, which converts only once it is detached."""

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach it first")

    def detach(self):
        return self

    cpu = detach

    def is_floating_point(self):
        return True

    def double(self):
        return Foreign(self._array)


@pytest.mark.parametrize("kind", [Foreign, Parameter])
def test_arrays_of_other_libraries_are_judged_whole_or_as_factors(kind):
    assert cm.check(SHRINK, kind(np.diag([4, 3, 2])))
    assert cm.check(SHRINK, (kind(np.diag([4, 3, 2])), kind(np.eye(3))))
    assert cm.check(SHRINK, kind(np.diag([3, 2, 1]))).verdict == "suboptimal"


def test_data_may_be_an_array_of_another_library():
    data = cm.Observations.from_dense(Foreign([[1, np.nan], [0, 2]]))
    assert data.values.tolist() == [1, 0, 2]


# With free effects this table is fitted exactly, by X = 0, a = (1, 3) and b = (0, 1).
PANEL = cm.Penalized(
    cm.Observations([0, 0, 1], [0, 1, 0], [1, 2, 3], row_labels="pq", col_labels="xy"),
    cm.TraceNorm(),
    1,
    effects=cm.Effects(),
)
ZERO, EFFECTS = np.zeros((2, 2)), {"rows": [1, 3], "cols": [0, 1]}


def test_effects_come_by_name_beside_the_matrix_or_with_it_and_those_left_out_are_zero():
    assert cm.check(PANEL, ZERO, effects=EFFECTS)
    assert cm.check(PANEL, ((ZERO, ZERO), {"mean": 1, "rows": Parameter([0, 2]), "cols": [0, 1]}))
    assert cm.check(PANEL, cm.solve(PANEL))
    report = cm.check(PANEL, ZERO, effects={"rows": [1, 3]})
    assert report.verdict == "suboptimal"
    assert report.objective.lower <= 0.5 <= report.objective.upper


@pytest.mark.parametrize("lines", [{}, {"rows": False}, {"cols": False, "mean": False}])
@pytest.mark.parametrize("norm", [cm.TraceNorm(), cm.WeightedTraceNorm([1, 2, 5], [3, 1, 1, 2])])
def test_a_table_with_no_effects_is_parted_as_cheaply_as_an_exact_fit_parts_it(norm, lines):
    table = np.random.default_rng(0).normal(size=(3, 4))
    data, effects = cm.Observations.from_dense(table), cm.Effects(**lines)
    least = cm.solve(cm.MinNorm(data, norm, effects=effects)).objective
    report = cm.check(cm.Penalized(data, norm, 1, effects=effects), table)
    assert report.verdict == "suboptimal"
    assert report.objective.upper == pytest.approx(least, rel=2e-6)


def test_effects_follow_their_own_labels_or_else_those_of_the_matrix():
    assert cm.check(PANEL, ZERO, effects=EFFECTS | {"rows": pd.Series({"q": 3, "p": 1})})
    assert cm.check(PANEL, pd.DataFrame(ZERO, [*"qp"], [*"xy"]), effects=EFFECTS | {"rows": [3, 1]})


@pytest.mark.parametrize(
    ("problem", "candidate", "effects", "message"),
    [
        (PANEL, ZERO, {"row": [1, 3]}, "keys among mean, rows"),
        (PANEL, ZERO, [1, 3], "must be a dict"),
        (PANEL, ZERO, {"rows": [1, 2, 3]}, "has 3 values, but the problem has 2"),
        (PANEL, ZERO, {"rows": [1, np.nan]}, "is NaN"),
        (PANEL, ZERO, {"mean": 1e200}, "diverged"),
        (replace(PANEL, effects=cm.Effects(ridge=1)), ZERO, None, "X, or the whole prediction?"),
        (PANEL, (ZERO, EFFECTS), EFFECTS, "brings its own effects"),
        (replace(PANEL, effects=None), ZERO, EFFECTS, "state the problem with the same effects"),
        (replace(PANEL, features=cm.Features([[1], [2]])), ZERO, {}, "not the prediction"),
    ],
)
def test_effects_or_a_matrix_that_do_not_suit_the_problem_are_refused(
    problem, candidate, effects, message
):
    with pytest.raises(ValueError, match=message):
        cm.check(problem, candidate, effects=effects)


def test_with_features_the_candidate_is_x_and_the_labels_of_the_data_do_not_apply_to_it():
    data = cm.Observations([0, 1], [0, 0], [3.0, 4], row_labels="pq")
    problem = cm.Penalized(data, cm.TraceNorm(), 1, features=cm.Features(rows=[[0.6], [0.8]]))
    assert cm.check(problem, pd.DataFrame([[4.0]], ["age"]))
    assert cm.check(problem, [[3.0]]).cause.problem.lam == 2


def test_a_broken_bound_is_infeasible_and_its_row_is_named():
    problem = replace(SHRINK, bounds=(None, 3.5))
    assert cm.check(problem, np.diag([3.5, 3, 2]))
    report = cm.check(problem, np.diag([4, 3, 2]))
    assert (report.verdict, report.cause.name) == ("infeasible", "bounds")
    assert report.breakdown.rows == {0: 1}
    assert "violation" in str(report)
