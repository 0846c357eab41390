"""Newton's method on the optimality conditions, which takes a good candidate to full precision.

It works on the `Lifted` program of `convexmc.proof.entries`, whose residuals the proof will measure.
Nothing rests on it: a candidate that it fails on only gets a weaker proof.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy  # which loads its linalg and optimize only when they are first used
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.program import Candidate, Program
from convexmc.proof.answer import measure
from convexmc.proof.entries.lifted import Lifted, LiftedPoint
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.verified import MAX_NUMBERS, require_size

# A kink is held as in the method of multipliers, by this penalty parameter. Its inverse regularises
# the multipliers and `_DAMPING` the step, so that neither need be unique.
_PENALTY, _DAMPING = 1e8, 1e-7
_MAX_STEPS = 25  # Newton's method needs about 4 once it has the right kinks
_SMALL = 400  # up to this many unknowns, a factorisation beats conjugate gradients
_MARGINS = 3e-2, 1e-3  # that `widened` tries for, as shares of the largest possible


@np.errstate(all="ignore")
def polished(program: Program, candidate: Candidate, cut: float) -> Candidate:
    """The candidate, without singular values below `cut` of the largest, after Newton's method."""
    lifted, point = lift(program, _balanced(program, candidate))
    point = _rotated(point)
    # At an optimum SW = 0, so of a column's length and its slack, the smaller is the one to vanish.
    squares = np.square(point.w).sum(axis=0)
    slack = (point.w * (lifted.slack(point.z).midpoint @ point.w)).sum(axis=0) / squares
    kept = squares > np.maximum(slack, cut * squares.max(initial=0.0))
    return _newton(program, lifted, point._replace(w=point.w[:, kept]))


@np.errstate(all="ignore")
def widened(program: Program, candidate: Candidate) -> Candidate:
    """A polished candidate with another of its duals, whose margins are wider, if it has several.

    A solver's dual lies on the edge of that set, where nothing can be proven about X.
    """
    lifted, point = lift(program, candidate)
    x = lifted.entries(point).midpoint
    kinks = np.flatnonzero(lifted.at_kink(x, point.z, 1 / _PENALTY))
    if len(kinks) < 2:
        return candidate
    q, z = np.linalg.qr(point.w)[0], point.z[kinks]
    jacobian, maps = lifted.jacobian(q, kinks), lifted.matrix[kinks][:, : len(q) ** 2]
    solve = _factorised(jacobian.T @ jacobian, EPS**0.5)
    s, low, high = lifted.slack(point.z).midpoint + q @ q.T, lifted.low, lifted.high
    width = np.minimum((high - low)[kinks], np.abs(z).mean()) / 2

    def projected(move: Vector) -> Vector:
        return np.asarray(move - jacobian @ solve(move @ jacobian))

    def shortfall(free: Vector, margin: float) -> tuple[float, Vector]:
        """Half the sum of squares by which S and the slopes miss the margin, and its gradient."""
        move = projected(free)
        values, vectors = scipy.linalg.eigh(
            s + (move @ maps).reshape(s.shape), subset_by_value=(-1e9, margin)
        )
        short = (vectors * (values - margin)) @ vectors.T
        over = (
            z + move - np.clip(z + move, low[kinks] + margin * width, high[kinks] - margin * width)
        )
        total = np.square(short).sum() + over @ over
        return total / margin**2 / 2, projected(maps @ short.ravel() + over) / margin**2

    for margin in _MARGINS:
        options = {"maxfun": 60, "gtol": 1e-3}
        found = scipy.optimize.minimize(
            shortfall, 0 * z, (margin,), "L-BFGS-B", jac=True, options=options
        )
        if found.fun < 0.1:
            break
    moved = point.z.copy()
    moved[kinks] += projected(found.x)
    return _newton(program, lifted, point._replace(z=moved))


def _balanced(program: Program, candidate: Candidate) -> Candidate:
    """The same X, with factors that share its norm evenly."""
    left, right = program.norm.attaining(candidate.left, candidate.right)
    return replace(candidate, left=left, right=right)


def _rotated(point: LiftedPoint) -> LiftedPoint:
    """The same G, with orthogonal columns in W."""
    return point._replace(w=point.w @ np.linalg.svd(point.w, full_matrices=False)[2].T)


def _newton(program: Program, lifted: Lifted, point: LiftedPoint) -> Candidate:
    """The best iterate. Which terms are at their kinks is chosen anew at each step."""
    best, least, misses = point, np.inf, 0
    for _ in range(_MAX_STEPS):
        w, theta, z = point = _rotated(point)
        x = lifted.entries(point).midpoint
        if (
            budget := program.form.loss_multiplier.limit
        ):  # the last term's radius must just spend it
            now = _lowered(program, lifted, point)
            answer = measure(program, now.left, now.right, program.effects_of(now))
            over = program.function.value_bound(answer.x, answer.error) - budget
            price = z[-1] * lifted.units.z[-1] * lifted.units.x[-1]
            lifted.kink[-1] = x[-1] + (over + SUM_ERROR * budget) / price
        at, jacobian = lifted.at_kink(x, z, 0.0), lifted.jacobian(2 * w)
        # Off its kink, a term takes the slope of the side that its z pushes it to.
        side = np.where(z + (x - lifted.kink) <= lifted.low, lifted.low, lifted.high)
        slopes = np.where(np.isinf(lifted.kink), lifted.slopes(x), side)
        miss = np.where(at, x - lifted.kink, slopes - z)
        residual = np.hypot(np.linalg.norm(miss), np.linalg.norm(z @ jacobian))
        misses = 0 if residual < least / 2 else misses + 1
        if residual < least:
            best, least = point, residual
        if not residual < 1 or misses > (0 if least < 1e-12 else 6):
            break
        h = np.where(at, _PENALTY, lifted.curvatures(x, 0.0)[0])
        z = np.where(at, z + _PENALTY * miss, slopes)
        step = _step(lifted, point, jacobian, h, -(z @ jacobian), int(at.sum()))
        theta = theta.copy()
        theta[lifted.moving] += step[w.size :]
        point = LiftedPoint(w + step[: w.size].reshape(w.shape), theta, z + h * (jacobian @ step))
    return _lowered(program, lifted, best)


def _step(
    lifted: Lifted,
    point: LiftedPoint,
    jacobian: sp.csr_array,
    h: Vector,
    descent: Vector,
    kinks: int,
) -> Vector:
    """Solve with the Hessian Jᵀ·diag(h)·J + 2·S⊗I, with S shifted to be positive semidefinite."""
    (size, rank), count = point.w.shape, len(descent)
    if not count:
        return descent
    s, root = 2 * lifted.slack(point.z).midpoint, sp.diags_array(np.sqrt(h)) @ jacobian
    s -= min(scipy.linalg.eigvalsh(s, subset_by_index=(0, 0))[0], 0) * np.eye(size)
    if count <= _SMALL or (kinks > 1 and count**2 <= MAX_NUMBERS):
        bend = sp.kron(sp.csr_array(s), sp.eye_array(rank), "csr")
        bend.resize(count, count)
        return _factorised(root.T @ root + bend, _DAMPING)(descent)

    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    w, transposed = point.w, root.T.tocsr()
    squares = np.square(w).sum(axis=0)

    def product(v: Vector) -> Vector:
        """The Hessian, plus the projection on the rotations of W, along which it is singular."""
        image, move = transposed @ (root @ v), v[: w.size].reshape(w.shape)
        turn = (w.T @ move - move.T @ w) / np.add.outer(squares, squares)
        image[: w.size] += (s @ move + w @ turn).ravel()
        return np.asarray(image)

    soft = np.where(h < _PENALTY, h, 1) @ jacobian**2
    diagonal = soft + np.append(s.diagonal().repeat(rank), np.zeros(count - w.size)) + _DAMPING
    hessian, goal = (
        LinearOperator((count, count), product, dtype=float),
        {"rtol": 1e-9, "atol": 4 * EPS},
    )
    return np.asarray(cg(hessian, descent, maxiter=2000, M=sp.diags_array(1 / diagonal), **goal)[0])


def _factorised(matrix: sp.csr_array, damping: float) -> Callable[[Vector], Vector]:
    """The inverse of a positive semidefinite matrix, with enough damping for Cholesky to finish."""
    require_size(matrix.shape[0] ** 2)
    while True:
        dense = matrix.toarray(order="F")
        dense.flat[:: len(dense) + 1] += damping
        try:
            factor = scipy.linalg.cho_factor(dense, overwrite_a=True)
        except scipy.linalg.LinAlgError:
            damping *= 10
        else:
            return lambda v: scipy.linalg.cho_solve(factor, v, check_finite=False)


def _lowered(program: Program, lifted: Lifted, point: LiftedPoint) -> Candidate:
    """The point, as a candidate for the program."""
    norm, cells = program.norm, lifted.bounded_cells
    w, z = point.w * lifted.units.w[:, None], point.z * lifted.units.z
    multipliers, dual, _ = np.split(z, np.cumsum([len(cells), len(program.operator)]))
    diagonal = np.maximum(lifted.slack(point.z).midpoint.diagonal(), 0) / lifted.units.w**2
    weights = norm.split(norm.by_side(lambda side, p: side.total * (p / p.sum()), diagonal))
    binding = program.bounds.binding(cells, multipliers)
    theta = (point.theta * lifted.units.theta)[: lifted.effect_count]
    return Candidate(*norm.split(w), dual, weights, theta if theta.size else None, binding)
