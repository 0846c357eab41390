"""Predictions for rows that were not fitted, from the fitted column factors V.

With balanced factors, ‖UVᵀ‖ = (Σ p_i·|u_i|² + Σ q_j·|v_j|²)/2. So at the optimum, row i of U
minimises row i's loss plus lam·p_i·|u_i|²/2: for the squared loss, a ridge regression on V. A new
row gets that u, the same kind of offset, and the p_i of a fitted row with as many observations.
A row that was fitted therefore gets its fitted values back.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.readout import split_prediction
from convexmc.completion.result import Completion
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss

_NEWTON_STEPS, _SETTLED = 50, 1e-8
_LONGEST_STEP = (
    1.0  # in a score or a logarithm, over which a link's curvature changes e-fold at most
)
_NUDGE = 1e-5  # for the curvature, as a difference of slopes


def fold_in(completion: Completion, table: Matrix) -> Matrix:
    """Predictions in every cell of the rows of `table`, which has NaN in its holes."""
    fit, readout, (k, m) = completion.solution, completion.readout, table.shape
    problem, width = fit.problem, len(readout.coding.owners)
    coded, known = np.zeros((k, width)), np.zeros((k, width), dtype=bool)
    # A value that has no logarithm is beyond what the model can use, and so is a known typo.
    usable = np.where(table + readout.coding.shifts[:-1] <= 0, np.nan, table)
    for t in completion.typos:
        column = usable[:, completion.data.cols[t]]
        column[column == completion.data.values[t]] = np.nan
    if not np.isnan(usable).all():
        given = readout.coding.encode(Observations.from_dense(usable))
        coded[given.rows, given.cols], known[given.rows, given.cols] = given.values, True
    known &= readout.observed[1] & ~(readout.rates[:-1] & (coded < 0))  # no count is negative
    cols = np.arange(width)

    def with_new_rows(centering: Centering) -> Centering:
        x = np.where(known, centering.remove(readout.shape[0], cols, coded), 0)
        counts = (known & (centering.col_scales > 0)).sum(axis=1)
        return replace(centering, row_offsets=x.sum(axis=1) / (counts + centering.row_ridge))

    centering, fallback = with_new_rows(readout.centering), with_new_rows(readout.fallback)
    observed = known.sum(axis=1) > 0, readout.observed[1]
    new = replace(readout, centering=centering, fallback=fallback, observed=observed)

    data, alpha = problem.data, completion.model.alpha or 0.0
    p = alpha * known.sum(axis=1) / len(data) + (1 - alpha) / data.shape[0]
    weighted = WeightedTraceNorm(*problem.norm.weights(problem.shape))
    right = problem.operator.predicted_factors(*weighted.balance(fit.left, fit.right))[1]
    effects, weights = split_prediction(fit, 0 * cols, cols)[0], np.zeros(width)
    weights[data.cols] = data.weights
    i, j = np.nonzero(known & (centering.col_scales > 0))
    left: Matrix = np.zeros((k, right.shape[1]))
    if i.size and left.size:
        own = Observations(i, j, centering.remove(i, j, coded[i, j]), known.shape, weights[j])
        left = _row_factors(
            own, problem.loss, right, effects, completion.lam * weighted.p.sum() * p
        )
    x = effects + readout.gain * left @ right.T

    relations = completion.relations
    exact = relations.deduce(table) if relations else np.full((k, m), np.nan)
    new = replace(new, abstains=False).knowing(completion.columns.clipped(exact))
    # A row with a value beyond the limits shows that they do not hold for it.
    low, high = (limit[:-1] for limit in readout.limits)
    within = ((table < low) | (table > high)).sum(axis=1) == 0
    i, j = np.indices((k, m)).reshape(2, -1)

    def entries(i: Indices, c: Indices) -> Vector:
        return x[i, c]

    predictions = new.read(entries, i, j, clip=within[i]).reshape(k, m)
    predictions[:, completion.unfilled_cols] = np.nan
    predictions[np.ix_(~observed[0], completion.columns.decades)] = np.nan
    return completion.columns.clipped(predictions)


def _row_factors(
    data: Observations, loss: Loss, right: Matrix, effects: Vector, ridges: Vector
) -> Matrix:
    """Each row's u that minimises Σ w·ℓ(effect_j + u·v_j, y) + ridge·|u|²/2, by Newton steps."""
    rank, slope, y = right.shape[1], loss.tied_to(data).derivative, data.values
    left, ridges = np.zeros((data.shape[0], rank)), np.where(ridges > 0, ridges, 1)[:, None]
    gradient, curvature = np.zeros((2, *data.shape))
    cells = data.rows, data.cols
    for _ in range(1 if loss.quadratic else _NEWTON_STEPS):
        x = (effects + left @ right.T)[cells]
        change = 1 if loss.quadratic else (slope(x + _NUDGE, y) - slope(x, y)) / _NUDGE
        gradient[cells], curvature[cells] = data.weights * slope(x, y), data.weights * change
        hessians = (right.T * curvature[:, None]) @ right + ridges[..., None] * np.eye(rank)
        step = np.linalg.solve(hessians, (gradient @ right + ridges * left)[..., None])[..., 0]
        length = np.abs(step @ right.T).max(axis=1, keepdims=True)
        left -= step if loss.quadratic else step / np.maximum(length / _LONGEST_STEP, 1)
        if length.max() < _SETTLED:
            break
    return left
