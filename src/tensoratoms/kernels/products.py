"""Mode products of a batch of samples."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.plans import Plan, chain_plan, pack, run_plan
from tensoratoms.kernels.rows import frozen, gather, sum_of_squares
from tensoratoms.kernels.simd import pointer
from tensoratoms.kernels.threads import MACHINE_TASKS, parallel_map, spans
from tensoratoms.kernels.workspace import scratch

# Samples are multiplied in groups that stay in the first two caches.
_GROUP_ENTRIES = 8192
_LARGE_SAMPLE = 1 << 18


def group_length(entries: int) -> int:
    return max(1, _GROUP_ENTRIES // entries)


def plan_work(plan: Plan) -> int:
    """The multiply-adds of a plan on one sample, with a floor for moving the data."""
    return sum(lead * old * max(new, 8) * trail for _, _, lead, old, new, trail, _ in plan.steps.tolist())


def multi_mode_dot(batch: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """Multiply each sample of `(n, I1, ..., IN)` along mode `k` by `matrices[k]`, of `(Jk, Ik)` or None."""
    batch = np.ascontiguousarray(batch, np.float32 if np.can_cast(batch.dtype, np.float32) else np.float64)
    if all(matrix is None for matrix in matrices):
        return batch.copy()
    if len(batch) == 1 and batch.ndim > 2 and batch.size > _LARGE_SAMPLE:
        return _one_large(batch[0], matrices)[None]
    data = batch.reshape(len(batch), prod(batch.shape[1:]))
    return multiply_rows(data, np.arange(len(batch)), batch.shape[1:], matrices, measure=False)[0]


def _one_large(sample: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """Threads share a lone sample: its slices are a batch, and the first mode is cut into columns."""
    first, *others = matrices
    if any(matrix is not None for matrix in others):
        sample = multi_mode_dot(sample, others)
    if first is None:
        return sample
    left, right = np.ascontiguousarray(first, sample.dtype), frozen(sample.reshape(first.shape[1], -1))
    result = np.empty((len(left), right.shape[1]), sample.dtype)
    tasks = spans(right.shape[1], left.size, 64)
    parallel_map(lambda span: _multiply_columns(frozen(left), right, result, span.start, span.stop), tasks)
    return result.reshape(len(left), *sample.shape[1:])


@kernel
def _multiply_columns(left: np.ndarray, right: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    (rows, depth), width = left.shape, right.shape[1]
    operands = (
        (pointer(left, 0), depth, 1),
        (pointer(right, start), width, 0),
        (pointer(result, start), width, 0),
    )
    gemm(1, rows, stop - start, depth, operands[0], operands[1], operands[2], 0)


def multiply_rows(
    data: np.ndarray,
    rows: np.ndarray,
    shape: tuple[int, ...],
    matrices: Sequence[np.ndarray | None],
    measure: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """`multi_mode_dot` of the flat samples `data[rows]`, and the sum of squares of each if `measure`."""
    if any(m is not None and m.shape[1] != size for m, size in zip(matrices, shape, strict=True)):
        raise ValueError(f"The matrices' columns do not match samples of shape {shape}.")
    sizes = tuple(None if matrix is None else len(matrix) for matrix in matrices)
    plan, packed = chain_plan(shape, sizes), pack(matrices, data.dtype)
    result = np.empty((len(rows), *(new or old for old, new in zip(shape, sizes, strict=True))), data.dtype)
    flat = result.reshape(len(rows), prod(result.shape[1:]))
    energy = np.empty(len(rows) if measure else 0)
    group = min(group_length(max(data.shape[1], flat.shape[1])), max(1, len(rows)))

    layout = (plan.work, group, plan.pace(data) if group == 1 else 0)

    def multiply(span: slice) -> None:
        work = scratch(group * (plan.work + (data.shape[1] if group > 1 else 0)), data.dtype)
        _multiply(frozen(data), rows[span], plan.steps, layout, packed, flat[span], energy[span], work)

    parallel_map(multiply, spans(len(rows), plan_work(plan), most=MACHINE_TASKS))
    return result, energy


@kernel
def _multiply(
    data: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    layout: tuple[int, int, int],
    matrices: np.ndarray,
    result: np.ndarray,
    energy: np.ndarray,
    work: np.ndarray,
) -> None:
    size, (plan_size, group, pace) = data.shape[1], layout
    for start in range(0, len(rows), group):
        count = group if start + group <= len(rows) else len(rows) - start
        samples = gather(
            pointer(data, 0), size, pointer(rows, start), count, pointer(work, group * plan_size)
        )
        for index in range(count if len(energy) else 0):
            energy[start + index] = sum_of_squares(pointer(samples, index * size), size)
        target = pointer(result, start * result.shape[1])
        ahead = pointer(data, rows[min(start + 1, len(rows) - 1)] * size), pace
        run_plan(steps, pointer(matrices, 0), count, samples, target, pointer(work, 0), ahead)
