"""Row equilibration: the scaling of a general operator that presolve gives to solvers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Mask, Matrix, Vector
from convexmc.program.corrections import Corrector, Reach
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Groups, Operator
from convexmc.program.program import Program


def row_scales(program: Program) -> tuple[float, Vector]:
    """The typical length of an observation's row of coefficients, and a factor for each entry.

    A constraint means the same at any scale, so its factor gives its row that typical length. The
    scale of a loss is part of the problem, so its entries keep the factor 1, as do any bounds that
    share them.
    """
    count, group = len(program.operator), program.operator.groups.number
    squares, weighted = program.operator.squared_lengths, program.function.weights[:count] > 0
    typical = float(np.sqrt(squares[weighted].mean())) or 1.0
    in_loss = np.bincount(group, weighted & ~program.limited[:count])[group] > 0
    return typical, np.where(
        in_loss | (squares == 0), 1.0, typical / np.sqrt(squares + (squares == 0))
    )


@dataclass(frozen=True, eq=False)
class RowScaled(Operator):
    """The `inner` operator, with each entry multiplied by its own of the `scales`."""

    inner: Operator
    scales: Vector

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", self.inner.shape)
        object.__setattr__(self, "coefficient_error", self.inner.coefficient_error + EPS)

    def __len__(self) -> int:
        return len(self.scales)

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self.scales * self.inner.apply(left, right)

    def adjoint(self, z: Vector) -> Any:
        return self.inner.adjoint(self.scales * z)

    def adjoint_factors(self, z: Vector) -> list[Any]:
        return self.inner.adjoint_factors(self.scales * z)

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self.inner.products(self.scales * z, left, right)

    def hessian_diagonal(self, h: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self.inner.hessian_diagonal(self.scales**2 * h, left, right)

    def cross_curvatures(self, h: Vector, left: Matrix, right: Matrix) -> Matrix:
        return self.inner.cross_curvatures(self.scales**2 * h, left, right)

    def matrix(self) -> sp.csr_array:
        return sp.diags_array(self.scales, format="csr") @ self.inner.matrix()

    def with_coefficients(self, change: Callable[[Any], Any]) -> RowScaled:
        return RowScaled(self.inner.with_coefficients(change), change(self.scales))

    def with_cells(self, change: Callable[[Any], Any]) -> RowScaled:
        return RowScaled(self.inner.with_cells(change), self.scales)

    def corrector(self, choices: Sequence[Mask], norm: BlockNorm, reach: Reach) -> Corrector:
        """None is sought. It would be costly, and only the proof, which has its own, needs one."""
        return Corrector.none(len(self))

    @property
    def squared(self) -> RowScaled:
        return RowScaled(self.inner.squared, self.scales**2)

    @property
    def groups(self) -> Groups:
        return self.inner.groups

    @property
    def coefficient_count(self) -> int:
        return self.inner.coefficient_count

    def work(self, rank: float) -> float:
        return self.inner.work(rank)
