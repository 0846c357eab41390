"""The observed cells of a matrix."""

from __future__ import annotations

from collections.abc import Hashable, Sequence, Sized
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.interface.checks import (
    finite_array,
    finite_numbers,
    index_vector,
    is_complex,
    real_array,
    require,
    require_same_length,
)
from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import Indices, Shape, Vector
from convexmc.program.operators import Entries

# The most rows, or columns. A solution holds a dense factor row for each, observed or not.
MAX_SIDE = 20_000_000
# The most by which the rows, or columns, may outnumber the observations. The excess must be empty,
# so its factor rows would spend memory on nothing.
_MAX_UNUSED = 2_000_000

#: What a message advises when it is given the wrong kind of data.
ROUTES = (
    "use Observations.from_dense for an array, Observations.from_sparse for a sparse matrix, or "
    "convexmc.read for a file name or a DataFrame"
)


class Observations:
    """Observation t says that cell (rows[t], cols[t]) is about values[t], with weight weights[t].

    A repeated cell counts each time, as sampling with replacement needs, and a zero is an
    observation like any other. Values of a complex type make X complex. An observation of weight 0
    counts for nothing. `shape` defaults to the smallest that holds every index. `row_labels` and
    `col_labels` optionally name the rows and columns. The arrays are copied and cannot be changed
    afterwards. `copy=False` saves that memory by handing them over: whoever passes it must never
    write to them again.
    """

    #: The number that messages give to the first row or column, where there are no labels.
    first_number = 0

    def __init__(
        self,
        rows: ArrayLike,
        cols: ArrayLike,
        values: ArrayLike,
        shape: Shape | None = None,
        weights: ArrayLike | None = None,
        *,
        row_labels: Sequence[Hashable] | None = None,
        col_labels: Sequence[Hashable] | None = None,
        copy: bool = True,
    ) -> None:
        n, m = (None, None) if shape is None else checked_shape(shape)
        self.rows: Indices = index_vector("rows", rows, n, copy)
        self.cols: Indices = index_vector("cols", cols, m, copy)
        self.values, self.weights = weighted_values(
            values, weights, copy, rows=self.rows, cols=self.cols
        )
        self.shape: Shape = n or int(self.rows.max()) + 1, m or int(self.cols.max()) + 1
        _check_size(self.shape, len(self))
        self.row_labels = _checked_labels("row_labels", row_labels, self.shape[0])
        self.col_labels = _checked_labels("col_labels", col_labels, self.shape[1])

    @classmethod
    def from_dense(cls, table: ArrayLike) -> Observations:
        """The cells of a 2-dimensional table that are neither NaN nor masked."""
        if sp.issparse(table):
            raise ValueError("table is a sparse matrix; use Observations.from_sparse")
        dense: Any
        if is_complex(table):
            given: Any = np.ma.asarray(table, dtype=complex)
            dense = real_array("table", given.real, 2).astype(complex)
            dense.imag = real_array("table", given.imag, 2)
        else:
            dense = real_array("table", table, 2)
        require("table", dense, ~np.isinf(dense), "must be finite, or NaN for a missing cell")
        rows, cols = np.nonzero(~np.isnan(dense))
        return cls(rows, cols, dense[rows, cols], (dense.shape[0], dense.shape[1]))

    @classmethod
    def from_sparse(cls, matrix: Any) -> Observations:
        """The stored entries of a SciPy sparse matrix, stored zeros and duplicates included."""
        if not sp.issparse(matrix) or matrix.ndim != 2:
            raise ValueError("matrix must be a 2-dimensional SciPy sparse matrix; see from_dense")
        if matrix.format in ("dia", "bsr"):  # these pad their diagonals or blocks with zeros
            raise ValueError(
                f"the {matrix.format.upper()} format cannot tell a stored zero from a hole; "
                "build the matrix as COO or CSR"
            )
        stored = matrix.tocoo()
        return cls(stored.row, stored.col, stored.data, stored.shape)

    def with_values(self, values: ArrayLike) -> Observations:
        """The same cells, weights and labels with other values."""
        return self._like(self.rows, self.cols, values, self.weights)

    def subset(self, which: Any) -> Observations:
        """The observations chosen by a mask, slice or index array, in a matrix of this shape."""
        return self._like(
            self.rows[which], self.cols[which], self.values[which], self.weights[which]
        )

    @cached_property
    def cells(self) -> Entries:
        """The operator that takes a matrix to its entries at the observations."""
        return Entries(self.rows, self.cols, self.shape)

    @property
    def is_complex(self) -> bool:
        """Whether the values are of a complex type."""
        return is_complex(self.values)

    @cached_property
    def row_totals(self) -> Vector:
        """The total weight of the observations in each row: with unit weights, their number."""
        return np.asarray(np.bincount(self.rows, self.weights, self.shape[0]), dtype=float)

    @cached_property
    def col_totals(self) -> Vector:
        """The total weight of the observations in each column."""
        return np.asarray(np.bincount(self.cols, self.weights, self.shape[1]), dtype=float)

    @property
    def empty_rows(self) -> Indices:
        """The rows with no observation."""
        return np.flatnonzero(self.row_totals == 0)

    @property
    def empty_cols(self) -> Indices:
        """The columns with no observation."""
        return np.flatnonzero(self.col_totals == 0)

    def cell_name(self, t: int) -> str:
        """The cell of observation t, as a message should name it."""
        i, j = self.rows[t], self.cols[t]
        return f"({self.name(self.row_labels, i)}, {self.name(self.col_labels, j)})"

    def name(self, labels: Sequence[Hashable] | None, k: int) -> str:
        """Row or column k, as a message should name it. `labels` are those of its side."""
        return str(labels[k] if labels else k + self.first_number)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Observations({len(self):,} in {self.shape[0]:,} x {self.shape[1]:,})"

    def _like(self, i: Indices, j: Indices, values: ArrayLike, weights: Vector) -> Observations:
        """Other observations of the same matrix, which keep its shape, labels and numbering."""
        labels: dict[str, Any] = {"row_labels": self.row_labels, "col_labels": self.col_labels}
        like = Observations(i, j, values, self.shape, weights, **labels)
        like.first_number = self.first_number
        return like


def require_observations(data: object, *, allow_complex: bool = False) -> None:
    """Refuse anything but `Observations`, and say how to make them."""
    if not isinstance(data, Observations):
        raise ValueError(f"data must be Observations, got {type(data).__name__}; {ROUTES}")
    if data.is_complex and not allow_complex:
        raise ValueError(
            "the values are complex, and must be real here; Penalized, NormBall and MinNorm take "
            "complex values"
        )


def weighted_values(
    values: ArrayLike, weights: ArrayLike | None, copy: bool, **beside: Sized
) -> tuple[Vector, Vector]:
    """The values and their weights, checked. The arrays `beside` them must be as long."""
    y = finite_numbers("values", values, 1, copy)
    given = {} if weights is None else {"weights": finite_array("weights", weights, 1, copy)}
    require_same_length(**beside, values=y, **given)
    w = given.get("weights", np.broadcast_to(1.0, y.shape))
    require("weights", w, w >= 0, "must not be negative")
    if not w.any():
        raise ValueError("there are no observations: give at least one, of positive weight")
    return y, w


def checked_shape(shape: Shape) -> Shape:
    """A user's shape, as two positive integers."""
    if np.shape(shape) != (2,) or not all(isinstance(n, Integral) and n > 0 for n in shape):
        raise ValueError(f"shape must be two positive integers, got {shape}")
    return int(shape[0]), int(shape[1])


def _check_size(shape: Shape, count: int) -> None:
    if max(shape) > min(MAX_SIDE, count + _MAX_UNUSED):
        raise TooLargeError(
            f"a {shape[0]:,} x {shape[1]:,} matrix with {count:,} observations is past the limit "
            f"of {MAX_SIDE:,} rows or columns, and {_MAX_UNUSED:,} more than there are "
            "observations; if the indices are ids, number the ones in use from 0, as "
            "numpy.unique(ids, return_inverse=True) does"
        )


def _checked_labels(
    name: str, labels: Sequence[Hashable] | None, size: int
) -> tuple[Hashable, ...] | None:
    if labels is not None and len(labels) != size:
        raise ValueError(f"{name} must have length {size}, but has length {len(labels)}")
    return None if labels is None else tuple(labels)
