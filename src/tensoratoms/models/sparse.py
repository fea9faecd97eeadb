"""The two dictionaries on sparse samples. No atom is spelled out, and all statistics are per mode."""

from abc import abstractmethod
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.contraction import contract
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.rank_one import contract_atoms, khatri_rao
from tensoratoms.kernels.sparse import FactorTable, Runs, atom_cross, project_on_atoms
from tensoratoms.kernels.sparse_cores import core_crosses, project_on_cores
from tensoratoms.models.base import Dictionary
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.form import Form
from tensoratoms.models.statistics import Statistics
from tensoratoms.models.tucker import TuckerDictionary
from tensoratoms.solvers.admm import KroneckerCoder
from tensoratoms.solvers.flat import FlatCoder
from tensoratoms.solvers.projection import ProjectionCoder
from tensoratoms.sources.gate import Piece
from tensoratoms.sources.sparse import SparseSamples

_MOST_FILLINGS, _FILLING_TOLERANCE = 200, 1e-6


class Coded(NamedTuple):
    """Samples with their gaps filled in, and their codes. `energy` is that of the known entries."""

    samples: SparseSamples
    runs: Runs
    codes: np.ndarray
    projections: np.ndarray
    filled_energy: np.ndarray
    energy: np.ndarray
    gaps: np.ndarray


class SparseDictionary(Dictionary):
    """What both share: coding with gaps, errors and totals."""

    @abstractmethod
    def project(self, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        """What the coder needs of each sample, and its sum of squares."""

    @abstractmethod
    def residuals(self, coded: Coded) -> np.ndarray:
        """Each sample's sum of squared errors."""

    @abstractmethod
    def spelled_out(self, rows: list[np.ndarray]) -> np.ndarray:
        """From one `(K, Jk)` array per mode, the `(K, n_atoms)` products that make up the atoms."""

    @abstractmethod
    def contracted(self, codes: np.ndarray, rows: list[np.ndarray], mode: int) -> np.ndarray:
        """Code `k` contracted with row `k` of every array but that of `mode`, as column `k`."""

    @abstractmethod
    def add_statistics(self, stats: Statistics, coded: Coded) -> float:
        """Add what the factors learn from, and return the sum of squared errors."""

    def fitted_at(self, codes: np.ndarray, samples: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """The reconstruction at some positions."""
        fitted, step = np.empty(len(samples)), max(1, 2**18 // codes.shape[1])
        for start in range(0, len(samples), step):
            part = slice(start, start + step)
            rows = [factor[at] for factor, at in zip(self.factors, coordinates[part].T, strict=True)]
            fitted[part] = np.einsum("ij,ij->i", self.spelled_out(rows), codes[samples[part]])
        return fitted

    def coded(self, piece: Piece) -> Coded:
        samples, gaps, invented = piece.data[piece.rows], np.zeros(len(piece.rows)), 0.0
        if samples.has_gaps:
            samples, gaps, invented = self._filled(samples)
        projections, energy = self.project(runs := Runs(samples))
        codes = self.coder.solve(projections, energy)
        return Coded(samples, runs, codes, projections, energy, np.maximum(energy - invented, 0), gaps)

    def _filled(self, samples: SparseSamples) -> tuple[SparseSamples, np.ndarray, Any]:
        """Give each NaN its own reconstruction, so that it adds no error. Also their number and squares."""
        samples, count = samples.copy(), len(samples)
        owners, values = samples.entries()[0], samples.values
        moving = gaps = np.flatnonzero(np.isnan(values))
        values[gaps] = 0
        for _ in range(_MOST_FILLINGS):
            if not len(moving):
                break
            chosen, local = np.unique(owners[moving], return_inverse=True)
            projections, energy = self.project(Runs(samples[chosen]))
            fitted = self.fitted_at(self.coder.solve(projections, energy), local, samples.coordinates[moving])
            change, values[moving] = np.bincount(local, (fitted - values[moving]) ** 2), fitted
            moving = moving[(change > _FILLING_TOLERANCE**2 * energy)[local]]
        sums = (np.bincount(owners[gaps], weights, count) for weights in (None, values[gaps] ** 2))
        return samples, next(sums), next(sums)

    def encode(self, piece: Piece) -> np.ndarray:
        return self.coded(piece).codes

    def errors(self, piece: Piece) -> np.ndarray:
        coded = self.coded(piece)
        return np.array(
            [coded.energy, np.maximum(self.residuals(coded), 0), float(piece.layout.size) - coded.gaps]
        )

    def accumulate(self, stats: Statistics, piece: Piece) -> None:
        coded, count = self.coded(piece), len(piece.rows)
        entries, residual = (
            float(count * piece.layout.size) - coded.gaps.sum(),
            self.add_statistics(stats, coded),
        )
        self.add_totals(stats, coded.codes, count, entries, coded.energy.sum(), residual)


class SparseCP(SparseDictionary, CPDictionary):
    """The dense model's `B` is never formed. A batch is held until the update, and contracted for each mode.

    So each factor sees the newest others: updated side by side, they overshoot together.
    """

    _table: FactorTable | None = None

    @cached_property
    def coder(self) -> FlatCoder:
        gram = self.atom_gram()
        return FlatCoder(np.empty((len(gram), 0), self.dtype), gram, self.penalty, self.form.positive)

    def project(self, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        return project_on_atoms(runs, self._table_of(self.factors, runs.dtype))

    def _table_of(self, factors: list[np.ndarray], dtype: np.dtype) -> FactorTable:
        if self._table is None or self._table.rows.dtype != dtype:
            self._table = FactorTable(factors, dtype)
        for mode, factor in enumerate(factors):
            self._table.put(mode, factor)
        return self._table

    def residuals(self, coded: Coded) -> np.ndarray:
        pull = coded.codes @ self.coder.gram - 2 * coded.projections
        return coded.filled_energy + np.einsum("ij,ij->i", coded.codes, pull)

    def spelled_out(self, rows: list[np.ndarray]) -> np.ndarray:
        return prod(rows[1:], start=rows[0])

    def contracted(self, codes: np.ndarray, rows: list[np.ndarray], mode: int) -> np.ndarray:
        return prod([*rows[:mode], *rows[mode + 1 :]], start=codes).T

    def add_statistics(self, stats: Statistics, coded: Coded) -> float:
        codes, products = coded.codes, coded.codes.T @ coded.codes
        if self.form.learned:
            # These two are weighted like all statistics, and so tell the update what the batch weighs.
            stats.setdefault("held weight", np.ones(1))
            stats.add("held codes", products.copy())
            stats.held = (*stats.held, (coded.runs, FactorTable([codes], coded.runs.dtype)))
        shared = np.einsum("ij,ij->", coded.projections, codes)
        return coded.filled_energy.sum() - 2 * shared + np.vdot(products, self.coder.gram)

    def gram(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        gram = super().gram(stats, factors, mode)
        return gram + self._held_gram(stats, factors, mode) if "held codes" in stats else gram

    def _held_gram(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        others = [(other, factor) for other, factor in enumerate(factors) if other != mode]
        grams = [self.grams[at] if factor is self.factors[at] else factor.T @ factor for at, factor in others]
        return prod(grams, start=stats["held codes"].copy())

    def updated(self, stats: Statistics, radius: float, ridge: float, sweeps: int = 1) -> list[np.ndarray]:
        factors = list(self.factors)
        held = Statistics({name: stats.pop(name) for name in ("held weight", "held codes") if name in stats})
        for mode in self.form.learned:
            for runs, codes in stats.held:
                cross = atom_cross(runs, self._table_of(factors, runs.dtype), codes, mode)
                stats.add(f"cross {mode}", cross * held["held weight"])
            stats.add(f"gram {mode}", self._held_gram(held, factors, mode))
            factors[mode] = self.updated_factor(stats, factors, mode, radius, ridge)
        stats.held = ()
        self._fix_scales(stats, factors, ridge)
        return factors


class SparseTucker(SparseDictionary, TuckerDictionary):
    """The statistics are those of the dense model, always in float64."""

    def __init__(self, form: Form, factors: Any, dtype: Any, *others: Any) -> None:
        super().__init__(form, factors, np.float64, *others)

    @cached_property
    def table(self) -> FactorTable:
        return FactorTable(self.factors)

    @cached_property
    def _coder_table(self) -> FactorTable:
        if isinstance(self.coder, KroneckerCoder):
            return FactorTable(self.coder.left)
        if isinstance(self.coder, ProjectionCoder) and not self._orthonormal:
            return FactorTable([inverse.T for inverse in self.coder.inverses])
        return self.table

    def project(self, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        return project_on_cores(runs, self._coder_table)

    def residuals(self, coded: Coded) -> np.ndarray:
        known = self._coder_table is self.table
        products = coded.projections if known else project_on_cores(coded.runs, self.table)[0]
        pull = multi_mode_dot(self._cores(coded.codes), self.grams).reshape(products.shape) - 2 * products
        return coded.filled_energy + np.einsum("ij,ij->i", coded.codes, pull)

    def spelled_out(self, rows: list[np.ndarray]) -> np.ndarray:
        return khatri_rao([part.T for part in rows]).T

    def contracted(self, codes: np.ndarray, rows: list[np.ndarray], mode: int) -> np.ndarray:
        return contract_atoms(np.ascontiguousarray(codes), [part.T for part in rows], mode)

    def add_statistics(self, stats: Statistics, coded: Coded) -> float:
        codes = coded.codes
        crosses = core_crosses(coded.runs, self.table, codes)
        grams = contract(codes, np.arange(len(codes)), self.grams, codes).crosses
        shared, fitted = np.vdot(crosses[0], self.factors[0]), np.vdot(grams[0], self.grams[0])
        for mode in self.form.learned:
            stats.add(f"cross {mode}", crosses[mode])
            stats.add(f"gram {mode}", (grams[mode] + grams[mode].T) / 2)
        return coded.filled_energy.sum() - 2 * shared + fitted


SPARSE_MODELS: dict[Any, type[SparseDictionary]] = {CPDictionary: SparseCP, TuckerDictionary: SparseTucker}
