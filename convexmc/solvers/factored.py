"""Burer–Monteiro for all three norms: descent on W = [U; V], with a rank that finds itself.

WWᵀ is the block [[A, X], [Xᵀ, B]] of the semidefinite program, and S/2 is the gradient of the
Lagrangian in that block. A stationary W is a saddle just when S has a negative eigenvalue. So the
rank step is WWᵀ ← [WWᵀ − t·S/2]₊, within the span of W and of the lowest eigenvectors of S. It adds
the columns that lead off a saddle, revives those that have shrunk to nothing, and drops the rest.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.linalg.arrays import Matrix
from convexmc.linalg.lowrank import qr
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.multipliers import loop
from convexmc.solvers.multipliers.backtracking import backtrack, near_threshold
from convexmc.solvers.multipliers.lagrangian import Lagrangian
from convexmc.solvers.multipliers.subspace import Subspace
from convexmc.solvers.protocol import Iterate, Settings

_STEEPEST = 2  # directions besides the guard's, for an eigenvector that a dead column hides


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield an iterate after each rank step and the descent that follows it."""
    return loop.iterate(problem, start, settings, _rank_step)


def _rank_step(
    lagrangian: Lagrangian, factors: Matrix, subspace: Subspace, settings: Settings
) -> Matrix:
    n, size, rank, dtype = lagrangian.n, lagrangian.size, factors.shape[1], factors.dtype
    # Project in the metric that makes the curvature about the same in every direction.
    roots = np.sqrt(size.penalty).astype(dtype)[:, None] if lagrangian.is_max else subspace.roots
    lowest = np.hstack([subspace.guard, subspace.steepest(_STEEPEST)]) / subspace.roots
    basis, triangle = qr(roots * np.hstack([factors, lowest.astype(dtype)]))
    basis /= roots
    coordinates = triangle[:, :rank].astype(np.float64)
    block = coordinates @ coordinates.T
    z = lagrangian.pattern.matrix(lagrangian.fit.z.astype(dtype, copy=False))
    cross = basis[:n].T @ (z @ basis[n:])
    gradient = (basis.T @ (lagrangian.mu.astype(dtype)[:, None] * basis) + cross + cross.T) / 2

    def attempt(step: float) -> tuple[Matrix, float]:
        values, vectors = np.linalg.eigh(block - step * gradient.astype(np.float64))
        rounding = 16 * np.finfo(dtype).eps * max(values[-1], 0)
        keep = np.flatnonzero(values > rounding)[::-1][: settings.max_rank]
        moved = basis @ (vectors[:, keep] * np.sqrt(values[keep])).astype(dtype)
        return moved, lagrangian.value(moved)

    near = basis[:, near_threshold(rank, basis.shape[1])]
    curvature = lagrangian.curvature_along(near[:n], near[n:])
    if lagrangian.is_max:
        curvature = curvature + (size.penalty * (size.lam > 0)) @ near.astype(np.float64) ** 4
    return backtrack(attempt, curvature, lagrangian.value(factors))
