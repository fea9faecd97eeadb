"""A figure as a file, or as an image inside a page."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tensoratoms.files import PathLike, replacing
from tensoratoms.report.style import styled


def check_plot_suffix(path: PathLike) -> None:
    """Refuse, before the work, a format that `save_plot` does not write."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"The plot {path} should end in .png, .svg or .pdf.")


@styled()
def save_plot(path: PathLike, draw: Callable[..., Figure], *arguments: Any) -> None:
    """Have `draw` fill a new figure, and write that atomically."""
    with replacing(path) as scratch:
        render(draw(Figure(), *arguments), scratch, dpi=120)


def render(figure: Figure, target: Any, **options: Any) -> None:
    """`savefig`, without a warning for each letter of a label that Matplotlib's font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(target, **options)
