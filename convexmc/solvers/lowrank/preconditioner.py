"""An approximate inverse of the Lagrangian's Hessian in the factors and the effects.

The Hessian is S on each column of W, plus the curvature of the terms. Its diagonal deals with rows
of very different weight. Two parts off the diagonal are inverted as well: the penalty on the length
of each row, where the norm's weights can move, and the correlation of any features.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.lagrangian import LagrangianValue

_BATCH = 2**16  # numbers in a batch of rows


class Preconditioner:
    """The approximate inverse M at a point, where the fit has this curvature in each entry."""

    def __init__(self, point: LagrangianValue, curvature: Vector) -> None:
        factors, penalty, dtype = point.factors, point.lagrangian.norm.penalty, point.x.dtype
        kernel, self._parts = point.lagrangian.kernel, point.lagrangian.parts
        size = (_BATCH // (factors.shape[1] + 1) or 1) * (factors.shape[1] or 1)
        cuts = {*range(0, factors.size, size), factors.size, len(point.variables)}
        self.batches = [slice(*ends) for ends in pairwise(sorted(cuts))] or [slice(0, 0)]
        in_theta = point.nu * tuning.OVERLAP * kernel.effect_sums(curvature, 2)
        self._theta_scale = (1 / np.where(in_theta > 0, in_theta, np.inf)).astype(dtype)
        p = point.p
        if penalty is not None:  # the norm is linear in a row whose weight is at its cap
            below = kernel.norm.by_side(lambda side, p: side.below_cap(p), p)
            p = p + tuning.INACTIVE_ROW_DAMPING * 2 * penalty / penalty.sum() * below
            penalty = penalty * below
        fit = tuning.OVERLAP * kernel.hessian_diagonal(point.nu * curvature, factors)
        self._scale = 1 / (fit + (point.lam * p).astype(dtype)[:, None])
        self._correlated = [
            (rows, own.inverse(fit[rows], point.lam * p[rows]))
            for rows, own in kernel.correlations
            if penalty is None and factors.size
        ]
        self._normal = None
        if penalty is not None:  # row i's penalty adds λρ_i·W_i W_iᵀ: Sherman and Morrison undo it
            self._normal, rho = self._scale * factors, point.lam * penalty
            damping = rho / (1 + rho * np.vecdot(self._normal, factors))
            self._normal *= np.sqrt(damping).astype(dtype)[:, None]

    def __call__(self, whole: Vector, /) -> Callable[[slice], Vector]:
        """The function from one of the `batches` to that part of M times a gradient."""
        (gradient, in_theta), normal = self._parts(whole), self._normal
        if self._correlated:  # they take the place of the diagonal, in whole factors
            scaled_all = gradient * self._scale
            for rows, inverse in self._correlated:
                scaled_all[rows] = inverse(gradient[rows])

        def scaled(batch: slice) -> Vector:
            if batch.start == gradient.size:
                return in_theta * self._theta_scale
            rows = slice(batch.start // gradient.shape[1], batch.stop // gradient.shape[1])
            out = scaled_all[rows] if self._correlated else gradient[rows] * self._scale[rows]
            if normal is not None:
                out -= np.vecdot(normal[rows], gradient[rows])[:, None] * normal[rows]
            return out.ravel()

        return scaled
