"""A spanning forest of the graph whose nodes are groups, and whose edges are the entries in them.

Row and column effects make such a graph. Along a forest, its equations can be solved exactly.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix

#: The binary digits in a piece of a number. Sums of such pieces along a forest are exact.
PIECE = 24


class Incidence(NamedTuple):
    """Entry t is in the groups ends[:, t], which `matrix` marks with ones in its row t.

    An entry that is in fewer than two has the number of groups in place of the missing ones.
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
    """The forest that takes its `edges` from the entries `preferred`, as early as it can.

    Each tree has one root, and the other groups are the `nodes`. The edges and the nodes give a
    square part of the incidence matrix that is triangular in ones, so solving with it is exact on
    whole numbers.
    """

    def __init__(self, incidence: Incidence, preferred: Indices) -> None:
        from scipy.sparse.csgraph import connected_components, minimum_spanning_tree  # slow
        from scipy.sparse.linalg import splu

        self._matrix, size = incidence.matrix, incidence.matrix.shape[1] + 1
        a, b = incidence.ends[:, preferred]
        first = np.unique(a * np.int64(size) + b, return_index=True)[1]  # of any parallel edges
        pairs = a[first].astype(np.int32), b[first].astype(np.int32)
        tree = minimum_spanning_tree(sp.csr_array((first + 1.0, pairs), (size, size)))
        count, component = connected_components(tree, directed=False)
        roots = np.zeros(count, int)
        np.maximum.at(roots, component, np.arange(size))  # so "no group" is always a root
        self.edges: Indices = preferred[tree.data.astype(int) - 1]
        self.nodes: Indices = np.delete(np.arange(size), roots)
        self._square = splu(self._matrix[self.edges][:, self.nodes].tocsc())

    def balanced(self, z: Matrix) -> Matrix:
        """z, changed on the edges so that its sum at every node is 0."""
        moved = z.copy()
        moved[self.edges] -= self._square.solve((self._matrix.T @ z)[self.nodes], "T")
        return moved

    def residual(self, columns: Matrix) -> Matrix:
        """What is left of each column when one number for each group fits it on the edges."""
        effects = np.zeros((self._matrix.shape[1], *columns.shape[1:]))
        effects[self.nodes] = self._square.solve(columns[self.edges])
        return columns - self._matrix @ effects

    def exact_residuals(self, column: Matrix) -> Iterator[Matrix]:
        """`residual` with no rounding, as whole numbers: its digits in base 2^PIECE, highest first."""
        exponent = int(np.frexp(np.abs(column).max())[1])
        while column.any():
            exponent -= PIECE
            piece = np.trunc(np.ldexp(column, -exponent))
            column = column - np.ldexp(piece, exponent)
            yield self.residual(piece)
