"""A bounded sample that is swept many times, and the ways to make it smaller for CP."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tensoratoms.kernels.products import multi_mode_dot, multiply_rows
from tensoratoms.kernels.rows import row_energies
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.learning.sweeps import sweep, trial_factors
from tensoratoms.models.pilot import Coordinates, PilotCP
from tensoratoms.models.starts import leading_bases
from tensoratoms.sources.gate import Layout, Piece, Window

_MOST_SWEEPS = 600

Bases = list[np.ndarray | None]


@dataclass(frozen=True)
class Pilot:
    """Samples in the coordinates of `bases`. `lost` is the sum of squares that each has outside them."""

    settings: Settings
    samples: np.ndarray
    lost: np.ndarray
    bases: Bases

    def first(self, count: int) -> "Pilot":
        return replace(self, samples=self.samples[:count], lost=self.lost[:count])

    def converge(self, state: State, tol: float, most: int = _MOST_SWEEPS) -> tuple[State, Batch]:
        samples, rows, lost = self.samples, np.arange(len(self.samples)), self.lost.sum()
        state = replace(state, search=None, converged=False)
        for _ in range(most):
            samples = samples.astype(state.dtype(samples.dtype), copy=False)
            batch = measure(self.settings, state, [Window(samples, rows, rows)], trial_factors(state))
            batch.stats["totals"][3:5] += lost
            state = state.copy()
            sweep(self.settings, state, batch, tol)
            if state.converged:
                break
        return state, batch

    def seen_through(self, bases: Bases) -> "Pilot":
        model = partial(PilotCP, coordinates=Coordinates(bases))
        return replace(self, bases=bases, settings=replace(self.settings, model=model))

    def compressed(self, rng: np.random.Generator) -> "Pilot | None":
        """Project long modes on their leading vectors, of which CP's columns are nearly combinations."""
        (count, *shape), width = self.samples.shape, int(1.25 * self.settings.form.ranks[0]) + 8
        widths = [width if size > 1.5 * width else None for size in shape]
        if not any(widths) or self.samples.size <= 1 << 18:
            return None
        layout = Layout.merging(tuple(new or old for old, new in zip(shape, widths, strict=True)))
        nothing = np.empty((0, *layout.shape), self.samples.dtype), np.empty(0)
        bases, rows = leading_bases(self.samples, widths, rng), np.arange(count)
        empty = Pilot(replace(self.settings, layout=layout), *nothing, bases).seen_through(bases)
        return empty.extended([Piece(self.samples.reshape(count, -1), rows, rows, self.settings.layout)])

    def extended(self, pieces: Iterable[Piece]) -> "Pilot":
        """A compressed pilot with those of these samples too that have no gaps."""
        matrices, samples, lost = (
            [None if basis is None else basis.T for basis in self.bases],
            [self.samples],
            [self.lost],
        )
        for piece in map(Piece.floats, pieces):
            cores, energy = multiply_rows(piece.data, piece.rows, piece.layout.shape, matrices)
            complete = np.isfinite(energy)
            samples.append(cores[complete])
            lost.append(energy[complete] - row_energies(samples[-1]))
        return replace(self, samples=np.concatenate(samples), lost=np.concatenate(lost))

    def fewer_rows(self, rng: np.random.Generator) -> Bases:
        """Some rows of each very long basis, drawn by leverage so that small, local atoms stay in sight."""
        form, bases = self.settings.form, list(self.bases)
        most = 48 * form.ranks[0] + 256
        for mode, basis in enumerate(self.bases):
            if basis is not None and len(basis) > 2 * most and not form.sparsity[mode]:
                leverage = np.einsum("ij,ij->i", basis, basis)
                chance = np.minimum(leverage * (most / leverage.sum()), 1)
                kept = rng.random(len(basis)) < chance
                if kept.sum() > basis.shape[1]:  # A mode with a basis is longer than the basis is wide.
                    bases[mode] = basis[kept] / np.sqrt(chance[kept])[:, None]
        return bases

    def thinned(self, bases: Bases) -> "Pilot":
        """This pilot on the bases of `fewer_rows`."""
        pairs = zip(bases, self.bases, strict=True)
        roots: list[Any] = [
            None if new is None or new is old else np.linalg.qr(new, "r") for new, old in pairs
        ]
        if all(root is None for root in roots):
            return self
        # The kept rows are no longer quite orthonormal, so they see another sum of squares.
        change = row_energies(multi_mode_dot(self.samples, roots)) - row_energies(self.samples)
        return replace(self, lost=self.lost + change).seen_through(bases)

    def adopted(self, state: State, other: "Pilot") -> list[np.ndarray]:
        """The factors of another pilot, in the rows of this one."""
        factors = list(state.factors)
        for mode, (before, after) in enumerate(zip(other.bases, self.bases, strict=True)):
            if before is not after and before is not None and after is not None:
                columns = after @ np.linalg.lstsq(before.T @ before, before.T @ factors[mode])[0]
                factors[mode] = np.abs(columns) if self.settings.form.constraints[mode] else columns
        return state.dictionary(self.settings, factors=factors).feasible(factors)
