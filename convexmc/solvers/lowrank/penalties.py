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
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import ratio
from convexmc.program.forms import Multiplier
from convexmc.program.functions import Function, Separable
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.solvers import tuning
from convexmc.solvers.aim import Aim, aim_inside
from convexmc.solvers.estimate import unrounded
from convexmc.solvers.lowrank.kernel import Kernel
from convexmc.solvers.lowrank.lagrangian import Lagrangian, LagrangianValue
from convexmc.solvers.lowrank.norm_term import norm_term_class
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.lowrank.repeats import Repeats
from convexmc.solvers.lowrank.terms import Constraint, Envelope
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


class _FitPenalty(NamedTuple):
    """The fit's penalty parameters, and the sizes of z that they were chosen for."""

    #: The parameter ρ_t of each entry of A(X), and their root mean square.
    of_entries: Vector
    typical: float
    #: The root mean square of z: as it is now, and as it is expected to be at the optimum.
    present_z: float
    expected_z: float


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
        self._norm_term = norm_term_class(program.norm)

    def shares(self, p: Vector) -> Vector:
        """For each entry of A(X), a number that its z is about in proportion to, given weights p.

        A row whose weight is 0 is given a small one, since it may gain one.
        """
        norm = self._program.norm
        room_to_grow = self._norm_term.room_to_grow * p.mean()
        return self._program.operator.shares(*norm.split(p + room_to_grow))

    def point(
        self, primal: Primal, multipliers: Multipliers, scale: PenaltyScale
    ) -> tuple[LagrangianValue, Vector]:
        """The Lagrangian with these multipliers at `primal`, and the fit's curvature in x there.

        The penalty parameters are chosen afresh, and are then multiplied by `scale`. The curvature
        is that of the smoothed fit, averaged over a neighbourhood of x and kept away from 0.
        """
        factors, _, x = primal
        z, p, lam = multipliers
        norm_value = float(p @ np.vecdot(factors, factors)) / 2
        # The constraints may be tightened a little, so that the answer meets the true ones.
        aim = aim_inside(self._program, unrounded(x, norm_value), z, lam, self._tol)

        # The fit comes first, since its curvature sets the other terms' parameters.
        fit_penalty = self._fit_penalty(multipliers, float(scale.fit))
        function = self._function_of(aim, x)
        fit = self._envelope(function, z, fit_penalty, x)
        curvature = _fit_curvature(function, fit, fit_penalty, x)
        in_matrix = curvature[: self.kernel.count]  # of the entries that depend on X

        # The Lagrangian has lam times the norm. So with this strength, the norm is about as curved
        # in each row of W as the fit is.
        strength = tuning.ROW_PENALTY * scale.weights / lam
        norm_term = self._norm_term.tuned(self.kernel, p, in_matrix, strength)

        # A constraint's multiplier step is its parameter times the violation. That is Newton's step
        # if the parameter is the change in the multiplier that removes one unit of violation.
        budget_penalty = scale.constraint / _loss_slope(fit_penalty, in_matrix)
        on_loss = _constraint(aim.loss_multiplier, 1.0, budget_penalty)
        # For a radius, that is the change in lam as X doubles, over the change in the norm. The
        # estimate of the first has lam itself added, which keeps it positive.
        lam_change = lam + self._gradient_change(primal, in_matrix, norm_value)
        norm_change = max(norm_value, aim.norm_multiplier.limit) or 1
        radius_penalty = scale.constraint * lam_change / norm_change
        on_norm = _constraint(aim.norm_multiplier, lam, radius_penalty)

        lagrangian = Lagrangian(self.kernel, fit, norm_term, on_loss, on_norm)
        return lagrangian(*primal), curvature

    def _function_of(self, aim: Aim, x: Vector) -> Any:
        """The aim's function in the precision of x. The program's own is converted only once."""
        if aim.function is self._program.function:
            return self._function_in(x.dtype)
        return aim.function.astype(x.dtype)

    def _fit_penalty(self, multipliers: Multipliers, scale: float) -> _FitPenalty:
        """The typical parameter is the size of z over that of x. Each entry has its share of it."""
        z, p, lam = multipliers
        shares = self.shares(p)
        typical_share = _root_mean_square(shares)
        present_z = _root_mean_square(self.repeats.totals(z)[: self.kernel.count])
        expected_z = self._expected_z(present_z, lam * typical_share)
        typical = tuning.FIT_PENALTY * scale * expected_z / self._spread
        return _FitPenalty(shares * (typical / typical_share), typical, present_z, expected_z)

    def _expected_z(self, present: float, spectral_norm: float) -> float:
        """The root mean square of z: the `present` one, moved to within what an optimum allows.

        There the dual norm of Z is lam, which gives it about this `spectral_norm`. If the entries
        are cells, |z| is the Frobenius norm of Z. With m columns, that lies between the spectral
        norm and √m times it. For other entries only the lower end is used. It is rough, so the
        result may be below it, by the factor DUAL_SHORTFALL.
        """
        program = self._program
        least = spectral_norm / math.sqrt(self.kernel.count)
        largest = ratio(least * math.sqrt(program.shape[1]), program.operator.adjoint_gain)
        return min(max(present, least / tuning.DUAL_SHORTFALL), largest)

    def _envelope(self, function: Function, z: Vector, penalty: _FitPenalty, x: Vector) -> Envelope:
        """The function, smoothed around z where that helps, in the precision of x.

        The function is a sum of parts, such as a loss, bounds and a ridge. An envelope's curvature
        is at most its penalty parameter. So a part with no more curvature than that gains nothing
        by smoothing, and stays as it is. A part with a breakpoint has infinite curvature.
        """
        # Under a cap on the rank, only infinite curvature is smoothed: see the class's docstring.
        tolerable = sys.float_info.max if self._rank_is_capped else penalty.typical
        # A loss and a bound on one entry converge far sooner as one term, which is not smooth.
        to_smooth = self.shared_bounds.joined_parts(function, x.dtype)

        parts, penalties = list(function.parts), list[Vector | None]()
        for k, (part, own) in enumerate(function.parts):
            sees_matrix = own.start < self.kernel.count  # a ridge on the effects does not
            has_prox = isinstance(part, Separable)
            curvature = part.curvature + self.shared_bounds.curvature
            if curvature > tolerable and has_prox and sees_matrix:
                parts[k] = to_smooth[k], own
                penalties.append(penalty.of_entries[own].astype(x.dtype))
            else:
                penalties.append(None)

        # With a small ρ, multiplier steps are too short to share z among the repeats of a cell.
        # That matters only if a part is smoothed. The z of any other part is not used.
        has_multiplier = any(rho is not None for rho in penalties)
        if has_multiplier and penalty.typical < tuning.SHARE_REPEATS_BELOW:
            z = self.repeats.shared(z)
        return Envelope(parts, z.astype(x.dtype, copy=False), penalties)

    def _gradient_change(self, primal: Primal, curvature: Vector, norm_value: float) -> float:
        """By about how much the dual norm of the fit's gradient changes if X doubles.

        With h the curvature, z changes by h·A(X). The dual norm of that change is at least its
        inner product with A(X), over ‖X‖, which is the estimate.
        """
        if not norm_value:
            return 0.0
        of_matrix = self.kernel.of_matrix(primal.x, primal.theta)
        return float(curvature @ np.square(of_matrix)) / norm_value


def _fit_curvature(function: Function, fit: Envelope, penalty: _FitPenalty, x: Vector) -> Vector:
    """The curvature of the function's envelope near each x_t, and at least a share of its most."""
    # The envelope rounds off a breakpoint of the loss over a distance of about z/ρ.
    averaged = fit.curvature(x, reach=penalty.expected_z / penalty.typical)
    most = function.weights * 0.0
    for (part, own), rho in zip(function.parts, fit.penalties, strict=True):
        with np.errstate(invalid="ignore"):  # a box gives 0·inf, which fmin passes over
            most[own] = part.weights * part.curvature
        if rho is not None:  # an envelope is no more curved than its penalty parameter
            most[own] = np.fmin(most[own], rho)
    return np.maximum(averaged, tuning.LEAST_CURVATURE * most).astype(x.dtype, copy=False)


def _loss_slope(penalty: _FitPenalty, curvature: Vector) -> float:
    """About how fast the loss falls as its multiplier ν grows from 1.

    ν·z must still balance the norm's gradient, so z shrinks at the rate z. With h the curvature,
    x then moves at the rate z/h, and the loss falls at the rate |z|²/h.
    """
    squared_length_of_z = max(penalty.present_z, penalty.expected_z) ** 2 * len(curvature)
    return squared_length_of_z / float(curvature.mean())


def _root_mean_square(values: Vector) -> float:
    return math.sqrt(values @ values / len(values))


def _constraint(multiplier: Multiplier, value: float, penalty: float) -> Constraint:
    """The outer function of f or of the norm, with a multiplier that starts at `value`.

    If the form leaves that multiplier free, it may move by the factor LAM_ROOM either way.
    Otherwise it stays at `value`.
    """
    room = tuning.LAM_ROOM if multiplier.low < multiplier.high else 1.0
    return Constraint(multiplier.limit, value, float(penalty), value / room, value * room)
