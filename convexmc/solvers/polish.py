"""Newton's method on the optimality conditions, which takes a good candidate to full precision.

It works on the program of `proof.entries.lifted`, which defines G = WWᵀ, θ, z, the slack matrix S
and the active terms. Those are the residuals that the proof of entries will measure. Nothing rests
on polishing: a candidate that it fails on only gets a weaker proof.
"""

from __future__ import annotations

import math
import time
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
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.face import DENSE_SLACK
from convexmc.proof.entries.lifted import Lifted, LiftedPoint
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.verified import MAX_NUMBERS, require_size
from convexmc.solvers import tuning


@np.errstate(all="ignore")
def polished(
    program: Program, proof: Certificate, cut: float, deadline: float = math.inf
) -> Candidate:
    """The candidate after Newton's method, at the rank that its optimum appears to have.

    Eigenvalues of G below the share `cut` of the largest are dropped first. No step is begun
    after the `deadline`, which is a reading of `time.perf_counter`.
    """
    left, right = program.norm.attaining(proof.candidate.left, proof.candidate.right)
    balanced = replace(proof.candidate, left=left, right=right)
    lifted, point = lift(program, replace(proof, candidate=balanced))
    w = _orthogonalised(lifted, point.w)
    # A column's squared length is an eigenvalue of G, and its slack is the value of S along it. At
    # an optimum SW = 0, so one of the two vanishes, and the smaller is taken to be that one.
    squares = np.square(w).sum(axis=0)
    slacks = (w * (_slack(lifted, point.z) @ w)).sum(axis=0) / squares
    kept = squares > np.maximum(slacks, cut * squares.max(initial=0.0))
    return _newton(program, lifted, point._replace(w=w[:, kept]), deadline)


@np.errstate(all="ignore")
def widened(program: Program, proof: Certificate, deadline: float = math.inf) -> Candidate:
    """A polished candidate with another of its duals, whose margins are wider, if it has several.

    A solver's dual may lie on the edge of the set of optimal duals, where nothing can be proven
    about X. So the z of the active terms is moved, with SW and Cᵀz kept as they are, towards strict
    complementarity: S is positive definite off the span of W, and each of those z is strictly
    between the slopes on the two sides of its breakpoint. The margins are how far that holds.
    """
    lifted, point = lift(program, proof)
    active = np.flatnonzero(
        lifted.active(_entries(lifted, point), point.z, 1 / tuning.POLISH_PENALTY)
    )
    if len(active) < 2 or lifted.size > DENSE_SLACK or time.perf_counter() > deadline:
        return proof.candidate
    q, z = np.linalg.qr(lifted.real_form(point.w))[0], point.z[active]
    jacobian, maps = _jacobian(lifted, q)[active], lifted.maps[active]
    solve = _damped_inverse(jacobian.T @ jacobian, EPS**0.5)
    # S is 0 on the span of W. With eigenvalues of 1 there, only the others can miss the margin.
    s = _slack(lifted, point.z) + q @ q.T
    low, high = lifted.left_slope[active], lifted.right_slope[active]
    # The margin of each z is a share of this, which is finite even if a slope is not.
    half_width = np.minimum(high - low, np.abs(z).mean()) / 2

    def projected(step: Vector) -> Vector:
        """The nearest step in z that changes neither SW nor Cᵀz."""
        return np.asarray(step - jacobian @ solve(step @ jacobian))

    def shortfall(free_step: Vector, margin: float) -> tuple[float, Vector]:
        """½·(distance/margin)² and its gradient, for the distance to S and z with that margin."""
        step = projected(free_step)
        new_s, new_z = s + lifted.on_cells(step @ maps), z + step
        values, vectors = scipy.linalg.eigh(new_s, subset_by_value=(-np.inf, margin))
        s_miss = lifted.product_on_cells(vectors * (values - margin), vectors)
        z_miss = new_z - np.clip(new_z, low + margin * half_width, high - margin * half_width)
        squares = np.square(values - margin).sum() + z_miss @ z_miss
        return squares / margin**2 / 2, projected(maps @ s_miss + z_miss) / margin**2

    options = {"maxfun": tuning.DUAL_MARGIN_EVALUATIONS, "gtol": tuning.DUAL_MARGIN_GRADIENT}
    for margin in tuning.DUAL_MARGINS:
        found = scipy.optimize.minimize(
            shortfall, 0 * z, (margin,), "L-BFGS-B", jac=True, options=options
        )
        if found.fun < tuning.DUAL_MARGIN_MET:
            break
    point.z[active] += projected(found.x)
    return _newton(program, lifted, point, deadline)


def _entries(lifted: Lifted, point: LiftedPoint) -> Vector:
    """x, with no bound on its rounding."""
    return lifted.maps @ lifted.product_on_cells(point.w, point.w) + lifted.design @ point.theta


def _slack(lifted: Lifted, z: Vector) -> sp.csr_array:
    """S, with no bound on its rounding."""
    return lifted.on_cells(z @ lifted.maps)


def _jacobian(lifted: Lifted, w: Matrix) -> sp.csr_array:
    """The matrix of `Lifted.jacobian_times`."""
    cells, rank = lifted.cells, w.shape[1]
    require_size(len(cells) * rank)
    # Row k of this matrix takes a flattened P to cell k of 2·PWᵀ.
    columns = rank * cells.rows[:, None] + np.arange(rank)
    stored = 2 * w[cells.cols].ravel(), columns.ravel(), rank * np.arange(len(cells) + 1)
    of_cells = sp.csr_array(stored, (len(cells), w.size))
    return sp.hstack([lifted.maps @ of_cells, lifted.basic_design], "csr")


def _orthogonalised(lifted: Lifted, w: Matrix) -> Matrix:
    """A factor of the same X, with orthogonal columns, which for a complex X are complex."""
    whole = w - 1j * lifted.times_i(w) if lifted.copies == 2 else w
    return np.asarray((whole @ np.linalg.svd(whole, full_matrices=False).Vh.conj().T).real)


def _newton(program: Program, lifted: Lifted, point: LiftedPoint, deadline: float) -> Candidate:
    """The best iterate of a semismooth Newton method, which chooses the active set at each step.

    It solves the optimality conditions of the lifted program, with G = WWᵀ in place of G ⪰ 0:

    - an active term has its x at its breakpoint, and any other has its z equal to its slope;
    - z @ J = (2·SW, Cᵀz) is 0. That is the gradient of the Lagrangian, where J is the Jacobian of x
      in W and θ.

    The residual need not fall while the active set changes, so a few stalls are allowed.
    """
    best, least_residual, stalls = point, np.inf, 0
    for _ in range(tuning.POLISH_STEPS):
        point = point._replace(w=_orthogonalised(lifted, point.w))
        x = _entries(lifted, point)
        if program.form.loss_multiplier.limit:
            # A positive budget is lifted as a ball, whose radius is the last breakpoint. That
            # radius is known only roughly, so it is corrected, in place, before each step.
            lifted.breakpoint[-1] = x[-1] + _norm_step_to_budget(program, lifted, point)
        model, gradient = _term_model(lifted, x, point.z), lifted.times_jacobian(point.w, point.z)

        residual = np.hypot(np.linalg.norm(model.residuals), np.linalg.norm(gradient))
        stalls = 0 if residual < least_residual / 2 else stalls + 1
        if residual < least_residual:
            best, least_residual = point, residual
        allowed_stalls = 0 if least_residual < tuning.POLISH_CONVERGED else tuning.POLISH_STALLS
        diverged = not residual < 1  # the point has size 1. This is also true of a NaN.
        if diverged or stalls > allowed_stalls or time.perf_counter() > deadline:
            break
        point = _next_point(lifted, point, model)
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


def _next_point(lifted: Lifted, point: LiftedPoint, model: _TermModel) -> LiftedPoint:
    """The point after one Newton step in W and θ, with the z that the model gives there."""
    step = _newton_step(lifted, point, model)
    w_step, theta_step = np.split(step, [point.w.size])
    w = point.w + w_step.reshape(point.w.shape)
    theta = point.theta.copy()
    theta[lifted.basic] += theta_step
    x_step = lifted.jacobian_times(point.w, step)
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


def _newton_step(lifted: Lifted, point: LiftedPoint, model: _TermModel) -> Vector:
    """The step in W and θ that solves H·step = −Jᵀ·slope, for H = Jᵀ·diag(curvature)·J + 2·S⊗I.

    J is the Jacobian of x. H is the Hessian of the sum of the models: its first part comes from
    their own curvature, and its second from that of x, which is quadratic in W.

    Each active term gives H a huge eigenvalue, which slows conjugate gradients. So with several of
    them H is factorised if it fits in memory, unless they are so many that they make up all of it.
    """
    w, curvature = point.w, model.curvature
    descent = -lifted.times_jacobian(w, model.slope)
    unknowns, rank = len(descent), w.shape[1]
    if not unknowns:
        return descent
    twice_s = 2 * _slack(lifted, point.z)
    is_overdetermined = model.active_count > tuning.POLISH_OVERDETERMINED * unknowns
    is_stiff = model.active_count > 1 and not is_overdetermined
    if unknowns <= tuning.POLISH_DIRECT or (is_stiff and unknowns**2 <= MAX_NUMBERS):
        root = sp.diags_array(np.sqrt(curvature)) @ _jacobian(lifted, w)
        if rank:  # S is shifted to be positive semidefinite
            least = scipy.linalg.eigvalsh(twice_s.toarray(), subset_by_index=(0, 0))[0]
            twice_s -= min(least, 0) * sp.eye_array(lifted.size)
        slack_part = sp.kron(twice_s, sp.eye_array(rank), "csr")
        slack_part.resize(unknowns, unknowns)
        return _damped_inverse(root.T @ root + slack_part, tuning.POLISH_DAMPING)(descent)

    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    squares = np.square(w).sum(axis=0)

    def product(step: Vector) -> Vector:
        """H·step, plus the step's projection on the rotations of W, along which H is singular."""
        image = lifted.times_jacobian(w, curvature * lifted.jacobian_times(w, step))
        w_step = step[: w.size].reshape(w.shape)
        # The rotations are WK with Kᵀ = −K. As WᵀW = diag(squares), this K is the nearest.
        overlap = w.T @ w_step
        rotation = (overlap - overlap.T) / np.add.outer(squares, squares)
        image[: w.size] += (twice_s @ w_step + w @ rotation).ravel()
        return image

    # The preconditioner is about the diagonal of H. A few active terms count with a curvature of 1.
    typical = np.where(is_overdetermined | (curvature < tuning.POLISH_PENALTY), curvature, 1)
    of_w = lifted.on_cells(4 * typical @ lifted.maps**2) @ w**2 + twice_s.diagonal()[:, None]
    diagonal = np.append(of_w, typical @ lifted.basic_design**2)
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
    diagonal = np.maximum(_slack(lifted, point.z).diagonal(), 0) / units.w**2
    weights = norm.split(norm.by_side(lambda side, p: side.total * (p / p.sum()), diagonal))
    left, right = norm.split(point.w * units.w[:, None])
    theta = (point.theta * units.theta)[: program.design.size]
    return Candidate(left, right, dual, weights, theta, binding)
