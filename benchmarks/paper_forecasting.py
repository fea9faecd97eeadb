"""Section 6.1 of Traoré, Berar and Rakotomamonjy (2018): three ways to keep a forecaster's rank low."""

import copy
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.io import loadmat

import tensoratoms as ta
from benchmarks.curves import plot_path
from benchmarks.forecasting import cells, rmse
from benchmarks.race import Result, race
from tensoratoms.tasks.forecast.low_rank import METHODS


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
            rmse(model.one_step_ahead(rows[stop:]), rows[stop:]) ** 2,
            time.process_time() - began,
        )
    return results


@race("paper-forecasting")
def paper_forecasting(data: Path) -> Iterator[Result]:
    """Error and time of the three methods, by lags."""
    path = data / "spatiotemporal" / "foursquare.mat"
    real = cells(path, "series_obs"), loadmat(path)["sim_friend"]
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
    figure.savefig(plot_path("paper-forecasting"), dpi=110)
