"""A primal-dual interior-point method, whose Newton systems are factorised directly.

It takes 10 to 40 steps however ill conditioned or degenerate the problem is, but a step costs the
cube of the number of observations in a clique. Read `dual` for the problem and `steps` for the
method.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.program.program import Candidate, Program
from convexmc.solvers.interior.cliques import MAX_WORK, chain
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings


def require(program: Program) -> None:
    """Refuse a program that the method does not take, or whose Newton systems would be too large."""
    found = chain(Presolve(program).program)
    if found.work == math.inf:
        raise OptionError(
            "the interior-point method needs a separable loss of entries that are each of rank "
            'one; use {solver:"auto"}'
        )
    if found.work > MAX_WORK:
        raise TooLargeError(
            "the interior-point method would factorise matrices of side {:,} at every step, which "
            'is past its limit of about 10,000 observations; use {solver:"auto"}',
            found.side,
        )


def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates. The method has a start of its own."""
    from convexmc.solvers.interior.steps import follow  # scipy.linalg is slow to import

    return follow(program, settings)
