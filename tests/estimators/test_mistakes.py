"""Errors say what is wrong and what to try."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from estimators.planted import fingerprint, in_batches, planted
from numpy.testing import assert_array_equal

import tensoratoms as ta

SAMPLES = planted((4, 5), 30, noise=0.1)[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"rank": rank}, "rank") for rank in (0, -1, 2.5, True, "3", (2, 2, 2), 10**9, [[2], [2, 2]])),
        *(({"alpha": alpha}, "alpha") for alpha in (-1, np.nan, np.inf, "big", None)),
        *(({"merge": merge}, "merge") for merge in ([(0, 2)], [(0, 1), (1,)], (0, 1), "0,1", [()], 1)),
        *(
            ({"init": init}, "init")
            for init in ("svd", [], None, [np.ones((4, 2))], [np.ones(4), np.ones(5)])
        ),
        ({"init": [np.ones((4, 2)), np.ones((5, 2))], "rank": 3}, r"\(4, 3\), \(5, 3\)"),
        ({"init": [np.ones((4, 2)), np.full((5, 2), np.nan)]}, "init holds NaN"),
        ({"scale": 0}, "scale"),
        ({"constraint": "positive"}, "constraint must be one of .*'nonnegative'"),
        ({"constraint": [None]}, "constraint has 1 entries, but samples have 2"),
        ({"constraint": "fixed"}, "init='dct'"),
        ({"constraint": "orthogonal", "rank": 5}, "at most its size, 4|constraint must be"),
        ({"positive_code": "yes"}, "positive_code"),
        ({"ridge": 0.1}, "alpha > 0"),
        ({"ridge": -1, "alpha": 1}, "ridge"),
        ({"radius": 0}, "radius"),
        ({"sparsity": 1}, "sparsity"),
        ({"center": "mean"}, "center"),
        ({"schedule": 0.5}, r"Power\(beta\)"),
        ({"batch_size": 0}, "batch_size"),
        ({"max_epochs": 0}, "max_epochs"),
        ({"tol": -1}, "tol"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"callback": 3}, "callback"),
        ({"random_state": "seed"}, "seed"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_setting_is_named(estimator, options, message):
    model = estimator(**options)
    for method in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match=message):
            method(SAMPLES)
    assert not hasattr(model, "factors_")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(5), r"\(5,\).*X\[None\]"),
        (3.0, "array of samples"),
        (np.ones((0, 4, 5)), "no samples"),
        (np.ones((4, 0, 5)), r"\(4, 0, 5\)"),
        (SAMPLES + 1j, "Complex"),
        (np.full((3, 3), "a"), "real numbers"),
        ("movie.tif", r"tensoratoms\.open"),
        ([SAMPLES[:10], SAMPLES[10:]], r"iter\(batches\)"),
        (SAMPLES * 1e200, "beyond 1e100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(data)


@pytest.mark.parametrize("shape", [(4, 9), (20,), (5, 4), (4, 5, 1)], ids=str)
@pytest.mark.parametrize("method", ["partial_fit", "transform", "encode", "impute", "score"])
def test_another_sample_shape_shows_both(estimator, shape, method):
    model = estimator(2, tol=0.1).fit(SAMPLES)
    with pytest.raises(ValueError, match=r"\(4, 5\)") as caught:
        getattr(model, method)(np.ones((6, *shape)))
    assert str(shape) in str(caught.value)


def test_mistakes_with_iterators(estimator):
    with pytest.raises(ValueError, match=r"Batch 2 .*\(4, 3\).*\(4, 5\)"):
        estimator().fit(iter([SAMPLES, SAMPLES[..., :3]]))
    with pytest.raises(ValueError, match="make a new one"):
        estimator().fit(iter([]))
    with pytest.raises(ValueError, match="twice"):
        estimator().fit_transform(in_batches(SAMPLES, 10))
    with pytest.raises(ValueError, match="partial_fit"):
        estimator().fit(in_batches(SAMPLES, 10), resume=True)


def test_a_stream_that_breaks_keeps_what_it_gave(estimator):
    def broken():
        yield from in_batches(SAMPLES, 10)
        raise OSError("The disk is gone.")

    model = estimator(2, random_state=0)
    with pytest.raises(OSError, match="disk"):
        model.fit(broken())
    assert model.n_samples_seen_ == 30


def test_codes_of_another_shape(estimator):
    with pytest.raises(ValueError, match=r"Expected codes.*\(30, 7\)"):
        estimator(2).fit(SAMPLES).inverse_transform(np.ones((30, 7)))


def test_resuming_on_other_data(estimator):
    with pytest.raises(ValueError, match=r"\(30, 4, 5\).*\(20, 4, 5\)"):
        estimator(2).fit(SAMPLES).fit(SAMPLES[:20], resume=True)


@pytest.mark.parametrize("change", [{"rank": 3}, {"merge": [(0, 1)]}, {"center": True}], ids=str)
def test_the_models_form_cannot_change_during_learning(estimator, change):
    model = estimator(2).partial_fit(SAMPLES)
    before = fingerprint(model)
    with pytest.raises(ValueError, match="Call fit to start again"):
        model.set_params(**change).partial_fit(SAMPLES)
    assert fingerprint(model) == before


def test_a_refit_that_fails_at_once_keeps_the_old_model(estimator):
    model = estimator(2).fit(SAMPLES)
    codes = model.transform(SAMPLES)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((5, 3), np.inf))
    assert_array_equal(model.transform(SAMPLES), codes)
    assert model.n_features_in_ == 4


@pytest.mark.parametrize(
    ("schedule", "value"), [(ta.Power, 0), (ta.Power, 1.5), (ta.HalfLife, 0), (ta.HalfLife, np.nan)]
)
def test_bad_schedules(schedule, value):
    with pytest.raises(ValueError, match=schedule.__name__):
        schedule(value)


def test_labelled_samples_must_line_up_with_the_model(estimator):
    coordinates = {"lat": [0.0, 1.0, 2.0], "station": ["a", "b", "c"]}
    values = np.random.default_rng(0).random((30, 3, 3))
    samples = xr.DataArray(values, dims=("time", "lat", "station"), coords=coordinates)
    model = estimator(2, random_state=0).fit(samples)
    for wrong, message in [
        (samples.sel(station=["b", "a", "c"]), "has 'a' where these samples have 'b'"),
        (samples.assign_coords(station=["a", "b", "d"]), "has 'c' where these samples have 'd'"),
        (samples.sortby("lat", ascending=False), "Along 'lat'"),
        (samples.transpose("time", "station", "lat"), "Transpose"),
    ]:
        for method in model.transform, model.partial_fit:
            with pytest.raises(ValueError, match=message):
                method(wrong)
    elsewhere = samples.assign_coords(lat=[5.0, 6.0, 7.0])
    assert np.array_equal(model.transform(elsewhere), model.transform(values))


def test_numeric_labels_line_up_whatever_their_type():
    values, latitudes = np.random.default_rng(0).random((30, 3, 2)), np.array([0.1, 0.2, 0.3])
    samples = xr.DataArray(values, {"lat": latitudes, "station": [1, 2]}, ("time", "lat", "station"))
    model = ta.OnlineCP(2, random_state=0).fit(samples)
    retyped = samples.assign_coords(lat=latitudes.astype(np.float32), station=[1.0, 2.0])
    assert np.array_equal(model.transform(retyped), model.transform(values))
    with pytest.raises(ValueError, match="Along 'lat'"):
        model.transform(retyped.sortby("lat", ascending=False))


def test_labels_of_any_kind_become_text():
    values = np.random.default_rng(0).random((30, 2, 2))
    samples = xr.DataArray(values, {"y": [5, 6], "x": np.array(["é".encode(), b"b"])}, ("time", "y", "x"))
    assert ta.OnlineCP(1).fit(samples).axes_[1].labels.tolist() == ["é", "b"]
    stacked = samples.assign_coords(x=[7, 8]).stack(pixel=("y", "x"))
    assert ta.OnlineCP(1).fit(stacked).axes_[0].labels[1] == "(5, 8)"
    table = pd.DataFrame(values.reshape(30, 4), columns=pd.MultiIndex.from_product([["a", "b"], ["c", "d"]]))
    assert ta.OnlineCP(1).fit(table).axes_[0].labels[1] == "('a', 'd')"
