"""The predicted matrix, and bounds on every one of its cells.

There may be a hundred million such bounds, of which few are active. So they are lazy constraints: a
program does not list them among its terms, but can find those that an answer breaks, and make a
term of any few.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector, longest_row
from convexmc.linalg.rounding import SMALLEST_FACTOR, SUM_ERROR, Interval, product_error, raised
from convexmc.program.corrections import Reach
from convexmc.program.functions import Box, Ranges
from convexmc.program.operators import Entries, Operator, Projected, ThroughFeatures

_BLOCK = 2**17  # cells that are formed at a time


@dataclass(frozen=True, eq=False)
class Prediction:
    """The matrix P_ij = (a @ X @ b.T)_ij + (row_design @ θ)_i + (col_design @ θ)_j.

    The features a and b are those of `operator`, whose own cells do not matter. If that operator
    has a structure, X is first projected onto it.
    """

    operator: Entries | ThroughFeatures | Projected
    row_design: sp.csr_array
    col_design: sp.csr_array

    @property
    def shape(self) -> Shape:
        """The shape of P."""
        return self.row_design.shape[0], self.col_design.shape[0]

    def cells(self, flat: Indices) -> Entries:
        """The cells at these positions of P.ravel()."""
        return Entries(*np.divmod(flat, self.shape[1]), self.shape)

    def at(self, cells: Entries) -> tuple[Entries | ThroughFeatures | Projected, sp.csr_array]:
        """The A and the C with which these cells of P are A(X) + Cθ."""
        return self.operator.at(cells), self.row_design[cells.rows] + self.col_design[cells.cols]

    def factors(self, left: Matrix, right: Matrix, theta: Vector) -> tuple[Matrix, Matrix]:
        """The factors of P, for X = left @ right.T."""
        left, right = self.operator.predicted_factors(left, right)
        return (
            np.column_stack([left, self.row_design @ theta, np.ones(len(left))]),
            np.column_stack([right, np.ones(len(right)), self.col_design @ theta]),
        )

    def error_bound(self, left: Matrix, right: Matrix, theta: Vector) -> tuple[Vector, Vector]:
        """Vectors u and v such that the product of `factors` is off by at most u_i·v_j."""
        operator: Any = self.operator.absolute
        absolute = Prediction(operator, abs(self.row_design), abs(self.col_design))
        sizes = (raised(own, SMALLEST_FACTOR) for own in (left, right, theta))
        u, v = product_error(*absolute.factors(*sizes))
        # u·v allows for at least three roundings, in the product, so each further rounding in
        # forming the factors adds at most a third of it.
        more = self.operator.roundings + longest_row(self.row_design) + longest_row(self.col_design)
        more += left.shape[1]  # a structure forms X itself
        return u * (1 + more / 3), v


class NoBounds:
    """The lazy constraints of a program that has none. Cells are positions in P.ravel()."""

    #: What a correction to X may change without breaking a bound that is not listed.
    reach = Reach.ANYTHING

    @property
    def shape(self) -> Shape | None:
        """The shape of the matrix that the bounds are on."""
        return None

    def __bool__(self) -> bool:
        return False

    def limited_cells(self) -> Indices:
        """The cells that have a bound."""
        return np.zeros(0, int)

    def cells_at_risk(self, left: Matrix, right: Matrix, theta: Vector, seen: Operator) -> Indices:
        """The cells that this answer may have out of bounds, or that a correction may change.

        `seen` is the program's operator, whose `correctable_cells` are the second kind.
        """
        return np.zeros(0, int)

    def overshoot(self, left: Matrix, right: Matrix, theta: Vector) -> Interval:
        """Bounds on the largest distance of a cell from its bounds."""
        return Interval(0.0, 0.0)

    def binding(self, flat: Indices, multipliers: Vector) -> sp.coo_array | None:
        """The multipliers of these cells, as a candidate holds them."""
        return None

    def unpacked(self, binding: sp.coo_array | None) -> tuple[Indices, Vector]:
        """The cells and the multipliers in a candidate's `binding`. This undoes that method."""
        return np.zeros(0, int), np.zeros(0)

    def terms(self, flat: Indices, ranges: Ranges | None) -> list[tuple[Box, Operator, Any]]:
        """The f, A and C of a term for these cells' bounds, or for `ranges`; none for no cells."""
        return []


@dataclass(frozen=True, eq=False)
class CellBounds(NoBounds):
    """The constraints low ≤ P ≤ high. The two matrices broadcast, and an infinite end is none."""

    prediction: Prediction
    low: Matrix
    high: Matrix

    reach = Reach.CELLS

    @property
    def shape(self) -> Shape:
        return self.prediction.shape

    def __bool__(self) -> bool:
        return True

    def limited_cells(self) -> Indices:
        limited = np.isfinite(self.low) | np.isfinite(self.high)
        return np.flatnonzero(np.broadcast_to(limited, self.prediction.shape))

    def cells_at_risk(self, left: Matrix, right: Matrix, theta: Vector, seen: Operator) -> Indices:
        below, above = self.overshoots(left, right, theta)
        return np.union1d(flat_cells((below + above).tocoo()), seen.correctable_cells)

    def overshoot(self, left: Matrix, right: Matrix, theta: Vector) -> Interval:
        both = (self.overshoots(left, right, theta, error_sign=sign) for sign in (-1, 1))
        least, most = (float((below + above).max()) for below, above in both)
        return Interval(least, most).widened(SUM_ERROR)

    def binding(self, flat: Indices, multipliers: Vector) -> sp.coo_array:
        active = multipliers != 0
        return self.prediction.cells(flat[active]).adjoint(multipliers[active])

    def unpacked(self, binding: sp.coo_array | None) -> tuple[Indices, Vector]:
        given = sp.coo_array(self.prediction.shape) if binding is None else binding
        return flat_cells(given), given.data

    def terms(self, flat: Indices, ranges: Ranges | None) -> list[tuple[Box, Operator, Any]]:
        cells = self.prediction.cells(flat)
        box = Box.between(*(ranges or self.ranges(cells)))
        return [(box, *self.prediction.at(cells))] if len(box) else []

    def ranges(self, cells: Entries) -> Ranges:
        """The bounds of these cells."""
        ends = (np.broadcast_to(end, cells.shape) for end in (self.low, self.high))
        return Ranges(*(end[cells.rows, cells.cols] for end in ends))

    def overshoots(
        self, left: Matrix, right: Matrix, theta: Vector, margin: float = 0.0, error_sign: int = 1
    ) -> tuple[sp.coo_array, sp.coo_array]:
        """How far P is below `low`, and how far above `high`, wherever that is positive.

        Each is raised by `margin`, and by `error_sign` times a bound on its error. So an
        `error_sign` of 1 gives upper bounds on the true distances, and one of −1 gives lower
        bounds.
        """
        u, v = self.prediction.error_bound(left, right, theta)
        left, right = self.prediction.factors(left, right, theta)
        low, high = (np.broadcast_to(end, self.prediction.shape) for end in (self.low, self.high))
        height = _BLOCK // len(right) + 1
        below, above = [], []
        for top in range(0, len(left), height):
            rows = slice(top, top + height)
            block = left[rows] @ right.T
            allowance = error_sign * u[rows, None] * v + margin
            below.append(sp.coo_array(np.maximum(low[rows] - block + allowance, 0)))
            above.append(sp.coo_array(np.maximum(block - high[rows] + allowance, 0)))
        return sp.vstack(below, "coo"), sp.vstack(above, "coo")


class ListedCellBounds(CellBounds):
    """Bounds that a proof lists in full, so that a correction may change every cell."""

    reach = Reach.ANYTHING

    def cells_at_risk(self, left: Matrix, right: Matrix, theta: Vector, seen: Operator) -> Indices:
        return self.limited_cells()


def flat_cells(matrix: sp.coo_array) -> Indices:
    """The positions of the stored entries in the flattened matrix."""
    return Entries(matrix.row, matrix.col, matrix.shape).flat
