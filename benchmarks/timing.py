"""How everything is timed, and how a solver's cheapest sufficient run is found."""

from __future__ import annotations

import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from unittest import mock

T = TypeVar("T")

_LONG = 2.0  # seconds; runs that have taken this long together are not repeated
_GROWTH = 4  # between iteration counts on the way up to a cap; all but the last cost a third of it
_NEAR_CAP = 0.85  # a run that took this share of its cap is not worth making again, a little longer
_RESOLUTION = 1.1  # the fewest sufficient iterations are found to within this factor


class Trial(NamedTuple):
    """One run, and what the certificate made of its answer."""

    seconds: float
    objective: float
    gap: float


class Finish(NamedTuple):
    """The cheapest sufficient run or, if there was none within the cap, the last that was tried."""

    trial: Trial
    setting: float
    sufficient: bool


def once(call: Callable[[], T]) -> tuple[float, T]:
    """The wall time of `call()`, and its result."""
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def timed(call: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The median wall time of up to `repeats` calls, and the result of the first."""
    seconds, result = once(call)
    return _median(seconds, lambda: once(call)[0], repeats), result


def fewest(run: Callable[[int], Trial], enough: Callable[[Trial], bool], cap: float) -> Finish:
    """The fewest iterations n for which `run(n)` is enough, in runs of up to about `cap` s."""
    low, high = 0, 1
    while not enough(trial := run(high)):
        if trial.seconds >= _NEAR_CAP * cap:
            return Finish(trial, high, False)
        target = high * cap / trial.seconds
        while target > 2 * _GROWTH * high:
            target /= _GROWTH
        low, high = high, math.ceil(target)
    while high > max(_RESOLUTION * low, low + 1):
        middle = max(round(math.sqrt(low * high)), low + 1)
        if enough(shorter := run(middle)):
            high, trial = middle, shorter
        else:
            low = middle
    return Finish(trial, high, True)


def loosest(
    run: Callable[[float], Trial],
    enough: Callable[[Trial], bool],
    tolerances: Sequence[float],
    cap: float = math.inf,
    repeats: int = 1,
) -> Finish:
    """The loosest of the descending `tolerances` for which `run` is enough, sought from the middle.

    `run` must stop by itself after `cap` seconds, so that a tighter tolerance could add nothing.
    """
    at = middle = len(tolerances) // 2
    while not enough(trial := run(tolerances[at])):
        if trial.seconds >= cap or at + 1 == len(tolerances):
            return Finish(trial, tolerances[at], False)
        at += 1
    while 0 < at <= middle and enough(looser := run(tolerances[at - 1])):
        at, trial = at - 1, looser
    seconds = _median(trial.seconds, lambda: run(tolerances[at]).seconds, repeats)
    return Finish(trial._replace(seconds=seconds), tolerances[at], True)


@dataclass
class Tally:
    """How often a function was called, and for how long in all."""

    calls: int = 0
    seconds: float = 0.0


@contextmanager
def tally(owner: object, name: str) -> Iterator[Tally]:
    """Count the calls of the function `name` of a module or class."""
    total, function = Tally(), getattr(owner, name)

    def counted(*args: Any, **kwargs: Any) -> Any:
        seconds, result = once(lambda: function(*args, **kwargs))
        total.calls += 1
        total.seconds += seconds
        return result

    with mock.patch.object(owner, name, counted):
        yield total


def with_peak_memory(function: Callable[..., T], *args: object) -> tuple[T, int]:
    """`function(*args)` from a fresh process, and the most bytes that the process ever held."""
    # On POSIX a spawned process inherits this one's peak, and the fork server's children do not.
    method = "spawn" if sys.platform == "win32" else "forkserver"
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(_and_peak, function, *args).result()


def _and_peak(function: Callable[..., T], *args: object) -> tuple[T, int]:
    result = function(*args)
    if sys.platform == "win32":
        import psutil

        return result, psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _median(first: float, again: Callable[[], float], repeats: int) -> float:
    times = [first]
    while len(times) < repeats and sum(times) < _LONG:
        times.append(again())
    return statistics.median(times)
