"""What passes between the driver and a solver, and what the driver reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program


@dataclass(frozen=True)
class Settings:
    """What a solver may want to know. Stopping is the driver's job."""

    tol: float
    max_rank: int | None = None
    #: The reading of `time.perf_counter` at which the driver will stop.
    deadline: float = math.inf


class Iterate(NamedTuple):
    """A candidate, and optionally a guess at its gap, which can only spare the driver a proof.

    An `estimate` of NaN means that there is no guess, and the candidate is proven at once. Any
    other candidate may be proven later, so a solver must not write to its arrays again.
    """

    candidate: Candidate
    estimate: float = math.nan
    #: About how many multiplications the solver has spent since it was started, if it counts them.
    work: float = 0.0


def _accept(program: Program) -> None:
    """Accept every program."""


@dataclass(frozen=True)
class Solver:
    """A solver yields iterates from a start until it is stopped or can do no better.

    `iterate` gets the program after `convexmc.solvers.presolve`. `check` gets it as given, and
    raises ValueError, naming the solver to use, if this one does not take it. A solver that cannot
    finish another iterate by the deadline may raise TimeoutError.
    """

    iterate: Callable[[Program, Candidate, Settings], Iterator[Iterate]]
    check: Callable[[Program], None] = _accept
    caps_rank: bool = False

    def require(self, problem: Any) -> None:
        """Raise ValueError if this solver does not take a user's problem."""
        self.check(problem.program)

    def __repr__(self) -> str:
        return "Solver(caps_rank=True)" if self.caps_rank else "Solver()"


def used_shape(program: Program) -> list[int]:
    """How many rows, and how many columns, of X some entry or some bound sees."""
    loads = program.operator.loads(1.0 * program.counted[: len(program.operator)])
    all_are_seen = bool(program.bounds)  # such bounds are on every cell
    return [int(np.count_nonzero(load + all_are_seen)) for load in loads]


def spread_of_targets(program: Program) -> float:
    """The root mean square distance of the observed targets from their centre, or 1 if it is 0."""
    function, count = program.function, len(program.operator)
    distances = (function.targets - function.centre)[:count][function.weights[:count] > 0]
    return math.sqrt(np.mean(np.square(distances))) or 1.0


class Status(StrEnum):
    """Why a solve stopped."""

    CERTIFIED = "certified"
    ITERATION_LIMIT = "iteration limit"
    TIME_LIMIT = "time limit"
    RANK_LIMIT = "rank limit"
    ROUNDING_LIMIT = "rounding limit"
    STALLED = "stalled"
    BREAKDOWN = "breakdown"
    INFEASIBLE = "infeasible"


class Step(NamedTuple):
    """One iteration of a solve.

    `objective`, `lower_bound` and `gap` are the best that had been proven by then. An iterate that
    has an `estimate`, an unproven guess at its own gap, is proven only when that says it will pay.
    The last step of a max-norm solve may give up objective, within `tol`, for a lower rank.
    """

    iteration: int
    seconds: float
    objective: float
    lower_bound: float
    gap: float
    estimate: float
    rank: int


def first_order_solver(program: Program) -> str:
    """The solver for a program of any size. A trace norm's prox thresholds singular values."""
    return "proximal" if program.norm.fixed and program.norm.rectangular else "factored"


def first_order_option(program: Program) -> OptionError:
    """The option that chooses `first_order_solver`, to be put into another error's message."""
    return OptionError('{solver:"' + first_order_solver(program) + '"}')
