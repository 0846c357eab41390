"""The step size of a rank step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector

_NEAR = 4  # directions on each side of the rank
_TRIALS, _SHRINK = 8, 3.0
_NOISE = 100  # roundings by which the objective may seem to rise


def near_threshold(rank: int, size: int) -> slice:
    """Which of `size` basis vectors are the last of the iterate and the first beyond it."""
    return slice(min(max(rank - _NEAR, 0), size - 1), min(rank + _NEAR, size))


def backtrack(
    attempt: Callable[[float], tuple[Matrix, float]], curvature: Vector, objective: float
) -> Matrix:
    """The factors from the first step size that does not raise the objective.

    The first to be tried is Newton's for the directions near the threshold, which have this
    `curvature`. They are what the rank step is for: descent takes care of the rest.
    """
    step = 1 / float(curvature.mean())
    for _ in range(_TRIALS):
        factors, value = attempt(step)
        if value <= objective + _NOISE * float(np.finfo(factors.dtype).eps) * abs(objective):
            break
        step /= _SHRINK
    return factors
