"""The problem's operator and effects, on stacked factors W = [U; V], in either precision."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lanczos import Product
from convexmc.linalg.pattern import Pattern
from convexmc.problem.forms import Problem
from convexmc.solvers.lowrank.correlation import Correlation


class Operator:
    """x = A(UVᵀ) + Cθ, and the products that its derivatives need. `shape` is that of X."""

    def __init__(self, problem: Problem) -> None:
        data, design = problem.data, problem.design
        self.cells, self.shape = Pattern(data.rows, data.cols, data.shape), problem.shape
        self.ridge = design.ridge
        #: The rows of W that have features, with how those are correlated.
        self.correlations: list[tuple[slice, Correlation]] = []
        self._design = cache(design.matrix.astype)
        self._transposed = cache(lambda dtype, power: (self._design(dtype) ** power).T)

    def entries(self, factors: Matrix, effects: Vector) -> Vector:
        """x."""
        x = self.cells.sample(*self.lifted(factors))
        return x + self.of_effects(effects) if effects.size else x

    def of_effects(self, effects: Vector) -> Vector:
        """Cθ."""
        return self._design(effects.dtype) @ effects

    def sums(self, z: Vector, power: int = 1) -> Vector:
        """Cᵀz, with each entry of C to a power."""
        return self._transposed(z.dtype, power) @ z

    def lifted(self, stacked: Matrix) -> tuple[Matrix, Matrix]:
        """The two factors of the matrix whose cells are seen."""
        return stacked[: self.shape[0]], stacked[self.shape[0] :]

    def products(self, z: Vector, stacked: Matrix, diagonal: Vector | None = None) -> Matrix:
        """(diag(diagonal) + [[0, Z], [Zᵀ, 0]])·stacked, for Z = A*(z)."""
        return self.cells.products(z, stacked, diagonal)

    def diagonal(self, h: Vector, factors: Matrix) -> Matrix:
        """The second derivative of Σ h_t·x_t²/2 in each entry of the factors."""
        return self.cells.products(h, np.square(factors))

    def matrix(self, z: Vector, roots: Vector | None = None) -> Any:
        """Z, with its rows and columns divided by `roots`, as something that has `@` and `.T`."""
        if roots is not None and (roots != 1).any():
            a, b = np.split(roots, [self.shape[0]])
            z = z / (a.take(self.cells.rows) * b.take(self.cells.cols))
        return self.cells.matrix(z)

    def among(self, z: Vector, lines: NDArray[np.bool_]) -> Vector:
        """For each row and column of Z, the total size of its entries in some of the others."""
        return self.products(np.abs(z), lines[:, None].astype(z.dtype))[:, 0]

    def shares(self, p: Vector) -> Vector:
        """√(p_i q_j) for each observation. Near an optimum, Z is in proportion to it."""
        rows, cols = np.split(np.sqrt(p), [self.shape[0]])
        return rows.take(self.cells.rows) * cols.take(self.cells.cols)


class FeatureOperator(Operator):
    """The same through features, where the cells see F·W for F = diag(A, B)."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.features
        given = problem.features.sides
        self._sides = cache(
            lambda dtype, power=1: [a if a is None else (a**power).astype(dtype) for a in given]
        )
        n, ends = self.shape[0], (self.cells.rows, self.cells.cols)
        for rows, features, lines in zip((slice(n), slice(n, None)), given, ends, strict=True):
            if features is not None:
                self.correlations.append((rows, Correlation(features, np.bincount(lines))))
        self._turned = cache(lambda *key: [a if a is None else a.T for a in self._sides(*key)])
        self._last: tuple[Matrix | None, Any] = None, None  # a gradient needs it a second time

    def lifted(self, stacked: Matrix) -> tuple[Matrix, Matrix]:
        if self._last[0] is not stacked:
            pairs = zip(self._sides(stacked.dtype), super().lifted(stacked), strict=True)
            self._last = stacked, tuple(own if a is None else a @ own for a, own in pairs)
        return self._last[1]

    def products(self, z: Vector, stacked: Matrix, diagonal: Vector | None = None) -> Matrix:
        out = self._lowered(self.cells.products(z, np.vstack(self.lifted(stacked))), 1)
        return out if diagonal is None else out + diagonal[:, None] * stacked

    def diagonal(self, h: Vector, factors: Matrix) -> Matrix:
        return self._lowered(super().diagonal(h, np.vstack(self.lifted(factors))), 2)

    def matrix(self, z: Vector, roots: Vector | None = None) -> Any:
        a, b = self._sides(z.dtype)
        chain = [a if a is None else a.T, self.cells.matrix(z), b]
        if roots is not None:
            rows, cols = map(sp.diags_array, np.split(1 / roots, [self.shape[0]]))
            chain = [rows, *chain, cols]
        return Product(*(factor for factor in chain if factor is not None))

    def among(self, z: Vector, lines: NDArray[np.bool_]) -> Vector:
        """The entries of Z are not at hand. A product with any few signs is as large, roughly."""
        signs = np.random.default_rng(0).choice([-1, 1], (len(lines), 4)) * lines[:, None]
        return np.abs(self.products(z, signs.astype(z.dtype))).max(axis=1)

    def shares(self, p: Vector) -> Vector:
        """One number for all: features mix the weights, and Z need not follow them."""
        sides = zip(self._sides(np.dtype(float), 2), np.split(1 / p, [self.shape[0]]), strict=True)
        rows, cols = (own if a is None else a @ own for a, own in sides)
        return np.full(len(self.cells.rows), (rows.mean() * cols.mean()) ** -0.5)

    def _lowered(self, stacked: Matrix, power: int) -> Matrix:
        """Fᵀ·stacked, with each entry of F to a power."""
        parts = np.split(stacked, [self.cells.shape[0]])
        pairs = zip(self._turned(stacked.dtype, power), parts, strict=True)
        return np.vstack([own if a is None else a @ own for a, own in pairs])
