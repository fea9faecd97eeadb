"""Groups of options that several commands share: how to read the data, and what model to learn."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from tensoratoms.cli import table_options as table

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        show_default=False,
        help="Files, a folder, or a pattern such as 'movie/*.tif'. They join in natural order.",
    ),
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. Typer sees its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, each in own.items()
        for field in (fields[name].values() if name in groups else [each])
    ]

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    vars(gathered)["__signature__"] = inspect.Signature(flat)
    gathered.__annotations__ = {field.name: field.annotation for field in flat}
    return gathered


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def numbers(text: str | None, flag: str, kind: type = int) -> Any:
    """A number for 8, a tuple for 8,8,3 or 8x8x3, and None for None."""
    if text is None:
        return None
    try:
        values = tuple(kind(part) for part in text.replace("x", ",").split(","))
    except ValueError:
        wanted = "whole numbers, such as 8 or 8,8,3" if kind is int else "numbers, such as 0.05 or 0.05,0"
        raise ValueError(f"{flag} takes {wanted}; got {text!r}.") from None
    return values if len(values) > 1 else values[0]


@dataclass(frozen=True)
class Reading:
    """Which array of the files to read, and how to preprocess it: the keywords of `tensoratoms.open`."""

    key: Annotated[str | None, _option("NAME", "The array to read, if a file holds several.")] = None
    sample_axis: Annotated[
        str | None,
        _option(
            "AXIS",
            "The axis that counts samples, by number or name. '0,1' makes each pixel of a cube a sample, "
            "and 'file' each file. Default: time, or else the first.",
        ),
    ] = None
    crop: Annotated[str | None, _option("RANGES", "Keep this part of each sample, as in 10:90,0:64.")] = None
    grey: Annotated[bool, typer.Option("--grey", "--gray", help="Replace colour by brightness.")] = False
    downsample: Annotated[
        str | None, _option("FACTOR", "Average blocks: 2 for the picture's two axes, or 2,2,4 by axis.")
    ] = None
    window: Annotated[int | None, _option("LENGTH", "Make one sample of this many consecutive frames.")] = (
        None
    )
    patch: Annotated[str | None, _option("SHAPE", "Learn from patches of this shape, as in 8,8,3.")] = None
    stride: Annotated[str | None, _option("STEP", "The spacing of patches or windows. Default: 1.")] = None
    n_patches: Annotated[int | None, _option("COUNT", "Draw this many patches at random, not all.")] = None
    standardize: Annotated[
        bool, typer.Option("--standardize", "--standardise", help="Give each entry mean 0 and deviation 1.")
    ] = False
    index: table.Index = None
    values: table.Values = None
    missing: table.MissingValue = None
    absent: table.Absent = None
    duplicates: table.Duplicates = None
    every: table.Every = None
    spellings: table.Spellings = None
    count: table.Count = False
    decimal: table.Decimal = None
    encoding: table.Encoding = None
    day_first: table.DayFirst = None
    date_format: table.DateFormat = None
    timezone: table.Timezone = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as `tensoratoms.open` takes them."""
        parsed = {
            name: numbers(getattr(self, name), f"--{name}") for name in ("downsample", "patch", "stride")
        }
        parsed |= {"sample_axis": _axes(self.sample_axis), "crop": _ranges(self.crop)}
        parsed |= {
            "grey": self.grey or None,
            "standardize": self.standardize or None,
            "count": self.count or None,
        }
        return table.table_options(**vars(self) | parsed)

    def open(self, data: list[str], model: Any = None) -> Any:
        """The source of samples. With a fitted `model`, what these options leave open follows the model."""
        from tensoratoms.io import opening

        return opening.open(input_files(data), like=model, **self.keywords())


def _axes(text: str | None) -> Any:
    if text is None:
        return None
    axes = [
        int(part) if part.removeprefix("-").isdecimal() else part for part in map(str.strip, text.split(","))
    ]
    return axes if len(axes) > 1 else axes[0]


def _ranges(text: str | None) -> list[tuple[int | None, int | None]] | None:
    if text is None:
        return None
    try:
        pairs = [part.split(":") for part in text.split(",")]
        return [(int(start) if start else None, int(stop) if stop else None) for start, stop in pairs]
    except ValueError:
        raise ValueError(f"--crop takes start:stop for each axis, as in 10:90,:64; got {text!r}.") from None


@dataclass(frozen=True)
class Settings:
    """The estimator's settings, apart from its rank. One that is not given keeps the estimator's default."""

    constraint: Annotated[
        str | None,
        _option(
            "KIND",
            "none, nonnegative, orthogonal or fixed; one, or one per mode. "
            "Default: none for Tucker, nonnegative for CP.",
        ),
    ] = None
    merge: Annotated[
        list[str] | None, _option("AXES", "Axes of a sample that form one mode, as in 0,1. May be repeated.")
    ] = None
    center: Annotated[bool, typer.Option("--center", "--centre", help="Subtract each entry's mean.")] = False
    alpha: Annotated[float | None, _option("NUMBER", "The l1 penalty on codes, relative to the data.")] = None
    sparsity: Annotated[
        str | None, _option("SHARE", "Zeros in the factors, for local atoms: try 0.05. One, or one per mode.")
    ] = None
    positive_code: Annotated[
        bool | None,
        typer.Option(
            "--positive-code/--signed-code",
            show_default=False,
            help="Default: positive if all factors are nonnegative.",
        ),
    ] = None
    ridge: Annotated[float | None, _option("NUMBER", "Tucker: a penalty in place of unit atoms.")] = None
    radius: Annotated[float | None, _option("NUMBER", "CP: the trust radius of a step.")] = None
    init: Annotated[str | None, _option("KIND", "auto, random, dct, or extreme for unmixing.")] = None
    half_life: Annotated[float | None, _option("SAMPLES", "Forget old samples, for a drifting stream.")] = (
        None
    )
    batch_size: Annotated[str | None, _option("COUNT", "Samples per step, or 'full'.")] = None
    max_epochs: Annotated[int | None, _option("COUNT", "The most passes.", "--epochs", "--max-epochs")] = None
    tol: Annotated[float | None, _option("NUMBER", "Stop when the error changes by less than this.")] = None
    shuffle: Annotated[
        bool | None, typer.Option("--shuffle/--in-order", show_default=False, help="Default: shuffle.")
    ] = None
    seed: Annotated[int, _option("NUMBER", "The same seed gives the same model. Default: 0.")] = 0
    jobs: Annotated[int | None, _option("COUNT", "Threads. Default: all usable cores.", "--jobs", "-j")] = (
        None
    )

    def estimator(self, kind: str, rank: Any = None) -> Any:
        """An unfitted estimator of the `kind` "tucker" or "cp"."""
        import tensoratoms as ta

        estimator = ta.OnlineTucker() if kind == "tucker" else ta.OnlineCP()
        settings = vars(self) | {
            "rank": rank,
            "merge": [_tuple(numbers(group, "--merge")) for group in self.merge] if self.merge else None,
            "sparsity": numbers(self.sparsity, "--sparsity", float),
            "batch_size": "full" if self.batch_size == "full" else numbers(self.batch_size, "--batch-size"),
            "schedule": None if self.half_life is None else ta.HalfLife(self.half_life),
            "half_life": None,
        }
        settings["random_state"], settings["n_jobs"] = settings.pop("seed"), settings.pop("jobs")
        settings = {name: value for name, value in settings.items() if value is not None}
        if self.constraint is not None:
            kinds = [None if word == "none" else word for word in self.constraint.lower().split(",")]
            settings["constraint"] = tuple(kinds) if len(kinds) > 1 else kinds[0]
        return estimator.set_params(**settings)


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def input_files(data: list[str]) -> list[Any]:
    """Every file that DATA stands for, in the order in which they join."""
    from tensoratoms.io.paths import find_files, natural_order

    files = find_files(data)
    # A shell expands an unquoted pattern with 10 before 2. Names that differ in more keep their order.
    numbered = len({re.sub("[0-9]+", "0", str(file)) for file in files}) == 1
    return natural_order(files) if numbered else files
