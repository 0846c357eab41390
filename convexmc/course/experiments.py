"""Repeating an experiment, and summing it up."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray

T = TypeVar("T")

#: The gap is first order in a fit's error, so at this gap held-out error has settled.
LOOSE = 1e-2


def grid(function: Callable[..., Any], *axes: Sequence[Any], jobs: int) -> NDArray[Any]:
    """function(a, b, ...) for every a in the first axis, b in the second, ..., as an array."""
    results = Parallel(jobs)(delayed(function)(*point) for point in itertools.product(*axes))
    return np.reshape(results, [len(axis) for axis in axes] + list(np.shape(results[0])))


def mean_and_error(draws: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean along the first axis, and its standard error, which one draw leaves as NaN."""
    mean = draws.mean(0)
    if len(draws) == 1:
        return mean, mean * np.nan
    return mean, draws.std(0, ddof=1) / np.sqrt(len(draws))


def crossing(samples: ArrayLike, errors: ArrayLike, target: float) -> float:
    """The samples at which a falling error meets `target`, on log-log axes; NaN if it does not."""
    rising = np.maximum.accumulate(-np.log(errors))
    return float(np.exp(np.interp(-np.log(target), rising, np.log(samples), np.nan, np.nan)))


def until_worse(fits: Iterable[T], score: Callable[[T], float]) -> T:
    """The fit with the least score. Fits are taken until two in a row bring no gain."""
    taken, scores = [], []
    for fit in fits:
        taken.append(fit)
        scores.append(score(fit))
        if np.argmin(scores) < len(scores) - 2:
            break
    return taken[np.argmin(scores)]
