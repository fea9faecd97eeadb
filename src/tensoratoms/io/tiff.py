"""TIFF stacks (plain, BigTIFF, ImageJ, OME), through tifffile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensoratoms.io.conventions import unpacked
from tensoratoms.io.raw import raw_array
from tensoratoms.io.stored import COLOR, KeyNeeded, StoredArray, X, Y, choose, damaged, require
from tensoratoms.io.tiff_pages import Pages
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
            array, letters = Pages(path, every, (len(every), *every[0].shape)).array(), f"I{every[0].axes}"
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
        return Pages(path, [series], series.shape).array()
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
