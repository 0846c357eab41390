"""Recognising a table that is of low rank exactly, where there is nothing to regularise."""

from __future__ import annotations

import numpy as np

from convexmc.completion.centering import column_means, column_spreads
from convexmc.completion.model import Mask, Model
from convexmc.linalg.arrays import Matrix
from convexmc.problem.forms import Penalized
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve
from convexmc.solvers.paths import top_lam
from convexmc.solvers.solution import Solution

# lam/lam_max, and the gap, at which a fit is as good as the exact completion of least norm.
_NEGLIGIBLE = 1e-6

_EXACT = 1e-3  # a smaller share counts as none: well above what a fit at that lam leaves
# Noisy data is slow to interpolate, so an attempt must stay cheap beside the search that follows.
_MAX_CELLS, _MAX_ITER = 10_000, 200


def exact_fit(data: Observations, model: Model) -> Solution | None:
    """The fit at a negligible lam, if it matches `data` at a rank too low for a coincidence.

    Matrices of rank r have r·(n + m − r) degrees of freedom, so noise in more cells than that fits
    none of them. Each row and column also needs more than r cells: r to fix it, and one to check.
    """
    n, m = data.shape
    if n * m > _MAX_CELLS or model.norm == "max":  # which does not settle in so few iterations
        return None
    known = np.zeros((n, m), dtype=bool)
    known[data.rows, data.cols] = data.weights > 0
    in_rows, in_cols = (counts[counts > 0] for counts in (known.sum(axis=1), known.sum(axis=0)))
    ranks = np.arange(min(in_rows.min(), in_cols.min()))
    highest = ranks[ranks * (len(in_rows) + len(in_cols) - ranks) < known.sum()][-1]
    if highest == 0:
        return None
    scaled, norm, _ = model.prepare(data)
    problem = Penalized(scaled, norm, _NEGLIGIBLE * top_lam(scaled, norm, model.loss), model.loss)
    solution = solve(problem, tol=_NEGLIGIBLE, max_iter=_MAX_ITER, strict=False)
    u, s, vt = np.linalg.svd(solution.to_dense(), full_matrices=False)
    means = column_means(scaled)
    spreads = column_spreads(scaled, means)
    allowed = _EXACT * np.where(spreads > 0, spreads, np.abs(means))
    misses = scaled.values
    for r in range(1, highest + 1):
        misses = misses - s[r - 1] * u[data.rows, r - 1] * vt[r - 1, data.cols]
        if (column_spreads(scaled.with_values(misses), np.zeros(m)) <= allowed).all():
            return solution if _spans(known, vt[:r].T) and _spans(known.T, u[:, :r]) else None
    return None


def _spans(known: Mask, basis: Matrix) -> bool:
    """Whether each row that has cells has enough of them to fix its coordinates in `basis`.

    A table can have low rank just because some columns repeat others, which fixes no other hole.
    """
    grams = np.einsum("ij,jk,jl->ikl", known[known.any(axis=1)], basis, basis)
    return bool(np.linalg.eigvalsh(grams).min() > _EXACT**2)
