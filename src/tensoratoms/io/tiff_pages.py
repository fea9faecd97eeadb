"""TIFF stacks that are decoded page by page, on the pool."""

import weakref
from itertools import groupby
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.stored import StoredArray, check_size, damaged, region
from tensoratoms.kernels.threads import thread_count
from tensoratoms.sources.decoding import decode_each


class Pages:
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

        def fill(place: int) -> None:
            if across_pages:
                self._decode(wanted[place], targets[place, ...])
            else:
                targets[place] = self._decode(wanted[place]).reshape(self.shape[self.leading :])[within]

        wanted = numbers.ravel().tolist()
        for name, places in groupby(range(len(wanted)), lambda place: self.files[wanted[place]]):
            self._open(name)
            decode_each(fill, list(places), self.keyframe.nbytes)
        return result

    def _open(self, name: str) -> None:
        import tifffile

        if self.keyframe is None or self.keyframe.parent.filehandle.path != name:
            self.pause()
            tiff = tifffile.TiffFile(name)
            self._close = weakref.finalize(self, tiff.close)
            tiff.filehandle.set_lock(True)
            tiff.filehandle.seek(self.keyframes[name])
            self.keyframe = tifffile.TiffPage(tiff, 0)

    def _decode(self, number: int, out: np.ndarray | None = None) -> np.ndarray:
        """Threads take turns to read, and decode side by side. A page that is read alone gets them all."""
        import tifffile

        tiff, place = self.keyframe.parent, self.virtual.get(number) or {"offset": self.directories[number]}
        with tiff.filehandle.lock:
            frame = tifffile.TiffFrame(tiff, number, keyframe=self.keyframe, **place)
        return frame.asarray(out=out, maxworkers=min(thread_count(), self.keyframe.maxworkers) or 1)
