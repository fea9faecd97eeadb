"""A table with one row per event, as a sparse tensor of counts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.io.cells import as_numbers
from tensoratoms.io.labels import describe_axis, read_axes
from tensoratoms.io.long_table import most_cells, read_long
from tensoratoms.sources.sparse import SparseSource, grouped

# Times that lie on an even grid get its empty steps too, up to this many more than there are rows.
_SPARE_STEPS = 10_000
_READING = ("index", "values", "decimal", "missing", "encoding")


def open_events(paths: Sequence[Path], **options: Any) -> SparseSource:
    """Count the rows of one table, or of several with the same columns."""
    reading = {name: options.pop(name) for name in _READING if name in options}
    return _counted(*read_long(paths, **reading), **options)


def _counted(
    frame: pd.DataFrame,
    index: Sequence[str],
    values: Sequence[str],
    *,
    every: str | None = None,
    absent: float = 0,
    duplicates: str = "sum",
    spellings: str = "warn",
    **date_options: Any,
) -> SparseSource:
    """One axis per `index` column. An entry is the number of its rows, or the sum of their `values`."""
    if len(index) < 2 or len(values) > 1 or len({*index, *values}) < len(index) + len(values):
        listed = ", ".join(map(repr, frame.columns[:30]))
        raise ValueError(
            "Counting needs two or more different label columns, as in --index date,user,place, and "
            f"at most one other to add up with --values. There are {listed}."
        )
    if absent != 0 or duplicates != "sum":
        raise ValueError(
            "With --count, rows add up and an absent row is 0. Leave out --absent and --duplicates."
        )
    longest = most_cells(len(frame)) if every else len(frame) + _SPARE_STEPS
    indices, indexes = read_axes(frame, index, longest, every, spellings, date_options, events=True)
    first, *others = map(describe_axis, indexes)
    axes = (first, *(replace(axis, kind="category") if axis.kind == "index" else axis for axis in others))
    amounts = np.asarray(as_numbers(frame[values[0]]), np.float64) if values else np.ones(len(frame))
    return SparseSource(grouped(indices, amounts, list(map(len, indexes))), axes)
