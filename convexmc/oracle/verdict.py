"""Gather proof about a matrix, cheapest first, until it settles the verdict."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeAlias

from convexmc.linalg.arrays import Matrix
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.rounding import Interval
from convexmc.oracle.achieved import achieved
from convexmc.oracle.answers import Answer
from convexmc.oracle.conditions import leading_part
from convexmc.problem.forms import Problem
from convexmc.problem.solution import Solution
from convexmc.problem.solving import MIN_TOL, certify, solve
from convexmc.program.candidate import Candidate
from convexmc.proof.certificate import Certificate, combine
from convexmc.proof.evaluation import Evaluation, excess

_ROUGH = 1e-3  # the gap of the first solve, at most: it exposes most wrong answers
_FINEST = 1e-3  # the last solve is to this share of tol; an excess nearer to tol stays undecided
_SHARP = 0.01  # the width of a sharp excess, as a share of itself
_SLOW_LINES = 1000  # rows and columns, beyond which optimising a norm's weights takes seconds

#: Where a solve starts: at a solution, at factors in the program's terms, or at 0.
Start: TypeAlias = Solution | tuple[Matrix, Matrix] | None


class Verdict(StrEnum):
    """What has been proven about a candidate. Each member equals its name as a plain string."""

    OPTIMAL = "optimal"
    SUBOPTIMAL = "suboptimal"
    INFEASIBLE = "infeasible"
    UNDECIDED = "undecided"


class Effort:
    """What a series of solves may take: `seconds` in all, from now, and `max_iter` each."""

    def __init__(self, seconds: float, max_iter: int | None = None) -> None:
        self._deadline, self._max_iter = time.perf_counter() + seconds, max_iter

    @property
    def seconds_left(self) -> float:
        """0 once the time is up, and infinite if there is no limit."""
        return max(self._deadline - time.perf_counter(), 0.0)

    def evaluate(self, problem: Problem, answer: Answer, tol: float) -> Evaluation:
        """The tightest bounds on what a matrix achieves that are within reach."""
        return achieved(problem, answer, tol, self._deadline)

    def solve(self, problem: Problem, tol: float, start: Start = None) -> Solution:
        """The best solution that is within reach, certified or not."""
        seconds = self.seconds_left if self._deadline < math.inf else None
        start = problem.space.outward(*start) if isinstance(start, tuple) else start
        return solve(
            problem, tol=tol, start=start, max_iter=self._max_iter, time_limit=seconds, strict=False
        )


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What an answer achieves, beside a certificate that encloses the optimum.

    `seconds_left` is what remained of the time limit when the finding was made.
    """

    problem: Problem
    answer: Answer
    tol: float
    evaluation: Evaluation
    certificate: Certificate
    seconds_left: float

    @property
    def excess(self) -> Interval:
        """Bounds on (objective − optimum)/objective, relative as the gap is, and at least 0."""
        return excess(self.problem.program, self.evaluation.objective, self.certificate)

    @property
    def violation(self) -> Interval:
        """Bounds on the relative violation of the constraint: see the form's `violation`."""
        return self.evaluation.violation

    @property
    def error(self) -> Interval:
        """Bounds on the larger of the excess and the violation."""
        return Interval(*map(max, self.excess, self.violation))

    @property
    def verdict(self) -> Verdict:
        """How the violation, and then the excess, compare with `tol`."""
        if self.violation.lower > self.tol:
            return Verdict.INFEASIBLE
        if self.excess.lower > self.tol:
            return Verdict.SUBOPTIMAL
        if self.violation.upper <= self.tol and self.excess.upper <= self.tol:
            return Verdict.OPTIMAL
        return Verdict.UNDECIDED


@one_blas_thread()
def judge(
    problem: Problem,
    answer: Answer,
    tol: float,
    effort: Effort,
    reference: Solution | Candidate | None = None,
    sharp: bool = False,
) -> Finding:
    """The first finding that settles the verdict, or else the tightest one that `effort` allows.

    If `sharp`, an excess above `tol` must also be known to a hundredth of itself.
    """
    # Factors that attain their norm need no more than a rough look at it to be proven optimal.
    rough = not problem.norm.fixed and len(answer.left) + len(answer.right) > _SLOW_LINES
    evaluation, best = effort.evaluate(problem, answer, 0.9 if rough else _FINEST * tol), None

    for proof in _certificates(problem, answer, tol, effort, reference):
        best = proof if best is None else combine(best, proof)
        finding = Finding(problem, answer, tol, evaluation, best, effort.seconds_left)
        if rough and finding.verdict != Verdict.OPTIMAL and finding.seconds_left:
            evaluation, rough = effort.evaluate(problem, answer, _FINEST * tol), False
            finding = replace(finding, evaluation=evaluation, seconds_left=effort.seconds_left)
        low, high = finding.excess
        blurred = sharp and high > max(tol, low * (1 + _SHARP))
        if not (finding.verdict == Verdict.UNDECIDED or blurred) or not finding.seconds_left:
            break
    return finding


def claim_of(reference: Solution | Candidate) -> Candidate:
    """The factors and the dual that a reference offers, which are still to be verified."""
    return reference.certificate.candidate if isinstance(reference, Solution) else reference


def _certificates(
    problem: Problem,
    answer: Answer,
    tol: float,
    effort: Effort,
    reference: Solution | Candidate | None,
) -> Iterator[Certificate]:
    """Enclosures of the optimum: the reference's, the candidate's own, then ever finer solves."""
    if reference is not None:
        claim = claim_of(reference)
        for slack in (tol, 0.0):  # the quick proof, and then the tight one
            yield (known := certify(problem, claim, slack))
    own = leading_part(problem, answer)
    yield (proof := certify(problem, own, tol))

    start: Start = own.left, own.right
    width = proof.gap
    if problem.constrained != "loss" and proof.upper > problem.loss_at_zero:
        start = None  # a matrix that is worse than zero is a worse start, too
    if reference is not None and known.gap < width:
        start = reference if isinstance(reference, Solution) else (claim.left, claim.right)
        width = 0.0 if known.gap < _ROUGH else width
    # The excess is of second order in the candidate's error, where its gap is of first order.
    rough = min(_ROUGH, width**2 / 10) if width < 1 else _ROUGH
    for target in [rough] * (rough > tol) + [tol / 2, tol / 30, tol * _FINEST]:
        start = effort.solve(problem, max(target, MIN_TOL), start=start)
        yield start.certificate
        if not start.certified or target <= MIN_TOL:
            return
