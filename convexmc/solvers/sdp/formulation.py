"""The semidefinite program of Srebro's "A Tale of Two Norms", in cvxpy.

    ‖X‖ = min (σ_P(diag A) + σ_Q(diag B))/2   with   G = ⎡A   X⎤
                                                         ⎣Xᵀ  B⎦ ⪰ 0

σ_P(a) is the largest ⟨p, a⟩ over the norm's row weights: Σa for the trace norm, and max a for the
max norm. σ_Q is the same for the columns.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.program.program import Program
from convexmc.solvers.aim import Aim


class Formulation:
    """`cvxpy` is the SDP of a program's terms. `matrix`, `theta` and `entries` are X, θ and x in it.

    Scaling leaves the optimum as it is. The `block` holds p^½ X q^½ for the norm's central weights,
    f sees residuals in multiples of `unit`, and the objective is over `objective_unit`.
    """

    def __init__(
        self,
        program: Program,
        unit: float = 1.0,
        objective_unit: float = 1.0,
        aim: Aim | None = None,
    ) -> None:
        import cvxpy as cp  # takes a second, so only those who ask for the SDP pay for it

        function, on_loss, on_norm = aim or Aim.at_limits(program)
        norm, design = program.norm, program.design
        weights = norm.by_side(lambda side, p: p / p.mean(), norm.centre)
        self.roots = np.sqrt(np.where(weights > 0, weights, 1))
        self.block = cp.Variable((norm.size, norm.size), symmetric=True)
        corner = self.block[norm.slices[0], norm.slices[-1]]
        self.matrix = corner / np.outer(*norm.split(self.roots))
        diagonal = cp.diag(self.block) / self.roots**2
        sides = zip(norm.sides, norm.slices, strict=True)
        size = sum(side.expression(cp, diagonal[own]) / 2 for side, own in sides)

        self.loss_unit: float
        rescaled = function.rescaled(unit)
        scaled, self.loss_unit = rescaled or (function, 1.0)
        unit = unit if rescaled else 1.0
        residual = cp.Variable(len(function))
        self.entries = function.targets + unit * residual
        loss, domain = scaled.expression(cp, function.targets / unit + residual)

        coefficients = program.operator.matrix()
        coefficients.resize(len(function), coefficients.shape[1])
        x = coefficients @ cp.vec(self.matrix, order="C")
        self.theta: Any = cp.Constant(np.zeros(design.size)) if design.size else None
        if (used := design.independent).size:
            largest = abs(design.matrix[:, used]).max(axis=0).toarray().ravel()
            sizes = unit / np.where(largest > 0, largest, 1)
            spread = sp.csr_array((sizes, (used, np.arange(len(used)))), (design.size, len(used)))
            self.theta = spread @ cp.Variable(len(used))
            x = x + design.matrix @ self.theta

        self.psd = self.block >> 0
        self.observed: Any = self.entries == x
        terms = (size, 1.0, on_norm), (loss, self.loss_unit, on_loss)
        objective = sum(own.low * scale * value for value, scale, own in terms if own.high < np.inf)
        #: The constraint of the radius or of the budget, if there is one.
        self.limits: list[Any] = [
            value <= own.limit / scale for value, scale, own in terms if own.high == np.inf
        ]
        constraints = [self.psd, self.observed, *domain, *self.limits]
        self.cvxpy = cp.Problem(cp.Minimize(objective / objective_unit), constraints)
