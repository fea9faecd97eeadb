from base64 import b64decode
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from tensoratoms.report.page import embed, write_page
from tensoratoms.report.style import literal, styled


@pytest.mark.parametrize("text", ["$5 to $9", r"$\frac{$", r"a\$b", "<b>&amp;</b>", "दिल्ली", "東京"])
def test_figures_show_text_as_typed(text):
    with styled():
        figure = Figure()
        figure.subplots().set_xticks([0], [literal(text)])
    drawing = ElementTree.fromstring(b64decode(embed(figure).partition(",")[2]))
    assert text in drawing.itertext()


def test_labels_become_one_short_line():
    assert literal("a\x00b\nc") == "a b c"
    assert literal("x" * 100, 5) == "xxxx…"


def test_a_title_stays_text(tmp_path, browse):
    title = "<i>a</i> & {{ b }}"
    write_page(tmp_path / "page.html", "base.html", title=title)
    page = browse(tmp_path / "page.html")
    assert page.title() == page.inner_text("h1") == title
