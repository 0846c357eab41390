"""A spanning forest of the graph whose nodes are groups, and whose edges are entries.

With row and column effects, each row and each column is a group, and the entry in cell (i, j) is an
edge between two of them. The effects' design matrix is then the graph's incidence matrix. Along a
forest its equations are solved by adding and subtracting alone, which is exact on whole numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix

#: A number is cut into digits of this many bits. Sums of such digits along a forest are exact.
DIGIT_BITS = 24


class Incidence(NamedTuple):
    """Entry t is in the groups ends[:, t], which `matrix` marks with ones in its row t.

    One more node, numbered after the groups, stands for "no group" in an entry that has only one,
    or none. It has no column in `matrix`.
    """

    matrix: sp.csr_array
    ends: Indices

    @classmethod
    def of(cls, groupings: Sequence[Indices], count: int, size: int) -> Incidence:
        """From up to two vectors that give each of `count` entries one of `size` groups, or −1."""
        ends = np.full((2, count), size)
        for end, group in zip(ends, groupings, strict=False):
            end[:] = np.where(group < 0, size, group)
        marks = np.ones(ends.size), ends.T.ravel(), np.arange(0, ends.size + 1, 2)
        return cls(sp.csr_array(marks, (count, size + 1))[:, :size], ends)


class Forest:
    """A spanning forest whose `edges` are among the entries `preferred`, the earliest first.

    Each tree has one root, and the other groups are the `nodes`. The edges and the nodes pick a
    square part of the incidence matrix that is a permuted triangle with a diagonal of ones.
    """

    def __init__(self, incidence: Incidence, preferred: Indices) -> None:
        from scipy.sparse.csgraph import connected_components, minimum_spanning_tree  # slow
        from scipy.sparse.linalg import splu

        self._matrix, size = incidence.matrix, incidence.matrix.shape[1] + 1
        a, b = incidence.ends[:, preferred]
        # Of any entries that join the same two groups, only the first can be an edge.
        pair_numbers = a * np.int64(size) + b
        first = np.unique(pair_numbers, return_index=True)[1]
        pairs = a[first].astype(np.int32), b[first].astype(np.int32)
        # An edge weighs its place in `preferred`, plus 1 because a weight of 0 means no edge.
        tree = minimum_spanning_tree(sp.csr_array((first + 1.0, pairs), (size, size)))
        count, component = connected_components(tree, directed=False)
        # The root of a tree is its node with the highest number, so "no group" is always a root.
        roots = np.zeros(count, int)
        np.maximum.at(roots, component, np.arange(size))
        self.edges: Indices = preferred[tree.data.astype(int) - 1]
        self.nodes: Indices = np.delete(np.arange(size), roots)
        self._square = splu(self._matrix[self.edges][:, self.nodes].tocsc())

    def balanced(self, z: Matrix) -> Matrix:
        """z, which has a row for each entry, changed on the edges to sum to 0 at every node."""
        changed = z.copy()
        changed[self.edges] -= self._square.solve((self._matrix.T @ z)[self.nodes], "T")
        return changed

    def residual(self, columns: Matrix) -> Matrix:
        """Each column less the effects, one for each group, that fit it exactly on the edges."""
        effects = np.zeros((self._matrix.shape[1], *columns.shape[1:]))
        effects[self.nodes] = self._square.solve(columns[self.edges])
        return columns - self._matrix @ effects

    def exact_residuals(self, column: Matrix) -> Iterator[Matrix]:
        """The `residual` of each digit of the column in base 2^DIGIT_BITS, highest first.

        They are whole numbers with no rounding. Each times the place value of its digit, they add
        up to the column's residual.
        """
        exponent = int(np.frexp(np.abs(column).max())[1])
        while column.any():
            exponent -= DIGIT_BITS
            digits = np.trunc(np.ldexp(column, -exponent))
            column = column - np.ldexp(digits, exponent)
            yield self.residual(digits)
