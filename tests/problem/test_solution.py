"""What a user can do with a solution."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from tests.problems import FORMS, NORMS, skewed_problem


@pytest.fixture(scope="module")
def solution():
    return cm.solve(skewed_problem())


def test_predictions_index_like_the_dense_matrix(solution):
    dense = solution.to_dense()
    for rows, cols in (1, 2), ([0, 6], [4, 0]), (3, [0, 1]), ([[0], [1]], [2, 3, 4]):
        assert np.shape(solution.predict(rows, cols)) == dense[rows, cols].shape
        assert_allclose(solution.predict(rows, cols), dense[rows, cols], atol=1e-14)
    assert solution.predict([], []).shape == (0,)


@pytest.mark.parametrize(
    ("rows", "cols", "message"),
    [(-1, 0, "rows is out of range"), (0, 5, "below 5"), ([0, 1], [0, 1, 2], "same length")],
)
def test_a_cell_outside_the_matrix_is_refused(solution, rows, cols, message):
    with pytest.raises(ValueError, match=message):
        solution.predict(rows, cols)


def test_a_dense_copy_of_a_huge_solution_is_refused():
    data = cm.Observations([0], [0], [3.0], (100_000, 100_000))
    huge = cm.solve(cm.Penalized(data, cm.TraceNorm(), 1))
    with pytest.raises(cm.TooLargeError, match="use predict"):
        huge.to_dense()
    assert huge.predict([0, 99_999], 0) == pytest.approx([2, 0], abs=1e-2)


@pytest.mark.parametrize(("norm", "form"), list(zip(NORMS, FORMS, strict=True)))
def test_problems_and_solutions_survive_pickling(norm, form):
    found = cm.solve(skewed_problem(norm, "huber", form))
    copy = pickle.loads(pickle.dumps(found))
    assert repr(copy) == repr(found)
    assert np.array_equal(copy.to_dense(), found.to_dense())
    assert cm.solve(copy.problem).objective == found.objective


def test_errors_survive_pickling():
    with pytest.raises(cm.NotCertifiedError) as caught:
        cm.solve(skewed_problem(), tol=1e-12, max_iter=1)
    for error in cm.InfeasibleError("why"), cm.TooLargeError("why"), caught.value:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy)) == (type(error), str(error))
    assert copy.solution.gap == caught.value.solution.gap


def test_a_notebook_shows_a_solution_as_a_small_table(solution):
    rows = ElementTree.fromstring(solution._repr_html_()).iter("tr")
    facts = {name.text: value.text for name, value in rows}
    assert facts["status"] == "certified"
    assert float(facts["objective"]) == pytest.approx(solution.objective)


def test_no_repr_prints_a_large_array():
    table = np.random.default_rng(0).normal(size=(30, 20))
    options = {"effects": cm.Effects(), "bounds": (np.full(table.shape, -9), 9)}
    found = cm.solve(cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 5, **options))
    mixed = cm.ByColumn([cm.Squared(), cm.Logistic()] * 50)
    for thing in found, found.problem, found.certificate, found.effects, cm.svt(table, 1), mixed:
        assert len(repr(thing)) < 300
        assert "\n" not in repr(thing)
