"""Labelled histories give labelled forecasts, matched by name."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tensoratoms as ta

DAYS = pd.date_range("2020-01-01", periods=63, name="date")
CUBE = xr.DataArray(
    np.random.default_rng(0).standard_normal((63, 3, 2)).cumsum(axis=0),
    {"date": DAYS, "station": ["007", "b", "a"], "quantity": ["rain", "wind"]},
    name="reading",
)
FORMS = {
    "xarray": lambda cube: cube,
    "dataset": lambda cube: cube.to_dataset("quantity"),
    "long": lambda cube: cube.to_dataset("quantity").to_dataframe(),
    "wide": lambda cube: cube.stack(series=["station", "quantity"]).to_pandas(),
    "series": lambda cube: cube.to_series(),
}


@pytest.fixture(scope="module")
def expected():
    model = ta.Forecaster(rank="full", seasons=7).fit(CUBE.values[:50]).partial_fit(CUBE.values[50:60])
    return CUBE[60:].copy(data=model.predict(3))


@pytest.mark.parametrize("form", FORMS)
def test_output_has_the_form_and_labels_of_the_input(form, expected, tmp_path):
    ta.Forecaster(rank="full").fit(FORMS[form](CUBE[:50])).save(tmp_path / "model.npz")
    model = ta.load(tmp_path / "model.npz").partial_fit(FORMS[form](CUBE[59:49:-1, ::-1, ::-1]))
    forecast, wanted = model.predict(3), FORMS[form](expected)
    if form in ("xarray", "dataset"):
        xr.testing.assert_allclose(forecast, wanted)
    else:
        assert list(forecast.index) == list(wanted.index)
        assert [list(axis) for axis in forecast.axes] == [list(axis) for axis in wanted.axes]
        np.testing.assert_allclose(forecast, wanted)


def test_axes_are_matched_by_name(expected):
    model = ta.Forecaster(rank="full").fit(CUBE[:50].transpose("station", "date", "quantity"))
    xr.testing.assert_allclose(model.partial_fit(CUBE[50:60].T).predict(3), expected)


def test_the_same_day_twice_counts_once():
    once = ta.Forecaster().fit(CUBE[:50]).partial_fit(CUBE[50:51]).partial_fit(CUBE[51:53])
    twice = (
        ta.Forecaster()
        .fit(CUBE[:50])
        .partial_fit(CUBE[50:51])
        .partial_fit(CUBE[50:51])
        .partial_fit(CUBE[:53])
    )
    assert twice.n_steps_seen_ == 53
    xr.testing.assert_identical(once.predict(2), twice.predict(2))


def test_a_reading_that_comes_late_starts_the_forecast():
    model = ta.Forecaster().fit(CUBE[:50]).partial_fit(CUBE[50:51, :2])
    before = model.predict(1)[0, 2]
    assert (model.partial_fit(CUBE[50:51, 2:] + 5).predict(1)[0, 2] > before + 1).all()


def test_skipped_days_are_gaps():
    gappy = CUBE.where(~CUBE.date.isin(DAYS[[20, 21, 50]]))
    full = ta.Forecaster().fit(gappy[:50]).partial_fit(gappy[50:])
    short = ta.Forecaster().fit(gappy[:50].dropna("date")).partial_fit(gappy[51:])
    xr.testing.assert_identical(full.predict(2), short.predict(2))


def test_a_map_is_locations_and_not_variables():
    model = ta.Forecaster(rank="full").fit(CUBE.rename(station="lat", quantity="lon"))
    assert model.coefficients_.shape == (6, 18, 1)
    assert list(model.predict_table(2)) == ["date", "lat", "lon", "forecast", "lower", "upper"]


def test_coordinates_are_matched_by_name():
    places = pd.DataFrame({"lon": [179.0, -179, 0], "lat": [0.0, 0, 0]}, ["007", "b", "a"])
    forecasts = [
        ta.Forecaster(rank="full", coordinates=given, similarity_weight=3).fit(CUBE).predict(1)
        for given in (places, places[::-1], places.assign(lon=[-1.0, 1, 180]))
    ]
    xr.testing.assert_allclose(forecasts[0], forecasts[1])
    xr.testing.assert_allclose(forecasts[0], forecasts[2])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (CUBE[50:].assign_coords(station=["007", "b", "new"]), "does not know the station 'new'"),
        (CUBE[[50, 50]], "Two rows have the time 2020-02-20"),
        (CUBE[50:51].assign_coords(date=pd.DatetimeIndex(["3020-02-20"])), "Is a date mistyped"),
        (CUBE[50:51].assign_coords(date=pd.DatetimeIndex(["2020-02-20 12:00"])), "irregular"),
    ],
)
def test_rows_that_do_not_fit_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        ta.Forecaster(rank=0).fit(CUBE[:50]).partial_fit(rows)


def test_one_step_ahead_refuses_rows_that_were_learned():
    with pytest.raises(ValueError, match="must follow the history, which ends at 2020-02-19"):
        ta.Forecaster(rank=0).fit(CUBE[:50]).one_step_ahead(CUBE[45:])
