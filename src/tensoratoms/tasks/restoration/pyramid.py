"""Halving and doubling with missing entries, and the smooth fill that they give."""

from itertools import product

import numpy as np
from scipy import ndimage

SPACE = (0, 3)
_SWEEPS = 3


def halve(values: np.ndarray, missing: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Means of the known entries in blocks of two along `axes`, and the blocks that have none."""
    even = tuple(slice(None, None, 2 if axis in axes else 1) for axis in range(4))
    sums = np.zeros(values[even].shape, np.result_type(values.dtype, np.float32))
    counts = np.zeros(missing[even].shape, np.uint8)
    for starts in product(*[(0, 1) if axis in axes else (0,) for axis in range(4)]):
        part = tuple(slice(start, None, along.step) for start, along in zip(starts, even, strict=True))
        known = ~missing[part]
        target = tuple(slice(size if axis != 2 else None) for axis, size in enumerate(known.shape))
        sums[target] += np.where(known, values[part], 0)
        counts[target] += known
    sums /= np.maximum(counts, 1)
    return sums, counts == 0


def double(coarse: np.ndarray, region: tuple[slice, ...], axes: tuple[int, ...]) -> np.ndarray:
    """`region` of the array that `halve` made `coarse` from, by linear interpolation."""
    halves = tuple(
        slice(max(0, part.start // 2 - 1), part.stop // 2 + 1) if axis in axes else part
        for axis, part in enumerate(region)
    )
    fine = coarse[halves]
    for axis in axes:
        places = np.arange(region[axis].start, region[axis].stop)
        near = places // 2 - halves[axis].start
        far = near + 2 * (places % 2) - 1
        fine = 0.75 * fine.take(near, axis) + 0.25 * fine.take(far, axis, mode="clip")
    return fine


def smooth_fill(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A rough harmonic interpolation of each channel, over space and frames."""
    axes = tuple(axis for axis in (0, 1, 3) if values.shape[axis] > 1)
    if not axes or not missing.any():
        return np.where(missing, 0, values)
    whole = tuple(slice(0, size) for size in values.shape)
    filled = np.where(missing, double(smooth_fill(*halve(values, missing, axes)), whole, axes), values)
    for _ in range(_SWEEPS):
        np.copyto(filled, ndimage.uniform_filter(filled, 3, mode="nearest", axes=axes), where=missing)
    return filled
