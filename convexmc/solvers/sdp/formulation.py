"""A program as a semidefinite program in cvxpy, after Srebro's "A Tale of Two Norms".

    ‖X‖ = min (σ_P(diag A) + σ_Q(diag B))/2   with   G = ⎡A   X⎤
                                                         ⎣Xᵀ  B⎦ ⪰ 0

σ_P(a) is the largest ⟨p, a⟩ over the norm's row weights: Σa for the trace norm, and max a for the
max norm. σ_Q is the same for the columns. A semidefinite X is G itself, with one set of weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.program.design import Design
from convexmc.program.program import Program
from convexmc.solvers.aim import Aim


class Formulation:
    """The SDP of a program's terms, as the cvxpy problem `cvxpy`.

    It is scaled to suit the conic solvers, which leaves the optimal X as it is. The variables for
    the entries are their distances from their targets, in multiples of `unit`, and the objective is
    divided by `objective_unit`. An `aim` replaces the program's constraints by tighter ones.
    """

    def __init__(
        self,
        program: Program,
        unit: float = 1.0,
        objective_unit: float = 1.0,
        aim: Aim | None = None,
    ) -> None:
        import cvxpy as cp  # takes a second, so only those who ask for the SDP pay for it

        self.program, self.objective_unit = program, objective_unit
        function, loss_multiplier, norm_multiplier = aim or Aim.at_limits(program)
        norm = program.norm

        weights = norm.by_side(lambda side, p: p / p.mean(), norm.centre)
        #: The variable `block` is diag(roots)·G·diag(roots), in which all rows count about equally.
        self.roots = np.sqrt(np.where(weights > 0, weights, 1))
        self.block = cp.Variable((norm.size, norm.size), symmetric=True)
        corner = self.block[norm.slices[0], norm.slices[-1]]
        #: The expression for X.
        self.matrix = corner / np.outer(*norm.split(self.roots))
        diagonal = cp.diag(self.block) / self.roots**2
        sides = zip(norm.sides, norm.slices, strict=True)
        norm_of_x = sum(side.expression(cp, diagonal[span]) / 2 for side, span in sides)

        # f(x) = loss_unit·scaled(x/unit). A function that has no such form keeps units of 1.
        self.loss_unit: float
        rescaled = function.rescaled(unit)
        scaled, self.loss_unit = rescaled or (function, 1.0)
        unit = unit if rescaled else 1.0
        #: The `unknowns` are a residual for each entry, and then the effects that are independent.
        self.unknowns = cp.Variable(len(function) + len(program.design.independent))
        residual = self.unknowns[: len(function)]
        #: The expression for the entries x that f takes.
        self.entries = function.targets + unit * residual
        loss, domain = scaled.expression(cp, function.targets / unit + residual)

        coefficients = program.operator.matrix()
        coefficients.resize(len(function), coefficients.shape[1])  # a ridge's entries see no X
        #: θ is `to_effects` @ `unknowns`.
        self.to_effects = _to_effects(program.design, unit)
        prediction = coefficients @ cp.vec(self.matrix, order="C")
        prediction += (program.design.matrix @ self.to_effects) @ self.unknowns
        #: The constraints G ⪰ 0 and x = A(X) + Cθ, whose multipliers make up the dual.
        self.semidefinite = self.block >> 0
        self.predicted: Any = self.entries == prediction
        #: The constraint of the radius or of the budget, if there is one.
        self.limits: list[Any] = []
        objective: Any = 0
        # The norm and the loss each go into the objective if their multiplier is a fixed number,
        # and are otherwise held to their limit.
        for value, value_unit, multiplier in (
            (norm_of_x, 1.0, norm_multiplier),
            (loss, self.loss_unit, loss_multiplier),
        ):
            if multiplier.high < np.inf:
                objective += multiplier.low * value_unit * value
            else:
                self.limits.append(value <= multiplier.limit / value_unit)
        constraints = [self.semidefinite, self.predicted, *domain, *self.limits]
        self.cvxpy = cp.Problem(cp.Minimize(objective / objective_unit), constraints)


def _to_effects(design: Design, unit: float) -> sp.csr_array:
    """The matrix that takes the `unknowns` to θ.

    Effects whose columns of C depend on the others' are held at 0. A change of 1 in a variable
    moves the entries by at most `unit`.
    """
    columns = design.matrix[:, design.independent].tocoo()
    height, count = columns.shape
    largest = np.zeros(count)
    np.maximum.at(largest, columns.col, np.abs(columns.data))
    scales = unit / np.where(largest > 0, largest, 1)
    places = design.independent, height + np.arange(count)
    return sp.csr_array((scales, places), (design.size, height + count))
