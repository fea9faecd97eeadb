import numpy as np
import pandas as pd
import pytest

import tensoratoms as ta
from tensoratoms.io.places import read_coordinates, read_similarity
from tensoratoms.io.table_writing import write_table


@pytest.fixture
def opened(tmp_path):
    def open_rows(rows, columns=("day", "place"), **options):
        frame = pd.DataFrame(rows, columns=columns).assign(level=np.arange(len(rows)) + 0.5)
        frame.to_csv(tmp_path / "table.csv", index=False)
        return ta.open(tmp_path / "table.csv", index=list(columns), **options)

    return open_rows


@pytest.mark.parametrize("count", [False, True])
@pytest.mark.parametrize("odd", ["ST. LOUIS", "St Louis", "St. Louis.", "St-Louis", "\uff33t. Louis"])
def test_another_spelling_is_named_merged_or_kept(opened, odd, count):
    rows = [(1, "St. Louis"), (1, "Oslo"), (2, odd), (3, "St. Louis")]
    with pytest.warns(UserWarning, match=r"'St. Louis' \(row 2\) and .* \(row 4\).*--spellings merge"):
        assert opened(rows, count=count).shape == (3, 3)
    assert opened(rows, count=count, spellings="keep").shape == (3, 3)
    merged = opened(rows, count=count, spellings="merge", values="level")
    assert merged.axes[1].labels.tolist() == ["Oslo", "St. Louis"]
    assert np.asarray(merged)[:, 1].tolist() == [0.5, 2.5, 3.5]


def test_honest_lookalikes_get_no_warning(opened):
    assert opened([(day, gas) for day in (1, 2) for gas in ("Co", "CO")]).shape == (2, 2)
    signs = ["C", "C++", "C#", "A", "A+", "A-", "1-11", "11-1", "1.5x", "15x", ".", "?", "-x", "x"]
    assert opened(list(enumerate(signs)), count=True).shape == (14, 14)
    keys = ["aBc1", "abC1", *(f"k{number}Q" for number in range(200))]
    assert opened(list(enumerate(keys)), count=True).shape == (202, 202)


@pytest.mark.parametrize("name", ["date", "Order Date", "startDate", "time"])
@pytest.mark.parametrize("first", ["45362", "45362.25", "45362,25"])
def test_serial_dates_are_pointed_out(opened, name, first):
    rows = [(first, "a"), ("45363", "a")]
    with pytest.warns(UserWarning, match="row 2.*2024-03-11, add --date-format excel"):
        opened(rows, (name, "place"))
    dates = opened(rows, (name, "place"), date_format="excel").indexes[0]
    assert dates[-1] == pd.Timestamp("2024-03-12")


@pytest.mark.parametrize(
    ("name", "start"), [("zip", 45362), ("time_s", 45362), ("candidate", 45362), ("day", 1)]
)
def test_other_numbers_are_not_taken_for_dates(opened, name, start):
    assert opened([(start, "a"), (start + 1, "a")], (name, "place")).indexes[0].tolist() == [start, start + 1]


@pytest.mark.parametrize("suffix", [".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".pq"])
def test_every_kind_of_table_opens(tmp_path, suffix):
    write_table(pd.DataFrame({"day": [2, 1], "level": [0.5, 1.5]}), path := tmp_path / f"table{suffix}")
    np.testing.assert_array_equal(ta.open(path, index="day"), [[1.5], [0.5]])


def test_a_model_finds_its_labels_and_columns_by_name(tmp_path):
    rows = pd.MultiIndex.from_product([range(9), ["a", "b", "c"]], names=["day", "place"])
    frame = pd.DataFrame(np.random.default_rng(0).random((27, 2)), rows, ["rain", "wind"])
    frame.to_csv(path := tmp_path / "table.csv")
    model = ta.OnlineTucker(1, random_state=0).fit(ta.open(path, index=["day", "place"]))
    expected = frame.to_numpy(copy=True).reshape(9, 3, 2)
    expected[:, 0] = np.nan
    frame[["wind", "rain"]].drop("a", level="place").to_csv(path)
    np.testing.assert_array_equal(ta.open(path, like=model), expected)
    frame.rename({"a": "z"}).to_csv(path)
    with pytest.raises(ValueError, match="has not seen the place 'z'"):
        ta.open(path, like=model)


def test_places_are_spelled_as_in_a_long_table(tmp_path):
    (path := tmp_path / "places.csv").write_text("place,Le\u00a0Mans\nLe\u00a0Mans ,1\n", encoding="utf-8")
    assert read_similarity(path).to_dict() == {"Le Mans": {"Le Mans": 1}}
    assert read_coordinates(path, "place").index.tolist() == ["Le Mans"]
