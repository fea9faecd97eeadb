"""Remove white noise from an image, a cube or a video."""

from typing import Any

import numpy as np

from tensoratoms.kernels.threads import using_threads
from tensoratoms.tasks.inpaint import inpaint
from tensoratoms.tasks.progress import Progress, silent
from tensoratoms.tasks.restoration.cleaning import clean_tile
from tensoratoms.tasks.restoration.layout import Layout, Quality, check_quality, real_values, unknown_entries
from tensoratoms.tasks.restoration.noise import noise_levels
from tensoratoms.tasks.restoration.tiles import Region, restore_tiles

# In standard deviations of the noise: the furthest that a value moves, and the largest that is filtered.
_LARGEST_CHANGE = 6
_OUTLIER = 1e6


def denoise(
    image: Any,
    sigma: Any = None,
    *,
    channel_axis: int | None = None,
    quality: Quality = "balanced",
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Remove white Gaussian noise from an image, a hyperspectral cube or a video.

    Parameters
    ----------
    image : array_like of shape (rows, columns) or (frames, rows, columns), with or without a channel axis
        Any real type. NaN and masked entries stay missing.
    sigma : float or one per channel, optional
        The noise's standard deviation, in the image's units. By default it is estimated for each channel.
    channel_axis : int, optional
        The axis of colours or bands. By default it is the last one if that has at most four entries, or if
        the image has four axes.
    quality : {"fast", "balanced", "best"}
        Each step up takes about three times as long.
    n_jobs : int, optional
        Threads; by default all usable cores. They never change the result.
    progress : callable, optional
        Called now and then with the share of the work that is done.

    Returns
    -------
    ndarray
        A new array of the image's shape and type.

    Examples
    --------
    >>> import numpy as np, tensoratoms as ta
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> print(ta.denoise(noisy).std() < 1)
    True
    """
    check_quality(quality)
    values, marked = real_values(image)
    layout = Layout.of(values.shape, channel_axis)
    unknown = unknown_entries(layout, values, [marked])
    with using_threads(n_jobs):
        levels = estimate_noise(image, channel_axis=channel_axis) if sigma is None else sigma
        levels = _checked_levels(levels, layout.view(values).shape[2])
        complete = values if marked is None else inpaint(image, channel_axis=channel_axis, quality="fast")
        noisy = layout.view(complete)
        live = np.flatnonzero(levels)
        scale = levels[live, None].astype(np.result_type(values.dtype, np.float32))

        def restore(region: Region, progress: Progress) -> np.ndarray:
            tile = noisy[region].astype(scale.dtype, order="C")
            centre = np.median(tile[::4, :, live, ::4], axis=(0, 1, 3), keepdims=True)
            standard = (
                ((tile[:, :, live] - centre) / scale).clip(-_OUTLIER, _OUTLIER).astype(np.float32, order="C")
            )
            change = clean_tile(standard, progress, quality) - standard
            tile[:, :, live] += change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE) * scale
            return tile

        result = np.array(values)
        if live.size:
            wanted = np.broadcast_to(True, noisy.shape) if marked is None else ~unknown
            restore_tiles(layout.view(result), wanted, restore, progress or silent)
    return np.ma.array(result, mask=np.ma.getmask(image).copy()) if np.ma.isMaskedArray(image) else result


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> np.ndarray:
    """The standard deviation of white noise in each channel, as `denoise` assumes it by default."""
    values, marked = real_values(image)
    layout = Layout.of(values.shape, channel_axis)
    with using_threads():
        return noise_levels(layout.view(values), unknown_entries(layout, values, [marked]))


def _checked_levels(sigma: Any, channels: int) -> np.ndarray:
    levels = np.asarray(sigma, np.float64)
    if levels.shape not in ((), (1,), (channels,)) or not (np.isfinite(levels) & (levels >= 0)).all():
        raise ValueError(
            f"sigma must be one number, or one for each of the {channels} channel(s), and not negative; got "
            f"{sigma}. It is in the image's own units, such as 25 for a strong noise in 8 bits."
        )
    return np.broadcast_to(levels, channels)
