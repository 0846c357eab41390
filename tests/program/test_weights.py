"""The sets of weights, against linear programs, bisection and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import bisect, brentq, linprog

from convexmc.program.weights import under_caps

CAPS = {
    "ones": np.ones(7),
    "above one": np.array([3.0, 0.2, 0.1, 1.0]),
    "uneven": np.geomspace(1e-6, 0.7, 30),
    "whole quarters": np.full(9, 0.25),
    "whole tenths": np.full(23, 0.1),
    "zeros": np.array([0, 0.6, 0, 0.5, 0.3]),
    "barely over": np.full(6, 1 / 6 + 1e-12),
    "over by rounding": np.full(6, 1 / 6 + 1e-15),
    "short": np.array([0.1, 0.3, 0.2]),
}


@pytest.fixture(params=CAPS)
def caps(request):
    return CAPS[request.param]


def draws(size, count):
    """Positive vectors, from level ones to those that span many orders."""
    random = np.random.default_rng(size)
    return [np.exp(spread * random.normal(size=size)) for spread in np.linspace(0, 4, count)]


def test_the_support_function_is_the_value_of_its_linear_program(caps):
    total, bounds = min(caps.sum(), 1), np.column_stack([0 * caps, caps])
    for a in draws(len(caps), 5):
        best = linprog(-a, A_eq=[np.ones(len(a))], b_eq=[total], bounds=bounds)
        assert under_caps(caps).support(a) == pytest.approx(-best.fun, rel=1e-9)


def test_feasible_weights_obey_the_caps_and_the_sum_in_exact_arithmetic(caps):
    for k, p in enumerate(draws(len(caps), 60)):
        p[1 : k % len(p)] *= [0, -1, 1e-300][k % 3]
        weights = under_caps(caps).feasible(p * [1, 1e-200, 1e200, 1e-7][k % 4])
        assert ((weights >= 0) & (weights <= caps)).all()
        assert sum(map(Fraction, weights)) <= 1


def test_feasible_weights_are_the_largest_multiple_that_the_caps_allow(caps):
    side = under_caps(caps)
    for p in draws(len(caps), 20):
        excess = lambda t, p=p: np.minimum(np.exp(t) * p, caps).sum() - 1  # noqa: E731
        best = caps if side.fixed else np.minimum(np.exp(brentq(excess, -60, 60)) * p, caps)
        assert side.feasible(p) == pytest.approx(best, rel=1e-9, abs=1e-12)


def test_the_projection_is_that_of_bisection_from_any_guess(caps):
    side, random = under_caps(caps), np.random.default_rng(0)
    near = side.centre
    for scale in draws(len(caps), 60):
        point = near + scale * random.normal(size=len(caps)) * 10 ** random.uniform(-4, 1)

        def clipped(tau, point=point, scale=scale):
            return np.clip(point - tau * scale, 0, caps)

        best = caps
        if not side.fixed:
            best = clipped(
                bisect(lambda tau: clipped(tau).sum() - 1, -1e12, 1e12, xtol=1e-18, maxiter=200)
            )
        near = side.project(point, scale, near)
        assert near == pytest.approx(best, abs=1e-9)


def test_weights_attain_the_support_of_what_they_have_levelled(caps):
    side = under_caps(caps)
    for a in draws(len(caps), 20):
        p = side.project(a[::-1] / a.sum(), np.ones(len(a)), side.centre)
        levelled = side.levelled(p, a)
        assert side.support(levelled) == pytest.approx(p @ levelled)
        assert side.support(side.levelled(p, a, 3.0)) == pytest.approx(3)
