"""The lifted program: minimise Σ_t f_t(x_t) over G ⪰ 0 and θ, where x_t = ⟨A_t, G⟩ + (Cθ)_t.

Each term f_t is convex, and either smooth or linear on each side of one kink. With S = Σ z_t·A_t,
the optima are the points at which S ⪰ 0, SG = 0, Cᵀz = 0, and each z_t is a slope of f_t at x_t.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import EPS, Indices, Matrix, Vector, longest_row
from convexmc.program.functions import Separable

#: Added to residuals, this is above whatever they, or their squares, lose to underflow.
FLOOR = 1e-30


class LiftedPoint(NamedTuple):
    """G = WWᵀ, θ and z."""

    w: Matrix
    theta: Vector
    z: Vector


class Units(NamedTuple):
    """What 1 stands for in the problem's own units: in x, z, each row of W, and θ."""

    x: Vector
    z: Vector
    w: Vector
    theta: Vector


@dataclass(eq=False)
class Lifted:
    """The terms, one entry of each vector for each, and the units that they are measured in."""

    #: Row t is A_t, which is symmetric, flattened. X is G[:split, split:].
    maps: sp.csr_array
    design: sp.csr_array
    split: int
    #: The first this many of θ are the effects, and the rest belong to the norm.
    effect_count: int
    #: The columns of C that span the others, and the changes in θ, in the problem's units, that
    #: show it. The rest of θ may be held at any value.
    moving: Indices
    null: Matrix
    #: A term that is not smooth has the slope `low` below its `kink`, and `high` above it.
    kink: Vector
    low: Vector
    high: Vector
    #: The program's own function, whose terms come first, in its own units. It has the smooth ones.
    function: Separable
    #: The cells whose bounds are the very first terms, as positions in the flattened prediction.
    bounded_cells: Indices
    #: Where a term has a second kink, which is left out, so that x must be shown to stay clear.
    wall: Vector
    #: How far x may be from what the term is evaluated at, besides the rounding of its sum.
    doubt: Vector
    #: Each entry of the true A_t is within this share of the one in `maps`.
    map_error: Vector
    #: Terms with the same number have the same x. It is negative for a ridge or the norm.
    cell: Indices
    units: Units

    def __post_init__(self) -> None:
        #: B, the linear map from G and the moving part of θ to x.
        self.matrix = sp.hstack([self.maps, self.design[:, self.moving]], "csr")
        self._whole = whole = sp.hstack([self.maps, self.design], "csr")
        self._adjoint = self.maps.T.tocsr()
        #: At least the number of terms in an entry of Bv or Bᵀz, and of other roundings in it.
        self.longest_sum = longest_row(whole) + int(np.bincount(whole.indices).max()) + 8

    def entries(self, point: LiftedPoint) -> Enclosure:
        """x."""
        block, block_error = (part.ravel() for part in accurate_product(point.w, point.w.T))
        x, error = accurate_product(self._whole, np.append(block, point.theta))
        sizes = abs(self.maps)
        error += sizes @ block_error + self.map_error * (sizes @ abs(block)) + self.doubt
        return Enclosure(x, error + FLOOR)

    def slack(self, z: Vector) -> Enclosure:
        """S."""
        s, error = accurate_product(self._adjoint, z)
        error += abs(self._adjoint) @ (self.map_error * abs(z))
        shape = len(self.units.w), len(self.units.w)
        return Enclosure(s.reshape(shape), error.reshape(shape))

    def jacobian(self, w: Matrix, terms: Any = slice(None)) -> sp.csr_array:
        """Row t is A_t·W, flattened, and then the moving part of row t of C."""
        (size, rank), rows = w.shape, self.matrix[terms]
        a = rows[:, : size**2].tocoo()
        columns = (a.col // size * rank)[:, None] + np.arange(rank)
        entries = (a.data[:, None] * w[a.col % size]).ravel(), (a.row.repeat(rank), columns.ravel())
        return sp.hstack([sp.csr_array(entries, (a.shape[0], w.size)), rows[:, size**2 :]], "csr")

    def at_kink(self, x: Vector, z: Vector, reach: Vector | float) -> Any:
        """Where x is within `reach` of a kink, or nearer to it than z is to the slope beside it."""
        pushed = z + (x - self.kink)
        return (abs(x - self.kink) <= reach) | ((self.low < pushed) & (pushed < self.high))

    def slopes(self, x: Vector) -> Vector:
        """f′(x), off the kinks."""
        z, own = np.where(x > self.kink, self.high, self.low), slice(len(self.function))
        gradient = self.function.gradient(x[own] * self.units.x[own]) / self.units.z[own]
        z[own] = np.where(np.isinf(self.kink[own]), gradient, z[own])
        return z

    def curvatures(self, x: Vector, reach: Vector | float) -> tuple[Vector, Vector]:
        """The least and the largest f″ within `reach` of x. At a kink the largest is infinite."""
        least, most = np.zeros(len(x)), np.where(abs(x - self.kink) <= reach, np.inf, 0.0)
        ends = [x + sign * (reach + 2 * EPS * abs(x)) for sign in (-1, 1)]
        own = slice(len(self.function))
        found = self.function.curvatures(*(end[own] * self.units.x[own] for end in ends))
        least[own] += found.low * (self.units.x / self.units.z)[own]
        most[own] += found.high * (self.units.x / self.units.z)[own]
        return least, most
