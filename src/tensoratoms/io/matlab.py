"""MATLAB files, in MATLAB's own axis order: up to v7 through SciPy, and v7.3 through h5py.

A struct's field is named "struct/field". A cell array of equal arrays is their stack.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io import hdf5
from tensoratoms.io.stored import StoredArray, check_size, choose, loaded, transposed

_NUMERIC = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


def open_matlab(path: Path, key: str | None) -> StoredArray:
    from scipy.io.matlab import matfile_version

    with path.open("rb") as file:
        is_hdf5 = matfile_version(file)[0] == 2
    key = key and key.replace(".", "/")
    return _open_v73(path, key) if is_hdf5 else _open_v5(path, key)


def _open_v5(path: Path, key: str | None) -> StoredArray:
    from scipy.io import loadmat, whosmat

    listed = whosmat(str(path))
    variables = {name: shape for name, shape, kind in listed if kind in _NUMERIC and 0 not in shape}
    # What a cell or a struct holds is only known once it is loaded.
    nested = [name for name, _, kind in listed if kind in ("cell", "struct") and key not in variables]
    contents = loadmat(str(path), variable_names=nested) if nested else {}
    found = dict(pair for name in nested for pair in _arrays(name, contents[name]))
    variables |= {name: array.shape for name, array in found.items()}
    key = choose(path, variables, key)
    check_size(path, variables[key], np.uint8)
    values = found[key] if key in found else loadmat(str(path), variable_names=[key])[key]
    return loaded(values.shape, values.dtype, lambda: values, key=key, variables=variables)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray) or not value.size:
        return
    if value.dtype.kind in "biuf":
        yield name, value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays(f"{name}/{field}", value[field].item())
    elif value.dtype == object:
        cells = list(value.ravel("F"))
        numeric = all(isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" for cell in cells)
        if numeric and cells[0].size and len({cell.shape for cell in cells}) == 1:
            yield name, np.stack(cells)


def _open_v73(path: Path, key: str | None) -> StoredArray:
    file = hdf5.open_file(path)
    datasets = {name: each for name, each in hdf5.datasets(file).items() if not name.startswith("#")}
    variables = {name: each.shape[::-1] for name, each in datasets.items() if _is_numeric(each)}
    stacks = {}
    for name, each in datasets.items():
        if _class(each) == "cell" and "MATLAB_empty" not in each.attrs:
            cells = [file[reference] for reference in each[()].ravel()]
            if all(map(_is_numeric, cells)) and len({cell.shape for cell in cells}) == 1:
                stacks[name], variables[name] = cells, (len(cells), *cells[0].shape[::-1])
    key = choose(path, variables, key)
    if key in stacks:
        cells, dtype = stacks[key], np.result_type(*(cell.dtype for cell in stacks[key]))
        check_size(path, variables[key], dtype)
        array = loaded(variables[key], dtype, lambda: np.stack([cell[()].T for cell in cells]))
    else:
        array = transposed(hdf5.dataset_array(path, datasets[key]))
    return replace(array, key=key, variables=variables)


def _class(item: Any) -> str:
    return bytes(item.attrs.get("MATLAB_class", b"")).decode()


def _is_numeric(item: Any) -> bool:
    real = hasattr(item, "dtype") and item.dtype.kind in "biuf"
    return real and _class(item) in _NUMERIC and "MATLAB_empty" not in item.attrs
