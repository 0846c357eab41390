"""A linear structure, which says that X is constant on each of some classes of cells.

The classes of a Hankel matrix are its antidiagonals. Those of a symmetric one are the pairs of
mirrored cells. Replacing each cell by the mean of its class is the orthogonal projection P onto the
matrices with the structure.

A program states the structure in two steps. Its terms see P(X) in place of X, and a last term holds
the *deviations* X − P(X) at 0. The first step changes no optimum. But it makes the deviations
orthogonal to every other entry, so that each kind can be corrected without disturbing the other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Mask, Matrix, Vector, as_dense
from convexmc.program.corrections import Correction, Corrector, Reach
from convexmc.program.norm import BlockNorm
from convexmc.program.operators.base import MAX_COEFFICIENTS, Groups, Operator, Stacked
from convexmc.program.operators.entries import Entries


class Classes:
    """A partition of the cells of X. Cell (i, j) is in the class `number[i, j]`, from 0 up."""

    def __init__(self, number: Indices) -> None:
        self.number, self.sizes = number, np.bincount(number.ravel())

    def sums(self, matrix: Matrix) -> Vector:
        """The sum of the cells in each class."""
        return np.bincount(self.number.ravel(), matrix.ravel()).astype(matrix.dtype, copy=False)

    @cached_property
    def members(self) -> sp.csr_array:
        """The matrix that takes X.ravel() to the `sums`."""
        cells = np.arange(self.number.size)
        return sp.csr_array((np.ones(len(cells)), (self.number.ravel(), cells)))

    def representatives(self, cells: Entries) -> Entries:
        """For each of the cells, the first one of its class."""
        first = self.members.indices[self.members.indptr[:-1]]
        flat = first[self.number[cells.rows, cells.cols]].astype(np.int64)
        rows, cols = np.divmod(flat, cells.shape[1])
        return Entries(rows, cols, cells.shape)


@dataclass(frozen=True, eq=False)
class Projected(Operator):
    """The `inner` operator, applied to P(X) or to X − P(X).

    Both are X times `own`, which is 0 or 1, plus the sum over each cell's class times that class's
    `factor`, which is plus or minus the inverse of its size.
    """

    inner: Any
    classes: Classes
    own: int
    factors: Vector

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", self.inner.shape)
        picks_cells = not self.inner.coefficient_error
        object.__setattr__(self, "coefficient_error", 4 * EPS if picks_cells else math.inf)

    @classmethod
    def means(cls, inner: Operator, classes: Classes) -> Projected:
        """The operator X ↦ inner(P(X))."""
        if isinstance(inner, Entries):  # so that the cells of one class are seen to be a group
            inner = classes.representatives(inner)
        return cls(inner, classes, 0, 1 / classes.sizes)

    @classmethod
    def deviations(cls, cells: Operator, classes: Classes) -> Projected:
        """The operator that gives every one of the `cells` of X − P(X)."""
        return cls(cells, classes, 1, -1 / classes.sizes)

    def __len__(self) -> int:
        return len(self.inner)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.of_matrix(left @ right.T)

    def of_matrix(self, matrix: Matrix) -> Vector:
        return self.inner.of_matrix(self._projected(matrix))

    def adjoint(self, z: Vector) -> Matrix:
        """A projection is its own adjoint."""
        return self._projected(as_dense(self.inner.adjoint(z)))

    def matrix(self) -> sp.csr_array:
        own, members = self.inner.matrix(), self.classes.members
        return self.own * own + (own @ members.T * self.factors).tocsr() @ members

    def with_coefficients(self, change: Callable[[Any], Any]) -> Projected:
        inner = self.inner.with_coefficients(change)
        return replace(self, inner=inner, factors=change(self.factors))

    def enclosure(self, left: Matrix, right: Matrix) -> Enclosure:
        """X and its sums are found accurately, so only a few roundings are left in each cell."""
        matrix, errors = accurate_product(left, right.T)
        sums, sum_errors = accurate_product(self.classes.members, matrix.ravel())
        means = (sums * self.factors).take(self.classes.number)
        mean_errors = (sum_errors + self.classes.sums(errors)) * np.abs(self.factors)
        projected = self.own * matrix + means
        errors = self.own * errors + mean_errors.take(self.classes.number)
        errors += EPS * (np.abs(means) + np.abs(projected)) + UNDERFLOW
        x, error = self.inner.enclosure(projected, np.eye(self.shape[1]))
        inherited = self.inner.absolute.of_matrix(errors)
        return Enclosure(x, error + 2 * inherited + UNDERFLOW)  # the 2 covers its own rounding

    def gram(self, rows: Indices) -> Any:
        """For the means it is MPMᵀ, from the sums of the inner coefficients M over each class."""
        if self.own:
            return super().gram(rows)
        if self.inner.coefficient_count > MAX_COEFFICIENTS:
            return None
        sums = self.inner.matrix()[rows] @ self.classes.members.T
        return (sums * self.factors).tocsr() @ sums.T

    def joined(self, other: Operator) -> Operator:
        if not isinstance(other, Projected):
            return super().joined(other)
        if other.own:
            return Structured([self, other])
        return replace(self, inner=self.inner.joined(other.inner))

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
        return self.inner.trimmed(left, right, cut)

    def at(self, cells: Entries) -> Projected:
        """The means for other cells of the prediction."""
        return self.means(self.inner.at(cells), self.classes)

    def predicted_factors(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of the inner operator's prediction from P(X)."""
        return self.inner.predicted_factors(self._projected(left @ right.T), np.eye(len(right)))

    @property
    def roundings(self) -> int:
        """The inner adjoint may have to sum the repeats of a cell, before a class is summed."""
        repeats = np.bincount(self.inner.groups.number).max(initial=0)
        return self.inner.roundings + int(repeats + self.classes.sizes.max()) + 4

    @property
    def gram_roundings(self) -> int:
        """The inner product has a term for each class."""
        return 2 * self.roundings + len(self.factors) + 4

    @property
    def coefficient_count(self) -> int:
        every_cell = len(self) * math.prod(self.shape)
        return min(self.inner.coefficient_count * int(self.classes.sizes.max()), every_cell)

    def work(self, rank: float) -> float:
        return self.inner.work(rank)

    @property
    def groups(self) -> Groups:
        return self.inner.groups

    @property
    def row_lengths(self) -> Vector:
        """A projection makes no row longer."""
        return self.inner.row_lengths

    def _projected(self, matrix: Matrix) -> Matrix:
        means = (self.classes.sums(matrix) * self.factors).take(self.classes.number)
        return matrix + means if self.own else means


class Structured(Stacked):
    """Some entries of P(X), followed by the deviations, which a correction can take to 0."""

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.of_matrix(left @ right.T)

    def adjoint_factors(self, z: Vector) -> list[Any]:
        return [self.adjoint(z)]

    def corrector(self, choices: Sequence[Mask], norm: BlockNorm, reach: Reach) -> Corrector:
        """The correction subtracts X − P(X), and adds one that has the structure itself.

        The first part has no larger a Frobenius norm than the deviations have, and changes no other
        entry, so any reach allows it. The second is the least correction of those others, and
        changes no deviation.
        """
        if not choices:
            return Corrector.none(len(self))
        means, deviations = self.parts
        count = len(means)
        of_means = means.corrector([wanted[:count] for wanted in choices], norm, reach)

        def bound(distances: Vector) -> Correction:
            size, spill = of_means.bound(distances[:count])
            # The length is off by a rounding for each entry. The 64 covers the other operations.
            frobenius = float(np.hypot.reduce(distances[count:])) + UNDERFLOW
            size = (size + norm.over_frobenius * frobenius) * (1 + (len(deviations) + 64) * EPS)
            return Correction(size, np.pad(np.broadcast_to(spill, count), (0, len(deviations))))

        return Corrector(np.append(of_means.moves, np.ones(len(deviations), bool)), bound)
