"""The augmented Lagrangian in the factor W and the effects θ, for every function, norm and form.

    L(W, θ) = on_loss(f(x)) + on_norm(σ(a)),   x = A(X) + Cθ,   a_i = |W_i|²/2

The symbols are those of `convexmc.program`. W stacks U on V, W_i is its row i, and X = UVᵀ. The
linear map A gives the observed entries of X, and Cθ adds effects such as an offset for each row.
The fit f is the loss of the entries x, with any bounds on them. σ is the support function of the
norm's weights, so that σ(a) is at least the norm of X. The two outer functions state the form, such
as f + lam·‖X‖, or f subject to ‖X‖ ≤ radius. Each is either a fixed multiple, or a constraint.

All four functions are smoothed, as `terms` explains, and the gradient of each is its next
multiplier: z for f, the weights p for σ, ν for on_loss, and λ for on_norm.

With Z = A*(z), the gradient of L in W is S·W, where S = diag(λp) + ν·[[0, Z], [Zᵀ, 0]]. W is
optimal when S·W = 0, S ⪰ 0 and the multipliers have stopped moving. Then z and p are the dual half
of the certificate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.norm_term import NormTerm
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.lowrank.terms import Constraint, Envelope


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """The function L, for given multipliers and penalty parameters, which its four terms hold."""

    kernel: Kernel
    fit: Envelope
    norm: NormTerm
    on_loss: Constraint
    on_norm: Constraint

    def __call__(self, factors: Matrix, theta: Vector, x: Vector | None = None) -> LagrangianValue:
        """L at W and θ. `x` spares the sampling of the entries, if they are known."""
        variables = np.concatenate([factors.ravel(), theta], dtype=factors.dtype)
        return LagrangianValue(self, variables, x)

    def at(self, variables: Vector) -> LagrangianValue:
        """L at W and θ, given in one vector as L-BFGS wants them."""
        return LagrangianValue(self, variables, None)

    def unpacked(self, variables: Vector) -> tuple[Matrix, Vector]:
        """W and θ, as views of such a vector."""
        theta_start, rows = len(variables) - self.kernel.effect_count, self.kernel.norm.size
        factors = variables[:theta_start].reshape(rows, theta_start // rows)
        return factors, variables[theta_start:]


class LagrangianValue:
    """The Lagrangian at one (W, θ): its terms, value and gradient, and the next multipliers.

    The other modules call it a `point`. Its attributes are the module's symbols: `factors` is W,
    `nu` is ν and `lam` is λ. `fit` and `norm` are the smoothed f(x) and σ(a).
    """

    def __init__(self, lagrangian: Lagrangian, variables: Vector, x: Vector | None) -> None:
        self.lagrangian, self.variables = lagrangian, variables
        self.factors, self.theta = lagrangian.unpacked(variables)
        self.x = lagrangian.kernel.entries(self.factors, self.theta) if x is None else x
        a = np.vecdot(self.factors, self.factors) / 2
        self.fit, self.norm = lagrangian.fit(self.x), lagrangian.norm(a)
        on_loss, on_norm = lagrangian.on_loss(self.fit.value), lagrangian.on_norm(self.norm.value)
        self.value = on_loss.value + on_norm.value
        self.z, self.p = self.fit.gradient, self.norm.gradient
        self.nu, self.lam = on_loss.gradient, on_norm.gradient
        self._gradient: Vector | None = None
        #: The squared multiplier steps of the fit, the weights and the constraint, in L's units.
        self.squared_steps = (
            self.nu * self.fit.squared_step,
            self.lam * self.norm.squared_step,
            on_loss.squared_step + on_norm.squared_step,
        )

    @property
    def primal(self) -> Primal:
        """W, θ and x."""
        return Primal(self.factors, self.theta, self.x)

    @property
    def rank(self) -> int:
        """The number of columns of W."""
        return int(self.factors.shape[1])

    @property
    def effective_lam(self) -> float:
        """λ/ν. With this lam, the gradient of f + lam·‖X‖ at this point is that of L over ν."""
        return self.lam / self.nu

    @property
    def gradient(self) -> Vector:
        """S·W, and then ν·Cᵀz. It is half the cost of a point, so it is found on demand."""
        if self._gradient is None:
            kernel, self._gradient = self.lagrangian.kernel, np.empty_like(self.variables)
            in_factors, in_theta = self.lagrangian.unpacked(self._gradient)
            z = self.z if self.nu == 1 else self.nu * self.z
            diagonal = (self.lam * self.p).astype(self.factors.dtype, copy=False)
            np.multiply(diagonal[:, None], self.factors, out=in_factors)
            kernel.add_products(z, self.factors, in_factors)
            in_theta[:] = kernel.effect_sums(z)
        return self._gradient

    def after_multiplier_step(self) -> LagrangianValue:
        """The same W and θ, in the Lagrangian whose multipliers are this point's z, p, ν and λ."""
        old = self.lagrangian
        new = Lagrangian(
            old.kernel,
            Envelope(old.fit.parts, self.z, old.fit.penalties),
            replace(old.norm, multiplier=self.p),
            old.on_loss._replace(multiplier=self.nu),
            old.on_norm._replace(multiplier=self.lam),
        )
        return LagrangianValue(new, self.variables, self.x)
