"""Follow anyone's solver: the proven excess of each iterate, against the solver's own time."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Indices, Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.rounding import Interval
from convexmc.oracle.answers import Given, diverged, on_host, read_answer
from convexmc.oracle.report import require_reference
from convexmc.oracle.verdict import Effort, Finding, claim_of
from convexmc.problem.forms import Problem
from convexmc.problem.solution import Solution
from convexmc.problem.solving import MIN_TOL, certify, check_request
from convexmc.program.candidate import Candidate
from convexmc.proof.certificate import Certificate, combine


class Point(NamedTuple):
    """One iterate: the solver's time so far, and bounds that are infinite if it has diverged."""

    seconds: float
    excess: Interval
    violation: Interval

    @property
    def error(self) -> float:
        """The upper bound on the larger of the excess and the violation."""
        return max(self.excess.upper, self.violation.upper)


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """A solver's iterates, all judged against the one enclosure `optimum`.

    `excess` and `violation` have a proven (lower, upper) row for each iterate. No upper bound on an
    excess can fall below the gap of `optimum`, which aims at a tenth of `tol`.
    """

    points: tuple[Point, ...]
    optimum: Certificate
    tol: float

    @property
    def iterations(self) -> Indices:
        """1, 2, 3, ..., one for each iterate."""
        return np.arange(1, len(self.points) + 1)

    @property
    def seconds(self) -> Vector:
        """The time that the solver had taken by each iterate."""
        return np.array([point.seconds for point in self.points])

    @property
    def excess(self) -> Vector:
        """Bounds on each iterate's relative excess, as in `Report.excess`."""
        return np.array([point.excess for point in self.points])

    @property
    def violation(self) -> Vector:
        """Bounds on each iterate's relative violation of the constraint."""
        return np.array([point.violation for point in self.points])

    def reached(self, tol: float) -> tuple[int, float] | None:
        """The first iteration that is proven optimal to `tol`, and its seconds, or None."""
        hits = ((k, p.seconds) for k, p in enumerate(self.points, 1) if p.error <= tol)
        return next(hits, None)

    def __repr__(self) -> str:
        last = self.points[-1]
        return (
            f"Convergence({len(self.points):,} iterates in {last.seconds:.3g} s, "
            f"the last within {last.error:.1e} of optimal)"
        )


def convergence(
    problem: Problem,
    iterates: Iterable[Given],
    tol: float = 1e-8,
    *,
    reference: Solution | Candidate | None = None,
) -> Convergence:
    """Judge each of `iterates`, a finite iterable of anything that `check` takes.

    Only the time spent waiting for the next iterate is counted, so pass a generator. Each iterate
    is judged at once, and may be an array that the solver goes on to overwrite. `tol` is the
    smallest excess that is to be resolved: the problem is solved once, to a tenth of that, unless
    `reference` is already as good.
    """
    if isinstance(iterates, Solution) or hasattr(iterates, "shape"):
        raise ValueError("iterates must be an iterable of answers; for one answer, use check")
    optimum = enclose(problem, tol, reference)
    if not (points := tuple(follow(problem, iterates, optimum, tol))):
        raise ValueError("iterates is empty; a generator can be run only once")
    return Convergence(points, optimum, tol)


def enclose(
    problem: Problem, tol: float, reference: Solution | Candidate | None = None
) -> Certificate:
    """The optimum to a tenth of `tol`, or as near as can be had, from `reference` if it serves."""
    check_request(problem, tol)
    require_reference(problem, reference)
    aim, effort = max(tol / 10, MIN_TOL), Effort(math.inf)
    if reference is None:
        return effort.solve(problem, aim).certificate
    claim = claim_of(reference)
    if (known := certify(problem, claim)).gap <= aim:
        return known
    return combine(known, effort.solve(problem, aim, start=(claim.left, claim.right)).certificate)


def follow(
    problem: Problem, iterates: Iterable[Any], optimum: Certificate, tol: float
) -> Iterator[Point]:
    """A point for each iterate. The clock runs only while the solver does."""
    seconds, began = 0.0, time.perf_counter()
    for iterate in iterates:
        given = on_host(iterate)  # on the clock, since JAX and GPUs compute when asked for numbers
        seconds += time.perf_counter() - began
        yield Point(seconds, *_bounds(problem, given, optimum, tol))
        began = time.perf_counter()


@one_blas_thread()
def _bounds(
    problem: Problem, given: Any, optimum: Certificate, tol: float
) -> tuple[Interval, Interval]:
    if diverged(given):
        return Interval(math.inf, math.inf), Interval(math.inf, math.inf)
    answer = read_answer(problem, given)
    evaluation = Effort(math.inf).evaluate(problem, answer, tol / 10)
    finding = Finding(problem, answer, tol, evaluation, optimum, math.inf)
    return finding.excess, finding.violation
