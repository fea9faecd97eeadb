"""NumPy's `.npy` and `.npz` files. Nothing in them is unpickled."""

import struct
import weakref
import zipfile
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from tensoratoms import archive
from tensoratoms.io.raw import raw_array
from tensoratoms.io.stored import StoredArray, by_scanning, choose, damaged, transposed


def open_npy(path: Path, key: str | None) -> StoredArray:
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise ValueError(f"{path} holds Python objects, not numbers. Save one array of numbers.")
    array = raw_array(path, offset, shape[::-1] if fortran else shape, dtype)
    return transposed(array) if fortran else array


def open_npz(path: Path, key: str | None) -> StoredArray:
    if archive.is_archive(path):
        raise ValueError(f"{path} is a model, not data. The model comes first: transform MODEL DATA.")
    with zipfile.ZipFile(path) as members:
        headers = {}
        for name in members.namelist():
            if name.endswith(".npy"):
                with members.open(name) as file:
                    headers[name.removesuffix(".npy")] = *_header(file), file.tell()
        variables = {
            name: shape for name, (shape, _, dtype, _) in headers.items() if shape and dtype.kind in "biuf"
        }
        key = choose(path, variables, key)
        member = members.getinfo(f"{key}.npy")
    shape, fortran, dtype, offset = headers[key]
    shape = shape[::-1] if fortran else shape
    if offset + prod(shape) * dtype.itemsize > member.file_size:
        raise damaged(path, f"the header of {key!r} describes more than it holds")
    if member.compress_type == zipfile.ZIP_STORED:
        array = raw_array(path, _data_offset(path, member) + offset, shape, dtype)
    else:
        read = by_scanning(shape, dtype, _Inflater(path, member, offset, shape, dtype).read)
        array = StoredArray(shape, dtype, read, chunks=(1, *shape[1:]), restarts=np.zeros(1, np.int64))
    return replace(transposed(array) if fortran else array, key=key, variables=variables)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """A member follows its local header: 30 bytes, which end with the lengths of two further fields."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


class _Inflater:
    """A compressed member: cheap to read forwards, while a step back starts again from the top."""

    def __init__(
        self, path: Path, member: zipfile.ZipInfo, offset: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.offset, self.shape, self.dtype = offset, shape, dtype
        with zipfile.ZipFile(path) as members:
            self.file = members.open(member)  # It keeps the archive's file open by itself.
        weakref.finalize(self, self.file.close)

    def read(self, start: int, stop: int) -> np.ndarray:
        step = prod(self.shape[1:]) * self.dtype.itemsize
        self.file.seek(self.offset + start * step)
        values = np.frombuffer(self.file.read((stop - start) * step), self.dtype)
        return values.reshape(stop - start, *self.shape[1:])
