"""Prediction intervals, from errors that the forecaster made on rows that it had not yet learned."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from tensoratoms.tasks.forecast.model import Model
from tensoratoms.tasks.forecast.units import observed_mean

# With fewer errors than this in a variable, its tails are taken to be normal.
_FEW_ERRORS = 100
_MOST_RUNS = 512
# Intervals follow the size of the errors over about this many steps, though never wholly, so that a calm
# spell leaves them some width.
_UNREST_HALF_LIFE, _TRUST = 64, 0.9
_CHECKED_STEPS = 8


def margins(model: Model, horizon: int, level: float) -> np.ndarray:
    """How far below and above a standardised forecast its interval reaches: (2, variable, location, step).

    An error several steps ahead is a run of one-step errors fed through the model, so past runs are replayed.
    Each series has its own width, and a variable's series share the shape of their distribution.
    This is for a time of ordinary `unrest`, by which the margins are to be multiplied.
    """
    errors, counts = _without_gaps(model.errors.astype(float))
    tail = (1 + level) / 2
    # A width measured on few errors is itself uncertain.
    caution = stdtrit(np.maximum(counts, 3), tail) / ndtri(tail)
    few = counts.sum(axis=1, keepdims=True) < _FEW_ERRORS
    result = np.empty((2, *errors.shape[:2], horizon))
    before = unrest(model)
    for step, (starts, moves) in enumerate(_replays(model, errors, horizon, _MOST_RUNS)):
        moves = moves / unrest_after(before[..., starts], step)
        width = np.abs(moves).mean(axis=-1, keepdims=True)
        shapes = moves / np.where(width > 0, width, np.nan)
        for variable, shape in enumerate(shapes):
            shape = shape[~np.isnan(shape)]
            if few[variable] or not shape.size:
                spread = ndtri(tail) * np.sqrt(np.mean(shape**2)) if shape.size else 0
                ends = np.array([-spread, spread])
            else:
                ends = np.quantile(shape, [1 - tail, tail])
            result[:, variable, :, step] = ends[:, None] * (width * caution)[variable, :, 0]
    if model.stretch is not None:
        steps = np.minimum(np.arange(horizon), model.stretch.shape[-1] - 1)
        # What a short history got wrong is put right by the rows that follow.
        result *= 1 + model.stretch[..., steps] / model.n_rows
    return np.stack([np.minimum(result[0], 0), np.maximum(result[1], 0)])


def unrest(model: Model, later: np.ndarray | None = None) -> np.ndarray:
    """The size of each variable's recent errors, against their usual size: (variable, 1, n + 1).

    It is given before each of the model's errors and any `later` ones, and after the last.
    """
    usual = observed_mean(np.abs(model.errors), -1)
    errors = model.errors if later is None else np.dstack([model.errors, later])
    sizes = np.nan_to_num(observed_mean(np.abs(errors) / np.where(usual > 0, usual, np.nan), 1), nan=1)
    # One wild reading must not widen the intervals for weeks.
    sizes = np.pad(np.minimum(sizes[:, 0].T, 10), [(1, 0), (0, 0)], constant_values=1)
    recent = pd.DataFrame(sizes).ewm(halflife=_UNREST_HALF_LIFE, adjust=False).mean().to_numpy()
    return 1 + _TRUST * (recent.T[:, None] - 1)


def unrest_after(unrest: np.ndarray, step: int | np.ndarray) -> np.ndarray:
    """What is left of the unrest at a forecast's start, `step` steps later."""
    return 1 + (unrest - 1) * 0.5 ** (step / _UNREST_HALF_LIFE)


def error_growth(model: Model, past: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The mean size of the errors on unlearned `readings`, by step: (variable, location, step)."""
    length = readings.shape[-1]
    horizon = min(_CHECKED_STEPS, length * 2 // 3)
    readings = np.pad(readings, [(0, 0), (0, 0), (0, horizon)], constant_values=np.nan)
    origins = np.arange(length)
    paths = enumerate(model.roll(past, origins, horizon))
    return np.dstack(
        [observed_mean(np.abs(readings[..., origins + step] - path), -1) for step, path in paths]
    )


def stretch_for(model: Model, actual: np.ndarray) -> np.ndarray:
    """How much faster `actual` errors grew with the step than replayed ones do, times the rows seen.

    A replay trusts the model's coefficients. From a short history they are off, and most often they
    forget too soon. Returns (variable, 1, step).
    """
    errors, horizon = _without_gaps(model.errors.astype(float))[0], actual.shape[-1]
    runs = _replays(model, errors, horizon, 32)
    replayed = np.dstack([np.abs(moves).mean(axis=-1) for _, moves in runs])
    ratios = observed_mean(actual / np.where(replayed > 0, replayed, np.nan), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.nan_to_num(np.log(ratios / ratios[..., :1]), posinf=0, neginf=0)
    # One power of the step is fitted for each variable, and drawn halfway to that of all.
    steps = np.log1p(np.arange(horizon))
    power = (excess @ steps / (steps @ steps))[..., None]
    power = np.clip((power + power.mean()) / 2, 0, 0.5)
    return np.expm1(power * steps) * model.n_rows


def _replays(
    model: Model, errors: np.ndarray, horizon: int, most: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each step, where in `errors` at most `most` runs started, and how far they have moved."""
    n_errors = errors.shape[-1]
    n_runs = int(np.clip(model.block_length(), min(32, n_errors), min(most, n_errors)))
    rng = np.random.default_rng(0)
    # Evenly spaced starts could all fall on one phase of a season.
    starts = rng.permutation(n_errors)[:n_runs]

    def shocks(step: int) -> np.ndarray:
        # A run that came round to its start would resonate, so it jumps elsewhere.
        if step and step % max(1, n_errors // 2) == 0:
            starts[:] = rng.permutation(n_errors)[:n_runs]
        return errors[..., (starts + step) % n_errors]

    yield np.arange(n_errors), errors
    runs = model.roll(model.recent, np.zeros(n_runs, int), horizon, shocks)
    if horizon > 1:
        next(runs)
        yield from ((starts, moves) for moves in runs)


def _without_gaps(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors with each gap filled by a draw from its variable, and how many each series really has."""
    gaps = np.isnan(errors)
    counts = np.sum(~gaps, axis=-1, keepdims=True)
    width = observed_mean(np.abs(errors), -1)
    # A series with no errors yet is given its variable's width, or else its own whole spread.
    width = np.where(counts >= 3, width, np.fmax(width, np.nan_to_num(observed_mean(width, 1), nan=1)))
    rng = np.random.default_rng(0)
    for variable in np.flatnonzero(gaps.any(axis=(1, 2))):
        shapes = errors[variable] / np.where(width[variable] > 0, width[variable], np.nan)
        pool = shapes[~np.isnan(shapes)]
        draws = rng.choice(pool, shapes.shape) if pool.size else rng.standard_normal(shapes.shape)
        errors[variable] = np.where(gaps[variable], draws * width[variable], errors[variable])
    return errors, counts
