"""The first state of a fit: first factors from a bounded pilot sample."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from tensoratoms.learning.moments import add_to_mean, add_to_scale
from tensoratoms.learning.sparse import SparseSettings, sparse_start
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.warm import PILOT_ENTRIES, cp_pilot_length, warmed
from tensoratoms.models.starts import first_factors
from tensoratoms.sources.gate import Window


def pilot_length(settings: Settings) -> int:
    """How many samples the start looks at."""
    if isinstance(settings, SparseSettings):
        return settings.pilot_length
    size, rank = settings.layout.size, max(settings.form.ranks)
    if isinstance(settings.init, str) and settings.init == "extreme":
        return max(min(1000, 4 * PILOT_ENTRIES // size), rank)
    if len(settings.code_shape) > 1:
        return max(1, min(1024, PILOT_ENTRIES // 4 // size))
    return cp_pilot_length(size, rank)


def start(
    settings: Settings,
    state: State,
    pilot: Window,
    more: Callable[[int], Iterable[Window]] | None,
    fresh: bool,
) -> State:
    """Give factors to a blank state. `more(n)` reads further samples; `fresh` ones are not in the mean yet."""
    if isinstance(settings, SparseSettings):
        return sparse_start(settings, state, pilot, fresh)
    rng, blank = np.random.default_rng(state.seed), state
    state = state.copy()
    if fresh:
        if settings.center:
            add_to_mean(settings, state, pilot)
        add_to_scale(settings, state, pilot)
    values = state.admit(settings, pilot).checked()
    peak = float(max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)))
    if peak > 0 and not 1e-12 < peak < 1e12:
        state.precise, values = True, values.astype(np.float64)
    gaps = np.isnan(values) if np.isnan(values.sum()) else None
    samples = (values if gaps is None else _filled(values, gaps)).reshape(len(values), *settings.layout.shape)
    factors = first_factors(settings.init, settings.form, len(settings.code_shape) > 1, samples, rng)
    state.factors = state.dictionary(settings, factors=factors).feasible(factors)
    automatic = isinstance(settings.init, str) and settings.init == "auto"
    if (
        automatic
        and peak > 0
        and not settings.form.penalized
        and len(values) >= min(max(settings.code_shape), 2)
    ):
        admit = partial(state.admit, settings)
        state = warmed(
            settings, state, values, gaps is None, lambda n: map(admit, more(n) if more else ()), rng
        )
    learned = ("factors", "stats", "head", "work", "history", "precise")
    return replace(blank, **{name: getattr(state, name) for name in learned})


def _filled(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Gaps hold their entry's mean, or the overall mean."""
    sums, count = values.sum(axis=0, where=~gaps, dtype=np.float64), (~gaps).sum(axis=0)
    overall = sums.sum() / max(count.sum(), 1)
    return np.where(gaps, ((sums + overall) / (count + 1)).astype(values.dtype), values)
