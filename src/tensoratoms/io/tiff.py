"""TIFF stacks (plain, BigTIFF, ImageJ, OME), through tifffile."""

import logging
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.raw import raw_array
from tensoratoms.io.stored import (
    COLOR,
    KeyNeeded,
    StoredArray,
    X,
    Y,
    check_size,
    choose,
    damaged,
    region,
    require,
)
from tensoratoms.sources.base import Axis
from tensoratoms.sources.labels import named_axis

_NAMES = {"T": "time", "Z": "z", "C": "channel", "E": "wavelength", "S": "band"}
_GDAL_NODATA = 42113


def open_tiff(path: Path, key: str | None) -> StoredArray:
    with _complaints_raised(path), tifffile().TiffFile(path) as tiff:
        every = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
        variables = {str(index): each.shape for index, each in enumerate(every)} if len(every) > 1 else {}
        if variables and key is None:
            # Programs that write frame by frame often leave one series per frame.
            if tiff.is_ome or len({(each.shape, each.keyframe.hash) for each in every}) > 1:
                raise KeyNeeded(path, variables)  # Choosing the largest would drop frames unseen.
            array, letters = _Pages(path, every, (len(every), *every[0].shape)).array(), f"I{every[0].axes}"
        else:
            key = choose(path, variables, key) if variables else None
            every = [every[int(key or 0)]]
            array = replace(_series_array(path, every[0]), key=key, variables=variables)
            letters = every[0].axes
        colored = every[0].keyframe.photometric in (2, 6)  # RGB and YCbCr.
        no_data = every[0].keyframe.tags.valueof(_GDAL_NODATA, "nan")
    array.axes = tuple(_axis(letter, index, colored) for index, letter in enumerate(letters))
    array.sample_axis = None if set(letters) <= set("YXS") else max(0, letters.find("T"))
    return unpacked(array, {"_FillValue": float(no_data)})


def tifffile() -> Any:
    """The library, or its install line."""
    return require("tifffile", "TIFF", "tifffile imagecodecs")


def _series_array(path: Path, series: Any) -> StoredArray:
    if series.dataoffset is None or series.is_multifile:
        return _Pages(path, [series], series.shape).array()
    return raw_array(
        path, series.dataoffset, series.shape, series.dtype.newbyteorder(series.parent.byteorder)
    )


def _axis(letter: str, index: int, colored: bool) -> Axis:
    if letter in "YX" or (letter == "S" and colored):
        return {"Y": Y, "X": X, "S": COLOR}[letter]
    return named_axis(_NAMES.get(letter, f"axis {index}" if index else "frame"))


@contextmanager
def _complaints_raised(path: Path) -> Iterator[None]:
    """tifffile only logs that pages are missing, and goes on with those that it has found."""
    complaints: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "missing" in record.getMessage():
            complaints.append(record.getMessage().rpartition("> ")[2])
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if complaints:
        raise damaged(path, complaints[0])


class _Pages:
    """A stack whose pages are compressed or scattered, and so are decoded one by one.

    Only the place of each page's directory is kept: tifffile's own records take kilobytes per page.
    """

    def __init__(self, path: Path, every: list[Any], shape: tuple[int, ...]) -> None:
        pages, first = [page for series in every for page in series], every[0].keyframe
        self.shape, self.dtype = shape, every[0].dtype
        check_size(path, first.shape, self.dtype)
        if None in pages or len(pages) * prod(first.shape) != prod(shape):
            raise damaged(path, f"pages of a stack of shape {shape} are missing")
        if max(np.add(pages[-1].dataoffsets, pages[-1].databytecounts)) > pages[-1].parent.filehandle.size:
            raise damaged(path, "its last page is incomplete")
        self.leading = next(axis for axis in range(len(shape) + 1) if prod(shape[:axis]) == len(pages))
        self.files = [page.parent.filehandle.path for page in pages]
        self.directories = np.array([page.offset for page in pages], np.int64)
        # Past 2 GB, the pages of some microscopes have no directory of their own.
        self.virtual = {
            number: {"dataoffsets": page.dataoffsets, "databytecounts": page.databytecounts}
            for number, page in enumerate(pages)
            if page.is_virtual
        }
        self.keyframes = {name: page.offset for name, page in zip(self.files[::-1], pages[::-1], strict=True)}
        self.keyframe: Any = None

    def array(self) -> StoredArray:
        chunks = (*[1] * self.leading, *self.shape[self.leading :])
        files = tuple(map(Path, self.keyframes)) if len(self.keyframes) > 1 else ()
        return StoredArray(self.shape, self.dtype, self.read, chunks=chunks, files=files, pause=self.pause)

    def pause(self) -> None:
        if self.keyframe is not None:
            self._close()
            self.keyframe = None

    def read(self, axis: int, start: int, stop: int) -> np.ndarray:
        numbers = np.arange(len(self.files)).reshape(self.shape[: self.leading])
        across_pages = axis < self.leading
        numbers = numbers[region(axis, start, stop)] if across_pages else numbers
        within = () if across_pages else region(axis - self.leading, start, stop)
        result = np.empty((*self.shape[:axis], stop - start, *self.shape[axis + 1 :]), self.dtype)
        targets = result.reshape(numbers.size, *result.shape[self.leading :])
        for target, number in zip(targets, numbers.ravel().tolist(), strict=True):
            target[...] = self._decode(number).reshape(self.shape[self.leading :])[within]
        return result

    def _decode(self, number: int) -> np.ndarray:
        name, library = self.files[number], tifffile()
        if self.keyframe is None or self.keyframe.parent.filehandle.path != name:
            self.pause()
            tiff = library.TiffFile(name)
            self._close = weakref.finalize(self, tiff.close)
            tiff.filehandle.seek(self.keyframes[name])
            self.keyframe = library.TiffPage(tiff, 0)
        place = self.virtual.get(number) or {"offset": self.directories[number]}
        frame = library.TiffFrame(self.keyframe.parent, number, keyframe=self.keyframe, **place)
        return frame.asarray(maxworkers=1)
