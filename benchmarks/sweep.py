"""How often a solver certifies a random small problem, and whether any certificate is false."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable

import numpy as np

import convexmc as cm
from benchmarks.random_problems import random_problem
from benchmarks.tables import TOL, Options, duration, markdown

# Each solver is checked against an independent one. The SDP's bounds hold at any stage, and its
# first batch is enough to compare with.
_SECOND_OPINIONS = {"auto": ("sdp", 1), "sdp": ("factored", None)}


def run(
    options: Options, solver: str = "auto", problems: Callable[[int], cm.Problem] = random_problem
) -> str:
    """A table for "auto" or "sdp". A solve that needs over `sweep_seconds` counts as a failure."""
    count, first, limit = options.problems, options.first_seed, options.sweep_seconds
    second, steps = _SECOND_OPINIONS[solver]
    times, solvers, failed, false, tight = [], Counter[str](), [], [], 0
    unconfirmed, breakdowns = [], 0
    for seed in range(first, first + count):
        problem = problems(seed)
        solution = cm.solve(problem, solver, time_limit=limit, strict=False)
        other = cm.solve(problem, second, max_iter=steps, time_limit=limit, strict=False)
        times.append(solution.seconds)
        in_time = solution.certified and solution.seconds <= limit
        solvers[solution.solver] += in_time
        tight += other.gap <= 100 * TOL
        breakdowns += bool(solution.breakdown)  # even if another solver then finished the work
        exact = cm.verify(solution)
        if not in_time:
            failed.append(f"{seed} (gap {solution.gap:.0e})")
        elif not exact.confirmed:
            unconfirmed.append(f"{seed} (gap {exact.gap:.1e})")
        lower, upper = (
            max(solution.lower_bound, other.lower_bound),
            min(solution.objective, other.objective),
        )
        if lower > upper or contradicts(exact, solution):
            false.append(str(seed))
    passed = count - len(failed)
    confirmed = passed - len(unconfirmed)
    rows = {
        "problems": f"{count}, from seed {first}",
        f"certified to {TOL:g} within {limit:g} s": f"{passed} ({passed / count:.1%})",
        "by solver": ", ".join(f"{name} {wins}" for name, wins in solvers.most_common()),
        "not certified: seed": ", ".join(failed) or "none",
        "breakdowns": breakdowns,
        "confirmed by the exact checker": f"{confirmed} ({confirmed / max(passed, 1):.1%})",
        "not confirmed: seed": ", ".join(unconfirmed) or "none",
        "false certificates": ", ".join(false) or "none",
        f"bounds from {second} within {100 * TOL:g} to compare with": tight,
        "median time": duration(statistics.median(times)),
        "99th percentile": duration(float(np.percentile(times, 99))),
        "longest": duration(max(times)),
    }
    return "\n".join(markdown({"sweep": name, "result": value} for name, value in rows.items()))


def contradicts(exact: cm.Verification, solution: cm.Solution) -> bool:
    """Whether the exact bounds show one of the solution's bounds to be false."""
    return exact.lower > solution.objective or exact.upper < solution.lower_bound


def holds_exactly(solution: cm.Solution) -> bool:
    """Whether the exact checker confirms the solution's tol, and agrees with its bounds."""
    exact = cm.verify(solution)
    return exact.confirmed and not contradicts(exact, solution)
