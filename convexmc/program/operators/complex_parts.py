"""A complex X, held in a real matrix Y that has twice its rows and twice its columns.

    X = (Y₁₁ + Y₂₂) + i(Y₂₁ − Y₁₂)

If Y = UVᵀ, then X = (U₁ + iU₂)(V₁ + iV₂)ᴴ, where U stacks U₁ on U₂, and V likewise. So the factors
of Y are those of X, with their real parts above their imaginary parts, and the least norm of a Y is
the norm of X. A symmetric Y gives a Hermitian X, and a semidefinite Y a semidefinite X.

The matrix J = [[0, −I], [I, 0]] multiplies such a factor by i. The *real form* of X is

    R(X) = ⎡Re X  −Im X⎤ = Y + JYJᵀ.
           ⎣Im X   Re X⎦
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.lazy import LazySum, Product
from convexmc.linalg.lowrank import principal_columns
from convexmc.program.operators.base import Groups, Operator

Factors = tuple[Matrix, Matrix]


def as_complex(factor: Matrix) -> Any:
    """The complex factor that a real one of Y stands for."""
    real, imaginary = np.split(factor, 2)
    return real + 1j * imaginary


def as_real(array: Any) -> Matrix:
    """The real parts of an array, and then its imaginary parts. This undoes `as_complex`."""
    return np.concatenate([array.real, array.imag])


class _Terms(NamedTuple):
    """A sparse matrix that has each of the `numbers` added in its own cell."""

    rows: Indices
    cols: Indices
    numbers: Vector

    @property
    def T(self) -> _Terms:
        return _Terms(self.cols, self.rows, self.numbers)


class _TimesI:
    """The matrix J: it swaps the halves of a factor, and then multiplies its rows by `signs`."""

    def __init__(self, signs: Vector) -> None:
        self.signs, self.shape = signs, (len(signs), len(signs))
        #: Row k of the product comes from row swap[k] of the factor.
        self.swap = np.roll(np.arange(len(signs)), len(signs) // 2)

    def __matmul__(self, factor: Any) -> Any:
        return self.signs[:, None] * factor[self.swap]

    def of_terms(self, terms: _Terms) -> _Terms:
        """The product with a sparse matrix."""
        rows = self.swap[terms.rows]
        return _Terms(rows, terms.cols, self.signs[rows] * terms.numbers)

    @cached_property
    def T(self) -> _TimesI:
        return _TimesI(self.signs[self.swap])


class ComplexParts(Operator):
    """The real parts of some complex linear functions of X, and then their imaginary parts.

    The real parts are `inner`(R(X)), for a real operator `inner`. The imaginary parts are the real
    parts for −iX, whose real form is JᵀR(X). `signs` are those of J, for the two sides.
    """

    def __init__(self, inner: Operator, signs: Sequence[Vector] | None = None) -> None:
        self.inner, self.shape = inner, inner.shape
        self.coefficient_error = math.inf if inner.coefficient_error else 0.0
        signs = signs or [np.repeat([-1.0, 1.0], size // 2) for size in self.shape]
        self._row_turn, self._col_turn = map(_TimesI, signs)

    def __len__(self) -> int:
        return 2 * len(self.inner)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return np.concatenate([self.inner.apply(*own) for own in self._real_forms(left, right)])

    def of_matrix(self, matrix: Matrix) -> Vector:
        form = matrix + self._turned(matrix)
        return np.append(self.inner.of_matrix(form), self.inner.of_matrix(self._row_turn.T @ form))

    def adjoint(self, z: Vector) -> Any:
        """With Z₁ and Z₂ the inner adjoints of the halves of z, it is S + JSJᵀ for S = Z₁ + JZ₂."""
        of_real, of_imaginary = (self.inner.adjoint(own) for own in np.split(z, 2))
        if not sp.issparse(of_real):
            half = of_real + self._row_turn @ of_imaginary
            return half + self._turned(half)
        real, imaginary = (_Terms(own.row, own.col, own.data) for own in (of_real, of_imaginary))
        rows, cols, numbers = self._on_y(real, imaginary)
        return sp.coo_array((numbers, (rows, cols)), self.shape)

    def adjoint_factors(self, z: Vector) -> list[Any]:
        of_real, of_imaginary = (self.inner.adjoint_factors(own) for own in np.split(z, 2))
        half = LazySum(Product(*of_real), Product(self._row_turn, *of_imaginary))
        return [LazySum(half, Product(self._row_turn, half, self._col_turn.T))]

    def products(self, z: Vector, left: Matrix, right: Matrix) -> Factors:
        """The chain rule, through the factors in `_real_forms`."""
        pairs = zip(np.split(z, 2), self._real_forms(left, right), strict=True)
        (real_left, real_right), (imaginary_left, imaginary_right) = (
            self.inner.products(own, *factors) for own, factors in pairs
        )
        k, in_right = left.shape[1], real_right + imaginary_right
        in_left = real_left + self._row_turn @ imaginary_left
        return (
            in_left[:, :k] + self._row_turn.T @ in_left[:, k:],
            in_right[:, :k] + self._col_turn.T @ in_right[:, k:],
        )

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        [adjoint] = self.squared.adjoint_factors(h)
        return np.square(left).T @ (adjoint @ np.square(right))

    def matrix(self) -> sp.csr_array:
        own = self.inner.matrix().tocoo()
        terms = _Terms(own.col // self.shape[1], own.col % self.shape[1], own.data)
        rows, cols, numbers = self._on_y(terms, terms)
        entries = np.tile(np.append(own.row, len(self.inner) + own.row), 2)
        stored = numbers, (entries, rows * np.int64(self.shape[1]) + cols)
        return sp.csr_array(stored, (len(self), math.prod(self.shape)))

    def with_coefficients(self, change: Callable[[Any], Any]) -> ComplexParts:
        signs = [change(turn.signs) for turn in (self._row_turn, self._col_turn)]
        return ComplexParts(self.inner.with_coefficients(change), signs)

    def with_cells(self, change: Callable[[Any], Any]) -> ComplexParts:
        signs = [turn.signs for turn in (self._row_turn, self._col_turn)]
        return ComplexParts(self.inner.with_cells(change), signs)

    def error_bound(self, left: Matrix, right: Matrix) -> Vector:
        forms = self._real_forms(left, right)
        return np.concatenate([self.inner.error_bound(*own) for own in forms])

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        return Enclosure.joined(self.inner.enclosure(*own) for own in self._real_forms(left, right))

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> Factors:
        """The columns w and Jw are different to Y, but to X they are multiples of each other."""
        stacked = principal_columns(np.vstack([as_complex(left), as_complex(right)]), cut)
        new_left, new_right = map(as_real, np.split(stacked, [len(left) // 2]))
        return new_left, new_left if np.array_equal(left, right) else new_right

    @property
    def roundings(self) -> int:
        """`adjoint` adds up four terms for a cell, and each may be a sum over its repeats."""
        return self.inner.roundings + int(np.bincount(self.inner.groups.number).max()) + 4

    @property
    def coefficient_count(self) -> int:
        return 4 * self.inner.coefficient_count

    def work(self, rank: float) -> float:
        return 2 * self.inner.work(2 * rank)

    @cached_property
    def groups(self) -> Groups:
        return Groups.joined([self.inner.groups] * 2)

    @cached_property
    def row_lengths(self) -> Vector:
        """The real form is at most twice as large as Y."""
        return np.tile(2 * self.inner.row_lengths, 2)

    def _real_forms(self, left: Matrix, right: Matrix) -> list[Factors]:
        """The factors of R(X) and of R(−iX), which involve no rounding."""
        left = np.hstack([left, self._row_turn @ left])
        right = np.hstack([right, self._col_turn @ right])
        return [(left, right), (self._row_turn.T @ left, right)]

    def _turned(self, matrix: Any) -> Any:
        """J·matrix·Jᵀ."""
        return (self._col_turn @ (self._row_turn @ matrix).T).T

    def _on_y(self, real: _Terms, imaginary: _Terms) -> _Terms:
        """The formula of `adjoint` for sparse matrices. Each of their terms gives two, in order."""
        turned = self._row_turn.of_terms(imaginary)
        half = _Terms._make(map(np.append, real, turned))
        twins = self._col_turn.of_terms(self._row_turn.of_terms(half).T).T
        return _Terms._make(map(np.append, half, twins))
