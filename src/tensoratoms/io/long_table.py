"""A long table, with one row per combination of labels, as a labelled tensor, and back."""

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.files import PathLike
from tensoratoms.io.cells import as_matrix, holds_numbers
from tensoratoms.io.labels import among_known, describe_axis, read_axes
from tensoratoms.io.table import find_column, read_table
from tensoratoms.sources.base import Axis, Source

# A tensor of over FREE_CELLS may have at most CELLS_PER_VALUE cells for each value in the table.
FREE_CELLS = 20_000_000
CELLS_PER_VALUE = 100
# Columns that repeat a part of the date are no readings, unless they are asked for.
_CALENDAR = frozenset({"year", "quarter", "month", "week", "day", "weekday", "hour", "minute"})


def open_table(
    path: PathLike | Sequence[PathLike],
    index: str | Sequence[str] | None = None,
    values: str | Sequence[str] | None = None,
    *,
    decimal: str | None = None,
    missing: Collection[str | float] = (),
    encoding: str = "utf-8-sig",
    **options: Any,
) -> "LongTable":
    """Open one table, or several with the same columns, as a tensor. See `read_table` and `LongTable`."""
    return LongTable(*read_long(path, index, values, decimal, missing, encoding), **options)


def read_long(
    path: PathLike | Sequence[PathLike],
    index: str | Sequence[str] | None = None,
    values: str | Sequence[str] | None = None,
    decimal: str | None = None,
    missing: Collection[str | float] = (),
    encoding: str = "utf-8-sig",
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The rows of one or more tables, with `index` and `values` as lists."""
    index, values = _names(index), _names(values)
    paths = [path] if isinstance(path, str) or not isinstance(path, Sequence) else path
    frames = [
        read_table(one, needed=values, text=index, decimal=decimal, missing=missing, encoding=encoding)
        for one in paths
    ]
    if len(frames) == 1:
        return frames[0], index, values
    frames = [
        frame.set_axis(frame.index.astype(str) + f" of {one}")
        for one, frame in zip(paths, frames, strict=True)
    ]
    return pd.concat(frames), index, values


class LongTable(Source):
    """A tensor with one axis per `index` column, and a last axis "variable" if there are several `values`.

    Parameters
    ----------
    frame : DataFrame
    index : names
        The label columns; the first is the sample axis. Dates are put on an even grid if they lie on one.
    values : names, optional
        By default, all other columns of numbers, but for parts of the date such as "year" and "hour".
    absent : float
        The value of a combination that has no row: NaN, or 0 for counts.
    duplicates : {"error", "mean", "sum", "last"}
        What becomes of rows with the same labels. Those that `every` brings together are averaged by default.
    every : str, optional
        Gather the first index column into steps such as "15min", "1d" or "1month".
    spellings : {"warn", "merge", "keep"}
        What becomes of labels that differ only in case or punctuation. Merged ones take the commonest.
    known : sequence of Axis
        A model's axes. Those named as an index column, or "variable", give that axis its labels and order.
    **date_options
        `day_first`, `date_format` and `timezone`, as in `parse_dates`.

    Attributes
    ----------
    indexes : list of Index
        The sorted labels of each index column.
    values : list of str
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        index: str | Sequence[str] | None,
        values: str | Sequence[str] | None = None,
        *,
        absent: float = np.nan,
        duplicates: str = "error",
        every: str | None = None,
        spellings: str = "warn",
        known: Sequence[Axis] = (),
        **date_options: Any,
    ) -> None:
        index, values = _names(index), _names(values)
        known_labels = {axis.name: axis.labels for axis in known if axis.labels is not None}
        if not values and "variable" in known_labels and "variable" not in index:
            values = [
                find_column(frame.columns, name, "The table") for name in known_labels["variable"].tolist()
            ]
        self.values = _value_columns(frame, index, values)
        codes, self.indexes = read_axes(frame, index, most_cells(len(frame)), every, spellings, date_options)
        for place, name in enumerate(index):
            if place and name in known_labels:
                positions, self.indexes[place] = among_known(self.indexes[place], known_labels[name])
                codes[place] = positions[codes[place]]
        sizes = [len(labels) for labels in self.indexes]
        if prod(sizes) * len(self.values) > most_cells(len(frame) * len(self.values)):
            raise ValueError(
                f"The index columns span {' x '.join(f'{size:,}' for size in sizes)} combinations, and "
                f"there are only {len(frame):,} rows. Use fewer index columns, or coarser times with "
                "--every; if an absent row means zero, add --count."
            )
        cells = np.ravel_multi_index(codes, sizes)
        readings = as_matrix(frame[self.values])
        rule = "mean" if every and duplicates == "error" else duplicates
        self._cells, self._readings = _one_row_per_cell(cells, readings, rule, frame, index)
        self._absent = absent
        others = frame.columns.difference([*index, *self.values], sort=False)
        self._others = frame[others].set_axis(cells) if len(others) else pd.DataFrame()
        self._columns = list(frame.columns)
        axes = [describe_axis(labels) for labels in self.indexes]
        if len(self.values) > 1 or len(index) == 1:
            sizes.append(len(self.values))
            axes.append(Axis("variable", "category", np.array(self.values)))
        super().__init__(tuple(sizes), np.float64, tuple(axes))

    def read(self, start: int, stop: int) -> np.ndarray:
        width = prod(len(labels) for labels in self.indexes[1:])
        first, last = np.searchsorted(self._cells, [start * width, stop * width])
        if last - first == (stop - start) * width:
            return self._readings[first:last].reshape(stop - start, *self.sample_shape).copy()
        block = np.full(((stop - start) * width, len(self.values)), self._absent, float)
        block[self._cells[first:last] - start * width] = self._readings[first:last]
        return block.reshape(stop - start, *self.sample_shape)

    def to_frame(self, tensor: np.ndarray) -> pd.DataFrame:
        """A tensor of this shape as a table: one row per combination, and the columns that were read."""
        if np.shape(tensor) != self.shape:
            raise ValueError(f"The table has shape {self.shape}, and the tensor {np.shape(tensor)}.")
        frame = long_frame(
            self.indexes, dict(zip(self.values, np.reshape(tensor, (-1, len(self.values))).T, strict=True))
        )
        if self._others.empty:
            return frame[self._columns]
        others = self._others[~self._others.index.duplicated(keep="last")]
        # Gaps would make whole numbers floats.
        whole = dict.fromkeys(others.select_dtypes("integer").columns, "Int64")
        return frame.join(others.astype(whole))[self._columns]


def long_frame(indexes: Sequence[pd.Index], columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """One row per combination of `indexes`, in C order, and one column per array of that many values."""
    labels = pd.MultiIndex.from_product(indexes).to_frame(index=False, allow_duplicates=True)
    return pd.concat(
        [labels, pd.DataFrame({name: np.ravel(array) for name, array in columns.items()})], axis=1
    )


def _names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def most_cells(n_values: int) -> int:
    """The largest tensor that this many values may be spread over."""
    return max(FREE_CELLS, CELLS_PER_VALUE * n_values)


def _value_columns(frame: pd.DataFrame, index: list[str], values: list[str]) -> list[str]:
    listed = ", ".join(map(repr, frame.columns[:30]))
    if not index:
        raise ValueError(
            f"Name the columns that label the rows, as in --index date,station. There are {listed}."
        )
    if len({*index, *values}) < len(index) + len(values):
        raise ValueError(f"A column is named twice among the labels {index} and the values {values}.")
    values = values or [
        name
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True)
        if name not in index
        and name.lower() not in _CALENDAR
        and (dtype.kind in "biuf" or holds_numbers(frame[name]))
    ]
    if not values:
        raise ValueError(
            f"No column holds numbers, apart from the labels. Name one of {listed} with --values, "
            "or count the rows with --count."
        )
    return values


def _one_row_per_cell(
    cells: np.ndarray, readings: np.ndarray, rule: str, frame: pd.DataFrame, index: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The cells in order, and their readings."""
    if rule not in ("error", "mean", "sum", "last"):
        raise ValueError(f"duplicates must be error, mean, sum or last; got {rule!r}.")
    if (cells[1:] > cells[:-1]).all():
        return cells, readings
    if cells.max() < 2 * len(cells):  # In a table this full, placing the rows is quicker than sorting them.
        rows = np.full(cells.max() + 1, -1)
        rows[cells] = np.arange(len(cells))
        if len(ordered := np.flatnonzero(rows >= 0)) == len(cells):
            return ordered, readings.take(rows[ordered], axis=0)
    order = np.argsort(cells)
    if np.diff(ordered := cells[order]).all():
        return ordered, readings.take(order, axis=0)
    merged = _merge_duplicates(pd.DataFrame(readings, cells), frame[index], rule)
    return merged.index.to_numpy(), merged.to_numpy()


def _merge_duplicates(readings: pd.DataFrame, labels: pd.DataFrame, rule: str) -> pd.DataFrame:
    """Rows that say the same twice are no conflict."""
    groups = readings.groupby(level=0)
    if rule != "error":
        return groups.sum(min_count=1) if rule == "sum" else groups.agg(rule)
    conflicts = (groups.max() > groups.min()).any(axis=1)
    if conflicts.any():
        rows = labels[readings.index == conflicts.idxmax()]
        shared = ", ".join(f"{name} {label}" for name, label in rows.iloc[0].items())
        raise ValueError(
            f"Rows {rows.index[0]} and {rows.index[1]} are duplicates with different values: both have "
            f"{shared} ({conflicts.sum():,} in all). Name the column that tells them apart, merge them with "
            "--duplicates mean, sum or last, or, if the clocks went back, name the zone with --timezone."
        )
    return groups.last()
