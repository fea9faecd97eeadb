import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensoratoms.io.dates import parse_dates, plain_iso_dates
from tensoratoms.io.time_grid import time_grid

DAYS = pd.date_range("2020-04-01", "2020-10-01")


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%d-%m-%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_one_format_serves_the_whole_column(layout):
    assert parse_dates(DAYS.strftime(layout)).equals(DAYS)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([1946, np.nan], {}, ["1946-01-01", None]),
        (["2020-03", "NA"], {}, ["2020-03-01", None]),
        (["2020Q4", "2021 Q1"], {}, ["2020-10-01", "2021-01-01"]),
        (["01/02/2024"], {"day_first": True}, ["2024-02-01"]),
        (["01/02/2024"], {"day_first": False}, ["2024-01-02"]),
        ([43931.25], {"date_format": "excel"}, ["2020-04-10 06:00"]),
        ([86400], {"date_format": "unix"}, ["1970-01-02"]),
        (["2020-10-24T00:00+02:00", "2020-10-26T00:00+01:00"], {}, ["2020-10-24", "2020-10-26"]),
    ],
)
def test_other_spellings(cells, options, expected):
    assert parse_dates(cells, **options).equals(pd.DatetimeIndex(expected))


def test_the_hour_that_comes_twice_is_two_hours():
    marked = parse_dates(["2020-10-25 02:00+02:00", "2020-10-25 02:00+01:00"])
    local = parse_dates(["2020-10-25 02:00", "2020-10-25 02:00"], timezone="Europe/Paris")
    assert list(marked) == list(local) == list(pd.date_range("2020-10-25", periods=2, freq="h", tz="UTC"))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["01/02/2024", "01/03/2024"], {}, "Row 1: '01/02/2024' could have the day or the month first"),
        (["2020-01-01", "2020-01-02", "Total"], {}, "Row 3: 'Total' is not a date"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], {}, "Row 3: '01/15/2020' is not a date"),
        (["2020-01-01", "2020-01-02", "today"], {}, "'today' is not a date"),
        (["2020-01-01 01:00Z", "2020-01-01 02:00"], {}, "has an offset"),
        (["2020-03-29 02:30"], {"timezone": "Europe/Paris"}, "does not exist"),
        (["2020-03-29"], {"timezone": "Paris"}, "No time zone"),
    ],
)
def test_faults_are_named(cells, options, message):
    with pytest.raises(ValueError, match=message):
        parse_dates(cells, **options)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("step", ["15min", "h", "D", "B", "W", "MS", "ME", "QS", "YS", "YE"])
@given(skipped=st.sets(st.integers(1, 38), max_size=8))
def test_the_grid_goes_on_as_the_calendar_does(step, zone, skipped):
    times = pd.date_range("2020-10-24", periods=45, freq=step, tz=zone)
    kept = np.delete(np.arange(40), sorted(skipped))
    grid = time_grid(times[kept])
    np.testing.assert_array_equal(grid.positions(times[kept]), kept)
    assert list(grid.labels(0, 45)) == list(times)


def test_monthly_means_stamped_in_mid_month_are_monthly():
    times = pd.DatetimeIndex(["2010-01-16 12:00", "2010-02-15", "2010-03-16 12:00", "2010-04-16"])
    assert time_grid(times).positions(times).tolist() == [0, 1, 2, 3]
    assert time_grid(times).seasons() == (12,)


def test_a_stray_time_is_named():
    times = pd.date_range("2020-01-01", periods=30, freq="h").append(pd.DatetimeIndex(["2020-01-01 05:30"]))
    with pytest.raises(ValueError, match="mostly 1 hour apart, but 2020-01-01 05:30:00 falls between"):
        time_grid(times).positions(times)


def test_weeks_start_on_monday_and_hours_on_the_local_clock():
    assert time_grid(DAYS, "1w").labels(0, 1)[0] == pd.Timestamp("2020-03-30")
    times = pd.DatetimeIndex(["2020-01-01 10:10"], tz="Asia/Kolkata")
    assert time_grid(times, "1 hour").labels(0, 1)[0] == times[0].replace(minute=0)


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-02-29", "2024-02-29T00:00"),
        ("1850-03-01T07:05", "1850-03-01T07:05"),
        ("2024-03-01 23:59:58.25", "2024-03-01T23:59:58.25"),
        ("2024-03-01 00:00:00.123456000", "2024-03-01T00:00:00.123456"),
        *((cell, None) for cell in ["2023-02-29", "2024-03-01 25:00", "2024-03-01 10:00+02:00"]),
        *((cell, None) for cell in ["2024-03-01 10:00Z", "20240301", "", None]),
    ],
)
def test_plain_dates_do_not_depend_on_how_text_is_stored(storage, cell, expected):
    if storage == "pyarrow":
        pytest.importorskip("pyarrow")
    dates = plain_iso_dates(pd.Series(["2024-01-01", cell], dtype=pd.StringDtype(storage)))
    if expected is None:
        assert dates is None
    else:
        np.testing.assert_array_equal(dates, np.array(["2024-01-01", expected], "M8[us]"))
