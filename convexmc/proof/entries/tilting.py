"""A bound on one entry x over all optima, for any program.

Take a convex program, min F, in which every optimum of the given one has F ≤ c, the *ceiling*. Tilt
it by adding the term t·max(0, x − y), and let `certify` prove that the tilted program has no value
below l. Then every optimum has t·max(0, x − y) ≥ l − c. So if l > c, it has x ≥ y + (l − c)/t.

That holds for any *anchor* y and any *tilt* t > 0, which only decide how tight it is. An upper
bound on x is a lower bound on −x.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW
from convexmc.program.functions import Box, Fit
from convexmc.program.losses.residual import Ramp
from convexmc.program.operators import Operator
from convexmc.program.program import Program, Term
from convexmc.proof.spectral import dual_norm_bound


def with_loss_in_objective(program: Program, upper: float) -> tuple[Program, float]:
    """A program min F that a term can be added to, and its ceiling c, given optimum ≤ `upper`."""
    form, ceiling = program.form.with_loss_in_objective(upper)
    # The spread of a norm does not measure a new objective that has a loss in it. Without a spread,
    # gaps are relative to F alone. No bound depends on this.
    scale = program.scale if form is program.form else program.scale._replace(spread=0.0)
    return replace(program, form=form, scale=scale), ceiling


def tilted(
    program: Program, entry: tuple[Operator, sp.csr_array], sign: int, y: float, t: float
) -> Program:
    """The program with the term t·max(0, sign·x − y), where `entry` is the A and the C of x."""
    ramp = Fit(Ramp(sign), np.array([sign * y]), np.array([t]))
    return replace(program, terms=[Term(ramp, *entry), *program.terms])


def least_entry(lower: float, ceiling: float, y: float, t: float) -> float:
    """The bound y + (l − c)/t for l = `lower`, rounded down, or −inf if l is not above c."""
    rise = (lower - ceiling) / t
    # There are four roundings, of at most ε/2 of |y| + rise each, and the allowance is twice that.
    return y + rise - 4 * EPS * (abs(y) + rise) if rise > 0 else -math.inf


@np.errstate(all="ignore")
def least_by_norm(
    program: Program, upper: float, entry: tuple[Operator, sp.csr_array], sign: int
) -> float:
    """The bound sign·x ≥ −d·‖X‖, where d is the dual norm of the entry. It needs no solve.

    It is −inf if the entry has effects. The optimum is at most `upper`.
    """
    operator, design = entry
    alone = Program(
        [Term(Box.between(np.zeros(1), np.zeros(1)), operator)], program.norm, program.form
    )
    # The norm's weights are best put where the entry's coefficients are.
    candidate = replace(alone.zero(), weights=operator.loads(np.ones(1)))
    d = dual_norm_bound(alone, candidate, Enclosure(np.full(1, float(sign)), np.zeros(1))).value
    size = (d + UNDERFLOW) * program.form.largest_norm(upper) * (1 + 4 * EPS) + UNDERFLOW
    return -size if size < math.inf and not design.count_nonzero() else -math.inf
