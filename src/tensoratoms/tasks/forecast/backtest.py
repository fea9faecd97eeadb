"""How forecasts of held-out rows did, beside those of simple methods."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tensoratoms.tasks.forecast.intervals import margins, unrest, unrest_after
from tensoratoms.tasks.forecast.model import Model
from tensoratoms.tasks.forecast.own import OwnSums, plain_autoregression
from tensoratoms.tasks.forecast.units import held

# Beyond one step, forecasts start from a sample of the held-out rows that makes about this many of them.
_MOST_FORECASTS = 20_000_000


def score(
    model: Model, history: np.ndarray, horizon: int, level: float, by_location: bool = False
) -> pd.DataFrame:
    """Errors by step and by variable, or location, on the rows of `history` that `model` has not learned."""
    truth = history[..., model.n_rows :]
    length, n_groups = truth.shape[-1], truth.shape[by_location]
    others = (0, 2) if by_location else (1, 2)
    horizon = min(horizon, length)
    n_origins = int(np.clip(_MOST_FORECASTS // (horizon * truth[..., 0].size), min(16, length), length))
    origins = np.sort(np.random.default_rng(0).permutation(length)[:n_origins])
    truth = np.pad(truth, [(0, 0), (0, 0), (0, horizon)], constant_values=np.nan)
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((horizon, n_groups)))
    for starts, step, forecasts, (lower, upper) in _forecasts(model, history, origins, horizon, level):
        actual = truth[..., starts + step]
        known = ~np.isnan(actual) & ~np.isnan(forecasts["forecaster"])
        for name, values in forecasts.items():
            sums[name][step] += np.sum((values - actual) ** 2, axis=others, where=known)
        sums["coverage"][step] += np.sum(known & (lower <= actual) & (actual <= upper), axis=others)
        sums["count"][step] += known.sum(axis=others)
    index = pd.MultiIndex.from_product([range(1, horizon + 1), range(n_groups)], names=["step", "variable"])
    totals = pd.DataFrame({name: values.ravel() for name, values in sums.items()}, index)
    counts = totals.pop("count")
    means = totals.div(counts.where(counts > 0), axis=0)
    return (means.drop(columns="coverage") ** 0.5).assign(
        coverage=means["coverage"], count=counts.astype(int)
    )


def _forecasts(
    model: Model, history: np.ndarray, origins: np.ndarray, horizon: int, level: float
) -> Iterator[tuple[np.ndarray, int, dict[str, np.ndarray], list[np.ndarray]]]:
    """Yield origins, a step ahead of them, each method's forecasts and our interval."""
    later = history[..., model.n_rows :]
    standard, running = model.units.standardise(later), model.units.before_each(later)
    past = model.filled(standard)
    errors = standard - np.clip(model.one_step(past), *running.standard_limits())
    unsettled = unrest(model, errors)[..., model.errors.shape[-1] :]
    last, reach = held(history), margins(model, horizon, level)
    coefficients = _autoregression(model, last, history)
    for starts in np.array_split(origins, -(-len(origins) // model.block_length())):
        units = replace(running, lowest=running.lowest[..., starts], highest=running.highest[..., starts])
        ours = replace(model, units=units)
        plain = replace(ours, coefficients=coefficients, coupling=None)
        paths = zip(ours.roll(past, starts, horizon), plain.roll(past, starts, horizon), strict=True)
        now = model.n_rows + starts
        for step, (expected, simple) in enumerate(paths):
            forecasts = {"forecaster": units.restore(expected), "last value": last[..., now - 1]}
            for season in model.terms.seasons[:1]:
                before = last[..., now - season + step % season]
                forecasts["seasonal naive"] = np.where(np.isnan(before), forecasts["last value"], before)
            forecasts["autoregression"] = units.restore(simple)
            ends = expected + unrest_after(unsettled[..., starts], step) * reach[..., step, None]
            yield starts, step, forecasts, list(units.restore(ends))


def _autoregression(model: Model, last: np.ndarray, history: np.ndarray) -> np.ndarray:
    """Coefficients that make `model` a least-squares autoregression per series on its rows."""
    sums, standardise = OwnSums.zeros(*model.coefficients.shape), model.units.standardise
    past = np.concatenate([np.zeros_like(model.recent), np.nan_to_num(standardise(last))], axis=-1)
    replace(model, n_rows=0).add_rows(sums, past, standardise(history), 0, model.n_rows)
    return plain_autoregression(sums, model.terms.n_core)


def pooled(scores: pd.DataFrame) -> pd.DataFrame:
    """The result of a backtest for each variable, over all its steps."""
    errors = scores.columns.drop(["coverage", "count"])
    terms = pd.concat([scores[errors] ** 2, scores["coverage"]], axis=1).mul(scores["count"], axis=0)
    counts = scores["count"].groupby(level="variable", sort=False).sum()
    means = terms.groupby(level="variable", sort=False).sum().div(counts.where(counts > 0), axis=0)
    return (means[errors] ** 0.5).assign(coverage=means["coverage"], count=counts)
