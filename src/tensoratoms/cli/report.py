"""`tensoratoms report`."""

from pathlib import Path
from typing import Annotated

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import with_groups
from tensoratoms.cli.reading import Reading, input_files


@with_groups
def report(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA...]",
            show_default=False,
            help="Samples, to show codes and reconstructions. They are read as the model's were.",
        ),
    ] = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("report.html"),
    title: Annotated[str | None, typer.Option(help="The heading. Default: the model's file name.")] = None,
    max_atoms: Annotated[int, typer.Option(min=1, help="Show this many atoms, the most used.")] = 200,
    reading: Reading,
) -> None:
    """Show what a model has learned, in one self-contained HTML file.

    Example: tensoratoms report model.npz 'movie/*.tif' -o report.html
    """
    from tensoratoms.loading import load
    from tensoratoms.report.model_page import write_report

    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is a web page, so {output} should end in .html.")
    check_output(output, [model, *(input_files(data) if data else ())])
    fitted = load(model)
    if not hasattr(fitted, "atoms"):
        raise ValueError(f"{model} holds a {type(fitted).__name__}. `report` shows the models of `fit`.")
    source = reading.open(data, fitted) if data else None
    with progress_bar("Coding") as show:
        write_report(output, fitted, source, title or model.name, max_atoms, show)
    print(f"Wrote {output}. Open it in a browser.")
