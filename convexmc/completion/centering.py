"""Offsets and column scales: taken out before a solve, and put back after it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import index_vector
from convexmc.linalg.arrays import EPS, Indices, Shape, Vector
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.losses.base import Loss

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
        (n, m), y, cols = data.shape, data.values, data.cols
        mean = 0.0 if center == "none" else _mean(data)
        means, scales = np.full(m, mean), np.ones(m)
        if scale and center != "none":
            rough = column_means(data, y)  # refined by a second pass, as in `_mean`
            means = rough + column_means(data, y - rough[cols])
            means[data.empty_cols] = mean
        if scale:
            scales = np.sqrt(column_means(data, np.square(y - means[cols])))
        plain = cls(mean, np.zeros(n), means, scales)
        if center != "offsets":
            return plain
        # A constant column has scale 0 and says nothing about its rows.
        weights = data.weights * (scales > 0)[cols]
        a, b, ridge = _offsets(plain.apply(data), weights)
        return cls(mean, a, means + scales * b, scales, ridge)

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns."""
        return len(self.row_offsets), len(self.col_offsets)

    def apply(self, data: Observations) -> Observations:
        """The same observations with x in place of y."""
        require_observations(data)
        if data.shape != self.shape:
            raise ValueError(f"the centring is for shape {self.shape}, but data has {data.shape}")
        return data.with_values(self.remove(data.rows, data.cols, data.values))

    def remove(self, rows: ArrayLike, cols: ArrayLike, y: ArrayLike) -> Vector:
        """x at the cells (rows, cols), given y there: the inverse of `restore`, or 0 at scale 0."""
        row_offset, col_offset, scale = self._terms(rows, cols)
        scaled = (np.asarray(y) - col_offset) / np.where(scale > 0, scale, 1)
        return np.where(scale > 0, scaled - row_offset, 0)

    def restore(self, rows: ArrayLike, cols: ArrayLike, x: ArrayLike) -> Vector:
        """y at the cells (rows, cols), given x there. The three broadcast against each other.

        An index past the end stands for a row or column that was never seen.
        """
        row_offset, col_offset, scale = self._terms(rows, cols)
        return col_offset + scale * (row_offset + np.asarray(x))

    def _terms(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Vector, Vector, Vector]:
        i, j = positions(rows, cols, self.shape)
        # An unseen column's unit is known only if all columns share one.
        scales = np.append(self.col_scales, float((self.col_scales == 1).all()))
        return (
            np.append(self.row_offsets, 0)[i],
            np.append(self.col_offsets, self.mean)[j],
            scales[j],
        )

    def __repr__(self) -> str:
        return f"Centering({len(self.row_offsets):,} x {len(self.col_offsets):,})"


def positions(rows: ArrayLike, cols: ArrayLike, shape: Shape) -> list[Indices]:
    """The indices, checked. Any new row is row n and any new column is column m."""
    return [
        np.minimum(index_vector(name, np.ravel(given)), size).reshape(np.shape(given))
        for name, given, size in zip(("rows", "cols"), (rows, cols), shape, strict=True)
    ]


def without_outliers(data: Observations, loss: Loss) -> Observations:
    """The data to estimate means and spreads from. For a robust loss, far values are pulled in.

    Otherwise the outliers that the loss shrugs off would reach every cell through the centring.
    """
    if loss.quadratic or loss.takes_labels:
        return data
    from scipy import ndimage  # slow to import

    cols, every = data.cols, np.arange(data.shape[1])
    middle = ndimage.median(data.values, cols, every)[cols]
    reach = _FAR * ndimage.median(np.abs(data.values - middle), cols, every)[cols]
    reach[reach == 0] = np.inf  # a column that is mostly one value has no yardstick
    return data.with_values(data.values.clip(middle - reach, middle + reach))


def _mean(data: Observations) -> float:
    """The weighted mean. A second pass removes the rounding, so that of a constant is exact."""
    rough = np.average(data.values, weights=data.weights)
    return float(rough + np.average(data.values - rough, weights=data.weights))


def column_means(data: Observations, values: Vector) -> Vector:
    """Each column's weighted mean of `values`, one for each observation. An empty one has 0."""
    sums = np.bincount(data.cols, data.weights * values, data.shape[1])
    return sums / np.where(data.col_totals > 0, data.col_totals, 1)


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
