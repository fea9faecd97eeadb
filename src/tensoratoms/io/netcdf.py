"""NetCDF variables, through xarray, which applies fill values, scale factors and calendars."""

import weakref
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io import hdf5
from tensoratoms.io.conventions import unpacked
from tensoratoms.io.hdf5_chunks import can_inflate
from tensoratoms.io.netcdf_classic import check_complete
from tensoratoms.io.stored import StoredArray, check_size, choose, region, require, time_axis
from tensoratoms.sources.labels import coordinate_axis

# How NetCDF and Zarr are opened: lazily, with bounds as coordinates and durations as numbers.
XARRAY_OPTIONS = {"cache": False, "decode_coords": "all", "decode_timedelta": False}
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def open_netcdf(path: Path, key: str | None) -> StoredArray:
    xarray = require("xarray", "NetCDF", "xarray netCDF4")
    netcdf = require("netCDF4", "NetCDF", "xarray netCDF4")
    check_complete(path)
    groups = xarray.open_groups(path, engine="netcdf4", **XARRAY_OPTIONS)
    array = labelled_array(path, groups, key)
    group, _, name = str(array.key).rpartition("/")
    if (encoding := groups[f"/{group}"][name].encoding).get("zlib") and find_spec("h5py"):
        array = _inflated_directly(path, array, encoding)
    # xarray leaves the library's default fill value, which marks what was never written.
    return (
        unpacked(array, {"_FillValue": netcdf.default_fillvals["f4"]}) if array.dtype.kind == "f" else array
    )


def _inflated_directly(path: Path, array: StoredArray, encoding: dict[str, Any]) -> StoredArray:
    """A NetCDF-4 variable is an HDF5 dataset, whose chunks inflate on the pool. xarray then unpacks them."""
    import xarray

    try:
        dataset = hdf5.open_file(path).get(array.key)
    except OSError:  # Where both share one HDF5 library, it may refuse a second opening with other settings.
        return array
    # A variable may be stored under another name, or be shorter than its unlimited dimension.
    if getattr(dataset, "shape", None) != array.shape or not can_inflate(dataset):
        return array
    packed, names = hdf5.dataset_array(path, dataset), [str(axis) for axis in range(dataset.ndim)]
    packing = {name: encoding[name] for name in _PACKING if name in encoding}

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        values = packed.read(axis, start, stop)
        if packing:
            values = xarray.decode_cf(xarray.Dataset({"values": (names, values, packing)}))[
                "values"
            ].to_numpy()
        return values.astype(array.dtype, copy=False)

    return replace(array, read=read)


def labelled_array(path: Path, groups: dict[str, Any], key: str | None) -> StoredArray:
    """One variable out of xarray datasets, which are given by the path of their group."""

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        return variable.variable[region(axis, start, stop)].to_numpy()

    for dataset in groups.values():
        weakref.finalize(read, dataset.close)
    found = {
        f"{group}/{name}".strip("/"): each
        for group, dataset in groups.items()
        for name, each in dataset.data_vars.items()
        if each.ndim and each.dtype.kind in "biuf"
    }
    variables = {name: each.shape for name, each in found.items()}
    key = choose(path, variables, key)
    variable = found[key]
    axes = tuple(coordinate_axis(variable, name) for name in variable.dims)
    chunks = tuple(variable.encoding.get("preferred_chunks", {}).get(name, 1) for name in variable.dims)
    check_size(path, chunks, variable.dtype)
    array = StoredArray(variable.shape, variable.dtype, read, axes, chunks)
    return replace(array, sample_axis=time_axis(axes), key=key, variables=variables)
