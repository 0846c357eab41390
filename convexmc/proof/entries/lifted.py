"""The lifted program: minimise Σ_t f_t(x_t) over G ⪰ 0 and θ, where x_t = ⟨A_t, G⟩ + (Cθ)_t.

A *term* here is one f_t, of a single number, and not a whole `Term` of a program. X is the corner
of G, and the norm is among the terms. Each f_t is convex. It is either smooth, or linear on each
side of one breakpoint, as |x| is. With the dual slack matrix S = Σ z_t·A_t, the optimality
conditions are

    S ⪰ 0,   SG = 0,   Cᵀz = 0,   and each z_t is a subgradient of f_t at x_t.

B is the whole linear map from G and θ to x. A term is *active* if its x_t is at its breakpoint.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import EPS, Indices, Mask, Matrix, Vector, longest_row
from convexmc.program.functions import Ranges, Separable

#: Added to residuals, this is above whatever they, or their squares, lose to underflow.
RESIDUAL_FLOOR = 1e-30

# A product with B also meets a few roundings outside its sum: in each multiplication, in a scaling
# by a weight or by √2, and in making Q's columns unit vectors. This is a margin above their number.
_OTHER_ROUNDINGS = 8


class LiftedPoint(NamedTuple):
    """A primal and dual point: the factor W of G = WWᵀ, the variables θ, and the dual z."""

    w: Matrix
    theta: Vector
    z: Vector


class Units(NamedTuple):
    """What 1 stands for in the original program: in each x_t, z_t, row of W, and entry of θ."""

    x: Vector
    z: Vector
    w: Vector
    theta: Vector


@dataclass(eq=False)
class Lifted:
    """A lifted program, in its `units`. Each vector has one entry for each term."""

    #: Row t is the symmetric matrix A_t, flattened.
    maps: sp.csr_array
    #: Each entry of the true A_t is within this share of the one in `maps`.
    map_error: Vector
    #: C. The first `effect_count` of θ are the program's effects, and the rest belong to the norm.
    design: sp.csr_array
    effect_count: int
    #: The columns of C that span the others. Only their part of θ needs to move.
    basic: Indices
    #: Its columns are the changes in θ that no term notices, in the original units.
    null_space: Matrix
    #: X is G[:row_count, row_count:].
    row_count: int
    #: The original program's function, in its own units. Its terms come first, and every smooth
    #: term is one of them.
    function: Separable
    #: Where each term's breakpoint is, or infinity if it has none, and the slopes on its two sides.
    breakpoint: Vector
    left_slope: Vector
    right_slope: Vector
    #: The far end of a two-sided bound, or infinity. It is left out of the term, so a proof must
    #: show that x stays clear of it.
    inactive_bound: Vector
    #: An error in x that stands for one in the term, such as a breakpoint that was rounded.
    term_error: Vector
    #: Terms in one group have the same x. It is negative for a ridge or the norm.
    group: Indices
    units: Units

    def __post_init__(self) -> None:
        #: B, on G and the basic part of θ.
        self.matrix = sp.hstack([self.maps, self.design[:, self.basic]], "csr")
        self._whole = whole = sp.hstack([self.maps, self.design], "csr")
        self._adjoint = self.maps.T.tocsr()
        #: The number of rows of W.
        self.size = len(self.units.w)
        #: At least the number of rounded operations behind an entry of Bv or Bᵀz.
        self.operation_count = longest_row(whole) + longest_row(whole.T) + _OTHER_ROUNDINGS

    def entries(self, point: LiftedPoint) -> Enclosure:
        """An enclosure of x."""
        g, g_error = map(np.ravel, accurate_product(point.w, point.w.T))
        x, error = accurate_product(self._whole, np.append(g, point.theta))
        sizes = abs(self.maps)
        # To the error of that product add those that come from G, from A_t, and from the term.
        error += sizes @ g_error + self.map_error * (sizes @ abs(g)) + self.term_error
        return Enclosure(x, error + RESIDUAL_FLOOR)

    def slack(self, z: Vector) -> Enclosure:
        """An enclosure of S."""
        s, error = accurate_product(self._adjoint, z)
        error += abs(self._adjoint) @ (self.map_error * abs(z))
        return Enclosure(s.reshape(self.size, -1), error.reshape(self.size, -1))

    def jacobian(self, w: Matrix, terms: Indices | slice = slice(None)) -> sp.csr_array:
        """The matrix whose row t is A_t·W, flattened, and then the basic part of row t of C.

        With 2W for W, that is the derivative of x in W and θ.
        """
        rank, rows = w.shape[1], self.matrix[terms]
        a = rows[:, : self.size**2].tocoo()
        i, j = np.divmod(a.col, self.size)  # A_t[i, j]·W[j] is a part of row i of A_t·W
        values = a.data[:, None] * w[j]
        columns = rank * i[:, None] + np.arange(rank)
        positions = a.row.repeat(rank), columns.ravel()
        products = sp.csr_array((values.ravel(), positions), (a.shape[0], w.size))
        return sp.hstack([products, rows[:, self.size**2 :]], "csr")

    def active(self, x: Vector, z: Vector, reach: Vector | float) -> Mask:
        """Which terms to treat as being at their breakpoints.

        They are those whose x is within `reach` of it, or is nearer to it than z is to the slope on
        that side. The second is the test of a primal-dual active-set method.
        """
        offset = x - self.breakpoint  # −inf for a smooth term, which is never active
        trial = z + offset
        return (abs(offset) <= reach) | ((self.left_slope < trial) & (trial < self.right_slope))

    def derivatives(self, x: Vector) -> Vector:
        """Each f_t′(x_t), for an x_t that is off the breakpoint."""
        slopes = np.where(x > self.breakpoint, self.right_slope, self.left_slope)
        own = slice(len(self.function))  # the original program's terms
        gradient = self.function.gradient((x * self.units.x)[own]) / self.units.z[own]
        slopes[own] = np.where(np.isinf(self.breakpoint[own]), gradient, slopes[own])
        return slopes

    def curvatures(self, x: Vector, reach: Vector | float) -> Ranges:
        """The least and the largest f_t″ within `reach` of x_t. At a breakpoint it is infinite."""
        least = np.zeros(len(x))
        most = np.where(abs(x - self.breakpoint) <= reach, np.inf, 0.0)
        own = slice(len(self.function))
        radius = reach + 2 * EPS * abs(x)  # so that rounding x ± radius loses none of the reach
        ends = ((end * self.units.x)[own] for end in (x - radius, x + radius))
        smooth = self.function.curvatures(*ends)
        unit = (self.units.x / self.units.z)[own]
        least[own] += smooth.low * unit
        most[own] += smooth.high * unit
        return Ranges(least, most)
