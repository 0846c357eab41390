"""Losses that differ by column or by observation, against a formulation written out in cvxpy."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

import convexmc as cm
from convexmc.program.losses.mixture import Mixture
from tests.problems import solvers_for

TRACE = cm.TraceNorm()
KINDS = cm.Squared(), cm.Logistic(), cm.Huber(), cm.Poisson(), cm.Hinge(), cm.Absolute()
LOSS = cm.ByColumn(KINDS)
FORMS = {"penalized": (cm.Penalized, 0.7), "ball": (cm.NormBall, 2), "budget": (cm.MinNorm, 25)}


def table(shape=(4, 6), count=30):
    """Unsorted, repeated, weighted and wide, with column 2 unseen: all that solvers rearrange."""
    random = np.random.default_rng(0)
    rows, cols = random.integers(shape[0], size=count), random.choice([0, 1, 3, 4, 5], count)
    real = 2 * random.normal(size=count)
    values = np.select([np.isin(cols, [1, 4]), cols == 3], [np.sign(real), abs(real).round()], real)
    weights = np.append(0, random.uniform(0.5, 2, count - 1))
    return cm.Observations(rows, cols, values, shape, weights)


DATA = table()


@cache
def optimum(norm, form):
    block = cp.Variable((10, 10), PSD=True)
    size = cp.trace(block) / 2 if norm == "trace" else cp.max(cp.diag(block))
    terms = {
        0: lambda x, y: cp.square(x - y) / 2,
        1: lambda x, y: cp.logistic(-y * x),
        3: lambda x, y: cp.exp(x) - y * x - y + xlogy(y, y),
        4: lambda x, y: cp.pos(1 - y * x),
        5: lambda x, y: cp.abs(x - y),
    }
    cells = zip(DATA.rows, DATA.cols, DATA.values, DATA.weights, strict=True)
    loss, given = sum(w * terms[j](block[i, 4 + j], y) for i, j, y, w in cells), FORMS[form][1]
    objective, limits = {
        "penalized": (loss + given * size, []),
        "ball": (loss, [size <= given]),
        "budget": (size, [loss <= given]),
    }[form]
    return cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("norm", "solver"), [(n, s) for n in ("trace", "max") for s in solvers_for(n)]
)
def test_every_solver_finds_the_optimum_of_a_mixed_table(norm, solver, form):
    kind, given = FORMS[form]
    solution = cm.solve(kind(DATA, TRACE if norm == "trace" else cm.MaxNorm(), given, LOSS), solver)
    assert solution.objective == pytest.approx(optimum(norm, form), rel=2e-6)


@pytest.mark.parametrize("solver", solvers_for("trace"))
def test_an_exact_fit_meets_each_columns_own_zeros(solver):
    data = cm.Observations.from_dense([[2, -1, np.exp(2)]])  # the least such row is (2, −1, 2)
    loss = cm.ByColumn([cm.Absolute(), cm.Hinge(), cm.Poisson()])
    assert cm.solve(cm.MinNorm(data, TRACE, 0, loss), solver).objective == pytest.approx(3)


def test_a_roomy_ball_is_certified_though_one_loss_only_tends_to_zero():
    random = np.random.default_rng(1)
    values = random.normal(size=(8, 4))
    values[:, 2:] = np.sign(values[:, 2:])
    loss = cm.ByColumn([cm.Absolute(), cm.Squared(), cm.Logistic(), cm.Hinge()])
    solution = cm.solve(cm.NormBall(cm.Observations.from_dense(values), TRACE, 1e5, loss))
    assert_allclose(solution.to_dense()[:, :2], values[:, :2], atol=1e-3)
    margins = solution.to_dense()[:, 2] * values[:, 2]
    assert np.logaddexp(0, -margins).sum() <= solution.objective <= 1e-9


def test_an_offset_in_one_column_is_no_part_of_the_spread():
    data = cm.Observations.from_dense([[1e6 + 1, 1], [1e6 - 1, -1]])
    problem = cm.NormBall(data, TRACE, 1e7, cm.ByColumn([cm.Squared(), cm.Hinge()]))
    assert problem.program.scale.of_gap(0.0) == pytest.approx((1 + 2) / 1000)


def test_the_path_starts_at_the_dual_norm_of_each_columns_slopes():
    data = cm.Observations.from_dense([[3, -1, 7]])  # the slopes at 0 are −3, 1/2 and −6
    loss = cm.ByColumn([cm.Squared(), cm.Logistic(), cm.Poisson()])
    assert cm.lam_max(data, TRACE, loss) == pytest.approx(np.sqrt(45.25))
    assert [solution.rank for solution in cm.path(data, TRACE, [6.8, 6.7], loss)] == [0, 1]


def test_check_tells_the_optimum_from_that_of_the_squared_loss():
    problem = cm.Penalized(DATA, TRACE, 0.7, LOSS)
    assert cm.check(problem, cm.solve(problem, tol=1e-8).to_dense())
    other = cm.solve(cm.Penalized(DATA, TRACE, 0.7)).to_dense()
    assert str(cm.check(problem, other)).startswith("suboptimal")


def test_each_block_of_a_long_fit_has_its_own_losses():
    data = table((50, 6), 40_000)
    x, expected = np.random.default_rng(2).normal(size=len(data)), 0.0
    for j, kind in enumerate(KINDS):
        t = data.cols == j
        expected += data.weights[t] @ kind.value(x[t], data.values[t])
    problem = cm.Penalized(data, TRACE, 1, LOSS)
    fit = problem.fit
    z = fit.feasible_dual(fit.gradient(x))
    assert_allclose([fit.value(x), problem.total_loss(x), z @ x - fit.conjugate(z)], expected)


def test_equal_losses_are_joined():
    data = cm.Observations.from_dense(np.ones((2, 99)))
    three = cm.ByColumn([kind() for kind in (cm.Squared, cm.Hinge, cm.Huber) * 33])
    assert len(three.tied_to(data).parts) == 3
    assert cm.ByColumn([cm.Squared()] * 99).tied_to(data) == cm.Squared()


def test_a_mixture_can_gain_an_observation():
    inner = Mixture([cm.Absolute(), cm.Squared()], [1, 0])
    outer = Mixture([inner, cm.Huber(2)], [0, 1, 0])
    assert_allclose(outer.value(np.full(3, 4.0), np.zeros(3)), [8, 6, 4])
    assert outer.shift_invariant
    assert not LOSS.shift_invariant


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_losses_that_scale_alike_are_solved_in_any_unit(unit):
    data = cm.Observations([0, 1], [0, 1], [3 * unit, 5 * unit])
    loss = cm.ByColumn([cm.Squared(), cm.Huber(2 * unit)])
    solution = cm.solve(cm.Penalized(data, TRACE, unit, loss))  # each value falls by one unit
    assert solution.objective / unit**2 == pytest.approx(7)


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        (KINDS[:5], "has 5 losses, but the data have 6 columns"),
        ([*KINDS[:5], cm.Hinge()], "in column 5, values must be labels"),
        ([cm.Squared] * 6, "needs a list with a loss for each column"),
        ([LOSS] * 6, "needs a list"),
        (cm.Squared(), "needs a list"),
        ([], "needs a list"),
    ],
)
def test_losses_that_do_not_suit_the_columns_are_refused(losses, message):
    with pytest.raises(ValueError, match=message):
        cm.Penalized(DATA, TRACE, 1, cm.ByColumn(losses))


def test_a_loss_of_ones_own_is_checked_in_its_column():
    class Slipped(cm.Squared):
        def conjugate(self, z, y):
            return z * y

    with pytest.raises(ValueError, match=r"Slipped\.conjugate"):
        cm.Penalized(DATA, TRACE, 1, cm.ByColumn([Slipped(), *KINDS[1:]]))


@pytest.mark.parametrize("method", ["value", "derivative"])
def test_values_without_columns_are_refused(method):
    with pytest.raises(ValueError, match="needs the column of each value"):
        getattr(LOSS, method)(np.ones(6), np.ones(6))
