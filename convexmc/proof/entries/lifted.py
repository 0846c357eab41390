"""The lifted program (1): minimise Σ_t f_t(x_t) over G ⪰ 0 and θ, where x_t = ⟨A_t, G⟩ + (Cθ)_t.

A *term* here is one f_t, of a single number, and not a whole `Term` of a program. X is G or its
corner, and the norm is among the terms. Each f_t is convex. It is either smooth, or linear on each
side of one breakpoint, as |x| is. With the dual slack matrix S = Σ z_t·A_t, the optimality
conditions are

    S ⪰ 0,   SG = 0,   Cᵀz = 0,   and each z_t is a subgradient of f_t at x_t.

B is the whole linear map from G and θ to x. A term is *active* if its x_t is at its breakpoint.
Only the cells of G that some term sees are ever formed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import EPS, Indices, Mask, Matrix, Vector, longest_row
from convexmc.program.functions import Ranges
from convexmc.program.operators import Entries
from convexmc.program.operators.complex_parts import as_complex, as_real
from convexmc.program.program import Program

#: Added to residuals, this is above whatever they, or their squares, lose to underflow.
RESIDUAL_FLOOR = 1e-30

# A product with B also meets a few roundings outside its sums: in each multiplication, in a scaling
# by a weight or by √2, and in making Q's columns unit vectors. This is a margin above their number.
_OTHER_ROUNDINGS = 8
_DENSE_SHARE = 1 / 32  # if the terms see this share of G, it is quicker to form all of it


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

    #: The original program, with its bounds among its terms. Those terms come first here, and every
    #: smooth term is one of them. Its effects come first in θ, and the rest belong to the norm.
    program: Program
    #: The cells of G that some term sees, in order of their row and column.
    cells: Entries
    #: Row t holds the symmetric matrix A_t on those cells, and `map_errors` bounds its errors.
    maps: sp.csr_array
    map_errors: sp.csr_array
    #: C, and columns of it that span the others. Only their part of θ needs to move.
    design: sp.csr_array
    basic: Indices
    #: Where each term's breakpoint is, or infinity if it has none, and the slopes on its two sides.
    breakpoint: Vector
    left_slope: Vector
    right_slope: Vector
    #: The far end of a two-sided bound, or infinity. It is left out of the term.
    far_end: Vector
    #: An error in x that stands for one in the term, such as a breakpoint that was rounded.
    term_error: Vector
    #: Whether some term is a very thin box, stated as an equality whose value is not quite known.
    has_thin_box: bool
    #: Terms in one group have the same x. It is negative for a ridge or the norm.
    group: Indices
    #: The objective of every optimum of the original program is at most this: see (2).
    ceiling: float
    units: Units

    def __post_init__(self) -> None:
        self.basic_design = self.design[:, self.basic]
        #: B, on the cells and the basic part of θ.
        self.matrix = sp.hstack([self.maps, self.basic_design], "csr")
        #: The number of rows of W, and the terms that are the original program's.
        self.size, self.own = len(self.units.w), slice(len(self.program.function))
        #: 2 if X is complex, and else 1.
        self.copies = self.program.norm.copies
        self._adjoint, self._flat = self.matrix.T.tocsr(), self.cells.flat
        self._row_starts = np.searchsorted(self.cells.rows, np.arange(self.size + 1))
        #: At least the number of rounded operations behind an entry of Bv or Bᵀz.
        self.operation_count = (
            longest_row(self.matrix) + longest_row(self._adjoint) + _OTHER_ROUNDINGS
        )

    def times_i(self, w: Matrix) -> Matrix:
        """The factor that stands for i times the complex one that W does. For a real X it is 0."""
        if self.copies == 1:
            return 0 * w
        return self.program.norm.by_side(lambda _, own: as_real(1j * as_complex(own)), w)

    def real_form(self, w: Matrix) -> Matrix:
        """The factor of the G that holds the real form of a complex X: see (27). Otherwise W."""
        return np.hstack([w, self.times_i(w)][: self.copies])

    def on_cells(self, values: Vector) -> sp.csr_array:
        """The matrix like G that has these values in the cells."""
        return sp.csr_array((values, self.cells.cols, self._row_starts), self.cells.shape)

    def product_on_cells(self, left: Matrix, right: Matrix) -> Vector:
        """The cells of left @ right.T."""
        if len(self.cells) > _DENSE_SHARE * self.size**2:
            return (left @ right.T).take(self._flat)
        return self.cells.apply(left, right)

    def entries(self, point: LiftedPoint) -> Enclosure:
        """An enclosure of x."""
        g, whole = (
            self.product_on_cells(point.w, point.w),
            sp.hstack([self.maps, self.design], "csr"),
        )
        g_error = (point.w.shape[1] + 1) * EPS * self.product_on_cells(abs(point.w), abs(point.w))
        x, error = accurate_product(whole, np.append(g, point.theta))
        # To the error of that product add those that come from G, from A_t, and from the term.
        error += abs(self.maps) @ g_error + self.map_errors @ (abs(g) + g_error) + self.term_error
        return Enclosure(x, error + RESIDUAL_FLOOR)

    def gradient(self, z: Vector) -> tuple[Any, Any, Vector]:
        """S, a bound on its errors, and a bound on |Cᵀz|. Both matrices are sparse."""
        sums, errors = accurate_product(self._adjoint, z)
        (s, of_theta), (s_error, theta_error) = (
            np.split(own, [len(self.cells)]) for own in (sums, errors)
        )
        s_error += abs(z) @ self.map_errors
        return self.on_cells(s), self.on_cells(s_error), abs(of_theta) + theta_error

    def jacobian_times(self, w: Matrix, step: Vector) -> Vector:
        """J·step, where J is the derivative of x in W and the basic part of θ.

        The step is a flattened P followed by a φ, and entry t is ⟨A_t, PWᵀ + WPᵀ⟩ + (Cφ)_t.
        """
        g = self.product_on_cells(step[: w.size].reshape(w.shape), w)
        return np.asarray(self.matrix @ np.append(2 * g, step[w.size :]))

    def times_jacobian(self, w: Matrix, z: Vector) -> Vector:
        """Jᵀz, which is 2·SW, flattened, followed by Cᵀz."""
        sums, count = self._adjoint @ z, len(self.cells)
        return np.append(self.on_cells(2 * sums[:count]) @ w, sums[count:])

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
        slopes, own = np.where(x > self.breakpoint, self.right_slope, self.left_slope), self.own
        gradient = self.program.function.gradient((x * self.units.x)[own]) / self.units.z[own]
        slopes[own] = np.where(np.isinf(self.breakpoint[own]), gradient, slopes[own])
        return slopes

    def curvatures(self, x: Vector, reach: Vector | float) -> Ranges:
        """The least and the largest f_t″ within `reach` of x_t. At a breakpoint it is infinite."""
        least, own = np.zeros(len(x)), self.own
        radius = reach + 2 * EPS * abs(x)  # so that rounding x ± radius loses none of the reach
        most = np.where(abs(x - self.breakpoint) <= radius, np.inf, 0.0)
        ends = ((end * self.units.x)[own] for end in (x - radius, x + radius))
        smooth = self.program.function.curvatures(*ends)
        unit = (self.units.x / self.units.z)[own]
        least[own] += smooth.low * unit
        most[own] += smooth.high * unit
        return Ranges(least, most)
