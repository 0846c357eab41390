import itertools

import numpy as np
import pytest

import convexmc as cm
from convexmc.testing import compare, conformance_suite
from tests.testing.solvers import proximal_gradient

CASES = conformance_suite("trace", "squared", "penalized")[:3]


def fragile(problem):
    if problem is CASES[1].problem:
        raise np.linalg.LinAlgError
    return proximal_gradient(problem, iterations=3)


def test_a_comparison_shows_who_solved_what_and_survives_a_crash():
    found = compare({"good": proximal_gradient, "fragile": fragile}, CASES)
    ratios, lines = found.ratios(), str(found).splitlines()
    assert (ratios["good"].tolist(), ratios["fragile"].tolist()) == ([1] * 3, [np.inf] * 3)
    assert lines[0].split() == ["case", "good", "fragile"]
    assert "off by" in lines[1]
    assert lines[2].startswith(CASES[1].name)
    assert lines[2].endswith("raised LinAlgError")
    assert repr(found) == "Comparison(optimal to 1e-06; good: 3 of 3, fragile: 0 of 3)"


def test_a_solver_that_yields_is_stopped_once_it_is_optimal():
    problem = cm.Penalized(cm.Observations.from_dense([[5.0]]), cm.TraceNorm(), 1)

    def endless(_):
        return ([[4 + 0.1**k]] for k in itertools.count())

    outcome = compare({"endless": endless}, {"one cell": problem}).outcomes["endless"]["one cell"]
    assert 1e-6 / 2 / 4.5 <= outcome.error * (1 + 1e-6) <= 1e-6


def test_nothing_to_compare_is_an_error():
    with pytest.raises(ValueError, match="functions by name"):
        compare([proximal_gradient], CASES)
    with pytest.raises(ValueError, match="no cases"):
        compare({"good": proximal_gradient}, [])
