"""What passes between the driver and a solver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Candidate


@dataclass(frozen=True)
class Settings:
    """What a solver may want to know. Stopping is the driver's job."""

    tol: float
    max_rank: int | None = None
    #: The reading of `time.perf_counter` at which the driver will stop.
    deadline: float = math.inf


class Iterate(NamedTuple):
    """A candidate, and optionally a guess at its gap, which can only spare the driver a proof.

    The driver may prove it later, so a solver must not write to its arrays again.
    """

    candidate: Candidate
    estimate: float = math.nan
    #: About how many multiplications the solver has spent, if it counts them.
    work: float = 0.0


def _accept(problem: Problem) -> None:
    """Accept every problem."""


@dataclass(frozen=True)
class Solver:
    """A solver yields iterates from a start until it is stopped or can do no better.

    `iterate` gets the problem in standard form (see `convexmc.solvers.standard`). `require`
    raises ValueError, naming the solver to use, for a problem that this one does not take. A solver
    that cannot finish another iterate by the deadline may raise TimeoutError.
    """

    iterate: Callable[[Problem, Candidate, Settings], Iterator[Iterate]]
    require: Callable[[Problem], None] = _accept
    caps_rank: bool = False

    def __repr__(self) -> str:
        return "Solver(caps_rank=True)" if self.caps_rank else "Solver()"
