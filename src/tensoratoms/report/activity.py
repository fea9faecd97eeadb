"""What a model makes of data: its codes along the samples, and a few reconstructions."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tensoratoms.report.figures import WIDTH, draw, draw_atom_sheet, prepare
from tensoratoms.report.pictures import MOST_BARS, Picture, label_text, picture_of, positions_along, span_of
from tensoratoms.report.style import COLORS, MUTED, literal
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import Axis, Source
from tensoratoms.sources.patches import Patches
from tensoratoms.sources.preprocess import repeat
from tensoratoms.sources.sparse import SparseSource
from tensoratoms.sources.steps import Flattened, Mapped

MOST_BINS = 1000  # Along a trace.
MOST_CELLS = 160  # Along one side of a map.
MOST_SAMPLE_ENTRIES = 1 << 25  # A larger sample, or a sparse one, is not reconstructed.


def samples_for(model: Any, X: Any) -> Source:
    """`X` as the model sees it: a source gets the model's preprocessing, and an array is ready."""
    source = repeat(X, model.preprocessing_) if isinstance(X, Source) else as_source(X)
    if not len(source):
        raise ValueError("There are no samples to draw.")
    return source


def code_pictures(
    model: Any, source: Source, atoms: np.ndarray, progress: Callable[[float], None] = lambda fraction: None
) -> list[Picture]:
    """Each atom's codes, in one pass and bounded memory: a map if the samples tile a plane, else a trace."""

    def pieces() -> Iterable[tuple[np.ndarray, np.ndarray]]:
        done = 0
        for codes in model.stream(source, "codes"):
            yield np.arange(done, done + len(codes)), codes.reshape(len(codes), -1)[:, atoms]
            done += len(codes)
            progress(done / len(source))

    if plane := _plane(source):
        return _maps(pieces(), len(atoms), *plane)
    return _traces(pieces(), len(atoms), len(source), source.axes[0])


def _plane(source: Source) -> tuple[list[int], list[Axis]] | None:
    """The shape and axes of the plane whose pixels or patches the samples are, in C order."""
    while isinstance(source, Mapped):
        source = source.parent
    if not isinstance(source, Flattened | Patches) or len(source) != prod(source.grid_shape):
        return None
    if isinstance(source, Patches) and not source.on_grid:
        return None
    axes = source.grid_axes if isinstance(source, Flattened) else source.whole.axes
    kept = [index for index, size in enumerate(source.grid_shape) if size > 1]
    if len(kept) != 2:
        return None
    return [source.grid_shape[index] for index in kept], [axes[index] for index in kept]


def _maps(pieces: Iterable[Any], count: int, shape: list[int], axes: list[Axis]) -> list[Picture]:
    step = ceil(max(shape) / MOST_CELLS)
    height, width = (ceil(size / step) for size in shape)
    totals, counts = np.zeros((count, height * width)), np.zeros(height * width)
    for samples, codes in pieces:
        cells = samples // shape[1] // step * width + samples % shape[1] // step
        touched = slice(cells.min(), cells.max() + 1)
        counts[touched] += np.bincount(cells - touched.start)
        for total, column in zip(totals, codes.T, strict=True):
            total[touched] += np.bincount(cells - touched.start, column)
    pictures = [picture_of(means.reshape(height, width), axes) for means in totals / counts]
    return [replace(picture, title=f"code over {picture.title}") for picture in pictures]


def _traces(pieces: Iterable[Any], count: int, length: int, axis: Axis) -> list[Picture]:
    """Long traces keep the lowest and highest code of each bin, so that a single spike still shows."""
    step = ceil(length / MOST_BINS)
    lows, highs = np.full((2, ceil(length / step), count), np.nan)
    for samples, codes in pieces:
        bins, starts = np.unique(samples // step, return_index=True)
        lows[bins] = np.fmin(lows[bins], np.fmin.reduceat(codes, starts))
        highs[bins] = np.fmax(highs[bins], np.fmax.reduceat(codes, starts))
    if step == 1:
        few = axis.kind == "index" and length <= MOST_BARS
        named = Axis(f"code by {axis.name}", "category" if few else axis.kind, axis.labels)
        return [picture_of(trace, [named]) for trace in lows.T]
    starts = np.arange(0, length, step)
    positions = np.repeat(starts if axis.labels is None else positions_along(axis, length)[starts], 2)
    traces = np.stack([lows, highs], axis=1).reshape(-1, count)
    return [Picture("curve", f"code by {axis.name}", trace, positions) for trace in traces.T]


def draw_codes(figure: Figure, pictures: list[Picture], atoms: np.ndarray) -> Figure:
    """Traces one above the other, each on its own scale; or a map, or bars, for each atom."""
    if pictures[0].kind != "curve":
        return draw_atom_sheet(figure, [[picture] for picture in pictures], atoms)
    row = min(0.8, max(0.16, 7 / len(atoms)))
    axes = prepare(figure, 0.9 + row * len(atoms)).subplots()
    for place, picture in enumerate(pictures):
        low, high = np.nanmin(picture.values, initial=0), np.nanmax(picture.values, initial=0)
        heights = 0.9 * (picture.values - low) / (high - low or 1) - 0.45 - place
        axes.plot(picture.positions, heights, linewidth=0.8, color=COLORS[place % len(COLORS)])
    axes.set_yticks(-np.arange(len(atoms)), atoms.astype(str))
    axes.set(title=literal(pictures[0].title), ylabel="atom", xmargin=0, ylim=(0.4 - len(atoms), 0.6))
    return figure


def reconstruction_pictures(model: Any, source: Source, count: int = 4) -> dict[str, list[Picture]]:
    """For a few evenly spaced samples, by name: the data, its reconstruction and their difference."""
    if isinstance(source, SparseSource) or prod(source.sample_shape) > MOST_SAMPLE_ENTRIES:
        return {}
    pictures, labels = {}, source.axes[0].labels
    for index in np.unique(((np.arange(count) + 0.5) * len(source) / count).astype(int)):
        batch = source.take(np.array([index]))
        sample, fitted = batch[0].astype(float), model.inverse_transform(model.transform(batch))[0]
        known = sample[~np.isnan(sample)] if not np.isnan(sample).all() else fitted
        low, high = float(known.min()), float(known.max())
        span = span_of(known) if low < -0.1 * high or low == high else (low, high)
        # The difference has the data's own scale, so that a good fit looks faint.
        reach = (span[1] - span[0]) / 2
        views = ((sample, span), (fitted, span), (sample - fitted, (-reach, reach)))
        name = f"{source.axes[0].name} {index if labels is None else label_text(labels[[index]])[0]}"
        pictures[name] = [picture_of(values, model.axes_, scale, in_order=True) for values, scale in views]
    return pictures


def draw_reconstructions(figure: Figure, pictures: dict[str, list[Picture]]) -> Figure:
    """Samples beside their reconstructions."""
    first = next(iter(pictures.values()))[0]
    if first.kind in ("curve", "bars"):
        grid = prepare(figure, 2.8).subplots(1, len(pictures), squeeze=False)
        for axes, (name, (sample, fitted, _)) in zip(grid.flat, pictures.items(), strict=True):
            if first.kind == "curve":
                draw(axes, sample, color=MUTED, linewidth=0.9, label="data")
                draw(axes, fitted, color=COLORS[1], label="reconstruction")
            else:
                draw(axes, sample)
                axes.plot(
                    fitted.values, range(len(fitted.values)), "ko", markersize=3, label="reconstruction"
                )
            axes.set_title(literal(name, 32))
        grid[0, 0].legend()
        return figure
    wide = first.aspect > 2
    rows, columns = (len(pictures), 3) if wide else (3, len(pictures))
    height = rows * (min(2.2, WIDTH / columns / first.aspect) + 0.3)
    grid = prepare(figure, height).subplots(rows, columns, squeeze=False)
    for line, (name, views) in zip(grid if wide else grid.T, pictures.items(), strict=True):
        for axes, picture, title in zip(line, views, (name, "reconstruction", "difference"), strict=True):
            draw(axes, picture)
            axes.set_title(literal(title, 32), fontsize=9)
    return figure
