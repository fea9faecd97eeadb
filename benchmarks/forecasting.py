"""Forecasting: accuracy against tuned autoregressions, the paper's experiments, update cost and memory."""

import copy
import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.io import loadmat

import tensoratoms as ta
from benchmarks.race import Result, race, timed

RESULTS = Path(__file__).parent / "results"
METHODS = ("otl", "alto", "batch")
WEATHER = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "wind_gust", "precip", "pressure", "visib"]
ORDERS = (1, 2, 3, 6, 12, 24)
RIDGES = 10 ** np.arange(-4, 2.6, 0.5)  # In units of the rows' summed variance.


def _cells(path: Path, key: str) -> np.ndarray:
    return np.stack([cell.T for cell in loadmat(path)[key][:, 0]], axis=-1)


def _data_sets(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    folder = data / "spatiotemporal"
    yield "Foursquare", _cells(folder / "foursquare.mat", "series_obs")
    yield "USHCN", _cells(folder / "USHCN.mat", "data_series")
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


def _rmse(forecasts: np.ndarray, truth: np.ndarray) -> float:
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


def _tuned_peer(rows: np.ndarray, split: int, vector: bool, extra_lags: list[int]) -> tuple[np.ndarray, str]:
    """The order and the ridge that best forecast the last fifth of the training rows, then refitted."""
    inner, errors = split - split // 5, {}
    for order in ORDERS:
        lags = sorted({*range(1, order + 1), *extra_lags})
        for ridge, forecasts in zip(
            RIDGES, _ridge_forecasts(rows[:split], inner, lags, RIDGES, vector), strict=True
        ):
            errors[tuple(lags), ridge, order] = _rmse(forecasts, rows[inner:split])
    lags, ridge, order = min(errors, key=errors.get)
    name = f"{'ridge VAR' if vector else 'AR per series'} of order {order}"
    return _ridge_forecasts(rows, split, list(lags), np.array([ridge]), vector)[0], name


@race("forecast")
def accuracy(data: Path) -> Iterator[Result]:
    """One step ahead on the last tenth. Each set is run twice: the second time the peers get our seasons."""
    for name, rows in _data_sets(data):
        split = int(0.9 * len(rows))
        seconds, model = timed(lambda rows=rows, split=split: ta.Forecaster().fit(rows[:split]))
        ours = _rmse(model.one_step_ahead(rows[split:]), rows[split:])
        scores = ta.Forecaster().backtest(rows, horizon=7)
        hits = (scores["coverage"] * scores["count"]).groupby("step").sum() / scores["count"].groupby(
            "step"
        ).sum()
        for seasons in ([], [season + shift for season in model.seasons_ for shift in (0, 1)]):
            start = time.perf_counter()
            peers = [_tuned_peer(rows, split, vector, seasons) for vector in (False, True)]
            peer_seconds = time.perf_counter() - start
            error, peer = min((_rmse(forecasts, rows[split:]), peer) for forecasts, peer in peers)
            note = f"error {ours / error - 1:+.1%}"
            if not seasons:
                note += f"; 90% intervals cover {hits[1]:.1%} at step 1, {hits[7]:.1%} at step 7"
                note += f"; rank {model.rank_}"
            peer += f", plus lags {seasons}" if seasons else ""
            yield Result(
                f"forecast {name}", peer, seconds, peer_seconds, f"RMSE {ours:.4g}", f"RMSE {error:.4g}", note
            )


def _synthetic(
    seed: int, lags: int, size: int = 30, n_variables: int = 6, rank: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's process: a diagonal core 1..R, uniform factors and noise of deviation 1/2, made stable."""
    rng = np.random.default_rng(seed)
    factors = [rng.random((length, rank)) for length in (n_variables, size, size * lags)]
    tensor = np.einsum("r,mr,pr,qr->mpq", np.arange(1.0, rank + 1), *factors)
    tensor *= 0.95 / tensor.sum(axis=2).max()  # As printed, the process explodes within a few steps.
    rows = rng.normal(0, 0.5, (400, size, n_variables))
    for step in range(lags, len(rows)):
        rows[step] += np.einsum("mpq,qm->pm", tensor, rows[step - lags : step][::-1].reshape(-1, n_variables))
    root = rng.normal(0, 0.5, (size, size))
    return rows, np.abs(root @ root.T)


def _streamed(rows: np.ndarray, **settings: object) -> dict[str, tuple[float, float]]:
    """Each method's test MSE and the CPU time of its updates: fit on 30%, then take 60% in 10 batches."""
    start, stop = int(0.3 * len(rows)), int(0.9 * len(rows))
    results = {}
    for method in METHODS:
        model = ta.Forecaster(method=method, seasons=None, **settings).fit(rows[:start])
        copy.deepcopy(model).partial_fit(rows[start : start + 1])  # Warm.
        began = time.process_time()
        for batch in np.array_split(rows[start:stop], 10):
            model.partial_fit(batch)
        results[method] = (
            _rmse(model.one_step_ahead(rows[stop:]), rows[stop:]) ** 2,
            time.process_time() - began,
        )
    return results


@race("paper-forecasting")
def paper(data: Path) -> Iterator[Result]:
    """Section 6.1 of Traoré, Berar and Rakotomamonjy: error and time of the three methods, by lags."""
    path = data / "spatiotemporal" / "foursquare.mat"
    real = _cells(path, "series_obs"), loadmat(path)["sim_friend"]
    cases = {
        "synthetic, rank 5": (5, lambda lags: [_synthetic(seed, lags) for seed in range(10)]),
        "Foursquare, rank 10": (10, lambda lags: [real]),
    }
    figure, orders = Figure(figsize=(9, 6), layout="constrained"), (1, 2, 3, 4)
    for (name, (rank, problems)), panels in zip(cases.items(), figure.subplots(2, 2), strict=True):
        runs = [
            [_streamed(rows, lags=lags, rank=rank, similarity=alike) for rows, alike in problems(lags)]
            for lags in orders
        ]
        means = {
            method: np.mean([[run[method] for run in each] for each in runs], axis=1) for method in METHODS
        }
        for column, (panel, label) in enumerate(
            zip(panels, ("test MSE", "CPU seconds for 10 updates"), strict=True)
        ):
            for method, marker in zip(METHODS, "osx", strict=True):
                panel.plot(orders, means[method][:, column], marker=marker, fillstyle="none", label=method)
            panel.set(title=name, xlabel="lags", ylabel=label, xticks=orders)
        panels[1].set_ylim(bottom=0)
        panels[1].legend()
        error, seconds = means["otl"].mean(axis=0)
        for method in METHODS[1:]:
            peer_error, peer_seconds = means[method].mean(axis=0)
            qualities = f"MSE {error:.5g}", f"MSE {peer_error:.5g}"
            yield Result(
                f'{name}, method="otl"',
                f'method="{method}"',
                seconds,
                peer_seconds,
                *qualities,
                "CPU time; means over 1 to 4 lags",
            )
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / "paper-forecasting.png", dpi=110)


def _waves(length: int, n_locations: int, n_variables: int) -> np.ndarray:
    """Noise, and four signals that each location sees with its own delay."""
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((length + 3, 4, n_variables))
    steps = np.arange(length)[:, None] + rng.integers(3, size=n_locations)
    return signals[steps, rng.integers(4, size=n_locations)] + rng.standard_normal(
        (length, n_locations, n_variables)
    )


@race("forecast-update")
def update_cost(data: Path) -> Iterator[Result]:
    rows = _waves(20_000, 100, 3)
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


def _large_run() -> tuple[float, float, float, object]:
    warnings.simplefilter("error")  # Falling back to rank 0 would void the figure.
    rows, start = _waves(401, 2000, 5), time.perf_counter()
    model = ta.Forecaster(lags=3).fit(rows[:400])
    fitted = time.perf_counter()
    model.partial_fit(rows[400:]).predict_interval(7)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return fitted - start, time.perf_counter() - fitted, peak, model.rank_


@race("forecast-memory")
def memory(data: Path) -> Iterator[Result]:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        fit, update, peak, rank = fresh.submit(_large_run).result()
    note = f"rank {rank}; an update and a week of intervals take {update:.0f} s"
    yield Result(
        "fit 400 rows of 2,000 locations x 5 variables, 3 lags",
        "",
        fit,
        None,
        f"peak {peak / 1e9:.2f} GB",
        "",
        note,
    )
