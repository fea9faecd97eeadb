"""The statistics of a Tucker step, for all modes in one reading of the samples."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.plans import OUTSIDE, Plan, Planner, pack, run_plan
from tensoratoms.kernels.products import group_length, plan_work
from tensoratoms.kernels.rows import copy_run, frozen, gather, sum_of_squares
from tensoratoms.kernels.simd import pointer
from tensoratoms.kernels.threads import MACHINE_TASKS, parallel_map, spans
from tensoratoms.kernels.workspace import scratch


class Contraction(NamedTuple):
    """Sums over samples, in float64. `grams` are zero unless the cores were projections."""

    crosses: list[np.ndarray]
    grams: list[np.ndarray]
    usage: np.ndarray
    energy: float


@lru_cache(256)
def _leave_one_out(shape: tuple[int, ...], ranks: tuple[int, ...], project: bool) -> tuple[Plan, Any, int]:
    """Plan the products along all modes but one, for each mode, sharing their common beginnings."""
    plans = (_in_order(shape, ranks, project, order) for order in Planner(shape, ranks).orders())
    return min(plans, key=lambda planned: planned[0].vector_operations())


def _in_order(
    shape: tuple[int, ...], ranks: tuple[int, ...], project: bool, order: tuple[int, ...]
) -> tuple[Plan, Any, int]:
    planner, source, places = Planner(shape, ranks), OUTSIDE, {}
    for index, mode in enumerate(order):
        places[mode] = planner.add(source, set(order[:index]), order[index + 1 :])
        if project or mode != order[-1]:
            source = planner.add(source, set(order[:index]), [mode])
    offsets = np.cumsum([0, *((size + rank) * rank for size, rank in zip(shape, ranks, strict=True))])
    modes = [
        (places[n], prod(ranks[:n]), shape[n], ranks[n], prod(ranks[n + 1 :]), offsets[n])
        for n in sorted(order)
    ]
    return planner.plan(), np.array(modes, np.intp), source


def contract(
    data: np.ndarray, rows: np.ndarray, factors: Sequence[np.ndarray], cores: np.ndarray | None = None
) -> Contraction:
    """For each mode `n`, sum `unfold_n(X x_{k != n} A_k') unfold_n(G)'` over the flat samples `data[rows]`.

    Without `cores`, `G` is the projection `X x A'`, and `unfold_n(G) unfold_n(G)'` is summed too.
    """
    shape, ranks = (tuple(factor.shape[side] for factor in factors) for side in (0, 1))
    plan, modes, core_place = _leave_one_out(shape, ranks, cores is None)
    packed, atoms = pack([factor.T for factor in factors], data.dtype), prod(ranks)
    flat = np.empty((0, atoms), data.dtype) if cores is None else cores.reshape(len(rows), atoms)
    widest = max(atoms // rank * size for size, rank in zip(shape, ranks, strict=True))
    # A group must be deep enough to pay for reading and writing the sums.
    deep = -(-16 * max(ranks) // atoms)
    group = min(max(group_length(max(data.shape[1], atoms)), deep), len(rows))
    length = sum((size + rank) * rank for size, rank in zip(shape, ranks, strict=True))

    def add_up(span: slice) -> np.ndarray:
        sums = np.zeros(length + atoms + 1)
        work = scratch(group * (plan.work + (data.shape[1] if group > 1 else 0)), data.dtype)
        spare = (
            scratch(group * atoms + length, data.dtype, 1),
            scratch(group * (atoms + widest), np.float64, 2),
        )
        layout = (plan.work, core_place, group, plan.pace(data) if group == 1 else 0)
        _contract(frozen(data), rows[span], flat[span], plan.steps, modes, layout, packed, sums, work, *spare)
        return sums

    work_each = plan_work(plan) + 2 * widest * sum(ranks)
    sums, *others = parallel_map(
        add_up, spans(len(rows), work_each, group, most=max(2, min(MACHINE_TASKS, 2**21 // length)))
    )
    for other in others:
        sums += other
    both = [
        sums[at : at + (size + rank) * rank].reshape(-1, rank) for *_, size, rank, _, at in modes.tolist()
    ]
    crosses = [matrix[:size] for matrix, size in zip(both, shape, strict=True)]
    grams = [matrix[size:] for matrix, size in zip(both, shape, strict=True)]
    return Contraction(crosses, grams, sums[length:-1], float(sums[-1]))


@inner
def _mode_last(source: Any, target: Any, leading: int, size: int, trailing: int) -> None:
    if trailing == 1:
        copy_run(source, target, leading * size)
        return
    for a in range(leading):
        for i in range(size):
            run, column = pointer(source, (a * size + i) * trailing), pointer(target, a * trailing * size + i)
            for b in range(trailing):
                column[b * size] = run[b]


@inner
def _cross(product: Any, fibres: Any, sizes: tuple[int, int, int, int], result: Any, accumulate: int) -> None:
    """Contract `(leading, size, trailing)` with `(leading, trailing, rank)` into `(size, rank)`."""
    leading, size, rank, trailing = sizes
    if trailing < 8:
        for b in range(trailing):
            left = (pointer(product, b), trailing, size * trailing)
            right = (pointer(fibres, b * rank), trailing * rank, 0)
            gemm(1, size, rank, leading, left, right, (result, rank, 0), accumulate | b)
    else:
        for a in range(leading):
            left = (pointer(product, a * size * trailing), trailing, 1)
            right = (pointer(fibres, a * trailing * rank), rank, 0)
            gemm(1, size, rank, trailing, left, right, (result, rank, 0), accumulate | a)


@kernel
def _contract(
    data: np.ndarray,
    rows: np.ndarray,
    cores: np.ndarray,
    steps: np.ndarray,
    modes: np.ndarray,
    layout: tuple[int, int, int, int],
    matrices: np.ndarray,
    sums: np.ndarray,
    work: np.ndarray,
    narrow: np.ndarray,
    wide: np.ndarray,
) -> None:
    plan_size, core_place, group, pace = layout
    entries, atoms, project = data.shape[1], cores.shape[1], len(cores) == 0
    usage, codes = pointer(sums, len(sums) - 1 - atoms), pointer(narrow, 0)
    partial = pointer(narrow, group * atoms)
    for start in range(0, len(rows), group):
        count = group if start + group <= len(rows) else len(rows) - start
        samples = gather(
            pointer(data, 0), entries, pointer(rows, start), count, pointer(work, group * plan_size)
        )
        usage[atoms] += sum_of_squares(samples, count * entries)
        ahead = pointer(data, rows[min(start + 1, len(rows) - 1)] * entries), pace
        run_plan(steps, pointer(matrices, 0), count, samples, samples, pointer(work, 0), ahead)
        core = pointer(work, core_place * count) if project else pointer(cores, start * atoms)
        for mode in range(len(modes)):
            leading, size, rank, trailing = (
                modes[mode, 1] * count,
                modes[mode, 2],
                modes[mode, 3],
                modes[mode, 4],
            )
            product = samples if modes[mode, 0] == OUTSIDE else pointer(work, modes[mode, 0] * count)
            cross, depth = pointer(sums, modes[mode, 5]), leading * trailing
            fibres, sizes = pointer(wide, 0), (leading, size, rank, trailing)
            _mode_last(core, fibres, leading, rank, trailing)
            if project:
                copy_run(fibres, codes, depth * rank)
                _cross(product, codes, sizes, partial, 0)
                for index in range(size * rank):
                    cross[index] += partial[index]
                gram = (pointer(cross, size * rank), rank, 0)
                gemm(1, rank, rank, depth, (fibres, 1, rank), (fibres, rank, 0), gram, 1)
            else:  # Other cores can be far larger than their samples, and their sums then cancel.
                widened = pointer(wide, group * atoms)
                copy_run(product, widened, depth * size)
                _cross(widened, fibres, sizes, cross, 1)
        for index in range(count):
            code = pointer(core, index * atoms)
            for atom in range(atoms):
                usage[atom] += np.float64(code[atom]) * np.float64(code[atom])
