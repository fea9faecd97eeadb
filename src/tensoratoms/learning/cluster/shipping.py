"""A recipe from which a worker opens its own source: files by their paths, Dask arrays by their graphs."""

import io
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import dask
import numpy as np
from distributed import get_worker, worker_client

from tensoratoms.sources.arrays import ArraySource, mapped_file
from tensoratoms.sources.base import Source

# An array in the driver's memory has no recipe but its values, and every worker gets them all.
MOST_BYTES = 1 << 30


class Recipe(NamedTuple):
    pickled: bytes
    shape: tuple[int, ...]
    # Whether reading asks the cluster for blocks, which only a task's own thread may do.
    has_blocks: bool

    def opened(self) -> Source:
        try:
            source: Source = pickle.loads(self.pickled)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"A worker cannot open the data. Every worker must see it at the same path. {error}"
            ) from error
        if source.shape != self.shape:
            raise ValueError(
                f"A worker found data of shape {source.shape}, not {self.shape}. Every worker must see the "
                "same files, and they must not change."
            )
        return source


def recipe_of(source: Source) -> Recipe:
    pickler = _Pickler(buffer := io.BytesIO())
    try:
        pickler.dump(source)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"This data cannot be sent to workers ({error}). Open its file with tensoratoms.open."
        ) from error
    return Recipe(buffer.getvalue(), source.shape, pickler.has_blocks)


class _Pickler(cloudpickle.Pickler):
    has_blocks, array_bytes = False, 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):  # Workers have working directories of their own.
            return Path, (str(value.absolute()),)
        if type(value) is ArraySource:
            array, chunks = value.array, value.chunks
            if dask.is_dask_collection(array):
                array = _Blocks(getattr(array, "data", array), value.piece_length)
                chunks, self.has_blocks = tuple(np.diff(array.bounds)), True
            return ArraySource, (array, value.axes, chunks), {"preprocessing": value.preprocessing}
        if isinstance(value, np.ndarray):
            whole = mapped_file(value)
            if whole is not None and whole.filename and not np.ma.isMaskedArray(value):
                offset = whole.offset + value.ctypes.data - whole.ctypes.data
                return _mapped, (Path(whole.filename), value.shape, value.dtype, offset, value.strides)
            self.array_bytes += value.nbytes
            if self.array_bytes > MOST_BYTES:
                raise ValueError(
                    f"Over {MOST_BYTES >> 20:,} MB of the data is in this process's memory, and each worker "
                    "would get a copy. Save it where the workers can read it, or pass a Dask array."
                )
        return super().reducer_override(value)


def _mapped(path: Path, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]) -> Any:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)


class _Blocks:
    """A Dask array that a task can slice. The cluster computes whole blocks, and the last are kept."""

    def __init__(self, array: Any, least: int) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        # Small blocks are asked for in runs, since each request costs a round trip.
        self.bounds = [0]
        for end in np.cumsum(array.chunks[0]).tolist():
            if 4 * (end - self.bounds[-1]) >= least or end == len(array) > self.bounds[-1]:
                self.bounds.append(end)
        self._first, self._kept = 0, np.empty(0)

    def __getitem__(self, part: slice) -> np.ndarray:
        start, stop, _ = part.indices(self.shape[0])
        parts = []
        while start < stop:
            if not 0 <= start - self._first < len(self._kept):
                self._fetch(int(np.searchsorted(self.bounds, start, side="right")))
            parts.append(self._kept[start - self._first : stop - self._first])
            start += len(parts[-1])
        join = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
        return parts[0] if len(parts) == 1 else join(parts)

    def _fetch(self, end: int) -> None:
        self._first, self._kept = self.bounds[end - 1], np.empty(0)
        # The task gives up its thread meanwhile, so that a worker with one thread can compute the block.
        with worker_client() as client:
            here = {"workers": [get_worker().address], "allow_other_workers": True}
            self._kept = client.compute(self.array[self._first : self.bounds[end]], **here).result()
