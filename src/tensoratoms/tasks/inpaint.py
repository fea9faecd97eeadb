"""Fill the missing pixels of an image, a cube or a video."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from tensoratoms.kernels.threads import using_threads
from tensoratoms.tasks.restoration.filling import fill_tile
from tensoratoms.tasks.restoration.holes import fill
from tensoratoms.tasks.restoration.layout import Layout, Quality, check_quality, real_values, unknown_entries
from tensoratoms.tasks.restoration.tiles import Progress, bounds, grown, silent

_CONTEXT = 24


def inpaint(
    image: Any,
    missing: Any = None,
    *,
    channel_axis: int | None = None,
    quality: Quality = "balanced",
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Fill in the unknown values of an image, a hyperspectral cube or a video."""
    check_quality(quality)
    values, marked = real_values(image)
    layout = Layout.of(values.shape, channel_axis, np.shape(missing))
    unknown = unknown_entries(layout, values, [missing, marked])
    result = np.array(values)
    if box := bounds(unknown):
        width = min(box[axis].stop - box[axis].start for axis in (0, 3))
        region = grown(box, (_CONTEXT + width, 2, 0, _CONTEXT + width), layout.view(values).shape)
        damaged, unknown = layout.view(result)[region], unknown[region]
        if unknown.shape[2] > 1 and (unknown == unknown[:, :, :1]).all():
            unknown = unknown[:, :, :1]
        _check_mask(damaged, unknown)
        with using_threads(n_jobs):
            fill(damaged, unknown, damaged, partial(fill_tile, quality=quality), progress or silent)
    return result


def _check_mask(values: np.ndarray, missing: np.ndarray) -> None:
    """Refuse a mask that leaves nothing to learn from, and warn of one that seems to mark the good pixels."""
    meaning = "True, or any value but 0, marks what is missing."
    blank = missing.all(axis=(0, 1, 3))
    if blank.all():
        raise ValueError(f"Every pixel is marked as missing, so there is nothing to fill from. {meaning}")
    if blank.any():
        raise ValueError(
            f"Channel {blank.argmax()} is missing everywhere, so it cannot be known. Leave that channel out."
        )
    share = np.count_nonzero(missing) / missing.size
    if share <= 0.5 or missing.shape[2] > 1:
        return
    rest = values.transpose(0, 1, 3, 2)[~missing[:, :, 0]]
    neighbours_agree = np.count_nonzero(missing[..., 1:] != missing[..., :-1]) < 0.7 * len(rest)
    if len(rest) >= 20 and ((rest == rest[0]).all() or (share > 0.75 and neighbours_agree)):
        warnings.warn(
            f"The mask looks inverted: it marks {share:.0%} of the pixels, and the others look like the damage. "
            f"{meaning} To swap the two, use ~missing or --invert.",
            stacklevel=3,
        )
