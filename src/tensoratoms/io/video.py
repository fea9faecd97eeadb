"""Video and animated GIF, through PyAV."""

import weakref
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.stored import COLOR, StoredArray, X, Y, by_scanning, damaged, decoding, require
from tensoratoms.io.video_index import index_frames, mean_rate, open_container
from tensoratoms.io.video_luma import has_luma, write_luma
from tensoratoms.kernels.threads import thread_count
from tensoratoms.sources.base import Axis
from tensoratoms.sources.steps import LUMA

# The encoder for each suffix that can be written. FFV1 is lossless.
_CODECS = {".mkv": "ffv1", ".avi": "ffv1", ".mp4": "libx264", ".mov": "libx264", ".gif": "gif"}
VIDEO_SUFFIXES = tuple(_CODECS)
_SMALL_FRAME = 1 << 19


def open_video(path: Path, key: str | None) -> StoredArray:
    frames = _Frames(path)
    shape, dtype = (len(frames.seconds), *frames.shape), frames.dtype
    axes = (Axis("time", "time", frames.seconds), Y, X, COLOR)[: len(shape)]
    read = by_scanning(shape, dtype, frames.read)
    array = StoredArray(shape, dtype, read, axes, (1, *shape[1:]), frames.keyframes, pause=frames.pause)
    array.read_luma = frames.read_luma if frames.has_luma else None
    return array


def frame_rate(path: PathLike) -> Fraction:
    """The mean number of frames per second."""
    with decoding(Path(path)), open_container(Path(path)) as container:
        return mean_rate(container.streams.video[0])


class _Frames:
    """Frames by number. Reading on is cheap, and a jump decodes from the keyframe before its target."""

    size: tuple[int, int]  # As stored, before a frame is turned upright.
    shape: tuple[int, ...]
    dtype: np.dtype
    has_luma: bool

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.times, self.keyframes, self.seconds = index_frames(path)
        self.container: Any = None
        self.decoded: Iterator[Any] = iter(())
        self.position = self.threads = 0
        self._rewind()
        first: Any = next(self.decoded)
        self.decoded = chain([first], self.decoded)
        self.format: str = _packed(first.format.name.startswith("gray"), first.format.components[0].bits > 8)
        self.turns: int = round(first.rotation / 90)
        self.converter: Any = require("av.video.reformatter", "Video", "av").VideoReformatter()
        self.size, self.has_luma = (first.height, first.width), has_luma(first)
        pixels = self._pixels(first)
        self.shape, self.dtype = pixels.shape, pixels.dtype

    def pause(self) -> None:
        if self.container is not None:
            self._close()
        self.container, self.decoded = None, iter(())

    def _rewind(self) -> None:
        self.pause()
        self.container = open_container(self.path)
        self._close = weakref.finalize(self, self.container.close)
        self.stream = self.container.streams.video[0]
        codec = self.stream.codec_context
        self.threads = thread_count()
        # Small frames are mostly handovers, which stall while the other threads compute.
        share = self.threads if codec.height * codec.width > _SMALL_FRAME else self.threads // 2
        codec.thread_type, codec.thread_count = "AUTO", min(max(share, 1), 8)
        self.decoded = self.container.decode(self.stream)
        self.position = 0

    def _seek(self, start: int) -> None:
        # The file is usually opened before the call that sets `n_jobs`.
        if self.container is None or (self.position == 0 and self.threads != thread_count()):
            self._rewind()
        keyframe = int(self.keyframes[np.searchsorted(self.keyframes, start, side="right") - 1])
        if keyframe <= self.position <= start:
            return
        if self.times is not None and keyframe > 0:
            self.container.seek(int(self.times[keyframe]), stream=self.stream)
            decoded = self.container.decode(self.stream)
            for frame in decoded:
                if frame.pts == self.times[keyframe]:
                    self.decoded, self.position = chain([frame], decoded), keyframe
                    return
                if frame.pts is None or frame.pts > self.times[keyframe]:
                    break
        self._rewind()

    def read(self, start: int, stop: int) -> np.ndarray:
        result = np.empty((stop - start, *self.shape), self.dtype)
        for target, frame in zip(result, self._between(start, stop), strict=True):
            target[...] = self._pixels(frame)
        return result

    def read_luma(self, start: int, stop: int) -> np.ndarray:
        result = np.empty((stop - start, *self.size), np.uint8)
        for target, frame in zip(result, self._between(start, stop), strict=True):
            if has_luma(frame):
                write_luma(frame, target)
            else:  # A stream may change its layout on the way.
                target[...] = np.rint(frame.to_ndarray(format="rgb24") @ LUMA)
        return np.rot90(result, self.turns, (1, 2))

    def _between(self, start: int, stop: int) -> Iterator[Any]:
        self._seek(start)
        while self.position < stop:
            if (frame := next(self.decoded, None)) is None:
                raise damaged(self.path, f"frame {self.position} of {len(self.seconds)} does not decode")
            self.position += 1
            if self.position > start:
                if (frame.height, frame.width) != self.size:
                    raise ValueError(
                        f"Frame {self.position - 1} of {self.path} has shape {frame.height, frame.width}, "
                        f"but the first has {self.size}. Convert the video to one size."
                    )
                yield frame

    def _pixels(self, frame: Any) -> np.ndarray:
        return np.rot90(self.converter.reformat(frame, format=self.format).to_ndarray(), self.turns)


def _packed(grey: bool, deep: bool) -> str:
    """FFmpeg's name for the layout of a frame as an array."""
    return ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")


def write_video(path: PathLike, frames: Iterable[np.ndarray], rate: float | Fraction = 25) -> None:
    """Write frames of `(height, width)` or `(height, width, 3)`, atomically. .mkv and .avi lose nothing."""
    av, suffix = require("av", "Video"), Path(path).suffix.lower()
    if suffix not in _CODECS:
        raise ValueError(f"Cannot write a video as {path}. Use one of: {' '.join(_CODECS)}.")
    frames = iter(frames)
    first = next(frames)
    given, stored = _pixel_formats(path, _CODECS[suffix], first)
    with replacing(path) as scratch, av.open(str(scratch), "w") as container:
        options = {"crf": "12"} if _CODECS[suffix] == "libx264" else {}
        stream = container.add_stream(_CODECS[suffix], Fraction(rate).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *first.shape[:2], stored
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), given)))
        container.mux(stream.encode())


def _pixel_formats(path: PathLike, codec: str, frame: np.ndarray) -> tuple[str, str]:
    """The layout of the frames as given, and as stored."""
    grey, deep = frame.ndim == 2, frame.dtype == np.uint16
    if frame.shape[2:] not in ((), (3,)) or not (frame.dtype == np.uint8 or (deep and codec == "ffv1")):
        raise ValueError(
            f"{path} cannot hold {frame.dtype} frames of shape {frame.shape}. Write a .tif file."
        )
    given = _packed(grey, deep)
    if codec == "libx264":  # Players want halved chroma, which needs even sides.
        return given, "yuv444p" if frame.shape[0] % 2 or frame.shape[1] % 2 else "yuv420p"
    if grey:
        return given, given
    return given, "rgb8" if codec == "gif" else "gbrp16le" if deep else "bgr0"
