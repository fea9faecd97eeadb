"""ENVI cubes, as (line, sample, band) whatever the interleave. Spectral Python parses the header."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.raw import raw_array
from tensoratoms.io.stored import StoredArray, X, Y, require, transposed
from tensoratoms.sources.base import Axis

# The axes in the order in which each interleave stores them.
_STORED_ORDER = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip")


def open_envi(path: Path, key: str | None) -> StoredArray:
    envi = require("spectral.io.envi", "ENVI", "spectral")
    header_path, data_path = _pair(path)
    with warnings.catch_warnings(action="ignore"):  # It warns of field names that are not in lower case.
        header = envi.read_envi_header(str(header_path))
    envi.check_compatibility(header)
    shape = tuple(int(header[name]) for name in ("lines", "samples", "bands"))
    dtype = np.dtype(envi.envi_to_dtype[header["data type"]]).newbyteorder("<>"[int(header["byte order"])])
    order = _STORED_ORDER[header["interleave"].lower()]
    stored = raw_array(data_path, int(header.get("header offset", 0)), tuple(shape[k] for k in order), dtype)
    wavelengths = np.array(header.get("wavelength", []), float)
    bands = (
        Axis("wavelength", "spectrum", wavelengths)
        if wavelengths.size == shape[2]
        else Axis("band", "spectrum")
    )
    cube = transposed(stored, tuple(order.index(axis) for axis in range(3)))
    packing = {
        "_FillValue": float(header.get("data ignore value", "nan")),
        "scale_factor": 1 / float(header.get("reflectance scale factor", 1)),
    }
    return unpacked(replace(cube, axes=(Y, X, bands), files=(header_path, data_path)), packing)


def _pair(path: Path) -> tuple[Path, Path]:
    """The header and the data file, given either."""
    if path.suffix.lower() != ".hdr":
        return Path(f"{path}.hdr") if Path(f"{path}.hdr").exists() else path.with_suffix(".hdr"), path
    for suffix in (*_DATA_SUFFIXES, *map(str.upper, _DATA_SUFFIXES)):
        if (data := Path(f"{path.with_suffix('')}{suffix}")).is_file():
            return path, data
    raise ValueError(f"No data file lies beside the header {path}. Open the data file itself.")
