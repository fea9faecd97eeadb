"""`tensoratoms denoise`: remove white noise from a picture, a cube or a video."""

import time
from typing import Annotated

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import Jobs, Key, Quality, numbers
from tensoratoms.cli.restoring import ChannelAxis, Effort, Input, Output, Subject


def denoise(
    file: Input,
    output: Output,
    sigma: Annotated[
        str | None,
        typer.Option(
            metavar="LEVEL",
            help="Its standard deviation in the file's units, or one per channel. Default: estimated.",
        ),
    ] = None,
    quality: Effort = Quality.balanced,
    key: Key = None,
    channel_axis: ChannelAxis = None,
    jobs: Jobs = None,
) -> None:
    """Remove white noise from a picture, a cube or a video.

    Example: tensoratoms denoise noisy.png -o clean.png
    """
    started = time.perf_counter()
    import numpy as np

    from tensoratoms.tasks import denoise as task

    check_output(output, [file])
    levels = numbers(sigma, "--sigma", float)
    subject = Subject.read(file, key, channel_axis)
    subject.check_output(output)
    if levels is None:
        levels = task.estimate_noise(subject.values, channel_axis=subject.channel_axis)
    with progress_bar("Denoising") as show:
        clean = task.denoise(
            subject.values,
            levels,
            channel_axis=subject.channel_axis,
            quality=quality.value,
            n_jobs=jobs,
            progress=show,
        )
    subject.write(output, clean)
    span = " to ".join(dict.fromkeys(f"{level:.3g}" for level in (np.min(levels), np.max(levels))))
    print(
        f"Wrote {output}: {subject.describe()}, {'estimated ' * (sigma is None)}noise level {span}, "
        f"in {time.perf_counter() - started:.1f} s."
    )
