"""The solutions of the penalised problem as lam falls."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import finite_array, require
from convexmc.linalg.arrays import Vector
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import Norm
from convexmc.problem.solution import Solution
from convexmc.problem.solving import solve
from convexmc.problem.statement import Data
from convexmc.problem.threshold import ROUGH_TOL, lam_max
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared


def path(
    data: Data,
    norm: Norm,
    lams: int | ArrayLike = 20,
    loss: Loss = Squared(),  # noqa: B008
    *,
    lowest: float = 0.1,
    solver: str = "auto",
    tol: float = 1e-6,
    **options: Any,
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
        lams = top_lam(data, norm, loss, **options) * np.geomspace(1, lowest, int(lams))
    solutions: list[Solution] = []
    for lam in descending(lams):
        start = solutions[-1] if solutions else None
        problem = Penalized(data, norm, lam, loss, **options)
        solutions.append(solve(problem, solver, tol, start=start))
    return solutions


def top_lam(data: Data, norm: Norm, loss: Loss, **options: Any) -> float:
    """Where a path begins: `lam_max`, or 1 if it is 0. If it is inf, that without any limits."""
    top = lam_max(data, norm, loss, tol=ROUGH_TOL, **options)
    if top == math.inf:
        top = lam_max(
            data, norm, loss, tol=ROUGH_TOL, **options | {"bounds": None, "constraints": None}
        )
    return top or 1.0


def descending(lams: ArrayLike) -> Vector:
    """A user's values of lam, checked, each once and largest first."""
    given = finite_array("lams", lams, 1)
    require("lams", given, given > 0, "must be positive")
    if not given.size:
        raise ValueError("lams is empty: give at least one value")
    return np.unique(given)[::-1]
