"""The CP dictionary: atom `r` is the outer product of every factor's column `r` (Lyu et al.)."""

from functools import cached_property
from math import prod

import numpy as np

from tensoratoms.kernels.panels import add_weighted_rows
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.rank_one import contract_atoms, khatri_rao
from tensoratoms.kernels.rows import row_energies
from tensoratoms.models.base import Dictionary
from tensoratoms.models.statistics import Statistics
from tensoratoms.solvers.flat import FlatCoder
from tensoratoms.solvers.quadratic import solve_rows
from tensoratoms.sources.gate import Piece, require_finite

_FEW_SAMPLES, _LARGE_ATOMS = 4, 1 << 15


class CPDictionary(Dictionary):
    forgetting = 30

    @staticmethod
    def code_shape(ranks: tuple[int, ...]) -> tuple[int, ...]:
        return ranks[:1]

    @cached_property
    def coder(self) -> FlatCoder:
        atoms = khatri_rao(
            [self.visible(factor, mode) for mode, factor in enumerate(self.factors)], self.dtype
        )
        return FlatCoder(atoms, self.atom_gram(), self.penalty, self.form.positive)

    def reconstruct(self, codes: np.ndarray) -> np.ndarray:
        return multi_mode_dot(codes.astype(self.dtype, copy=False), [self.coder.atoms])

    def columns(self, atoms: np.ndarray) -> tuple[np.ndarray, ...]:
        return (atoms,) * len(self.factors)

    def design(self, codes: np.ndarray, mode: int) -> np.ndarray:
        leading = khatri_rao([codes, *self.factors[:mode]], self.dtype)[:, :, None]
        if mode + 1 == len(self.factors):
            return leading
        return np.multiply(leading, khatri_rao(self.factors[mode + 1 :], self.dtype).T, order="C")

    def add_complete(self, stats: Statistics, piece: Piece) -> None:
        size, rank = piece.data.shape[1], self.form.ranks[0]
        if len(piece.rows) <= _FEW_SAMPLES and size * rank > _LARGE_ATOMS and self._spares_atoms():
            self._add_by_mode(stats, piece)
            return
        projections, energies = self.coder.project(piece.data, piece.rows)
        energy = energies.sum()
        require_finite(energy)
        codes = self._solved(projections, energies)
        fitted = np.vdot(self._add_products(stats, piece, codes), self.coder.gram)
        residual = energy - 2 * np.vdot(projections, codes) + fitted
        self.add_totals(stats, codes, len(codes), len(codes) * prod(self.shape), energy, residual)

    def _spares_atoms(self) -> bool:
        """Whether the factors together are far smaller than the atoms that they make."""
        return 4 * sum(self.shape) < prod(self.shape)

    def _add_by_mode(self, stats: Statistics, piece: Piece) -> None:
        """For so few samples, `B` would cost far more than they do. They add to `P` and `Q`, as in Tucker."""
        samples, (first, *rest) = piece.values(), self.factors
        energy = row_energies(samples).sum()
        require_finite(energy)
        slices = samples.reshape(len(samples), len(first), -1)
        partial = (slices @ khatri_rao(rest, self.dtype)).astype(np.float64)
        projections = np.einsum("nir,ir->nr", partial, first)
        gram = self.atom_gram()
        codes = solve_rows(gram, projections, self.penalty, self.form.positive, damping=1e-10)
        others = np.einsum("nrb,nr->rb", first.T.astype(self.dtype) @ slices, codes)
        products = codes.T @ codes
        for mode in self.form.learned:
            cross = (
                contract_atoms(others, rest, mode - 1) if mode else np.einsum("nir,nr->ir", partial, codes)
            )
            stats.add(f"cross {mode}", cross)
            stats.add(f"gram {mode}", prod(self.grams[:mode] + self.grams[mode + 1 :], start=products))
        residual = energy - 2 * np.vdot(projections, codes) + np.vdot(products, gram)
        self.add_totals(stats, codes, len(codes), samples.size, energy, residual)

    def matched(self, old: Statistics, new: Statistics) -> Statistics:
        if "atoms" in new or "atoms" not in old:
            return old
        exact = Statistics(atoms=old["atoms"], codes=old["codes"])
        folded = Statistics({name: value for name, value in old.items() if name not in exact})
        for mode in self.form.learned:
            for name, part in (("cross", self.cross), ("gram", self.gram)):
                folded[f"{name} {mode}"] = part(exact, self.factors, mode) + old.get(f"{name} {mode}", 0)
        return folded

    def _solved(self, projections: np.ndarray, energies: np.ndarray) -> np.ndarray:
        return self.coder.solve(projections, energies)

    def add_coded(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> None:
        self._add_products(stats, piece, codes.astype(np.float64))

    def _add_products(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> np.ndarray:
        products = codes.T @ codes
        if self.form.learned:
            if "atoms" not in stats:
                stats["atoms"] = np.zeros((codes.shape[1], piece.data.shape[1]))
            add_weighted_rows(stats["atoms"], codes, piece.data, piece.rows)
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
