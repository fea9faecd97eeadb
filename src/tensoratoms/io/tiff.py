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
    named_axis,
    region,
    require,
)
from tensoratoms.sources.base import Axis

_NAMES = {"T": "time", "Z": "z", "C": "channel", "E": "wavelength", "S": "band"}
_GDAL_NODATA = 42113


def open_tiff(path: Path, key: str | None) -> StoredArray:
    with _complaints_raised(path):
        pages = _Pages(path)
        every = [each for each in pages.tiff.series if not each.keyframe.is_reduced] or pages.tiff.series
    # Programs that write frame by frame often leave one series per frame.
    frames = key is None and len(every) > 1 and len({(each.shape, each.dtype) for each in every}) == 1
    frames = frames and not pages.tiff.is_ome
    variables = {str(index): each.shape for index, each in enumerate(every)} if len(every) > 1 else {}
    if variables and not frames and key is None:  # Choosing the largest would drop frames unseen.
        raise KeyNeeded(path, variables)
    key = choose(path, variables, key) if variables and not frames else None
    series = every[int(key or 0)]
    shape, letters = series.shape, series.axes
    if frames:
        shape, letters, variables = (len(every), *shape), f"I{letters}", {}
    if series.dataoffset is not None and not frames and not series.is_multifile:
        array = raw_array(path, series.dataoffset, shape, series.dtype.newbyteorder(pages.tiff.byteorder))
    else:
        with _complaints_raised(path):
            array = pages.as_array(every if frames else [series], shape)
    colored = series.keyframe.photometric.name in ("RGB", "YCBCR")
    axes = tuple(_axis(letter, index, colored) for index, letter in enumerate(letters))
    sample_axis = None if set(letters) <= set("YXS") else max(0, letters.find("T"))
    files = {Path(page.parent.filehandle.path) for page in series if page} if series.is_multifile else ()
    array = replace(
        array, axes=axes, sample_axis=sample_axis, key=key, variables=variables, files=tuple(files)
    )
    if (no_data := series.keyframe.tags.valueof(_GDAL_NODATA)) is not None:
        return unpacked(array, {"_FillValue": float(no_data)})
    return array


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
    """A stack whose pages are compressed or scattered, and so are decoded one by one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tiff = require("tifffile", "TIFF", "tifffile imagecodecs").TiffFile(path)
        weakref.finalize(self, self.tiff.close)

    def as_array(self, every: list[Any], shape: tuple[int, ...]) -> StoredArray:
        self.pages, self.shape, self.dtype = (
            [page for series in every for page in series],
            shape,
            every[0].dtype,
        )
        self.page_shape = every[0].keyframe.shape
        check_size(self.path, self.page_shape, self.dtype)
        if None in self.pages or len(self.pages) * prod(self.page_shape) != prod(shape):
            raise damaged(self.path, f"pages of a stack of shape {shape} are missing")
        last = self.pages[-1]
        if max(np.add(last.dataoffsets, last.databytecounts)) > last.parent.filehandle.size:
            raise damaged(self.path, "its last page is incomplete")
        self.leading = next(axis for axis in range(len(shape)) if prod(shape[:axis]) == len(self.pages))
        self.numbers = np.arange(len(self.pages)).reshape(shape[: self.leading])
        return StoredArray(shape, self.dtype, self.read, chunks=(*[1] * self.leading, *shape[self.leading :]))

    def read(self, axis: int, start: int, stop: int) -> np.ndarray:
        across_pages = axis < self.leading
        numbers = self.numbers[region(axis, start, stop)] if across_pages else self.numbers
        within = () if across_pages else region(axis - self.leading, start, stop)
        result = np.empty((*self.shape[:axis], stop - start, *self.shape[axis + 1 :]), self.dtype)
        targets = result.reshape(numbers.size, *result.shape[self.leading :])
        for target, number in zip(targets, numbers.ravel(), strict=True):
            target[...] = self._decode(self.pages[number]).reshape(self.shape[self.leading :])[within]
        return result

    def _decode(self, page: Any) -> np.ndarray:
        handle = page.parent.filehandle
        if not handle.closed:
            return page.asarray(maxworkers=1)
        handle.open()  # The other files of an OME set stay closed between reads.
        try:
            return page.asarray(maxworkers=1)
        finally:
            handle.close()
