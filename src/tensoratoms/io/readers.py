"""Which reader opens which file."""

from importlib import import_module
from math import prod
from pathlib import Path

from tensoratoms.io.stored import MAX_ARRAY_BYTES, StoredArray, damaged, decoding
from tensoratoms.sources.base import Axis

# A module of this package and the function in it, for each suffix.
READERS = {
    suffix: (module, function)
    for module, function, suffixes in [
        ("npy", "open_npy", ".npy"),
        ("npy", "open_npz", ".npz"),
        ("tiff", "open_tiff", ".tif .tiff .btf .tf8"),
        ("image", "open_image", ".png .jpg .jpeg .bmp .webp .pgm .ppm"),
        ("video", "open_video", ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .gif"),
        ("hdf5", "open_hdf5", ".h5 .hdf5 .hdf .he5 .nwb"),
        ("netcdf", "open_netcdf", ".nc .nc4 .cdf"),
        ("zarr", "open_zarr", ".zarr"),
        ("matlab", "open_matlab", ".mat"),
        ("envi", "open_envi", ".hdr"),
    ]
    for suffix in suffixes.split()
}
# The formats whose arrays have names.
_KEYED_READERS = ("open_npz", "open_hdf5", "open_netcdf", "open_zarr", "open_matlab")
KEYED = {suffix for suffix, (_, function) in READERS.items() if function in _KEYED_READERS}


def format_of(path: Path) -> str | None:
    """The entry of `READERS` that reads this file or folder, if any."""
    if path.is_dir():
        return (
            ".zarr" if any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")) else None
        )
    if (suffix := path.suffix.lower()) in READERS:
        return suffix
    return ".hdr" if Path(f"{path}.hdr").exists() or path.with_suffix(".hdr").exists() else None


def open_stored(path: Path, key: str | None = None) -> StoredArray:
    """Open a file with the reader of its format, and check what its header claims."""
    if (suffix := format_of(path)) is None:
        raise ValueError(
            f"Cannot tell the format of {path} from its name. These are read: {' '.join(READERS)}, "
            "sparse tensors as .tns .tns.gz, and tables as .csv .tsv .parquet."
        )
    module, function = READERS[suffix]
    with decoding(path):
        array: StoredArray = getattr(import_module(f"tensoratoms.io.{module}"), function)(path, key)
    if key is not None and not array.variables:
        raise ValueError(f"{path} holds one array, so the key {key!r} has nothing to choose. Leave it out.")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds values of type {array.dtype}. Only real numbers can be used.")
    if not array.shape or 0 in array.shape:
        raise ValueError(f"{path} holds no samples: its array has shape {array.shape}.")
    if min(array.shape) < 0 or prod(map(int, array.shape)) * array.dtype.itemsize > MAX_ARRAY_BYTES:
        raise damaged(path, f"it claims shape {array.shape}, and the limit is {MAX_ARRAY_BYTES >> 40} TiB")
    array.axes = array.axes or tuple(Axis(f"axis {index}") for index in range(len(array.shape)))
    return array
