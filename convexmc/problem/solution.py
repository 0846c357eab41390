"""What `solve` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import index_vector, require_room
from convexmc.interface.display import html_table
from convexmc.interface.errors import InfeasibleError, OptionError
from convexmc.interface.matrices import checked_matrix
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.effects import FittedEffects
from convexmc.problem.forms import Problem
from convexmc.program.operators import Entries
from convexmc.proof.certificate import Certificate
from convexmc.solvers.protocol import Status, Step


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """X = left @ right.T, with the proof that lower_bound ≤ optimum ≤ objective.

    `floor` is the part of the gap that only allows for rounding, if that put `tol` out of reach.
    `breakdown` is the error that ended a solver's arithmetic, if any did, even if another solver
    then finished the work.
    """

    problem: Problem
    certificate: Certificate
    solver: str
    tol: float
    status: Status
    history: tuple[Step, ...]
    seconds: float
    floor: float = 0.0
    breakdown: str = ""

    @property
    def left(self) -> Matrix:
        """The left factor, with `rank` columns. With `right`, it attains the norm of X."""
        return self._factors[0]

    @property
    def right(self) -> Matrix:
        """The right factor. For a semidefinite X it is the conjugate of `left`."""
        return self._factors[1]

    @property
    def effects(self) -> FittedEffects:
        """`mean`, `rows`, `cols` and the covariates' `coefficients`: 0 where there are none."""
        return self.problem.named(self.certificate.candidate.effects)

    @property
    def dual(self) -> Vector:
        """The number z_t for each observation that proves the lower bound."""
        return self.problem.space.numbers(self.certificate.candidate.dual[: len(self.problem.fit)])

    @property
    def rank(self) -> int:
        """The number of columns in the factors. Short of the optimum, some may be redundant."""
        return int(self.left.shape[1])

    @property
    def objective(self) -> float:
        """The objective of X, rounded up: a proven upper bound on the optimum."""
        return self.certificate.upper

    @property
    def lower_bound(self) -> float:
        """A proven lower bound on the optimum."""
        return self.certificate.lower

    @property
    def gap(self) -> float:
        """The proven relative gap, (objective − lower_bound)/objective.

        If the optimum is proven to be negligible, the divisor is at least `certificate.scale`,
        which comes from the spread of the values.
        """
        return self.certificate.gap

    @property
    def certified(self) -> bool:
        """Whether the proven gap is at most `tol`."""
        return self.gap <= self.tol

    @property
    def bound(self) -> str:
        """The kind of lower bound: "deterministic", or "probabilistic" for a very large matrix."""
        return "probabilistic" if self.certificate.probabilistic else "deterministic"

    @property
    def empty_rows(self) -> Indices:
        """The rows with no observation. Without features or bounds, X is 0 there."""
        return self.problem.data.empty_rows

    @property
    def empty_cols(self) -> Indices:
        """The columns with no observation. Without features or bounds, X is 0 there."""
        return self.problem.data.empty_cols

    def to_dense(self) -> Matrix:
        """The prediction for every cell, without covariates, and clipped to any bounds.

        With no effects, features or bounds, that is X. It has any linear structure exactly.
        """
        n, m = self.problem.data.shape
        require_room(n, m, "use predict(rows, cols), or the factors")
        left, right = self._predicted
        matrix, bounds = left @ right.T, self.problem.bounds
        return matrix.clip(*bounds, out=matrix) if bounds else matrix

    def predict(self, rows: ArrayLike, cols: ArrayLike, covariates: Any = None) -> Any:
        """The entries [rows, cols] of `to_dense`. The indices broadcast, as in NumPy.

        `covariates`, with one row for each of those cells, add their part.
        """
        n, m = self.problem.data.shape
        try:
            i, j = np.broadcast_arrays(rows, cols)
        except ValueError:
            raise ValueError(
                "rows and cols must have the same length, "
                f"but have shapes {np.shape(rows)} and {np.shape(cols)}"
            ) from None
        indices = index_vector("rows", i.ravel(), n), index_vector("cols", j.ravel(), m)
        cells, bounds = Entries(*indices, (n, m)), self.problem.program.bounds
        x = cells.apply(*self._predicted)
        x = bounds.ranges(cells).nearest(x) if bounds else x
        if covariates is not None:
            given, beta = checked_matrix(covariates, "covariates"), self.effects.coefficients
            if given.shape != (wanted := (len(x), len(beta))):
                raise ValueError(f"covariates must have shape {wanted}, got {given.shape}")
            x += given @ beta
        return x.reshape(i.shape)[()]  # a scalar, if the indices are scalars

    @cached_property
    def _factors(self) -> tuple[Matrix, Matrix]:
        candidate = self.certificate.candidate
        return self.problem.space.outward(candidate.left, candidate.right)

    @cached_property
    def _predicted(self) -> tuple[Matrix, Matrix]:
        """The factors of the predicted matrix, before it is clipped to any bounds."""
        candidate = self.certificate.candidate
        return self.problem.predicted(candidate.left, candidate.right, candidate.effects)

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}, objective={self.objective:.10g}, "
            f"lower_bound={self.lower_bound:.10g}, gap={self.gap:.1e}, rank={self.rank}, "
            f"solver={self.solver!r})"
        )

    def _repr_html_(self) -> str:
        facts = {
            "status": self.status,
            "objective": f"{self.objective:.10g}",
            "lower bound": f"{self.lower_bound:.10g}",
            "proven gap": f"{self.gap:.1e}",
            "rank": self.rank,
            "solver": self.solver,
            "seconds": f"{self.seconds:.2f}",
        }
        return html_table("Solution", facts)


# The way out for each reason to stop, as part of an `OptionError` template. The numbered fields are
# the facts of `NotCertifiedError.reason`: {4} is the solution's `floor`, {5} is its `breakdown`,
# and {6} is the constraint that was not met.
_ADVICE = {
    Status.ITERATION_LIMIT: "raise {max_iter}",
    Status.TIME_LIMIT: "raise {time_limit}",
    Status.RANK_LIMIT: "the optimum has a higher rank, so raise {max_rank}",
    Status.ROUNDING_LIMIT: "rounding sets a floor of about {4:.1e} under the gap, so centre "
    "values that have a large offset, ask for an exact fit in place of a tiny lam or budget",
    Status.STALLED: "try another solver",
    Status.BREAKDOWN: "its arithmetic ended in {5}, so try another solver",
}
_INFEASIBLE = "it found no answer within {6}, which may leave too little room, so give it more"


class NotCertifiedError(RuntimeError):
    """The solve stopped before its gap reached `tol`. `solution` is the best that it found."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.solution = solution

    @property
    def reason(self) -> OptionError:
        """Why the solve stopped, and which options would let it finish."""
        found = self.solution
        if found.status == Status.INFEASIBLE:
            has_budget = found.problem.form.budget < math.inf
            advice = (
                "raise the {budget}, or use Penalized with {lam}"
                if has_budget
                else "give it more room"
            )
            return InfeasibleError(
                "it is proven that there is no answer within {}; " + advice, found.problem.limits
            )
        cause = "the {0} solver stopped ({1}) with a proven gap of {2:.1e}, above {tol:{3:g}}; "
        facts = found.solver, found.status, found.gap, found.tol, found.floor, found.breakdown
        # An infinite objective means that no answer was proven feasible. The constraint is blamed,
        # unless the problem is plain and the solver only ran into a limit.
        gave_up = found.status in (Status.STALLED, Status.BREAKDOWN)
        if (
            found.objective == math.inf
            and found.problem.limits
            and (gave_up or not found.problem.plain)
        ):
            return OptionError(cause + _INFEASIBLE, *facts, found.problem.limits)
        return OptionError(cause + _ADVICE[found.status] + ", or loosen {tol}", *facts)

    def __str__(self) -> str:
        return f"{self.reason}, or pass strict=False to take the uncertified solution"


class NoAnswerError(NotCertifiedError, InfeasibleError):
    """The solve stopped because it proved that the problem has no feasible answer."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        InfeasibleError.__init__(self, "{}", self.reason)

    def __str__(self) -> str:
        return str(self.reason)

    def __reduce__(self) -> Any:
        return type(self), (self.solution,)


def failure(solution: Solution) -> NotCertifiedError:
    """The error to raise for a solution that is not certified."""
    return (NoAnswerError if solution.status == Status.INFEASIBLE else NotCertifiedError)(solution)
