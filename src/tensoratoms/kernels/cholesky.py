"""Small positive definite systems, another one in each lane of a vector.

A matrix is a lower triangle of vectors, packed row by row. Its order is a multiple of `BLOCK`.
"""

from typing import Any

from tensoratoms.kernels.jit import inner
from tensoratoms.kernels.simd import lanes, load, maximum, pointer, splat, sqrt, store

BLOCK = 4


@inner
def factorise(matrix: Any, order: int, least_pivot: Any) -> None:
    """Overwrite `matrix` with its Cholesky factor, whose diagonal is stored inverted."""
    width = lanes(matrix)
    one = splat(matrix, 1)
    for top in range(0, order, BLOCK):
        a = pointer(matrix, top * (top + 1) // 2 * width)
        b = pointer(a, (top + 1) * width)
        c = pointer(b, (top + 2) * width)
        d = pointer(c, (top + 3) * width)
        # Four rows by two columns at a time: eight sums for six loads.
        for column in range(0, top + BLOCK, 2):
            p = pointer(matrix, column * (column + 1) // 2 * width)
            q = pointer(p, (column + 1) * width)
            i, j = column * width, (column + 1) * width
            ap, bp, cp, dp = load(a, i), load(b, i), load(c, i), load(d, i)
            aq, bq, cq, dq = load(a, j), load(b, j), load(c, j), load(d, j)
            for k in range(0, i, width):
                pk, qk, ak, bk, ck, dk = (
                    load(p, k),
                    load(q, k),
                    load(a, k),
                    load(b, k),
                    load(c, k),
                    load(d, k),
                )
                ap, bp, cp, dp = ap - ak * pk, bp - bk * pk, cp - ck * pk, dp - dk * pk
                aq, bq, cq, dq = aq - ak * qk, bq - bk * qk, cq - ck * qk, dq - dk * qk
            if column >= top:
                pp, qp, qq = (ap, bp, bq) if column == top else (cp, dp, dq)
                first = one / sqrt(maximum(pp, least_pivot))
                link = qp * first
                store(p, i, first)
                store(q, i, link)
                store(q, j, one / sqrt(maximum(qq - link * link, least_pivot)))
            first, link, second = load(p, i), load(q, i), load(q, j)
            if column < top:
                ap, bp = ap * first, bp * first
                store(a, i, ap)
                store(b, i, bp)
                store(a, j, (aq - ap * link) * second)
                store(b, j, (bq - bp * link) * second)
            if column <= top:
                cp, dp = cp * first, dp * first
                store(c, i, cp)
                store(d, i, dp)
                store(c, j, (cq - cp * link) * second)
                store(d, j, (dq - dp * link) * second)


@inner
def substitute(factor: Any, order: int, values: Any) -> None:
    """Overwrite the right-hand sides `values`, one vector for each row, with the solutions."""
    width = lanes(factor)
    for row in range(0, order, 2):
        p = pointer(factor, row * (row + 1) // 2 * width)
        q = pointer(p, (row + 1) * width)
        i, j = row * width, (row + 1) * width
        first, second = load(values, i), load(values, j)
        for k in range(0, i, width):
            first -= load(p, k) * load(values, k)
            second -= load(q, k) * load(values, k)
        first *= load(p, i)
        second = (second - load(q, i) * first) * load(q, j)
        store(values, i, first)
        store(values, j, second)
    for row in range(order - 2, -1, -2):
        p = pointer(factor, row * (row + 1) // 2 * width)
        q = pointer(p, (row + 1) * width)
        i, j = row * width, (row + 1) * width
        second = load(values, j) * load(q, j)
        first = (load(values, i) - load(q, i) * second) * load(p, i)
        store(values, i, first)
        store(values, j, second)
        for k in range(0, i, width):
            store(values, k, load(values, k) - load(p, k) * first - load(q, k) * second)
