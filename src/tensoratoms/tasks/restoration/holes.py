"""Inpainting a whole image: tile by tile, and from coarse to fine where holes are wider than a patch."""

from collections.abc import Callable

import numpy as np

from tensoratoms.tasks.restoration.channels import pixel_rows
from tensoratoms.tasks.restoration.pyramid import SPACE, double, halve, smooth_fill
from tensoratoms.tasks.restoration.tiles import Progress, Region, restore_tiles

# (start, missing, progress) -> estimate, on values that span about 1
Refine = Callable[[np.ndarray, np.ndarray, Progress], np.ndarray]

WIDE = 8
_COARSE_SHARE = 0.25
_OUTLIER = 1e6  # In spans. Squares of larger values would come close to overflowing float32.


def blank_blocks(missing: np.ndarray, side: int) -> np.ndarray:
    """For each square of a grid, whether all of it is missing."""
    for axis in SPACE:
        starts = np.arange(0, max(1, missing.shape[axis] - side + 1), side)
        missing = np.logical_and.reduceat(missing, starts, axis)
    return missing


def fill(
    values: np.ndarray, missing: np.ndarray, out: np.ndarray, refine: Refine, progress: Progress
) -> None:
    """Write estimates of the `missing` entries into `out`, which may be `values` itself."""
    coarse, done = None, 0.0
    if max(values.shape[axis] for axis in SPACE) <= WIDE:
        coarse = smooth_fill(*halve(values, missing, SPACE))
    elif blank_blocks(missing, WIDE).any():
        coarse, still_missing = halve(values, missing, SPACE)
        done = _COARSE_SHARE
        fill(coarse, still_missing, coarse, refine, lambda fraction: progress(done * fraction))

    def restore(region: Region, progress: Progress) -> np.ndarray:
        hidden = missing[region]
        known = np.where(
            hidden, 0, values[region].astype(np.result_type(values.dtype, np.float32), order="C")
        )
        start = (
            smooth_fill(known, hidden)
            if coarse is None
            else np.where(hidden, double(coarse, region, SPACE), known)
        )
        return _in_own_units(refine, start, hidden, progress)

    restore_tiles(out, missing, restore, lambda fraction: progress(done + (1 - done) * fraction))


def _in_own_units(refine: Refine, start: np.ndarray, missing: np.ndarray, progress: Progress) -> np.ndarray:
    """Call `refine` on values from about 0 to 1, and keep its result within each channel's range."""
    low, high = (extreme(start, axis=(0, 1, 3), keepdims=True) for extreme in (np.min, np.max))
    bottom, top = np.percentile(pixel_rows(start), [0.5, 99.5]).astype(start.dtype)
    span = top - bottom or high.max() - low.min()
    if not span:
        return start
    scaled = ((start - bottom) / span).clip(-_OUTLIER, _OUTLIER).astype(np.float32, order="C")
    return (refine(scaled, missing, progress) * span + bottom).clip(low, high)
