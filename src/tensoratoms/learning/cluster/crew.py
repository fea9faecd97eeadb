"""The driver's side: one lane for each worker, and tasks that follow the lanes when workers come and go."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import islice, pairwise
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from tensoratoms.learning.cluster.lane import Lane, Share
from tensoratoms.learning.cluster.shipping import Recipe, recipe_of
from tensoratoms.sources.base import Source
from tensoratoms.sources.sparse import SparseSource

Task = Callable[[Lane], Any]

_WAIT_SECONDS = 60
# A task that returns results for each sample works on so many pieces, and more to reach the end of a chunk.
_TASK_PIECES = 8


class Crew:
    """The workers of a client, each with a lane on an equal stretch of the source."""

    def __init__(self, client: Any, source: Source, piece: int, n_jobs: int | None) -> None:
        if not isinstance(client, Client):
            raise ValueError(f"client must be a dask.distributed.Client; got {client!r}.")
        if isinstance(source, SparseSource):
            raise ValueError(
                "Sparse data is held by this process, not read by workers. Leave out the cluster."
            )
        self.client, self.source, self.piece = client, source, piece
        recipe = partial(Recipe, *recipe_of(source))
        self.homes = self._workers()[: len(source)]
        count = len(self.homes)
        ends = np.cumsum([0, *(len(range(lane, len(source), count)) for lane in range(count))])
        self.spans = [range(*pair) for pair in pairwise(ends.tolist())]
        # The scheduler keeps these tasks, and so can make the lanes of a lost worker again.
        with _large_tasks():
            self._recipe = client.submit(recipe, pure=False)
        self._n_jobs = n_jobs
        self._lanes = [self._open(lane) for lane in range(count)]

    def results(self, tasks: Iterable[tuple[int, Task]]) -> Iterator[Any]:
        """The result of each `(lane, task)`, in order. Lanes must take turns: each has one task at a time."""
        tasks = iter(tasks)
        running = deque(self._submit(list(islice(tasks, len(self.spans)))))
        try:
            while running:
                result = self._result(running.popleft())
                running.extend(self._submit(list(islice(tasks, 1))))
                yield result
        finally:
            for future in running:
                future.release()

    def stream(self, function: Callable[..., Iterable[Any]]) -> Iterator[Any]:
        """What `function(source, windows=...)` yields for all samples, in their order."""
        tasks = (
            (number % len(self.spans), partial(_listed, function, share))
            for number, share in enumerate(self._runs())
        )
        for results in self.results(tasks):
            yield from results

    def _runs(self) -> Iterator[Share]:
        length, starts = len(self.source), self.source.chunk_starts()
        size, start = min(_TASK_PIECES * self.piece, len(self.spans[0])), 0
        while start < length:
            stop = min(start + size, length)
            if starts is not None and (later := np.searchsorted(starts, stop)) < len(starts):
                stop = int(starts[later]) if starts[later] < stop + size else stop
            yield Share(start, stop, own=False)
            start = stop

    def _workers(self) -> list[str]:
        if not (workers := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=_WAIT_SECONDS)
            except TimeoutError:
                raise TimeoutError(
                    f"The scheduler has had no worker for {_WAIT_SECONDS} seconds. Start one with: "
                    f"dask worker {self.client.scheduler.address}"
                ) from None
            return self._workers()
        return sorted(workers)

    def _rehouse(self) -> None:
        """Move the lanes of lost workers, and share them out again when workers return."""
        load = {worker: self.homes.count(worker) for worker in self._workers()}
        for lane, home in enumerate(self.homes):
            idlest = min(load, key=load.__getitem__)
            if home not in load or load[home] > load[idlest] + 1:
                self.homes[lane] = idlest
                self._lanes[lane] = self._open(lane)
                load = {worker: self.homes.count(worker) for worker in load}

    def _open(self, lane: int) -> Future:
        make = partial(Lane, span=self.spans[lane], piece=self.piece, n_jobs=self._n_jobs)
        place = {"workers": [self.homes[lane]], "allow_other_workers": True}
        return self.client.submit(make, self._recipe, pure=False, **place)

    def _submit(self, tasks: list[tuple[int, Task]]) -> list[Future]:
        """Tasks run where their lanes are. They go in one message, since Dask holds a second for 10 ms."""
        if not tasks:
            return []
        self._rehouse()
        lanes = [self._lanes[lane] for lane, _ in tasks]
        # Dask ignores where the inputs of a large group of tasks lie, so each step is a group of its own.
        group = f"tensoratoms-{uuid4().hex}"
        keys = [(group, lane) for lane, _ in tasks]
        with _large_tasks():
            return self.client.map(Lane.work, lanes, [task for _, task in tasks], key=keys)

    def _result(self, future: Future) -> Any:
        try:
            return future.result()
        except KilledWorker as error:
            raise OSError(
                "Workers died again and again on the same samples. See their logs; they may need more memory."
            ) from error
        except CancelledError as error:
            raise ConnectionError("The scheduler went away, or cancelled the work.") from error


def _large_tasks() -> Any:
    """Dask warns of large arguments, but factors can be large, and they have to be sent."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def _listed(function: Callable[..., Iterable[Any]], share: Share, lane: Lane) -> list[Any]:
    return list(function(lane.source, windows=lane.windows(share)))
