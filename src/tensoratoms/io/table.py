"""Reading and writing tables: CSV, TSV, JSON Lines and Parquet."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.cells import convert_numbers

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", *JSON_LINES, *PARQUET)

# The header is looked for in this many rows.
_HEAD_ROWS = 100
# A spreadsheet runs text that starts like this as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-][0-9.,]+$)(?:\s*[=+\-@]|[\t\r])")


def read_table(
    path: PathLike,
    *,
    needed: Collection[str] = (),
    text: Collection[str] = (),
    decimal: str | None = None,
    missing: Collection[str | float] = (),
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a table as people save it.

    Parameters
    ----------
    path : path
        A `.parquet` or `.jsonl` file, or text separated by commas, semicolons, tabs or bars.
    needed : names
        Columns that must be there. They match whatever their case and spacing, and come back as asked for.
    text : names
        Needed columns that stay as they were typed, even if they look like numbers.
    decimal : {".", ","}, optional
        The decimal mark, for a table that does not show which it uses.
    missing : values
        Further cells that mean "no value", such as -9999. They do not apply to `text` columns.
    encoding : str
        That of a text file.

    Returns
    -------
    DataFrame
        Indexed by the row number that a spreadsheet shows. Empty cells are NaN and empty rows are dropped.
        A column is numeric if all its cells are numbers or spellings of NA; see `cells.as_numbers` otherwise.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ','; got {decimal!r}.")
    wanted = list(dict.fromkeys([*needed, *text]))
    frame, usual_decimal = _read(Path(path), wanted, encoding)
    frame = frame.dropna(how="all")
    if frame.empty:
        raise ValueError(f"{path} has no rows of data.")
    frame = frame.rename(columns={find_column(frame.columns, name, path): name for name in wanted})
    others = [name for name in frame.columns if name not in text]
    if missing:
        spelled = [str(value).strip() for value in missing]
        frame[others] = frame[others].mask(frame[others].isin(spelled))
    convert_numbers(frame, text, decimal, usual_decimal)
    numeric = frame[others].select_dtypes("number").columns
    for value in missing:
        with suppress(ValueError):  # A word, which the first mask has dealt with.
            number = float(str(value).replace(",", "."))
            frame[numeric] = frame[numeric].mask(frame[numeric] == number)
    return frame


def find_column(columns: Iterable[str], name: str, path: PathLike = "The table") -> str:
    """The column that `name` stands for, whatever its case and spacing."""
    columns = list(columns)
    found = [name] if name in columns else [column for column in columns if _key(column) == _key(name)]
    if len(found) != 1:
        shown = ", ".join(repr(column[:40]) for column in columns[:30]) + (
            ", ..." if len(columns) > 30 else ""
        )
        raise ValueError(f"{path} has no column {name!r}. Its columns are {shown}.")
    return found[0]


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _read(path: Path, wanted: list[str], encoding: str) -> tuple[pd.DataFrame, str | None]:
    """The file's cells, and the decimal mark that is usual for its format."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook. Save the sheet as CSV UTF-8, and name that file.")
    try:
        if suffix in PARQUET:
            _need_pyarrow()
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=all(name is None for name in frame.index.names))
        elif suffix in JSON_LINES:
            frame = _read_json_lines(path, encoding)
        else:
            return _read_delimited(path, wanted, encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. "
            "Save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise ValueError(f"Cannot read {path} as a table: {str(error).strip()}") from error
    return frame.set_axis(frame.index + 1).rename(columns=lambda name: str(name).strip()), "."


def _read_json_lines(path: Path, encoding: str) -> pd.DataFrame:
    records = {}
    with path.open(encoding=encoding) as file:
        for place, line in enumerate(file):
            if line.strip():
                with suppress(ValueError, RecursionError):
                    records[place] = json.loads(line)
                if not isinstance(records.get(place), dict):
                    raise ValueError(
                        f"line {place + 1} is not a JSON object. Write one whole object on each line."
                    )
    return pd.DataFrame(list(records.values()), list(records))


def _read_delimited(path: Path, wanted: list[str], encoding: str) -> tuple[pd.DataFrame, str | None]:
    with path.open(encoding=encoding, newline=None) as file:
        # Long texts are cut, since the csv module limits a field and only the layout matters here.
        lines = [re.sub(r'[^,;\t|"\n]{200,}', "text", line) for line in islice(file, 20 * _HEAD_ROWS)]
        heads = {mark: _head(lines, mark) for mark in "\t;,|"}
        separator = max(
            heads,
            key=lambda mark: (
                max(_hits(heads[mark], wanted), default=0),
                _regularity(heads[mark]) or 1e-9 * (mark == ","),
            ),
        )
        rows = heads[separator]
        if not any(map(_filled, rows)):
            raise ValueError("it is empty.")
        top, width = _header_row(rows, wanted), max(map(len, rows))
        file.seek(0)
        frame = pd.read_csv(
            file,
            sep=separator,
            names=range(width),
            skiprows=top + 1,
            dtype=str,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError(f"row {top + 2} has more cells than the header.")
    frame.index += top + 2
    names = [cell.strip() for cell in rows[top]]
    for place in range(len(names), width):
        if (extra := frame[place].first_valid_index()) is not None:
            raise ValueError(
                f"row {extra!s} has more cells than the header. Put quotes around cells with {separator!r}."
            )
    kept = [place for place, name in enumerate(names) if name or frame[place].notna().any()]
    names = [names[place] or f"column {place + 1}" for place in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}. Rename one.")
    return frame[kept].set_axis(names, axis=1), None if separator == ";" else "."


def _head(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # With the wrong separator, a stray quote can swallow the file.
        rows.extend(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _HEAD_ROWS))
    return rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _regularity(rows: list[list[str]]) -> float:
    """The share of rows that have the commonest width above one: the right separator makes a rectangle."""
    widths = [len(row) for row in rows if _filled(row)]
    width, count = max(
        Counter(one for one in widths if one > 1).items(), key=lambda item: item[1], default=(0, 0)
    )
    return count / len(widths) if count > 1 and 2 * count > len(widths) - widths.index(width) else 0


def _hits(rows: list[list[str]], wanted: list[str]) -> list[int]:
    """How many of the wanted names each row has."""
    keys = {_key(name) for name in wanted}
    return [len(keys & {_key(cell) for cell in row}) for row in rows]


def _header_row(rows: list[list[str]], wanted: list[str]) -> int:
    """The first row with a wanted name that is about as full as the fullest. Titles are shorter."""
    fullest = max(map(_filled, rows))
    hits = _hits(rows, wanted)
    named = [place for place, count in enumerate(hits) if count == max(hits) > 0]
    # A table saved with its index has one name fewer than it has columns.
    full = [
        place
        for place, row in enumerate(rows)
        if _filled(row) == fullest or (_filled(row) == fullest - 1 > 0 and len(row) >= fullest and not row[0])
    ]
    return next((place for place in named if 2 * _filled(rows[place]) > fullest), full[0])


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table, without its index, in the format that the suffix names. A failure leaves what was there.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    suffix = check_table_suffix(path)
    with replacing(path) as scratch:
        if suffix in PARQUET:
            frame.rename(columns=str).to_parquet(scratch, index=False)
        elif suffix in JSON_LINES:
            frame.to_json(
                scratch,
                orient="records",
                lines=True,
                date_format="iso",
                double_precision=15,
                force_ascii=False,
            )
        else:
            spreadsheet_safe(frame).to_csv(scratch, sep="\t" if suffix == ".tsv" else ",", index=False)


def check_table_suffix(path: PathLike) -> str:
    """The suffix of a table that can be written, so that a command can refuse others before it works."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"Cannot write a table to {path}. End its name in .csv, .tsv, .jsonl or .parquet.")
    if suffix in PARQUET:
        _need_pyarrow()
    return suffix


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy in which no name or cell is a formula."""
    safe = frame.rename(columns=_as_text)
    for place, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OU":
            codes, cells = pd.factorize(safe.iloc[:, place], use_na_sentinel=False)
            safe.isetitem(place, np.array([_as_text(cell) for cell in cells], object)[codes])
    return safe


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _need_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise ImportError("Parquet files need PyArrow: pip install pyarrow")
