import os

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta

MOVIE = (200 * np.random.default_rng(0).random((30, 8, 6))).astype(np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("movie.npy", MOVIE)
    return tmp_path


@pytest.fixture
def ok(run):
    def command(line):
        result = run(*line.split())
        assert result.code == 0, result.err

    return command


def test_codes_reconstructions_and_errors(ok):
    ok("fit movie.npy --tucker 3,2 --epochs 2")
    model = ta.load("model.npz")
    rebuilt = model.inverse_transform(model.transform(MOVIE))
    ok("transform model.npz movie.npy -o codes.npy")
    ok("transform model.npz movie.npy --what reconstruction -o rebuilt.tif")
    ok("transform model.npz movie.npy --what errors -o errors.csv")
    assert_array_equal(np.load("codes.npy"), model.transform(MOVIE), strict=True)
    assert_allclose(tifffile.imread("rebuilt.tif"), rebuilt, atol=1e-3)
    assert_allclose(pd.read_csv("errors.csv")["errors"], np.sqrt(((MOVIE - rebuilt) ** 2).mean((1, 2))), 1e-4)


def test_new_files_are_opened_and_prepared_as_the_old_were(ok):
    np.savez("old.npz", red=MOVIE.T, green=MOVIE.T[::-1])
    np.savez("new.npz", red=MOVIE.T / 2, green=MOVIE.T)
    ok("fit old.npz --key red --sample-axis 2 --downsample 2 --standardize --tucker 2 --epochs 1")
    ok("transform model.npz new.npz -o codes.npy")
    small = MOVIE.swapaxes(1, 2).reshape(30, 3, 2, 4, 2).mean((2, 4))
    model = ta.load("model.npz")
    assert_allclose(
        np.load("codes.npy"), model.transform((small / 2 - small.mean(0)) / small.std(0)), atol=1e-4
    )
    assert_array_equal(model.transform(ta.open("new.npz", key="red", sample_axis=2)), np.load("codes.npy"))


def test_labels_and_gaps_of_netcdf(ok):
    days, gappy = pd.date_range("2020-01-01", periods=30), np.where(MOVIE < 20, np.nan, MOVIE)
    xr.DataArray(gappy, {"time": days, "lat": np.arange(8) * 5}, ("time", "lat", "lon")).to_netcdf("sea.nc")
    ok("fit sea.nc --tucker 2 --standardize --epochs 1")
    ok("transform model.npz sea.nc -o codes.csv")
    ok("transform model.npz sea.nc --what imputed -o filled.nc")
    codes, filled = pd.read_csv("codes.csv"), xr.load_dataarray("filled.nc")
    assert (
        list(codes) == ["time", "atom 0", "atom 1", "atom 2", "atom 3"] and codes["time"][1] == "2020-01-02"
    )
    assert filled.sel(time="2020-01-03", lat=5).shape == (6,) and filled.notnull().all()
    assert_array_equal(filled.to_numpy()[MOVIE >= 20], MOVIE[MOVIE >= 20])


def test_patches_become_a_picture_and_windows_a_video(ok):
    PIL.Image.fromarray(MOVIE[:3].T.astype(np.uint8)).save("photo.png")
    np.save("bytes.npy", MOVIE.astype(np.uint8))
    # Complete orthogonal dictionaries lose nothing.
    ok("fit photo.png --patch 4,4 --n-patches 40 --tucker 4,4,3 --constraint orthogonal --epochs 1")
    ok("transform model.npz photo.png --what reconstruction -o rebuilt.png")
    assert_array_equal(ta.open("rebuilt.png"), ta.open("photo.png"))
    ok("transform model.npz photo.png --stride 4 -o codes.npy")
    assert np.load("codes.npy").shape == (2 * 2, 48)
    ok("fit bytes.npy --window 3 --tucker 3,8,6 --constraint orthogonal --epochs 1")
    ok("transform model.npz bytes.npy --what reconstruction -o rebuilt.mkv")
    assert_array_equal(ta.open("rebuilt.mkv"), MOVIE.astype(np.uint8))


def test_the_codes_of_a_cubes_pixels_are_maps(ok):
    ok("fit movie.npy --sample-axis 0,1 --cp 2 --epochs 1")
    ok("transform model.npz movie.npy -o maps.npy")
    codes = ta.load("model.npz").transform(MOVIE.reshape(-1, 6))
    assert_allclose(np.load("maps.npy"), codes.reshape(30, 8, 2), atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.npz movie.npy -o movie.npy", "is also an input"),
        ("model.npz *.npy -o narrow.npy", "is also an input"),
        ("model.npz movie.npy -o codes.png", "End its name in one of"),
        ("model.npz movie.npy --what reconstruction -o a.png", "cannot hold"),
        ("model.npz narrow.npy -o codes.npy", "(8, 5)"),
        ("movie.npy model.npz -o codes.npy", "not a tensoratoms model"),
        ("model.npz model.npz -o codes.npy", "is a model, not data"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(arguments, message, ok, run, folder):
    np.save("narrow.npy", MOVIE[..., :5])
    ok("fit movie.npy --tucker 2 --epochs 1")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("transform", *arguments.split())
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
@pytest.mark.parametrize("name", ["a.npy", "a.csv", "a.tif", "a.nc"])
def test_a_disk_that_fills_loses_nothing(name, ok, run, folder):
    import resource

    ok("fit movie.npy --tucker 2 --epochs 1")
    ok(f"transform model.npz movie.npy --what reconstruction -o {name}")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        result = run("transform", "model.npz", "movie.npy", "--what", "reconstruction", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.code == 1 and f"Cannot write {name}" in result.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
