"""The one loop that runs a solver, has its candidates judged, and decides when to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import nonnegative, require_count
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.errors import OptionError
from convexmc.linalg.lowrank import trim
from convexmc.problem.forms import Form, Problem
from convexmc.proof.certificate import Candidate, Certificate, certify, combine, joined
from convexmc.solvers.choice import SOLVERS, choose, stages
from convexmc.solvers.effects import at_no_cost
from convexmc.solvers.estimate import rounding_floor
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.solution import NotCertifiedError, Solution, Status, Step
from convexmc.solvers.standard import Standard, expanded
from convexmc.solvers.start import starting_candidate
from convexmc.solvers.working_set import WorkingSet

#: Below this, the allowance for rounding alone is wider than the gap asked for.
MIN_TOL = 1e-13

_DEFAULT_MAX_ITER = 100_000
_PATIENCE = 200  # a solver has stalled if the later half of its run, and at least this many
_PROGRESS = 0.9  # iterations, did not bring its gap down to this share
_PAUSE = 20  # iterations without progress, after which the best iterate is proven come what may
_NEAR_ROUNDING = 1e-10  # an estimate this low is proven whatever `tol` is, to learn the floor
_CUTS = (1e-3, 1e-5, 1e-7, 1e-12)  # for `trim`, from the boldest to one that drops only rounding


@one_blas_thread()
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

    If `tol` is not reached, raises `NotCertifiedError`, which carries the best solution.
    With `strict=False` that solution is returned instead, with `certified` false.
    """
    began = time.perf_counter()
    check_request(problem, tol)
    for name, limit in (("max_rank", max_rank), ("max_iter", max_iter)):
        if limit is not None:
            require_count(name, limit)
    deadline = math.inf if time_limit is None else began + nonnegative("time_limit", time_limit)
    settings = Settings(tol, max_rank, deadline)
    credited = choose(problem, solver, max_rank)
    first = starting_candidate(problem, start, max_rank)
    compact = problem.compact[0]
    standard = WorkingSet(compact, first) if problem.bounds else Standard(compact, first.effects)

    run = _Run(compact, standard.lift, settings, began, max_iter or _DEFAULT_MAX_ITER, progress)
    run.consider(replace(run.best.candidate, effects=first.effects))
    auto = solver == "auto" and not max_rank
    for name, may_go_on in stages(credited, auto, lambda: standard.problem, deadline):
        before = run.best.gap
        # A trial point that overflows is rejected by the solver, or else by the certificate.
        with np.errstate(all="ignore"):
            iterates = standard.iterates(SOLVERS[name], first, settings)
            status = run.follow(iterates, may_go_on)
        credited = name if run.best.gap < before else credited
        best = replace(run.best, candidate=expanded(problem, run.best.candidate))
        seconds, floor = time.perf_counter() - began, run.floor * (status == Status.ROUNDING_LIMIT)
        solution = Solution(
            problem, best, credited, tol, status, tuple(run.history), seconds, floor, run.breakdown
        )
        if status not in (Status.STALLED, Status.BREAKDOWN):
            break
        own = replace(run.own, candidate=expanded(problem, run.own.candidate))
        first = starting_candidate(problem, replace(solution, certificate=own), max_rank)
    if strict and not solution.certified:
        raise NotCertifiedError(solution)
    return solution


def check_request(problem: Problem, tol: float) -> None:
    """Raise ValueError unless `problem` is one for which a gap of `tol` can be proven."""
    if not isinstance(problem, Form):
        raise ValueError(f"problem must be a Penalized, NormBall or MinNorm, got {problem!r:.60}")
    if problem.effects:
        problem.design.require_separable()
    if not MIN_TOL <= nonnegative("tol", tol) < 1:
        raise OptionError(
            "{tol} must be at least {:g}, the floor that rounding sets under any gap, and below "
            "1, got {}",
            *(MIN_TOL, tol),
        )


class _Progress:
    """When a solver last made headway: in its gap, or in the width of its bounds.

    The second counts because the gap stays at 1 for as long as the lower bound is 0.
    """

    def __init__(self) -> None:
        self._marks, self._count, self._marked_at = (math.inf, math.inf), 1, 0

    def note(self, gap: float, width: float) -> None:
        """Count an iteration."""
        if gap < _PROGRESS * self._marks[0] or width < _PROGRESS * self._marks[1]:
            self._marks, self._marked_at = (min(self._marks[0], gap), width), self._count
        self._count += 1

    @property
    def paused(self) -> bool:
        return (self._count - self._marked_at) % _PAUSE == 0

    @property
    def stalled(self) -> bool:
        return self._count > max(2 * self._marked_at, self._marked_at + _PATIENCE)


class _Run:
    """The best certificate so far, and the history that led to it."""

    def __init__(
        self,
        problem: Problem,
        lift: Callable[[Candidate], Candidate],
        settings: Settings,
        began: float,
        max_iter: int,
        progress: Callable[[Step], object] | None,
    ) -> None:
        self._problem, self._lift, self._settings = problem, lift, settings
        self._began, self._max_iter, self._progress = began, max_iter, progress
        n, m = problem.shape
        zero = Candidate(np.zeros((n, 0)), np.zeros((m, 0)), np.zeros(len(problem.data)))
        self.best: Certificate = certify(problem, zero)
        #: The latest solver's own best. Its factors and its dual suit each other, as a start needs.
        self.own = self._zero = self.best
        self.history: list[Step] = []
        #: The part of the narrowest gap proven for one iterate that only allows for rounding.
        self.floor, self._narrowest = 0.0, math.inf
        #: The last error that ended a solver's arithmetic.
        self.breakdown = ""
        self._ending: Status | None = None

    def consider(self, candidate: Candidate) -> None:
        """Keep the effects, and any X beside them, if they prove an optimum of 0."""
        if not self._problem.effects:
            return
        for simple in candidate, *at_no_cost(self._problem, candidate):
            proof = certify(self._problem, replace(simple, dual=0 * simple.dual, binding=None))
            self.best = combine(self.best, proof)

    def follow(self, iterates: Iterator[Iterate], may_go_on: Callable[[float], bool]) -> Status:
        """Take iterates until there is a reason to stop, and return it."""
        tol, self.own = self._settings.tol, self._zero
        if self.best.gap <= tol:
            self._record(math.nan, 0)
            return Status.CERTIFIED
        worth_proving, progress, limit = max(tol, _NEAR_ROUNDING), _Progress(), None
        unproven: list[Iterate] = []  # since the last proof: the most promising, then the latest
        for latest in self._until_error(iterates):
            candidate, estimate, work = latest
            unproven = [*(old for old in unproven[:1] if old.estimate < estimate), latest]
            limit, hopeful = self._limit(), not estimate > worth_proving
            if limit or hopeful or progress.paused or progress.stalled:
                self._prove(unproven)
                if hopeful and estimate > 0:  # ask more of the next one, but solvers aim at tol/2
                    worth_proving = max(min(estimate / 2, max(tol, self.floor)), tol / 2)
            self._record(estimate, candidate.left.shape[1])
            at_floor = self.floor > max(tol, self.best.gap / 2)
            if self.best.gap <= tol or limit or progress.stalled or at_floor or not may_go_on(work):
                break
            progress.note(min(self.best.gap, estimate), self.best.upper - self.best.lower)
        if not self.history:
            self._record(math.nan, 0)
        if unproven:
            self._prove(unproven)
            last = self.history.pop()
            self.history.append(self._step(last.estimate, last.rank))
        if self.best.gap <= tol:
            return Status.CERTIFIED
        if not limit and self.history[-1].rank == self._settings.max_rank:
            limit = Status.RANK_LIMIT
        if self.floor > tol:
            limit = limit or Status.ROUNDING_LIMIT
        return limit or self._ending or Status.STALLED

    def _until_error(self, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
        """The iterates, until the solver has no time for another or its arithmetic breaks down."""
        self._ending = None
        try:
            yield from iterates
        except TimeoutError:
            self._ending = Status.TIME_LIMIT
        except (np.linalg.LinAlgError, ArithmeticError) as error:
            self._ending, self.breakdown = Status.BREAKDOWN, f"{type(error).__name__}: {error}"

    def _limit(self) -> Status | None:
        if len(self.history) + 1 >= self._max_iter:
            return Status.ITERATION_LIMIT
        return Status.TIME_LIMIT if time.perf_counter() >= self._settings.deadline else None

    def _prove(self, unproven: list[Iterate]) -> None:
        """Empty the list, proving its iterates, latest first, until one is good enough."""
        problem, tol = self._problem, self._settings.tol
        while unproven and self.best.gap > tol:
            candidate = self._lift(unproven.pop().candidate)
            proof = certify(problem, candidate, tol)
            self.best, self.own = combine(self.best, proof), combine(self.own, proof)
            if self.best.gap > tol and not self.best.lower:
                self.consider(candidate)
            if self.best.gap > tol and proof.gap <= self._narrowest and not self._limit():
                self.floor, self._narrowest = rounding_floor(problem, candidate, proof), proof.gap
        unproven.clear()
        if self.best.gap <= tol and not problem.norm.fixed:
            self._trim()

    def _trim(self) -> None:
        """Drop the columns that the gap can spare.

        Rows that are shorter than the longest are free to hold anything that leaves X as it is, so
        the factors of a max-norm optimum often have more columns than X has rank.
        """
        left, right = self.best.candidate.left, self.best.candidate.right
        for cut in _CUTS:
            factors = trim(left, right, cut)
            if factors[0].shape == left.shape:
                return
            zero, effects = np.zeros(len(self._problem.data)), self.best.candidate.effects
            primal = certify(self._problem, Candidate(*factors, zero, effects=effects))
            proof = joined(primal, self.best)
            if proof.gap <= self._settings.tol:
                self.best = proof
                return

    def _step(self, estimate: float, rank: int) -> Step:
        best, seconds = self.best, time.perf_counter() - self._began
        return Step(
            len(self.history) + 1, seconds, best.upper, best.lower, best.gap, estimate, rank
        )

    def _record(self, estimate: float, rank: int) -> None:
        self.history.append(self._step(estimate, rank))
        if self._progress is not None:
            self._progress(self.history[-1])
