"""Patches of an array as a lazy source, and the array put together again from its patches."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from numbers import Integral
from typing import Any, Literal

import numpy as np

from tensoratoms.kernels.boxes import blend_boxes, gather_boxes
from tensoratoms.sources.arrays import ArraySource, as_source
from tensoratoms.sources.base import Axis, Source

Order = Literal["grid", "random", "walk"]

# An array up to the first size is read once. A larger one is read in bands along its first axis.
WHOLE_BYTES = 64 << 20
BAND_BYTES = 1 << 20
# Drawn positions are kept, at eight bytes each.
MAX_DRAWN = 100_000_000


def patches(
    array: Any,
    shape: int | Sequence[int],
    n: int | None = None,
    stride: int | Sequence[int] = 1,
    order: Order | None = None,
    *,
    random_state: Any = None,
) -> "Patches":
    """Cut an array into patches, lazily: each one is copied only when it is read.

    Parameters
    ----------
    array : array_like or Source
        An image, a cube, a movie, or the result of `open`.
    shape : sequence of int
        The size of a patch along the leading axes. Further axes, such as colour, are taken whole.
    n : int, optional
        How many patches. The default is the number of grid positions.
    stride : int or sequence of int
        The spacing of the grid. One more position is added where needed to reach an edge.
    order : {"grid", "random", "walk"}, optional
        Grid positions in C order, drawn independently, or visited by a random walk (a Markov chain) that
        moves one position along one axis at each step. The default is "grid", or "random" if `n` is given.
    random_state : int or numpy.random.Generator, optional
        Seeds the positions. They are drawn once, so every pass sees the same patches.

    Returns
    -------
    Patches
        A source of shape `(n, *shape)`. `numpy.asarray` reads it all, and `reassemble` undoes it.
    """
    return Patches(array, shape, n, stride, order, random_state)


def positive_sizes(value: Any, name: str) -> tuple[int, ...]:
    """One positive integer or several, as a tuple."""
    sizes = tuple(value) if np.iterable(value) else (value,)
    if not sizes or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"{name} must be one or more positive integers; got {value!r}.")
    return tuple(int(size) for size in sizes)


class Patches(Source):
    """What `patches` returns. With `within_samples`, a patch lies in one sample and lacks the first axis."""

    def __init__(
        self,
        array: Any,
        shape: int | Sequence[int],
        n: int | None = None,
        stride: int | Sequence[int] = 1,
        order: Order | None = None,
        random_state: Any = None,
        within_samples: bool = False,
    ) -> None:
        self.whole = whole = as_source(array)
        skipped = int(within_samples)
        sizes, strides = positive_sizes(shape, "The patch shape"), positive_sizes(stride, "The stride")
        room = whole.shape[skipped:]
        if len(sizes) > len(room) or any(size > length for size, length in zip(sizes, room, strict=False)):
            raise ValueError(f"A patch of {sizes} does not fit in {room}. Choose a smaller patch.")
        if len(strides) not in (1, len(sizes)):
            raise ValueError(f"Give one stride, or one for each of the {len(sizes)} axes; got {strides}.")
        self._box = (1,) * skipped + sizes + room[len(sizes) :]
        strides = (1,) * skipped + strides * (len(sizes) // len(strides)) + (1,) * (len(room) - len(sizes))
        self._strides = np.array(strides)
        self._last = np.subtract(whole.shape, self._box)
        self.grid_shape = tuple((-(-self._last // self._strides) + 1).tolist())

        in_place = isinstance(whole, ArraySource) and whole.in_memory and whole.array.flags.c_contiguous
        row_bytes = prod(whole.sample_shape) * whole.dtype.itemsize
        self._band_rows = len(whole)
        if not in_place and len(whole) * row_bytes > WHOLE_BYTES:
            # Neighbouring bands share the rows of one patch, less one: at most a quarter is read twice.
            self._band_rows = max(1, 4 * (self._box[0] - 1), BAND_BYTES // row_bytes)
        self._walking = order == "walk"
        self._band: tuple[int, np.ndarray] | None = None
        self._drawn = self._draw(n, order or ("grid" if n is None else "random"), random_state)

        axes = [
            axis if size == length else Axis(axis.name, axis.kind)
            for axis, size, length in zip(whole.axes, self._box, whole.shape, strict=True)
        ]
        count = prod(self.grid_shape) if self._drawn is None else len(self._drawn)
        super().__init__((count, *self._box[skipped:]), whole.dtype, (Axis("patch"), *axes[skipped:]))

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads its own band."""
        return {**vars(self), "_band": None}

    def _draw(self, n: int | None, order: str, random_state: Any) -> np.ndarray | None:
        """The flat grid position of each patch; None for the whole grid."""
        if order not in ("grid", "random", "walk"):
            raise ValueError(f'order must be "grid", "random" or "walk"; got {order!r}.')
        total = prod(self.grid_shape)
        count = total if n is None else positive_sizes(n, "The number of patches")[0]
        if order == "grid" and count >= total:
            return None
        if count > MAX_DRAWN:
            raise ValueError(f"At most {MAX_DRAWN:,} patches can be drawn; {count:,} were asked for.")
        if order == "grid":
            return np.linspace(0, total - 1, count).round().astype(np.int64)
        generator = np.random.default_rng(random_state)
        if order == "walk":
            return _walk(self.grid_shape, count, generator)
        drawn = generator.integers(total, size=count)
        if self._band_rows >= len(self.whole):
            return drawn
        return drawn[np.argsort(self._bands(drawn), kind="stable")]

    def _bands(self, positions: np.ndarray) -> np.ndarray:
        rows = positions // prod(self.grid_shape[1:]) * self._strides[0]
        return np.minimum(rows, self._last[0]) // self._band_rows

    def corners(self, indices: np.ndarray | None = None) -> np.ndarray:
        """The first index along each axis of the array, with one row per patch."""
        indices = np.arange(len(self)) if indices is None else np.asarray(indices, np.int64)
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self):
            raise IndexError(
                f"There are {len(self)} patches; got indices {indices.min()} to {indices.max()}."
            )
        positions = indices if self._drawn is None else self._drawn[indices]
        corners = np.zeros((len(self.grid_shape), len(positions)), np.int64)
        for axis in np.flatnonzero(self._last)[::-1]:
            # NumPy divides by a scalar several times as fast as it takes a remainder.
            outer = positions // self.grid_shape[axis]
            steps, positions = positions - outer * self.grid_shape[axis], outer
            np.minimum(steps * self._strides[axis], self._last[axis], out=corners[axis])
        return corners.T

    def chunk_starts(self) -> np.ndarray | None:
        if self._band_rows > self._last[0]:
            return None
        if self._walking:
            return np.arange(0, len(self), self.piece_length)
        step = prod(self.grid_shape[1:]) if self._drawn is None else 1
        bands = self._bands(np.arange(0, len(self), step) if self._drawn is None else self._drawn)
        if (decoded := self.whole.chunk_starts()) is not None:  # Bands in one chunk must follow each other.
            bands = np.searchsorted(decoded, bands * self._band_rows, side="right")
        return np.flatnonzero(np.diff(bands, prepend=-1)) * step

    @property
    def on_grid(self) -> bool:
        """Whether these are all positions of the grid, in C order."""
        return self._drawn is None

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, min(stop, len(self))))

    def take(self, indices: np.ndarray) -> np.ndarray:
        corners = self.corners(indices)
        if self._band_rows >= len(self.whole):
            return self._cut(0, corners)
        bands = corners[:, 0] // self._band_rows
        if len(bands) and bands.min() == bands.max():
            return self._cut(int(bands[0]), corners)
        result = np.empty((len(corners), *self.sample_shape), self.dtype)
        for band in np.unique(bands):
            result[bands == band] = self._cut(int(band), corners[bands == band])
        return result

    def _cut(self, band: int, corners: np.ndarray) -> np.ndarray:
        first = band * self._band_rows
        if self._band is None or self._band[0] != band:
            self._band = None
            stop = min(first + self._band_rows + self._box[0] - 1, len(self.whole))
            self._band = band, np.ascontiguousarray(self.whole.read(first, stop), self.dtype)
        corners[:, 0] -= first
        return gather_boxes(self._band[1], corners, self._box).reshape(-1, *self.sample_shape)

    def reassemble(self, patches: Any) -> np.ndarray:
        """Put patches back where they came from, and average them where they overlap.

        `patches` is an array of this source's shape, or an iterator of its consecutive pieces.
        Entries that no patch covers are NaN. Unchanged patches give back the array exactly.
        """
        pieces = patches if isinstance(patches, Iterator) else as_source(patches).batches()
        return np.concatenate(list(self.reassembled(pieces)))

    def reassembled(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the result of `reassemble` along its first axis, each part as soon as it is complete."""
        inner, dtype = self.whole.sample_shape, np.result_type(self.dtype, np.float32)
        mean, count = np.zeros((0, *inner)), np.zeros((0, *inner), np.int32)
        done = emitted = 0

        def extended(stop: int) -> tuple[np.ndarray, np.ndarray]:
            padding = [(0, max(0, stop - emitted - len(mean))), *[(0, 0)] * len(inner)]
            return (np.pad(mean, padding), np.pad(count, padding)) if padding[0][1] else (mean, count)

        for piece in pieces:
            if piece.shape[1:] != self.sample_shape or done + len(piece) > len(self):
                raise ValueError(f"Expected patches of shape {self.shape}; got a piece of {piece.shape}.")
            corners = self.corners(np.arange(done, done + len(piece)))
            done += len(piece)
            if not len(piece):
                continue
            mean, count = extended(corners[:, 0].max() + self._box[0])
            corners[:, 0] -= emitted
            blend_boxes(mean, count, corners, self._box, piece)
            if self._drawn is None and (ready := int(corners[-1, 0])):
                yield np.where(count[:ready], mean[:ready], np.nan).astype(dtype)
                mean, count, emitted = mean[ready:], count[ready:], emitted + ready
        if done != len(self):
            raise ValueError(f"Expected {len(self)} patches; got {done}.")
        mean, count = extended(len(self.whole))
        yield np.where(count, mean, np.nan).astype(dtype)


def _walk(grid_shape: tuple[int, ...], count: int, generator: np.random.Generator) -> np.ndarray:
    """A free walk folded into the grid, which makes every position equally likely in the long run."""
    sizes = [size for size in grid_shape if size > 1] or [1]
    # Move 2k goes down along axis k, and move 2k + 1 up.
    moves = generator.integers(2 * len(sizes), size=count, dtype=np.int8)
    positions = np.zeros(count, np.int64)
    for axis, size in enumerate(sizes):
        signs = (moves == 2 * axis + 1).view(np.int8) - (moves == 2 * axis).view(np.int8)
        free = generator.integers(size) + np.cumsum(signs, dtype=np.int64)
        free -= free // (2 * size) * (2 * size)
        positions = positions * size + np.minimum(free, 2 * size - 1 - free)
    return positions
