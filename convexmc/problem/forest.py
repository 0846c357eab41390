"""A spanning forest of the graph whose nodes are effects and whose edges are observations."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix


class Forest:
    """The forest that takes its edges from `preferred` as early as it can.

    Observation t joins the nodes ends[:, t]. The last node stands for no effect at all. With G the
    incidence matrix, the forest's edges and all nodes but a root of each tree give a square part of
    G that is triangular in ones, so solving with it is exact on integers.
    """

    def __init__(self, incidence: sp.csr_array, ends: Indices, preferred: Indices) -> None:
        from scipy.sparse.csgraph import connected_components, minimum_spanning_tree  # slow
        from scipy.sparse.linalg import splu

        size = incidence.shape[1] + 1
        a, b = ends[:, preferred]
        first = np.unique(a * np.int64(size) + b, return_index=True)[1]
        pairs = a[first].astype(np.int32), b[first].astype(np.int32)
        tree = minimum_spanning_tree(sp.csr_array((first + 1.0, pairs), (size, size)))
        count, part = connected_components(tree, directed=False)
        roots = np.zeros(count, int)
        np.maximum.at(roots, part, np.arange(size))
        self.edges: Indices = preferred[tree.data.astype(int) - 1]
        self._incidence, self.nodes = incidence, np.delete(np.arange(size), roots)
        self._square = splu(incidence[self.edges][:, self.nodes].tocsc())

    def balanced(self, z: Matrix) -> Matrix:
        """z, changed along the forest so that its sum at every node is 0."""
        moved = z.copy()
        moved[self.edges] -= self._square.solve((self._incidence.T @ z)[self.nodes], "T")
        return moved

    def residual(self, columns: Matrix) -> Matrix:
        """What is left of each column when the effects fit it exactly along the forest."""
        effects = np.zeros((self._incidence.shape[1], *columns.shape[1:]))
        effects[self.nodes] = self._square.solve(columns[self.edges])
        return columns - self._incidence @ effects
