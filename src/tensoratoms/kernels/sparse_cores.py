"""Products of sparse samples with Tucker factors, in float64. Neighbouring entries share work."""

from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import fma, lanes, load, pointer, splat, store, total
from tensoratoms.kernels.sparse import FactorTable, Runs, padded, zeros


def _core_sizes(table: FactorTable) -> tuple[list[int], np.ndarray]:
    """The shape of a core whose last mode is whole vectors, and the size of its part from each mode on."""
    shape = [factor.shape[1] for factor in table.factors]
    shape[-1] = padded(shape[-1])
    return shape, np.cumprod(shape[::-1])[::-1].copy()


def project_on_cores(runs: Runs, table: FactorTable) -> tuple[np.ndarray, np.ndarray]:
    """Each sample times the transposed factors, flat, and its sum of squares."""
    shape, sizes = _core_sizes(table)
    factors = table.rows, np.array(table.offsets), sizes

    def work(part: np.ndarray, cores: np.ndarray, energy: np.ndarray) -> None:
        _walk(part, *runs.entries, *factors, cores, energy, zeros(0, 0), zeros(2, len(sizes), sizes[0]))

    cores, energy = runs.per_sample(work, sizes[0], np.float64)
    cores = cores.reshape(runs.count, *shape)[..., : table.factors[-1].shape[1]]
    return np.ascontiguousarray(cores).reshape(runs.count, prod(cores.shape[1:])), energy


def core_crosses(runs: Runs, table: FactorTable, cores: np.ndarray) -> list[np.ndarray]:
    """For each mode, the samples contracted with their flat cores and with the other factors."""
    _, sizes = _core_sizes(table)
    factors = table.rows, np.array(table.offsets), sizes
    rows = FactorTable([cores.reshape(-1, table.factors[-1].shape[1])]).rows.reshape(len(cores), sizes[0])

    def work(part: np.ndarray, sums: np.ndarray) -> None:
        _walk(part, *runs.entries, *factors, rows, np.empty(0), sums, zeros(2, len(sizes), sizes[0]))

    return [
        np.ascontiguousarray(part) for part in table.parts(runs.summed(work, table.rows.shape, np.float64))
    ]


@inner
def _add_multiple(target: Any, weight: float, source: Any, size: int) -> None:
    for at in range(0, size, lanes(target)):
        store(target, at, fma(splat(target, weight), load(source, at), load(target, at)))


@inner
def _clear(target: Any, size: int) -> None:
    for at in range(0, size, lanes(target)):
        store(target, at, splat(target, 0))


@kernel
def _walk(
    runs: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    cores: np.ndarray,
    energy: np.ndarray,
    crosses: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add to `crosses` or, if that is empty, to `cores`. Neighbours share the work on their leading modes.

    At each level, `down` is the core times the factor rows of the modes before it, and `up` is the sum of the
    entries so far times the rows of that mode and those after it.
    """
    width, last, learning, stride = table.shape[1], len(offsets) - 1, len(crosses) > 0, sizes[0]
    ups, downs = pointer(work, 0), pointer(work, (last + 1) * stride)
    for run in range(len(runs)):
        core, shared = pointer(cores, (runs[run, 2] if learning else run) * stride), 0
        for entry in range(runs[run, 0], runs[run, 1]):
            position, value = pointer(coordinates, entry * (last + 1)), values[entry]
            for mode in range(shared, last if learning else 0):
                row, size = pointer(table, (offsets[mode] + position[mode]) * width), sizes[mode + 1]
                down = pointer(downs, mode * stride) if mode else core
                for at in range(0, size, lanes(table)):
                    sums = splat(table, 0)
                    for column in range(sizes[mode] // size):
                        sums = fma(splat(table, row[column]), load(down, column * size + at), sums)
                    store(downs, (mode + 1) * stride + at, sums)
            place = (offsets[last] + position[last]) * width
            if learning:
                down = pointer(downs, last * stride) if last else core
                _add_multiple(pointer(crosses, place), value, down, sizes[last])
            else:
                energy[run] += value * value
            up = pointer(ups, last * stride) if last or learning else core
            _add_multiple(up, value, pointer(table, place), sizes[last])
            shared = 0
            while (
                entry + 1 < runs[run, 1] and shared < last and position[shared] == position[last + 1 + shared]
            ):
                shared += 1
            for mode in range(last - 1, shared - 1, -1):
                place, size = (offsets[mode] + position[mode]) * width, sizes[mode + 1]
                row, finished = pointer(table, place), pointer(ups, (mode + 1) * stride)
                up = pointer(ups, mode * stride) if mode else core
                down = pointer(downs, mode * stride) if mode else core
                for column in range(sizes[mode] // size):
                    if mode or not learning:
                        _add_multiple(pointer(up, column * size), row[column], finished, size)
                    if learning:
                        sums = splat(table, 0)
                        for at in range(0, size, lanes(table)):
                            sums = fma(load(down, column * size + at), load(finished, at), sums)
                        pointer(crosses, place)[column] += total(sums)
                _clear(finished, size)
