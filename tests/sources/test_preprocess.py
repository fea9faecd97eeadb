import numpy as np
import PIL.Image
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import block_reduce

import tensoratoms as ta
from tensoratoms.sources.preprocess import repeat
from tensoratoms.sources.results import as_data

MOVIE = np.random.default_rng(0).integers(256, size=(9, 10, 13, 3), dtype=np.uint8)
OTHER = MOVIE[::-1] // 2


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_grey_is_pillows(dtype):
    expected = [PIL.Image.fromarray(frame).convert("F") for frame in MOVIE]
    assert_allclose(ta.open(MOVIE.astype(dtype), grey=True), expected, rtol=1e-6)


def test_grey_drops_alpha_and_leaves_grey_data():
    with_alpha = np.concatenate([MOVIE, OTHER[..., :1]], axis=-1)
    assert_array_equal(ta.open(with_alpha, grey=True), ta.open(MOVIE, grey=True))
    assert_array_equal(ta.open(MOVIE[..., 0], grey=True), MOVIE[..., 0], strict=True)


@pytest.mark.parametrize(("factor", "block"), [(2, (1, 2, 2, 1)), ((5, 1, 3), (1, 5, 1, 3)), (1, 1)])
def test_downsampling_averages_blocks(factor, block):
    result = ta.open(MOVIE, downsample=factor)
    assert_allclose(result, block_reduce(MOVIE, block, np.mean)[:, :, : result.shape[2]], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["u2", ">i2"])
@pytest.mark.parametrize("factors", [(2, 3, 2, 1), (1, 1, 2, 1), (2, 1, 1, 1), (3, 2, 35, 1), (1, 2, 2, 3)])
def test_downsampling_any_axes_of_a_cropped_volume(factors, dtype):
    volumes = np.random.default_rng(0).integers(900, size=(2, 7, 9, 73, 3)).astype(dtype)
    result = np.asarray(ta.open(volumes, crop=[(0, 7), (1, 9)], downsample=factors))
    expected = block_reduce(volumes[:, :, 1:].astype(float), (1, *factors), np.mean)
    assert result.shape[1:] == tuple(np.floor_divide((7, 8, 73, 3), factors))
    assert_allclose(result, expected[tuple(map(slice, result.shape))], rtol=1e-6)


def test_downsampling_skips_missing_values():
    frame = np.array([[[1, np.nan, np.nan, np.nan], [3, 8, np.nan, np.nan]]])
    assert_array_equal(ta.open(frame, downsample=2), [[[4, np.nan]]])


def test_crop_windows_and_patches_keep_bytes_as_bytes():
    result = ta.open(MOVIE, crop=[(2, 8), slice(None, -1)], window=4, stride=2)
    assert_array_equal(result, np.array([MOVIE[t : t + 4, 2:8, :-1] for t in (0, 2, 4, 5)]), strict=True)
    each = np.concatenate([ta.patches(frame, (4, 4), stride=3) for frame in MOVIE])
    assert_array_equal(ta.open(MOVIE, patch=(4, 4), stride=3), each, strict=True)
    assert_array_equal(ta.open(MOVIE, patch=(2, 4, 4, 3)), ta.patches(MOVIE, (2, 4, 4, 3)))


def test_labels_follow_the_steps(tmp_path):
    coordinates = {"time": 10 + np.arange(9), "lat": np.arange(10.0)}
    xr.DataArray(MOVIE[..., 0], coordinates, ("time", "lat", "lon")).to_netcdf(tmp_path / "a.nc")
    axes = ta.open(tmp_path / "a.nc", crop=[(2, 9)], downsample=2, window=8).axes
    assert [axis.name for axis in axes] == ["time", "lag", "lat", "lon"]
    assert axes[0].labels.tolist() == [10, 11] and axes[2].labels.tolist() == [2.5, 4.5, 6.5]


def test_standardizing_with_an_offset_gaps_and_constants():
    data = 1e9 + np.random.default_rng(0).normal(size=(50, 4))
    data[:20, 0], data[:, 2], data[:, 3] = np.nan, 0.1, np.nan
    result = np.asarray(ta.open(data, standardize=True))
    varying = data[:, :2] - 1e9
    assert_allclose(result[:, :2], (varying - np.nanmean(varying, 0)) / np.nanstd(varying, 0), atol=1e-6)
    assert (result[:, 2] == 0).all() and np.isnan(result[:, 3]).all()


def test_repeating_uses_the_learned_mean_and_the_whole_grid():
    steps = ta.open(MOVIE, grey=True, patch=(4, 4), n_patches=30, standardize=True).preprocessing
    expected = (ta.open(OTHER, grey=True, patch=(4, 4)) - steps[-1]["mean"]) / steps[-1]["deviation"]
    for given in ({}, {"grey": True}, {"patch": (4, 4), "standardize": True}):
        repeated = repeat(ta.open(OTHER, **given), steps)
        assert_allclose(repeated, expected, atol=1e-5)
        assert repeat(repeated, steps) is repeated


def test_repeating_keeps_a_sources_own_crop():
    steps = ta.open(MOVIE, crop=[(0, 4)], downsample=2).preprocessing
    assert_array_equal(repeat(ta.open(OTHER, crop=[(5, 9)]), steps), ta.open(OTHER[:, 5:9], downsample=2))


def test_samples_go_back_to_the_layout_and_units_of_the_data():
    source = ta.open(MOVIE, window=3, patch=(3, 4, 4), stride=(1, 3, 3), standardize=True)
    result = as_data(source, source.batches(7))
    assert result.shape == MOVIE.shape
    assert_allclose(np.concatenate(list(result.pieces)), MOVIE, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": [(20, 30)]}, "leaves nothing"),
        ({"crop": [slice(0, 8, 2)]}, "with no step"),
        ({"crop": (2, 8)}, "pair or slice"),
        ({"downsample": 11}, "smaller factors"),
        ({"window": 10}, "does not fit in 9"),
        ({"stride": 2}, "needs a patch shape"),
        ({"sample_axis": 1}, "is for files"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        ta.open(MOVIE, **options)
