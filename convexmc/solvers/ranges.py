"""The search for the anchor y and the tilt t that give the best bound on an entry x.

The term t·max(0, x − y) is added to a program whose optima have an objective of at most c, the
ceiling. If that tilted program is proven to have no value below l > c, then every optimum has
x ≥ y + (l − c)/t. `proof.entries.tilting` derives this, and it holds whatever the search chooses.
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
    operator, design = entry
    candidate = proof.candidate
    # No bound is sought for an entry that depends on a row or a column that the norm does not
    # weigh, since X can change there at no cost in the norm.
    depends_on = program.norm.stack(*operator.loads(np.ones(1))) > 0
    if proof.upper == math.inf or not program.norm.high[depends_on].all():
        return -math.inf
    base, ceiling = with_loss_in_objective(program, proof.upper)
    # The tilt's row of C can leave covariates nearly collinear, and then no solve proves anything.
    if tilted(base, entry, sign, 0.0, 1.0).design.covariates.obstacle:
        return -math.inf
    # From here on x is the candidate's value of sign·x, and y is an anchor below it.
    of_matrix = operator.apply(candidate.left, candidate.right)
    x = sign * (of_matrix + design @ program.effects_of(candidate)).item()
    accuracy = tuning.RANGE_ACCURACY * spread
    # With a tilt of this size, a change of `spread` in x costs about the whole objective.
    tilt_unit = max(ceiling, tuning.LEAST_OBJECTIVE * base.loss_at_zero) / spread or 1.0

    def best_bound(y: float) -> float:
        """The best bound that any tilt is found to prove with the anchor y."""
        proven = []

        def estimate(power: float) -> float:
            """y + (l − c)/t for one tilt, which guides the search even where l ≤ c.

            The bound that this tilt proves is added to `proven`.
            """
            t = tilt_unit * 10**power
            objective = ceiling + t * (x - y)  # about the optimum of the tilted program
            # A gap of tol costs the bound tol·objective/t, which should be at most `accuracy`.
            tol = np.clip(t * accuracy / objective, tuning.RANGE_LEAST_TOL, tuning.RANGE_MOST_TOL)
            start = Guess(candidate.left, candidate.right)
            lower = drive(tilted(base, entry, sign, y, t), tol=tol, start=start).certificate.lower
            proven.append(least_entry(lower, ceiling, y, t))
            return y + (lower - ceiling) / t

        _climb(estimate, x - accuracy, accuracy)
        return max(proven)

    # The anchor must lie below the least x. A bound that is near it suggests that it does not.
    for depth in tuning.ANCHOR_DEPTHS:
        anchor = x - depth * spread
        bound = best_bound(anchor)
        if bound > anchor + tuning.ANCHOR_CLEARANCE * depth * spread:
            return bound
    return -math.inf


def _climb(estimate: Callable[[float], float], enough: float, accuracy: float) -> None:
    """Try ever smaller tilts, until the estimate, which has one peak, is `enough` or stops rising.

    `estimate` takes the tilt as a power of 10, and itself keeps what each try proves.
    """
    best = -math.inf
    for k, power in enumerate(tuning.TILT_POWERS):
        value = estimate(power)
        if value >= enough or abs(value - best) <= 2 * accuracy:
            return
        if value < best:
            # If the second tilt is already worse than the first, the peak is at a steep one, as
            # when a budget has room to spare.
            if k == 1:
                scipy.optimize.minimize_scalar(
                    lambda power: -estimate(power),
                    bounds=(power, tuning.STEEPEST_POWER),
                    options={"xatol": tuning.POWER_ACCURACY},
                )
            return
        best = value
