"""Text with separators: finding the separator and the header, and reading the cells below it."""

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from tensoratoms.io.cells import MISSING, decimal_marks, has_identifiers, is_text
from tensoratoms.io.whole_numbers import (
    has_long_identifiers,
    has_plain_numbers,
    starts_whole,
    without_empty_rows,
)

# The header is looked for in this many rows.
_HEAD_ROWS = 100
# Expected among numbers, besides those in the first rows. Any other spelling costs a second reading.
_USUAL_GAPS = ("", "NA", "NaN", "nan", "NULL", "#N/A")
# Cells that pandas cannot take for numbers: words, dates and times.
_WORDED = r"(?i)^(?!true|false|[+-]?inf).*(?:[^\W\de]|[0-9][-/:]|[.][0-9]+[.])"
# Before 3.1, pandas rounds the last digits of a number unless it is asked not to.
_EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
)


def column_key(name: str) -> str:
    """What is left of a column's name without its case and spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").replace("-", "").split())


def read_delimited(
    path: Path,
    needed: Collection[str],
    text: Collection[str],
    encoding: str,
    decimal: str | None,
    missing: Collection[str],
) -> tuple[pd.DataFrame, str | None, set[str]]:
    """The cells, the decimal mark that is usual with this separator, and the marks that were proven.

    A column is parsed as numbers where that is sure to be right. The others come back as text.
    """
    keys, text_keys = set(map(column_key, needed)), set(map(column_key, text))
    with path.open(encoding=encoding) as file:
        separator, rows = _first_rows(file, keys)
        top, width = _header_row(rows, keys), max(map(len, rows))
        names = [cell.strip() for cell in rows[top]]
        columns = list(zip_longest([""] * width, *rows[top + 1 :], fillvalue=""))
        gaps = {cell for cell in set(chain(*columns)) if cell.lower() in MISSING} | {*_USUAL_GAPS, *missing}
        places = [place for place, name in enumerate(names) if column_key(name) not in text_keys]
        whole = [place for place in places if starts_whole(columns[place], gaps)]
        marks = {
            place: _proven_mark(columns[place][:6], decimal, gaps)
            or _proven_mark(columns[place], decimal, gaps)
            for place in sorted(set(places).difference(whole))
        }
        mark = next(filter(None, marks.values()), None)
        read: Callable[..., Any] = partial(
            pd.read_csv,
            sep=separator,
            names=range(width),
            skiprows=top + 1,
            encoding=encoding,
            compression=None,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        # Given a path, pandas reads on several threads, but it mistakes lines that end in a bare return.
        origin = path if file.newlines in ("\n", "\r\n") else file
        decimals = {place for place in marks if mark and marks[place] == mark}
        if whole and not has_plain_numbers(path, encoding, separator, points=mark is not None):
            whole = []
        file.seek(0)
        frame = _read_quickly(partial(read, origin, decimal=mark or "."), columns, decimals, whole, gaps)
        if frame is None:
            file.seek(0)
            frame, mark, whole = read(file, dtype=str, na_values=[""]), None, []
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError(f"row {top + 2} has more cells than the header.")
    frame.index += top + 2  # The numbers that a spreadsheet shows.
    frame = without_empty_rows(frame, whole)
    return _named(frame, names, separator), None if separator == ";" else ".", set(mark or "")


def _proven_mark(cells: Sequence[str], decimal: str | None, gaps: set[str]) -> str | None:
    """The decimal mark of cells that are plain numbers and read one way only.

    Whole numbers prove nothing: 120 may be followed by the identifier 007, or by 1.234 for over a thousand.
    """
    cells = [cell for cell in map(str.strip, cells) if cell not in gaps]
    marks = [] if has_identifiers(cells) else decimal_marks(cells, decimal)
    return marks[0] if len(marks) == 1 and set("".join(cells)) & set(".,' ") == set(marks) else None


def _read_quickly(
    read: Callable[..., pd.DataFrame],
    columns: Sequence[Sequence[str]],
    decimals: set[int],
    whole: list[int],
    gaps: set[str],
) -> pd.DataFrame | None:
    """The table, or None if its columns do not go on as they start."""
    places, numeric = range(len(columns)), decimals.union(whole)
    # pandas is twice as fast with text that it finds for itself as with text that it is asked for.
    firsts = [next((cell for cell in cells if cell not in gaps), "") for cells in columns]
    worded = {k for k in places if k not in numeric and re.search(_WORDED, firsts[k])}
    # Naming any type costs pandas a Series for every column, so those of numbers are checked afterwards.
    types = {k: str for k in places if k not in numeric and k not in worded}
    empty = {k: list(gaps) if k in numeric else [""] for k in places}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            frame = read(dtype=types or None, na_values=empty, **_EXACT)
        except ValueError:
            return None
    kinds = [dtype.kind for dtype in frame.dtypes]
    if any(kinds[place] not in "if" for place in numeric) or not all(is_text(frame[k]) for k in worded):
        return None
    return None if whole and has_long_identifiers(frame[whole]) else frame


def _named(frame: pd.DataFrame, names: list[str], separator: str) -> pd.DataFrame:
    """With the header's names, less columns without a name or a value."""
    for place in range(len(names), frame.shape[1]):
        if (extra := frame[place].first_valid_index()) is not None:
            raise ValueError(
                f"row {extra!s} has more cells than the header. Put quotes around cells with {separator!r}."
            )
    kept = [place for place, name in enumerate(names) if name or frame[place].notna().any()]
    names = [names[place] or f"column {place + 1}" for place in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}. Rename one.")
    return (frame if len(kept) == frame.shape[1] else frame[kept]).set_axis(names, axis=1)


def _first_rows(file: TextIO, keys: Collection[str]) -> tuple[str, list[list[str]]]:
    """The separator that gives most of the wanted names, or else the best rectangle, and the rows."""
    lines = list(islice(file, 20 * _HEAD_ROWS))
    text = "".join(lines)
    heads = {mark: _head(lines, mark) for mark in "\t;,|" if mark in text or mark == ","}
    separator = ","
    if len(heads) > 1:
        separator = max(
            heads,
            key=lambda mark: (
                max(_hits(heads[mark], keys), default=0),
                _regularity(heads[mark]) or 1e-9 * (mark == ","),
            ),
        )
    if not any(map(_filled, heads[separator])):
        raise ValueError("it is empty.")
    return separator, heads[separator]


def _head(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # Long texts are cut, since the csv module limits a field and only the layout matters here.
    short = (re.sub(r'[^,;\t|"\n]{200,}', "text", line) if len(line) > 200 else line for line in lines)
    with suppress(csv.Error):  # With the wrong separator, a stray quote can swallow the file.
        rows.extend(islice(csv.reader(short, delimiter=separator, skipinitialspace=True), _HEAD_ROWS))
    return rows


def _filled(row: list[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _regularity(rows: list[list[str]]) -> float:
    """The share of rows that have the commonest width above one: the right separator makes a rectangle."""
    widths = [len(row) for row in rows if _filled(row)]
    width, count = max(
        Counter(one for one in widths if one > 1).items(), key=lambda item: item[1], default=(0, 0)
    )
    return count / len(widths) if count > 1 and 2 * count > len(widths) - widths.index(width) else 0


def _hits(rows: list[list[str]], keys: Collection[str]) -> list[int]:
    """How many of the wanted names each row has."""
    return [len(set(keys).intersection(column_key("\0".join(row)).split("\0"))) for row in rows]


def _header_row(rows: list[list[str]], keys: Collection[str]) -> int:
    """The first row with a wanted name that is about as full as the fullest. Titles are shorter."""
    filled, hits = list(map(_filled, rows)), _hits(rows, keys)
    fullest, most = max(filled), max(hits)
    named = [place for place, count in enumerate(hits) if count == most > 0]
    # A table saved with its index has one name fewer than it has columns.
    full = [
        place
        for place, row in enumerate(rows)
        if filled[place] == fullest
        or (filled[place] == fullest - 1 > 0 and len(row) >= fullest and not row[0])
    ]
    return next((place for place in named if 2 * filled[place] > fullest), full[0])
