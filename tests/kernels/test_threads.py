import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)
from hypothesis import given
from hypothesis import strategies as st
from joblib import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

from tensoratoms.kernels.threads import parallel_map, side_by_side, spans, thread_count, using_threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@given(st.integers(0, 5000), st.floats(0, 1e9), st.integers(1, 64), st.integers(1, 16))
def test_spans_cover_the_range_once_whatever_the_thread_count(length, work, multiple, most):
    with using_threads(1):
        cuts = spans(length, work, multiple, most)
    with using_threads(7):
        assert spans(length, work, multiple, most) == cuts
    assert [index for cut in cuts for index in range(length)[cut]] == list(range(length))
    assert len(cuts) <= most and all(cut.start % multiple == 0 for cut in cuts)


def test_tasks_run_side_by_side_and_results_keep_their_order():
    meeting = threading.Barrier(3, timeout=60)
    with using_threads(3):
        results = parallel_map(lambda item: (meeting.wait(), item, threading.get_ident())[1:], range(9))
    items, workers = zip(*results, strict=True)
    assert items == tuple(range(9)) and len(set(workers)) == 3


def test_work_inside_a_task_stays_on_its_thread():
    def task(_):
        return set(parallel_map(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}

    with using_threads(4):
        assert all(parallel_map(task, range(8)))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_first_failure_is_raised_and_the_pool_lives_on(error):
    def task(item):
        if item >= 3:
            raise error(item)

    with using_threads(4):
        with pytest.raises(error, match="3"):
            parallel_map(task, range(20))
        assert parallel_map(abs, [-1, -2]) == [1, 2] and thread_count() == 4


@pytest.mark.parametrize(
    ("variable", "limit"), [("1", 1), ("1,4", 1), ("9999", 9999), ("0", 9999), ("x", 9999)]
)
def test_omp_num_threads_is_honoured(monkeypatch, variable, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert thread_count() == min(cpu_count(), limit)
    assert thread_count(3) == 3


def test_negative_counts_are_as_in_scikit_learn():
    assert [thread_count(n_jobs) for n_jobs in (-1, -2, -9999)] == [cpu_count(), max(1, cpu_count() - 1), 1]


def test_blas_is_held_until_the_last_caller_leaves_and_then_restored():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before, hold = blas_threads(), using_threads()
        with pytest.raises(ZeroDivisionError), using_threads():
            other.submit(hold.__enter__).result()
            raise ZeroDivisionError
        during = blas_threads()
        other.submit(hold.__exit__, None, None, None).result()
        assert during <= {1} and blas_threads() == before


def test_blas_is_held_for_a_second_thread_too():
    def held():
        with using_threads():
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        assert held() <= {1} and other.submit(held).result() <= {1}


def test_many_short_calls_start_no_more_threads_than_there_are_cores():
    workers = set()

    def task(size):
        workers.add(threading.get_ident())
        return np.ones(size).sum()

    with using_threads(2):
        for size in range(1, 20_000, 5):
            assert parallel_map(task, [size] * 3) == [size] * 3
    assert len(workers) <= max(2, os.cpu_count())


def test_two_jobs_side_by_side_share_the_threads():
    meeting = threading.Barrier(2, timeout=60)

    def job():
        meeting.wait()
        return thread_count()

    with using_threads(4):
        assert side_by_side(job, job) == (4, 3)
    with using_threads(1):
        assert side_by_side(threading.get_ident, threading.get_ident) == (threading.get_ident(),) * 2
