"""General linear measurements: a matrix of coefficients times the cells of X."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import UNDERFLOW, Indices, Matrix, Shape, Vector, longest_row
from convexmc.program.corrections import MAX_EXACT_ENTRIES
from convexmc.program.operators.base import Operator
from convexmc.program.operators.entries import Entries


@dataclass(frozen=True, eq=False)
class DenseCells(Operator):
    """Every cell of X's top left `corner`, by rows. It is `Entries` for cells that fill a block."""

    corner: Shape
    shape: Shape

    coefficient_error = 0.0

    def __len__(self) -> int:
        return math.prod(self.corner)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return (left[: self.corner[0]] @ right[: self.corner[1]].T).ravel()

    def of_matrix(self, matrix: Matrix) -> Vector:
        return matrix[: self.corner[0], : self.corner[1]].ravel()

    def adjoint(self, z: Vector) -> Matrix:
        whole = np.zeros(self.shape, z.dtype)
        whole[: self.corner[0], : self.corner[1]] = z.reshape(self.corner)
        return whole

    def matrix(self) -> sp.csr_array:
        return Entries(*np.divmod(np.arange(len(self)), self.corner[1]), self.shape).matrix()

    def with_coefficients(self, change: Callable[[Any], Any]) -> Self:
        return self

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        cells = accurate_product(left[: self.corner[0]], right[: self.corner[1]].T)
        return Enclosure(*map(np.ravel, cells))

    @property
    def roundings(self) -> int:
        return 0

    @property
    def coefficient_count(self) -> int:
        return len(self)


@dataclass(frozen=True, eq=False)
class Combined(Operator):
    """The operator `coefficients` @ `cells`(X), for a dense or sparse matrix and distinct cells."""

    coefficients: Any
    cells: Operator

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", self.cells.shape)

    def __len__(self) -> int:
        return int(self.coefficients.shape[0])

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.coefficients @ self.cells.apply(left, right)

    def of_matrix(self, matrix: Matrix) -> Vector:
        return self.coefficients @ self.cells.of_matrix(matrix)

    def adjoint(self, z: Vector) -> Any:
        return self.cells.adjoint(self._transposed @ z)

    def matrix(self) -> sp.csr_array:
        stored, cell = sp.csr_array(self.coefficients), self.cells.matrix().indices
        width = math.prod(self.shape)
        return sp.csr_array((stored.data, cell[stored.indices], stored.indptr), (len(self), width))

    def with_coefficients(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, coefficients=change(self.coefficients))

    def with_cells(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, cells=self.cells.with_cells(change))

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        cells, errors = self.cells.enclosure(left, right)
        x, error = accurate_product(self.coefficients, cells)
        inherited = abs(self.coefficients) @ errors
        return Enclosure(x, error + 2 * inherited + UNDERFLOW)  # the 2 covers its own rounding

    def gram(self, rows: Indices) -> Any:
        if sp.issparse(self.coefficients):
            return super().gram(rows)
        chosen = self.coefficients[rows]
        return chosen @ chosen.T if len(rows) <= MAX_EXACT_ENTRIES else None

    @cached_property
    def roundings(self) -> int:
        return max(longest_row(self.coefficients), longest_row(self._transposed)) + 1

    @property
    def coefficient_count(self) -> int:
        return int(self.coefficients.size)  # of a sparse matrix, that is the numbers stored

    def work(self, rank: float) -> float:
        return self.coefficient_count + self.cells.work(rank)

    @cached_property
    def _transposed(self) -> Any:
        return self.coefficients.T
