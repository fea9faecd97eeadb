"""`tensoratoms fit`: learn a dictionary from files."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.checkpoints import Checkpoints
from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import numbers, with_groups
from tensoratoms.cli.reading import Data, Reading, input_files
from tensoratoms.cli.scheduler import Scheduler, connected
from tensoratoms.cli.settings import Settings
from tensoratoms.cli.summary import counted, dictionary_facts, print_facts, quoted


@with_groups
def fit(
    data: Data,
    *,
    tucker: Annotated[
        str | None,
        typer.Option(metavar="RANKS", help="Learn a Tucker dictionary: atoms per mode, as in 5,5,12 or 5."),
    ] = None,
    cp: Annotated[
        int | None, typer.Option(metavar="RANK", help="Learn a CP dictionary of this many rank-one atoms.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model file.")] = Path(
        "model.npz"
    ),
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with this fit from its checkpoint.")
    ] = False,
    checkpoint_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How often progress is saved.")
    ] = 30,
    scheduler: Scheduler = None,
    settings: Settings,
    reading: Reading,
) -> None:
    """Learn a Tucker or CP dictionary from files of any size.

    Ctrl-C saves the progress, and the same command with --resume goes on.

    \b
    Examples:
      tensoratoms fit 'movie/*.tif' --cp 20 --center --merge 0,1 --sparsity 0.05 -o model.npz
      tensoratoms fit photo.jpg --tucker 16,16,3 --patch 8,8,3 --n-patches 20000 -o model.npz
      tensoratoms fit ocean.nc --key temperature --tucker 20,20 -o model.npz
    """
    started = time.perf_counter()
    if (tucker is None) == (cp is None):
        raise ValueError("Choose one kind of dictionary, as in --cp 20 or --tucker 5,5,12.")
    files = input_files(data)
    check_output(output, files)
    _check_model_path(output)
    source = reading.open(data)
    model = (
        settings.estimator("cp", cp)
        if tucker is None
        else settings.estimator("tucker", numbers(tucker, "--tucker"))
    )
    checkpoints = Checkpoints(output, model, source, files, checkpoint_every)
    if resumed := checkpoints.found(resume):
        from tensoratoms import load

        model = load(checkpoints.path).set_params(n_jobs=settings.jobs)
        print(f"Going on from {checkpoints.path}, after {model.n_samples_seen_:,} samples.", file=sys.stderr)
    elif resume:
        print("There is no checkpoint yet, so the fit starts from the beginning.", file=sys.stderr)
    if len(source) == 1:
        print(f"Warning: the data is one sample of {source.sample_shape}. Try --patch.", file=sys.stderr)

    with connected(scheduler) as client, progress_bar("Learning") as show, checkpoints.catching_signals():

        def callback(progress: Any) -> bool:
            current = progress.epoch + (progress.fraction != 1)
            show(progress.fraction, f"pass {current}, {progress.explained:.2%} explained")
            return checkpoints.after_step(progress.model)

        model.set_params(callback=callback).fit(source, resume=resumed, client=client)

    if checkpoints.stopped:
        print(
            f"Stopped after {model.n_samples_seen_:,} samples, and saved as {checkpoints.path}.\n"
            "To go on, run the same command with --resume.",
            file=sys.stderr,
        )
        raise typer.Exit(128 + (checkpoints.signal or 0))
    model.save(output)
    checkpoints.path.unlink(missing_ok=True)
    print_facts(
        {
            "data": f"{counted(len(source), 'sample')} of {source.sample_shape}",
            **dictionary_facts(model),
            "time": f"{time.perf_counter() - started:.1f} s",
            "saved as": output,
            "next": f"tensoratoms report {quoted(output)} -o report.html",
        }
    )


def _check_model_path(output: Path) -> None:
    """With a shell pattern, `-o` and no name makes the first data file the output."""
    from tensoratoms import archive

    if output.suffix != ".npz":
        raise ValueError(f"A model is saved as .npz, not as {output}. Try -o {output.stem or 'model'}.npz.")
    if output.exists() and output.stat().st_size and not archive.is_archive(output):
        raise ValueError(f"{output} exists and is not a model, so it is kept. Choose another name with -o.")
