"""Writing an array piece by piece, atomically, in the format that the file's suffix names."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.stored import require
from tensoratoms.io.tiff import tifffile
from tensoratoms.sources.base import Axis, default_axes

Pieces = Iterator[np.ndarray]


def write_array(
    path: PathLike, array: np.ndarray, axes: Sequence[Axis] | None = None, name: str = "values"
) -> None:
    """Write a whole array. See `write_pieces`."""
    write_pieces(path, [array], array.shape, axes, name)


def write_pieces(
    path: PathLike,
    pieces: Iterable[np.ndarray],
    shape: tuple[int, ...],
    axes: Sequence[Axis] | None = None,
    name: str = "values",
) -> None:
    """Write an array of `shape` that arrives as consecutive pieces of its first axis.

    NetCDF keeps the names and labels of `axes`, and calls its variable `name`. So does a table, which has
    one column for each position of the last axis, and one row for each combination of the others.
    """
    writer = _WRITERS[check_array_suffix(path)]
    checked = _checked(pieces, tuple(shape))
    first = next(checked)
    with replacing(path) as scratch:
        axes = _distinct(axes or default_axes(len(shape) - 1), name)
        writer(scratch, chain([first], checked), tuple(map(int, shape)), first.dtype, axes, name)


def check_array_suffix(path: PathLike) -> str:
    """The suffix of an array that can be written, so that a command can refuse others before it works."""
    if (suffix := Path(path).suffix.lower()) not in _WRITERS:
        raise ValueError(f"Cannot write an array as {path}. End its name in one of: {' '.join(_WRITERS)}.")
    return suffix


def _checked(pieces: Iterable[np.ndarray], shape: tuple[int, ...]) -> Pieces:
    """The pieces, contiguous and of one type. A wrong count must not leave a file that looks complete."""
    count, dtype = 0, None
    for piece in pieces:
        count, dtype = count + len(piece), dtype or piece.dtype.newbyteorder("=")
        if piece.shape[1:] != shape[1:] or count > shape[0]:
            raise ValueError(f"A piece of shape {piece.shape} does not fit an array of shape {shape}.")
        yield np.ascontiguousarray(piece, dtype)
    if count != shape[0] or dtype is None:
        raise ValueError(f"Only {count} of {shape[0]} samples arrived, so nothing was written.")


def _distinct(axes: Sequence[Axis], name: str) -> list[Axis]:
    taken, result = {name}, []
    for axis in axes:
        own = axis.name
        while own in taken:
            own += "_"
        taken.add(own)
        result.append(Axis(own, axis.kind, axis.labels))
    return result


def _write_npy(
    path: Path, pieces: Pieces, shape: tuple, dtype: np.dtype, axes: list[Axis], name: str
) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        file.writelines(piece.data for piece in pieces)


def _write_tiff(
    path: Path, pieces: Pieces, shape: tuple, dtype: np.dtype, axes: list[Axis], name: str
) -> None:
    colored = axes[-1].kind == "color" and len(shape) > 2 and shape[-1] in (3, 4)
    # tifffile lays out an empty, contiguous stack, as BigTIFF if need be, and the values go into it.
    offset, _ = tifffile().imwrite(
        path,
        shape=shape if len(shape) > 1 else (1, *shape),
        dtype=np.uint8 if dtype == np.bool_ else dtype,
        photometric="rgb" if colored else "minisblack",
        bigtiff=prod(shape) * dtype.itemsize + 256 * prod(shape[:-2]) > 2**31,
        returnoffset=True,
    )
    with path.open("rb+") as file:
        file.seek(offset)
        file.writelines(piece.data for piece in pieces)


def _write_netcdf(
    path: Path, pieces: Pieces, shape: tuple, dtype: np.dtype, axes: list[Axis], name: str
) -> None:
    xarray, netcdf = (require(module, "NetCDF", "xarray netCDF4") for module in ("xarray", "netCDF4"))
    names = [axis.name.replace("/", "_").strip() for axis in axes]
    labels = {own: axis.labels for own, axis in zip(names, axes, strict=True) if axis.labels is not None}
    try:
        xarray.Dataset(coords=labels).to_netcdf(path, engine="netcdf4")
        with netcdf.Dataset(path, "a") as file:
            for own, size in zip(names, shape, strict=True):
                if own not in file.dimensions:
                    file.createDimension(own, size)
            stored = np.uint8 if dtype == np.bool_ else np.float32 if dtype == np.float16 else dtype
            variable, start = file.createVariable(name, stored, names, fill_value=False), 0
            for piece in pieces:
                variable[start : start + len(piece)] = piece
                start += len(piece)
    except RuntimeError as error:
        raise OSError(errno.EIO, f"{error}; the disk may be full") from error


def _write_table(
    path: Path, pieces: Pieces, shape: tuple, dtype: np.dtype, axes: list[Axis], name: str
) -> None:
    import pandas as pd

    from tensoratoms.io.table_writing import spreadsheet_safe

    columns: Any = [name]
    if len(shape) > 1:
        *axes, last = axes
        columns = [f"{last.name} {k}" for k in range(shape[-1])] if last.labels is None else last.labels
    grid, start = shape[: len(axes)], 0
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with path.open("w", encoding="utf-8", newline="") as file:
        for piece in pieces:
            values = pd.DataFrame(piece.reshape(-1, len(columns)), columns=list(map(str, columns)))
            positions = np.unravel_index(np.arange(start, start + len(values)), grid)
            for place, (axis, position) in enumerate(zip(axes, positions, strict=True)):
                labels = position if axis.labels is None else _as_cells(axis.labels, position)
                values.insert(place, axis.name, labels, allow_duplicates=True)
            spreadsheet_safe(values).to_csv(file, sep=separator, header=not file.tell(), index=False)
            start += len(values)


def _as_cells(labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Dates get one format for the whole column, where pandas would choose one for each piece."""
    if labels.dtype.kind != "M":
        return labels[positions]
    unit: Any = next((unit for unit in ("D", "s") if (labels == labels.astype(f"M8[{unit}]")).all()), "us")
    return np.strings.replace(np.datetime_as_string(labels[positions], unit), "T", " ")


_WRITERS = {
    ".npy": _write_npy,
    ".csv": _write_table,
    ".tsv": _write_table,
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".nc": _write_netcdf,
}
ARRAY_SUFFIXES = tuple(_WRITERS)
