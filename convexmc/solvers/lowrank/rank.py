"""The rank steps: steps of a convex method within a subspace.

Descent on the factors cannot leave a saddle point, and is slow on a column that is nearly 0. A
rank step adds the columns that lead off a saddle, revives or drops the short ones, and balances
the factors.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lazy import PlusLowRank
from convexmc.linalg.lbfgs import rounding
from convexmc.linalg.lowrank import qr
from convexmc.linalg.partial_svd import partial_svt
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

#: Takes a point, its subspace, the fit's curvature in each entry, and a cap on the rank.
RankStep = Callable[[LagrangianValue, Subspace, Vector, int | None], LagrangianValue]

_TRIALS, _SHRINK = 8, 3.0  # of the step size, which usually suits at once


def threshold(
    point: LagrangianValue, subspace: Subspace, curvature: Vector, cap: int | None
) -> LagrangianValue:
    """The proximal gradient step X̃ ← SVT(X̃ − t·Z̃, t·lam), for fixed weights.

    The SVD is partial: it is taken between the spans of X̃ and the extra vectors. They hold X̃, so
    this is an exact proximal step within them.
    """
    n, roots, right = point.lagrangian.kernel.norm.shape[0], subspace.roots, subspace.basis
    scaled, rank = roots * point.factors, point.factors.shape[1]
    left, triangle = qr(np.hstack([scaled[:n], roots[:n] * subspace.extra[:n]]))
    core = triangle[:, :rank].astype(float), (right.T @ scaled[n:]).astype(float)
    gradient, whole = (left.T @ subspace.image).astype(float), np.eye(right.shape[1])

    def attempt(step: float) -> Matrix:
        moved = PlusLowRank(-step * gradient, *core)
        u, s, v = partial_svt(moved, step * point.price, whole, whole[:, :0], 0)[0]
        u, v = ((side * np.sqrt(s)).astype(left.dtype) for side in (u, v))
        return np.vstack([left @ u, right @ v]) / roots

    near = _near(rank, min(gradient.shape))
    directions = np.vstack([left[:, near], right[:, near]]) / roots
    return _backtrack(point, attempt, _along(point, curvature, directions))


def project(
    point: LagrangianValue, subspace: Subspace, curvature: Vector, cap: int | None
) -> LagrangianValue:
    """The projected gradient step WWᵀ ← [WWᵀ − t·S/2]₊, for any norm.

    WWᵀ is the block [[A, X], [Xᵀ, B]] of the semidefinite program, and S/2 is the gradient in it.
    """
    kernel, penalty = point.lagrangian.kernel, point.lagrangian.norm.penalty
    rank, dtype = point.factors.shape[1], point.factors.dtype
    # Project in the metric that makes the curvature about the same in every direction.
    roots = subspace.roots if penalty is None else np.sqrt(penalty).astype(dtype)[:, None]
    basis, triangle = qr(roots * np.hstack([point.factors, subspace.extra, subspace.steepest()]))
    basis /= roots
    block = triangle[:, :rank].astype(float) @ triangle[:, :rank].T
    left, right = kernel.norm.split(basis)
    cross = left.T @ (kernel.adjoint(point.z) @ right)
    diagonal = (point.price * point.p).astype(dtype)[:, None]
    gradient = (basis.T @ (diagonal * basis) + cross + cross.T).astype(float) / 2

    def attempt(step: float) -> Matrix:
        values, vectors = np.linalg.eigh(block - step * gradient)
        keep = np.flatnonzero(values > 16 * np.finfo(dtype).eps * max(values[-1], 0))[::-1][:cap]
        return basis @ (vectors[:, keep] * np.sqrt(values[keep])).astype(dtype)

    directions = basis[:, _near(rank, basis.shape[1])]
    along = _along(point, curvature, directions)
    if penalty is not None:
        along = along + point.price / 4 * (penalty * (point.p > 0)) @ directions.astype(float) ** 4
    return _backtrack(point, attempt, along)


def _near(rank: int, size: int) -> slice:
    """Which of `size` basis vectors are the last of the iterate and the first beyond it."""
    return slice(min(max(rank - tuning.NEAR, 0), size - 1), min(rank + tuning.NEAR, size))


def _along(point: LagrangianValue, curvature: Vector, directions: Matrix) -> Vector:
    """The second derivative of the fit along uvᵀ, for each column [u; v]."""
    return point.lagrangian.kernel.cross_curvatures(curvature, directions).diagonal()


def _backtrack(
    point: LagrangianValue, attempt: Callable[[float], Matrix], along: Vector
) -> LagrangianValue:
    """The point from the first step size that does not raise the Lagrangian.

    The first to be tried is Newton's for the directions near the threshold, `along` which the
    second derivatives are given. They are what the step is for: descent takes care of the rest.
    """
    step = 1 / (float(along.mean()) or 1.0)  # 0 if no observation sees these directions
    for _ in range(_TRIALS):
        if (moved := point.lagrangian(attempt(step), point.theta)).value <= point.value + rounding(
            point
        ):
            break
        step /= _SHRINK
    return moved


def packed(point: LagrangianValue, curvature: Vector) -> LagrangianValue:
    """The point with each column added to an earlier one, if the two meet in hardly any cell.

    Parts of the data that are hardly connected can share columns. The singular vectors give each
    part its own, which would make the rank as large as the number of parts.
    """
    factors, kept = point.factors.copy(), np.ones(point.factors.shape[1], bool)
    cross = point.lagrangian.kernel.cross_curvatures(curvature, point.factors)
    cross = cross + cross.T
    for j in range(len(cross) - 1, 0, -1):
        if cross[j, k := int(cross[j, :j].argmin())] < tuning.DISJOINT * cross[j, j]:
            factors[:, k], kept[j] = factors[:, k] + factors[:, j], False
            cross[k] += cross[j]
            cross[:, k] += cross[:, j]
    return point if kept.all() else point.lagrangian(factors[:, kept], point.theta)
