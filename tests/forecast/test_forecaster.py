"""What the forecaster learns, and its promises on arrays."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import tensoratoms as ta
from tensoratoms.solvers.alto import alto_step
from tensoratoms.tasks.forecast.coupling import Coupling
from tensoratoms.tasks.forecast.ridge import Sums
from tensoratoms.tasks.forecast.similarity import roughness

METHODS = ["otl", "alto", "batch"]


def coupled(length=600, seed=0):
    """A VAR(1) of rank two with unit noise, in which no series says much about itself."""
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.standard_normal((12, 2)))[0]
    matrix = basis @ [[0, 0.97], [-0.97, 0]] @ basis.T
    rows = rng.standard_normal((length, 12, 2))
    for step in range(1, length):
        rows[step] += matrix @ rows[step - 1]
    return rows


def autoregressive(shape, weight=0.8, seed=0):
    return lfilter([1], [1, -weight], np.random.default_rng(seed).standard_normal(shape), axis=0)


def rmse(forecasts, truth):
    return np.sqrt(np.nanmean((forecasts - truth) ** 2))


@pytest.mark.parametrize(("first", "length"), [(3, 6), (5, 50), (20, 50)])
def test_the_coupling_minimises_the_papers_objective(first, length):
    """From its rows, from sums that took over from rows, and from sums alone."""
    rng = np.random.default_rng(0)
    z, x, links = (
        rng.standard_normal((1, 24, length)),
        rng.standard_normal((1, 4, length)),
        rng.random((4, 4)),
    )
    rough = roughness(links)
    coupling = Coupling.zeros(1, 4, 6, ridge=3.0, low_rank=None, roughness=rough, similarity_weight=0.7)
    weights = 0.9 ** np.arange(length)[::-1]
    coupling.add(z[..., :first], x[..., :first], weights[-first:], 0.9**first)
    coupling.add(z[..., first:], x[..., first:], weights[first:], 0.9 ** (length - first))
    coupling.solve()
    z, x = z * np.sqrt(weights), x * np.sqrt(weights)
    links = (links + links.T) * (1 - np.eye(4))
    metric = np.eye(4) + 0.7 * (np.diag(links.sum(1)) - links) / links.sum(1).mean()
    w, z, x = coupling.tensor[:, 0], z[0], x[0]
    np.testing.assert_allclose(metric @ w @ z @ z.T - x @ z.T + 3 * metric @ w, 0, atol=1e-4)


@pytest.mark.parametrize("width", [1, 2, 5, 8])
def test_sums_solve_a_ridge_regression_of_any_width(width):
    rng = np.random.default_rng(0)
    z, x, out = rng.standard_normal((width, 9)), rng.standard_normal((600, 9)), np.empty((600, width))
    sums = Sums(np.zeros((1, width * (width + 1) // 2)), np.zeros((1, 600, width)))
    sums.added(z[None], x[None], 1).solve(0, 2.0, np.asarray, out)
    np.testing.assert_allclose(out @ (z @ z.T + 2 * np.eye(width)), x @ z.T, atol=1e-9)
    with pytest.raises(ValueError, match="do not belong"):
        Sums(sums.gram[:, 1:], sums.cross).solve(0, 2.0, np.asarray, out)


def test_alto_finds_the_factors_of_a_low_rank_tensor():
    rng = np.random.default_rng(0)
    tensor = np.einsum(
        "abc,ia,jb,kc->ijk", *(rng.standard_normal(shape) for shape in [(2, 2, 2), (9, 2), (8, 2), (3, 2)])
    )
    factors = [rng.standard_normal((size, 2)) for size in tensor.shape]
    for _ in range(30):
        core, factors = alto_step(tensor, factors, rng)
    np.testing.assert_allclose(np.einsum("abc,ia,jb,kc->ijk", core, *factors), tensor, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_keeps_the_rank_and_nears_the_noise(method):
    rows = coupled()
    model = ta.Forecaster(1, rank=3, method=method).fit(rows[:150])
    for batch in np.split(rows[150:500], 14):
        model.partial_fit(batch)
    assert model.rank_ == (3, 3, 2)
    assert np.linalg.matrix_rank(model.coefficients_.reshape(12, -1), tol=1e-4) == 3
    alone = ta.Forecaster(1, rank=0).fit(rows[:500])
    error = rmse(model.one_step_ahead(rows[500:]), rows[500:])
    assert error < 1.15
    assert error < 0.9 * rmse(alone.one_step_ahead(rows[500:]), rows[500:])


def test_similar_locations_help_when_they_are_alike():
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((121, 2, 1))
    followers = np.repeat(signals[:-1], 10, axis=1) + 2 * rng.standard_normal((120, 20, 1))
    rows, places = (
        np.hstack([signals[1:], followers]),
        np.r_[50, 100, np.repeat([0, 10], 10) + rng.random(20)],
    )
    plain, near = (
        ta.Forecaster(1, rank="full", coordinates=given).fit(rows[:80]) for given in (None, places)
    )
    assert near.similarity_weight_ > 0
    assert rmse(near.one_step_ahead(rows[80:]), rows[80:]) < rmse(plain.one_step_ahead(rows[80:]), rows[80:])


def test_a_season_is_found_and_continued():
    rng = np.random.default_rng(0)
    clean = np.tile(rng.standard_normal((17, 3)), (22, 1))
    model = ta.Forecaster().fit(clean[:340] + 0.1 * rng.standard_normal((340, 3)))
    assert model.seasons_[0] == 17
    assert rmse(model.predict(34), clean[340:]) < 0.08


def test_a_trend_is_continued():
    np.testing.assert_allclose(ta.Forecaster().fit(np.arange(60.0)).predict(5), range(60, 65), atol=0.05)


def test_forgetting_follows_a_change():
    rows = np.concatenate([autoregressive((600, 3), 0.9), autoregressive((600, 3), -0.9, seed=1)])
    errors = []
    for half_life in (None, 30):
        model = (
            ta.Forecaster(1, seasons=None, half_life=half_life).fit(rows[:600]).partial_fit(rows[600:1000])
        )
        errors.append(rmse(model.one_step_ahead(rows[1000:]), rows[1000:]))
    assert errors[1] < 1.1 < 1.3 < errors[0]


@settings(max_examples=10)
@given(change=st.integers(0, 29), seed=st.integers(0, 9))
def test_future_rows_change_no_earlier_forecast(change, seed):
    rows = coupled(130, seed)
    rows[np.random.default_rng(seed).random(rows.shape) < 0.2] = np.nan
    model = ta.Forecaster(rank="full").fit(rows[:100])
    expected, altered = model.one_step_ahead(rows[100:]), rows[100:].copy()
    altered[change:] = 1e3
    np.testing.assert_array_equal(model.one_step_ahead(altered)[: change + 1], expected[: change + 1])
    np.testing.assert_allclose(model.predict(1), expected[:1], atol=1e-5)


def test_a_forecast_is_one_step_forecasts_fed_back():
    model = ta.Forecaster(rank="full", seasons=7).fit(coupled(200))
    path = model.predict(80)
    np.testing.assert_allclose(model.one_step_ahead(path), path, atol=1e-4)


def test_units_do_not_matter():
    rows, scales, levels = coupled(200), np.array([1e-6, 1e6]), np.array([0, 290e6])
    expected = ta.Forecaster(rank="full").fit(rows).predict_interval(3)
    scaled = ta.Forecaster(rank="full").fit(rows * scales + levels).predict_interval(3)
    np.testing.assert_allclose((np.array(scaled) - levels) / scales, expected, atol=1e-4)


def test_intervals_are_those_of_the_process():
    lower, upper = ta.Forecaster().fit(autoregressive((1500, 6))).predict_interval(20, 0.9)
    deviations = np.sqrt(np.cumsum(0.64 ** np.arange(20)))
    np.testing.assert_allclose((upper - lower).mean(axis=1), 2 * 1.645 * deviations, rtol=0.08)


def covered(model, later):
    lower, upper = model.predict_interval(len(later))
    return np.mean((lower <= later) & (later <= upper), axis=1)


def test_intervals_hold_several_steps_after_a_short_history():
    walks = [autoregressive((54, 200), 1, seed) for seed in range(3)]
    coverage = np.mean([covered(ta.Forecaster(seasons=None).fit(w[:48]), w[48:]) for w in walks], axis=0)
    np.testing.assert_allclose(coverage, 0.9, atol=0.05)


@pytest.mark.parametrize("change", [0.5, 2])
def test_intervals_follow_a_calm_or_a_stormy_season(change):
    rows = autoregressive((4000, 10))
    rows[3500:] *= change
    assert ta.Forecaster(seasons=None).backtest(rows)["coverage"].item() == pytest.approx(0.9, abs=0.05)
    model = ta.Forecaster(seasons=None).fit(rows[:3600]).partial_fit(rows[3600:])
    lower, upper = model.predict_interval(600)
    assert (upper - lower)[0].mean() == pytest.approx(2 * 1.645 * change, rel=0.15)
    # Far ahead, the season is over.
    assert (upper - lower)[-1].mean() == pytest.approx(2 * 1.645 * rows.std(), rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_wide_noise_is_not_mistaken_for_structure(seed):
    rows = np.random.default_rng(seed).standard_normal((48, 200))
    assert np.std(ta.Forecaster(seasons=None).fit(rows).predict(3)) < 0.25


@pytest.mark.parametrize("length", [60, 240])
def test_threads_and_saving_change_no_bit_of_a_wide_forecaster(length, tmp_path):
    """The shorter history is kept as rows, and the longer as sums."""
    rows = autoregressive((length + 2, 150, 3))
    one, three = (ta.Forecaster(rank=4, n_jobs=n_jobs).fit(rows[:length]) for n_jobs in (1, 3))
    three.save(tmp_path / "model.npz")
    results = [
        each.partial_fit(rows[length:]).predict_interval(2) for each in (one, ta.load(tmp_path / "model.npz"))
    ]
    np.testing.assert_array_equal(*results)


def test_the_backtest_scores_simple_methods_as_plain_code_does():
    rows = autoregressive((1000, 5, 2)) + np.sin(np.arange(1000) * 2 * np.pi / 10)[:, None, None]
    scores = ta.Forecaster(seasons=10).backtest(rows, horizon=3)
    first = ta.Forecaster(seasons=10).fit(rows[:900]).one_step_ahead(rows[900:])
    assert scores.loc[(1, 0), "forecaster"] == pytest.approx(rmse(first[..., 0], rows[900:, :, 0]), rel=1e-5)
    assert scores.loc[(3, 1), "last value"] == pytest.approx(rmse(rows[899:-3, :, 1], rows[902:, :, 1]))
    assert scores.loc[(3, 1), "seasonal naive"] == pytest.approx(rmse(rows[892:-10, :, 1], rows[902:, :, 1]))
    design = np.stack([np.ones((997, 5)), *(rows[3 - lag : -lag, :, 0] for lag in (1, 2, 3))], axis=-1)
    plain = [
        design[897:, one] @ np.linalg.lstsq(design[7:897, one], rows[10:900, one, 0])[0] for one in range(5)
    ]
    assert scores.loc[(1, 0), "autoregression"] == pytest.approx(
        rmse(np.transpose(plain), rows[900:, :, 0]), rel=1e-4
    )
    assert scores["coverage"].between(0.85, 0.95).all()


@settings(max_examples=20)
@given(
    length=st.sampled_from([7, 25, 150, 300]),
    width=st.integers(1, 6),
    weight=st.sampled_from([0, 0.8, 0.97, -0.9]),
)
def test_long_horizons_stay_near_stationary_data(length, width, weight):
    rows = autoregressive((200 + length, width), weight, seed=length)[200:]
    path = ta.Forecaster().fit(rows).predict(600)
    # A short history cannot tell a slow swing from growth, so there only the stated limit holds.
    ranges = 1 if length > 100 else 4
    assert (np.abs(path - rows.mean(axis=0)) <= ranges * np.ptp(rows, axis=0)).all()


def test_constant_empty_and_late_series():
    rows = autoregressive((100, 4))
    rows[:, 0], rows[:, 1], rows[:70, 2] = 290.15, np.nan, np.nan
    model = ta.Forecaster().fit(rows)
    for values in (model.predict(5), *model.predict_interval(5)):
        assert (values[:, 0] == 290.15).all()
        assert np.isnan(values[:, 1]).all()
        assert np.isfinite(values[:, 2:]).all()
    later = 1000 + autoregressive((30, 4), seed=1)
    later[:, [0, 2, 3]] -= 1000
    assert abs(model.partial_fit(later).predict(1)[0, 1] - 1000) < 5
    assert (ta.Forecaster().fit(np.zeros((20, 2, 2))).predict(3) == 0).all()


def test_counts_are_never_negative():
    rows = np.random.default_rng(0).poisson(0.3, (200, 4))
    assert ta.Forecaster().fit(rows).predict_interval(10)[0].min() == 0


def test_a_masked_value_changes_nothing():
    rows = autoregressive((80, 3))
    mask = np.random.default_rng(0).random(rows.shape) < 0.2
    masked = ta.Forecaster().fit(np.ma.array(np.where(mask, np.inf, rows), mask=mask))
    np.testing.assert_array_equal(
        masked.predict(3), ta.Forecaster().fit(np.where(mask, np.nan, rows)).predict(3)
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_forecaster_goes_on_to_the_same_bits(tmp_path, method):
    rows = coupled(140)
    settings = {
        "rank": 2,
        "method": method,
        "coordinates": np.arange(12),
        "similarity_weight": 0.5,
        "half_life": 99,
    }
    model = ta.Forecaster(**settings, n_jobs=1).fit(rows[:100]).partial_fit(rows[100:120])
    model.save(tmp_path / "model.npz")
    loaded = ta.load(tmp_path / "model.npz").set_params(n_jobs=3)
    for each in (model, loaded):
        each.partial_fit(rows[120:130]).partial_fit(rows[:0]).partial_fit(rows[130:])
    np.testing.assert_array_equal(loaded.predict_interval(4), model.predict_interval(4))


def test_the_state_stops_growing(tmp_path):
    rows = autoregressive((12_000, 2))
    model, sizes = ta.Forecaster(rank="full").fit(rows[:200]), []
    for _ in range(2):
        model.partial_fit(rows).save(tmp_path / "model.npz")
        sizes.append((tmp_path / "model.npz").stat().st_size)
    assert sizes[0] == sizes[1]


def test_a_batch_that_fails_leaves_the_model_as_it_was():
    rows = coupled(60)
    model = ta.Forecaster(rank="full").fit(rows)
    before = copy.deepcopy(model)
    rows[7, 2, 1] = np.inf
    with pytest.raises(ValueError, match=r"\(7, 2, 1\) is infinite"):
        model.partial_fit(rows)
    with pytest.raises(ValueError, match=r"shape \(12, 2\), and these have \(2,\)"):
        model.partial_fit(rows[0])
    np.testing.assert_array_equal(model.predict(2), before.predict(2))


def test_the_size_is_checked_before_it_is_allocated():
    rows = np.random.default_rng(0).standard_normal((12, 300))
    with pytest.raises(ValueError, match="Linking 300 locations over 3 lags takes"):
        ta.Forecaster(rank=5, max_memory=0.01).fit(rows)
    with pytest.warns(UserWarning, match="Going on at rank 0"):
        assert ta.Forecaster(max_memory=0.01).fit(rows).rank_ == 0


def test_a_marker_value_is_named():
    rows = autoregressive((100, 2))
    rows[[40, 60], 1] = -9999
    with pytest.warns(UserWarning, match="reads -9999 at 40"):
        ta.Forecaster().fit(rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": 40}, "too few times with readings: 30, where 40 lags need at least 44"),
        ({"lags": 0}, "lags must be"),
        ({"rank": -1}, "rank must be"),
        ({"method": "svd"}, "method must be"),
        ({"seasons": 24}, "two whole periods"),
        ({"similarity": np.eye(2)}, "each of the 3 locations"),
        ({"similarity": -np.ones((3, 3))}, "not negative"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ta.Forecaster(**settings).fit(autoregressive((30, 3)))
