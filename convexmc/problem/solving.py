"""`solve` and `certify`: a user's problem, through its program, and back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.interface.checks import nonnegative, require_count
from convexmc.interface.errors import OptionError
from convexmc.interface.matrices import as_factors
from convexmc.problem.forms import Problem
from convexmc.problem.measurements import Measurements
from convexmc.problem.solution import Solution, failure
from convexmc.problem.statement import Statement
from convexmc.program.candidate import Candidate, check_shapes
from convexmc.program.cell_bounds import flat_cells
from convexmc.program.shared_bounds import shared_bounds
from convexmc.proof import certificate
from convexmc.proof.certificate import Certificate
from convexmc.solvers.driver import drive
from convexmc.solvers.protocol import Step
from convexmc.solvers.start import Guess

#: Below this, the allowance for rounding alone is wider than the gap asked for.
MIN_TOL = 1e-13


def solve(
    problem: Problem,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    start: Solution | ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    max_rank: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Step], object] | None = None,
    strict: bool = True,
) -> Solution:
    """Solve `problem` until (objective − lower_bound)/objective ≤ `tol` is proven.

    `solver` is "auto" or a name in `convexmc.SOLVERS`. `start` is an earlier solution, a matrix or
    a pair of factors. `max_rank` caps the rank, for the solvers that can. `max_iter` counts the
    entries of `Solution.history`, and `progress` is called with each. `time_limit` is in seconds;
    the proofs of the last iterate and of the most promising one come on top of it.

    If `tol` is not reached, raises `NotCertifiedError`, which carries the best solution. If it is
    proven that no answer is feasible, that error is also an `InfeasibleError`. With `strict=False`
    the solution is returned instead, with `certified` false.
    """
    check_request(problem, tol)
    for name, limit in (("max_rank", max_rank), ("max_iter", max_iter)):
        if limit is not None:
            require_count(name, limit)
    result = drive(
        problem.compact.program,
        solver,
        tol,
        start=None if start is None else problem.compact.restricted(_guess(problem, start)),
        max_rank=max_rank,
        max_iter=max_iter,
        time_limit=math.inf if time_limit is None else nonnegative("time_limit", time_limit),
        progress=progress,
    )
    # After its certificate, the driver's result has the other fields of a `Solution`, in order.
    solution = Solution(problem, problem.compact.expanded(result.certificate), *result[1:])
    if strict and not solution.certified:
        raise failure(solution)
    return solution


def certify(problem: Problem, candidate: Candidate, tol: float = 0.0) -> Certificate:
    """Prove bounds on the optimum of `problem`, without trusting `candidate`.

    A positive `tol` allows a quicker proof that is only tight enough to show a gap of `tol`.
    """
    check_shapes(problem.program, candidate)
    candidate, compact = _with_multipliers_apart(problem, candidate), problem.compact
    if not compact.holds(candidate):  # dropping the empty rows and columns could change its X
        return certificate.certify(problem.program, candidate, tol)
    restricted = compact.restricted(candidate)
    proof = certificate.certify(compact.program, restricted, tol)
    # The proof may have replaced the candidate. If it has not, the caller's own goes back.
    return (
        replace(proof, candidate=candidate)
        if proof.candidate is restricted
        else compact.expanded(proof)
    )


def check_request(problem: Problem, tol: float) -> None:
    """Raise ValueError unless `problem` is one for which a gap of `tol` can be proven."""
    if not isinstance(problem, Statement):
        raise ValueError(f"problem must be a Penalized, NormBall or MinNorm, got {problem!r:.60}")
    problem.compact.program.design.require_distinguishable()
    if not MIN_TOL <= nonnegative("tol", tol) < 1:
        raise OptionError(
            "{tol} must be at least {:g}, the floor that rounding sets under any gap, and below "
            "1, got {}",
            *(MIN_TOL, tol),
        )


def _guess(problem: Problem, start: Any) -> Guess:
    """A user's start. Of an earlier solution, each part is kept if it means the same here."""
    if not isinstance(start, Solution) or start.problem.space != problem.space:
        given = (start.left, start.right) if isinstance(start, Solution) else start
        factors = as_factors("start", given, problem.shape, allow_complex=problem.is_complex)
        return Guess(*problem.space.inward(*factors))
    earlier, answer = start.problem, start.certificate.candidate
    same_data = earlier.data is problem.data or all(
        np.array_equal(getattr(problem.data, name, np.nan), getattr(earlier.data, name, np.nan))
        for name in ("rows", "cols", "values", "weights")
    )
    same_terms = earlier.loss == problem.loss and earlier.constraints is problem.constraints
    return Guess(
        answer.left,
        answer.right,
        dual=answer.dual if same_data and same_terms else None,
        weights=None if problem.norm.fixed else answer.weights,
        effects=answer.effects
        if earlier.effect_columns.blocks == problem.effect_columns.blocks
        else None,
        binding=answer.binding if problem.bounds else None,
    )


def _with_multipliers_apart(problem: Problem, candidate: Candidate) -> Candidate:
    """The candidate, with the multipliers of the bounds in observed cells moved into `binding`.

    In an observed cell both the loss and the bound have a dual number, and a candidate may give
    only their sum, in `dual`. The proof needs the two separately.
    """
    program = problem.program
    if not program.bounds or isinstance(problem.data, Measurements):
        return candidate
    observed = np.unique(problem.data.cells.flat)
    binding = sp.coo_array(problem.data.shape) if candidate.binding is None else candidate.binding
    if np.isin(flat_cells(binding), observed).any():  # they are apart already
        return candidate
    # In this program the bounds of the observed cells come first. Their multipliers start at 0.
    shared = shared_bounds(program.with_bounds_on(observed))
    z = shared.apart(np.pad(candidate.dual, (len(observed), 0)))
    multipliers, dual = np.split(z, [len(observed)])
    return replace(
        candidate,
        dual=dual,
        binding=sp.coo_array(binding + program.bounds.binding(observed, multipliers)),
    )
