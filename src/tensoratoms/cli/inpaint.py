"""`tensoratoms inpaint`: fill the missing pixels of a picture, a cube or a video."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import Jobs, Key, Quality, numbers
from tensoratoms.cli.restoring import LOSSY_SUFFIXES, ChannelAxis, Effort, Input, Output, Subject


class Method(StrEnum):
    groups = "groups"
    dictionary = "dictionary"


def inpaint(
    file: Input,
    output: Output,
    missing: Annotated[
        Path | None,
        typer.Option(
            metavar="MASK", help="A picture, video or array that is black, or 0, where pixels are good."
        ),
    ] = None,
    invert: Annotated[
        bool, typer.Option("--invert", help="The mask is black where pixels are missing.")
    ] = False,
    missing_value: Annotated[
        str | None,
        typer.Option(
            metavar="VALUE", help="The value or colour that marks them, such as -9999 or 255,0,255."
        ),
    ] = None,
    missing_alpha: Annotated[
        bool,
        typer.Option("--missing-alpha", help="Fill the transparent pixels, and make the picture opaque."),
    ] = False,
    quality: Effort = Quality.balanced,
    method: Annotated[
        Method, typer.Option(help="dictionary is the Tucker paper's method. groups is more exact.")
    ] = Method.groups,
    nonnegative: Annotated[
        bool, typer.Option("--nonnegative", help="Learn a nonnegative dictionary, for that method.")
    ] = False,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this dictionary of patches, which fit wrote.")
    ] = None,
    key: Key = None,
    channel_axis: ChannelAxis = None,
    jobs: Jobs = None,
) -> None:
    """Fill the missing pixels of a picture, a cube or a video. NaN is always missing.

    Example: tensoratoms inpaint damaged.png --missing mask.png -o restored.png
    """
    started = time.perf_counter()
    import numpy as np

    import tensoratoms as ta
    from tensoratoms.tasks.restoration.layout import Layout, real_values, unknown_entries

    check_output(output, [file, missing, model])
    if invert and missing is None:
        raise ValueError("--invert turns a mask over. Name the mask with --missing.")
    if nonnegative and model:
        raise ValueError("--nonnegative learns a dictionary, and --model brings one. Give only one of them.")
    subject = Subject.read(file, key, channel_axis)
    subject.check_output(output)
    mask: Any = None if missing is None else _read_mask(missing) != invert
    values, marked = real_values(subject.values)
    layout = Layout.of(values.shape, subject.channel_axis, np.shape(mask))
    masks = [mask, marked]
    if missing_value is not None:
        masks.append(_marked(values, layout.channel_axis, missing_value))
    if missing_alpha:
        if subject.alpha is None:
            raise ValueError(
                f"{file} has no alpha channel. Mark the pixels with --missing or --missing-value."
            )
        masks.append(subject.alpha == 0)
    if all(each is None for each in masks):
        raise ValueError(
            f"Nothing in {file} is marked as missing. Give --missing, --missing-value or --missing-alpha."
        )
    unknown = np.empty(values.shape, bool)
    layout.view(unknown)[...] = unknown_entries(layout, values, masks)

    with progress_bar("Inpainting") as show:
        restored = ta.inpaint(
            values,
            unknown,
            channel_axis=layout.channel_axis,
            quality=quality.value,
            method="dictionary" if model or nonnegative else method.value,
            model=ta.load(model) if model else None,
            nonnegative=nonnegative,
            n_jobs=jobs,
            progress=show,
        )
    subject.write(output, restored, opaque=missing_alpha)
    count = np.count_nonzero(unknown)
    print(
        f"Wrote {output}: {subject.describe(np.shape(mask))}, {count:,} values filled "
        f"({100 * count / unknown.size:.3g}%), in {time.perf_counter() - started:.1f} s."
    )
    if output.suffix.lower() in (*LOSSY_SUFFIXES, ".gif"):
        print(
            f"{output.suffix} is lossy, so known pixels changed a little too. .png, .tif and .mkv keep them."
        )


def _read_mask(path: Path) -> Any:
    mask = Subject.read(path)
    if mask.alpha is not None and mask.alpha.min() < mask.alpha.max():  # Strokes on a transparent layer.
        return mask.alpha > 0
    values = mask.values
    if (mask.picture and values.ndim == 3) or (mask.axes and mask.axes[-1].kind == "color"):
        values = values.max(axis=-1)
    # Lossy compression leaves faint ripples around every stroke.
    return values > values.max() / 2 if path.suffix.lower() in LOSSY_SUFFIXES else values != 0


def _marked(values: Any, channel_axis: int | None, text: str) -> Any:
    """Where `values` has the marker. A colour must match in every channel, a band of a cube on its own."""
    import numpy as np

    from tensoratoms.tasks.restoration.layout import MOST_COLOURS

    marker = np.atleast_1d(numbers(text, "--missing-value", float))
    channels = 1 if channel_axis is None else values.shape[channel_axis]
    if len(marker) not in (1, channels):
        raise ValueError(
            f"--missing-value takes one number, or one for each of the {channels} channel(s); got {text}."
        )
    if values.dtype.kind == "f":
        marker = marker.astype(values.dtype)
    if channel_axis is None:
        return values == marker
    equal = np.moveaxis(np.moveaxis(values, channel_axis, -1) == marker, -1, channel_axis)
    return equal.all(axis=channel_axis) if channels <= MOST_COLOURS else equal
