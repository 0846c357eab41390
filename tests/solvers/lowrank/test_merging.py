"""Merging the rows with one observation, against a closed form and a solver that does not merge."""

import numpy as np
import pytest

import convexmc as cm
from benchmarks.sweep import holds_exactly
from convexmc.solvers.lowrank.merging import merged
from convexmc.solvers.standard import Standard
from convexmc.solvers.start import starting_candidate


def long_tail():
    """40 half-observed rows, and 700 with one observation: of two weights, and 0 in column 0."""
    random = np.random.default_rng(0)
    rows, cols = np.nonzero(random.random((40, 12)) < 0.5)
    rows, cols = np.append(rows, 40 + np.arange(700)), np.append(cols, random.choice(12, 700))
    values = random.normal(size=len(rows)) * (cols > 0)
    return cm.Observations(rows, cols, values, weights=random.choice([1, 3], len(rows)))


def test_the_solver_sees_one_row_for_each_column_and_weight():
    problem, seen = Standard(cm.Penalized(long_tail(), cm.TraceNorm(), 3)).problem, []

    def solver(fewer, start):
        seen.append(fewer)
        return iter(())

    list(merged(solver, problem, starting_candidate(problem, None, None)))
    assert seen[0].data.shape == (40 + 12 * 2, 12)
    assert seen[0].loss_at_zero == pytest.approx(problem.loss_at_zero)


def test_columns_that_share_no_row_shrink_each_by_its_length():
    random = np.random.default_rng(0)
    cols, values = random.choice(5, 900), random.normal(size=900)
    data = cm.Observations(np.arange(900), cols, values)
    lengths = np.sqrt(np.bincount(cols, values**2))
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), 4), "proximal", 1e-10)
    expected = values * (1 - 4 / lengths[cols])
    assert solution.predict(data.rows, data.cols) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Huber(0.5)], ids=str)
@pytest.mark.parametrize("alpha", [0, 0.7])
@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_each_form_has_the_optimum_that_the_factored_solver_finds(form, alpha, loss, monkeypatch):
    monkeypatch.setattr("convexmc.checker.MAX_SIDES", 1000)  # one side is short, so it is quick
    data = long_tail()
    norm = cm.WeightedTraceNorm.empirical(data, alpha)
    problem = form(data, norm, {cm.Penalized: 200, cm.NormBall: 0.5, cm.MinNorm: 100}[form], loss)
    rough = cm.solve(problem, "factored", 1e-2)
    solution = cm.solve(problem, "proximal", start=rough)
    assert holds_exactly(solution)
    assert solution.objective == pytest.approx(cm.solve(problem, "factored").objective, rel=2e-6)
