"""Which frames a video has, when they are shown, and where decoding can start."""

import warnings
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.stored import damaged, require


def open_container(path: Path) -> Any:
    """Only local files are opened: a playlist that poses as a video could name a network address."""
    return require("av", "Video").open(str(path.absolute()), options={"protocol_whitelist": "file"})


def mean_rate(stream: Any) -> Fraction:
    """Frames per second, or 25 if the file does not say."""
    return Fraction(stream.average_rate or stream.guessed_rate or 25)


def index_frames(path: Path) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Each frame's time stamp if it can be sought, the keyframes, and each frame's time in seconds.

    The header's count of frames is often absent or wrong. Packets are counted where each is known to be
    one frame, and otherwise the whole video is decoded.
    """
    with open_container(path) as container:
        if not container.streams.video:
            raise ValueError(f"{path} holds no video.")
        stream, kind = container.streams.video[0], container.format.name
        rate, unit = float(mean_rate(stream)), float(stream.time_base)
        frames = _packets(path, container)
        one_each = kind.startswith(("mov", "matroska")) or stream.codec_context.codec.intra_only
    stamps = [stamp for stamp, _ in frames]
    if one_each and None not in stamps and len(set(stamps)) == len(stamps) and frames and frames[0][1]:
        frames.sort()
    else:
        with open_container(path) as container:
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
