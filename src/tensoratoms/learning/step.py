"""The one step: code a batch, blend its statistics into the state, and update the factors."""

from collections.abc import Iterable
from math import isfinite, prod

import numpy as np

from tensoratoms.learning.moments import add_to_mean, add_to_scale, needs_scale
from tensoratoms.learning.schedule import HalfLife, Harmonic
from tensoratoms.learning.state import Settings, State
from tensoratoms.models.base import TOO_LARGE, Dictionary
from tensoratoms.models.restart import importance, is_cp, restarted, spare_columns
from tensoratoms.models.statistics import Statistics, Totals, blended
from tensoratoms.sources.gate import Piece, Window

# Totals and usage describe the model to its user, so they rest on more samples than the factors do.
_SLOW = Harmonic(4)
_PRECISE_BELOW = 1e-4
# By the size of a float: products of samples and codes must not overflow it.
_MOST_ENERGY = {4: 1e38, 8: 1e300}


class Batch:
    """The statistics of some samples under one dictionary, and the last piece of them."""

    def __init__(self, dictionary: Dictionary, piece: Piece) -> None:
        self.stats, self.dictionary, self.piece = Statistics(), dictionary, piece

    def restarted(
        self, dictionary: Dictionary, stats: Statistics, columns: list[tuple[int, int]], least_gain: float
    ) -> list[np.ndarray] | None:
        """`restart.restarted` on these samples, which may lie in another process."""
        return restarted(dictionary, stats, self.piece, columns, least_gain)


def measure(
    settings: Settings,
    state: State,
    windows: Iterable[Window],
    factors: list[np.ndarray] | None = None,
    fresh: bool = False,
) -> Batch:
    """Code samples and add up their statistics. `fresh` ones also move the mean and scale of `state`."""
    batch = None
    for window in windows:
        if fresh and settings.center:
            add_to_mean(settings, state, window)
        if rescaled := fresh and needs_scale(settings, state):
            add_to_scale(settings, state, window)
        piece = state.admit(settings, window)
        batch = batch or Batch(state.dictionary(settings, piece.data.dtype, factors), piece)
        if rescaled or piece.data.dtype != batch.dictionary.dtype:
            batch.dictionary = state.dictionary(settings, piece.data.dtype, factors)
        batch.piece = piece
        batch.dictionary.accumulate(batch.stats, piece)
    assert batch is not None
    totals = batch.stats.totals
    if not isfinite(sum(totals)) or totals.energy > _MOST_ENERGY[piece.data.dtype.itemsize]:
        raise ValueError(TOO_LARGE)
    return batch


def needs_precision(totals: Totals) -> bool:
    extreme = not 1e-24 < totals.energy / max(totals.entries, 1e-300) < 1e24
    return totals.energy > 0 and (totals.residual < _PRECISE_BELOW * totals.energy or extreme)


def step(settings: Settings, state: State, batch: Batch, ordered: bool) -> None:
    """Learn from a batch. `state` is the copy that measured it; `ordered` samples were not shuffled."""
    stats, dictionary = batch.stats, batch.dictionary
    old = dictionary.matched(state.stats, stats)
    totals, before = stats.totals, old.totals
    count, schedule = int(totals.samples), settings.schedule
    weight = schedule.weight(state.clock(settings), count)
    slow = (
        weight
        if isinstance(schedule, HalfLife)
        else min(weight, _SLOW.weight(state.seen + 4 * state.head, count))
    )
    anchors = {name: value for name, value in old.items() if name.startswith("anchor")}
    if ordered and isinstance(schedule, Harmonic):
        anchors = _pull_to_present_atoms(
            dictionary, stats, anchors, count / (state.seen + state.head + count)
        )
    for name in {**old, **stats}:
        if name not in anchors:
            share = slow if name in ("totals", "usage") else weight
            stats[name] = blended(old.get(name), stats.get(name), 1 - share, share / count)
    stats.update(anchors)
    state.stats, state.seen = stats, state.seen + count
    state.factors = dictionary.updated(
        stats, settings.radius * weight, state.ridge(settings), 1 if count < 16 else 3
    )
    running = stats.totals
    state.precise = state.precise or needs_precision(running)
    state.record(count, totals if count >= 16 else running)
    surprise = totals.residual * before.entries > 4 * before.residual * totals.entries
    if state.seen >= state.next_review:
        restart_spare(settings, state, batch)
        state.next_review = state.seen + max(state.seen // 4, 4 * max(settings.form.ranks))
    elif surprise and ordered and is_cp(dictionary) and settings.form.learned and not settings.form.penalized:
        _make_room(settings, state, batch, totals.residual)


def _pull_to_present_atoms(
    dictionary: Dictionary, stats: Statistics, anchors: dict[str, np.ndarray], share: float
) -> dict[str, np.ndarray]:
    """Add to a batch as much again of the long-run mean, explained perfectly by the present atoms."""
    count, anchors = stats.totals.samples, dict(anchors)
    for mode in dictionary.form.learned:
        gram, anchor = dictionary.gram(stats, dictionary.factors, mode), anchors.get(f"anchor {mode}")
        gram = gram.mean(axis=0) if gram.ndim == 3 else gram.copy()
        anchors[f"anchor {mode}"] = blended(anchor, gram, 1 - share, share / count)
        if anchor is not None:
            pull = count * anchor
            stats.add(f"cross {mode}", dictionary.factors[mode] @ pull)
            stats.add(f"gram {mode}", pull)
    return anchors


def restart_spare(settings: Settings, state: State, batch: Batch) -> bool:
    """Restart the columns that are unused or repeated, if the residual has work for them."""
    dictionary = state.dictionary(settings, batch.dictionary.dtype)
    spare = spare_columns(dictionary, state.stats)
    factors = batch.restarted(dictionary, state.stats, spare, 0.0) if spare else None
    state.factors = factors or state.factors
    return factors is not None


def _make_room(settings: Settings, state: State, batch: Batch, residual: float) -> None:
    """Give the least important atom to something new, if that explains more than the atom ever has."""
    if prod(settings.code_shape) > settings.layout.size:
        return
    dictionary = state.dictionary(settings, batch.dictionary.dtype)
    worth = importance(dictionary, state.stats) * state.seen
    if (weakest := worth.min()) < residual:
        factors = batch.restarted(dictionary, state.stats, [(0, int(worth.argmin()))], weakest)
        state.factors = factors or state.factors
