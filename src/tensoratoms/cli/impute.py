"""`tensoratoms impute`: an array file or a table with gaps in, the same without them out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import Jobs, Key, Quality, axis_of, flag_of, option, with_groups
from tensoratoms.cli.table_options import Index, TableOptions

# A larger array is kept in scratch files beside the output.
_ENTRIES_IN_MEMORY = 1 << 25
_MOST_LINES = 30


@dataclass(frozen=True)
class Table(TableOptions):
    """The options of a table. Here `missing` applies to an array too."""

    index: Index = None
    missing: Annotated[
        list[str] | None, option("VALUE", "A value that marks a gap, such as -9999.", "--missing-value")
    ] = None


@with_groups
def impute(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="An array file or a table, with gaps.")],
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=".npy, .tif, .nc, or a table such as .csv.")
    ],
    quality: Annotated[Quality, typer.Option(help="How long to search.")] = Quality.balanced,
    key: Key = None,
    variable_axis: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Array: an axis whose slices are in different units.")
    ] = None,
    fill_empty: Annotated[
        bool,
        typer.Option("--fill-empty", help="Also fill series that have no value at any time, such as land."),
    ] = False,
    mark: Annotated[
        bool, typer.Option("--mark", help="Table: add columns that say which values were filled.")
    ] = False,
    table: Table,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the held-out entries.")] = 0,
    jobs: Jobs = None,
) -> None:
    """Fill the gaps of an array or a table, and say how far to trust the result.

    Example: tensoratoms impute weather.csv --index time,station -o filled.csv
    """
    started = time.perf_counter()
    import numpy as np

    from tensoratoms.io.long_table import open_table
    from tensoratoms.io.paths import TABLES
    from tensoratoms.io.source import axis_index
    from tensoratoms.io.table_writing import check_table_suffix, write_table
    from tensoratoms.io.writing import check_array_suffix, write_pieces
    from tensoratoms.tasks.impute import complete

    check_output(output, [path])
    is_table = path.suffix.lower() in TABLES
    to_table = is_table and output.suffix.lower() in TABLES
    (check_table_suffix if to_table else check_array_suffix)(output)
    options = table.keywords()
    missing = options.pop("missing", [])
    stray = ["key"] * (key is not None) if is_table else list(options)
    if stray := stray + ["mark"] * (mark and not to_table):
        raise ValueError(f"{flag_of(stray[0])} does not apply to {path} and {output}.")
    if is_table:
        source = open_table(path, missing=missing, **options)
        data, axes = np.asarray(source), source.axes
        variables = data.ndim - 1 if data.ndim > len(source.indexes) else None
    else:
        (data, axes), variables = _read_array(path, key, missing, output.parent), None
    if variable_axis is not None:
        variables = axis_index(axes, axis_of(variable_axis))
    times = [place for place, axis in enumerate(axes) if axis.kind == "time"]
    with progress_bar("Filling gaps") as show:
        result = complete(
            data,
            quality=quality.value,
            variable_axis=variables,
            where=~np.isnan(np.fmax.reduce(data, times[0], keepdims=True))
            if times and not fill_empty
            else None,
            out=_allocate(data.shape, data.dtype, output.parent),
            random_state=seed,
            n_jobs=jobs,
            progress=show,
        )
    if to_table:
        frame = source.to_frame(result.values)
        if mark:
            filled = (np.isnan(data) & ~np.isnan(result.values)).reshape(len(frame), -1)
            for name, column in zip(source.values, filled.T, strict=True):
                frame.insert(len(frame.columns), f"{name}_filled", column)
        write_table(frame, output)
    else:
        pieces = (result.values[rows] for rows in _slabs(data.shape))
        write_pieces(output, pieces, data.shape, axes, (key or "values").rpartition("/")[2])
    _print_summary(result, axes, variables)
    print(f"Wrote {output} in {time.perf_counter() - started:.1f} s.")


def _slabs(shape: tuple[int, ...]) -> list[slice]:
    step = max(1, _ENTRIES_IN_MEMORY // 8 // max(1, prod(shape[1:])))
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def _allocate(shape: tuple[int, ...], dtype: Any, folder: Path) -> Any:
    import numpy as np

    if prod(shape) <= _ENTRIES_IN_MEMORY:
        return np.empty(shape, dtype)
    # Writing to a mapped file on a full disk would kill the process without a word.
    if disk_usage(folder).free < 3 * (size := prod(shape) * np.dtype(dtype).itemsize):
        raise OSError(
            f"{folder.resolve()} needs {3 * size / 1e9:.1f} GB of free space. Write to another disk."
        )
    with TemporaryFile(dir=folder) as file:  # The map outlives the handle, and the file goes with the map.
        return np.memmap(file, dtype, "w+", shape=shape)


def _read_array(path: Path, key: str | None, missing: list[str], folder: Path) -> tuple[Any, tuple[Any, ...]]:
    """A file's array in its own shape, as floats with NaN for gaps, and its axes."""
    import numpy as np

    from tensoratoms.io.readers import open_stored
    from tensoratoms.io.stored import decoding

    try:
        markers = [float(value) for value in missing]
    except ValueError:
        raise ValueError(f"For an array, --missing-value takes a number; got {', '.join(missing)}.") from None
    stored = open_stored(path, key)
    data = _allocate(stored.shape, np.result_type(stored.dtype, np.float32), folder)
    for rows in _slabs(stored.shape):
        with decoding(path):
            data[rows] = stored.read(0, rows.start, rows.stop)
        for marker in markers:
            data[rows][data[rows] == marker] = np.nan
    return data, stored.axes


def _print_summary(result: Any, axes: Sequence[Any], variables: int | None) -> None:
    import numpy as np

    print(f"Filled {result.n_filled:,} of {result.values.size:,} entries.")
    if result.n_left:
        print(f"Left {result.n_left:,} missing, in series that have no value at all. See --fill-empty.")
    elif not result.n_filled:
        print("There are no gaps. If a number such as -9999 marks them, name it with --missing-value.")
    if result.n_guessed:
        print(f"{result.n_guessed:,} lie in slices with no data or telling neighbours: they hold an average.")
    if not result.n_held_out:
        if result.n_filled:
            print("There are too few values to learn from or to test on, so the gaps were interpolated.")
        return
    choice = result.choices[0]
    naive = choice.naive.describe(axes[choice.naive.axis].name)
    modes = zip(axes, choice.ranks, choice.learned, strict=True)
    ranks = ", ".join(
        f"{axis.name} {rank} {'learned' if learned else 'cosines'}" for axis, rank, learned in modes
    )
    if choice.model_weight < 1:
        ranks += f"; blended with {1 - choice.model_weight:.0%} of the naive fill"
    print(f"{'Model' if len(result.choices) == 1 else f'First of {len(result.choices)} models'}: {ranks}.")
    print(f"RMSE on {result.n_held_out:,} known entries, hidden in the pattern of the gaps:")
    rmse, naive_rmse = np.atleast_1d(result.rmse, result.naive_rmse)
    labels = None if variables is None else axes[variables].labels
    names = ["all"] if variables is None else list(map(str, range(len(rmse)) if labels is None else labels))
    width = max(map(len, names[:_MOST_LINES]))
    print(f"  {'':{width}}  {'this fill':>10}  {'naive':>10}  ({naive})")
    for name, own, plain in list(zip(names, rmse, naive_rmse, strict=True))[:_MOST_LINES]:
        verdict = "  worse than naive" if own > 1.02 * plain else ""
        print(
            f"  {name:{width}}  "
            + ("not measured" if np.isnan(own) else f"{own:10.4g}  {plain:10.4g}{verdict}")
        )
    if len(names) > _MOST_LINES:
        print(f"  ... and {len(names) - _MOST_LINES:,} more")
