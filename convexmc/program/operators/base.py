"""What an operator is: a linear map A from X = left @ right.T to the entries that f takes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import (
    EPS,
    Indices,
    Mask,
    Matrix,
    Shape,
    Vector,
)
from convexmc.linalg.lazy import LazySum, Product
from convexmc.linalg.rounding import (
    SMALLEST_COEFFICIENT,
    SMALLEST_FACTOR,
    Interval,
    raised,
)
from convexmc.program.corrections import Corrector, Reach, least_norm_corrector
from convexmc.program.norm import BlockNorm

#: The most numbers in a `matrix` that is formed for a proof (600 MB).
MAX_COEFFICIENTS = 50_000_000
_TINY_SQUARE = 1e-200  # above what the squares of coefficients can lose to underflow
_DENSE_SHARE = 0.05  # from this share of nonzeros, a dense product is faster than a sparse one


class Groups(NamedTuple):
    """Entries that are always equal, such as the observations of one cell.

    Entry t is in the group `number[t]`, and `first[k]` is the first entry of group k.
    """

    first: Indices
    number: Indices

    @classmethod
    def singletons(cls, count: int) -> Groups:
        """Each of `count` entries in a group of its own."""
        return cls(np.arange(count), np.arange(count))

    @classmethod
    def joined(cls, pieces: Iterable[Groups]) -> Groups:
        """The groups of several runs of entries, which follow each other."""
        first = number = np.zeros(0, int)
        for own in pieces:
            shifted = own.first + len(number), own.number + len(first)
            first, number = map(np.append, (first, number), shifted)
        return cls(first, number)


class Operator(ABC):
    """A linear map from X to a vector. A subclass defines `shape` and the abstract methods."""

    #: The shape of X.
    shape: Shape
    #: The relative error of a coefficient in `matrix`, which may be a rounded product. It is inf if
    #: coefficients are sums that may cancel, and are only within `roundings`·ε of `absolute`'s.
    coefficient_error: float = EPS
    #: Whether `apply` adds up so many terms that `enclosure` is far tighter than `error_bound`.
    has_long_sums: ClassVar[bool] = True
    #: A number g with ‖A*(z)‖_F ≥ g·|z|, once the z of each group are added up.
    adjoint_gain: ClassVar[float] = 0.0

    @abstractmethod
    def __len__(self) -> int:
        """The number of entries."""

    @abstractmethod
    def apply(self, left: Matrix, right: Matrix) -> Vector:
        """A(X), for X = left @ right.T."""

    @abstractmethod
    def adjoint(self, z: Vector) -> Any:
        """Z = A*(z), a dense or sparse matrix of the shape of X, with ⟨Z, X⟩ = ⟨z, A(X)⟩."""

    @abstractmethod
    def matrix(self) -> sp.csr_array:
        """The matrix M with A(X) = M @ X.ravel()."""

    @abstractmethod
    def with_coefficients(self, change: Callable[[Any], Any]) -> Operator:
        """The operator with `change` applied to each matrix of coefficients that it is made of."""

    # The rest follows from those. A subclass replaces what its structure lets it do better.

    def of_matrix(self, matrix: Matrix) -> Vector:
        """A(X), for an X that is at hand whole."""
        return self.apply(matrix, np.eye(self.shape[1], dtype=matrix.dtype))

    @property
    def absolute(self) -> Operator:
        """An operator whose coefficients are at least the sizes of these, to bound rounding."""
        return self.with_coefficients(lambda own: raised(own, SMALLEST_COEFFICIENT))

    @cached_property
    def squared(self) -> Operator:
        """The operator with the squares of the coefficients.

        That is only roughly so if a coefficient is a sum, as in a product of operators.
        """
        return self.with_coefficients(lambda coefficients: coefficients * coefficients)

    @property
    def roundings(self) -> int:
        """The most roundings in an entry of A(X), given X, or in an entry of A*(z)."""
        return len(self) + math.prod(self.shape)

    @property
    def coefficient_count(self) -> int:
        """The most numbers that `matrix` stores."""
        return len(self) * math.prod(self.shape)

    def work(self, rank: float) -> float:
        """About how many multiplications `apply` takes, for factors of this rank."""
        return len(self) * rank

    @cached_property
    def groups(self) -> Groups:
        """The entries that are known to be equal for every X."""
        return Groups.singletons(len(self))

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """(Z @ right, Zᵀ @ left): the gradients of ⟨z, A(left @ right.T)⟩ in the two factors."""
        adjoint = self.adjoint(z)
        return adjoint @ right, adjoint.T @ left

    def adjoint_factors(self, z: Vector) -> list[Any]:
        """Matrices whose product is A*(z), for a Z that may be too large to form."""
        return [self.adjoint(z)]

    @property
    def adjoint_fill(self) -> int:
        """How many numbers `adjoint` would form that `adjoint_factors` spares."""
        return 0

    def error_bound(self, left: Matrix, right: Matrix) -> Vector:
        """A bound on the error of `apply`."""
        sizes = self.absolute.apply(raised(left, SMALLEST_FACTOR), raised(right, SMALLEST_FACTOR))
        return (self._roundings_in_apply + left.shape[1]) * EPS * sizes

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        """A(X), as tightly as this operator can prove it, which may take several times as long."""
        return Enclosure(self.apply(left, right), self.error_bound(left, right))

    def loads(self, h: Vector) -> tuple[Vector, Vector]:
        """How much weight the entries put on each row and column of X, if entry t has weight h_t.

        The diagonal of A*·diag(h)·A has a number for each cell of X, and these are their totals.
        """
        ones = (np.ones((size, 1), h.dtype) for size in self.shape)
        rows, cols = self.squared.products(h, *ones)
        return rows[:, 0], cols[:, 0]

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """About the second derivative of Σ h_t·A(X)_t²/2 in each entry of the two factors."""
        return self.squared.products(h, np.square(left), np.square(right))

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        """About Σ h_t·A(uvᵀ)_t², for each column u of `left` and each column v of `right`."""
        return np.square(left).T @ (self.squared.adjoint(h) @ np.square(right))

    def with_cells(self, change: Callable[[Any], Any]) -> Operator:
        """The operator with `change` applied to any `Entries` that it is made of."""
        return self

    def feature_matrices(self) -> list[tuple[Any, Indices]]:
        """For each factor, any matrix that multiplies it, and the row of that for each entry."""
        return []

    def adjoint_sizes(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Rough sizes of the rows of Z within some chosen columns, and likewise of its columns.

        Each column of `right` holds random signs for the chosen columns of Z, and 0 for the others.
        `left` does the same for the chosen rows. A result has one or more columns, each an
        estimate.

        The entries of Z are not at hand in general. But a row's product with random signs is about
        its Euclidean length, which serves a caller who only asks which rows are far from 0.
        """
        by_rows, by_cols = self.products(z, left, right)
        return np.abs(by_rows), np.abs(by_cols)

    def joined(self, other: Operator) -> Operator:
        """The operator whose entries are this one's and then the other's."""
        return Stacked([self, other])

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """Bounds on the size, in the units of the norm, of changing each entry by its distance.

        Violations and scales are measured by it. Unlike a `corrector`, it proves nothing of X.
        By default it is the Euclidean length of the distances, each over the gain of its entry.
        """
        gains = np.sqrt(self._squared_gains(*norm.split(norm.centre)))
        size = float(np.hypot.reduce(distances / np.where(gains > 0, gains, 1), initial=0.0))
        return Interval(size, size).widened((len(self) + 64) * EPS)

    def corrector(self, choices: Sequence[Mask], norm: BlockNorm, reach: Reach) -> Corrector:
        """The corrector of the first set of entries among the `choices` that has one.

        In general a correction changes every cell of X, so it needs the whole reach.
        """
        for wanted in choices if reach == Reach.ANYTHING else ():
            if found := least_norm_corrector(self, wanted, norm):
                return found
        return Corrector.none(len(self))

    @cached_property
    def row_lengths(self) -> Vector:
        """At least the Euclidean length of each entry's coefficients, and 0 if they all are."""
        lengths = np.sqrt(self.squared_lengths + _TINY_SQUARE) * (1 + self.roundings * EPS)
        return lengths * (self.absolute.apply(*self._ones) > 0)

    @cached_property
    def squared_lengths(self) -> Vector:
        """About the sum of the squares of each entry's coefficients."""
        return self.squared.apply(*self._ones)

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
        """The factors without columns that only repeat what others say to this operator.

        Columns that add less than the share `cut` of the most are taken to say nothing.
        """
        return left, right

    def gram(self, rows: Indices) -> Any:
        """MMᵀ, dense or sparse, for these rows M of `matrix`; or None if that is too much work."""
        if self.coefficient_count > MAX_COEFFICIENTS:
            return None
        return gram_of_rows(self.matrix()[rows])

    @property
    def gram_roundings(self) -> int:
        """The most roundings in an entry of `gram`."""
        return 2 * self.roundings + 2

    @property
    def correctable_cells(self) -> Indices:
        """The cells of X that a correction changes one by one, as positions in X.ravel()."""
        return np.zeros(0, int)

    def shares(self, p: Vector, q: Vector) -> Vector:
        """The relative size of each z_t at an optimum, roughly, if the norm's weights are p and q.

        In general an entry depends on many rows and columns of X, so all get the same size.
        """
        return np.full(len(self), self._squared_gains(p, q).mean() ** -0.5)

    @property
    def _ones(self) -> tuple[Matrix, Matrix]:
        """The factors of a matrix of ones."""
        return np.ones((self.shape[0], 1)), np.ones((self.shape[1], 1))

    @property
    def _roundings_in_apply(self) -> int:
        """The most roundings in an entry of `apply`, besides one for each column of the factors."""
        return self.roundings + 2

    def _squared_gains(self, p: Vector, q: Vector) -> Vector:
        """Σ_ij coefficient²/(p_i·q_j) for each entry, over the weights that are positive.

        Its root, the *gain*, is about the largest that the entry can be for an X of norm 1.
        """
        return self.squared.apply(*(1 / np.where(own > 0, own, np.inf)[:, None] for own in (p, q)))


def gram_of_rows(rows: sp.csr_array) -> Any:
    """MMᵀ for a sparse M, as a dense matrix if M is nearly dense."""
    _, rows = without_empty_columns(rows)
    matrix = rows.toarray() if rows.nnz > _DENSE_SHARE * math.prod(rows.shape) else rows
    return matrix @ matrix.T


def without_empty_columns(matrix: sp.csr_array) -> tuple[Indices, sp.csr_array]:
    """The columns in which the matrix stores a number, and the matrix of just those."""
    used, columns = np.unique(matrix.indices, return_inverse=True)
    return used, sp.csr_array((matrix.data, columns, matrix.indptr), (matrix.shape[0], len(used)))


class Stacked(Operator):
    """Several operators on one X, whose entries follow each other."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts, self.shape = parts, parts[0].shape
        self.coefficient_error = max(part.coefficient_error for part in parts)
        self._slices = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, parts))])]

    def __len__(self) -> int:
        return self._slices[-1].stop

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return np.concatenate([part.apply(left, right) for part in self.parts])

    def of_matrix(self, matrix: Matrix) -> Vector:
        return np.concatenate([part.of_matrix(matrix) for part in self.parts])

    def adjoint(self, z: Vector) -> Any:
        return reduce(add, (part.adjoint(own) for part, own in self._pieces(z)))

    def adjoint_factors(self, z: Vector) -> list[Any]:
        return [LazySum(*(Product(*part.adjoint_factors(own)) for part, own in self._pieces(z)))]

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return _summed(part.products(own, left, right) for part, own in self._pieces(z))

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return _summed(part.hessian_diagonal(own, left, right) for part, own in self._pieces(h))

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        return reduce(
            add, (part.cross_curvatures(own, left, right) for part, own in self._pieces(h))
        )

    def matrix(self) -> sp.csr_array:
        return sp.vstack([part.matrix() for part in self.parts], "csr")

    def with_coefficients(self, change: Callable[[Any], Any]) -> Stacked:
        return type(self)([part.with_coefficients(change) for part in self.parts])

    def with_cells(self, change: Callable[[Any], Any]) -> Stacked:
        return type(self)([part.with_cells(change) for part in self.parts])

    def error_bound(self, left: Matrix, right: Matrix) -> Vector:
        return np.concatenate([part.error_bound(left, right) for part in self.parts])

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        return Enclosure.joined(part.enclosure(left, right) for part in self.parts)

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
        """The parts are on the same kind of X, so the first speaks for all."""
        return self.parts[0].trimmed(left, right, cut)

    @property
    def roundings(self) -> int:
        return len(self) + sum(part.roundings for part in self.parts)

    @property
    def coefficient_count(self) -> int:
        return sum(part.coefficient_count for part in self.parts)

    def work(self, rank: float) -> float:
        return sum(part.work(rank) for part in self.parts)

    @cached_property
    def groups(self) -> Groups:
        return Groups.joined(part.groups for part in self.parts)

    @cached_property
    def row_lengths(self) -> Vector:
        return np.concatenate([part.row_lengths for part in self.parts])

    def _pieces(self, z: Vector) -> Iterator[tuple[Operator, Vector]]:
        """Each part, with its own piece of z."""
        return zip(self.parts, (z[own] for own in self._slices), strict=True)


def _summed(pairs: Iterable[tuple[Matrix, Matrix]]) -> tuple[Matrix, Matrix]:
    lefts, rights = zip(*pairs, strict=True)
    return reduce(add, lefts), reduce(add, rights)
