"""The range of an entry over all optima, for any problem.

Let every optimum have F ≤ c, for some convex problem min F. Add one more observation, of the entry
x, with the loss t·max(0, x − y), and let `certify` prove that this tilted problem has no value
below l. Then every optimum has t·max(0, x − y) ≥ l − c. So if l > c, it has x ≥ y + (l − c)/t.

That holds for any y and any t > 0, which only decide how tight it is. The other end is its mirror.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.effects import Effects
from convexmc.problem.forms import NormBall, Penalized, Problem
from convexmc.problem.losses import Absolute, Loss, Mixture
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells
from convexmc.solvers.driver import solve
from convexmc.solvers.solution import NotCertifiedError, Solution
from convexmc.truth.ground import GroundTruth, ground_truth
from convexmc.truth.ramp import Ramp

_ACCURACY = 1e-4  # of the values' spread: what a gap, or a step to the next tilt, may cost an end
_LEAST_TOL = 1e-12
# The tilts to try, as powers of 10 in units of objective over spread. A smaller one moves the
# optimum less, and needs a smaller gap.
_TILTS = (-2.0, -3.5, -5.0, -6.5, -8.0)
_DEPTHS = (4.0, 100.0, 1e4)  # how far y is from the entry, in spreads: the end must lie between


@one_blas_thread()
def entry_range(problem: Problem, rows: ArrayLike, cols: ArrayLike) -> tuple[Any, Any]:
    """Proven bounds (low, high) on `predict(rows, cols)`, which hold for every optimum.

    The indices broadcast against each other. Where `ground_truth` proves a distance, that is all it
    takes. Otherwise each end costs a few solves. An end that is not proven finite is infinite.
    """
    try:
        solution: Solution = ground_truth(problem)
    except TooLargeError:
        solution = solve(problem, tol=100 * _LEAST_TOL, strict=False)
    except NotCertifiedError as error:
        solution = error.solution
    x = np.asarray(solution.predict(rows, cols))
    i, j = (np.broadcast_to(k, x.shape).ravel().astype(int) for k in (rows, cols))
    cells = Cells(i, j, problem.data.shape)
    radius = _radius(solution, cells) if isinstance(solution, GroundTruth) else np.inf
    ends = np.array([x.ravel() - radius, x.ravel() + radius])
    targets = problem.fit.targets[problem.data.weights > 0]
    spread = float(np.ptp(targets) or np.abs(targets).max() or 1.0)
    for k in np.flatnonzero(~(ends[1] - ends[0] <= _ACCURACY * spread)):
        cell = i[k : k + 1], j[k : k + 1]
        ends[0, k] = np.fmax(ends[0, k], _least(solution, cell, 1, spread))
        ends[1, k] = np.fmin(ends[1, k], -_least(solution, cell, -1, spread))
    low, high = np.clip(ends, *problem.bounds.at(cells)) if problem.bounds else ends
    return low.reshape(x.shape)[()], high.reshape(x.shape)[()]


@np.errstate(invalid="ignore")  # an infinite distance through a zero feature proves nothing
def _radius(truth: GroundTruth, cells: Cells) -> Vector:
    """How far these predictions can be from any optimum's, by the proven distance."""
    problem, found, theta = truth.problem, truth.optima, truth.certificate.candidate.effects
    operator = problem.features.through(cells) if problem.features else cells
    a, b = (
        np.hypot.reduce(s, axis=1, initial=0) for s in operator.lifted(*map(np.eye, problem.shape))
    )
    radius = found.distance * a[cells.rows] * b[cells.cols]
    if truth.rank:
        radius += 4 * operator.rounding(truth.left, truth.right)
    if not problem.effects:
        return radius * (1 + 1e-6) + UNDERFLOW
    if found.drift is None or found.null is None or theta is None:
        return radius + np.inf
    columns = replace(cast(Effects, problem.effects), covariates=None).design(cells).matrix
    k = columns.shape[1]
    radius += columns @ (found.drift + (truth.rank + 8) * EPS * np.abs(theta))[:k]
    return np.where((columns @ found.null[:k] == 0).all(axis=1), radius * (1 + 1e-6), np.inf)


def _least(solution: Solution, cell: tuple[Indices, Indices], sign: int, spread: float) -> float:
    """A lower bound on sign·x for the entry x in this cell."""
    if solution.objective == math.inf:
        return -math.inf
    base, ceiling = _relaxation(solution)
    x, close = sign * solution.predict(*cell).item(), _ACCURACY * spread
    unit = max(ceiling, 1e-6 * base.loss_at_zero) / spread or 1.0
    for depth in _DEPTHS:
        y, found = x - depth * spread, [-math.inf]

        def bound(power: float, y: float = y, found: list[float] = found) -> float:
            t = unit * 10**power
            try:
                tilted = _tilted(base, cell, sign * y, sign * t)
            except ValueError:  # as when the norm gives the cell no weight, so nothing holds it
                return y
            tol = max(t * close / (ceiling + t * (x - y)), _LEAST_TOL)
            lower = solve(
                tilted, tol=tol, start=(solution.left, solution.right), strict=False
            ).lower_bound
            end = y + (rise := (lower - ceiling) / t)
            found.append(end - 4 * EPS * (abs(y) + rise) if rise > 0 else -math.inf)
            return end

        _search(bound, x - close, close)
        if max(found) > y + depth * spread / 4:
            return max(found)
    return -math.inf


def _search(bound: Callable[[float], float], enough: float, close: float) -> None:
    """Try tilts until the bound stops rising. As a function of the tilt it has one peak."""
    best = -math.inf
    for k, power in enumerate(_TILTS):
        if (end := bound(power)) >= enough or abs(end - best) <= 2 * close:
            return
        if end < best:
            if k == 1:  # the peak is at a steep tilt, as when a budget has room to spare
                limits, options = (power, 6.0), {"xatol": 0.005}
                scipy.optimize.minimize_scalar(
                    lambda power: -bound(power), bounds=limits, options=options
                )
            return
        best = end


def _relaxation(solution: Solution) -> tuple[Problem, float]:
    """A problem whose objective has a loss, and the most that it is at an optimum of the given one.

    An optimum under a budget lies in the ball of the optimal norm, and meets the budget. An exact
    one has no distance from the loss's zeros, so it pays nothing for a penalty on that.
    """
    problem, upper = solution.problem, solution.objective
    data, options = problem.data, problem.options
    if problem.bounded != "loss":
        return problem, upper
    if not problem.exact:
        return NormBall(data, problem.norm, upper, problem.loss, **options), problem.loss_term.limit
    start, end = problem.fit.loss.zeros(data.values)
    kinds = np.array(
        [start == end, (start < end) & (end < np.inf), (start < end) & (start > -np.inf)]
    )
    kind, t = np.nonzero(kinds & (data.weights > 0))
    d, (p, q) = solution.certificate.dual_norm.value, (side.high for side in problem.weight_set)
    steep = 4 * max(np.abs(solution.dual).max() / d if d else 0.0, math.sqrt(p.max() * q.max()) / 2)
    values, weights = np.where(kind == 1, end[t], start[t]), np.full(len(t), steep)
    loss = Mixture([Absolute(), Ramp(1.0), Ramp(-1.0)], kind).subset(slice(None))
    if effects := options["effects"]:  # a budget of 0 leaves no room for an effect with a ridge
        rows, cols = (
            own and not np.all(ridge)
            for own, ridge in zip((effects.rows, effects.cols), effects.ridge, strict=True)
        )
        options["effects"] = replace(_for_rows(effects, t, 0), rows=rows, cols=cols)
    kept = Observations(data.rows[t], data.cols[t], values, data.shape, weights)
    # The zeros are rounded, as log y is, so an optimum may be that far from them, and pay for it.
    rounding = np.broadcast_to(problem.fit.loss.rounding(data.values), len(data))
    ceiling = upper + 2 * steep * float(rounding[t].sum())
    return Penalized(kept, problem.norm, 1.0, loss, **options), ceiling * (1 + 2 * EPS)


def _tilted(problem: Problem, cell: tuple[Indices, Indices], y: float, slope: float) -> Problem:
    """The problem with one more observation, whose loss is max(0, slope·(x − y))."""
    data, loss = problem.data, problem.fit.loss
    weight = float(data.weights.max())
    rows, cols = np.append(data.rows, cell[0]), np.append(data.cols, cell[1])
    values, weights = np.append(data.values, y), np.append(data.weights, weight)
    degree = math.log2(scaled[1]) if (scaled := loss.rescaled(2.0)) else 1.0
    mixed: Loss = Mixture([loss, Ramp(slope / weight, degree)], np.arange(len(rows)) // len(data))
    effects = problem.effects and _for_rows(problem.effects, np.arange(len(data)), 1)
    return replace(
        problem,
        data=Observations(rows, cols, values, data.shape, weights),
        loss=mixed,
        effects=effects,
    )


def _for_rows(effects: Any, observations: Indices, more: int) -> Effects:
    """The effects for some of the observations, and for `more` whose covariates are 0."""
    if effects.covariates is None:
        return cast(Effects, effects)
    covariates = sp.csr_array(effects.covariates)[observations]
    covariates.resize(len(observations) + more, covariates.shape[1])
    return replace(effects, covariates=covariates)
