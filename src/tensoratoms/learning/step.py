"""The one step: code a batch, blend its statistics into the state, and update the factors."""

from collections.abc import Iterable
from math import isfinite, prod

import numpy as np

from tensoratoms.learning.moments import add_to_mean, add_to_scale, needs_scale
from tensoratoms.learning.schedule import HalfLife, Harmonic
from tensoratoms.learning.state import Settings, State
from tensoratoms.models.base import TOO_LARGE, Dictionary
from tensoratoms.models.restart import importance, is_cp, restarted, spare_columns
from tensoratoms.models.statistics import Statistics, Totals, anchored, blended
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
        if batch is None:
            batch = Batch(state.dictionary(settings, piece.dtype, factors), piece)
        elif rescaled or piece.dtype != batch.dictionary.dtype:
            batch.dictionary = state.dictionary(settings, piece.dtype, factors)
        batch.piece = piece
        batch.dictionary.accumulate(batch.stats, piece)
    assert batch is not None
    totals = batch.stats.totals
    if not isfinite(sum(totals)) or totals.energy > _MOST_ENERGY[batch.dictionary.dtype.itemsize]:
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
    count = int(totals.samples)
    weight, slow = _weights(settings, state, count, ordered)
    pulled = ordered and isinstance(settings.schedule, Harmonic)
    anchors = _anchors(
        dictionary, old, stats, count / (state.seen + state.head + count) if pulled else 0, count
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


def _weights(settings: Settings, state: State, count: int, ordered: bool) -> tuple[float, float]:
    """What a batch weighs in the statistics of the factors, and in those that describe the model."""
    schedule, slow = settings.schedule, _SLOW.weight(state.seen + _SLOW.c * state.head, count)
    if ordered and state.head and isinstance(schedule, Harmonic):
        # A converged start leaves little to forget, and a short memory would fit just the latest stretch.
        return slow, slow
    weight = schedule.weight(state.clock(settings), count)
    return weight, weight if isinstance(schedule, HalfLife) else min(weight, slow)


def _anchors(
    dictionary: Dictionary, old: Statistics, stats: Statistics, share: float, count: int
) -> dict[str, np.ndarray]:
    """The anchors after a batch that has this `share` in them. If it has one, they also pull on `stats`."""
    anchors = {}
    for mode, factor in enumerate(dictionary.factors):
        anchor = old.get(name := f"anchor {mode}")
        if share and mode in dictionary.form.learned:
            gram = dictionary.gram(stats, dictionary.factors, mode)
            anchor = anchored(
                stats, mode, factor, gram.mean(axis=0) if gram.ndim == 3 else gram, anchor, share, count
            )
        if anchor is not None:
            anchors[name] = anchor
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
