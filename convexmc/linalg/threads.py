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


def allowed_threads() -> int:
    """The user's limit on threads: the first number in OMP_NUM_THREADS, which may be a list.

    If that is missing, 0 or not a number, the limit is the most threads that are ever used.
    """
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (first.isdecimal() and int(first)) or _MAX_THREADS


class Threads:
    """Threads for work on a given number of cells. The caller should cut it into `count` parts.

    The user's limit lowers the number of threads, the caller's included, but not `count`. So it
    changes no sum's order, and no result.
    """

    def __init__(self, cells: int) -> None:
        self.count, self._workers, self._pool = 1, 1, None
        if cells >= 2 * _THREAD_CELLS:
            self.count = min(cells // _THREAD_CELLS, _MAX_THREADS, cores())
            self._workers = min(self.count, allowed_threads())
            self._pool = ThreadPoolExecutor(self._workers)  # its threads end when it is collected

    def map(self, task: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
        """The task's result for each part, in order. Each thread takes a run of the parts."""
        if self._pool is None:
            return [*map(task, parts)]

        def run(k: int) -> list[_Result]:
            first, last = (len(parts) * j // self._workers for j in (k, k + 1))
            return [task(part) for part in parts[first:last]]

        # A copy of the context carries NumPy's error state into the other threads.
        others = [self._pool.submit(copy_context().run, run, k) for k in range(1, self._workers)]
        return [*run(0), *(result for future in others for result in future.result())]
