"""The inverse of one small positive definite matrix, by Gauss-Jordan steps on four pivots at a time."""

from typing import Any

from tensoratoms.kernels.jit import inner
from tensoratoms.kernels.simd import lanes, load, pointer, splat, store

PIVOTS = 4


@inner
def _invert_block(block: Any) -> None:
    for pivot in range(PIVOTS):
        row = pointer(block, pivot * PIVOTS)
        scale = 1 / row[pivot]
        row[pivot] = 1
        for column in range(PIVOTS):
            row[column] *= scale
        for other in range(PIVOTS):
            if other != pivot:
                target = pointer(block, other * PIVOTS)
                factor = target[pivot]
                target[pivot] = 0
                for column in range(PIVOTS):
                    target[column] -= factor * row[column]


@inner
def _combine(weights: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return (
        splat(a, weights[0]) * a
        + splat(a, weights[1]) * b
        + splat(a, weights[2]) * c
        + splat(a, weights[3]) * d
    )


@inner
def invert(matrix: Any, order: int, stride: int, columns: Any) -> None:
    """Invert in place. `order` is a multiple of `PIVOTS`; `columns` has room for that many columns."""
    for top in range(0, order, PIVOTS):
        for row in range(order):
            for column in range(PIVOTS):
                columns[row * PIVOTS + column] = matrix[row * stride + top + column]
            for column in range(PIVOTS):
                matrix[row * stride + top + column] = 0
        for pivot in range(top, top + PIVOTS):
            matrix[pivot * (stride + 1)] = 1
        block = pointer(columns, top * PIVOTS)
        _invert_block(block)
        for left in range(0, order, lanes(matrix)):
            head = pointer(matrix, top * stride + left)
            p, q, r, s = load(head, 0), load(head, stride), load(head, 2 * stride), load(head, 3 * stride)
            a, b = _combine(block, p, q, r, s), _combine(pointer(block, PIVOTS), p, q, r, s)
            c = _combine(pointer(block, 2 * PIVOTS), p, q, r, s)
            d = _combine(pointer(block, 3 * PIVOTS), p, q, r, s)
            for row in range(order):
                at = row * stride + left
                store(matrix, at, load(matrix, at) - _combine(pointer(columns, row * PIVOTS), a, b, c, d))
            store(head, 0, a)
            store(head, stride, b)
            store(head, 2 * stride, c)
            store(head, 3 * stride, d)
