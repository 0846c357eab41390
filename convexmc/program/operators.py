"""The linear maps A that take the matrix X = left @ right.T to the entries that a function sees."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import (
    EPS,
    UNDERFLOW,
    Indices,
    Matrix,
    Shape,
    Vector,
    blocks,
    longest_row,
)
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.linalg.rounding import (
    SMALLEST_COEFFICIENT,
    SMALLEST_FACTOR,
    SUM_ERROR,
    Interval,
    product_error,
    raised,
)
from convexmc.program.norm import BlockNorm
from convexmc.program.weights import FixedWeights

#: The most entries for which features are proven to reach any values, as an exact fit needs.
MAX_EXACT_ENTRIES = 4000

_GATHERED = 2**15  # numbers in a batch of factor rows, which bounds the memory that they take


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


class Operator(ABC):
    """A linear map from X to a vector. A subclass defines `shape` and the abstract methods."""

    #: The shape of X.
    shape: Shape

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

    @cached_property
    def absolute(self) -> Operator:
        """An operator whose coefficients are at least the sizes of these, to bound rounding."""
        return self.with_coefficients(lambda own: raised(1.0 * own, SMALLEST_COEFFICIENT))

    @cached_property
    def squared(self) -> Operator:
        """The operator with the squares of the coefficients."""
        return self.with_coefficients(lambda coefficients: coefficients * coefficients)

    @property
    def roundings(self) -> int:
        """The most roundings in an entry of A(X), given X, or in an entry of A*(z)."""
        return len(self) + math.prod(self.shape)

    @property
    def coefficient_count(self) -> int:
        """The most numbers that `matrix` stores."""
        return len(self) * math.prod(self.shape)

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

    def rounding(self, left: Matrix, right: Matrix) -> Vector:
        """A bound on the error of `apply`."""
        sizes = self.absolute.apply(raised(left, SMALLEST_FACTOR), raised(right, SMALLEST_FACTOR))
        return (self._roundings_in_apply + left.shape[1]) * EPS * sizes

    def loads(self, h: Vector) -> tuple[Vector, Vector]:
        """The row and column totals of the diagonal of A*·diag(h)·A, laid out in the shape of X."""
        ones = (np.ones((size, 1), h.dtype) for size in self.shape)
        rows, cols = self.squared.products(h, *ones)
        return rows[:, 0], cols[:, 0]

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """About the second derivative of Σ h_t·A(X)_t²/2 in each entry of the two factors."""
        return self.squared.products(h, np.square(left), np.square(right))

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        """About Σ h_t·A(uvᵀ)_t², for each column u of `left` and each column v of `right`."""
        return np.square(left).T @ (self.squared.adjoint(h) @ np.square(right))

    def joined(self, other: Operator) -> Operator:
        """The operator whose entries are this one's and then the other's."""
        return Stacked([self, other])

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """A measure, in the units of the norm, of moving each entry by its distance."""
        size = float(np.hypot.reduce(distances, initial=0.0)) / self._gain(norm)
        return Interval(size, size).widened((len(self) + 64) * EPS)

    def correction_norm(self, distances: Vector, norm: BlockNorm) -> float:
        """At least the norm of some change in X that moves each entry as far as its distance.

        The entries of a group move together. It is infinite if no such change is proven to exist.
        """
        return math.inf

    @property
    def correctable_cells(self) -> Indices:
        """The cells of X that a correction changes one by one, as positions in X.ravel()."""
        return np.zeros(0, int)

    def shares(self, p: Vector, q: Vector) -> Vector:
        """For each entry, a number that its z is about in proportion to, under the weights p and q.

        In general an entry mixes the weights, so all get the same number.
        """
        inverses = (1 / np.where(own > 0, own, np.inf)[:, None] for own in (p, q))
        return np.full(len(self), self.squared.apply(*inverses).mean() ** -0.5)

    @property
    def _roundings_in_apply(self) -> int:
        """The most roundings in an entry of `apply`, besides one for each column of the factors."""
        return self.roundings + 2

    def _gain(self, norm: BlockNorm) -> float:
        """About the largest entry of an X of norm 1."""
        p, q = norm.split(1 / np.where(norm.centre > 0, norm.centre, np.inf)[:, None])
        return math.sqrt(self.squared.apply(p, q).max()) or 1.0


@dataclass(frozen=True, eq=False)
class Entries(Operator):
    """The operator with A(X)_t = X[rows[t], cols[t]]. A cell may repeat."""

    rows: Indices
    cols: Indices
    shape: Shape

    def __len__(self) -> int:
        return len(self.rows)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        """X is formed only if it is no larger than the indices."""
        if not left.size:
            return np.zeros(len(self))
        if len(left) * len(right) <= 2 * len(self):
            return (left @ right.T).take(self.flat)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        x = np.empty(len(self), dtype=np.result_type(left, right))
        for i, j, out in blocks(self.rows, self.cols, x, size=_GATHERED // left.shape[1] + 1):
            np.vecdot(left.take(i, 0), right.take(j, 0), out=out)
        return x

    def adjoint(self, z: Vector) -> Any:
        """The terms of a repeated cell are not yet summed, so nothing is rounded."""
        return sp.coo_array((z, (self.rows, self.cols)), shape=self.shape)

    def matrix(self) -> sp.csr_array:
        marks = np.ones(len(self)), self.flat, np.arange(len(self) + 1)
        return sp.csr_array(marks, (len(self), math.prod(self.shape)))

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

    def rounding(self, left: Matrix, right: Matrix) -> Vector:
        row_errors, col_errors = product_error(left, right)
        error = row_errors.take(self.rows)
        error *= col_errors.take(self.cols)
        return error

    def joined(self, other: Operator) -> Operator:
        if not isinstance(other, Entries):
            return super().joined(other)
        return Entries(
            np.append(self.rows, other.rows), np.append(self.cols, other.cols), self.shape
        )

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """The norm of the sparse matrix that makes the move."""
        once = self.groups.first
        size = norm.of_cells(self.rows[once], self.cols[once], distances[once])
        return Interval(size, size).widened(SUM_ERROR + min(max(self.shape), len(once)) * EPS)

    def correction_norm(self, distances: Vector, norm: BlockNorm) -> float:
        return self.move_size(distances, norm).upper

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

    def lifted(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of the matrix whose cells are seen, which is X itself."""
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

    def lifted(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of a @ X @ b.T."""
        return self.a @ left, self.b @ right

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.cells.apply(*self.lifted(left, right))

    def adjoint(self, z: Vector) -> Any:
        inner, (n, m) = self.cells.adjoint(z).tocsr(), self.cells.shape
        if self.shape[0] * m <= n * self.shape[1]:  # the order with the smaller partial product
            return self.a.T @ inner @ self.b
        return self.a.T @ (inner @ self.b)

    def adjoint_factors(self, z: Vector) -> list[Any]:
        return [self._transposes[0], self.cells.adjoint(z), self.b]

    def matrix(self) -> sp.csr_array:
        """Row t is the Kronecker product of the features of its row and of its column."""
        a, b = map(sp.csr_array, self.outer_products())
        a = a.tocoo()
        b = b[a.row].tocoo()  # row k is what the k-th number in `a` multiplies
        cells = a.col[b.row] * np.int64(self.shape[1]) + b.col
        products = a.data[b.row] * b.data, (a.row[b.row], cells)
        return sp.csr_array(products, (len(self), math.prod(self.shape)))

    def with_coefficients(self, change: Callable[[Any], Any]) -> ThroughFeatures:
        return ThroughFeatures(self.cells, change(self.a), change(self.b))

    @cached_property
    def roundings(self) -> int:
        cells = self.cells
        in_features = sum(longest_row(side) + longest_row(side.T) for side in (self.a, self.b))
        return in_features + int(np.bincount(cells.rows).max() + np.bincount(cells.cols).max()) + 16

    @property
    def coefficient_count(self) -> int:
        return len(self) * longest_row(self.a) * longest_row(self.b)

    @property
    def groups(self) -> Groups:
        return self.cells.groups

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self._lowered(*self.cells.products(z, *self.lifted(left, right)))

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        squared: Any = self.squared
        return squared._lowered(*self.cells.hessian_diagonal(h, *self.lifted(left, right)))

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        return self.cells.cross_curvatures(h, *self.lifted(left, right))

    def outer_products(self) -> tuple[Any, Any]:
        """The features of each entry's row and of its column, with A(X)_t = a[t] @ X @ b[t]."""
        return self.a[self.cells.rows], self.b[self.cells.cols]

    def joined(self, other: Operator) -> Operator:
        if isinstance(other, ThroughFeatures) and other.a is self.a and other.b is self.b:
            cells: Any = self.cells.joined(other.cells)
            return self.at(cells)
        return super().joined(other)

    def at(self, cells: Entries) -> ThroughFeatures:
        """The operator with the same features and other cells."""
        return replace(self, cells=cells)

    def move_size(self, distances: Vector, norm: BlockNorm) -> Interval:
        """The trace norm of the move in the cells, over what the features add to an X."""
        trace_norm = BlockNorm(*(FixedWeights(np.ones(size)) for size in self.cells.shape))
        lower, upper = self.cells.move_size(distances, trace_norm)
        gain = self._gain(norm)
        return Interval(lower / gain, upper / gain)

    def correction_norm(self, distances: Vector, norm: BlockNorm) -> float:
        """The least-squares change has ‖X‖_F ≤ |distances|/σ_min, and ‖X‖ ≤ √(rank·p·q)·‖X‖_F."""
        if not self._least_singular_value:
            return math.inf
        length = float(np.hypot.reduce(distances[self.groups.first]))
        weights = math.prod(math.sqrt(side.high.max()) for side in norm.sides)
        frobenius = length / self._least_singular_value * (1 + (len(self) + 64) * EPS)
        return math.sqrt(min(self.shape)) * weights * frobenius

    @property
    def _roundings_in_apply(self) -> int:
        return longest_row(self.a) + longest_row(self.b) + 8

    @cached_property
    def _least_singular_value(self) -> float:
        """A lower bound on σ_min of the map from X to the distinct entries, or 0.

        Its square is the least eigenvalue of the Gram matrix K. That is the entrywise product of the
        two sides' Gram matrices, so each entry is off by a few ε·√(K_ss·K_tt), and by any underflow
        in one side times the other side.
        """
        distinct = self.groups.first
        if len(distinct) > min(MAX_EXACT_ENTRIES, math.prod(self.shape)):
            return 0.0
        a, b = (side[distinct] for side in self.outer_products())
        gram = (a @ a.T) * (b @ b.T)
        gram = gram.toarray() if sp.issparse(gram) else gram
        rounding = self._roundings_in_apply * EPS * gram.trace()
        underflow = UNDERFLOW * (1 + (a * a).sum() + (b * b).sum())
        return math.sqrt(max(least_eigenvalue(gram) - rounding - underflow, 0.0))

    @cached_property
    def _transposes(self) -> tuple[Any, Any]:
        return self.a.T, self.b.T

    def _lowered(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The adjoint of `lifted`."""
        return self._transposes[0] @ left, self._transposes[1] @ right


class Stacked(Operator):
    """Several operators on one X, whose entries follow each other."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts, self.shape = parts, parts[0].shape

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return np.concatenate([part.apply(left, right) for part in self.parts])

    def adjoint(self, z: Vector) -> Any:
        pieces = np.split(z, np.cumsum([len(part) for part in self.parts[:-1]]))
        return sum(part.adjoint(piece) for part, piece in zip(self.parts, pieces, strict=True))

    def matrix(self) -> sp.csr_array:
        return sp.vstack([part.matrix() for part in self.parts], "csr")

    def with_coefficients(self, change: Callable[[Any], Any]) -> Stacked:
        return Stacked([part.with_coefficients(change) for part in self.parts])

    @property
    def roundings(self) -> int:
        return len(self) + sum(part.roundings for part in self.parts)


def renumbered(index: Indices) -> tuple[Indices, Indices]:
    """The rows or columns that occur, most frequent first, and `index` in that numbering."""
    counts = np.bincount(index)
    used = np.flatnonzero(counts)
    used, position = used[np.argsort(-counts[used], kind="stable")], np.empty_like(counts)
    position[used] = np.arange(len(used))
    return used, position[index]
