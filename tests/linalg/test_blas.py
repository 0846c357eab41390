import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  # so that both libraries are loaded before a test limits them
from threadpoolctl import OpenBLASController, threadpool_limits

from convexmc.linalg import blas


def threads():
    return {library["num_threads"] for library in blas._controller().info()}


@pytest.fixture
def two_threads():
    """BLAS is at two threads, and no thread has a hold on that setting, as in a new process."""
    limit = threadpool_limits(2, "blas")
    OpenBLASController.clear_controlling_thread()
    yield
    limit.restore_original_limits()
    OpenBLASController.clear_controlling_thread()


def within(worker, call, *args):
    return worker.submit(call, *args).result()


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("first_to_end", [0, 1])
def test_uses_that_overlap_in_two_threads_hold_the_limit_and_then_restore_it(first_to_end):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        pairs = [(worker, blas.one_blas_thread()) for worker in (one, other)]
        before = [within(worker, threads) for worker in (one, other)]
        for worker, use in pairs:
            within(worker, use.__enter__)
        for worker, use in pairs[first_to_end], pairs[1 - first_to_end]:
            assert within(worker, threads) <= {1}
            within(worker, use.__exit__, None, None, None)
        assert [within(worker, threads) for worker in (one, other)] == before


@pytest.mark.usefixtures("two_threads")
def test_another_threads_passing_limit_is_not_taken_for_the_setting():
    before, use = threads(), blas.one_blas_thread()
    with ThreadPoolExecutor(1) as neighbour:
        limit = within(neighbour, lambda: threadpool_limits(1, "blas").__enter__())
        use.__enter__()
        within(neighbour, limit.__exit__, None, None, None)
        use.__exit__(None, None, None)
    assert threads() == before


@pytest.mark.parametrize("allowed", [1, 2])
def test_a_long_factorisation_gets_the_threads_that_the_user_allowed(allowed):
    with threadpool_limits(allowed, "blas"):
        before = threads()
        with blas.one_blas_thread():
            with blas.all_blas_threads(10_000):
                assert threads() == before
            assert threads() <= {1}


def test_scipys_blas_is_limited_though_it_is_first_used_within_a_solve():
    script = (
        "import numpy, threadpoolctl\n"
        "from convexmc.linalg.blas import one_blas_thread\n"
        "with one_blas_thread():\n"
        "    import scipy.linalg\n"
        "    found = threadpoolctl.ThreadpoolController().select(user_api='blas').info()\n"
        "assert all(library['num_threads'] == 1 for library in found), found"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_the_last_of_overlapping_users_restores_the_setting():
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = threads()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_an_interrupt_restores_the_setting():
    with threadpool_limits(2, "blas"):
        before = threads()
        with pytest.raises(KeyboardInterrupt), blas.one_blas_thread():
            raise KeyboardInterrupt
        assert threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_never_inherits_a_held_lock():
    blas._lock.acquire()
    (holder := threading.Timer(0.05, blas._lock.release)).start()
    if (child := os.fork()) == 0:
        os._exit(blas._lock.locked())
    holder.join()
    assert os.waitpid(child, 0)[1] == 0
