"""Fits on a local Dask cluster: two workers against one, and what a step sends and costs."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.race import Result, race, timed
from benchmarks.scoring import lasso_objective


@contextmanager
def _workers(count: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=count, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def _loopback_bytes() -> int:
    """All that was sent between the processes of this machine, counted by the system, every hop included."""
    import psutil

    return sum(
        card.bytes_sent for name, card in psutil.net_io_counters(pernic=True).items() if name in ("lo", "lo0")
    )


def _per_step(model: Any, source: Any, client: Any) -> tuple[float, float]:
    """The median seconds and bytes of a step of 16 samples, which is nearly all overhead."""
    marks: list[tuple[float, int]] = []

    def mark(progress: Any) -> bool:
        marks.append((time.perf_counter(), _loopback_bytes()))
        return len(marks) == 50

    model.set_params(batch_size=16, init="random", callback=mark).fit(source, client=client)
    seconds, sent = np.median(np.diff(marks, axis=0), axis=0)
    return seconds, sent


def _saved(path: Path, samples: np.ndarray) -> Any:
    np.save(path, samples)
    return ta.open(path)


@race("cluster")
def cluster(data: Path) -> Iterator[Result]:
    test, train = np.split(datasets.grey_patches(data, (8, 8, 8), 301_000), [1000])

    def fit(source: Any, client: Any) -> Any:
        return ta.OnlineTucker(12, max_epochs=1, random_state=0).fit(source, client=client)

    def objective(model: Any) -> float:
        codes = model.encode(test)
        return lasso_objective(test, codes, model.factors_, model.penalty_)

    with tempfile.TemporaryDirectory() as folder:
        source = _saved(Path(folder) / "patches.npy", train)
        alone = objective(fit(source, None))
        runs = {}
        for count in (1, 2):
            with _workers(count) as client:
                fit(train[:1000], client)
                runs[count] = timed(partial(fit, source, client), warm=False)
        qualities = (f"objective {objective(runs[count][1]):.5g}" for count in (2, 1))
        case = "Two workers: 300,000 patches of 8x8x8 on 12x12x12 cores"
        yield Result(case, "one worker", runs[2][0], runs[1][0], *qualities, f"{alone:.5g} without a cluster")

        with _workers(2) as client:
            movie = _saved(Path(folder) / "movie.npy", datasets.mouse_movie(data))
            for case, model, samples in [
                ("Tucker, 8x8x8 on 12x12x12", ta.OnlineTucker(12), source),
                ("Tucker, 180x213 at rank 20", ta.OnlineTucker(20), movie),
                ("CP, 180x213 at rank 20", ta.OnlineCP(20), movie),
            ]:
                seconds, sent = _per_step(model, samples, client)
                yield Result(
                    f"One step on two workers: {case}", "", seconds, note=f"{sent / 1e3:,.0f} kB sent"
                )
