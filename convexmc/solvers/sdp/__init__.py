"""The exact semidefinite program, solved by SCS, and by Clarabel where SCS is slow.

It shares no numerical code with the first-order solvers, so that each can check the other. Neither
library's status is believed: their points go to the certificate like any other.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import longest_row
from convexmc.program.program import Candidate, Program
from convexmc.solvers.aim import needs_margins
from convexmc.solvers.protocol import (
    Iterate,
    Settings,
    first_order_option,
    spread_of_targets,
    used_shape,
)
from convexmc.solvers.sdp.conic import clarabel_dual, factor_entries, scs_batches
from convexmc.solvers.sdp.recovery import Recovery, embedded

#: The most observed rows and columns, together. Each SCS iteration costs their number cubed.
MAX_SIZE = 600
#: The most observations. At both limits, cvxpy and SCS together take nearly 2 GB of address space.
MAX_OBSERVATIONS = 40_000
#: The most products of a row feature and a column feature, over all observations.
MAX_COEFFICIENTS = 10_000_000
#: The most `factor_entries` that Clarabel is given: about 1 GB. It aborts when memory runs out.
MAX_FACTOR_ENTRIES = 10_000_000

_MAX_BATCHES = 400
_CLEAN_BATCHES = 5  # in which SCS may certify an answer of low rank, before any other is offered
_SHARES = 1.0, 0.1, 0.01  # of λ, as the objective's unit: Clarabel stalls if its dual is too small
_LEAST_LAM = 1e-10  # a ball that does not bind has λ = 0, which is no unit


def size(program: Program) -> int:
    """The side of the semidefinite block: the rows and columns of X that are seen, together."""
    return sum(used_shape(program)[: len(program.norm.sides)])


def require(program: Program) -> None:
    """Refuse a program that SCS would take hours over."""
    count, side = len(program.operator), size(program)
    if side > MAX_SIZE or count > MAX_OBSERVATIONS:
        raise TooLargeError(
            f"a problem with {count:,} observations in {side:,} rows and columns is too large for "
            f"the SDP, whose limits are {MAX_OBSERVATIONS:,} and {MAX_SIZE}; use {{}}, which "
            "proves the same bounds",
            first_order_option(program),
        )
    if program.operator.coefficient_count > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"these features would give the SDP over {MAX_COEFFICIENTS:,} coefficients; use {{}}",
            first_order_option(program),
        )


def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield candidates from each batch of SCS and each run of Clarabel. Neither takes a start."""
    # The block is as large as the values, and the residuals at most as large as their spread. With
    # an offset these differ widely, and a unit half way between them suits both libraries best.
    unit = math.sqrt(spread_of_targets(program))
    # With the objective over λ, the block's multiplier is as large as the norm's weights.
    lam = max(program.form.norm_multiplier.low or 1.0, _LEAST_LAM)
    weight = program.norm.sides[0].centre.mean()
    sdp = Recovery(program, unit, lam)
    batches = scs_batches(sdp.cvxpy, weight, settings.deadline)
    # Clarabel's turn comes when SCS has had about half of the time that one run of it will need.
    generic_z = np.random.default_rng(0).uniform(1, 2, len(program.operator))
    entries = factor_entries(embedded(program, generic_z) != 0)
    turn = 2 * entries // program.norm.size**3 if entries <= MAX_FACTOR_ENTRIES else None
    for batch in range(_MAX_BATCHES):
        if (found := next(batches, None)) is None:
            return
        yield from map(Iterate, sdp.candidates(batch >= _CLEAN_BATCHES) if found else [start])
        if batch == turn:
            yield from map(Iterate, _by_clarabel(program, unit, sdp, settings))
        if batch == _CLEAN_BATCHES and needs_margins(program):
            sdp = Recovery(program, unit, lam, sdp.aim(settings.tol))
            batches = scs_batches(sdp.cvxpy, weight, settings.deadline)


def _by_clarabel(
    program: Program, unit: float, sdp: Recovery, settings: Settings
) -> Iterator[Candidate]:
    """Each run rescales the objective by the λ that the one before it found."""
    for share in _SHARES:
        sdp = Recovery(program, unit, share * max(sdp.lam(), _LEAST_LAM), sdp.aim(settings.tol))
        if not clarabel_dual(sdp.cvxpy, settings.deadline):
            return
        yield from sdp.candidates(any_rank=True)
