"""The steps of preprocessing that change each sample on its own, or how samples are counted."""

from abc import abstractmethod
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.sources.base import Axis, Source, float_type

# ITU-R BT.601, as in Pillow and OpenCV.
LUMA = (0.299, 0.587, 0.114)
# A row of a block with more values than this is summed by NumPy.
_MOST_UNROLLED = 32


class Mapped(Source):
    """A source whose every sample is a function of the same sample of `parent`."""

    def __init__(self, parent: Source, sample_shape: tuple[int, ...], dtype: Any, axes: list[Axis]) -> None:
        super().__init__((len(parent), *sample_shape), dtype, (parent.axes[0], *axes))
        self.parent = parent

    @abstractmethod
    def apply(self, samples: np.ndarray) -> np.ndarray:
        """The step itself, on a batch of the parent's samples."""

    def chunk_starts(self) -> np.ndarray | None:
        return self.parent.chunk_starts()

    def read(self, start: int, stop: int) -> np.ndarray:
        stop, step = min(stop, len(self)), self.parent.piece_length
        if 0 < stop - start <= step:
            return self.apply(self.parent.read(start, stop))
        # The parent's samples may be far larger than these, so they are read a piece at a time.
        result = np.empty((max(0, stop - start), *self.sample_shape), self.dtype)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            result[first - start : last - start] = self.apply(self.parent.read(first, last))
        return result


class Cropped(Mapped):
    """A range `(start, stop)` of each leading axis of the sample."""

    def __init__(self, parent: Source, ranges: list[list[int | None]]) -> None:
        shape = parent.sample_shape
        if len(ranges) > len(shape):
            raise ValueError(f"The crop has {len(ranges)} ranges, but a sample has shape {shape}.")
        self._index = [slice(*ends) for ends in ranges] + [slice(None)] * (len(shape) - len(ranges))
        sizes = tuple(len(range(size)[kept]) for size, kept in zip(shape, self._index, strict=True))
        if 0 in sizes:
            raise ValueError(f"The crop {ranges} leaves nothing of a sample of shape {shape}.")
        axes = [
            Axis(axis.name, axis.kind, None if axis.labels is None else axis.labels[kept])
            for axis, kept in zip(parent.axes[1:], self._index, strict=True)
        ]
        super().__init__(parent, sizes, parent.dtype, axes)

    def apply(self, samples: np.ndarray) -> np.ndarray:
        return samples[:, *self._index]

    @property
    def luma(self) -> Source | None:
        whole = luma_of(self.parent)
        if whole is None or self.shape[-1] != self.parent.shape[-1]:
            return None
        return Cropped(whole, [[kept.start, kept.stop] for kept in self._index[:-1]])


def luma_of(source: Source) -> Source | None:
    """The grey samples that a source with colour last may offer as `luma`, if that saves decoding."""
    return getattr(source, "luma", None)


def color_axis(source: Source) -> int | None:
    """The sample's colour axis: the one marked so or else an unnamed last one, of three or four entries."""
    kinds, shape = [axis.kind for axis in source.axes[1:]], source.sample_shape
    if "color" in kinds:
        return kinds.index("color")
    return len(shape) - 1 if len(shape) > 2 and shape[-1] in (3, 4) and kinds[-1] == "index" else None


class Grey(Mapped):
    """The brightness of colour samples. Alpha is dropped."""

    def __init__(self, parent: Source, axis: int) -> None:
        self._axis = axis
        shape, axes = list(parent.sample_shape), list(parent.axes[1:])
        del shape[axis], axes[axis]
        self._colored = parent.sample_shape[axis] >= 3
        super().__init__(
            parent, tuple(shape), float_type(parent.dtype) if self._colored else parent.dtype, axes
        )

    def apply(self, samples: np.ndarray) -> np.ndarray:
        samples = np.moveaxis(samples, self._axis + 1, -1)
        if not self._colored:
            return samples[..., 0]
        grey = np.empty(samples.shape[:-1], self.dtype)
        _luma(_flat(samples[..., :3], self.dtype), np.array(LUMA, self.dtype), grey.reshape(-1))
        return grey


class Downsampled(Mapped):
    """The mean of each block, without its missing values. What is left over at an edge is dropped."""

    def __init__(self, parent: Source, factors: list[int]) -> None:
        shape = parent.sample_shape
        self._factors = [*factors, *[1] * (len(shape) - len(factors))]
        if len(factors) > len(shape) or any(np.greater(self._factors, shape)):
            raise ValueError(
                f"Cannot downsample a sample of shape {shape} by {factors}. Use smaller factors."
            )
        sizes = tuple(size // factor for size, factor in zip(shape, self._factors, strict=True))
        axes = [
            Axis(axis.name, axis.kind, None if axis.labels is None else _thinned(axis.labels, factor))
            for axis, factor in zip(parent.axes[1:], self._factors, strict=True)
        ]
        super().__init__(parent, sizes, float_type(parent.dtype), axes)

    def apply(self, samples: np.ndarray) -> np.ndarray:
        means = self._block_sums(samples)
        means /= prod(self._factors)
        if samples.dtype.kind == "f" and np.isnan(means).any():
            known = ~np.isnan(samples)
            with np.errstate(invalid="ignore"):
                return self._block_sums(np.where(known, samples, 0)) / self._block_sums(known)
        return means

    def _block_sums(self, values: np.ndarray) -> np.ndarray:
        factors = [1, *self._factors]
        last = max(axis for axis, factor in enumerate(factors) if factor > 1)
        channels = prod(values.shape[last + 1 :])
        if last > 1 and factors[last] * channels <= _MOST_UNROLLED:  # A picture, in grey or colour.
            (down, across), (height, width) = factors[last - 1 : last + 1], values.shape[last - 1 : last + 1]
            shape = (*values.shape[: last - 1], height // down, width // across, *values.shape[last + 1 :])
            rows, values = (
                _flat(values, self.dtype).reshape(-1, height, width * channels),
                np.empty(shape, self.dtype),
            )
            _sum_blocks(
                rows, down, (0,) * across, (0,) * channels, values.reshape(len(rows), height // down, -1)
            )
            factors = factors[: last - 1]
        for axis, factor in enumerate(factors):
            if factor > 1:
                end = values.shape[axis] // factor * factor
                parts = [values[*[slice(None)] * axis, k:end:factor] for k in range(factor)]
                values = np.add(parts[0], parts[1], dtype=self.dtype)
                for part in parts[2:]:
                    values += part
        return values


def _thinned(labels: np.ndarray, factor: int) -> np.ndarray:
    blocks = labels[: len(labels) // factor * factor].reshape(-1, factor)
    return blocks.mean(axis=1) if factor > 1 and labels.dtype.kind in "iuf" else blocks[:, 0]


class Standardized(Mapped):
    """Each entry less its mean, over its standard deviation."""

    def __init__(self, parent: Source, mean: np.ndarray, deviation: np.ndarray) -> None:
        if mean.shape != parent.sample_shape:
            raise ValueError(
                f"The model standardizes samples of shape {mean.shape}, but these have {parent.sample_shape}."
            )
        super().__init__(parent, parent.sample_shape, float_type(parent.dtype), list(parent.axes[1:]))
        self._mean, self._deviation = mean.astype(self.dtype), deviation.astype(self.dtype)

    def apply(self, samples: np.ndarray) -> np.ndarray:
        centered = np.subtract(samples, self._mean, dtype=self.dtype)
        centered /= self._deviation
        return centered

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.apply(self.parent.take(indices))

    def undo(self, samples: np.ndarray) -> np.ndarray:
        """Standardized samples in their own units again."""
        return samples * self._deviation + self._mean


class Flattened(Source):
    """Some axes of the sample count samples too: the pixels of a cube, say, rather than its lines."""

    def __init__(self, parent: Source, axes: list[int]) -> None:
        self.parent, self._moved = parent, [axis + 1 for axis in axes]
        kept = [axis for axis in range(1, len(parent.shape)) if axis not in self._moved]
        self.grid_shape = tuple(parent.shape[axis] for axis in (0, *self._moved))
        self.grid_axes = tuple(parent.axes[axis] for axis in (0, *self._moved))
        self._each = prod(self.grid_shape[1:])
        shape = (prod(self.grid_shape), *(parent.shape[axis] for axis in kept))
        super().__init__(shape, parent.dtype, (Axis("sample"), *(parent.axes[axis] for axis in kept)))

    def chunk_starts(self) -> np.ndarray:
        starts = self.parent.chunk_starts()
        return (np.arange(len(self.parent)) if starts is None else starts) * self._each

    def read(self, start: int, stop: int) -> np.ndarray:
        first, last = start // self._each, min(-(-stop // self._each), len(self.parent))
        block = np.moveaxis(self.parent.read(first, last), self._moved, range(1, len(self._moved) + 1))
        return block.reshape(-1, *self.sample_shape)[start - first * self._each : stop - first * self._each]


def _flat(samples: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Contiguous values of a type that kernels take: 8 and 16 bits stay so, and the rest become floats."""
    flat = np.ascontiguousarray(
        samples, samples.dtype if samples.dtype in (np.uint8, np.uint16) else dtype
    ).reshape(-1)
    flat.flags.writeable = False  # Writable arrays would compile a second time.
    return flat


@kernel
def _luma(colors: np.ndarray, weights: np.ndarray, grey: np.ndarray) -> None:
    red, green, blue = weights[0], weights[1], weights[2]
    for pixel in range(len(grey)):
        grey[pixel] = red * colors[3 * pixel] + green * colors[3 * pixel + 1] + blue * colors[3 * pixel + 2]


@kernel
def _sum_blocks(
    pictures: np.ndarray, down: int, across: tuple[int, ...], channels: tuple[int, ...], sums: np.ndarray
) -> None:
    """`across` and `channels` count by their lengths, which are known when compiling, so loops unroll."""
    columns = np.empty(sums.shape[2] * len(across), sums.dtype)
    for picture in range(len(sums)):
        for y in range(sums.shape[1]):
            columns[:] = 0
            for k in range(down):
                row = pictures[picture, y * down + k]
                for entry in range(len(columns)):
                    columns[entry] += row[entry]
            target = sums[picture, y]
            for x in range(len(target) // len(channels)):
                for channel in range(len(channels)):
                    total = columns[x * len(across) * len(channels) + channel]
                    for k in range(1, len(across)):
                        total += columns[(x * len(across) + k) * len(channels) + channel]
                    target[x * len(channels) + channel] = total
