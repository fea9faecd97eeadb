"""Tiles that bound the memory, and fade into each other so that no seam shows."""

from collections.abc import Callable
from itertools import pairwise, product
from math import isqrt

import numpy as np

from tensoratoms.tasks.progress import Progress, share_of

Region = tuple[slice, ...]

_ENTRIES = 1 << 23
_SIDES = 64, 1024
_FRAMES = 16
# For each axis: the context that a tile sees on both sides, and how far it fades into the tile before it.
_HALO = (24, 2, 0, 24)
_FADE = (16, 0, 0, 16)


def bounds(wanted: np.ndarray) -> Region | None:
    """The smallest box around the true entries. It takes in every channel."""
    box = [slice(None)] * 4
    for axis in (0, 1, 3):
        found = np.flatnonzero(wanted[tuple(box)].any(axis=tuple({0, 1, 2, 3} - {axis})))
        if not found.size:
            return None
        box[axis] = slice(int(found[0]), int(found[-1]) + 1)
    return tuple(box)


def grown(box: Region, margins: tuple[int, ...], shape: tuple[int, ...]) -> Region:
    edges = (part.indices(size)[:2] for part, size in zip(box, shape, strict=True))
    return tuple(
        slice(max(0, start - margin), min(size, stop + margin))
        for (start, stop), margin, size in zip(edges, margins, shape, strict=True)
    )


def _shifted(box: Region, by: Region, sign: int) -> Region:
    return tuple(
        part if axis == 2 else slice(part.start + sign * origin.start, part.stop + sign * origin.start)
        for axis, (part, origin) in enumerate(zip(box, by, strict=True))
    )


def _tiles(shape: tuple[int, ...]) -> list[Region]:
    """Tiles in reading order, each reaching back over the stretch in which it fades in."""
    side = int(np.clip(isqrt(_ENTRIES // (min(shape[1], _FRAMES) * shape[2])), *_SIDES))
    cuts = []
    for size, longest, fade in zip(shape, (side, _FRAMES, shape[2], side), _FADE, strict=True):
        edges = np.linspace(0, size, -(-size // longest) + 1).astype(int).tolist()
        cuts.append([slice(max(0, start - fade), stop) for start, stop in pairwise(edges)])
    return list(product(*cuts))


def _fade_in(tile: Region, box: Region) -> np.ndarray:
    """The weight, over `box`, of a tile's result against that of the tiles before it."""
    rows, columns = (
        np.minimum(1, (np.arange(box[axis].start, box[axis].stop) - tile[axis].start + 0.5) / _FADE[axis])
        if tile[axis].start
        else np.ones(1)
        for axis in (0, 3)
    )
    return (rows[:, None, None, None] * columns).astype(np.float32)


def _castable(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return values
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # The largest 64-bit integers round up to a float that would overflow.
    return np.rint(values).clip(low, high if float(high) == high else np.nextafter(float(high), 0))


def restore_tiles(
    out: np.ndarray,
    wanted: np.ndarray,
    restore: Callable[[Region, Progress], np.ndarray],
    progress: Progress,
    least: int = 0,
) -> None:
    """Set the `wanted` entries of `out` to what `restore(region, progress)` gives for regions around them.

    A region extends at least `least` entries past them, where the array does.
    """
    jobs = [(tile, _shifted(box, tile, 1)) for tile in _tiles(out.shape) if (box := bounds(wanted[tile]))]
    for number, (tile, box) in enumerate(jobs):
        region = grown(box, tuple(max(halo, least) for halo in _HALO), out.shape)
        result = restore(region, share_of(progress, number, len(jobs)))[_shifted(box, region, -1)]
        weight = _fade_in(tile, box)
        if (weight < 1).any():
            result = weight * result + (1 - weight) * np.where(wanted[box] & (weight < 1), out[box], 0)
        np.copyto(out[box], _castable(result, out.dtype), casting="unsafe", where=wanted[box])
