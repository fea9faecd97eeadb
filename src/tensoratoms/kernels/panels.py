"""The two large products of a CP step: samples times atoms, and codes times samples.

Both copy short runs of a few samples into the cache. Given an `offset`, they cast to its type on the way
and, unless it is empty, subtract it. Samples of any type thus need no array of floats.
"""

from typing import Any

import numpy as np

from tensoratoms.kernels.dots import ATOMS, SAMPLES, add_dots
from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.rows import copy_run, frozen, sum_of_squares
from tensoratoms.kernels.simd import lanes, pointer
from tensoratoms.kernels.threads import MACHINE_TASKS, parallel_map, spans
from tensoratoms.kernels.workspace import scratch

_ROWS, _COLUMNS = 64, 1024
# Panel rows are a cache line longer than a power of two, or they would evict each other.
_STRIDE = _COLUMNS + 16
# Threads share longer samples by columns, so that each reads just a part of the atoms.
_LONG = 8192


def project_rows(
    data: np.ndarray, rows: np.ndarray, atoms: np.ndarray, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`data[rows] @ atoms.T` and each row's sum of squares, both summed up in float64."""
    (rank, size), count = atoms.shape, len(rows)
    offset = np.empty(0, atoms.dtype) if offset is None else offset

    def project(part: slice, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        result, energy = np.zeros((part.stop - part.start, rank)), np.zeros(part.stop - part.start)
        work = scratch((SAMPLES + min(rank, _ROWS)) * _STRIDE, atoms.dtype), np.empty(SAMPLES, np.intp)
        _project(frozen(data), rows[part], offset, atoms, first, last, result, energy, *work)
        return result, energy

    if size >= _LONG:
        tasks = spans(size, count * max(16, rank), _COLUMNS, 2 * MACHINE_TASKS)
        (result, energy), *others = parallel_map(
            lambda span: project(slice(0, count), span.start, span.stop), tasks
        )
        for more, more_energy in others:
            result += more
            energy += more_energy
        return result, energy
    tasks = spans(count, size * max(16, rank), SAMPLES, MACHINE_TASKS)
    if len(tasks) < 2:
        return project(slice(0, count), 0, size)
    results, energies = zip(*parallel_map(lambda span: project(span, 0, size), tasks), strict=True)
    return np.concatenate(results), np.concatenate(energies)


def add_weighted_rows(
    sums: np.ndarray,
    weights: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    offset: np.ndarray | None = None,
) -> None:
    """`sums += weights.T @ data[rows]`, with `sums` in float64."""
    offset = np.empty(0, data.dtype) if offset is None else offset
    weights, columns = np.ascontiguousarray(weights, offset.dtype), data.shape[1]

    def add(span: slice) -> None:
        work = scratch((min(_ROWS, len(rows)) + len(sums)) * _STRIDE, weights.dtype)
        _add_weighted(sums, weights, frozen(data), rows, offset, span.start, span.stop, work)

    most = min(2 * MACHINE_TASKS, max(2, columns // 256))
    parallel_map(add, spans(columns, len(rows) * max(16, len(sums)), 64, most))


@inner
def _fetch(data: np.ndarray, row: int, column: int, width: int, offset: np.ndarray, target: Any) -> None:
    copy_run(pointer(data, row * data.shape[1] + column), target, width)
    shift = pointer(offset, column)
    for index in range(width if len(offset) else 0):
        target[index] -= shift[index]


@kernel
def _project(
    data: np.ndarray,
    rows: np.ndarray,
    offset: np.ndarray,
    atoms: np.ndarray,
    first: int,
    last: int,
    result: np.ndarray,
    energy: np.ndarray,
    work: np.ndarray,
    ahead: np.ndarray,
) -> None:
    (rank, size), count = atoms.shape, len(rows)
    panel, packed = pointer(work, 0), pointer(work, SAMPLES * _STRIDE)
    runs = (last - first + _COLUMNS - 1) // _COLUMNS
    run = ((last - first + runs - 1) // runs + 15) // 16 * 16
    for column in range(first, last, run):
        width = run if column + run <= last else last - column
        steps = (width + lanes(work) - 1) // lanes(work)
        for row in range(SAMPLES + min(rank, _ROWS)):
            for index in range(width, steps * lanes(work)):
                panel[row * _STRIDE + index] = 0
        for low in range(0, rank, _ROWS):
            number = min(rank - low, _ROWS)
            for atom in range(number):
                copy_run(pointer(atoms, (low + atom) * size + column), pointer(packed, atom * _STRIDE), width)
            groups, start = (number + ATOMS - 1) // ATOMS, 0
            pace = (width * data.itemsize + groups * steps - 1) // (groups * steps)
            while start < count:
                tile = SAMPLES if start + SAMPLES <= count else 1
                for index in range(tile):
                    line = pointer(panel, index * _STRIDE)
                    _fetch(data, rows[start + index], column, width, offset, line)
                    if low == 0:
                        energy[start + index] += sum_of_squares(line, width)
                    # Memory is read during the arithmetic: the next tile's samples, or the first's next run.
                    later = start + tile + index
                    place = rows[later % count] * size + column + (run if later >= count else 0)
                    ahead[index] = place * data.itemsize
                for group in range(groups):
                    atom, end = group * number // groups, (group + 1) * number // groups
                    operands = (steps, panel, pointer(packed, atom * _STRIDE), _STRIDE)
                    target = (pointer(result, start * rank + low + atom), rank)
                    add_dots(
                        tile, end - atom, operands + target + (pointer(data, 0), pointer(ahead, 0), pace)
                    )
                    for index in range(tile):
                        ahead[index] += pace * steps
                start += tile


@kernel
def _add_weighted(
    sums: np.ndarray,
    weights: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    offset: np.ndarray,
    first: int,
    last: int,
    work: np.ndarray,
) -> None:
    rank, size = sums.shape
    partial, panel = pointer(work, 0), pointer(work, rank * _STRIDE)
    panels = (len(rows) + _ROWS - 1) // _ROWS
    for column in range(first, last, _COLUMNS):
        width = _COLUMNS if column + _COLUMNS <= last else last - column
        for number in range(panels):
            start, stop = number * len(rows) // panels, (number + 1) * len(rows) // panels
            for index in range(start, stop):
                _fetch(data, rows[index], column, width, offset, pointer(panel, (index - start) * _STRIDE))
            # Narrow sums move to float64 after every six panels.
            turn, left = number % 6, (pointer(weights, start * rank), 1, rank)
            gemm(1, rank, width, stop - start, left, (panel, _STRIDE, 0), (partial, _STRIDE, 0), turn)
            if turn == 5 or stop == len(rows):
                for atom in range(rank):
                    target, line = pointer(sums, atom * size + column), pointer(partial, atom * _STRIDE)
                    for index in range(width):
                        target[index] += line[index]
