"""`open`: files of any format as one lazy source of samples."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.io.paths import TABLES, Paths, find_files
from tensoratoms.io.readers import KEYED, format_of, open_stored
from tensoratoms.io.source import FileSource, axis_index
from tensoratoms.io.stored import check_size, decoding
from tensoratoms.io.tns import is_tns, open_tns
from tensoratoms.sources import preprocess
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import Axis, Source
from tensoratoms.sources.joined import Joined, ShapesDiffer
from tensoratoms.sources.preprocess import Sizes, Step

SampleAxis = int | str | Sequence[int | str] | None
_TABLE_OPTIONS = (
    *("index", "values", "missing", "absent", "duplicates", "every", "count", "spellings"),
    *("decimal", "encoding", "day_first", "date_format", "timezone"),
)


def open(
    data: Any,
    *,
    key: str | None = None,
    sample_axis: SampleAxis = None,
    crop: Sequence[slice | Sequence[int | None]] | None = None,
    grey: bool = False,
    downsample: Sizes | None = None,
    window: int | None = None,
    patch: Sizes | None = None,
    stride: Sizes | None = None,
    n_patches: int | None = None,
    standardize: bool = False,
    like: Any = None,
    **table_options: Any,
) -> Source:
    """Open files as samples that are read, and preprocessed, only when they are needed.

    The steps run in the order of the parameters. A model fitted on the result stores them, and repeats them
    on any other result of `open`.

    Parameters
    ----------
    data : path, list of paths or array_like
        A file, a folder or a pattern such as "movie/*.tif". Files join in natural order: 2 before 10.
        An array is preprocessed in the same way.
    key : str, optional
        The array to read from a file that holds several.
    sample_axis : int, str or a sequence of them, optional
        The axis that counts samples, by number or by name. The default is time if the file marks it,
        otherwise the first; a picture is one sample. `(0, 1)` makes each pixel of a cube a sample, and
        "file" makes each file one.
    crop : list of (start, stop) or of slices, optional
        The range to keep along each leading axis of a sample.
    grey : bool
        Replace colour by brightness.
    downsample : int or sequence of int, optional
        Average blocks of this size: one number for the two axes of the picture, or one for each axis.
    window : int, optional
        Make one sample of this many consecutive ones, along a new first axis.
    patch : sequence of int, optional
        Cut each sample into patches. With one size more than a sample has axes, patches span samples too,
        as in a hyperspectral cube.
    stride : int or sequence of int, optional
        The spacing of patches or, without them, of windows. The default is 1.
    n_patches : int, optional
        Draw this many patches at random, the same ones every time, instead of all.
    standardize : bool
        Give each entry mean 0 and standard deviation 1 over the samples. This reads the data once.
    like : fitted estimator, optional
        Open and preprocess the data as for this model, apart from the keywords that are given here.
    **table_options
        For a long table: `index`, the columns that become axes, and `values`, those that hold the numbers.
        Also `missing`, `absent`, `duplicates`, `every`, `spellings`, `decimal`, `encoding`, `day_first`,
        `date_format` and `timezone`, as described under "Tables". With `count=True` the rows are events, and
        give a sparse tensor of their counts.

    Returns
    -------
    Source
        It has `shape`, `dtype` and `axes`; `read(start, stop)`, `batches()` and `numpy.asarray` give values.
    """
    learned = [] if like is None else like.preprocessing_
    if stride is not None or n_patches is not None:  # These may be new, while the shape is the model's.
        patch = patch or next((step["shape"] for step in learned if step["step"] == "patches"), None)
        window = window or next((step["length"] for step in learned if step["step"] == "window"), None)
    steps = preprocess.plan(crop, grey, downsample, window, patch, stride, n_patches, standardize)
    if stray := set(table_options) - set(_TABLE_OPTIONS):
        raise TypeError(f"open() got an unexpected keyword argument {stray.pop()!r}")
    given = {"key": key, "sample_axis": sample_axis, **table_options}
    choices = {name: value for name, value in given.items() if value is not None}
    if not _names_files(data):
        if choices:
            raise ValueError(f"{next(iter(choices))}= is for files. Index or transpose an array yourself.")
        return preprocess.apply(as_source(data), preprocess.merged(steps, learned))
    files = find_files(data)
    known: Sequence[Axis] = ()
    if like is not None:
        if {step["step"] for step in learned} <= {"open", "window", "standardize"}:  # These keep the labels.
            known = getattr(like, "axes_", ())
        choices = _remembered(learned, files[0]) | choices
        learned = [step for step in learned if step["step"] != "flatten"]  # The sample axes decide that.
    return _open_files(files, choices, preprocess.merged(steps, learned), known)


def _remembered(learned: Sequence[Step], path: Path) -> dict[str, Any]:
    """How the model's own files were opened, as far as that can apply to a file of this format."""
    choices = next((dict(step) for step in learned if step["step"] == "open"), {})
    if path.suffix.lower() in TABLES:
        return {name: choices[name] for name in _TABLE_OPTIONS if name in choices}
    names = ("key", "sample_axis") if format_of(path) in KEYED else ("sample_axis",)
    return {name: choices[name] for name in names if name in choices}


def _names_files(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


def _open_files(
    files: list[Path], choices: dict[str, Any], steps: list[Step], known: Sequence[Axis] = ()
) -> Source:
    """`open`, given the files, the keywords that choose their array, the steps, and a model's axes."""
    choices = {name: value for name, value in choices.items() if value is not None}
    record: tuple[Step, ...] = ({"step": "open", **choices},) if choices else ()
    table = files[0].suffix.lower() in TABLES
    if stray := [name for name in choices if (name in _TABLE_OPTIONS) != table]:
        advice = "Choose its columns with --index and --values" if table else "It is for tables"
        raise ValueError(f"The option {stray[0]} does not apply to {files[0]}. {advice}.")
    if table or is_tns(files[0]):
        source = _open_listed(files, known, **choices)
        source.preprocessing = record
        return preprocess.apply(source, steps)

    key, counted = choices.get("key"), choices.get("sample_axis")
    files = _without_parts(files, key)
    if not isinstance(counted, str | int | np.integer | None):
        counted, *others = _sample_axes(files[0], key, counted)
        if others:
            steps = [{"step": "flatten", "axes": [axis - (axis > counted) for axis in others]}, *steps]
    open_part = partial(_open_part, key=key, sample_axis=counted, steps=[])
    try:
        source = open_part(files[0]) if len(files) == 1 else Joined(files, open_part)
    except ShapesDiffer:
        if not any(step["step"] in ("patches", "flatten", "crop", "grey") for step in steps):
            raise
        # Pictures of different sizes may still give samples of one size, so each is prepared on its own.
        each = [step for step in steps if step["step"] != "standardize"]
        source = Joined(files, partial(open_part, steps=[_shared_out(step, len(files)) for step in each]))
        record, steps = (*record, *each), steps[len(each) :]
    source.preprocessing = record
    return preprocess.apply(source, steps)


def _open_listed(files: list[Path], known: Sequence[Axis], count: bool = False, **choices: Any) -> Source:
    """Files that list their entries, one a line."""
    if any(map(is_tns, files)):
        if "key" in choices or not all(map(is_tns, files)):
            raise ValueError("A .tns file holds one array. It takes no key, and joins only other .tns files.")
        return open_tns(files, **choices)
    from tensoratoms.io.events import open_events
    from tensoratoms.io.long_table import open_table

    return open_events(files, **choices) if count else open_table(files, known=known, **choices)


def _open_part(path: Path, key: str | None, sample_axis: Any, steps: list[Step]) -> Source:
    return preprocess.apply(FileSource(path, key, sample_axis), steps)


def _shared_out(step: Step, parts: int) -> Step:
    return {**step, "n": -(-step["n"] // parts)} if step.get("n") else step


def _without_parts(files: list[Path], key: str | None) -> list[Path]:
    """Drop the files that an earlier one brings: an ENVI header's data, the rest of an OME-TIFF set."""
    if len(files) == 1 or format_of(files[0]) not in (".hdr", ".tif", ".tiff"):
        return files
    kept: list[Path] = []
    parts: set[Path] = set()
    for path in files:
        if path.resolve() not in parts:
            kept.append(path)
            parts |= {part.resolve() for part in open_stored(path, key).files}
        if not parts:
            return files
    return kept


def _sample_axes(path: Path, key: str | None, counted: Sequence[int | str]) -> list[int]:
    axes = open_stored(path, key).axes
    positions = [axis_index(axes, axis) for axis in counted]
    if not 0 < len(set(positions)) == len(positions) < len(axes):
        raise ValueError(f"Sample axes must differ and leave one of the {len(axes)} over; got {counted}.")
    return positions


def read_array(path: Paths, key: str | None = None) -> tuple[np.ndarray, tuple[Axis, ...]]:
    """Read a whole array in the file's own shape, with its axes. Several files join as in `open`."""
    files = find_files(path)
    if len(files) > 1 or files[0].suffix.lower() in TABLES or is_tns(files[0]):
        source = _open_files(files, {"key": key}, [])
        check_size(files[0], source.shape, source.dtype)
        return np.require(source.read(0, len(source)), requirements="W"), source.axes
    stored = open_stored(files[0], key)
    check_size(files[0], stored.shape, stored.dtype)
    with decoding(files[0]):
        whole = stored.read(0, 0, stored.shape[0])
    return np.require(whole, stored.dtype.newbyteorder("="), "W"), stored.axes
