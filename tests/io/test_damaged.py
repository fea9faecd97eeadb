"""Files that are cut short, absurd or not what their name says get one clear message."""

import struct
import sys
import zlib

import h5py
import netCDF4
import numpy as np
import PIL.Image
import pytest
import tifffile
from array_files import WRITERS

import tensoratoms as ta
from tensoratoms.io.video import write_video

MOVIE = np.random.default_rng(0).integers(1, 255, (20, 32, 48)).astype(np.uint16)
MAKERS = {name: write for name, write in WRITERS.items() if not name.endswith(".zarr")} | {
    "picture.png": lambda path, array: PIL.Image.fromarray(array[0]).save(path),
    "picture.jpg": lambda path, array: PIL.Image.fromarray(array[0].astype("u1")).save(path),
    "movie.mp4": lambda path, array: write_video(path, array.astype("u1")),
    "movie.avi": write_video,
}


@pytest.mark.parametrize("share", [0, 0.55, 0.9])
@pytest.mark.parametrize("name", MAKERS)
def test_a_truncated_file_is_refused(name, share, tmp_path):
    MAKERS[name](tmp_path / name, MOVIE)
    cut = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    cut.write_bytes(cut.read_bytes()[: int(share * cut.stat().st_size)])
    try:
        values = np.asarray(ta.open(tmp_path / name))
    except ValueError as error:
        assert "cut short or damaged" in str(error) and cut.stem in str(error)
    else:  # Only what follows the values was lost.
        np.testing.assert_array_equal(values, MOVIE)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize(("unlimited", "with_flags"), [(False, True), (True, False), (True, True)])
def test_a_classic_netcdf_file_that_lacks_one_byte_or_more(kind, unlimited, with_flags, tmp_path):
    path, values = tmp_path / "a.nc", np.full((4, 3), 0x7B7B, np.int16)
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.title, file.levels = "odd", np.arange(3, dtype="i2")
        file.createDimension("step", None if unlimited else 4)
        file.createDimension("x", 3)
        file.createVariable("gain", "f8")[...] = 1
        if with_flags:
            file.createVariable("flags", "i1", "step")[:] = np.ones(4)
        file.createVariable("heat", "i2", ("step", "x")).units = "K"
        file["heat"][:] = values
    content = path.read_bytes()
    end = content.rindex(b"\x7b") + 1  # Only padding follows.
    for length in (end - 1, end - 9, 150, 41, 8):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"a\.nc: it is cut short"):
            ta.open(path)
    path.write_bytes(content[:end])
    np.testing.assert_array_equal(ta.open(path), values)


def test_a_damaged_zarr_chunk_is_named(tmp_path):
    WRITERS["array.zarr"](tmp_path / "a.zarr", MOVIE[:4, :3, :5])
    (tmp_path / "a.zarr/c/0/0/0").write_bytes(b"oops")
    with pytest.raises(ValueError, match=r"a\.zarr: it is cut short or damaged"):
        np.asarray(ta.open(tmp_path / "a.zarr"))


def test_absurd_headers_are_refused_at_once(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9,) * 2}
        )
    with h5py.File(tmp_path / "wide.h5", "w") as file:
        file.create_dataset("x", (2, 10**6, 10**6), "f4", chunks=(1, 8, 8))
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("x", (10**15, 2), "f4", chunks=(8, 2))
    PIL.Image.new("L", (1, 1)).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 10**6, 10**6) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for name, message in [
        ("a.npy", "header describes"),
        ("wide.h5", "the limit is 8 GiB"),
        ("long.h5", "the limit is 64 TiB"),
        ("a.png", "the limit for this format"),
    ]:
        with pytest.raises(ValueError, match=message):
            ta.open(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], object), "Python objects"),
        (np.ones((2, 2), complex), "Only real numbers"),
        (np.array([["a"]]), "Only real numbers"),
        (np.ones((0, 3)), "no samples"),
        (np.float64(1), "no samples"),
    ],
)
def test_arrays_that_are_not_samples(array, message, tmp_path):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        ta.open(tmp_path / "a.npy")


def test_frames_of_different_size_in_one_tiff(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for frame in (MOVIE[0], MOVIE[1], MOVIE[2, :10]):
            tiff.write(frame, metadata=None)
    with pytest.raises(ValueError, match=r"\(2, 32, 48\).*\(10, 48\)"):
        ta.open(tmp_path / "a.tif")
    assert ta.open(tmp_path / "a.tif", key="0").shape == (2, 32, 48)


def test_a_missing_reader_is_named_with_its_install_line(tmp_path, monkeypatch):
    WRITERS["contiguous.h5"](tmp_path / "a.h5", MOVIE)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        ta.open(tmp_path / "a.h5")
