"""The figure of `select_rank`."""

import numpy as np
from matplotlib.figure import Figure

from tensoratoms.report.figures import prepare
from tensoratoms.report.style import COLORS, MUTED
from tensoratoms.tasks.select import MIN_CONSISTENCY, MIN_STABILITY, RankSelection, spelled


def draw_selection(figure: Figure, selection: RankSelection) -> Figure:
    """A panel for each measure, with a dotted line at its threshold and a band on the suggested rank."""
    table = selection.table
    panels = [
        ("Held-out error (1 is that of the mean)", table["error"], 1, max(1, min(2, table["error"].max()))),
        ("Stability over restarts", table["stability"], MIN_STABILITY, 1),
        (
            "Core consistency, % (negative drawn as 0)",
            table["core_consistency"].clip(0),
            MIN_CONSISTENCY,
            100,
        ),
    ]
    panels = [panel for panel in panels if panel[1].notna().any()]
    names, places = [spelled(rank) for rank in table["rank"]], np.arange(len(table))
    grid = prepare(figure, 3.4).subplots(1, len(panels), sharex=True)
    for axes, (title, values, threshold, top) in zip(grid, panels, strict=True):
        axes.plot(places, values, marker="o", markersize=4)
        axes.axhline(threshold, color=MUTED, linestyle=":", linewidth=1)
        if selection.rank is not None:
            place = names.index(spelled(selection.rank))
            axes.axvspan(place - 0.3, place + 0.3, color=COLORS[4], alpha=0.25, linewidth=0)
        every = -(-len(names) // 12)
        axes.set_xticks(places[::every], names[::every], rotation=45 if max(map(len, names)) > 3 else 0)
        axes.set(title=title, xlabel="rank", ylim=(-0.03 * top, 1.05 * top))
    grid[0].vlines(places, table["error_low"], table["error_high"])
    verdict = "No structure found" if selection.rank is None else f"Suggested rank: {spelled(selection.rank)}"
    figure.suptitle(verdict, x=0.005, ha="left", fontweight="bold")
    return figure
