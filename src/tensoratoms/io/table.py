"""Reading tables: CSV, TSV, JSON Lines and Parquet."""

import csv
import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from tensoratoms.files import PathLike
from tensoratoms.io.cells import convert_numbers
from tensoratoms.io.delimited import column_key, read_delimited
from tensoratoms.io.paths import JSON_LINES, PARQUET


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
    wanted, spelled = list(dict.fromkeys([*needed, *text])), [str(value).strip() for value in missing]
    frame, usual_mark, proven_marks = _read(Path(path), wanted, text, encoding, decimal, spelled)
    if frame.empty or frame.iloc[:, 0].hasnans:
        frame = frame.dropna(how="all")
    if frame.empty:
        raise ValueError(f"{path} has no rows of data.")
    found = {find_column(frame.columns, name, path): name for name in wanted}
    frame.columns = pd.Index([found.get(name, name) for name in frame.columns])
    others = [name for name in frame.columns if name not in text]
    for name in others if missing else ():
        if frame[name].dtype.kind in "OU":
            frame[name] = frame[name].mask(frame[name].isin(spelled))
    convert_numbers(frame, text, decimal, usual_mark, proven_marks)
    for value in spelled:
        with suppress(ValueError):  # A word, which the first mask has dealt with.
            number = float(value.replace(",", "."))
            for name in others:
                if frame[name].dtype.kind in "iuf":
                    frame[name] = frame[name].mask(frame[name] == number)
    return frame


def find_column(columns: Iterable[str], name: str, path: PathLike) -> str:
    """The column that `name` stands for, whatever its case and spacing."""
    columns = list(columns)
    found = (
        [name]
        if name in columns
        else [column for column in columns if column_key(column) == column_key(name)]
    )
    if len(found) != 1:
        shown = ", ".join(repr(column[:40]) for column in columns[:30]) + (
            ", ..." if len(columns) > 30 else ""
        )
        raise ValueError(f"{path} has no column {name!r}. Its columns are {shown}.")
    return found[0]


def _read(
    path: Path,
    wanted: list[str],
    text: Collection[str],
    encoding: str,
    decimal: str | None,
    missing: list[str],
) -> tuple[pd.DataFrame, str | None, set[str]]:
    """The file's cells, the decimal mark that is usual for its format, and those that it has proven."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook. Save the sheet as CSV UTF-8, and name that file.")
    try:
        if suffix in PARQUET:
            need_pyarrow()
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=all(name is None for name in frame.index.names))
        elif suffix in JSON_LINES:
            frame = _read_json_lines(path, encoding)
        else:
            return read_delimited(path, wanted, text, encoding, decimal, missing)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. "
            "Save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise ValueError(f"Cannot read {path} as a table: {str(error).strip()}") from error
    frame.index, frame.columns = frame.index + 1, pd.Index([str(name).strip() for name in frame.columns])
    for name in frame.columns[frame.dtypes == "object"]:
        # Decimals, and numbers among words such as "n/a", follow the rules for cells of text.
        if pd.api.types.infer_dtype(frame[name]).startswith(("mixed", "decimal")):
            frame[name] = frame[name].map(str, na_action="ignore")
    return frame, ".", set()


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


def need_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise ImportError("Parquet files need PyArrow: pip install pyarrow")
