"""The one loop that runs a solver, has its candidates judged, and decides when to stop.

A proof costs more than an iteration. So a solver may estimate the gap of each iterate, and the
driver proves an iterate only if that estimate is promising, or if the solver is about to stop.

`drive` runs the solvers in turn, and `_Run` follows each one's iterates. When to prove is decided
by `_ProofSchedule`, and when to stop by `_Run._should_stop`. Both consult `_Headway`. The proofs
themselves, and the best bounds that they have given, are in the `Incumbent`.

The *floor* is the part of a proven gap that only allows for rounding. Iterations do not lower it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from convexmc.linalg.blas import one_blas_thread
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.solvers import tuning
from convexmc.solvers.choice import SOLVERS, choose, stages
from convexmc.solvers.incumbent import Incumbent
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings, Status, Step
from convexmc.solvers.start import Guess, starting_candidate
from convexmc.solvers.working_set import WorkingSet


class Result(NamedTuple):
    """The best certificate of a solve, and how it came about."""

    certificate: Certificate
    #: The last solver to narrow the gap.
    solver: str
    tol: float
    status: Status
    history: tuple[Step, ...]
    seconds: float
    #: The part of the gap that only allows for rounding, if that put `tol` out of reach.
    floor: float
    #: The last error that ended a solver's arithmetic, or the empty string.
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
    settings = Settings(tol, max_rank, deadline=began + time_limit)
    credited = choose(program, solver, max_rank)
    first = starting_candidate(program, start, max_rank)
    # Bounds on every cell are too many to list, so solvers see only a working set of them.
    presolve = WorkingSet(program, first) if program.bounds else Presolve(program, first.effects)
    overtime = tuning.OVERTIME_SHARE * time_limit + tuning.OVERTIME_SECONDS
    incumbent = Incumbent(program, first.effects, tol, settings.deadline + overtime)
    run = _Run(
        incumbent, presolve.postsolved, settings, began, max_iter or tuning.MAX_ITERATIONS, progress
    )

    may_hand_over = solver == "auto" and not max_rank
    for name, may_go_on in stages(credited, may_hand_over, presolve, settings.deadline):
        gap_before = incumbent.best.gap
        # A trial point that overflows is rejected by the solver, or else by the certificate.
        with np.errstate(all="ignore"):
            status = run.follow(presolve.iterates(SOLVERS[name], first, settings), may_go_on)
        if incumbent.best.gap < gap_before:
            credited = name
        # A solver that `may_go_on` cut short counts as stalled too.
        if status not in (Status.STALLED, Status.BREAKDOWN) or incumbent.divergence.hopeless:
            break
        best_so_far = Guess(**vars(incumbent.best_of_solver.candidate))
        first = starting_candidate(program, best_so_far, max_rank)
    seconds = time.perf_counter() - began
    floor = incumbent.floor if status == Status.ROUNDING_LIMIT else 0.0
    return Result(
        incumbent.best, credited, tol, status, tuple(run.history), seconds, floor, run.breakdown
    )


class _Headway:
    """When a solver last made headway: in its relative gap, or in the width upper − lower.

    The second counts because the gap stays at 1 for as long as the lower bound is 0.
    """

    def __init__(self) -> None:
        self._gap = self._width = math.inf
        self._iteration, self._last_headway = 1, 0

    def note(self, gap: float, width: float) -> None:
        """Count an iteration, which made headway if its gap or its width fell far enough."""
        if gap < tuning.HEADWAY * self._gap or width < tuning.HEADWAY * self._width:
            self._gap, self._width = min(self._gap, gap), width
            self._last_headway = self._iteration
        self._iteration += 1

    @property
    def overdue(self) -> bool:
        """Whether it is time for a proof, whatever the estimates say."""
        return (self._iteration - self._last_headway) % tuning.PROOF_INTERVAL == 0

    @property
    def stalled(self) -> bool:
        """Whether the iterations since the last headway exceed both PATIENCE and those up to it."""
        return self._iteration > self._last_headway + max(self._last_headway, tuning.PATIENCE)


class _ProofSchedule:
    """Which of one solver's iterates are proven, and when."""

    def __init__(self, tol: float) -> None:
        self._tol = tol
        #: An iterate is promising if its estimate is at most this.
        self._threshold = max(tol, tuning.NEAR_ROUNDING)
        #: The iterates that the next proof takes: at most two, of which the last is the latest.
        self.waiting: list[Iterate] = []

    def add(self, latest: Iterate) -> None:
        """Keep the latest iterate, and the best one since the last proof if its estimate is less.

        A solver's gap need not fall at every step, and a good iterate must not be lost unproven.
        """
        better_earlier = [best for best in self.waiting[:1] if best.estimate < latest.estimate]
        self.waiting = [*better_earlier, latest]

    def is_due(self, estimate: float, headway: _Headway) -> bool:
        """Whether the latest estimate is promising, or there has long been no headway."""
        has_no_estimate = math.isnan(estimate)
        return has_no_estimate or estimate <= self._threshold or headway.overdue or headway.stalled

    def tighten(self, estimate: float, floor: float) -> None:
        """After a promising estimate, ask more of the next, in case this one's proof fell short.

        The next must be half as large, so that few proofs are wasted. It must also be within `tol`,
        or within the floor if that is higher. But solvers aim at tol/2, so no less is ever asked.
        An estimate of 0 cannot be bettered, and changes nothing.
        """
        if 0 < estimate <= self._threshold:
            attainable = max(self._tol, floor)
            wanted = min(estimate / 2, attainable)
            self._threshold = max(wanted, self._tol / 2)


class _Run:
    """The iterations of one solve, over all its solvers. `postsolved` undoes the presolve."""

    def __init__(
        self,
        incumbent: Incumbent,
        postsolved: Callable[[Candidate], Candidate],
        settings: Settings,
        began: float,
        max_iter: int,
        progress: Callable[[Step], object] | None,
    ) -> None:
        self._incumbent, self._postsolved, self._settings = incumbent, postsolved, settings
        self._began, self._max_iter, self._progress = began, max_iter, progress
        self.history: list[Step] = []
        self.breakdown = ""
        #: The status that an error in the present solver calls for.
        self._failure: Status | None = None

    def follow(self, iterates: Iterator[Iterate], may_go_on: Callable[[float], bool]) -> Status:
        """Take a solver's iterates until there is a reason to stop, and return that reason.

        `may_go_on` is given the solver's work so far, and is false once the next should take over.
        """
        incumbent = self._incumbent
        incumbent.change_solver()
        schedule, headway, limit = _ProofSchedule(self._settings.tol), _Headway(), None
        # The start alone may be certified, and then the solver is not run at all.
        for latest in () if incumbent.certified else self._until_error(iterates):
            limit = self._limit()
            schedule.add(latest)
            if limit or schedule.is_due(latest.estimate, headway):
                self._prove(schedule.waiting)
                schedule.tighten(latest.estimate, incumbent.floor)
            self._record(latest.estimate, rank=latest.candidate.left.shape[1])
            if limit or self._should_stop(headway) or not may_go_on(latest.work):
                break
            best = incumbent.best
            headway.note(min(best.gap, latest.estimate), best.upper - best.lower)
        self._finish(schedule.waiting)
        return self._status(limit)

    def _should_stop(self, headway: _Headway) -> bool:
        """Whether `tol` is proven, or further iterations of this solver would be futile.

        They are futile if it has stalled, if the floor exceeds `tol` and is most of the gap, or if
        there is no hope of a feasible answer.
        """
        incumbent = self._incumbent
        at_floor = incumbent.floor > max(self._settings.tol, incumbent.best.gap / 2)
        return incumbent.certified or headway.stalled or at_floor or incumbent.divergence.hopeless

    def _finish(self, unproven: list[Iterate]) -> None:
        """Prove the iterates that are still waiting, and put their bounds in the last step."""
        if not self.history:  # a solve has at least one step, even if no solver yielded
            self._record(math.nan, 0)
        if unproven:
            self._prove(unproven)
            last = self.history.pop()
            self.history.append(self._step(last.estimate, last.rank))

    def _status(self, limit: Status | None) -> Status:
        """The first reason for stopping that holds."""
        if self._incumbent.certified:
            return Status.CERTIFIED
        if self._incumbent.divergence.infeasible:
            return Status.INFEASIBLE
        if limit:
            return limit
        if self.history[-1].rank == self._settings.max_rank:
            return Status.RANK_LIMIT
        if self._incumbent.floor > self._settings.tol:
            return Status.ROUNDING_LIMIT
        return self._failure or Status.STALLED

    def _until_error(self, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
        """The iterates, until the solver has no time for another or its arithmetic breaks down."""
        self._failure = None
        try:
            yield from iterates
        except TimeoutError:
            self._failure = Status.TIME_LIMIT
        except (np.linalg.LinAlgError, ArithmeticError) as error:
            self._failure, self.breakdown = Status.BREAKDOWN, f"{type(error).__name__}: {error}"

    def _limit(self) -> Status | None:
        """The limit that makes the present iteration the last, if any does."""
        if len(self.history) + 1 >= self._max_iter:
            return Status.ITERATION_LIMIT
        return Status.TIME_LIMIT if time.perf_counter() >= self._settings.deadline else None

    def _prove(self, unproven: list[Iterate]) -> None:
        """Empty the list, proving its iterates, latest first, until one is good enough."""
        while unproven and not self._incumbent.certified:
            candidate = self._postsolved(unproven.pop().candidate)
            # The floor only decides whether to go on, so it is not sought once a limit is reached.
            self._incumbent.offer(candidate, find_floor=not self._limit())
        unproven.clear()

    def _step(self, estimate: float, rank: int) -> Step:
        """The next entry of the history, with the best bounds so far."""
        best, seconds = self._incumbent.best, time.perf_counter() - self._began
        return Step(
            len(self.history) + 1, seconds, best.upper, best.lower, best.gap, estimate, rank
        )

    def _record(self, estimate: float, rank: int) -> None:
        """Add a step to the history, and report it to any `progress` callback."""
        self.history.append(self._step(estimate, rank))
        if self._progress is not None:
            self._progress(self.history[-1])
