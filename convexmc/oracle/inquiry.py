"""What the search for a cause and the breakdown both know of a wrong candidate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix
from convexmc.oracle.answers import Answer
from convexmc.oracle.conditions import leading_part, may_be_stationary, smooth
from convexmc.oracle.verdict import Effort, Finding, Verdict, judge
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.program.candidate import Candidate
from convexmc.proof.certificate import Certificate

_EXPLAINED = 1e-2  # a cause may leave at most this share of the error unexplained,
_LOOSEST, _TIGHTEST = 1e-4, 1e-10  # and an excess in this range, where a proof is within reach
_ITERATIONS = 500  # of any one solve: a hint is not worth a long wait


@dataclass(frozen=True)
class Cause:
    """A mistake that is proven to account for the candidate, and the proven fact in words.

    `problem` is the one that the candidate solves instead, if it is not the given one.
    """

    name: str
    explanation: str
    problem: Problem | None = None

    def __str__(self) -> str:
        return self.explanation


class Inquiry:
    """A wrong candidate, with the optimum and the other facts that its diagnosis needs.

    A cause must make it optimal to within `tol`. All solves share the finding's remaining time.
    """

    def __init__(self, finding: Finding, effort: Effort | None = None) -> None:
        self.finding, self.problem, self.answer = finding, finding.problem, finding.answer
        self.effort = effort or Effort(finding.seconds_left, _ITERATIONS)
        self.tol = min(_EXPLAINED * finding.error.lower, _LOOSEST)
        # Parts of an optimum complete the candidate in some tests. Their error goes as the root of
        # the gap for a smooth loss, and costs the norm as much; a kink's finer gap is slow to get.
        self._aim = max(
            self.tol**2 if smooth(self.problem.program) else self.tol / 30, _TIGHTEST / 30
        )
        self.x = self.answer.entries(self.problem)

    @property
    def open(self) -> bool:
        """Whether there is time left, and an error large enough to be explained."""
        return self.effort.seconds_left > 0 and self.tol >= _TIGHTEST

    @property
    def is_completion(self) -> bool:
        """Whether the loss is a sum over real cells, and X has no structure or constraint."""
        problem = self.problem
        others = (
            problem.is_complex,
            problem.structure,
            problem.constraints,
            problem.normalisers.count,
        )
        return isinstance(problem.data, Observations) and not any(others)

    @cached_property
    def part(self) -> Candidate:
        """The candidate in balanced factors that are as wide as its rank."""
        return leading_part(self.problem, self.answer)

    @property
    def rank(self) -> int:
        """The rank of the candidate, less what rounding adds."""
        if self.part.left.size or not self.x.any():
            return int(self.part.left.shape[1])
        # A candidate that is hopelessly large has no `part`, but it is not zero.
        return int(min(map(np.linalg.matrix_rank, (self.answer.left, self.answer.right))))

    @cached_property
    def optimum(self) -> Certificate:
        """The optimum, well within `tol` if that is within reach."""
        if (known := self.finding.certificate).gap <= self._aim:
            return known
        start = known.candidate.left, known.candidate.right
        return self.effort.solve(self.problem, self._aim, start=start).certificate

    @cached_property
    def best(self) -> Answer:
        """The optimum found, in balanced factors that are as wide as its rank."""
        found = Answer.of(self.problem, self.optimum.candidate)
        return Answer.of(self.problem, leading_part(self.problem, found))

    @cached_property
    def matrix(self) -> Matrix | None:
        """X as an array, if it is the whole prediction, and came in no smaller a shape."""
        problem, (left, right, _) = self.problem, self.answer
        whole = not (problem.effects or problem.features) and left.shape[1] >= min(problem.shape)
        return left @ right.T if whole else None

    def best_of(self, other: Problem) -> Answer:
        """The optimum of another problem of this shape, as close as `optimum` is to this one's."""
        found = self.effort.solve(other, self._aim, start=self.best[:2])
        return Answer.of(other, found.certificate.candidate)

    def solves(self, other: Problem | None, answer: Answer | None = None) -> bool:
        """Whether the candidate, or `answer` in its place, is proven optimal for `other`."""
        answer = answer or self.answer
        if other is None or not self.open:
            return False
        known = self.optimum.candidate if other is self.problem else None
        if known is None and not may_be_stationary(other, answer):
            return False
        return judge(other, answer, self.tol, self.effort, known).verdict == Verdict.OPTIMAL


def changed(problem: Problem, **changes: Any) -> Problem | None:
    """`problem` with these changes, or None if that is no problem, as with a negative lam."""
    try:
        return replace(problem, **changes)
    except ValueError:
        return None
