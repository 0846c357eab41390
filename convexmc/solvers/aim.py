"""Aiming a little inside the constraints, where the certificate could not repair an answer beyond.

The certificate scales X into a ball, and corrects cells to meet a budget or a box. A box spoils the
first of these. Features, a ridge, or covariates that differ within a cell spoil the second.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import ratio
from convexmc.program.forms import Multiplier
from convexmc.program.program import Program
from convexmc.program.shared_bounds import SharedBounds
from convexmc.proof.answer import Measured
from convexmc.solvers import tuning


class Aim(NamedTuple):
    """The function, and the multipliers ν and λ with their limits, that a solver works with."""

    function: Any
    loss_multiplier: Multiplier
    norm_multiplier: Multiplier

    @classmethod
    def at_limits(cls, program: Program) -> Aim:
        """The program's own."""
        return cls(program.function, program.form.loss_multiplier, program.form.norm_multiplier)


def needs_margins(program: Program) -> bool:
    """Whether some constraint of the program has no repair."""
    return any(_unrepairable(program))


def aim_inside(program: Program, answer: Measured, z: Vector, price: float, tol: float) -> Aim:
    """Margins that each cost a share of `tol`, near an answer with the dual z and λ/ν = `price`."""
    function, on_loss, on_norm = aim = Aim.at_limits(program)
    budget, radius, box = _unrepairable(program)
    if not (budget or radius or box):
        return aim
    # The objective, in the units of f, has a part from each multiplier that is fixed.
    objective = on_loss.low * function.value(answer.x) + (on_norm.low > 0) * price * answer.norm
    cost = tuning.MARGIN_COST * tol * objective
    if box:
        z = SharedBounds(program).apart(z)
        pressure = sum(float(np.abs(z[own]).sum()) for f, own in function.parts if not f.finite)
        function = function.tightened(
            min(ratio(cost, pressure), tuning.WIDEST_MARGIN * min(program.scale.deviation, 1))
        )
    return Aim(function, _lowered(on_loss, cost * budget), _lowered(on_norm, cost / price * radius))


def _unrepairable(program: Program) -> tuple[bool, bool, bool]:
    """Whether the budget, the radius and any box are each there, and have no repair."""
    form, has_box = program.form, not program.function.finite
    budget = 0 < form.budget < math.inf and (
        program.design.held.size > 0 or not program.corrects_cells
    )
    return budget, has_box and form.radius < math.inf, has_box and not program.corrects_cells


def _lowered(multiplier: Multiplier, margin: float) -> Multiplier:
    return multiplier._replace(
        limit=multiplier.limit - min(margin, tuning.WIDEST_MARGIN * multiplier.limit)
    )
