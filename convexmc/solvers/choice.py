"""The table of solvers, and what "auto" picks from it."""

from __future__ import annotations

from convexmc.linalg.errors import OptionError
from convexmc.problem.forms import Problem
from convexmc.solvers import factored, proximal, sdp
from convexmc.solvers.protocol import Solver
from convexmc.solvers.textbook import TEXTBOOK

#: Every solver by name. The command line and the contract tests read this table.
SOLVERS: dict[str, Solver] = {
    "proximal": Solver(proximal.iterate, proximal.require),
    "factored": Solver(factored.iterate, caps_rank=True),
    "sdp": Solver(sdp.iterate, sdp.require),
    **TEXTBOOK,
}
_FASTEST_FIRST = ("proximal", "factored", "sdp")  # see docs/benchmarks.md
# Nobody asked for the SDP when "auto" falls back on it, so it must be over in a minute or so.
_FALLBACK_SIZE, _FALLBACK_OBSERVATIONS = 60, 2000


def choose(problem: Problem, name: str, max_rank: int | None) -> list[str]:
    """The solvers to run: each after the first only if the one before it stalls."""
    if name == "auto":
        return [name for name in _FASTEST_FIRST if _applies(problem, name, max_rank)]
    if name not in SOLVERS:
        raise ValueError(f"unknown solver {name!r}; choose from auto, {', '.join(SOLVERS)}")
    if max_rank is not None and not SOLVERS[name].caps_rank:
        raise OptionError('the {} solver cannot cap the rank; use {solver:"factored"}', name)
    SOLVERS[name].require(problem)
    return [name]


def _applies(problem: Problem, name: str, max_rank: int | None) -> bool:
    data = problem.data
    if name == "sdp" and (sdp.size(data) > _FALLBACK_SIZE or len(data) > _FALLBACK_OBSERVATIONS):
        return False
    try:
        return bool(choose(problem, name, max_rank))
    except ValueError:
        return False
