"""Matrices that are never formed, and offer only `@` and `.T`.

SciPy's `LinearOperator` is the same idea. It is not used here because it is slower. It checks its
operand in every product, which adds about 4% to a 20 × 20 solve, and importing it takes as long as
three such solves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from convexmc.linalg.arrays import Matrix, Shape, Vector


class Product:
    """The product of several matrices, which are applied one at a time."""

    def __init__(self, *factors: Any) -> None:
        self.factors = factors

    @property
    def shape(self) -> Shape:
        """The shape of the product."""
        return self.factors[0].shape[0], self.factors[-1].shape[1]

    def __matmul__(self, block: Matrix) -> Matrix:
        for factor in reversed(self.factors):
            block = factor @ block
        return block

    @property
    def T(self) -> Product:
        """The transpose."""
        return Product(*(factor.T for factor in reversed(self.factors)))


class LazySum:
    """The sum of several matrices, which are applied one at a time."""

    def __init__(self, *terms: Any) -> None:
        self.terms = terms

    def __matmul__(self, block: Matrix) -> Matrix:
        first, *others = (term @ block for term in self.terms)
        return sum(others, first)

    @property
    def T(self) -> LazySum:
        """The transpose."""
        return LazySum(*(term.T for term in self.terms))


@dataclass(frozen=True)
class Diagonal:
    """The matrix diag(entries)."""

    entries: Vector

    def __matmul__(self, block: Matrix) -> Matrix:
        return self.entries[:, None] * block

    @property
    def T(self) -> Diagonal:
        """The transpose, which is the same matrix."""
        return self


@dataclass(frozen=True)
class PlusLowRank:
    """The sum base + left @ right.T. The base is usually sparse."""

    base: Any
    left: Matrix
    right: Matrix

    def __matmul__(self, block: Matrix) -> Matrix:
        return self.base @ block + self.left @ (self.right.T @ block)

    @property
    def T(self) -> PlusLowRank:
        """The transpose."""
        return PlusLowRank(self.base.T, self.right, self.left)


def conjugate_gradients(
    apply: Callable[[Vector], Vector], right_side: Vector, rtol: float, atol: float, steps: int
) -> Vector:
    """About the x with apply(x) = right_side, for a positive semidefinite linear map.

    It stops after `steps`, or when the residual is below `atol` or the share `rtol` of the first.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    matrix = LinearOperator((len(right_side),) * 2, apply, dtype=float)
    return cg(matrix, right_side, rtol=rtol, atol=atol, maxiter=steps)[0]
