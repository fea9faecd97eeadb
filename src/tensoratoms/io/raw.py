"""Uncompressed arrays, read with plain reads: pages of a memory map would count as resident memory."""

import weakref
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.stored import StoredArray, check_length, damaged

# A run of this size is worth a system call of its own; shorter gaps are read through.
_RUN_BYTES = 16 << 10
_SCAN_BYTES = 4 << 20


def raw_array(path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> StoredArray:
    """The C-ordered array that starts `offset` bytes into a file."""
    dtype = np.dtype(dtype)
    check_length(path, offset + prod(shape) * dtype.itemsize)
    # Along an inner axis the values of one position are scattered, so neighbours are fetched together.
    steps = [max(1, prod(shape[axis + 1 :]) * dtype.itemsize) for axis in range(len(shape))]
    chunks = [1 if prod(shape[:axis]) == 1 else -(-_RUN_BYTES // step) for axis, step in enumerate(steps)]
    return StoredArray(shape, dtype, _Reader(path, offset, shape, dtype).read, chunks=tuple(chunks))


class _Reader:
    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.offset, self.shape, self.dtype = path, offset, shape, dtype
        self.file = path.open("rb", buffering=0)
        weakref.finalize(self, self.file.close)

    def read(self, axis: int, start: int, stop: int) -> np.ndarray:
        shape, rows = self.shape, prod(self.shape[:axis])
        step = prod(shape[axis + 1 :]) * self.dtype.itemsize
        row_bytes = shape[axis] * step
        result = np.empty((rows, (stop - start) * step), np.uint8)
        if rows > 1 and row_bytes - result.shape[1] < _RUN_BYTES:
            scanned = np.empty((min(rows, max(1, _SCAN_BYTES // row_bytes)), row_bytes), np.uint8)
            for first in range(0, rows, len(scanned)):
                block = scanned[: rows - first]
                self._fill(block.reshape(-1), first * row_bytes)
                result[first : first + len(block)] = block[:, start * step : stop * step]
        else:
            for row in range(rows):
                self._fill(result[row], row * row_bytes + start * step)
        return result.view(self.dtype).reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

    def _fill(self, target: np.ndarray, position: int) -> None:
        self.file.seek(self.offset + position)
        while len(target):
            if not (count := self.file.readinto(target.data)):
                raise damaged(self.path, "it has shrunk since it was opened")
            target = target[count:]
