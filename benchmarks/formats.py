"""One pass over a file of each format, opening included, beside the format's own library reading it whole."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tensoratoms as ta
from benchmarks.files import movie
from benchmarks.race import Result, race, timed
from tensoratoms.io.video import write_video
from tensoratoms.kernels.threads import thread_count

# Frames of 256 x 256 in 16 bits: 1 MB, 13 MB and 131 MB.
LENGTHS = (8, 100, 1000)
_CHUNKS = (8, 64, 64)


class Format(NamedTuple):
    """How a file is written, and how `library` reads all of it. `reordered` marks Fortran order."""

    case: str
    name: str
    write: Callable[[Path, np.ndarray], object]
    library: str
    read: Callable[[Path], Any]
    reordered: bool = False


def _formats() -> list[Format]:
    import av
    import h5py
    import netCDF4
    import PIL.Image
    import scipy.io
    import tifffile
    import zarr
    from spectral.io import envi

    def read_npz(path: Path) -> np.ndarray:
        with np.load(path) as file:
            return file["arr_0"]

    def write_pictures(folder: Path, frames: np.ndarray) -> None:
        folder.mkdir()
        for index, frame in enumerate(_bytes(frames)):
            PIL.Image.fromarray(frame).save(folder / f"{index:04}.png", compress_level=1)

    def read_pictures(folder: Path) -> list[np.ndarray]:
        return [np.asarray(PIL.Image.open(path)) for path in sorted(folder.iterdir())]

    def read_video(path: Path) -> list[np.ndarray]:
        with av.open(str(path)) as container:
            container.streams.video[0].thread_type = "AUTO"
            convert = av.video.reformatter.VideoReformatter().reformat
            return [convert(frame, format="rgb24").to_ndarray() for frame in container.decode(video=0)]

    def write_hdf5(path: Path, frames: np.ndarray, **options: Any) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("movie", data=frames, **options)

    def read_hdf5(path: Path) -> np.ndarray:
        with h5py.File(path) as file:
            return file["movie"][()]

    def write_matlab73(path: Path, frames: np.ndarray) -> None:
        """As MATLAB does: compressed HDF5 behind a header, with the axes reversed."""
        with h5py.File(path, "w", userblock_size=512) as file:
            dataset = file.create_dataset("movie", data=frames.T, chunks=_CHUNKS[::-1], compression=3)
            dataset.attrs["MATLAB_class"] = np.bytes_("uint16")
        with path.open("rb+") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    def write_netcdf(path: Path, frames: np.ndarray, kind: str = "NETCDF4", **options: Any) -> None:
        with netCDF4.Dataset(path, "w", format=kind) as file:
            axes = [
                file.createDimension(*each) for each in zip(("time", "y", "x"), frames.shape, strict=True)
            ]
            file.createVariable("movie", "i2", axes, **options)[:] = frames

    def read_netcdf(path: Path) -> np.ndarray:
        with netCDF4.Dataset(path) as file:
            return file["movie"][:]

    def write_zarr(path: Path, frames: np.ndarray) -> None:
        zarr.create_array(path, data=frames, chunks=(8, 256, 256))

    def write_matlab(path: Path, frames: np.ndarray) -> None:
        scipy.io.savemat(path, {"movie": frames})

    def write_envi(path: Path, frames: np.ndarray) -> None:
        envi.save_image(str(path), frames, interleave="bil")

    def read_envi(path: Path) -> np.ndarray:
        return np.array(envi.open(str(path)).open_memmap())

    def read_tiff(path: Path) -> np.ndarray:
        return tifffile.imread(path, maxworkers=thread_count())

    chunked = partial(write_hdf5, chunks=_CHUNKS)
    classic = partial(write_netcdf, kind="NETCDF3_64BIT_OFFSET")
    deflated = partial(write_netcdf, compression="zlib", complevel=1, chunksizes=_CHUNKS)
    zlib_tiff = partial(tifffile.imwrite, compression="zlib")
    return [
        Format(".npy", "a.npy", np.save, "NumPy", np.load),
        Format(
            ".npy, Fortran order",
            "a.npy",
            lambda p, x: np.save(p, np.asfortranarray(x)),
            "NumPy",
            np.load,
            reordered=True,
        ),
        Format(".npz", "a.npz", np.savez, "NumPy", read_npz),
        Format(".npz, compressed", "a.npz", np.savez_compressed, "NumPy", read_npz),
        Format("TIFF", "a.tif", tifffile.imwrite, "tifffile", read_tiff),
        Format("TIFF, zlib", "a.tif", zlib_tiff, "tifffile", read_tiff),
        Format("a folder of PNGs", "frames", write_pictures, "Pillow", read_pictures),
        Format("MP4", "a.mp4", lambda path, frames: write_video(path, _bytes(frames)), "PyAV", read_video),
        Format("HDF5", "a.h5", write_hdf5, "h5py", read_hdf5),
        Format("HDF5, chunked", "a.h5", chunked, "h5py", read_hdf5),
        Format("HDF5, gzip", "a.h5", partial(chunked, compression=1), "h5py", read_hdf5),
        Format("NetCDF, classic", "a.nc", classic, "netCDF4", read_netcdf),
        Format("NetCDF-4, zlib", "a.nc", deflated, "netCDF4", read_netcdf),
        Format("Zarr", "a.zarr", write_zarr, "Zarr", lambda path: zarr.open_array(path, mode="r")[:]),
        Format(
            "MATLAB v5",
            "a.mat",
            write_matlab,
            "SciPy",
            lambda path: scipy.io.loadmat(path)["movie"],
            reordered=True,
        ),
        Format(
            "MATLAB v7.3", "a.mat", write_matlab73, "h5py", lambda path: read_hdf5(path).T, reordered=True
        ),
        Format("ENVI", "a.hdr", write_envi, "Spectral Python", read_envi),
    ]


def _bytes(frames: np.ndarray) -> np.ndarray:
    return (frames >> 4).clip(max=255).astype(np.uint8)


def _one_pass(path: Path) -> int:
    return sum(map(len, ta.open(path).batches()))


@race("survey-formats")
def formats(data: Path) -> Iterator[Result]:
    frames = np.concatenate(list(movie(max(LENGTHS))))
    for each in _formats():
        for length in LENGTHS:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, each.name)
                each.write(path, frames[:length])
                ours, count = timed(partial(_one_pass, path))
                assert count == length
                theirs, whole = timed(partial(each.read, path))
                note = ""
                if each.reordered:
                    reordering, _ = timed(partial(np.ascontiguousarray, whole), warm=False)
                    note = f"ours are in C order, which takes NumPy {reordering * 1e3:.3g} ms more"
            yield Result(f"{each.case}, {length:,} frames", each.library, ours, theirs, note=note)
