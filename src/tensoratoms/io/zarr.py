"""Zarr stores: through xarray if their dimensions are named, otherwise through Zarr itself."""

from pathlib import Path
from typing import Any

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.netcdf import labelled_array
from tensoratoms.io.stored import StoredArray, check_size, choose, region, require
from tensoratoms.sources.labels import named_axis


def open_zarr(path: Path, key: str | None) -> StoredArray:
    zarr = require("zarr", "Zarr")
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return _plain(path, root)
    arrays = {name: item for name, item in root.members(max_depth=None) if isinstance(item, zarr.Array)}
    if arrays and all(_dimensions(array) or not array.ndim for array in arrays.values()):
        options = {"consolidated": False, "cache": False, "decode_coords": "all", "decode_timedelta": False}
        return labelled_array(
            path, require("xarray", "Zarr").open_groups(path, engine="zarr", **options), key
        )
    variables = {name: each.shape for name, each in arrays.items() if each.ndim and each.dtype.kind in "biuf"}
    key = choose(path, variables, key)
    stored = _plain(path, arrays[key])
    stored.key, stored.variables = key, variables
    return stored


def _dimensions(array: Any) -> tuple[str, ...]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(names) if all(names) else ()


def _plain(path: Path, array: Any) -> StoredArray:
    check_size(path, array.chunks, array.dtype)
    axes = tuple(named_axis(name) for name in _dimensions(array))
    stored = StoredArray(array.shape, array.dtype, lambda *where: array[region(*where)], axes, array.chunks)
    return unpacked(stored, array.attrs)
