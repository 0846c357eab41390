"""Exact linear relations among a table's columns, such as a total, and the holes that they fix.

The matrix of least norm need not obey them, so they are found apart from the fit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector

MAX_COLUMNS = 300  # each is regressed on the others

_EXACT = 1e-6  # a smaller share of a column's spread is rounding, even in single precision
_MOST_TERMS, _SEARCHED_ROWS = 60, 1000
_RIDGE = 1e-3  # keeps the correlations invertible
# How many relations as well supported as one that is kept chance may give: by the table's ties,
# and by those within its own column, which show a short scale, where like columns often agree.
_COINCIDENCES, _ON_SHORT_SCALE = 0.5, 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Relations:
    """Each row y of the table has terms @ (y/units) = constants."""

    terms: Matrix
    constants: Vector
    units: Vector

    @classmethod
    def among(cls, table: Matrix) -> Relations:
        """The relations that every row of `table` obeys, as far as its holes let it show."""
        m, known = table.shape[1], ~np.isnan(table)
        counts = np.maximum(known.sum(axis=0), 1)
        centred = np.where(known, table - np.nansum(table, axis=0) / counts, 0)
        units = np.sqrt(np.square(centred).sum(axis=0) / counts)
        pool = np.fmax.reduce(table) > np.fmin.reduce(table)
        units[~pool] = 1
        centred /= units
        precision = np.linalg.inv(centred.T @ centred / len(table) + _RIDGE * np.eye(m))
        closeness = np.abs(precision) / np.sqrt(precision.diagonal())

        scaled = np.column_stack([table / units, np.ones(len(table))])
        sample, found = scaled[:: len(table) // _SEARCHED_ROWS + 1], []
        for j in np.flatnonzero(pool).tolist():
            pool[j] = False
            others = np.flatnonzero(pool)[np.argsort(-closeness[j, pool])][:_MOST_TERMS]
            # The constant comes second, since two rows can show that columns are proportional.
            relation = _regression(sample, j, np.insert(others, min(len(others), 1), m))
            if relation is not None and _is_confirmed(table, scaled, j, relation):
                found.append(relation)  # j stays out of the pool, so relations are independent
            else:
                pool[j] = True
        stacked = np.reshape(found, (-1, m + 1))
        return cls(stacked[:, :m], -stacked[:, m], units)

    def deduce(self, table: Matrix) -> Matrix:
        """The values of the holes that the relations fix, and NaN in every other cell.

        A row that breaks a relation gets none.
        """
        deduced, used = np.full(table.shape, np.nan), np.flatnonzero(self.terms.any(axis=0))
        if not used.size:
            return deduced
        terms, y = self.terms[:, used], table[:, used] / self.units[used]
        patterns, which, sizes = np.unique(np.isnan(y), False, True, True, axis=0)
        groups = np.split(np.argsort(which.ravel()), sizes.cumsum()[:-1])
        for holes, rows in zip(patterns, groups, strict=True):
            if holes.any():
                wanted = self.constants - np.nan_to_num(y[rows]) @ terms.T
                inverse = np.linalg.pinv(terms[:, holes], rcond=_EXACT)
                x, fixed = (
                    wanted @ inverse.T,
                    (inverse @ terms[:, holes]).diagonal() > 1 - _EXACT**2,
                )
                obeys = np.abs(x @ terms[:, holes].T - wanted).max(axis=1) <= math.sqrt(_EXACT)
                cols = used[holes][fixed]
                deduced[np.ix_(rows[obeys], cols)] = x[obeys][:, fixed] * self.units[cols]
        whole = deduced.round()  # a total of whole numbers should not end in 0.999999
        return np.where(np.abs(deduced - whole) < _EXACT**2 * self.units, whole, deduced)


def _regression(table: Matrix, j: int, others: Indices) -> Vector | None:
    """The relation that gives column j exactly from the fewest of `others`, taken in order."""
    whole = ~np.logical_or.accumulate(np.isnan(table[:, [j, *others]]), axis=1)[:, 1:]
    most = np.count_nonzero(whole.sum(axis=0) > np.arange(1, len(others) + 1))
    if not most:
        return None
    # The triangle's last column holds the residual of the regression on each leading set.
    triangle: Any = np.linalg.qr(table[whole[:, most - 1]][:, [*others[:most], j]], mode="r")
    residuals = np.sqrt(np.square(triangle[::-1, -1]).cumsum())[::-1][1:]
    if not (exact := residuals <= _EXACT * math.sqrt(whole[:, most - 1].sum())).any():
        return None
    used, rows = others[: exact.argmax() + 1], table[whole[:, exact.argmax()]]
    used = used[np.abs(np.linalg.lstsq(rows[:, used], rows[:, j])[0]) > 10 * _EXACT]
    relation = np.zeros(table.shape[1])
    relation[j], relation[used] = -1, np.linalg.lstsq(rows[:, used], rows[:, j])[0]
    return relation


def _is_confirmed(table: Matrix, scaled: Matrix, j: int, relation: Vector) -> bool:
    """Whether all rows obey the relation, and too many of them for a coincidence.

    Each row beyond those that fix the coefficients agrees by chance about as often as two values
    are equal, which on a short scale is often.
    """
    used = np.flatnonzero(relation)
    residuals = scaled[:, used] @ relation[used]
    checked = ~np.isnan(residuals)
    spare = np.count_nonzero(checked) - (len(used) - 1)
    if spare < 1 or np.abs(residuals[checked]).max() > 10 * _EXACT:
        return False
    columns, m = used[used < table.shape[1]], table.shape[1]
    overall, own = (
        math.comb(m, len(columns)) * _share_of_ties(values) ** spare
        for values in (table[:_SEARCHED_ROWS], table[checked, j])
    )
    return bool(overall < _COINCIDENCES and own < _ON_SHORT_SCALE)


def _share_of_ties(values: Matrix) -> float:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))
