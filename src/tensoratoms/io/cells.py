"""Numbers in the cells of a table, as people type them."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

# These mean "no value" among numbers and dates only: in a column of names, NA is Namibia.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "<na>"}
    | {"-", "--", "\u2013", "\u2014", ".", "?"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}
)
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
# Leading zeros, and more digits than a float holds, mark an identifier.
_IDENTIFIER = r"0[0-9]+|[0-9]{16,}"
_WHOLE = "[+-]?[0-9]{1,15}"
# Such as $1,200 or 3.5 kg.
_AMOUNT = r"[^\w\s]{0,2} ?[0-9]+(?:[.,' ][0-9]{3})*(?:[.,][0-9]+)? ?[^0-9]{0,6}"


def _pattern(decimal: str | None) -> str:
    """A number with this decimal mark, or with either."""
    if decimal is None:
        return f"{_pattern('.')}|{_pattern(',')}"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[decimal]}[0-9]{{3}})+)"
    return (
        rf"[+-]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
    )


def matches(pattern: str, cells: Sequence[str]) -> np.ndarray:
    """Which cells match in full."""
    return np.fromiter(map(re.compile(pattern).fullmatch, cells), bool, len(cells))


def all_match(pattern: str, cells: Sequence[str]) -> bool:
    """Whether all cells match a pattern of one line. One search is several times as fast as one per cell."""
    lines = "\n".join([*cells, ""])
    return lines.count("\n") == len(cells) and bool(re.fullmatch(f"(?:(?:{pattern})\n)*+", lines))


def as_texts(cells: pd.Series | pd.Index) -> list[str]:
    """Cells of any type as trimmed text, with "" for an empty one."""
    array = np.asarray(cells, object if cells.dtype.kind in "mM" else None)
    if pd.api.types.infer_dtype(array, skipna=False) == "string":
        return list(map(str.strip, array.tolist()))
    blanks = pd.isna(array).tolist()
    return ["" if blank else str(cell).strip() for cell, blank in zip(array, blanks, strict=True)]


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the distinct cells, and those as trimmed text, with "" for no value."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = as_texts(cells)
    if not "".join(texts).isascii():
        texts = [unicodedata.normalize("NFKC", text).replace("\u2212", "-") for text in texts]
    return codes, ["" if text.lower() in MISSING else text for text in texts]


def is_given(cells: Sequence[str]) -> np.ndarray:
    return np.fromiter(cells, bool, len(cells))


def decimal_marks(cells: Sequence[str], decimal: str | None) -> list[str]:
    """The decimal marks with which all the given cells are numbers: none, one or both."""
    return [mark for mark in decimal or ".," if all_match(f"|{_pattern(mark)}", cells)]


def has_identifiers(cells: Sequence[str]) -> bool:
    return not all_match(f"(?!(?:{_IDENTIFIER})\n).*", cells)


def _convert(cells: Sequence[str], decimal: str) -> np.ndarray:
    if all_match(_WHOLE, cells):
        return np.fromiter(map(int, cells), np.int64, len(cells))
    plain = re.sub(_THOUSANDS[decimal], "", "\n".join(cells)).replace(",", ".").split("\n")
    numbers = np.array([float(cell or "nan") for cell in plain])
    return numbers.astype(np.int64) if all_match(_WHOLE, plain) else numbers


def convert_numbers(
    frame: pd.DataFrame, keep: Collection[str], decimal: str | None, usual: str | None, proven: set[str]
) -> None:
    """Replace, in place, each text column that holds only numbers and missing values.

    A column such as "1,234" reads two ways. It follows the table's other columns, which include those that
    are numbers already and have `proven` their marks, then the format's `usual` decimal mark if that is the
    one it holds. Otherwise it stays text, and `as_numbers` explains why.
    """
    readable = {}
    for name, dtype in frame.dtypes.items():
        if name in keep or dtype.kind not in "OU" or not is_text(frame[name]):
            continue
        if not all_match(f"|{_pattern(None)}", distinct_cells(frame[name].head(20))[1]):
            continue  # Spares long texts the full check.
        codes, cells = distinct_cells(frame[name])
        if all_match(f"|(?!0[0-9]){_WHOLE}", cells):
            readable[name] = codes, cells, [".", ","]
        elif (marks := decimal_marks(cells, decimal)) and not has_identifiers(cells):
            readable[name] = codes, cells, marks
            proven = proven | set(marks) if len(marks) == 1 else proven
    for name, (codes, cells, marks) in readable.items():
        if len(marks) == 2 and (held := {mark for mark in marks if mark in "".join(cells)}):
            if len(proven) == 1:
                marks = list(proven)
            elif usual and "," not in held:
                marks = [usual]
            else:
                continue
        frame[name] = _convert(cells, marks[0])[codes]


def is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) in ("string", "empty")


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as measurements: most of its cells start or end with an amount."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    if not is_text(column):
        return False
    codes, cells = distinct_cells(column)
    amounts = matches(f"(?!(?:{_IDENTIFIER})$)(?:{_AMOUNT}|{_pattern(None)})", cells)
    return bool(2 * amounts[codes].sum() > is_given(cells)[codes].sum())


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column as float64, or an error that names the row (the column's index) that prevents it."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, cells = distinct_cells(column)
        if (wrong := ~matches(f"|{_pattern(None)}", cells)).any():
            raise ValueError(
                f"{describe_cell(column, wrong[codes])} is not a number. Correct it, "
                "or list it with --missing-value if it means that there is no value."
            )
        marked, marks = matches(".*[.,].*", cells), decimal_marks(cells, None)
        # Decimals from Parquet, and numbers among texts, have a point whatever they look like.
        if marked.any() and ("." not in marks or ("," in marks and is_text(column))):
            raise ValueError(
                f"{describe_cell(column, marked[codes])} could have a decimal mark or a thousands separator. "
                "Write the whole column one way, and name the mark with --decimal . or --decimal ,"
            )
        values = _convert(cells, ".").astype(float)[codes]
    if np.isinf(values).any():
        raise ValueError(
            f"{describe_cell(column, np.isinf(values))} is infinite. Correct it, or empty the cell."
        )
    return values


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """`as_numbers` for every column, in C order. Columns that are numbers already are taken at once."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        values = np.ascontiguousarray(frame.to_numpy(float))
        if not np.isinf(values).any():
            return values
    return np.column_stack([as_numbers(column) for _, column in frame.items()])


def describe_cell(column: pd.Series, where: np.ndarray) -> str:
    """Words for the first cell at which `where` is true."""
    first = int(np.argmax(where))
    place = f"Row {column.index[first]}" + ("" if column.name is None else f", column {column.name!r}")
    return f"{place}: {str(column.iloc[first])[:60]!r}"
