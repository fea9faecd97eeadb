"""What the Tucker and CP dictionaries share: coding pieces with or without gaps, and their statistics."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np

from tensoratoms.kernels.gaps import compare_rows, filled, known_by_column, normal_equations
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.models.factors import Factors
from tensoratoms.models.form import Form
from tensoratoms.models.statistics import Statistics, Totals
from tensoratoms.sources.gate import NotFiniteError, Piece, require_finite

# A Gram matrix for each row of a factor is kept up to this many numbers; past it, gaps are filled in.
_MOST_ROW_STATISTICS = 1 << 22
# Samples with gaps need several temporary copies, so fewer are taken at once.
_GAPPY_ENTRIES = 1 << 20
TOO_LARGE = "Some values are too large for the products of their type. Pass the data as float64."


class Dictionary(Factors):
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
        super().__init__(form, factors, dtype)
        self.penalty, self.running = penalty, running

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
