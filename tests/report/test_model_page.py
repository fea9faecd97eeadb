import numpy as np
import pytest

import tensoratoms as ta
from tensoratoms.sources.arrays import ArraySource
from tensoratoms.sources.base import Axis

LABELS = ["<b>bold</b>", 'a "quoted" & co', r"$\frac{$", "007", "दिल्ली"]


def test_three_labelled_atoms_in_a_browser(tmp_path, browse):
    axes = (
        Axis("day", "time", np.datetime64("2020-01-01") + np.arange(40)),
        Axis("<i>shop</i> $x^$", "category", np.array(LABELS)),
        Axis("hour", "time", np.arange(24)),
    )
    source = ArraySource(np.random.default_rng(0).random((40, 5, 24), np.float32), axes)
    model = ta.OnlineCP(3, max_epochs=2, random_state=0).fit(source)
    ta.plot.report(model, tmp_path / "report.html", source, title="<u>Sales</u>")
    page = browse(tmp_path / "report.html", width=390)
    assert page.inner_text("h1") == "<u>Sales</u>"
    assert page.locator("b, u, .ends i").count() == 0
    assert page.locator(".card").count() == 3
    card = page.locator("#atom-1")
    assert card.locator(".bar span").all_text_contents() == LABELS
    widths = np.array([bar.bounding_box()["width"] for bar in card.locator(".bar i").all()])
    weights = model.factors_[0][:, 1]
    np.testing.assert_allclose(widths / widths.max(), weights / weights.max(), atol=0.01)
    assert card.locator(".ends").last.locator("span").all_inner_texts() == [
        "2020-01-01",
        "code by day",
        "2020-02-09",
    ]
    assert page.locator("h2").all_inner_texts() == [
        "Atoms",
        "Factors",
        "Reconstructions",
        "Learning curve",
        "Settings",
    ]


def test_two_hundred_atoms_in_a_browser(tmp_path, run, browse):
    np.save(tmp_path / "movie.npy", np.random.default_rng(0).random((300, 20, 20), np.float32))
    model = ta.OnlineTucker((15, 15), max_epochs=1, random_state=0).fit(ta.open(tmp_path / "movie.npy"))
    model.save(tmp_path / "model.npz")
    result = run("report", tmp_path / "model.npz", tmp_path / "movie.npy", "-o", tmp_path / "report.html")
    assert result.code == 0, result.err
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = browse(tmp_path / "report.html")
    shown = page.eval_on_selector_all(".card", "cards => cards.map(card => Number(card.id.slice(5)))")
    assert shown == np.argsort(-model.usage_, kind="stable")[:200].tolist()
    assert page.locator(".card img").count() == page.locator(".card polyline").count() == 200
    assert "The 200 most used atoms" in page.inner_text("main")
    assert page.locator(".card img").last.bounding_box()["width"] > 80


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("value", "note"), [(0, "Unused or repeated atoms"), (np.nan, "no sample had a value")]
)
def test_the_page_says_what_was_not_learned(tmp_path, value, note):
    X = np.zeros((20, 9), np.float32) if value == 0 else np.random.default_rng(0).random((20, 9), np.float32)
    X[:, 4] = value
    ta.plot.report(ta.OnlineCP(2, max_epochs=2, random_state=0).fit(X), tmp_path / "report.html", X)
    assert note in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_leaves_files_alone_when_it_fails(tmp_path, run):
    model, page, other = tmp_path / "model.npz", tmp_path / "report.html", tmp_path / "other.npy"
    ta.OnlineCP(1, random_state=0).fit(np.ones((10, 4), np.float32)).save(model)
    np.save(other, np.ones((10, 5)))
    page.write_text("kept")
    for arguments, message in [
        ((model, other, "-o", page), "(4,)"),
        ((other, "-o", page), "not a tensoratoms model"),
        ((model, "-o", model), "should end in .html"),
    ]:
        result = run("report", *arguments)
        assert result.code == 1 and message in result.err
    assert page.read_text() == "kept"
    assert ta.load(model).sample_shape_ == (4,)
