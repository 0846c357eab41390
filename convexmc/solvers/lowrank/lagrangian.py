"""The augmented Lagrangian in the factors W = [U; V], for every loss, norm and form.

    L(W) = loss_term(fit(x)) + norm_term(norm(a)),   x_t = U_i·V_j,   a_i = |W_i|²/2

Let z, p, ν and λ be the gradients of those four `terms`. The gradient of L is S·W, with
S = diag(λp) + ν·[[0, Z], [Zᵀ, 0]]. W is optimal when S·W = 0, S ⪰ 0 and the multipliers have
stopped moving. Then z and p are the dual half of the certificate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.pattern import Pattern
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Support


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """L, for given multipliers and penalty parameters."""

    pattern: Pattern
    fit: Envelope
    norm: Support
    loss_term: Constraint
    norm_term: Constraint

    def __call__(self, factors: Matrix, x: Vector | None = None) -> Point:
        """L at W. `x` spares the sampling of W's entries, if they are known."""
        n = self.pattern.shape[0]
        return Point(
            self, factors, self.pattern.sample(factors[:n], factors[n:]) if x is None else x
        )


class Point:
    """The Lagrangian at some factors: each term, the value, the gradient and Hessian products."""

    def __init__(self, lagrangian: Lagrangian, factors: Matrix, x: Vector) -> None:
        self.lagrangian, self.factors, self.x = lagrangian, factors, x
        self.a = np.vecdot(factors, factors) / 2
        self.fit, self.norm = lagrangian.fit(x), lagrangian.norm(self.a)
        self.loss_term = lagrangian.loss_term(self.fit.value)
        self.norm_term = lagrangian.norm_term(self.norm.value)
        self.value = self.loss_term.value + self.norm_term.value
        self.z, self.p = self.fit.gradient, self.norm.gradient
        self.nu, self.lam = self.loss_term.gradient, self.norm_term.gradient
        self._gradient: Matrix | None = None
        #: The squared multiplier steps of the fit, the norm and the constraint, in the units of L.
        self.movements = (
            self.nu * self.fit.movement,
            self.lam * self.norm.movement,
            self.loss_term.movement + self.norm_term.movement,
        )

    @property
    def price(self) -> float:
        """λ/ν: the lam of the penalised problem that L stands for here."""
        return self.lam / self.nu

    @property
    def gradient(self) -> Matrix:
        """S·W. It is half the cost of a point, and is found only if it is asked for."""
        if self._gradient is None:
            z = self.z if self.nu == 1 else self.nu * self.z
            self._gradient = self._times(z, self.lam * self.p, self.factors)
        return self._gradient

    def hessian(self, direction: Matrix) -> Matrix:
        """The change in the gradient, S·dW + dS·W, as W moves along dW."""
        own, w, n = self.lagrangian, self.factors, self.lagrangian.pattern.shape[0]
        dx = own.pattern.sample(direction[:n], w[n:]) + own.pattern.sample(w[:n], direction[n:])
        da = np.vecdot(w, direction)
        dz = own.fit.curvature(self.x, math.sqrt(np.finfo(w.dtype).eps)) * dx
        dp = own.norm.hessian(self.p, da)
        dnu = own.loss_term.curvature(self.nu) * float(self.z @ dx)
        dlam = own.norm_term.curvature(self.lam) * float(self.p @ da)
        moved = self._times(self.nu * dz + dnu * self.z, self.lam * dp + dlam * self.p, w)
        return moved + self._times(self.nu * self.z, self.lam * self.p, direction)

    def updated(self) -> Point:
        """The same factors, after the multiplier step."""
        own = self.lagrangian
        return Lagrangian(
            own.pattern,
            Envelope(own.fit.fit, self.z, own.fit.penalty),
            Support(own.norm.sides, self.p, own.norm.penalty),
            own.loss_term._replace(multiplier=self.nu),
            own.norm_term._replace(multiplier=self.lam),
        )(self.factors, self.x)

    def _times(self, z: Vector, diagonal: Vector, block: Matrix) -> Matrix:
        """(diag(diagonal) + [[0, Z], [Zᵀ, 0]])·block."""
        return self.lagrangian.pattern.products(z, block, diagonal.astype(block.dtype, copy=False))
