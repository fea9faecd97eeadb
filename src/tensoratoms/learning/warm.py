"""The default start: sweeps to convergence on a bounded pilot sample, compressed where that pays."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.threads import side_by_side
from tensoratoms.learning.pilot import Pilot
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch
from tensoratoms.learning.sweeps import restarted_search, sweep_tolerance
from tensoratoms.models.algebraic import algebraic_factors
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.restart import importance
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.gate import Layout, Piece

PILOT_ENTRIES = 1 << 22
_TRIAL_SWEEPS = 12
_ROUGH_TOLERANCE, _PILOT_TOLERANCE = 4e-3, 2e-3


def cp_pilot_length(size: int, rank: int) -> int:
    return max(min(max(512, 64 * rank), PILOT_ENTRIES // size), min(4 * rank, 128))


def warmed(
    settings: Settings,
    state: State,
    values: np.ndarray,
    complete: bool,
    more: Callable[[int], Iterable[Piece]],
    spare: int,
    rng: np.random.Generator,
) -> State:
    """Converge on flat, centred `values`. If compressed, they are joined by up to `spare` of `more`."""
    shape = settings.layout.shape
    inner = replace(settings, layout=Layout.merging(shape))
    pilot = Pilot(inner, values.reshape(len(values), *shape), np.zeros(len(values)), [None] * len(shape))
    state = replace(state, mean=None)
    # The pilot need not be much closer to its own optimum than the fit that follows it.
    tol = sweep_tolerance(settings, max(len(values), state.length)) / (4 if settings.tol is None else 1)
    if settings.finds_subspaces and complete:
        # The SVD start needs little more, and the sweeps of a small fit are the same as ours.
        state = state if 0 < state.length <= len(values) else pilot.converge(state, tol, most=2)[0]
    elif settings.model is not CPDictionary or not complete:
        state = _in_stages(pilot, state, tol)
    elif (compressed := pilot.compressed(rng)) is None:
        pilot = pilot.seen_through(pilot.bases)
        state = _in_stages(pilot, *_started_directly(pilot, state, tol))
    else:
        wanted = cp_pilot_length(compressed.settings.layout.size, settings.form.ranks[0]) - len(values)
        state = _on_compressed(compressed, state, tol, more, max(0, min(wanted, spare)), rng)
    # If the pilot was all the data, the next sweep can be judged against its last one.
    losses = state.search["losses"][-1:] if state.search and state.head == state.length else None
    return replace(state, search=restarted_search(state.factors, losses) if losses else None)


def _on_compressed(
    whole: Pilot,
    state: State,
    tol: float,
    more: Callable[[int], Iterable[Piece]],
    count: int,
    rng: np.random.Generator,
) -> State:
    """Converge on a compressed pilot and `count` more samples. Most arrive while the first are swept."""
    total = len(whole.samples) + count
    early = max(0, _rough_length(whole, total) - len(whole.samples))
    whole = whole.extended(more(early))
    bases = whole.fewer_rows(rng)
    pilot = whole.thinned(bases)
    if thinned := pilot is not whole:
        state.factors = pilot.adopted(state, whole)

    def complete_pilot() -> Pilot:
        nonlocal whole
        whole = whole.extended(more(count - early))
        return whole.thinned(bases)

    state = _in_stages(pilot, *_started_directly(pilot, state, tol), total, complete_pilot)
    if thinned:
        state.factors = whole.adopted(state, pilot)
        state.factors = state.dictionary(whole.settings).updated(state.stats, np.inf, 0.0)
    if "atoms" in state.stats:
        sums = multi_mode_dot(state.stats["atoms"].reshape(-1, *whole.samples.shape[1:]), whole.bases)
        state.stats["atoms"] = sums.reshape(len(sums), prod(sums.shape[1:]))
    return state


def _rough_length(pilot: Pilot, count: int) -> int:
    """Early sweeps are far from the answer, and get there as fast on an eighth of the samples."""
    rank = max(pilot.settings.form.ranks)
    staged = count >= 32 * rank and count * pilot.settings.layout.size > 1 << 17
    return max(count // 8, 8 * rank) if staged else count


def _in_stages(
    pilot: Pilot, state: State, tol: float, count: int = 0, complete_pilot: Callable[[], Pilot] | None = None
) -> State:
    """Converge on the first samples, then on all. If there are to be `count`, `complete_pilot` gives them."""
    settings, count = pilot.settings, count or len(pilot.samples)
    tol = max(tol, min(sweep_tolerance(settings, count), _PILOT_TOLERANCE))
    if (length := _rough_length(pilot, count)) == count:
        return _best_minimum(pilot, state, tol)
    roughly = partial(_best_minimum, pilot.first(length), state, max(tol, _ROUGH_TOLERANCE))
    state, pilot = side_by_side(roughly, complete_pilot) if complete_pilot else (roughly(), pilot)
    return pilot.converge(state, tol)[0]


def _best_minimum(pilot: Pilot, state: State, tol: float) -> State:
    state, batch = pilot.converge(state, tol)
    swappable = len(pilot.settings.code_shape) == 1 and pilot.settings.form.ranks[0] > 1
    return _swap_weak_atoms(pilot, state, batch, tol) if swappable else state


def _swap_weak_atoms(pilot: Pilot, state: State, batch: Batch, tol: float) -> State:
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


def _started_directly(pilot: Pilot, state: State, tol: float) -> tuple[State, float]:
    """The state with the factors of a direct decomposition, if there is one, and the tolerance from there."""
    form = pilot.settings.form
    if form.positive and not all(form.nonnegative):
        return state, tol  # The sign of a free column would matter, and is not known.
    factors = algebraic_factors(pilot.samples[: max(64, 4 * form.ranks[0])], form.ranks[0])
    if factors is None:
        return state, tol
    dictionary = state.dictionary(pilot.settings)
    factors = [dictionary.whole(factor, mode) for mode, factor in enumerate(factors)]
    factors = [factor * np.copysign(1, np.vecdot(factor.T, np.abs(factor.T))) for factor in factors]
    # A direct start is past the plateaus, where a small gain could be taken for the end.
    tol = max(tol, _ROUGH_TOLERANCE) if pilot.settings.tol is None else tol
    return replace(state, factors=dictionary.feasible(factors)), tol
