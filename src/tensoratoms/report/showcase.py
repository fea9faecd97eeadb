"""The two pictures that `tensoratoms demo` writes."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tensoratoms.report.dictionary import Dictionary
from tensoratoms.report.figures import draw_sheet, prepare
from tensoratoms.report.style import MUTED, styled

_WIDTH = 12.0


def _show(axes: Axes, image: np.ndarray, title: str) -> None:
    axes.imshow(np.clip(image, 0, 255).astype(np.uint8))
    axes.set_title(title, fontsize=11)
    axes.set_axis_off()


def _credited(height: float, credit: str) -> Figure:
    figure = prepare(Figure(), height, _WIDTH)
    figure.supxlabel(credit, x=0.995, ha="right", fontsize=8, color=MUTED)
    return figure


@styled()
def atoms_picture(rows: Sequence[tuple[str, Any, str, np.ndarray]], credit: str) -> Figure:
    """For each `(heading, model, caption, rebuilt photo)`, the most used atoms beside the photo."""
    figure = _credited(4.3 * len(rows) + 0.2, credit)
    for (left, right), (heading, model, caption, rebuilt) in zip(
        figure.subplots(len(rows), 2), rows, strict=True
    ):
        dictionary = Dictionary.of_model(model)
        unit = isqrt(dictionary.usage.size // 6)  # A full sheet of 3 by 2 units has the photo's shape.
        images = [dictionary.atom_pictures(atom)[0] for atom in dictionary.choose(None, 6 * unit**2)]
        draw_sheet(left, images, 3 * unit)
        left.set_title(heading, fontsize=11, fontweight="bold")
        _show(right, rebuilt, caption)
    return figure


@styled()
def side_by_side(images: dict[str, np.ndarray], credit: str) -> Figure:
    """Photos of one size under their titles."""
    height, width = next(iter(images.values())).shape[:2]
    figure = _credited(_WIDTH / len(images) * height / width + 0.5, credit)
    for axes, (title, image) in zip(figure.subplots(1, len(images)), images.items(), strict=True):
        _show(axes, image, title)
    return figure
