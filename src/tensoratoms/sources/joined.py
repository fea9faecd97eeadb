"""Several sources end to end, with few of them open at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis, Source
from tensoratoms.sources.decoding import decode_each
from tensoratoms.sources.labels import matching
from tensoratoms.sources.steps import luma_of

_MOST_VISITS = 8


class ShapesDiffer(ValueError):
    """Sources cannot be joined because their samples differ in shape."""


class Joined(Source):
    """The samples of each part in turn. A part is opened once to be measured, and again when it is read.

    A part that is slow to open can offer `pause()`, to free what it holds. If that gives True, it is kept.
    One that sets `decoded_whole` is visited once in a pass; if all do, they are decoded side by side.
    If all offer `luma`, so does this source.

    Parameters
    ----------
    names : sequence
        What to open, such as paths.
    open_part : callable
        Gives the source for one name.
    """

    def __init__(self, names: Sequence[Any], open_part: Callable[[Any], Source]) -> None:
        self.names, self._open_part = list(names), open_part
        self._current: tuple[int, Source] = 0, open_part(names[0])
        self._paused: dict[int, Source] = {}
        first = self._current[1]
        lengths, dtypes, labels, starts = [], set(), [], []
        self._all_whole = self._all_luma = True
        for index, name in enumerate(names):
            part = self.part(index)
            _check_alike(names[0], first, name, part)
            lengths.append(len(part))
            dtypes.add(part.dtype)
            labels.append(part.axes[0].labels)
            starts.append(_visits(part))
            self._all_whole &= getattr(part, "decoded_whole", False)
            self._all_luma &= luma_of(part) is not None
        self.offsets = np.cumsum([0, *lengths])
        self._starts = np.concatenate(
            [offset + own for offset, own in zip(self.offsets, starts, strict=False)]
        )
        known = [each for each in labels if each is not None]
        alike = len(known) == len(names) and len({each.dtype.kind for each in known}) == 1
        axis = Axis(first.axes[0].name, first.axes[0].kind, np.concatenate(known) if alike else None)
        shape = (int(self.offsets[-1]), *first.sample_shape)
        super().__init__(shape, np.result_type(*dtypes), (axis, *first.axes[1:]))

    def part(self, index: int) -> Source:
        """The source of one name."""
        last, part = self._current
        if last != index:
            if hasattr(part, "pause") and part.pause():
                self._paused[last] = part
            kept = self._paused.pop(index, None)
            self._current = index, self._opened(index) if kept is None else kept
        return self._current[1]

    def _opened(self, index: int) -> Source:
        return self._open_part(self.names[index])

    @property
    def luma(self) -> Source | None:
        return Joined(range(len(self.names)), self._luma_of_part) if self._all_luma else None

    def _luma_of_part(self, index: int) -> Any:
        return luma_of(self.part(index))

    def chunk_starts(self) -> np.ndarray:
        return self._starts

    def read(self, start: int, stop: int) -> np.ndarray:
        if start >= (stop := min(stop, len(self))):
            return np.empty((0, *self.sample_shape), self.dtype)
        first, last = (np.searchsorted(self.offsets, [start, stop - 1], side="right") - 1).tolist()
        if first == last:
            offset = int(self.offsets[first])
            return self.part(first).read(start - offset, stop - offset).astype(self.dtype, copy=False)
        result = np.empty((stop - start, *self.sample_shape), self.dtype)

        def fill(index: int, open_part: Callable[[int], Source] = self.part) -> None:
            offset, end = self.offsets[index : index + 2].tolist()
            low, high = max(start, offset), min(stop, end)
            result[low - start : high - start] = open_part(index).read(low - offset, high - offset)

        # Other reads may share the first and last parts. Those between are used up, so none is kept.
        fill(first)
        if self._all_whole:
            part_bytes = result.nbytes // (last - first + 1)
            decode_each(partial(fill, open_part=self._opened), range(first + 1, last), part_bytes)
        else:
            for index in range(first + 1, last):
                fill(index)
        fill(last)
        return result


def _visits(part: Source) -> np.ndarray:
    """Where a shuffled pass may enter a part. Each visit opens it again, so short chunks are put together."""
    if getattr(part, "decoded_whole", False):
        return np.zeros(1, np.int64)
    run = max(1, part.piece_length // 2)
    if (starts := part.chunk_starts()) is None:  # It is held in memory, such as a picture that gives patches.
        return np.arange(0, len(part), max(run, len(part) // _MOST_VISITS))
    return starts[np.flatnonzero(np.diff(starts // run, prepend=-1))]


def _check_alike(first_name: Any, first: Source, name: Any, part: Source) -> None:
    if part.sample_shape != first.sample_shape:
        raise ShapesDiffer(
            f"The samples of {name} have shape {part.sample_shape}, but those of {first_name} have "
            f"{first.sample_shape}. Leave one out, or learn from patches with --patch."
        )
    for ours, theirs in zip(first.axes[1:], part.axes[1:], strict=True):
        if (
            ours.labels is not None
            and theirs.labels is not None
            and not matching(ours.labels, theirs.labels).all()
        ):
            raise ValueError(
                f"{name} and {first_name} label the axis {ours.name!r} differently, so their values do not "
                "line up. Put them on one grid, or leave one out."
            )
