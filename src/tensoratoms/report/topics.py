"""The report on dynamic topics: prevalence over time as one map, then words and documents topic by topic."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from tensoratoms.files import PathLike
from tensoratoms.report.page import write_page
from tensoratoms.report.style import literal, styled
from tensoratoms.tasks.topics import DynamicTopics

_SHADES = {"lasting": "Blues", "event": "Oranges"}
_SHOWN_DOCUMENTS = 3


def write_topics_report(
    path: PathLike, model: DynamicTopics, texts: Sequence[str] | None = None, title: str = "Topics over time"
) -> None:
    """Write one self-contained HTML file. Given the `texts` that were fitted, it quotes typical ones."""
    timeline, quoted = _readable(model), None if texts is None else list(texts)
    cards = [_card(model, topic, timeline, quoted) for topic in model.topics_.index]
    facts = {
        "Documents": f"{model.counts_.sum():,}",
        "From": period_label(model.timeline_.index[0]),
        "To": period_label(model.timeline_.index[-1]),
        "Words": f"{len(model.words_):,}",
    } | {f"Skipped, {reason}": f"{count:,}" for reason, count in model.skipped_.items() if count}
    write_page(
        path,
        "topics.html",
        title=title,
        facts=facts,
        overview=prevalence_figure(model),
        thin_periods=len(model.timeline_) - len(timeline),
        lasting=[card for card in cards if card["kind"] == "lasting"],
        events=[card for card in cards if card["kind"] == "event"],
        ends=[period_label(timeline.index[end]) for end in (0, -1)],
    )


def period_label(period: pd.Period) -> str:
    """A week goes by its first day."""
    return f"week of {period.start_time:%Y-%m-%d}" if period.freqstr.startswith("W") else str(period)


def _readable(model: DynamicTopics) -> pd.DataFrame:
    """The timeline without periods whose few documents would show as extreme shares."""
    return model.timeline_[model.counts_ >= min(5, model.counts_.median() / 4)]


def _edges(periods: Any) -> np.ndarray:
    """The start and the end of each period, in turn, as day numbers."""
    return date2num(np.column_stack([periods.start_time, (periods + 1).start_time]).ravel())


@styled()
def prevalence_figure(model: DynamicTopics) -> Figure:
    """One row per topic, darker where the topic is nearer its own peak."""
    timeline, topics = _readable(model), model.topics_
    figure = Figure((12, 0.6 + 0.27 * len(topics)), layout="constrained")
    axes = figure.subplots()
    shades = np.full((len(topics), 2 * len(timeline) - 1), np.nan)  # Odd columns lie between two periods.
    shades[:, ::2] = (timeline / timeline.max().clip(lower=1e-12)).T
    for kind, colors in _SHADES.items():
        own = np.where((topics["kind"] == kind).to_numpy()[:, None], shades, np.nan)
        rows = np.arange(len(topics) + 1) - 0.5
        axes.pcolormesh(_edges(timeline.index), rows, own, cmap=colors, vmin=0, vmax=1, rasterized=True)
    axes.hlines(np.arange(len(topics)) + 0.5, *axes.get_xlim(), color="white", linewidth=2)
    names = [f"{topic}  {', '.join(model.top_words(topic, 4).index)}" for topic in topics.index]
    axes.set_yticks(range(len(topics)), [literal(name, 56) for name in names], ha="left")
    axes.yaxis.tick_right()
    axes.tick_params("y", length=0, labelcolor="black")
    axes.set_ylim(len(topics) - 0.5, -0.5)
    axes.xaxis_date()
    axes.spines[:].set_visible(False)
    # Browsers set the labels in a font of their own, which may be wider.
    figure.get_layout_engine().set(rect=(0, 0, 0.97, 1))  # type: ignore[union-attr, call-arg]
    return figure


def _card(
    model: DynamicTopics, topic: int, timeline: pd.DataFrame, texts: list[str] | None
) -> dict[str, Any]:
    facts, weights = model.topics_.iloc[topic], model.top_words(topic)
    typical = model.typical_[model.typical_["topic"] == topic].head(0 if texts is None else _SHOWN_DOCUMENTS)
    yearly = (model.typical_["date"].dt.day_of_year == 1).all() and facts["peak"].freqstr.startswith("Y")
    return {
        "number": topic,
        "kind": facts["kind"],
        "peak": period_label(facts["peak"]),
        "share": facts["share"],
        "words": list((weights / weights.max()).items()),
        "highest": timeline[topic].max(),
        "outline": _outline(timeline[topic]),
        "documents": [
            (f"{date:%Y}" if yearly else f"{date:%Y-%m-%d}", _excerpt(str(texts[row])))
            for row, date in zip(typical["row"], typical["date"], strict=True)
            if texts is not None
        ],
    }


def _excerpt(text: str, length: int = 200) -> str:
    text = " ".join(text[: 10 * length].split())
    cut = shorten(text, length, placeholder=" …")
    return cut if len(cut) >= min(len(text), length // 2) else text[:length] + "…"  # A script without spaces.


def _outline(shares: pd.Series) -> str:
    """An SVG path of one bar per period, in a box of 1000 by 100."""
    edges = _edges(shares.index)
    edges = (1000 * (edges - edges[0]) / (edges[-1] - edges[0])).reshape(-1, 2)
    heights = 100 - 100 * shares.to_numpy() / max(shares.max(), 1e-12)
    return "".join(
        f"M{left:.1f} 100V{top:.0f}H{right:.1f}V100"
        for (left, right), top in zip(edges, heights, strict=True)
    )
