"""An approximate inverse of the Lagrangian's Hessian in the factors and the effects.

In the symbols of `lagrangian`, the Hessian is S on each column of W, plus the curvature of the
terms. Its diagonal deals with rows of very different weight. The inverse of that diagonal is then
improved by a list of corrections, each for one part of the Hessian off the diagonal:

- `RowPenalties`, for the penalty on the length of each row, where the norm's weights can move;
- `BlockInverses`, for the correlation of any features;
- `Deflation`, for the few directions in which S is nearly singular.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.corrections import BlockInverses
from convexmc.solvers.lowrank.deflation import Deflation
from convexmc.solvers.lowrank.lagrangian import LagrangianValue
from convexmc.solvers.lowrank.subspace import Subspace

_BATCH = 2**16  # numbers in a batch of rows, which should fit in cache


class Preconditioner:
    """The approximate inverse M at a point.

    The fit has this `curvature` in each entry, and its Hessian has this `diagonal` in W.

    It deflates only if it is given a subspace, which must nearly hold the factors. It is a
    `convexmc.linalg.lbfgs.Metric`, so it gives its product with a gradient one batch at a time.
    """

    def __init__(
        self, point: LagrangianValue, curvature: Vector, diagonal: Matrix, subspace: Subspace | None
    ) -> None:
        lagrangian, factors, lam, dtype = point.lagrangian, point.factors, point.lam, point.x.dtype
        kernel, norm_term = lagrangian.kernel, lagrangian.norm
        self._unpacked, self.batches = lagrangian.unpacked, _batches(point)

        # The inverse of the diagonal in θ. An effect that no entry sees does not move.
        in_theta = point.nu * tuning.OVERLAP * kernel.effect_sums(curvature, 2)
        self._theta_scale = (1 / np.where(in_theta > 0, in_theta, np.inf)).astype(dtype)

        # The inverse of the diagonal in W. The norm's part is the same all along a row.
        of_fit = point.nu * tuning.OVERLAP * diagonal
        of_norm = lam * norm_term.hessian_diagonal(point.p)
        self._scale = 1 / (of_fit + of_norm.astype(dtype)[:, None])

        self._corrections = norm_term.corrections(point.p, lam, factors, self._scale)
        if norm_term.correlations and point.rank:
            inverses = [
                (rows, correlation.inverse(of_fit[rows], of_norm[rows]))
                for rows, correlation in norm_term.correlations
            ]
            self._corrections.append(BlockInverses(inverses, self._scale))
        elif subspace is not None and point.rank:  # deflation adds to the diagonal's own step
            self._corrections.append(Deflation(point, of_fit, subspace))

    def __call__(self, whole: Vector, /) -> Callable[[slice], Vector]:
        """The function from one of the `batches` to that part of M times a gradient."""
        gradient, in_theta = self._unpacked(whole)
        rank = gradient.shape[1]
        corrections = [correction(gradient) for correction in self._corrections]

        def product(batch: slice) -> Vector:
            if batch.start == gradient.size:  # this batch is θ
                return in_theta * self._theta_scale
            rows = slice(batch.start // rank, batch.stop // rank)
            scaled = gradient[rows] * self._scale[rows]
            for correct in corrections:
                correct(rows, scaled)
            return scaled.ravel()

        return product


def _batches(point: LagrangianValue) -> list[slice]:
    """Slices that cover the variables: whole rows of W in each, and then θ in one of its own."""
    rows_in_batch = max(_BATCH // (point.rank + 1), 1)
    batch_size = rows_in_batch * max(point.rank, 1)
    theta_start, end = point.factors.size, len(point.variables)
    cuts = sorted({*range(0, theta_start, batch_size), theta_start, end})
    batches = [slice(*ends) for ends in pairwise(cuts)]
    return batches or [slice(0, 0)]  # L-BFGS needs one, even if there are no variables
