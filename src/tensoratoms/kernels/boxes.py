"""Copying boxes out of a C-ordered array of any order, and averaging them back into one."""

from math import prod
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.rows import frozen
from tensoratoms.kernels.threads import parallel_map, spans

Shape = tuple[int, ...]


def gather_boxes(array: np.ndarray, corners: np.ndarray, box: Shape) -> np.ndarray:
    """The boxes whose first entries are at the rows of `corners`."""
    starts, offsets, length = _runs(array.shape, corners, box)
    if len(starts) and (starts.min() < 0 or starts.max() + offsets[-1] + length > array.size):
        raise IndexError(f"A box of {box} reaches outside an array of shape {array.shape}.")
    result, size = np.empty((len(corners), *box), array.dtype), array.itemsize
    source = frozen(array.reshape(-1).view(np.uint8))
    target = result.reshape(len(result), prod(box)).view(np.uint8)
    starts, offsets = starts * size, offsets * size
    parts = spans(len(result), 4 * target.shape[1])
    parallel_map(lambda part: _copy_runs(source, starts[part], offsets, length * size, target[part]), parts)
    return result


def blend_boxes(
    mean: np.ndarray, count: np.ndarray, corners: np.ndarray, box: Shape, boxes: np.ndarray
) -> None:
    """Take `boxes` into the running `mean` and `count` of each entry, in place, skipping NaN."""
    starts, offsets, length = _runs(mean.shape, corners, box)
    runs = np.array(boxes, np.float64, order="C").reshape(-1, length)
    _blend(mean.reshape(-1), count.reshape(-1), runs, (starts[:, None] + offsets).ravel())


def _runs(shape: Shape, corners: np.ndarray, box: Shape) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each box starts in the flat array, where its contiguous runs lie from there, and their length."""
    steps = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    last_cut = max((axis for axis in range(len(shape)) if box[axis] < shape[axis]), default=0)
    starts, offsets = corners[:, last_cut] * steps[last_cut], np.zeros(1, np.int64)
    for axis in range(last_cut):
        starts += corners[:, axis] * steps[axis]
        offsets = (offsets[:, None] + np.arange(box[axis]) * steps[axis]).ravel()
    return starts, offsets, prod(box[last_cut:])


@intrinsic
def _copy_bytes(context: Any, target: Any, source: Any, count: Any) -> Any:
    """`memcpy` between two addresses."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.void(types.intp, types.intp, types.intp), build


@kernel
def _copy_runs(
    source: np.ndarray, starts: np.ndarray, offsets: np.ndarray, length: int, out: np.ndarray
) -> None:
    origin, target = np.intp(source.ctypes.data), np.intp(out.ctypes.data)
    for start in starts:
        for offset in offsets:
            _copy_bytes(target, origin + start + offset, length)
            target += length


@kernel
def _blend(mean: np.ndarray, count: np.ndarray, runs: np.ndarray, starts: np.ndarray) -> None:
    """A running mean, which unlike a sum and a division is exact when all its terms are equal."""
    for run in range(len(starts)):
        means, counts = mean[starts[run] :], count[starts[run] :]
        for entry in range(runs.shape[1]):
            value = runs[run, entry]
            if value == value:
                counts[entry] += 1
                means[entry] += (value - means[entry]) / counts[entry]
