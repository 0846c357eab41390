"""A primal-dual interior-point method, whose Newton systems are factorised directly.

It takes 10 to 40 steps however ill conditioned or degenerate the problem is. But a step solves a
dense system with one unknown for each observation, unless the pattern of observations is banded,
and so costs the cube of their number.

| module | job |
|---|---|
| `cliques` | splits the semidefinite constraint into small ones, and says what a step will cost |
| `pieces` | splits z into pieces on which the conjugate f* is smooth |
| `products` | holds the entries, which are cells of X, or other linear functions of it |
| `dual` | states the problem that the method solves |
| `newton` | solves one Newton system |
| `steps` | follows the central path |
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.interior.cliques import MAX_WORK, chain
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings


def require(program: Program) -> None:
    """Refuse a program that the method does not take, or whose Newton systems are too large."""
    decomposition = chain(Presolve(program).program)
    if decomposition.work == math.inf:
        raise OptionError(
            'the interior-point method needs a sum over single entries; use {solver:"auto"}'
        )
    if decomposition.work > MAX_WORK:
        raise TooLargeError(
            "the interior-point method would factorise matrices of side {:,} at every step, which "
            'is past its limit of about 10,000 observations; use {solver:"auto"}',
            decomposition.side,
        )


def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield a candidate after each step. `start` is ignored: the method needs an interior point."""
    from convexmc.solvers.interior.steps import follow_central_path  # scipy.linalg imports slowly

    return follow_central_path(program, settings)
