"""A solution whose entries, and not only whose objective, are proven."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

import numpy as np

from convexmc.interface.checks import nonnegative
from convexmc.linalg.arrays import Matrix
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.rounding import Interval
from convexmc.problem.forms import Problem
from convexmc.problem.solution import Solution, failure
from convexmc.problem.solving import certify, solve
from convexmc.proof.entries.distances import Optima, matrix_distance
from convexmc.proof.entries.optima import locate
from convexmc.proof.entries.verified import UnprovenError, length, singular_values
from convexmc.solvers.polish import polished, widened
from convexmc.solvers.protocol import Status, Step

# Each attempt has a gap to solve to, and a cut: a singular value below that share of the largest is
# taken for an artefact and dropped. The second attempt is for an optimum whose rank, or whose
# entries at a breakpoint of the loss, the first does not show.
_ATTEMPTS = (1e-9, 1e-6), (1e-11, 1e-9)
_MORE_ITERATIONS = 30  # that the second attempt may take than the first, since it can stall
# No other attempt is made once the distance is at most this share of ‖X‖_F.
_TIGHT, _TIGHT_IF_UNIQUE = 1e-9, 1e-6
_CERTIFIED = 1e-6  # the gap that a result needs, as for `solve`
# A number that is printed to two digits can fall by up to 5%, so a bound is first raised by that.
_ROUND_UP = 1.05


@dataclass(frozen=True, eq=False, repr=False)
class GroundTruth(Solution):
    """A `Solution`, with what is proven about the entries of every optimum."""

    optima: Optima = field(kw_only=True)

    @property
    def distance(self) -> float:
        """Every optimal X is within this of the solution's, in the Frobenius norm; or inf."""
        return self.optima.distance

    @property
    def fit_distance(self) -> float:
        """Every optimum's predictions for the observations are within this of the solution's.

        That is in the Euclidean norm, over the observations of positive weight. It may be finite
        where `distance` is not.
        """
        return self.optima.fit_distance

    @property
    def unique(self) -> bool | None:
        """Whether all optima share X, and the prediction for each observation.

        Either answer is proven. If neither is, this is None.
        """
        return self.optima.unique

    @property
    def bound(self) -> str:
        """The kind of proof: "deterministic", or "probabilistic" if it rests on a random start."""
        return "probabilistic" if self.optima.probabilistic else super().bound

    @property
    def optimal_rank(self) -> tuple[int, int]:
        """The least and the most that the rank of an optimal X can be."""
        return self.optima.rank

    @property
    def reason(self) -> str:
        """Why no more is proven. It is empty if the optimum is unique and its rank is known."""
        return self.optima.reason

    def distance_from(self, left: Matrix, right: Matrix) -> Interval:
        """Bounds on the Frobenius distance from left @ right.T to any optimal X."""
        return matrix_distance(self.optima, (self.left, self.right), left, right)

    def findings(self) -> dict[str, str]:
        """The findings in words, by name. Distances are rounded up."""
        least, most = self.optimal_rank
        found = {"distance": _at_most(self.distance)}
        if self.distance == math.inf and self.fit_distance < math.inf:
            found["predictions"] = f"proven for the observations, to {_at_most(self.fit_distance)}"
        found["unique"] = {True: "yes", False: "no", None: "not proven"}[self.unique]
        found["optimal rank"] = str(least) if least == most else f"{least} to {most}"
        return found | ({"reason": self.reason} if self.reason else {})

    def __repr__(self) -> str:
        found = "; ".join(f"{name}: {text}" for name, text in self.findings().items())
        return f"GroundTruth(objective={self.objective:.10g}, gap={self.gap:.1e}; {found})"


def _at_most(distance: float) -> str:
    return f"at most {_ROUND_UP * distance:.1e}" if distance < math.inf else "not proven"


def proven(solution: Solution, problem: Problem | None = None) -> GroundTruth:
    """The solution as it is, with whatever can be proven about its entries.

    Given a `problem`, it is judged as a solution of that one, and nothing is taken on trust.
    """
    if problem is not None:
        certificate = certify(problem, solution.certificate.candidate)
        solution = replace(solution, problem=problem, certificate=certificate)
    parts = {part.name: getattr(solution, part.name) for part in fields(Solution)}
    return GroundTruth(**parts, optima=locate(solution.problem.program, solution.certificate))


@one_blas_thread()
def ground_truth(
    problem: Problem,
    *,
    time_limit: float | None = None,
    progress: Callable[[Step], object] | None = None,
) -> GroundTruth:
    """Solve `problem` to full precision, and prove how far X is from every optimum.

    What cannot be proven is reported so, with a `reason`. `progress` is called with each step of
    each solve. After `time_limit` seconds the answer is refined no further, and its proof comes on
    top of that. Raises `NotCertifiedError` if not even the objective is proven to 1e-6.
    """
    began = time.perf_counter()
    deadline = deadline_after(time_limit)
    found: list[GroundTruth] = []
    for solution in _solutions(problem, deadline, progress):
        found.append(truth := proven(solution))
        size = length(singular_values(truth.left, truth.right)[0])
        is_tight = truth.distance <= (_TIGHT_IF_UNIQUE if truth.unique else _TIGHT) * size
        if truth.certified and (is_tight or truth.unique is False):
            break
    # A certified objective counts most, then uniqueness, then the distances, and then the gap.
    best = min(
        found, key=lambda t: (not t.certified, t.unique is None, t.distance, t.fit_distance, t.gap)
    )
    if not best.certified:
        raise failure(best)
    if best.unique is None and time.perf_counter() > deadline:
        best = replace(best, optima=replace(best.optima, reason="the time limit was reached"))
    elif best.unique is None and best.distance == np.inf:  # the first reason is the most telling
        best = replace(best, optima=replace(best.optima, reason=found[0].reason or best.reason))
    return replace(best, status=Status.CERTIFIED, floor=0.0, seconds=time.perf_counter() - began)


def deadline_after(time_limit: float | None) -> float:
    """The reading of `time.perf_counter` at which a user's time limit ends."""
    seconds = math.inf if time_limit is None else nonnegative("time_limit", time_limit)
    return time.perf_counter() + seconds


def _solutions(
    problem: Problem, deadline: float, progress: Callable[[Step], object] | None
) -> Iterator[Solution]:
    """Solutions whose entries may be provable, the cheapest first.

    Each attempt solves the problem and refines the answer by Newton's method. It yields that, and
    then the same X with a dual that leaves the proof more room, if there is one. Last comes the
    solver's own answer, in case the refinement failed or made it worse.
    """
    start = max_iter = None
    for tol, cut in _ATTEMPTS:
        left = None if deadline == math.inf else max(deadline - time.perf_counter(), 0.0)
        start = solve(
            problem,
            tol=tol,
            start=start,
            max_iter=max_iter,
            time_limit=left,
            progress=progress,
            strict=False,
        )
        solution, max_iter = replace(start, tol=_CERTIFIED), len(start.history) + _MORE_ITERATIONS
        with suppress(UnprovenError, np.linalg.LinAlgError):
            proof = certify(problem, polished(problem.program, start.certificate, cut, deadline))
            yield replace(solution, certificate=proof)
            if (wider := widened(problem.program, proof, deadline)) is not proof.candidate:
                yield replace(solution, certificate=certify(problem, wider))
        if time.perf_counter() > deadline:
            break
    yield solution
