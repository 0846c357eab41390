"""L-BFGS, against the textbook update and on functions whose minimum is known."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from convexmc.linalg.lbfgs import Lbfgs

Point = namedtuple("Point", "variables value gradient")
CURVATURES = np.geomspace(1, 100, 12)


def bowl(x):
    return CURVATURES @ x**2 / 2, CURVATURES * x


def points(function):
    """The function, as one that returns points."""
    return lambda x: Point(x, *function(x))


class Metric:
    """A dense matrix, applied in three batches."""

    def __init__(self, matrix):
        self.matrix, self.batches = matrix, [slice(0, 5), slice(5, 10), slice(10, None)]

    def __call__(self, gradient):
        return (self.matrix @ gradient).__getitem__


def minimise(function, start):
    search = Lbfgs(points(function)(start), 5, Metric(np.eye(len(start))))
    for _ in range(400):
        if not search.step(points(function)):
            break
    return search.point.variables


@pytest.mark.parametrize("metric", [np.eye(12), np.diag(CURVATURES**-0.3) + 0.02])
@pytest.mark.parametrize("memory", [1, 3, 20])
def test_each_step_follows_the_dense_bfgs_update_of_the_latest_pairs(memory, metric):
    search = Lbfgs(points(bowl)(np.ones(12)), memory, Metric(metric))
    steps = []
    for _ in range(10):
        point, gradient = search.point.variables, search.point.gradient
        assert search.step(points(bowl))
        assert search.squared_gradient == pytest.approx((g := search.point.gradient) @ metric @ g)
        inverse = metric
        if steps:
            y = CURVATURES * steps[-1]
            inverse = metric * (steps[-1] @ y) / (y @ metric @ y)
        for s in steps[-memory:]:
            y = CURVATURES * s
            project = np.eye(12) - np.outer(s, y) / (s @ y)
            inverse = project @ inverse @ project.T + np.outer(s, s) / (s @ y)
        steps.append(search.point.variables - point)
        direction = -inverse @ gradient
        unit = direction / np.linalg.norm(direction)
        assert_allclose(steps[-1] / np.linalg.norm(steps[-1]), unit, atol=1e-9)


def test_it_crosses_rosenbrocks_valley():
    assert_allclose(minimise(lambda x: (rosen(x), rosen_der(x)), np.array([-1.2, 1])), 1)


def test_it_goes_on_after_rounding_hides_the_fall_in_value():
    found = minimise(lambda x: (1e12 + bowl(x)[0], bowl(x)[1]), np.ones(12))
    assert np.abs(found).max() < 1e-12


def test_it_backs_away_from_where_the_function_is_not_a_number():
    found = minimise(
        lambda x: bowl(x) if np.abs(x).max() < 2 else (np.nan, x * np.nan), np.ones(12)
    )
    assert np.abs(found).max() < 1e-12


def test_there_is_no_step_from_a_minimum():
    assert not Lbfgs(points(bowl)(np.zeros(12)), 5, Metric(np.eye(12))).step(points(bowl))
