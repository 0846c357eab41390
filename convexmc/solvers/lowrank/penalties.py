"""The Lagrangian for a given lam, with each penalty parameter in scale with its term."""

from __future__ import annotations

import math
import sys
from functools import cache
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.forms import Multiplier
from convexmc.program.functions import Function, Separable
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.aim import aim_inside
from convexmc.solvers.estimate import unrounded
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.lagrangian import Lagrangian, LagrangianValue
from convexmc.solvers.lowrank.repeats import Repeats
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Support
from convexmc.solvers.protocol import spread_of_targets


class Multipliers(NamedTuple):
    """z for the fit, the norm's weights p, and lam."""

    z: Vector
    p: Vector
    lam: float


class Penalties:
    """What the penalty parameters need to know of a presolved program.

    Under a cap on the rank the problem is not convex and a multiplier may never converge, so a
    smooth loss then gets none.
    """

    def __init__(self, program: Program, capped: bool, tol: float = 0.0) -> None:
        self.kernel, self.repeats = Kernel(program), Repeats(program)
        self._program, self._capped, self._tol = program, capped, tol
        self._function = cache(program.function.astype)
        self._spread = spread_of_targets(program)

    def shares(self, p: Vector) -> Vector:
        """The operator's `shares`, with room for a row whose weight is 0 to gain one."""
        norm = self._program.norm
        return self._program.operator.shares(
            *norm.split(p + tuning.INACTIVE_ROW * p.mean() * (not norm.fixed))
        )

    def point(
        self, factors: Matrix, theta: Vector, x: Vector, multipliers: Multipliers, gains: Vector
    ) -> tuple[LagrangianValue, Vector]:
        """The Lagrangian at these variables, whose entries are x; and the fit's curvature there.

        `gains` scale the penalty parameters of the fit, of the weights, and of the constraint.
        """
        program, count, (z, p, lam) = self._program, self.kernel.count, multipliers
        size = float(p @ np.vecdot(factors, factors)) / 2
        aim = aim_inside(program, unrounded(x, size), z, lam, self._tol)
        function = (
            self._function(x.dtype)
            if aim.function is program.function
            else aim.function.astype(x.dtype)
        )

        # Near an optimum Z has dual norm lam, which bounds its typical entry from both sides.
        shares = self.shares(p)
        share, typical = (
            math.sqrt(v @ v / count) for v in (shares, self.repeats.totals(z)[:count])
        )
        least = lam * share / math.sqrt(count)
        largest = least * math.sqrt(program.shape[1]) if program.samples_cells else math.inf
        slope = min(max(typical, least / 10), largest)
        rho = tuning.FIT_PENALTY * float(gains[0]) * slope / self._spread
        envelope, h = self._envelope(function, x, z, shares * (rho / share), rho, slope / rho)

        row_penalty = None
        if not program.norm.fixed:
            load = program.norm.add_to(np.zeros(len(p)), *program.operator.loads(h[:count]))
            load += tuning.INACTIVE_ROW * load.mean()
            row_penalty = tuning.ROW_PENALTY * gains[1] / lam * load

        # The penalty parameter of a limit makes its multiplier step about a Newton step on the dual.
        # So it needs the slope of lam against the norm, or that of the loss against ν.
        of_matrix = (x - program.design.added(np.zeros(count), theta))[:count] if theta.size else x
        lam_slope = lam + (float(h[:count] @ np.square(of_matrix)) / size if size else 0.0)
        loss_slope = max(typical, slope) ** 2 * count / float(h[:count].mean())
        on_loss, on_norm = aim.loss_multiplier, aim.norm_multiplier
        lagrangian = Lagrangian(
            self.kernel,
            envelope,
            Support(program.norm, p, row_penalty),
            _around(on_loss, 1.0, gains[2] / loss_slope),
            _around(on_norm, lam, gains[2] * lam_slope / (max(size, on_norm.limit) or 1)),
        )
        return lagrangian(factors, theta, x), h

    def _envelope(
        self, function: Function, x: Vector, z: Vector, penalty: Vector, rho: float, reach: float
    ) -> tuple[Envelope, Vector]:
        """The function with those parts smoothed that gain by it; and its curvature within reach.

        `penalty` has the penalty parameter of each entry of A(X), and `rho` is a typical one.
        """
        penalties: list[Vector | None] = []
        most = function.weights * 0.0
        for part, own in function.parts:
            # A part that is no more curved than rho is as well conditioned as its envelope.
            steep = part.curvature > (sys.float_info.max if self._capped else rho)
            most[own] = part.weights * part.curvature
            if steep and isinstance(part, Separable) and own.start < len(penalty):
                penalties.append(penalty[own].astype(x.dtype))
                most[own] = np.fmin(most[own], penalty[own])
            else:
                penalties.append(None)
        if rho < 1 and function.finite and penalties[0] is not None:
            z = self.repeats.shared(z)  # such small steps would take too long to do this
        envelope = Envelope(function, z.astype(x.dtype, copy=False), penalties)
        curvature = np.maximum(envelope.curvature(x, reach), tuning.LEAST_CURVATURE * most)
        return envelope, curvature.astype(x.dtype, copy=False)


def _around(multiplier: Multiplier, value: float, penalty: float) -> Constraint:
    """The constraint, with its multiplier fixed at this value or, if it is free, with room to move."""
    room = tuning.LAM_ROOM if multiplier.low < multiplier.high else 1.0
    return Constraint(multiplier.limit, value, float(penalty), value / room, value * room)
