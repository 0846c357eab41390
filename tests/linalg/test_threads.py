import threading

import pytest

from convexmc.linalg import threads


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("1", 1), ("2", 2), (" 3,1", 3), ("64", 4), ("", 4), ("0", 4), ("x", 4)],
)
def test_omp_num_threads_limits_the_threads_and_leaves_the_parts(setting, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(threads, "cores", lambda: 4)
    pool, together = threads.Threads(10**6), threading.Barrier(expected, timeout=30)

    def task(part):
        together.wait()  # no thread can take over the share of another
        return part, threading.get_ident()

    parts, used = zip(*pool.map(task, range(12)), strict=True)
    assert (pool.count, parts, len(set(used))) == (4, tuple(range(12)), expected)
