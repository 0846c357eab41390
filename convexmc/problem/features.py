"""X seen through features of the rows and of the columns: the prediction is A X Bᵀ."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix, Shape, Vector, longest_row
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.linalg.operand import checked_matrix
from convexmc.problem.labels import Labels, axis_labels, picked
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells

#: The most cells for which features are proven to reach any values, as an exact fit needs.
MAX_EXACT_CELLS = 4000

_SMALLEST, _LARGEST = 1e-30, 1e30  # the largest feature, times that of the other side, squared


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """The matrices A and B, dense or sparse, with one row for each row and column of the data.

    Cell (i, j) is predicted by (A X Bᵀ)[i, j], and the norm is that of X. None is the identity.
    The rows of a DataFrame are matched to the data's by label, if both have labels.
    """

    rows: Any = None
    cols: Any = None
    _labels: dict[str, Labels] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for name in "rows", "cols":
            if (given := getattr(self, name)) is not None:
                self._labels[name] = axis_labels(given, 0, None)
                matrix = checked_matrix(given, f"features.{name}")
                if not _SMALLEST <= (largest := abs(matrix).max()) <= _LARGEST:
                    raise ValueError(
                        f"the largest of features.{name} has size {largest:g}, outside "
                        f"{_SMALLEST:g} to {_LARGEST:g}; change the features' unit"
                    )
                object.__setattr__(self, name, matrix)

    def aligned(self, data: Observations) -> Features:
        """The features in the order of the data's labels."""
        labels = {"rows": data.row_labels, "cols": data.col_labels}
        if not any(own and labels[name] for name, own in self._labels.items()):
            return self
        sides = zip(labels, self.sides, strict=True)
        return Features(
            *(picked(own, self._labels.get(k), labels[k], f"features.{k}") for k, own in sides)
        )

    def through(self, cells: Cells) -> FeatureCells:
        """The operator that takes X to its predictions in these cells."""
        sides = []
        for name, side, size in zip(("row", "column"), self.sides, cells.shape, strict=True):
            if side is not None and side.shape[0] != size:
                raise ValueError(
                    f"the {name} features must have one row for each of the data's {size:,} "
                    f"{name}s, but have shape {side.shape}"
                )
            sides.append(sp.eye_array(size, format="csr") if side is None else side)
        return FeatureCells(cells, *sides)

    @property
    def sides(self) -> tuple[Any, Any]:
        """(rows, cols)."""
        return self.rows, self.cols

    def __repr__(self) -> str:
        rows, cols = (None if side is None else side.shape for side in self.sides)
        return f"Features(rows={rows}, cols={cols})"


@dataclass(frozen=True, eq=False)
class FeatureCells:
    """The operator that takes X to (A X Bᵀ)[rows[t], cols[t]]. It acts as `Cells` does."""

    cells: Cells
    a: Any
    b: Any

    @property
    def shape(self) -> Shape:
        """The shape of X."""
        return self.a.shape[1], self.b.shape[1]

    def lifted(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of A X Bᵀ."""
        return self.a @ left, self.b @ right

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        """The entries, for X = left @ right.T."""
        return self.cells.apply(*self.lifted(left, right))

    def rounding(self, left: Matrix, right: Matrix) -> Vector:
        """A bound on the error of `apply`: that of three products in a row."""
        sizes = self.cells.apply(abs(self.a) @ np.abs(left), abs(self.b) @ np.abs(right))
        return (longest_row(self.a) + longest_row(self.b) + left.shape[1] + 8) * EPS * sizes

    def adjoint(self, z: Vector) -> Any:
        """AᵀZB."""
        matrix, (n, m) = self.cells.adjoint(z).tocsr(), self.cells.shape
        if self.shape[0] * m <= n * self.shape[1]:
            return self.a.T @ matrix @ self.b
        return self.a.T @ (matrix @ self.b)

    def loads(self, h: Vector) -> tuple[Vector, Vector]:
        """The row and column totals of the diagonal of A*·diag(h)·A, in the shape of X."""
        a, b, matrix = self.a * self.a, self.b * self.b, self.cells.diagonal(h)
        return a.T @ (matrix @ b.sum(axis=1)), b.T @ (matrix.T @ a.sum(axis=1))

    def absolute_sums(self, sizes: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        """M·b and Mᵀ·a, for the M = |A|ᵀ·Z·|B| whose Z holds `sizes`."""
        rows, cols = self.cells.absolute_sums(sizes, abs(self.a) @ a, abs(self.b) @ b)
        return rows @ abs(self.a), cols @ abs(self.b)

    def gain(self, p: Vector, q: Vector) -> float:
        """The largest prediction of an X whose trace norm, with these weights, is 1."""
        squares = (
            ((a * a) @ (1 / np.where(w > 0, w, np.inf))).max()
            for a, w in ((self.a, p), (self.b, q))
        )
        return math.prod(map(math.sqrt, squares)) or 1.0

    def least_singular_value(self, distinct: Indices) -> float:
        """A lower bound on that of the map from X to these observations, or 0 if there is none.

        Its square is the least eigenvalue of the Gram matrix K, in which each entry is off by at
        most `terms`·ε·√(K_ss·K_tt).
        """
        if not 0 < len(distinct) <= min(MAX_EXACT_CELLS, math.prod(self.shape)):
            return 0.0
        a, b = self.a[self.cells.rows[distinct]], self.b[self.cells.cols[distinct]]
        gram = (a @ a.T) * (b @ b.T)
        gram = gram.toarray() if sp.issparse(gram) else gram
        terms = longest_row(a) + longest_row(b) + 8
        return math.sqrt(max(least_eigenvalue(gram) - terms * EPS * gram.trace(), 0.0))
