"""The exact semidefinite program, solved by SCS, and by Clarabel where SCS is slow.

It shares no numerical code with the first-order solvers, so that each can check the other. Neither
library's status is believed: their points go to the certificate like any other.

SCS is a first-order method, and is run in short batches, with a candidate after each. Clarabel is
an interior-point method, which is more accurate but needs far more memory. It gets one turn.

| module | job |
|---|---|
| `formulation` | states a program in cvxpy |
| `conic` | runs the two libraries on that statement |
| `recovery` | makes candidates of their points |
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from convexmc.interface.errors import TooLargeError
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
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
from convexmc.solvers.tuning import (
    CLARABEL_UNITS,
    LEAST_OBJECTIVE_UNIT,
    LOW_RANK_BATCHES,
    SCS_BATCHES,
)

#: The largest side of the block G. Each SCS iteration costs its cube.
MAX_SIZE = 600
#: The most observations. At both limits, cvxpy and SCS together take nearly 2 GB of address space.
MAX_OBSERVATIONS = 40_000
#: The most products of a row feature and a column feature, over all observations.
MAX_COEFFICIENTS = 10_000_000
#: The most `factor_entries` that Clarabel is given: about 1 GB. It aborts when memory runs out.
MAX_FACTOR_ENTRIES = 10_000_000


def require(program: Program) -> None:
    """Refuse a program that SCS would take hours over."""
    count = len(program.operator)
    # Presolve drops the rows and columns that nothing sees, but only from a rectangular X.
    side = sum(used_shape(program)) if program.norm.rectangular else program.norm.size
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
    # After presolve the block is about 1 in size, and the residuals are at most the spread of the
    # targets. With an offset these differ widely, and their geometric mean suits both libraries.
    unit = math.sqrt(spread_of_targets(program))
    # With the objective divided by λ, the block's multiplier is as large as the norm's weights.
    # A ball's λ is not known yet, and is taken to be 1.
    lam = max(program.form.norm_multiplier.low or 1.0, LEAST_OBJECTIVE_UNIT)
    dual_size = program.norm.sides[0].centre.mean()
    sdp = Recovery(program, unit, lam)
    batches = scs_batches(sdp.cvxpy, dual_size, settings.deadline)
    clarabel_batch = _clarabel_batch(program)
    for batch in range(SCS_BATCHES):
        if (has_point := next(batches, None)) is None:
            return
        candidates = sdp.candidates(any_rank=batch >= LOW_RANK_BATCHES) if has_point else [start]
        yield from map(Iterate, candidates)
        if batch == clarabel_batch:
            yield from map(Iterate, _by_clarabel(program, unit, sdp, settings))
        if batch == LOW_RANK_BATCHES and needs_margins(program):
            # The point so far shows how wide the margins can be. SCS starts afresh inside them.
            sdp = Recovery(program, unit, lam, sdp.aim(settings.tol))
            batches = scs_batches(sdp.cvxpy, dual_size, settings.deadline)


def _clarabel_batch(program: Program) -> int | None:
    """The batch after which Clarabel has its turn, or None if it would not fit in memory.

    By then SCS has had about half of the time that one run of Clarabel will need.
    """
    # A random z gives the slack matrix's pattern of nonzeros, since none of its terms cancel.
    generic_z = np.random.default_rng(0).uniform(1, 2, len(program.operator))
    entries = factor_entries(embedded(program, generic_z) != 0)
    # Clarabel's time is reckoned by those entries, and a batch's by the cube of the block's side.
    return 2 * entries // program.norm.size**3 if entries <= MAX_FACTOR_ENTRIES else None


def _by_clarabel(
    program: Program, unit: float, sdp: Recovery, settings: Settings
) -> Iterator[Candidate]:
    """Yield the candidates of a few runs. Each scales the objective by the λ of the one before."""
    for share in CLARABEL_UNITS:
        objective_unit = share * max(sdp.lam(), LEAST_OBJECTIVE_UNIT)
        sdp = Recovery(program, unit, objective_unit, sdp.aim(settings.tol))
        if not clarabel_dual(sdp.cvxpy, settings.deadline):
            return
        yield from sdp.candidates(any_rank=True)
