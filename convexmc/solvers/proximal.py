"""Proximal gradient for the trace norms, accelerated by descent on the factors.

The step is X ← SVT(X − t·Z, t·lam), with the norm's weights absorbed and a kinked loss smoothed by
its multiplier. X − t·Z is low rank plus sparse, and its SVD is partial: it is taken in the span of
X and of the guard vectors, the singular vectors of Z nearest the threshold. That subspace holds X,
so the step is an exact proximal step within it, and never raises the objective.

One step size t cannot suit both a heavily observed row and a nearly empty one, so between steps
the shared loop descends on the factors, with a step size for each entry.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from convexmc.linalg.arrays import Matrix
from convexmc.linalg.errors import OptionError
from convexmc.linalg.partial_svd import shrink
from convexmc.problem.forms import Problem
from convexmc.problem.norms import MaxNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.merging import merged
from convexmc.solvers.multipliers import loop
from convexmc.solvers.multipliers.backtracking import backtrack, near_threshold
from convexmc.solvers.multipliers.lagrangian import Lagrangian
from convexmc.solvers.multipliers.subspace import Subspace
from convexmc.solvers.protocol import Iterate, Settings


def require(problem: Problem) -> None:
    """Refuse the max norm, whose prox is as hard as the whole problem."""
    if isinstance(problem.norm, MaxNorm):
        raise OptionError('the max norm has no singular value prox; use {solver:"factored"}')


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield an iterate after each proximal step and the descent that follows it."""
    return merged(partial(loop.iterate, settings=settings, rank_step=_prox_step), problem, start)


def _prox_step(
    lagrangian: Lagrangian, factors: Matrix, subspace: Subspace, settings: Settings
) -> Matrix:
    n, lam, roots = lagrangian.n, lagrangian.lam, subspace.roots
    left, right = subspace.left, subspace.right

    def attempt(step: float) -> tuple[Matrix, float]:
        u, s, v = shrink(left, subspace.core - step * subspace.gradient, right, step * lam)
        moved = np.vstack([u, v])
        moved *= np.sqrt(s).astype(moved.dtype)
        moved /= roots
        lagrangian.x, lagrangian.norm = lagrangian.pattern.sample(moved[:n], moved[n:]), s.sum()
        return moved, lagrangian.fit(lagrangian.x) + lam * lagrangian.norm

    near = near_threshold(factors.shape[1], min(subspace.core.shape))
    curvature = lagrangian.curvature_along(left[:, near] / roots[:n], right[:, near] / roots[n:])
    return backtrack(attempt, curvature, lagrangian.fit(lagrangian.x) + lam * lagrangian.norm)
