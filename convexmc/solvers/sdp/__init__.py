"""The exact semidefinite program, solved by SCS, and by Clarabel where SCS is slow.

It shares no numerical code with the first-order solvers, so that each can check the other. Neither
library's status is believed: their points go to the certificate like any other.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import longest_row
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.features import FeatureCells
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.sdp.conic import clarabel_dual, factor_entries, scs_batches
from convexmc.solvers.sdp.program import Program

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


def size(problem: Problem) -> int:
    """The side of the semidefinite block: the rows and columns of X that are seen, together."""
    loads = problem.operator.loads(problem.data.weights)
    return sum(problem.shape if problem.bounds else map(np.count_nonzero, loads))


def require(problem: Problem) -> None:
    """Refuse a problem that SCS would take hours over."""
    count, side = len(problem.data), size(problem)
    advice = f'use {{solver:"{"proximal" if problem.norm.fixed else "factored"}"}}'
    if side > MAX_SIZE or count > MAX_OBSERVATIONS:
        raise TooLargeError(
            f"a problem with {count:,} observations in {side:,} rows and columns is too large for "
            f"the SDP, whose limits are {MAX_OBSERVATIONS:,} and {MAX_SIZE}; {advice}, which "
            "proves the same bounds"
        )
    if isinstance(operator := problem.operator, FeatureCells) and (
        count * longest_row(operator.a) * longest_row(operator.b) > MAX_COEFFICIENTS
    ):
        raise TooLargeError(
            f"these features would give the SDP over {MAX_COEFFICIENTS:,} coefficients; {advice}"
        )


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield candidates from each batch of SCS and each run of Clarabel. Neither takes a start."""
    # The block is as large as the values, and the residuals at most as large as their spread. With
    # an offset these differ widely, and a unit half way between them suits both libraries best.
    fit = problem.fit
    unit = math.sqrt(np.mean(np.square(fit.targets - fit.centre)[fit.w > 0])) ** 0.5 or 1.0
    # With the objective over λ, the block's multiplier is as large as the norm's weights.
    lam, weight = max(problem.norm_term.low or 1.0, _LEAST_LAM), problem.weight_set[0].centre.mean()
    program = Program(problem, unit, lam)
    batches = scs_batches(program.cvxpy, weight, settings.deadline)
    # Clarabel's turn comes when SCS has had about half of the time that one run of it will need.
    entries = factor_entries(sp.coo_array(problem.operator.adjoint(1.0 + fit.w)))
    turn = 2 * entries // size(problem) ** 3 if entries <= MAX_FACTOR_ENTRIES else None
    for batch in range(_MAX_BATCHES):
        if (found := next(batches, None)) is None:
            return
        yield from map(Iterate, program.candidates(batch >= _CLEAN_BATCHES) if found else [start])
        if batch == turn:
            yield from map(Iterate, _by_clarabel(problem, unit, program, settings))
        if batch == _CLEAN_BATCHES and (problem.needs_slack or problem.bounds):
            program = Program(problem, unit, lam, program.terms(settings.tol))
            batches = scs_batches(program.cvxpy, weight, settings.deadline)


def _by_clarabel(
    problem: Problem, unit: float, program: Program, settings: Settings
) -> Iterator[Candidate]:
    """Each run rescales the objective by the λ that the one before it found."""
    for share in _SHARES:
        lam = share * max(program.lam(), _LEAST_LAM)
        program = Program(problem, unit, lam, program.terms(settings.tol))
        if not clarabel_dual(program.cvxpy, settings.deadline):
            return
        yield from program.candidates(any_rank=True)
