"""Keeping what a fit looks at before a pass, so that the pass need not decode it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np

from tensoratoms.sources.base import Source

_MOST_BYTES = 72 << 20


def worth_remembering(source: Source) -> bool:
    """Whether it is read by chunks, and short enough for what is kept to be a few percent of a pass."""
    size = prod(source.shape) * source.dtype.itemsize
    return size <= 24 * _MOST_BYTES and source.chunk_starts() is not None


class Remembering(Source):
    """A chunked source. Each read that was made while `looking_ahead` can be repeated once for free."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.shape, source.dtype, source.axes)
        self.source, self._room = source, 0
        self._kept: dict[tuple[int, int], np.ndarray] = {}

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        self._room = _MOST_BYTES
        self.forget()
        try:
            yield
        finally:
            self._room = 0

    def forget(self) -> None:
        self._kept.clear()

    def read(self, start: int, stop: int) -> np.ndarray:
        if (samples := self._kept.pop((start, stop), None)) is None:
            samples = self.source.read(start, stop)
        if samples.nbytes <= self._room:
            self._kept[start, stop], self._room = samples, self._room - samples.nbytes
        return samples

    def chunk_starts(self) -> np.ndarray | None:
        return self.source.chunk_starts()

    @property
    def piece_length(self) -> int:
        return self.source.piece_length
