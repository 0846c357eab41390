"""`check`, and the report that it returns."""

from __future__ import annotations

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import nonnegative
from convexmc.linalg.lanczos import FAILURE_PROBABILITY
from convexmc.linalg.operand import are_factors, as_factors
from convexmc.oracle.causes import Cause, likely_cause
from convexmc.oracle.verdict import Effort, Finding, Verdict, judge
from convexmc.problem.forms import Problem
from convexmc.problem.labels import Labels, axis_labels, in_order
from convexmc.problem.observations import Observations
from convexmc.problem.rounding import Bounds
from convexmc.proof.certificate import Candidate
from convexmc.solvers.driver import check_request
from convexmc.solvers.solution import Solution

_LARGEST = 1e135  # far above any problem's values, and sums of such squares do not yet overflow

_HEADLINES = {
    Verdict.OPTIMAL: "proven to be within tol={tol:g} of the optimum",
    Verdict.SUBOPTIMAL: "the excess objective is proven to be above tol={tol:g}",
    Verdict.INFEASIBLE: "the violation of the constraint is proven to be above tol={tol:g}",
    Verdict.UNDECIDED: "the bounds lie on both sides of tol={tol:g}; try a larger or smaller tol",
}
_OUT_OF_TIME = "the time limit ran out while the bounds lay on both sides of tol={tol:g}"


class Report(Finding):
    """The verdict on a candidate, and the proven bounds that it rests on.

    `excess`, `violation`, `objective` and `optimum` are each a pair (lower, upper). A report is
    true only if its verdict is "optimal". `cause` is worked out when it is first read or printed.
    """

    @property
    def objective(self) -> Bounds:
        """Bounds on the candidate's own objective."""
        return self.evaluation.objective

    @property
    def optimum(self) -> Bounds:
        """Bounds on the optimum, no tighter than the verdict needed."""
        return Bounds(self.certificate.lower, self.certificate.upper)

    @cached_property
    def cause(self) -> Cause | None:
        """Why the candidate is likely to be wrong, or None if the evidence shows no one cause."""
        wrong = self.verdict in (Verdict.SUBOPTIMAL, Verdict.INFEASIBLE)
        return likely_cause(self) if wrong else None

    def __bool__(self) -> bool:
        return self.verdict == Verdict.OPTIMAL

    def __repr__(self) -> str:
        return (
            f"Report({self.verdict}, excess={_span(self.excess, 3)}, "
            f"violation={_span(self.violation, 3)}, tol={self.tol:g})"
        )

    def __str__(self) -> str:
        problem, own = self.problem, self.evaluation
        lines = {
            "objective": _span(self.objective, 10),
            "optimum": _span(self.optimum, 10),
            "excess": f"{_span(self.excess, 3)}, relative",
        }
        if problem.bounded:
            (name, limit), reached = problem.parameter, getattr(own, problem.bounded)
            lines[problem.bounded] = f"{_span(reached, 10)}, for a {name} of {limit:.10g}"
            lines["violation"] = f"{_span(self.violation, 3)}, relative"
        if self.certificate.probabilistic:
            lines["proof"] = f"probabilistic: wrong with a chance below {FAILURE_PROBABILITY:g}"
        if self.cause is not None:
            lines["likely cause"] = str(self.cause)
        out_of_time = self.verdict == Verdict.UNDECIDED and not self.seconds_left
        reason = _OUT_OF_TIME if out_of_time else _HEADLINES[self.verdict]
        headline = f"{self.verdict}: {reason.format(tol=self.tol)}"
        return "\n".join([headline, *(f"  {name:14}{text}" for name, text in lines.items())])


def check(
    problem: Problem,
    candidate: Solution | ArrayLike | tuple[ArrayLike, ArrayLike],
    tol: float = 1e-6,
    *,
    reference: Solution | Candidate | None = None,
    time_limit: float | None = None,
) -> Report:
    """Judge `candidate`: an n × m array, a pair of factors with X = left @ right.T, or a solution.

    The verdict is "optimal" if the excess (objective − optimum)/objective and the relative
    violation of the constraint are both proven to be at most `tol`, "infeasible" or "suboptimal"
    if one is proven to be above it, and otherwise "undecided". Objectives are compared, never
    matrices, so every optimum passes where there are several. If the data have labels, those of a
    DataFrame or a solution are matched to them; otherwise position counts.

    The problem is solved, from the candidate and only as far as the verdict needs, unless the
    candidate's own certificate or `reference` settles it. A reference is verified against
    `problem`, so a wrong one can cost time but cannot change a verdict.

    `time_limit` is in seconds. If it runs out first, the verdict is "undecided"; what is left of it
    goes to the search for `Report.cause`. Only the work of one proof comes on top of it.
    """
    check_request(problem, tol)
    effort = Effort(math.inf if time_limit is None else nonnegative("time_limit", time_limit))
    if reference is not None:
        _require_fit(problem, reference)
    rows, cols = _labels(candidate, problem.data)
    if isinstance(candidate, Solution):
        if reference is None and len(candidate.dual) == len(problem.data):
            reference = candidate
        candidate = candidate.left, candidate.right
    data = problem.data
    left, right = as_factors("candidate", candidate, data.shape)
    left, right = in_order(left, rows, data.row_labels), in_order(right, cols, data.col_labels)
    a, b = (float(np.abs(factor).max(initial=0)) for factor in (left, right))
    if (size := max(a, b, a * b)) > _LARGEST:
        raise ValueError(
            f"the candidate holds numbers of size {size:.0e}, too large for double precision to "
            "hold its objective; the solver has probably diverged"
        )
    return Report(**vars(judge(problem, left, right, float(tol), effort, reference)))


def _labels(candidate: Any, data: Observations) -> tuple[Labels, Labels]:
    """The labels of the candidate's rows and of its columns."""
    if isinstance(candidate, Solution):
        return candidate.problem.data.row_labels, candidate.problem.data.col_labels
    rows, cols = data.row_labels, data.col_labels
    if are_factors(candidate):
        return axis_labels(candidate[0], 0, rows), axis_labels(candidate[-1], 0, cols)
    return axis_labels(candidate, 0, rows), axis_labels(candidate, 1, cols)


def _require_fit(problem: Problem, reference: Solution | Candidate) -> None:
    if not isinstance(reference, Solution | Candidate):
        raise ValueError(
            f"reference must be a Solution, as solve or load returns, or a Candidate, "
            f"got {type(reference).__name__}"
        )
    n, m, count = len(reference.left), len(reference.right), len(reference.dual)
    if (n, m, count) != (*problem.data.shape, len(problem.data)):
        raise ValueError(
            f"the reference is for {count:,} observations in {n:,} x {m:,}, but the problem has "
            f"{problem.data}; pass a solution of this problem, or none"
        )


def _span(bounds: Bounds, digits: int) -> str:
    """An interval as text, rounded outwards so that it still holds."""
    lower, upper = (
        f"{float(Context(digits, rounding).create_decimal(end)):.{digits}g}"
        for end, rounding in zip(bounds, (ROUND_FLOOR, ROUND_CEILING), strict=True)
    )
    return lower if lower == upper else f"{lower} to {upper}"
