"""Rank-one atoms: spelling them out, and contracting arrays with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.simd import pointer, scratch


def khatri_rao(factors: Sequence[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
    """The flat atoms of one or more `(Ik, R)` factors, as the columns of a C-ordered matrix."""
    result = np.ascontiguousarray(factors[0], dtype)
    for factor in factors[1:]:
        left, result = result, np.empty((len(result) * len(factor), factor.shape[1]), dtype)
        _row_products(left, np.ascontiguousarray(factor, dtype), result)
    return result


def contract_atoms(sums: np.ndarray, factors: Sequence[np.ndarray], mode: int) -> np.ndarray:
    """Contract row `r` of `sums`, a flat sample, with column `r` of every factor but that of `mode`."""
    result = np.empty(factors[mode].shape)
    sizes = np.array([len(factor) for factor in factors])
    _contract_atoms(
        sums,
        np.ascontiguousarray(np.concatenate(factors)),
        sizes,
        mode,
        result,
        scratch(3 * sums.shape[1], np.float64),
    )
    return result


@kernel
def _row_products(left: np.ndarray, right: np.ndarray, result: np.ndarray) -> None:
    rank = left.shape[1]
    for a in range(len(left)):
        for b in range(len(right)):
            target = pointer(result, (a * len(right) + b) * rank)
            for atom in range(rank):
                target[atom] = left[a, atom] * right[b, atom]


@kernel
def _contract_atoms(
    sums: np.ndarray, factors: np.ndarray, sizes: np.ndarray, mode: int, result: np.ndarray, work: np.ndarray
) -> None:
    """`factors` are stacked. Modes before `mode` are summed out one by one, and those after it at once."""
    entries, weights = sums.shape[1], pointer(work, 0)
    for atom in range(len(sums)):
        source, length, first = pointer(sums, atom * entries), entries, 0
        for other in range(mode):
            length //= sizes[other]
            slab = pointer(work, entries * (1 + other % 2))
            for index in range(length):
                slab[index] = 0.0
            for row in range(sizes[other]):
                line, weight = pointer(source, row * length), factors[first + row, atom]
                for index in range(length if weight else 0):
                    slab[index] += weight * line[index]
            source, first = slab, first + sizes[other]
        weights[0], trailing, first = 1.0, 1, len(factors)
        for other in range(len(sizes) - 1, mode, -1):
            first -= sizes[other]
            for row in range(sizes[other] - 1, -1, -1):
                for index in range(trailing):
                    weights[row * trailing + index] = factors[first + row, atom] * weights[index]
            trailing *= sizes[other]
        for row in range(sizes[mode]):
            line, value = pointer(source, row * trailing), 0.0
            for index in range(trailing):
                value += line[index] * weights[index]
            result[row, atom] = value
