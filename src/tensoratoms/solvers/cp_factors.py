"""A whole update of small CP factors in one call, where Python would cost more than the arithmetic.

It chains the same kernels as `Dictionary.updated`, for factors that are just free or nonnegative.
"""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.rank_one import contract_stacked, gram_of, multiply_by_grams
from tensoratoms.kernels.rows import copy_run, scale_each_row, scaled_rows
from tensoratoms.kernels.simd import pointer
from tensoratoms.kernels.workspace import scratch
from tensoratoms.solvers.factor import divide_in_place
from tensoratoms.solvers.pivoting import solved, work_size
from tensoratoms.solvers.quadratic import solution_plan

_NO_BASES = np.empty(0)


class FactorUpdate:
    """The update for one shape of model. `seen` are the sizes of the modes in the coordinates of `B`."""

    def __init__(
        self,
        sizes: tuple[int, ...],
        seen: tuple[int, ...],
        rank: int,
        positive: tuple[bool, ...],
        descents: int,
    ) -> None:
        plans = [solution_plan(not each, True, descents) for each in positive]
        self.modes = np.array([sizes, seen, positive, *zip(*plans, strict=True)], np.intp)
        rows = (len(sizes) + 1) * (rank + 1) + 4 * sum(sizes)
        self.work = work_size(rank) + max(sizes) + rows * rank + 3 * prod(seen)

    def __call__(
        self,
        stack: np.ndarray,
        exact: tuple[np.ndarray, np.ndarray],
        usage: np.ndarray,
        bases: np.ndarray | None,
        rules: tuple[int, float, float],
    ) -> bool:
        """Update in place, and rescale the statistics for unit columns. If False, only `stack` has changed.

        `stack` holds the factors and, where they are kept, every `P`, every `Q` and every anchor.
        `exact` is `B` and `A`, or two empty arrays. `bases` lie end to end, for the modes that have one.
        `rules` are the sweeps, the radius of each, and the damping.
        """
        bases = _NO_BASES if bases is None else bases
        return _update(stack, self.modes, *exact, usage, bases, *rules, scratch(self.work, np.float64))


factor_update = lru_cache(256)(FactorUpdate)


@inner
def _show(factor: Any, basis: Any, size: int, seen: int, rank: int, visible: Any, gram: Any) -> None:
    """What the other modes need of a factor: itself in the coordinates of `B`, and its Gram matrix."""
    gram_of(factor, size, rank, gram)
    if seen == size:
        copy_run(factor, visible, size * rank)
    else:
        gemm(1, seen, rank, size, (basis, 1, seen), (factor, rank, 0), (visible, rank, 0), 0)


@inner
def _scale_both_sides(gram: Any, rank: int, scales: Any) -> None:
    for row in range(rank):
        for column in range(rank):
            gram[row * rank + column] *= scales[row] * scales[column]


@kernel
def _update(
    stack: np.ndarray,
    modes: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
    usage: np.ndarray,
    bases: np.ndarray,
    sweeps: int,
    radius: float,
    damping: float,
    space: np.ndarray,
) -> bool:
    order, rank, exact = modes.shape[1], stack.shape[1], len(sums) > 0
    square, total, longest = rank * rank, 0, 0
    for mode in range(order):
        total, longest = total + modes[0, mode], max(longest, modes[0, mode])
    work = pointer(space, work_size(rank) + longest)
    length, by_mode = total * rank, len(stack) >= 2 * total + order * rank
    first, before, cross, visible = (
        pointer(work, 0),
        pointer(work, length),
        pointer(work, 2 * length),
        pointer(work, 3 * length),
    )
    grams = pointer(work, 4 * length)
    gram = pointer(grams, order * square)
    scales = pointer(gram, square)
    rest = pointer(scales, (order + 1) * rank)
    copy_run(pointer(stack, 0), first, length)
    # The sweep before the first only looks at the factors.
    for sweep in range(-1 if exact else 0, sweeps):
        row = seen_row = basis_at = 0
        for mode in range(order):
            size, seen = modes[0, mode], modes[1, mode]
            factor, basis = pointer(stack, row * rank), pointer(bases, basis_at)
            if sweep >= 0:
                if exact:
                    contracted = cross if seen == size else before
                    contract_stacked(sums, visible, pointer(modes, order), order, mode, contracted, rest)
                    if seen != size:
                        gemm(
                            1, size, rank, seen, (basis, seen, 1), (contracted, rank, 0), (cross, rank, 0), 0
                        )
                    copy_run(pointer(products, 0), gram, square)
                    multiply_by_grams(gram, grams, order, square, mode)
                if by_mode:
                    own_cross, own_gram = pointer(factor, length), pointer(stack, 2 * length + mode * square)
                    for index in range(size * rank):
                        cross[index] = own_cross[index] + (cross[index] if exact else 0.0)
                    for index in range(square):
                        gram[index] = own_gram[index] + (gram[index] if exact else 0.0)
                copy_run(factor, before, size * rank)
                positive, plan = modes[2, mode] > 0, (modes[3, mode], modes[4, mode])
                if not solved(gram, cross, factor, size, rank, (0.0, positive, damping), plan, space):
                    return False
                moved = 0.0
                for index in range(size * rank):
                    moved += (factor[index] - before[index]) ** 2
                if not moved <= radius * radius:
                    return False
            if exact and order > 1:
                _show(
                    factor,
                    basis,
                    size,
                    seen,
                    rank,
                    pointer(visible, seen_row * rank),
                    pointer(grams, mode * square),
                )
            row, seen_row, basis_at = (
                row + size,
                seen_row + seen,
                basis_at + (size * seen if seen != size else 0),
            )

    row, overall = 0, pointer(scales, order * rank)
    for atom in range(rank):
        overall[atom] = 1.0
    for mode in range(order):
        size, norms = modes[0, mode], pointer(scales, mode * rank)
        divide_in_place(pointer(stack, row * rank), pointer(first, row * rank), size, rank, norms, True)
        if by_mode:
            own_cross = pointer(stack, length + row * rank)
            scaled_rows(own_cross, size, rank, norms, own_cross)
        for at in range((2 * total if by_mode else total) + mode * rank, len(stack), order * rank):
            _scale_both_sides(pointer(stack, at * rank), rank, norms)
        for atom in range(rank):
            overall[atom] *= norms[atom]
        row += size
    for atom in range(rank):
        usage[atom] *= overall[atom] * overall[atom]
    if exact:
        scale_each_row(pointer(sums, 0), rank, sums.shape[1], overall)
        _scale_both_sides(pointer(products, 0), rank, overall)
    return True
