"""Sparse samples: coordinates and values, grouped by sample. An entry that is not stored is zero."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis, Source, default_axes, float_type

# Each position along an axis costs a row of a factor or of the codes, even if no entry lies there.
LONGEST_AXIS = 1 << 27
MOST_DENSE_ENTRIES = 1 << 28
_PIECE_NONZEROS = 1 << 19


@dataclass(frozen=True, eq=False)
class SparseSamples:
    """Sample `s` has `values[begins[s]:ends[s]]` at the same rows of `coordinates`, none of them twice.

    Indexing picks samples and copies no entry. Values are float64; `dtype` is the type of results.
    """

    begins: np.ndarray
    ends: np.ndarray
    coordinates: np.ndarray
    values: np.ndarray
    sample_shape: tuple[int, ...]
    dtype: np.dtype
    # The largest magnitude in `values`, and whether any is NaN.
    peak: float
    has_gaps: bool
    _merged: dict[Any, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.sample_shape)

    @property
    def nnz(self) -> int:
        return int((self.ends - self.begins).sum())

    def __len__(self) -> int:
        return len(self.begins)

    def __getitem__(self, which: slice | np.ndarray) -> "SparseSamples":
        return replace(self, begins=self.begins[which], ends=self.ends[which])

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entry of these samples, its sample and its place in `values`."""
        counts = self.ends - self.begins
        samples = np.repeat(np.arange(len(self)), counts)
        return samples, np.arange(len(samples)) + (self.ends - np.cumsum(counts))[samples]

    def copy(self) -> "SparseSamples":
        """These samples alone, with entries of their own."""
        places, ends = self.entries()[1], np.cumsum(self.ends - self.begins)
        own = {"coordinates": self.coordinates[places], "values": self.values[places], "_merged": {}}
        return replace(self, begins=ends - (self.ends - self.begins), ends=ends, **own)

    def without_gaps(self) -> "SparseSamples":
        """With zero for NaN."""
        return replace(own := self.copy(), values=np.nan_to_num(own.values)) if self.has_gaps else self

    def root_mean_squares(self) -> np.ndarray:
        """Of each sample's known entries, the zeros included."""
        samples, places = self.entries()
        values = self.values[places]
        known = float(prod(self.sample_shape)) - np.bincount(samples, np.isnan(values), len(self))
        return np.sqrt(np.bincount(samples, np.nan_to_num(values) ** 2, len(self)) / np.maximum(known, 1))

    def multiplied_in(self, dtype: Any) -> "SparseSamples":
        """With this type for their products, unless those would leave its range."""
        return replace(self, dtype=np.dtype(dtype if 1e-6 < self.peak < 1e12 else np.float64))

    def in_modes(self, mode_axes: tuple[tuple[int, ...], ...]) -> "SparseSamples":
        """With each group of axes as one."""
        sizes = [[self.sample_shape[axis] for axis in axes] for axes in mode_axes]
        coordinates = self.coordinates
        if len(mode_axes) < len(self.sample_shape):
            if mode_axes not in self._merged:
                merged = np.empty((len(coordinates), len(mode_axes)), np.int32)
                for mode, axes in enumerate(mode_axes):
                    merged[:, mode] = np.ravel_multi_index([coordinates[:, at] for at in axes], sizes[mode])
                self._merged[mode_axes] = merged
            coordinates = self._merged[mode_axes]
        shape = tuple(map(prod, sizes))
        return replace(self, coordinates=coordinates, sample_shape=shape, _merged={})

    def require_no_infinity(self, rows: np.ndarray, numbers: np.ndarray) -> None:
        """Check the samples at `rows`, which are numbers `numbers` of their source."""
        if self.peak <= 1e100:
            return
        samples, places = self[rows].entries()
        if len(wrong := np.flatnonzero(np.abs(self.values[places]) > 1e100)):
            first = wrong[np.argmin(numbers[samples[wrong]])]
            number, place = int(numbers[samples[first]]), places[first]
            what = "infinity" if np.isinf(self.values[place]) else "a value beyond 1e100"
            raise ValueError(
                f"The data holds {what} at position {(number, *self.coordinates[place].tolist())}, that is "
                f"in sample {number}. Replace it with NaN if it marks a missing value."
            )

    def tocoo(self) -> Any:
        """A copy as a `scipy.sparse.coo_array`."""
        from scipy.sparse import coo_array

        samples, places = self.entries()
        values = self.values[places].astype(self.dtype, copy=False)
        return coo_array((values, (samples, *self.coordinates[places].T)), self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_dense_fits(self.shape)
        dense, (samples, places) = np.zeros(self.shape, dtype or self.dtype), self.entries()
        dense[(samples, *self.coordinates[places].T)] = self.values[places]
        return dense


def require_dense_fits(shape: tuple[int, ...]) -> None:
    if prod(shape) > MOST_DENSE_ENTRIES:
        raise ValueError(
            f"A dense array of shape {shape} would take {8 * prod(shape) / 1e9:,.0f} GB. "
            "Work with the codes, the errors and the factors, which stay small."
        )


def grouped(indices: Sequence[np.ndarray], values: np.ndarray, shape: Sequence[int]) -> SparseSamples:
    """Samples from one array of indices per axis, in any order. Values at the same position add up."""
    shape = tuple(map(int, shape))
    if max(shape) > LONGEST_AXIS:
        raise ValueError(
            f"Sparse data of shape {shape} has an axis longer than {LONGEST_AXIS:,}. "
            "If its indices are identifiers, renumber them so that none is skipped."
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(
            "Complex data not supported. Pass its magnitude, or stack its two parts."
            if values.dtype.kind == "c"
            else f"Expected real numbers, not values of type {values.dtype}."
        )
    for index, size in zip(indices, shape, strict=True):  # Kernels trust the coordinates.
        if len(index) and not 0 <= index.min() <= index.max() < size:
            raise ValueError(f"The sparse array has indices outside its shape {shape}.")
    dtype, values = float_type(values.dtype), values.astype(np.float64)
    indices = [np.ascontiguousarray(index, np.int32) for index in indices]
    if not _in_order(indices):
        order = _sorting(indices, shape)
        indices, values = [index[order] for index in indices], values[order]
        new = reduce(np.logical_or, (index[1:] != index[:-1] for index in indices))
        if not new.all():
            firsts = np.flatnonzero(np.append(True, new))
            with np.errstate(invalid="ignore", over="ignore"):
                indices, values = [index[firsts] for index in indices], np.add.reduceat(values, firsts)
    coordinates = np.empty((len(values), len(shape) - 1), np.int32)
    for axis, index in enumerate(indices[1:]):
        coordinates[:, axis] = index
    bounds = np.searchsorted(indices[0], np.arange(shape[0] + 1, dtype=np.int32))
    peak = float(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))
    has_gaps = bool(np.isnan(values).any())
    return SparseSamples(bounds[:-1], bounds[1:], coordinates, values, shape[1:], dtype, peak, has_gaps)


def _in_order(indices: list[np.ndarray]) -> bool:
    """Whether each position comes after the one before it."""
    later = indices[-1][1:] > indices[-1][:-1]
    for index in indices[-2::-1]:
        later &= index[1:] == index[:-1]
        later |= index[1:] > index[:-1]
    return bool(later.all())


def _sorting(indices: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The order of the positions. Sorting them as single numbers is many times as fast as `lexsort`."""
    count = len(indices[0])
    if prod(shape) >= 2**63:
        return np.lexsort(indices[::-1])
    keys, bits = np.ravel_multi_index(indices, shape), count.bit_length()
    if prod(shape) << bits >= 2**63:
        return np.argsort(keys)
    keys <<= bits
    keys |= np.arange(count)
    keys.sort()
    return keys & ((1 << bits) - 1)


class SparseSource(Source):
    """Sparse samples in memory. `read`, `take` and `batches` give `SparseSamples`, which have `tocoo`."""

    # Whether the shape is only as far as the entries reach, as in a file that does not state it.
    open_ended = False

    def __init__(self, samples: SparseSamples, axes: tuple[Axis, ...] | None = None) -> None:
        # Positions in sparse data are mostly identifiers, so reports list the largest and draw no image.
        first, *others = default_axes(len(samples.sample_shape))
        axes = axes or (first, *(replace(axis, kind="category") for axis in others))
        super().__init__(samples.shape, samples.dtype, axes)
        self.samples, self.nnz = samples, samples.nnz

    @classmethod
    def of(cls, array: Any) -> "SparseSource":
        """A copy of a SciPy sparse array or matrix."""
        if isinstance(array, SparseSamples):
            return cls(array)
        array = array.tocoo()
        return cls(grouped(array.coords, array.data, array.shape))

    @classmethod
    def joining(cls, sources: Sequence["SparseSource"]) -> "SparseSource":
        """The samples of several sources, one after the other."""
        parts, firsts = [source.tocoo() for source in sources], np.cumsum([0, *map(len, sources)])
        shifted = [
            (part.coords[0] + first, *part.coords[1:]) for part, first in zip(parts, firsts[:-1], strict=True)
        ]
        indices = [np.concatenate(axis) for axis in zip(*shifted, strict=True)]
        values = np.concatenate([part.data for part in parts])
        return cls(grouped(indices, values, (firsts[-1], *sources[0].sample_shape)), sources[0].axes)

    def read(self, start: int, stop: int) -> Any:
        return self.samples[start:stop]

    def take(self, indices: np.ndarray) -> Any:
        return self.samples[indices]

    @property
    def piece_length(self) -> int:
        return max(1, _PIECE_NONZEROS * len(self) // max(1, self.nnz))

    def tocoo(self) -> Any:
        """A copy as a `scipy.sparse.coo_array`."""
        return self.samples.tocoo()

    def matching(self, sample_shape: tuple[int, ...], axes: Sequence[Axis]) -> "SparseSource":
        """These samples on a model's axes: labels are matched by name, and an open-ended shape grows."""
        own: list[Any] = [axis.labels for axis in self.axes[1:]]
        known: list[Any] = [axis.labels for axis in axes]
        result = self
        if len(own) != len(axes):
            return self
        if self.open_ended and np.less_equal(self.sample_shape, sample_shape).all():
            result = SparseSource(replace(self.samples, sample_shape=sample_shape, _merged={}), self.axes)
        elif all(labels is not None for labels in (*own, *known)):
            if [axis.name for axis in self.axes[1:]] != [axis.name for axis in axes]:
                raise ValueError(
                    f"The model's axes are {[axis.name for axis in axes]}, but these samples have "
                    f"{[axis.name for axis in self.axes[1:]]}. Name the same columns, in the same order."
                )
            if not all(map(np.array_equal, own, known)):
                result = self._relabelled(sample_shape, axes)
        result.preprocessing = self.preprocessing
        return result

    def _relabelled(self, sample_shape: tuple[int, ...], axes: Sequence[Axis]) -> "SparseSource":
        array = self.tocoo()
        indices, known = list(array.coords), np.ones(array.nnz, bool)
        for place, (own, wanted) in enumerate(zip(self.axes[1:], axes, strict=True), 1):
            indices[place] = _positions(own.labels, wanted.labels)[indices[place]]
            known &= indices[place] >= 0
        if not known.all():
            message = f"{(~known).sum():,} of {array.nnz:,} entries have a label that the model has not seen"
            warnings.warn(f"{message}, and are left out.", stacklevel=2)
        samples = grouped([index[known] for index in indices], array.data[known], (len(self), *sample_shape))
        return SparseSource(samples, (self.axes[0], *axes))

    def as_one_sample(self) -> SparseSamples:
        samples, places = self.samples.entries()
        coordinates = np.column_stack([samples.astype(np.int32), self.samples.coordinates[places]])
        whole = {
            "coordinates": coordinates,
            "values": self.samples.values[places],
            "sample_shape": self.shape,
        }
        return replace(self.samples, begins=np.array([0]), ends=np.array([len(places)]), _merged={}, **whole)


def _positions(labels: Any, among: Any) -> np.ndarray:
    """Where each label is, or -1. One table may have only numbers in a column where another also has text."""
    from pandas import Index

    if (labels.dtype.kind == "U") != (among.dtype.kind == "U"):
        labels, among = labels.astype(str), among.astype(str)
    return Index(among).get_indexer(Index(labels))


class Densified(Source):
    """A sparse source whose pieces are made dense as they are read, for results that are dense anyway."""

    def __init__(self, sparse: SparseSource) -> None:
        require_dense_fits(sparse.sample_shape)
        super().__init__(sparse.shape, sparse.dtype, sparse.axes)
        self.sparse = sparse

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.asarray(self.sparse.read(start, stop))


def dense_source(source: Source) -> Source:
    return Densified(source) if isinstance(source, SparseSource) else source
