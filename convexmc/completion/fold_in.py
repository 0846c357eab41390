"""Predictions for rows that were not fitted, from the fitted column factors V.

With balanced factors, ‖UVᵀ‖ = (Σ p_i·|u_i|² + Σ q_j·|v_j|²)/2. So at the optimum, row i of U
minimises row i's squared loss plus lam·p_i·|u_i|²/2: a ridge regression on V. A new
row gets that u, the same kind of offset, and the p_i of a fitted row with as many observations.
A row that was fitted therefore gets its fitted values back.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.result import Completion
from convexmc.linalg.arrays import Matrix
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations


def fold_in(completion: Completion, table: Matrix) -> Matrix:
    """Predictions in every cell of the rows of `table`, which has NaN in its holes."""
    fit, readout = completion.solution, completion.readout
    problem, cols = fit.problem, np.arange(len(readout.coding.owners))
    coded = np.full((len(table), len(cols)), np.nan)
    # A value that has no logarithm is beyond what the model can use.
    usable = np.where(table + readout.coding.shifts[:-1] <= 0, np.nan, table)
    if not np.isnan(usable).all():
        given = readout.coding.encode(Observations.from_dense(usable))
        coded[given.rows, given.cols] = given.values
    known = ~np.isnan(coded) & readout.observed[1]

    def with_new_rows(centering: Centering) -> Centering:
        x = np.where(known, centering.remove(readout.shape[0], cols, coded), 0)
        counts = (known & (centering.col_scales > 0)).sum(axis=1)
        return replace(centering, row_offsets=x.sum(axis=1) / (counts + centering.row_ridge))

    centering, fallback = with_new_rows(readout.centering), with_new_rows(readout.fallback)
    observed = known.any(axis=1), readout.observed[1]
    new = replace(
        readout, centering=centering, fallback=fallback, observed=observed, abstains=False
    )

    data, alpha = problem.data, completion.model.alpha or 0.0
    p = alpha * known.sum(axis=1) / len(data) + (1 - alpha) / data.shape[0]
    weighted = WeightedTraceNorm(*problem.norm.weights(problem.shape))
    right = problem.operator.predicted_factors(*weighted.balance(fit.left, fit.right))[1]
    x = np.where(known, centering.remove(np.arange(len(table))[:, None], cols, coded), 0)
    ridges = completion.lam * weighted.p.sum() * np.where(p > 0, p, 1)[:, None, None]
    grams = (right.T * known[:, None]) @ right + ridges * np.eye(right.shape[1])
    x = readout.gain * np.linalg.solve(grams, (x @ right)[..., None])[..., 0] @ right.T

    # A row with a value beyond the limits shows that they do not hold for it.
    (low, high), (least, most) = np.array([readout.limits, completion.columns.bounds])[..., :-1]
    within = ~((table < low) | (table > high)).any(axis=1)
    i, j = np.indices(table.shape).reshape(2, -1)
    predictions = new.read(lambda i, c: x[i, c], i, j, clip=within[i]).reshape(table.shape)
    predictions[:, completion.unfilled_cols] = np.nan
    # Only a negative value in a column of counts shows that those are none.
    count = completion.columns.count[:-1]
    are_counts = count & ~(table[:, count] < 0).any(axis=1, keepdims=True)
    return np.where(are_counts, predictions.clip(0), predictions).clip(least, most)
