"""Results of preprocessed samples, laid out again as the data was."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from tensoratoms.sources.base import Axis, Source
from tensoratoms.sources.patches import Patches
from tensoratoms.sources.steps import Flattened, Mapped, Standardized


@dataclass(frozen=True)
class Result:
    """An array that arrives as consecutive pieces of its first axis."""

    pieces: Iterable[np.ndarray]
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]


def as_data(source: Source, pieces: Iterable[np.ndarray], known: Source | None = None) -> Result:
    """Samples like those of `source`, in the data's own units, and put together if they were cut up.

    Cropping, grey and downsampling cannot be undone. If the pieces only fill gaps, pass a second opening of
    the source as `known`, and its values come back free of the rounding of standardization.
    """
    if isinstance(source, Standardized):
        pieces, source = map(source.undo, pieces), source.parent
        if isinstance(known, Standardized):
            pieces = _with_known(pieces, known.parent)
    while isinstance(source, Patches):
        pieces, source = source.reassembled(pieces), source.whole
    return per_sample(source, pieces, source.sample_shape, source.axes[1:])


def per_sample(
    source: Source, pieces: Iterable[np.ndarray], shape: tuple[int, ...], axes: tuple[Axis, ...]
) -> Result:
    """An array of `shape` for each sample. Samples that were counted along several axes get them back."""
    while isinstance(source, Mapped):
        source = source.parent
    if isinstance(source, Flattened):
        grid = source.grid_shape
        return Result(_regrouped(pieces, grid[1:]), grid + shape, source.grid_axes + axes)
    return Result(pieces, (len(source), *shape), (source.axes[0], *axes))


def _with_known(pieces: Iterable[np.ndarray], known: Source) -> Iterator[np.ndarray]:
    start = 0
    for piece in pieces:
        values = known.read(start, start + len(piece))
        yield np.where(np.isnan(values), piece, values)
        start += len(piece)


def _regrouped(pieces: Iterable[np.ndarray], group: tuple[int, ...]) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for piece in pieces:
        waiting.append(piece)
        if whole := sum(map(len, waiting)) // prod(group) * prod(group):
            joined = np.concatenate(waiting)
            yield joined[:whole].reshape(-1, *group, *piece.shape[1:])
            waiting = [joined[whole:]]
