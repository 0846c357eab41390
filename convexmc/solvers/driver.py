"""The one loop that runs a solver, has its candidates judged, and decides when to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.lowrank import trim
from convexmc.program.program import Candidate, Program
from convexmc.proof.certificate import Certificate, certify, combine, joined
from convexmc.solvers.choice import SOLVERS, choose, stages
from convexmc.solvers.effects import at_no_cost
from convexmc.solvers.estimate import rounding_floor
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings, Status, Step
from convexmc.solvers.start import Guess, starting_candidate
from convexmc.solvers.working_set import WorkingSet

_DEFAULT_MAX_ITER = 100_000
_PATIENCE = 200  # a solver has stalled if the later half of its run, and at least this many
_PROGRESS = 0.9  # iterations, did not bring its gap down to this share
_PAUSE = 20  # iterations without progress, after which the best iterate is proven come what may
_NEAR_ROUNDING = 1e-10  # an estimate this low is proven whatever `tol` is, to learn the floor
_CUTS = (1e-3, 1e-5, 1e-7, 1e-12)  # for `trim`, from the boldest to one that drops only rounding


class Result(NamedTuple):
    """The best certificate of a solve, and how it came about. See `Solution` for each field."""

    certificate: Certificate
    solver: str
    tol: float
    status: Status
    history: tuple[Step, ...]
    seconds: float
    floor: float
    breakdown: str


@one_blas_thread()
def drive(
    program: Program,
    solver: str = "auto",
    tol: float = 1e-6,
    *,
    start: Guess | None = None,
    max_rank: int | None = None,
    max_iter: int | None = None,
    time_limit: float = math.inf,
    progress: Callable[[Step], object] | None = None,
) -> Result:
    """Run solvers on the program until a gap of `tol` is proven, or there is a reason to stop."""
    began = time.perf_counter()
    settings = Settings(tol, max_rank, began + time_limit)
    credited = choose(program, solver, max_rank)
    first = starting_candidate(program, start, max_rank)
    presolve: Presolve | WorkingSet
    if program.bounds:
        presolve = WorkingSet(program, program.bounds, first)
    else:
        presolve = Presolve(program, first.effects)

    run = _Run(
        program,
        presolve.lift,
        settings,
        began,
        max_iter or _DEFAULT_MAX_ITER,
        progress,
        first.effects,
    )
    auto = solver == "auto" and not max_rank
    for name, may_go_on in stages(
        credited, auto, bool(program.bounds), lambda: presolve.program, settings.deadline
    ):
        before = run.best.gap
        # A trial point that overflows is rejected by the solver, or else by the certificate.
        with np.errstate(all="ignore"):
            status = run.follow(presolve.iterates(SOLVERS[name], first, settings), may_go_on)
        credited = name if run.best.gap < before else credited
        if status not in (Status.STALLED, Status.BREAKDOWN):
            break
        first = starting_candidate(program, Guess(**vars(run.own.candidate)), max_rank)
    seconds, floor = time.perf_counter() - began, run.floor * (status == Status.ROUNDING_LIMIT)
    return Result(
        run.best, credited, tol, status, tuple(run.history), seconds, floor, run.breakdown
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
        program: Program,
        lift: Callable[[Candidate], Candidate],
        settings: Settings,
        began: float,
        max_iter: int,
        progress: Callable[[Step], object] | None,
        theta: Vector | None,
    ) -> None:
        self._program, self._lift, self._settings = program, lift, settings
        self._began, self._max_iter, self._progress = began, max_iter, progress
        effects_alone = replace(program.zero(), effects=theta)
        self.best: Certificate = certify(program, effects_alone)
        #: The latest solver's own best. Its factors and its dual suit each other, as a start needs.
        self.own = self._zero = self.best
        self.history: list[Step] = []
        #: The part of the narrowest gap proven for one iterate that only allows for rounding.
        self.floor, self._narrowest = 0.0, math.inf
        #: The last error that ended a solver's arithmetic.
        self.breakdown = ""
        self._ending: Status | None = None
        self._consider(effects_alone)

    def _consider(self, candidate: Candidate) -> None:
        """Keep any answer near the candidate that proves an optimum of 0."""
        for simple in at_no_cost(self._program, candidate):
            proof = certify(self._program, replace(simple, dual=0 * simple.dual, binding=None))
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
        program, tol = self._program, self._settings.tol
        while unproven and self.best.gap > tol:
            candidate = self._lift(unproven.pop().candidate)
            proof = certify(program, candidate, tol)
            self.best, self.own = combine(self.best, proof), combine(self.own, proof)
            if self.best.gap > tol and not self.best.lower:
                self._consider(candidate)
            if self.best.gap > tol and proof.gap <= self._narrowest and not self._limit():
                self.floor, self._narrowest = rounding_floor(program, proof), proof.gap
        unproven.clear()
        if self.best.gap <= tol and program.norm.rectangular and not program.norm.fixed:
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
            zero, effects = self._program.zero().dual, self.best.candidate.effects
            primal = certify(self._program, Candidate(*factors, zero, effects=effects))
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
