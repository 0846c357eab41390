"""The choice of the penalty parameters, which gives the Lagrangian for the next descent.

A penalty parameter ρ turns a violation into a multiplier step. So each is set to about the size of
its multiplier over the size of what that multiplies, and needs no tuning for the data's scale.

The symbols are those of `lagrangian`. Three kinds of term have penalty parameters: the fit has one
for each entry, the norm has one for each weight that can move, and a radius or a budget has one.
"""

from __future__ import annotations

import math
import sys
from functools import cache
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.forms import Multiplier
from convexmc.program.functions import Function, Ranges, Separable
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.solvers import tuning
from convexmc.solvers.aim import aim_inside
from convexmc.solvers.estimate import unrounded
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.lagrangian import Lagrangian, LagrangianValue, Primal
from convexmc.solvers.lowrank.repeats import Repeats
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Restricted, Support
from convexmc.solvers.protocol import spread_of_targets


class Multipliers(NamedTuple):
    """The fit's multiplier z, the norm's weights p, and the norm's multiplier lam, for ν = 1."""

    z: Vector
    p: Vector
    lam: float


class PenaltyScale(NamedTuple):
    """Factors on the penalty parameters of the fit, the norm's weights, and any constraint."""

    fit: float
    weights: float
    constraint: float


class Penalties:
    """The rules for the penalty parameters of a presolved program.

    Under a cap on the rank the problem is not convex and a multiplier may never converge, so a
    smooth loss then gets none, unless it shares entries with a bound. `tol` is the gap that is
    sought, which sets how far inside a constraint the solver aims.
    """

    def __init__(self, program: Program, rank_is_capped: bool, tol: float = 0.0) -> None:
        self.kernel, self.repeats = Kernel(program), Repeats(program)
        self._program, self._rank_is_capped, self._tol = program, rank_is_capped, tol
        self._function_in = cache(program.function.astype)
        self.shared_bounds = shared_bounds(program)
        self._spread = spread_of_targets(program)

    def shares(self, p: Vector) -> Vector:
        """For each entry of A(X), a number that its z is about in proportion to, given weights p.

        A row whose weight is 0 is given a small one, since it may gain one.
        """
        norm = self._program.norm
        room_to_grow = tuning.INACTIVE_ROW * p.mean() * (not norm.fixed)
        return self._program.operator.shares(*norm.split(p + room_to_grow))

    def point(
        self, primal: Primal, multipliers: Multipliers, scale: PenaltyScale
    ) -> tuple[LagrangianValue, Vector]:
        """The Lagrangian with these multipliers at `primal`, and the fit's curvature in x there.

        The penalty parameters are chosen afresh, and are then multiplied by `scale`. The curvature
        is that of the smoothed fit, averaged over a neighbourhood of x and kept away from 0.
        """
        program, count = self._program, self.kernel.count
        factors, _, x = primal
        z, p, lam = multipliers
        norm_value = float(p @ np.vecdot(factors, factors)) / 2
        # The constraints may be tightened a little, so that the answer meets the true ones.
        aim = aim_inside(program, unrounded(x, norm_value), z, lam, self._tol)
        tightened = aim.function is not program.function
        function = aim.function.astype(x.dtype) if tightened else self._function_in(x.dtype)

        # The fit's parameter is the size of z over that of x, and each entry has its share of it.
        shares = self.shares(p)
        typical_share = _root_mean_square(shares)
        present_z = _root_mean_square(self.repeats.totals(z)[:count])
        expected_z = self._expected_z(present_z, lam * typical_share)
        rho = tuning.FIT_PENALTY * float(scale.fit) * expected_z / self._spread
        entry_penalties = shares * (rho / typical_share)
        fit, most_curvature = self._envelope(function, z, entry_penalties, rho, x)
        # The envelope rounds off a breakpoint of the loss over a distance of about z/ρ.
        curvature = fit.curvature(x, reach=expected_z / rho)
        curvature = np.maximum(curvature, tuning.LEAST_CURVATURE * most_curvature)
        curvature = curvature.astype(x.dtype, copy=False)

        # The weights' parameters make the norm about as curved in each row of W as the fit is.
        weights_penalty = None
        if not program.norm.fixed:
            row_curvature = self._row_curvature(curvature[:count])
            weights_penalty = tuning.ROW_PENALTY * scale.weights / lam * row_curvature

        # The parameter of a constraint makes its multiplier step about a Newton step on the dual.
        # For a budget that takes the slope of the loss against ν, and for a radius that of lam
        # against the norm. The first is about |z|² over the curvature. The second is the change in
        # lam as X doubles, over the norm.
        squared_length_of_z = max(present_z, expected_z) ** 2 * count
        loss_slope = squared_length_of_z / float(curvature[:count].mean())
        budget_penalty = scale.constraint / loss_slope
        lam_change = lam + self._gradient_change(primal, curvature[:count], norm_value)
        typical_norm = max(norm_value, aim.norm_multiplier.limit) or 1
        radius_penalty = scale.constraint * lam_change / typical_norm

        lagrangian = Lagrangian(
            self.kernel,
            fit,
            Support(program.norm, p, weights_penalty),
            _constraint(aim.loss_multiplier, 1.0, budget_penalty),
            _constraint(aim.norm_multiplier, lam, radius_penalty),
        )
        return lagrangian(*primal), curvature

    def _expected_z(self, present: float, dual_norm: float) -> float:
        """The typical size of an entry of z: the `present` one, within what an optimum allows.

        There Z has a known dual norm, given here in the units of z. Its entries are smallest if it
        has rank 1, and largest if all its singular values are equal. The size that is returned may
        be below the least, by the factor DUAL_SHORTFALL.
        """
        program = self._program
        least = dual_norm / math.sqrt(self.kernel.count)
        largest = least * math.sqrt(program.shape[1]) if program.samples_cells else math.inf
        return min(max(present, least / tuning.DUAL_SHORTFALL), largest)

    def _envelope(
        self, function: Function, z: Vector, penalty: Vector, rho: float, x: Vector
    ) -> tuple[Envelope, Vector]:
        """The function, smoothed where that helps, and the greatest curvature of each entry.

        `penalty` has the penalty parameter of each entry of A(X), and `rho` is a typical one. A
        part that is no more curved than that is as well conditioned as its envelope, so it stays as
        it is. The envelope has the precision of x.
        """
        parts, penalties = function.parts, list[Vector | None]()
        most_curvature = function.weights * 0.0
        # A part with more curvature than this is smoothed. A breakpoint has infinite curvature.
        tolerable = sys.float_info.max if self._rank_is_capped else rho
        # A loss and a bound on one entry converge far sooner as one term, which is not smooth.
        ranges = None
        if self.shared_bounds.losses.size:
            ranges, tolerable = self.shared_bounds.ranges(function.domain), 0.0
        for k, (part, own) in enumerate(function.parts):
            with np.errstate(invalid="ignore"):  # a box gives 0·inf, which fmin passes over
                most_curvature[own] = part.weights * part.curvature
            sees_matrix = own.start < len(penalty)  # a ridge on the effects does not
            is_smoothed = part.curvature > tolerable and isinstance(part, Separable) and sees_matrix
            if not is_smoothed:
                penalties.append(None)
                continue
            penalties.append(penalty[own].astype(x.dtype))
            most_curvature[own] = np.fmin(most_curvature[own], penalty[own])
            if ranges is not None:
                own_ranges = Ranges(*(end[own].astype(x.dtype) for end in ranges))
                parts[k] = Restricted(part, own_ranges), own
        # With a small ρ, multiplier steps are too short to share z among the repeats of a cell.
        if rho < tuning.SHARE_REPEATS_BELOW and function.finite and penalties[0] is not None:
            z = self.repeats.shared(z)
        return Envelope(parts, z.astype(x.dtype, copy=False), penalties), most_curvature

    def _row_curvature(self, curvature: Vector) -> Vector:
        """For each row of W, the total curvature of the entries that see it, kept away from 0."""
        norm = self._program.norm
        totals = norm.add_to(np.zeros(norm.size), *self._program.operator.loads(curvature))
        return totals + tuning.INACTIVE_ROW * totals.mean()

    def _gradient_change(self, primal: Primal, curvature: Vector, norm_value: float) -> float:
        """By about how much the dual norm of the fit's gradient changes if X doubles.

        With h the curvature, z changes by h·A(X). The inner product of that with A(X), over ‖X‖,
        is the estimate.
        """
        count, of_matrix = self.kernel.count, primal.x
        if primal.theta.size:
            of_effects = self._program.design.added(np.zeros(count), primal.theta)
            of_matrix = (primal.x - of_effects)[:count]
        return float(curvature @ np.square(of_matrix)) / norm_value if norm_value else 0.0


def _root_mean_square(values: Vector) -> float:
    return math.sqrt(values @ values / len(values))


def _constraint(multiplier: Multiplier, value: float, penalty: float) -> Constraint:
    """The outer function of f or of the norm, with a multiplier that starts at `value`.

    If the form leaves that multiplier free, it may move by the factor LAM_ROOM either way.
    Otherwise it stays at `value`.
    """
    room = tuning.LAM_ROOM if multiplier.low < multiplier.high else 1.0
    return Constraint(multiplier.limit, value, float(penalty), value / room, value * room)
