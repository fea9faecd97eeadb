"""What every rereadable collection of samples offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, Literal

import numpy as np

AxisKind = Literal["index", "space", "time", "spectrum", "color", "category"]

# How much is read at once when samples are streamed.
PIECE_BYTES = 8 << 20


@dataclass(frozen=True, eq=False)
class Axis:
    """The meaning of one axis. `labels` holds one number, date or text per position."""

    name: str
    kind: AxisKind = "index"
    labels: np.ndarray | None = None


@cache
def float_type(dtype: Any) -> np.dtype:
    """float32 for the types that it holds exactly, float64 for the others."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


@cache
def default_axes(order: int) -> tuple[Axis, ...]:
    """Names for unlabelled data: the sample axis, then `order` axes."""
    return (Axis("sample"), *(Axis(f"axis {index}") for index in range(order)))


class Source(ABC):
    """A lazy array of shape `(n_samples, I1, ..., IN)` that can be read many times.

    Attributes
    ----------
    shape, dtype
        Those of the array that `read(0, len(source))` would give. NaN marks a missing value.
    axes
        One `Axis` per entry of `shape`, the sample axis first.
    preprocessing
        The steps that made these samples from the raw ones. A model stores and repeats them.
    """

    preprocessing: tuple[dict[str, Any], ...] = ()

    def __init__(self, shape: tuple[int, ...], dtype: Any, axes: tuple[Axis, ...] | None = None) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self.axes = axes or default_axes(len(shape) - 1)

    @abstractmethod
    def read(self, start: int, stop: int) -> np.ndarray:
        """Return samples `start` to `stop - 1`. Calls may come from any thread, one at a time."""

    def chunk_starts(self) -> np.ndarray | None:
        """The first sample of each run that is decoded as a whole; None if any sample is cheap alone."""
        return None

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return the samples at `indices`, with one `read` per run of neighbours or per chunk."""
        order = np.argsort(indices, kind="stable")
        wanted = np.asarray(indices)[order]
        starts = self.chunk_starts()
        apart = np.diff(wanted) > 1
        if starts is not None:
            apart &= np.diff(np.searchsorted(starts, wanted, side="right")) > 0
        # A chunk may be far larger than memory, so no read spans two pieces.
        apart |= np.diff(wanted // self.piece_length) > 0
        samples = np.empty((len(wanted), *self.sample_shape), self.dtype)
        for run in np.split(np.arange(len(wanted)), np.flatnonzero(apart) + 1) if len(wanted) else ():
            first, last = int(wanted[run[0]]), int(wanted[run[-1]])
            samples[order[run]] = self.read(first, last + 1)[wanted[run] - first]
        return samples

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.shape[1:]

    @property
    def piece_length(self) -> int:
        """How many samples make a piece of bounded size, once they are floats."""
        return max(1, PIECE_BYTES // max(1, prod(self.sample_shape) * max(4, self.dtype.itemsize)))

    def batches(self, size: int | None = None) -> Iterator[np.ndarray]:
        """Yield all samples in order, `size` at a time."""
        size = size or self.piece_length
        for start in range(0, len(self), size):
            yield self.read(start, min(start + size, len(self)))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.read(0, len(self)), dtype=dtype, copy=copy or None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} samples of {self.sample_shape}, {self.dtype}>"
