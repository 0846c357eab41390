"""One contract for every function, against its terms written out and minimised by brute force."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import convexmc as cm
from convexmc.program.functions import Box, Fit
from convexmc.program.sums import Sum, summed

FAR = 40.0  # no search needs to look further from 0
VALUES, LABELS = np.array([0.3, -1.7, 2.1, 0.9]), np.array([1.0, -1, 1, -1])
COUNTS, WEIGHTS = np.array([0.0, 3, 1, 7]), np.array([0.7, 1, 0, 2.3])


class Term(NamedTuple):
    """A function of one number, which is `formula` from `low` to `high`, and infinite elsewhere."""

    formula: Callable
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, x):
        return self.formula(mpmath.mpf(x)) if self.low <= x <= self.high else mpmath.inf

    def argmin(self, added):
        """Where the term plus the convex function `added` is least."""
        ends = max(self.low, -FAR), min(self.high, FAR)

        def total(x):
            return float(self(x) + added(x))

        found = minimize_scalar(total, bounds=ends, options={"xatol": 1e-12}).x
        return min(found, *ends, key=total)

    def conjugate(self, z):
        """At most the conjugate, and within the accuracy of the search."""
        x = self.argmin(lambda x: -z * x)
        return mpmath.mpf(z) * x - self(x)


def huber(x, y):
    return (x - y) ** 2 / 2 if abs(x - y) <= 0.5 else (abs(x - y) - 0.25) / 2


def poisson(x, y):
    return mpmath.exp(x) - y * x - y + (y and y * mpmath.log(y))


def fit(loss, formula, values=VALUES):
    pairs = zip(values.tolist(), WEIGHTS.tolist(), strict=True)
    terms = [Term(lambda x, y=y, w=w: w * formula(x, y)) for y, w in pairs]
    return Fit(loss, values, WEIGHTS), terms


def box(low, high):
    terms = [Term(lambda x: 0, *ends) for ends in zip(low, high, strict=True)]
    return Box.between(np.array(low), np.array(high)), terms


def total(*parts, add=summed):
    return add([function for function, _ in parts]), [term for _, own in parts for term in own]


SQUARED = fit(cm.Squared(), lambda x, y: (x - y) ** 2 / 2)
ABSOLUTE = fit(cm.Absolute(), lambda x, y: abs(x - y))
LOGISTIC = fit(cm.Logistic(), lambda x, y: mpmath.log1p(mpmath.exp(-y * x)), LABELS)
BOX = box([-0.7, -np.inf, 0.2, -np.inf], [1.1, 0.4, np.inf, np.inf])
#: The functions that stay of their kind when the entries are shifted or rescaled.
OF_RESIDUALS = {
    "squared": SQUARED,
    "absolute": ABSOLUTE,
    "huber": fit(cm.Huber(0.5), huber),
    "quantile": fit(cm.Quantile(0.25), lambda x, y: max((y - x) / 4, 3 * (x - y) / 4)),
    "box": BOX,
    "box of width 0": box([0.3, -1.7], [0.3, -1.7]),
    "box + squared": total(BOX, SQUARED),
    "squared + absolute + box": total(SQUARED, total(ABSOLUTE, BOX)),
}
SEPARABLE = OF_RESIDUALS | {
    "hinge": fit(cm.Hinge(), lambda x, y: max(1 - y * x, 0), LABELS),
    "logistic": LOGISTIC,
    "poisson": fit(cm.Poisson(), poisson, COUNTS),
    "logistic + squared": total(LOGISTIC, SQUARED),
}
FUNCTIONS = SEPARABLE | {"sum that is not known to be separable": total(SQUARED, LOGISTIC, add=Sum)}


def every(table):
    return pytest.mark.parametrize(("function", "terms"), table.values(), ids=table)


@pytest.fixture(autouse=True)
def _digits():
    with mpmath.workdps(40):
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


def value(terms, x):
    return sum(term(entry) for term, entry in zip(terms, x, strict=True))


def in_domain(terms, random):
    _, low, high = zip(*terms, strict=True)
    return np.clip(2 * random.normal(size=len(terms)), low, high)


def assert_is(function, terms, random):
    """The function has the domain and the values of these terms."""
    _, low, high = zip(*terms, strict=True)
    np.testing.assert_allclose(function.domain, [low, high], rtol=1e-14)
    for _ in range(5):
        x = in_domain(terms, random)
        assert function.value(x) == pytest.approx(float(value(terms, x)), rel=1e-12)


def changed(term, unit=1.0, shift=0.0, factor=1.0):
    """The term x ↦ factor·term(unit·x + shift)."""
    ends = ((end - shift) / unit for end in (term.low, term.high))
    return Term(lambda x: factor * term.formula(unit * x + shift), *ends)


@every(FUNCTIONS)
def test_a_function_has_the_domain_and_the_values_of_its_terms(function, terms, random):
    assert_is(function, terms, random)


@every(FUNCTIONS)
def test_fenchels_inequality_holds_and_is_tight_at_a_gradient(function, terms, random):
    for _ in range(20):
        x = in_domain(terms, random)
        z = function.feasible_dual(3 * random.normal(size=len(x)))
        assert value(terms, x) + function.conjugate(z) >= z @ x - 1e-12
        z = function.gradient(x)
        assert float(value(terms, x)) + function.conjugate(z) == pytest.approx(z @ x, abs=1e-10)


@every(FUNCTIONS)
@pytest.mark.parametrize("size", [0, 1e-9, 0.3])
def test_the_bound_on_the_value_is_just_above_its_largest(function, terms, size, random):
    for _ in range(20):
        x, error = in_domain(terms, random), size * random.random(len(terms))
        centres = map(mpmath.mpf, x)
        around = zip(terms, centres, error.tolist(), strict=True)
        largest = sum(max(term(at - by), term(at + by)) for term, at, by in around)
        assert largest <= function.value_bound(x, error) <= largest * (1 + 1e-11)


@every(FUNCTIONS)
@pytest.mark.parametrize("size", [0, 1e-3, 0.3])
def test_the_bound_on_the_conjugate_is_just_above_its_largest(function, terms, size, random):
    z = function.feasible_dual(random.normal(size=len(terms)))
    radius = size * random.random(len(z))
    below, above = (function.feasible_dual(z + side * radius).tolist() for side in (-1, 1))
    ends = zip(terms, below, above, strict=True)
    largest = sum(max(term.conjugate(a), term.conjugate(b)) for term, a, b in ends)
    assert largest <= function.conjugate_bound(z, radius) <= largest + 1e-6


@every(SEPARABLE)
@pytest.mark.parametrize("size", [0, 1e-9, 0.3])
def test_the_lower_bound_on_the_value_holds_and_is_tight_at_a_point(function, terms, size, random):
    x, error = in_domain(terms, random), size * random.random(len(terms))
    steps = error[:, None] * np.linspace(-1, 1, 21)
    least = sum(min(map(term, at + own)) for term, at, own in zip(terms, x, steps, strict=True))
    bound = function.least_value_bound(x, error)
    assert least * (1 - 1e-11) - 1e3 * size <= bound <= least


@every(SEPARABLE)
def test_prox_minimises_each_term_plus_its_square(function, terms, random):
    x, steps = 2 * random.normal(size=len(terms)), 10 ** random.uniform(-2, 1, len(terms))
    expected = [
        term.argmin(lambda u, at=at, step=step: (u - at) ** 2 / (2 * step))
        for term, at, step in zip(terms, x, steps, strict=True)
    ]
    assert function.prox(x, steps) == pytest.approx(expected, abs=1e-6)


@every(SEPARABLE)
def test_a_subset_has_the_chosen_terms_in_the_chosen_order(function, terms, random):
    for which in [1, 0], [0, len(terms) - 1], [len(terms) - 1]:
        assert_is(function.subset(np.array(which)), [terms[t] for t in which], random)


@every(SEPARABLE)
def test_a_multiple_has_multiples_of_the_terms(function, terms, random):
    assert_is(function.times(2.5), [changed(term, factor=2.5) for term in terms], random)


@every(OF_RESIDUALS)
def test_a_shifted_function_takes_shifted_entries(function, terms, random):
    shift = random.normal(size=len(terms))
    moved = [changed(term, shift=own) for term, own in zip(terms, shift.tolist(), strict=True)]
    assert_is(function.shifted(shift), moved, random)


@every(OF_RESIDUALS)
@pytest.mark.parametrize("unit", [0.03, 7.0])
def test_a_rescaled_function_takes_entries_in_the_new_unit(function, terms, unit, random):
    rescaled, factor = function.rescaled(unit)
    assert_is(rescaled, [changed(term, unit, factor=1 / factor) for term in terms], random)


@pytest.mark.parametrize("name", [name for name in SEPARABLE if name not in OF_RESIDUALS])
def test_a_function_of_labels_or_counts_is_neither_shifted_nor_rescaled(name):
    function, terms = SEPARABLE[name]
    assert (function.shifted(np.ones(len(terms))), function.rescaled(2.0)) == (None, None)
