"""A loss or a norm of the user's own is solved rightly, or refused by the name of its fault."""

import numpy as np
import pytest
from scipy.special import wrightomega, xlogy

import convexmc as cm
from convexmc.problem import validation
from convexmc.program.weights import FixedWeights, Simplex

DIAGONAL = cm.Observations.from_dense(np.diag([5.0, 4, 3]))
LABELS = cm.Observations([0, 1], [0, 1], [1.0, -1.0])


class Twice(cm.Loss):
    """(x − y)², with only the methods that must be written."""

    def value(self, x, y):
        return (x - y) ** 2

    def derivative(self, x, y):
        return 2 * (x - y)

    def prox(self, x, y, step):
        return y + (x - y) / (1 + 2 * step)

    def slopes(self, y):
        return -np.inf, np.inf

    def conjugate(self, z, y):
        return z * y + z * z / 4


class SquaredHinge(cm.Loss):
    def value(self, x, y):
        return np.maximum(1 - y * x, 0) ** 2 / 2

    def derivative(self, x, y):
        return -y * np.maximum(1 - y * x, 0)

    def prox(self, x, y, step):
        return x + y * np.maximum(1 - y * x, 0) * step / (1 + step)

    def slopes(self, y):
        return np.where(y > 0, -np.inf, 0), np.where(y > 0, 0, np.inf)

    def conjugate(self, z, y):
        return z * y + z * z / 2

    def zeros(self, y):
        return cm.Hinge().zeros(y)


class Poisson(cm.Loss):
    """Its formulas overflow far from the values, and it has no zero for a count of 0."""

    def value(self, x, y):
        return np.exp(x) - y * x - y + xlogy(y, y)

    def derivative(self, x, y):
        return np.exp(x) - y

    def prox(self, x, y, step):
        return np.log(wrightomega(x + step * y + np.log(step)) / step)

    def slopes(self, y):
        return -y, np.inf

    def conjugate(self, z, y):
        return xlogy(z + y, z + y) - z - xlogy(y, y)

    def zeros(self, y):
        return xlogy(1, y), xlogy(1, y)


def test_a_sound_loss_is_not_refused_for_what_it_does_far_from_the_values():
    """The optimum is diagonal, with exp(x) moved from y towards 1 by lam."""
    counts = np.array([0.0, 3, 40])
    data = cm.Observations([0, 1, 2], [0, 1, 2], counts)
    x = np.log([0.5, 2.5, 39.5])
    optimum = Poisson().value(x, counts).sum() + 0.5 * np.abs(x).sum()
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), 0.5, Poisson()))
    assert solution.objective == pytest.approx(optimum)


def altered(base, **methods):
    return type("Own", (base,), methods)()


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_sound_loss_of_ones_own_is_solved(unit):
    data = DIAGONAL.with_values(unit * DIAGONAL.values)
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), 2 * unit, Twice()))
    assert solution.lower_bound <= 21 * unit**2 <= solution.objective  # each value falls by 1
    assert cm.solve(cm.MinNorm(LABELS, cm.TraceNorm(), 0, SquaredHinge())).objective == (
        pytest.approx(2)
    )


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({}, "has no SDP expression"),
        ({"expression": lambda self, cp, x, y: cp.square(x - y) / 2}, r"Own\.expression is not"),
        ({"expression": lambda self, cp, x, y: cp.sum_squares(x - y)}, r"Own\.expression is not"),
    ],
)
def test_the_sdp_names_an_expression_that_is_missing_or_wrong(methods, message):
    with pytest.raises(ValueError, match=message):
        cm.solve(cm.Penalized(DIAGONAL, cm.TraceNorm(), 2, altered(Twice, **methods)), "sdp")


@pytest.mark.parametrize("solver", ["factored", "interior", "sdp"])
def test_an_exact_fit_may_lie_anywhere_in_a_finite_interval_of_zeros(solver):
    def miss(x, y):
        return x - np.clip(x, y - 1, y + 1)

    tube = altered(
        Twice,
        value=lambda _, x, y: miss(x, y) ** 2,
        derivative=lambda _, x, y: 2 * miss(x, y),
        prox=lambda _, x, y, step: x - miss(x, y) * 2 * step / (1 + 2 * step),
        conjugate=lambda _, z, y: z * y + np.abs(z) + z * z / 4,
        zeros=lambda _, y: (y - 1, y + 1),
    )
    data = cm.Observations([0, 1], [0, 1], [5.0, -3])
    assert cm.solve(cm.MinNorm(data, cm.TraceNorm(), 0, tube), solver).objective == pytest.approx(6)


def test_a_loss_must_state_its_conjugate():
    methods = {name: vars(Twice)[name] for name in ("value", "derivative", "prox", "slopes")}
    with pytest.raises(TypeError, match="conjugate"):
        altered(cm.Loss, **methods)


@pytest.mark.parametrize(
    ("base", "method", "wrong"),
    [
        (Twice, "value", lambda self, x, y: (x - y) ** 2 - 1),
        (Twice, "derivative", lambda self, x, y: x - y),
        (Twice, "conjugate", lambda self, z, y: z * y),
        (Twice, "conjugate", lambda self, z, y: z * y + z * z / 4.0001),
        (Twice, "conjugate", lambda self, z, y: z * y + z * z / 4 - (y == 4)),
        (Twice, "slopes", lambda self, y: (-1.0, 1.0)),
        (Twice, "prox", lambda self, x, y, step: y + (x - y) / (1 + step)),
        (Twice, "zeros", lambda self, y: (y - 1, y + 1)),
        (cm.Absolute, "slopes", lambda self, y: (-np.inf, np.inf)),
        (cm.Absolute, "slopes", lambda self, y: (-1.0, 1.001)),
        (SquaredHinge, "zeros", cm.Loss.zeros),
        (SquaredHinge, "zeros", lambda self, y: (y, y)),
        (SquaredHinge, "slopes", lambda self, y: (-np.inf, np.inf)),
    ],
)
def test_the_method_that_disagrees_is_named(base, method, wrong):
    data = LABELS if base is SquaredHinge else DIAGONAL
    with pytest.raises(ValueError, match=f"Own.{method} "):
        cm.Penalized(data, cm.TraceNorm(), 1, altered(base, **{method: wrong}))


@pytest.mark.parametrize("name", cm.LOSSES)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-100, 0), (1e100, 0), (1, 1e9)])
def test_the_packages_own_losses_pass_the_check_that_they_are_spared(name, unit, offset):
    loss, values = altered(cm.LOSSES[name]), np.append(0, np.random.default_rng(0).normal(size=50))
    values = np.where(values > 0, 1.0, -1.0) if loss.takes_labels else unit * values + offset
    values = np.abs(values) if name == "poisson" else values
    assert validation.check_loss(loss, values) is None


def test_bounds_that_cross_are_an_error_even_if_the_check_misses_the_fault(monkeypatch):
    monkeypatch.setattr(validation, "_identities", lambda *_: ())
    problem = cm.Penalized(
        DIAGONAL, cm.TraceNorm(), 2, altered(Twice, conjugate=lambda _, z, y: z * y)
    )
    with pytest.raises(ValueError, match=r"lower bound .* is above the upper bound"):
        cm.solve(problem)


def test_a_norm_that_only_chooses_its_weights_is_solved():
    doubled = altered(
        cm.TraceNorm, weight_set=lambda _, shape: [FixedWeights(np.full(n, 2.0)) for n in shape]
    )
    solution = cm.solve(cm.Penalized(DIAGONAL, doubled, 0.5))
    assert doubled(np.eye(3)) == pytest.approx(6)
    assert solution.lower_bound <= 10.5 <= solution.objective


@pytest.mark.parametrize(
    ("base", "method", "own"),
    [
        (cm.TraceNorm, "__call__", lambda _, x: np.linalg.norm(x)),
        (cm.TraceNorm, "of_factors", lambda _, u, v: np.linalg.norm(u @ v.T)),
        (cm.TraceNorm, "weights", lambda _, shape: [np.full(n, 2.0) for n in shape]),
        (cm.TraceNorm, "weight_set", lambda _, shape: [Simplex(n) for n in shape]),
        (cm.MaxNorm, "weight_set", lambda _, shape: [FixedWeights(np.ones(n)) for n in shape]),
    ],
)
def test_a_norm_that_could_mean_something_else_is_refused(base, method, own):
    with pytest.raises(ValueError, match="Own"):
        cm.Penalized(DIAGONAL, altered(base, **{method: own}), 1)


@pytest.mark.parametrize(("offset", "delta"), [(1e5, 1e-4), (1e7, 1e-2)])
def test_an_offset_hides_no_slip_in_a_conjugate(offset, delta):
    class Sound(cm.Huber):
        pass

    class Slipped(cm.Huber):
        def conjugate(self, z, y):
            return z * y

    data = cm.Observations.from_dense(offset + delta * np.arange(6).reshape(2, 3))
    cm.NormBall(data, cm.TraceNorm(), offset, Sound(delta))
    with pytest.raises(ValueError, match=r"Slipped\.conjugate"):
        cm.NormBall(data, cm.TraceNorm(), offset, Slipped(delta))


@pytest.mark.parametrize("first", [0, 1])
def test_a_refusal_numbers_rows_and_columns_as_the_data_do(first):
    data = cm.Observations.from_dense([[1, 2], [1, 3]])
    data.first_number = first
    with pytest.raises(ValueError, match=f"in column {first + 1},"):
        cm.Penalized(data, cm.TraceNorm(), 1, cm.ByColumn([cm.Squared(), cm.Hinge()]))
    with pytest.raises(ValueError, match=f"row {first} has observations"):
        cm.Penalized(data, cm.WeightedTraceNorm([0, 1], [1, 1]), 1)
