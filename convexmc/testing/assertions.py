"""`check` as an assertion."""

from __future__ import annotations

from convexmc.oracle.answers import Given, Named
from convexmc.oracle.report import Report, check
from convexmc.problem.forms import Problem
from convexmc.problem.solution import Solution
from convexmc.program.candidate import Candidate


def assert_optimal(
    problem: Problem,
    candidate: Given,
    tol: float = 1e-6,
    *,
    effects: Named | None = None,
    reference: Solution | Candidate | None = None,
    time_limit: float | None = None,
) -> Report:
    """Return `check`'s report if it says "optimal", or else raise it as an AssertionError."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check(
        problem, candidate, tol, effects=effects, reference=reference, time_limit=time_limit
    )
    if not report:
        raise AssertionError(str(report))
    return report
