import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

LONG = ("--time", "date", "--location", "station")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def readings(times, stations=("007", "=b")):
    index = pd.MultiIndex.from_product([times, stations], names=["date", "station"])
    noise = np.random.default_rng(0).standard_normal((len(index), 2))
    return pd.DataFrame(np.add(noise, [10, 1000]), index, ["rain", "wind"]).reset_index()


def result():
    return pd.read_csv("forecast.csv", dtype={"station": str})


def test_day_first_rows_give_a_dated_table_a_backtest_and_a_plot(run):
    readings(pd.date_range("2020-04-01", "2020-10-01").strftime("%d-%m-%Y")).to_csv(
        "in.csv", sep=";", decimal=",", index=False
    )
    done = run("forecast", "in.csv", *LONG, "--horizon", 2)
    assert (done.code, done.err) == (0, "")
    assert all(word in done.out for word in ("last value", "seasonal naive", "autoregression", "coverage"))
    table = result()
    assert list(table) == ["date", "station", "variable", "forecast", "lower", "upper"]
    assert table.iloc[:4, :3].to_numpy().tolist() == [
        ["2020-10-02", station, name] for station in ("007", "'=b") for name in ("rain", "wind")
    ]
    np.testing.assert_allclose(table["forecast"], [10, 1000] * 4, atol=1)
    assert ((table["lower"] < table["forecast"]) & (table["forecast"] < table["upper"])).all()
    with Image.open("forecast.png") as picture:
        assert picture.width > 1000


def test_month_starts_go_on_in_a_wide_table(run):
    readings(pd.date_range(end="2014-12-01", periods=24, freq="MS"), ["a"]).drop(columns="station").to_csv(
        "in.csv", index=False
    )
    done = run("forecast", "in.csv", "--time", "date", "--horizon", 3)
    assert (done.code, done.err) == (0, "")
    assert "24 steps of 1 month" in done.out
    assert result()["date"].unique().tolist() == ["2015-01-01", "2015-02-01", "2015-03-01"]


def test_a_clock_change_is_two_consecutive_hours(run):
    hours = pd.date_range("2020-10-24", periods=40, freq="h", tz="Europe/Paris")
    readings([hour.isoformat() for hour in hours]).to_csv("in.csv", index=False)
    assert "40 steps of 1 hour" in run("forecast", "in.csv", *LONG, "--no-backtest", "--horizon", 1).out
    assert pd.Timestamp(result()["date"][0]) == hours[-1] + pd.Timedelta(hours=1)


def test_a_saved_forecaster_takes_new_rows_once_in_any_order(run):
    table = readings(pd.bdate_range("2020-01-02", periods=63))
    table.loc[[5, 124], "wind"] = -9999
    table[:120].to_csv("old.csv", index=False)
    table[120:].iloc[::-1, ::-1].to_csv("new.csv", index=False)  # A Thursday, a Friday and a Monday.
    run("forecast", "old.csv", *LONG, "--missing-value", -9999, "--no-backtest", "--save", "m.npz")
    assert "Learned 3 new steps" in run("forecast", "new.csv", "--model", "m.npz", "--save", "m.npz").out
    first = result()
    assert first["date"][0] == "2020-03-31"
    np.testing.assert_allclose(first["forecast"], [10, 1000] * 14, atol=2)
    assert "Learned 0 new steps" in run("forecast", "new.csv", "--model", "m.npz").out
    pd.testing.assert_frame_equal(result(), first)


def test_a_column_of_variables_and_a_table_of_coordinates(run):
    table = readings(range(1950, 2000), ["a", "b", "c"]).melt(["date", "station"], var_name="what")
    table.to_csv("in.csv", index=False)
    pd.DataFrame({"station": ["c", "b", "a"], "lat": [1, 2, 3], "lon": 5}).to_csv("places.csv", index=False)
    done = run("forecast", "in.csv", *LONG, "--variable", "what", "--coordinates", "places.csv", "--rank", 2)
    assert (done.code, done.err) == (0, "")
    assert result().iloc[1, :3].tolist() == [2000, "a", "wind"]


def test_netcdf_with_land_and_a_bare_array(run):
    values = np.random.default_rng(0).standard_normal((40, 2, 3))
    np.save("in.npy", values)
    assert run("forecast", "in.npy", "--horizon", 1).code == 0
    assert result().iloc[-1, :3].tolist() == [40, 1, 2]
    values[:, 0, 0] = np.nan
    axes = {"time": pd.date_range("2020-01-01", periods=40), "lat": [10.0, 20], "lon": [1.0, 2, 3]}
    xr.DataArray(values, axes, name="heat").to_netcdf("in.nc", engine="scipy")
    assert "Left out 1 series" in run("forecast", "in.nc", "--horizon", 1).out
    assert result().iloc[0, :3].tolist() == ["2020-02-10", 10, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--time date"),
        (("--time", "day"), "no column 'day'"),
        (("--time", "date"), "duplicates"),
        (("--time", "station", "--location", "date"), "The first axis must be time"),
        ((*LONG, "--lags", 30), "too few times"),
        ((*LONG, "--horizon", 0), "horizon"),
        ((*LONG, "--level", 90), "such as 0.9"),
        ((*LONG, "-o", "in.csv"), "also an input"),
        ((*LONG, "-o", "out.xlsx"), "End its name in .csv"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(run, tmp_path, arguments, message):
    readings(pd.date_range("2020-01-01", periods=20)).to_csv("in.csv", index=False)
    done = run("forecast", "in.csv", *arguments)
    assert done.code == 1
    assert message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
