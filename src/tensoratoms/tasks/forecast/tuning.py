"""The first fit: settings are chosen by predicting the last fifth of the history from the rest."""

from dataclasses import replace

import numpy as np

from tensoratoms.tasks.forecast.coupling import Coupling
from tensoratoms.tasks.forecast.intervals import error_growth, stretch_for
from tensoratoms.tasks.forecast.low_rank import LowRank, mode_ranks
from tensoratoms.tasks.forecast.model import BLOCK_VALUES, Model
from tensoratoms.tasks.forecast.own import OwnSums, solve_own, tune_own
from tensoratoms.tasks.forecast.terms import Terms
from tensoratoms.tasks.forecast.trials import Choices, Trial, Trials
from tensoratoms.tasks.forecast.units import Units, held, observed_mean

# Up to this many rows, the coefficients are too uncertain for intervals to rest on them alone.
_SHORT_HISTORY = 256


def first_model(readings: np.ndarray, terms: Terms, decay: float, choices: Choices) -> Model:
    """Tune on `readings`, which are in their own units, and learn all of them."""
    n_variables, n_locations, _ = readings.shape
    units = Units.unknown(n_variables, n_locations).including(readings)
    readings = units.standardise(readings)
    # A long stretch without readings would leave nothing to judge by, so only rows with some count.
    read = np.flatnonzero(~np.isnan(readings).all(axis=(0, 1)))
    split = int(read[-max(2, len(read) // 5)])
    warm_up = max(terms.lags, *terms.seasons[:1], 0)
    sums = OwnSums.zeros(n_variables, n_locations, terms.count(n_variables, n_locations > 1))
    recent, errors = (
        np.zeros((n_variables, n_locations, terms.depth)),
        np.empty((n_variables, n_locations, 0), np.float32),
    )
    model = Model(
        terms, units, sums, np.empty(0), sums.cross, None, recent, recent > 0, errors, 0, warm_up, decay
    )

    past = np.concatenate([recent, np.nan_to_num(held(readings))], axis=-1)
    _fit_own(model, past, readings, split)
    if np.isnan(readings[~np.isnan(units.level[..., 0])]).any():
        past = model.filled(readings)  # Better than the last value, now that there is a model.
        _fit_own(model, past, readings, split)

    if choices.rank != 0:
        model = _with_coupling(model, past, readings, split, choices)
    model.learn_coupling(past[..., : terms.depth + split], readings[..., :split], afresh=True)
    fitted = replace(model, n_rows=0).errors_on(past[..., : terms.depth + split], readings[..., :split])
    growth = None
    if 15 <= len(read) <= _SHORT_HISTORY:
        growth = error_growth(model, past[..., split:], readings[..., split:])
    model.update(readings[..., split:], afresh=True)
    model.keep_errors(_widened(fitted[..., warm_up:], model.errors), model.errors)
    model.stretch = None if growth is None else stretch_for(model, growth)
    return model


def _widened(fitted: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Errors on learned rows show every season, but flatter. Scale them up to those on unseen rows."""
    learned, unseen = (observed_mean(observed_mean(np.abs(errors), -1), 1) for errors in (fitted, forecast))
    return fitted * np.fmax(1, unseen / np.where(learned > 0, learned, np.nan)).astype(np.float32)


def _fit_own(model: Model, past: np.ndarray, targets: np.ndarray, split: int) -> None:
    model.sums, later = (OwnSums.zeros(*model.coefficients.shape) for _ in range(2))
    model.add_rows(model.sums, past, targets, 0, split)
    model.add_rows(later, past, targets, split, targets.shape[-1])
    # What the level, or else the last value, leaves is a bound on the noise.
    noise = np.fmin(*(observed_mean(errors.ravel() ** 2, 0)[0] for errors in (targets, np.diff(targets))))
    model.penalties = tune_own(model.sums, later, model.terms.n_core, float(noise))
    model.coefficients = solve_own(model.sums, model.penalties, model.terms.n_core)


def _with_coupling(
    model: Model, past: np.ndarray, readings: np.ndarray, split: int, choices: Choices
) -> Model:
    """The model with an empty coupling of the best settings, and own regressions that leave room for it."""
    n_variables, n_locations, length = readings.shape
    # The newest rows that fit in a bounded array stand for the rest.
    most = max(512, BLOCK_VALUES // (n_variables * n_locations))
    earlier, later = (
        slice(max(model.warm_up, split - most), split),
        slice(split, min(length, split + most // 2)),
    )
    weights = model.fading(earlier)[0]
    trials = Trials(model.predictors(past, earlier), model.predictors(past, later), weights, choices)

    def trial_after(own: Model) -> Trial:
        return trials.on(*(readings[..., rows] - own.own_part(past, rows) for rows in (earlier, later)))

    best = trial_after(model)

    # Either part can explain much of the same, and whichever comes second gets only what is left.
    first = trials.on(readings[..., earlier], readings[..., later])
    leader = first if first.least_loss < best.loss(0) else best
    if leader.least_loss < 0.99 * best.loss(0):
        other = replace(model)
        _fit_own(other, past, readings - model.across(past, leader.predict), split)
        second = trial_after(other)
        if second.least_loss < best.least_loss:
            model, best = other, second

    rank, ridge = best.rank_and_ridge()
    if rank == 0:
        return model
    ranks = mode_ranks(rank, (n_locations, n_variables, n_locations * model.terms.lags))
    coupling = Coupling.zeros(
        n_variables,
        n_locations,
        model.terms.lags,
        ridge=float(ridge),
        low_rank=ranks and LowRank(choices.method, ranks, choices.seed),
        roughness=choices.roughness if best.weight else None,
        similarity_weight=float(best.weight),
    )
    return replace(model, coupling=coupling)
