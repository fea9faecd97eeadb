"""Products of sparse samples with factors, at a cost that follows the nonzeros.

`samples` has the arrays of `SparseSamples`. The factors are stacked in one table whose rows are whole
vectors, so that a nonzero costs one load per mode and vector.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.rows import sum_of_squares
from tensoratoms.kernels.simd import fma, lanes, lanes_of, load, pointer, splat, store
from tensoratoms.kernels.threads import parallel_map
from tensoratoms.kernels.workspace import aligned_zeros

# A longer sample is cut into runs, which threads can share.
_RUN = 1 << 15
_MOST_TASKS = 8


def padded(count: int, dtype: Any = np.float64) -> int:
    return -(-count // lanes_of(dtype)) * lanes_of(dtype)


def zeros(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    return aligned_zeros(prod(shape), dtype).reshape(shape)


class FactorTable:
    """Factors, one below the other, with zeros to the right."""

    def __init__(self, factors: Sequence[np.ndarray], dtype: Any = np.float64) -> None:
        self.factors = list(factors)
        self.offsets = tuple(np.cumsum([0, *map(len, factors[:-1])]).tolist())
        width = padded(max(factor.shape[1] for factor in factors), dtype)
        self.rows = zeros(sum(map(len, factors)), width, dtype=dtype)
        for mode in range(len(factors)):
            self._pack(mode)

    def _pack(self, mode: int) -> None:
        factor = np.require(self.factors[mode], np.float64, ("C", "W"))
        share = 1e-10 if self.rows.dtype == np.float32 else 1e-60
        _pack(factor, share, self.rows[self.offsets[mode] :], np.zeros(factor.shape[1]))

    def parts(self, rows: np.ndarray) -> list[np.ndarray]:
        """The view of each factor in an array that is laid out like the table."""
        places = zip(self.offsets, self.factors, strict=True)
        return [rows[offset : offset + len(factor), : factor.shape[1]] for offset, factor in places]

    def put(self, mode: int, factor: np.ndarray) -> None:
        if factor is not self.factors[mode]:
            self.factors[mode] = factor
            self._pack(mode)


class Runs:
    """The entries of some samples as rows of (begin, end, sample). Cuts depend on each sample alone."""

    def __init__(self, samples: Any) -> None:
        self.entries, self.count, self.dtype = (
            (samples.coordinates, samples.values),
            len(samples),
            samples.dtype,
        )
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

    def draw(self, shares: np.ndarray) -> np.ndarray:
        """Rows of (sample, entry), where the running sum of squares passes each of the rising `shares`."""
        drawn = np.full((len(shares), 2), -1)
        _draw(self.table, self.entries[1], shares, np.empty(len(self.table)), drawn)
        return drawn[drawn[:, 0] >= 0]

    def per_sample(self, work: Callable[..., None], width: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows that `work(runs, rows, energy)` fills in for each run, added up by sample."""
        rows, energy = zeros(len(self.table), width, dtype=dtype), np.zeros(len(self.table))
        parallel_map(lambda task: work(self.table[task], rows[task], energy[task]), self._tasks(_RUN))
        rows = rows.astype(np.float64, copy=False)
        if self._firsts is None:
            return rows, energy
        return np.add.reduceat(rows, self._firsts), np.add.reduceat(energy, self._firsts)

    def summed(self, work: Callable[..., None], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The sum of what `work(runs, sums)` adds up. A task must be long enough to repay sums of its own."""

        def add_up(task: slice) -> np.ndarray:
            work(self.table[task], sums := zeros(*shape, dtype=dtype))
            return sums

        first, *others = parallel_map(add_up, self._tasks(max(_RUN, 16 * shape[0])))
        first = first.astype(np.float64, copy=False)
        for other in others:
            first += other
        return first


def project_on_atoms(runs: Runs, table: FactorTable) -> tuple[np.ndarray, np.ndarray]:
    """The inner products of each sample with the rank-one atoms, and its sum of squares."""

    def work(part: np.ndarray, rows: np.ndarray, energy: np.ndarray) -> None:
        _project_on_atoms(part, *runs.entries, table.rows, table.offsets, rows, energy)

    projections, energy = runs.per_sample(work, table.rows.shape[1], table.rows.dtype)
    return projections[:, : table.factors[0].shape[1]], energy


def atom_cross(runs: Runs, table: FactorTable, codes: FactorTable, mode: int) -> np.ndarray:
    """Contract column `r` of the codes and of every factor but that of `mode` with the samples: MTTKRP."""

    modes = (mode, *(other for other in range(len(table.offsets)) if other != mode))
    offsets = tuple(table.offsets[each] for each in modes)

    def work(part: np.ndarray, sums: np.ndarray) -> None:
        _atom_cross(part, *runs.entries, table.rows, modes, offsets, codes.rows, sums)

    size, rank = table.factors[mode].shape
    return runs.summed(work, (size, table.rows.shape[1]), table.rows.dtype)[:, :rank]


@kernel
def _pack(factor: np.ndarray, share: float, rows: np.ndarray, peaks: np.ndarray) -> None:
    """Copy a factor, without entries below `share` of their column's peak: subnormal products are slow."""
    size, rank = factor.shape
    for row in range(size):
        for column in range(rank):
            value = abs(factor[row, column])
            peaks[column] = value if value > peaks[column] else peaks[column]
    for row in range(size):
        for column in range(rank):
            value = factor[row, column]
            rows[row, column] = value if abs(value) > share * peaks[column] else 0.0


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
        first, count = runs[run, 0], runs[run, 1] - runs[run, 0]
        positions, own = pointer(coordinates, first * order), pointer(values, first)
        for column in range(0, width, lanes(table)):
            sums = splat(table, 0)
            for entry in range(count):
                product = splat(table, own[entry])
                for mode in range(order):
                    product *= load(table, (offsets[mode] + positions[entry * order + mode]) * width + column)
                sums += product
            store(projections, run * width + column, sums)
        energy[run] = sum_of_squares(own, count)


@kernel
def _atom_cross(
    runs: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    modes: tuple[int, ...],
    offsets: tuple[int, ...],
    codes: np.ndarray,
    cross: np.ndarray,
) -> None:
    """`modes` starts with that of `cross`, and `offsets` is in the same order."""
    width, order = table.shape[1], len(offsets)
    for run in range(len(runs)):
        first, count = runs[run, 0], runs[run, 1] - runs[run, 0]
        positions, own = pointer(coordinates, first * order), pointer(values, first)
        stretch = (count + 3) >> 2
        for column in range(0, width, lanes(table)):
            code = load(codes, runs[run, 2] * width + column)
            # Neighbours often add to one row and would wait for each other, so four stretches take turns.
            for turn in range(4 * stretch):
                entry = (turn & 3) * stretch + (turn >> 2)
                if entry < count:
                    position, product = pointer(positions, entry * order), code
                    for other in range(1, order):
                        product *= load(table, (offsets[other] + position[modes[other]]) * width + column)
                    at = position[modes[0]] * width + column
                    store(cross, at, fma(splat(table, own[entry]), product, load(cross, at)))


@kernel
def _draw(
    runs: np.ndarray, values: np.ndarray, marks: np.ndarray, work: np.ndarray, drawn: np.ndarray
) -> None:
    """Find the sample and the entry at which the running sum of squares passes each share in `marks`."""
    whole = before = 0.0
    for run in range(len(runs)):
        work[run] = sum_of_squares(pointer(values, runs[run, 0]), runs[run, 1] - runs[run, 0])
        whole += work[run]
    mark = 0
    for run in range(len(runs)):
        entry, running, before = runs[run, 0], before, before + work[run]
        while mark < len(marks) and marks[mark] * whole < before and work[run] > 0:
            while entry + 1 < runs[run, 1] and running + values[entry] ** 2 <= marks[mark] * whole:
                running, entry = running + values[entry] ** 2, entry + 1
            drawn[mark, 0], drawn[mark, 1], mark = runs[run, 2], entry, mark + 1
