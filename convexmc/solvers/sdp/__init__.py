"""The exact semidefinite program, solved by SCS, and by Clarabel where SCS is slow.

It shares no numerical code with the first-order solvers, so that each can check the other. Neither
library's status is believed: their points go to the certificate like any other.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from convexmc.linalg.errors import TooLargeError
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.sdp.conic import clarabel_dual, factor_entries, scs_batches
from convexmc.solvers.sdp.program import Program

#: The most observed rows and columns, together. Each SCS iteration costs their number cubed.
MAX_SIZE = 600
#: The most observations. At both limits, cvxpy and SCS together take nearly 2 GB of address space.
MAX_OBSERVATIONS = 40_000
#: The most `factor_entries` that Clarabel is given: about 1 GB. It aborts when memory runs out.
MAX_FACTOR_ENTRIES = 10_000_000

_MAX_BATCHES = 400
_CLEAN_BATCHES = 5  # in which SCS may certify an answer of low rank, before any other is offered
_SHARES = 1.0, 0.1, 0.01  # of λ, as the objective's unit: Clarabel stalls if its dual is too small
_LEAST_LAM = 1e-10  # a ball that does not bind has λ = 0, which is no unit


def size(data: Observations) -> int:
    """The side of the semidefinite block: the observed rows and columns, together."""
    return int(np.count_nonzero(data.row_totals) + np.count_nonzero(data.col_totals))


def require(problem: Problem) -> None:
    """Refuse a problem that SCS would take hours over."""
    data = problem.data
    if size(data) > MAX_SIZE or len(data) > MAX_OBSERVATIONS:
        other = "proximal" if problem.norm.fixed else "factored"
        raise TooLargeError(
            f"a problem with {len(data):,} observations in {size(data):,} rows and columns is too "
            f"large for the SDP, whose limits are {MAX_OBSERVATIONS:,} and {MAX_SIZE}; "
            f'use {{solver:"{other}"}}, which proves the same bounds'
        )


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield candidates from each batch of SCS and each run of Clarabel. Neither takes a start."""
    # The block is as large as the values, and the residuals at most as large as their spread. With
    # an offset these differ widely, and a unit half way between them suits both libraries best.
    unit = math.sqrt(np.mean(np.square(problem.fit.targets - problem.fit.centre))) ** 0.5
    # With the objective over λ, the block's multiplier is as large as the norm's weights.
    program = Program(problem, unit, max(problem.norm_term.low or 1.0, _LEAST_LAM))
    batches = scs_batches(program.cvxpy, problem.weight_set[0].centre.mean(), settings.deadline)
    # Clarabel's turn comes when SCS has had about half of the time that one run of it will need.
    entries = factor_entries(problem.operator)
    turn = 2 * entries // size(problem.data) ** 3 if entries <= MAX_FACTOR_ENTRIES else None
    for batch, found in zip(range(_MAX_BATCHES), batches, strict=False):
        yield from map(Iterate, program.candidates(batch >= _CLEAN_BATCHES) if found else [start])
        if batch == turn:
            yield from map(Iterate, _by_clarabel(problem, unit, program.lam(), settings.deadline))


def _by_clarabel(problem: Problem, unit: float, lam: float, deadline: float) -> Iterator[Candidate]:
    """Each run rescales the objective by the λ that the one before it found."""
    for share in _SHARES:
        program = Program(problem, unit, share * max(lam, _LEAST_LAM))
        if not clarabel_dual(program.cvxpy, deadline):
            return
        yield from program.candidates(any_rank=True)
        lam = program.lam()
