"""Grey straight from the planes of a YUV frame, with no RGB frame in between."""

import re
from functools import cache
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.sources.steps import LUMA

# The shares of red and blue in Y, by the number of the frame's matrix in ITU-T H.273.
# Number 2 is "unspecified", which FFmpeg takes for BT.601.
_MATRICES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))
_PLANES_OF_BYTES = re.compile(r"yuvj?4(20|22|44)p")
_FULL_RANGE = 2


def has_luma(frame: Any) -> bool:
    """Whether `write_luma` knows this frame's layout and colour matrix."""
    return bool(_PLANES_OF_BYTES.fullmatch(frame.format.name)) and frame.colorspace in _MATRICES


def write_luma(frame: Any, grey: np.ndarray) -> None:
    """Fill contiguous bytes of shape `(height, width)` with 0.299 R + 0.587 G + 0.114 B, rounded."""
    full = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
    luma, blue, red = (np.frombuffer(each, np.uint8).reshape(each.height, -1) for each in frame.planes)
    halved = frame.planes[1].height < frame.height, frame.planes[1].width < frame.width
    _weigh(luma, blue, red, *map(int, halved), _weights(frame.colorspace, full), grey)


@cache
def _weights(matrix: int, full_range: bool) -> tuple[int, ...]:
    """Grey as a sum of Y, Cb, Cr and a constant, in units of 2**-16. Under BT.601, Cb and Cr cancel."""
    red, blue = _MATRICES[matrix]
    green = 1 - red - blue
    black, luma_gain, chroma_gain = (0, 1, 1) if full_range else (16, 255 / 219, 255 / 224)
    of_blue = chroma_gain * 2 * (1 - blue) * (LUMA[2] - LUMA[1] * blue / green)
    of_red = chroma_gain * 2 * (1 - red) * (LUMA[0] - LUMA[1] * red / green)
    constant = 0.5 - black * luma_gain - 128 * (of_blue + of_red)
    return tuple(round(weight * 2**16) for weight in (luma_gain, of_blue, of_red, constant))


@kernel
def _weigh(
    luma: np.ndarray,
    blue: np.ndarray,
    red: np.ndarray,
    row_shift: int,
    column_shift: int,
    weights: tuple[int, ...],
    grey: np.ndarray,
) -> None:
    of_luma, of_blue, of_red, constant = weights
    height, width = grey.shape
    rest = np.full(width + 1, constant, np.int32)
    for y in range(height):
        row = y >> row_shift
        if (of_blue or of_red) and y == row << row_shift:
            if column_shift:
                for x in range((width + 1) // 2):
                    rest[2 * x] = rest[2 * x + 1] = constant + of_blue * blue[row, x] + of_red * red[row, x]
            else:
                for x in range(width):
                    rest[x] = constant + of_blue * blue[row, x] + of_red * red[row, x]
        for x in range(width):
            level = np.int32(of_luma * luma[y, x] + rest[x])
            grey[y, x] = min(max(level, np.int32(0)), np.int32(255 << 16)) >> 16
