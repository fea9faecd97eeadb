"""Arrays of every kind as sources: NumPy, memory maps, pandas, xarray, Dask, HDF5 and Zarr."""

import mmap
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis, Source, float_type
from tensoratoms.sources.labels import column_axis, coordinate_axis
from tensoratoms.sources.sparse import SparseSource

# Samples on a disk are read in runs of at least this size.
_RUN_BYTES = 256 << 10


class ArraySource(Source):
    """Anything with `shape`, `dtype` and slicing. Masked entries read as NaN."""

    def __init__(self, array: Any, axes: tuple[Axis, ...] | None = None, chunks: Any = None) -> None:
        masked = type(array) is not np.ndarray and _has_mask(array)
        self._mapping = getattr(mapped_file(array), "base", None)
        super().__init__(array.shape, float_type(array.dtype) if masked else array.dtype, axes)
        self.array, self.chunks = array, chunks
        # Samples that kernels can pick in place, with no copy.
        self.in_memory = isinstance(array, np.ndarray) and not masked and self._mapping is None

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._plain(self.array[start:stop])

    def take(self, indices: np.ndarray) -> np.ndarray:
        if isinstance(self.array, np.ndarray) and self._mapping is None:
            return self._plain(self.array[indices])
        return super().take(indices)

    def chunk_starts(self) -> np.ndarray | None:
        if isinstance(self.array, np.ndarray) and self._mapping is None:
            return None
        if isinstance(self.chunks, tuple):
            return np.cumsum([0, *self.chunks[:-1]])
        run = self.chunks or _RUN_BYTES // (prod(self.sample_shape) * self.dtype.itemsize)
        return np.arange(0, len(self), max(1, run))

    def _plain(self, part: Any) -> np.ndarray:
        if isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part):
            return np.where(part.mask, float_type(part.dtype).type(np.nan), part.data)
        if self._mapping is None:
            return np.asarray(part)
        # Mapped pages count as this process's memory until they are handed back.
        part = np.array(part, order="C", subok=False)
        if hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)
        return part


def _has_mask(array: Any) -> bool:
    if not isinstance(array, np.ndarray) and array.shape and array.dtype.kind != "f":
        return isinstance(array[:0], np.ma.MaskedArray)  # A NetCDF variable shows it only in slices.
    return isinstance(array, np.ma.MaskedArray) and bool(np.ma.is_masked(array))


def mapped_file(array: Any) -> np.memmap | None:
    """The file mapping under an array, unless it is copy-on-write and so holds changes of its own."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return None if array.mode == "c" else array
        array = array.base
    return None


def as_source(X: Any) -> Source:
    """Wrap an array of samples without reading it. A list is an array of samples."""
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return ArraySource(X)
    if isinstance(X, Source):
        return X
    if isinstance(X, Iterator):
        raise ValueError(
            "This needs data that can be read again: pass an array or a source, not an iterator."
        )
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise ValueError(f"Expected samples, not the path {str(X)!r}. Open it with tensoratoms.open.")
    if hasattr(X, "tocoo"):
        return SparseSource.of(X)
    axes, chunks = None, None
    if hasattr(X, "dims") and hasattr(X, "variable"):
        axes = tuple(coordinate_axis(X, name) for name in X.dims)
        chunks = X.encoding.get("preferred_chunks", {}).get(X.dims[0]) if X.dims else None
        X = X.variable
    elif hasattr(X, "columns") and hasattr(X, "iloc"):
        axes = Axis("sample"), column_axis(X.columns)
        X = X.to_numpy() if X.to_numpy().dtype != object else X.to_numpy(np.float64, na_value=np.nan)
    lazy = (
        isinstance(getattr(X, "dtype", None), np.dtype) and hasattr(X, "shape") and hasattr(X, "__getitem__")
    )
    if not lazy or isinstance(X, np.matrix):
        X = _as_array(X)
    if X.dtype == object:
        X = np.asanyarray(X).astype(np.float64)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass its magnitude, or stack its two parts.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Expected real numbers, not values of type {X.dtype}.")
    if isinstance(own := getattr(X, "chunks", None), tuple) and own:
        chunks = own[0]
    return ArraySource(X, axes, chunks)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple) and X and all(isinstance(sample, np.ndarray) for sample in X):
        if len(shapes := {sample.shape for sample in X}) > 1:
            raise ValueError(
                f"A list is an array of samples, but these have the shapes {sorted(shapes)[:3]}. "
                "If they are batches, pass iter(batches)."
            )
        if any(map(np.ma.is_masked, X)):
            return np.ma.stack(X)
    return np.asarray(X)
