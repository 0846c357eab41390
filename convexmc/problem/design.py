"""The effects as a matrix: the entries are x = A(X) + Cθ, and the loss gains Σ ridge_j·θ_j²/2."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads its linalg only when that is first used
import scipy.sparse as sp

from convexmc.linalg.arrays import (
    EPS,
    Indices,
    Matrix,
    Shape,
    Vector,
    brief,
    finite_array,
    longest_row,
)
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.dependence import is_combination
from convexmc.problem.forest import Forest
from convexmc.problem.operator import Cells
from convexmc.problem.rounding import SUM_ERROR, Bounds

#: A covariate that is this near to a combination of the other free effects, relatively, is refused,
#: unless it is exactly such a combination.
COLLINEAR = 1e-8
#: The most covariates, and the most numbers in them, unless they only mark disjoint groups.
MAX_COVARIATES, MAX_COVARIATE_CELLS = 1000, 25_000_000

_NO_PART = 1e-13  # a covariate with a smaller coefficient is not tried as part of a combination
_SMALLEST = 1e-60  # so that no product of a covariate with a dual is lost to underflow


class FittedEffects(NamedTuple):
    """μ, a, b and β. Those that the problem does not have are 0, or empty."""

    mean: float
    rows: Vector
    cols: Vector
    coefficients: Vector

    def __repr__(self) -> str:
        return brief(self, "mean", "rows", "cols", "coefficients")

    def beside(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of left @ right.T + μ + a_i + b_j."""
        n, m = np.ones(len(left)), np.ones(len(right))
        return (
            np.column_stack([left, self.mean * n, self.rows, n]),
            np.column_stack([right, m, m, self.cols]),
        )


class Free(NamedTuple):
    """The columns of C that have no ridge, in two kinds.

    Those of `incidence` mark groups, of which observation t is in the two ends[:, t], or in fewer.
    The rows of `others` are the rest, less the `redundant` ones. `basis` spans what they add.
    """

    incidence: sp.csr_array
    ends: Indices
    others: Matrix
    basis: Matrix
    #: Which columns of C those of `incidence` are, and which the `others`.
    marking: Indices
    kept: Indices
    #: The columns that are exact combinations of those, on the observations that count.
    redundant: Indices
    #: Why no proof can deal with the `others`, if none can.
    obstacle: ValueError | None


@dataclass(frozen=True, eq=False)
class Design:
    """C, and the ridge on each of its columns. `sizes` are the lengths of μ, a, b and β."""

    matrix: sp.csr_array
    ridge: Vector
    sizes: tuple[int, int, int, int]
    #: Which observations count. Only they can tell one column from another.
    counted: Any = True

    def design(self, cells: Cells) -> Design:
        """Itself, so that it can stand for the `Effects` of a problem that was rearranged."""
        return self

    def split(self, theta: Vector | None, shape: Shape) -> FittedEffects:
        """θ, by name. None is 0."""
        whole = np.zeros(len(self.ridge)) if theta is None else theta
        mean, *lines, coefficients = np.split(whole, np.cumsum(self.sizes)[:-1])
        a, b = (own if own.size else np.zeros(k) for own, k in zip(lines, shape, strict=True))
        return FittedEffects(float(mean.sum()), a, b, coefficients)

    def joined(self, named: Mapping[str, Any] | FittedEffects) -> Vector:
        """θ, from a user's effects by name. Those that are left out are 0."""
        given = named._asdict() if isinstance(named, FittedEffects) else named
        names, parts = FittedEffects._fields, []
        if not isinstance(given, Mapping) or not set(given) <= set(names):
            raise ValueError(f"effects must be a dict with keys among {', '.join(names)}")
        for name, size in zip(names, self.sizes, strict=True):
            own = finite_array(f"effects[{name!r}]", np.ravel(given.get(name, np.zeros(size))), 1)
            if len(own) != size and (size or own.any()):
                raise ValueError(
                    f"effects[{name!r}] has {len(own):,} values, but the problem has {size:,}; "
                    "state the problem with the same effects as the answer"
                )
            parts.append(own[:size])
        return np.concatenate(parts)

    @property
    def independent(self) -> Indices:
        """Columns of C that are enough for an optimum, and leave it only one choice of θ."""
        held = np.flatnonzero((self.ridge > 0) & (abs(self.matrix).sum(axis=0) > 0))
        if self.ridge.all():
            return held
        free = self.free
        nodes = self._forest(free.incidence, free.ends).nodes
        return np.concatenate([free.marking[nodes], free.kept, held])

    def _forest(self, incidence: sp.csr_array, ends: Indices) -> Forest:
        return Forest(incidence, ends, np.flatnonzero(np.broadcast_to(self.counted, len(ends.T))))

    def require_separable(self) -> None:
        """Refuse covariates that are too many, or nearly but not exactly collinear."""
        if self.free.obstacle:
            raise self.free.obstacle

    def rounding(self, theta: Vector) -> Vector:
        """A bound on the error of C @ θ, and of its share in a sum with another number."""
        share = (longest_row(self.matrix) + 2) * EPS
        return share * (abs(self.matrix) @ np.abs(theta))

    def penalty(self, theta: Vector) -> Bounds:
        """Σ ridge_j·θ_j²/2."""
        total = float((self.ridge * theta * theta).sum()) / 2
        return Bounds(total, total).widened(SUM_ERROR)

    def conjugate(self, sums: Vector) -> float:
        """The conjugate of the ridge at Cᵀz = `sums`, whose free part is taken to be 0."""
        held = self.ridge > 0
        return float((sums[held] / self.ridge[held] * sums[held]).sum()) / 2

    @cached_property
    def free(self) -> Free:
        """The free columns."""
        count, is_free = self.matrix.shape[0], self.ridge == 0
        cuts = pairwise(np.cumsum([0, *self.sizes]))
        mean, *rest = (start + np.flatnonzero(is_free[start:end]) for start, end in cuts)
        implied = any(0 < len(rest[side]) == self.sizes[side + 1] for side in (0, 1))
        ends, marking, others = np.full((2, count), -1), mean[:0], mean[:0]
        slots = list(ends)
        for columns in filter(len, [*rest, *[mean] * (not implied)]):
            if slots and (group := _groups(self.matrix[:, columns])) is not None:
                slots.pop()[:] = np.where(group < 0, -1, len(marking) + group)
                marking = np.append(marking, columns)
            else:
                others = np.append(others, columns)
        ends[ends < 0] = size = len(marking)
        marks = np.ones(ends.size), ends.T.ravel(), np.arange(0, ends.size + 1, 2)
        incidence = sp.csr_array(marks, (count, size + 1))[:, :size]
        redundant, basis, obstacle = self._sorted_out(others, incidence, ends)
        kept = np.setdiff1d(others, redundant)
        dense = self.matrix[:, kept[: len(basis)]].toarray(order="F").T
        return Free(incidence, ends, dense, basis, marking, kept, redundant, obstacle)

    def _sorted_out(
        self, columns: Indices, incidence: sp.csr_array, ends: Indices
    ) -> tuple[Indices, Matrix, ValueError | None]:
        """The redundant ones among these columns; a basis for what the rest add; any obstacle.

        A QR factorisation with pivoting names the suspects, and whole numbers judge each of them.
        """
        count = len(ends.T)
        if (too_many := excess_of_covariates(len(columns), count)) or not len(columns):
            return columns[:0], np.zeros((0, count)), too_many
        counted, forest = np.broadcast_to(self.counted, count), self._forest(incidence, ends)
        dense = self.matrix[:, columns].toarray() * counted[:, None]
        lengths = _column_lengths(dense)
        residual = forest.residual(dense / lengths) * counted[:, None]
        # Pivoting is slow on a tall matrix, so it is done on that matrix's triangle.
        basis, triangle = scipy.linalg.qr(residual, overwrite_a=True, mode="economic")
        rotation, triangle, order = scipy.linalg.qr(triangle, pivoting=True)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > COLLINEAR)
        basis = rotation[:, :rank].T @ basis.T
        shares = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
        for k in range(rank, len(order)):
            parts = order[:rank][np.abs(shares[:, k - rank]) > _NO_PART]
            if not is_combination(forest, dense[:, [*parts, order[k]]], np.flatnonzero(counted)):
                obstacle = ValueError(
                    f"covariate {columns[order[k]] - sum(self.sizes[:3])} is within "
                    f"{max(np.linalg.norm(triangle[rank:, k]), EPS):.0e} of a combination of the "
                    "other effects, but is not seen to be exactly one, so no proof can tell them "
                    "apart; drop it, or subtract that combination"
                )
                return columns[order[rank:k]], basis, obstacle
        return columns[order[rank:]], basis, None


def excess_of_covariates(covariates: int, count: int) -> TooLargeError | None:
    """The error for more covariates, on `count` observations, than a proof can hold densely."""
    if covariates <= min(MAX_COVARIATES, MAX_COVARIATE_CELLS // count):
        return None
    return TooLargeError(
        f"{covariates:,} covariates for {count:,} observations are past the limit of "
        f"{MAX_COVARIATES:,}, and of {MAX_COVARIATE_CELLS:,} numbers; use fewer, or give "
        "those that describe rows or columns as Features"
    )


def _column_lengths(dense: Matrix) -> Vector:
    """The length of each covariate, or 1 if it is 0. Refuses one that is out of range."""
    with np.errstate(all="ignore"):
        lengths = np.where(dense.any(axis=0), np.linalg.norm(dense, axis=0), 1.0)
    if not ((lengths > _SMALLEST) & (lengths < 1 / _SMALLEST)).all():
        raise ValueError(f"a covariate is below {_SMALLEST:g} or above its inverse; rescale it")
    return lengths


def _groups(block: sp.csr_array) -> Indices | None:
    """Each observation's column, or −1, if the columns only mark groups that are disjoint."""
    marks = block.tocoo()
    marks.eliminate_zeros()
    group, value = np.full(block.shape[0], -1), np.zeros(block.shape[1])
    group[marks.row], value[marks.col] = marks.col, marks.data
    disjoint = np.count_nonzero(group >= 0) == marks.nnz
    return group if disjoint and (value[marks.col] == marks.data).all() else None
