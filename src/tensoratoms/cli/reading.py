"""The options that choose and preprocess the samples: the keywords of `tensoratoms.open`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.options import Key, axis_of, given, numbers, option
from tensoratoms.cli.table_options import Index, TableOptions

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        show_default=False,
        help="Files, a folder, or a pattern such as 'movie/*.tif'. They join in natural order.",
    ),
]


@dataclass(frozen=True)
class _Samples:
    key: Key = None
    sample_axis: Annotated[
        str | None,
        option(
            "AXIS",
            "The axis that counts samples, by number or name. '0,1' makes each pixel of a cube a sample, "
            "and 'file' each file. Default: time, or else the first.",
        ),
    ] = None
    crop: Annotated[str | None, option("RANGES", "Keep this part of each sample, as in 10:90,0:64.")] = None
    grey: Annotated[bool, typer.Option("--grey", "--gray", help="Replace colour by brightness.")] = False
    downsample: Annotated[
        str | None, option("FACTOR", "Average blocks: 2 for the picture's two axes, or 2,2,4 by axis.")
    ] = None
    window: Annotated[int | None, option("LENGTH", "Make one sample of this many consecutive frames.")] = None
    patch: Annotated[str | None, option("SHAPE", "Learn from patches of this shape, as in 8,8,3.")] = None
    stride: Annotated[str | None, option("STEP", "The spacing of patches or windows. Default: 1.")] = None
    n_patches: Annotated[int | None, option("COUNT", "Draw this many patches at random, not all.")] = None
    standardize: Annotated[
        bool, typer.Option("--standardize", "--standardise", help="Give each entry mean 0 and deviation 1.")
    ] = False
    index: Index = None
    count: Annotated[
        bool,
        typer.Option(
            "--count", help="Table: rows are events. Count them, or add up --values, in a sparse tensor."
        ),
    ] = False


@dataclass(frozen=True)
class Reading(TableOptions, _Samples):
    """Which array of the files to read, and how to preprocess it."""

    def keywords(self) -> dict[str, Any]:
        parsed = {
            name: numbers(getattr(self, name), f"--{name}") for name in ("downsample", "patch", "stride")
        }
        parsed |= {"sample_axis": _axes(self.sample_axis), "crop": _ranges(self.crop)}
        parsed |= {name: getattr(self, name) or None for name in ("grey", "standardize", "count")}
        return given(super().keywords() | parsed)

    def open(self, data: list[str], model: Any = None) -> Any:
        """The source of samples. With a fitted `model`, what these options leave open follows the model."""
        from tensoratoms.io import opening

        return opening.open(input_files(data), like=model, **self.keywords())


def _axes(text: str | None) -> Any:
    if text is None:
        return None
    axes = [axis_of(part.strip()) for part in text.split(",")]
    return axes if len(axes) > 1 else axes[0]


def _ranges(text: str | None) -> list[tuple[int | None, int | None]] | None:
    if text is None:
        return None
    try:
        pairs = [part.split(":") for part in text.split(",")]
        return [(int(start) if start else None, int(stop) if stop else None) for start, stop in pairs]
    except ValueError:
        raise ValueError(f"--crop takes start:stop for each axis, as in 10:90,:64; got {text!r}.") from None


def input_files(data: list[str]) -> list[Path]:
    """Every file that DATA stands for, in the order in which they join."""
    from tensoratoms.io.paths import find_files, natural_order

    files = find_files(data)
    # A shell expands an unquoted pattern with 10 before 2. Names that differ in more keep their order.
    numbered = len({re.sub("[0-9]+", "0", str(file)) for file in files}) == 1
    return natural_order(files) if numbered else files
