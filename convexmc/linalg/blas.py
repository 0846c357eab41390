"""Keep BLAS to one thread for a while.

The solvers make many short BLAS calls, which gain nothing from BLAS's threads. Those threads wait
by spinning, so they take the cores from the sparse products, and beside one other busy process a
solve can take twenty times as long.

MKL, and an OpenBLAS built on OpenMP, have a setting for each thread. Any other BLAS has one for the
whole process, which the first of any overlapping users lowers and the last restores.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_LONG_CALL = 500  # the side from which one factorisation is long enough to gain from threads

_PROCESS = None  # the owner of a setting that is no single thread's

#: The thread of each use that is under way.
_users: list[int] = []
#: For each thread, and for the process, the libraries that were lowered and what they had before.
_lowered: dict[int | None, dict[Any, int]] = {}

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child that inherited a held lock would wait for ever
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Uses may nest, and may overlap in several threads."""
    thread = threading.get_ident()
    try:
        with _lock:
            _users.append(thread)
            _lower(thread)
        yield
    finally:
        with _lock:
            _users.remove(thread)
            if not _users:
                _restore(_PROCESS)
            if thread not in _users:
                _restore(thread)
                # threadpoolctl ignores every thread but the one that first changed OpenBLAS.
                OpenBLASController.clear_controlling_thread()


def all_blas_threads(side: int) -> AbstractContextManager[object]:
    """Within `one_blas_thread`, give BLAS its threads back to factorise a matrix of this side."""
    if side < _LONG_CALL:
        return nullcontext()
    before = _lowered.get(_PROCESS, {}) | _lowered.get(threading.get_ident(), {})
    return _controller().limit(limits=min(before.values(), default=None))


def _lower(thread: int) -> None:
    """Set every library to one thread, and record what it had under the owner of that setting."""
    for library in _controller().lib_controllers:
        before = library.num_threads
        library.set_num_threads(1)
        if library.num_threads != before:  # or another thread holds it, and will restore it
            owner = thread if _is_per_thread(library) else _PROCESS
            _lowered.setdefault(owner, {}).setdefault(library, before)


def _is_per_thread(library: Any) -> bool:
    """Whether the library has a setting for each thread, and not one for the process."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return library.internal_api == "mkl"


def _restore(owner: int | None) -> None:
    """Give back their threads to the libraries that this thread, or the process, has lowered."""
    for library, before in _lowered.pop(owner, {}).items():
        library.set_num_threads(before)


@cache
def _controller() -> Any:
    """Control of the libraries that are loaded by now. SciPy brings a BLAS of its own."""
    import scipy.linalg  # noqa: F401  # slow to import

    return ThreadpoolController().select(user_api="blas")
