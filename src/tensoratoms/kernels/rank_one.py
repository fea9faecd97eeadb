"""Rank-one atoms: spelling them out, and contracting arrays with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.simd import pointer


def khatri_rao(factors: Sequence[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
    """The flat atoms of one or more `(Ik, R)` factors, as the columns of a C-ordered matrix."""
    result = np.ascontiguousarray(factors[0], dtype)
    for factor in factors[1:]:
        left, result = result, np.empty((len(result) * len(factor), factor.shape[1]), dtype)
        _row_products(left, np.ascontiguousarray(factor, dtype), result)
    return result


def contract_atoms(sums: np.ndarray, factors: Sequence[np.ndarray], mode: int) -> np.ndarray:
    """Contract row `r` of `sums`, a flat sample, with column `r` of every factor but that of `mode`."""
    rank = len(sums)
    left, right = (
        khatri_rao(side) if side else np.ones((1, rank)) for side in (factors[:mode], factors[mode + 1 :])
    )
    result = np.empty((len(factors[mode]), rank))
    _contract_atoms(sums, left, right, result, np.empty((len(result) + 1) * len(right)))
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
    sums: np.ndarray, left: np.ndarray, right: np.ndarray, result: np.ndarray, work: np.ndarray
) -> None:
    size, rank = result.shape
    trailing = len(right)
    weights, slab = pointer(work, 0), pointer(work, trailing)
    for atom in range(rank):
        source, scale = pointer(sums, atom * sums.shape[1]), left[0, atom]
        if len(left) > 1:
            for index in range(size * trailing):
                slab[index] = 0.0
            for a in range(len(left)):
                line, weight = pointer(source, a * size * trailing), left[a, atom]
                for index in range(size * trailing):
                    slab[index] += weight * line[index]
            source, scale = slab, 1.0
        for b in range(trailing):
            weights[b] = scale * right[b, atom]
        for row in range(size):
            line, value = pointer(source, row * trailing), 0.0
            for b in range(trailing):
                value += line[b] * weights[b]
            result[row, atom] = value
