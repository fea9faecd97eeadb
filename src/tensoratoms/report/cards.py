"""Pictures as plain HTML and SVG. Two hundred Matplotlib figures would take a minute; these take none."""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from tensoratoms.report.page import data_address
from tensoratoms.report.pictures import Picture, envelope, label_text

_MOST_POINTS = 600
_MOST_LOSSLESS_PIXELS = 128 * 128


def card_part(picture: Picture) -> dict[str, Any]:
    """What the `picture` macro of the model's template needs."""
    details = {"curve": _curve, "bars": _bars}.get(picture.kind, _image)(picture)
    return {"kind": picture.kind, "title": picture.title, **details}


def _image(picture: Picture) -> dict[str, Any]:
    image, content = Image.fromarray(picture.values), BytesIO()
    kind = "png" if image.width * image.height <= _MOST_LOSSLESS_PIXELS else "jpeg"
    image.save(content, kind, quality=88)
    address = data_address(content.getvalue(), f"image/{kind}")
    return {"address": address, "aspect": round(picture.aspect, 3), "coarse": kind == "png"}


def _heights(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Values, and zero, as shares of the range that holds them all."""
    low, high = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
    return (np.nan_to_num(values) - low) / (high - low or 1), float(-low / (high - low or 1))


def _curve(picture: Picture) -> dict[str, Any]:
    """Points in a box of 1000 by 100."""
    positions, values = envelope(picture, _MOST_POINTS)
    offsets = positions.astype(float) - positions[:1].astype(float)
    across = offsets / offsets[-1]
    heights, zero = _heights(values)
    points = np.rint(np.column_stack([1000 * across, 100 - 100 * heights])).astype(int)
    ends = picture.positions[[0, -1]]
    if ends.dtype.kind == "M" and abs(np.diff(ends.astype("M8[D]"))[0]) > np.timedelta64(3, "D"):
        ends = ends.astype("M8[D]")
    first, last = label_text(ends)
    return {
        "points": " ".join(map(str, points.ravel().tolist())),
        "zero": round(100 - 100 * zero),
        "first": first,
        "last": last,
        "range": f"{np.nanmin(values):.3g} to {np.nanmax(values):.3g}",
    }


def _bars(picture: Picture) -> dict[str, Any]:
    heights, zero = _heights(picture.values)
    bars = [
        {
            "label": str(label),
            "value": f"{value:.3g}",
            "left": round(100 * min(height, zero), 1),
            "width": round(100 * abs(height - zero), 1),
            "negative": value < 0,
        }
        for label, value, height in zip(picture.positions, picture.values, heights.tolist(), strict=True)
    ]
    return {"bars": bars, "longest": max(map(len, picture.positions))}
