"""Video and animated GIF, through PyAV."""

import warnings
import weakref
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.stored import COLOR, StoredArray, X, Y, by_scanning, damaged, decoding, require
from tensoratoms.sources.base import Axis

# The encoder for each suffix that can be written. FFV1 is lossless.
_CODECS = {".mkv": "ffv1", ".avi": "ffv1", ".mp4": "libx264", ".mov": "libx264", ".gif": "gif"}
VIDEO_SUFFIXES = tuple(_CODECS)


def open_video(path: Path, key: str | None) -> StoredArray:
    frames = _Frames(path)
    shape, dtype = (len(frames.seconds), *frames.shape), frames.dtype
    axes = (Axis("time", "time", frames.seconds), Y, X, COLOR)[: len(shape)]
    read = by_scanning(shape, dtype, frames.read)
    return StoredArray(shape, dtype, read, axes, (1, *shape[1:]), frames.keyframes)


def frame_rate(path: PathLike) -> Fraction:
    """The mean number of frames per second."""
    with decoding(Path(path)), _container(Path(path)) as container:
        stream = container.streams.video[0]
        return Fraction(stream.average_rate or stream.guessed_rate or 25)


def _container(path: Path) -> Any:
    # A playlist that poses as a video could otherwise name a network address.
    return require("av", "Video").open(str(path.absolute()), options={"protocol_whitelist": "file"})


class _Frames:
    """Frames by number. Reading on is cheap, and a jump decodes from the keyframe before its target."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._index()
        self.container: Any = None
        self.position = 0
        self._rewind()
        first = next(self.decoded)
        self.decoded = chain([first], self.decoded)
        grey, deep = first.format.name.startswith("gray"), first.format.components[0].bits > 8
        self.format = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
        self.turns = round(first.rotation / 90)
        self.converter = require("av.video.reformatter", "Video", "av").VideoReformatter()
        pixels = self._pixels(first)
        self.shape, self.dtype = pixels.shape, pixels.dtype

    def _index(self) -> None:
        """Count the packets, since the header's count is often absent or wrong."""
        with _container(self.path) as container:
            if not container.streams.video:
                raise ValueError(f"{self.path} holds no video.")
            stream = container.streams.video[0]
            packets = [
                (packet.pts, packet.is_keyframe, packet.is_discard, packet.is_corrupt)
                for packet in container.demux(stream)
                if packet.size
            ]
            if any(corrupt for *_, corrupt in packets):
                raise damaged(self.path, "a frame is incomplete")
            shown = [(time, key) for time, key, discard, _ in packets if not discard]
            rate, unit = float(stream.average_rate or stream.guessed_rate or 25), float(stream.time_base)
            # Only MP4 and Matroska state when each frame is shown. Others are safe if no frame is reordered.
            stated = container.format.name.startswith(("mov", "matroska"))
            exact = (stated or not stream.codec_context.has_b_frames) and container.format.name != "gif"
            self.counted_frames = stream.frames
        times = [time for time, _ in shown]
        if exact and packets and packets[0][1] and None not in times and len(set(times)) == len(times):
            self.times: np.ndarray | None = np.sort(times)
            keys = np.searchsorted(self.times, [time for time, key in shown if key])
            self.keyframes = np.union1d([0], keys).astype(np.int64)
            self.seconds = (self.times - self.times[0]) * unit
        else:
            with _container(self.path) as container:
                count = sum(1 for _ in container.decode(video=0))
            self.times, self.keyframes, self.seconds = None, np.zeros(1, np.int64), np.arange(count) / rate
        if not len(self.seconds):
            raise damaged(self.path, "no frame can be decoded")
        if len(packets) < self.counted_frames and stated:
            counts = f"{len(packets)} of the {self.counted_frames} frames in its header"
            warnings.warn(f"{self.path} holds only {counts}. It may be cut short.", stacklevel=2)

    def _rewind(self) -> None:
        if self.container is not None:
            self._close()
        self.container = _container(self.path)
        self._close = weakref.finalize(self, self.container.close)
        self.stream = self.container.streams.video[0]
        self.decoded: Iterator[Any] = self.container.decode(self.stream)
        self.position = 0

    def _seek(self, start: int) -> None:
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
        self._seek(start)
        result = np.empty((stop - start, *self.shape), self.dtype)
        while self.position < stop:
            if (frame := next(self.decoded, None)) is None:
                raise damaged(self.path, f"frame {self.position} of {len(self.seconds)} does not decode")
            self.position += 1
            if self.position > start:
                pixels = self._pixels(frame)
                if pixels.shape != self.shape:
                    raise ValueError(
                        f"Frame {self.position - 1} of {self.path} has shape {pixels.shape}, but the "
                        f"first has {self.shape}. Convert the video to one size."
                    )
                result[self.position - 1 - start] = pixels
        return result

    def _pixels(self, frame: Any) -> np.ndarray:
        return np.rot90(self.converter.reformat(frame, format=self.format).to_ndarray(), self.turns)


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
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], stored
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
    given = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
    if codec == "libx264":  # Players want halved chroma, which needs even sides.
        return given, "yuv444p" if frame.shape[0] % 2 or frame.shape[1] % 2 else "yuv420p"
    if grey:
        return given, given
    return given, "rgb8" if codec == "gif" else "gbrp16le" if deep else "bgr0"
