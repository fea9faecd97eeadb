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

from tensoratoms.kernels.jit import kernel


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
        return Totals._make(values)


def blended(old: np.ndarray | None, new: np.ndarray | None, keep: float, scale: float) -> np.ndarray:
    """`keep * old + scale * new`, in the memory of `new`. `old` stays as it is."""
    if new is None:
        assert old is not None
        new = np.zeros(old.shape)
    new = np.ascontiguousarray(new)
    _blend(new.ravel(), new.ravel() if old is None else old.ravel(), 0.0 if old is None else keep, scale)
    return new


@kernel
def _blend(new: np.ndarray, old: np.ndarray, keep: float, scale: float) -> None:
    for index in range(len(new)):
        value = keep * old[index] + scale * new[index]
        new[index] = value if abs(value) > 1e-290 else 0.0  # Subnormal numbers are slow.
