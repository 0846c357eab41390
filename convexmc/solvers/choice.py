"""The table of solvers, and what "auto" does with it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cache

from convexmc.interface.errors import OptionError
from convexmc.program.program import Program
from convexmc.solvers import interior, sdp
from convexmc.solvers.interior.cliques import MAX_WORK, WORK_PER_SECOND, chain
from convexmc.solvers.lowrank import loop
from convexmc.solvers.protocol import Solver, first_order_solver
from convexmc.solvers.textbook import TEXTBOOK

#: Every solver by name. The command line and the contract tests read this table.
SOLVERS: dict[str, Solver] = {
    "proximal": Solver(loop.proximal, loop.require_singular_value_prox),
    "factored": Solver(loop.factored, caps_rank=True),
    "interior": Solver(interior.iterate, interior.require),
    "sdp": Solver(sdp.iterate, sdp.require),
    **TEXTBOOK,
}

# Most problems need less of a first-order solver than this, which is 1,000 steps on a tiny one, or
# than this many steps of the interior-point method cost. The rest may need far more.
_LEAST_WORK, _NEWTON_STEPS = 5e8, 2
_RESTARTS = 6  # times as many with bounds: when more of them join, it starts again from nothing


def choose(program: Program, name: str, max_rank: int | None) -> str:
    """The solver to begin with, once it has accepted the problem."""
    if name == "auto":
        return first_order_solver(program) if max_rank is None else "factored"
    if name not in SOLVERS:
        raise ValueError(f"unknown solver {name!r}; choose from auto, {', '.join(SOLVERS)}")
    if max_rank is not None and not SOLVERS[name].caps_rank:
        raise OptionError('the {} solver cannot cap the rank; use {solver:"factored"}', name)
    SOLVERS[name].check(program)
    return name


def stages(
    name: str, auto: bool, has_bounds: bool, presolved: Callable[[], Program], deadline: float
) -> Iterator[tuple[str, Callable[[float], bool]]]:
    """The solvers to run, each only if the one before it falls short, and from that one's best.

    Each comes with a test of whether it may go on, after so much work. With `auto`, a slow
    first-order solver gives way to the interior-point method, if the problem suits that. Where
    rounding stops that early, as on data with a vast offset, the first solver finishes its work.
    """
    if auto:
        work_of = cache(lambda program: chain(program).work)

        def newton_work() -> float:
            return work_of(presolved())

        def may_go_on(work: float) -> bool:
            steps = _NEWTON_STEPS * (_RESTARTS if has_bounds else 1)
            return work < _LEAST_WORK or newton_work() > min(work / steps, MAX_WORK)

        yield name, may_go_on
        if newton_work() > MAX_WORK:
            return
        if newton_work() < WORK_PER_SECOND * (deadline - time.perf_counter()):
            yield "interior", lambda work: True
    yield name, lambda work: True
