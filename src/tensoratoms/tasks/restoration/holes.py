"""Inpainting a whole image: tile by tile, and from coarse to fine where holes are wider than a patch."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import correlate1d

from tensoratoms.tasks.progress import Progress
from tensoratoms.tasks.restoration.channels import pixel_rows
from tensoratoms.tasks.restoration.pyramid import SPACE, double, halve, smooth_fill
from tensoratoms.tasks.restoration.tiles import Region, restore_tiles

# (start, missing, progress) -> estimate, on values that span about 1
Refine = Callable[[np.ndarray, np.ndarray, Progress], np.ndarray]

_WIDE = 8
_COARSE_SHARE = 0.25  # Of the progress bar.
_NEARBY_FRAMES = [0.1, 1, 0, 1, 0.1]
_OUTLIER = 1e6  # In spans. Squares of larger values would come close to overflowing float32.


def fill(values: np.ndarray, missing: np.ndarray, refine: Refine, progress: Progress) -> None:
    """Overwrite the `missing` entries of `values` with estimates."""
    coarse, done = None, 0.0
    if max(values.shape[axis] for axis in SPACE) == 1:  # Only other frames are left to draw on.
        coarse = smooth_fill(*halve(values, missing, ()))
    elif _has_wide_hole(missing):
        coarse, still_missing = halve(values, missing, SPACE)
        done = _COARSE_SHARE
        fill(coarse, still_missing, refine, lambda fraction: progress(done * fraction))

    def restore(region: Region, progress: Progress) -> np.ndarray:
        tile = values[region].astype(np.result_type(values.dtype, np.float32), order="C")
        hidden = missing[region]
        if coarse is None:
            start, unscale = _scaled(tile, ~hidden)
            start = smooth_fill(start, hidden)
        else:
            start, unscale = _scaled(_with_detail(double(coarse, region, SPACE), tile, hidden), np.True_)
        return unscale(refine(start, hidden, progress))

    restore_tiles(values, missing, restore, lambda fraction: progress(done + (1 - done) * fraction))


def _scaled(values: np.ndarray, usable: np.ndarray | np.bool_) -> tuple[np.ndarray, Callable]:
    """Float32 values that mostly run from 0 to 1, and the way back, which stays in each channel's range."""
    usable = np.broadcast_to(usable, values.shape)
    low = values.min((0, 1, 3), keepdims=True, where=usable, initial=np.inf)
    high = values.max((0, 1, 3), keepdims=True, where=usable, initial=-np.inf)
    sample = pixel_rows(values)[pixel_rows(usable)]
    bottom, top = np.percentile(sample if sample.size else low, [0.5, 99.5]).astype(values.dtype)
    span = top - bottom or high.max() - low.min() or 1
    scaled = ((np.where(usable, values, bottom) - bottom) / span).clip(-_OUTLIER, _OUTLIER)
    return scaled.astype(np.float32), lambda new: (new.astype(values.dtype) * span + bottom).clip(low, high)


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
