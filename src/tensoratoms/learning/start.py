"""The first state of a fit: first factors from a bounded pilot sample."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from tensoratoms.kernels.gaps import filled, known_by_column
from tensoratoms.kernels.rows import row_energies
from tensoratoms.learning.moments import add_to_mean, add_to_scale
from tensoratoms.learning.sparse import SparseSettings, sparse_start
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.warm import PILOT_ENTRIES, cp_pilot_length, warmed
from tensoratoms.models.starts import first_factors
from tensoratoms.models.statistics import Statistics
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
    fresh: bool,
    more: Callable[[int], Iterable[Window]] = lambda count: (),
    spare: int = 0,
) -> State:
    """Give factors to a blank state. `fresh` samples are not in the mean; `more` has `spare` further ones."""
    if isinstance(settings, SparseSettings):
        return sparse_start(settings, state, pilot, fresh)
    rng, blank = np.random.default_rng(state.seed), state
    state = replace(state, stats=Statistics(), head=0)
    if fresh:
        if settings.center:
            add_to_mean(settings, state, pilot)
        add_to_scale(settings, state, pilot)
    piece = state.admit(settings, pilot)
    values = piece.values()
    energy = row_energies(values)
    peak = float(energy.max()) ** 0.5
    if not peak < 1e100:
        values = piece.checked()
        peak = float(max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)))
    if peak > 0 and not 1e-12 < peak < 1e12:
        state.precise, values = True, values.astype(np.float64)
    complete = not np.isnan(energy).any()
    samples = (values if complete else _filled(values)).reshape(len(values), *settings.layout.shape)
    factors = first_factors(settings.init, settings.form, len(settings.code_shape) > 1, samples, rng)
    del samples
    state.factors = state.dictionary(settings, factors=factors).feasible(factors)
    if settings.starts_warm and peak > 0 and len(values) >= min(max(settings.code_shape), 2):
        admit = partial(state.admit, settings)
        state = warmed(settings, state, values, complete, lambda count: map(admit, more(count)), spare, rng)
    learned = ("factors", "stats", "head", "work", "history", "precise", "search")
    return replace(blank, **{name: getattr(state, name) for name in learned})


def _filled(values: np.ndarray) -> np.ndarray:
    """Gaps hold their entry's mean, or the overall mean."""
    sums, count = known_by_column(values)
    return filled(values, (sums + sums.sum() / max(count.sum(), 1)) / (count + 1))
