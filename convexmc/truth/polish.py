"""Newton's method on the optimality conditions, which takes a good candidate to full precision.

It works on the `Program` of `convexmc.proof.entries`, whose residuals the proof will measure.
Nothing rests on it: a candidate that it fails on only gets a weaker proof.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy  # which loads its linalg and optimize only when they are first used
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Vector
from convexmc.problem.forms import Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.rounding import SUM_ERROR
from convexmc.proof.answer import measure
from convexmc.proof.certificate import Candidate
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.program import Point, Program
from convexmc.proof.entries.verified import MAX_NUMBERS, require_size

# A kink is held as in the method of multipliers, by this penalty parameter. Its inverse regularises
# the multipliers and `_DAMPING` the step, so that neither need be unique.
_PENALTY, _DAMPING = 1e8, 1e-7
_MAX_STEPS = 25  # Newton's method needs about 4 once it has the right kinks
_SMALL = 400  # up to this many unknowns, a factorisation beats conjugate gradients
_MARGINS = 3e-2, 1e-3  # that `widened` tries for, as shares of the largest possible


@np.errstate(all="ignore")
def polished(problem: Problem, candidate: Candidate, cut: float) -> Candidate:
    """The candidate, without singular values below `cut` of the largest, after Newton's method."""
    program, point = lift(problem, _balanced(problem, candidate))
    point = _rotated(point)
    # At an optimum SW = 0, so of a column's length and its slack, the smaller is the one to vanish.
    squares = np.square(point.w).sum(axis=0)
    slack = (point.w * (program.slack(point.z).midpoint @ point.w)).sum(axis=0) / squares
    kept = squares > np.maximum(slack, cut * squares.max(initial=0.0))
    return _newton(problem, program, point._replace(w=point.w[:, kept]))


@np.errstate(all="ignore")
def widened(problem: Problem, candidate: Candidate) -> Candidate:
    """A polished candidate with another of its duals, whose margins are wider, if it has several.

    A solver's dual lies on the edge of that set, where nothing can be proven about X.
    """
    program, point = lift(problem, candidate)
    x = program.entries(point).midpoint
    kinks = np.flatnonzero(program.at_kink(x, point.z, 1 / _PENALTY))
    if len(kinks) < 2:
        return candidate
    q, z = np.linalg.qr(point.w)[0], point.z[kinks]
    jacobian, maps = program.jacobian(q, kinks), program.matrix[kinks][:, : len(q) ** 2]
    solve = _factorised(jacobian.T @ jacobian, EPS**0.5)
    s, low, high = program.slack(point.z).midpoint + q @ q.T, program.low, program.high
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
    return _newton(problem, program, point._replace(z=moved))


def _balanced(problem: Problem, candidate: Candidate) -> Candidate:
    """The same X, with factors that share its norm evenly."""
    left, right, (rows, cols) = candidate.left, candidate.right, problem.weight_set
    if problem.norm.fixed:
        left, right = WeightedTraceNorm(rows.centre, cols.centre).balance(left, right)
    elif left.any():
        a, b = rows.support(np.square(left).sum(axis=1)), cols.support(np.square(right).sum(axis=1))
        left, right = left * (b / a) ** 0.25, right * (a / b) ** 0.25
    return replace(candidate, left=left, right=right)


def _rotated(point: Point) -> Point:
    """The same G, with orthogonal columns in W."""
    return point._replace(w=point.w @ np.linalg.svd(point.w, full_matrices=False)[2].T)


def _newton(problem: Problem, program: Program, point: Point) -> Candidate:
    """The best iterate. Which terms are at their kinks is chosen anew at each step."""
    best, least, misses = point, np.inf, 0
    for _ in range(_MAX_STEPS):
        w, theta, z = point = _rotated(point)
        x = program.entries(point).midpoint
        if budget := problem.loss_term.limit:  # the last term's radius must just spend it
            now = _lowered(problem, program, point)
            over = problem.most_loss(measure(problem, now.left, now.right, now.effects)) - budget
            price = z[-1] * program.units.z[-1] * program.units.x[-1]
            program.kink[-1] = x[-1] + (over + SUM_ERROR * budget) / price
        at, jacobian = program.at_kink(x, z, 0.0), program.jacobian(2 * w)
        # Off its kink, a term takes the slope of the side that its z pushes it to.
        side = np.where(z + (x - program.kink) <= program.low, program.low, program.high)
        slopes = np.where(np.isinf(program.kink), program.slopes(x), side)
        miss = np.where(at, x - program.kink, slopes - z)
        residual = np.hypot(np.linalg.norm(miss), np.linalg.norm(z @ jacobian))
        misses = 0 if residual < least / 2 else misses + 1
        if residual < least:
            best, least = point, residual
        if not residual < 1 or misses > (0 if least < 1e-12 else 6):
            break
        h = np.where(at, _PENALTY, program.curvatures(x, 0.0)[0])
        z = np.where(at, z + _PENALTY * miss, slopes)
        step = _step(program, point, jacobian, h, -(z @ jacobian), int(at.sum()))
        theta = theta.copy()
        theta[program.moving] += step[w.size :]
        point = Point(w + step[: w.size].reshape(w.shape), theta, z + h * (jacobian @ step))
    return _lowered(problem, program, best)


def _step(
    program: Program, point: Point, jacobian: sp.csr_array, h: Vector, descent: Vector, kinks: int
) -> Vector:
    """Solve with the Hessian Jᵀ·diag(h)·J + 2·S⊗I, with S shifted to be positive semidefinite."""
    (size, rank), count = point.w.shape, len(descent)
    if not count:
        return descent
    s, root = 2 * program.slack(point.z).midpoint, sp.diags_array(np.sqrt(h)) @ jacobian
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


def _lowered(problem: Problem, program: Program, point: Point) -> Candidate:
    """The point, as a candidate for the problem."""
    data, n = problem.data, program.split
    w, z = point.w * program.units.w[:, None], point.z * program.units.z
    dual, weights, binding = z[: len(data)], None, None
    if not problem.norm.fixed:
        diagonal = np.maximum(program.slack(point.z).midpoint.diagonal(), 0) / program.units.w**2
        weights = diagonal[:n] / diagonal[:n].sum(), diagonal[n:] / diagonal[n:].sum()
    if problem.bounds is not None:
        pressing, seen = z[len(data) :][: np.prod(data.shape)], np.flatnonzero(data.weights)
        cells, first = np.unique(data.cells.flat[seen], return_index=True)
        dual[seen[first]] += pressing[cells]
        pressing[cells] = 0
        binding = sp.coo_array(pressing.reshape(data.shape))
    theta = (point.theta * program.units.theta)[: program.effect_count]
    return Candidate(w[:n], w[n:], dual, weights, theta if theta.size else None, binding)
