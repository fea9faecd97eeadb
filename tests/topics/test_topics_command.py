import pandas as pd
import pytest

import tensoratoms as ta


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_table_gives_a_report_and_tables(run, news, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"id": range(1130), "published": news.dates.astype(str), "body": news.texts})
    table.loc[0, "body"], table.loc[1, "published"] = None, None
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    write = {".csv": table.to_csv, ".parquet": table.to_parquet}.get(suffix)
    write(f"in{suffix}", index=False) if write else table.to_json("in.jsonl", orient="records", lines=True)
    outputs = [
        part for name in ("table", "timeline", "typical", "weights") for part in (f"--{name}", f"{name}.csv")
    ]
    result = run("topics", f"in{suffix}", "--topics", 5, *outputs, "--save", "model.npz")
    assert result.code == 0, result.err
    assert (
        "Used 1,128 texts of 'body', dated by 'published'. Skipped: 1 with no text, 1 with no date."
        in result.out
    )
    assert pd.read_csv("table.csv")["peak"].tolist()[3:] == list(news.events)
    assert pd.read_csv("timeline.csv")["documents"].sum() == 1128
    assert (
        pd.read_csv("typical.csv").query("topic == 4")["date"].str.startswith("2022-08").tolist()
        == [True] * 5
    )
    weights = pd.read_csv("weights.csv").filter(like="topic")
    assert weights.to_numpy() == pytest.approx(ta.load("model.npz").transform(table["body"]))


def test_stop_words_come_from_a_file_and_a_list(run, news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    news.table.to_csv("in.csv", index=False)
    (tmp_path / "stop.txt").write_bytes("\ufeffLava\r\n\r\ncomet, goal\r\n".encode())
    result = run("topics", "in.csv", "--topics", 5, "--stop-words", "stop.txt", "--ignore", "bank,nurse")
    assert [word for word in ("lava", "comet", "goal", "bank", "nurse", "volcano") if word in result.out] == [
        "volcano"
    ]


def test_the_report_shows_text_as_text_in_a_browser(run, browse, news, tmp_path):
    texts = news.texts.str.replace("lava", "दिल्ली") + " <script>alert(1)</script>"
    news.table.assign(text="=1+1 " + texts).to_csv(tmp_path / "in.csv", index=False)
    outputs = "-o", tmp_path / "out.html", "--typical", tmp_path / "typical.csv"
    assert run("topics", tmp_path / "in.csv", "--topics", 5, *outputs).code == 0
    assert pd.read_csv(tmp_path / "typical.csv")["text"].str.startswith("'=1+1").all()
    for width in (1280, 380):
        page = browse(tmp_path / "out.html", width)
        assert (page.locator(".card.lasting").count(), page.locator(".card.event").count()) == (3, 2)
        event = page.locator(".card.event").first.inner_text()
        assert all(part in event for part in ("दिल्ली", "peak 2021-03", "<script>alert(1)</script>"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--text", "body"], "Its columns are 'text', 'date', 'year'"),
        ([], "--date"),
        (["--date", "date", "--table", "in.csv"], "also an input"),
        (["--date", "date", "--table", "a.csv", "--timeline", "a.csv"], "same name"),
        (["--date", "date", "-o", "out.csv"], "--table"),
        (["--date", "text", "--text", "date"], "not a date"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(run, news, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    news.table.assign(year=2020).to_csv("in.csv", index=False)
    result = run("topics", "in.csv", *arguments)
    assert result.code == 1
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
