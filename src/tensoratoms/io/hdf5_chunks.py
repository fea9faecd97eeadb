"""Gzip-compressed HDF5 chunks, inflated on the pool. HDF5 itself uses one thread, and a slower inflater."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.threads import parallel_map
from tensoratoms.sources.decoding import WORTH_A_TASK_BYTES

# HDF5's numbers for its filters.
_DEFLATE, _SHUFFLE = 1, 2
# Each thread holds a chunk, so larger ones are left to HDF5, which holds one in all.
_MOST_CHUNK_BYTES = 32 << 20

# Along one axis: where a chunk starts, and its wanted part within the dataset, the chunk and the result.
Overlap = tuple[int, slice, slice, slice]


def can_inflate(dataset: Any) -> bool:
    """Whether `GzipChunks` knows this dataset's filters, and its chunks are of a size that gains."""
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]
    return (
        filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
        and WORTH_A_TASK_BYTES <= prod(dataset.chunks) * dataset.dtype.itemsize <= _MOST_CHUNK_BYTES
        and find_spec("imagecodecs") is not None
    )


class GzipChunks:
    """Reads a dataset that `can_inflate` accepts, and whose stored type is NumPy's own."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        # h5py asks the file for each of these anew, under its lock.
        self.shape, self.dtype, self.chunk = dataset.shape, dataset.dtype, dataset.chunks
        self.shuffled = dataset.shuffle and self.dtype.itemsize > 1

    def read(self, axis: int, start: int, stop: int) -> np.ndarray:
        wanted = [(start, stop) if index == axis else (0, size) for index, size in enumerate(self.shape)]
        result = np.empty([high - low for low, high in wanted], self.dtype)
        overlaps = [_overlaps(low, high, size) for (low, high), size in zip(wanted, self.chunk, strict=True)]

        def fill(overlap: tuple[Overlap, ...]) -> None:
            corner, in_dataset, in_chunk, in_result = zip(*overlap, strict=True)
            target = result[in_result]
            in_place = target.shape == self.chunk and target.flags.c_contiguous
            chunk = target if in_place else np.empty(self.chunk, self.dtype)
            if not self._inflate(corner, chunk.reshape(-1).view(np.uint8)):
                target[...] = self.dataset[in_dataset]
            elif not in_place:
                target[...] = chunk[in_chunk]

        parallel_map(fill, list(product(*overlaps)))
        return result

    def _inflate(self, corner: tuple[int, ...], target: np.ndarray) -> bool:
        """False for a chunk that was never written, skipped a filter or is garbled: HDF5 judges those."""
        from imagecodecs import deflate_decode

        inflated = np.empty_like(target) if self.shuffled else target
        try:
            skipped_filters, packed = self.dataset.id.read_direct_chunk(corner)
            if skipped_filters:
                return False
            length = len(deflate_decode(packed, out=inflated.data))
        except (OSError, RuntimeError):
            return False
        if length < len(target):  # HDF5 would fill the rest with whatever its memory holds.
            raise EOFError(f"the chunk at {corner} holds {length:,} of {len(target):,} bytes")
        if self.shuffled:
            _interleave(tuple(inflated.reshape(self.dtype.itemsize, -1)), target)
        return True


def _overlaps(low: int, high: int, size: int) -> Iterator[Overlap]:
    for corner in range(low - low % size, high, size):
        first, last = max(low, corner), min(high, corner + size)
        yield corner, slice(first, last), slice(first - corner, last - corner), slice(first - low, last - low)


@kernel
def _interleave(planes: tuple[np.ndarray, ...], target: np.ndarray) -> None:
    """Undo the shuffle filter. A tuple's length is known when compiling, so the inner loop unrolls."""
    for value in range(len(planes[0])):
        for byte in range(len(planes)):
            target[value * len(planes) + byte] = planes[byte][value]
