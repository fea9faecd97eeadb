"""The codes and CP statistics of a few samples in one call, without spelling the atoms out.

A sample is folded into a matrix. Its rows are the leading modes and its columns the trailing ones.
"""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numba import carray

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.rank_one import contract_stacked, gram_of, multiply_by_grams, multiply_out
from tensoratoms.kernels.rows import copy_run, frozen, sum_of_squares
from tensoratoms.kernels.simd import pointer, pointer_as
from tensoratoms.kernels.workspace import scratch
from tensoratoms.solvers.pivoting import solved, work_size
from tensoratoms.solvers.quadratic import solution_plan

MOST_SAMPLES = 8
_NO_SUMS = np.empty((0, 0))
_RUN = 256


class FewSamples:
    """The work for one shape of model."""

    def __init__(self, sizes: tuple[int, ...], rank: int) -> None:
        cut = min(range(len(sizes)), key=lambda cut: prod(sizes[:cut]) + prod(sizes[cut:]))
        self.sizes, self.rank, sides = np.array(sizes, np.intp), rank, prod(sizes[:cut]) + prod(sizes[cut:])
        self.rows_by_mode = sum(sizes) + len(sizes) * rank
        solver = work_size(rank) + MOST_SAMPLES
        wide = ((len(sizes) + 2) * rank + 3 * MOST_SAMPLES + sides) * rank + 3 * sides + MOST_SAMPLES * _RUN
        # The cut, the rows of a folded sample, and where the wide and the narrow workspace begin.
        self.places = np.array([cut, prod(sizes[:cut]), solver, solver + wide], np.intp)
        self.work = solver + wide + (3 + MOST_SAMPLES) * sides * rank

    def __call__(
        self,
        data: np.ndarray,
        rows: np.ndarray,
        factors: np.ndarray,
        rules: tuple[float, bool, float],
        by_mode: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Code `data[rows]` on stacked `factors`; `rules` are the penalty, positivity and damping.

        Gives `B` (empty if `by_mode`); a stack of the usage, `A`, and every `P` and `Q` if `by_mode`; and
        `Totals`. None if a sample is not finite, or pivoting does not settle its code.
        """
        rank = self.rank
        sums = _NO_SUMS if by_mode else np.empty((rank, data.shape[1]))
        stack, totals = np.empty((1 + rank + by_mode * self.rows_by_mode, rank)), np.empty(6)
        plan = solution_plan(not (rules[0] or rules[1]), False)
        problem = (frozen(data), rows, factors, self.sizes, self.places, *rules, *plan)
        return (
            (sums, stack, totals)
            if _measure(*problem, sums, stack, totals, scratch(self.work, np.float64))
            else None
        )


few_samples = lru_cache(256)(FewSamples)


@inner
def _weighted_rows(sums: np.ndarray, codes: Any, data: np.ndarray, rows: np.ndarray, panel: Any) -> None:
    rank, size = sums.shape
    for start in range(0, size, _RUN):
        width = _RUN if start + _RUN <= size else size - start
        for sample in range(len(rows)):
            copy_run(pointer(data, rows[sample] * size + start), pointer(panel, sample * _RUN), width)
        gemm(
            1, rank, width, len(rows), (codes, 1, rank), (panel, _RUN, 0), (pointer(sums, start), size, 0), 0
        )


@kernel
def _measure(
    data: np.ndarray,
    rows: np.ndarray,
    factors: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    penalty: float,
    positive: bool,
    damping: float,
    sweeps: int,
    rounds: int,
    sums: np.ndarray,
    stack: np.ndarray,
    totals: np.ndarray,
    space: np.ndarray,
) -> bool:
    cut, height, wide, narrow = (
        places[0],
        places[1],
        pointer(space, places[2]),
        pointer_as(data, space, places[3]),
    )
    count, size, order, rank = len(rows), data.shape[1], len(sizes), factors.shape[1]
    width, square = size // height, rank * rank
    grams = pointer(wide, MOST_SAMPLES * _RUN)
    gram, damped = pointer(grams, order * square), pointer(grams, (order + 1) * square)
    projections = pointer(damped, square)
    linear, codes = pointer(projections, count * rank), pointer(projections, 2 * count * rank)
    slab = pointer(projections, 3 * count * rank)
    left, right = pointer(narrow, 0), pointer(narrow, height * rank)
    weighted, columns = pointer(right, width * rank), pointer(right, (width + height) * rank)
    partial = pointer(columns, width * rank)

    row = cut_row = 0
    for index in range(square):
        gram[index] = 1.0
    for mode in range(order):
        cut_row = row if mode == cut else cut_row
        gram_of(pointer(factors, row * rank), sizes[mode], rank, pointer(grams, mode * square))
        row += sizes[mode]
    multiply_by_grams(gram, grams, order, square, -1)
    multiply_out(pointer(factors, 0), pointer(sizes, 0), cut, rank, left, partial)
    multiply_out(pointer(factors, cut_row * rank), pointer(sizes, cut), order - cut, rank, right, partial)

    energy = 0.0
    for sample in range(count):
        values, own = pointer(data, rows[sample] * size), pointer(partial, sample * height * rank)
        energy += sum_of_squares(values, size)
        gemm(1, height, rank, width, (values, width, 1), (right, rank, 0), (own, rank, 0), 0)
        for atom in range(rank):
            value = 0.0
            for line in range(height):
                value += np.float64(own[line * rank + atom]) * left[line * rank + atom]
            at = sample * rank + atom
            projections[at], linear[at], codes[at] = value, value, 0.0
    if not energy < np.inf:
        return False

    copy_run(gram, damped, square)
    if not solved(damped, linear, codes, count, rank, (penalty, positive, damping), (sweeps, rounds), space):
        return False

    products, residual, spent = pointer(stack, rank), energy, 0.0
    gram_of(codes, count, rank, products)
    for index in range(count * rank):
        residual, spent = residual - 2 * projections[index] * codes[index], spent + abs(codes[index])
    for index in range(square):
        residual += products[index] * gram[index]
    for atom in range(rank):
        stack[0, atom] = products[atom * (rank + 1)]
    totals[0], totals[1], totals[2] = count, count, count * size
    totals[3], totals[4], totals[5] = energy, residual, penalty * spent
    if len(sums):
        _weighted_rows(sums, codes, data, rows, wide)
        return True

    # Row r of each side: the samples, weighted by code r and contracted with atom r on the other side.
    for index in range(rank * height):
        slab[index] = 0.0
    for sample in range(count):
        code, own = pointer(codes, sample * rank), pointer(partial, sample * height * rank)
        for line in range(height):
            for atom in range(rank):
                slab[atom * height + line] += code[atom] * own[line * rank + atom]
                weighted[line * rank + atom] = code[atom] * left[line * rank + atom]
        values = pointer(data, rows[sample] * size)
        gemm(1, rank, width, height, (weighted, 1, rank), (values, width, 0), (columns, width, 0), sample)
    copy_run(columns, pointer(slab, rank * height), rank * width)
    crosses, rest, row = pointer(products, square), pointer(slab, rank * (height + width)), 0
    for mode in range(order):
        first, modes, start = (0, cut, 0) if mode < cut else (cut, order - cut, cut_row)
        side = (
            carray(slab, (rank, height))
            if mode < cut
            else carray(pointer(slab, rank * height), (rank, width))
        )
        stacked, result = pointer(factors, start * rank), pointer(crosses, row * rank)
        contract_stacked(side, stacked, pointer(sizes, first), modes, mode - first, result, rest)
        own_gram = pointer(crosses, len(factors) * rank + mode * square)
        copy_run(products, own_gram, square)
        multiply_by_grams(own_gram, grams, order, square, mode)
        row += sizes[mode]
    return True
