"""The table of solvers, and what "auto" does with it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cache

from convexmc.linalg.errors import OptionError
from convexmc.problem.forms import Problem
from convexmc.solvers import interior, sdp
from convexmc.solvers.interior.cliques import WORK_PER_SECOND, chain, least_work
from convexmc.solvers.lowrank import loop
from convexmc.solvers.protocol import Solver
from convexmc.solvers.textbook import TEXTBOOK

#: Every solver by name. The command line and the contract tests read this table.
SOLVERS: dict[str, Solver] = {
    "proximal": Solver(loop.proximal, loop.require_fixed_weights),
    "factored": Solver(loop.factored, caps_rank=True),
    "interior": Solver(interior.iterate, interior.require),
    "sdp": Solver(sdp.iterate, sdp.require),
    **TEXTBOOK,
}

# Most problems need less of a first-order solver than this, which is 1,000 steps on a tiny one, or
# than this many steps of the interior-point method cost. The rest may need far more.
_LEAST_WORK, _NEWTON_STEPS = 5e8, 2
_RESTARTS = 6  # times as many with bounds: when more of them join, it starts again from nothing


def choose(problem: Problem, name: str, max_rank: int | None) -> str:
    """The solver to begin with, once it has accepted the problem."""
    if name == "auto":
        return "proximal" if problem.norm.fixed and max_rank is None else "factored"
    if name not in SOLVERS:
        raise ValueError(f"unknown solver {name!r}; choose from auto, {', '.join(SOLVERS)}")
    if max_rank is not None and not SOLVERS[name].caps_rank:
        raise OptionError('the {} solver cannot cap the rank; use {solver:"factored"}', name)
    SOLVERS[name].require(problem)
    return name


def stages(
    name: str, auto: bool, problem: Callable[[], Problem], deadline: float
) -> Iterator[tuple[str, Callable[[float], bool]]]:
    """The solvers to run, each only if the one before it falls short, and from that one's best.

    Each comes with a test of whether it may go on, after so much work. With `auto`, a slow
    first-order solver gives way to the interior-point method, if the problem suits that. Where
    rounding stops that early, as on data with a vast offset, the first solver finishes its work.
    """
    if auto:
        work_of, least = cache(lambda standard: chain(standard).work), least_work(problem())

        def newton_work() -> float:
            return least if least > interior.MAX_WORK else work_of(problem())

        def may_go_on(work: float) -> bool:
            steps = _NEWTON_STEPS * (_RESTARTS if problem().bounds else 1)
            return work < _LEAST_WORK or newton_work() > min(work / steps, interior.MAX_WORK)

        yield name, may_go_on
        if newton_work() > interior.MAX_WORK:
            return
        if newton_work() < WORK_PER_SECOND * (deadline - time.perf_counter()):
            yield "interior", lambda work: True
    yield name, lambda work: True
