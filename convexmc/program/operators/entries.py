"""The operator of matrix completion, which picks cells out of X."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import (
    EPS,
    UNDERFLOW,
    Indices,
    Mask,
    Matrix,
    Shape,
    Vector,
    blocks,
)
from convexmc.linalg.rounding import (
    SUM_ERROR,
    Interval,
    product_error,
)
from convexmc.program.corrections import Correction, Corrector, Reach
from convexmc.program.norm import BlockNorm
from convexmc.program.operators.base import Groups, Operator

_GATHERED = 2**15  # numbers in a batch of factor rows, which bounds the memory that they take


@dataclass(frozen=True, eq=False)
class Entries(Operator):
    """The operator with A(X)_t = X[rows[t], cols[t]]. A cell may repeat."""

    rows: Indices
    cols: Indices
    shape: Shape

    coefficient_error, adjoint_gain, has_long_sums = 0.0, 1.0, False

    def __len__(self) -> int:
        return len(self.rows)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        """X is formed only if it is no larger than the indices."""
        if not left.size:
            return np.zeros(len(self), dtype=np.result_type(left, right))
        if len(left) * len(right) <= 2 * len(self):
            return (left @ right.T).take(self.flat)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        x = np.empty(len(self), dtype=np.result_type(left, right))
        # `vecdot` conjugates its first argument. That is undone, for a user's complex factors.
        for i, j, out in blocks(self.rows, self.cols, x, size=_GATHERED // left.shape[1] + 1):
            np.vecdot(left.take(i, 0).conj(), right.take(j, 0), out=out)
        return x

    def of_matrix(self, matrix: Matrix) -> Vector:
        return matrix[self.rows, self.cols]

    def adjoint(self, z: Vector) -> Any:
        """The terms of a repeated cell are not yet summed, so nothing is rounded."""
        return sp.coo_array((z, (self.rows, self.cols)), shape=self.shape)

    def matrix(self) -> sp.csr_array:
        one_in_each_row = np.ones(len(self)), self.flat, np.arange(len(self) + 1)
        return sp.csr_array(one_in_each_row, (len(self), math.prod(self.shape)))

    def with_coefficients(self, change: Callable[[Any], Any]) -> Self:
        return self

    @property
    def roundings(self) -> int:
        return 0

    @property
    def coefficient_count(self) -> int:
        return len(self)

    @cached_property
    def groups(self) -> Groups:
        """The observations of each cell. The cells are in order of their row and column."""
        flat = self.flat
        if (flat[1:] > flat[:-1]).all():
            return Groups.singletons(len(self))
        return Groups(*np.unique(flat, return_index=True, return_inverse=True)[1:])

    def error_bound(self, left: Matrix, right: Matrix) -> Vector:
        """`product_error` balances the factors, so only an entry that itself underflows is missed.

        That is covered by the UNDERFLOW in a correction's norm, and is far below any value's
        rounding.
        """
        row_errors, col_errors = product_error(left, right)
        error = row_errors.take(self.rows)
        error *= col_errors.take(self.cols)
        return error

    def with_cells(self, change: Callable[[Any], Any]) -> Operator:
        return change(self)

    def adjoint_sizes(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Here the entries of Z are at hand, so their sizes are summed, in one column.

        Every column of signs has its zeros in the same places, so the first shows what is chosen.
        """
        return self.products(np.abs(z), np.abs(left[:, :1]), np.abs(right[:, :1]))

    def joined(self, other: Operator) -> Operator:
        if not isinstance(other, Entries):
            return super().joined(other)
        return Entries(
            np.append(self.rows, other.rows), np.append(self.cols, other.cols), self.shape
        )

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """`BlockNorm.of_cells` of the sparse matrix that has the distances in these cells.

        A cell that repeats takes the distance of its first entry.
        """
        distinct = self.groups.first
        size = norm.of_cells(self.rows[distinct], self.cols[distinct], distances[distinct])
        longest_sum = min(max(self.shape), len(distinct))
        return Interval(size, size).widened(SUM_ERROR + longest_sum * EPS)

    def corrector(self, choices: Sequence[Mask], norm: BlockNorm, reach: Reach) -> Corrector:
        """Every entry can move. The correction is the sparse matrix of the changes."""
        if reach < Reach.CELLS:
            return Corrector.none(len(self))
        return Corrector(
            np.ones(len(self), bool),
            lambda distances: Correction(self.move_size(distances, norm).upper + UNDERFLOW),
        )

    @property
    def correctable_cells(self) -> Indices:
        return self.flat

    def shares(self, p: Vector, q: Vector) -> Vector:
        """√(p_i·q_j). A change in z_t adds to the dual norm in inverse proportion to it."""
        return np.sqrt(p).take(self.rows) * np.sqrt(q).take(self.cols)

    def totals(self, values: Vector) -> sp.csr_array:
        """The matrix with the total of the values in each cell."""
        return self.adjoint(values).tocsr()

    def at(self, cells: Entries) -> Entries:
        """The same kind of operator for other cells. `ThroughFeatures` has this method too."""
        return cells

    def predicted_factors(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of the matrix whose cells are picked. Without features, that is X itself."""
        return left, right

    @property
    def flat(self) -> Indices:
        """The position of each entry's cell in X.ravel()."""
        flat = self.rows * np.int64(self.shape[1])
        flat += self.cols
        return flat

    @property
    def edges(self) -> Indices:
        """Each entry's row and column, as two nodes of a graph. The rows are numbered first."""
        return np.array([self.rows, self.shape[0] + self.cols])

    def graph(self) -> sp.csr_array:
        """The adjacency matrix of that graph."""
        edges, size = self.edges, sum(self.shape)
        both_ways = edges.ravel(), edges[::-1].ravel()
        return sp.csr_array((np.ones(edges.size), both_ways), (size, size))


def renumbered(index: Indices) -> tuple[Indices, Indices]:
    """The rows or columns that occur, most frequent first, and `index` in that numbering."""
    counts = np.bincount(index)
    used = np.flatnonzero(counts)
    used = used[np.argsort(-counts[used], kind="stable")]
    position = np.empty_like(counts)
    position[used] = np.arange(len(used))
    return used, position[index]
