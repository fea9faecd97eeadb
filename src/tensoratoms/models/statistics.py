"""Sufficient statistics: named sums over samples. Those of two batches add up.

====================  =========================================================================
`cross n`, `gram n`   `P` and `Q` of mode `n`
`rows n`              one more `Q` for each row of that mode, from samples with gaps
`seen n`              the entries that those samples had in each row
`anchor n`            the plain mean of `Q`, which holds on to the atoms of an ordered stream
`atoms`, `codes`      the exact `B` and `A` of CP
`usage`               each atom's squared code
`totals`              see `Totals`
====================  =========================================================================
"""

from typing import NamedTuple

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.simd import pointer


class Totals(NamedTuple):
    samples: float
    complete: float  # Samples without a gap.
    entries: float  # Known entries.
    energy: float
    residual: float
    penalty: float


class Statistics(dict[str, np.ndarray]):
    """A name that is absent counts as zero. `add` takes ownership of the array that it is given."""

    # Sparse samples and their codes, which stand for `atoms` until the update: see `SparseCP`.
    held: tuple = ()

    def add(self, name: str, value: np.ndarray) -> None:
        if name in self:
            self[name] += value
        else:
            self[name] = value

    def add_all(self, other: "Statistics") -> None:
        for name, value in other.items():
            self.add(name, value)

    @property
    def totals(self) -> Totals:
        if "totals" not in self:
            return Totals(0, 0, 0, 0, 0, 0)
        values = self["totals"].tolist()
        if values[4] < 0:  # The residual is a difference, and may round below zero.
            values[4] = 0.0
        return tuple.__new__(Totals, values)  # Twice as fast as `_make`, which shows with single samples.

    def code_precisions(self, atoms: int, size: int) -> np.ndarray:
        """Noise variance over each code's mean square, from means over samples of `size` entries."""
        totals = self.totals
        if totals.energy == 0:
            return np.full(atoms, 1e-3)
        noise = totals.residual / max(totals.entries - atoms * totals.samples, totals.entries / 2)
        # No code shrinks by more than a tenth where the known entries determine it. Otherwise weak codes
        # would vanish early, when much of the signal still counts as noise, and never come back.
        least = 10 * noise * totals.samples * size / totals.entries + 1e-12 * totals.energy
        return (noise + 1e-14 * totals.energy / totals.entries) / (self["usage"] + least)


def change_basis(stats: Statistics, mode: int, change: np.ndarray) -> None:
    """Follow codes that are multiplied along `mode` by a matrix, or by a diagonal given as a vector."""
    if (name := f"cross {mode}") not in stats and f"anchor {mode}" not in stats:
        return
    both_sides = change * change[:, None] if change.ndim == 1 else None
    if name in stats:
        stats[name] = stats[name] @ change.T if both_sides is None else stats[name] * change
    for name in (f"gram {mode}", f"rows {mode}", f"anchor {mode}"):
        if name in stats:
            stats[name] = change @ stats[name] @ change.T if both_sides is None else stats[name] * both_sides


def blended(old: np.ndarray | None, new: np.ndarray | None, keep: float, scale: float) -> np.ndarray:
    """`keep * old + scale * new`, in the memory of `new`. `old` stays as it is."""
    if new is None:
        assert old is not None
        new = np.zeros(old.shape)
    new = np.ascontiguousarray(new)
    if old is None:
        _blend(new, new, 0.0, scale)
    else:
        _blend(new, np.ascontiguousarray(old), keep, scale)
    return new


def anchored(
    stats: Statistics,
    mode: int,
    factor: np.ndarray,
    gram: np.ndarray,
    anchor: np.ndarray | None,
    share: float,
    count: int,
) -> np.ndarray:
    """Add to a batch as much again of the long-run mean `anchor`, explained perfectly by the present atoms.

    Returns the new anchor, in which `gram`, the batch's own `Q`, has this `share`.
    """
    if anchor is None:
        return gram * (share / count)
    if (cross := stats.get(name := f"cross {mode}")) is None:
        cross = stats[name] = np.zeros(factor.shape)
    if (own := stats.get(name := f"gram {mode}")) is None:
        own = stats[name] = np.zeros(anchor.shape)
    result = np.empty(anchor.shape)
    _pull(cross, own, np.ascontiguousarray(factor), anchor, np.ascontiguousarray(gram), result, share, count)
    return result


@kernel
def _blend(new: np.ndarray, old: np.ndarray, keep: float, scale: float) -> None:
    target, source = pointer(new, 0), pointer(old, 0)
    for index in range(new.size):
        value = scale * target[index] + (keep * source[index] if keep else 0.0)
        target[index] = value if abs(value) > 1e-290 else 0.0  # Subnormal numbers are slow.


@kernel
def _pull(
    cross: np.ndarray,
    gram: np.ndarray,
    factor: np.ndarray,
    anchor: np.ndarray,
    measured: np.ndarray,
    result: np.ndarray,
    share: float,
    count: int,
) -> None:
    """`measured` may be `gram` itself."""
    size, rank = factor.shape
    for row in range(rank):
        for column in range(rank):
            result[row, column] = count * anchor[row, column]
    left, right = (pointer(factor, 0), rank, 1), (pointer(result, 0), rank, 0)
    gemm(1, size, rank, rank, left, right, (pointer(cross, 0), rank, 0), 1)
    for row in range(rank):
        for column in range(rank):
            pull, result[row, column] = result[row, column], measured[row, column]
            gram[row, column] += pull
    _blend(result, anchor, 1 - share, share / count)
