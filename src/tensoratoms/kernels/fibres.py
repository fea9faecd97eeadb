"""A draw of a mode's fibres that keeps their second moments."""

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.rows import dot, frozen
from tensoratoms.kernels.simd import fma, lanes, load_as, pointer, splat, store_some


def drawn_fibres(stacked: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Unit-norm fibres `stacked[a, :, b]` as rows: one from each of equal shares of the sum of squares.

    `offsets`, in [0, 1), say where in each share.
    """
    fibres = np.zeros((len(offsets), stacked.shape[1]), stacked.dtype)
    energy = np.empty(len(stacked) * stacked.shape[2])
    _draw(frozen(np.ascontiguousarray(stacked)), offsets, energy, fibres)
    return fibres


@kernel
def _draw(stacked: np.ndarray, offsets: np.ndarray, energy: np.ndarray, fibres: np.ndarray) -> None:
    leading, size, trailing = stacked.shape
    for a in range(leading):
        slab = pointer(stacked, a * size * trailing)
        if trailing == 1:
            energy[a] = dot(slab, slab, size)
        for b in range(0, 0 if trailing == 1 else trailing, lanes(energy)):
            sums = splat(energy, 0)
            for i in range(size):
                value = load_as(energy, slab, i * trailing + b, trailing - b)
                sums = fma(value, value, sums)
            store_some(energy, a * trailing + b, trailing - b, sums)
    share = 0.0
    for fibre in range(len(energy)):
        share += energy[fibre]
    share, fibre, reached = share / len(offsets), 0, energy[0]
    for draw in range(len(offsets)):
        while reached <= (draw + offsets[draw]) * share and fibre + 1 < len(energy):
            fibre += 1
            reached += energy[fibre]
        a, b = divmod(fibre, trailing)
        for i in range(size if energy[fibre] > 0 else 0):
            fibres[draw, i] = stacked[a, i, b] / np.sqrt(energy[fibre])
