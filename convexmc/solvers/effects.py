"""A first guess at the effects θ, and simple answers whose objective may be exactly 0.

The effects add Cθ to the entries. A free effect has no penalty, and a held one is under a ridge.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.lazy import conjugate_gradients
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers import tuning


@np.errstate(all="ignore")  # a step that is not finite is not taken
def least_squares(program: Program, x: Vector) -> Vector:
    """Effects θ that roughly minimise Σ_t w_t·(targets − x − Cθ)_t², given the entries x = A(X).

    Here w holds the weights of the loss. Each round solves the normal equations for the residual by
    conjugate gradients. Rounds go on while they remove nearly all of it, so if some θ fits the
    targets exactly, the result fits them to about rounding.
    """
    matrix, w = program.design.matrix, program.function.weights
    theta = np.zeros(program.design.size)
    transposed = program.design.transposed
    residual = program.function.targets - program.design.padded(x)
    # The normal matrix Cᵀ·diag(w)·C is scaled to a unit diagonal. An effect with no data stays 0.
    diagonal = w @ matrix.power(2)
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))

    def normal(y: Vector) -> Vector:
        return scales * (transposed @ (w * (matrix @ (scales * y))))

    for _ in range(tuning.REFINEMENTS):
        squares = w @ np.square(residual)
        right_side = scales * (transposed @ (w * residual))
        noise = SUM_ERROR * math.sqrt(squares)  # below it, the right side is only rounding
        if not np.linalg.norm(right_side) > noise:
            break
        scaled_step = conjugate_gradients(
            normal, right_side, tuning.EFFECTS_CG_TOL, noise, tuning.EFFECTS_CG_STEPS
        )
        step = scales * scaled_step
        new_residual = residual - matrix @ step
        new_squares = w @ np.square(new_residual)
        if not new_squares < squares:
            break
        theta, residual = theta + step, new_residual
        if new_squares > squares * tuning.WORTH_REFINING:
            break
    return theta


def at_no_cost(program: Program, candidate: Candidate) -> Iterator[Candidate]:
    """Candidates near this one that may prove an optimum of 0, which solvers only approach."""
    theta = program.effects_of(candidate)
    free_part = np.where(program.design.is_free, theta, 0.0)
    if program.form.radius < math.inf and (free_part != theta).any():
        # Within a ball X costs nothing, but an effect under a ridge does, so those are set to 0.
        yield replace(candidate, effects=free_part)
    count = len(program.operator)
    scores = (program.design.matrix @ free_part)[:count][program.counted[:count]]
    if scores.all() and program.separable:
        # The loss of a label falls to 0 on one side, which `signs` marks with 1 or −1. If the free
        # effects put every entry on its side, a large multiple of them has no loss, with X = 0.
        start, end = (own[:count] for own in program.function.zeros)
        wants_positive = np.isposinf(end) & (start > 0)
        wants_negative = np.isneginf(start) & (end < 0)
        signs = 1.0 * wants_positive - wants_negative
        least_margin = (signs[program.counted[:count]] * scores).min()
        if least_margin > 0:
            for wanted in tuning.FREE_MARGINS:
                yield replace(program.zero(), effects=free_part * (wanted / least_margin))
