"""Tightened constraints for a solver, where the certificate cannot repair a slight violation.

A solver's iterates meet a constraint only in the limit, and an infeasible answer proves no upper
bound. The certificate has two repairs. It scales X into a ball, which may take an entry out of a
box (a bound on the entries). And it corrects single cells of X to meet a budget or a box, which
features, or covariates that differ within a cell, rule out. For a budget, so does a ridge.

Where a constraint has no repair, the solver aims a small margin inside it, so that its iterates
become feasible before they have converged.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import ratio
from convexmc.program.forms import Multiplier
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.proof.answer import Measured
from convexmc.solvers import tuning


class Aim(NamedTuple):
    """The function, and the multipliers ν and λ with their limits, that a solver works with."""

    function: Any
    loss_multiplier: Multiplier
    norm_multiplier: Multiplier

    @classmethod
    def at_limits(cls, program: Program) -> Aim:
        """The aim with no margins: the program's own function and limits."""
        return cls(program.function, program.form.loss_multiplier, program.form.norm_multiplier)


def needs_margins(program: Program) -> bool:
    """Whether some constraint of the program has no repair."""
    return any(_unrepairable(program))


def aim_inside(program: Program, answer: Measured, z: Vector, price: float, tol: float) -> Aim:
    """The aim with a margin inside each constraint that has no repair.

    Each margin raises the optimum by a share of `tol`, to first order. That is judged at an answer
    with the dual z, where `price` is λ/ν: the fall in f for each unit by which the norm grows.
    """
    aim = Aim.at_limits(program)
    function, on_loss, on_norm = aim
    tighten_budget, tighten_radius, tighten_box = _unrepairable(program)
    if not (tighten_budget or tighten_radius or tighten_box):
        return aim
    # The objective, in the units of f, has a part from each multiplier that is fixed.
    objective = on_loss.low * function.value(answer.x) + (on_norm.low > 0) * price * answer.norm
    cost = tuning.MARGIN_COST * tol * objective
    if tighten_box:
        # Narrowing the boxes by 1 costs the sum of the sizes of their multipliers.
        z = shared_bounds(program).apart(z)
        box_price = sum(float(np.abs(z[own]).sum()) for f, own in function.parts if not f.finite)
        widest = tuning.WIDEST_MARGIN * min(program.scale.deviation, 1)
        function = function.tightened(min(ratio(cost, box_price), widest))
    budget_margin, radius_margin = cost * tighten_budget, cost / price * tighten_radius
    return Aim(function, _lowered(on_loss, budget_margin), _lowered(on_norm, radius_margin))


def _unrepairable(program: Program) -> tuple[bool, bool, bool]:
    """Whether the budget, the radius and any box are each there, and have no repair."""
    form, limited, rough = program.form, program.limited, ~program.sharply_corrected
    budget = 0 < form.budget < math.inf and rough.any()
    radius = form.radius < math.inf and limited.any()
    return bool(budget), bool(radius), bool((limited & rough).any())


def _lowered(multiplier: Multiplier, margin: float) -> Multiplier:
    """The multiplier with its limit lowered by the margin, but by no more than a small share."""
    return multiplier._replace(
        limit=multiplier.limit - min(margin, tuning.WIDEST_MARGIN * multiplier.limit)
    )
