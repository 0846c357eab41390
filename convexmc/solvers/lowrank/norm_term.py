"""The norm's term of the Lagrangian, with all that depends on whether its weights can move.

The norm of X = UVᵀ is the least σ(a) over the factors. Here W stacks U on V, a_i = |W_i|²/2 is half
the squared length of row i of W, and σ(a) is the largest ⟨p, a⟩ over the norm's set of weights p.

- A trace norm has one fixed p, so σ is linear. That is a `LinearNorm`.
- In a max norm p ranges over simplices, so σ picks out the longest rows and is not differentiable.
  It is smoothed as `terms` explains, with p as its multiplier. That is a `SmoothedSupport`.

A row is *inactive* if its weight is 0. The other symbols are those of `lagrangian`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.program.norm import BlockNorm
from convexmc.solvers import tuning
from convexmc.solvers.lowrank.corrections import Correction, RowPenalties
from convexmc.solvers.lowrank.correlation import Correlation
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.lowrank.terms import Smoothed


def norm_term_class(norm: BlockNorm) -> type[NormTerm]:
    """The kind of term that suits this norm."""
    return LinearNorm if norm.fixed else SmoothedSupport


@dataclass(frozen=True, eq=False)
class NormTerm(ABC):
    """σ(a) as a differentiable function, around the weights p₀ that are its `multiplier`.

    Where a method takes a `p`, that is this term's gradient at the iterate: the next weights.
    """

    kernel: Kernel
    multiplier: Vector
    #: The share of a typical weight that an inactive row is expected to gain.
    room_to_grow: ClassVar[float]

    @classmethod
    @abstractmethod
    def tuned(cls, kernel: Kernel, p: Vector, curvature: Vector, strength: float) -> NormTerm:
        """The term around p, given the fit's `curvature` in each entry of A(X).

        Any penalty parameter is `strength` times the fit's curvature in its row of W.
        """

    @abstractmethod
    def __call__(self, a: Vector) -> Smoothed[Vector]:
        """The value at a, and the gradient p."""

    # For the descent and its preconditioner.

    @abstractmethod
    def steps_while_growing(self, usual: int) -> int:
        """The most steps of a descent while the rank grows in long strides."""

    @abstractmethod
    def hessian_diagonal(self, p: Vector) -> Vector:
        """For each row of W, the curvature that the preconditioner's diagonal gives this term."""

    @abstractmethod
    def corrections(
        self, p: Vector, lam: float, factors: Matrix, scale: Matrix
    ) -> list[Correction]:
        """What λ times this term changes in a preconditioner whose diagonal is `scale`."""

    @property
    @abstractmethod
    def correlations(self) -> Sequence[tuple[slice, Correlation]]:
        """Those correlations of the features that a preconditioner can invert beside this term."""

    # For the search and the rank step.

    @abstractmethod
    def dual_weights(
        self, p: Vector, factors: Matrix, z: Vector, totals: Vector, error: float
    ) -> Vector:
        """The weights that suit Z = A*(z) best, at an iterate of about this relative `error`.

        Any weights of the norm's sets give a bound on the dual norm of Z, and the best give the
        least. `totals` is z with the repeats of each cell added up.
        """

    @property
    @abstractmethod
    def metric(self) -> Vector:
        """Weights for the rows of W, under which the curvature is about even in all directions."""

    @abstractmethod
    def curvature_along(self, p: Vector, lam: float, directions: Matrix) -> Vector:
        """The second derivative of lam·σ as WWᵀ moves along wwᵀ, for each column w."""

    @abstractmethod
    def levelled(self, p: Vector, primal: Primal, radius: float | None) -> Primal:
        """The iterate with the rows of W scaled so that σ(a) = ⟨p, a⟩, as it is at an optimum.

        `radius` is the norm that it should have, if that is known.
        """


class LinearNorm(NormTerm):
    """σ(a) = ⟨p, a⟩, for fixed weights p. It needs no smoothing, so it has no penalty parameter."""

    room_to_grow = 0.0

    @classmethod
    def tuned(cls, kernel: Kernel, p: Vector, curvature: Vector, strength: float) -> NormTerm:
        return cls(kernel, p)

    def __call__(self, a: Vector) -> Smoothed[Vector]:
        return Smoothed(float(self.multiplier @ a), self.multiplier, 0.0)

    def steps_while_growing(self, usual: int) -> int:
        """Only a few, since the next rank step would undo any finer work."""
        return tuning.GROWING_STEPS

    def hessian_diagonal(self, p: Vector) -> Vector:
        return p

    def corrections(
        self, p: Vector, lam: float, factors: Matrix, scale: Matrix
    ) -> list[Correction]:
        return []

    @property
    def correlations(self) -> Sequence[tuple[slice, Correlation]]:
        return self.kernel.correlations

    def dual_weights(
        self, p: Vector, factors: Matrix, z: Vector, totals: Vector, error: float
    ) -> Vector:
        return p

    @property
    def metric(self) -> Vector:
        return self.multiplier

    def curvature_along(self, p: Vector, lam: float, directions: Matrix) -> Vector:
        return np.zeros(directions.shape[1], directions.dtype)

    def levelled(self, p: Vector, primal: Primal, radius: float | None) -> Primal:
        return primal


@dataclass(frozen=True, eq=False)
class SmoothedSupport(NormTerm):
    """The largest ⟨p, a⟩ − Σ (p_i − p₀_i)²/2ρ_i over the weights p, where ρ is the `penalty`.

    The weights sum to 1 for the rows of X and to 1 for its columns, and so to 2 in all. A row's
    *typical weight* is its share of those 2, in proportion to ρ.
    """

    penalty: Vector
    room_to_grow = tuning.INACTIVE_ROW

    @classmethod
    def tuned(cls, kernel: Kernel, p: Vector, curvature: Vector, strength: float) -> NormTerm:
        """A row's curvature is the total of the entries that see it, and is kept away from 0."""
        norm, operator = kernel.norm, kernel.program.operator
        totals = norm.add_to(np.zeros(norm.size), *operator.loads(curvature))
        row_curvature = totals + tuning.INACTIVE_ROW * totals.mean()
        return cls(kernel, p, strength * row_curvature)

    def __call__(self, a: Vector) -> Smoothed[Vector]:
        norm, p, value = self.kernel.norm, np.empty(len(a)), 0.0
        for side, own in zip(norm.sides, norm.slices, strict=True):
            before, rho = self.multiplier[own], self.penalty[own]
            # The weights have a fixed sum, so a common level in a would add only rounding.
            level = side.level(before, a[own])
            excess = a[own] - level
            # The best weights are a step along a from the old ones, projected back onto their set.
            p[own] = side.project(before + rho * excess, rho, before)
            value += float(level * side.total + p[own] @ excess)
        change = p - self.multiplier
        squared_step = float(change @ (change / self.penalty))
        return Smoothed(value - squared_step / 2, p, squared_step)

    def steps_while_growing(self, usual: int) -> int:
        """As many as ever, since the next search needs weights that are about right."""
        return usual

    def hessian_diagonal(self, p: Vector) -> Vector:
        """A weight below its cap may rise within a step, so it gains a share of the typical one."""
        damping = tuning.INACTIVE_ROW_DAMPING * 2 * self.penalty / self.penalty.sum()
        return p + damping * self._below_cap(p)

    def corrections(
        self, p: Vector, lam: float, factors: Matrix, scale: Matrix
    ) -> list[Correction]:
        """σ is linear in a row whose weight is at its cap, so only other rows have a penalty."""
        penalty = self.penalty * self._below_cap(p)
        return [RowPenalties(lam * penalty, factors, scale)]

    @property
    def correlations(self) -> Sequence[tuple[slice, Correlation]]:
        """None, since `RowPenalties` corrects a diagonal, which a correlation would replace."""
        return []

    def dual_weights(
        self, p: Vector, factors: Matrix, z: Vector, totals: Vector, error: float
    ) -> Vector:
        """Weights in proportion to the row norms of the fit's gradient in W, up to their caps.

        At an optimum, row i of that gradient is −lam·p_i·W_i, and the rows of W whose weights are
        free have one length. So these weights are then p. Before it, they give a better bound.

        The dual norm divides Z by the roots of the weights, so an inactive row would magnify the
        least error in Z. So an entry between two inactive rows adds to the weight of both, as in
        Gershgorin's theorem, and every row gains the share `error` of its typical weight.
        """
        kernel = self.kernel
        gradient = kernel.add_products(z, factors, np.zeros_like(factors))
        row_norms, inactive = row_lengths(gradient), p == 0
        if inactive.any():
            between_inactive = inactive * kernel.sizes_among(totals, inactive)
            # The gradient is Z times W, so the length of a row of W puts Z in its units.
            longest_row = math.sqrt(np.vecdot(factors, factors).max())
            row_norms = row_norms + between_inactive * longest_row
        weights = row_norms * (2 / row_norms.sum()) if row_norms.any() else p
        margin_share = min(max(error, EPS), 1.0)
        margin = margin_share * self.penalty * (2 / self.penalty.sum())
        return kernel.norm.feasible(kernel.norm.split(weights + margin))

    @property
    def metric(self) -> Vector:
        return self.penalty

    def curvature_along(self, p: Vector, lam: float, directions: Matrix) -> Vector:
        """a_i grows at the rate w_i²/2, and σ has the curvature ρ_i in a_i if row i is active."""
        active_penalty = self.penalty * (p > 0)
        return lam / 4 * active_penalty @ directions.astype(float) ** 4

    def levelled(self, p: Vector, primal: Primal, radius: float | None) -> Primal:
        """The active rows get one length, but a row whose weight is at its cap may stay longer.

        The longest row sets the norm, so its excess would be an error of first order in the
        objective. The weights balance the fit's gradient, so levelling leaves one of second order.
        """
        norm, factors = self.kernel.norm, primal.factors
        a = np.vecdot(factors, factors) / 2
        side_radius = None if radius is None else radius / len(norm.sides)  # equal shares
        levelled_a = norm.by_side(lambda side, p, a: side.levelled(p, a, side_radius), p, a)
        row_scales = np.sqrt(np.where(a > 0, levelled_a / a, 1)).astype(a.dtype)
        return Primal.of(self.kernel, factors * row_scales[:, None], primal.theta)

    def _below_cap(self, p: Vector) -> Vector:
        return self.kernel.norm.by_side(lambda side, p: side.below_cap(p), p)
