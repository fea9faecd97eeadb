"""A long table, with one row per combination of labels, as a labelled tensor, and back."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.files import PathLike
from tensoratoms.io.cells import as_numbers, describe_cell, distinct_cells, holds_numbers
from tensoratoms.io.dates import NotDatesError, parse_dates
from tensoratoms.io.table import read_table
from tensoratoms.io.time_grid import time_grid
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
    if len(frames) > 1:
        frames = [frame.rename(f"{{}} of {one}".format) for one, frame in zip(paths, frames, strict=True)]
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
        **date_options: Any,
    ) -> None:
        index, self.values = _choose_columns(frame, _names(index), _names(values))
        repeated = frame.duplicated(index).to_numpy()
        codes, self.indexes = [], []
        for place, name in enumerate(index):
            # A date format belongs to the first column, or to one that is plainly dates.
            labels = read_labels(frame[name], repeated, date_options, insist=place == 0)
            places, distinct = axis_of(labels, every if place == 0 else None, most_cells(len(frame)))
            codes.append(places)
            self.indexes.append(distinct.rename(name))
        sizes = [len(labels) for labels in self.indexes]
        if prod(sizes) * len(self.values) > most_cells(len(frame) * len(self.values)):
            raise ValueError(
                f"The index columns span {' x '.join(f'{size:,}' for size in sizes)} combinations, and "
                f"there are only {len(frame):,} rows. Use fewer index columns, or coarser times with "
                "--every; if an absent row means zero, add --count."
            )
        cells = np.ravel_multi_index(codes, sizes)
        readings = pd.DataFrame(
            np.column_stack([as_numbers(frame[name]) for name in self.values]), index=cells
        )
        readings = _merge_duplicates(
            readings, frame[index], "mean" if every and duplicates == "error" else duplicates
        )
        self._cells, self._readings, self._absent = readings.index.to_numpy(), readings.to_numpy(), absent
        self._others = frame.drop(columns=[*index, *self.values]).set_axis(cells)
        self._columns = list(frame.columns)
        axes = [describe_axis(labels) for labels in self.indexes]
        if len(self.values) > 1 or len(index) == 1:
            sizes.append(len(self.values))
            axes.append(Axis("variable", "category", np.array(self.values)))
        super().__init__(tuple(sizes), np.float64, tuple(axes))

    def read(self, start: int, stop: int) -> np.ndarray:
        width = prod(len(labels) for labels in self.indexes[1:])
        first, last = np.searchsorted(self._cells, [start * width, stop * width])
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
        others = self._others[~self._others.index.duplicated(keep="last")]
        whole = dict.fromkeys(
            others.select_dtypes("integer").columns, "Int64"
        )  # Gaps would make them floats.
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


def _choose_columns(frame: pd.DataFrame, index: list[str], values: list[str]) -> tuple[list[str], list[str]]:
    listed = ", ".join(map(repr, frame.columns[:30]))
    if not index:
        raise ValueError(
            f"Name the columns that label the rows, as in --index date,station. There are {listed}."
        )
    if len({*index, *values}) < len(index) + len(values):
        raise ValueError(f"A column is named twice among the labels {index} and the values {values}.")
    others = [name for name in frame.columns if name not in index and name.lower() not in _CALENDAR]
    values = values or [name for name in others if holds_numbers(frame[name])]
    if not values:
        raise ValueError(
            f"No column holds numbers, apart from the labels. Name one of {listed} with --values, "
            "or count the rows with --count."
        )
    return index, values


def read_labels(
    column: pd.Series, repeated: np.ndarray, date_options: dict[str, Any], insist: bool
) -> pd.Index:
    """Dates, numbers or else texts. Years stay numbers, and identifiers such as 007 stay text."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = (
        pd.Series(cells)
        .astype("string")
        .fillna("")
        .str.normalize("NFC")
        .str.replace("[ \u00a0\u202f]+", " ", regex=True)
        .str.strip()
    )
    if (empty := (texts == "").to_numpy(bool)[codes]).any():
        raise ValueError(f"Row {column.index[empty][0]} has no {column.name}. Fill it in, or remove the row.")
    named_format = insist and date_options.get("date_format")
    plain = texts.str.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?").all()
    compact_dates = (
        insist and texts.str.fullmatch("(?:1[89]|2[01])[0-9]{2}(?:0[1-9]|1[0-2])(?:[0-3][0-9])?").all()
    )
    if plain and not named_format and not compact_dates:
        numbers = pd.Index(pd.to_numeric(texts.to_numpy(object)))
        return (numbers if numbers.nunique() == texts.nunique() else pd.Index(texts, dtype=object))[codes]
    if named_format or compact_dates or not distinct_cells(texts)[1].str.fullmatch("[0-9]*").all():
        with suppress(NotDatesError):
            dates = parse_dates(
                column, repeated=repeated, **date_options | ({} if insist else {"date_format": None})
            )
            if (blank := np.asarray(dates.isna())).any():
                raise ValueError(f"{describe_cell(column, blank)} is no date. Fill it in, or remove the row.")
            return dates
    return pd.Index(texts, dtype=object)[codes]


def axis_of(labels: pd.Index, every: str | None, longest: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's position, and the axis's labels in order."""
    codes, distinct = pd.factorize(labels)
    if every is not None and distinct.dtype.kind == "O":
        raise ValueError(
            f"Steps of {every} need dates or numbers in the first index column; it has {distinct[0]!r}."
        )
    if every is not None or isinstance(distinct, pd.DatetimeIndex):
        grid = time_grid(distinct, every)
        positions = grid.floor(distinct)
        if (every is not None or not grid.between(distinct).any()) and positions.max() < longest:
            return positions[codes], grid.labels(0, positions.max() + 1)
        if every is not None:
            raise ValueError(
                f"From {distinct.min()} to {distinct.max()} there are too many steps of {every}."
            )
    if distinct.dtype.kind == "O":
        order = np.array(sorted(range(len(distinct)), key=[_natural(text) for text in distinct].__getitem__))
    else:
        order = distinct.argsort()
    return np.argsort(order)[codes], distinct[order]


def _natural(text: str) -> tuple[list[Any], str]:
    parts = re.split("([0-9]{1,18})", text)
    return [int(part) if place % 2 else part.casefold() for place, part in enumerate(parts)], text


def _merge_duplicates(readings: pd.DataFrame, labels: pd.DataFrame, rule: str) -> pd.DataFrame:
    """One row per cell, in order. Rows that say the same twice are no conflict."""
    if rule not in ("error", "mean", "sum", "last"):
        raise ValueError(f"duplicates must be error, mean, sum or last; got {rule!r}.")
    if readings.index.is_unique:
        return readings.sort_index()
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


def describe_axis(labels: pd.Index) -> Axis:
    if isinstance(labels, pd.DatetimeIndex):
        return Axis(str(labels.name), "time", labels.to_numpy("M8[us]"))
    if labels.dtype.kind == "O":
        return Axis(str(labels.name), "category", labels.to_numpy(str))
    return Axis(str(labels.name), "index", labels.to_numpy())
