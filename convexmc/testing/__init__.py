"""Tools for testing a solver of your own, under any test runner."""

from convexmc.testing.assertions import assert_optimal
from convexmc.testing.closeness import assert_close_to_optimum
from convexmc.testing.comparison import Comparison, compare
from convexmc.testing.conformance import Case, conformance_suite
from convexmc.testing.planted import Planted, planted_problem

__all__ = [
    "Case",
    "Comparison",
    "Planted",
    "assert_close_to_optimum",
    "assert_optimal",
    "compare",
    "conformance_suite",
    "planted_problem",
]
