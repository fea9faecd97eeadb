"""Least squares on samples with gaps: normal equations and residuals that skip NaN."""

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.rows import frozen
from tensoratoms.kernels.simd import pointer, scratch

_DEPTH, _ROWS = 64, 96


def normal_equations(values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress each `values[:, i, :]` on `design`, skipping NaN.

    `values` is `(a, I, b)` and `design` is `(a, J, b)`, both C-ordered and of one type. Returns the Gram
    matrices `(I, J, J)` and the linear terms `(I, J)`, in float64.
    """
    size, rank = values.shape[1], design.shape[1]
    pairs = rank * (rank + 1) // 2
    packed, grams, linear = np.zeros((size, pairs)), np.empty((size, rank, rank)), np.zeros((size, rank))
    work = scratch(_DEPTH * (pairs + rank + 2 * _ROWS), np.float64)
    _normal_equations(frozen(values), design, packed, grams, linear, np.empty(_DEPTH, np.intp), work)
    return grams, linear


def compare_rows(data: np.ndarray, rows: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Three rows, over the known entries of each of `data[rows]`: sum of squares, residual, their number."""
    result = np.empty((3, len(rows)))
    _compare_rows(frozen(data), rows, fitted, result)
    return result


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


@kernel
def _normal_equations(
    values: np.ndarray,
    design: np.ndarray,
    packed: np.ndarray,
    grams: np.ndarray,
    linear: np.ndarray,
    offsets: np.ndarray,
    work: np.ndarray,
) -> None:
    leading, size, trailing = values.shape
    rank, pairs = design.shape[1], packed.shape[1]
    known, filled = pointer(work, 0), pointer(work, _DEPTH * _ROWS)
    regressors, products = pointer(work, 2 * _DEPTH * _ROWS), pointer(work, _DEPTH * (2 * _ROWS + rank))
    for start in range(0, leading * trailing, _DEPTH):
        depth = _DEPTH if start + _DEPTH <= leading * trailing else leading * trailing - start
        for k in range(depth):
            a = (start + k) // trailing
            b = start + k - a * trailing
            offsets[k] = a * size * trailing + b
            z, product = pointer(regressors, k * rank), pointer(products, k * pairs)
            for j in range(rank):
                z[j] = design[a, j, b]
            for j in range(rank):
                weight = z[j]
                for other in range(j + 1):
                    product[other] = weight * z[other]
                product = pointer(product, j + 1)
        for first in range(0, size, _ROWS):
            rows = _ROWS if first + _ROWS <= size else size - first
            for row in range(rows):
                line = pointer(values, (first + row) * trailing)
                for k in range(depth):
                    value = line[offsets[k]]
                    known[row * _DEPTH + k] = value == value
                    filled[row * _DEPTH + k] = value if value == value else 0.0
            target = (pointer(packed, first * pairs), pairs, 0)
            gemm(1, rows, pairs, depth, (known, _DEPTH, 1), (products, pairs, 0), target, 1)
            target = (pointer(linear, first * rank), rank, 0)
            gemm(1, rows, rank, depth, (filled, _DEPTH, 1), (regressors, rank, 0), target, 1)
    for row in range(size):
        for j in range(rank):
            for other in range(j + 1):
                grams[row, j, other] = grams[row, other, j] = packed[row, j * (j + 1) // 2 + other]
