import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc import plots
from convexmc.oracle import convergence
from convexmc.testing.comparison import Comparison, Outcome
from tests.completion.samples import low_rank, noisy_data

BAD_MATH = r"$\nonsense{$"


def test_proven_gaps_and_estimates_are_drawn_apart_and_names_stay_text():
    solution = cm.solve(cm.Penalized(noisy_data(), cm.TraceNorm(), 2.0))
    figure = plots.gap_history({BAD_MATH: solution})
    figure.savefig(io.BytesIO(), dpi=20)
    proven, estimate = figure.axes[0].lines[:2]
    assert_allclose(proven.get_ydata(), [step.gap for step in solution.history], atol=1e-9)
    assert (proven.get_linestyle(), estimate.get_linestyle()) == ("-", ":")
    assert {BAD_MATH, "estimate, not proven"} <= {t.get_text() for t in figure.legends[0].texts}


def test_the_validation_curve_shows_errors_baselines_and_the_choice():
    found = cm.cross_validate(noisy_data(), "trace", lams=[4, 2, 1], folds=2)
    curve, means, _, chosen = plots.validation_curve(found).axes[0].lines
    assert_array_equal(curve.get_ydata(), found.best.errors)
    assert means.get_ydata()[0] == found.baselines["column means"]
    assert chosen.get_xydata().tolist() == [[found.lam, found.error]]


def test_the_singular_values_of_a_full_table_fall_by_lam():
    data = cm.Observations.from_dense(np.diag([5.0, 3.0]))
    figure = plots.singular_value_path(cm.path(data, cm.TraceNorm(), [6, 4, 1], tol=1e-9))
    drawn = [line.get_ydata() for line in figure.axes[0].lines]
    assert_allclose(drawn, [[4, 1, 0], [2, 0, 0]], atol=1e-3)


def test_solutions_of_different_forms_are_no_path():
    data = cm.Observations.from_dense(np.diag([5.0, 3.0]))
    mixed = [cm.solve(form(data, cm.TraceNorm(), 1)) for form in (cm.Penalized, cm.NormBall)]
    for solutions in mixed, []:
        with pytest.raises(ValueError, match="of one form"):
            plots.singular_value_path(solutions)


def test_observed_cells_are_drawn_beside_the_completion_and_labels_stay_text():
    table = low_rank(shape=(3, 2))[1]
    cells = cm.Observations.from_dense(table)
    data = cm.Observations(
        cells.rows, cells.cols, cells.values, (3, 2), col_labels=[BAD_MATH, "007"]
    )
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), 0.1))
    figure = plots.observed_and_completed(solution)
    figure.savefig(io.BytesIO(), dpi=20)
    observed, completed = (axes.images[0].get_array().filled(np.nan) for axes in figure.axes[:2])
    assert_array_equal(observed, table)
    assert_allclose(completed, solution.to_dense())
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == [BAD_MATH, "007"]


def test_a_complex_matrix_is_drawn_by_its_moduli_and_has_its_own_singular_values():
    turn = np.array([[1, 1j], [1j, 1]]) / np.sqrt(2)
    data = cm.Observations.from_dense(turn * [5, 3])
    solutions = [cm.solve(cm.Penalized(data, cm.TraceNorm(), lam), tol=1e-9) for lam in (6, 4, 1)]
    drawn = [line.get_ydata() for line in plots.singular_value_path(solutions).axes[0].lines]
    assert_allclose(drawn, [[4, 1, 0], [2, 0, 0]], atol=1e-3)
    panels = plots.observed_and_completed(solutions[-1]).axes[:2]
    moduli = [np.sqrt(2) * axes.images[0].get_array() for axes in panels]
    assert_allclose(moduli, [[[5, 3]] * 2, [[4, 2]] * 2], atol=1e-3)


def test_measurements_have_no_observed_cells_to_draw():
    problem = cm.Penalized(cm.Measurements(np.eye(2), [1, 2], (1, 2)), cm.TraceNorm(), 1)
    with pytest.raises(ValueError, match="Measurements have no observed cells"):
        plots.observed_and_completed(cm.solve(problem))


def test_a_matrix_too_large_to_hold_is_drawn_by_its_most_observed_lines():
    data = cm.Observations([7, 70_001], [3, 50_002], [1.0, 2.0], (100_000, 100_000))
    figure = plots.observed_and_completed(cm.solve(cm.Penalized(data, cm.TraceNorm(), 0.5)))
    observed = figure.axes[0].images[0].get_array()
    assert observed.shape == (200, 200)
    assert observed.compressed().tolist() == [1, 2]


def test_a_race_has_a_logarithmic_time_axis_that_holds_every_step():
    problem = cm.Penalized(noisy_data(), cm.TraceNorm(), 2.0)
    runs = [cm.solve(problem, name, tol=1e-2) for name in ("proximal", "accelerated")]
    [axes] = plots.gap_history(runs).axes
    left, right = axes.get_xlim()
    assert axes.get_xscale() == "log"
    assert all(left <= step.seconds <= right for run in runs for step in run.history)


def test_another_solver_is_drawn_beside_ours_against_iterations():
    problem = cm.Penalized(cm.Observations.from_dense(np.diag([5.0, 4, 3])), cm.TraceNorm(), 1)
    theirs = convergence(problem, (np.diag([4 + error, 3, 2]) for error in (1, 0.1)))
    figure = plots.gap_history({"theirs": theirs, "ours": cm.solve(problem)}, "iterations")
    assert_allclose(
        figure.axes[0].lines[0].get_xydata(), [[1, 0.5 / 11], [2, 0.005 / 10.505]], 1e-4
    )
    assert plots.gap_history(theirs).axes[0].get_ylabel() == "relative excess"


def test_a_performance_profile_counts_the_cases_solved_within_each_factor():
    outcomes = {
        BAD_MATH: {"a": Outcome(0, 1), "b": Outcome(0, 6), "c": Outcome(1, 1)},
        "new": {"a": Outcome(0, 2), "b": Outcome(0, 2), "c": Outcome(0, 9)},
    }
    figure = plots.performance_profile(Comparison(outcomes, 1e-6))
    figure.savefig(io.BytesIO(), dpi=20)
    old, new = (dict(line.get_xydata().tolist()) for line in figure.axes[0].lines)
    assert old == pytest.approx({1: 1 / 3, 3: 2 / 3, 6: 2 / 3})
    assert new == pytest.approx({1: 2 / 3, 2: 1, 6: 1})


def test_a_figure_is_saved_as_vectors():
    solution = cm.solve(cm.Penalized(noisy_data(), cm.TraceNorm(), 2.0))
    plots.gap_history(solution).savefig(svg := io.StringIO(), format="svg")
    assert "<path" in svg.getvalue()
    assert "<image" not in svg.getvalue()
