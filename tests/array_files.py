"""One array saved in every format and layout, each by that format's own library."""

import h5py
import numpy as np
import scipy.io
import tifffile
import xarray as xr
import zarr
from spectral.io import envi


def _hdf5(**options):
    def write(path, array):
        with h5py.File(path, "w") as file:
            file.create_dataset("group/movie", data=array, **options)

    return write


def write_matlab73(path, **arrays):
    """What MATLAB writes: HDF5 behind a 512-byte header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_(
                {"float64": "double"}.get(array.dtype.name, "uint16")
            )
    with path.open("rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def _tiff_by_frame(path, array):
    with tifffile.TiffWriter(path) as tiff:
        for frame in array:
            tiff.write(frame)


def _tiff(**options):
    return lambda path, array: tifffile.imwrite(path, array, photometric="minisblack", **options)


def _labelled(array):
    return xr.Dataset({"movie": (("a", "b", "c"), array)})


def _envi(interleave):
    return lambda path, array: envi.save_image(str(path), array, interleave=interleave, byteorder=1)


WRITERS = {
    "plain.npy": np.save,
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "big-endian.npy": lambda path, array: np.save(path, array.astype(array.dtype.newbyteorder(">"))),
    "stored.npz": lambda path, array: np.savez(path, note=np.arange(3), movie=array),
    "compressed.npz": lambda path, array: np.savez_compressed(path, movie=array),
    "compressed-fortran.npz": lambda path, array: np.savez_compressed(path, movie=np.asfortranarray(array)),
    "plain.tif": _tiff(),
    "big.tif": _tiff(bigtiff=True, byteorder=">"),
    "lzw.tif": _tiff(compression="lzw", metadata=None),
    "tiled.tif": _tiff(compression="zlib", tile=(16, 16)),
    "imagej.tif": _tiff(imagej=True, metadata={"axes": "TYX"}),
    "one-directory.tif": _tiff(imagej=True, truncate=True, metadata={"axes": "TYX"}),
    "stack.ome.tif": _tiff(compression="zlib", metadata={"axes": "TYX"}),
    "by-frame.tif": _tiff_by_frame,
    "contiguous.h5": _hdf5(),
    "chunked.h5": _hdf5(chunks=(4, 3, 5), compression="gzip"),
    "v5.mat": lambda path, array: scipy.io.savemat(path, {"movie": array, "rate": 30.0}),
    "struct.mat": lambda path, array: scipy.io.savemat(path, {"run": {"movie": array}}, do_compression=True),
    "v73.mat": lambda path, array: write_matlab73(path, movie=array),
    "chunked.nc": lambda path, array: _labelled(array).to_netcdf(
        path, encoding={"movie": {"zlib": True, "chunksizes": (4, 3, 5)}}
    ),
    "classic.nc": lambda path, array: _labelled(array.astype("i4")).to_netcdf(path, format="NETCDF3_64BIT"),
    "array.zarr": lambda path, array: zarr.create_array(path, data=array, chunks=(4, 3, 5)),
    "group.zarr": lambda path, array: zarr.open_group(path, zarr_format=2).create_array("movie", data=array),
    "labelled.zarr": lambda path, array: _labelled(array).to_zarr(
        path, consolidated=False, encoding={"movie": {"chunks": (4, 3, 5)}}
    ),
    "bsq.hdr": _envi("bsq"),
    "bil.hdr": _envi("bil"),
    "bip.hdr": _envi("bip"),
}
