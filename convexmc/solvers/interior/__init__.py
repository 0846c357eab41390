"""A primal-dual interior-point method, whose Newton systems are factorised directly.

It takes 10 to 40 steps however ill conditioned or degenerate the problem is, but a step costs the
cube of the number of observations in a clique. Read `dual` for the problem and `steps` for the
method.
"""

from __future__ import annotations

from collections.abc import Iterator

from convexmc.linalg.errors import TooLargeError
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.interior.cliques import chain
from convexmc.solvers.protocol import Iterate, Settings

#: The most work in a step. It is that of 10,000 observations in one clique: seconds, and 1 GB.
MAX_WORK = 2.5e10


def require(problem: Problem) -> None:
    """Refuse a problem whose Newton systems would be too large."""
    if (found := chain(problem.compact[0])).work > MAX_WORK:
        raise TooLargeError(
            "the interior-point method would factorise matrices of side {:,} at every step, which "
            'is past its limit of about 10,000 observations; use {solver:"auto"}',
            found.side,
        )


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """The iterates. The method has a start of its own."""
    from convexmc.solvers.interior.steps import follow  # scipy.linalg is slow to import

    return follow(problem, settings)
