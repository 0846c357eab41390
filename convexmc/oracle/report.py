"""`check`, and the report that it returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property

import numpy as np

from convexmc.interface.checks import nonnegative
from convexmc.interface.display import html_table
from convexmc.linalg.arrays import Matrix
from convexmc.linalg.lanczos import FAILURE_PROBABILITY
from convexmc.linalg.rounding import Interval
from convexmc.oracle.answers import Given, Named, read_answer
from convexmc.oracle.breakdown import Breakdown, break_down
from convexmc.oracle.causes import proven_cause
from convexmc.oracle.distance import distances, largest
from convexmc.oracle.inquiry import Cause, Inquiry
from convexmc.oracle.verdict import Effort, Finding, Verdict, claim_of, judge
from convexmc.problem.forms import Problem
from convexmc.problem.solution import Solution
from convexmc.problem.solving import check_request
from convexmc.problem.truth import GroundTruth, proven
from convexmc.program.candidate import Candidate

_HEADLINES = {
    Verdict.OPTIMAL: "proven to be within tol={tol:g} of the optimum",
    Verdict.SUBOPTIMAL: "the excess objective is proven to be above tol={tol:g}",
    Verdict.INFEASIBLE: "the violation of the constraint is proven to be above tol={tol:g}",
    Verdict.UNDECIDED: "the bounds lie on both sides of tol={tol:g}; try a larger or smaller tol",
}
_OUT_OF_TIME = "the time limit ran out while the bounds lay on both sides of tol={tol:g}"


@dataclass(frozen=True, eq=False, repr=False)
class Report(Finding):
    """The verdict on a candidate, and the proven bounds that it rests on.

    `excess`, `violation`, `objective` and `optimum` are each a pair (lower, upper). A report is
    true only if its verdict is "optimal". `cause` and `breakdown` are worked out when one of them
    is first read, or the report is printed.
    """

    reference: Solution | Candidate | None = None

    @cached_property
    def distance(self) -> Interval | None:
        """Bounds on the Frobenius distance from any optimum, by a `ground_truth` reference.

        It is the largest of the distances of X, of the predicted matrix, and with covariates of the
        fitted values. The reference is proven anew against this problem. With any other reference,
        this is None.
        """
        if not isinstance(self.reference, GroundTruth):
            return None
        return largest(distances(proven(self.reference, self.problem), self.answer))

    @property
    def left(self) -> Matrix:
        """The left factor of the candidate, as it was judged."""
        return self.answer.factors(self.problem)[0]

    @property
    def right(self) -> Matrix:
        """The right factor."""
        return self.answer.factors(self.problem)[1]

    @property
    def objective(self) -> Interval:
        """Bounds on the candidate's own objective."""
        return self.evaluation.objective

    @property
    def optimum(self) -> Interval:
        """Bounds on the optimum, no tighter than the verdict needed."""
        return Interval(self.certificate.lower, self.certificate.upper)

    @property
    def cause(self) -> Cause | None:
        """What a wrong candidate is proven to solve instead, or None if nothing is."""
        return self._diagnosis[1]

    @property
    def breakdown(self) -> Breakdown | None:
        """Where a wrong candidate's excess lies, or None if the optimum is out of reach."""
        return self._diagnosis[0]

    @cached_property
    def _diagnosis(self) -> tuple[Breakdown | None, Cause | None]:
        if self.verdict not in (Verdict.SUBOPTIMAL, Verdict.INFEASIBLE):
            return None, None
        inquiry = Inquiry(self)
        return break_down(inquiry), proven_cause(inquiry)

    def __bool__(self) -> bool:
        return self.verdict == Verdict.OPTIMAL

    def __repr__(self) -> str:
        return (
            f"Report({self.verdict}, excess={_span(self.excess, 3)}, "
            f"violation={_span(self.violation, 3)}, tol={self.tol:g})"
        )

    def __str__(self) -> str:
        lines = (f"  {name:14}{text}" for name, text in self._lines().items())
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self._lines())

    def _headline(self) -> str:
        out_of_time = self.verdict == Verdict.UNDECIDED and not self.seconds_left
        reason = _OUT_OF_TIME if out_of_time else _HEADLINES[self.verdict]
        return f"{self.verdict}: {reason.format(tol=self.tol)}"

    def _lines(self) -> dict[str, str]:
        problem, own = self.problem, self.evaluation
        lines = {
            "objective": _span(self.objective, 10),
            "optimum": _span(self.optimum, 10),
            "excess": f"{_span(self.excess, 3)}, relative",
        }
        if problem.constrained:
            (name, limit), reached = problem.parameter, getattr(own, problem.constrained)
            lines[problem.constrained] = f"{_span(reached, 10)}, for a {name} of {limit:.10g}"
        if problem.constrained or problem.bounds or problem.structure or problem.constraints:
            lines["violation"] = f"{_span(self.violation, 3)}, relative"
        if self.distance is not None:
            known = self.distance.upper < math.inf
            lines["distance"] = _span(self.distance, 3) if known else "not proven"
        if self.certificate.probabilistic:
            lines["proof"] = f"probabilistic: wrong with a chance below {FAILURE_PROBABILITY:g}"
        if self.cause is not None:
            lines["cause"] = str(self.cause)
        return lines | (self.breakdown.lines() if self.breakdown else {})


def check(
    problem: Problem,
    candidate: Given,
    tol: float = 1e-6,
    *,
    effects: Named | None = None,
    reference: Solution | Candidate | None = None,
    time_limit: float | None = None,
) -> Report:
    """Judge `candidate`: an array, a pair of factors with X = left @ right.T, or a solution.

    The candidate is X, the matrix whose norm is taken. Its `effects` are a dict with any of "mean",
    "rows", "cols" and "coefficients"; those left out are 0. They may also come with it, as the pair
    (candidate, effects). An array of the data's shape that comes with none is the whole prediction.
    Under a trace norm it is parted into X and free row or column effects, and otherwise refused.

    X may be complex if the problem is. Its distance from any structure or constraints counts as a
    violation.

    The verdict is "optimal" if the excess (objective − optimum)/objective and the relative
    violation of the constraint are both proven to be at most `tol`, "infeasible" or "suboptimal"
    if one is proven to be above it, and otherwise "undecided". Objectives are compared, never
    matrices, so every optimum passes where there are several. If the data have labels, those of a
    DataFrame or a solution are matched to them; otherwise position counts.

    The problem is solved, from the candidate and only as far as the verdict needs, unless the
    candidate's own certificate or `reference` settles it. A reference is verified against
    `problem`, so a wrong one can cost time but cannot change a verdict.

    `time_limit` is in seconds. If it runs out first, the verdict is "undecided"; what is left of it
    goes to `Report.breakdown` and `.cause`. Only the work of one proof comes on top of it.
    """
    check_request(problem, tol)
    effort = Effort(math.inf if time_limit is None else nonnegative("time_limit", time_limit))
    require_reference(problem, reference)
    if reference is None and isinstance(candidate, Solution) and fits(problem, candidate):
        reference = candidate
    answer = read_answer(problem, candidate, effects)
    return Report(
        **vars(judge(problem, answer, float(tol), effort, reference)), reference=reference
    )


def fits(problem: Problem, reference: Solution | Candidate) -> bool:
    """Whether `reference` has the sizes of a solution of `problem`."""
    claim, program = claim_of(reference), problem.program
    sizes = len(claim.left), len(claim.right), len(claim.dual)
    return (
        sizes == (*program.shape, len(program.operator))
        and (program.norm.rectangular or np.array_equal(claim.left, claim.right))
        and (claim.effects is None or len(claim.effects) == len(problem.effect_columns.ridge))
        and (claim.binding is None or claim.binding.shape == program.bounds.shape)
    )


def require_reference(problem: Problem, reference: Solution | Candidate | None) -> None:
    """Refuse a reference that cannot be one for `problem`."""
    if reference is None:
        return
    if not isinstance(reference, Solution | Candidate):
        raise ValueError(
            f"reference must be a Solution, as solve or load returns, or a Candidate, "
            f"got {type(reference).__name__}"
        )
    if not fits(problem, reference):
        n, m, count = len(reference.left), len(reference.right), len(reference.dual)
        raise ValueError(
            f"the reference is for {count:,} observations and a {n:,} x {m:,} matrix, or has other "
            f"effects, bounds, structure or constraints than this problem of {problem.data}; pass "
            "a solution of this problem, or none"
        )


def _span(bounds: Interval, digits: int) -> str:
    """An interval as text, rounded outwards so that it still holds."""
    lower, upper = (
        f"{float(Context(digits, rounding).create_decimal(end)):.{digits}g}"
        for end, rounding in zip(bounds, (ROUND_FLOOR, ROUND_CEILING), strict=True)
    )
    return lower if lower == upper else f"{lower} to {upper}"
