"""The program's linear maps as the low-rank solvers use them: on W, and in threads.

W stacks the left factor of X on the right one. A is the program's operator, C is its design matrix,
θ holds the effects, and Z = A*(z). Each result has the precision of the arguments.
"""

from __future__ import annotations

from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from convexmc.linalg.arrays import Mask, Matrix, Vector, longest_row
from convexmc.linalg.lazy import Diagonal, Product
from convexmc.linalg.pattern import Pattern
from convexmc.program.operators import Entries
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.correlation import Correlation


class ThreadedEntries(Entries):
    """`Entries`, with its products shared among threads. Its adjoint offers only `@` and `.T`."""

    def apply(self, left: Matrix, right: Matrix) -> Vector:
        return self._pattern.sample(left, right)[self._orders[1]]

    def adjoint(self, z: Vector) -> Any:
        return self._pattern.matrix(z[self._orders[0]])

    def products(self, z: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self._pattern.products(z[self._orders[0]], left, right)

    @cached_property
    def _orders(self) -> tuple[Any, Any]:
        """The order that sorts the cells, and its inverse. Presolve has usually sorted them."""
        if (np.diff(self.flat) >= 0).all():
            return slice(None), slice(None)
        order = np.argsort(self.flat, kind="stable")
        return order, np.argsort(order)

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self.rows[self._orders[0]], self.cols[self._orders[0]], self.shape)


class Kernel:
    """The entries x = A(X) + Cθ, and the products that their derivatives need.

    A vector such as z, or the fit's curvature h, has one number for each of the program's entries.
    The first `count` of those depend on X, and any others on θ alone.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.norm, self.count = program, program.norm, len(program.operator)
        self.effect_count = program.design.size
        #: The rows of W that have correlated features, with how they are correlated.
        sides = zip(self.norm.slices, program.operator.feature_matrices(), strict=False)
        self.correlations = [
            (rows, Correlation(features, np.bincount(index)))
            for rows, (features, index) in sides
            # Features are correlated only if some row of the data has more than one.
            if longest_row(features) > 1 and self.norm.rectangular
        ]
        # A and C are converted once for each precision.
        operator = program.operator.with_cells(threaded)
        self._operator = cache(
            lambda dtype: operator.with_coefficients(lambda c: c.astype(dtype, copy=False))
        )
        self._effects = (
            _DesignProducts(program.design.matrix) if self.effect_count else _NoColumns()
        )

    def entries(self, factors: Matrix, theta: Vector) -> Vector:
        """The entries x, for W and θ."""
        x = self._operator(factors.dtype).apply(*self.norm.split(factors))
        return self._effects.added(x.astype(factors.dtype, copy=False), theta)

    def of_matrix(self, x: Vector, theta: Vector) -> Vector:
        """A(X), from the entries x that X and θ give."""
        return self._effects.added(x[: self.count], -theta)[: self.count]

    def effect_sums(self, z: Vector, power: int = 1) -> Vector:
        """Cᵀz, with each entry of C to a power. The power 2 gives the diagonal of Cᵀ·diag(z)·C."""
        return self._effects.sums(z, power)

    def add_products(self, z: Vector, factors: Matrix, total: Matrix) -> Matrix:
        """Add the gradient in W of ⟨z, x⟩, which is [[0, Z], [Zᵀ, 0]]·W, to `total`."""
        operator = self._operator(factors.dtype)
        products = operator.products(z[: self.count], *self.norm.split(factors))
        return self.norm.add_to(total, *products)

    def hessian_diagonal(self, h: Vector, factors: Matrix) -> Matrix:
        """The second derivative of Σ h_t·x_t²/2 in each entry of W."""
        operator = self._operator(factors.dtype)
        diagonals = operator.hessian_diagonal(h[: self.count], *self.norm.split(factors))
        return self.norm.add_to(np.zeros_like(factors), *diagonals)

    def cross_curvatures(self, h: Vector, factors: Matrix) -> Matrix:
        """Σ h_t·A(uvᵀ)_t², for each column u of the left factor and each v of the right."""
        operator = self._operator(factors.dtype)
        return operator.cross_curvatures(h[: self.count], *self.norm.split(factors))

    def adjoint(self, z: Vector, roots: Vector | None = None) -> Product:
        """Z = A*(z), with its rows and columns divided by any `roots`, one for each row of W."""
        factors = self._operator(z.dtype).adjoint_factors(z[: self.count])
        if roots is None or (roots == 1).all():
            return Product(*factors)
        rows, cols = map(Diagonal, self.norm.split(1 / roots))
        return Product(rows, *factors, cols)

    def sizes_among(self, z: Vector, chosen: Mask) -> Vector:
        """For each row of Z, about the total size of its entries in the `chosen` columns.

        Likewise for each column, in the `chosen` rows. The mask and the result list the rows of Z
        and then its columns, as the rows of W do.
        """
        signs = np.random.default_rng(0).choice([-1, 1], (len(chosen), tuning.PROBES))
        probes = (chosen[:, None] * signs).astype(z.dtype)
        sizes = self._operator(z.dtype).adjoint_sizes(z[: self.count], *self.norm.split(probes))
        largest = (own.max(axis=1) for own in sizes)
        return self.norm.add_to(np.zeros(len(chosen), z.dtype), *largest)


class _DesignProducts:
    """Products with the design matrix C, in the precision of their arguments."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self._matrix = cache(partial(_powered, matrix))
        self._transposed = cache(lambda dtype, power: self._matrix(dtype, power).T)

    def added(self, x: Vector, theta: Vector) -> Vector:
        """Cθ, with x added to its first entries."""
        total = self._matrix(theta.dtype, 1) @ theta
        total[: len(x)] += x
        return total

    def sums(self, z: Vector, power: int) -> Vector:
        """Cᵀz, with each entry of C to a power."""
        return self._transposed(z.dtype, power) @ z


class _NoColumns:
    """`_DesignProducts` for a C with no columns, where a product would only waste a pass."""

    def added(self, x: Vector, theta: Vector) -> Vector:
        return x

    def sums(self, z: Vector, power: int) -> Vector:
        return z[:0]


def threaded(cells: Entries) -> ThreadedEntries:
    """The same cells, with the faster products."""
    return ThreadedEntries(cells.rows, cells.cols, cells.shape)


def _powered(matrix: sp.csr_array, dtype: DTypeLike, power: int) -> sp.csr_array:
    """The matrix with its entries in this type and to this power. It shares the indices."""
    matrix.sum_duplicates()  # so that nothing sorts the shared indices later
    entries = matrix.data.astype(dtype, copy=False)
    entries = entries if power == 1 else entries**power
    return sp.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)
