import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensoratoms.io.long_table import LongTable, open_table

MESSY = """date,station,note,rain,wind
2020-01-04,010,late,4,40
2020-01-01,007,,1,-9999
2020-01-02,007,wet,2,20
2020-01-04,007,,3,30
"""
NAN = np.nan


@pytest.fixture
def path(tmp_path):
    (tmp_path / "long.csv").write_text(MESSY)
    return tmp_path / "long.csv"


def test_labels_survive_and_absent_rows_are_missing(path):
    table = open_table(path, ["date", "station"], missing=[-9999])
    assert [(axis.name, axis.kind) for axis in table.axes] == [
        ("date", "time"),
        ("station", "category"),
        ("variable", "category"),
    ]
    assert table.indexes[0].equals(pd.date_range("2020-01-01", "2020-01-04"))
    assert table.axes[1].labels.tolist() == ["007", "010"]
    np.testing.assert_array_equal(np.asarray(table)[..., 0], [[1, NAN], [2, NAN], [NAN, NAN], [3, 4]])
    np.testing.assert_array_equal(table.read(0, 2)[:, 0, 1], [NAN, 20])


def test_absent_counts_are_zero(path):
    table = open_table(path, ["date", "station"], "rain", absent=0)
    np.testing.assert_array_equal(table, [[1, 0], [2, 0], [0, 0], [3, 4]])


def test_duplicates_are_named_or_merged(path):
    path.write_text(MESSY + "2020-01-02,007,,6,20\n2020-01-04,007,,3,30\n")
    with pytest.raises(
        ValueError, match=r"Rows 4 and 6 are duplicates.*date 2020-01-02, station 007 \(1 in all"
    ):
        open_table(path, ["date", "station"])
    merged = [
        np.asarray(open_table(path, ["date", "station"], "rain", duplicates=rule))[1, 0]
        for rule in ("mean", "sum", "last")
    ]
    assert merged == [4, 8, 6]


def test_a_repeated_clock_time_is_settled_by_the_zone(path):
    hours = ["01:00", "02:00", "02:00", "03:00"]
    rows = [f"2020-10-25 {hour},{station},{value}" for station in "ab" for value, hour in enumerate(hours)]
    path.write_text("\n".join(["time,station,value", *rows]))
    with pytest.raises(ValueError, match="--timezone"):
        open_table(path, ["time", "station"])
    np.testing.assert_array_equal(
        np.asarray(open_table(path, ["time", "station"], timezone="Europe/Paris")).T, [range(4)] * 2
    )


def test_rows_are_averaged_into_steps(path):
    np.testing.assert_array_equal(open_table(path, "date", "rain", every="1month"), [[2.5]])


def test_files_join_by_column_name(path):
    (later := path.with_name("later.csv")).write_text("wind,rain,station,date\n50,5,010,2020-01-05\n")
    assert np.asarray(open_table([path, later], ["date", "station"]))[-1, 1].tolist() == [5, 50]


def test_the_way_back_keeps_the_other_columns(path):
    table = open_table(path, ["date", "station"])
    frame = table.to_frame(np.nan_to_num(np.asarray(table), nan=-1))
    assert list(frame) == ["date", "station", "note", "rain", "wind"]
    assert frame["rain"].tolist() == [1, -1, 2, -1, -1, -1, 3, 4]
    assert frame["note"].dropna().to_dict() == {2: "wet", 7: "late"}


def test_a_dirty_cell_does_not_drop_its_column(path):
    path.write_text(MESSY.replace(",20\n", ",calm\n"))
    with pytest.raises(ValueError, match="Row 4, column 'wind': 'calm' is not a number"):
        open_table(path, ["date", "station"])


def test_an_absurd_tensor_is_refused():
    frame = pd.DataFrame(dict.fromkeys("abcv", np.arange(5000)))
    with pytest.raises(ValueError, match="5,000 x 5,000 x 5,000 combinations"):
        LongTable(frame, ["a", "b", "c"])


@given(st.dictionaries(st.tuples(st.integers(0, 12), st.integers(0, 12)), st.floats(-9, 9), min_size=1))
def test_against_a_pivot(cells):
    frame = pd.DataFrame([(*key, value) for key, value in cells.items()], columns=["a", "b", "v"])
    expected = frame.pivot(index="a", columns="b", values="v")
    np.testing.assert_array_equal(
        LongTable(frame.assign(b="s" + frame["b"].astype(str)), ["a", "b"]), expected
    )
