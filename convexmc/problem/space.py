"""The matrices that X ranges over, and how a program holds one of them.

A program knows only a real matrix Y. For a real X with no structure, Y is X. Otherwise:

- A complex X is held in a Y of twice the size: see `program.operators.complex_parts`.
- A semidefinite X is the program's semidefinite block itself: see `program.norm`.
- A symmetric, Hankel or Toeplitz X is constant on classes of cells: see
  `program.operators.structure`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.problem.norms import LocalMaxNorm, Norm, WeightedTraceNorm
from convexmc.program.functions import Box
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import (
    Classes,
    Combined,
    ComplexParts,
    DenseCells,
    Entries,
    Operator,
    Projected,
    ThroughFeatures,
)
from convexmc.program.operators.base import without_empty_columns
from convexmc.program.operators.complex_parts import as_complex, as_real
from convexmc.program.program import Term
from convexmc.program.weights import Repeated

STRUCTURES = "symmetric", "semidefinite", "hankel", "toeplitz"
#: The most cells of an X that is symmetric, Hankel or Toeplitz. Each takes about 300 bytes.
MAX_STRUCTURED_CELLS = 16_000_000


@dataclass(frozen=True)
class Space:
    """The matrices of this `shape` and `structure`, which are real unless `is_complex`."""

    shape: Shape
    structure: str | None = None
    is_complex: bool = False

    def __post_init__(self) -> None:
        (n, m), structure = self.shape, self.structure
        if not (structure is None or (isinstance(structure, str) and structure in STRUCTURES)):
            message = "{structure} must be one of {}, got {!r:.60}"
            raise OptionError(message, ", ".join(STRUCTURES), structure)
        if self.is_hermitian and n != m:
            message = "a {} matrix must be square, but X is {:,} x {:,}; leave out {structure}"
            raise OptionError(message, structure, n, m)
        if self.has_classes and math.prod(self.real_shape) > MAX_STRUCTURED_CELLS:
            raise TooLargeError(
                "a {} matrix is held whole, and {:,} x {:,} is past the limit of {:,} cells, or a "
                "quarter as many complex ones; leave out {structure}",
                *(structure, n, m, MAX_STRUCTURED_CELLS),
            )

    @property
    def copies(self) -> int:
        """How many real numbers make up one of X."""
        return 1 + self.is_complex

    @property
    def real_shape(self) -> Shape:
        """The shape of Y."""
        return self.copies * self.shape[0], self.copies * self.shape[1]

    @property
    def is_hermitian(self) -> bool:
        """Whether X is its own conjugate transpose."""
        return self.structure in ("symmetric", "semidefinite")

    @property
    def is_semidefinite(self) -> bool:
        """Whether X must be positive semidefinite."""
        return self.structure == "semidefinite"

    @property
    def has_classes(self) -> bool:
        """Whether the structure is that of being constant on classes of cells."""
        return self.structure is not None and not self.is_semidefinite

    # Numbers and factors, from the user's terms to the program's and back.

    def parts(self, values: Any) -> Vector:
        """The values as a program has them. Complex ones are real parts, then imaginary parts."""
        return as_real(values) if self.is_complex else values

    def numbers(self, parts: Matrix) -> Any:
        """The values, or the factor, that has these `parts`."""
        return as_complex(parts) if self.is_complex else parts

    def for_each_part(self, array: Any) -> Any:
        """An array with an entry for each value, repeated to have one for each of their `parts`."""
        return np.tile(array, 2) if self.is_complex else array

    def outward(self, left: Matrix, right: Matrix) -> tuple[Any, Any]:
        """The factors of X = left @ right.T, from those of Y."""
        return self.numbers(left), self.numbers(right).conj()

    def inward(self, left: Any, right: Any) -> tuple[Matrix, Matrix]:
        """The factors of Y, from those of X, or of the nearest semidefinite X if it must be so."""
        right = right.conj()
        if self.is_semidefinite and not np.array_equal(left, right):
            basis, triangle = np.linalg.qr(np.hstack([left, right]))
            in_left, in_right = np.split(triangle, 2, axis=1)
            core = in_left @ in_right.conj().T
            values, vectors = np.linalg.eigh((core + core.conj().T) / 2)
            left = right = basis @ vectors[:, values > 0] * np.sqrt(values[values > 0])
        return self.parts(left), self.parts(right)

    def projected(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of Y, once it is projected onto any classes."""
        if not self.has_classes:
            return left, right
        means = self.classes.sums(left @ right.T) / self.classes.sizes
        return means[self.classes.number], np.eye(len(right))

    def matrix_in(self, y: Any) -> Any:
        """X, given an array or a cvxpy expression for Y."""
        if not self.is_complex:
            return y
        n, m = self.shape
        return (y[:n, :m] + y[n:, m:]) + 1j * (y[n:, :m] - y[:n, m:])

    # The norm and the operators of a program.

    def require_suitable(self, norm: Norm) -> None:
        """Refuse a norm that treats the rows of a semidefinite X unlike its columns."""
        if not self.is_semidefinite:
            return
        rows, cols = norm.weight_set(self.shape)
        if not np.array_equal(rows.high, cols.high):
            raise OptionError(
                '{structure:"semidefinite"} needs a norm with the same weights, or caps, for the '
                "rows as for the columns; give one vector for both"
            )

    def block_norm(self, norm: Norm) -> BlockNorm:
        """The norm of Y that is this norm of X."""
        sides = norm.weight_set(self.shape)
        if not self.is_semidefinite:
            return BlockNorm(*(Repeated(own, 2, 1.0) if self.is_complex else own for own in sides))
        return BlockNorm(Repeated(sides[0], self.copies, 2.0))

    def norm_of_real_form(self, norm: Norm) -> Norm:
        """The norm under which [[Re X, −Im X], [Im X, Re X]] has the norm of a complex X.

        That matrix has each singular value of X twice. So it has the same norm, if the two copies
        of a row or column each take half of its weight. Under half of its cap they could take
        unequal weights, but the mean of those does as well, by concavity.
        """
        if not self.is_complex:
            return norm
        halves = (np.tile(side.high / 2, 2) for side in norm.weight_set(self.shape))
        return (WeightedTraceNorm if norm.fixed else LocalMaxNorm)(*halves)

    def cells(self, cells: Entries) -> Operator:
        """The operator for some cells of X. Those that the structure makes equal become one."""
        rows, cols = cells.rows, cells.cols
        if not self.is_complex:
            if self.is_hermitian:
                return Entries(np.minimum(rows, cols), np.maximum(rows, cols), self.shape)
            return cells
        cells = Entries(rows, cols, self.real_shape)
        if self.has_classes and not self.is_hermitian:
            cells = self.classes.representatives(cells)
        return ComplexParts(cells)

    def through(self, product: ThroughFeatures) -> Operator:
        """The operator for some cells of a @ X @ b.T, with real features a and b."""
        if not self.is_complex:
            return product
        a, b = real_features(product.a), real_features(product.b)
        return ComplexParts(ThroughFeatures(product.cells, a, b))

    def diagonal_of_product(self, a: Any, b: Any) -> Operator:
        """The operator for each a[t] @ X @ b[t].conj(). A complex X takes `real_features`."""
        each = np.arange(a.shape[0])
        product = ThroughFeatures(Entries(each, each, (len(each), len(each))), a, b)
        return ComplexParts(product) if self.is_complex else product

    def combinations(self, coefficients: Any) -> Operator:
        """The operator for coefficients @ X.ravel()."""
        height, width = self.real_shape[0], self.shape[1]
        if self.is_complex:  # the left half of the real form has Re X above Im X
            coefficients = real_features(coefficients)
        cells: Operator = DenseCells((height, width), self.real_shape)
        if sp.issparse(coefficients):
            used, coefficients = without_empty_columns(coefficients)
            cells = Entries(*np.divmod(used.astype(np.int64), width), self.real_shape)
        combined = Combined(coefficients, cells)
        return ComplexParts(combined) if self.is_complex else combined

    def structured(self, operator: Any) -> Any:
        """The operator, after X is projected onto any classes."""
        return Projected.means(operator, self.classes) if self.has_classes else operator

    def structure_terms(self) -> list[Term]:
        """The term that holds X to its classes, if it has any."""
        if not self.has_classes:
            return []
        cells: Operator = DenseCells(self.shape, self.real_shape)
        cells = ComplexParts(cells) if self.is_complex else cells
        zeros = np.zeros(len(cells))
        return [Term(Box.between(zeros, zeros), Projected.deviations(cells, self.classes))]

    @cached_property
    def classes(self) -> Classes:
        """The classes of cells of Y. Each block of a complex Hankel or Toeplitz Y has its own."""
        (n, m), (rows, cols) = self.shape, np.indices(self.real_shape, sparse=True)
        if self.is_hermitian:
            later = np.maximum(rows, cols)
            return Classes(later * (later + 1) // 2 + np.minimum(rows, cols))
        (upper_or_lower, i), (left_or_right, j) = np.divmod(rows, n), np.divmod(cols, m)
        line = i + j if self.structure == "hankel" else i - j + (m - 1)
        return Classes((2 * upper_or_lower + left_or_right) * (n + m - 1) + line)


def real_features(matrix: Any) -> Any:
    """[Re M, −Im M], which takes Re u stacked on Im u to the real part of M @ u."""
    if sp.issparse(matrix):
        stacked = sp.hstack([matrix.real, -matrix.imag], "csr")
        stacked.eliminate_zeros()
        return stacked
    return np.hstack([matrix.real, -matrix.imag])
