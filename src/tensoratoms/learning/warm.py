"""The default start: sweeps to convergence on a bounded pilot sample, compressed where that pays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.products import multi_mode_dot, multiply_rows
from tensoratoms.kernels.rows import row_energies
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.learning.sweeps import restarted_search, sweep, sweep_tolerance, trial_factors
from tensoratoms.models.algebraic import algebraic_factors
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.pilot import Coordinates, PilotCP
from tensoratoms.models.restart import importance
from tensoratoms.models.starts import leading_bases
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.gate import Layout, Piece, Window

PILOT_ENTRIES = 1 << 22
_MOST_SWEEPS, _TRIAL_SWEEPS = 600, 12
_ROUGH_TOLERANCE, _PILOT_TOLERANCE = 4e-3, 2e-3
# A direct start is past the plateaus, where a small gain could be taken for the end.
_DIRECT_TOLERANCE = 1e-3

Bases = list[np.ndarray | None]


def cp_pilot_length(size: int, rank: int) -> int:
    return max(min(max(512, 64 * rank), PILOT_ENTRIES // size), min(4 * rank, 128))


@dataclass(frozen=True)
class _Pilot:
    """Samples in the coordinates of `bases`. `lost` is the sum of squares that each has outside them."""

    settings: Settings
    samples: np.ndarray
    lost: np.ndarray
    bases: Bases

    def seen_through(self, bases: Bases) -> "_Pilot":
        return replace(
            self,
            bases=bases,
            settings=replace(self.settings, model=partial(PilotCP, coordinates=Coordinates(bases))),
        )

    def first(self, count: int) -> "_Pilot":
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


def warmed(
    settings: Settings,
    state: State,
    values: np.ndarray,
    complete: bool,
    more: Callable[[int], Iterable[Piece]],
    rng: np.random.Generator,
) -> State:
    """Converge on flat, centred `values`. If they are compressed, there is room for `more` of them."""
    shape, rank = settings.layout.shape, settings.form.ranks[0]
    inner = replace(settings, layout=Layout.merging(shape))
    pilot = _Pilot(inner, values.reshape(len(values), *shape), np.zeros(len(values)), [None] * len(shape))
    state = replace(state, mean=None)
    # The pilot need not be much closer to its own optimum than the fit that follows it.
    tol = sweep_tolerance(settings, max(len(values), state.length)) / (4 if settings.tol is None else 1)
    if settings.finds_subspaces and complete:
        # The SVD start needs little more, and the sweeps of a small fit are the same as ours.
        return (
            state if 0 < state.length <= len(values) else _handed_over(pilot.converge(state, tol, most=3)[0])
        )
    if settings.model is not CPDictionary or not complete:
        return _handed_over(_in_stages(pilot, state, tol))
    whole = _compressed(pilot.seen_through(pilot.bases), more, rng)
    pilot = _with_fewer_rows(whole, rng)
    if pilot is not whole:
        state.factors = _carried(state, whole, pilot)
    if (direct := _algebraic(pilot, state)) is not state and settings.tol is None:
        tol = max(tol, _DIRECT_TOLERANCE)
    state = _in_stages(pilot, direct, tol)
    if pilot is not whole:
        state.factors = _carried(state, pilot, whole)
        state.factors = state.dictionary(whole.settings).updated(state.stats, np.inf, 0.0)
    if "atoms" in state.stats and any(basis is not None for basis in whole.bases):
        sums = multi_mode_dot(state.stats["atoms"].reshape(rank, *whole.samples.shape[1:]), whole.bases)
        state.stats["atoms"] = sums.reshape(rank, prod(shape))
    return _handed_over(state)


def _handed_over(state: State) -> State:
    """If the pilot was all the data, the next sweep can be judged against its last one."""
    if state.search and state.head == state.length:
        return replace(state, search=restarted_search(state.factors, state.search["losses"][-1:]))
    return replace(state, search=None)


def _in_stages(pilot: _Pilot, state: State, tol: float) -> State:
    """Early sweeps are far from the answer, and get there as fast on an eighth of the samples."""
    settings, count = pilot.settings, len(pilot.samples)
    rank, tol = max(settings.form.ranks), max(tol, min(sweep_tolerance(settings, count), _PILOT_TOLERANCE))
    staged = count >= 32 * rank and pilot.samples.size > 1 << 17
    rough = pilot.first(max(count // 8, 8 * rank)) if staged else pilot
    rough_tol = max(tol, _ROUGH_TOLERANCE) if staged else tol
    state, batch = rough.converge(state, rough_tol)
    if len(settings.code_shape) == 1 and rank > 1:
        state = _swap_weak_atoms(rough, state, batch, rough_tol)
    return pilot.converge(state, tol)[0] if staged else state


def _swap_weak_atoms(pilot: _Pilot, state: State, batch: Batch, tol: float) -> State:
    """Leave a local minimum of CP: move a weak atom to the worst residual, and keep that if it pays."""
    for _ in range(pilot.settings.form.ranks[0]):
        loss = state.stats.totals.residual
        dictionary = state.dictionary(pilot.settings, batch.dictionary.dtype)
        worth = importance(dictionary, state.stats)
        if worth.min() > loss:
            break
        stats = Statistics({name: value.copy() for name, value in state.stats.items()})
        if (factors := batch.restarted(dictionary, stats, [(0, int(worth.argmin()))], 0.0)) is None:
            break
        trial, _ = pilot.converge(replace(state, factors=factors), tol, most=_TRIAL_SWEEPS)
        if trial.stats.totals.residual >= loss * (1 - 2e-3):
            break
        state, batch = pilot.converge(trial, tol)
    return state


def _algebraic(pilot: _Pilot, state: State) -> State:
    form = pilot.settings.form
    if form.positive and any(constraint != "nonnegative" for constraint in form.constraints):
        return state  # The sign of a free column would matter, and is not known.
    factors = algebraic_factors(pilot.samples[: max(64, 4 * form.ranks[0])], form.ranks[0])
    if factors is None:
        return state
    dictionary = state.dictionary(pilot.settings)
    factors = [dictionary.whole(factor, mode) for mode, factor in enumerate(factors)]
    factors = [factor * np.where(np.sum(factor * np.abs(factor), axis=0) < 0, -1, 1) for factor in factors]
    return replace(state, factors=dictionary.feasible(factors))


def _compressed(pilot: _Pilot, more: Callable[[int], Iterable[Piece]], rng: np.random.Generator) -> _Pilot:
    """Project long modes on their leading vectors, of which CP's columns are nearly combinations."""
    (count, *shape), rank = pilot.samples.shape, pilot.settings.form.ranks[0]
    width = int(1.25 * rank) + 8
    widths = [width if size > 1.5 * width else None for size in shape]
    if not any(widths) or pilot.samples.size <= 1 << 18:
        return pilot
    bases = leading_bases(pilot.samples, widths, rng)
    layout = Layout.merging(tuple(new or old for old, new in zip(shape, widths, strict=True)))
    matrices = [None if basis is None else basis.T for basis in bases]
    others = (piece.floats()[:2] for piece in more(cp_pilot_length(layout.size, rank) - count))
    pieces = chain([(pilot.samples.reshape(count, -1), np.arange(count))], others)
    parts = [multiply_rows(data, rows, tuple(shape), matrices) for data, rows in pieces]
    cores, energy = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if not (complete := np.isfinite(energy)).all():
        cores, energy = cores[complete], energy[complete]
    lost = energy - row_energies(cores)
    return _Pilot(replace(pilot.settings, layout=layout), cores, lost, bases).seen_through(bases)


def _with_fewer_rows(pilot: _Pilot, rng: np.random.Generator) -> _Pilot:
    """Keep some rows of each very long mode, drawn by leverage so that small, local atoms stay in sight."""
    form, bases = pilot.settings.form, list(pilot.bases)
    most = 48 * form.ranks[0] + 256
    for mode, basis in enumerate(pilot.bases):
        if basis is not None and len(basis) > 2 * most and not form.sparsity[mode]:
            leverage = np.einsum("ij,ij->i", basis, basis)
            chance = np.minimum(leverage * (most / leverage.sum()), 1)
            kept = rng.random(len(basis)) < chance
            bases[mode] = basis[kept] / np.sqrt(chance[kept])[:, None]
    thinned = [new if new is not old else None for new, old in zip(bases, pilot.bases, strict=True)]
    if all(basis is None for basis in thinned):
        return pilot
    # The kept rows are no longer quite orthonormal, so they see another sum of squares.
    roots: list[Any] = [None if rows is None else np.linalg.qr(rows, "r") for rows in thinned]
    seen = multi_mode_dot(pilot.samples, roots)
    return replace(pilot, lost=pilot.lost + row_energies(seen) - row_energies(pilot.samples)).seen_through(
        bases
    )


def _carried(state: State, old: _Pilot, new: _Pilot) -> list[np.ndarray]:
    """The factors of one pilot in the rows of another."""
    factors = list(state.factors)
    for mode, (before, after) in enumerate(zip(old.bases, new.bases, strict=True)):
        if before is not after and before is not None and after is not None:
            columns = after @ np.linalg.lstsq(before.T @ before, before.T @ factors[mode])[0]
            factors[mode] = np.abs(columns) if new.settings.form.constraints[mode] else columns
    return state.dictionary(new.settings, factors=factors).feasible(factors)
