"""The solutions of the penalised problem as lam falls."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import finite_array, require
from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Penalized, Problem
from convexmc.problem.norms import Norm
from convexmc.problem.norms.base import TOL
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.program.program import Program
from convexmc.proof.spectral import dual_norm_bound
from convexmc.solvers.effects import least_squares

_TOP_TOL = 1e-3  # a path may as well begin this share above lam_max, which is far quicker to find
# To fit the effects alone, lam is multiplied by _LAM_GROWTH until the solution has X = 0, but at
# most _MAX_SOLVES times.
_LAM_GROWTH, _MAX_SOLVES = 4.0, 6
# The gap of such a solve is about the square of the error in its dual. So it is solved to tol², but
# to no smaller gap than this.
_LEAST_GAP = 1e-10


def lam_max(
    data: Observations,
    norm: Norm,
    loss: Loss = Squared(),  # noqa: B008
    *,
    tol: float = TOL,
    **options: Any,
) -> float:
    """The dual norm of the loss's gradient at X = 0. From this lam up, X = 0 is optimal.

    No smaller lam has that optimum, unless the loss has a kink at 0, as the absolute loss does
    for an observed zero, or a bound is met there with equality. `tol` is the relative accuracy of
    `norm.dual`. Effects are fitted first, and that solve limits the accuracy. If the bounds rule
    X = 0 out, the result is inf.
    """
    problem = Penalized(data, norm, 1.0, loss, **options)
    program, zero = problem.program, np.zeros(len(data))
    if not problem.effects:
        if problem.bounds and not ((problem.bounds.low <= 0) & (problem.bounds.high >= 0)).all():
            return math.inf
        return _dual_norm(problem, program, problem.fit.gradient(zero), tol)
    # The gradient is needed at the best effects for X = 0. A solve finds those, and has that
    # gradient as its dual, once lam is large enough. Least-squares effects suggest how large.
    rough_gradient = problem.fit.gradient(
        problem.effect_columns.matrix @ least_squares(program, zero)
    )
    lam, solution = _dual_norm(problem, program, rough_gradient, _TOP_TOL), None
    for _ in range(_MAX_SOLVES):
        lam = _LAM_GROWTH * (lam or 1.0)
        problem = replace(problem, lam=lam)
        solution = solve(problem, tol=max(tol**2, _LEAST_GAP), start=solution, strict=False)
        if not solution.rank:
            relaxation, z = program.relaxation(solution.certificate.candidate)
            return _dual_norm(problem, relaxation, z, tol)
    return math.inf


def _dual_norm(problem: Problem, program: Program, z: Vector, tol: float) -> float:
    """The dual norm of the matrix `program.operator.adjoint(z)`.

    `program` is the problem's own, or its `relaxation`, which also lists some of the bounds.
    """
    if problem.features and problem.norm.fixed:  # that matrix may be too large to form
        with np.errstate(all="ignore"):
            return dual_norm_bound(program, program.zero(), Enclosure(z, np.zeros(len(z)))).value
    return problem.norm.dual(program.operator.adjoint(z), tol=tol)


def path(
    data: Observations,
    norm: Norm,
    lams: int | ArrayLike = 20,
    loss: Loss = Squared(),  # noqa: B008
    *,
    lowest: float = 0.1,
    solver: str = "auto",
    tol: float = 1e-6,
    **options: Any,
) -> list[Solution]:
    """A certified solution of `Penalized(data, norm, lam, loss)` for each lam, largest first.

    `lams` is the values, or how many to space geometrically from `lam_max` down to
    `lowest`·`lam_max`. Each solve starts from the one before.
    """
    if isinstance(lams, Integral):
        if int(lams) < 1 or not 0 < lowest < 1:
            raise ValueError(
                f"lams must be at least 1 and lowest between 0 and 1, got {lams} and {lowest}"
            )
        lams = top_lam(data, norm, loss, **options) * np.geomspace(1, lowest, int(lams))
    solutions: list[Solution] = []
    for lam in descending(lams):
        start = solutions[-1] if solutions else None
        problem = Penalized(data, norm, lam, loss, **options)
        solutions.append(solve(problem, solver, tol, start=start))
    return solutions


def top_lam(data: Observations, norm: Norm, loss: Loss, **options: Any) -> float:
    """Where a path begins: `lam_max`, or that without bounds if it is inf, or 1 if it is 0."""
    top = lam_max(data, norm, loss, tol=_TOP_TOL, **options)
    if top == math.inf:
        top = lam_max(data, norm, loss, tol=_TOP_TOL, **options | {"bounds": None})
    return top or 1.0


def descending(lams: ArrayLike) -> Vector:
    """A user's values of lam, checked, each once and largest first."""
    given = finite_array("lams", lams, 1)
    require("lams", given, given > 0, "must be positive")
    if not given.size:
        raise ValueError("lams is empty: give at least one value")
    return np.unique(given)[::-1]
