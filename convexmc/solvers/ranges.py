"""The search for the anchor y and the tilt t that give the best bound on an entry x.

The term t·max(0, x − y) is added to a program whose optima have an objective of at most c, the
ceiling. If that tilted program is proven to have no value below l > c, then every optimum has
x ≥ y + (l − c)/t. `proof.entries.tilting` derives this, and it holds whatever the search chooses.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy  # which loads its optimize only when that is first used

from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.tilting import (
    Entry,
    least_by_norm,
    least_entry,
    tilted,
    with_loss_in_objective,
)
from convexmc.solvers import tuning
from convexmc.solvers.driver import drive
from convexmc.solvers.protocol import Step
from convexmc.solvers.start import Guess


def lowest_entry(
    program: Program,
    proof: Certificate,
    entry: Entry,
    spread: float,
    deadline: float = math.inf,
    progress: Callable[[Step], object] | None = None,
) -> float:
    """A proven lower bound on the `entry` x at every optimum.

    `proof` is a certificate of the program, and `spread` is the size of a large change in x. No
    solve goes on after the `deadline`, and the best bound by then is returned.
    """
    operator, design, part, sign = entry
    candidate = proof.candidate
    # No bound is sought for an entry that depends on a row or a column that the norm does not
    # weigh, since X can change there at no cost in the norm.
    depends_on = program.norm.stack(*operator.loads(entry.picked)) > 0
    if proof.upper == math.inf or not program.norm.high[depends_on].all():
        return -math.inf
    base, ceiling = with_loss_in_objective(program, proof.upper)
    # The tilt's row of C can leave covariates nearly collinear, and then no solve proves anything.
    if tilted(base, entry, 0.0, 1.0).design.covariates.obstacle:
        return -math.inf

    def value(answer: Candidate) -> float:
        of_matrix = operator.apply(answer.left, answer.right)
        return float(sign * (of_matrix + design @ program.effects_of(answer))[part])

    x = value(candidate)  # and from here on, y is an anchor below it
    accuracy = tuning.RANGE_ACCURACY * spread
    # With this tilt, a change of `spread` in x costs the objective over the root of the number of
    # entries, which is about what a row of them contributes.
    tilt_unit = max(ceiling, tuning.LEAST_OBJECTIVE * base.loss_at_zero) / spread or 1.0
    tilt_unit /= math.sqrt(len(program.operator))

    # No solve is asked for a gap that rounding, or the ceiling's own gap, would make useless.
    least_tol = max(tuning.RANGE_LEAST_TOL, tuning.RANGE_GAP_FACTOR * proof.gap)
    proven = [least_by_norm(program, proof.upper, entry)]

    def estimate(y: float, power: float) -> tuple[float, bool]:
        """y + (l − c)/t for one tilt, and whether a smaller tilt could do better.

        The estimate guides the search even where l ≤ c. The bound goes into `proven`.
        """
        t, time_limit = tilt_unit * 10**power, deadline - time.perf_counter()
        if time_limit <= 0:
            return -math.inf, False
        objective = ceiling + t * (x - y)  # about the optimum of the tilted program
        # A gap of tol costs the bound tol·objective/t, which should be at most `accuracy`.
        tol = min(max(t * accuracy / objective, least_tol), tuning.RANGE_MOST_TOL)
        found = drive(
            tilted(base, entry, y, t),
            tol=tol,
            start=Guess(candidate.left, candidate.right),
            max_iter=tuning.RANGE_ITERATIONS,
            time_limit=time_limit,
            progress=progress,
        ).certificate
        proven.append(least_entry(found.lower, ceiling, y, t))
        if found.lower <= ceiling and value(found.candidate) <= y + accuracy:
            return math.inf, False  # x reaches the anchor at no cost, so no tilt proves anything
        return y + (found.lower - ceiling) / t, found.gap <= tol > least_tol

    # The anchor must lie below the least x. A bound that is near it suggests that it does not.
    for depth in tuning.ANCHOR_DEPTHS:
        anchor = x - depth * spread
        _climb(partial(estimate, anchor), x - accuracy, accuracy)
        if max(proven) > anchor + tuning.ANCHOR_CLEARANCE * depth * spread:
            break
    return max(proven)


def _climb(estimate: Callable[[float], tuple[float, bool]], enough: float, accuracy: float) -> None:
    """Try ever smaller tilts, until the estimate, which has one peak, is `enough` or stops rising.

    `estimate` takes the tilt as a power of 10, and itself keeps what each try proves.
    """
    best = -math.inf
    for k, power in enumerate(tuning.TILT_POWERS):
        value, may_improve = estimate(power)
        if value >= enough or abs(value - best) <= 2 * accuracy:
            return
        if value < best:
            # If the second tilt is already worse than the first, the peak is at a steep one, as
            # when a budget has room to spare.
            if k == 1:
                scipy.optimize.minimize_scalar(
                    lambda power: -estimate(power)[0],
                    bounds=(power, tuning.STEEPEST_POWER),
                    options={"xatol": tuning.POWER_ACCURACY},
                )
            return
        if k and not may_improve:
            return
        best = value


def has_no_minimiser(program: Program, proof: Certificate) -> bool:
    """Whether the effects can lower f without end, along a direction that raises no term.

    That takes a term that only tends to 0, as the logistic loss does. A linear program seeks the
    direction. Under a budget, it leaves no minimiser only if it lets a nonzero X shrink.
    """
    if not (program.separable and program.design.size and program.minimisers.unattained.size):
        return False
    listed = program.with_bounds_on(program.bounds.limited_cells())
    if program.form.budget < math.inf and not (proof.lower > 0 and listed.function.finite):
        return False
    low, high = listed.function.zeros
    falls = 1.0 * np.isposinf(low) - np.isneginf(high)  # the direction in which such a term falls
    most = np.where(falls, 1.0, np.inf)
    moves = (
        listed.design.matrix,
        np.where(low == -np.inf, -most, 0),
        np.where(high == np.inf, most, 0),
    )
    found = scipy.optimize.milp(
        -falls @ listed.design.matrix, bounds=(-np.inf, np.inf), constraints=[moves]
    )
    return bool(found.success and found.fun < -1 / 2)  # it is 0, or else at most −1
