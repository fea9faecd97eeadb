"""A worker's side: one stretch of the samples, and the tasks on it.

A task's result follows from its arguments alone, so Dask can repeat it on any worker. What a lane holds
between tasks, open files and the samples that it has read ahead, only saves time.
"""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from tensoratoms.kernels.threads import using_threads
from tensoratoms.learning.cluster.shipping import Recipe
from tensoratoms.learning.samples import Seed
from tensoratoms.sources.arrays import ArraySource
from tensoratoms.sources.base import Source
from tensoratoms.sources.feed import Feed, in_memory, kept_if_small, windows_between
from tensoratoms.sources.gate import Window


class Share(NamedTuple):
    """Positions `start` to `stop - 1`: of a pass over the lane's own stretch, or else of the whole source."""

    start: int
    stop: int
    seed: Seed = None
    own: bool = True


class Stretch(Source):
    """Consecutive samples of a source."""

    def __init__(self, whole: Source, span: range) -> None:
        super().__init__((len(span), *whole.sample_shape), whole.dtype)
        self.whole, self.first = whole, span.start

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.whole.read(self.first + start, self.first + min(stop, len(self)))

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.whole.take(indices + self.first)

    def chunk_starts(self) -> np.ndarray | None:
        if (starts := self.whole.chunk_starts()) is None:
            return None
        return np.unique(np.clip(starts[starts < self.first + len(self)] - self.first, 0, None))


class Lane:
    """Reads the samples in `span`, `piece` at a time, on `n_jobs` threads or all of its worker's."""

    def __init__(self, recipe: Recipe, span: range, piece: int, n_jobs: int | None) -> None:
        self.recipe, self.span, self.piece, self.n_jobs = recipe, span, piece, n_jobs
        self._feed: tuple[Seed, Feed] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lane, (self.recipe, self.span, self.piece, self.n_jobs)

    def __del__(self) -> None:
        self._stop_reading()

    def work(self, task: Callable[["Lane"], Any]) -> Any:
        with self._lock, using_threads(self.n_jobs or get_worker().state.nthreads):
            return task(self)

    @cached_property
    def source(self) -> Source:
        return self.recipe.opened()

    @cached_property
    def stretch(self) -> Source:
        if in_memory(self.source):
            return ArraySource(self.source.read(self.span.start, self.span.stop))
        return kept_if_small(Stretch(self.source, self.span))

    def whole(self) -> Source:
        """The source as a fit on one machine sees it."""
        self._stop_reading()
        return self._whole

    @cached_property
    def _whole(self) -> Source:
        return kept_if_small(self.source)

    def windows(self, share: Share) -> Iterator[Window]:
        if not share.own:
            self._stop_reading()
            yield from windows_between(self.source, share.start, share.stop, self.piece)
            return
        if self._feed is None or (self._feed[0], self._feed[1].position) != (share.seed, share.start):
            self._stop_reading()
            ahead = not self.recipe.has_blocks
            self._feed = share.seed, Feed(self.stretch, self.piece, share.seed, share.start, ahead)
        for window in self._feed[1].take(share.stop - share.start):
            yield window._replace(numbers=window.numbers + self.span.start)

    def _stop_reading(self) -> None:
        if self._feed is not None:
            self._feed[1].close()
            self._feed = None
