"""Forecasting: accuracy against tuned autoregressions, coverage, update cost and memory."""

import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

import tensoratoms as ta
from benchmarks.race import Result, race, timed

WEATHER = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "wind_gust", "precip", "pressure", "visib"]
ORDERS = (1, 2, 3, 6, 12, 24)
RIDGES = 10 ** np.arange(-4, 2.6, 0.5)  # In units of the rows' summed variance.


def cells(path: Path, key: str) -> np.ndarray:
    return np.stack([cell.T for cell in loadmat(path)[key][:, 0]], axis=-1)


def _data_sets(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    folder = data / "spatiotemporal"
    yield "Foursquare", cells(folder / "foursquare.mat", "series_obs")
    yield "USHCN", cells(folder / "USHCN.mat", "data_series")
    yield (
        "Hangzhou",
        loadmat(folder / "hangzhou_tensor.mat")["tensor"].reshape(80, -1).T[..., None].astype(float),
    )
    weather = np.asarray(
        ta.open(folder / "nycflights13_weather.csv", index=["time_hour", "origin"], values=WEATHER)
    )
    # Everyone is spared the wind of 1048 mph, and each variable counts alike.
    weather[..., 4][weather[..., 4] > 200] = np.nan
    yield "hourly weather", weather / np.nanstd(weather[: int(0.9 * len(weather))], axis=(0, 1))


def rmse(forecasts: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((forecasts - truth) ** 2, where=~np.isnan(truth))))


def _ridge_forecasts(
    rows: np.ndarray, split: int, lags: list[int], ridges: np.ndarray, vector: bool
) -> np.ndarray:
    """One-step forecasts of `rows[split:]` for each ridge: a VAR per variable, or an AR per series."""
    mean = np.nanmean(rows[:split], axis=0)
    centred = (rows - mean).reshape(len(rows), -1)
    filled = pd.DataFrame(centred).ffill().fillna(0).to_numpy().reshape(rows.shape).T
    targets, first = centred.reshape(rows.shape).T, max(lags)
    if not vector:
        filled, targets = (array.reshape(-1, 1, len(rows)) for array in (filled, targets))
    forecasts = np.empty((len(ridges), *targets.shape[:2], len(rows) - split))
    for group, (series, target) in enumerate(zip(filled, targets[..., first:split], strict=True)):
        lagged = np.concatenate([series[:, first - lag : len(rows) - lag] for lag in lags])
        earlier, later = lagged[:, : split - first], lagged[:, split - first :]
        # Series that miss the same rows share a regression, on the rows that they have.
        for members in [slice(None)] if not np.isnan(target).any() else np.arange(len(target))[:, None]:
            seen = ~np.isnan(target[members][0])
            z, y = earlier[:, seen], target[members][:, seen]
            if len(z) <= z.shape[1]:
                spectrum, basis = np.linalg.eigh(z @ z.T)
                left, right = y @ z.T @ basis, basis.T @ later
            else:
                spectrum, basis = np.linalg.eigh(z.T @ z)
                left, right = y @ basis, basis.T @ (z.T @ later)
            unit = spectrum.sum() / len(z) or 1
            forecasts[:, group, members] = left @ (right / (spectrum + unit * ridges[:, None])[..., None])
    return forecasts.reshape(len(ridges), *mean.T.shape, -1).transpose(0, 3, 2, 1) + mean


def tuned_peer(
    rows: np.ndarray, split: int, vector: bool, extra_lags: list[int], orders: tuple[int, ...] = ORDERS
) -> tuple[np.ndarray, str]:
    """The order and the ridge that best forecast the last fifth of the training rows, then refitted."""
    inner, errors = split - split // 5, {}
    for order in orders:
        lags = sorted({*range(1, order + 1), *extra_lags})
        for ridge, forecasts in zip(
            RIDGES, _ridge_forecasts(rows[:split], inner, lags, RIDGES, vector), strict=True
        ):
            errors[tuple(lags), ridge, order] = rmse(forecasts, rows[inner:split])
    lags, ridge, order = min(errors, key=errors.get)
    name = f"{'ridge VAR' if vector else 'AR per series'} of order {order}"
    return _ridge_forecasts(rows, split, list(lags), np.array([ridge]), vector)[0], name


@race("forecast")
def accuracy(data: Path) -> Iterator[Result]:
    """One step ahead on the last tenth. Each set is run twice: the second time the peers get our seasons."""
    for name, rows in _data_sets(data):
        split = int(0.9 * len(rows))
        seconds, model = timed(lambda rows=rows, split=split: ta.Forecaster().fit(rows[:split]))
        ours = rmse(model.one_step_ahead(rows[split:]), rows[split:])
        for seasons in ([], [season + shift for season in model.seasons_ for shift in (0, 1)]):
            start = time.perf_counter()
            peers = [tuned_peer(rows, split, vector, seasons) for vector in (False, True)]
            peer_seconds = time.perf_counter() - start
            error, peer = min((rmse(forecasts, rows[split:]), peer) for forecasts, peer in peers)
            note = f"error {ours / error - 1:+.1%}"
            if not seasons:
                note += f"; rank {model.rank_}"
            peer += f", plus lags {seasons}" if seasons else ""
            yield Result(
                f"forecast {name}", peer, seconds, peer_seconds, f"RMSE {ours:.4g}", f"RMSE {error:.4g}", note
            )


@race("forecast-coverage")
def coverage(data: Path) -> Iterator[Result]:
    """The share of the last tenth's readings that 90% intervals hold."""
    sea = np.asarray(ta.open(data / "spatiotemporal" / "ostia_monthly.nc"))
    cases = [(name, rows, ta.Forecaster()) for name, rows in _data_sets(data)]
    # Linking so many locations would pass the default limit of memory.
    for name, rows, model in [
        *cases,
        ("OSTIA", sea.reshape(len(sea), -1), ta.Forecaster(rank=0, seasons=12)),
    ]:
        scores = model.backtest(rows, horizon=12)
        hits = scores.assign(coverage=scores["coverage"] * scores["count"])[["coverage", "count"]]
        steps, variables = (
            hits.groupby(level).sum().eval("coverage / count") for level in ("step", "variable")
        )
        quality = f"{steps[1]:.1%} at step 1, {steps.iloc[-1]:.1%} at step {len(steps)}"
        note = f"over all steps, {variables.min():.1%} to {variables.max():.1%} by variable"
        yield Result(f"intervals, {name}", "", our_quality=quality, note=note)


def waves(length: int, n_locations: int, n_variables: int) -> np.ndarray:
    """Noise, and four signals that each location sees with its own delay."""
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((length + 3, 4, n_variables))
    steps = np.arange(length)[:, None] + rng.integers(3, size=n_locations)
    return signals[steps, rng.integers(4, size=n_locations)] + rng.standard_normal(
        (length, n_locations, n_variables)
    )


@race("forecast-update")
def update_cost(data: Path) -> Iterator[Result]:
    rows = waves(20_000, 100, 3)
    seconds = {}
    for length in (500, 19_000):
        model = ta.Forecaster(rank=8).fit(rows[:500]).partial_fit(rows[500:length])
        days = iter(rows[length:, None])
        seconds[length] = (
            timed(lambda model=model, days=days: [model.partial_fit(next(days)) for _ in range(20)])[0] / 20
        )
    yield Result(
        "one update of 100 x 3 series, after 19,000 rows",
        "the same after 500 rows",
        seconds[19_000],
        seconds[500],
    )


def _large_run(length: int) -> tuple[float, float, float, object]:
    warnings.simplefilter("error")  # Falling back to rank 0 would void the figure.
    ta.Forecaster(rank=2).fit(waves(60, 9, 2)).partial_fit(waves(1, 9, 2))  # Warm.
    rows, start = waves(length + 1, 2000, 5), time.perf_counter()
    model = ta.Forecaster(lags=3).fit(rows[:length])
    fitted = time.perf_counter()
    model.partial_fit(rows[length:]).predict_interval(7)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return fitted - start, time.perf_counter() - fitted, peak, model.rank_


@race("forecast-memory")
def memory(data: Path) -> Iterator[Result]:
    """The shorter history is kept as rows. The longer is past the point where sums take over."""
    for length in (400, 2100):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fit, update, peak, rank = fresh.submit(_large_run, length).result()
        case = f"fit {length:,} rows of 2,000 locations x 5 variables, 3 lags"
        note = f"rank {rank}; an update and a week of intervals take {update:.1f} s"
        yield Result(case, "", fit, our_quality=f"peak {peak / 1e9:.2f} GB", note=note)
