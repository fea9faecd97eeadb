"""What the Tucker and CP dictionaries share: coding pieces with or without gaps, and the factor update."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np

from tensoratoms.kernels.gaps import compare_rows, filled, known_by_column, normal_equations
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.models.statistics import Statistics, Totals
from tensoratoms.solvers.admm import TOLERANCE
from tensoratoms.solvers.factor import divide_columns, polar, update_factor
from tensoratoms.sources.gate import NotFiniteError, Piece, require_finite

# A Gram matrix for each row of a factor is kept up to this many numbers; past it, gaps are filled in.
_MOST_ROW_STATISTICS = 1 << 22
# Samples with gaps need several temporary copies, so fewer are taken at once.
_GAPPY_ENTRIES = 1 << 20
TOO_LARGE = "Some values are too large for the products of their type. Pass the data as float64."


@dataclass(frozen=True)
class Form:
    """The definition of a model, apart from its penalty. Each tuple has one entry per mode."""

    ranks: tuple[int, ...]
    constraints: tuple[str | None, ...]
    sparsity: tuple[float, ...]
    positive: bool
    penalized: bool = False
    ridge: float = 0.0
    tol: float = TOLERANCE

    @cached_property
    def learned(self) -> list[int]:
        return [mode for mode, constraint in enumerate(self.constraints) if constraint != "fixed"]

    @cached_property
    def nonnegative(self) -> tuple[bool, ...]:
        return tuple(constraint == "nonnegative" for constraint in self.constraints)

    @cached_property
    def plain(self) -> bool:
        """Whether every factor is learned by least squares, with at most its sign constrained."""
        simple = all(constraint in (None, "nonnegative") for constraint in self.constraints)
        return simple and not (self.penalized or any(self.sparsity))


class Dictionary(ABC):
    """Factors, and what it takes to code samples of type `dtype` with them. It never changes.

    `running` are the statistics so far, which give the codes of samples with gaps their prior.
    """

    # The c of the default weight c / (t + c - 1).
    forgetting: ClassVar[int]
    # Whether its kernels take pieces that are not floats yet.
    casts_samples: ClassVar[bool] = False

    def __init__(
        self,
        form: Form,
        factors: Sequence[np.ndarray],
        dtype: Any,
        penalty: float = 0.0,
        running: Statistics | None = None,
    ) -> None:
        self.form, self.factors, self.dtype = form, list(factors), np.dtype(dtype)
        self.penalty, self.running = penalty, running
        self.shape = tuple(map(len, factors))
        self.factor_damping = 1e-7 if self.dtype.itemsize == 4 else 1e-13

    @cached_property
    def grams(self) -> list[np.ndarray]:
        return [factor.T @ factor for factor in self.factors]

    @cached_property
    def prior(self) -> np.ndarray | None:
        """Each code's precision, which keeps it from fitting a few known entries."""
        if self.running is None or self.form.penalized:
            return None
        return self.running.code_precisions(prod(self.code_shape(self.form.ranks)), prod(self.shape))

    @staticmethod
    @abstractmethod
    def code_shape(ranks: tuple[int, ...]) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def coder(self) -> Any:
        """A coder from `solvers`, with `project`, `solve` and `solve_gappy`."""

    @abstractmethod
    def reconstruct(self, codes: np.ndarray) -> np.ndarray:
        """Flat samples from flat codes."""

    @abstractmethod
    def columns(self, atoms: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each mode, the column of its factor that each of these atoms uses."""

    @abstractmethod
    def design(self, codes: np.ndarray, mode: int) -> np.ndarray:
        """The reconstruction with `mode` left unmultiplied, as `(leading, rank, trailing)`."""

    @abstractmethod
    def add_coded(self, stats: Statistics, piece: Piece, codes: np.ndarray) -> Any:
        """Add the factors' statistics of complete samples whose codes are known."""

    @abstractmethod
    def add_complete(self, stats: Statistics, piece: Piece) -> None:
        """Code samples and add all their statistics, or add none and raise `NotFiniteError`."""

    @abstractmethod
    def rescale(self, stats: Statistics, mode: int, scales: np.ndarray) -> None:
        """Adjust the model's own statistics when the columns of one factor have been divided by `scales`."""

    @abstractmethod
    def balancing(self, norms: list[np.ndarray]) -> list[np.ndarray]:
        """Column scales that leave every atom as it is, and minimise the ridge, from the columns' norms."""

    def atom_gram(self) -> np.ndarray:
        """The Gram matrix of atoms that own their column in every mode, as CP's do."""
        return prod(self.grams[1:], start=self.grams[0])

    def encode(self, piece: Piece) -> np.ndarray:
        """Flat codes."""
        try:
            return self._encode_complete(piece)
        except NotFiniteError:
            gappy, values = piece.split_gaps()
        codes = np.empty((len(gappy), prod(self.code_shape(self.form.ranks))), self.dtype)
        codes[gappy] = self.coder.solve_gappy(values, self.prior)
        if not gappy.all():
            codes[~gappy] = self._encode_complete(piece.part(~gappy))
        return codes

    def _projected(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        return self.coder.project(piece.data, piece.rows)

    def _encode_complete(self, piece: Piece) -> np.ndarray:
        projections, energy = self._projected(piece)
        require_finite(energy.sum())
        if self.dtype == np.float32 and energy.max() > 1e72:
            raise ValueError(TOO_LARGE)
        return self.coder.solve(projections, energy)

    def errors(self, piece: Piece) -> np.ndarray:
        """Three rows, over each sample's known entries: sum of squares, residual, and their number."""
        codes, result = self.encode(piece), np.empty((3, len(piece.rows)))
        step = max(1, 2**17 // piece.layout.size)

        def compare(span: slice) -> None:
            for start in range(span.start, span.stop, step):
                part = slice(start, min(start + step, span.stop))
                some = piece.part(part).floats()
                result[:, part] = compare_rows(some.data, some.rows, self.reconstruct(codes[part]))

        parallel_map(compare, spans(len(codes), 32 * piece.layout.size))
        return result

    def accumulate(self, stats: Statistics, piece: Piece) -> None:
        """Code a piece, and add its statistics."""
        try:
            self.add_complete(stats, piece)
            return
        except NotFiniteError:
            gappy, values = piece.split_gaps()
        if not gappy.all():
            self.add_complete(stats, piece.part(~gappy))
        step = max(16, _GAPPY_ENTRIES // piece.layout.size)
        for start in range(0, len(values), step):
            self._add_gappy(stats, values[start : start + step], piece)

    def add_totals(
        self,
        stats: Statistics,
        codes: np.ndarray,
        complete: int,
        entries: int,
        energy: float,
        residual: float,
    ) -> None:
        penalty = self.penalty * float(np.abs(codes).sum(dtype=np.float64)) if self.penalty else 0.0
        stats.add("usage", np.einsum("ij,ij->j", codes, codes, dtype=np.float64))
        stats.add("totals", np.array(Totals(len(codes), complete, entries, energy, residual, penalty)))

    def _add_gappy(self, stats: Statistics, values: np.ndarray, piece: Piece) -> None:
        codes = self.coder.solve_gappy(values, self.prior).astype(self.dtype, copy=False)
        count, fitted = known_by_column(values)[1].reshape(self.shape), self.reconstruct(codes)
        for mode in range(len(self.shape)):
            stats.add(f"seen {mode}", np.moveaxis(count, mode, 0).reshape(self.shape[mode], -1).sum(1))
        rows = np.arange(len(values))
        energy, residual, entries = compare_rows(values, rows, fitted).sum(axis=1)
        self.add_totals(stats, codes, 0, entries, energy, residual)
        if not self._keeps_row_statistics():
            self.add_coded(stats, piece._replace(data=filled(values, fitted), rows=rows, offset=None), codes)
            return
        for mode in self.form.learned:
            self._add_row_statistics(stats, values, codes, mode)

    def _keeps_row_statistics(self) -> bool:
        # With a Gram matrix for each row, the polar factor is no minimiser.
        return all(
            self.factors[mode].size * self.form.ranks[mode] <= _MOST_ROW_STATISTICS
            and (self.form.constraints[mode] != "orthogonal" or self.spans_only(mode))
            for mode in self.form.learned
        )

    def _add_row_statistics(
        self, stats: Statistics, values: np.ndarray, codes: np.ndarray, mode: int
    ) -> None:
        (size, rank), trailing = self.factors[mode].shape, prod(self.shape[mode + 1 :])
        step = max(1, 2**20 * size // (values.shape[1] * rank))

        def add_up(span: slice) -> Statistics:
            sums = Statistics()
            for start in range(span.start, span.stop, step):
                part = slice(start, min(start + step, span.stop))
                samples = values[part].reshape(-1, size, trailing)
                grams, cross = normal_equations(samples, self.design(codes[part], mode))
                sums.add_all(Statistics({f"rows {mode}": grams, f"cross {mode}": cross}))
            return sums

        most = max(1, min(4, len(values) * values.shape[1] // (size * 64)))
        for sums in parallel_map(add_up, spans(len(values), values.shape[1] * rank**2, most=most)):
            stats.add_all(sums)

    def visible(self, factor: np.ndarray, mode: int) -> np.ndarray:
        """A factor in the coordinates of the samples."""
        return factor

    def whole(self, factor: np.ndarray, mode: int) -> np.ndarray:
        """The way back from `visible`."""
        return factor

    def spans_only(self, mode: int) -> bool:
        """Whether only the span of a factor matters, so that it is kept orthonormal at no loss."""
        return False

    def matched(self, old: Statistics, new: Statistics) -> Statistics:
        """Running statistics in the form of a new batch's, so that no costly part outlives its use."""
        return old

    def gram(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        """`Q` of one mode: `(J, J)`, or `(I, J, J)` after samples with gaps."""
        if (gram := stats.get(f"gram {mode}")) is None:
            gram = np.zeros((self.form.ranks[mode],) * 2)
        return gram + stats[f"rows {mode}"] if f"rows {mode}" in stats else gram

    def cross(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        """`P` of one mode."""
        return stats[f"cross {mode}"] if f"cross {mode}" in stats else np.zeros(factors[mode].shape)

    def updated(self, stats: Statistics, radius: float, ridge: float, sweeps: int = 1) -> list[np.ndarray]:
        """Factors that lower the surrogate. `stats`, per sample, is changed to match their new scales."""
        form, factors = self.form, list(self.factors)
        sweeps = sweeps if "atoms" in stats and len(form.learned) > 1 else 1
        for mode in form.learned * sweeps:
            factors[mode] = self.updated_factor(stats, factors, mode, radius / sweeps, ridge)
        self._fix_scales(stats, factors, ridge)
        return factors

    def updated_factor(
        self, stats: Statistics, factors: list[np.ndarray], mode: int, radius: float, ridge: float
    ) -> np.ndarray:
        form = self.form
        cross, gram = self.cross(stats, factors, mode), self.gram(stats, factors, mode)
        constraint = None if gram.ndim == 3 and self.spans_only(mode) else form.constraints[mode]
        gram = gram + ridge * np.eye(form.ranks[mode]) if ridge else gram
        return update_factor(
            factors[mode],
            cross,
            gram,
            constraint,
            unit=form.penalized and not ridge,
            sparsity=form.sparsity[mode],
            radius=radius,
            damping=self.factor_damping,
        )

    def _fix_scales(self, stats: Statistics, factors: list[np.ndarray], ridge: float) -> None:
        """Make atoms unit-norm, or balance the factors under a ridge, without changing the fit."""
        modes = [mode for mode in self.form.learned if self.form.constraints[mode] != "orthogonal"]
        if not self.form.penalized:
            for mode in self.form.learned:
                if self.spans_only(mode):
                    if mode in modes or f"rows {mode}" in stats:
                        old, factors[mode] = factors[mode], polar(factors[mode])
                        change_basis(stats, mode, factors[mode].T @ old)
                elif mode in modes:
                    self._divide(stats, factors, mode, None)
        elif ridge and modes:
            norms = [column_norms(factors[mode]) for mode in modes]
            balanced = self.balancing(norms)
            # Larger factors need smaller codes. Alternating would take hundreds of steps to trade them off.
            paid = ridge * sum(
                np.sum((each / scales) ** 2) for each, scales in zip(norms, balanced, strict=True)
            )
            spent = len(modes) * stats.totals.penalty
            growth = (spent / paid) ** (1 / (len(modes) + 2)) if spent and paid else 1.0
            for mode, scales in zip(modes, balanced, strict=True):
                self._divide(stats, factors, mode, scales / growth)
            stats["totals"][5] /= growth ** len(modes)

    def _divide(
        self, stats: Statistics, factors: list[np.ndarray], mode: int, scales: np.ndarray | None
    ) -> None:
        """Divide a new factor's columns by `scales`, or by their norms."""
        scales = divide_columns(factors[mode], self.factors[mode], scales)
        change_basis(stats, mode, scales)
        self.rescale(stats, mode, scales)

    def feasible(self, factors: list[np.ndarray]) -> list[np.ndarray]:
        """The nearest factors that keep the constraints. A column that vanishes is taken from ours."""
        result = list(factors)
        for mode in self.form.learned:
            factor, constraint = factors[mode], self.form.constraints[mode]
            if constraint == "orthogonal" or self.spans_only(mode):
                result[mode] = polar(factor)
                continue
            result[mode] = np.maximum(factor, 0, order="C") if constraint == "nonnegative" else factor.copy()
            alive = np.where(result[mode].any(axis=0), 1.0, 0.0) if self.form.ridge else None
            divide_columns(result[mode], self.factors[mode], alive)
        return result


def column_norms(factor: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", factor, factor))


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
