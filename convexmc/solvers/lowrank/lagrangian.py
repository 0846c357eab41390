"""The augmented Lagrangian in the factor W and the effects θ, for every function, norm and form.

    L(W, θ) = on_loss(f(x)) + on_norm(σ(a)),   x = A(X) + Cθ,   a_i = |W_i|²/2

Each of those four functions is smoothed, as in `terms`. Their gradients are ν, z, λ and p, in that
order. The gradient of L in W is S·W, with S = diag(λp) + ν·[[0, Z], [Zᵀ, 0]]. W is optimal when
S·W = 0, S ⪰ 0 and the multipliers have stopped moving. Then z and p are the dual half of the
certificate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Support


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """L, for given multipliers and penalty parameters."""

    kernel: Kernel
    fit: Envelope
    norm: Support
    on_loss: Constraint
    on_norm: Constraint

    def __call__(self, factors: Matrix, theta: Vector, x: Vector | None = None) -> LagrangianValue:
        """L at W and θ. `x` spares the sampling of the entries, if they are known."""
        return LagrangianValue(
            self, np.concatenate([factors.ravel(), theta], dtype=factors.dtype), x
        )

    def at(self, variables: Vector) -> LagrangianValue:
        """L at W and θ, given in one vector."""
        return LagrangianValue(self, variables, None)

    def parts(self, variables: Vector) -> tuple[Matrix, Vector]:
        """W and θ, as views of such a vector."""
        count, height = len(variables) - self.kernel.effect_count, self.kernel.norm.size
        return variables[:count].reshape(height, count // height), variables[count:]


class LagrangianValue:
    """The Lagrangian at some variables: each term, the value and the gradient."""

    def __init__(self, lagrangian: Lagrangian, variables: Vector, x: Vector | None) -> None:
        self.lagrangian, self.variables = lagrangian, variables
        self.factors, self.theta = lagrangian.parts(variables)
        self.x = lagrangian.kernel.entries(self.factors, self.theta) if x is None else x
        self.a = np.vecdot(self.factors, self.factors) / 2
        self.fit, self.norm = lagrangian.fit(self.x), lagrangian.norm(self.a)
        on_loss, on_norm = lagrangian.on_loss(self.fit.value), lagrangian.on_norm(self.norm.value)
        self.value = on_loss.value + on_norm.value
        self.z, self.p = self.fit.gradient, self.norm.gradient
        self.nu, self.lam = on_loss.gradient, on_norm.gradient
        self._gradient: Vector | None = None
        #: The squared multiplier steps of the fit, the norm and the constraint, in the units of L.
        self.movements = (
            self.nu * self.fit.movement,
            self.lam * self.norm.movement,
            on_loss.movement + on_norm.movement,
        )

    @property
    def price(self) -> float:
        """λ/ν: the lam of the penalised problem that L stands for here."""
        return self.lam / self.nu

    @property
    def gradient(self) -> Vector:
        """S·W, and then ν·Cᵀz. It is half the cost of a point, so it is found on demand."""
        if self._gradient is None:
            kernel, self._gradient = self.lagrangian.kernel, np.empty_like(self.variables)
            in_factors, in_theta = self.lagrangian.parts(self._gradient)
            z = self.z if self.nu == 1 else self.nu * self.z
            diagonal = (self.lam * self.p).astype(self.factors.dtype, copy=False)
            np.multiply(diagonal[:, None], self.factors, out=in_factors)
            kernel.add_products(z, self.factors, in_factors)
            in_theta[:] = kernel.effect_sums(z)
        return self._gradient

    def updated(self) -> LagrangianValue:
        """The same variables, after the multiplier step."""
        own = self.lagrangian
        moved = Lagrangian(
            own.kernel,
            Envelope(own.fit.function, self.z, own.fit.penalties),
            Support(own.norm.norm, self.p, own.norm.penalty),
            own.on_loss._replace(multiplier=self.nu),
            own.on_norm._replace(multiplier=self.lam),
        )
        return LagrangianValue(moved, self.variables, self.x)
