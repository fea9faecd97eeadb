""".tns files and event tables, from Python and from the command line."""

import gzip
import shlex

import numpy as np
import pytest

import tensoratoms as ta

ENTRIES = "1 1 2 1.5\n3 2 1 -2\n1 1 2 1\n"
TENSOR = np.array([[[0, 2.5], [0, 0]], [[0, 0], [0, 0]], [[0, 0], [-2, 0]]])
EVENTS = """when,user,place,spent
2024-03-01 09:10,u2,cafe,3.5
2024-03-01 17:00,u2,cafe,2
2024-03-01 18:00,u10,gym,10
2024-03-03 08:00,u10,cafe,4
"""


def written(folder, text, name="x.tns"):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        ENTRIES,
        ENTRIES.strip(),
        "\ufeff# a title\r\n\r\n" + ENTRIES.replace("\n", "  \r\n").replace(" ", "\t"),
        "0 0 1 2.5\n2 1 0 -2 # from zero\n",
        "1e0 1.0 2 2.5\n3 2 1 -2e+00\n",
        "sptensor\n3 \n3 2 2 \n3 \n" + ENTRIES,
    ],
)
@pytest.mark.parametrize("name", ["x.tns", "X.TNS.gz"])
def test_spellings_of_one_tensor(tmp_path, text, name):
    source = ta.open(written(tmp_path, text, name))
    np.testing.assert_array_equal(source.tocoo().toarray(), TENSOR)
    np.testing.assert_array_equal(source, TENSOR)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no entries"),
        ("1 1 1\n\n2 2\n", "line 3 "),
        ("1 1 1\n2 2 2 2\n", "line 2 "),
        ("1 1.5 1\n", "line 1 "),
        ("1 -1 1\n", "line 1 "),
        ("1 1 1,5\n", "line 1 "),
        ("1 99999999999 1\n", "line 1 "),
        ("i j value\n1 1 1\n", "before a title"),
        ("sptensor\n3\n3 2\n", "three more lines"),
        ("sptensor\n3\n3 2 2\n9\n" + ENTRIES, "counts 9 entries, and 3 follow"),
        ("sptensor\n3\n2 2 2\n3\n" + ENTRIES, "entries span"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        ta.open(written(tmp_path, text))


def test_sample_axis_and_joining(tmp_path):
    paths = [written(tmp_path, ENTRIES, name) for name in ("1.tns", "2.tns")]
    np.testing.assert_array_equal(ta.open(paths), np.concatenate([TENSOR, TENSOR]))
    np.testing.assert_array_equal(ta.open(paths[0], sample_axis=-1), np.moveaxis(TENSOR, -1, 0))


def test_a_file_that_reaches_less_far_fits_the_model(tmp_path):
    model = ta.OnlineCP(1, random_state=0).fit(ta.open(written(tmp_path, ENTRIES)))
    np.testing.assert_allclose(model.transform(ta.open(written(tmp_path, "1 1 2 7\n"))), [[7]])


def test_real_files(data):
    source = ta.open(data / "formats" / "pyttb_sptensor.tns")
    assert (source.shape, source.nnz, np.asarray(source)[0, 2, 2]) == ((5, 4, 3), 18, 2)
    rows = np.loadtxt(data / "sparse" / "splatt_med.tns")
    array = ta.open(data / "sparse" / "splatt_med.tns").tocoo()
    np.testing.assert_array_equal(
        np.column_stack([*np.add(array.coords, 1), array.data]), np.unique(rows, axis=0)
    )


def test_events_are_counted_or_added(tmp_path):
    path = written(tmp_path, EVENTS, "e.csv")
    options = {"index": ["when", "user", "place"], "every": "1d", "count": True}
    counts = ta.open(path, **options)
    np.testing.assert_array_equal(counts, [[[2, 0], [0, 1]], [[0, 0], [0, 0]], [[0, 0], [1, 0]]])
    assert [axis.labels.tolist() for axis in counts.axes[1:]] == [["u2", "u10"], ["cafe", "gym"]]
    assert str(counts.axes[0].labels[1]).startswith("2024-03-02")
    assert np.asarray(ta.open(path, values="spent", **options))[0].tolist() == [[5.5, 0], [0, 10]]
    with pytest.raises(ValueError, match="two or more different"):
        ta.open(path, index="user", count=True)


def test_new_events_are_matched_by_label(tmp_path):
    old = ta.open(written(tmp_path, EVENTS, "e.csv"), index=["when", "user", "place"], count=True)
    model = ta.OnlineTucker(2, random_state=0).fit(old)
    text = "place,user,when\ngym,u10,2024-04-01\nzoo,u2,2024-04-01\n"
    with pytest.warns(UserWarning, match="1 of 2 entries"):
        codes = model.transform(ta.open(written(tmp_path, text, "new.csv"), like=model))
    np.testing.assert_allclose(model.inverse_transform(codes), [[[0, 0], [0, 1]]], atol=1e-9)


@pytest.mark.parametrize("name", ["x.tns", "e.csv"])
def test_commands(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).integers(1, [13, 9, 7], (200, 3))
    line = "{} {} {} 1\n" if name == "x.tns" else "day{},user{},place{}\n"
    written(
        tmp_path, "day,user,place\n" * (name == "e.csv") + "".join(line.format(*row) for row in rows), name
    )
    command = ["info", name]
    while command[0] == "info":
        shown = run(*command).out
        command = shlex.split(shown.splitlines()[-1])[2:]
    assert "(12, 8, 6), sparse" in shown
    assert run(*command).code == 0
    assert run("transform", "model.npz", name, "-o", "codes.npy").code == 0
    model = ta.load("model.npz")
    dense = np.zeros((12, 8, 6))
    np.add.at(dense, tuple(rows.T - 1), 1)
    np.testing.assert_allclose(np.load("codes.npy"), model.transform(dense), atol=1e-9)
    assert run("report", "model.npz", name, "--max-atoms", 1).code == 0
    assert "center would make" in run(*command, "--center").err
