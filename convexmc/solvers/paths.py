"""The solutions of the penalised problem as lam falls."""

from __future__ import annotations

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Vector, finite_array, require
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.norms.base import TOL
from convexmc.problem.observations import Observations
from convexmc.solvers.driver import solve
from convexmc.solvers.solution import Solution

_TOP_TOL = 1e-3  # a path may as well begin this share above lam_max, which is far quicker to find


def lam_max(
    data: Observations,
    norm: Norm,
    loss: Loss = Squared(),  # noqa: B008
    *,
    tol: float = TOL,
) -> float:
    """The dual norm of the loss's gradient at X = 0. From this lam up, X = 0 is optimal.

    No smaller lam has that optimum, unless the loss has a kink at 0, as the absolute loss does
    for an observed zero. `tol` is the relative accuracy of `norm.dual`.
    """
    problem = Penalized(data, norm, 1.0, loss)  # refuses parts that do not fit together
    return norm.dual(problem.operator.adjoint(problem.fit.gradient(np.zeros(len(data)))), tol=tol)


def path(
    data: Observations,
    norm: Norm,
    lams: int | ArrayLike = 20,
    loss: Loss = Squared(),  # noqa: B008
    *,
    lowest: float = 0.1,
    solver: str = "auto",
    tol: float = 1e-6,
) -> list[Solution]:
    """A certified solution of `Penalized(data, norm, lam, loss)` for each lam, largest first.

    `lams` is the values, or how many to space geometrically from `lam_max` down to
    `lowest`·`lam_max`. Each solve starts from the one before.
    """
    if isinstance(lams, Integral):
        if int(lams) < 1 or not 0 < lowest < 1:
            raise ValueError(
                f"lams must be at least 1 and lowest between 0 and 1, got {lams} and {lowest}"
            )
        lams = top_lam(data, norm, loss) * np.geomspace(1, lowest, int(lams))
    solutions: list[Solution] = []
    for lam in descending(lams):
        start = solutions[-1] if solutions else None
        solutions.append(solve(Penalized(data, norm, lam, loss), solver, tol, start=start))
    return solutions


def top_lam(data: Observations, norm: Norm, loss: Loss) -> float:
    """Where a path begins: `lam_max`, or 1 if that is 0, since every lam then gives X = 0."""
    return lam_max(data, norm, loss, tol=_TOP_TOL) or 1.0


def descending(lams: ArrayLike) -> Vector:
    """A user's values of lam, checked, each once and largest first."""
    given = finite_array("lams", lams, 1)
    require("lams", given, given > 0, "must be positive")
    if not given.size:
        raise ValueError("lams is empty: give at least one value")
    return np.unique(given)[::-1]
