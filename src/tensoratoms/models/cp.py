"""The CP dictionary: atom `r` is the outer product of every factor's column `r` (Lyu et al.)."""

from functools import cached_property, lru_cache
from math import prod

import numpy as np

from tensoratoms.kernels.panels import add_weighted_rows
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.rank_one import contract_atoms, flat_atoms, khatri_rao, stacked
from tensoratoms.kernels.threads import MACHINE_TASKS, parallel_map, spans
from tensoratoms.models.base import Dictionary
from tensoratoms.models.statistics import Statistics
from tensoratoms.solvers.cp_factors import factor_update
from tensoratoms.solvers.cp_few import MOST_SAMPLES, few_samples
from tensoratoms.solvers.flat import FlatCoder, code_damping
from tensoratoms.solvers.quadratic import MOST_ATOMS_TO_PIVOT
from tensoratoms.sources.gate import Piece, require_finite

# Up to so many samples spare themselves a `B` of more than so many numbers.
_FEW_SAMPLES, _LARGE_ATOMS = 4, 1 << 15
# Up to this size, each thread sums a `B` of its own.
_MOST_OWN_SUMS = 1 << 16
# A factor whose solve takes more multiply-adds than this is worth sharing among threads.
_MOST_SERIAL_WORK = 500_000
_NO_SUMS = np.empty((0, 0)), np.empty((0, 0))


class CPDictionary(Dictionary):
    forgetting = 30
    casts_samples = True

    @staticmethod
    def code_shape(ranks: tuple[int, ...]) -> tuple[int, ...]:
        return ranks[:1]

    @cached_property
    def coder(self) -> FlatCoder:
        atoms = flat_atoms(
            [self.visible(factor, mode) for mode, factor in enumerate(self.factors)], self.dtype
        )
        return FlatCoder(atoms, self.atom_gram(), self.penalty, self.form.positive)

    def _projected(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        return self.coder.project(piece.data, piece.rows, piece.offset)

    def reconstruct(self, codes: np.ndarray) -> np.ndarray:
        return multi_mode_dot(codes.astype(self.dtype, copy=False), [self.coder.atoms.T])

    def columns(self, atoms: np.ndarray) -> tuple[np.ndarray, ...]:
        return (atoms,) * len(self.factors)

    def design(self, codes: np.ndarray, mode: int) -> np.ndarray:
        leading = khatri_rao([codes, *self.factors[:mode]], self.dtype)[:, :, None]
        if mode + 1 == len(self.factors):
            return leading
        return np.multiply(leading, khatri_rao(self.factors[mode + 1 :], self.dtype).T, order="C")

    def add_complete(self, stats: Statistics, piece: Piece) -> None:
        (count, size), rank = (len(piece.rows), piece.data.shape[1]), self.form.ranks[0]
        if count <= MOST_SAMPLES and rank <= MOST_ATOMS_TO_PIVOT and self._add_few(stats, piece.floats()):
            return
        coder, work_each = self.coder, 2 * size * max(rank, 16) + 64 * rank**2
        if size * rank > _MOST_OWN_SUMS:
            self._add_coded_by(coder, stats, piece)
            return
        tasks = spans(count, work_each, 8, MACHINE_TASKS)
        for sums in parallel_map(
            lambda span: self._add_coded_by(coder, Statistics(), piece.part(span)), tasks
        ):
            stats.add_all(sums)

    def _add_coded_by(self, coder: FlatCoder, stats: Statistics, piece: Piece) -> Statistics:
        projections, energies = coder.project(piece.data, piece.rows, piece.offset)
        energy = energies.sum()
        require_finite(energy)
        codes = self._solved(piece, projections)
        fitted = np.vdot(self._add_products(stats, piece, codes), coder.gram)
        residual = energy - 2 * np.vdot(projections, codes) + fitted
        self.add_totals(stats, codes, len(codes), len(codes) * prod(self.shape), energy, residual)
        return stats

    def _spares_atoms(self, count: int) -> bool:
        """Whether `B` would cost far more than the samples do. They then add to `P` and `Q` instead."""
        large = (size := prod(self.shape)) * self.form.ranks[0] > _LARGE_ATOMS
        return count <= _FEW_SAMPLES and large and 4 * sum(self.shape) < size

    def _add_few(self, stats: Statistics, piece: Piece) -> bool:
        form, rank, by_mode = self.form, self.form.ranks[0], self._spares_atoms(len(piece.rows))
        rules = self.penalty, form.positive, code_damping(self.dtype, self.penalty, form.positive)
        found = few_samples(self.shape, rank)(piece.data, piece.rows, stacked(self.factors), rules, by_mode)
        if found is None:
            return False
        sums, stack, totals = found
        stats.add("usage", stack[0])
        stats.add("totals", totals)
        if by_mode:
            rows = _mode_rows(self.shape, rank, ("cross", "gram"), 1 + rank)
            for mode in form.learned:
                for name in f"cross {mode}", f"gram {mode}":
                    stats.add(name, stack[rows[name]])
        elif form.learned:
            stats.add("atoms", sums)
            stats.add("codes", stack[1:])
        return True

    def updated(self, stats: Statistics, radius: float, ridge: float, sweeps: int = 1) -> list[np.ndarray]:
        return self._updated_at_once(stats, radius, sweeps) or super().updated(stats, radius, ridge, sweeps)

    def _updated_at_once(self, stats: Statistics, radius: float, sweeps: int) -> list[np.ndarray] | None:
        """None where that does not apply, and if a factor would leave the radius."""
        form, rank, exact = self.form, self.form.ranks[0], "atoms" in stats
        if not form.plain or "seen 0" in stats or max(self.shape) * rank**2 > _MOST_SERIAL_WORK:
            return None
        own, kept = _stack_rows(self.shape, rank, "cross 0" in stats, "anchor 0" in stats)
        sweeps = sweeps if exact and len(own) > 1 else 1
        stack = stacked([*self.factors, *map(stats.__getitem__, kept)])
        seen, bases, descents = self._coordinates()
        update = factor_update(self.shape, seen, rank, form.nonnegative, descents)
        sums = (stats["atoms"], stats["codes"]) if exact else _NO_SUMS
        if not update(stack, sums, stats["usage"], bases, (sweeps, radius / sweeps, self.factor_damping)):
            return None
        stats.update(zip(kept, map(stack.__getitem__, kept.values()), strict=True))
        return list(map(stack.__getitem__, own))

    def _coordinates(self) -> tuple[tuple[int, ...], np.ndarray | None, int]:
        """The shape of a row of `B`, the bases that lead there, and any sweeps that replace a solve."""
        return self.shape, None, 0

    def matched(self, old: Statistics, new: Statistics) -> Statistics:
        if "atoms" in new or "atoms" not in old:
            return old
        exact = Statistics(atoms=old["atoms"], codes=old["codes"])
        folded = Statistics({name: value for name, value in old.items() if name not in exact})
        for mode in self.form.learned:
            for name, part in (("cross", self.cross), ("gram", self.gram)):
                folded[f"{name} {mode}"] = part(exact, self.factors, mode) + old.get(f"{name} {mode}", 0)
        return folded

    def _solved(self, piece: Piece, projections: np.ndarray) -> np.ndarray:
        return self.coder.from_guess(projections)

    def add_coded(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> None:
        self._add_products(stats, piece, codes.astype(np.float64))

    def _add_products(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> np.ndarray:
        products = codes.T @ codes
        if self.form.learned:
            if "atoms" not in stats:
                stats["atoms"] = np.zeros((codes.shape[1], piece.data.shape[1]))
            add_weighted_rows(stats["atoms"], codes, piece.data, piece.rows, piece.offset)
            stats.add("codes", products)
        return products

    def gram(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        if "codes" not in stats:
            return super().gram(stats, factors, mode)
        exact = stats["codes"]
        for other, factor in enumerate(factors):
            if other != mode:
                exact = exact * (self.grams[other] if factor is self.factors[other] else factor.T @ factor)
        return exact + super().gram(stats, factors, mode) if f"cross {mode}" in stats else exact

    def cross(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        if "atoms" not in stats:
            return super().cross(stats, factors, mode)
        exact = self._contracted(stats["atoms"], factors, mode)
        return exact + stats[f"cross {mode}"] if f"cross {mode}" in stats else exact

    def _contracted(self, sums: np.ndarray, factors: list[np.ndarray], mode: int) -> np.ndarray:
        return contract_atoms(sums, factors, mode)

    def rescale(self, stats: Statistics, mode: int, scales: np.ndarray) -> None:
        stats["usage"] *= scales * scales
        if "atoms" in stats:
            stats["atoms"] *= scales[:, None]
            stats["codes"] *= scales * scales[:, None]

    def balancing(self, norms: list[np.ndarray]) -> list[np.ndarray]:
        alive = np.where(np.all(norms, axis=0), norms, 1.0)
        return list(alive / np.exp(np.log(alive).mean(axis=0)))


@lru_cache(256)
def _mode_rows(shape: tuple[int, ...], rank: int, kinds: tuple[str, ...], first: int) -> dict[str, slice]:
    """The rows of each mode's statistics, in a stack that has one kind after the other."""
    return {
        f"{kind} {mode}": slice(first, first := first + (size if kind == "cross" else rank))
        for kind in kinds
        for mode, size in enumerate(shape)
    }


@lru_cache(256)
def _stack_rows(
    shape: tuple[int, ...], rank: int, by_mode: bool, anchored: bool
) -> tuple[list[slice], dict[str, slice]]:
    """The rows of the factors and of the statistics in the stack of `FactorUpdate`."""
    kinds = ("cross", "gram") * by_mode + ("anchor",) * anchored
    return list(_mode_rows(shape, rank, ("cross",), 0).values()), _mode_rows(shape, rank, kinds, sum(shape))
