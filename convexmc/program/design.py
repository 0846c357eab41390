"""The design matrix C, which adds the effects θ to the entries: x = A(X) + Cθ.

A lower bound needs a dual z with Cᵀz = 0 exactly. To find one, a proof needs to know three kinds
of column:

- A *held* effect has an entry to itself, as under a ridge. That entry's z cancels the column's sum.
- Columns that *mark* disjoint groups of entries, as row effects do, have their sums cancelled along
  a spanning forest of the groups.
- The rest are real-valued covariates. They are dense, and there can be only so many.

The last two kinds are the *free* effects. A group here is the entries that share one effect, which
need not be equal as those of an operator's `Groups` are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads its linalg only when that is first used
import scipy.sparse as sp

from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import EPS, Indices, Matrix, Vector, longest_row
from convexmc.linalg.dependence import is_combination
from convexmc.linalg.forest import Forest, Incidence

#: A covariate that is this near to a combination of the other free effects, relatively, is refused,
#: unless it is exactly such a combination.
COLLINEAR = 1e-8
#: The most covariates, and the most numbers in them, unless they only mark disjoint groups.
MAX_COVARIATES, MAX_COVARIATE_CELLS = 1000, 25_000_000

_NO_PART = 1e-13  # a covariate with a smaller coefficient is not tried as part of a combination
_SMALLEST = 1e-60  # so that the product of a covariate with a dual is far from underflow


class _FreeColumns(NamedTuple):
    """The free columns of C, by kind."""

    marks: Indices
    #: For each block of marks, the position in `marks` of each entry's group, or −1 if it has none.
    groups: list[Indices]
    covariates: Indices


class Covariates(NamedTuple):
    """The free columns of C that mark no groups."""

    #: Independent columns that span the rest, with the marks. They are given as indices, and as the
    #: rows of a dense matrix.
    kept: Indices
    values: Matrix
    #: Orthonormal rows that span what those columns add to the marks.
    basis: Matrix
    #: The columns that are exact combinations of the rest, on the entries that count.
    redundant: Indices
    #: Why no proof can deal with the covariates, if none can. The arrays are then placeholders.
    obstacle: ValueError | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """The `matrix` C. Its rows after the first `observed` are each one effect by itself."""

    matrix: sp.csr_array
    observed: int
    #: The lengths of the blocks of columns, which are usually the mean, the normalisers of a
    #: softmax, the row effects, the column effects and the covariates. Marks are sought block by
    #: block.
    blocks: Sequence[int]
    #: Which entries count, in that f depends on them. Only they can tell one column from another.
    counted: Any

    @property
    def size(self) -> int:
        """The number of effects."""
        return int(self.matrix.shape[1])

    @cached_property
    def held(self) -> Indices:
        """The effects that have an entry to themselves, in the order of those entries."""
        return self.matrix.indices[self.matrix.indptr[self.observed] :]

    @cached_property
    def is_free(self) -> Any:
        """Which effects have no entry to themselves."""
        return ~np.isin(np.arange(self.size), self.held)

    @cached_property
    def absolute(self) -> sp.csr_array:
        """|C|."""
        return abs(self.matrix) if (self.matrix.data < 0).any() else self.matrix

    @cached_property
    def transposed(self) -> sp.csc_array:
        """Cᵀ."""
        return self.matrix.T

    def padded(self, values: Any) -> Vector:
        """A vector for the entries of A(X), followed by a 0 for each held effect's own entry."""
        return np.append(values, np.zeros(len(self.held)))

    def added(self, x: Vector, theta: Vector) -> Vector:
        """All the entries, from those of A(X) and the effects θ."""
        total = self.matrix @ theta
        total[: len(x)] += x
        return total

    def error_bound(self, x: Vector, theta: Vector) -> Vector:
        """A bound on the rounding in `added`. An entry to which nothing is added has none."""
        sizes = self.absolute @ np.abs(theta)
        changed = np.flatnonzero(sizes[: len(x)])
        sizes *= (longest_row(self.matrix) + 2) * EPS
        sizes[changed] += EPS * np.abs(x[changed])
        return sizes

    def completed(self, z: Vector) -> Vector:
        """A z for all the entries, from one for those of A(X). It has Cᵀz = 0 on held effects."""
        whole = self.padded(z)
        whole[self.observed :] = -(self.transposed @ whole)[self.held]
        return whole

    def require_distinguishable(self) -> None:
        """Refuse covariates that a proof cannot tell apart: too many, or nearly collinear.

        Those that are exactly collinear are accepted.
        """
        if self.covariates.obstacle:
            raise self.covariates.obstacle

    @property
    def independent(self) -> Indices:
        """Columns of C that are enough for an optimum, and leave it only one choice of θ."""
        column_sizes = self.padded(np.ones(self.observed)) @ self.absolute
        held = self.held[column_sizes[self.held] > 0]
        marks = self._free_columns.marks[self._forest().nodes]
        return np.concatenate([marks, self.covariates.kept, held])

    @cached_property
    def incidence(self) -> Incidence:
        """The free columns that mark groups, of which each entry is in two at most."""
        marks, groups, _ = self._free_columns
        return Incidence.of(groups, self.observed, len(marks))

    @cached_property
    def covariates(self) -> Covariates:
        """The free columns that mark no groups, and which of them are redundant.

        No tolerance decides that. A QR factorisation with pivoting only finds the *suspects*, which
        are nearly combinations of the others. Each is then tested in exact arithmetic.
        """
        columns = self._free_columns.covariates
        too_many = excess_of_covariates(len(columns), self.observed)
        if too_many or not columns.size:
            none = np.zeros((0, self.observed))
            return Covariates(columns, none, none, columns[:0], too_many)
        forest, counted = self._forest(), self.counted[: self.observed]
        dense = self._observed_columns(columns).toarray(order="F")
        dense *= counted[:, None]
        beyond_marks = forest.residual(dense / _column_lengths(dense))
        beyond_marks *= counted[:, None]
        kept, basis, suspects = _independent_columns(beyond_marks)
        for column, parts, distance in suspects:
            if not is_combination(forest, dense[:, [*parts, column]], np.flatnonzero(counted)):
                number = columns[column] - sum(self.blocks[:-1])  # its place in the last block
                return Covariates(columns, basis, basis, columns[:0], _collinear(number, distance))
        redundant = columns[[column for column, _, _ in suspects]]
        return Covariates(columns[kept], dense.T[kept], basis, redundant)

    def centred(self, theta: Vector, has_bounds: bool) -> Vector:
        """Effects that give the same entries, in which free row and column effects average 0.

        Their average goes into the mean, θ[0]. An effect that no counted entry has is left as it
        is, which is usually 0. But if the program `has_bounds`, they see that effect in cells that
        are not among the entries, so it is shifted with the rest.
        """
        theta = theta.copy()
        for block in self._summing_to_first:
            level = theta[block][self._is_seen[block]].mean()
            theta[0] += level
            theta[block] -= level * (self._is_seen[block] | has_bounds)
        return theta

    @cached_property
    def _is_seen(self) -> Any:
        """Which effects have a part in an entry that counts."""
        return self.counted @ self.absolute > 0

    @cached_property
    def _slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *accumulate(self.blocks)])]

    @cached_property
    def _summing_to_first(self) -> list[slice]:
        """The free blocks whose columns add up to the column of the mean, as row effects do.

        There are none unless the first block is one free effect, which is taken for the mean. Only
        the two blocks before the last are tried, since the others are reported as they are.
        """
        if self.blocks[0] != 1 or not self.is_free[0]:
            return []
        constant = self.matrix @ (np.arange(self.size) == 0)
        return [
            block
            for block in self._slices[1:-1][-2:]
            if block.stop > block.start and self.is_free[block].all()
            if longest_row(columns := self.matrix[:, block]) == 1  # so that the sum is not rounded
            if np.array_equal(columns.sum(axis=1), constant)
        ]

    @cached_property
    def _free_columns(self) -> _FreeColumns:
        """The free columns, sorted into marks and covariates.

        In the forest, each group is a node and each entry is an edge. An edge has two ends, so only
        two blocks can be marks, and any further one counts as covariates. The mean is tried last.
        If another block adds up to it, it changes nothing and is left out.
        """
        columns = np.arange(self.size)
        first, *rest = (columns[block][self.is_free[block]] for block in self._slices)
        blocks = rest if self._summing_to_first else [*rest, first]
        marks, covariates = columns[:0], columns[:0]
        groups: list[Indices] = []
        for block in filter(len, blocks):
            values = self._observed_columns(block)
            if not values.data.any():  # these effects are in no entry, and need no constraint
                continue
            group = _marked_groups(values) if len(groups) < 2 else None
            if group is None:
                covariates = np.append(covariates, block)
            else:
                groups.append(np.where(group < 0, -1, len(marks) + group))
                marks = np.append(marks, block)
        return _FreeColumns(marks, groups, covariates)

    def _forest(self) -> Forest:
        return Forest(self.incidence, np.flatnonzero(self.counted[: self.observed]))

    def _observed_columns(self, columns: Indices) -> sp.csr_array:
        chosen = self.matrix[:, columns]
        chosen.resize(self.observed, len(columns))
        return chosen


def excess_of_covariates(covariates: int, count: int) -> TooLargeError | None:
    """The error for more covariates, on `count` observations, than a proof can hold densely."""
    if covariates <= min(MAX_COVARIATES, MAX_COVARIATE_CELLS // count):
        return None
    return TooLargeError(
        f"{covariates:,} covariates for {count:,} observations are past the limit of "
        f"{MAX_COVARIATES:,}, and of {MAX_COVARIATE_CELLS:,} numbers; use fewer, or give "
        "those that describe rows or columns as Features"
    )


class _Suspect(NamedTuple):
    """A `column` that is within `distance` of a combination of the columns `parts`."""

    column: int
    parts: Indices
    distance: float


def _independent_columns(tall: Matrix) -> tuple[Indices, Matrix, list[_Suspect]]:
    """The columns that are clearly independent, orthonormal rows that span them, and the rest.

    Pivoting puts the columns in order of falling distance from the span of those before them. The
    diagonal of its triangle holds those distances. `tall` is overwritten.
    """
    # Pivoting is slow on a tall matrix, so it is done on the triangle of a plain QR factorisation.
    basis, triangle = scipy.linalg.qr(tall, overwrite_a=True, mode="economic")
    rotation, triangle, order = scipy.linalg.qr(triangle, pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > COLLINEAR)
    kept, suspects = order[:rank], []
    # Column k of the coefficients fits suspect k by those kept, and misses by the rest of its
    # column.
    coefficients = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    for k, column in enumerate(order[rank:]):
        parts = kept[np.abs(coefficients[:, k]) > _NO_PART]
        distance = float(np.linalg.norm(triangle[rank:, rank + k]))
        suspects.append(_Suspect(column, parts, max(distance, EPS)))
    return kept, rotation[:, :rank].T @ basis.T, suspects


def _collinear(number: int, distance: float) -> ValueError:
    return ValueError(
        f"covariate {number} is within {distance:.0e} of a combination of the other effects, but "
        "is not seen to be exactly one, so no proof can tell them apart; drop it, or subtract "
        "that combination"
    )


def _column_lengths(dense: Matrix) -> Vector:
    """The length of each covariate, or 1 if it is 0. Refuses one that is out of range."""
    with np.errstate(all="ignore"):
        lengths = np.where(dense.any(axis=0), np.sqrt(np.einsum("tk,tk->k", dense, dense)), 1.0)
    if not ((lengths > _SMALLEST) & (lengths < 1 / _SMALLEST)).all():
        raise ValueError(f"a covariate is below {_SMALLEST:g} or above its inverse; rescale it")
    return lengths


def _marked_groups(block: sp.csr_array) -> Indices | None:
    """The column in which each row is not 0, or −1 for none, if the block marks groups.

    It does if no row has two such columns, and each column is constant on its rows. Otherwise the
    result is None.
    """
    block.eliminate_zeros()
    if longest_row(block) > 1:
        return None
    marks = block.tocoo()
    group, value = np.full(block.shape[0], -1), np.zeros(block.shape[1])
    group[marks.row], value[marks.col] = marks.col, marks.data
    return group if (value[marks.col] == marks.data).all() else None
