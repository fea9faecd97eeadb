"""Frames by number equal those of a plain decode from the start."""

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.io.video import frame_rate, write_video

_SCENE = np.random.default_rng(0).integers(255, size=(8, 30, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
FRAMES = np.stack([_SCENE[:, shift : shift + 48] for shift in range(40)])


def encode(path, codec, first_time=0, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "10", **options})
        stream.codec_context.height, stream.codec_context.width = FRAMES.shape[1:3]
        for index, pixels in enumerate(FRAMES):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = first_time + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def decoded(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize(
    ("name", "codec", "options", "seeks"),
    [
        ("reordered.mp4", "libx264", {"bf": "3"}, True),
        ("open-groups.mp4", "libx264", {"bf": "3", "x264-params": "open-gop=1"}, True),
        ("trimmed.mp4", "libx264", {"first_time": -4}, True),
        ("uncounted.mkv", "libx264", {"bf": "3"}, True),
        ("plain.avi", "mpeg4", {}, True),
        ("reordered.avi", "libx264", {"bf": "3"}, False),
        ("stream.mpg", "mpeg2video", {"bf": "2"}, True),
    ],
)
def test_reads_in_any_order(name, codec, options, seeks, tmp_path):
    encode(tmp_path / name, codec, **options)
    expected, video = decoded(tmp_path / name), ta.open(tmp_path / name)
    assert video.shape == expected.shape
    assert (len(video.chunk_starts()) > 2) == seeks
    for start in np.random.default_rng(0).permutation(len(expected)):
        assert_array_equal(video.read(start, start + 3), expected[start : start + 3])
    assert video.axes[0].labels[25] == pytest.approx(1)


def test_a_header_that_counts_too_many_frames(tmp_path):
    encode(tmp_path / "a.avi", "mpeg4")
    content = bytearray((tmp_path / "a.avi").read_bytes())
    content[content.index(b"avih") + 24] = content[content.index(b"strh") + 40] = 99
    (tmp_path / "a.avi").write_bytes(content)
    with pytest.warns(UserWarning, match="40 frames, but claims 99"):
        assert_array_equal(ta.open(tmp_path / "a.avi"), decoded(tmp_path / "a.avi"))


def test_a_recording_that_stops_early_gives_the_frames_that_it_has(tmp_path):
    write_video(tmp_path / "a.mkv", FRAMES)
    content = (tmp_path / "a.mkv").read_bytes()
    (tmp_path / "b.mkv").write_bytes(content[: len(content) // 2])
    with pytest.warns(UserWarning, match="may be cut short"):
        video = ta.open(tmp_path / "b.mkv")
    assert_array_equal(video, FRAMES[: len(video)])


def test_a_phone_video_is_turned_upright(tmp_path):
    encode(tmp_path / "a.mp4", "libx264")
    content = bytearray((tmp_path / "a.mp4").read_bytes())
    matrix = content.index(b"tkhd") + 44
    # The track's matrix maps (x, y) to (-y, x): a quarter turn clockwise on the screen.
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "b.mp4").write_bytes(content)
    assert_array_equal(ta.open(tmp_path / "b.mp4"), np.rot90(decoded(tmp_path / "a.mp4"), -1, (1, 2)))


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
@pytest.mark.parametrize("frames", [FRAMES[:5], FRAMES[:5, :31, :, 0], FRAMES[:5] * np.uint16(251)])
def test_lossless_round_trip(suffix, frames, tmp_path):
    write_video(tmp_path / f"a{suffix}", frames, 30)
    assert_array_equal(ta.open(tmp_path / f"a{suffix}"), frames, strict=True)
    assert frame_rate(tmp_path / f"a{suffix}") == 30


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_lossy_formats_take_odd_sizes(suffix, tmp_path):
    write_video(tmp_path / f"a{suffix}", FRAMES[:5, :31])
    assert np.abs(np.asarray(ta.open(tmp_path / f"a{suffix}"), float) - FRAMES[:5, :31]).mean() < 20
