import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from restoration.pictures import COLOUR, GREY, cube, noisy, panning, rmse, scattered
from skimage import data as photos
from skimage.restoration import denoise_nl_means

import tensoratoms as ta
from tensoratoms.io.image import read_image
from tensoratoms.tasks.denoise import estimate_noise
from tensoratoms.tasks.restoration import tiles


@pytest.mark.parametrize("sigma", [5, 25, 60])
@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
def test_beats_non_local_means_without_being_told_the_level(image, sigma):
    damaged, axis = noisy(image, sigma), -1 if image.ndim == 3 else None
    peer = min(
        rmse(denoise_nl_means(damaged, 5, 6, h * sigma, sigma=sigma, channel_axis=axis), image)
        for h in (0.5, 0.8)
    )
    assert rmse(ta.denoise(damaged), image) < 0.97 * peer


def test_quality_on_house(data):
    house = read_image(data / "images/set12/02_house.png").pixels
    assert 20 * np.log10(255 / rmse(ta.denoise(noisy(house, 25), 25), house)) > 33.1


@pytest.mark.parametrize("image", [panning(), cube().transpose(2, 0, 1)], ids=["frames", "bands"])
def test_frames_and_bands_help_each_other(image):
    damaged = noisy(image, 20)
    together = ta.denoise(damaged, 20, channel_axis=0 if len(image) > 5 else None, quality="fast")
    assert rmse(together, image) < 0.85 * rmse(
        [ta.denoise(part, 20, quality="fast") for part in damaged], image
    )


@pytest.mark.parametrize("sigma", [5, 20, 50])
def test_the_noise_level_is_found_despite_borders_gaps_and_texture(sigma):
    image = np.pad(noisy(photos.brick()[:200, :200], sigma), 40)
    image[100:120] = np.nan
    assert estimate_noise(image) == pytest.approx([sigma], rel=0.08)


@pytest.mark.parametrize("image", [photos.astronaut()[:200, 100:300], cube()], ids=["colour", "cube"])
def test_each_channel_has_its_own_level(image):
    levels = np.linspace(8, 16, image.shape[2])
    np.testing.assert_allclose(estimate_noise(noisy(image, levels), channel_axis=-1), levels, rtol=0.2)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 21), st.integers(1, 21), st.sampled_from([1, 2, 3, 9])),
    st.sampled_from(["u1", ">i2", "u8", "f2", "f4", "f8"]),
)
def test_any_shape_and_type_comes_back_with_less_noise(shape, dtype):
    image = noisy(np.full(shape, 100), 10).astype(dtype)
    image.flags.writeable = False
    clean = ta.denoise(image, 10, quality="fast")
    assert (clean.dtype, clean.shape) == (image.dtype, shape)
    assert rmse(clean, 100) <= (0.6 if min(shape[1:3]) > 5 else 1.1) * rmse(image, 100)


def test_threads_change_no_bit_and_units_do_not_matter():
    image = noisy(photos.camera()[:128, :128], 20)
    expected = ta.denoise(image, quality="fast", n_jobs=1)
    np.testing.assert_array_equal(ta.denoise(image, quality="fast", n_jobs=3), expected)
    assert rmse(ta.denoise(image * 1e-6 + 5, quality="fast"), expected * 1e-6 + 5) < 0.3e-6


def test_tiles_lose_nothing(monkeypatch):
    image = photos.camera()[60:190, 180:310]
    whole = ta.denoise(noisy(image, 20), 20, quality="fast")
    monkeypatch.setattr(tiles, "_SIDES", (65, 65))
    assert rmse(ta.denoise(noisy(image, 20), 20, quality="fast"), image) < 1.02 * rmse(whole, image)


def test_missing_values_stay_missing():
    damaged, missing = noisy(GREY, 20), scattered(GREY.shape, 0.05)
    clean = ta.denoise(np.where(missing, np.nan, damaged))
    np.testing.assert_array_equal(np.isnan(clean), missing)
    assert rmse(clean[~missing], GREY[~missing]) < 1.1 * rmse(ta.denoise(damaged), GREY)
    masked = ta.denoise(np.ma.array(np.where(missing, np.inf, damaged), mask=missing))
    np.testing.assert_array_equal(masked.filled(np.nan), clean)


def test_what_has_no_noise_is_left_alone():
    np.testing.assert_array_equal(ta.denoise(GREY, 0), GREY)
    np.testing.assert_allclose(ta.denoise(GREY / 1.0, 1e-7), GREY, atol=1e-6)
    np.testing.assert_array_equal(ta.denoise(np.full((30, 30), 7.0)), 7)
    with_alpha = np.dstack([noisy(COLOUR, 10), np.full(COLOUR.shape[:2], 255)])
    np.testing.assert_array_equal(ta.denoise(with_alpha, quality="fast")[..., 3], 255)


@pytest.mark.parametrize(
    ("image", "sigma", "message"),
    [
        (GREY, -1, "not negative"),
        (GREY, np.nan, "not negative"),
        (COLOUR, [1, 2], "each of the 3"),
        (GREY[:4, :4], None, "Give sigma"),
        (np.full((9, 9), np.inf), 1, r"infinite at \(0, 0\)"),
    ],
)
def test_bad_input_is_explained(image, sigma, message):
    with pytest.raises(ValueError, match=message):
        ta.denoise(image, sigma)
