"""The operator of completion with features, which picks cells out of a @ X @ b.T."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import (
    UNDERFLOW,
    Indices,
    Matrix,
    Vector,
    longest_row,
)
from convexmc.linalg.rounding import (
    Interval,
)
from convexmc.program.corrections import MAX_EXACT_ENTRIES
from convexmc.program.norm import BlockNorm
from convexmc.program.operators.base import Groups, Operator
from convexmc.program.operators.entries import Entries
from convexmc.program.weights import FixedWeights

_SPARE_ROUNDINGS = 16  # for the few operations that join the sums of a product, with room to spare


@dataclass(frozen=True, eq=False)
class ThroughFeatures(Operator):
    """The operator that takes X to some `cells` of a @ X @ b.T, for features a and b."""

    cells: Entries
    a: Any
    b: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", (self.a.shape[1], self.b.shape[1]))

    def __len__(self) -> int:
        return len(self.cells)

    def predicted_factors(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of a @ X @ b.T."""
        return self.a @ left, self.b @ right

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.cells.apply(*self.predicted_factors(left, right))

    def adjoint(self, z: Vector) -> Any:
        inner, (n, m) = self.cells.adjoint(z).tocsr(), self.cells.shape
        if self.shape[0] * m <= n * self.shape[1]:  # the order with the smaller partial product
            return self.a.T @ inner @ self.b
        return self.a.T @ (inner @ self.b)

    def adjoint_factors(self, z: Vector) -> list[Any]:
        return [self._transposes[0], self.cells.adjoint(z), self.b]

    @property
    def adjoint_fill(self) -> int:
        return math.prod(self.shape)

    def matrix(self) -> sp.csr_array:
        """Row t is the Kronecker product of the features of its row and of its column."""
        a, b = map(sp.csr_array, self.outer_products())
        a = a.tocoo()
        b = b[a.row].tocoo()  # row k is what the k-th number in `a` multiplies
        cells = a.col[b.row] * np.int64(self.shape[1]) + b.col
        products = a.data[b.row] * b.data, (a.row[b.row], cells)
        return sp.csr_array(products, (len(self), math.prod(self.shape)))

    def with_coefficients(self, change: Callable[[Any], Any]) -> ThroughFeatures:
        """Features that are the same on both sides stay so, which saves memory."""
        a = change(self.a)
        return ThroughFeatures(self.cells, a, a if self.b is self.a else change(self.b))

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        """If two factors are p ± s and q ± t, their product is off by (|p| + s)·t + s·|q|."""
        (p, s), (q, t) = accurate_product(self.a, left), accurate_product(self.b, right)
        inherited = self.cells.apply(np.abs(p) + s, t) + self.cells.apply(s, np.abs(q))
        x, error = self.cells.enclosure(p, q)
        return Enclosure(x, error + 2 * inherited + UNDERFLOW)  # the 2 covers its own rounding

    @cached_property
    def roundings(self) -> int:
        """A sum of k products is off by k roundings, so this adds the longest sums' lengths."""
        in_features = sum(longest_row(side) + longest_row(side.T) for side in (self.a, self.b))
        in_cells = np.bincount(self.cells.rows).max() + np.bincount(self.cells.cols).max()
        return in_features + int(in_cells) + _SPARE_ROUNDINGS

    @property
    def coefficient_count(self) -> int:
        return len(self) * longest_row(self.a) * longest_row(self.b)

    @property
    def groups(self) -> Groups:
        return self.cells.groups

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self._through_transposes(
            *self.cells.products(z, *self.predicted_factors(left, right))
        )

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        squared: Any = self.squared
        return squared._through_transposes(
            *self.cells.hessian_diagonal(h, *self.predicted_factors(left, right))
        )

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        return self.cells.cross_curvatures(h, *self.predicted_factors(left, right))

    def outer_products(self) -> tuple[Any, Any]:
        """The features of each entry's row and of its column, with A(X)_t = a[t] @ X @ b[t]."""
        return self.a[self.cells.rows], self.b[self.cells.cols]

    def with_cells(self, change: Callable[[Any], Any]) -> ThroughFeatures:
        return self.at(change(self.cells))

    def feature_matrices(self) -> list[tuple[Any, Indices]]:
        return [(self.a, self.cells.rows), (self.b, self.cells.cols)]

    def joined(self, other: Operator) -> Operator:
        if isinstance(other, ThroughFeatures) and other.a is self.a and other.b is self.b:
            cells: Any = self.cells.joined(other.cells)
            return self.at(cells)
        return super().joined(other)

    def at(self, cells: Entries) -> ThroughFeatures:
        """The operator with the same features and other cells."""
        return replace(self, cells=cells)

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """The size of the change in the cells by the trace norm, over the largest gain."""
        trace_norm = BlockNorm(*(FixedWeights(np.ones(size)) for size in self.cells.shape))
        lower, upper = self.cells.move_size(distances, trace_norm)
        gain = math.sqrt(self._squared_gains(*norm.split(norm.centre)).max()) or 1.0
        return Interval(lower / gain, upper / gain)

    def gram(self, rows: Indices) -> Any:
        """It is the entrywise product of the two sides' Gram matrices."""
        if len(rows) > MAX_EXACT_ENTRIES:
            return None
        a, b = self.a[self.cells.rows[rows]], self.b[self.cells.cols[rows]]
        return (a @ a.T) * (b @ b.T)

    @property
    def gram_roundings(self) -> int:
        return self._roundings_in_apply

    @property
    def _roundings_in_apply(self) -> int:
        return longest_row(self.a) + longest_row(self.b) + _SPARE_ROUNDINGS // 2

    @cached_property
    def _transposes(self) -> tuple[Any, Any]:
        return self.a.T, self.b.T

    def _through_transposes(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The adjoint of `predicted_factors`."""
        return self._transposes[0] @ left, self._transposes[1] @ right
