"""From the caller's array and mask to `(rows, frames, channels, columns)`, with every check on the way."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

Quality = Literal["fast", "balanced", "best"]

MOST_CHANNELS = 4096
MOST_COLOURS = 4


@dataclass(frozen=True)
class Layout:
    """Which axes of an image, cube or video are which."""

    shape: tuple[int, ...]
    channel_axis: int | None

    @classmethod
    def of(
        cls, shape: tuple[int, ...], channel_axis: int | None, mask_shape: tuple[int, ...] = ()
    ) -> "Layout":
        order = len(shape)
        if channel_axis is None and order > 2:
            masks_pixels = mask_shape == shape[:-1] and mask_shape != shape[1:]
            channel_axis = -1 if order > 3 or shape[-1] <= MOST_COLOURS or masks_pixels else None
        if channel_axis is not None and not -order <= channel_axis < order:
            raise ValueError(f"channel_axis={channel_axis} is out of range for an array of shape {shape}.")
        if order - (channel_axis is not None) not in (2, 3) or 0 in shape:
            raise ValueError(
                f"Expected (rows, columns) or (frames, rows, columns), with or without a channel axis; got "
                f"shape {shape} and channel_axis={channel_axis}. For other tensors with gaps, use impute."
            )
        if channel_axis is not None and shape[channel_axis] > MOST_CHANNELS:
            raise ValueError(
                f"Axis {channel_axis} of shape {shape} has more than {MOST_CHANNELS} channels, the limit. "
                "Check the channel axis."
            )
        return cls(shape, None if channel_axis is None else channel_axis % order)

    def view(self, array: np.ndarray) -> np.ndarray:
        """`array`, which has the image's axes, as `(rows, frames, channels, columns)`. Nothing is copied."""
        array = array[..., None] if self.channel_axis is None else np.moveaxis(array, self.channel_axis, -1)
        return (array if array.ndim == 4 else array[None]).transpose(1, 0, 3, 2)

    def mask(self, missing: Any) -> np.ndarray:
        """The view of a mask of all entries, of the pixels, or of one frame. It may have one channel."""
        missing = np.asarray(missing)
        if missing.dtype.kind not in "buif":
            raise ValueError(f"The mask must be an array of booleans or numbers; got {missing.dtype}.")
        pixels = tuple(size for axis, size in enumerate(self.shape) if axis != self.channel_axis)
        single = tuple(1 if axis == self.channel_axis else size for axis, size in enumerate(self.shape))
        accepted = list(dict.fromkeys([pixels[-2:], pixels, self.shape]))
        if missing.shape not in (*accepted, single):
            raise ValueError(
                f"The mask has shape {missing.shape}, but an image of shape {self.shape} needs one of shape "
                f"{' or '.join(map(str, accepted))}. Check size, orientation and the channel axis."
            )
        missing = missing.astype(bool, copy=False)
        if missing.ndim < len(self.shape):
            missing = np.broadcast_to(missing, pixels).reshape(single)
        return self.view(missing)


def real_values(image: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The values of `image`, and which of them are NaN or masked, if any."""
    values = np.asarray(np.ma.getdata(image))
    if values.dtype.kind not in "buif":
        raise ValueError(
            f"Expected an array of real numbers; got {values.dtype}. To use a file, read it first."
        )
    unknown = np.ma.getmask(image)
    if values.dtype.kind == "f":
        unknown = unknown | np.isnan(values)
    return values, np.asarray(unknown) if unknown.any() else None


def unknown_entries(layout: Layout, values: np.ndarray, masks: list[Any]) -> np.ndarray:
    """The union of the masks that are not None, as a view. Infinity outside it is an error."""
    views = [layout.mask(mask) for mask in masks if mask is not None]
    unknown = views[0] if views else layout.mask(np.broadcast_to(False, values.shape))
    for view in views[1:]:
        unknown = unknown | view
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        layout.view(infinite)[...] &= ~unknown
        if infinite.any():
            position = tuple(map(int, np.unravel_index(infinite.argmax(), values.shape)))
            raise ValueError(f"The image is infinite at {position}. Replace it by NaN to mark it as missing.")
    return unknown


def check_quality(quality: str) -> None:
    if quality not in get_args(Quality):
        raise ValueError(f"quality must be one of {', '.join(get_args(Quality))}; got {quality!r}.")
