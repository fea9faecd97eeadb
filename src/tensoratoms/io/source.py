"""One array of one file as a source of samples."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.readers import open_stored
from tensoratoms.io.stored import StoredArray, check_size, decoding
from tensoratoms.kernels.interleaved import gathered, is_interleaved
from tensoratoms.sources.base import Axis, Source

# The most that is decoded ahead of a request because it shares the request's chunks.
SLAB_BYTES = 128 << 20
# Decoding a chunk more often than this in one pass earns a warning.
_SLOW_REPEATS = 16
# Small samples and chunks are offered in runs of this size, which pays for the call.
RUN_BYTES = 512 << 10
# Larger samples come in runs of up to four times that, so that threads can decode them side by side.
_RUN_SAMPLES = 16


def axis_index(axes: tuple[Axis, ...], axis: int | str) -> int:
    """The position of an axis that is given by number or by name."""
    names = [each.name for each in axes]
    if axis in names:
        return names.index(str(axis))
    if isinstance(axis, int | np.integer) and -len(axes) <= axis < len(axes):
        return int(axis) % len(axes)
    choices = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
    raise ValueError(f"There is no sample axis {axis!r}. Choose from: {choices}.")


class FileSource(Source):
    """The slices of a stored array along one axis, or all of it as one sample if that axis is "file"."""

    def __init__(self, path: Path, key: str | None = None, sample_axis: int | str | None = None) -> None:
        self._arguments = path.absolute(), key, sample_axis
        self.path, self._process = path, os.getpid()
        self.stored = array = open_stored(path, key)
        self.decoded_whole = array.decoded_whole
        if sample_axis is None:
            self.axis = array.sample_axis
        else:
            self.axis = None if sample_axis == "file" else axis_index(array.axes, sample_axis)
        others = [axis for axis in range(len(array.shape)) if axis != self.axis]
        sample_shape = tuple(array.shape[axis] for axis in others)
        check_size(path, sample_shape, array.dtype)
        if self.axis is None:
            length, first = 1, Axis("file", "category", np.array([path.name]))
        else:
            length, first = array.shape[self.axis], array.axes[self.axis]
        axes = [first, *(array.axes[axis] for axis in others)]
        if all(axis.name.startswith("axis ") for axis in array.axes) and self.axis is not None:
            axes = []  # Unnamed axes are numbered as in an array of samples.
        super().__init__((length, *sample_shape), array.dtype.newbyteorder("="), tuple(axes))
        self._chunk = 1 if self.axis is None or not array.chunks else min(length, array.chunks[self.axis])
        most = max(1, SLAB_BYTES // (prod(sample_shape) * self.dtype.itemsize))
        self._slab_length = min(self._chunk, most)
        self._slab: tuple[int, np.ndarray] | None = None
        if self._chunk > _SLOW_REPEATS * self._slab_length:
            warnings.warn(
                f"{path} stores {self._chunk:,} samples interleaved, and {most:,} are held at a time, so "
                "reading is slow. Save it with the sample axis first and in smaller chunks.",
                stacklevel=2,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files cannot be pickled, so another process opens its own."""
        return type(self), self._arguments, {"preprocessing": self.preprocessing}

    def pause(self) -> bool:
        """Give up buffers and the open file, and say whether this source is then worth keeping."""
        self._slab = None
        if self.stored.pause is not None:
            self.stored.pause()
        return self.stored.pause is not None

    @property
    def luma(self) -> Source | None:
        """The samples in grey, if the file gives that without decoding their colours."""
        return _Luma(self) if self.axis == 0 and self.stored.read_luma else None

    @property
    def piece_length(self) -> int:
        """Whole chunks, where they fit: they are handed on as decoded, with no copy."""
        length = super().piece_length
        return length - length % self._chunk or length

    def chunk_starts(self) -> np.ndarray:
        if self.axis == 0 and self.stored.restarts is not None:
            return self.stored.restarts
        sample_bytes = prod(self.sample_shape) * self.dtype.itemsize
        run_bytes = min(max(RUN_BYTES, _RUN_SAMPLES * sample_bytes), 4 * RUN_BYTES)
        run = self._chunk * max(1, run_bytes // (self._chunk * sample_bytes))
        starts = (
            np.arange(0, len(self), run)[:, None] + np.arange(0, self._chunk, self._slab_length)
        ).ravel()
        return starts[starts < len(self)]

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = min(stop, len(self))
        if start >= stop:
            return np.empty((0, *self.sample_shape), self.dtype)
        if self._slab_length == 1:
            values = self._decode(start, stop)
            return gathered(values) if is_interleaved(values) else values
        parts = []
        while start < stop:
            first, slab = self._slab_with(start, stop)
            part = slab[start - first : stop - first]
            # A view of a small part would keep the whole slab alive after the next one is read.
            parts.append(part if len(part) == len(slab) and not is_interleaved(part) else gathered(part))
            start += len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _slab_with(self, start: int, stop: int) -> tuple[int, np.ndarray]:
        """Whole chunks from the one that holds `start`. They are kept, since the next read often goes on."""
        if self._slab is None or not 0 <= start - self._slab[0] < len(self._slab[1]):
            self._slab = None
            first = start - start % self._chunk % self._slab_length
            last = stop + -stop % self._chunk
            if self._slab_length < self._chunk:
                last = min(first + self._slab_length, start - start % self._chunk + self._chunk)
            self._slab = first, self._decode(first, min(last, len(self)))
            self._slab[1].flags.writeable = False
        return self._slab

    def _decode(self, start: int, stop: int) -> np.ndarray:
        with self.reading() as stored:
            if self.axis is None:
                values = stored.read(0, 0, stored.shape[0])[None]
            else:
                values = np.moveaxis(stored.read(self.axis, start, stop), self.axis, 0)
        return values.astype(self.dtype, copy=False)

    @contextmanager
    def reading(self) -> Iterator[StoredArray]:
        """The array, as opened by this process. What goes wrong meanwhile becomes one clear message."""
        if self._process != os.getpid():  # A forked child would share its parent's position in the file.
            self._inherited, self._process = self.stored, os.getpid()
            self.stored = open_stored(*self._arguments[:2])
        with decoding(self.path):
            yield self.stored


class _Luma(Source):
    """The frames of a colour video as grey bytes."""

    def __init__(self, video: FileSource) -> None:
        super().__init__(video.shape[:-1], np.uint8, video.axes[:-1])
        self.video = video

    def chunk_starts(self) -> np.ndarray:
        return self.video.chunk_starts()

    def read(self, start: int, stop: int) -> np.ndarray:
        if start >= (stop := min(stop, len(self))):
            return np.empty((0, *self.sample_shape), self.dtype)
        with self.video.reading() as stored:
            assert stored.read_luma is not None
            return stored.read_luma(start, stop)
