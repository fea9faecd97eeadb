"""Least squares on samples with gaps: normal equations and residuals that skip NaN."""

from typing import Any

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.rows import frozen
from tensoratoms.kernels.simd import (
    absolute,
    lanes,
    load,
    load_as,
    pointer,
    splat,
    store,
    store_some,
    where_greater,
)
from tensoratoms.kernels.workspace import scratch

_DEPTH, _ROWS = 64, 96


def normal_equations(values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress each `values[:, i, :]` on `design`, skipping NaN.

    `values` is `(a, I, b)` and `design` is `(a, J, b)`, both C-ordered and of one type. Returns the Gram
    matrices `(I, J, J)` and the linear terms `(I, J)`, in float64.
    """
    size, rank = values.shape[1], design.shape[1]
    pairs = rank * (rank + 1) // 2
    packed, grams, linear = np.zeros((size, pairs)), np.empty((size, rank, rank)), np.zeros((size, rank))
    work = scratch(_DEPTH * (pairs + rank + 2 * _ROWS) + 16, np.float64)
    _normal_equations(frozen(values), design, packed, grams, linear, work)
    return grams, linear


def compare_rows(data: np.ndarray, rows: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Three rows, over the known entries of each of `data[rows]`: sum of squares, residual, their number."""
    result = np.empty((3, len(rows)))
    _compare_rows(frozen(data), rows, frozen(fitted), result)
    return result


def known_by_row(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares of each row's known entries, and their number."""
    energy, _, count = compare_rows(values, np.arange(len(values)), values)
    return energy, count


def known_by_column(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each column's known entries, and their number."""
    sums, count = np.zeros((2, values.shape[1]))
    _known_by_column(frozen(values), sums, count)
    return sums, count


def filled(values: np.ndarray, fillers: np.ndarray) -> np.ndarray:
    """A copy with the gaps taken from `fillers`, of one row or as many. `np.where` would branch on each."""
    result = np.empty(values.shape, values.dtype)
    _fill(frozen(values), np.array(fillers, values.dtype, order="C", ndmin=2, copy=None), result)
    return result


@kernel
def _known_by_column(values: np.ndarray, sums: np.ndarray, count: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(len(sums)):
            value = np.float64(values[row, column])
            sums[column] += value if value == value else 0.0
            count[column] += 1.0 if value == value else 0.0


@kernel
def _fill(values: np.ndarray, fillers: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(values)):
        spare = pointer(fillers, row * values.shape[1] if len(fillers) > 1 else 0)
        for column in range(values.shape[1]):
            value, filler = values[row, column], spare[column]
            result[row, column] = value if value == value else filler


@kernel
def _compare_rows(data: np.ndarray, rows: np.ndarray, fitted: np.ndarray, result: np.ndarray) -> None:
    for index in range(len(rows)):
        sample, model = pointer(data, rows[index] * data.shape[1]), pointer(fitted, index * data.shape[1])
        energy = residual = count = 0.0
        for entry in range(data.shape[1]):
            value = np.float64(sample[entry])
            known, error = value == value, value - model[entry]
            energy += value * value if known else 0.0
            residual += error * error if known else 0.0
            count += 1.0 if known else 0.0
        result[0, index], result[1, index], result[2, index] = energy, residual, count


@inner
def _split(values: Any, count: int, known: Any, zeroed: Any) -> None:
    zero, one = splat(known, 0), splat(known, 1)
    for index in range(0, count, lanes(known)):
        left = count - index
        value = load_as(known, values, index, left)
        size = absolute(value)
        store_some(known, index, left, where_greater(size, zero - one, one, zero))
        store_some(zeroed, index, left, where_greater(size, zero, value, zero))


@inner
def _pair_products(regressors: Any, count: int, rank: int, products: Any) -> None:
    """The lower triangle of each row's outer product. Each store overruns into what is written next."""
    for row in range(count):
        fibre = pointer(regressors, row * rank)
        for j in range(rank):
            weight = splat(products, fibre[j])
            for other in range(0, j + 1, lanes(products)):
                store(products, other, weight * load(fibre, other))
            products = pointer(products, j + 1)


@kernel
def _normal_equations(
    values: np.ndarray,
    design: np.ndarray,
    packed: np.ndarray,
    grams: np.ndarray,
    linear: np.ndarray,
    work: np.ndarray,
) -> None:
    leading, size, trailing = values.shape
    rank, pairs = design.shape[1], packed.shape[1]
    known, zeroed = pointer(work, 0), pointer(work, _DEPTH * _ROWS)
    regressors, products = pointer(work, 2 * _DEPTH * _ROWS), pointer(work, _DEPTH * (2 * _ROWS + rank))
    # Values are read along whichever of the two axes is contiguous, and laid out to match.
    steps = (1, _ROWS) if trailing == 1 else (_DEPTH, 1)
    for start in range(0, leading * trailing, _DEPTH):
        depth = _DEPTH if start + _DEPTH <= leading * trailing else leading * trailing - start
        for first in range(0, size, _ROWS):
            rows, (a, b), k = _ROWS if first + _ROWS <= size else size - first, divmod(start, trailing), 0
            while k < depth:
                run = trailing - b if trailing - b < depth - k else depth - k
                for j in range(rank if first == 0 else 0):
                    source, column = (
                        pointer(design, (a * rank + j) * trailing + b),
                        pointer(regressors, k * rank + j),
                    )
                    for fibre in range(run):
                        column[fibre * rank] = source[fibre]
                line = pointer(values, (a * size + first) * trailing + b)
                if trailing == 1:
                    _split(line, rows, pointer(known, k * _ROWS), pointer(zeroed, k * _ROWS))
                for row in range(0 if trailing == 1 else rows):
                    at = row * _DEPTH + k
                    _split(pointer(line, row * trailing), run, pointer(known, at), pointer(zeroed, at))
                a, b, k = a + 1, 0, k + run
            if first == 0:
                _pair_products(regressors, depth, rank, products)
            target = (pointer(packed, first * pairs), pairs, 0)
            gemm(1, rows, pairs, depth, (known, steps[0], steps[1]), (products, pairs, 0), target, 1)
            target = (pointer(linear, first * rank), rank, 0)
            gemm(1, rows, rank, depth, (zeroed, steps[0], steps[1]), (regressors, rank, 0), target, 1)
    for row in range(size):
        for j in range(rank):
            for other in range(j + 1):
                grams[row, j, other] = grams[row, other, j] = packed[row, j * (j + 1) // 2 + other]
