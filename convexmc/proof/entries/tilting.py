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
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW, Vector
from convexmc.program.functions import Fit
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


class Entry(NamedTuple):
    """The number x = sign·(A(X) + Cθ)[part]. A has one entry, or two for a complex number."""

    operator: Operator
    design: sp.csr_array
    part: int
    sign: int

    @property
    def picked(self) -> Vector:
        """The vector that is 1 at the `part`, and else 0."""
        return np.eye(len(self.operator))[self.part]


def tilted(program: Program, entry: Entry, y: float, t: float) -> Program:
    """The program with the term t·max(0, x − y)."""
    ramp = Fit(Ramp(entry.sign), entry.sign * y * entry.picked, t * entry.picked)
    return replace(program, terms=[Term(ramp, entry.operator, entry.design), *program.terms])


def least_entry(lower: float, ceiling: float, y: float, t: float) -> float:
    """The bound y + (l − c)/t for l = `lower`, rounded down, or −inf if l is not above c."""
    rise = (lower - ceiling) / t
    # There are four roundings, of at most ε/2 of |y| + rise each, and the allowance is twice that.
    return y + rise - 4 * EPS * (abs(y) + rise) if rise > 0 else -math.inf


@np.errstate(all="ignore")
def least_by_norm(program: Program, upper: float, entry: Entry) -> float:
    """The bound x ≥ −d·‖X‖, where d is the dual norm of the entry. It needs no solve.

    It is −inf if the entry has effects. The optimum is at most `upper`.
    """
    alone = tilted(replace(program, terms=[]), entry, 0.0, 1.0)
    # The norm's weights are best put where the entry's coefficients are.
    candidate = replace(alone.zero(), weights=entry.operator.loads(entry.picked))
    dual = Enclosure(entry.sign * entry.picked, 0 * entry.picked)
    d = dual_norm_bound(alone, candidate, dual).value
    size = (d + UNDERFLOW) * program.form.largest_norm(upper) * (1 + 4 * EPS) + UNDERFLOW
    return -size if size < math.inf and not entry.design.count_nonzero() else -math.inf
