"""Cutting a large tensor into overlapping blocks, and the levels that all blocks share."""

from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

# A block needs about 35 bytes for each entry while it is being filled.
TILE_ENTRIES = 1 << 23
_MARGIN = 24


class Tile(NamedTuple):
    """`outer` is read, and its part `inner` (counted from its own corner) is written to `target`."""

    outer: tuple[slice, ...]
    inner: tuple[slice, ...]
    target: tuple[slice, ...]


def tiles(shape: tuple[int, ...], whole_axis: int | None) -> list[Tile]:
    """Blocks of at most `TILE_ENTRIES`, margins aside, that never cut `whole_axis`. Long axes go first."""
    parts = [1] * len(shape)
    while prod(sizes := [-(-size // count) for size, count in zip(shape, parts, strict=True)]) > TILE_ENTRIES:
        axis = max(range(len(shape)), key=lambda axis: 0 if axis == whole_axis else sizes[axis])
        if sizes[axis] == 1 or axis == whole_axis:
            break
        parts[axis] += 1
    cuts: list[list[tuple[slice, ...]]] = []
    for size, count in zip(shape, parts, strict=True):
        margin = min(_MARGIN, size // count // 8)
        cuts.append([])
        for start, stop in pairwise(size * part // count for part in range(count + 1)):
            low, high = max(0, start - margin), min(size, stop + margin)
            cuts[-1].append((slice(low, high), slice(start - low, stop - low), slice(start, stop)))
    return [Tile(*zip(*slices, strict=True)) for slices in product(*cuts)]


def read_block(data: Any, block: tuple[slice, ...]) -> np.ndarray:
    """A block of an array as floats in C order, with NaN for masked entries."""
    part = data[block]
    dtype = np.result_type(part.dtype, np.float32)
    if np.ma.is_masked(part):
        part = part.astype(dtype).filled(np.nan)
    return np.ascontiguousarray(part, dtype)


class Levels(NamedTuple):
    """The mean, spread and least of the known values, of each variable or of all. No values: a NaN mean."""

    mean: np.ndarray
    spread: np.ndarray
    least: np.ndarray


def measure_levels(data: Any, blocks: list[Tile], variable_axis: int | None) -> Levels:
    """Read the data once, and refuse infinities."""
    counts, means, spreads, lows = [], [], [], []
    for tile in blocks:
        block = read_block(data, tile.target)
        if (infinite := np.isinf(block)).any():
            local = np.unravel_index(infinite.argmax(), block.shape)
            position = tuple(int(index + span.start) for index, span in zip(local, tile.target, strict=True))
            raise ValueError(f"The value at {position} is infinite. Replace it with NaN to have it filled.")
        for part in [block] if variable_axis is None else np.moveaxis(block, variable_axis, 0):
            part = part.ravel()
            seen = part[np.flatnonzero(~np.isnan(part))].astype(float)
            counts.append(len(seen))
            means.append(seen.mean() if len(seen) else 0)
            spreads.append(seen.var() if len(seen) else 0)
            lows.append(seen.min(initial=np.inf))
    count, mean, variance, low = np.reshape([counts, means, spreads, lows], (4, len(blocks), -1))
    with np.errstate(invalid="ignore"):
        share = count / count.sum(0)
    overall = (share * mean).sum(0)
    spread = np.sqrt((share * (variance + (mean - overall) ** 2)).sum(0))
    shape = [-1 if axis == variable_axis else 1 for axis in range(data.ndim)]
    return Levels(overall.reshape(shape), spread.reshape(shape), low.min(0).reshape(shape))
