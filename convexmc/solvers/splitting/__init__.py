"""Douglas–Rachford splitting, for a trace norm on a small or dense problem.

To minimise g + h when each has a simple prox, it repeats

    p = prox of t·g at u,    q = prox of t·h at 2p − u,    u ← u + (q − p).

The residual q − p tends to 0 for any step size t > 0, and p tends to an optimum (Lions and Mercier,
1979). The same method is known as ADMM. Here g has the norm, whose prox thresholds singular values,
and the loss's prox gives the dual z as its own residual. X is held whole, so a step costs the same
at any rank, and nothing needs to be smooth.

| module | job |
|---|---|
| `proxes` | the proxes of the norm and of the loss, for each form |
| `splits` | the two ways to make g and h of them |

This module has the iteration, which `linalg.anderson` accelerates.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

import numpy as np

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.anderson import Anderson
from convexmc.linalg.arrays import Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.aim import aim_inside, needs_margins
from convexmc.solvers.estimate import estimate_gap, unrounded_answer
from convexmc.solvers.protocol import Iterate, Settings, first_order_option, used_shape
from convexmc.solvers.splitting.splits import Proxes, Splitting, split_for

#: The most cells of X, plus coefficients of a general operator. Each takes about 300 bytes.
MAX_NUMBERS = 20_000_000
#: The most effects, plus entries that are linked by shared cells. Their factorisation takes
#: seconds.
MAX_DENSE_SIDE = 3000


def require(program: Program) -> None:
    """Refuse a program that has no such proxes, or that is too large to hold whole."""
    if not (program.norm.fixed and program.separable):
        raise OptionError(
            "splitting needs a trace norm, and a sum over single entries; use {}",
            first_order_option(program),
        )
    if (count := _numbers(program)) > MAX_NUMBERS:
        raise TooLargeError(
            "splitting would hold {:,} cells and coefficients, past its limit of {:,}; use {}, "
            "which never forms the matrix",
            *(count, MAX_NUMBERS, first_order_option(program)),
        )
    if (side := split_for(program).dense_side(program)) > MAX_DENSE_SIDE:
        raise TooLargeError(
            "splitting would factorise a dense matrix of side {:,}, past its limit of {:,}; use {}",
            *(side, MAX_DENSE_SIDE, first_order_option(program)),
        )


def expected_work(program: Program) -> float:
    """About how many multiplications a solve takes, or inf if it should not be tried.

    That is so without the proxes, and for a large X of which the data are only a small part.
    """
    cells = math.prod(program.shape)
    is_small_or_dense = cells <= max(tuning.SMALL_CELLS, len(program.operator) / tuning.DENSE_SHARE)
    if not (program.norm.fixed and program.separable and is_small_or_dense):
        return math.inf
    setup, step = split_for(program).work(program)
    return setup + tuning.SPLITTING_STEPS * step


def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield an iterate whenever the residual says that the gap has fallen enough to look at.

    The iterates end if the residual stops falling.
    """
    split = split_for(program)(program)
    _, step_work = split.work(program)
    p, slope = split.start(start)
    t = _balanced_step(p, slope, split.first_step)
    u, anderson = p + t * slope, Anderson(len(p), tuning.ANDERSON_MEMORY)
    lacks_margins = needs_margins(program)
    next_look, next_balance = tuning.LOOK_INTERVAL, tuning.FIRST_BALANCE
    wanted, milestone, deadline = tuning.FIRST_LOOK, math.inf, tuning.SPLITTING_PATIENCE
    count = 0
    while (count := count + 1) <= deadline:
        step = split.step(u, t)
        length = float(np.linalg.norm(step.residual))
        share = length / (float(np.linalg.norm(u)) or 1.0)
        if share < milestone / tuning.SPLITTING_HEADWAY:
            milestone, deadline = share, count + max(count, tuning.SPLITTING_PATIENCE)

        if count >= next_look or share <= wanted or time.perf_counter() > settings.deadline:
            found = _estimated(program, split, step, settings.tol)
            yield found._replace(work=count * step_work)
            # The gap is about in proportion to the residual.
            reduction = tuning.GAP_AIM * settings.tol / (found.estimate or math.inf)
            wanted = share * min(max(reduction, tuning.LOOK_STRIDE), 1 / 2)
            next_look = count + tuning.LOOK_INTERVAL
            if lacks_margins and found.estimate < tuning.ROUGH_GAP:
                answer, price = unrounded_answer(program, found.candidate), split.dual_norm(step.z)
                split.aim = aim_inside(
                    program, answer, found.candidate.dual, price or 1.0, settings.tol
                )
                lacks_margins = False
                anderson.restart()

        if count >= next_balance:
            next_balance = int(count * tuning.BALANCE_GROWTH) + tuning.FIRST_BALANCE
            moves = step.p - p, (u - step.p) / t - slope
            p, slope = step.p, slope + moves[1]
            balanced = math.sqrt(t * _balanced_step(*moves, t))
            if not 1 / tuning.BALANCE_BAND < balanced / t < tuning.BALANCE_BAND:
                u, t = p + balanced * slope, balanced
                anderson.restart()
                continue
        u = anderson.next_point(u, step.residual, length)


def _balanced_step(p: Vector, slope: Vector, t: float) -> float:
    """The step size that makes the two parts of u = p + t·slope equally long, within reach of t.

    The slope is a subgradient of g at p, so the two parts are the primal and the dual answer. A
    step size that favours either one slows the other down. What counts is how far each has yet to
    go, so after the start they are measured by their latest moves (Applegate and others, 2021).
    """
    primal, dual = float(np.linalg.norm(p)), float(np.linalg.norm(slope))
    balanced = primal / dual if primal and dual else t
    return min(max(balanced, t / tuning.BALANCE_REACH), t * tuning.BALANCE_REACH)


def _estimated(program: Program, split: Splitting, step: Proxes, tol: float) -> Iterate:
    """The step's candidate, with its estimated gap."""
    candidate = split.candidate(step)
    answer, d = unrounded_answer(program, candidate), split.dual_norm(step.z)
    theta = program.effects_of(candidate)
    return Iterate(candidate, estimate_gap(program, answer, candidate.dual, d, theta, tol))


def _numbers(program: Program) -> int:
    return math.prod(used_shape(program)) + program.operator.coefficient_count
