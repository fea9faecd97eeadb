"""A column of labels as an axis: dates, numbers or texts, in order."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.io.cells import MISSING, all_match, as_texts, describe_cell
from tensoratoms.io.dates import NotDatesError, parse_dates, plain_iso_dates
from tensoratoms.io.paths import natural_key
from tensoratoms.io.spellings import settle_spellings
from tensoratoms.io.time_grid import time_grid
from tensoratoms.sources.base import Axis

_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?"
_COMPACT_DATE = "(?:1[89]|2[01])[0-9]{2}(?:0[1-9]|1[0-2])(?:[0-3][0-9])?"
# A spreadsheet's count of days, from 1954 to 2064.
_SERIAL_DATE = "[2-5][0-9]{4}(?:[.,][0-9]+)?"
# With a unit after it, as in time_s, "time" is a duration.
_DATE_NAME = r"(?<![a-z])(?:date|datum|fecha|timestamp)|(?<![a-z])(?:time|day|week|month)$|^data$"


def read_axes(
    frame: pd.DataFrame,
    index: Sequence[str],
    longest: int,
    every: str | None,
    spellings: str,
    date_options: dict[str, Any],
    events: bool = False,
) -> tuple[list[np.ndarray], list[pd.Index]]:
    """For each `index` column, each row's position and the axis's labels in order.

    `every` and a date format belong to the first column. Times on an even grid of at most `longest` steps get
    all its steps. Among `events`, it means nothing that rows have the same labels.
    """
    repeated = np.zeros(len(frame), bool)
    if date_options.get("timezone") and not events:  # The second is after the clocks went back.
        repeated = frame.duplicated(index).to_numpy()
    positions, indexes = [], []
    for place, name in enumerate(index):
        codes, labels = _read_column(frame[name], place == 0, repeated, date_options)
        order, labels = _in_order(labels, None if place else every, longest)
        positions.append(order[codes])
        indexes.append(labels.rename(name))
    for place, name in enumerate(index):
        # Gathered into steps, rows share their cells like events.
        others = None if events or every else positions[:place] + positions[place + 1 :]
        positions[place], indexes[place] = settle_spellings(
            frame[name], positions[place], indexes[place], spellings, others
        )
    return positions, indexes


def _read_column(
    column: pd.Series, first: bool, repeated: np.ndarray, date_options: dict[str, Any]
) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the labels, and those."""
    options = date_options if first else date_options | {"date_format": None}
    # In a wide table each row has its own date, so finding the distinct ones would spare nothing.
    as_typed = not (options.get("date_format") or options.get("timezone"))
    if as_typed and column.head(1000).is_unique and (dates := plain_iso_dates(column)) is not None:
        return np.arange(len(dates)), dates
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    # All that follows works on the distinct cells, each under the number of its first row.
    rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(cells)))
    distinct = pd.Series(cells, column.index[rows], name=column.name)
    labels = _read_labels(distinct, options | {"timezone": None}, first)
    if isinstance(labels, pd.DatetimeIndex) and options.get("timezone"):
        # Here two rows with the same cell may be different times.
        return pd.factorize(parse_dates(column, repeated=repeated, **options))
    return codes, labels


def _read_labels(cells: pd.Series, date_options: dict[str, Any], first: bool) -> pd.Index:
    """Dates, numbers or else texts. Years stay numbers, and identifiers such as 007 stay text."""
    if cells.dtype.kind == "M" and not cells.hasnans:
        return parse_dates(cells, **date_options)
    if not date_options.get("date_format") and (plain := plain_iso_dates(cells)) is not None:
        return plain
    texts = label_texts(cells)
    if "" in texts:
        raise ValueError(
            f"Row {cells.index[texts.index('')]} has no {cells.name}. Fill it in, or remove the row."
        )
    if not (date_options.get("date_format") or (first and all_match(_COMPACT_DATE, texts))):
        _warn_of_serial_dates(cells, texts, first)
        if all_match(_PLAIN_NUMBER, texts):
            numbers = pd.Index(pd.to_numeric(np.array(texts, object)))
            return numbers if numbers.nunique() == len(set(texts)) else pd.Index(texts, dtype=object)
        if all(text.isdecimal() or text.lower() in MISSING for text in texts):
            return pd.Index(texts, dtype=object)
    with suppress(NotDatesError):
        dates = parse_dates(cells, **date_options)
        if dates.hasnans:
            raise ValueError(
                f"{describe_cell(cells, np.asarray(dates.isna()))} is no date. Fill it in, or remove the row."
            )
        return dates
    return pd.Index(texts, dtype=object)


def label_texts(cells: pd.Series | pd.Index) -> list[str]:
    """Cells as text, without what nobody can see: the kind of a space, and how accents are coded."""
    texts = as_texts(cells)
    if (joined := "".join(texts)).isascii() and "  " not in joined:
        return texts
    return [re.sub("[ \u00a0\u202f]+", " ", unicodedata.normalize("NFC", text)) for text in texts]


def _warn_of_serial_dates(cells: pd.Series, texts: list[str], first: bool) -> None:
    """Spreadsheets, SAS and Stata count days from different origins, so this is not ours to guess."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", str(cells.name)).lower()
    if re.search(_DATE_NAME, words) and all_match(_SERIAL_DATE, texts):
        day = parse_dates(texts[:1], date_format="excel")[0]
        advice = "add --date-format excel" if first else "format the column as dates and save it again"
        warnings.warn(
            f"The column {cells.name!r} is read as numbers, such as {texts[0]} in row {cells.index[0]}. "
            f"If that is a spreadsheet's number for {day:%Y-%m-%d}, {advice}.",
            stacklevel=2,
        )


def _in_order(labels: pd.Index, every: str | None, longest: int) -> tuple[np.ndarray, pd.Index]:
    """Each label's position, and the axis's labels."""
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
        order = np.array(
            sorted(range(len(distinct)), key=list(map(natural_key, distinct.tolist())).__getitem__)
        )
    else:
        order = distinct.argsort()
    return np.argsort(order)[codes], distinct[order]


def among_known(labels: pd.Index, known: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """Each label's position on a model's axis, and that axis's labels."""
    own = np.asarray(describe_axis(labels).labels)
    if np.array_equal(own, known):
        return np.arange(len(own)), labels
    # One table may have only numbers in a column where another also has text.
    kind = str if "U" in (own.dtype.kind, known.dtype.kind) else None
    positions = pd.Index(np.asarray(known, kind)).get_indexer(pd.Index(np.asarray(own, kind)))
    if (positions < 0).any():
        raise ValueError(
            f"The model has not seen the {labels.name} {str(labels[positions < 0][0])!r}. "
            "Correct or remove its rows, or fit a model on this table."
        )
    return positions, pd.Index(known, name=labels.name)


def describe_axis(labels: pd.Index) -> Axis:
    if isinstance(labels, pd.DatetimeIndex):
        return Axis(str(labels.name), "time", labels.to_numpy("M8[us]"))
    if labels.dtype.kind == "O":
        return Axis(str(labels.name), "category", labels.to_numpy(str))
    return Axis(str(labels.name), "index", labels.to_numpy())
