"""One pool of threads for all kernels, and the hold on BLAS's own threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Multiply-adds that make a task worth the handover to another thread.
TASK_WORK = 10_000_000
# Enough tasks to keep this machine busy. It counts the hardware, so no setting changes a sum's order.
MACHINE_TASKS = min(64, 2 * max(2, os.cpu_count() or 1))

# Worker threads start with a fresh context, so work inside a task stays on its thread.
_threads: ContextVar[int] = ContextVar("threads", default=0)


class _Shared:
    """What all callers in this process share. A forked child starts afresh, without the parent's threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.holders = 0
        self.blas_threads: list[int] = []


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]


@cache
def _cores() -> int:
    from joblib import cpu_count  # Knows affinity masks and container quotas.

    return int(cpu_count())


def _pool(threads: int) -> ThreadPoolExecutor:
    """Helpers for a caller with so many threads. An executor ends up starting all that it may have."""
    size = max(threads, _cores()) - 1
    if size not in _shared.pools:
        pool = ThreadPoolExecutor(size, "tensoratoms", initializer=_threads.set, initargs=(1,))
        _shared.pools.setdefault(size, pool)
    return _shared.pools[size]


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: list[int]) -> None:
    for library, threads in zip(_blas_libraries(), counts, strict=False):
        # threadpoolctl gives OpenBLAS to one thread at a time, and our last caller need not be our first.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(threads)
        release(force=True)


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` stands for: None inherits or takes all usable cores, -2 all but one."""
    if n_jobs is None:
        if inherited := _threads.get():
            return inherited
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        return min(_cores(), int(limit)) if limit.isdigit() and int(limit) else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a nonzero integer; got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


@contextmanager
def using_threads(n_jobs: int | None = None) -> Iterator[None]:
    """Wrap a public call: `parallel_map` gets `n_jobs` threads, and BLAS one until the last caller leaves."""
    token = _threads.set(thread_count(n_jobs))
    with _shared.lock:
        if _shared.holders == 0:
            _shared.blas_threads = [library.get_num_threads() for library in _blas_libraries()]
            _set_blas_threads([1] * len(_shared.blas_threads))
        _shared.holders += 1
    try:
        yield
    finally:
        _threads.reset(token)
        with _shared.lock:
            _shared.holders = max(0, _shared.holders - 1)
            if _shared.holders == 0:
                _set_blas_threads(_shared.blas_threads)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to every item on the pool, the caller included. Results keep the items' order."""
    if len(items) == 1:
        return [function(items[0])]
    helpers = min(threads := thread_count(), len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    tickets = count()

    def drain() -> None:
        while not failures and (index := next(tickets)) < len(items):
            try:
                results[index] = function(items[index])
            except BaseException as error:
                failures[index] = error

    futures = [_pool(threads).submit(drain) for _ in range(helpers)]
    token = _threads.set(1)
    try:
        drain()
    finally:
        _threads.reset(token)
        for future in futures:
            if not future.cancel():
                future.result()
    if failures:
        raise failures[min(failures)]
    return results


def side_by_side(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Run two jobs at once. The first is mostly serial, and the second may use all the other threads."""
    count = thread_count()

    def run(job: tuple[Callable[[], Any], int]) -> Any:
        with using_threads(job[1]):
            return job[0]()

    results = parallel_map(run, [(first, count), (second, max(1, count - 1))])
    return results[0], results[1]


def spans(length: int, work_each: float, multiple: int = 1, most: int = 16) -> list[slice]:
    """Cut `range(length)` into at most `most` tasks. The cuts never depend on the number of threads."""
    if length * work_each < 2 * TASK_WORK:
        return [slice(0, length)] if length else []
    tasks = max(1, min(most, int(length * work_each / TASK_WORK)))
    tasks = 1 << (tasks.bit_length() - 1)  # Powers of two share out evenly.
    size = max(1, -(-length // (tasks * multiple))) * multiple
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
