"""The online loop: over a source that can be reread, or over batches that come once."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from tensoratoms.learning.moments import add_to_scale, needs_scale
from tensoratoms.learning.samples import Samples
from tensoratoms.learning.schedule import Harmonic
from tensoratoms.learning.sparse import SparseSettings, adapted, sparse_sweep
from tensoratoms.learning.start import pilot_length, start
from tensoratoms.learning.state import SCALE_SAMPLES, Settings, State
from tensoratoms.learning.step import measure, step
from tensoratoms.learning.sweeps import ROUNDING, objective, sweep, sweep_tolerance, trial_factors
from tensoratoms.sources.base import Source
from tensoratoms.sources.feed import Feed, in_memory, windows_between
from tensoratoms.sources.gate import Window
from tensoratoms.sources.remembering import Remembering

MOST_EPOCHS = 1000
_ONLINE_TOLERANCE = 5e-3
_SMALLEST_BATCH = 64


def learn_once(settings: Settings, state: State, source: Source, first: int = 0) -> Iterator[State]:
    """Yield the state after each step on one batch of a stream. `first` numbers its first sample."""
    settings, length = adapted(settings, source), source.shape[0]
    # A start from a handful of samples is poor, so it is made again when many more come.
    tiny = 4 * state.seen < length and state.seen < 4 * max(settings.form.ranks)
    if not state.factors or (tiny and settings.starts_warm):
        rows = np.random.default_rng(state.seed).permutation(length)[: pilot_length(settings)]
        state = start(settings, state, Window(source.take(rows), np.arange(len(rows)), rows + first), True)
    size = settings.batch_size if isinstance(settings.batch_size, int) else length
    for begin in range(0, length, size):
        windows = windows_between(source, begin, min(begin + size, length), settings.piece_length, first)
        state = state.copy()
        state.search = state.halfway = None
        step(settings, state, measure(settings, state, windows, fresh=True), ordered=True)
        yield state


def learn(settings: Settings, state: State, samples: Samples) -> Generator[State, None, None]:
    """Yield the state after each step of a fit. A state that was saved on the way goes on from there."""
    if state.lanes != samples.lanes:  # The shuffle is another one, so an unfinished pass starts again.
        state = replace(state, lanes=samples.lanes, position=0, halfway=None)
    if not state.factors:
        state = state.copy()
        if settings.center and _measures_first(settings):
            samples.measure_mean(state)
        state = samples.run(_begin, state)
    while not state.converged and state.epoch < (settings.max_epochs or MOST_EPOCHS):
        if _sweeps(settings, state, len(samples)):
            with samples.one_pass() as measure_next:
                batch = measure_next(state, len(samples), trial_factors(state), False)
            state = replace(state, seen=state.seen + len(samples), epoch=state.epoch + 1)
            if isinstance(settings, SparseSettings):
                whole = next(windows_between(samples.source, 0, len(samples), len(samples)))
                state = sparse_sweep(settings, state, batch, whole)
            else:
                sweep(settings, state, batch, sweep_tolerance(settings, len(samples)))
            yield state
        else:
            for state in _online_pass(settings, state, samples):  # noqa: B020
                yield state


def _sweeps(settings: Settings, state: State, length: int) -> bool:
    """Whether the next pass is one step. It is, once the statistics would rest on much of the data anyway."""
    if settings.batch_size != "auto" or not isinstance(settings.schedule, Harmonic):
        return settings.batch_size == "full"
    if state.position or settings.max_epochs == 1:
        return False
    if isinstance(settings, SparseSettings):
        return True
    memory = settings.schedule.memory(state.clock(settings))
    small = length <= pilot_length(settings) or length <= 2 * state.head
    return small or (state.epoch > 0 and (length <= 4 * memory or not settings.shuffle))


def _measures_first(settings: Settings) -> bool:
    """Whether the mean and scale are read beforehand. In file order they run along, as in a stream."""
    automatic = settings.batch_size == "auto" and settings.max_epochs != 1
    return settings.shuffle or settings.batch_size == "full" or automatic


def _begin(settings: Settings, state: State, source: Source) -> State:
    state, length = state.copy(), settings.piece_length
    if _measures_first(settings):
        feed = Feed(source, min(length, SCALE_SAMPLES), ahead=False)
        while needs_scale(settings, state) and feed.position < len(source):
            add_to_scale(settings, state, next(feed.take(SCALE_SAMPLES)))
    # Who asks for one pass over a file does not want much of it decoded twice.
    most = len(source) // 32 if settings.max_epochs == 1 and not in_memory(source) else len(source)
    with _opening_of_next_pass(settings, state, source) as feed:
        pilot, fresh = joined(feed.take(pilot_length(settings))), not _measures_first(settings)
        return start(settings, state, pilot, fresh, feed.take, min(most, len(source) - feed.position))


def _opening_of_next_pass(settings: Settings, state: State, source: Source) -> closing[Feed]:
    """Its first samples, if shuffled. A source that remembers them reads on while they are worked on."""
    piece, seed = min(settings.piece_length, pilot_length(settings)), (state.seed, state.epoch + 1)
    return closing(Feed(source, piece, seed, ahead=isinstance(source, Remembering)))


def joined(windows: Iterable[Window]) -> Window:
    first, *others = windows
    if not others:
        return first
    raw = np.concatenate([window.raw[window.rows] for window in (first, *others)])
    return Window(raw, np.arange(len(raw)), np.concatenate([window.numbers for window in (first, *others)]))


def _online_pass(settings: Settings, state: State, samples: Samples) -> Iterator[State]:
    length, ordered = len(samples), not (settings.shuffle and samples.mixes_well())
    seed = (state.seed, state.epoch + 1) if settings.shuffle else None
    fresh = state.epoch == 0 and not _measures_first(settings)
    with samples.one_pass(seed, state.position) as measure_next:
        while state.position < length:
            state = replace(state, search=None)
            count = min(_batch_size(settings, state, length), length - state.position)
            before = state.factors
            step(settings, state, measure_next(state, count, None, fresh), ordered)
            state.position += count
            if state.halfway is None and 2 * state.position > length:
                state.halfway = before
            if state.position < length:
                yield state
    state.epoch, state.position = state.epoch + 1, 0
    state.converged, state.halfway = samples.run(_has_settled, state), None
    yield state


def _batch_size(settings: Settings, state: State, length: int) -> int:
    """Automatic batches grow with the schedule's memory, so that each moves the statistics by as much."""
    if isinstance(settings.batch_size, int):
        return settings.batch_size
    least = min(_SMALLEST_BATCH, max(1, length // 8))
    if isinstance(settings, SparseSettings):
        least = max(least, settings.step_length)
    size = max(least, int(settings.schedule.memory(state.clock(settings)) * 0.25))
    if state.head:  # After a converged start the factors hardly move, and short steps would only cost time.
        size = max(size, min(4 * max(state.head, settings.piece_length), length // 4))
    size, left = min(size, 16 * settings.piece_length * state.lanes), length - state.position
    return left if left < 1.5 * size else size


def _has_settled(settings: Settings, state: State, source: Source) -> bool:
    """Compare the factors with those of half a pass ago on the same samples, which cancels their noise."""
    if not settings.form.learned or state.stats.totals.energy == 0:
        return True
    if state.epoch == settings.max_epochs:
        return False
    with _opening_of_next_pass(settings, state, source) as feed:
        windows = list(feed.take(pilot_length(settings)))
    before, now = (
        objective(settings, state, measure(settings, state, windows, factors))
        for factors in (state.halfway, None)
    )
    tol = _ONLINE_TOLERANCE if settings.tol is None else settings.tol
    # With each pass, half a pass is a smaller share of all that was seen.
    return abs(before - now) * state.epoch**0.5 < tol * now + ROUNDING * state.stats.totals.energy
