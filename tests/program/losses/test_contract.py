"""One contract for every loss in the table, against brute force. Only `value` is taken as given."""

import math

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from convexmc.program.losses.margin import MarginLoss

GRID = np.linspace(-40, 40, 8001)[:, None]
STEP = 0.01


@pytest.fixture(params=[*(kind() for kind in cm.LOSSES.values()), cm.Huber(0.3)], ids=repr)
def loss(request):
    return request.param


@pytest.fixture
def y(loss):
    values = np.random.default_rng(0).integers(1, 300, 24) * np.tile([STEP, -STEP], 12)
    if isinstance(loss, cm.Poisson):
        return values.clip(0)
    return np.sign(values) if isinstance(loss, MarginLoss) else values


@pytest.fixture
def x(y):
    return np.concatenate([y[:4], np.random.default_rng(1).normal(0, 3, len(y) - 4)])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (cm.Squared(), [4.5, 0.125, 2]),
        (cm.Absolute(), [3, 0.5, 2]),
        (cm.Huber(1), [2.5, 0.125, 1.5]),
        (cm.Hinge(), [3, 0.5, 0]),
        (cm.Logistic(), [math.log(1 + math.exp(-margin)) for margin in (-2, 0.5, 3)]),
    ],
    ids=repr,
)
def test_values_follow_the_formulas(given, expected):
    assert_allclose(given.value(np.array([-2, 0.5, -3]), np.array([1.0, 1, -1])), expected)


def test_the_loss_is_convex_not_negative_and_no_more_curved_than_it_says(loss, y):
    values = loss.value(GRID, y)
    curvature = np.diff(values, 2, axis=0) / STEP**2
    assert values.min() >= 0
    assert -1e-7 <= curvature.min() <= curvature.max() <= loss.curvature + 1e-7


def test_the_derivative_is_a_subgradient(loss, x, y):
    tangent = loss.value(x, y) + loss.derivative(x, y) * (GRID - x)
    assert (loss.value(GRID, y) >= tangent - 1e-12).all()


@pytest.mark.parametrize("step", [1e-9, 0.1, 1, 30, 1e9])
def test_the_prox_beats_every_other_point(loss, x, y, step):
    def cost(u):
        return step * loss.value(u, y) + (u - x) ** 2 / 2

    best = loss.prox(x, y, np.full(len(x), float(step)))
    rivals = np.vstack([GRID + 0 * x, best + 1e-5, best - 1e-5])
    assert (cost(best) <= cost(rivals) * (1 + 1e-14)).all()


def test_the_prox_keeps_single_precision(loss, x, y):
    single = loss.prox(*(v.astype(np.float32) for v in (x, y, np.ones(len(x)))))
    assert single.dtype == np.float32
    assert_allclose(single, loss.prox(x, y, np.ones(len(x))), atol=1e-5)


def test_the_conjugate_is_the_supremum_out_to_the_ends_of_the_slopes(loss, y):
    low, high = (np.clip(end + 0 * y, -5, 5) for end in loss.slopes(y))
    for share in 0, 0.1, 0.5, 0.9, 1:
        z = low + share * (high - low)
        excess = loss.conjugate(z, y) - (z * GRID - loss.value(GRID, y)).max(axis=0)
        assert -1e-12 <= excess.min() <= excess.max() <= STEP**2


def test_fenchel_young_is_tight_at_the_derivative(loss, x, y):
    z = loss.derivative(x, y)
    assert_allclose(loss.value(x, y) + loss.conjugate(z, y), z * x, atol=1e-13)


def test_the_slopes_are_the_derivatives_far_out(loss, y):
    for end, far in zip(loss.slopes(y), (-1e100, 1e100), strict=True):
        slope = loss.derivative(far + 0 * y, y)
        assert_allclose(slope.clip(-1e100, 1e100), np.clip(end + 0 * y, -1e100, 1e100))
        assert np.array_equal(np.isfinite(loss.value(far + 0 * y, y)), np.isfinite(slope))


def test_the_zeros_are_where_the_loss_vanishes(loss, y):
    (low, high), points = loss.zeros(y), np.vstack([GRID + 0 * y, y])
    assert ((loss.value(points, y) == 0) == ((low <= points) & (points <= high))).all()


@pytest.mark.parametrize("unit", [2.0**-40, 8.0])
def test_rescaling_changes_only_the_unit(loss, x, y, unit):
    if not loss.estimates:
        assert loss.rescaled(unit) is None  # labels and counts have no other unit
        return
    scaled, factor = loss.rescaled(unit)
    assert_allclose(factor * scaled.value(x, y), loss.value(unit * x, unit * y), rtol=1e-14)


def test_a_shift_changes_just_the_losses_that_say_so(loss, x, y):
    assert np.allclose(loss.value(x + 2, y + 2), loss.value(x, y)) == loss.shift_invariant


def test_the_cvxpy_expression_has_the_same_value(loss, x, y):
    assert_allclose(loss.expression(cp, cp.Constant(x), y).value, loss.value(x, y), atol=1e-14)


@pytest.mark.parametrize("delta", [0, 1e-300, -1, math.nan, math.inf, "1"])
def test_huber_needs_a_positive_delta(delta):
    with pytest.raises(ValueError, match="delta must be"):
        cm.Huber(delta)
