"""The linear map from a matrix X to the entries x that the loss sees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix, Shape, Vector, blocks
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.rounding import magnitudes

_GATHERED = 2**15  # numbers in a batch of factor rows, which bounds the memory that they take


class Groups(NamedTuple):
    """The distinct cells, by row and then by column: `first[k]` is the first observation of cell
    k, and `cell[t]` is the cell of observation t."""

    first: Indices
    cell: Indices


@dataclass(frozen=True, eq=False)
class Cells:
    """The operator A with A(X)_t = X[rows[t], cols[t]]. A cell may repeat."""

    rows: Indices
    cols: Indices
    shape: Shape

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        """A(X) for X = left @ right.T. X is formed only if it is no larger than the indices."""
        if not left.size:
            return np.zeros(len(self.rows))
        if len(left) * len(right) <= 2 * len(self.rows):
            return (left @ right.T).take(self.flat)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        x = np.empty(len(self.rows), dtype=np.result_type(left, right))
        for i, j, out in blocks(self.rows, self.cols, x, size=_GATHERED // left.shape[1] + 1):
            np.vecdot(left.take(i, 0), right.take(j, 0), out=out)
        return x

    def rounding(self, left: Matrix, right: Matrix) -> Vector:
        """A bound on the error of `apply`."""
        if not left.size:
            return np.broadcast_to(0.0, self.rows.shape)
        (u, v), error = product_error(left, right), np.empty(len(self.rows))
        for i, j, out in blocks(self.rows, self.cols, error):
            np.multiply(u[i], v[j], out=out)
        return error

    def adjoint(self, z: Vector) -> sp.coo_array:
        """Z = A*(z) = Σ_t z_t·e_i e_jᵀ, with the terms of a repeated cell not yet summed."""
        return sp.coo_array((z, (self.rows, self.cols)), shape=self.shape)

    def diagonal(self, h: Vector) -> sp.csr_array:
        """The diagonal of A*·diag(h)·A, in the shape of X: the total of h in each cell."""
        return self.adjoint(h).tocsr()

    def loads(self, h: Vector) -> tuple[Vector, Vector]:
        """The row and column totals of that diagonal."""
        n, m = self.shape
        return np.bincount(self.rows, h, n).astype(float), np.bincount(self.cols, h, m).astype(
            float
        )

    def absolute_sums(self, sizes: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        """M·b and Mᵀ·a, for the M = |A|*(sizes) that bounds the adjoint of any z of those sizes."""
        matrix = self.adjoint(sizes).tocsr()
        return matrix @ b, a @ matrix

    def lifted(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of the matrix whose cells are seen, which is X itself."""
        return left, right

    @property
    def ends(self) -> Indices:
        """Each observation's row and column, as two nodes. The rows' nodes are numbered first."""
        return np.array([self.rows, self.shape[0] + self.cols])

    def graph(self) -> sp.csr_array:
        """The adjacency matrix of those nodes, which the observations join."""
        ends, size = self.ends, sum(self.shape)
        return sp.csr_array((np.ones(ends.size), (ends.ravel(), ends[::-1].ravel())), (size, size))

    @property
    def flat(self) -> Indices:
        """The position of each observation's cell in X.ravel()."""
        flat = self.rows * np.int64(self.shape[1])
        flat += self.cols
        return flat

    @cached_property
    def groups(self) -> Groups:
        """The observations, grouped by cell."""
        return Groups(*np.unique(self.flat, return_index=True, return_inverse=True)[1:])


def product_error(left: Matrix, right: Matrix) -> tuple[Vector, Vector]:
    """u and v, such that u_i·v_j bounds the rounding in entry (i, j) of left @ right.T.

    An inner product of k non-zero terms is off by k·ε times the lengths of its vectors. That holds
    however each column is scaled between the factors, so they are balanced first.
    """
    a, b = (np.abs(side).max(axis=0) for side in (left, right))
    roots = np.sqrt(a) * np.sqrt(b)
    u, u_unit = magnitudes(left / np.where(a > 0, a, 1) * roots)
    v, v_unit = magnitudes(right / np.where(b > 0, b, 1) * roots)
    terms = (min(right, left, key=len) != 0).sum(axis=1).max()
    return (terms + 2) * EPS * (u_unit * v_unit) * row_lengths(u), row_lengths(v)


def renumbered(index: Indices) -> tuple[Indices, Indices]:
    """The rows or columns that occur, most frequent first, and `index` in that numbering."""
    counts = np.bincount(index)
    ids = np.flatnonzero(counts)
    ids, position = ids[np.argsort(-counts[ids], kind="stable")], np.empty_like(counts)
    position[ids] = np.arange(len(ids))
    return ids, position[index]
