"""The Tucker dictionary: every combination of one column per mode is an atom (Traoré et al.)."""

from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.contraction import Contraction, contract
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.models.base import Dictionary
from tensoratoms.models.statistics import Statistics, Totals
from tensoratoms.solvers.admm import KroneckerCoder
from tensoratoms.solvers.factor import column_norms
from tensoratoms.solvers.flat import FlatCoder
from tensoratoms.solvers.projection import ProjectionCoder
from tensoratoms.sources.gate import Piece, require_finite

_MOST_FLAT_ATOMS = 48


class TuckerDictionary(Dictionary):
    forgetting = 10

    @staticmethod
    def code_shape(ranks: tuple[int, ...]) -> tuple[int, ...]:
        return ranks

    @cached_property
    def _orthonormal(self) -> bool:
        return all(np.abs(gram - np.eye(len(gram))).max() < 1e-12 for gram in self.grams)

    @cached_property
    def coder(self) -> Any:
        if len(self.factors) == 1 and len(self.grams[0]) <= _MOST_FLAT_ATOMS:
            atoms = np.ascontiguousarray(self.factors[0].T, self.dtype)
            return FlatCoder(atoms, self.grams[0], self.penalty, self.form.positive)
        if self.penalty or self.form.positive:
            return KroneckerCoder(self.factors, self.penalty, self.form.positive, self.form.tol)
        return ProjectionCoder(self.factors, self._orthonormal, self.form.tol)

    def spans_only(self, mode: int) -> bool:
        form = self.form
        plain = not (form.penalized or form.positive or form.sparsity[mode])
        return (
            plain and form.constraints[mode] in (None, "orthogonal") and form.ranks[mode] <= self.shape[mode]
        )

    def updated(self, stats: Statistics, radius: float, ridge: float, sweeps: int = 1) -> list[np.ndarray]:
        """Free columns that are thinned one by one would all drift to one spot: they start orthonormal."""
        if not any(self.form.sparsity):
            return super().updated(stats, radius, ridge, sweeps)
        dense = type(self)(replace(self.form, sparsity=(0.0,) * len(self.shape)), self.factors, self.dtype)
        later = [share * dense.spans_only(mode) for mode, share in enumerate(self.form.sparsity)]
        dense.form = replace(self.form, sparsity=tuple(np.subtract(self.form.sparsity, later)))
        factors = Dictionary.updated(dense, stats, radius, ridge, sweeps)
        for mode in np.flatnonzero(later):
            cut = later[mode] * np.abs(factors[mode]).max(axis=0)
            thin = factors[mode] - np.clip(factors[mode], -cut, cut)
            factors[mode] = thin / column_norms(thin)
        return factors

    def reconstruct(self, codes: np.ndarray) -> np.ndarray:
        return multi_mode_dot(self._cores(codes), self.factors).reshape(len(codes), prod(self.shape))

    def columns(self, atoms: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.unravel_index(atoms, self.form.ranks)

    def design(self, codes: np.ndarray, mode: int) -> np.ndarray:
        others = [None if other == mode else factor for other, factor in enumerate(self.factors)]
        product = multi_mode_dot(self._cores(codes), others)
        return product.reshape(-1, self.form.ranks[mode], prod(self.shape[mode + 1 :]))

    def _cores(self, codes: np.ndarray) -> np.ndarray:
        return codes.astype(self.dtype, copy=False).reshape(len(codes), *self.form.ranks)

    def add_complete(self, stats: Statistics, piece: Piece) -> None:
        if self.penalty or self.form.positive or not self._orthonormal:
            codes = self._encode_complete(piece)
            energy, residual = self.add_coded(stats, piece, codes)
            self.add_totals(stats, codes, len(codes), len(codes) * piece.layout.size, energy, residual)
            return
        # Coding is a projection, and shares its partial products with the statistics.
        sums, count = contract(piece.data, piece.rows, self.factors), len(piece.rows)
        require_finite(sums.energy)
        self._add_sums(stats, sums, sums.grams)
        residual = max(sums.energy - sums.usage.sum(), 0)
        stats.add("usage", sums.usage)
        stats.add(
            "totals", np.array(Totals(count, count, count * piece.layout.size, sums.energy, residual, 0))
        )

    def add_coded(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> tuple[float, float]:
        codes = codes.astype(self.dtype, copy=False)
        sums = contract(piece.data, piece.rows, self.factors, codes)
        grams = contract(codes, np.arange(len(codes)), self.grams, codes).crosses
        residual = (
            sums.energy - 2 * np.vdot(sums.crosses[0], self.factors[0]) + np.vdot(grams[0], self.grams[0])
        )
        self._add_sums(stats, sums, [(gram + gram.T) / 2 for gram in grams])
        return sums.energy, residual

    def _add_sums(self, stats: Statistics, sums: Contraction, grams: list[np.ndarray]) -> None:
        for mode in self.form.learned:
            stats.add(f"cross {mode}", sums.crosses[mode])
            stats.add(f"gram {mode}", grams[mode])

    def rescale(self, stats: Statistics, mode: int, scales: np.ndarray) -> None:
        usage = stats["usage"].reshape(-1, len(scales), prod(self.form.ranks[mode + 1 :]))
        stats["usage"] = (usage * scales[:, None] ** 2).ravel()

    def balancing(self, norms: list[np.ndarray]) -> list[np.ndarray]:
        sizes = np.array([np.linalg.norm(columns) for columns in norms])
        scales = sizes / np.exp(np.log(sizes).mean()) if sizes.all() else np.ones(len(sizes))
        return [np.full(len(columns), scale) for columns, scale in zip(norms, scales, strict=True)]
