"""Inpainting a whole image: tile by tile, and from coarse to fine where holes are wider than a patch."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import correlate1d

from tensoratoms.tasks.restoration.channels import pixel_rows
from tensoratoms.tasks.restoration.pyramid import SPACE, double, halve, smooth_fill
from tensoratoms.tasks.restoration.tiles import Progress, Region, restore_tiles

# (start, missing, progress) -> estimate, on values that span about 1
Refine = Callable[[np.ndarray, np.ndarray, Progress], np.ndarray]

_WIDE = 8
_COARSE_SHARE = 0.25  # Of the progress bar.
_NEARBY_FRAMES = [0.1, 1, 0, 1, 0.1]
_OUTLIER = 1e6  # In spans. Squares of larger values would come close to overflowing float32.


def fill(values: np.ndarray, missing: np.ndarray, refine: Refine, progress: Progress) -> None:
    """Overwrite the `missing` entries of `values` with estimates."""
    coarse, done = None, 0.0
    if max(values.shape[axis] for axis in SPACE) <= _WIDE:
        coarse = smooth_fill(*halve(values, missing, SPACE))
    elif _has_wide_hole(missing):
        coarse, still_missing = halve(values, missing, SPACE)
        done = _COARSE_SHARE
        fill(coarse, still_missing, refine, lambda fraction: progress(done * fraction))

    def restore(region: Region, progress: Progress) -> np.ndarray:
        hidden, tile = (
            missing[region],
            values[region].astype(np.result_type(values.dtype, np.float32), order="C"),
        )
        if coarse is not None:
            tile = _with_detail(double(coarse, region, SPACE), tile, hidden)
        usable = np.broadcast_to(~hidden | (coarse is not None), tile.shape)
        low = tile.min((0, 1, 3), keepdims=True, where=usable, initial=np.inf)
        high = tile.max((0, 1, 3), keepdims=True, where=usable, initial=-np.inf)
        sample = pixel_rows(tile)[pixel_rows(usable)]
        bottom, top = np.percentile(sample if sample.size else low, [0.5, 99.5]).astype(tile.dtype)
        span = top - bottom or high.max() - low.min() or 1
        start = (
            ((np.where(usable, tile, bottom) - bottom) / span).clip(-_OUTLIER, _OUTLIER).astype(np.float32)
        )
        start = smooth_fill(start, hidden) if coarse is None else start
        return (refine(start, hidden, progress).astype(tile.dtype) * span + bottom).clip(low, high)

    restore_tiles(values, missing, restore, lambda fraction: progress(done + (1 - done) * fraction))


def _has_wide_hole(missing: np.ndarray) -> bool:
    """Whether some square of a grid is missing altogether. If not, every tile has known entries."""
    for axis in SPACE:
        starts = np.arange(0, max(1, missing.shape[axis] - _WIDE + 1), _WIDE)
        missing = np.logical_and.reduceat(missing, starts, axis)
    return bool(missing.any())


def _with_detail(blurred: np.ndarray, values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """`values`, with `blurred` in its holes, plus the detail that nearby frames show in the same place."""
    start = np.where(missing, blurred, values)
    if values.shape[1] == 1:
        return start
    detail, weights = (
        correlate1d(part, _NEARBY_FRAMES, axis=1, mode="constant")
        for part in (start - blurred, np.float32(~missing))
    )
    low, high = start.min((0, 1, 3), keepdims=True), start.max((0, 1, 3), keepdims=True)
    return (start + missing * detail / np.maximum(weights, 1e-6)).clip(low, high)
