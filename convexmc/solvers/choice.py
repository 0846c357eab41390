"""The table of solvers, and what "auto" does with it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from functools import cache

from convexmc.interface.errors import OptionError
from convexmc.program.program import Program
from convexmc.solvers import interior, sdp, splitting, tuning
from convexmc.solvers.interior.cliques import MAX_WORK, chain
from convexmc.solvers.lowrank import loop
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Solver, first_order_solver
from convexmc.solvers.textbook import TEXTBOOK
from convexmc.solvers.tuning import WORK_PER_SECOND
from convexmc.solvers.working_set import WorkingSet

#: Every solver by name. The command line and the contract tests read this table.
SOLVERS: dict[str, Solver] = {
    "proximal": Solver(loop.proximal, loop.require_singular_value_prox),
    "factored": Solver(loop.factored, caps_rank=True),
    "splitting": Solver(splitting.iterate, splitting.require),
    "interior": Solver(interior.iterate, interior.require),
    "sdp": Solver(sdp.iterate, sdp.require),
    **TEXTBOOK,
}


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
    name: str, may_hand_over: bool, presolve: Presolve | WorkingSet, deadline: float
) -> Iterator[tuple[str, Callable[[float], bool]]]:
    """The solvers to run, each only if the one before it falls short, and from that one's best.

    Each name comes with a test of whether that solver may go on, given its `Iterate.work` so far.
    Unless `may_hand_over`, the only stage is the low-rank solver `name`. Otherwise the rule is that
    a solver hands over once it has cost as much as the next one is expected to:

    1. `name` runs until it has cost as much as splitting, unless that is expected from the start.
    2. Splitting follows, if it takes the program.
    3. `name` runs, if splitting stalled. Both stop once they have cost a few interior-point steps.
    4. The interior-point method follows, if there is time and memory for a step of it.
    5. `name` finishes its work. That is needed where rounding stops the interior-point method
    early,
       as on data with a vast offset.
    """
    work_of_step = cache(lambda program: chain(program).work)

    def newton_work() -> float:
        """The work of one interior-point step. A working set's program changes as it grows."""
        return work_of_step(presolve.program)

    def is_cheaper_so_far(work: float) -> bool:
        """Whether it is too soon to hand over, or an interior-point step would cost too much.

        A working set restarts the solver, and with it the count of `work`. So only a solver that is
        slow on one relaxation hands over.
        """
        steps = tuning.NEWTON_STEPS * presolve.expected_starts
        return work < tuning.LEAST_WORK or newton_work() > min(work / steps, MAX_WORK)

    if may_hand_over:
        if (work_of_splitting := splitting.expected_work(presolve.program)) < math.inf:
            if work_of_splitting > _low_rank_work(presolve.program):
                yield name, lambda work: work < work_of_splitting and is_cheaper_so_far(work)
            if _takes("splitting", presolve.program):
                yield "splitting", is_cheaper_so_far
        yield name, is_cheaper_so_far
        if newton_work() > MAX_WORK:
            return
        if newton_work() < WORK_PER_SECOND * (deadline - time.perf_counter()):
            yield "interior", lambda work: True
    yield name, lambda work: True


def _low_rank_work(program: Program) -> float:
    """About how many multiplications the low-rank solver takes."""
    steps = tuning.SMOOTH_STEPS if program.function.curvature < math.inf else tuning.NONSMOOTH_STEPS
    if program.form.radius < math.inf and program.limited.any():
        steps *= tuning.LAM_STAGES
    rank = tuning.USUAL_RANK_SHARE * min(program.shape)
    of_entries = tuning.WORK_PER_ENTRY * len(program.function) + program.operator.work(rank)
    return steps * (tuning.OVERHEAD * len(program.function.parts) + of_entries)


def _takes(name: str, program: Program) -> bool:
    try:
        SOLVERS[name].check(program)
    except OptionError:
        return False
    return True
