"""Reading and writing tables and .tns files, beside bare pandas and NumPy, which check nothing."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from tensoratoms.io.table_writing import write_table
from tensoratoms.io.writing import write_array

LABELS = ["date", "station"]


def readings(n_steps: int, n_stations: int) -> pd.DataFrame:
    """Hourly temperatures and winds that share three slow patterns. A tenth of the winds are missing."""
    rng = np.random.default_rng(0)
    hours = pd.date_range("2000-01-01", periods=n_steps, freq="h")
    rows = pd.MultiIndex.from_product([hours, [f"station {k}" for k in range(n_stations)]], names=LABELS)
    waves = np.sin(2 * np.pi * np.arange(n_steps)[:, None] / [24, 61, 173])
    values = (waves @ rng.normal(0, 3, (3, 2 * n_stations))).reshape(-1, 2) + rng.normal(
        10, 1, (len(rows), 2)
    )
    values[rng.random(len(rows)) < 0.1, 1] = np.nan
    return pd.DataFrame(values.round(2), rows, ["temperature", "wind"]).reset_index()


def _opened(path: Path, index: list[str]) -> np.ndarray:
    return np.asarray(ta.open(path, index=index))


def _pivoted(read: Callable[[], pd.DataFrame], index: list[str]) -> np.ndarray:
    if len(index) == 1:
        return read().set_index(index).sort_index().to_numpy()
    table = read().pivot(index=index[0], columns=index[1])
    return table.to_numpy().reshape(len(table), -1, len(table.columns.levels[1])).swapaxes(1, 2)


def _reading(case: str, path: Path, index: list[str], **options: Any) -> Result:
    read = partial(pd.read_csv, parse_dates=index[:1]) if path.suffix == ".csv" else pd.read_parquet
    our_seconds, ours = timed(partial(_opened, path, index))
    peer_seconds, theirs = timed(partial(_pivoted, partial(read, path, **options), index))
    # pandas sorts "station 10" before "station 2".
    np.testing.assert_allclose(*(np.nansum(each, axis=1).ravel() for each in (ours, theirs)), atol=1e-6)
    return Result(f"read {case}", "pandas, read and pivot", our_seconds, peer_seconds)


def _line(case: str, peer: str, ours: Callable[[], Any], plain: Callable[[], Any]) -> Result:
    return Result(case, peer, timed(ours)[0], timed(plain)[0])


def _long_tables(folder: Path) -> Iterator[Result]:
    csv, parquet = folder / "table.csv", folder / "table.parquet"
    for n_rows in (10_000, 1_000_000, 4_000_000):
        frame = readings(n_rows // 50, 50)
        frame.to_parquet(parquet)
        write_table(frame, csv)
        yield _reading(f"CSV, {n_rows:,} rows", csv, LABELS)
        yield _reading(f"Parquet, {n_rows:,} rows", parquet, LABELS)


def _other_tables(path: Path) -> Iterator[Result]:
    frame = readings(6000, 50)
    frame.sample(frac=1, random_state=0).to_csv(path, index=False)
    yield _reading("CSV, 300,000 shuffled rows", path, LABELS)
    european: dict[str, Any] = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    frame.to_csv(path, index=False, **european)
    yield _reading("CSV, 300,000 rows, decimal commas and days first", path, LABELS, **european)
    frame[LABELS].assign(riders=(100 * frame["temperature"]).astype(int)).to_csv(path, index=False)
    yield _reading("CSV, 300,000 rows of whole numbers", path, LABELS)
    for shape in ((300_000, 2), (1000, 1000)):
        readings(*shape).pivot(index="date", columns="station", values="wind").to_csv(path)
        yield _reading(f"wide CSV, {shape[0]:,} dates by {shape[1]:,}", path, ["date"])
    frame[LABELS].sample(frac=1, replace=True, random_state=0).to_csv(path, index=False)
    yield _line(
        "count CSV, 300,000 events",
        "pandas, read and group",
        partial(ta.open, path, index=LABELS, count=True),
        lambda: pd.read_csv(path, parse_dates=["date"]).groupby(LABELS).size(),
    )


def _writing(path: Path) -> Iterator[Result]:
    frame, codes = readings(4000, 50), np.random.default_rng(0).random((20_000, 20), np.float32)
    plain = partial(frame.to_csv, path, index=False)
    yield _line("write CSV, 200,000 rows", "pandas", partial(write_table, frame, path), plain)
    plain = partial(pd.DataFrame(codes).to_csv, path)
    yield _line("write CSV, 20,000 by 20 codes", "pandas", partial(write_array, path, codes), plain)


def _loaded_tns(path: Path) -> coo_array:
    entries = np.loadtxt(path, dtype="i4,i4,i4,f8", unpack=True)
    return coo_array((entries[3], tuple(index - 1 for index in entries[:3])))


def _tns(path: Path) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    for count in (10_000, 1_000_000):
        entries = pd.DataFrame(rng.integers(1, 5000, (count, 3))).sort_values([0, 1, 2])
        entries.assign(value=rng.random(count).round(4)).to_csv(path, sep=" ", header=False, index=False)
        yield _line(
            f"read .tns, {count:,} entries",
            "NumPy loadtxt",
            partial(ta.open, path),
            partial(_loaded_tns, path),
        )


@race("survey-tables")
def tables(data: Path) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _long_tables(Path(folder))
        yield from _other_tables(Path(folder, "table.csv"))
        yield from _writing(Path(folder, "table.csv"))
        yield from _tns(Path(folder, "entries.tns"))
