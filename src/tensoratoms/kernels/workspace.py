"""Memory for kernels to work in."""

import threading
from typing import Any

import numpy as np

_MOST_SCRATCH_BYTES = 2 << 20
_scratch = threading.local()


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts on a cache line, so that no vector access straddles two."""
    itemsize = np.dtype(dtype).itemsize
    raw = np.zeros(size + 64 // itemsize, dtype)
    start = -raw.__array_interface__["data"][0] % 64 // itemsize
    return raw[start : start + size]


def scratch(size: int, dtype: Any, slot: int = 0) -> np.ndarray:
    """An aligned flat array of at least `size` arbitrary entries, until this thread asks for `slot` again."""
    kept: dict[Any, np.ndarray] = _scratch.__dict__
    array = kept.get((dtype, slot))
    if array is None or len(array) < size:
        array = aligned_zeros(size, dtype)
        if array.nbytes <= _MOST_SCRATCH_BYTES:
            kept[dtype, slot] = array
    return array
