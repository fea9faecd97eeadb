"""A tile laid out for the patch kernels, and one round of matching, estimating and averaging on it."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from tensoratoms.kernels.matching import INDEX_BITS, match_patches
from tensoratoms.kernels.patches import RUN
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.kernels.workspace import aligned_zeros

Shape = tuple[int, ...]

_VECTOR = 16  # The widest vector of float32.
_WORK_OF_A_GROUP = 40_000
_KAISER_BETA = 2.0
_FRAMES_SEARCHED = 5


def padded(length: int) -> int:
    """`length`, rounded up to whole vectors."""
    return -(-length // _VECTOR) * _VECTOR


class Patch(NamedTuple):
    """Where a patch's entries lie in the flat canvas, as the kernels take it."""

    offsets: np.ndarray
    runs: np.ndarray
    window: np.ndarray


class Search(NamedTuple):
    """How one round forms its groups."""

    patch: Shape
    stride: Shape
    width: int  # Of the square in which neighbours are sought.
    members: int


class Canvas:
    """Flat float32 buffers of one shape. Rows come first, so that a band of rows is one stretch of memory."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        rows, frames, channels, columns = shape
        # An odd number of cache lines spreads a patch's rows over the cache's sets.
        line = padded(columns) | _VECTOR
        self.steps = (frames * channels * line, channels * line, line, 1)
        self.size = rows * self.steps[0] + 2 * _VECTOR

    def view(self, flat: np.ndarray) -> np.ndarray:
        return flat[: -2 * _VECTOR].reshape(*self.shape[:3], -1)[..., : self.shape[3]]

    def holding(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        flat = aligned_zeros(self.size, dtype)
        self.view(flat)[...] = values
        return flat

    def fitted(self, patch: Shape) -> Shape:
        """`patch`, cut down so that it fits in several places."""
        rows, frames, channels, columns = self.shape
        room = (rows + 1) // 2, frames, channels, (columns + 1) // 2
        return tuple(min(pair) for pair in zip(patch, room, strict=True))

    def patch(self, shape: Shape) -> Patch:
        offsets = np.tensordot(self.steps, np.indices(shape), 1).reshape(-1, shape[3])
        positions = np.arange(offsets.size).reshape(offsets.shape)
        runs = np.stack([offsets[:, ::RUN].ravel(), positions[:, ::RUN].ravel()], axis=1)
        window = np.zeros((*shape[:3], -(-shape[3] // RUN) * RUN), np.float32)
        rows, columns = np.kaiser(shape[0], _KAISER_BETA), np.kaiser(shape[3], _KAISER_BETA)
        window[..., : shape[3]] = rows[:, None, None, None] * columns
        return Patch(offsets.ravel(), runs, window.ravel())

    def planes(self, patch: Shape) -> np.ndarray:
        """Offsets of the channels that share a group: all of them, unless the patch itself spans channels."""
        return np.arange(self.shape[2] if patch[2] == 1 else 1) * self.steps[2]

    def references(self, search: Search, turn: int, wanted: np.ndarray | None = None) -> np.ndarray:
        """Corners of patches that cover the canvas, or its `wanted` entries, on this turn's grid."""
        starts = []
        shifts = np.random.default_rng(turn).random(4)
        for size, extent, stride, shift in zip(self.shape, search.patch, search.stride, shifts, strict=True):
            stride = min(stride, extent)
            grid = np.arange(int(shift * stride) - stride, size - extent + stride, stride)
            starts.append(np.unique(grid.clip(0, size - extent)))
        if search.patch[2] == 1:  # The first channel, the principal one, is matched for all.
            starts[2] = starts[2][:1]
        if wanted is None:
            wanted = np.ones([len(along) for along in starts], bool)
        else:
            for axis, along in enumerate(starts):
                extent = min(search.patch[axis], wanted.shape[axis])
                layers = [wanted.take(along + step, axis) for step in range(extent)]
                wanted = reduce(np.logical_or, layers)
        return np.stack(
            [along[chosen] for along, chosen in zip(starts, np.nonzero(wanted), strict=True)], axis=1
        )

    def sum_over_groups(
        self,
        guide: np.ndarray,
        references: np.ndarray,
        search: Search,
        outputs: int,
        estimate: Callable[[slice, np.ndarray, tuple[np.ndarray, ...]], None],
    ) -> list[np.ndarray]:
        """Group the patches of `guide` around each reference, and let `estimate` add to `outputs` sums.

        `estimate(band, groups, sums)` works on one stretch of the canvas, from whose start places count.
        Each band has sums of its own, added up in order, so that the threads change no bit.
        """
        limits = tuple(self.shape[axis] - search.patch[axis] + 1 for axis in (0, 1, 3))
        window = tuple(map(min, (search.width, _FRAMES_SEARCHED, search.width), limits))
        members = min(search.members, prod(window))
        compared = self.patch(search.patch).offsets

        def work(span: slice) -> tuple[slice, tuple[np.ndarray, ...]]:
            groups = np.empty((span.stop - span.start, members), np.int32)
            keys = aligned_zeros((1 << INDEX_BITS) + 4 * padded(search.width), np.float32)
            scratch = keys, keys.view(np.int32)
            match_patches(guide, references[span], compared, limits, self.steps, window, scratch, groups)
            top, bottom = int(groups.min()) // self.steps[0], int(groups.max()) // self.steps[0]
            band = slice(top * self.steps[0], (bottom + search.patch[0]) * self.steps[0] + RUN)
            sums = tuple(np.zeros(band.stop - band.start, np.float32) for _ in range(outputs))
            estimate(band, groups - band.start, sums)
            return band, sums

        totals = [aligned_zeros(self.size, np.float32) for _ in range(outputs)]
        for band, sums in parallel_map(work, spans(len(references), _WORK_OF_A_GROUP)):
            for whole, part in zip(totals, sums, strict=True):
                whole[band] += part
        return totals
