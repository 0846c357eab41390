"""The range of a prediction over all optima, for any problem."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.problem.forms import Problem
from convexmc.problem.solution import NotCertifiedError, Solution
from convexmc.problem.solving import solve
from convexmc.problem.truth import GroundTruth, ground_truth
from convexmc.program.operators import Entries
from convexmc.proof.entries.distances import entry_radii
from convexmc.solvers.ranges import lowest_entry
from convexmc.solvers.tuning import RANGE_ACCURACY, RANGE_LEAST_TOL

# The gap for a problem too large for `ground_truth`: small, but well above what rounding allows.
_LARGE_PROBLEM_TOL = 100 * RANGE_LEAST_TOL


@one_blas_thread()
def entry_range(problem: Problem, rows: ArrayLike, cols: ArrayLike) -> tuple[Any, Any]:
    """Proven bounds (low, high) on `predict(rows, cols)`, which hold for every optimum.

    The indices broadcast against each other. If `ground_truth` proves that every optimum is close
    to its solution, the range follows from that distance. Otherwise each end costs a few more
    solves. An end that is not proven finite is infinite.
    """
    try:
        solution: Solution = ground_truth(problem)
    except TooLargeError:
        solution = solve(problem, tol=_LARGE_PROBLEM_TOL, strict=False)
    except NotCertifiedError as error:
        solution = error.solution
    x = np.asarray(solution.predict(rows, cols))
    i, j = (np.broadcast_to(k, x.shape).ravel().astype(int) for k in (rows, cols))
    program, proof = problem.program, solution.certificate
    cells = Entries(i, j, problem.data.shape)
    # The first range is the prediction, plus or minus its proven distance from that of any optimum.
    radii: Vector | float = np.inf
    if isinstance(solution, GroundTruth):
        radii = entry_radii(solution.optima, proof.candidate, *problem.prediction.at(cells))
    ends = np.array([x.ravel() - radii, x.ravel() + radii])
    targets = problem.fit.targets[problem.data.weights > 0]
    spread = float(np.ptp(targets) or np.abs(targets).max() or 1.0)
    # A range that is still wide is narrowed by a lower bound on the entry, and one on its negative.
    narrow = ends[1] - ends[0] <= RANGE_ACCURACY * spread
    for k in np.flatnonzero(~narrow):
        entry = problem.prediction.at(Entries(i[k : k + 1], j[k : k + 1], cells.shape))
        ends[0, k] = np.fmax(ends[0, k], lowest_entry(program, proof, entry, 1, spread))
        ends[1, k] = np.fmin(ends[1, k], -lowest_entry(program, proof, entry, -1, spread))
    low, high = ends if not program.bounds else program.bounds.ranges(cells).nearest(ends)
    return low.reshape(x.shape)[()], high.reshape(x.shape)[()]
