from dataclasses import replace

import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
import tifffile
from restoration.pictures import COLOUR, GREY, cube, noisy, panning, rmse

import tensoratoms as ta
from tensoratoms.io.image import Image, read_image
from tensoratoms.io.image_writing import write_image
from tensoratoms.io.opening import read_array
from tensoratoms.io.video import frame_rate, write_video

SCRATCH = np.zeros(COLOUR.shape[:2], bool)
SCRATCH[16:24, 8:40] = True
DAMAGED = np.where(SCRATCH[..., None], np.uint8([255, 0, 255]), COLOUR)
WHITE = SCRATCH * np.uint8(255)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("damaged.png", DAMAGED)
    write_image("mask.png", WHITE)


def test_every_way_to_mark_pixels_gives_the_same_picture(run):
    PIL.Image.fromarray(SCRATCH).save("bits.png")
    PIL.Image.fromarray(WHITE).save("lossy.jpg", quality=70)
    write_image("inverted.png", ~WHITE)
    write_image("red.png", np.dstack([WHITE, 0 * WHITE, 0 * WHITE]))
    write_image("layer.png", np.dstack([0 * WHITE, WHITE]))
    np.save("mask.npy", SCRATCH)
    tifffile.imwrite("mask.tif", SCRATCH.astype(np.uint8))
    masks = (
        "mask.png",
        "bits.png",
        "lossy.jpg",
        "inverted.png --invert",
        "red.png",
        "layer.png",
        "mask.npy",
        "mask.tif",
    )
    expected = ta.inpaint(COLOUR, SCRATCH)
    for options in (*(f"--missing {mask}" for mask in masks), "--missing-value 255,0,255"):
        result = run("inpaint", "damaged.png", "-o", "out.png", *options.split())
        assert "56x48 pixels, 3 channels, 768 values filled" in result.out, result.err
        np.testing.assert_array_equal(read_image("out.png").pixels, expected)


def test_transparent_pixels_are_filled_and_made_opaque(run):
    write_image("erased.png", np.dstack([DAMAGED, ~WHITE]))
    assert run("inpaint", "erased.png", "--missing-alpha", "-o", "out.png").code == 0
    expected = np.dstack([ta.inpaint(COLOUR, SCRATCH), np.full_like(WHITE, 255)])
    np.testing.assert_array_equal(read_image("out.png").pixels, expected)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("command", ["inpaint --missing mask.png", "denoise --sigma 500 --quality fast"])
def test_depth_alpha_and_profile_are_kept(run, command, suffix):
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    pixels = np.dstack([DAMAGED, GREY[:48, :56]]) * np.uint16(251)
    write_image(f"deep{suffix}", replace(Image(pixels, has_alpha=True), icc_profile=profile))
    assert run(*command.split(), f"deep{suffix}", "-o", f"out{suffix}").code == 0
    result = read_image(f"out{suffix}")
    assert (result.pixels.dtype, result.has_alpha, result.icc_profile) == (np.uint16, True, profile)
    np.testing.assert_array_equal(result.pixels[..., 3], pixels[..., 3])
    assert (result.pixels != pixels).any()
    assert "denoise" in command or (result.pixels == pixels)[~SCRATCH].all()


def test_a_rotated_photo_takes_the_mask_as_a_viewer_shows_it(run):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(DAMAGED)).save("turned.png", exif=exif)
    assert run("inpaint", "turned.png", "--missing", "mask.png", "-o", "out.png").code == 0
    np.testing.assert_array_equal(read_image("out.png").pixels, ta.inpaint(COLOUR, SCRATCH))


def test_one_mask_serves_every_frame_of_a_video(run):
    video, logo = panning(), SCRATCH[:40, :40]
    write_video("clip.mkv", video * ~logo, 12)
    write_image("logo.png", logo * np.uint8(255))
    assert "5 frames of 40x40" in run("inpaint", "clip.mkv", "--missing", "logo.png", "-o", "out.mkv").out
    np.testing.assert_array_equal(read_array("out.mkv")[0], ta.inpaint(video, logo))
    assert frame_rate("out.mkv") == 12
    assert ".mp4 is lossy" in run("inpaint", "clip.mkv", "--missing", "logo.png", "-o", "out.mp4").out


def test_a_cube_with_nan_and_a_fill_value(run):
    damaged = cube().astype(np.float32)
    damaged[:, 5, 3], damaged[7, 7] = -9999.9, np.nan
    np.save("cube.npy", damaged)
    result = run("inpaint", "cube.npy", "--missing-value", "-9999.9", "--channel-axis", "-1", "-o", "out.npy")
    assert "40 channels, 72 values filled" in result.out
    assert rmse(np.load("out.npy"), cube()) < 0.5


def test_a_saved_dictionary(run):
    model = ta.OnlineTucker((3, 3, 2), random_state=0).fit(ta.patches(COLOUR, (10, 10), stride=2))
    model.save("model.npz")
    assert (
        run("inpaint", "damaged.png", "--missing", "mask.png", "--model", "model.npz", "-o", "out.png").code
        == 0
    )
    expected = ta.inpaint(COLOUR, SCRATCH, method="dictionary", model=model)
    np.testing.assert_array_equal(read_image("out.png").pixels, expected)


def test_denoise_says_which_level_it_found(run):
    np.save("noisy.npy", noisy(GREY, 20))
    result = run("denoise", "noisy.npy", "-o", "out.tif")
    assert float(result.out.split("estimated noise level ")[1].split(",")[0]) == pytest.approx(20, rel=0.15)
    assert rmse(tifffile.imread("out.tif"), GREY) < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inpaint damaged.png -o out.png", "Nothing in damaged.png is marked"),
        ("inpaint damaged.png --missing mask.png -o mask.png", "also an input"),
        ("inpaint damaged.png --missing small.png -o out.png", "The mask has shape (9, 9)"),
        ("inpaint damaged.png --missing full.png -o out.png", "Every pixel is marked"),
        ("inpaint damaged.png --missing absent.png -o out.png", "absent.png"),
        ("inpaint damaged.png --missing-alpha -o out.png", "no alpha channel"),
        ("inpaint damaged.png --missing-value 1,2 -o out.png", "each of the 3"),
        ("inpaint damaged.png --missing-value red -o out.png", "--missing-value takes"),
        ("inpaint damaged.png --missing-value 0 --invert -o out.png", "Name the mask"),
        ("inpaint damaged.png --missing mask.png -o out.mp4", "cannot hold 56x48 pixels"),
        ("denoise damaged.png -o out.pdf", "Cannot write"),
        ("denoise stack.npy -o out.png", "cannot hold 5 frames"),
        ("denoise stack.npy -o out.mkv", "float64"),
        ("denoise damaged.png --sigma -3 -o out.png", "not negative"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, tmp_path, arguments, message):
    write_image("small.png", np.zeros((9, 9), np.uint8))
    write_image("full.png", WHITE | 255)
    np.save("stack.npy", panning() / 255)
    result = run(*arguments.split())
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert not list(tmp_path.glob("*out*"))
