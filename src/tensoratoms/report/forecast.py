"""The picture of a forecast: recent readings, and what comes next with its interval."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from tensoratoms.report.figures import WIDTH
from tensoratoms.report.style import COLORS, INK, RULE, literal
from tensoratoms.tasks.forecast import Forecaster

MOST_PANELS = 12


def draw_forecast(figure: Figure, forecaster: Forecaster, horizon: int, level: float = 0.9) -> Figure:
    """A panel for each series or, if they are many, for a spread of variables and locations."""
    model, layout, now = forecaster.model_, forecaster.layout_, forecaster.n_steps_seen_
    shown = min(now, model.terms.depth, max(48, 4 * horizon))
    recent = np.where(model.was_read, model.units.restore(model.recent), np.nan)[..., -shown:]
    paths, names = forecaster.paths(horizon, level), layout.series_names()
    times = layout.times(now - shown, now + horizon)
    times = times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times
    known = ~np.isnan(paths["forecast"][..., 0])
    series = _spread(known)
    columns = min(3, max(1, round(len(series) / 2)))
    rows = -(-len(series) // columns)
    # Fixed margins, in inches: fitting them to the labels takes longer than a small forecast itself.
    height = 0.7 + max(3.0, 2.0 * rows)
    figure.set_size_inches(WIDTH, height)
    margins = {
        "left": 0.7 / WIDTH,
        "right": 1 - 0.25 / WIDTH,
        "bottom": 0.45 / height,
        "top": 1 - 0.8 / height,
    }
    spacing = margins | {"wspace": 0.24, "hspace": 0.36}
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, gridspec_kw=spacing).ravel()
    dots: dict[str, Any] = {"marker": ".", "markersize": 4 if shown + horizon < 150 else 1}
    for panel, place in zip(panels, series, strict=False):
        lower, upper = paths["lower"][place], paths["upper"][place]
        panel.plot(times[:shown], recent[place], color=INK, linewidth=1, label="readings", **dots)
        panel.plot(times[shown:], paths["forecast"][place], color=COLORS[0], label="forecast", **dots)
        band: dict[str, Any] = {"color": COLORS[0], "alpha": 0.2, "label": f"{level * 100:g}% interval"}
        if horizon == 1:
            panel.vlines(times[shown:], lower, upper, linewidth=6, **band)
        else:
            panel.fill_between(times[shown:], lower, upper, linewidth=0, **band)
        panel.axvline(times[shown - 1], color=RULE, linewidth=1, zorder=0)
        panel.set_title(literal(names[place], 120 // columns))
    if isinstance(times, pd.DatetimeIndex):  # Matplotlib's own choice of dates overlaps in a narrow panel.
        locator = AutoDateLocator(minticks=2, maxticks=9 - columns)
        panels[0].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    for panel in panels[len(series) :]:
        panel.remove()
    for panel in panels[: len(series)][-columns:]:
        panel.xaxis.set_tick_params(labelbottom=True)
    title = "" if len(series) == known.sum() else f"{len(series)} of {known.sum():,} series"
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=3, title=title)
    return figure


def _spread(known: np.ndarray) -> list[tuple[int, int]]:
    """Up to MOST_PANELS (variable, location) pairs: as many variables as fit, then a few locations."""
    if known.sum() <= MOST_PANELS:
        return [(variable, location) for variable, location in np.argwhere(known).tolist()]
    variables = np.flatnonzero(known.any(axis=1))[:MOST_PANELS]
    pairs = []
    for variable in variables.tolist():
        locations = np.flatnonzero(known[variable])
        picks = np.unique(np.linspace(0, len(locations) - 1, MOST_PANELS // len(variables)).astype(int))
        pairs += [(variable, location) for location in locations[picks].tolist()]
    return pairs
