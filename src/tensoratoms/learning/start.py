"""The first state of a fit: first factors and, by default, sweeps to convergence on a bounded pilot sample."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from tensoratoms.kernels.products import multi_mode_dot, multiply_rows
from tensoratoms.learning.moments import add_to_mean, add_to_scale
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.learning.sweeps import TUNE, sweep, trial_factors
from tensoratoms.models.compressed import CompressedCP
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.restart import importance, restarted
from tensoratoms.models.starts import first_factors, leading_bases
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.gate import Layout, Window

_PILOT_ENTRIES = 1 << 22
_MOST_SWEEPS = 600


def pilot_length(settings: Settings) -> int:
    """How many samples the start looks at."""
    size, rank = settings.layout.size, max(settings.form.ranks)
    if isinstance(settings.init, str) and settings.init == "extreme":
        return max(min(1000, 4 * _PILOT_ENTRIES // size), rank)
    if len(settings.code_shape) > 1:
        return max(1, min(1024, _PILOT_ENTRIES // 4 // size))
    return max(min(max(512, 64 * rank), _PILOT_ENTRIES // size), min(4 * rank, 128))


def sweep_tolerance(settings: Settings, count: int) -> float:
    """Cheap sweeps go on for longer."""
    if settings.tol is not None:
        return settings.tol
    floor = (
        1e-4 if settings.form.penalized or (settings.form.positive and len(settings.code_shape) > 1) else 1e-5
    )
    return float(np.clip(count * settings.layout.size * max(settings.form.ranks) / 1e10, floor, 4e-3))


def start(
    settings: Settings,
    state: State,
    pilot: Window,
    more: Callable[[int], Iterable[Window]] | None,
    fresh: bool,
) -> State:
    """Give factors to a blank state. `more(n)` reads further samples; `fresh` ones are not in the mean yet."""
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
        state = _warm(settings, state, values, more, rng, compress=gaps is None)
    learned = ("factors", "stats", "head", "work", "history", "precise")
    return replace(blank, **{name: getattr(state, name) for name in learned})


def _filled(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Gaps hold their entry's mean, or the overall mean."""
    sums, count = values.sum(axis=0, where=~gaps, dtype=np.float64), (~gaps).sum(axis=0)
    overall = sums.sum() / max(count.sum(), 1)
    return np.where(gaps, ((sums + overall) / (count + 1)).astype(values.dtype), values)


def _warm(
    settings: Settings,
    state: State,
    values: np.ndarray,
    more: Callable[[int], Iterable[Window]] | None,
    rng: np.random.Generator,
    compress: bool,
) -> State:
    shape, rank = settings.layout.shape, settings.form.ranks[0]
    width = int(TUNE.get("width", 1.5) * rank) + 8
    widths = [width if size > 1.5 * width else None for size in shape]
    inner = replace(settings, layout=Layout.merging(shape), center=False)
    bases, lost = None, 0.0
    if settings.model is CPDictionary and compress and any(widths) and values.size > 1 << 17:
        bases = leading_bases(values.reshape(len(values), *shape), widths, rng)
        layout = Layout.merging(tuple(new or old for old, new in zip(shape, widths, strict=True)))
        inner = replace(inner, layout=layout, model=partial(CompressedCP, bases=bases))
        extra = more(pilot_length(inner) - len(values)) if more else ()
        pieces = (state.admit(settings, window)[:2] for window in extra)
        values, lost = _compressed([(values, np.arange(len(values)))], pieces, shape, bases)
    state = replace(state, mean=None)
    samples = values.reshape(len(values), *inner.layout.shape)
    tol = sweep_tolerance(inner, len(samples))
    # Early sweeps are far from the answer, and get there as fast with fewer samples.
    counts = [len(samples) // part for part in TUNE.get("parts", (8,)) if len(samples) // part >= 8 * rank]
    for stage, count in enumerate([*counts, len(samples)]):
        run = partial(
            _converge,
            inner,
            samples=samples[:count],
            lost=lost,
            tol=tol if count == len(samples) else TUNE.get("tol0", 3e-3),
        )
        state, batch = run(replace(state, search=None, converged=False))
        if stage == 0 and len(settings.code_shape) == 1 and rank > 1 and settings.form.learned:
            state = _swap_weak_atoms(inner, state, batch, run)
    if bases and "atoms" in state.stats:
        sums = multi_mode_dot(state.stats["atoms"].reshape(rank, *inner.layout.shape), bases)
        state.stats["atoms"] = sums.reshape(rank, prod(shape))
    return state


def _compressed(
    first: list, others: Iterable, shape: tuple[int, ...], bases: list[np.ndarray | None]
) -> tuple[np.ndarray, float]:
    """The complete samples in the coordinates of `bases`, and the mean sum of squares that they lose."""
    matrices = [None if basis is None else basis.T for basis in bases]
    parts = [multiply_rows(data, rows, shape, matrices) for group in (first, others) for data, rows in group]
    cores, energy = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    complete = np.isfinite(energy)
    cores = cores.reshape(len(cores), -1)[complete]
    kept = np.einsum("ij,ij->", cores, cores, dtype=np.float64)
    return cores, max(0.0, float(energy[complete].sum() - kept) / len(cores))


def _converge(
    settings: Settings, state: State, samples: np.ndarray, lost: float, tol: float, most: int = _MOST_SWEEPS
) -> tuple[State, Batch]:
    rows = np.arange(len(samples))
    for _ in range(most):
        samples = samples.astype(state.dtype(samples.dtype), copy=False)
        batch = measure(settings, state, [Window(samples, rows, rows)], trial_factors(state))
        batch.stats["totals"][3:5] += lost * len(samples)
        state = state.copy()
        sweep(settings, state, batch, tol)
        if state.converged:
            break
    return state, batch


def _swap_weak_atoms(settings: Settings, state: State, batch: Batch, run: Callable) -> State:
    """Leave a local minimum of CP: move a weak atom to the worst residual, and keep that if it pays."""
    failures = 0
    for _ in range(settings.form.ranks[0]):
        loss = state.stats.totals.residual
        dictionary = state.dictionary(settings, batch.piece.data.dtype)
        weak = int(np.argsort(importance(dictionary, state.stats))[failures])
        stats = Statistics({name: value.copy() for name, value in state.stats.items()})
        factors = restarted(dictionary, stats, batch.piece, [(0, weak)], 0.0)
        if factors is None:
            break
        trial, _ = run(
            replace(state, factors=factors, search=None, converged=False), most=TUNE.get("trial", 12)
        )
        if trial.stats.totals.residual < loss * (1 - 2e-3):
            state, batch = run(trial)
        elif (failures := failures + 1) >= TUNE.get("failures", 1):
            break
    return state
