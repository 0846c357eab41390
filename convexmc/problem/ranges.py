"""The range of a prediction over all optima, for any problem."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.linalg.blas import one_blas_thread
from convexmc.problem.forms import Problem
from convexmc.problem.solution import NoAnswerError, NotCertifiedError
from convexmc.problem.truth import deadline_after, ground_truth
from convexmc.program.operators import Entries, Operator
from convexmc.proof.entries.distances import entry_radii
from convexmc.proof.entries.tilting import Entry
from convexmc.solvers.protocol import Step
from convexmc.solvers.ranges import has_no_minimiser, lowest_entry
from convexmc.solvers.tuning import RANGE_ACCURACY, RANGE_LEAST_SPREAD


@one_blas_thread()
def entry_range(
    problem: Problem,
    rows: ArrayLike,
    cols: ArrayLike,
    *,
    time_limit: float | None = None,
    progress: Callable[[Step], object] | None = None,
) -> tuple[Any, Any]:
    """Proven bounds (low, high) on `predict(rows, cols)`, which hold for every optimum.

    The indices broadcast against each other. If `ground_truth` proves that every optimum is close
    to its solution, the range follows from that distance. Otherwise each end costs a few more
    solves. An end that is not proven finite is infinite. After `time_limit` seconds the ranges are
    narrowed no further, and are still proven. `progress` is called with each step of each solve.

    For a complex X both ends are complex: their real parts bound the real part of the entry, and
    their imaginary parts its imaginary part.

    Raises ValueError if the problem has no minimiser, as when it is proven infeasible.
    """
    deadline = deadline_after(time_limit)
    try:
        solution: Any = ground_truth(problem, time_limit=time_limit, progress=progress)
    except NoAnswerError:
        raise
    except NotCertifiedError as error:
        solution = error.solution
    program, proof = problem.program, solution.certificate
    if not solution.unique and has_no_minimiser(program, proof):
        raise ValueError(
            "the problem has no minimiser, so its entries have no range: the loss falls without "
            "end as some free effects grow, as for a row whose labels all agree; give the effects "
            "a ridge, or give the problem bounds"
        )
    x = np.asarray(solution.predict(rows, cols))
    i, j = (np.broadcast_to(k, x.shape).ravel().astype(int) for k in (rows, cols))
    cells, space = Entries(i, j, problem.data.shape), problem.space
    # The first range is the prediction, plus or minus its proven distance from that of any optimum.
    radii = entry_radii(solution.optima, program, proof.candidate, *predictions_at(problem, cells))
    ends = space.parts(x.ravel()) + np.array([-radii, radii])
    targets = problem.fit.targets[problem.fit.w > 0]
    spread = float(np.ptp(targets) or np.abs(targets).max() or 1.0)
    spread = max(spread, RANGE_LEAST_SPREAD * np.abs(targets).max())
    # A range that is still wide is narrowed by a lower bound on the entry, and one on its negative.
    for t in np.flatnonzero(~(ends[1] - ends[0] <= RANGE_ACCURACY * spread)):
        part, k = divmod(int(t), len(cells))
        one_cell = predictions_at(problem, Entries(i[k : k + 1], j[k : k + 1], cells.shape))
        for end, sign in enumerate([1, -1]):
            entry = Entry(*one_cell, part, sign)
            lowest = lowest_entry(program, proof, entry, spread, deadline, progress)
            ends[end, t] = sign * np.fmax(sign * ends[end, t], lowest)
    ends = program.bounds.ranges(cells).nearest(ends) if program.bounds else ends
    # The parts of each number are put side by side, since 1j·inf would be NaN.
    numbers = np.stack(np.split(ends, space.copies, axis=1), axis=-1).view(x.dtype)
    low, high = numbers.reshape(2, *x.shape)
    return low, high


def predictions_at(problem: Problem, cells: Entries) -> tuple[Operator, sp.csr_array]:
    """The A and the C with which the program predicts these cells, or their complex parts."""
    space, prediction = problem.space, problem.prediction
    if not space.is_complex:
        return prediction.at(cells)
    features = problem.features
    operator = space.through(features.through(cells)) if features else space.cells(cells)
    return space.structured(operator), sp.csr_array((2 * len(cells), 0))
