import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from restoration.pictures import COLOUR, GREY, cube, panning, rmse, scattered
from skimage import data as photos
from skimage.restoration import inpaint_biharmonic

import tensoratoms as ta
from tensoratoms.io.image import read_image
from tensoratoms.tasks.restoration import tiles

MASK = scattered(GREY.shape)


def biharmonic(image, missing, **options):
    return inpaint_biharmonic(np.ascontiguousarray(image, float), missing.copy(), **options)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
@pytest.mark.parametrize(
    "image", [photos.brick()[:64, :64], photos.coffee()[20:84, 150:214]], ids=["grey", "colour"]
)
def test_beats_biharmonic_interpolation(image, share):
    missing = scattered(image.shape[:2], share)
    restored = ta.inpaint(image, missing)
    peer = biharmonic(image, missing, channel_axis=-1 if image.ndim == 3 else None)
    assert rmse(restored, image) < 0.85 * rmse(peer, image)


@pytest.mark.parametrize(("share", "least"), [(0.5, 41.0), (0.8, 33.7)])
def test_quality_on_house(data, share, least):
    house = read_image(data / "images/set12/02_house.png").pixels
    assert 20 * np.log10(255 / rmse(ta.inpaint(house, scattered(house.shape, share)), house)) > least


def test_more_effort_gives_less_error():
    image = photos.brick()[:64, :64]
    fast, best = (ta.inpaint(image, scattered(image.shape, 0.8), quality=name) for name in ("fast", "best"))
    assert rmse(best, image) < rmse(fast, image)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 21), st.integers(2, 21), st.sampled_from([1, 2, 3, 5, 35])),
    st.sampled_from(["u1", "u2", ">i2", "i8", "f2", "f4", "f8"]),
    st.floats(0, 0.95),
    st.booleans(),
)
def test_any_shape_and_type_keeps_known_values_and_stays_in_range(shape, dtype, share, per_channel):
    image = np.random.default_rng(0).uniform(10, 90, shape).astype(dtype)
    image.flags.writeable = False
    missing = scattered(shape if per_channel else (*shape[:3], 1), share)
    missing[0, 0, 0] = False
    restored = ta.inpaint(image, missing, channel_axis=-1, quality="fast")
    known = ~np.broadcast_to(missing, shape)
    assert (restored.dtype, restored.shape) == (image.dtype, shape)
    assert restored[known].tobytes() == image[known].tobytes()
    assert image[known].min() <= restored.min() <= restored.max() <= image[known].max()


def test_what_lies_under_the_mask_changes_no_bit():
    expected = ta.inpaint(GREY.astype(float), MASK)
    for junk in (0, -9999, np.inf, np.nan):
        np.testing.assert_array_equal(ta.inpaint(np.where(MASK, float(junk), GREY), MASK), expected)
    np.testing.assert_array_equal(ta.inpaint(np.where(MASK, np.nan, GREY)), expected)
    np.testing.assert_array_equal(ta.inpaint(np.ma.array(GREY, float, mask=MASK)), expected)


def test_forms_of_a_mask_and_orders_of_axes_agree():
    missing = scattered(COLOUR.shape[:2])
    expected = ta.inpaint(COLOUR, missing, channel_axis=-1)
    for form in (missing * 1, missing * np.uint8(255), missing[..., None], np.dstack([missing] * 3)):
        np.testing.assert_array_equal(ta.inpaint(COLOUR, form), expected)
    np.testing.assert_array_equal(ta.inpaint(np.asfortranarray(COLOUR), missing), expected)
    planar = ta.inpaint(COLOUR.transpose(2, 0, 1), missing, channel_axis=0)
    np.testing.assert_array_equal(planar.transpose(1, 2, 0), expected)


def test_threads_change_no_bit():
    image, missing = photos.camera()[:128, :128], scattered((128, 128))
    one, three = (ta.inpaint(image / 255, missing, quality="fast", n_jobs=jobs) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1e-3, 1e6)])
def test_units_do_not_matter(scale, offset):
    restored = (ta.inpaint(GREY * scale + offset, MASK) - offset) / scale
    assert rmse(restored, GREY) == pytest.approx(rmse(ta.inpaint(GREY * 1.0, MASK), GREY), rel=0.02)


def test_a_hot_pixel_spoils_only_its_surroundings():
    image, missing = GREY.astype(np.float32), MASK.copy()
    image[2, 2], missing[2, 2] = 1e20, False
    far = np.s_[32:, 32:]
    assert rmse(ta.inpaint(image, missing)[far], GREY[far]) < 1.2 * rmse(
        ta.inpaint(GREY, missing)[far], GREY[far]
    )


@pytest.mark.parametrize("hole", [np.s_[30:50, 20:76], np.s_[:, 40:52], np.s_[:18, :30]], ids=str)
def test_an_edge_continues_through_a_wide_hole(hole):
    rows, _ = np.indices((96, 96))
    image = np.where(rows < 40, 50.0, 200.0)
    missing = np.zeros(image.shape, bool)
    missing[hole] = True
    assert rmse(ta.inpaint(image, missing), image) <= max(0.5, 0.8 * rmse(biharmonic(image, missing), image))


def test_frames_help_each_other():
    video = panning()
    missing = scattered(video.shape, 0.7)
    apart = [ta.inpaint(*pair) for pair in zip(video, missing, strict=True)]
    assert rmse(ta.inpaint(video, missing), video) < 0.8 * rmse(apart, video)


def test_a_lost_frame_is_filled_from_its_neighbours():
    video = np.stack([GREY[:32, :32] + 4.0 * frame for frame in range(5)])
    damaged = video.copy()
    damaged[2] = np.nan
    assert rmse(ta.inpaint(damaged)[2], video[2]) < 0.15 * video[2].std()


@pytest.mark.parametrize("image", [COLOUR, cube()], ids=["colour", "cube"])
def test_channels_help_each_other(image):
    missing = scattered(image.shape, 0.6)
    missing[:, 9] = True  # A dead line in every band.
    apart = np.dstack([biharmonic(image[..., band], missing[..., band]) for band in range(image.shape[2])])
    assert rmse(ta.inpaint(image, missing, channel_axis=-1), image) < 0.7 * rmse(apart, image)


def test_a_cube_may_lack_pixels_in_one_tile_and_bands_in_another(monkeypatch):
    monkeypatch.setattr(tiles, "_SIDES", (64, 64))
    image = np.tile(cube(8), (1, 4, 1))
    damaged = image.copy()
    damaged[9, 9] = damaged[9, 120, 3] = np.nan
    assert np.abs(ta.inpaint(damaged, channel_axis=-1) - image).max() < 0.2 * image.std()


def test_tiles_leave_no_seam(monkeypatch):
    image = photos.camera()[60:190, 180:310] / 1.0
    missing = scattered(image.shape, 0.3)
    missing[50:80, 20:110] = True
    whole = ta.inpaint(image, missing, quality="fast")
    monkeypatch.setattr(tiles, "_SIDES", (65, 65))
    reports = []
    tiled = ta.inpaint(image, missing, quality="fast", progress=reports.append)
    assert rmse(tiled, image) < 1.1 * rmse(whole, image)
    jumps = np.abs(np.diff(tiled - whole, axis=1))[50:80, 20:109].mean(axis=0)
    assert jumps[[48 - 20, 64 - 20]].max() < 2 * np.median(jumps)
    assert reports == sorted(reports)
    assert reports[-1] == 1


def test_a_scratch_is_filled_from_its_surroundings_alone():
    image = np.tile(GREY, (8, 8)) / 1.0
    image[300:303, 200:240] = np.nan
    near = np.s_[250:350, 150:300]
    np.testing.assert_array_equal(ta.inpaint(image)[near], ta.inpaint(image[near]))


def test_an_empty_mask_returns_a_copy():
    restored = ta.inpaint(GREY, np.zeros(GREY.shape))
    np.testing.assert_array_equal(restored, GREY)
    assert not np.shares_memory(restored, GREY)


def test_an_inverted_mask_is_pointed_out():
    strokes = np.indices(GREY.shape)[0] % 16 < 3
    with pytest.warns(UserWarning, match="looks inverted"):
        ta.inpaint(GREY, ~strokes, quality="fast")
    lost = scattered(GREY.shape, 0.3)
    with pytest.warns(UserWarning, match="looks inverted"):
        ta.inpaint(GREY * ~lost, ~lost, quality="fast")


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (GREY, {"missing": np.ones(GREY.shape)}, "Every pixel is marked"),
        (GREY, {"missing": MASK.T}, r"shape \(72, 64\), but an image of shape \(64, 72\)"),
        (COLOUR * [1, np.nan, 1], {}, "Channel 1 is missing everywhere"),
        (np.array([[0, 1, np.inf], [1, np.nan, 2]]), {}, r"infinite at \(0, 2\)"),
        (np.zeros(9), {}, "use impute"),
        (np.zeros((0, 4)), {}, r"shape \(0, 4\)"),
        ("photo.png", {}, "read it first"),
        (GREY, {"missing": "mask.png"}, "booleans or numbers"),
        (COLOUR, {"channel_axis": 3}, "out of range"),
        (np.zeros((2, 2, 5000)), {"channel_axis": 2}, "more than 4096 channels"),
        (GREY, {"quality": "high"}, "fast, balanced, best"),
        (GREY, {"method": "telea"}, "'groups' or 'dictionary'"),
        (GREY, {"nonnegative": True}, "need method='dictionary'"),
        (GREY, {"missing": MASK, "method": "dictionary", "model": "m.npz"}, "must be an OnlineTucker"),
    ],
)
def test_bad_input_is_explained(image, options, message):
    with pytest.raises(ValueError, match=message):
        ta.inpaint(image, **options)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_dictionary_method_learns_from_the_damaged_image(nonnegative):
    missing = scattered(GREY.shape, 0.3)
    missing[:12, :12] = True
    restored = ta.inpaint(GREY, missing, method="dictionary", nonnegative=nonnegative)
    np.testing.assert_array_equal(restored[~missing], GREY[~missing])
    assert rmse(restored, GREY) < 1.5 * rmse(biharmonic(GREY, missing), GREY)


def test_a_fitted_dictionary_recovers_what_it_spans():
    rows, columns = np.indices((40, 40))
    waves = np.sin(1.1 * rows) * np.cos(0.7 * columns)
    model = ta.OnlineTucker(3, random_state=0).fit(ta.patches(waves + 1, (8, 8)))
    missing = scattered(waves.shape, 0.4)
    assert rmse(ta.inpaint(waves, missing, method="dictionary", model=model), waves) < 0.01
    with pytest.raises(ValueError, match=r"of shape \(8, 8\), are not patches"):
        ta.inpaint(waves[:5], missing[:5], method="dictionary", model=model)
