"""Each command, in this process, beside the library call that it wraps, on data that is in memory already.

The gap is what the command spends on options, reading, writing and drawing. Three sizes show how it grows.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from benchmarks.tables import LABELS, readings
from tensoratoms.cli import main

# The input in words, the command, and the library's call in words and itself.
Cases = Iterator[tuple[str, str, str, Callable[[], Any]]]
# Small, usual and ten times that.
SCALES = (1, 10, 100)


def _run(command: str) -> None:
    try:
        with redirect_stdout(StringIO()):
            main(command.split())
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(f"tensoratoms {command} failed.") from stop


def _movie(scale: int) -> Cases:
    rng, length = np.random.default_rng(0), 100 * scale
    atoms = np.einsum("ri,rj->rij", rng.random((4, 31)) ** 3, rng.random((4, 37)) ** 3)
    movie = np.tensordot(rng.random((length, 4)), atoms, 1) + 0.02 * rng.random((length, 31, 37))
    np.save("movie.npy", movie := movie.astype(np.float32))
    model, size = ta.OnlineCP(4, random_state=0), f"{length:,} frames of 31x37"
    yield (
        size,
        "info movie.npy",
        "min, max and isnan",
        lambda: (movie.min(), movie.max(), np.isnan(movie).sum()),
    )
    yield size, "fit movie.npy --cp 4 -o model.npz", "OnlineCP.fit", partial(model.fit, movie)
    yield size, "transform model.npz movie.npy -o codes.npy", "transform", partial(model.transform, movie)
    yield size, "report model.npz movie.npy", "plot.report", partial(ta.plot.report, model, "own.html", movie)
    yield size, "select movie.npy --cp 3-5", "select_rank", partial(ta.select_rank, model, movie, range(3, 6))


def _picture(scale: int) -> Cases:
    rng, side = np.random.default_rng(0), round(50 * scale**0.5)
    rows, columns = np.mgrid[:side, :side]
    scene = 128 + 40 * np.sin(rows / 9 + 3 * np.sin(columns / 31)) + 40 * ((rows // 23 + columns // 29) % 2)
    noisy, missing = rng.normal(scene, 10).clip(0, 255).astype(np.uint8), rng.random(scene.shape) < 0.3
    Image.fromarray(noisy).save("noisy.png")
    Image.fromarray(missing).save("mask.png")
    size = f"{side}x{side} pixels"
    yield (
        size,
        "inpaint noisy.png --missing mask.png -o out.png",
        "inpaint",
        partial(ta.inpaint, noisy, missing),
    )
    yield size, "denoise noisy.png -o out.png", "denoise", partial(ta.denoise, noisy)


def _table(scale: int) -> Cases:
    readings(100 * scale, 10).to_csv("table.csv", index=False)
    table, size = ta.open("table.csv", index=LABELS), f"{1000 * scale:,} rows"

    def forecast() -> None:
        forecaster = ta.Forecaster().fit(table)
        forecaster.backtest(table, 7)
        forecaster.predict(7)

    fill = partial(ta.impute, np.asarray(table), variable_axis=2)
    yield size, "impute table.csv --index date,station -o out.csv", "impute", fill
    yield size, "forecast table.csv --time date --location station", "fit, backtest and predict", forecast


def _texts(scale: int) -> Cases:
    rng, count = np.random.default_rng(0), 500 * scale
    words = np.array(["".join(letters) for letters in rng.choice(list("bdfgklmnprstaeiou"), (2000, 7))])
    chosen = 200 * rng.integers(10, size=(count, 1)) + rng.zipf(1.3, (count, 12)) % 200
    texts = list(map(" ".join, words[chosen]))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=count), "D")
    pd.DataFrame({"date": dates, "text": texts}).to_csv("texts.csv", index=False)
    fit = partial(ta.DynamicTopics(10, random_state=0).fit, texts, dates)
    yield f"{count:,} texts", "topics texts.csv --topics 10", "DynamicTopics.fit", fit


@race("survey-commands")
def commands(data: Path) -> Iterator[Result]:
    for cases in (_movie, _picture, _table, _texts):
        for scale in SCALES:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for size, command, name, call in cases(scale):
                    # The smallest input has compiled the kernels.
                    ours, plain = (
                        timed(each, scale == SCALES[0])[0] for each in (partial(_run, command), call)
                    )
                    note = f"the command adds {1e3 * (ours - plain):,.0f} ms"
                    yield Result(f"{command.split()[0]}: {size}", name, ours, plain, note=note)
