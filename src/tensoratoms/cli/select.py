"""`tensoratoms select`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import with_groups
from tensoratoms.cli.reading import Data, Reading, input_files
from tensoratoms.cli.settings import Settings

_MOST_RANKS = 200


@with_groups
def select(
    data: Data,
    *,
    cp: Annotated[
        str | None, typer.Option(metavar="RANKS", help="Numbers of CP atoms to try: 1-6, or 5,10,20.")
    ] = None,
    tucker: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RANKS",
            help="Tucker ranks to try: 2-8 for all modes alike, 2-8,2-8,3 for ranges that rise together, "
            "or one such as 8,8,3. May be repeated.",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The plot to write: PNG, SVG or PDF.")
    ] = Path("ranks.png"),
    restarts: Annotated[int, typer.Option(min=2, help="Fits per rank.")] = 3,
    reading: Reading,
    settings: Settings,
) -> None:
    """Compare ranks by held-out error, stability and core consistency, and suggest one.

    Example: tensoratoms select claus.mat --key X --cp 1-6 -o ranks.png
    """
    if (cp is None) == (not tucker):
        raise ValueError("Say which ranks to try, with one of --cp and --tucker. For example: --cp 1-6.")
    ranks: list[Any] = [rank for part in cp.split(",") for rank in _range(part, "--cp")] if cp else []
    ranks += [rank for text in tucker or () for rank in _tucker_ranks(text)]

    from tensoratoms.report.saving import check_plot_suffix, save_plot
    from tensoratoms.report.selection import draw_selection
    from tensoratoms.tasks.select import select_rank

    check_plot_suffix(output)
    check_output(output, input_files(data))
    estimator, source = settings.estimator("tucker" if tucker else "cp"), reading.open(data)
    with progress_bar("Fitting") as show:
        selection = select_rank(estimator, source, ranks, n_restarts=restarts, progress=show)
    if selection.n_samples < len(source):
        print(f"Used {selection.n_samples:,} of the {len(source):,} samples, drawn at random.")
    print(selection)
    save_plot(output, draw_selection, selection)
    print(f"Wrote {output}.")


def _range(text: str, flag: str) -> range:
    ends = re.fullmatch(r"\s*(\d+)\s*(?:(?:-|:|\.\.)\s*(\d+)\s*)?", text)
    if ends is None or not 0 <= int(ends[2] or ends[1]) - int(ends[1]) < _MOST_RANKS:
        raise ValueError(
            f"{flag} takes a rank or a rising range of up to {_MOST_RANKS}, as in 1-6; got {text!r}."
        )
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1)


def _tucker_ranks(text: str) -> list[Any]:
    """Each mode climbs through its range, and stays at the top until the longest range ends."""
    modes = [_range(part, "--tucker") for part in text.replace("x", ",").split(",")]
    steps = [tuple(mode[min(step, len(mode) - 1)] for mode in modes) for step in range(max(map(len, modes)))]
    return [rank if len(rank) > 1 else rank[0] for rank in steps]
