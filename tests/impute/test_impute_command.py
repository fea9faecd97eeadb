import numpy as np
import pandas as pd
import pytest

import tensoratoms as ta
from tensoratoms.cli import impute as command


@pytest.fixture
def readings():
    days, stations = pd.date_range("2024-01-01", periods=120), ["007", "=cmd", "Zürich"]
    frame = pd.MultiIndex.from_product([days, stations], names=["day", "station"]).to_frame(index=False)
    season = np.sin(np.arange(360) // 3 / 9)
    return frame.assign(
        temp=(10 * season + np.arange(360) % 3).round(3), pressure=(1000 - 7 * season).round(3)
    )


def test_a_long_table_comes_back_whole(run, tmp_path, readings):
    damaged = readings.copy()
    damaged.loc[10:300:17, "temp"] = -9999
    damaged.loc[20:300:23, "pressure"] = np.nan
    damaged.drop([90, 91, 92, 200]).sample(frac=1, random_state=0).to_csv(tmp_path / "in.csv", index=False)
    options = "--index", "day,station", "--missing-value", "-9999", "--mark"
    result = run("impute", tmp_path / "in.csv", *options, "-o", tmp_path / "out.csv")
    assert result.code == 0, result.err
    filled = pd.read_csv(tmp_path / "out.csv", dtype={"station": str})
    assert filled["station"].tolist() == ["007", "'=cmd", "Zürich"] * 120
    for name in ("temp", "pressure"):
        kept = ~filled[f"{name}_filled"]
        assert (filled[name] == readings[name])[kept].all()
        assert 0 < (filled[name] - readings[name])[~kept].abs().max() < 0.2
        assert name in result.out
    assert f"Filled {filled.filter(like='_filled').sum().sum()} of 720" in result.out
    assert "naive" in result.out


@pytest.mark.parametrize("in_memory", [1 << 25, 500])
def test_an_array_file_gives_what_the_library_gives(run, tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(command, "_ENTRIES_IN_MEMORY", in_memory)
    rng = np.random.default_rng(0)
    X = np.einsum("i,j,k", *rng.integers(1, 20, (3, 12))).astype(np.int16)
    X[rng.random(X.shape) < 0.2] = -1
    np.save(tmp_path / "in.npy", X)
    assert run("impute", tmp_path / "in.npy", "--missing-value", "-1", "-o", tmp_path / "out.npy").code == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), ta.impute(np.ma.masked_equal(X, -1)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npy", "out.npy"]


def test_series_without_any_value_stay_missing_unless_asked(run, tmp_path, readings):
    readings.loc[readings["station"] == "007", "pressure"] = np.nan
    readings.loc[50, "temp"] = np.nan
    readings.to_csv(tmp_path / "in.csv", index=False)
    arguments = "impute", tmp_path / "in.csv", "--index", "day,station", "-o", tmp_path / "out.csv"
    assert "Left 120 missing" in run(*arguments).out
    assert pd.read_csv(tmp_path / "out.csv").isna().sum().tolist() == [0, 0, 0, 120]
    assert "Filled 121" in run(*arguments, "--fill-empty").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.npy", "-o", "in.npy"], "also an input"),
        (["in.npy", "-o", "out.xyz"], "End its name"),
        (["in.npy", "-o", "out.npy", "--index", "day"], "--index does not apply"),
        (["in.npy", "-o", "out.npy", "--missing-value", "NA"], "takes a number"),
        (["in.csv", "-o", "out.csv"], "--index"),
        (["absent.npy", "-o", "out.npy"], "absent.npy"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(run, tmp_path, monkeypatch, readings, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", [1, np.nan, 3])
    readings.to_csv("in.csv", index=False)
    result = run("impute", *arguments)
    assert result.code == 1
    assert message in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "in.npy"]
