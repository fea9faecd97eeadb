"""Frames by number equal those of a plain decode from the start."""

import pickle

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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


def encode_planes(path, pixels, layout, matrix, full):
    """Lossless YUV by the formulas of ITU-T H.273. Colours must be constant in blocks of 2 x 2."""
    of_red, of_blue = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}.get(
        matrix, (0.299, 0.114)
    )
    luma = pixels @ [of_red, 1 - of_red - of_blue, of_blue]
    chroma = [(pixels[..., k] - luma) / (2 - 2 * share) for k, share in ((2, of_blue), (0, of_red))]
    planes = [
        luma if full else 16 + luma * 219 / 255,
        *(128 + each * (1 if full else 224 / 255) for each in chroma),
    ]
    frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], layout)
    for plane, values in zip(frame.planes, planes, strict=True):
        values = values[:: 1 + (plane.height < frame.height), :: 1 + (plane.width < frame.width)]
        plane.update(np.pad(values.round().astype(np.uint8), [(0, 0), (0, plane.line_size - plane.width)]))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = frame.height, frame.width, layout
        for each in (frame, codec):
            each.colorspace, each.color_range = matrix, 2 if full else 1
        container.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("matrix", [1, 2, 5, 6, 9])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv444p"])
def test_grey_has_the_same_weights_whatever_the_matrix_and_range(layout, matrix, full, tmp_path):
    pixels = _SCENE[:31, :45].copy()
    pixels[:4, :4], pixels[:4, 4:8] = 0, 255
    encode_planes(tmp_path / "a.mkv", pixels, layout, matrix, full)
    grey = np.asarray(ta.open(tmp_path / "a.mkv", grey=True))[0]
    assert grey.dtype == np.uint8 and grey[0, [0, 4]].tolist() == [0, 255]
    errors = grey - pixels @ [0.299, 0.587, 0.114]
    assert (
        np.abs(errors).max() < 1.3 and abs(errors.mean()) < 0.15
    )  # Rounding, in the file and of the result.


def test_grey_of_an_untagged_video_is_ffmpegs(tmp_path):
    encode(tmp_path / "a.mp4", "libx264")
    with av.open(str(tmp_path / "a.mp4")) as container:
        expected = np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
    assert_array_equal(ta.open(tmp_path / "a.mp4", grey=True), expected, strict=True)
    cropped = ta.open([tmp_path / "a.mp4"] * 2, crop=[(3, 20), (None, -5)], grey=True)
    expected = np.concatenate([expected] * 2)[:, 3:20, :-5]
    assert cropped.chunk_starts()[0] == 0 and [axis.name for axis in cropped.axes] == ["time", "y", "x"]
    for source in (cropped, pickle.loads(pickle.dumps(cropped))):
        for start in (55, 38, 3, 79, 80):
            assert_array_equal(source.read(start, start + 4), expected[start : start + 4], strict=True)


def test_grey_of_other_videos_comes_from_their_colours(tmp_path):
    write_video(tmp_path / "rgb.mkv", FRAMES[:2])
    encode_planes(tmp_path / "rare-matrix.mkv", FRAMES[0], "yuv444p", 7, False)
    encode_planes(tmp_path / "usual.mkv", FRAMES[0], "yuv444p", 1, False)
    for name, options in [
        ("rgb.mkv", {}),
        ("rare-matrix.mkv", {}),
        ("*", {}),
        ("usual.mkv", {"sample_axis": 1}),
    ]:
        colors = np.asarray(ta.open(tmp_path / name, **options))
        assert_allclose(
            ta.open(tmp_path / name, grey=True, **options), colors @ [0.299, 0.587, 0.114], rtol=1e-6
        )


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
    assert_array_equal(
        ta.open(tmp_path / "b.mp4", grey=True), np.rot90(ta.open(tmp_path / "a.mp4", grey=True), -1, (1, 2))
    )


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
