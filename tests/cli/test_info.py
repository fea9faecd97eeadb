import shlex

import numpy as np
import PIL.Image
import pytest
import tifffile
import xarray as xr
from spectral.io import envi

import tensoratoms as ta

MOVIE = (200 * np.random.default_rng(0).random((20, 10, 9))).astype(np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def facts(result):
    assert result.code == 0, result.err
    return dict(map(str.strip, line.split("  ", 1)) for line in result.out.splitlines())


def test_shape_axes_and_missing_share(run):
    gappy = MOVIE.copy()
    gappy[:5] = np.nan
    xr.DataArray(gappy, {"lat": np.arange(10) * 2.5}, ("time", "lat", "lon"), "heat").to_netcdf("sea.nc")
    shown = facts(run("info", "sea.nc"))
    assert shown["shape"].startswith("(20, 10, 9), float32") and shown["missing"] == "25%"
    assert shown["sample axes"] == "0: 10 along lat (space), 0 to 22.5"
    assert shown["arrays"].startswith("heat (20, 10, 9)")


def test_the_order_of_files_is_shown(run):
    for name in (1, 2, 10, 11):
        np.save(f"{name}.npy", MOVIE[:name])
    assert facts(run("info", "*.npy"))["files"] == "4, in this order: 1.npy, 2.npy, 10.npy, 11.npy"


def _table(name):
    rows = [
        f"2020-01-{day + 1:02},s{site},{MOVIE[day, site, 0]},{day}" for day in range(9) for site in range(3)
    ]
    name.write_text("\n".join(["the day,site,rain,wind", *rows]))


FILES = {
    "my movie.npy": lambda name: np.save(name, MOVIE),
    "series.npy": lambda name: np.save(name, MOVIE[:, 0]),
    "signal.npy": lambda name: np.save(name, MOVIE.ravel()),
    "two.npz": lambda name: np.savez(name, red=MOVIE, green=MOVIE),
    "stack.tif": lambda name: tifffile.imwrite(name, MOVIE),
    "color.tif": lambda name: tifffile.imwrite(name, MOVIE.reshape(20, 5, 6, 3).astype("u1")),
    "photo.png": lambda name: PIL.Image.fromarray(MOVIE[..., :3].astype("u1")).save(name),
    "cube.hdr": lambda name: envi.save_image(str(name), MOVIE),
    "long.csv": _table,
}


@pytest.mark.parametrize("name", FILES)
def test_the_suggested_commands_lead_to_a_model(name, run, folder):
    FILES[name](folder / name)
    words = ["info", name]
    while words[0] == "info":
        words = shlex.split(facts(run(*words))["next"])[1:]
    assert facts(run(*words, "--epochs", 1))["saved as"] == "model.npz"
    assert facts(run("info", "model.npz"))["explained"].startswith(f"{ta.load('model.npz').explained_:.2%}")


def test_a_name_cannot_drive_the_terminal(run):
    np.savez("a.npz", **{"\x1b[2Jred": MOVIE})
    assert facts(run("info", "a.npz"))["arrays"].startswith(r"\x1b[2Jred")


def test_a_forecaster(run):
    ta.Forecaster(lags=2, rank=0).fit(MOVIE[:, :3, 0]).save("f.npz")
    shown = facts(run("info", "f.npz"))
    assert (shown["model"], shown["steps seen"]) == ("Forecaster", "20")


def test_a_topic_model(run):
    texts = ["rain storm flood", "goal match team"] * 40
    ta.DynamicTopics(n_topics=2).fit(texts, 1990 + np.arange(80) // 8).save("t.npz")
    result = run("info", "t.npz")
    assert "DynamicTopics" in result.out and "storm" in result.out


def test_a_cut_off_model(run, folder):
    ta.OnlineTucker(2, max_epochs=1).fit(MOVIE).save("m.npz")
    (folder / "m.npz").write_bytes((folder / "m.npz").read_bytes()[:900])
    result = run("info", "m.npz")
    assert result.code == 1 and "m.npz: it is cut short or damaged" in result.err
