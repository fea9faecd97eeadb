"""Rank-one atoms: spelling them out, and contracting arrays with them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.rows import copy_run, dot, scaled_rows
from tensoratoms.kernels.simd import lanes, load_some, pointer, splat, store_some
from tensoratoms.kernels.workspace import scratch


def khatri_rao(factors: Sequence[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
    """The flat atoms of one or more `(Ik, R)` factors, as the columns of a C-ordered matrix."""
    if len(factors) == 1:
        return np.ascontiguousarray(factors[0], dtype)
    sizes = [len(factor) for factor in factors]
    result = np.empty((prod(sizes), factors[0].shape[1]), dtype)
    _khatri_rao(stacked(factors), np.array(sizes), result, np.empty(result.shape[1], dtype))
    return result


def flat_atoms(factors: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """The transpose of `khatri_rao`, in C order: one atom in each row."""
    atoms = np.ascontiguousarray(factors[-1].T, dtype)
    for factor in factors[-2::-1]:
        trailing, atoms = atoms, np.empty((len(atoms), len(factor) * atoms.shape[1]), dtype)
        _outer_rows(np.ascontiguousarray(factor.T, dtype), trailing, atoms)
    return atoms


def contract_atoms(sums: np.ndarray, factors: Sequence[np.ndarray], mode: int) -> np.ndarray:
    """Contract row `r` of `sums`, a flat sample, with column `r` of every factor but that of `mode`."""
    result, sizes = np.empty(factors[mode].shape), np.array([len(factor) for factor in factors])
    _contract_atoms(sums, stacked(factors), sizes, mode, result, scratch(3 * sums.shape[1], np.float64))
    return result


def stacked(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Matrices of one width on top of each other, which is how kernels take any number of them."""
    return np.ascontiguousarray(np.concatenate(matrices), np.float64)


@kernel
def _khatri_rao(factors: np.ndarray, sizes: np.ndarray, result: np.ndarray, spare: np.ndarray) -> None:
    multiply_out(
        pointer(factors, 0), pointer(sizes, 0), len(sizes), len(spare), pointer(result, 0), pointer(spare, 0)
    )


@kernel
def _outer_rows(left: np.ndarray, right: np.ndarray, result: np.ndarray) -> None:
    width = right.shape[1]
    for atom in range(len(left)):
        for index in range(left.shape[1]):
            weight, start = splat(left, left[atom, index]), atom * result.shape[1] + index * width
            for at in range(0, width, lanes(right)):
                store_some(
                    result, start + at, width - at, weight * load_some(right, atom * width + at, width - at)
                )


@kernel
def _contract_atoms(
    sums: np.ndarray, factors: np.ndarray, sizes: np.ndarray, mode: int, result: np.ndarray, work: np.ndarray
) -> None:
    places = pointer(factors, 0), pointer(sizes, 0), pointer(result, 0), pointer(work, 0)
    contract_stacked(sums, places[0], places[1], len(sizes), mode, places[2], places[3])


@inner
def gram_of(matrix: Any, size: int, rank: int, gram: Any) -> None:
    gemm(1, rank, rank, size, (matrix, 1, rank), (matrix, rank, 0), (gram, rank, 0), 0)


@inner
def multiply_by_grams(matrix: Any, grams: Any, order: int, square: int, skipped: int) -> None:
    """Multiply entry by entry with the Gram matrix of every mode but `skipped`. They lie end to end."""
    for mode in range(order):
        for index in range(square if mode != skipped else 0):
            matrix[index] *= grams[mode * square + index]


@inner
def multiply_out(factors: Any, sizes: Any, order: int, rank: int, result: Any, weights: Any) -> None:
    """`khatri_rao` of stacked factors. It grows in place from the last mode on; `weights` is a spare row."""
    row, done = 0, 1
    for mode in range(order):
        row += sizes[mode]
    for atom in range(rank):
        result[atom] = 1.0
    if order:
        done = sizes[order - 1]
        row -= done
        copy_run(pointer(factors, row * rank), result, done * rank)
    for mode in range(order - 2, -1, -1):
        row -= sizes[mode]
        for entry in range(sizes[mode] - 1, -1, -1):
            copy_run(pointer(factors, (row + entry) * rank), weights, rank)
            scaled_rows(result, done, rank, weights, pointer(result, entry * done * rank))
        done *= sizes[mode]


@inner
def contract_stacked(
    sums: np.ndarray, factors: Any, sizes: Any, order: int, mode: int, result: Any, work: Any
) -> None:
    """Modes before `mode` are summed out one by one, and those after it at once. `work` holds three rows."""
    (rank, entries), weights, total = sums.shape, work, 0
    for other in range(order):
        total += sizes[other]
    for atom in range(rank):
        source, length, first = pointer(sums, atom * entries), entries, 0
        for other in range(mode):
            length //= sizes[other]
            slab, column = pointer(work, entries * (1 + other % 2)), pointer(factors, first * rank + atom)
            gemm(1, 1, length, sizes[other], (column, 0, rank), (source, length, 0), (slab, 0, 0), 0)
            source, first = slab, first + sizes[other]
        weights[0], trailing, first = 1.0, 1, total
        for other in range(order - 1, mode, -1):
            first -= sizes[other]
            for row in range(sizes[other] - 1, -1, -1):
                weight = factors[(first + row) * rank + atom]
                for index in range(trailing):
                    weights[row * trailing + index] = weight * weights[index]
            trailing *= sizes[other]
        for row in range(sizes[mode]):
            line = pointer(source, row * trailing)
            result[row * rank + atom] = (
                line[0] * weights[0] if trailing == 1 else dot(line, weights, trailing)
            )
