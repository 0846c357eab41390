"""Recognising a table that is of low rank exactly, where there is nothing to regularise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.model import Model
from convexmc.completion.readout import Mask
from convexmc.linalg.arrays import Matrix
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve
from convexmc.solvers.paths import top_lam
from convexmc.solvers.solution import Solution

# lam/lam_max, and the gap, at which a fit is as good as the exact completion of least norm.
_NEGLIGIBLE = 1e-6

_EXACT = 1e-3  # a smaller share counts as none: well above what a fit at that lam leaves
# Noisy data is slow to interpolate, so an attempt must stay cheap beside the search that follows.
_MAX_CELLS, _MAX_ITER = 10_000, 200


def exact_fit(data: Observations, model: Model) -> tuple[float, Solution] | None:
    """A negligible lam and its fit, if that matches `data` at a rank too low for a coincidence.

    Matrices of rank r have r·(n + m − r) degrees of freedom, so noise in more cells than that fits
    none of them. Each row and column also needs more than r cells: r to fix it, and one to check.
    """
    n, m = data.shape
    if n * m > _MAX_CELLS or not model.loss.quadratic or model.center != "none":
        return None
    known = np.zeros((n, m), dtype=bool)
    known[data.rows, data.cols] = data.weights > 0
    in_rows, in_cols = (counts[counts > 0] for counts in (known.sum(axis=1), known.sum(axis=0)))
    ranks = np.arange(min(in_rows.min(), in_cols.min()))
    highest = ranks[ranks * (len(in_rows) + len(in_cols) - ranks) < known.sum()][-1]
    problem = model.prepare(data)[0]
    scaled, norm = problem.data, problem.norm
    # A norm whose weights must be optimised too does not settle in so few iterations.
    if highest == 0 or not norm.fixed:
        return None
    problem = replace(problem, lam=_NEGLIGIBLE * top_lam(scaled, norm, model.loss))
    solution = solve(problem, tol=_NEGLIGIBLE, max_iter=_MAX_ITER, strict=False)
    u, s, vt = np.linalg.svd(solution.to_dense(), full_matrices=False)
    columns = Centering.fit(scaled, "mean", scale=True)
    sizes = np.where(columns.col_scales > 0, columns.col_scales, np.abs(columns.col_offsets))
    for r in range(1, highest + 1):
        misses = scaled.values - problem.operator.apply(u[:, :r] * s[:r], vt[:r].T)
        errors = Centering.fit(scaled.with_values(misses), "none", scale=True).col_scales  # RMS
        if (errors <= _EXACT * sizes).all():
            determined = _spans(known, vt[:r].T) and _spans(known.T, u[:, :r])
            return (problem.lam, solution) if determined else None
    return None


def _spans(known: Mask, basis: Matrix) -> bool:
    """Whether each row that has cells has enough of them to fix its coordinates in `basis`.

    A table can have low rank just because some columns repeat others, which fixes no other hole.
    """
    grams = np.einsum("ij,jk,jl->ikl", known[known.any(axis=1)], basis, basis)
    return bool(np.linalg.eigvalsh(grams).min() > _EXACT**2)
