"""The augmented Lagrangian in the factors W = [U; V], for every loss, norm and form.

    L(W, θ) = loss_term(fit(x) + ridge(θ)) + norm_term(norm(a)),
    x = A(UVᵀ) + Cθ,   a_i = |W_i|²/2

Let z, p, ν and λ be the gradients of those four `terms`. The gradient in W is S·W, with
S = diag(λp) + ν·[[0, Z], [Zᵀ, 0]]. W is optimal when S·W = 0, S ⪰ 0 and the multipliers have
stopped moving. Then z and p are the dual half of the certificate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.lowrank.operator import Operator
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Support


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """L, for given multipliers and penalty parameters."""

    operator: Operator
    fit: Envelope
    norm: Support
    loss_term: Constraint
    norm_term: Constraint

    def __call__(self, factors: Matrix, effects: Vector, x: Vector | None = None) -> Point:
        """L at W and θ. `x` spares the sampling of the entries, if they are known."""
        return Point(self, _joined(factors, effects), x)

    def at(self, variables: Vector) -> Point:
        """L at W and θ, given in one vector."""
        return Point(self, variables, None)

    def parts(self, variables: Vector) -> tuple[Matrix, Vector]:
        """W and θ, as views of such a vector."""
        count, height = len(variables) - len(self.operator.ridge), sum(self.operator.shape)
        return variables[:count].reshape(height, count // height), variables[count:]


class Point:
    """The Lagrangian at some variables: each term, the value, the gradient and Hessian products."""

    def __init__(self, lagrangian: Lagrangian, variables: Vector, x: Vector | None) -> None:
        self.lagrangian, self.variables, operator = lagrangian, variables, lagrangian.operator
        self.factors, self.effects = factors, effects = lagrangian.parts(variables)
        self.x = x = operator.entries(factors, effects) if x is None else x
        self.a = np.vecdot(factors, factors) / 2
        self.fit, self.norm = lagrangian.fit(x), lagrangian.norm(self.a)
        self.loss = self.fit.value
        if effects.size:
            self.loss += float(operator.ridge * effects @ effects) / 2
        self.loss_term = lagrangian.loss_term(self.loss)
        self.norm_term = lagrangian.norm_term(self.norm.value)
        self.value = self.loss_term.value + self.norm_term.value
        self.z, self.p = self.fit.gradient, self.norm.gradient
        self.nu, self.lam = self.loss_term.gradient, self.norm_term.gradient
        self._gradient: Vector | None = None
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
    def gradient(self) -> Vector:
        """S·W, and then the part for θ. It is half the cost of a point, so is found on demand."""
        if self._gradient is None:
            z = self.z if self.nu == 1 else self.nu * self.z
            self._gradient = self._times(z, self.lam * self.p, self.factors).ravel()
            if self.effects.size:
                in_effects = self._in_effects(z, self.nu * self.effects)
                self._gradient = _joined(self._gradient, in_effects)
        return self._gradient

    def hessian(self, direction: Vector) -> Vector:
        """The change in the gradient, S·dW + dS·W and that for θ, along a direction."""
        own, w, (dw, dtheta) = self.lagrangian, self.factors, self.lagrangian.parts(direction)
        (u, v), (du, dv) = own.operator.lifted(w), own.operator.lifted(dw)
        dx = own.operator.cells.sample(du, v) + own.operator.cells.sample(u, dv)
        dx, da = dx + own.operator.of_effects(dtheta), np.vecdot(w, dw)
        dz = own.fit.curvature(self.x, math.sqrt(np.finfo(w.dtype).eps)) * dx
        dp = own.norm.hessian(self.p, da)
        dloss = float(self.z @ dx + own.operator.ridge * self.effects @ dtheta)
        dnu = own.loss_term.curvature(self.nu) * dloss
        dlam = own.norm_term.curvature(self.lam) * float(self.p @ da)
        moved = self._times(dz := self.nu * dz + dnu * self.z, self.lam * dp + dlam * self.p, w)
        moved += self._times(self.nu * self.z, self.lam * self.p, dw)
        return _joined(moved, self._in_effects(dz, self.nu * dtheta + dnu * self.effects))

    def updated(self) -> Point:
        """The same variables, after the multiplier step."""
        own = self.lagrangian
        moved = Lagrangian(
            own.operator,
            Envelope(own.fit.fit, self.z, own.fit.penalty),
            Support(own.norm.sides, self.p, own.norm.penalty),
            own.loss_term._replace(multiplier=self.nu),
            own.norm_term._replace(multiplier=self.lam),
        )
        return Point(moved, self.variables, self.x)

    def _times(self, z: Vector, diagonal: Vector, block: Matrix) -> Matrix:
        """(diag(diagonal) + [[0, Z], [Zᵀ, 0]])·block."""
        return self.lagrangian.operator.products(z, block, diagonal.astype(block.dtype, copy=False))

    def _in_effects(self, z: Vector, effects: Vector) -> Vector:
        """Cᵀz + ridge·θ."""
        operator = self.lagrangian.operator
        return operator.sums(z) + operator.ridge * effects if effects.size else effects


def _joined(factors: Matrix, effects: Vector) -> Vector:
    flat = factors.ravel()
    return np.concatenate([flat, effects], dtype=flat.dtype) if effects.size else flat
