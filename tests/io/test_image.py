"""Pictures keep their depth, alpha, orientation and colour profile."""

import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pytest
import tifffile
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.io.image import Image, read_image
from tensoratoms.io.image_writing import write_image

PROFILE = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()


def noise(channels, dtype=np.uint8):
    shape = (5, 7) if channels == 1 else (5, 7, channels)
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_round_trip(suffix, dtype, channels, tmp_path):
    image = Image(noise(channels, dtype), channels in (2, 4), PROFILE, dpi=(300, 300))
    write_image(tmp_path / f"a{suffix}", image)
    back = read_image(tmp_path / f"a{suffix}")
    assert_array_equal(back.pixels, image.pixels, strict=True)
    assert (back.has_alpha, back.icc_profile) == (image.has_alpha, PROFILE)
    assert back.dpi == pytest.approx((300, 300), abs=0.1)
    assert_array_equal(ta.open(tmp_path / f"a{suffix}"), image.pixels[None], strict=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(suffix, orientation, tmp_path):
    exif, path = PIL.Image.Exif(), tmp_path / f"a{suffix}"
    exif.update({0x0112: orientation, 0x010F: "Camera maker"})
    PIL.Image.fromarray(noise(3)).save(path, exif=exif)
    with PIL.Image.open(path) as file:
        upright = np.asarray(PIL.ImageOps.exif_transpose(file))
    assert_array_equal(ta.open(path), upright[None])
    write_image(tmp_path / "b.png", read_image(path))
    with PIL.Image.open(tmp_path / "b.png") as file:
        assert_array_equal(PIL.ImageOps.exif_transpose(file), upright)
        assert file.getexif()[0x010F] == "Camera maker"


def test_a_palette_becomes_colours_with_its_transparency(tmp_path):
    palette = PIL.Image.fromarray(noise(3)).quantize(8)
    palette.save(tmp_path / "a.png", transparency=0)
    palette.save(tmp_path / "a.tif")
    image = read_image(tmp_path / "a.png")
    assert_array_equal(image.pixels[..., :3], palette.convert("RGB"))
    assert_array_equal(image.pixels[..., 3] == 0, np.asarray(palette) == 0)
    assert_array_equal(read_image(tmp_path / "a.tif").pixels, palette.convert("RGB"))


def test_planar_and_stacked_tiff(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(noise(3), 2, 0), photometric="rgb", planarconfig="separate"
    )
    assert_array_equal(read_image(tmp_path / "a.tif").pixels, noise(3))
    tifffile.imwrite(tmp_path / "b.tif", noise(6))
    with pytest.raises(ValueError, match="not one picture"):
        read_image(tmp_path / "b.tif")


@pytest.mark.parametrize(
    ("name", "pixels", "advice"),
    [
        ("a.jpg", noise(4), "Write a .png"),
        ("a.jpg", noise(3, np.uint16), "Write a .png"),
        ("a.png", noise(1).astype(np.float32), "Write a .tif"),
        ("a.pdf", noise(1), "Use one of"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(name, pixels, advice, tmp_path):
    with pytest.raises(ValueError, match=advice):
        write_image(tmp_path / name, pixels)
    assert not list(tmp_path.iterdir())
