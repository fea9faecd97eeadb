"""NetCDF variables, through xarray, which applies fill values, scale factors and calendars."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.stored import StoredArray, choose, damaged, region, require
from tensoratoms.sources.labels import coordinate_axis


def open_netcdf(path: Path, key: str | None) -> StoredArray:
    xarray = require("xarray", "NetCDF", "xarray netCDF4")
    netcdf = require("netCDF4", "NetCDF", "xarray netCDF4")
    groups = xarray.open_groups(
        path, engine="netcdf4", cache=False, decode_coords="all", decode_timedelta=False
    )
    array = labelled_array(path, groups, key)
    _check_length(path, groups["/"])
    # xarray leaves the library's default fill value, which marks what was never written.
    return (
        unpacked(array, {"_FillValue": netcdf.default_fillvals["f4"]}) if array.dtype.kind == "f" else array
    )


def _check_length(path: Path, dataset: Any) -> None:
    """The library reads past the end of a file in the classic format, and returns what it finds in memory."""
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    needed = sum(each.size * np.dtype(each.encoding["dtype"]).itemsize for each in dataset.variables.values())
    if classic and needed > path.stat().st_size:
        raise damaged(path, f"its header describes over {needed:,} bytes, and it has {path.stat().st_size:,}")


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
    times = [index for index, axis in enumerate(axes) if axis.kind == "time"]
    chunks = tuple(variable.encoding.get("preferred_chunks", {}).get(name, 1) for name in variable.dims)
    return StoredArray(
        variable.shape, variable.dtype, read, axes, chunks, None, min(times, default=0), key, variables
    )
