"""Fill the missing pixels of an image, a cube or a video."""

import warnings
from functools import partial
from typing import Any, Literal

import numpy as np

from tensoratoms.kernels.threads import using_threads
from tensoratoms.tasks.progress import Progress, silent
from tensoratoms.tasks.restoration.filling import fill_tile
from tensoratoms.tasks.restoration.holes import fill
from tensoratoms.tasks.restoration.layout import Layout, Quality, check_quality, real_values, unknown_entries
from tensoratoms.tasks.restoration.tiles import bounds, grown

_CONTEXT, _CONTEXT_FRAMES = 24, 2
_FEWEST_TO_JUDGE = 20


def inpaint(
    image: Any,
    missing: Any = None,
    *,
    channel_axis: int | None = None,
    quality: Quality = "balanced",
    method: Literal["groups", "dictionary"] = "groups",
    model: Any = None,
    nonnegative: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Fill in the unknown values of an image, a hyperspectral cube or a video.

    Parameters
    ----------
    image : array_like of shape (rows, columns) or (frames, rows, columns), with or without a channel axis
        Any real type. NaN and masked entries are missing.
    missing : array_like, optional
        True, or nonzero, where a value is unknown. It has the shape of the image, of the image without its
        channel axis, or of one frame.
    channel_axis : int, optional
        The axis of colours or bands. By default it is the last one if that has at most four entries, if the
        image has four axes, or if the mask lacks just that axis.
    quality : {"fast", "balanced", "best"}
        Each step up takes about three times as long.
    method : {"groups", "dictionary"}
        "groups" learns a Gaussian for each group of similar patches. "dictionary" is the method of Traoré,
        Berar and Rakotomamonjy (2018), which is less exact: sparse codes on one Tucker dictionary.
    model : OnlineTucker or OnlineCP, optional
        For "dictionary": a model fitted on patches, or an unfitted one, of which a copy learns from 8x8
        patches of the damaged image.
    nonnegative : bool
        For "dictionary" without a model: learn nonnegative factors and codes.
    n_jobs : int, optional
        Threads; by default all usable cores. They never change the result.
    progress : callable, optional
        Called now and then with the share of the work that is done.

    Returns
    -------
    ndarray
        A new array of the image's shape and type, in which known values are unchanged.

    Examples
    --------
    >>> import numpy as np, tensoratoms as ta
    >>> stripes = np.tile([0.0, 0.0, 1.0, 1.0], (32, 8))
    >>> stripes[10, 10] = np.nan
    >>> print(ta.inpaint(stripes)[10, 10].round(1))
    1.0
    """
    check_quality(quality)
    if method not in ("groups", "dictionary"):
        raise ValueError(f"method must be 'groups' or 'dictionary'; got {method!r}.")
    if (model is not None) + nonnegative > (method == "dictionary"):
        raise ValueError("model and nonnegative need method='dictionary', and exclude each other.")
    values, marked = real_values(image)
    layout = Layout.of(values.shape, channel_axis, np.shape(missing))
    unknown = unknown_entries(layout, values, [missing, marked])
    result = np.array(values)
    damaged = layout.view(result)
    if not (box := bounds(unknown)):
        return result
    if method == "groups":  # It needs only the surroundings of the damage.
        margin = _CONTEXT + min(box[axis].stop - box[axis].start for axis in (0, 3))
        region = grown(box, (margin, _CONTEXT_FRAMES, 0, margin), damaged.shape)
        damaged, unknown = damaged[region], unknown[region]
    if unknown.shape[2] > 1 and (unknown == unknown[:, :, :1]).all():
        unknown = unknown[:, :, :1]
    _check_mask(damaged, unknown, whole=damaged.size == result.size)
    with using_threads(n_jobs):
        if method == "groups":
            fill(damaged, unknown, partial(fill_tile, quality=quality), progress or silent)
        else:
            from tensoratoms.tasks.restoration.dictionary import fill_from_dictionary  # Loads scikit-learn.

            fill_from_dictionary(damaged, unknown, model, nonnegative, quality, progress or silent)
    return result


def _check_mask(values: np.ndarray, missing: np.ndarray, whole: bool) -> None:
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
    if not whole or share <= 0.5 or missing.shape[2] > 1:
        return
    # Damage is one flat colour, or lies in strokes; the survivors of a random loss lie apart.
    known = values.transpose(0, 1, 3, 2)[~missing[:, :, 0]]
    in_strokes = share > 0.7 and np.count_nonzero(missing[..., 1:] != missing[..., :-1]) < len(known)
    if len(known) >= _FEWEST_TO_JUDGE and (in_strokes or (known == known[0]).all()):
        warnings.warn(
            f"The mask looks inverted: it marks {share:.0%} of the pixels, and the others look like the "
            f"damage. {meaning} To swap the two, use ~missing or --invert.",
            stacklevel=3,
        )
