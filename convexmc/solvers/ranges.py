"""The search for the anchor y and the tilt t that give the best bound on an entry x.

`proof.entries.tilting` derives the bound, which holds whatever this search chooses.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import scipy  # which loads its optimize only when that is first used
import scipy.sparse as sp

from convexmc.program.operators import Operator
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.tilting import least_entry, tilted, with_loss_in_objective
from convexmc.solvers import tuning
from convexmc.solvers.driver import drive
from convexmc.solvers.start import Guess


def lowest_entry(
    program: Program,
    proof: Certificate,
    entry: tuple[Operator, sp.csr_array],
    sign: int,
    spread: float,
) -> float:
    """A proven lower bound on sign·x at every optimum, where `entry` is the A and the C of x.

    `proof` is a certificate of the program, and `spread` is the size of a large change in x.
    """
    (operator, design), own = entry, proof.candidate
    # Nothing holds an entry that depends on a row or a column that the norm does not weigh.
    depends_on = program.norm.stack(*operator.loads(np.ones(1))) > 0
    if proof.upper == math.inf or not program.norm.high[depends_on].all():
        return -math.inf
    base, ceiling = with_loss_in_objective(program, proof.upper)
    # The tilt's row of C can leave covariates nearly collinear, and then no solve proves anything.
    if tilted(base, entry, sign, 0.0, 1.0).design.covariates.obstacle:
        return -math.inf
    x = sign * (operator.apply(own.left, own.right) + design @ program.effects_of(own)).item()
    accuracy = tuning.RANGE_ACCURACY * spread
    tilt_unit = max(ceiling, tuning.LEAST_OBJECTIVE * base.loss_at_zero) / spread or 1.0

    def best_bound(y: float) -> float:
        """The best bound that any tilt is found to prove with the anchor y."""
        proven = []

        def estimate(power: float) -> float:
            """The bound's formula for one tilt. It guides the search even if it proves nothing."""
            t = tilt_unit * 10**power
            objective = ceiling + t * (x - y)  # about the optimum of the tilted program
            tol = np.clip(t * accuracy / objective, tuning.RANGE_LEAST_TOL, tuning.RANGE_MOST_TOL)
            start = Guess(own.left, own.right)
            lower = drive(tilted(base, entry, sign, y, t), tol=tol, start=start).certificate.lower
            proven.append(least_entry(lower, ceiling, y, t))
            return y + (lower - ceiling) / t

        _climb(estimate, x - accuracy, accuracy)
        return max(proven)

    for depth in tuning.ANCHOR_DEPTHS:
        anchor = x - depth * spread
        bound = best_bound(anchor)
        if bound > anchor + tuning.ANCHOR_CLEARANCE * depth * spread:
            return bound
    return -math.inf


def _climb(estimate: Callable[[float], float], enough: float, accuracy: float) -> None:
    """Try tilts until the estimate, which has one peak, is `enough` or stops rising."""
    best = -math.inf
    for k, power in enumerate(tuning.TILT_POWERS):
        value = estimate(power)
        if value >= enough or abs(value - best) <= 2 * accuracy:
            return
        if value < best:
            if k == 1:  # the peak is at a steep tilt, as when a budget has room to spare
                scipy.optimize.minimize_scalar(
                    lambda power: -estimate(power),
                    bounds=(power, tuning.STEEPEST_POWER),
                    options={"xatol": tuning.POWER_ACCURACY},
                )
            return
        best = value
