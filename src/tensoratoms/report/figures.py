"""Matplotlib figures of a dictionary. Each function fills the empty figure that it is given."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from tensoratoms.report.dictionary import Dictionary
from tensoratoms.report.pictures import Picture, envelope, mosaic
from tensoratoms.report.style import COLORS, MUTED, RULE, literal

WIDTH = 11.0  # Inches.
MOST_POINTS = 2000  # On one curve.


def prepare(figure: Figure, height: float, width: float = WIDTH) -> Figure:
    """Size a figure, and have it keep its labels apart."""
    figure.set_size_inches(width, height)
    figure.set_layout_engine("constrained")
    return figure


def draw(axes: Axes, picture: Picture, **line: Any) -> None:
    """Draw one picture. `line` styles a curve."""
    if picture.kind == "curve":
        axes.plot(*envelope(picture, MOST_POINTS), **line)
        axes.margins(x=0)
        if picture.positions.dtype.kind in "iu":
            axes.locator_params(axis="x", integer=True)
    elif picture.kind == "bars":
        colors = [COLORS[int(value < 0)] for value in picture.values]
        axes.barh(range(len(colors)), picture.values, color=colors)
        axes.set_yticks(range(len(colors)), [literal(label, 20) for label in picture.positions], fontsize=7)
        axes.set_ylim(len(colors) - 0.5, -0.5)
    else:
        axes.imshow(picture.values, extent=(0, picture.aspect, 1, 0), interpolation="nearest")
        axes.spines[:].set_visible(False)
        for axis, names, length in zip(
            (axes.yaxis, axes.xaxis), picture.ticks, (1, picture.aspect), strict=True
        ):
            texts = [] if names is None else [literal(name, 12) for name in names]
            axis.set_ticks((np.arange(len(texts)) + 0.5) * length / max(1, len(texts)), texts, fontsize=7)
        axes.tick_params("x", labelrotation=45)


def draw_sheet(axes: Axes, pictures: Sequence[Picture], columns: int, numbers: Sequence[int] = ()) -> None:
    """Draw many images of one size as a single image, which is far quicker than an `Axes` for each."""
    zoom = ceil(48 / max(pictures[0].values.shape[:2]))
    tiles = [picture.values.repeat(zoom, axis=0).repeat(zoom, axis=1) for picture in pictures]
    height, width = tiles[0].shape[:2]
    # A number needs an eighth of an inch above its tile.
    gap = ceil(max(height / 14, height * max(columns, 4) * pictures[0].aspect / 80 if len(numbers) else 0))
    sheet = mosaic(tiles, columns, gap)
    axes.imshow(sheet, aspect=width / height / pictures[0].aspect)
    axes.set_axis_off()
    for place, number in enumerate(numbers):
        left, top = place % columns * (width + gap), place // columns * (height + gap)
        axes.text(left, top - 0.5, str(number), fontsize=7, color=MUTED, va="bottom")


def _sheet_layout(pictures: Sequence[Picture]) -> tuple[int, float]:
    """The columns and the height in inches of a sheet that fills the figure's width."""
    aspect = pictures[0].aspect
    columns = max(1, round(max(sqrt(2 * len(pictures) / aspect), 5 / aspect)))
    columns = ceil(len(pictures) / ceil(len(pictures) / columns))
    rows = ceil(len(pictures) / columns)
    return columns, rows * min(2.6, WIDTH / columns / aspect) + 0.3


def fits_a_sheet(pictures: list[Picture]) -> bool:
    """Whether an atom with these pictures is a single image."""
    return len(pictures) == 1 and pictures[0].kind in ("image", "color")


def draw_atom_sheet(figure: Figure, pictures: list[list[Picture]], atoms: np.ndarray) -> Figure:
    """Atoms side by side, each with all its pictures."""
    parts = len(pictures[0])
    if fits_a_sheet(pictures[0]):
        images = [image for (image,) in pictures]
        columns, height = _sheet_layout(images)
        draw_sheet(prepare(figure, height).subplots(), images, columns, atoms.tolist())
        return figure
    across = max(1, 4 // parts) if len(atoms) > 4 or parts == 1 else 1
    rows = ceil(len(atoms) / across)
    height = 2.0 if any(picture.kind == "bars" for picture in pictures[0]) else 1.6
    grid = prepare(figure, rows * height + 0.3).add_gridspec(rows, min(across, len(atoms)) * parts)
    for place, atom in enumerate(atoms):
        for part, picture in enumerate(pictures[place]):
            axes = figure.add_subplot(grid[place // across, place % across * parts + part])
            draw(axes, picture)
            if picture.kind == "curve":
                axes.axhline(0, color=RULE, linewidth=0.8, zorder=0)
            axes.set_title(f"atom {atom}: {literal(picture.title, 30)}", fontsize=8)
    return figure


def draw_factors(figure: Figure, dictionary: Dictionary, most: int) -> Figure:
    """A band for each mode, with that factor's `most` used columns."""
    bands = []
    for mode in range(len(dictionary.factors)):
        columns = dictionary.choose_columns(mode, most)
        pictures = [dictionary.column_picture(mode, column) for column in columns]
        bands.append((columns, pictures, _band_height(pictures)))
    heights = [height for _, _, height in bands]
    panels = prepare(figure, sum(heights)).subfigures(len(bands), 1, squeeze=False, height_ratios=heights)
    for mode, (panel, (columns, pictures, _)) in enumerate(zip(panels.flat, bands, strict=True)):
        rank = dictionary.factors[mode].shape[1]
        share = f" (the {len(columns)} most used of {rank} columns)" if len(columns) < rank else ""
        title = f"Mode {mode}: {literal(pictures[0].title)}{share}"
        panel.suptitle(title, x=0.005, ha="left", fontsize=10, fontweight="bold")
        _draw_band(panel, columns, pictures)
    return figure


def _overlaid(pictures: Sequence[Picture]) -> bool:
    return pictures[0].kind == "curve" and len(pictures) <= len(COLORS)


def _band_height(pictures: Sequence[Picture]) -> float:
    kind = pictures[0].kind
    if kind == "color":
        return 1.1
    if kind == "image":
        return _sheet_layout(pictures)[1] + 0.3
    if kind == "bars":
        return ceil(len(pictures) / 4) * (0.6 + 0.13 * len(pictures[0].values)) + 0.3
    return 2.3 if _overlaid(pictures) else ceil(len(pictures) / 6) * 1.1 + 0.5


def _draw_band(panel: Any, columns: np.ndarray, pictures: list[Picture]) -> None:
    kind = pictures[0].kind
    if kind in ("image", "color"):
        across = len(pictures) if kind == "color" else _sheet_layout(pictures)[0]
        axes = panel.subplots()
        draw_sheet(axes, pictures, across, columns.tolist())
        axes.set_anchor("W")
    elif _overlaid(pictures):
        axes = panel.subplots()
        for column, picture in zip(columns, pictures, strict=True):
            draw(axes, picture, label=str(column))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    else:
        across = 4 if kind == "bars" else 6
        grid = panel.subplots(ceil(len(pictures) / across), across, squeeze=False)
        for axes, column, picture in zip(grid.flat, columns, pictures, strict=False):
            draw(axes, picture)
            axes.set_title(str(column), fontsize=8, pad=2)
            if kind == "curve":
                axes.set_yticks([])
                axes.locator_params(axis="x", **({} if picture.positions.dtype.kind == "M" else {"nbins": 3}))
        for axes in grid.flat[len(pictures) :]:
            axes.remove()


def draw_learning_curve(figure: Figure, history: np.ndarray) -> Figure:
    """Both error measures of `history_` against the samples processed."""
    seen, unexplained, rmse = np.reshape(history, (-1, 3)).T
    left, right = prepare(figure, 2.8).subplots(1, 2, sharex=True)
    for axes, values, title in (
        (left, unexplained, "Sum of squares left unexplained"),
        (right, rmse, "RMSE"),
    ):
        axes.plot(seen, values, marker="o" if len(seen) < 30 else "", markersize=3)
        axes.set(title=title, xlabel="samples processed, repeats included")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        later = values[len(values) // 10 :]
        # The first steps can be off by orders of magnitude, and would flatten the rest.
        top = min(np.nanmax(values, initial=0), 4 * np.nanmax(later, initial=0))
        axes.set_ylim(0, 1.08 * top or 1)
    left.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
