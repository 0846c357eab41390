"""The true error of a solver's own iterates, which `solve` neither keeps nor always judges."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix
from convexmc.linalg.blas import one_blas_thread
from convexmc.oracle.convergence import Convergence, convergence
from convexmc.problem.solution import Solution
from convexmc.solvers.choice import SOLVERS, choose
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Settings
from convexmc.solvers.start import starting_candidate

_SPACING = 1.2  # between the steps that are judged, which is close enough for a logarithmic axis


@one_blas_thread()
def race(
    reference: Solution, solver: str, steps: int, seconds: float
) -> tuple[Indices, Convergence]:
    """Run `solver` on the problem of `reference`: the steps that were judged, and their errors.

    It stops after so many `steps` or `seconds`, or once its estimated gap is the reference's tol.
    """
    problem = reference.problem
    judged: list[int] = []
    method = SOLVERS[choose(problem.program, solver, None)]

    def iterates() -> Iterator[tuple[Matrix, Matrix]]:
        began = time.perf_counter()
        presolve = Presolve(problem.program)
        first = starting_candidate(problem.program, None, None)
        run = presolve.iterates(method, first, Settings(reference.tol))
        for k, latest in enumerate(run, 1):
            spent = time.perf_counter() - began
            last = k == steps or spent > seconds or latest.estimate <= reference.tol
            if last or k >= _SPACING * max(judged, default=0):
                judged.append(k)
                candidate = presolve.postsolved(latest.candidate)
                yield candidate.left, candidate.right
                began = time.perf_counter() - spent  # judging is off the clock
            if last:
                return

    with np.errstate(all="ignore"):  # as in `solve`, a solver rejects trial points that overflow
        errors = convergence(problem, iterates(), 10 * reference.tol, reference=reference)
    return np.array(judged), errors
