"""The Lagrangian for a given lam, with each penalty parameter in scale with its term."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Problem, Term
from convexmc.solvers.estimate import aimed_terms
from convexmc.solvers.lowrank import tuning
from convexmc.solvers.lowrank.lagrangian import Lagrangian, Point
from convexmc.solvers.lowrank.operator import FeatureOperator, Operator
from convexmc.solvers.lowrank.repeats import Repeats
from convexmc.solvers.lowrank.terms import Constraint, Envelope, Support


class Multipliers(NamedTuple):
    """z for the fit, the norm's weights p, and lam."""

    z: Vector
    p: Vector
    lam: float


class Penalties:
    """What the penalty parameters need to know of a problem in standard form.

    Under a cap on the rank the problem is not convex and a multiplier may never converge, so a
    smooth loss then gets none.
    """

    def __init__(self, problem: Problem, capped: bool, tol: float = 0.0) -> None:
        fit, self._tol = problem.fit, tol
        self.operator = (FeatureOperator if problem.features else Operator)(problem)
        self._problem, self.repeats = problem, Repeats(problem)
        self._fits = {np.dtype(dtype): fit.astype(dtype) for dtype in (np.float32, np.float64)}
        self._spread = math.sqrt(np.mean(np.square(fit.targets - fit.centre)[fit.w > 0])) or 1.0
        self._curvature = 0.0 if capped and fit.curvature < math.inf else fit.curvature

    def shares(self, p: Vector) -> Vector:
        """The operator's `shares`, with room for a row whose weight is 0 to gain one."""
        if not self._problem.norm.fixed:
            p = p + tuning.INACTIVE_ROW * p.mean()
        return self.operator.shares(p)

    def point(
        self, factors: Matrix, effects: Vector, x: Vector, multipliers: Multipliers, gains: Vector
    ) -> tuple[Point, Vector]:
        """The Lagrangian at these variables, whose entries are x; and the fit's curvature there.

        `gains` scale the penalty parameters of the fit, of the weights, and of the constraint.
        """
        problem, operator, (z, p, lam) = self._problem, self.operator, multipliers
        fit, shares = self._fits[x.dtype], self.shares(p)
        # Near an optimum Z has dual norm lam, which bounds its typical entry from both sides.
        share, typical = (math.sqrt(v @ v / len(x)) for v in (shares, self.repeats.totals(z)))
        least = lam * share / math.sqrt(len(x))
        largest = math.inf if problem.features else least * math.sqrt(operator.shape[1])
        slope = min(max(typical, least / 10), largest)
        rho = tuning.FIT_PENALTY * float(gains[0]) * slope / self._spread

        penalty, most = None, fit.w * fit.curvature
        if self._curvature > rho:  # else the loss is no worse conditioned than its envelope
            penalty = (shares * (rho / share)).astype(x.dtype)
            most = np.fmin(most, penalty)
            if (
                rho < 1 and not fit.exact and not problem.bounds
            ):  # such small steps would take too long to do this
                z = self.repeats.shared(z)
        envelope = Envelope(fit, z.astype(x.dtype, copy=False), penalty)
        h = np.maximum(envelope.curvature(x, slope / rho), tuning.LEAST_CURVATURE * most)

        row_penalty = None
        if not problem.norm.fixed:
            load = np.hstack(problem.operator.loads(h))
            load += tuning.INACTIVE_ROW * load.mean()
            row_penalty = tuning.ROW_PENALTY * gains[1] / lam * load

        # lam falls by `pull` as X grows by its own size, and the loss by `give` as ν grows by 1.
        size, gain = float(p @ np.vecdot(factors, factors)) / 2, gains[2]
        own = x - operator.of_effects(effects) if effects.size else x
        pull = lam + (float(h @ np.square(own)) / size if size else 0.0)
        give = max(typical, slope) ** 2 * len(x) / float(h.mean())
        loss = fit.value(x) if problem.bounds else 0.0
        loss_term, norm_term = aimed_terms(problem, lam, loss, size, self._tol)
        lagrangian = Lagrangian(
            operator,
            envelope,
            Support(problem.weight_set, p, row_penalty),
            _around(loss_term, 1.0, gain / give),
            _around(norm_term, lam, gain * pull / (max(size, norm_term.limit) or 1)),
        )
        return lagrangian(factors, effects, x), h


def _around(term: Term, multiplier: float, penalty: float) -> Constraint:
    """The term, with its multiplier fixed here or, if it is free, with room to move."""
    room = tuning.LAM_ROOM if term.low < term.high else 1.0
    return Constraint(term.limit, multiplier, float(penalty), multiplier / room, multiplier * room)
