"""Chains of mode products: planned once in Python, run inside kernels."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import permutations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.gemm import PACE_BITS, gemm_fetching
from tensoratoms.kernels.jit import inner
from tensoratoms.kernels.simd import lanes_of, pointer

# In place of an offset into the workspace: the caller's own input or output.
OUTSIDE = -1


class Plan(NamedTuple):
    """Each row of `steps` is (source, target, leading size, rows in, rows out, trailing size, matrix)."""

    steps: np.ndarray
    work: int

    def vector_operations(self, width: int = 16) -> int:
        return sum(
            leading * old * (-(-new // width) if trailing == 1 else new * -(-trailing // width))
            for _, _, leading, old, new, trailing, _ in self.steps.tolist()
        )

    def pace(self, data: np.ndarray) -> int:
        """For `gemm_fetching`: how to spread the fetching of one row of `data` over one run of the plan."""
        lines = data.shape[1] * data.itemsize // 64 + 1
        return (lines << PACE_BITS) // max(1, self.vector_operations(lanes_of(data.dtype)))


class Planner:
    """Plans products of an array of `shape` (and `lanes` trailing entries) with the matrices of `pack`."""

    def __init__(self, shape: tuple[int, ...], sizes: tuple[int | None, ...], lanes: int = 1) -> None:
        self.shape, self.lanes, self.work = shape, lanes, 0
        self.sizes = {mode: size for mode, size in enumerate(sizes) if size is not None}
        self.offsets = np.cumsum([0, *(old * (new or 0) for old, new in zip(shape, sizes, strict=True))])
        self.steps: list[tuple[int, ...]] = []
        # Exchanging two neighbours in this order never saves work.
        self.order = sorted(self.sizes, key=lambda mode: 1 / shape[mode] - 1 / self.sizes[mode])

    def add(self, source: int, done: set[int], modes: Sequence[int], outside: bool = False) -> int:
        """Multiply along `modes` what has been multiplied along `done`; return where the result lies."""
        shape = [self.sizes[mode] if mode in done else size for mode, size in enumerate(self.shape)]
        for mode in modes:
            target = OUTSIDE if outside and mode == modes[-1] else self.work
            sizes = prod(shape[:mode]), shape[mode], self.sizes[mode], prod(shape[mode + 1 :]) * self.lanes
            self.steps.append((source, target, *sizes, int(self.offsets[mode])))
            shape[mode], source = self.sizes[mode], target
            if target != OUTSIDE:
                self.work += -(-prod(shape) * self.lanes // 16) * 16
        return source

    def orders(self) -> Iterable[tuple[int, ...]]:
        """The orders worth trying: vectors that stay half empty can upset the one that is best on paper."""
        return permutations(self.order) if len(self.order) <= 4 else [tuple(self.order)]

    def plan(self) -> Plan:
        return Plan(np.array(self.steps, np.intp).reshape(-1, 7), self.work)


@lru_cache(256)
def chain_plan(shape: tuple[int, ...], sizes: tuple[int | None, ...], lanes: int = 1) -> Plan:
    """From the input to the output through every mode whose new size is not None."""

    def planned(order: tuple[int, ...]) -> Plan:
        planner = Planner(shape, sizes, lanes)
        planner.add(OUTSIDE, set(), order, outside=True)
        return planner.plan()

    return min(map(planned, Planner(shape, sizes, lanes).orders()), key=Plan.vector_operations)


def pack(matrices: Sequence[np.ndarray | None], dtype: Any) -> np.ndarray:
    """The transposes of `(new size, old size)` matrices, end to end."""
    return np.concatenate([matrix.T.ravel() for matrix in matrices if matrix is not None], dtype=dtype)


@inner
def run_plan(
    steps: np.ndarray, matrices: Any, count: int, source: Any, target: Any, work: Any, ahead: Any
) -> None:
    """Run a plan on `count` consecutive arrays. `work` holds `count * plan.work` entries.

    `ahead` is a pointer to what will be read next, and the plan's `pace` for it, or zero.
    """
    fetching = ahead[0], 0, ahead[1]
    for step in range(len(steps)):
        start = source if steps[step, 0] == OUTSIDE else pointer(work, steps[step, 0] * count)
        end = target if steps[step, 1] == OUTSIDE else pointer(work, steps[step, 1] * count)
        leading, old, new, trailing = steps[step, 2] * count, steps[step, 3], steps[step, 4], steps[step, 5]
        matrix = pointer(matrices, steps[step, 6])
        if trailing == 1:
            fetching = gemm_fetching(
                1, leading, new, old, (start, old, 1), (matrix, new, 0), (end, new, 0), 0, fetching
            )
        else:
            right, result = (start, trailing, old * trailing), (end, trailing, new * trailing)
            fetching = gemm_fetching(
                leading, new, trailing, old, (matrix, 1, new), right, result, 0, fetching
            )
