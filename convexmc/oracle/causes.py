"""Why a wrong candidate is likely to be wrong.

Each test looks for positive evidence of one mistake. The strongest is that the candidate is proven
optimal for the problem which that mistake would have solved. Where no test finds any, no cause is
named. A cause never affects a verdict.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.oracle.verdict import Effort, Finding, Verdict, judge, leading_part
from convexmc.problem.forms import NormBall, Problem
from convexmc.problem.norms import Norm, TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.proof.certificate import Candidate, dual_norm_bound
from convexmc.solvers.solution import Solution

_EXPLAINED = 1e-2  # a cause may leave at most this share of the error unexplained,
_LOOSEST, _TIGHTEST = 1e-4, 1e-10  # and an excess in this range, where a proof is within reach
_SAME = 0.02  # an estimate of a parameter is this close to the value that it stands for
_SINGLE = 1e-6  # numbers this close may be one number, rounded to float32
_ALIGNED = 0.95  # the cosine below which a candidate is too far from stationary to be worth a solve
_ITERATIONS = 500  # of any one solve: a hint is not worth a long wait
_CAPPED_ITERATIONS = 30  # of the best fit of the candidate's rank, started from the candidate
_HIDDEN = 0.75  # an error hides from the data if its mean square there is below this share,
_BY_CHANCE = 1e-3  # and noise would do the same less often than this


@dataclass(frozen=True)
class Cause:
    """A likely mistake, and the evidence for it in words.

    `name` is "transposed", "pasted", "lam", "radius", "budget", "norm", "data", "rank" or "early".
    `problem` is the one that the candidate was proven to solve instead, if there is one.
    """

    name: str
    explanation: str
    problem: Problem | None = None

    def __str__(self) -> str:
        return self.explanation


def likely_cause(finding: Finding) -> Cause | None:
    """The first cause with evidence for it, most specific first.

    This may take several solves, which share the time that the finding has left.
    """
    if not finding.seconds_left or (case := _Case(finding)).tol < _TIGHTEST:
        return None
    for test in _transposed, _pasted, _parameter, _data, _norm, _rank_capped, _stopped_early:
        cause = test(case)
        if not case.effort.seconds_left:  # a solve that was cut short is no evidence
            return None
        if cause is not None:
            return cause
    return None


class _Case:
    """A wrong candidate, and what several tests need to know about it."""

    def __init__(self, finding: Finding) -> None:
        self.finding, self.problem = finding, finding.problem
        self.effort = Effort(finding.seconds_left, _ITERATIONS)
        self.tol = min(_EXPLAINED * max(finding.excess.lower, finding.violation.lower), _LOOSEST)
        self.x = self.problem.operator.apply(finding.left, finding.right)
        self.part = leading_part(self.problem, finding.left, finding.right)
        self.rank = self.part.left.shape[1]

    @cached_property
    def optimum(self) -> Solution:
        """A solution found from the candidate, so that among several optima it is a near one."""
        return self.effort.solve(self.problem, self.tol, start=(self.part.left, self.part.right))

    def solves(self, other: Problem) -> bool:
        """Whether the candidate is proven optimal for `other`."""
        if not (self.effort.seconds_left and _may_be_stationary(other, self.part)):
            return False
        found = judge(other, self.finding.left, self.finding.right, self.tol, self.effort)
        return found.verdict == Verdict.OPTIMAL


def _transposed(case: _Case) -> Cause | None:
    left, right, known = case.finding.left, case.finding.right, case.finding.certificate.candidate
    if len(left) != len(right):
        return None
    if judge(case.problem, right, left, case.tol, case.effort, known).verdict != Verdict.OPTIMAL:
        return None
    return Cause("transposed", "the candidate is transposed: its transpose is optimal")


def _pasted(case: _Case) -> Cause | None:
    data = case.problem.data
    cell = case.problem.operator.groups.cell
    once = (np.bincount(cell)[cell] == 1) & (data.weights > 0)
    y = data.values[once]
    if not y.any() or np.abs(case.x[once] - y).max() > _SINGLE * np.abs(y).max():
        return None
    if np.abs(case.optimum.predict(data.rows, data.cols)[once] - y).max() < _SAME * np.abs(y).max():
        return None
    return Cause(
        "pasted",
        "observed cells pasted back over the fit: the candidate repeats the data there, "
        "and the optimum does not",
    )


def _parameter(case: _Case) -> Cause | None:
    """The candidate solves this problem, but for the value of lam, the radius or the budget."""
    problem = case.problem
    name, given = problem.parameter
    count = len(problem.data)
    slips = {
        float(count): f"{count:,} times the given one, the number of observations: "
        "a mean loss in place of the sum?",
        1 / count: f"the given one over {count:,}, the number of observations: "
        "a mean confused with a sum?",
        2.0: "twice the given one: a factor of 2 in the loss or the penalty?",
        0.5: "half the given one: a factor of 2 in the loss or the penalty?",
    }
    if case.rank == 0:  # zero is optimal for a radius of 0 too, but that would explain nothing
        return None if problem.bounded else _zero_fit(case, problem)
    if (estimate := _best_parameter(case, problem)) is None:
        return None
    # With a kink in the loss, one matrix can be optimal for a whole range of lam.
    vague = not problem.bounded and math.isinf(problem.loss.curvature)
    guesses = [
        (factor * given, f"which is {remark}")
        for factor, remark in slips.items()
        if given and (vague or math.isclose(factor * given, estimate, rel_tol=_SAME))
    ]
    for value, remark in [*guesses, (estimate, f"not {given:.6g}")]:
        if (other := _changed(problem, **{name: value})) is not None and case.solves(other):
            explanation = f"the candidate is optimal for {name} = {value:.6g}, {remark}"
            return Cause(name, explanation, other)
    return None


def _zero_fit(case: _Case, problem: Problem) -> Cause:
    """The zero matrix is optimal for every lam from the dual norm of the loss's slope upwards."""
    data, lam = problem.data, problem.parameter.value
    slope = replace(case.part, weights=(data.row_totals, data.col_totals))
    enough = dual_norm_bound(problem, slope).value
    explanation = f"the candidate is zero, which is optimal for lam = {enough:.6g} and above"
    if enough <= 2 * lam:
        explanation += ", as twice the given lam is"
    if enough <= len(data) * lam:
        explanation += (
            f"; a mean loss in place of the sum would give this, as it multiplies lam by "
            f"{len(data):,}, the number of observations"
        )
    return Cause("lam", explanation, _changed(problem, lam=enough))


def _data(case: _Case) -> Cause | None:
    """The candidate solves this problem with the observations misread."""
    for slip, data in _misreadings(case.problem.data):
        if (other := _changed(case.problem, data=data)) is not None and case.solves(other):
            return Cause("data", f"the candidate is optimal for the data with {slip}", other)
    return None


def _misreadings(data: Observations) -> Iterator[tuple[str, Observations]]:
    if not data.values.all() and (data.values * data.weights).any():
        yield "its stored zeros dropped", data.subset(data.values != 0)
    first, cell = data.cells.groups
    if len(first) < len(data):
        rows, cols, sums = data.rows[first], data.cols[first], np.bincount(cell, data.values)
        yield "its repeated cells summed", Observations(rows, cols, sums, data.shape)
        means = sums / np.bincount(cell)
        yield "each repeated cell counted once", Observations(rows, cols, means, data.shape)
    if (data.weights != 1).any():
        yield "its weights ignored", Observations(data.rows, data.cols, data.values, data.shape)


def _norm(case: _Case) -> Cause | None:
    """The candidate solves this problem for another norm, at some value of its parameter."""
    problem = case.problem
    norms: dict[str, Norm] = {}
    p, q = problem.norm.weights(problem.data.shape)
    if not (plain := problem.norm.fixed and (p == 1).all() and (q == 1).all()):
        norms["the plain trace norm"] = TraceNorm()
    if problem.norm.fixed and not plain:
        squared = WeightedTraceNorm(p**2, q**2)
        norms["the weighted trace norm without the square root of its weights"] = squared
    for alpha in (0.5, 1):
        described = f"the weighted trace norm with empirical weights and alpha = {alpha}"
        norms[described] = WeightedTraceNorm.empirical(problem.data, alpha)
    for described, norm in norms.items():
        other = _changed(problem, norm=norm)
        if other is not None and other.bounded != "loss":  # a budget ignores the norm's scale
            other = _changed(other, **{other.parameter_name: _best_parameter(case, other)})
        if other is not None and case.solves(other):
            name, value = other.parameter
            explanation = f"the candidate is optimal for {described}, at {name} = {value:.6g}"
            return Cause("norm", explanation, other)
    return None


def _rank_capped(case: _Case) -> Cause | None:
    """The optimum has a higher rank, and cutting it down, or refitting, does about as badly."""
    finding, start = case.finding, (case.part.left, case.part.right)
    if finding.verdict != Verdict.SUBOPTIMAL or not 0 < case.rank < case.optimum.rank:
        return None
    ranks = f"the candidate has rank {case.rank}, the optimum found has rank {case.optimum.rank}"
    best = case.optimum.objective
    error = finding.evaluation.objective.lower - best
    part = leading_part(case.problem, case.optimum.left, case.optimum.right)
    left, right = part.left[:, : case.rank], part.right[:, : case.rank]
    cut = case.effort.evaluate(case.problem, left, right, case.tol)
    if math.isclose(cut.objective.upper - best, error, rel_tol=_SAME):
        return Cause("rank", f"rank capped too low: {ranks}, and truncating that does no better")
    capped = case.effort.solve(
        case.problem, case.tol, start=start, max_rank=case.rank, max_iter=_CAPPED_ITERATIONS
    )
    if capped.objective - best < error / 2:
        return None
    return Cause("rank", f"rank capped too low: {ranks}, and refitting does not close the distance")


def _stopped_early(case: _Case) -> Cause | None:
    """The error lies where the loss sees it least, which is what iterations remove last.

    Its mean square at the observed cells is compared with that at cells drawn from the same row
    and column marginals. Noise and wrong scaling show equally in both; misread data shows more in
    the first.
    """
    data, optimum = case.problem.data, case.optimum
    if not (case.problem.norm.fixed and optimum.certified and optimum.lower_bound):
        return None  # there are many optima, which differ in the missing cells themselves
    left = np.hstack([case.part.left, -optimum.left])
    right = np.hstack([case.part.right, optimum.right])
    total = data.weights.sum()
    seen = data.weights @ np.square(case.problem.operator.apply(left, right)) / total
    rows, cols = ((f.T * w) @ f for f, w in ((left, data.row_totals), (right, data.col_totals)))
    anywhere = np.vdot(rows, cols) / total**2
    if not 0 < seen < _HIDDEN * anywhere:
        return None
    # Chernoff's bound on the chance that Gaussian noise falls this low in so many cells.
    per_cell = case.problem.operator.diagonal(data.weights).data
    count, ratio = total**2 / (per_cell @ per_cell), seen / anywhere
    if (ratio * math.exp(1 - ratio)) ** (count / 2) > _BY_CHANCE:
        return None
    return Cause(
        "early",
        "stopped early: the error that is left lies mostly in the missing cells, "
        "where an iterative solver converges last",
    )


def _changed(problem: Problem, **changes: Any) -> Problem | None:
    """`problem` with these changes, or None if that is no problem, as with a negative lam."""
    try:
        return replace(problem, **changes)
    except ValueError:
        return None


def _best_parameter(case: _Case, problem: Problem) -> float | None:
    """The lam, radius or budget for which the candidate could be optimal, if any."""
    if problem.bounded == "loss":
        return problem.total_loss(case.x)
    size = case.effort.evaluate(problem, case.finding.left, case.finding.right, case.tol).norm.upper
    if problem.bounded or size == 0:
        return size
    slope = case.part.dual
    if math.isinf(problem.loss.curvature):  # at a kink, only a solve can tell which slope applies
        ball = NormBall(problem.data, problem.norm, size, problem.loss)
        found = judge(ball, case.finding.left, case.finding.right, case.tol, case.effort)
        if found.verdict != Verdict.OPTIMAL:
            return None
        slope = found.certificate.candidate.dual
    return float(-slope @ case.x) / size  # at an optimum, ⟨Z, X⟩ = −lam·‖X‖


def _may_be_stationary(problem: Problem, part: Candidate) -> bool:
    """A quick way to rule a problem out, where the loss has a gradient Z that says something.

    At an optimum with balanced factors L and R, (ZR, ZᵀL) is opposite to (diag(p)·L, diag(q)·R).
    """
    data, norm = problem.data, problem.norm
    if not norm.fixed or math.isinf(problem.fit.curvature) or not part.left.size:
        return True
    p, q = norm.weights(data.shape)
    left, right = WeightedTraceNorm(p, q).balance(part.left, part.right)
    z = problem.operator.adjoint(problem.fit.gradient(problem.operator.apply(left, right))).tocsr()
    roots: Vector = np.sqrt(np.concatenate([p, q]))[:, None]
    pull: Matrix = -np.vstack([z @ right, z.T @ left]) / np.where(roots > 0, roots, np.inf)
    place = roots * np.vstack([left, right])
    pull, place = (m / (np.abs(m).max(initial=0) or 1.0) for m in (pull, place))  # or they overflow
    return bool(np.vdot(pull, place) >= _ALIGNED * np.linalg.norm(pull) * np.linalg.norm(place))
