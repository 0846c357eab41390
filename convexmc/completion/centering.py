"""Offsets and column scales: taken out before a solve, and put back after it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import EPS, Indices, Vector, index_vector
from convexmc.problem.losses import Loss, MarginLoss, Squared
from convexmc.problem.observations import Observations, require_observations

CENTERS = ("none", "mean", "offsets")

# Offsets need no more accuracy than this share of the noise: the low-rank part takes up the rest.
_SETTLED = 1e-3
_MAX_SWEEPS = 100
_FAR = 4.5  # median absolute deviations: 3 standard deviations of a normal distribution


@dataclass(frozen=True, eq=False, repr=False)
class Centering:
    """y = col_offsets[j] + col_scales[j]·(row_offsets[i] + x), where x is left to the solver.

    `mean` is the offset of a column that was never seen. `row_ridge` is the weight of imaginary
    zeros that shrinks each row's offset: infinite if rows have no offsets.
    """

    mean: float
    row_offsets: Vector
    col_offsets: Vector
    col_scales: Vector
    row_ridge: float = math.inf

    @classmethod
    def fit(cls, data: Observations, center: str = "offsets", scale: bool = False) -> Centering:
        """Estimate the centring from `data` alone.

        `center` is "none", "mean" or "offsets": the mean plus an offset for each row and column,
        shrunk by ridges that are estimated too. With `scale`, each column gets its own mean and is
        divided by its root mean square about it, or about 0 if `center` is "none".
        """
        require_observations(data)
        if center not in CENTERS:
            raise ValueError(f"center must be one of {', '.join(CENTERS)}, got {center!r}")
        n, m = data.shape
        mean = 0.0 if center == "none" else _mean(data)
        means = column_means(data) if scale and center != "none" else np.full(m, mean)
        scales = column_spreads(data, means) if scale else np.ones(m)
        plain = cls(mean, np.zeros(n), means, scales)
        if center != "offsets":
            return plain
        # A constant column has scale 0 and says nothing about its rows.
        weights = data.weights * (scales > 0)[data.cols]
        rows, cols, ridge = _offsets(plain.apply(data), weights)
        return cls(mean, rows, means + scales * cols, scales, ridge)

    def apply(self, data: Observations) -> Observations:
        """The same observations with x in place of y. In a column of scale 0, x is 0."""
        require_observations(data)
        if data.shape != (shape := (len(self.row_offsets), len(self.col_offsets))):
            raise ValueError(f"the centring is for shape {shape}, but data has shape {data.shape}")
        scales = self.col_scales[data.cols]
        scaled = (data.values - self.col_offsets[data.cols]) / np.where(scales > 0, scales, 1)
        return data.with_values(np.where(scales > 0, scaled - self.row_offsets[data.rows], 0))

    def restore(self, rows: ArrayLike, cols: ArrayLike, x: ArrayLike) -> Vector:
        """y at the cells (rows, cols), given x there. The three broadcast against each other.

        An index past the end stands for a row or column that was never seen.
        """
        i = _capped("rows", rows, len(self.row_offsets))
        j = _capped("cols", cols, len(self.col_offsets))
        # An unseen column's unit is known only if all columns share one.
        unit = float((self.col_scales == 1).all())
        centred = np.append(self.row_offsets, 0)[i] + np.asarray(x)
        return (
            np.append(self.col_offsets, self.mean)[j]
            + np.append(self.col_scales, unit)[j] * centred
        )

    def __repr__(self) -> str:
        return f"Centering({len(self.row_offsets):,} x {len(self.col_offsets):,})"


def column_means(data: Observations) -> Vector:
    """Each column's weighted mean; for an empty column, the mean of all the values."""
    means = np.zeros(data.shape[1])
    for _ in range(2):  # the second pass removes the rounding, so a constant column's is exact
        means += _column_average(data, data.values - means[data.cols])
    return np.where(data.col_totals > 0, means, _mean(data))


def column_spreads(data: Observations, about: Vector) -> Vector:
    """Each column's weighted root mean square distance from `about`; 0 for an empty column."""
    return np.sqrt(_column_average(data, np.square(data.values - about[data.cols])))


def without_outliers(data: Observations, loss: Loss) -> Observations:
    """The data to estimate means and spreads from. For a robust loss, far values are pulled in.

    Otherwise the outliers that the loss shrugs off would reach every cell through the centring.
    """
    if isinstance(loss, Squared | MarginLoss):
        return data
    middle = _column_medians(data, data.values)
    reach = _FAR * _column_medians(data, np.abs(data.values - middle))
    reach[reach == 0] = np.inf  # a column that is mostly one value has no yardstick
    return data.with_values(data.values.clip(middle - reach, middle + reach))


def _column_medians(data: Observations, values: Vector) -> Vector:
    """For each observation, the unweighted median of `values` over its column."""
    ordered, counts = values[np.lexsort((values, data.cols))], np.bincount(data.cols)
    first, count = (np.cumsum(counts) - counts)[data.cols], counts[data.cols]
    return (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) / 2


def _column_average(data: Observations, values: Vector) -> Vector:
    sums = np.bincount(data.cols, data.weights * values, data.shape[1])
    return sums / np.where(data.col_totals > 0, data.col_totals, 1)


def _mean(data: Observations) -> float:
    rough = np.average(data.values, weights=data.weights)
    return float(rough + np.average(data.values - rough, weights=data.weights))


def _capped(name: str, indices: ArrayLike, size: int) -> Indices:
    return np.minimum(index_vector(name, np.ravel(indices)), size).reshape(np.shape(indices))


def _offsets(data: Observations, w: Vector) -> tuple[Vector, Vector, float]:
    """a and b that minimise Σ w_t·(y_t − a_i − b_j)² + k_a·‖a‖² + k_b·‖b‖², and the ridge k_a.

    Each ridge is the variance of the noise over that of the offsets, which makes the offsets
    posterior means. MacKay's fixed point estimates the variances along with them: a sum of squares
    over its effective degrees of freedom, where a line of weight c uses up c/(c + k) of one.
    """
    (n, m), residual = data.shape, data.values.copy()
    size, count = float(w @ np.square(residual)), int(np.count_nonzero(w))
    if size == 0:
        return np.zeros(n), np.zeros(m), math.inf
    lines = data.cols, data.rows  # rows go last, so that a new row can be treated just like them
    totals = np.bincount(data.cols, w, m), np.bincount(data.rows, w, n)
    typical = float(w.sum() / count)
    offsets, ridges, freedom = [np.zeros(m), np.zeros(n)], [typical, typical], [0.0, 0.0]
    noise = size / count
    for _ in range(_MAX_SWEEPS):
        moved = 0.0
        for side, (line, total) in enumerate(zip(lines, totals, strict=True)):
            old = offsets[side]
            if freedom[side]:
                variance = max(float(old @ old) / freedom[side], EPS * noise / typical)
                ridges[side] = noise / variance
            sums = np.bincount(line, w * residual, len(total)) + total * old
            offsets[side] = sums / (total + ridges[side])
            residual -= (offsets[side] - old)[line]
            moved += float(total @ np.square(offsets[side] - old))
            freedom[side] = float((total / (total + ridges[side])).sum())
        noise = max(float(w @ np.square(residual)), EPS * size) / max(count - sum(freedom), 1)
        if moved <= _SETTLED**2 * noise * count:
            break
    return offsets[1], offsets[0], ridges[1]
