"""The Lagrangian's gradient, against finite differences, for every norm, loss and form."""

import numpy as np
import pytest

import convexmc as cm
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties, PenaltyScale
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.presolve import Presolve
from tests.general import SOME_GENERAL_KINDS, general_problem
from tests.problems import EVERY_KIND, NORMS, norm_named, skewed_data, skewed_problem

STEP = 1e-6


def listed(problem):
    """The presolved program, with the bounds of every cell among its terms."""
    program = problem.program
    if program.bounds:
        program = program.with_bounds_on(np.arange(np.prod(problem.data.shape)))
    return Presolve(program).program


def hessian_times(point, direction):
    ahead, behind = (point.lagrangian.at(point.variables + t * direction) for t in (STEP, -STEP))
    return (ahead.gradient - behind.gradient) / (2 * STEP)


def some_point(problem):
    """A point with random factors and multipliers. Small penalties leave the multipliers free."""
    program, random = listed(problem), np.random.default_rng(0)
    (n, m), penalties = program.shape, Penalties(program, rank_is_capped=False)
    factors = random.normal(size=(n + m, 3)) / 2
    z = program.function.feasible_dual(random.normal(size=len(program.function)) / 10)
    p = program.norm.feasible([random.random(n), random.random(m)])
    theta = random.normal(size=program.design.size) / 2
    primal = Primal(factors, theta, program.entries(factors[:n], factors[n:], theta))
    point, _ = penalties.point(primal, Multipliers(z, p, 1.0), PenaltyScale(0.3, 5.0, 1e-4))
    return point, random.normal(size=point.variables.shape)


def exact_fit(norm):
    data = skewed_data(1, noise=0)
    return cm.MinNorm(data, norm_named(norm, data))


PROBLEMS = {"-".join(kind): skewed_problem(*kind) for kind in EVERY_KIND}
PROBLEMS |= {f"{norm}-exact": exact_fit(norm) for norm in NORMS}
PROBLEMS |= {"-".join(kind): general_problem(*kind) for kind in SOME_GENERAL_KINDS}
every_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@every_problem
def test_the_gradient_matches_finite_differences(problem):
    point, direction = some_point(problem)
    ahead, behind = (point.lagrangian.at(point.variables + t * direction) for t in (STEP, -STEP))
    slope = (ahead.value - behind.value) / (2 * STEP)
    assert np.vdot(point.gradient, direction) == pytest.approx(slope, rel=1e-6)


@every_problem
def test_the_change_in_the_gradient_is_that_of_a_symmetric_hessian(problem):
    point, first = some_point(problem)
    second = np.random.default_rng(1).normal(size=first.shape)
    of_first, of_second = hessian_times(point, first), hessian_times(point, second)
    assert second @ of_first == pytest.approx(first @ of_second, abs=1e-6 * np.abs(of_first).max())


@pytest.mark.parametrize("form", ["ball", "budget"])
def test_those_points_leave_the_constraint_and_some_weights_off_their_bounds(form):
    point, _ = some_point(skewed_problem("max", "absolute", form))
    own = point.lagrangian
    assert own.on_loss.has_room(point.nu) or own.on_norm.has_room(point.lam)
    assert 2 < np.count_nonzero(point.p) < len(point.p)


@every_problem
def test_evaluating_other_points_changes_nothing(problem):
    point, direction = some_point(problem)
    before = point.value, point.gradient.copy()
    hessian_times(point.lagrangian.at(direction).after_multiplier_step(), direction)
    again = point.lagrangian(point.factors, point.theta, point.x)
    assert again.value == point.value == before[0]
    assert np.array_equal(again.gradient, before[1])


def test_a_multiplier_that_comes_in_late_leaves_the_gradient_as_it_was():
    program = listed(cm.Penalized(skewed_data(0, noise=0), cm.TraceNorm(), 1))
    y, (n, m) = program.function.targets, program.shape
    x, penalties = y + 1e-3, Penalties(program, rank_is_capped=False)
    gradient = program.function.weights * (x - y)
    primal = Primal(np.zeros((n + m, 0)), np.zeros(0), x)
    multipliers = Multipliers(gradient, np.ones(n + m), 1e-3)
    for scale, has_multiplier in (1e6, False), (1.0, True):
        point, _ = penalties.point(primal, multipliers, PenaltyScale(scale, scale, scale))
        assert (point.lagrangian.fit.penalties[0] is not None) == has_multiplier
        assert point.z == pytest.approx(gradient)
