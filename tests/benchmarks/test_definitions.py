"""The study of verdicts has formulas of its own, and the package's bounds must enclose them."""

import numpy as np
import pytest

import convexmc as cm
from benchmarks import definitions
from benchmarks.verdicts import truth_about

RANDOM = np.random.default_rng(0)
ROWS, COLS = np.divmod(RANDOM.choice(20, 14, replace=False), 4)
VALUES = np.append(RANDOM.normal(5, 1, 13), 500)  # the last is past a step that the spread cuts
DATA = cm.Observations(ROWS, COLS, VALUES, (5, 4), RANDOM.uniform(0.5, 2, 14))
LABELS = DATA.with_values(np.sign(VALUES - 5))
TRACE = cm.TraceNorm()
PROBLEMS = {
    "ball": cm.NormBall(DATA, cm.WeightedTraceNorm.empirical(DATA), 3),
    "budget": cm.MinNorm(DATA, TRACE, 4, cm.Huber(0.5)),
    "quantile budget": cm.MinNorm(DATA, TRACE, 4, cm.Quantile(0.3)),
    "logistic budget": cm.MinNorm(LABELS, TRACE, 4, cm.Logistic()),
    "exact": cm.MinNorm(DATA, cm.WeightedTraceNorm.empirical(DATA)),
    "exact, max": cm.MinNorm(DATA, cm.MaxNorm()),
    "exact, local": cm.MinNorm(DATA, cm.LocalMaxNorm.empirical(DATA)),
    "exact, hinge": cm.MinNorm(LABELS, TRACE, 0, cm.Hinge()),
    "exact, effects": cm.MinNorm(DATA, TRACE, effects=cm.Effects()),
    "exact, features": cm.MinNorm(DATA, TRACE, features=cm.Features(RANDOM.normal(size=(5, 6)))),
    "bounds": cm.Penalized(DATA, TRACE, 1, bounds=(4, 6)),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_packages_violation_is_the_manuals(name):
    problem = PROBLEMS[name]
    best = cm.solve(problem, tol=1e-3)
    wrong = best.left @ best.right.T + 2 * np.random.default_rng(1).normal(size=problem.shape)
    least, most = truth_about(best, wrong)[1]
    found = cm.check(problem, wrong, effects=best.effects, reference=best).violation
    assert least > 1e-3
    assert found == pytest.approx((least, most), rel=1e-6)


def test_the_violation_of_an_exact_fit_has_its_worked_value():
    """The residual's rows have the lengths 5 and 0, and the spread's are both 10√2."""
    problem = cm.MinNorm(cm.Observations.from_dense([[10, -10], [-10, 10]]), TRACE)
    x = np.array([13.0, -6, -10, 10])
    assert definitions.violation(problem, x, 12.5, 30.0) == pytest.approx(5 / (20 * 2**0.5))
    assert definitions.violation(problem, x, 12.5, 5.0) == pytest.approx(5 / 15)
