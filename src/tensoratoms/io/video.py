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
from tensoratoms.kernels.threads import thread_count
from tensoratoms.sources.base import Axis

# The encoder for each suffix that can be written. FFV1 is lossless.
_CODECS = {".mkv": "ffv1", ".avi": "ffv1", ".mp4": "libx264", ".mov": "libx264", ".gif": "gif"}
VIDEO_SUFFIXES = tuple(_CODECS)


def open_video(path: Path, key: str | None) -> StoredArray:
    frames = _Frames(path)
    shape, dtype = (len(frames.seconds), *frames.shape), frames.dtype
    axes = (Axis("time", "time", frames.seconds), Y, X, COLOR)[: len(shape)]
    read = by_scanning(shape, dtype, frames.read)
    return StoredArray(shape, dtype, read, axes, (1, *shape[1:]), frames.keyframes, pause=frames.pause)


def frame_rate(path: PathLike) -> Fraction:
    """The mean number of frames per second."""
    with decoding(Path(path)), _container(Path(path)) as container:
        stream = container.streams.video[0]
        return Fraction(stream.average_rate or stream.guessed_rate or 25)


def _container(path: Path) -> Any:
    # A playlist that poses as a video could otherwise name a network address.
    return require("av", "Video").open(str(path.absolute()), options={"protocol_whitelist": "file"})


def _index(path: Path) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Each frame's time stamp if it can be sought, the keyframes, and each frame's time in seconds.

    The header's count of frames is often absent or wrong. Packets are counted where each is known to be
    one frame, and otherwise the whole video is decoded.
    """
    with _container(path) as container:
        if not container.streams.video:
            raise ValueError(f"{path} holds no video.")
        stream, kind = container.streams.video[0], container.format.name
        rate, unit = float(stream.average_rate or stream.guessed_rate or 25), float(stream.time_base)
        frames = _packets(path, container)
        one_each = kind.startswith(("mov", "matroska")) or stream.codec_context.codec.intra_only
    stamps = [stamp for stamp, _ in frames]
    if one_each and None not in stamps and len(set(stamps)) == len(stamps) and frames and frames[0][1]:
        frames.sort()
    else:
        with _container(path) as container:
            frames = [(frame.pts, frame.key_frame) for frame in container.decode(video=0)]
    if not frames:
        raise damaged(path, "no frame can be decoded")
    times = np.array([stamp for stamp, _ in frames])
    if times.dtype == object or (np.diff(times) <= 0).any():
        return None, np.zeros(1, np.int64), np.arange(len(frames)) / rate
    keyframes = [index for index, (_, key) in enumerate(frames) if not index or (key and kind != "gif")]
    return times, np.array(keyframes), (times - times[0]) * unit


def _packets(path: Path, container: Any) -> list[tuple[Any, bool]]:
    """The time stamp of each video packet that is shown, and whether decoding can start there."""
    stream, packets, count, end = container.streams.video[0], [], 0, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream.index == stream.index:
            if packet.is_corrupt:
                raise damaged(path, f"frame {count} is incomplete")
            count += 1
            if not packet.is_discard:
                packets.append((packet.pts, packet.is_keyframe))
    promised = (container.duration or 0) / 1e6 if container.format.name.startswith("matroska") else 0
    if count < stream.frames or end < promised - 0.5:
        expected = f"{stream.frames} frames" if stream.frames else f"{promised:.1f} s"
        warnings.warn(f"{path} has {count} frames, but claims {expected}. It may be cut short.", stacklevel=2)
    return packets


class _Frames:
    """Frames by number. Reading on is cheap, and a jump decodes from the keyframe before its target."""

    shape: tuple[int, ...]
    dtype: np.dtype
    format: str
    turns: int
    converter: Any

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.times, self.keyframes, self.seconds = _index(path)
        self.container: Any = None
        self.decoded: Iterator[Any] = iter(())
        self.threads = thread_count()
        self.position = 0
        self._rewind()
        first: Any = next(self.decoded)
        self.decoded = chain([first], self.decoded)
        grey, deep = first.format.name.startswith("gray"), first.format.components[0].bits > 8
        self.format = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
        self.turns = round(first.rotation / 90)
        self.converter = require("av.video.reformatter", "Video", "av").VideoReformatter()
        pixels = self._pixels(first)
        self.shape, self.dtype = pixels.shape, pixels.dtype

    def pause(self) -> None:
        if self.container is not None:
            self._close()
        self.container, self.decoded = None, iter(())

    def _rewind(self) -> None:
        self.pause()
        self.container = _container(self.path)
        self._close = weakref.finalize(self, self.container.close)
        self.stream = self.container.streams.video[0]
        codec = self.stream.codec_context
        codec.thread_type, codec.thread_count = "AUTO", min(self.threads, 8)
        self.decoded = self.container.decode(self.stream)
        self.position = 0

    def _seek(self, start: int) -> None:
        if self.container is None:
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
    given = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
    if codec == "libx264":  # Players want halved chroma, which needs even sides.
        return given, "yuv444p" if frame.shape[0] % 2 or frame.shape[1] % 2 else "yuv420p"
    if grey:
        return given, given
    return given, "rgb8" if codec == "gif" else "gbrp16le" if deep else "bgr0"
