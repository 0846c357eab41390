"""The entries ⟨A_s, G⟩ of a symmetric matrix G, held in one of three ways.

A row or a column of G is called a node. Most entries are products a_sᵀ G b_s, so that A_s is
(a_s b_sᵀ + b_s a_sᵀ)/2. An entry that is a cell has unit vectors for a_s and b_s, so `Cells` keeps
only their two nodes, and multiplies by indexing. With features, a_s and b_s may be any vectors, and
`DenseProducts` keeps them whole. `Coefficients` holds any A_s at all.

The adjoint of these entries takes numbers e_s to Σ_s e_s·A_s. A *slack* is that matrix plus
diag(μ)/2, for some weights μ.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, Operator, ThroughFeatures
from convexmc.solvers.tuning import WORK_PER_FEATURE_PRODUCT


class Products(ABC):
    """What the interior-point method needs of its entries."""

    @classmethod
    @abstractmethod
    def of(cls, operator: Any, norm: BlockNorm, which: Indices) -> Products:
        """Some of the operator's entries, as entries of the matrix G that holds X."""

    @abstractmethod
    def entries(self, block: Matrix) -> Vector:
        """The entries, where G is the `block`."""

    @abstractmethod
    def slack(self, e: Vector, weights: Vector) -> Matrix:
        """The slack of the numbers e and the weights μ."""

    @abstractmethod
    def couplings(self, scaling: Matrix, rows: slice) -> tuple[Matrix, Matrix]:
        """For each s in `rows`, the entries of N·A_s·N up to the last of them, and its diagonal.

        N is the `scaling`.
        """

    @staticmethod
    @abstractmethod
    def work_of_couplings(unknowns: int, nodes: int) -> float:
        """The multiplications that `couplings` adds to the cost of a Newton matrix."""

    def start(self, weights: Vector, within: Callable[[Vector], Vector], signs: Vector) -> Vector:
        """A z for which the slack of signs·z is positive definite. The `signs` are 0 or 1.

        `within(limits)` proposes a z with |z_s| ≤ limits_s/4. Here z begins at the size of a
        weight, and shrinks until it passes.
        """
        z = within(np.full(len(signs), weights.mean()))
        while np.linalg.eigvalsh(self.slack(signs * z, weights))[0] <= 0:
            z /= 4
        return z


def _couplings_of_products(
    a: Any, b: Any, times: Callable[[Matrix, Any], Matrix], scaling: Matrix, rows: slice
) -> tuple[Matrix, Matrix]:
    """`couplings` for products, where `times` multiplies a matrix by each of some a_s or b_s.

    Entry t of N·A_s·N is (a_sᵀNa_t·b_sᵀNb_t + a_sᵀNb_t·b_sᵀNa_t)/2, and its diagonal is Na_s·Nb_s.
    """
    scaled_a, scaled_b = (np.ascontiguousarray(times(scaling, own[rows]).T) for own in (a, b))
    half_a, a, b = scaled_a / 2, a[: rows.stop], b[: rows.stop]
    couplings = times(half_a, a) * times(scaled_b, b)
    couplings += times(half_a, b) * times(scaled_b, a)
    return couplings, scaled_a * scaled_b


@dataclass(frozen=True)
class Cells(Products):
    """The entries G[a[s], b[s]]."""

    a: Indices
    b: Indices

    @classmethod
    def of(cls, operator: Entries, norm: BlockNorm, which: Indices) -> Cells:
        first_column = norm.slices[-1].start  # the node at which the columns of X begin
        return cls(operator.rows[which], first_column + operator.cols[which])

    def entries(self, block: Matrix) -> Vector:
        return block[self.a, self.b]

    def slack(self, e: Vector, weights: Vector) -> Matrix:
        half = np.diag(weights / 4)
        np.add.at(half, (self.a, self.b), e / 2)
        return half + half.T

    def couplings(self, scaling: Matrix, rows: slice) -> tuple[Matrix, Matrix]:
        return _couplings_of_products(self.a, self.b, lambda m, k: m.take(k, 1), scaling, rows)

    @staticmethod
    def work_of_couplings(unknowns: int, nodes: int) -> float:
        """Indexing takes no multiplications."""
        return 0.0

    def start(self, weights: Vector, within: Callable[[Vector], Vector], signs: Vector) -> Vector:
        """Cells have a limit in closed form.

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
class DenseProducts(Products):
    """The entries a[s] @ G @ b[s]."""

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

    def couplings(self, scaling: Matrix, rows: slice) -> tuple[Matrix, Matrix]:
        return _couplings_of_products(self.a, self.b, lambda m, v: m @ v.T, scaling, rows)

    @staticmethod
    def work_of_couplings(unknowns: int, nodes: int) -> float:
        """Each entry of the Newton matrix takes a few inner products over the nodes."""
        return WORK_PER_FEATURE_PRODUCT * (unknowns**2 * nodes)


@dataclass(frozen=True)
class Coefficients(Products):
    """The entries `matrix` @ X.ravel(), where X is the part of G that the `norm` says it is."""

    matrix: Matrix
    norm: BlockNorm

    @classmethod
    def of(cls, operator: Operator, norm: BlockNorm, which: Indices) -> Coefficients:
        return cls(operator.matrix()[which].toarray(), norm)

    def entries(self, block: Matrix) -> Vector:
        return self.matrix @ block[self._corner].ravel()

    def slack(self, e: Vector, weights: Vector) -> Matrix:
        half = np.diag(weights / 4)
        half[self._corner] += (e / 2 @ self.matrix).reshape(self.norm.shape)
        return half + half.T

    def couplings(self, scaling: Matrix, rows: slice) -> tuple[Matrix, Matrix]:
        of_rows, of_cols = self._corner
        coefficients = self.matrix[rows].reshape(-1, *self.norm.shape)
        one_half = (
            scaling[:, of_rows] @ coefficients @ scaling[of_cols]
        )  # the other is its transpose
        corners = (one_half + one_half.mT)[:, of_rows, of_cols].reshape(len(one_half), -1) / 2
        return corners @ self.matrix[: rows.stop].T, np.diagonal(one_half, axis1=1, axis2=2)

    @staticmethod
    def work_of_couplings(unknowns: int, nodes: int) -> float:
        """Each unknown takes two matrix products, and each pair a sum over the cells."""
        return WORK_PER_FEATURE_PRODUCT * unknowns * nodes**2 * (nodes + unknowns / 8)

    @property
    def _corner(self) -> tuple[slice, slice]:
        return self.norm.slices[0], self.norm.slices[-1]


def products_for(operator: Operator) -> type[Products]:
    """The class that holds this operator's entries at least cost."""
    special: dict[type, type[Products]] = {Entries: Cells, ThroughFeatures: DenseProducts}
    return special.get(type(operator), Coefficients)
