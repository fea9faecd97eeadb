"""What is decoded on the pool, or reordered by a kernel, equals what the format's own library gives."""

import sys
import zlib

import h5py
import netCDF4
import numpy as np
import PIL.Image
import pytest
import tifffile
import xarray as xr
from array_files import WRITERS
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.io.hdf5_chunks import GzipChunks
from tensoratoms.kernels.threads import using_threads

MOVIE = np.random.default_rng(0).integers(1000, size=(11, 100, 130)).astype(np.uint16)
CHUNKS = (4, 64, 70)


@pytest.fixture(autouse=True)
def threads():
    with using_threads(3):
        yield


@pytest.fixture
def inflated(monkeypatch):
    """For each chunk that is read directly, whether that worked."""
    outcomes, inflate = [], GzipChunks._inflate

    def noting(*arguments):
        outcomes.append(worked := inflate(*arguments))
        return worked

    monkeypatch.setattr(GzipChunks, "_inflate", noting)
    return outcomes


def assert_reads(path, expected):
    for axis in range(expected.ndim):
        opened, moved = ta.open(path, sample_axis=axis), np.moveaxis(expected, axis, 0)
        for start, stop in [(3, 9), (10, 11), (0, 999)]:
            assert_array_equal(opened.read(start, stop), moved[start:stop])


def write_gzip(path, array, chunks=CHUNKS, **options):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=array, chunks=chunks, compression=1, **options)


@pytest.mark.parametrize("chunks", [CHUNKS, (2, 100, 130)])
@pytest.mark.parametrize(("dtype", "shuffle"), [("u2", False), ("u1", True), (">i2", True), ("f8", True)])
def test_gzip_chunks(dtype, shuffle, chunks, tmp_path, inflated):
    write_gzip(tmp_path / "a.h5", MOVIE.astype(dtype), chunks, shuffle=shuffle)
    assert_reads(tmp_path / "a.h5", MOVIE.astype(dtype))
    assert inflated and all(inflated)


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"scaleoffset": 0}])
def test_other_filters_are_left_to_hdf5(options, tmp_path, inflated):
    write_gzip(tmp_path / "a.h5", MOVIE, **options)
    assert_array_equal(ta.open(tmp_path / "a.h5"), MOVIE)
    assert not inflated


def test_chunks_that_were_never_written_or_not_compressed(tmp_path, inflated):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", MOVIE.shape, "u2", chunks=CHUNKS, compression=1, fillvalue=7)
        dataset[:4] = MOVIE[:4]
        dataset.id.write_direct_chunk((4, 0, 0), MOVIE[4:8, :64, :70].tobytes(), filter_mask=1)
    expected = np.full_like(MOVIE, 7)
    expected[:4], expected[4:8, :64, :70] = MOVIE[:4], MOVIE[4:8, :64, :70]
    assert_reads(tmp_path / "a.h5", expected)
    assert set(inflated) == {False, True}


@pytest.mark.parametrize("name", ["a.h5", "a.nc", "a.tif"])
def test_damage_inside_compressed_data(name, tmp_path):
    if name == "a.h5":
        write_gzip(tmp_path / name, MOVIE)
    elif name == "a.nc":
        encoding = {"x": {"zlib": True, "chunksizes": CHUNKS}}
        xr.Dataset({"x": (("a", "b", "c"), MOVIE)}).to_netcdf(tmp_path / name, encoding=encoding)
    else:
        tifffile.imwrite(tmp_path / name, MOVIE, compression="zlib")
    content = bytearray((tmp_path / name).read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: it is cut short or damaged"):
        np.asarray(ta.open(tmp_path / name))


def test_a_chunk_that_inflates_to_too_little(tmp_path):
    write_gzip(tmp_path / "a.h5", MOVIE)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["x"].id.write_direct_chunk((4, 0, 0), zlib.compress(bytes(100)))
    with pytest.raises(ValueError, match=r"cut short or damaged.*\(4, 0, 0\) holds 100 of 35,840 bytes"):
        np.asarray(ta.open(tmp_path / "a.h5"))


def test_gzip_without_imagecodecs(tmp_path, monkeypatch, inflated):
    write_gzip(tmp_path / "a.h5", MOVIE)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert_array_equal(ta.open(tmp_path / "a.h5"), MOVIE)
    assert not inflated


@pytest.mark.parametrize(
    ("dtype", "fill", "attributes"),
    [
        ("i2", None, {}),
        ("f4", 5, {}),
        ("i2", 5, {"scale_factor": 0.01, "add_offset": 273.15}),
        ("i2", None, {"scale_factor": np.float32(0.5), "missing_value": np.int16(9)}),
        ("i1", -3, {"_Unsigned": "true"}),
    ],
)
def test_compressed_netcdf_is_unpacked_as_by_xarray(dtype, fill, attributes, tmp_path, inflated):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        names = [file.createDimension(*each) for each in [("time", None), ("y", 100), ("x", 130)]]
        heat = file.createVariable("run/heat", dtype, names, "zlib", chunksizes=CHUNKS, fill_value=fill)
        heat[:] = MOVIE.astype(dtype)
        heat.setncatts(attributes)
    expected = xr.load_dataset(tmp_path / "a.nc", group="run")["heat"].to_numpy()
    assert_array_equal(ta.open(tmp_path / "a.nc"), expected, strict=True)
    assert inflated and all(inflated)


def test_a_compressed_netcdf_variable_that_stops_before_the_others(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        names = [file.createDimension(*each) for each in [("time", None), ("y", 100), ("x", 130)]]
        file.createVariable("heat", "f4", names, "zlib", chunksizes=CHUNKS)[:5] = MOVIE[:5]
        file.createVariable("flag", "i4", "time")[:] = np.arange(6)
    assert_array_equal(ta.open(tmp_path / "a.nc"), [*MOVIE[:5], np.full((100, 130), np.nan)])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib", "predictor": True, "byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 7, "metadata": None},
        {"compression": "zlib", "tile": (64, 64)},
        {"tile": (64, 64)},
    ],
)
def test_tiff_pages(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", MOVIE, **options)
    assert_reads(tmp_path / "a.tif", MOVIE)


@pytest.mark.parametrize("byteorder", "<>")
def test_uncompressed_tiff_pages_that_lie_apart(byteorder, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", byteorder=byteorder) as tiff:
        for frame in MOVIE:
            tiff.write(frame)
    assert_reads(tmp_path / "a.tif", MOVIE)


def test_a_folder_of_pictures_and_a_damaged_one(tmp_path):
    for index, frame in enumerate(MOVIE):
        PIL.Image.fromarray(frame).save(tmp_path / f"{index}.png")
    assert_array_equal(ta.open(tmp_path), MOVIE, strict=True)
    assert_array_equal(ta.open(tmp_path, sample_axis=0).read(150, 720), MOVIE.reshape(-1, 130)[150:720])
    (tmp_path / "5.png").write_bytes((tmp_path / "5.png").read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"5\.png: it is cut short"):
        np.asarray(ta.open(tmp_path))


@pytest.mark.parametrize("name", ["fortran.npy", "v5.mat", "v73.mat", "bsq.hdr"])
def test_interleaved_samples_come_in_c_order(name, tmp_path):
    cube = np.random.default_rng(0).integers(60000, size=(150, 33, 71)).astype(np.uint16)
    WRITERS[name](tmp_path / name, cube)
    opened = ta.open(tmp_path / name, sample_axis=1 if name == "bsq.hdr" else 0)
    expected = cube.swapaxes(0, 1) if name == "bsq.hdr" else cube
    for start, stop in [(0, 999), (3, 32), (11, 140)]:
        values = opened.read(start, stop)
        assert values.flags.c_contiguous
        assert_array_equal(values, expected[start:stop], strict=True)
