"""A solution whose entries, and not only whose objective, are proven."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

import numpy as np

from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import Matrix
from convexmc.linalg.blas import one_blas_thread
from convexmc.linalg.rounding import Interval
from convexmc.problem.forms import Problem
from convexmc.problem.solution import NotCertifiedError, Solution
from convexmc.problem.solving import certify, check_request, solve
from convexmc.proof.entries.distances import matrix_distance
from convexmc.proof.entries.theorem import Optima, locate
from convexmc.proof.entries.verified import UnprovenError
from convexmc.solvers.polish import polished, widened
from convexmc.solvers.protocol import Status

#: The most rows plus columns, and the most observations, whose entries are proven.
MAX_SIDES, MAX_OBSERVATIONS = 1000, 100_000

# Each attempt has a gap to solve to, and a cut: a singular value below that share of the largest is
# taken for an artefact and dropped. The second attempt is for an optimum whose rank, or whose
# entries at a breakpoint of the loss, the first does not show.
_ATTEMPTS = (1e-9, 1e-6), (1e-11, 1e-9)
_TIGHT = 1e-9  # no other attempt is made once the distance is at most this share of ‖X‖_F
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
    def unique(self) -> bool:
        """Whether all optima are proven to share X, and the prediction for each observation."""
        return self.optima.unique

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
        return matrix_distance(self.optima, self.certificate.candidate, left, right)

    def findings(self) -> dict[str, str]:
        """The findings in words, by name. The distance is rounded up."""
        (least, most), known = self.optimal_rank, self.distance < np.inf
        return {
            "distance": f"at most {_ROUND_UP * self.distance:.1e}" if known else "not proven",
            "unique": "yes" if self.unique else "not proven",
            "optimal rank": str(least) if least == most else f"{least} to {most}",
        } | ({"reason": self.reason} if self.reason else {})

    def __repr__(self) -> str:
        found = "; ".join(f"{name}: {text}" for name, text in self.findings().items())
        return f"GroundTruth(objective={self.objective:.10g}, gap={self.gap:.1e}; {found})"


def proven(solution: Solution, problem: Problem | None = None) -> GroundTruth:
    """The solution as it is, with whatever can be proven about its entries.

    Given a `problem`, it is judged as a solution of that one, and nothing is taken on trust.
    """
    if problem is not None:
        certificate = certify(problem, solution.certificate.candidate)
        solution = replace(solution, problem=problem, certificate=certificate)
    parts = {part.name: getattr(solution, part.name) for part in fields(Solution)}
    return GroundTruth(
        **parts, optima=locate(solution.problem.program, solution.certificate.candidate)
    )


@one_blas_thread()
def ground_truth(problem: Problem) -> GroundTruth:
    """Solve `problem` to full precision, and prove how far X is from every optimum.

    What cannot be proven is reported so, with a `reason`. Raises `TooLargeError` past 1,000 rows
    plus columns or 100,000 observations, and `NotCertifiedError` if not even the objective is
    proven to 1e-6.
    """
    began = time.perf_counter()
    _require_small(problem)
    found: list[GroundTruth] = []
    for solution in _solutions(problem):
        found.append(truth := proven(solution))
        tight = truth.distance <= _TIGHT * np.linalg.norm(truth.left @ truth.right.T)
        if truth.certified and (truth.unique or tight):
            break
    # A certified objective counts most, then uniqueness, then the distance, and then the gap.
    best = min(found, key=lambda t: (not t.certified, not t.unique, t.distance, t.gap))
    if not best.certified:
        raise NotCertifiedError(best)
    if best.distance == np.inf:  # the first attempt has the most telling reason
        best = replace(best, optima=replace(best.optima, reason=found[0].reason or best.reason))
    return replace(best, status=Status.CERTIFIED, floor=0.0, seconds=time.perf_counter() - began)


def _require_small(problem: Problem) -> None:
    """Refuse a problem that `solve` would refuse, or that is past the size limit."""
    check_request(problem, _CERTIFIED)
    if sum(problem.shape) > MAX_SIDES or len(problem.data) > MAX_OBSERVATIONS:
        raise TooLargeError(
            "entries are proven for up to {:,} rows plus columns and {:,} observations, and this "
            "problem has {:,} and {:,}; a plain solve proves the objective at any size",
            *(MAX_SIDES, MAX_OBSERVATIONS, sum(problem.shape), len(problem.data)),
        )


def _solutions(problem: Problem) -> Iterator[Solution]:
    """Solutions whose entries may be provable, the cheapest first.

    Each attempt solves the problem and refines the answer by Newton's method. It yields that, and
    then the same X with a dual that leaves the proof more room, if there is one. Last comes the
    solver's own answer, in case the refinement failed or made it worse.
    """
    start = None
    for tol, cut in _ATTEMPTS:
        start = solve(problem, tol=tol, start=start, strict=False)
        solution = replace(start, tol=_CERTIFIED)
        with suppress(UnprovenError, np.linalg.LinAlgError):
            candidate = polished(problem.program, solution.certificate.candidate, cut)
            yield replace(solution, certificate=certify(problem, candidate))
            if (wider := widened(problem.program, candidate)) is not candidate:
                yield replace(solution, certificate=certify(problem, wider))
    yield solution
