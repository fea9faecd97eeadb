from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from memory import peak_bytes

import tensoratoms as ta
from tensoratoms.tasks.impute import tiles


def low_rank(shape, rank=3, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(size, rank)) for size in shape]
    modes = range(len(shape))
    X = np.einsum(*[part for mode in modes for part in (factors[mode], [mode, 9])], list(modes))
    return X / X.std() + noise * rng.normal(size=shape)


def scatter(X, share, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def gap_rmse(filled, X, damaged):
    return np.sqrt(np.mean((filled - X)[np.isnan(damaged)] ** 2))


def waves(shape, seed=0):
    """Smooth along the first axis, with a few patterns shared among the series."""
    rng = np.random.default_rng(seed)
    patterns = np.sin(np.arange(shape[0])[:, None] / [7, 13, 29] + rng.random(3))
    return np.tensordot(patterns, rng.normal(size=(3, *shape[1:])), 1) + 0.02 * rng.normal(size=shape)


@pytest.mark.parametrize("shape", [(200, 60), (700, 600), (30, 25, 20), (12, 10, 9, 8), (30, 1, 25, 20)])
def test_low_rank_data_is_completed_to_near_its_noise(shape):
    X = low_rank(shape, noise=0.05)
    damaged = scatter(X, 0.5)
    result = ta.complete(damaged)
    assert gap_rmse(result.values, X, damaged) < 0.07
    assert result.rmse == pytest.approx(gap_rmse(result.values, X, damaged), rel=0.2)
    assert result.naive_rmse > 0.8


def test_exact_low_rank_is_recovered_from_a_tenth_of_the_entries():
    X = low_rank((50, 50, 50))
    damaged = scatter(X, 0.9)
    assert gap_rmse(ta.impute(damaged), X, damaged) < 1e-2


def test_smooth_axes_keep_cosines_and_shuffled_ones_are_learned():
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(0)
    X = gaussian_filter(rng.normal(size=(60, 60, 3)), (1.5, 1.5, 0)) @ rng.normal(size=(3, 30))
    damaged = scatter(X + 0.01 * rng.normal(size=X.shape), 0.9)
    result = ta.complete(damaged)
    assert result.choices[0].learned == (False, False, True)
    # Three values a pixel cannot settle three codes: only the neighbours can.
    assert gap_rmse(result.values, X, damaged) < 0.05 * X.std()


def test_the_reported_error_holds_for_long_outages():
    X = waves((1200, 12))
    outages = np.repeat(np.random.default_rng(2).random((40, 12)) < 0.15, 30, axis=0)
    damaged = np.where(outages, np.nan, X)
    result = ta.complete(damaged)
    interpolated = pd.DataFrame(damaged).interpolate(limit_direction="both").to_numpy()
    assert gap_rmse(result.values, X, damaged) < 0.2 * gap_rmse(interpolated, X, damaged)
    assert 0.5 < result.naive_rmse / gap_rmse(interpolated, X, damaged) < 2
    assert 0.3 < result.rmse / gap_rmse(result.values, X, damaged) < 3


def test_absent_time_steps_are_bridged_without_a_warning():
    X = waves((300, 6, 4))
    damaged = X.copy()
    damaged[np.random.default_rng(0).choice(np.arange(5, 295), 30, replace=False)] = np.nan
    assert gap_rmse(ta.impute(damaged), X, damaged) < 0.05


def test_a_slice_that_cannot_be_known_is_reported():
    damaged = scatter(low_rank((30, 20, 10)), 0.3)
    damaged[:, 7] = np.nan
    with pytest.warns(UserWarning, match="300 entries lie in slices"):
        assert np.isfinite(ta.impute(damaged)).all()


def test_noise_is_not_passed_off_as_structure():
    X = np.random.default_rng(0).normal(size=(30, 30, 30))
    damaged = scatter(X, 0.3)
    result = ta.complete(damaged)
    assert gap_rmse(result.values, X, damaged) < 1.02
    assert result.rmse > 0.93


@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple),
    share=st.sampled_from([0.05, 0.5, 0.9]),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
    rows=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_small_array_is_filled_and_keeps_its_known_bits(shape, share, dtype, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape).astype(dtype)
    gaps = np.broadcast_to(rng.random((*shape[:-1], 1) if rows else shape) < share, shape).copy()
    gaps.flat[0] = False
    damaged = np.asfortranarray(np.where(gaps, np.nan, X).astype(dtype))
    damaged.flags.writeable = False
    result = ta.complete(damaged, quality="fast")
    assert np.isfinite(result.values).all()
    assert np.array_equal(result.values[~gaps], X[~gaps])
    assert result.values.dtype == np.result_type(dtype, np.float32)
    assert result.n_filled == gaps.sum()


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 290), (1e-30, 0)])
def test_units_do_not_matter(scale, offset):
    damaged = scatter(low_rank((20, 15, 10), noise=0.05), 0.3)
    np.testing.assert_allclose(
        (ta.impute(damaged * scale + offset) - offset) / scale, ta.impute(damaged), atol=0.02
    )


def test_what_lies_under_a_mask_changes_nothing():
    X = low_rank((20, 15, 10), noise=0.05)
    damaged = scatter(X, 0.3)
    for hidden in (0, -9999, np.inf):
        masked = np.ma.array(np.nan_to_num(damaged, nan=hidden), mask=np.isnan(damaged))
        assert np.array_equal(ta.impute(masked), ta.impute(damaged))


def test_threads_change_no_bit():
    damaged = scatter(low_rank((60, 50, 40), noise=0.05), 0.3)
    assert np.array_equal(ta.impute(damaged, n_jobs=1), ta.impute(damaged, n_jobs=2))


@pytest.mark.parametrize("value", [0, 7.5])
def test_a_constant_stays_constant(value):
    assert (ta.impute(scatter(np.full((20, 30), value), 0.3)) == value).all()


def test_counts_stay_nonnegative():
    counts = np.random.default_rng(0).poisson(np.maximum(5 * low_rank((30, 20, 10)), 0))
    assert ta.impute(scatter(counts, 0.3)).min() == 0


def test_variables_in_other_units_are_each_filled_well():
    units = np.array([1e-4, 1, 1e5, 3, 20, 1e-2])
    X = waves((400, 6)) * units + 100 * units
    damaged = pd.DataFrame(scatter(X, 0.2), pd.date_range("2024-01-01", periods=400), list("abcdef"))
    result = ta.complete(damaged)
    pd.testing.assert_frame_equal(result.values.where(damaged.notna()), damaged, check_exact=True)
    assert (np.abs(result.values - X).max() < 0.15 * units).all()
    assert (result.rmse < 0.06 * units).all()


def test_a_variable_without_values_stays_missing():
    damaged = scatter(waves((100, 4)), 0.2)
    damaged[:, 2] = np.nan
    with pytest.warns(UserWarning, match="100 entries stay NaN"):
        filled = ta.impute(damaged, variable_axis=-1)
    assert np.isnan(filled).sum(0).tolist() == [0, 0, 100, 0]


def test_labels_survive():
    xarray = pytest.importorskip("xarray")
    damaged = xarray.DataArray(
        scatter(waves((50, 4)), 0.2), {"t": range(50), "s": list("abcd")}, attrs={"u": "K"}
    )
    xarray.testing.assert_identical(ta.impute(damaged), damaged.copy(data=ta.impute(damaged.values)))
    series = ta.impute(pd.Series([1, None, 3], list("xyz"), "Int64", "level"))
    pd.testing.assert_series_equal(series, pd.Series([1.0, 2, 3], list("xyz"), name="level"))


def test_where_leaves_other_gaps():
    damaged = scatter(waves((100, 8)), 0.2)
    damaged[:, 0] = np.nan
    result = ta.complete(damaged, where=np.arange(8) > 0)
    assert np.isnan(result.values).sum(0).tolist() == [100] + [0] * 7
    assert result.n_left == 100


def test_no_gaps_gives_a_copy():
    X = np.arange(12).reshape(3, 4)
    result = ta.complete(X)
    assert np.array_equal(result.values, X)
    assert (result.n_filled, result.choices) == (0, [])


def test_tiles_bound_the_memory_and_leave_no_seams(monkeypatch, tmp_path):
    monkeypatch.setattr(tiles, "TILE_ENTRIES", 20_000)
    peaks = []
    for length in (400, 3200):
        X = waves((length, 10, 10)).astype(np.float32)
        damaged, shares = scatter(X, 0.4), []
        out = np.lib.format.open_memmap(tmp_path / f"{len(peaks)}.npy", "w+", np.float32, X.shape)
        fill = partial(ta.impute, damaged, out=out, quality="fast")
        peaks.append(peak_bytes(partial(fill, progress=shares.append), rehearsal=fill))
        assert np.sqrt(np.mean((out - X) ** 2, axis=(1, 2)))[5:-5].max() < 0.04
        assert shares == sorted(shares)
        assert shares[-1] == 1
    assert peaks[1] < 1.5 * peaks[0]


def test_best_is_no_worse_than_fast():
    X = low_rank((30, 20, 10), rank=5, noise=0.1)
    damaged = scatter(X, 0.7)
    fast, best = (gap_rmse(ta.impute(damaged, quality=name), X, damaged) for name in ("fast", "best"))
    assert best <= fast < 0.3


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [np.nan, np.inf]], {}, r"\(1, 1\) is infinite"),
        (np.full((3, 3), np.nan), {}, "Every entry is missing"),
        (pd.DataFrame({"a": ["x", "y"], "b": [1, None]}), {}, "move dates and labels to the index"),
        ([1j, np.nan], {}, "real numbers"),
        ([1, np.nan], {"quality": "great"}, "fast, balanced, best"),
        ([1, np.nan], {"variable_axis": 3}, "variable_axis"),
        ([1, np.nan], {"out": np.zeros(2, np.float32)}, "holds float64"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        ta.impute(X, **options)


def test_a_real_scene_beats_the_best_fill_from_one_pixel_alone(data):
    X = np.load(data / "hyperspectral" / "Indian_pines_corrected.npy")[:60, :60].astype(float)
    damaged = scatter(X, 0.8)
    # The Gaussian conditional mean, given the true covariance of the spectra.
    mean, covariance, errors = X.mean((0, 1)), np.cov(X.reshape(-1, 200).T), []
    for truth, seen in zip(X.reshape(-1, 200)[::7], ~np.isnan(damaged).reshape(-1, 200)[::7], strict=True):
        weights = np.linalg.solve(covariance[np.ix_(seen, seen)], (truth - mean)[seen])
        errors.extend((mean + covariance[:, seen] @ weights - truth)[~seen])
    assert gap_rmse(ta.impute(damaged), X, damaged) < np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("scattered", [0, 0.3])
def test_the_reported_error_holds_for_whole_days(scattered):
    """Each station-day has a level of its own, which its other hours tell and nothing else does."""
    ratios = []
    for seed in range(3):
        draw = np.random.default_rng(seed)
        truth = np.einsum("ir,jr,kr", *(draw.normal(size=(size, 2)) for size in (30, 40, 24)))
        truth += draw.normal(size=(30, 40, 1)) + 0.1 * draw.normal(size=truth.shape)
        gaps = (draw.random((30, 40, 1)) < 0.1) | (draw.random(truth.shape) < scattered)
        result = ta.complete(np.where(gaps, np.nan, truth))
        ratios.append(result.rmse / np.sqrt(np.mean((result.values - truth)[gaps] ** 2)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)
