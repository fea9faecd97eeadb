"""`tensoratoms transform`: codes, reconstructions or errors of data under a model."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from itertools import chain
from math import prod
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import with_groups
from tensoratoms.cli.reading import Data, Reading, input_files
from tensoratoms.cli.scheduler import Scheduler, connected


class What(StrEnum):
    codes = "codes"
    reconstruction = "reconstruction"
    errors = "errors"
    imputed = "imputed"


@with_groups
def transform(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that fit wrote.")],
    data: Data,
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".npy, .csv, .tsv, .tif or .nc; for a reconstruction also a picture or a video.",
        ),
    ],
    what: Annotated[
        What, typer.Option(help="Errors are each sample's RMSE, an anomaly score. Imputed fills the gaps.")
    ] = What.codes,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Write the codes, reconstructions or errors of data under a model.

    The data is opened and preprocessed as it was for the fit, unless options say otherwise.

    Example: tensoratoms transform model.npz 'movie/*.tif' -o codes.npy
    """
    started = time.perf_counter()
    import tensoratoms as ta
    from tensoratoms.io.image import IMAGE_SUFFIXES, TIFF_SUFFIXES
    from tensoratoms.io.readers import open_stored
    from tensoratoms.io.stored import KeyNeeded
    from tensoratoms.io.video import VIDEO_SUFFIXES
    from tensoratoms.io.writing import ARRAY_SUFFIXES, check_array_suffix, write_pieces
    from tensoratoms.sources.base import Axis
    from tensoratoms.sources.preprocess import unprocessed
    from tensoratoms.sources.results import as_data, per_sample

    like_data, suffix = what in (What.reconstruction, What.imputed), output.suffix.lower()
    files = input_files(data)
    if output.exists() and suffix in TIFF_SUFFIXES and files[0].suffix.lower() in TIFF_SUFFIXES:
        with suppress(KeyNeeded):  # One OME-TIFF can stand for a whole set of files.
            files += open_stored(files[0], reading.key).files
    check_output(output, [model, *files])
    if not (like_data and suffix in IMAGE_SUFFIXES + VIDEO_SUFFIXES):
        check_array_suffix(output)
    fitted = ta.load(model)
    if not isinstance(fitted, ta.OnlineTucker | ta.OnlineCP):
        raise ValueError(f"{model} holds a {type(fitted).__name__}. transform takes a model that fit wrote.")
    source = reading.open(data, fitted)
    with connected(scheduler) as client, progress_bar("Transforming") as show:
        pieces = _shown(fitted.stream(source, what.value, client=client), len(source), show)
        if like_data:
            result = as_data(source, pieces, reading.open(data, fitted) if what == What.imputed else None)
        elif what == What.codes:
            flat = (piece.reshape(len(piece), -1) for piece in pieces)
            result = per_sample(source, flat, (prod(fitted.code_shape_),), (Axis("atom"),))
        else:
            result = per_sample(source, pieces, (), ())
        if suffix in ARRAY_SUFFIXES:
            write_pieces(output, result.pieces, result.shape, result.axes, what.value)
        else:
            _write_pictures(output, result, unprocessed(source))
    print(f"Wrote {output}: {what.value} of shape {result.shape}, in {time.perf_counter() - started:.1f} s.")


def _shown(pieces: Iterator[Any], total: int, show: Callable[..., None]) -> Iterator[Any]:
    done = 0
    for piece in pieces:
        done += len(piece)
        show(done / total)
        yield piece


def _write_pictures(output: Path, result: Any, raw: Any) -> None:
    """A picture or a video, rounded to the type of the data."""
    import numpy as np

    from tensoratoms.io.image_writing import write_image
    from tensoratoms.io.video import VIDEO_SUFFIXES, write_video

    video, shape = output.suffix.lower() in VIDEO_SUFFIXES, result.shape
    pictures = len(shape) == 3 or (len(shape) == 4 and shape[3] <= 4)
    if raw.dtype not in (np.uint8, np.uint16) or not pictures or (shape[0] > 1 and not video):
        raise ValueError(
            f"{output} cannot hold {raw.dtype} data of shape {shape}. Write a .tif or .npy file."
        )
    frames = (
        np.nan_to_num(frame).round().clip(0, np.iinfo(raw.dtype).max).astype(raw.dtype)
        for frame in chain.from_iterable(result.pieces)
    )
    if not video:
        return write_image(output, next(frames))
    seconds = result.axes[0].labels
    timed = seconds is not None and seconds.dtype.kind == "f" and len(seconds) > 1
    step = float(np.median(np.diff(seconds))) if timed else 0
    return write_video(output, frames, 1 / step if step > 0 else 25)
