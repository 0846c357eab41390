"""The search for the tilt that gives the best bound on an entry. See `proof.entries.tilting`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import scipy
import scipy.sparse as sp

from convexmc.program.operators import Operator
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.tilting import least_entry, tilted, with_loss_in_objective
from convexmc.solvers.driver import drive
from convexmc.solvers.start import Guess

#: As a share of the values' spread: what a gap, or a step to the next tilt, may cost an end.
ACCURACY = 1e-4
LEAST_TOL = 1e-12

# The tilts to try, as powers of 10 in units of objective over spread. A smaller one moves the
# optimum less, and needs a smaller gap.
_TILTS = (-2.0, -3.5, -5.0, -6.5, -8.0)
_DEPTHS = (4.0, 100.0, 1e4)  # how far y is from the entry, in spreads: the end must lie between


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
    weightless = operator.loads(np.ones(1))
    is_free = any(
        load[side.high == 0].any()
        for load, side in zip(weightless, program.norm.sides, strict=False)
    )
    if proof.upper == math.inf or is_free:  # nothing holds an entry that the norm does not weigh
        return -math.inf
    base, ceiling = with_loss_in_objective(program, proof.upper)
    x = sign * (operator.apply(own.left, own.right) + design @ program.effects_of(own)).item()
    close, unit = ACCURACY * spread, max(ceiling, 1e-6 * base.loss_at_zero) / spread or 1.0
    for depth in _DEPTHS:
        y, found = x - depth * spread, [-math.inf]

        def bound(power: float, y: float = y, found: list[float] = found) -> float:
            t = unit * 10**power
            tol = min(max(t * close / (ceiling + t * (x - y)), LEAST_TOL), 0.5)
            result = drive(
                tilted(base, entry, sign, y, t), tol=tol, start=Guess(own.left, own.right)
            )
            found.append(least_entry(result.certificate.lower, ceiling, y, t))
            return y + (result.certificate.lower - ceiling) / t

        _search(bound, x - close, close)
        if max(found) > y + depth * spread / 4:
            return max(found)
    return -math.inf


def _search(bound: Callable[[float], float], enough: float, close: float) -> None:
    """Try tilts until the bound stops rising. As a function of the tilt it has one peak."""
    best = -math.inf
    for k, power in enumerate(_TILTS):
        if (end := bound(power)) >= enough or abs(end - best) <= 2 * close:
            return
        if end < best:
            if k == 1:  # the peak is at a steep tilt, as when a budget has room to spare
                limits, options = (power, 6.0), {"xatol": 0.005}
                scipy.optimize.minimize_scalar(
                    lambda power: -bound(power), bounds=limits, options=options
                )
            return
        best = end
