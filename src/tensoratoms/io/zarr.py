"""Zarr stores: through xarray if their dimensions are named, otherwise through Zarr itself."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.netcdf import XARRAY_OPTIONS, labelled_array
from tensoratoms.io.stored import StoredArray, check_size, choose, region, require, time_axis
from tensoratoms.sources.labels import named_axis


def open_zarr(path: Path, key: str | None) -> StoredArray:
    zarr = require("zarr", "Zarr")
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return _plain(path, root)
    arrays = {name: item for name, item in root.members(max_depth=None) if isinstance(item, zarr.Array)}
    if arrays and all(_dimensions(array) or not array.ndim for array in arrays.values()):
        groups = require("xarray", "Zarr").open_groups(
            path, engine="zarr", consolidated=False, **XARRAY_OPTIONS
        )
        return labelled_array(path, groups, key)
    variables = {name: each.shape for name, each in arrays.items() if each.ndim and each.dtype.kind in "biuf"}
    key = choose(path, variables, key)
    return replace(_plain(path, arrays[key]), key=key, variables=variables)


def _dimensions(array: Any) -> tuple[str, ...]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(names) if all(names) else ()


def _plain(path: Path, array: Any) -> StoredArray:
    check_size(path, array.chunks, array.dtype)
    axes = tuple(named_axis(name) for name in _dimensions(array))
    stored = StoredArray(array.shape, array.dtype, lambda *where: array[region(*where)], axes, array.chunks)
    return unpacked(replace(stored, sample_axis=time_axis(axes)), array.attrs)
