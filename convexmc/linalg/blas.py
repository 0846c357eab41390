"""Keep BLAS to one thread for a while.

The solvers make many short BLAS calls, which gain nothing from BLAS's threads. Those threads wait
by spinning, so they take the cores from the sparse products, and beside one other busy process a
solve can take twenty times as long.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_LONG_CALL = 500  # the side from which one factorisation is long enough to gain from threads

_lock, _limit, _users, _allowed = threading.Lock(), ExitStack(), 0, 1
if hasattr(os, "register_at_fork"):  # a child that inherited a held lock would wait for ever
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last of any overlapping users restores it."""
    global _users, _allowed
    with _lock:
        if _users == 0:
            _allowed = min((library["num_threads"] for library in _controller().info()), default=1)
            _limit.enter_context(_controller().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


def all_blas_threads(side: int) -> AbstractContextManager[object]:
    """Within `one_blas_thread`, give BLAS its threads back to factorise a matrix of this side."""
    return _controller().limit(limits=_allowed) if _users and side >= _LONG_CALL else nullcontext()


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")
