"""Problems whose optimum is known by construction, with no solver and no dense n × m array.

Let X = UΣVᵀ have tangent space T. If a matrix G on the observed cells has P_T G = UVᵀ and
‖P_T⊥ G‖ < 1, then G is a subgradient of the trace norm at X. So X solves exact completion of its
own cells, and, with y = X + lam·G there, the penalised problem for the squared loss, the ball of
radius ‖X‖ and the budget loss(X). For the weighted norm, UΣVᵀ is diag(p)^½ X diag(q)^½.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.interface.checks import nonnegative, require_count
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.linalg.lanczos import digest, enclosures
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.norms import TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.program.candidate import Candidate

FORMS = ("penalized", "ball", "budget", "exact")

_OVERSAMPLING = 2.5  # times rank·(n + m)·log(n + m) cells are enough, without skew
_CROWDED = 4  # where one cell in this many is observed, listing every cell costs little more
_ROUNDS = 100  # of drawing cells again in place of repeats
_CG_STEPS = 500  # a pattern that holds the optimum needs a few dozen
_RESIDUAL = 1e-13  # relative, in P_T G = UVᵀ: a few hundred roundings


@dataclass(frozen=True, eq=False, repr=False)
class Planted:
    """`problem`, its optimum X = left @ right.T and the optimal `objective`, all to rounding.

    `reference` adds the dual, for `check`. `off_tangent` is a bound on ‖P_T⊥ G‖ that is below 1,
    and wrong with a chance of at most `convexmc.linalg.lanczos.FAILURE_PROBABILITY`.
    """

    problem: Problem
    left: Matrix
    right: Matrix
    objective: float
    reference: Candidate
    off_tangent: float

    def __repr__(self) -> str:
        return (
            f"Planted({self.problem.name}, {self.problem.data}, "
            f"rank={self.left.shape[1]}, objective={self.objective:.10g})"
        )


def planted_problem(
    shape: Shape,
    rank: int,
    count: int | None = None,
    *,
    form: str = "penalized",
    condition: float = 1.0,
    skew: float = 0.0,
    alpha: float | None = None,
    noise: float = 0.1,
    seed: int = 0,
) -> Planted:
    """A squared-loss problem on `count` distinct cells, whose optimum has the given rank.

    `form` is "penalized", "ball", "budget" or "exact". The optimum's singular values fall
    geometrically by the factor `condition`. Cell (i, j) is drawn in proportion to
    ((i + 1)·(j + 1))^−skew. With `alpha`, the norm is `WeightedTraceNorm.empirical(data, alpha)`,
    and the singular values are those of the weighted matrix. The optimum's observed entries have
    root mean square 1, and its residuals `noise`, which sets lam; an exact fit has none.

    Raises ValueError if the cells are too few to hold that optimum.
    """
    n, m = Observations([0], [0], [0.0], shape).shape
    require_count("rank", rank, most=min(n, m))
    if count is None:
        count = min(math.ceil(_OVERSAMPLING * rank * (n + m) * math.log(n + m)), n * m)
    require_count("count", count, most=n * m)
    if form not in FORMS:
        raise ValueError(f"unknown form {form!r}; choose from {', '.join(FORMS)}")
    if nonnegative("condition", condition) < 1:
        raise ValueError(f"condition must be at least 1, got {condition}")
    if nonnegative("noise", noise) == 0 and form != "exact":
        raise ValueError('noise must be positive; for a fit without residuals, use form="exact"')

    random = np.random.default_rng(seed)
    cells = _draw_cells(random, (n, m), count, nonnegative("skew", skew))
    rows, cols = cells.rows, cells.cols
    if (fewest := min(cells.row_totals.min(), cells.col_totals.min())) < rank:
        raise _too_few(cells, rank, f"one row or column has only {fewest:.0f}")
    norm = TraceNorm() if alpha is None else WeightedTraceNorm.empirical(cells, alpha)
    a, b = (np.sqrt(weights)[:, None] for weights in norm.weights((n, m)))
    u, v = (np.linalg.qr(w * random.standard_normal((len(w), rank)))[0] for w in (a, b))
    g = _subgradient(cells, u, v)
    off_tangent = _off_tangent_bound(cells.cells.adjoint(g), u, v, digest(rows, cols, g, u, v))
    if off_tangent >= 1:
        raise _too_few(cells, rank, "the subgradient's norm off the tangent space is not below 1")

    s = np.geomspace(1, 1 / condition, rank)
    s /= _rms(cells.cells.apply(u * s / a, v / b))
    left, right, size = u * np.sqrt(s) / a, v * np.sqrt(s) / b, float(s.sum())
    x, direction = cells.cells.apply(left, right), g * a[rows, 0] * b[cols, 0]
    lam = noise / _rms(direction) if form != "exact" else 1.0
    dual = -lam * direction
    data, loss = cells.with_values(x if form == "exact" else x - dual), float(dual @ dual) / 2
    problem: Problem
    match form:
        case "penalized":
            problem, objective = Penalized(data, norm, lam), loss + lam * size
        case "ball":
            problem, objective = NormBall(data, norm, size), loss
        case _:
            problem, objective = MinNorm(data, norm, loss if form == "budget" else 0.0), size
    return Planted(problem, left, right, objective, Candidate(left, right, dual), off_tangent)


def _draw_cells(random: np.random.Generator, shape: Shape, count: int, skew: float) -> Observations:
    """`count` cells, drawn one by one without replacement, as observations of 0."""
    n, m = shape
    p, q = (w / w.sum() for w in (np.arange(1.0, side + 1) ** -skew for side in shape))
    if n * m <= _CROWDED * count:
        cells = random.choice(n * m, count, replace=False, p=np.outer(p, q).ravel())
    else:
        cells = np.zeros(0, dtype=np.int64)
        for _ in range(_ROUNDS):
            draws = count - len(cells) + count // 16 + 1
            cells = np.append(
                cells, random.choice(n, draws, p=p) * m + random.choice(m, draws, p=q)
            )
            cells = cells[np.sort(np.unique(cells, return_index=True)[1])][:count]
            if len(cells) == count:
                break
        else:
            raise ValueError(f"skew={skew} hardly ever reaches {count:,} distinct cells; lower it")
    rows, cols = np.divmod(np.sort(cells), m)
    return Observations(rows, cols, np.zeros(count), shape)


def _subgradient(cells: Observations, u: Matrix, v: Matrix) -> Vector:
    """The entries of a G on the cells with GV = U and GᵀU = V, which is P_T G = UVᵀ.

    G = W∘(AVᵀ + UBᵀ), where conjugate gradients find A and B. W is the inverse of each cell's
    chance, so that the system is near the identity and G is small even under skewed sampling.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    n, rank = u.shape
    w = len(cells) / (cells.row_totals[cells.rows] * cells.col_totals[cells.cols])

    def entries(flat: Vector) -> Vector:
        a, b = np.split(flat.reshape(-1, rank), [n])
        return w * cells.cells.apply(np.hstack([a, u]), np.hstack([v, b]))

    def tangent_part(flat: Vector) -> Vector:
        g = cells.cells.adjoint(entries(flat))
        return np.vstack([g @ v, g.T @ u]).ravel()

    target = np.vstack([u, v]).ravel()
    system = LinearOperator((len(target),) * 2, tangent_part, dtype=float)
    found, _ = cg(system, target, rtol=_RESIDUAL / 10, maxiter=_CG_STEPS)
    if not np.linalg.norm(tangent_part(found) - target) <= _RESIDUAL * np.linalg.norm(target):
        raise _too_few(cells, rank, "they do not determine the tangent space")
    return entries(found)


def _off_tangent_bound(g: Any, u: Matrix, v: Matrix, seed: int) -> float:
    """An upper bound on ‖(I − UUᵀ)·G·(I − VVᵀ)‖, tightened until it is clear of 1."""
    if len(v) > len(u):
        g, u, v = g.T, v, u

    def apply(x: Vector) -> Vector:
        image = g @ x
        return g.T @ (image - u @ (image @ u))

    for lower, upper in enclosures(apply, v, seed):
        if upper < 1 or lower >= 1:
            break
    return math.sqrt(upper)


def _rms(x: Vector) -> float:
    return math.sqrt(x @ x / len(x))


def _too_few(cells: Observations, rank: int, reason: str) -> ValueError:
    return ValueError(
        f"{len(cells):,} cells are too few to plant an optimum of rank {rank}: {reason}; "
        "raise count, or lower rank or skew"
    )
