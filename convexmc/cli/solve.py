"""`convexmc solve`: solve the problem as stated, and prove how close to optimal the answer is."""

import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.cli import flags
from convexmc.cli.outputs import Outputs, add_outputs
from convexmc.cli.printing import print_json, print_summary, progress_line
from convexmc.completion.readout import Readout
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.forms import Problem
from convexmc.problem.solution import NotCertifiedError, Solution
from convexmc.problem.solving import solve
from convexmc.problem.truth import GroundTruth, ground_truth
from convexmc.solvers.choice import SOLVERS
from convexmc.solvers.protocol import Step

_ATTRIBUTES = (
    *("objective", "lower_bound", "gap", "certified", "status", "bound", "tol", "rank"),
    *("solver", "seconds", "empty_rows", "empty_cols"),
)
_FINDINGS = "distance", "fit_distance", "unique", "optimal_rank", "reason"


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_problem(parser)
    parser.add_argument(
        "--solver", default="auto", metavar="NAME", help=f"auto (default), {', '.join(SOLVERS)}"
    )
    parser.add_argument("--max-rank", type=int, metavar="K", help="cap the rank of the fit")
    parser.add_argument("--max-iter", type=int, metavar="N", help="stop after N iterations")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop after this long")
    parser.add_argument(
        "--ground-truth", action="store_true", help="also prove how far X is from every optimum"
    )
    add_outputs(parser, "the fitted matrix", ("gap", "path", "matrix"))
    parser.epilog = "FILE may also be an exported problem's .json, which states the whole problem."


def run(args: Namespace) -> int:
    """Solve, write and report. The status is 1 if the gap did not reach --tol."""
    table, problem, centering = flags.stated_problem(args)
    outputs = Outputs(args, table)
    outputs.check_for(args, problem, has_offsets=centering is not None)
    solution = _ground_truth(args, problem) if args.ground_truth else _solve(args, problem)
    n, m = table.data.shape

    def to_dense() -> Matrix:
        fit = solution.to_dense()
        return centering.restore(np.arange(n)[:, None], np.arange(m), fit) if centering else fit

    readout = Readout.plain(table.data, centering, *flags.bound_ends(args)) if centering else None
    if readout and problem.structure:  # which also fills a row or column with no observation
        readout = replace(readout, observed=(np.ones(n, bool), np.ones(m, bool)))
    outputs.write(solution, readout, to_dense, keep_observed=False)
    outputs.draw(solution)
    if args.json:
        print_json(solution_fields(solution, args.started) | {"read": table.description})
    else:
        lines = flags.describe(table) | solution_lines(solution, args.started)
        print_summary(lines, outputs.summary_stream)
    if not solution.certified:
        raise NotCertifiedError(solution)
    return 0


def _solve(args: Namespace, problem: Problem) -> Solution:
    with (
        progress_line("iteration", _progress) as progress,
        redirect_stdout(sys.stderr),
    ):  # SCS prints its warnings
        return solve(
            problem,
            args.solver,
            args.tol,
            max_rank=args.max_rank,
            max_iter=args.max_iter,
            time_limit=args.time_limit,
            progress=progress,
            strict=False,
        )


def _ground_truth(args: Namespace, problem: Problem) -> Solution:
    defaults = {
        "solver": "auto",
        "tol": 1e-6,
        "max_rank": None,
        "max_iter": None,
    }
    for name, default in defaults.items():
        if getattr(args, name) != default:
            raise OptionError("{ground_truth} solves to full precision; leave out {" + name + "}")
    try:
        return ground_truth(problem, time_limit=args.time_limit)
    except NotCertifiedError as error:
        return error.solution


def solution_fields(solution: Solution, started: float) -> dict[str, Any]:
    """A solution's attributes, its problem's size and the time since `started`, for --json."""
    data = solution.problem.data
    found = {name: getattr(solution, name) for name in _ATTRIBUTES}
    found["elapsed"] = time.perf_counter() - started
    if solution.problem.effects:
        found["effects"] = solution.effects._asdict()
    if isinstance(solution, GroundTruth):
        found |= {name: getattr(solution, name) for name in _FINDINGS}
    return found | {"shape": data.shape, "observations": len(data)}


def solution_lines(solution: Solution, started: float) -> dict[str, str]:
    """The lines of a summary that describe a solution, and the time since `started`."""
    verdict = "certified" if solution.certified else "NOT certified"
    proof = "proven" if solution.bound == "deterministic" else f"proven, {solution.bound}"
    elapsed = time.perf_counter() - started
    lines = {
        "objective": f"{solution.objective:.12g}",
        "lower bound": f"{solution.lower_bound:.12g} ({proof})",
        "gap": f"{solution.gap:.1e} ({verdict} to {solution.tol:g})",
        "rank": str(solution.rank),
        "solver": f"{solution.solver}, {len(solution.history):,} iterations",
        "time": f"{elapsed:.2f} s in all, {solution.seconds:.2f} s for this fit",
    }
    if isinstance(solution, GroundTruth):
        lines |= solution.findings()
    data = solution.problem.data
    for name, empty, labels in (
        ("empty rows", solution.empty_rows, data.row_labels),
        ("empty columns", solution.empty_cols, data.col_labels),
    ):
        if len(empty):
            first = ", ".join(str(labels[k] if labels else k + 1) for k in empty[:5])
            more = ", ..." if len(empty) > 5 else ""
            lines[name] = f"{len(empty):,} with no observation: {first}{more}"
    return lines


def _progress(step: Step) -> str:
    return f"gap about {min(step.gap, step.estimate):.1e}, rank {step.rank}"
