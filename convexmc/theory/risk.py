"""Excess error: how much more a matrix loses than the best one in the class W_r."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.rounding import Interval
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations
from convexmc.problem.solving import solve
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Absolute
from convexmc.theory.complexity import erm
from convexmc.theory.sampling import Distribution, Truncated


def best_in_class(
    p: Distribution,
    target: ArrayLike,
    norm: Norm,
    r: float,
    loss: Loss | Truncated,
    tol: float = 1e-4,
) -> Interval:
    """Bounds on the least L_p(X) over X in W_r (see `erm`), for a convex loss within `tol`.

    The truncated loss is not convex, and its bounds may stay apart. No X in W_r misses cell (i, j)
    by more than some D_ij ≥ 1, so the convex |x − y|/D_ij lies below it, and gives the lower one.
    """
    cells = p.population(target)
    problem = erm(cells, norm, r, Absolute() if isinstance(loss, Truncated) else loss)
    if p.expected_loss(target, target, loss) == 0 and norm(target) <= problem.radius:
        return Interval(0.0, 0.0)
    best = solve(problem, tol=tol)
    if not isinstance(loss, Truncated):
        return Interval(best.lower_bound, best.objective)
    rows, cols, y = cells.rows, cells.cols, cells.values
    a, b = norm.weights(cells.shape)
    reach = np.maximum(np.abs(y) + problem.radius / np.sqrt(a[rows] * b[cols]), 1)
    below = Observations(rows, cols, y, cells.shape, cells.weights / reach)
    lower = solve(erm(below, norm, r, Absolute()), tol=tol).lower_bound
    return Interval(lower, p.expected_loss(best.to_dense(), target, loss))


def excess(
    p: Distribution,
    matrix: ArrayLike,
    target: ArrayLike,
    norm: Norm,
    r: float,
    loss: Loss | Truncated,
    tol: float = 1e-4,
) -> Interval:
    """Bounds on L_p(matrix) less the `best_in_class`: what Theorems 1 to 4 are about."""
    own = p.expected_loss(matrix, target, loss)
    best = best_in_class(p, target, norm, r, loss, tol)
    return Interval(own - best.upper, own - best.lower)
