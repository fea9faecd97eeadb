"""`tensoratoms info`: what a data file or a model holds."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from tensoratoms.cli.options import flag_of, with_groups
from tensoratoms.cli.reading import Data, Reading, input_files
from tensoratoms.cli.summary import axis_lines, dictionary_facts, print_facts, quoted

# The range and the missing share of a large file are those of its start.
_SCANNED_VALUES = 50_000_000


@with_groups
def info(data: Data, *, reading: Reading) -> None:
    """Describe a data file, with a fit command to paste, or describe a model.

    Example: tensoratoms info ocean.nc --key temperature
    """
    from tensoratoms import archive
    from tensoratoms.io.paths import TABLES
    from tensoratoms.io.stored import KeyNeeded, decoding

    files = input_files(data)
    with decoding(files[0]):
        is_model = files[0].is_file() and archive.is_archive(files[0])
    if is_model:
        return print_facts(_model_facts(files))
    if files[0].suffix.lower() in TABLES and reading.index is None:
        return print_facts(_table_facts(data, files[0], reading))
    try:
        source = reading.open(data)
    except KeyNeeded as choice:
        shapes = choice.variables
        largest = max(shapes, key=lambda name: prod(shapes[name]))
        again = _command("info", data, replace(reading, key=largest))
        return print_facts({"files": _listed(files), "arrays": _arrays(shapes), "next": again})
    facts = _sparse_facts if hasattr(source, "nnz") else _data_facts
    return print_facts(facts(data, files, reading, source))


def _model_facts(files: list[Path]) -> dict[str, Any]:
    import tensoratoms as ta
    from tensoratoms.sources.preprocess import describe

    if len(files) > 1:
        raise ValueError(f"{files[0]} is a model. Describe it on its own.")
    model = ta.load(files[0])
    settings = " ".join(repr(model).split())
    if isinstance(model, ta.OnlineTucker | ta.OnlineCP):
        return {
            **dictionary_facts(model),
            "sample axes": axis_lines(model.axes_, model.sample_shape_),
            "preprocessing": [describe(step) for step in model.preprocessing_],
            "settings": settings,
            "next": f"tensoratoms transform {quoted(files[0])} DATA -o codes.npy",
        }
    facts: dict[str, Any] = {"model": type(model).__name__, "settings": settings}
    if isinstance(model, ta.Forecaster):
        names = ("n_steps_seen", "rank", "ridge", "seasons", "similarity_weight")
        return facts | {
            name.removeprefix("n_").replace("_", " "): getattr(model, f"{name}_") for name in names
        }
    return facts | {"topics": model.topics_.to_string().splitlines()}


def _table_facts(data: list[str], path: Path, reading: Reading) -> dict[str, Any]:
    """Which columns label the rows is the user's choice, so a table is first shown as it is."""
    from tensoratoms.io.cells import holds_numbers
    from tensoratoms.io.table import read_table

    given = reading.keywords()
    frame = read_table(
        path, **{name: given[name] for name in ("decimal", "missing", "encoding") if name in given}
    )
    kinds = {name: "numbers" if holds_numbers(frame[name]) else "labels" for name in frame.columns}
    lines = [f"{name}: {kind}, {frame[name].nunique():,} distinct" for name, kind in kinds.items()]
    labels = [name for name, kind in kinds.items() if kind == "labels"] or list(kinds)[:1]
    index = ",".join(sorted(labels, key=lambda name: -frame[name].nunique()))
    events = reading.count or (len(labels) > 1 and "numbers" not in kinds.values())
    again = _command("info", data, replace(reading, index=index, count=events))
    return {"files": _listed([path]), "rows": f"{len(frame):,}", "columns": lines, "next": again}


def _data_facts(data: list[str], files: list[Path], reading: Reading, source: Any) -> dict[str, Any]:
    from tensoratoms.io.paths import TABLES
    from tensoratoms.io.readers import open_stored

    facts: dict[str, Any] = {"files": _listed(files)}
    if files[0].suffix.lower() not in TABLES:
        stored = open_stored(files[0], reading.key)
        facts["arrays"] = _arrays(stored.variables, stored.key)
        if stored.shape != source.shape:
            facts["file axes"] = axis_lines(stored.axes, stored.shape)
    size = prod(source.shape) * source.dtype.itemsize
    return facts | {
        "shape": f"{source.shape}, {source.dtype}, {size / 1e6:,.1f} MB when decoded",
        "samples": axis_lines(source.axes[:1], source.shape[:1], numbered=False),
        "sample axes": axis_lines(source.axes[1:], source.sample_shape),
        **_value_facts(source),
        "next": f"{_command('fit', data, reading)} {_suggestion(source, reading)} -o model.npz",
    }


def _sparse_facts(data: list[str], files: list[Path], reading: Reading, source: Any) -> dict[str, Any]:
    import numpy as np

    values = source.samples.values
    known, rank = values[~np.isnan(values)], min(10, max(1, len(source) - 1), prod(source.sample_shape))
    signed = " --constraint none" * bool((known < 0).any())
    return {
        "files": _listed(files),
        "shape": f"{source.shape}, sparse",
        "samples": axis_lines(source.axes[:1], source.shape[:1], numbered=False),
        "sample axes": axis_lines(source.axes[1:], source.sample_shape),
        "entries": f"{source.nnz:,}, or {100 * source.nnz / prod(source.shape):.3g}%; all others are 0",
        "values": f"{known.min():.6g} to {known.max():.6g}" if len(known) else "none",
        "missing": f"{len(values) - len(known):,}",
        "next": f"{_command('fit', data, reading)} --cp {rank}{signed} -o model.npz",
    }


def _value_facts(source: Any) -> dict[str, str]:
    import numpy as np

    missing = infinite = count = seen = 0
    low, high = np.inf, -np.inf
    for batch in source.batches():
        seen, count = seen + len(batch), count + batch.size
        if batch.dtype.kind == "f":
            missing, infinite = missing + np.isnan(batch).sum(), infinite + np.isinf(batch).sum()
        low, high = np.fmin(low, np.fmin.reduce(batch, None)), np.fmax(high, np.fmax.reduce(batch, None))
        if count >= _SCANNED_VALUES:
            break
    scope = "" if seen == len(source) else f", in the first {seen:,} samples"
    return {
        "values": f"{float(low):.6g} to {float(high):.6g}{scope}" if missing < count else f"none{scope}",
        "missing": f"{100 * missing / count:.3g}%{scope}",
        **({"infinite": f"{infinite:,} values, which fit refuses; make them NaN"} if infinite else {}),
    }


def _suggestion(source: Any, reading: Reading) -> str:
    """Model options that suit the look of the data."""
    shape, kinds = source.sample_shape, [axis.kind for axis in source.axes[1:]]
    spatial = [place for place, kind in enumerate(kinds) if kind == "space"]
    cut = reading.patch is not None
    if not shape:
        return f"--tucker {min(5, len(source))} --window {min(20, len(source))}"
    if source.axes[0].name == "file" and len(source) < 50 and not cut:
        patch = [
            min(size, 8) if place in spatial or not spatial else size for place, size in enumerate(shape)
        ]
        return f"--tucker {_ranks(patch, 6)} --patch {','.join(map(str, patch))} --n-patches 50000"
    if kinds == ["space", "spectrum"] and reading.sample_axis is None and not cut:
        return f"--cp {min(5, shape[1])} --sample-axis 0,1 --init extreme"
    if len(spatial) > 1 and not cut:
        grey = "color" in kinds and not reading.grey
        merged = [place - (grey and place > kinds.index("color")) for place in spatial]
        factor = round((prod(shape[place] for place in spatial[-2:]) / 65536) ** 0.5)
        options = " --grey" * grey + f" --downsample {factor}" * (factor > 1 and reading.downsample is None)
        if (
            source.axes[spatial[0] + 1].labels is not None
        ):  # A field on a map swings both ways about its mean.
            options += " --constraint none"
        rank = max(1, min(10, len(source) - 1))
        return f"--cp {rank} --center --merge {','.join(map(str, merged))}{options}"
    units_differ = (
        reading.index is not None and not reading.standardize and source.axes[-1].name == "variable"
    )
    return f"--tucker {_ranks(shape, 5)}{' --standardize' * units_differ}"


def _ranks(shape: Any, most: int) -> str:
    return ",".join(str(min(size, most)) for size in shape)


def _command(name: str, data: list[str], reading: Reading) -> str:
    """A command line with the same files and options."""
    words = ["tensoratoms", name, *data]
    for field, value in vars(reading).items():
        flag = flag_of(field)
        if field == "day_first" and value is False:
            words.append("--month-first")
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [
                word for item in (value if isinstance(value, list) else [value]) for word in (flag, item)
            ]
    return " ".join(map(quoted, words))


def _listed(files: list[Path]) -> str:
    if len(files) == 1:
        return str(files[0])
    names = [file.name for file in files]
    shown = names if len(names) < 9 else [*names[:5], "...", *names[-2:]]
    return f"{len(names):,}, in this order: {', '.join(shown)}"


def _arrays(variables: dict[str, tuple[int, ...]], chosen: str | None = None) -> list[str]:
    return [f"{name} {shape}{'  <- shown below' * (name == chosen)}" for name, shape in variables.items()]
