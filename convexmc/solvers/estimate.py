"""The certificate's formulas with no allowance for rounding and no proof of the dual norm."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Measured, Problem, Term
from convexmc.proof.certificate import Candidate, Certificate, exact_dual, gap, relaxed

_MARGIN, _WIDEST = 0.25, 1e-3  # of `tol`, and of the limit: how far inside a limit solvers aim


@np.errstate(all="ignore")
def estimate_gap(
    problem: Problem,
    x: Vector,
    norm: float,
    z: Vector,
    d: float,
    theta: Vector | None = None,
    tol: float = 0.0,
) -> float:
    """The gap if X had the given norm, the entries were x, and Z had dual norm d. This is no proof.

    An answer that the certificate could not make feasible is charged for its excess at the price d,
    and is kept above `tol`.
    """
    answer = plain_answer(problem, x, norm, theta)
    z, least = problem.fit.feasible_dual(z.astype(float)) if problem.bounds else z, 0.0
    lower, upper = _plain_lower(problem, z, d, theta), problem.upper_bound(answer)
    if problem.bounds:
        least = min(np.abs(x - answer.x).max() / problem.fit.deviation, 1.0)
    if not upper < math.inf and problem.bounded and not problem.exact and d:
        loss, radius, budget = problem.most_loss(answer), problem.norm_term, problem.loss_term
        total = loss - budget.limit + d * (answer.norm - radius.limit)
        upper, least = total / d if radius.low else total, max(least, 2 * tol)
    upper = min(math.inf, upper)
    scale = problem.gap_scale(upper if lower else problem.upper_after_move(answer, upper))
    return max(gap(min(lower, upper), max(lower, upper), scale), least)


def plain_answer(problem: Problem, x: Vector, norm: float, theta: Vector | None) -> Measured:
    """The answer as the certificate would repair it, with bounds only on its entries."""
    ridge, effects = 0.0, 0.0
    if theta is not None and theta.size:
        ridge = problem.design.penalty(theta).upper
        effects = problem.design.matrix @ theta if norm > problem.largest_norm else 0.0
    if norm > problem.largest_norm:
        x, norm = effects + (x - effects) * (problem.largest_norm / norm), problem.largest_norm
    if problem.bounds:
        cells, given = problem.data.cells, x
        x = np.clip(given, *problem.bounds.at(cells))
        norm += problem.norm.of_cells(cells.rows, cells.cols, x - given, cells.shape)
    return Measured(x, np.broadcast_to(0.0, x.shape), norm, ridge)


def aimed_terms(problem: Problem, price: float, loss: float, norm: float, tol: float) -> list[Term]:
    """The loss's and the norm's terms, with a limit lowered if an answer beyond it is of no use.

    The certificate scales X into a ball, and corrects cells to meet a budget. Bounds spoil the one,
    and features and a ridge the other. The margin costs a share of `tol`, at this price λ/ν.
    """
    margins = price * norm * problem.needs_slack, loss / price * bool(problem.bounds)
    return [
        term._replace(limit=term.limit - min(_MARGIN * tol * margin, _WIDEST * term.limit))
        for term, margin in zip((problem.loss_term, problem.norm_term), margins, strict=True)
    ]


@np.errstate(all="ignore")
def rounding_floor(problem: Problem, candidate: Candidate, proof: Certificate) -> float:
    """The part of the candidate's proven gap that only allows for rounding."""
    if not 0 < proof.upper < math.inf:
        return 0.0
    left, right, theta, d = candidate.left, candidate.right, candidate.effects, proof.dual_norm
    x, norm = problem.entries(left, right, theta), problem.norm.of_factors(left, right)
    upper = proof.upper  # a correction to meet the bounds is no rounding
    if not problem.bounds:
        upper = min(math.inf, problem.upper_bound(plain_answer(problem, x, norm, theta)))
    problem, claim = relaxed(problem, candidate)
    z = exact_dual(problem, claim, candidate.weights).z
    lower = _plain_lower(problem, z, d.value * (1 - d.rounding), None)
    return max(0.0, proof.upper - upper + lower - proof.lower) / max(proof.upper, proof.scale)


def _plain_lower(problem: Problem, z: Vector, d: float, theta: Vector | None) -> float:
    """The lower bound, if the free effects were held at θ."""
    conjugate = problem.conjugate
    if theta is not None and not problem.design.ridge.all():
        held = problem.design.matrix @ np.where(problem.design.ridge > 0, 0.0, theta)

        def conjugate(z: Vector) -> float:
            return problem.conjugate(z) - float(z @ held)

    lower = problem.lower_bound(conjugate, z.astype(float, copy=False), d)
    return lower if 0 < lower < math.inf else 0.0
