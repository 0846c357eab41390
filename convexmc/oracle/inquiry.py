"""What the search for a cause and the breakdown both know of a wrong candidate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.oracle.answers import Answer
from convexmc.oracle.verdict import Effort, Finding, Verdict, judge, leading_part
from convexmc.problem.forms import Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.proof.certificate import Candidate, Certificate

_EXPLAINED = 1e-2  # a cause may leave at most this share of the error unexplained,
_LOOSEST, _TIGHTEST = 1e-4, 1e-10  # and an excess in this range, where a proof is within reach
_ALIGNED = 0.95  # the cosine below which a candidate is too far from stationary to be worth a solve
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
    """A wrong candidate. Whatever is said to explain it must be optimal to within `tol`.

    Every solve shares the time that the finding has left.
    """

    def __init__(self, finding: Finding, effort: Effort | None = None) -> None:
        self.finding, self.problem, self.answer = finding, finding.problem, finding.answer
        self.effort = effort or Effort(finding.seconds_left, _ITERATIONS)
        self.tol = min(_EXPLAINED * finding.error.lower, _LOOSEST)
        self.x = self.answer.entries(self.problem)

    @property
    def open(self) -> bool:
        """Whether there is time left, and an error large enough to be explained."""
        return self.effort.seconds_left > 0 and self.tol >= _TIGHTEST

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
        known, aim = self.finding.certificate, self.tol / 30
        if known.gap <= aim:
            return known
        start = known.candidate.left, known.candidate.right
        return self.effort.solve(self.problem, aim, start=start).certificate

    @cached_property
    def best(self) -> Answer:
        """The optimum found, in balanced factors that are as wide as its rank."""
        return Answer.of(leading_part(self.problem, Answer.of(self.optimum.candidate)))

    @cached_property
    def matrix(self) -> Matrix | None:
        """X as an array, if it came as one or in factors that are no smaller."""
        left, right = self.answer.left, self.answer.right
        return left @ right.T if left.shape[1] >= min(len(left), len(right)) else None

    def solves(self, other: Problem, answer: Answer | None = None) -> bool:
        """Whether the candidate, or `answer` in its place, is proven optimal for `other`."""
        answer = answer or self.answer
        if not self.open:
            return False
        known = self.optimum.candidate if other is self.problem else None
        if known is None and not _may_be_stationary(other, answer):
            return False
        return judge(other, answer, self.tol, self.effort, known).verdict == Verdict.OPTIMAL


def pulls(problem: Problem, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """(ZR, ZᵀL): the gradients in the factors L and R of a loss whose slopes are z."""
    matrix = problem.operator.adjoint(z)
    return matrix @ right, matrix.T @ left


def _may_be_stationary(problem: Problem, answer: Answer) -> bool:
    """A quick way to rule a problem out, where the loss has a gradient Z that says something.

    At an optimum with balanced factors L and R, (ZR, ZᵀL) is opposite to (diag(p)·L, diag(q)·R).
    """
    if not problem.norm.fixed or math.isinf(problem.fit.curvature):
        return True
    if not (part := leading_part(problem, answer)).left.size:
        return True
    p, q = problem.norm.weights(problem.data.shape)
    left, right = WeightedTraceNorm(p, q).balance(part.left, part.right)
    z = problem.fit.gradient(answer.entries(problem))
    roots: Vector = np.sqrt(np.concatenate([p, q]))[:, None]
    pull: Matrix = -np.vstack(pulls(problem, z, left, right)) / np.where(roots > 0, roots, np.inf)
    place = roots * np.vstack([left, right])
    pull, place = (m / (np.abs(m).max(initial=0) or 1.0) for m in (pull, place))  # or they overflow
    return bool(np.vdot(pull, place) >= _ALIGNED * np.linalg.norm(pull) * np.linalg.norm(place))
