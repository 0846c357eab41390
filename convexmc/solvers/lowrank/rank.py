"""The rank steps. Each is one step of a convex method, within the subspace that the search found.

Descent on the factors cannot leave a saddle point, and is slow on a column that is nearly 0. A
rank step adds the columns that lead off a saddle, revives or drops the short ones, and balances
the factors. The symbols are those of `lagrangian` and `subspace`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lazy import PlusLowRank
from convexmc.linalg.lbfgs import value_noise
from convexmc.linalg.lowrank import qr
from convexmc.linalg.partial_svd import partial_svt
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

#: Takes a point, its subspace, the fit's curvature in each entry, and any limit on the rank.
RankStep = Callable[[LagrangianValue, Subspace, Vector, int | None], LagrangianValue]

_EIGENVALUE_ROUNDINGS = 16  # an eigenvalue of at most this many ε of the largest may be 0


def threshold(
    point: LagrangianValue, subspace: Subspace, curvature: Vector, max_rank: int | None
) -> LagrangianValue:
    """The proximal gradient step X̃ ← SVT(X̃ − t·Z̃, t·lam), for fixed weights.

    SVT(M, τ) lowers each singular value of M by τ, but not below 0. The SVD is partial: it is taken
    between a left and a right basis, each of which spans a factor of X̃ and the extra vectors. They
    hold X̃, so this is an exact proximal step within them. `max_rank` is not used, since the solver
    "proximal" takes no limit on the rank.
    """
    n = point.lagrangian.kernel.norm.shape[0]  # the first n rows of W are U, and the rest are V
    roots, right = subspace.roots, subspace.basis
    scaled = roots * point.factors
    left, triangle = qr(np.hstack([scaled[:n], roots[:n] * subspace.extra[:n]]))
    # The two factors of X̃, and Z̃, in those bases.
    core = triangle[:, : point.rank].astype(float), (right.T @ scaled[n:]).astype(float)
    gradient = (left.T @ subspace.image).astype(float)
    # The matrices are small in those bases, so the SVT spans all of them and searches no further.
    identity = np.eye(right.shape[1])
    no_vectors = identity[:, :0]

    def attempt(step: float) -> Matrix:
        moved = PlusLowRank(-step * gradient, *core)
        u, s, v = partial_svt(moved, step * point.effective_lam, identity, no_vectors, 0)[0]
        u, v = ((side * np.sqrt(s)).astype(left.dtype) for side in (u, v))
        return np.vstack([left @ u, right @ v]) / roots

    near = _near_threshold(point.rank, min(gradient.shape))
    directions = np.vstack([left[:, near], right[:, near]]) / roots
    return _backtrack(point, attempt, _curvature_along(point, curvature, directions))


def project(
    point: LagrangianValue, subspace: Subspace, curvature: Vector, max_rank: int | None
) -> LagrangianValue:
    """The projected gradient step WWᵀ ← [WWᵀ − t·S/2]₊, for any norm.

    WWᵀ is the block [[UUᵀ, X], [Xᵀ, VVᵀ]] of the semidefinite program, and S/2 is the gradient in
    it, with S taken for ν = 1. The projection [·]₊ keeps the positive eigenvalues, and at most
    `max_rank` of them. The step stays within the span of W and the search's columns.
    """
    kernel, norm_term = point.lagrangian.kernel, point.lagrangian.norm
    rank, dtype = point.rank, point.factors.dtype
    # Project in the metric that makes the curvature about the same in every direction.
    roots = np.sqrt(norm_term.metric).astype(dtype)[:, None]
    columns = np.hstack([point.factors, subspace.extra, subspace.steepest()])
    basis, triangle = qr(roots * columns)
    basis /= roots
    # WWᵀ and S/2, in that basis.
    block = triangle[:, :rank].astype(float) @ triangle[:, :rank].T
    left, right = kernel.norm.split(basis)
    cross = left.T @ (kernel.adjoint(point.z) @ right)
    diagonal = (point.effective_lam * point.p).astype(dtype)[:, None]
    gradient = (basis.T @ (diagonal * basis) + cross + cross.T).astype(float) / 2

    def attempt(step: float) -> Matrix:
        values, vectors = np.linalg.eigh(block - step * gradient)
        noise = _EIGENVALUE_ROUNDINGS * np.finfo(dtype).eps * max(values[-1], 0)
        largest_first = np.flatnonzero(values > noise)[::-1]
        keep = largest_first[:max_rank]
        return basis @ (vectors[:, keep] * np.sqrt(values[keep])).astype(dtype)

    directions = basis[:, _near_threshold(rank, basis.shape[1])]
    of_fit = _curvature_along(point, curvature, directions)
    of_norm = norm_term.curvature_along(point.p, point.effective_lam, directions)
    return _backtrack(point, attempt, of_fit + of_norm)


def _near_threshold(rank: int, size: int) -> slice:
    """The last few of the iterate's `rank` basis vectors, and the first few beyond them.

    They are the ones that a rank step may drop or add. There is at least one, out of `size`.
    """
    first = min(max(rank - tuning.NEAR_THRESHOLD, 0), size - 1)
    return slice(first, min(rank + tuning.NEAR_THRESHOLD, size))


def _curvature_along(point: LagrangianValue, curvature: Vector, directions: Matrix) -> Vector:
    """The second derivative of the fit along uvᵀ, for each column [u; v]."""
    return point.lagrangian.kernel.cross_curvatures(curvature, directions).diagonal()


def _backtrack(
    point: LagrangianValue, attempt: Callable[[float], Matrix], along: Vector
) -> LagrangianValue:
    """The point from the first step size that does not raise the Lagrangian, or else the last.

    `attempt` gives the factors for a step size. `along` has the second derivatives along the
    directions near the threshold, and the first step size is Newton's for those. They are what the
    step is for: descent takes care of the rest.
    """
    step = 1 / (float(along.mean()) or 1.0)  # 0 if no observation sees these directions
    for _ in range(tuning.RANK_STEP_TRIALS):
        moved = point.lagrangian(attempt(step), point.theta)
        if moved.value <= point.value + value_noise(point):
            break
        step /= tuning.RANK_STEP_SHRINK
    return moved


def packed(point: LagrangianValue, curvature: Vector) -> LagrangianValue:
    """The point with each column added to an earlier one, if the two meet in hardly any cell.

    Parts of the data that are hardly connected can share columns. The singular vectors give each
    part its own, which would make the rank as large as the number of parts. Adding [u; v] to
    [u'; v'] changes X by uv'ᵀ + u'vᵀ, which is harmless if the fit has hardly any curvature along
    it.
    """
    factors, kept = point.factors.copy(), np.ones(point.rank, bool)
    cross = point.lagrangian.kernel.cross_curvatures(curvature, point.factors)
    # cross[j, k] is the curvature along u_j·v_kᵀ plus that along u_k·v_jᵀ. It is kept up to date as
    # columns merge, from the last column backwards.
    cross = cross + cross.T
    for j in range(len(cross) - 1, 0, -1):
        k = cross[j, :j].argmin()
        if cross[j, k] < tuning.DISJOINT * cross[j, j]:
            factors[:, k] += factors[:, j]
            kept[j] = False
            cross[k] += cross[j]
            cross[:, k] += cross[:, j]
    return point if kept.all() else point.lagrangian(factors[:, kept], point.theta)
