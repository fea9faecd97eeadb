"""The two large products of a CP step: samples times atoms, and codes times samples."""

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.rows import copy_run, frozen, sum_of_squares
from tensoratoms.kernels.simd import pointer, scratch
from tensoratoms.kernels.threads import MACHINE_TASKS, parallel_map, spans

# A panel of samples is copied out, which streams it from memory, and is then multiplied from the cache.
_ROWS, _COLUMNS = 48, 1024
# Panel rows are a cache line longer than a power of two, or they would evict each other.
_STRIDE = _COLUMNS + 16
# Projections read a few long runs side by side, which the hardware fetches ahead.
_TILE, _LONG_RUN = 12, 4096


def project_rows(data: np.ndarray, rows: np.ndarray, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`data[rows] @ atoms` and each row's sum of squares, both summed up in float64."""
    result, energy = np.zeros((len(rows), atoms.shape[1])), np.zeros(len(rows))

    def project(span: slice) -> None:
        work = scratch(_TILE * (_LONG_RUN + 16 + atoms.shape[1]), data.dtype)
        _project(frozen(data), rows[span], atoms, result[span], energy[span], work)

    parallel_map(
        project,
        spans(
            len(rows),
            len(atoms) * max(16, atoms.shape[1]),
            _TILE,
            min(MACHINE_TASKS, max(2, len(rows) // _TILE)),
        ),
    )
    return result, energy


def add_weighted_rows(sums: np.ndarray, weights: np.ndarray, data: np.ndarray, rows: np.ndarray) -> None:
    """`sums += weights.T @ data[rows]`, with `sums` in float64."""
    weights = np.ascontiguousarray(weights, data.dtype)

    def add(span: slice) -> None:
        work = scratch((min(_ROWS, len(rows)) + len(sums)) * _STRIDE, data.dtype)
        _add_weighted(sums, weights, frozen(data), rows, span.start, span.stop, work)

    columns = data.shape[1]
    parallel_map(
        add, spans(columns, len(rows) * max(16, len(sums)), 64, min(MACHINE_TASKS, max(2, columns // 256)))
    )


@kernel
def _project(
    data: np.ndarray,
    rows: np.ndarray,
    atoms: np.ndarray,
    result: np.ndarray,
    energy: np.ndarray,
    work: np.ndarray,
) -> None:
    size, rank = atoms.shape
    partial, buffer = pointer(work, 0), pointer(work, _TILE * rank)
    for column in range(0, size, _LONG_RUN):
        width = _LONG_RUN if column + _LONG_RUN <= size else size - column
        right = (pointer(atoms, column * rank), rank, 0)
        for start in range(0, len(rows), _TILE):
            count = _TILE if start + _TILE <= len(rows) else len(rows) - start
            # Neighbours are multiplied where they lie, so that memory is read during the arithmetic.
            panel, stride, scattered = pointer(data, rows[start] * size + column), size, False
            for index in range(count):
                scattered |= rows[start + index] != rows[start] + index
            if scattered:
                panel, stride = buffer, _LONG_RUN + 16
                for index in range(count):
                    copy_run(
                        pointer(data, rows[start + index] * size + column),
                        pointer(panel, index * stride),
                        width,
                    )
            gemm(1, count, rank, width, (panel, stride, 1), right, (partial, rank, 0), 0)
            for index in range(count):
                energy[start + index] += sum_of_squares(pointer(panel, index * stride), width)
            target = pointer(result, start * rank)
            for index in range(count * rank):
                target[index] += partial[index]


@kernel
def _add_weighted(
    sums: np.ndarray,
    weights: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    first: int,
    last: int,
    work: np.ndarray,
) -> None:
    rank, size = sums.shape
    partial, panel = pointer(work, 0), pointer(work, rank * _STRIDE)
    for column in range(first, last, _COLUMNS):
        width = _COLUMNS if column + _COLUMNS <= last else last - column
        for start in range(0, len(rows), _ROWS):
            count = _ROWS if start + _ROWS <= len(rows) else len(rows) - start
            for index in range(count):
                copy_run(
                    pointer(data, rows[start + index] * size + column), pointer(panel, index * _STRIDE), width
                )
            # Narrow sums move to float64 after every eight panels.
            turn = start // _ROWS % 8
            left = (pointer(weights, start * rank), 1, rank)
            gemm(1, rank, width, count, left, (panel, _STRIDE, 0), (partial, _STRIDE, 0), turn)
            if turn == 7 or start + count == len(rows):
                for atom in range(rank):
                    target, line = pointer(sums, atom * size + column), pointer(partial, atom * _STRIDE)
                    for index in range(width):
                        target[index] += line[index]
