"""From the misses in held-out cells to the errors, and the intervals, of the holes.

Held-out cells are not quite like holes: most holes are in the emptiest rows, and most held-out
cells in the fullest. So the size of a miss is modelled as a factor for its row, which depends on
how many values that row has, times a factor for its column. The errors are that model's means over
the holes. Under a structure no line is on its own, so all cells share one size.
"""

from __future__ import annotations

import numpy as np

from convexmc.completion.coding import Coding
from convexmc.completion.folds import places
from convexmc.completion.holdout import Holdout
from convexmc.completion.readout import Calibration
from convexmc.completion.scales import Mask
from convexmc.linalg.arrays import Indices, Vector

_CLASSES_PER_DOUBLING, _CLASSES = 3, 100
_PRIOR = 5  # a factor that rests on this many cells is shrunk halfway to 1, as a logarithm
_PASSES = 3  # enough to tell a noisy column from one that the sparse rows favour
_LEAST = 1e-12  # of a factor, which must stay positive
_FEWEST = 4  # values, from which a column's own unit can be guessed
_USUAL = 0.99  # a miss above this quantile, such as a typo's, does not widen its column further


def hole_errors(holdout: Holdout, predictions: Vector) -> tuple[float, Vector]:
    """The error over all holes in `holdout.metric`, and over each column's in its own unit.

    That of a column with no hole, or with an unknown unit, is NaN. Those columns and empty rows
    count for nothing.
    """
    data, power = holdout.data, holdout.power
    by_row, by_col, _ = _factors(holdout, holdout.misses(predictions))
    rows = np.array([by_row, np.ones(len(by_row))]) * (data.row_totals > 0)
    in_holes = rows.sum(axis=1, keepdims=True) - rows @ (data.cells.totals(data.weights) > 0)
    sums, holes = in_holes * (data.col_totals > 0) * (in_holes[1] > 0) * _has_unit(holdout)
    if not holes.any():
        return holdout.error(predictions), np.nan * holes
    means = by_col * sums / np.where(holes, holes, np.nan) * holdout.units**power
    errors = np.where(holdout.columns.category, means, means ** (1 / power))
    return float(by_col @ sums / holes.sum()) ** (1 / power), errors


def calibrated(holdout: Holdout, predictions: Vector, coding: Coding) -> Calibration:
    """The factors and scores of the held-out misses, which are of logarithms if `coding` is."""
    cols, units = holdout.cols, holdout.units_of(coding)
    misses = np.abs(coding.logged(predictions, cols) - coding.logged(holdout.values, cols))
    misses /= units[cols]
    by_row, by_col, expected = _factors(holdout, misses.clip(max=np.quantile(misses, _USUAL)))
    scores = np.sort((misses / expected)[~holdout.columns.category[cols]])
    by_col = np.where(_has_unit(holdout), by_col * units, np.inf)
    return Calibration(np.append(by_row, 1), np.append(by_col, 1), scores, _disagreement(holdout))


def _has_unit(holdout: Holdout) -> Mask:
    """The columns whose unit is known: it is the common one, or enough values show it."""
    data, columns = holdout.data, holdout.columns
    counts = np.bincount(data.cols[data.weights > 0], minlength=data.shape[1])
    return np.asarray((counts >= _FEWEST) | columns.category | (not columns.mixed))


def _disagreement(holdout: Holdout) -> float:
    """The most by which two observations differ though the structure ties their cells."""
    if not (structure := holdout.columns.structure):
        return 0.0
    data = holdout.data.subset(holdout.data.weights > 0)
    where = places(structure, data.rows, data.cols, data.shape[1])
    order = np.argsort(where)
    values, starts = data.values[order], np.unique(where[order], return_index=True)[1]
    return float(np.max(np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)))


def _factors(holdout: Holdout, sizes: Vector) -> tuple[Vector, Vector, Vector]:
    """The factors of the rows and of the columns that fit `sizes`, and their fit in those cells.

    Columns with about as many values share a first factor, which serves those that have few
    held-out cells of their own. A held-out cell's row counts with the values that it had in
    training.
    """
    data, (n, m) = holdout.data, holdout.data.shape
    sizes = sizes + _LEAST * (sizes.max() or _LEAST)
    if holdout.columns.structure:
        return np.ones(n), np.full(m, sizes.mean()), np.full(len(sizes), sizes.mean())
    col_classes, row_classes = _classes(data.cols, m), _classes(data.rows, n)
    held = holdout.gather(lambda k, i, _: _classes(holdout.training(k).rows, n)[i])
    groupings = col_classes[holdout.cols], holdout.cols, held
    # Each factor is fitted in turn to what the others leave. A cell's own fit is without it.
    fits, factors = np.ones((3, len(sizes))), np.ones((3, max(m, _CLASSES)))
    for k in [0, 1, 2] * _PASSES:
        others, groups = np.delete(fits, k, axis=0).prod(axis=0), groupings[k]
        level = sizes.sum() / others.sum()
        cells = np.array([sizes, level * others, np.ones(len(sizes))])
        sums = np.array([np.bincount(groups, x, factors.shape[1]) for x in cells])
        shrunk = _shrunk(*sums)
        level = sizes.sum() / (others @ shrunk[groups])  # shrinking logarithms loses some of it
        factors[k], fits[k] = level * shrunk, level * _shrunk(*sums[:, groups] - cells)
    present = np.unique(held)
    by_row = np.interp(row_classes, present, factors[2, present])
    return by_row, factors[0, col_classes] * factors[1, :m], fits.prod(axis=0)


def _shrunk(found: Vector, expected: Vector, count: Vector) -> Vector:
    """The ratio of two sums over `count` cells, drawn towards 1 if those are few.

    A few cells may be hit exactly by chance, so each can at most halve the ratio.
    """
    least = np.maximum(0.5**count, _LEAST)
    ratio = np.maximum(found / np.where(expected > 0, expected, 1), least)
    return ratio ** (count / (count + _PRIOR))


def _classes(lines: Indices, size: int) -> Indices:
    """For each row or column, a class of those that occur about as often among `lines`."""
    return (_CLASSES_PER_DOUBLING * np.log2(1 + np.bincount(lines, minlength=size))).astype(int)
