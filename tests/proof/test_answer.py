"""The gap of an answer that is repaired in thought also covers the answer's own violation."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import convexmc as cm

exactly = np.vectorize(Fraction, otypes=[object])


def near_rounding(share, offset, interaction):
    """Row and column effects plus rank one, with a budget for relative residuals of `share`."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 5, 1)), random.normal(size=(2, 4))
    table = offset + a[0] + b[0] + interaction * a[1] * b[1]
    table[[0, 2, 3], [1, 3, 0]] = np.nan
    data = cm.Observations.from_dense(table)
    budget = np.square(share * data.values).sum() / 2
    return cm.MinNorm(data, cm.TraceNorm(), budget, effects=cm.Effects())


def exact_loss(problem, candidate):
    data, effects = problem.data, problem.named(candidate.effects)
    matrix = exactly(candidate.left) @ exactly(candidate.right).T
    matrix = (
        matrix + Fraction(effects.mean) + exactly(effects.rows)[:, None] + exactly(effects.cols)
    )
    return np.square(matrix[data.rows, data.cols] - exactly(data.values)).sum() / 2


@pytest.mark.parametrize("share", [1e-6, 1e-10, 1e-13, 1e-15, 1e-16])
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("interaction", [0, 1])
def test_a_certified_answer_with_effects_is_within_its_gap_of_a_tiny_budget(
    share, offset, interaction
):
    problem = near_rounding(share, offset, interaction)
    solution = cm.solve(problem, tol=1e-3, max_iter=300, strict=False)
    loss = exact_loss(problem, solution.certificate.candidate)
    assert solution.certified or share < 1e-10
    if solution.certified:
        assert loss <= (1 + Fraction(solution.gap)) * Fraction(problem.budget)


@pytest.mark.parametrize("share", [1e-6, 1e-10, 1e-13])
def test_effects_that_overspend_a_tiny_budget_widen_the_gap_by_as_much(share):
    """The norm hardly depends on such a budget, so the violation alone must widen the gap."""
    problem = near_rounding(share, 0, 1)
    best = cm.solve(problem, tol=1e-3, max_iter=300, strict=False).certificate.candidate
    excesses = []
    for move in share * np.geomspace(1e-3, 10, 17):
        moved = replace(best, effects=best.effects + move)
        excess = exact_loss(problem, moved) / Fraction(problem.budget) - 1
        assert cm.certify(problem, moved).gap >= min(excess, 0.49)
        excesses.append(excess)
    assert max(excesses) > 1
