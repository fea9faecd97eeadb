"""Reading chosen rows of a matrix of samples inside kernels, so that shuffling copies nothing."""

from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import fma, lanes, load, load_some, pointer, prefetch, splat, store_some, total

_SHORT_ROW = 512


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view: Numba would compile a kernel once for writable data and again for the rest."""
    view = array.view()
    view.setflags(write=False)
    return view


@inner
def sum_of_squares(values: Any, size: int) -> float:
    """In float64. It is finite only if every value is, so it doubles as the check of the input."""
    result = 0.0
    for index in range(size):
        result += np.float64(values[index]) * np.float64(values[index])
    return result


def row_energies(samples: np.ndarray) -> np.ndarray:
    """The sum of squares of each sample, in float64."""
    energy = np.empty(len(samples))
    _row_energies(frozen(samples.ravel()), samples.size // max(1, len(samples)), energy)
    return energy


@kernel
def _row_energies(values: np.ndarray, size: int, energy: np.ndarray) -> None:
    for row in range(len(energy)):
        energy[row] = sum_of_squares(pointer(values, row * size), size)


@inner
def copy_run(source: Any, target: Any, size: int) -> None:
    for index in range(size):
        target[index] = source[index]


@inner
def dot(left: Any, right: Any, size: int) -> float:
    """For short runs, which LLVM's own loop would leave to its scalar remainder."""
    width, sums, other, index = lanes(left), splat(left, 0), splat(left, 0), 0
    while index + 2 * width <= size:
        sums = fma(load(left, index), load(right, index), sums)
        other = fma(load(left, index + width), load(right, index + width), other)
        index += 2 * width
    while index < size:
        sums = fma(load_some(left, index, size - index), load_some(right, index, size - index), sums)
        index += width
    return total(sums + other)


@inner
def scaled_rows(source: Any, height: int, width: int, scales: Any, target: Any) -> None:
    """`target = source * scales`, row by row. They may be the same matrix."""
    step = lanes(target)
    for row in range(0, height * width, width):
        for column in range(0, width, step):
            left = width - column
            value = load_some(source, row + column, left) * load_some(scales, column, left)
            store_some(target, row + column, left, value)


@inner
def scale_each_row(matrix: Any, height: int, width: int, scales: Any) -> None:
    for row in range(height):
        line, weight = pointer(matrix, row * width), scales[row]
        for column in range(width):
            line[column] *= weight


@inner
def gather(data: Any, size: int, rows: Any, count: int, buffer: Any) -> Any:
    """A pointer to `count` rows end to end: into `data` if they are neighbours there, else to a copy."""
    scattered = False
    for index in range(count):
        scattered |= rows[index] != rows[0] + index
    if not scattered:
        return pointer(data, rows[0] * size)
    for index in range(count):  # Short rows end before the hardware would begin to fetch ahead.
        for entry in range(0, size + 7 if size < _SHORT_ROW else _SHORT_ROW, 8):
            prefetch(data, rows[index] * size + entry)
    for index in range(count):
        copy_run(pointer(data, rows[index] * size), pointer(buffer, index * size), size)
    return buffer
