"""Large problems, each solved in a process of its own so that its peak memory is known."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import convexmc as cm
from benchmarks.inputs import generated
from benchmarks.tables import TOL, Options, Row, duration, figure
from benchmarks.timing import tally, with_peak_memory
from convexmc.linalg.arrays import Matrix
from convexmc.linalg.lowrank import svd
from convexmc.linalg.pattern import Pattern
from convexmc.program.operators import Entries
from convexmc.solvers import incumbent

#: Rows, columns, entries, and lams that give a like rank.
SIZES = {"1M": (30_000, 8000, 10**6, 38), "10M": (70_000, 10_000, 10**7, 115)}
_SCALE_TOL = 1e-4


class _Run(NamedTuple):
    seconds: float
    proving: float
    #: Passes over the observations. Unlike steps of the history, each is the same amount of work.
    iterations: int
    gap: float
    left: Matrix
    right: Matrix


def scale(options: Options) -> Iterator[Row]:
    """Generated ratings of two sizes at a like rank, to a gap of 1e-4."""
    for name in filter(options.wants, SIZES):
        n, m, count, lam = SIZES[name]
        form = partial(cm.Penalized, norm=cm.TraceNorm(), lam=lam)
        run, row = _measure(generated(n, m, count), form, _SCALE_TOL, options)
        yield {
            "entries": name,
            "lam": lam,
            **row,
            "iterations": run.iterations,
            "per iteration": duration((run.seconds - run.proving) / run.iterations),
        }


def exact(options: Options, side: int = 2000, rank: int = 10, share: float = 0.05) -> Iterator[Row]:
    """Exact completion of a Gaussian matrix of rank 10 from 5% of its cells, to a gap of 1e-6."""
    random = np.random.default_rng(0)
    left, right = random.normal(size=(2, side, rank))
    rows, cols = np.divmod(random.choice(side**2, round(share * side**2), replace=False), side)
    values = Entries(rows, cols, (side, side)).apply(left, right)
    data = cm.Observations(rows, cols, values, (side, side))
    run, row = _measure(data, partial(cm.MinNorm, norm=cm.TraceNorm()), TOL, options)
    difference = svd(np.hstack([left, run.left]), np.hstack([right, -run.right]))[1]
    error = np.linalg.norm(difference) / np.linalg.norm(svd(left, right)[1])
    yield {**row, "relative error": f"{error:.1e}"}


def _measure(
    data: cm.Observations, form: Callable[..., cm.Problem], tol: float, options: Options
) -> tuple[_Run, Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.npz"  # a pickle would hold a second copy in that process
        np.savez(file, data.rows, data.cols, data.values)
        run, peak = with_peak_memory(_solve, file, form, tol, options.max_seconds)
    return run, {
        "shape": f"{data.shape[0]:,} × {data.shape[1]:,}",
        "rank": run.left.shape[1],
        "gap": f"{run.gap:.1e}" + ("" if run.gap <= tol else ", not certified"),
        "time": duration(run.seconds),
        "proof's share": f"{run.proving / run.seconds:.0%}",
        "peak memory": f"{figure(peak / 1e6)} MB",
    }


def _solve(file: Path, form: Callable[..., cm.Problem], tol: float, time_limit: float) -> _Run:
    with np.load(file) as arrays:
        problem = form(cm.Observations(*arrays.values()))
    with tally(incumbent, "certify") as proofs, tally(Pattern, "sample") as passes:
        found = cm.solve(problem, tol=tol, time_limit=time_limit, strict=False)
    return _Run(found.seconds, proofs.seconds, passes.calls, found.gap, found.left, found.right)
