from fractions import Fraction

import numpy as np
import pytest

import convexmc as cm
from convexmc.proof import evaluation
from convexmc.solvers.norms import max_norm


def evaluate(problem, left, right, tol, deadline=np.inf):
    norm = problem.norm.enclose(left, right, tol, deadline)
    return evaluation.evaluate(problem.program, left, right, np.zeros(0), norm)


def problem_with(norm, shape):
    return cm.Penalized(cm.Observations([0], [0], [1.0], shape), norm, 1)


@pytest.mark.parametrize("seed", range(8))
def test_the_trace_norm_is_enclosed_however_the_matrix_is_factored(seed):
    random = np.random.default_rng(seed)
    p, q, s = random.uniform(0.1, 1, 30), random.uniform(0.1, 1, 20), random.uniform(0, 1, 4)
    u, v = (np.linalg.qr(random.normal(size=(len(w), 4)))[0] / np.sqrt(w)[:, None] for w in (p, q))
    mixing = random.normal(size=(4, 4)) * 10 ** random.uniform(-6, 6, 4)
    problem = problem_with(cm.WeightedTraceNorm(p, q), (30, 20))
    lower, upper = evaluate(problem, u * s @ mixing, v @ np.linalg.inv(mixing).T, 1e-9).norm
    assert lower <= s.sum() <= upper <= lower * (1 + 1e-9)


def test_factors_that_cancel_widen_the_bounds_rather_than_break_them():
    left, right = np.array([[1e8 + 0.1, -1e8]]), np.array([[1e8 + 0.3, 1e8 + 0.4]])
    x = sum(Fraction(a) * Fraction(b) for a, b in zip(left[0], right[0], strict=True))
    found = evaluate(problem_with(cm.TraceNorm(), (1, 1)), left, right, 1e-9)
    assert found.norm.lower <= abs(x) <= found.norm.upper
    assert found.loss.lower <= (x - 1) ** 2 / 2 <= found.loss.upper


@pytest.mark.parametrize("dense", [True, False], ids=["whole", "factored"])
def test_the_max_norm_of_a_semidefinite_matrix_is_its_largest_diagonal_entry(dense):
    random = np.random.default_rng(0)
    root, mixing = random.normal(size=(40, 3)), random.normal(size=(3, 3))
    left, right = root @ mixing, root @ np.linalg.inv(mixing).T
    factors = (left @ right.T, np.eye(40)) if dense else (left, right)
    lower, upper = evaluate(problem_with(cm.MaxNorm(), (40, 40)), *factors, 1e-9).norm
    assert lower <= np.square(root).sum(1).max() <= upper <= lower * (1 + 1e-9)


def test_the_violation_of_a_budget_is_relative_to_the_budget():
    problem = cm.MinNorm(cm.Observations([0], [0], [10.0]), cm.TraceNorm(), 0.5)
    lower, upper = evaluate(problem, np.array([[8.0]]), np.ones((1, 1)), 1e-9).violation
    assert lower <= 2 / 0.5 - 1 <= upper <= lower * 1.001


@pytest.mark.parametrize(
    ("a", "b"), [(1e-200, 1e100), (1e-100, 1.0), (1e100, 1.0), (1e130, 1e-170)]
)
@pytest.mark.parametrize("weight", [1e-120, 1.0, 1e120, None])
def test_the_norm_is_enclosed_where_the_squares_of_a_factor_would_not_fit(a, b, weight):
    norm = cm.WeightedTraceNorm([weight] * 2, [weight] * 2) if weight else cm.MaxNorm()
    left, right = np.full((2, 1), a / 3), np.full((2, 1), b)
    true = Fraction(a / 3) * Fraction(b) * (2 * Fraction(weight) if weight else 1)
    lower, upper = evaluate(problem_with(norm, (2, 2)), left, right, 1e-9).norm
    assert lower <= true <= upper <= lower * (1 + 1e-8)


def test_a_deadline_leaves_wider_bounds_on_the_max_norm_that_still_hold():
    root = np.random.default_rng(0).normal(size=(60, 60))
    problem = problem_with(cm.MaxNorm(), (60, 60))
    lower, upper = evaluate(problem, root @ root.T, np.eye(60), 1e-9, deadline=0).norm
    assert 1.01 * lower < np.square(root).sum(1).max() <= upper < np.inf


def test_a_dense_matrix_of_low_rank_takes_one_dense_step(monkeypatch):
    random, widths, svd = np.random.default_rng(0), [], max_norm._weighted_svd
    monkeypatch.setattr(
        max_norm, "_weighted_svd", lambda x, w: widths.append(x[0].shape[1]) or svd(x, w)
    )
    cm.MaxNorm()(random.normal(size=(80, 3)) @ random.normal(size=(3, 70)))
    assert widths[0] == 70
    assert set(widths[1:]) == {3}


def test_a_loss_that_overflows_to_nan_is_not_called_optimal():
    class Overflowing(cm.Squared):
        def value(self, x, y):
            return np.where(np.abs(x) < 1e20, super().value(x, y), np.nan)

    problem = cm.Penalized(cm.Observations.from_dense([[3.0]]), cm.TraceNorm(), 1, Overflowing())
    assert cm.check(problem, [[1e30]]).verdict == "suboptimal"


def test_a_norm_that_underflows_beside_lopsided_factors_is_still_enclosed():
    norm = cm.WeightedTraceNorm([1e-100] * 2, [1e-100] * 2)
    problem = cm.Penalized(cm.Observations.from_dense(1e-100 * np.eye(2)), norm, 1)
    left, right = np.diag([1e70, 1e-170]), np.diag([1e-170, 1e70])
    lower, upper = evaluate(problem, left, right, 1e-9).norm
    assert lower <= 2e-200 <= upper
