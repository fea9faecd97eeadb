import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensoratoms.io import whole_numbers
from tensoratoms.io.cells import as_numbers
from tensoratoms.io.table import read_table
from tensoratoms.io.table_writing import write_table

PLAIN = "id,place,level,count\n007,NA,-1.5,1200\n010,Zoë,,3\n"
SAVED_AS = {
    "plain": PLAIN,
    "byte order mark, Windows lines": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac lines": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons, decimal commas": "id;place;level;count\n007;NA;-1,5;1.200\n010;Zoë;;3\n",
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";").replace("1200", "1,200"),
    "title": "Levels, by place\n\n" + PLAIN,
    "padded title": "Levels,,,\nExported,today,,\n,,,\n" + PLAIN,
    "empty rows": PLAIN.replace("1200\n", "1200\n\n,,,\n   \n") + "\n\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "spaces and case": PLAIN.replace(",", ", ").replace("id", "ID "),
    "typed numbers": 'id,place,level,count\n007,NA,\u22121.5,"1,200"\n010,Zoë,#N/A,3\n',
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(saved, way):
    frame = read_table(saved(SAVED_AS[way]), needed=["id"])
    assert list(frame) == ["id", "place", "level", "count"]
    assert frame[["id", "place"]].to_numpy().tolist() == [["007", "NA"], ["010", "Zoë"]]
    np.testing.assert_array_equal(frame[["level", "count"]], [[-1.5, 1200], [np.nan, 3]])


def test_rows_are_numbered_as_in_a_spreadsheet(saved):
    frame = read_table(saved('Title\n\nname,level\n"two\nlines",1\n\nb,about 2\n'))
    with pytest.raises(ValueError, match="Row 6, column 'level': 'about 2' is not a number"):
        as_numbers(frame["level"])


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(saved):
    path = saved("name;level\na;1,234\nb;2,500\n")
    with pytest.raises(ValueError, match=r"'1,234' could have a decimal mark.*--decimal"):
        as_numbers(read_table(path)["level"])
    assert read_table(path, decimal=",")["level"].tolist() == [1.234, 2.5]
    assert read_table(path, decimal=".")["level"].tolist() == [1234, 2500]


def test_marker_values_are_missing_in_any_spelling(saved):
    frame = read_table(saved("id,a,b\n-9999,-9999.0,M\n2,1,2\n"), text=["id"], missing=[-9999, "M"])
    assert frame["id"].tolist() == ["-9999", "2"]
    np.testing.assert_array_equal(frame[["a", "b"]], [[np.nan, np.nan], [1, 2]])


def test_long_quoted_texts_stay_whole(saved):
    text = 'He said: "yes; no, maybe"\n' * 20_000
    quoted = text.replace('"', '""')
    frame = read_table(saved(f'year,text\n1999,"{quoted}"\n2000,short; plain\n'), text=["text"])
    assert frame["text"].tolist() == [text, "short; plain"]


def test_one_column_keeps_its_commas_in_quotes(saved):
    assert read_table(saved('text\n"a, b"\nc; d\ne\n'))["text"].tolist() == ["a, b", "c; d", "e"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("a,b\n", "no rows of data"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has more cells than the header"),
        ("x,b\n1,2\n", "no column 'a'. Its columns are 'x', 'b'"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(text), needed=["a"])


def test_another_encoding_is_an_option(saved):
    path = saved(PLAIN, encoding="cp1252")
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1252")["place"].tolist() == ["NA", "Zoë"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
@given(values=st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8))
def test_what_is_written_reads_back(tmp_path, suffix, values):
    frame = pd.DataFrame({"id": "007", "name": 'Zoë, "the" first', "level": values})
    write_table(frame, tmp_path / f"out{suffix}")
    back = read_table(tmp_path / f"out{suffix}")
    assert back[["id", "name"]].to_numpy().tolist() == frame[["id", "name"]].to_numpy().tolist()
    np.testing.assert_allclose(back["level"], values, rtol=1e-14, atol=1e-14)


def test_labels_never_become_formulas(tmp_path):
    write_table(
        pd.DataFrame({"=name": ["=1+1", "@x", "-a", "-3", "fine"], "level": -1}), tmp_path / "out.csv"
    )
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=name,level", "'=1+1,-1", "'@x,-1", "'-a,-1", "-3,-1", "fine,-1"]


# Further down than the rows that decide how a column is parsed.
LATE = {
    "another word for a gap": ("1.5", "n/a", np.nan),
    "a thousands separator": ("1.5", '"1,234.5"', 1234.5),
    "a typed minus": ("1.5", "\u22122.5", -2.5),
    "a fraction among whole numbers": ("12", "2.5", 2.5),
    "every digit": ("1.5", "0.00000000000000012345678901234567", 1.2345678901234567e-16),
}


@pytest.mark.parametrize("case", LATE)
def test_a_late_cell_follows_the_same_rules(saved, case):
    usual, late, expected = LATE[case]
    frame = read_table(saved("name,level\n" + f"a,{usual}\n" * 300 + f"b,{late}\n"))
    np.testing.assert_array_equal(frame["level"], [float(usual)] * 300 + [expected])


def test_late_identifiers_keep_their_zeros(saved):
    assert read_table(saved("zip,level\n" + "35004,1.5\n" * 300 + "06001,2\n"))["zip"].iloc[-1] == "06001"
    # pandas types each long run of rows on its own.
    frame = read_table(saved("id,level\nA1,1.5\n" + "007,1.5\n" * 600_000), text=["id"])
    assert set(frame["id"]) == {"A1", "007"}


def test_a_late_point_among_decimal_commas_is_no_decimal_mark(saved):
    frame = read_table(saved("name;level;count\n" + "a;1,5;7\n" * 300 + "b;1.234;2.500\n"))
    assert frame.iloc[-1].tolist() == ["b", 1234, 2500]


def test_words_that_pandas_would_convert_stay_text(saved):
    frame = read_table(saved("a,b,c,level\nTrue,NA,1e3,1.5\nFalse,None,inf,2\n"), text=["a", "b", "c"])
    assert frame[["a", "b", "c"]].to_numpy().tolist() == [["True", "NA", "1e3"], ["False", "None", "inf"]]


def test_json_numbers_among_words_are_numbers(saved):
    path = saved('{"level": 1.5}\n{"level": "n/a"}\n{"level": -9999}\n{"level": "2"}\n', "table.jsonl")
    np.testing.assert_array_equal(read_table(path, missing=[-9999])["level"], [1.5, np.nan, np.nan, 2])


@pytest.mark.parametrize("levels", ["", ",0.5"])
@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ("-17", -17),
        ("17\n\n,\n", 17),
        ("NA", np.nan),
        ("2.25", 2.25),
        ('"1,200.5"', 1200.5),
        ("007", "007"),
        (' "07"', "07"),
        ("1234567890123456", "1234567890123456"),
        ("True", "True"),
    ],
)
def test_whole_numbers_may_go_on_as_something_else(saved, levels, late, expected):
    rows = [f"05:{k % 60:02}{levels},{k}" for k in range(150)]
    header = "time,level,count" if levels else "time,count"
    frame = read_table(saved("\n".join([header, *rows, f"06:00{levels},{late}"])), text=["time"])
    counts = [*map(type(expected), range(150)), expected]
    np.testing.assert_equal(frame["count"].tolist(), counts)
    assert frame["count"].dtype.kind == pd.Series(counts).dtype.kind
    assert frame.index[-1] == 152


def test_a_late_point_among_whole_numbers_is_not_guessed(saved):
    frame = read_table(saved("place;count\n" + "here;12\n" * 150 + "there;1.234\n"))
    with pytest.raises(ValueError, match=r"Row 152.*thousands separator"):
        as_numbers(frame["count"])


def test_an_identifier_is_noticed_wherever_the_blocks_end(saved, monkeypatch):
    path = saved("place,code\n" + "here,12\n" * 150 + "there,07\nhere,12\n")
    for size in range(1, 40):
        monkeypatch.setattr(whole_numbers, "_BLOCK_BYTES", size)
        assert read_table(path)["code"].iloc[-2] == "07"
