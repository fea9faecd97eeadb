"""Samples out of an array in which they are interleaved, as in Fortran order or with time last."""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensoratoms.kernels.jit import kernel

_TILE = 64
# Below this many values, NumPy's copy stays in the cache.
_FEW_VALUES = 1 << 16


def is_interleaved(samples: np.ndarray) -> bool:
    """Whether many values of these samples lie side by side with those of the next sample."""
    size = samples.itemsize
    return (
        len(samples) >= 4
        and samples.size >= max(_FEW_VALUES, 2 * len(samples))
        and samples.strides[0] == size <= 8
        and all(stride >= 0 and stride % size == 0 for stride in samples.strides)
    )


def gathered(samples: np.ndarray) -> np.ndarray:
    """A C-ordered copy. NumPy's own would fetch a cache line for each value of interleaved samples."""
    if not is_interleaved(samples):
        return samples.copy()
    size, result = samples.itemsize, np.empty(samples.shape, samples.dtype)
    steps = zip(samples.shape[1:], samples.strides[1:], strict=True)
    places = reduce(np.add.outer, [np.arange(length) * (stride // size) for length, stride in steps]).ravel()
    values = as_strided(samples, (places[-1] + len(samples),), (size,), writeable=False)
    bits = f"u{size}"  # One compilation serves all types of a size.
    _transpose(values.view(bits), places, result.reshape(len(samples), -1).view(bits))
    return result


@kernel
def _transpose(values: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    """`result[k] = values[places + k]`, through a tile that stays in the first cache."""
    tile = np.empty((_TILE, _TILE), result.dtype)
    for left in range(0, len(places), _TILE):
        width = min(_TILE, len(places) - left)
        for top in range(0, len(result), _TILE):
            height = min(_TILE, len(result) - top)
            for entry in range(width):
                source = values[places[left + entry] + top :]
                for sample in range(height):
                    tile[entry, sample] = source[sample]
            for sample in range(height):
                target = result[top + sample, left:]
                for entry in range(width):
                    target[entry] = tile[entry, sample]
