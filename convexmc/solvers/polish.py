"""Newton's method on the optimality conditions, which takes a good candidate to full precision.

It works on the program of `proof.entries.lifted`, which defines G = WWᵀ, θ, z, the slack matrix S
and the active terms. Those are the residuals that the proof of entries will measure. Nothing rests
on polishing: a candidate that it fails on only gets a weaker proof.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # which loads its linalg and optimize only when they are first used
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.answer import measure
from convexmc.proof.entries.lifted import Lifted, LiftedPoint
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.verified import MAX_NUMBERS, require_size
from convexmc.solvers import tuning


@np.errstate(all="ignore")
def polished(program: Program, candidate: Candidate, cut: float) -> Candidate:
    """The candidate after Newton's method, at the rank that its optimum appears to have.

    Eigenvalues of G below the share `cut` of the largest are dropped first.
    """
    left, right = program.norm.attaining(candidate.left, candidate.right)
    lifted, point = lift(program, replace(candidate, left=left, right=right))
    w = _orthogonalised(point.w)
    # A column's squared length is an eigenvalue of G, and its slack is the value of S along it. At
    # an optimum SW = 0, so one of the two vanishes, and the smaller is taken to be that one.
    squares = np.square(w).sum(axis=0)
    slacks = (w * (lifted.slack(point.z).midpoint @ w)).sum(axis=0) / squares
    kept = squares > np.maximum(slacks, cut * squares.max(initial=0.0))
    return _newton(program, lifted, point._replace(w=w[:, kept]))


@np.errstate(all="ignore")
def widened(program: Program, candidate: Candidate) -> Candidate:
    """A polished candidate with another of its duals, whose margins are wider, if it has several.

    A solver's dual may lie on the edge of the set of optimal duals, where nothing can be proven
    about X. So the z of the active terms is moved, with SW and Cᵀz kept as they are, towards strict
    complementarity: S is positive definite off the span of W, and each of those z is strictly
    between the slopes on the two sides of its breakpoint. The margins are how far that holds.
    """
    lifted, point = lift(program, candidate)
    x = lifted.entries(point).midpoint
    active = np.flatnonzero(lifted.active(x, point.z, 1 / tuning.POLISH_PENALTY))
    if len(active) < 2:
        return candidate
    q, z = np.linalg.qr(point.w)[0], point.z[active]
    jacobian, maps = lifted.jacobian(q, active), lifted.maps[active]
    solve = _damped_inverse(jacobian.T @ jacobian, EPS**0.5)
    # S is 0 on the span of W. With eigenvalues of 1 there, only the others can miss the margin.
    s = lifted.slack(point.z).midpoint + q @ q.T
    low, high = lifted.left_slope[active], lifted.right_slope[active]
    # The margin of each z is a share of this, which is finite even if a slope is not.
    half_width = np.minimum(high - low, np.abs(z).mean()) / 2

    def projected(step: Vector) -> Vector:
        """The nearest step in z that changes neither SW nor Cᵀz."""
        return np.asarray(step - jacobian @ solve(step @ jacobian))

    def shortfall(free_step: Vector, margin: float) -> tuple[float, Vector]:
        """½·(distance/margin)² and its gradient, for the distance to S and z with that margin."""
        step = projected(free_step)
        new_s, new_z = s + (step @ maps).reshape(s.shape), z + step
        values, vectors = scipy.linalg.eigh(new_s, subset_by_value=(-np.inf, margin))
        s_miss = ((vectors * (values - margin)) @ vectors.T).ravel()
        z_miss = new_z - np.clip(new_z, low + margin * half_width, high - margin * half_width)
        squares = s_miss @ s_miss + z_miss @ z_miss
        return squares / margin**2 / 2, projected(maps @ s_miss + z_miss) / margin**2

    options = {"maxfun": tuning.DUAL_MARGIN_EVALUATIONS, "gtol": tuning.DUAL_MARGIN_GRADIENT}
    for margin in tuning.DUAL_MARGINS:
        found = scipy.optimize.minimize(
            shortfall, 0 * z, (margin,), "L-BFGS-B", jac=True, options=options
        )
        if found.fun < tuning.DUAL_MARGIN_MET:
            break
    point.z[active] += projected(found.x)
    return _newton(program, lifted, point)


def _orthogonalised(w: Matrix) -> Matrix:
    """A factor of the same G = WWᵀ, with orthogonal columns."""
    return w @ np.linalg.svd(w, full_matrices=False).Vh.T


def _newton(program: Program, lifted: Lifted, point: LiftedPoint) -> Candidate:
    """The best iterate of a semismooth Newton method, which chooses the active set at each step.

    It solves the optimality conditions of the lifted program, with G = WWᵀ in place of G ⪰ 0:

    - an active term has its x at its breakpoint, and any other has its z equal to its slope;
    - z @ J = (2·SW, Cᵀz) is 0. That is the gradient of the Lagrangian, where J is the Jacobian of x
      in W and θ.

    The residual need not fall while the active set changes, so a few stalls are allowed.
    """
    best, least_residual, stalls = point, np.inf, 0
    for _ in range(tuning.POLISH_STEPS):
        point = point._replace(w=_orthogonalised(point.w))
        x = lifted.entries(point).midpoint
        if program.form.loss_multiplier.limit:
            # A positive budget is lifted as a ball, whose radius is the last breakpoint. That
            # radius is known only roughly, so it is corrected, in place, before each step.
            lifted.breakpoint[-1] = x[-1] + _norm_step_to_budget(program, lifted, point)
        jacobian = lifted.jacobian(2 * point.w)
        model = _term_model(lifted, x, point.z)

        residual = np.hypot(np.linalg.norm(model.residuals), np.linalg.norm(point.z @ jacobian))
        stalls = 0 if residual < least_residual / 2 else stalls + 1
        if residual < least_residual:
            best, least_residual = point, residual
        allowed_stalls = 0 if least_residual < tuning.POLISH_CONVERGED else tuning.POLISH_STALLS
        diverged = not residual < 1  # the point has size 1. This is also true of a NaN.
        if diverged or stalls > allowed_stalls:
            break
        point = _next_point(lifted, point, jacobian, model)
    return _as_candidate(program, lifted, best)


class _TermModel(NamedTuple):
    """A quadratic for each term near its x, by which z = slope + curvature·Δx after a step."""

    slope: Vector
    curvature: Vector
    #: How far each term is from meeting its optimality condition.
    residuals: Vector
    active_count: int


def _term_model(lifted: Lifted, x: Vector, z: Vector) -> _TermModel:
    """Choose the active terms, and model every term by a quadratic.

    An active term is the constraint offset = 0, where the offset is x less the breakpoint. As in
    the method of multipliers, its model is z·offset + penalty·offset²/2. The model of any other
    term is its Taylor series.
    """
    active, offset = lifted.active(x, z, 0.0), x - lifted.breakpoint
    # A term with a breakpoint is inactive if z + offset is beyond one of its two slopes. It then
    # belongs on that side, even if x is not there yet.
    side_slope = np.where(z + offset <= lifted.left_slope, lifted.left_slope, lifted.right_slope)
    is_smooth = np.isinf(lifted.breakpoint)
    inactive_slope = np.where(is_smooth, lifted.derivatives(x), side_slope)
    return _TermModel(
        slope=np.where(active, z + tuning.POLISH_PENALTY * offset, inactive_slope),
        curvature=np.where(active, tuning.POLISH_PENALTY, lifted.curvatures(x, 0.0).low),
        residuals=np.where(active, offset, inactive_slope - z),
        active_count=int(active.sum()),
    )


def _next_point(
    lifted: Lifted, point: LiftedPoint, jacobian: sp.csr_array, model: _TermModel
) -> LiftedPoint:
    """The point after one Newton step in W and θ, with the z that the model gives there."""
    step = _newton_step(lifted, point, jacobian, model)
    w_step, theta_step = np.split(step, [point.w.size])
    w = point.w + w_step.reshape(point.w.shape)
    theta = point.theta.copy()
    theta[lifted.basic] += theta_step
    x_step = jacobian @ step
    return LiftedPoint(w, theta, model.slope + model.curvature * x_step)


def _norm_step_to_budget(program: Program, lifted: Lifted, point: LiftedPoint) -> float:
    """The change in the norm after which f is just within the budget, to first order.

    A budget is lifted as a ball. The last term is that ball, and its z is the fall in f for each
    unit of the radius.
    """
    candidate = _as_candidate(program, lifted, point)
    answer = measure(program, candidate.left, candidate.right, program.effects_of(candidate))
    budget = program.form.budget
    excess = program.function.value_bound(answer.x, answer.error) - budget
    price = point.z[-1] * lifted.units.z[-1] * lifted.units.x[-1]
    return (excess + SUM_ERROR * budget) / price


def _newton_step(
    lifted: Lifted, point: LiftedPoint, jacobian: sp.csr_array, model: _TermModel
) -> Vector:
    """The step in W and θ that solves H·step = −Jᵀ·slope, for H = Jᵀ·diag(curvature)·J + 2·S⊗I.

    J is the `jacobian` of x. H is the Hessian of the sum of the models: its first part comes from
    their own curvature, and its second from that of x, which is quadratic in W.

    S is first shifted to be positive semidefinite. Each active term gives H a huge eigenvalue,
    which slows conjugate gradients, so with several of them H is factorised if it fits in memory.
    """
    w, curvature = point.w, model.curvature
    descent = -(model.slope @ jacobian)
    unknowns = len(descent)
    if not unknowns:
        return descent
    size, rank = w.shape
    root = sp.diags_array(np.sqrt(curvature)) @ jacobian
    twice_s = 2 * lifted.slack(point.z).midpoint
    least_eigenvalue = scipy.linalg.eigvalsh(twice_s, subset_by_index=(0, 0))[0]
    twice_s -= min(least_eigenvalue, 0) * np.eye(size)
    if unknowns <= tuning.POLISH_DIRECT or (model.active_count > 1 and unknowns**2 <= MAX_NUMBERS):
        slack_part = sp.kron(sp.csr_array(twice_s), sp.eye_array(rank), "csr")
        slack_part.resize(unknowns, unknowns)
        return _damped_inverse(root.T @ root + slack_part, tuning.POLISH_DAMPING)(descent)

    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    root_transposed, squares = root.T.tocsr(), np.square(w).sum(axis=0)

    def product(step: Vector) -> Vector:
        """H·step, plus the step's projection on the rotations of W, along which H is singular."""
        image = root_transposed @ (root @ step)
        w_step = step[: w.size].reshape(w.shape)
        # The rotations are WK with Kᵀ = −K. As WᵀW = diag(squares), this K is the nearest.
        rotation = (w.T @ w_step - w_step.T @ w) / np.add.outer(squares, squares)
        image[: w.size] += (twice_s @ w_step + w @ rotation).ravel()
        return np.asarray(image)

    # The preconditioner is the diagonal of H, with a curvature of 1 in place of the penalty.
    diagonal = np.where(curvature < tuning.POLISH_PENALTY, curvature, 1) @ jacobian**2
    diagonal[: w.size] += twice_s.diagonal().repeat(rank)
    step, _ = cg(
        LinearOperator((unknowns, unknowns), product, dtype=float),
        descent,
        rtol=tuning.POLISH_CG_TOL,
        atol=tuning.ROUNDINGS * EPS,
        maxiter=tuning.POLISH_CG_STEPS,
        M=sp.diags_array(1 / (diagonal + tuning.POLISH_DAMPING)),
    )
    return np.asarray(step)


def _damped_inverse(matrix: sp.csr_array, damping: float) -> Callable[[Vector], Vector]:
    """The inverse of a positive semidefinite matrix, with enough damping for Cholesky to finish."""
    require_size(matrix.shape[0] ** 2)
    while True:
        dense = matrix.toarray(order="F")
        dense.flat[:: len(dense) + 1] += damping
        try:
            factor = scipy.linalg.cho_factor(dense, overwrite_a=True)
        except scipy.linalg.LinAlgError:
            damping *= tuning.DAMPING_GROWTH
        else:
            return lambda v: scipy.linalg.cho_solve(factor, v, check_finite=False)


def _as_candidate(program: Program, lifted: Lifted, point: LiftedPoint) -> Candidate:
    """The point, as a candidate for the program. This undoes `lift`."""
    norm, units, cells = program.norm, lifted.units, program.bounds.limited_cells()
    ends = np.cumsum([len(cells), len(program.operator)])
    # The terms are the bounds on those cells, then the entries of A(X), and then all the others.
    multipliers, dual, _ = np.split(point.z * units.z, ends)
    binding = program.bounds.binding(cells, multipliers)
    # The diagonal of S is in proportion to the norm's weights.
    diagonal = np.maximum(lifted.slack(point.z).midpoint.diagonal(), 0) / units.w**2
    weights = norm.split(norm.by_side(lambda side, p: side.total * (p / p.sum()), diagonal))
    left, right = norm.split(point.w * units.w[:, None])
    theta = (point.theta * units.theta)[: lifted.effect_count]
    return Candidate(left, right, dual, weights, theta, binding)
