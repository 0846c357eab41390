"""The least lam at which X = 0 solves the penalised problem.

X = 0 is optimal if no direction D gains more in the loss than it pays in the penalty. With Z the
gradient of the loss at 0, that threshold is the largest −⟨Z, D⟩ over the D with ‖D‖ ≤ 1 in which X
may move. If it may move in any, this is the dual norm of Z.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import NormBall, Penalized
from convexmc.problem.measurements import Measurements
from convexmc.problem.norms import Norm
from convexmc.problem.norms.base import TOL
from convexmc.problem.solving import solve
from convexmc.problem.statement import Data
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.program.program import Program
from convexmc.proof.spectral import dual_norm_bound
from convexmc.solvers.effects import least_squares

#: A relative accuracy that is far quicker to reach than TOL, and is enough to choose a lam by.
ROUGH_TOL = 1e-3
# To fit the effects alone, lam is multiplied by _LAM_GROWTH until the solution has X = 0, but at
# most _MAX_SOLVES times.
_LAM_GROWTH, _MAX_SOLVES = 4.0, 6
_LEAST_GAP = 1e-10  # no solve here is asked for a smaller gap
_SLACK = 1e-12  # lets the equalities on a direction depend on each other


class _Gradient(NamedTuple):
    """Z = A*(z), for the operator of a problem's program, which may also list some bounds."""

    program: Program
    z: Vector


def lam_max(
    data: Data,
    norm: Norm,
    loss: Loss = Squared(),  # noqa: B008
    *,
    tol: float = TOL,
    **options: Any,
) -> float:
    """The dual norm of the loss's gradient at X = 0. From this lam up, X = 0 is optimal.

    No smaller lam has that optimum, unless the loss has a kink at 0, as the absolute loss does
    for an observed zero, or a bound is met there with equality. `tol` is the relative accuracy of
    `norm.dual`. Effects are fitted first, and that solve limits the accuracy. A structure or
    constraints may lower the result, and it is then within `tol` times what it is without them. If
    the bounds or the constraints rule X = 0 out, the result is inf.
    """
    problem = Penalized(data, norm, 1.0, loss, **options)
    space, constraints = problem.space, problem.constraints
    if constraints and not constraints.allow_zero:
        return math.inf
    # The dual norm of a program knows of the semidefinite cone, but only for fixed weights.
    is_confined = constraints or space.has_classes or (space.is_semidefinite and not norm.fixed)
    free = replace(problem, structure=None, constraints=None) if is_confined else problem
    if not (gradient := _gradient_at_zero(free, tol)):
        return math.inf
    top = _dual_norm(free, gradient, ROUGH_TOL if is_confined else tol)
    if not (is_confined and top):
        return top
    matrix = free.space.matrix_in(sp.csr_array(gradient.program.operator.adjoint(gradient.z)))
    return _steepest_descent(problem, matrix / (free.space.copies * top), tol) * top


def _gradient_at_zero(problem: Penalized, tol: float) -> _Gradient | None:
    """The gradient at X = 0 and the best effects for that, unless the bounds rule X = 0 out."""
    program, zero = problem.program, np.zeros(len(problem.fit))

    def at(x: Vector) -> _Gradient:
        return _Gradient(program, problem.fit.gradient(problem.normalisers.added(x)))

    if not problem.effects:
        bounds = problem.bounds
        return None if bounds and not ((bounds.low <= 0) & (bounds.high >= 0)).all() else at(zero)
    # A solve finds the best effects, and has the gradient as its dual, once lam is large enough.
    # Least-squares effects suggest how large. Its gap is about the square of the dual's error.
    rough = at(problem.effect_columns.matrix @ least_squares(program, zero))
    lam, solution = _dual_norm(problem, rough, ROUGH_TOL), None
    for _ in range(_MAX_SOLVES):
        lam = _LAM_GROWTH * (lam or 1.0)
        problem = replace(problem, lam=lam)
        solution = solve(problem, tol=max(tol**2, _LEAST_GAP), start=solution, strict=False)
        if not solution.rank:
            return _Gradient(*program.relaxation(solution.certificate.candidate))
    return None


def _dual_norm(problem: Penalized, gradient: _Gradient, tol: float) -> float:
    """The dual norm of the gradient. The real form of a complex Z counts each product twice."""
    (program, z), space = gradient, problem.space
    if problem.norm.fixed and not program.samples_cells:  # Z may be too large to form
        with np.errstate(all="ignore"):
            return dual_norm_bound(program, program.zero(), Enclosure(z, np.zeros(len(z)))).value
    norm = space.norm_of_real_form(problem.norm)
    return norm.dual(program.operator.adjoint(z), tol=tol) / space.copies


def _steepest_descent(problem: Penalized, gradient: Any, tol: float) -> float:
    """At least the largest −⟨Z, D⟩ with ‖D‖ ≤ 1 and D feasible, for a Z of dual norm about 1.

    No D reaches −⟨Z, D⟩ = 2. So the one that comes nearest is the steepest, and finding it is a
    problem in a ball, with one measurement. A complex D can turn its phase to make that real,
    unless it is Hermitian. But then only the Hermitian part of Z counts, and it is real already.
    """
    if problem.space.is_hermitian:
        gradient = (gradient + gradient.conj().T) / 2
    values = np.array([2], complex if problem.is_complex else float)
    descent = Measurements(-gradient.conj().reshape(1, -1), values, problem.shape)
    cone = problem.constraints and problem.constraints.tangent_cone()
    options: Any = {"structure": problem.structure, "constraints": cone, "slack": _SLACK}
    nearest = solve(
        NormBall(descent, problem.norm, 1.0, **options), tol=max(tol, _LEAST_GAP), strict=False
    )
    return min(max(2 - math.sqrt(2 * nearest.lower_bound), 0.0), 1 + ROUGH_TOL)
