"""The one gate between raw samples and the kernels: shape, type, centring, gaps and infinity."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.gaps import known_by_row
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.sources.base import Source
from tensoratoms.sources.sparse import SparseSamples

# Kernels compile anew for each type that they read, which only the usual types and many entries repay.
_KERNEL_TYPES = frozenset(map(np.dtype, ("u1", "u2", "i2", "f4", "f8")))
_WORTH_A_KERNEL = 1 << 21


def check_samples(source: Source) -> None:
    if len(source.shape) < 2:
        raise ValueError(
            f"Expected an array of samples, (n_samples, I1, ..., IN), but got shape {source.shape}. "
            "Reshape your data: X[None] is one sample, and X[:, None] has one value in each."
        )
    if 0 in source.sample_shape:
        raise ValueError(f"Found 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")


@dataclass(frozen=True)
class Layout:
    """How the axes of a sample form the modes of a model."""

    sample_shape: tuple[int, ...]
    mode_axes: tuple[tuple[int, ...], ...]

    @classmethod
    def merging(cls, sample_shape: tuple[int, ...], merge: Any = None) -> "Layout":
        """Each group of `merge` becomes one mode, in the place of its first axis."""
        order = len(sample_shape)
        try:
            groups = [
                tuple(range(order)[axis] for axis in group) for group in (() if merge is None else merge)
            ]
        except (IndexError, TypeError):
            groups = [()]
        merged = [axis for group in groups for axis in group]
        if not all(groups) or len(set(merged)) < len(merged):
            raise ValueError(
                f"merge must list separate groups of the {order} axes of a sample of shape {sample_shape}, "
                f"such as [(0, 1)]; got {merge!r}."
            )
        groups += [(axis,) for axis in range(order) if axis not in merged]
        return cls(sample_shape, tuple(sorted(groups, key=min)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode."""
        return tuple(prod(self.sample_shape[axis] for axis in axes) for axes in self.mode_axes)

    @cached_property
    def size(self) -> int:
        return prod(self.sample_shape)

    @cached_property
    def _order(self) -> tuple[int, ...]:
        return (0, *(axis + 1 for axes in self.mode_axes for axis in axes))

    def arranged(self, samples: np.ndarray) -> np.ndarray:
        """A view of samples with their axes in the order of the modes."""
        return samples.transpose(self._order)

    def restored(self, flat: np.ndarray) -> np.ndarray:
        """Samples in their own shape, from flat ones in the order of the modes."""
        arranged = flat.reshape(len(flat), *(self.sample_shape[axis - 1] for axis in self._order[1:]))
        return np.ascontiguousarray(arranged.transpose(np.argsort(self._order)))


class Window(NamedTuple):
    """Samples as they were read: `raw[rows]`, which are numbers `numbers` of their source."""

    raw: Any
    rows: np.ndarray
    numbers: np.ndarray

    def part(self, which: slice | np.ndarray) -> "Window":
        return Window(self.raw, self.rows[which], self.numbers[which])


class NotFiniteError(Exception):
    """A dense kernel met NaN or infinity. The caller goes on with `Piece.split_gaps`."""


def require_finite(energy: float) -> None:
    if not energy < np.inf:
        raise NotFiniteError


class Piece(NamedTuple):
    """Flat samples `data[rows]`, ready for the kernels, which check their values as they go."""

    data: Any
    rows: np.ndarray
    numbers: np.ndarray
    layout: Layout
    # If given, `data` is as it was read: still to be cast to this type and, unless this is empty, centred.
    offset: np.ndarray | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype if self.offset is None else self.offset.dtype

    def part(self, which: slice | np.ndarray) -> "Piece":
        return Piece(self.data, self.rows[which], self.numbers[which], self.layout, self.offset)

    def floats(self) -> "Piece":
        """With nothing left to cast or centre."""
        if self.offset is None:
            return self
        return Piece(
            _cast(self.data, self.rows, self.offset), np.arange(len(self.rows)), self.numbers, self.layout
        )

    def values(self) -> np.ndarray:
        """The samples as floats, only to be read: a view if they are neighbours."""
        if self.offset is not None:
            return self.floats().data
        first, count = int(self.rows[0]), len(self.rows)
        together = np.array_equal(self.rows, np.arange(first, first + count))
        return self.data[first : first + count] if together else self.data[self.rows]

    def checked(self) -> np.ndarray:
        """`values`, which may hold NaN but no infinity."""
        values = self.values()
        limit = min(float(np.finfo(values.dtype).max), 1e100)
        if values.size and (np.fmax.reduce(values, None) > limit or np.fmin.reduce(values, None) < -limit):
            rows = np.flatnonzero((np.abs(values) > limit).any(axis=1))
            row = rows[np.argmin(self.numbers[rows])]
            sample = self.layout.restored(values[row : row + 1])[0]
            position = np.argwhere(np.abs(sample) > limit)[0].tolist()
            what = "infinity" if np.isinf(sample[tuple(position)]) else "a value beyond 1e100"
            raise ValueError(
                f"The data holds {what} at position {(int(self.numbers[row]), *position)}, that is in sample "
                f"{self.numbers[row]}. Replace it with NaN if it marks a missing value."
            )
        return values

    def split_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Which samples have gaps, and their values."""
        values = self.values()
        energy, count = known_by_row(values)
        if not energy.max() < 1e200:
            self.checked()
        gappy = count < values.shape[1]
        return gappy, values if gappy.all() else values[gappy]


def admit(
    window: Window, layout: Layout, dtype: np.dtype, mean: np.ndarray | None = None, lazily: bool = False
) -> Piece:
    """Flatten, cast and centre a window. Samples that need none of this are not copied.

    `lazily` leaves the casting and centring of a large window to the kernels.
    """
    if isinstance(window.raw, SparseSamples):
        window.raw.require_no_infinity(window.rows, window.numbers)
        samples = window.raw.in_modes(layout.mode_axes).multiplied_in(dtype)
        return Piece(samples, window.rows, window.numbers, layout)
    raw, rows = layout.arranged(window.raw), window.rows
    flat = raw.flags.c_contiguous and raw.flags.aligned
    if flat and mean is None and raw.dtype == dtype:
        return Piece(raw.reshape(len(raw), layout.size), rows, window.numbers, layout)
    offset = np.empty(0, dtype) if mean is None else mean.astype(dtype)
    if flat and lazily and len(rows) * layout.size >= _WORTH_A_KERNEL and raw.dtype in _KERNEL_TYPES:
        return Piece(raw.reshape(len(raw), layout.size), rows, window.numbers, layout, offset)
    return Piece(_cast(raw, rows, offset), np.arange(len(rows)), window.numbers, layout)


def _cast(raw: np.ndarray, rows: np.ndarray, offset: np.ndarray) -> np.ndarray:
    if len(rows) == 1 and not len(offset):
        return raw[rows[0]].astype(offset.dtype, order="C").reshape(1, -1)
    data = np.empty((len(rows), *raw.shape[1:]), offset.dtype)
    flat = data.reshape(len(rows), prod(raw.shape[1:]))
    step = 2**16 // flat.shape[1] or 1  # Few enough to stay in the cache.

    def cast(span: slice) -> None:
        for start in range(span.start, span.stop, step):
            part = slice(start, min(start + step, span.stop))
            data[part] = raw[rows[part]] if step > 1 else raw[rows[start]]
            if len(offset):
                flat[part] -= offset

    parallel_map(cast, spans(len(rows), 16 * flat.shape[1]))
    return flat
