from xml.etree import ElementTree

import numpy as np
import pytest

import convexmc as cm
from convexmc.testing import conformance_suite

# diag(5, 4, 3), fully seen: at lam 1 the optimum is diag(4, 3, 2), with loss 1.5 and norm 9.
ROWS, COLS = np.divmod(np.arange(9), 3)
DATA = cm.Observations(ROWS, COLS, np.diag([5, 4, 3]).ravel(), row_labels=["a", "<b>\n", "c"])
SHRINK = cm.Penalized(DATA, cm.TraceNorm(), 1)


def test_the_excess_is_split_into_loss_and_penalty():
    found = cm.check(SHRINK, np.diag([3, 2, 1])).breakdown
    assert (found.loss, found.penalty) == pytest.approx((4.5 / 12, -3 / 12), abs=1e-5)
    assert (found.rank, found.optimal_rank, found.rows, found.cols) == (3, 3, {}, {})


def test_the_gradient_is_that_of_the_factored_objective():
    right = np.diag([1.0, 2, 3])
    left = np.diag([5 * 1 / 2, 4 * 2 / 5, 3 * 3 / 10])  # ridge regression on `right`
    residual = left @ right.T - np.diag([5, 4, 3])
    found = cm.check(SHRINK, (left, right)).breakdown.gradient
    assert found == pytest.approx({"left": 0, "right": np.linalg.norm(residual @ left + right)})


def test_unbalanced_factors_do_not_inflate_the_gradient():
    x = np.diag([4.01, 3, 2])
    found = cm.check(SHRINK, (1e3 * x, np.eye(3) / 1e3)).breakdown.gradient
    assert found == pytest.approx(dict.fromkeys(["left", "right"], 0.01 * 4.01**0.5))


def test_a_line_is_named_by_its_label_which_stays_text():
    report = cm.check(SHRINK, np.diag([4, 3.5, 2]))
    assert report.breakdown.rows == {"<b>\n": pytest.approx(1, abs=1e-3)}
    assert list(report.breakdown.cols) == [1]
    assert "  worst rows    '<b>\\n' (100%)" in str(report).splitlines()
    table = ElementTree.fromstring(report._repr_html_())
    assert {row[0].text: row[1].text for row in table.iter("tr")}["worst rows"].startswith("'<b>")
    assert "\n" not in repr(report) + repr(report.breakdown)


def test_an_optimal_candidate_has_no_breakdown():
    assert cm.check(SHRINK, np.diag([4, 3, 2])).breakdown is None


@pytest.mark.parametrize(
    "case",
    [
        case
        for filters in (
            ("weighted", ["squared", "absolute"]),
            ("max", "absolute", "penalized"),
            ("trace", "poisson", "penalized"),
        )
        for case in conformance_suite(*filters)
        if case.situation == "plain"
    ],
)
def test_a_row_of_zeros_is_found_in_every_form_and_norm_and_at_a_kink(case):
    solution = cm.solve(case.problem)
    x = solution.to_dense()
    x[row := int(np.argmax(np.abs(x).sum(axis=1)))] = 0
    assert next(iter(cm.check(case.problem, x, reference=solution).breakdown.rows)) == row
