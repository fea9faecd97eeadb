"""HDF5 datasets, through h5py."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.hdf5_chunks import GzipChunks, can_inflate
from tensoratoms.io.raw import raw_array
from tensoratoms.io.stored import StoredArray, check_size, choose, region, require, time_axis
from tensoratoms.sources.base import Axis
from tensoratoms.sources.labels import named_axis


def open_hdf5(path: Path, key: str | None) -> StoredArray:
    file = open_file(path)
    variables = {
        name: dataset.shape
        for name, dataset in datasets(file).items()
        if dataset.shape and dataset.dtype.kind in "biuf"
    }
    key = choose(path, variables, key)
    dataset = file[key]
    axes = tuple(_axis(dataset, index) for index in range(dataset.ndim))
    array = replace(dataset_array(path, dataset), axes=axes, sample_axis=time_axis(axes))
    return unpacked(replace(array, key=key, variables=variables), dataset.attrs)


def open_file(path: Path) -> Any:
    """The file closes when nothing refers to it.

    HDF5 gets room for one chunk: with none it reads uncompressed chunks row by row, and more is of no use.
    """
    return require("h5py", "HDF5").File(path, "r", rdcc_nbytes=256 << 20, rdcc_nslots=1)


def datasets(file: Any) -> dict[str, Any]:
    """Every dataset, by its path in the file."""
    found: dict[str, Any] = {}
    file.visititems(lambda name, item: found.update({name: item}) if hasattr(item, "dtype") else None)
    return {name: item for name, item in found.items() if hasattr(item, "shape")}


def dataset_array(path: Path, dataset: Any) -> StoredArray:
    """Contiguous and gzip data are read directly, which is faster and lets other threads run."""
    offset = dataset.id.get_offset()
    plain = dataset.id.get_type() == require("h5py", "HDF5").h5t.py_create(dataset.dtype)
    if offset is not None and plain and dataset.id.get_storage_size() == dataset.nbytes:
        return raw_array(path, offset, dataset.shape, dataset.dtype)
    check_size(path, dataset.chunks or (), dataset.dtype)
    if plain and can_inflate(dataset):
        return StoredArray(dataset.shape, dataset.dtype, GzipChunks(dataset).read, chunks=dataset.chunks)
    return StoredArray(
        dataset.shape, dataset.dtype, lambda *where: dataset[region(*where)], chunks=dataset.chunks or ()
    )


def _axis(dataset: Any, index: int) -> Axis:
    """The name and the labels that a dimension scale gives."""
    dimension = dataset.dims[index]
    if not len(dimension):
        return named_axis(dimension.label or f"axis {index}")
    scale = dimension[0]
    name = dimension.label or scale.name.rpartition("/")[2]
    if scale.shape != (dataset.shape[index],) or not scale.id.get_storage_size():
        return named_axis(name)
    return named_axis(name, scale[:] if scale.dtype.kind in "iuf" else scale.asstr()[:].astype(str))
