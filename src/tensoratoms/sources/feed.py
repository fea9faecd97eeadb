"""One pass over a source, in order or shuffled, from any position, reading ahead of the computation."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial
from itertools import islice
from math import prod

import numpy as np

from tensoratoms.kernels.interleaved import gathered, is_interleaved
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.sources.arrays import ArraySource
from tensoratoms.sources.base import Source
from tensoratoms.sources.gate import Window
from tensoratoms.sources.sparse import SparseSource

# Chunks are mixed in a buffer of this size, and a source that is decoded is kept whole up to the second.
# From 32 MiB on, the C library would ask the system for fresh pages for every buffer.
_MIXING_BYTES = 24 << 20
_KEPT_BYTES, _FEW_SAMPLES = 256 << 20, 4096
_LONGEST_TABLE = 1 << 16


def in_memory(source: Source) -> bool:
    return isinstance(source, SparseSource) or (isinstance(source, ArraySource) and source.in_memory)


def _sample_bytes(source: Source) -> int:
    return prod(source.sample_shape) * source.dtype.itemsize


def kept_if_small(source: Source, rereading: bool = True) -> Source:
    """Read a small source once. Few samples get many passes, so more is kept of those that need decoding."""
    chunked, limit = source.chunk_starts() is not None, _KEPT_BYTES // 8
    if isinstance(source, ArraySource):
        if source.in_memory and source.array.nbytes <= limit and is_interleaved(source.array):
            return ArraySource(gathered(source.array), source.axes)
        limit //= 8 if isinstance(source.array, np.ndarray) else 1  # A memory map is quick to read again.
    elif rereading and chunked and len(source) <= _FEW_SAMPLES:
        limit = _KEPT_BYTES
    drawn = not chunked and len(source) > _LONGEST_TABLE  # Such as patches, which are cut on demand.
    if in_memory(source) or drawn or len(source) * _sample_bytes(source) > limit:
        return source
    array, start = np.empty(source.shape, source.dtype), 0
    for batch in source.batches():
        array[start : start + len(batch)], start = batch, start + len(batch)
    return ArraySource(array, source.axes)


def mixes_well(source: Source) -> bool:
    """Whether shuffling brings together samples from several parts of the source."""
    starts = source.chunk_starts()
    return starts is None or len(source) * _sample_bytes(source) * 3 <= _MIXING_BYTES * max(3, len(starts))


def permuted(positions: np.ndarray, length: int, keys: np.ndarray) -> np.ndarray:
    """Entries of a random permutation of `range(length)` that is never stored: a Feistel cipher."""
    bits = (length - 1).bit_length() // 2
    sizes, values = np.array([bits, ((length - 1) >> bits) + 1], np.uint64), positions.astype(np.uint64)
    _encipher(values, sizes, keys)
    while len(
        outside := np.flatnonzero(values >= length)
    ):  # These few are enciphered until they fall inside.
        again = values[outside]
        _encipher(again, sizes, keys)
        values[outside] = again
    return values.view(np.intp)


@inner
def _hash(value: np.uint64, key: np.uint64) -> np.uint64:
    mixed = (value + key) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)


@kernel
def _encipher(values: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> None:
    """A value is a row, of `sizes[1]`, and a column of `sizes[0]` bits. Each shifts the other in turn."""
    bits, height = sizes[0], sizes[1]
    mask = (np.uint64(1) << bits) - np.uint64(1)
    for turn in range(0, len(keys), 2):
        first, second = keys[turn], keys[turn + 1]
        for index in range(len(values)):
            row, column = values[index] >> bits, values[index] & mask
            row += (_hash(column, first) * height) >> np.uint64(32)
            row = row - height if row >= height else row
            values[index] = row << bits | (column ^ (_hash(row, second) & mask))


def windows_between(source: Source, begin: int, end: int, length: int, first: int = 0) -> Iterator[Window]:
    """Samples `begin` to `end - 1` in order, `length` at a time. `first` is added to their numbers."""
    for low in range(begin, end, length):
        high = min(low + length, end)
        yield Window(source.read(low, high), np.arange(high - low), np.arange(first + low, first + high))


class Feed:
    """Hands out the samples of one pass. With a `seed`, their order is a shuffle that follows the chunks."""

    def __init__(
        self,
        source: Source,
        piece: int,
        seed: tuple[int, ...] | None = None,
        start: int = 0,
        ahead: bool = True,
    ) -> None:
        self.source, self.piece, self.position = source, piece, start
        plan = self._in_order() if seed is None else self._shuffled(seed)
        reads = _from_position(plan, start)
        self._windows = (
            _read_ahead(reads, copy_context())
            if ahead and not in_memory(source)
            else (read() for read in reads)
        )
        self._window: Window | None = None

    def take(self, count: int) -> Iterator[Window]:
        """The next `count` samples, or all that are left, at most `piece` at a time."""
        end = min(self.position + count, len(self.source))
        while self.position < end:
            if self._window is None:
                self._window = next(self._windows)
            size = min(end - self.position, self.piece, len(self._window.rows))
            part, rest = self._window.part(slice(size)), self._window.part(slice(size, None))
            self._window, self.position = rest if len(rest.rows) else None, self.position + size
            yield part

    def close(self) -> None:
        self._windows.close()

    def _in_order(self) -> Iterator[tuple[int, Callable[[], Window]]]:
        def read(start: int, stop: int) -> Window:
            return Window(self.source.read(start, stop), np.arange(stop - start), np.arange(start, stop))

        for start in range(0, len(self.source), self.piece):
            stop = min(start + self.piece, len(self.source))
            yield stop - start, partial(read, start, stop)

    def _shuffled(self, seed: tuple[int, ...]) -> Iterator[tuple[int, Callable[[], Window]]]:
        source, generator, length = self.source, np.random.default_rng(seed), len(self.source)
        if (starts := source.chunk_starts()) is not None:
            yield from self._mixed_chunks(starts, seed)
            return
        table = generator.permutation(length) if length <= _LONGEST_TABLE else None
        keys = generator.integers(2**63, size=4, dtype=np.uint64) if table is None else np.empty(0)

        def read(start: int, stop: int) -> Window:
            numbers = permuted(np.arange(start, stop), length, keys) if table is None else table[start:stop]
            if isinstance(source, ArraySource) and source.in_memory:
                return Window(np.asarray(source.array), numbers, numbers)
            return Window(source.take(numbers), np.arange(len(numbers)), numbers)

        for start in range(0, length, self.piece):
            stop = min(start + self.piece, length)
            yield stop - start, partial(read, start, stop)

    def _mixed_chunks(
        self, starts: np.ndarray, seed: tuple[int, ...]
    ) -> Iterator[tuple[int, Callable[[], Window]]]:
        """Chunks come in random order and are decoded once; their samples are shuffled in a buffer."""
        source = self.source
        capacity = max(self.piece, min(_MIXING_BYTES // _sample_bytes(source), 4 * _LONGEST_TABLE))

        def read(runs: list[tuple[int, int]]) -> Window:
            numbers = np.concatenate([np.arange(*run) for run in runs])
            raw, filled = np.empty((len(numbers), *source.sample_shape), source.dtype), 0
            for first, last in runs:
                for start in range(first, last, source.piece_length):
                    batch = source.read(start, min(start + source.piece_length, last))
                    raw[filled : filled + len(batch)], filled = batch, filled + len(batch)
            rows = np.random.default_rng((*seed, runs[0][0])).permutation(len(numbers))
            return Window(raw, rows, numbers[rows])

        ends = np.append(starts[1:], len(source))
        runs: list[tuple[int, int]] = []
        room = capacity
        for chunk in np.random.default_rng(seed).permutation(len(starts)):
            start, end = int(starts[chunk]), int(ends[chunk])
            while start < end:
                size = min(room, end - start)
                runs.append((start, start + size))
                start, room = start + size, room - size
                if room == 0:
                    yield capacity, partial(read, runs)
                    runs, room = [], capacity
        if runs:
            yield capacity - room, partial(read, runs)


def _from_position(
    plan: Iterator[tuple[int, Callable[[], Window]]], skip: int
) -> Iterator[Callable[[], Window]]:
    for size, read in plan:
        if skip < size:
            yield partial(_tail, read, skip) if skip else read
        skip = max(0, skip - size)


def _tail(read: Callable[[], Window], skip: int) -> Window:
    return read().part(slice(skip, None))


def _read_ahead(reads: Iterator[Callable[[], Window]], caller: Context) -> Generator[Window, None, None]:
    """Reads run in the context of the `caller`, which says how many threads may decode."""
    with ThreadPoolExecutor(1, "tensoratoms-reader") as reader:
        coming = [reader.submit(caller.run, read) for read in islice(reads, 1)]
        while coming:
            ready = [coming.pop().result()]
            coming += [reader.submit(caller.run, read) for read in islice(reads, 1)]
            yield ready.pop()  # No name here keeps a window alive while the next ones are read.
