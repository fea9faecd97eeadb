"""Products of sparse samples with factors, in float64, at a cost that follows the nonzeros.

`samples` has the arrays of `SparseSamples`. The factors are stacked in one table whose rows are whole
vectors, so that a nonzero costs one load per mode and vector.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import aligned_zeros, fma, lanes, lanes_of, load, pointer, splat, store, total
from tensoratoms.kernels.threads import parallel_map

# A longer sample is cut into runs, which threads can share.
_RUN = 1 << 15
_MOST_TASKS = 8


def _padded(count: int) -> int:
    return -(-count // lanes_of(np.float64)) * lanes_of(np.float64)


def _zeros(*shape: int) -> np.ndarray:
    return aligned_zeros(prod(shape), np.float64).reshape(shape)


class FactorTable:
    """Factors, one below the other, with zeros to the right."""

    def __init__(self, factors: Sequence[np.ndarray]) -> None:
        self.factors = list(factors)
        self.offsets = tuple(np.cumsum([0, *map(len, factors[:-1])]).tolist())
        self.rows = _zeros(sum(map(len, factors)), _padded(max(factor.shape[1] for factor in factors)))
        for part, factor in zip(self.parts(self.rows), factors, strict=True):
            part[:] = factor

    def parts(self, rows: np.ndarray) -> list[np.ndarray]:
        """The view of each factor in an array that is laid out like the table."""
        places = zip(self.offsets, self.factors, strict=True)
        return [rows[offset : offset + len(factor), : factor.shape[1]] for offset, factor in places]

    def put(self, mode: int, factor: np.ndarray) -> None:
        if factor is not self.factors[mode]:
            self.parts(self.rows)[mode][:] = self.factors[mode] = factor


class Runs:
    """The entries of some samples as rows of (begin, end, sample). Cuts depend on each sample alone."""

    def __init__(self, samples: Any) -> None:
        self.entries, self.count = (samples.coordinates, samples.values), len(samples)
        begins, ends, owners = samples.begins, samples.ends, np.arange(len(samples))
        self._firsts = None
        if (ends - begins).max(initial=0) > _RUN:
            cuts = np.maximum(1, -(-(ends - begins) // _RUN))
            self._firsts, owners = np.cumsum(cuts) - cuts, np.repeat(owners, cuts)
            begins = begins[owners] + _RUN * (np.arange(len(owners)) - self._firsts[owners])
            ends = np.minimum(ends[owners], begins + _RUN)
        self.table, self._done = np.column_stack([begins, ends, owners]), np.cumsum(ends - begins)

    def _tasks(self, least: int) -> list[slice]:
        nonzeros = int(self._done[-1]) if self.count else 0
        count = 1 << (max(1, min(_MOST_TASKS, nonzeros // least)).bit_length() - 1)
        cuts = np.searchsorted(self._done, np.arange(1, count) * (nonzeros / count), side="right")
        return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(self.table)])]

    def per_sample(self, work: Callable[..., None], width: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that `work(runs, rows, energy)` fills in for each run, added up by sample."""
        rows, energy = _zeros(len(self.table), width), np.zeros(len(self.table))
        parallel_map(lambda task: work(self.table[task], rows[task], energy[task]), self._tasks(_RUN))
        if self._firsts is None:
            return rows, energy
        return np.add.reduceat(rows, self._firsts), np.add.reduceat(energy, self._firsts)

    def summed(self, work: Callable[..., None], shape: tuple[int, ...]) -> np.ndarray:
        """The sum of what `work(runs, sums)` adds up. Each task has sums of its own, so it must repay them."""

        def add_up(task: slice) -> np.ndarray:
            work(self.table[task], sums := _zeros(*shape))
            return sums

        first, *others = parallel_map(add_up, self._tasks(max(_RUN, 16 * shape[0])))
        for other in others:
            first += other
        return first


def project_on_atoms(runs: Runs, table: FactorTable) -> tuple[np.ndarray, np.ndarray]:
    """The inner products of each sample with the rank-one atoms, and its sum of squares."""

    def work(part: np.ndarray, rows: np.ndarray, energy: np.ndarray) -> None:
        _project_on_atoms(part, *runs.entries, table.rows, table.offsets, rows, energy)

    projections, energy = runs.per_sample(work, table.rows.shape[1])
    return projections[:, : table.factors[0].shape[1]], energy


def atom_cross(runs: Runs, table: FactorTable, codes: FactorTable, mode: int) -> np.ndarray:
    """Contract column `r` of the codes and of every factor but that of `mode` with the samples: MTTKRP."""

    def work(part: np.ndarray, sums: np.ndarray) -> None:
        _atom_cross(part, *runs.entries, table.rows, table.offsets, codes.rows, mode, sums)

    size, rank = table.factors[mode].shape
    return runs.summed(work, (size, table.rows.shape[1]))[:, :rank]


def _core_sizes(table: FactorTable) -> tuple[list[int], np.ndarray]:
    """The shape of a core whose last mode is whole vectors, and the size of its part from each mode on."""
    shape = [factor.shape[1] for factor in table.factors]
    shape[-1] = _padded(shape[-1])
    return shape, np.cumprod(shape[::-1])[::-1].copy()


def project_on_cores(runs: Runs, table: FactorTable) -> tuple[np.ndarray, np.ndarray]:
    """Each sample times the transposed factors, flat, and its sum of squares."""
    shape, sizes = _core_sizes(table)
    factors = table.rows, np.array(table.offsets), sizes

    def work(part: np.ndarray, cores: np.ndarray, energy: np.ndarray) -> None:
        _walk(part, *runs.entries, *factors, cores, energy, _zeros(0, 0), _zeros(2, len(sizes), sizes[0]))

    cores, energy = runs.per_sample(work, sizes[0])
    cores = cores.reshape(runs.count, *shape)[..., : table.factors[-1].shape[1]]
    return np.ascontiguousarray(cores).reshape(runs.count, prod(cores.shape[1:])), energy


def core_crosses(runs: Runs, table: FactorTable, cores: np.ndarray) -> list[np.ndarray]:
    """For each mode, the samples contracted with their flat cores and with the other factors."""
    _, sizes = _core_sizes(table)
    factors = table.rows, np.array(table.offsets), sizes
    padded = FactorTable([cores.reshape(-1, table.factors[-1].shape[1])]).rows.reshape(len(cores), sizes[0])

    def work(part: np.ndarray, sums: np.ndarray) -> None:
        _walk(part, *runs.entries, *factors, padded, np.empty(0), sums, _zeros(2, len(sizes), sizes[0]))

    return [np.ascontiguousarray(part) for part in table.parts(runs.summed(work, table.rows.shape))]


@kernel
def _project_on_atoms(
    runs: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    offsets: tuple[int, ...],
    projections: np.ndarray,
    energy: np.ndarray,
) -> None:
    width, order = table.shape[1], len(offsets)  # The length of a tuple is known when this compiles.
    for run in range(len(runs)):
        squares, sums = 0.0, pointer(projections, run * width)
        for entry in range(runs[run, 0], runs[run, 1]):
            position, value = pointer(coordinates, entry * order), pointer(values, entry)[0]
            squares += value * value
            for column in range(0, width, lanes(table)):
                product = splat(table, value)
                for mode in range(order):
                    product *= load(table, (offsets[mode] + position[mode]) * width + column)
                store(sums, column, load(sums, column) + product)
        energy[run] = squares


@kernel
def _atom_cross(
    runs: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    offsets: tuple[int, ...],
    codes: np.ndarray,
    mode: int,
    cross: np.ndarray,
) -> None:
    width, order = table.shape[1], len(offsets)
    for run in range(len(runs)):
        code = pointer(codes, runs[run, 2] * width)
        for entry in range(runs[run, 0], runs[run, 1]):
            position, value = pointer(coordinates, entry * order), splat(table, pointer(values, entry)[0])
            sums = pointer(cross, position[mode] * width)
            for column in range(0, width, lanes(table)):
                product = load(code, column)
                for other in range(order):
                    if other != mode:
                        product *= load(table, (offsets[other] + position[other]) * width + column)
                store(sums, column, fma(value, product, load(sums, column)))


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
