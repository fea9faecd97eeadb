"""Prediction intervals, from errors that the forecaster made on rows that it had not yet learned."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

from tensoratoms.tasks.forecast.model import Model
from tensoratoms.tasks.forecast.units import observed_mean

# With fewer errors than this in a variable, its tails are taken to be normal.
_FEW_ERRORS = 100


def margins(model: Model, horizon: int, level: float) -> np.ndarray:
    """How far below and above a standardised forecast its interval reaches: (2, variable, location, step).

    An error several steps ahead is a run of one-step errors fed through the model, so past runs are replayed.
    Each series has its own width, and a variable's series share the shape of their distribution.
    """
    errors, counts = _without_gaps(model.errors.astype(float))
    tail = (1 + level) / 2
    # A width measured on few errors is itself uncertain.
    caution = stdtrit(np.maximum(counts, 3), tail) / ndtri(tail)
    few = counts.sum(axis=1, keepdims=True) < _FEW_ERRORS
    result = np.empty((2, *errors.shape[:2], horizon))
    for step, moves in enumerate(_replays(model, errors, horizon)):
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
    return np.stack([np.minimum(result[0], 0), np.maximum(result[1], 0)])


def _replays(model: Model, errors: np.ndarray, horizon: int) -> Iterator[np.ndarray]:
    n_errors = errors.shape[-1]
    n_runs = int(np.clip(model.block_length(), min(32, n_errors), min(512, n_errors)))
    rng = np.random.default_rng(0)
    # Evenly spaced starts could all fall on one phase of a season.
    starts = rng.permutation(n_errors)[:n_runs]

    def shocks(step: int) -> np.ndarray:
        # A run that came round to its start would resonate, so it jumps elsewhere.
        if step and step % max(1, n_errors // 2) == 0:
            starts[:] = rng.permutation(n_errors)[:n_runs]
        return errors[..., (starts + step) % n_errors]

    yield errors
    runs = model.roll(model.recent, np.zeros(n_runs, int), horizon, shocks)
    if horizon > 1:
        next(runs)
        yield from runs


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
