"""Entries of a symmetric matrix G that are products a_sᵀ G b_s, held in one of two ways.

A row or a column of G is called a node. An entry that is a cell has unit vectors for a_s and b_s,
so `Cells` keeps only their two nodes, and multiplies by indexing. With features, a_s and b_s may
be any vectors, and `DenseProducts` keeps them whole. The two classes have the same methods.

The adjoint of these entries takes numbers e_s to Σ_s e_s·(a_s b_sᵀ + b_s a_sᵀ)/2. A *slack* is that
matrix plus diag(μ)/2, for some weights μ.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, ThroughFeatures
from convexmc.solvers.tuning import WORK_PER_FEATURE_PRODUCT


@dataclass(frozen=True)
class Cells:
    """The entries G[a[s], b[s]]."""

    a: Indices
    b: Indices

    @classmethod
    def of(cls, operator: Entries, norm: BlockNorm, which: Indices) -> Cells:
        """Some of the operator's entries, as entries of the matrix G that holds X."""
        first_column = norm.slices[-1].start  # the node at which the columns of X begin
        return cls(operator.rows[which], first_column + operator.cols[which])

    def entries(self, block: Matrix) -> Vector:
        """The entries, where G is the `block`."""
        return block[self.a, self.b]

    def slack(self, e: Vector, weights: Vector) -> Matrix:
        """The slack of the numbers e and the weights μ."""
        half = np.diag(weights / 4)
        np.add.at(half, (self.a, self.b), e / 2)
        return half + half.T

    @staticmethod
    def times(matrix: Matrix, vectors: Any) -> Matrix:
        """The matrix times each of the `vectors`, which are a slice of `a` or of `b`."""
        return matrix.take(vectors, 1)

    @staticmethod
    def work_of_times(unknowns: int, nodes: int) -> float:
        """What `times` adds to the cost of a Newton matrix. Indexing takes no multiplications."""
        return 0.0

    def start(self, weights: Vector, within: Callable[[Vector], Vector], signs: Vector) -> Vector:
        """A z for which the slack of signs·z is positive definite. The `signs` are 0 or 1.

        `within(limits)` proposes a z with |z_s| ≤ limits_s/4.

        Share each weight μ_i equally among the cells at its node. The slack is then a sum with one
        2 × 2 matrix for each cell, [[share_i, z_s], [z_s, share_j]]/2. That is positive definite if
        |z_s| < √(share_i·share_j), which is therefore the limit. A quarter of it still passes in a
        clique that has only half of some weights.
        """
        nodes = np.array([self.a, self.b])
        degrees = np.bincount(nodes.ravel())
        shares = weights[nodes] / degrees[nodes]
        return within(np.sqrt(shares).prod(axis=0))


@dataclass(frozen=True)
class DenseProducts:
    """The entries a[s] @ G @ b[s]. Each method does what that of `Cells` does."""

    a: Matrix
    b: Matrix

    @classmethod
    def of(cls, operator: ThroughFeatures, norm: BlockNorm, which: Indices) -> DenseProducts:
        row_features, column_features = operator.outer_products()
        a, b = np.zeros((2, len(which), norm.size))
        a[:, norm.slices[0]] = sp.csr_array(row_features[which]).toarray()
        b[:, norm.slices[-1]] = sp.csr_array(column_features[which]).toarray()
        return cls(a, b)

    def entries(self, block: Matrix) -> Vector:
        return np.vecdot(self.a @ block, self.b)

    def slack(self, e: Vector, weights: Vector) -> Matrix:
        half = np.diag(weights / 4) + self.a.T * (e / 2) @ self.b
        return half + half.T

    @staticmethod
    def times(matrix: Matrix, vectors: Any) -> Matrix:
        return matrix @ vectors.T

    @staticmethod
    def work_of_times(unknowns: int, nodes: int) -> float:
        """Each entry of the Newton matrix takes a few inner products over the nodes."""
        return WORK_PER_FEATURE_PRODUCT * (unknowns**2 * nodes)

    def start(self, weights: Vector, within: Callable[[Vector], Vector], signs: Vector) -> Vector:
        """z begins at the size of a weight, and shrinks until its slack is positive definite."""
        z = within(np.full(len(self.a), weights.mean()))
        while np.linalg.eigvalsh(self.slack(signs * z, weights))[0] <= 0:
            z /= 4
        return z


Products: TypeAlias = Cells | DenseProducts

#: The class that holds the entries of each kind of operator. The method takes no other kind.
PRODUCTS_FOR: dict[type, Any] = {Entries: Cells, ThroughFeatures: DenseProducts}
