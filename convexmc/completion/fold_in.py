"""Completing a new row from a fitted model, without refitting it."""

from __future__ import annotations

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.model import Mask
from convexmc.completion.result import Completion
from convexmc.linalg.arrays import Vector
from convexmc.problem.norms import WeightedTraceNorm


class FoldIn:
    """Fills the NaN cells of a row, for a completion with the weighted norm and the squared loss.

    With balanced factors, ‖UVᵀ‖ = (Σ p_i·|u_i|² + Σ q_j·|v_j|²)/2. So at the optimum, row i of U is
    the ridge regression of row i's centred values on V, with ridge lam·p_i. A new row gets that
    regression, the same kind of offset, and the p_i of a fitted row with as many observations.
    A row that was fitted therefore gets its fitted values back.
    """

    def __init__(self, completion: Completion) -> None:
        data, found = completion.data, completion.solution
        norm = WeightedTraceNorm(*found.problem.norm.weights(data.shape))
        self._right = norm.balance(found.left, found.right)[1]
        self._readout, self._unfilled = completion.readout, completion.unfilled_cols
        alpha = completion.model.alpha or 0.0
        self._ridge_per_value = completion.lam * alpha / data.row_totals.sum()
        self._ridge_per_row = completion.lam * (1 - alpha) / data.shape[0]

    def __call__(self, row: Vector) -> Vector:
        readout, holes = self._readout, np.isnan(row)
        centering, fallback = readout.centering, readout.fallback
        known = ~holes & readout.observed[1]
        filled = fallback.col_offsets + fallback.col_scales * _centred(fallback, row, known)[0]
        if known.any():
            offset, x, used = _centred(centering, row, known)
            v, ridge = self._right[used], self._ridge_per_row + self._ridge_per_value * known.sum()
            u = np.linalg.solve(v.T @ v + ridge * np.eye(v.shape[1]), v.T @ x)
            entries = offset + self._right @ (readout.gain * u)
            fitted = centering.col_offsets + centering.col_scales * entries
            filled = np.where(readout.observed[1], fitted, filled)
        low, high = (limit[:-1] for limit in readout.limits)
        if not ((row < low) | (row > high)).any():  # a row beyond the limits shows they are none
            filled = filled.clip(low, high)
        filled[self._unfilled] = np.nan
        return np.where(holes, filled, row)


def _centred(centering: Centering, row: Vector, known: Mask) -> tuple[float, Vector, Mask]:
    """A new row's offset, its centred values, and the columns that those are in."""
    used = known & (centering.col_scales > 0)
    scaled = (row - centering.col_offsets)[used] / centering.col_scales[used]
    offset = float(scaled.sum() / (len(scaled) + centering.row_ridge))
    return offset, scaled - offset, used
