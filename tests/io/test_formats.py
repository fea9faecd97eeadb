"""Every format gives back the array that its own library wrote, however it is read."""

import pickle

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray as xr
from array_files import WRITERS
from memory import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from spectral.io import envi

import tensoratoms as ta
from tensoratoms.io import raw, source
from tensoratoms.io.opening import read_array

MOVIE = np.random.default_rng(0).integers(0, 60000, (13, 6, 7)).astype(np.uint16)


@pytest.fixture(scope="module", params=WRITERS)
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / request.param
    WRITERS[request.param](path, MOVIE)
    return path


@pytest.mark.parametrize("small_buffers", [False, True])
def test_any_range_along_any_axis(saved, small_buffers, monkeypatch):
    if small_buffers:
        monkeypatch.setattr(source, "SLAB_BYTES", 550)
        monkeypatch.setattr(raw, "_RUN_BYTES", 8)
    for axis in range(3):
        opened, expected = ta.open(saved, sample_axis=axis), np.moveaxis(MOVIE, axis, 0)
        assert opened.shape == expected.shape
        for start, stop in [(2, 5), (0, 1), (3, 3), (4, 99), (1, 6), (0, 99)]:
            values = opened.read(start, stop)
            assert values.dtype == opened.dtype and values.dtype.isnative
            assert_array_equal(values, expected[start:stop])
        assert_array_equal(opened.take(np.array([5, 0, 3, 5])), expected[[5, 0, 3, 5]])


def test_whole_array_and_pickled_source(saved):
    array, axes = read_array(saved)
    assert_array_equal(array, MOVIE)
    assert len(axes) == 3 and array.flags.writeable
    assert_array_equal(pickle.loads(pickle.dumps(ta.open(saved, crop=[(1, 4)]))), MOVIE[:, 1:4])


@pytest.mark.parametrize("name", ["chunked.h5", "chunked.nc", "array.zarr", "labelled.zarr"])
def test_a_pass_decodes_each_chunk_once(name, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "RUN_BYTES", 1)
    WRITERS[name](tmp_path / name, MOVIE)
    opened, ranges = ta.open(tmp_path / name), []
    read = opened.stored.read
    opened.stored.read = lambda *where: ranges.append(where[1:]) or read(*where)
    assert opened.chunk_starts().tolist() == [0, 4, 8, 12]
    assert_array_equal(np.concatenate(list(opened.batches(3))), MOVIE)
    assert ranges == [(0, 4), (4, 8), (8, 12), (12, 13)]


@pytest.mark.parametrize("name", ["plain.npy", "compressed.npz", "plain.tif", "chunked.h5", "bil.hdr"])
def test_a_pass_holds_only_a_small_part_of_the_file(name, tmp_path):
    movie = np.ones((200, 60, 100), np.uint16)
    WRITERS[name](tmp_path / name, movie[:, :15] if name == "chunked.h5" else movie)
    opened = ta.open(tmp_path / name)

    def total():
        return sum(int(batch.sum()) for batch in opened.batches(2))

    assert total() == np.prod(opened.shape)
    assert peak_bytes(total) < total() / 2


def test_netcdf_fill_values_scale_factors_and_labels(tmp_path):
    with netCDF4.Dataset(tmp_path / "ocean.nc", "w") as file:
        for name, size in [("lat", 3), ("when", 4), ("ends", 2)]:
            file.createDimension(name, size)
        file.createVariable("lat", "f4", "lat")[:] = [-5, 0, 5]
        when = file.createVariable("when", "i4", "when")
        when[:], when.units, when.bounds = np.arange(4), "days since 2020-02-27", "when_bounds"
        file.createVariable("when_bounds", "i4", ("when", "ends"))[:] = 0
        heat = file.createVariable("heat", "i2", ("lat", "when"), fill_value=-999)
        heat.scale_factor, heat.add_offset = 0.01, 273.15
        heat[:] = expected = np.ma.masked_equal(270.0 + np.arange(12).reshape(3, 4), 275)
    opened = ta.open(tmp_path / "ocean.nc")
    assert_allclose(opened, expected.filled(np.nan).T)
    assert [(axis.name, axis.kind) for axis in opened.axes] == [("when", "time"), ("lat", "space")]
    assert opened.axes[0].labels[3] == np.datetime64("2020-03-01")
    assert opened.axes[1].labels.tolist() == [-5, 0, 5]


def test_netcdf_steps_that_were_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "run.nc", "w") as file:
        file.createDimension("time", 3)
        file.createDimension("x", 2)
        file.createVariable("model/heat", "f4", ("time", "x"))[:2] = 1
    assert_array_equal(ta.open(tmp_path / "run.nc", key="/model/heat"), [[1, 1], [1, 1], [np.nan, np.nan]])


def test_netcdf_files_on_different_grids_do_not_join(tmp_path):
    for year, latitudes in [(1, [0, 5]), (2, [5, 0])]:
        xr.Dataset({"t2m": (("time", "lat"), np.eye(2))}, {"lat": latitudes}).to_netcdf(
            tmp_path / f"{year}.nc"
        )
    with pytest.raises(ValueError, match="label the axis 'lat' differently"):
        ta.open(tmp_path)


def test_hdf5_attributes_and_dimension_scales(tmp_path):
    with h5py.File(tmp_path / "cube.h5", "w") as file:
        file["cube"] = np.array([[1, -1, 3], [4, 5, 6]], np.int16)
        file["cube"].attrs.update({"_FillValue": -1, "scale_factor": 0.5, "add_offset": 10})
        file["wavelength"] = [400.0, 500.0]
        file["wavelength"].make_scale()
        file["cube"].dims[0].attach_scale(file["wavelength"])
        file["cube"].dims[1].label = "time"
    opened = ta.open(tmp_path / "cube.h5")
    assert_array_equal(opened, [[10.5, 12], [np.nan, 12.5], [11.5, 13]])
    assert opened.axes[1].kind == "spectrum" and opened.axes[1].labels.tolist() == [400, 500]


def test_envi_header_fields_and_either_file(tmp_path):
    fields = {"wavelength": [400, 500], "data ignore value": -9999, "reflectance scale factor": 100}
    envi.save_image(str(tmp_path / "cube.hdr"), np.array([[[50, -9999]]], np.int16), metadata=fields)
    envi.save_image(str(tmp_path / "next.hdr"), np.array([[[1, 2]]], np.int16))
    assert len(ta.open(tmp_path / "*")) == 2
    for name in ("cube.hdr", "cube.img", "cube.*"):
        opened = ta.open(tmp_path / name)
        assert_array_equal(opened, [[[0.5, np.nan]]])
        assert opened.axes[2].labels.tolist() == [400, 500]


def test_matlab_cells_of_equal_arrays_are_stacked(tmp_path):
    cells = np.empty((13, 1), object)
    cells[:, 0] = list(MOVIE)
    scipy.io.savemat(tmp_path / "cells.mat", {"series": cells, "setup": {"gain": np.eye(2), "name": "a"}})
    assert_array_equal(ta.open(tmp_path / "cells.mat"), MOVIE)
    assert_array_equal(ta.open(tmp_path / "cells.mat", key="setup.gain"), np.eye(2))


def test_tiff_hyperstack_has_time_first_and_named_axes(tmp_path):
    stack = MOVIE[:12].reshape(2, 6, 6, 7)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata={"axes": "CTYX"}, compression="zlib")
    opened = ta.open(tmp_path / "a.ome.tif")
    assert [axis.name for axis in opened.axes] == ["time", "channel", "y", "x"]
    assert_array_equal(opened, stack.swapaxes(0, 1))
    assert_array_equal(ta.open(tmp_path / "a.ome.tif", sample_axis="channel"), stack)


def test_jpeg_pages_and_a_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write((MOVIE >> 8).astype("u1"), compression="jpeg", photometric="minisblack")
        tiff.write(np.zeros((2, 2), "u1"), subfiletype=1)
    assert_array_equal(ta.open(tmp_path / "a.tif"), tifffile.imread(tmp_path / "a.tif"))


def test_joined_stacks_are_scanned_once(tmp_path, monkeypatch):
    for index in range(3):
        WRITERS["lzw.tif"](tmp_path / f"{index}.tif", MOVIE + index)
    joined = ta.open(tmp_path)
    monkeypatch.setattr(source, "open_stored", None)
    assert_array_equal(joined.take(np.array([30, 1, 14])), [MOVIE[4] + 2, MOVIE[1], MOVIE[1] + 1])


def test_tiff_no_data_value(tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", np.array([[1, -99]], np.int16), extratags=[(42113, "s", 0, "-99")])
    assert_array_equal(ta.open(tmp_path / "map.tif"), [[[1, np.nan]]])


def test_an_ome_set_of_several_files_counts_once(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    for t in range(3):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
            f'SizeX="7" SizeY="6" SizeC="1" SizeZ="1" SizeT="3">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"t{t}.ome.tif", MOVIE[t], description=description, metadata=None)
    assert_array_equal(ta.open(tmp_path), MOVIE[:3])
