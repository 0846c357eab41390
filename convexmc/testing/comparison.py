"""Several solvers, or versions of one, side by side over a list of cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexmc.interface.display import html_table
from convexmc.linalg.arrays import Vector
from convexmc.oracle.convergence import enclose, follow
from convexmc.problem.forms import Problem
from convexmc.proof.certificate import Certificate
from convexmc.testing.conformance import Case


class Outcome(NamedTuple):
    """One solver on one case, at its first answer within tol, or else at its last.

    `error` is the proven upper bound on the larger of the excess and the violation. If the solver
    raised an exception or gave a malformed answer, that is `failure`, and `error` is infinite.
    """

    error: float
    seconds: float
    failure: Exception | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`outcomes[solver][case]`, by name. `print` shows them as a table."""

    outcomes: dict[str, dict[str, Outcome]]
    tol: float

    def ratios(self) -> dict[str, Vector]:
        """Each solver's time on each case over the best one's, and inf where it missed `tol`.

        Their distributions are the performance profile of Dolan and Moré (2002).
        """
        seconds = np.array(
            [
                [one.seconds if one.error <= self.tol else math.inf for one in each.values()]
                for each in self.outcomes.values()
            ]
        )
        best = seconds.min(axis=0)
        return dict(zip(self.outcomes, seconds / np.where(best < math.inf, best, 1), strict=True))

    def __str__(self) -> str:
        cases = next(iter(self.outcomes.values()))
        columns = [["case", *cases, "optimal"]] + [
            [name, *map(self._cell, each.values()), self._score(name)]
            for name, each in self.outcomes.items()
        ]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}: {self._score(name)}" for name in self.outcomes)
        return f"Comparison(optimal to {self.tol:g}; {scores})"

    def _repr_html_(self) -> str:
        scores = {name: self._score(name) for name in self.outcomes}
        return html_table(f"Cases that are optimal to {self.tol:g}", scores)

    def _score(self, solver: str) -> str:
        errors = [one.error for one in self.outcomes[solver].values()]
        return f"{sum(error <= self.tol for error in errors)} of {len(errors)}"

    def _cell(self, one: Outcome) -> str:
        if one.failure is not None:
            return f"raised {type(one.failure).__name__}"
        return f"{one.seconds:.2g} s" + (
            f", off by {one.error:.1e}" if one.error > self.tol else ""
        )


def compare(
    solvers: Mapping[str, Callable[[Problem], Any]],
    cases: Iterable[Case] | Mapping[str, Problem],
    tol: float = 1e-6,
) -> Comparison:
    """Run each solver on each case, and judge them all against one reference for that case.

    A solver takes a problem, and returns anything that `check` takes. If it yields its iterates
    instead, it is stopped at the first that is optimal to `tol`. Each solver first runs once with
    no clock, so that imports and compilation are charged to no case.
    """
    problems = dict(cases) if isinstance(cases, Mapping) else {c.name: c.problem for c in cases}
    if not (isinstance(solvers, Mapping) and solvers and all(map(callable, solvers.values()))):
        raise ValueError('solvers must be functions by name, such as {"old": old, "new": new}')
    if not problems:
        raise ValueError("there are no cases to compare on; see conformance_suite")
    outcomes: dict[str, dict[str, Outcome]] = {str(name): {} for name in solvers}
    for case, problem in problems.items():
        optimum = enclose(problem, tol)
        for solver, each in zip(solvers.values(), outcomes.values(), strict=True):
            if not each:
                _run(solver, problem, optimum, tol)
            each[str(case)] = _run(solver, problem, optimum, tol)
    return Comparison(outcomes, tol)


def _run(
    solver: Callable[[Problem], Any], problem: Problem, optimum: Certificate, tol: float
) -> Outcome:
    def answers() -> Iterator[Any]:
        result = solver(problem)
        yield from result if isinstance(result, Iterator) else [result]

    outcome = Outcome(math.inf, math.inf, ValueError("the solver yielded no iterate"))
    try:
        for point in follow(problem, answers(), optimum, tol):
            if (outcome := Outcome(point.error, point.seconds)).error <= tol:
                break
    except Exception as failure:  # a crash on one case is a result, and must not lose the others
        return Outcome(math.inf, math.inf, failure)
    return outcome
