"""Which picture suits an array, given what its axes mean: an image, a curve, bars or a colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np
from matplotlib import colormaps

from tensoratoms.sources.base import Axis

MOST_PIXELS = 320  # Along one side of an image.
MOST_SLICES = 6  # Of a volume or a clip, side by side.
MOST_BARS = 12
_MISSING = 205  # A grey that neither colour map contains.

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Picture:
    """What to draw, in terms that Matplotlib and HTML can both follow.

    `values` holds RGB bytes for an image or a colour, and heights for a curve or bars.
    `positions` holds a curve's x values or the bars' labels. `aspect` is an image's width over its height,
    and `ticks` names its rows and its columns where they are a few categories.
    """

    kind: Literal["image", "color", "curve", "bars"]
    title: str
    values: np.ndarray
    positions: np.ndarray
    aspect: float = 1.0
    ticks: tuple[np.ndarray | None, np.ndarray | None] = (None, None)


def color_axis(axes: Sequence[Axis], shape: Sequence[int]) -> int | None:
    """Which axis holds red, green and blue. In unlabelled data it is the last of three or more, if 3 long."""
    for index, (axis, size) in enumerate(zip(axes, shape, strict=True)):
        unlabelled_last = axis.kind == "index" and axis.labels is None and index == len(shape) - 1 >= 2
        if size == 3 and (axis.kind == "color" or unlabelled_last):
            return index
    return None


def image_axes(axes: Sequence[Axis], shape: Sequence[int]) -> list[int]:
    """The axes that belong in one image: the spatial ones, or else exactly two unlabelled ones."""
    color = color_axis(axes, shape)
    candidates = [index for index, size in enumerate(shape) if size > 1 and index != color]
    spatial = [index for index in candidates if axes[index].kind == "space"]
    unlabelled = [index for index in candidates if axes[index].kind == "index" and not _is_text(axes[index])]
    return spatial if len(spatial) >= 2 else unlabelled if len(unlabelled) == 2 else []


def picture_of(
    values: np.ndarray, axes: Sequence[Axis], span: Span | None = None, in_order: bool = False
) -> Picture:
    """The picture of one array.

    `span` gives the values at the two ends of an image's colour scale. Of too many bars the largest are
    kept or, with `in_order`, the first, so that two pictures can be compared.
    """
    kept = [index for index, size in enumerate(values.shape) if size > 1] or [0]
    values, axes = values.reshape([values.shape[index] for index in kept]), [axes[index] for index in kept]
    span = span or span_of(values)
    if values.ndim > 1 and not in_order and all(axis.kind == "category" for axis in axes):
        return _bars(values, axes, in_order)
    if values.ndim > 1:
        return _image(values, axes, span)
    (axis,) = axes
    if color_axis(axes, values.shape) is not None:
        return Picture("color", axis.name, paint(values[None, None], span), np.arange(3))
    few = len(values) <= (6 if axis.kind == "index" else 1)
    if few or axis.kind in ("category", "color") or (_is_text(axis) and axis.kind != "time"):
        return _bars(values, axes, in_order)
    return Picture("curve", axis.name, values, positions_along(axis, len(values)))


def positions_along(axis: Axis, size: int) -> np.ndarray:
    """Where a curve's points go: the axis's numbers or dates if they run one way, or else 0, 1, 2, ..."""
    if axis.labels is not None and (labels := np.asarray(axis.labels)).dtype.kind in "iufM":
        steps = np.diff(labels.astype(float))
        if (steps > 0).all() or (steps < 0).all():
            return labels
    return np.arange(size)


def label_text(labels: np.ndarray) -> np.ndarray:
    """Labels as text, without the digits of a date or a number that say nothing."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, "auto")
    return np.array([f"{label:g}" for label in labels]) if labels.dtype.kind == "f" else labels.astype(str)


def span_of(values: np.ndarray, signed: bool | None = None) -> Span:
    """A colour scale from zero to the largest value or, for signed values, one centred on zero."""
    peak = float(np.nanmax(np.abs(values), initial=0)) or 1.0
    return (-peak if ((values < 0).any() if signed is None else signed) else 0.0), peak


def paint(values: np.ndarray, span: Span) -> np.ndarray:
    """RGB bytes for a (rows, columns) or (rows, columns, 3) array. Missing values are grey."""
    low, high = span
    levels = np.rint(255 * np.clip(np.nan_to_num((values - low) / (high - low)), 0, 1)).astype(np.uint8)
    pixels = levels if values.ndim == 3 else _PALETTES[low == -high][levels]
    pixels[np.isnan(values)] = _MISSING
    return pixels


_PALETTES = [colormaps[name](np.arange(256), bytes=True)[:, :3] for name in ("magma", "RdBu_r")]


def mosaic(tiles: Sequence[np.ndarray], columns: int, gap: int = 1) -> np.ndarray:
    """RGB images of one size, in rows, on white."""
    height, width = (size + gap for size in tiles[0].shape[:2])
    sheet = np.full((-(-len(tiles) // columns) * height, columns * width, 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + height - gap, left : left + width - gap] = tile
    return sheet[: len(sheet) - gap, : columns * width - gap]


def envelope(picture: Picture, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A curve as at most `most` points that keep its peaks and troughs."""
    if len(picture.values) <= most:
        return picture.positions, picture.values
    starts = np.linspace(0, len(picture.values), most // 2, endpoint=False).astype(int)
    ends = [extreme.reduceat(picture.values, starts) for extreme in (np.fmin, np.fmax)]
    return np.repeat(picture.positions[starts], 2), np.column_stack(ends).ravel()


def shrink(values: np.ndarray, along: Sequence[int], step: int) -> np.ndarray:
    """Average blocks of `step` entries along some axes."""
    for index in along if step > 1 else ():
        starts = np.arange(0, values.shape[index], step)
        counts = np.add.reduceat(~np.isnan(values), starts, index)
        with np.errstate(invalid="ignore"):
            values = np.add.reduceat(np.nan_to_num(values), starts, index) / counts
    return values


def _is_text(axis: Axis) -> bool:
    return axis.labels is not None and np.asarray(axis.labels).dtype.kind in "OSUT"


def _labels(axis: Axis, size: int) -> np.ndarray:
    return np.arange(size) if axis.labels is None else np.asarray(axis.labels)


def _bars(values: np.ndarray, axes: Sequence[Axis], in_order: bool) -> Picture:
    title, shown = ", ".join(axis.name for axis in axes), np.arange(min(values.size, MOST_BARS))
    if values.size > MOST_BARS:
        title += f" ({'first' if in_order else 'largest'} {MOST_BARS} of {values.size:,})"
        shown = shown if in_order else np.argsort(-np.abs(values), axis=None, kind="stable")[:MOST_BARS]
    places = np.unravel_index(shown, values.shape)
    names = [
        label_text(_labels(axis, size)[at]) for axis, size, at in zip(axes, values.shape, places, strict=True)
    ]
    return Picture(
        "bars", title, values[places], np.array([", ".join(name) for name in zip(*names, strict=True)])
    )


def _image(values: np.ndarray, axes: Sequence[Axis], span: Span) -> Picture:
    color = color_axis(axes, values.shape) if values.ndim > 2 else None
    flat = [index for index in range(values.ndim) if index != color]
    spatial = image_axes(axes, values.shape)
    # Of a volume, show the two longest sides.
    rows, columns = sorted(sorted(spatial or flat, key=lambda index: values.shape[index])[-2:])
    others = [index for index in flat if index not in (rows, columns)]
    title = f"{axes[rows].name} \N{MULTIPLICATION SIGN} {axes[columns].name}"
    values = values.transpose([*others, rows, columns, *([] if color is None else [color])])
    stack, plane = values.shape[: len(others)], values.shape[len(others) :]
    chosen = np.linspace(0, prod(stack) - 1, min(prod(stack), MOST_SLICES)).round().astype(int)
    slices = np.stack([values[np.unravel_index(index, stack) if others else ()] for index in chosen])
    if axes[rows].name.lower().startswith("lat") and axes[rows].labels is not None:
        latitudes = positions_along(axes[rows], plane[0])
        slices = slices[:, ::-1] if latitudes[0] < latitudes[-1] else slices  # North is up.
    for side in (1, 2):
        slices = shrink(slices, [side], -(-plane[side - 1] // MOST_PIXELS))
    if others:
        title += f", at {len(chosen)} of {prod(stack):,} steps of {', '.join(axes[i].name for i in others)}"
    pixels = mosaic([paint(values, span) for values in slices], len(slices), 1 + slices.shape[2] // 40)
    aspect = min(plane[1] / plane[0], 6.0)
    if aspect < 0.5:  # A tall image wastes the page, and only space has a true shape to keep.
        aspect = 0.5 if axes[rows].kind == "space" else 1.0
    aspect *= pixels.shape[1] / slices.shape[2]
    down, across = (
        label_text(_labels(axes[index], size))
        if axes[index].kind == "category" and size <= MOST_BARS
        else None
        for index, size in ((rows, plane[0]), (columns, plane[1]))
    )
    return Picture("image", title, pixels, chosen, aspect, (down, None if others else across))
