"""New rank-one atoms for sparse samples, from a residual that is never formed.

Sparse data has many local minima, so several candidates are refined at once, one in each vector lane.
"""

from collections.abc import Iterator
from math import ceil, prod
from typing import Any

import numpy as np

from tensoratoms.kernels.sparse import FactorTable, Runs, atom_cross, project_on_atoms
from tensoratoms.models.sparse import SparseDictionary
from tensoratoms.solvers.factor import column_norms
from tensoratoms.sources.gate import Piece
from tensoratoms.sources.sparse import SparseSamples

_DRAWN_ENTRIES = 2048
_LARGEST_SEEDS = 4


class Residual:
    """Some samples less their reconstruction by `codes`. Without codes, the samples themselves."""

    def __init__(
        self, dictionary: SparseDictionary, samples: SparseSamples, codes: np.ndarray | None
    ) -> None:
        self.samples = samples.multiplied_in(np.float32)  # A search needs few digits.
        self.dictionary, self.codes, self.runs = dictionary, codes, Runs(self.samples)

    @classmethod
    def of(cls, dictionary: SparseDictionary, piece: Piece) -> "Residual":
        coded = dictionary.coded(piece)
        return cls(dictionary, coded.samples, coded.codes)

    def best_atoms(
        self, count: int, candidates: int, rounds: int, rng: np.random.Generator, hopeless: float = 0.0
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Up to `count` distinct atoms, as unit columns of each mode, and the squared error each removes.

        The search ends early if no candidate removes more than `hopeless`.
        """
        form = self.dictionary.form
        owners, coordinates = self._large_entries(16 * ceil(candidates / 16), rng)
        if not len(owners):
            return [factor[:, :0] for factor in self.dictionary.factors], np.empty(0)
        table, rows, weights = self._seeds(owners, coordinates)
        for _ in range(rounds):
            runs = self.runs if isinstance(rows, slice) else Runs(self.samples[rows])
            mixed = None if self.codes is None else weights.T @ self.codes[rows]
            packed = FactorTable([weights], runs.dtype)
            for mode, constraint in enumerate(form.constraints):
                column = atom_cross(runs, table, packed, mode)
                if mixed is not None:
                    core = self.dictionary.contracted(mixed, self._seen_by_factors(table), mode)
                    column -= self.dictionary.factors[mode] @ core
                column = np.maximum(column, 0) if constraint == "nonnegative" or form.positive else column
                table.put(mode, _unit(column))
            codes, penalty = self._project(table), self.dictionary.penalty
            codes = codes - codes.clip(-np.inf if form.positive else -penalty, penalty)
            rows, weights, sizes = slice(None), _unit(codes), column_norms(codes)
            if sizes.max() ** 2 <= hopeless:
                break
        overlap = prod([part.T @ part for part in table.factors], start=weights.T @ weights)
        chosen, gains = distinct(sizes, overlap, count)
        return [part[:, chosen] for part in table.factors], gains

    def _seeds(self, owners: np.ndarray, coordinates: np.ndarray) -> tuple[FactorTable, Any, np.ndarray]:
        """Candidates start at a large entry, or at a slice through it. Also their samples and weights."""
        count, (rows, places) = len(owners), np.unique(owners, return_inverse=True)
        weights, narrow = np.eye(len(rows))[:, places], np.arange(0, count, 2)
        factors = []
        for size, at in zip(self.samples.sample_shape, coordinates.T, strict=True):
            factors.append(factor := np.ones((size, count)))
            factor[:, narrow] = 0
            factor[at[narrow], narrow] = 1
        if len(factors) > 1 and len(rows) < count:  # The samples are too few to tell the slices apart.
            across = np.arange(3, count, 4)
            weights[:, across], factors[-1][:, across] = 1, 0
            factors[-1][coordinates[across, -1], across] = 1
        return FactorTable(factors, self.runs.dtype), rows, weights

    def _large_entries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A draw of stored entries by their squared residual: first by their square, then by the ratio."""
        drawn = self.runs.draw((np.arange(_DRAWN_ENTRIES) + rng.random(_DRAWN_ENTRIES)) / _DRAWN_ENTRIES)
        places, firsts, times = np.unique(drawn[:, 1], return_index=True, return_counts=True)
        owners, coordinates = drawn[firsts, 0], self.samples.coordinates[places]
        left = values = self.samples.values[places]
        if self.codes is not None:
            left = values - self.dictionary.fitted_at(self.codes, owners, coordinates)
        left = np.maximum(left, 0) if self.dictionary.form.positive else left
        chances = times * (left / np.where(values == 0, np.inf, values)).clip(-10, 10) ** 2
        order = np.argsort(-chances / rng.exponential(size=len(chances)))
        # A small block of large entries holds too little of the sum of squares to be drawn often.
        # First atoms should be broad, so it is left to the later searches.
        largest = np.argsort(-np.abs(left[order]), kind="stable")[
            : 0 if self.codes is None else _LARGEST_SEEDS
        ]
        order = np.concatenate([order[largest], np.delete(order, largest)])
        # A second seed in one sample is likely to find the same atom.
        repeats = np.ones(len(order), bool)
        repeats[np.unique(owners[order], return_index=True)[1]] = False
        chosen = np.resize(
            order[np.argsort(repeats | (chances[order] == 0), kind="stable")], count if len(order) else 0
        )
        return owners[chosen], coordinates[chosen]

    def _seen_by_factors(self, table: FactorTable) -> list[np.ndarray]:
        return [part.T @ factor for part, factor in zip(table.factors, self.dictionary.factors, strict=True)]

    def _project(self, table: FactorTable) -> np.ndarray:
        projections = project_on_atoms(self.runs, table)[0]
        if self.codes is None:
            return projections
        return projections - self.codes @ self.dictionary.spelled_out(self._seen_by_factors(table)).T


def _unit(columns: np.ndarray) -> np.ndarray:
    norms = column_norms(columns)
    return columns / np.where(norms > 0, norms, 1)


def distinct(sizes: np.ndarray, overlap: np.ndarray, count: int) -> tuple[list[int], np.ndarray]:
    """Matching pursuit among the candidates: one that repeats an earlier choice has nothing left to gain."""
    chosen: list[int] = []
    gains, least = [], 1e-6 * sizes.max()
    while len(chosen) < count and sizes.max() > least:
        chosen.append(best := int(sizes.argmax()))
        gains.append(sizes[best] ** 2)
        sizes = sizes - np.abs(overlap[best]) * sizes[best]
    return chosen, np.array(gains)


def residual_atoms(
    dictionary: Any, piece: Piece, count: int, least_gain: float, least_each: float
) -> Iterator[list[np.ndarray]]:
    """The columns of up to `count` atoms that gain `least_gain` in all, and `least_each` a sample."""
    rng = np.random.default_rng(piece.numbers[:8])
    factors, gains = Residual.of(dictionary, piece).best_atoms(count, count + 1, 3, rng)
    for atom in np.flatnonzero(gains > max(least_gain, least_each * len(piece.rows))):
        yield [factor[:, atom] for factor in factors]
