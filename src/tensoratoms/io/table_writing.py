"""Writing tables: CSV, TSV, JSON Lines and Parquet."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.paths import JSON_LINES, PARQUET, TABLES
from tensoratoms.io.table import need_pyarrow

# A spreadsheet runs text that starts like this as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-][0-9.,]+$)(?:\s*[=+\-@]|[\t\r])")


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
    if suffix not in TABLES:
        raise ValueError(f"Cannot write a table to {path}. End its name in .csv, .tsv, .jsonl or .parquet.")
    if suffix in PARQUET:
        need_pyarrow()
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
