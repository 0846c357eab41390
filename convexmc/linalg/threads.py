"""Work on many observations, shared among the cores.

NumPy's gathers and SciPy's sparse products release the interpreter lock, so plain threads do.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_THREAD_CELLS = 40_000  # fewer cells than this do not pay for a thread
_MAX_THREADS = 8  # each adds a partial sum to a product with the transpose

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


def cores() -> int:
    """How many cores this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Threads:
    """`count` threads, the caller's included: as many as work on so many cells can use."""

    def __init__(self, cells: int) -> None:
        self.count, self._pool = min(cells // _THREAD_CELLS, _MAX_THREADS) or 1, None
        if self.count > 1:
            self.count = min(self.count, cores())
            self._pool = ThreadPoolExecutor(self.count)  # its threads end when it is collected

    def map(self, task: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
        """The task's result for each part, in order. Each thread takes a run of the parts."""
        if self._pool is None:
            return [*map(task, parts)]

        def run(k: int) -> list[_Result]:
            first, last = (len(parts) * j // self.count for j in (k, k + 1))
            return [task(part) for part in parts[first:last]]

        # A copy of the context carries NumPy's error state into the other threads.
        others = [self._pool.submit(copy_context().run, run, k) for k in range(1, self.count)]
        return [*run(0), *(result for future in others for result in future.result())]
