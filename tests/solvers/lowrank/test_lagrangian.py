"""The Lagrangian's derivatives, against finite differences, for every norm, loss and form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from tests.general import SOME_GENERAL_KINDS, general_problem
from tests.problems import EVERY_KIND, NORMS, norm_named, skewed_data, skewed_problem

STEP = 1e-6


def some_point(problem):
    """A point with random factors and multipliers. Small penalties leave the multipliers free."""
    problem, random = Standard(problem).problem, np.random.default_rng(0)
    (n, m), penalties = problem.shape, Penalties(problem, capped=False)
    factors = random.normal(size=(n + m, 3)) / 2
    z = problem.fit.feasible_dual(random.normal(size=len(problem.data)) / 10)
    p = np.hstack([side.feasible(random.random(len(side.low))) for side in problem.weight_set])
    theta, gains = random.normal(size=len(problem.design.ridge)) / 2, np.array([0.3, 5.0, 1e-4])
    x = problem.entries(factors[:n], factors[n:], theta)
    point, _ = penalties.point(factors, theta, x, Multipliers(z, p, 1.0), gains)
    return point, random.normal(size=point.variables.shape)


def exact_fit(norm):
    data = skewed_data(1, noise=0)
    return cm.MinNorm(data, norm_named(norm, data))


PROBLEMS = {"-".join(kind): skewed_problem(*kind) for kind in EVERY_KIND}
PROBLEMS |= {f"{norm}-exact": exact_fit(norm) for norm in NORMS}
PROBLEMS |= {"-".join(kind): general_problem(*kind) for kind in SOME_GENERAL_KINDS}
every_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@every_problem
def test_the_gradient_and_the_hessian_product_match_finite_differences(problem):
    point, direction = some_point(problem)
    ahead, behind = (point.lagrangian.at(point.variables + t * direction) for t in (STEP, -STEP))
    slope = (ahead.value - behind.value) / (2 * STEP)
    assert np.vdot(point.gradient, direction) == pytest.approx(slope, rel=1e-6)
    change = (ahead.gradient - behind.gradient) / (2 * STEP)
    assert_allclose(point.hessian(direction), change, atol=1e-6 * np.abs(change).max())


@pytest.mark.parametrize("form", ["ball", "budget"])
def test_those_points_leave_the_constraint_and_some_weights_off_their_bounds(form):
    point, _ = some_point(skewed_problem("max", "absolute", form))
    own = point.lagrangian
    assert own.loss_term.curvature(point.nu) + own.norm_term.curvature(point.lam) > 0
    assert 2 < np.count_nonzero(point.p) < len(point.p)


@every_problem
def test_evaluating_other_points_changes_nothing(problem):
    point, direction = some_point(problem)
    before = point.value, point.gradient.copy()
    point.lagrangian.at(direction).updated().hessian(direction)
    again = point.lagrangian(point.factors, point.effects, point.x)
    assert again.value == point.value == before[0]
    assert np.array_equal(again.gradient, before[1])


def test_a_multiplier_that_comes_in_late_leaves_the_gradient_as_it_was():
    problem = Standard(cm.Penalized(skewed_data(0, noise=0), cm.TraceNorm(), 1)).problem
    y, (n, m) = problem.data.values, problem.data.shape
    x, penalties = y + 1e-3, Penalties(problem, capped=False)
    slopes = problem.data.weights * (x - y)
    for gain, direct in (1e6, True), (1.0, False):
        multipliers, gains = Multipliers(slopes, np.ones(n + m), 1e-3), np.full(3, gain)
        point, _ = penalties.point(np.zeros((n + m, 0)), np.zeros(0), x, multipliers, gains)
        assert (point.lagrangian.fit.penalty is None, point.z) == (direct, pytest.approx(slopes))
