"""Numbers in the cells of a table, as people type them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

# These mean "no value" among numbers and dates only: in a column of names, NA is Namibia.
MISSING = frozenset(
    {
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "nat",
        "null",
        "none",
        "missing",
        "-",
        "--",
        "\u2013",
        "\u2014",
        ".",
        "?",
    }
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "<na>"}
)
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
# Leading zeros, and more digits than a float holds, mark an identifier.
_IDENTIFIER = r"0[0-9]+|[0-9]{16,}"


def _pattern(decimal: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[decimal]}[0-9]{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the distinct cells, and those as trimmed text, with "" for no value."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Series(cells).astype("string").fillna("").str.strip()
    if not "".join(texts.tolist()).isascii():
        texts = texts.str.normalize("NFKC").str.replace("\u2212", "-")
    return codes, texts.mask(texts.str.lower().isin(MISSING), "")


def is_number(cells: pd.Series, decimal: str | None = None) -> np.ndarray:
    """Which cells are numbers with this decimal mark, or with either."""
    pattern = "|".join(_pattern(mark) for mark in decimal or ".,")
    return cells.str.fullmatch(f"(?:{pattern})", case=False).to_numpy(bool)


def _convert(cells: pd.Series, decimal: str) -> np.ndarray:
    plain = cells.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
    if plain.str.fullmatch("[+-]?[0-9]{1,15}").all():
        return plain.astype("int64").to_numpy()
    return plain.mask(plain == "", "nan").to_numpy(object).astype(float)


def convert_numbers(
    frame: pd.DataFrame, keep: Collection[str], decimal: str | None, usual: str | None
) -> None:
    """Replace, in place, each text column that holds only numbers and missing values.

    A column such as "1,234" reads two ways. It follows the table's other columns, then the format's `usual`
    decimal mark if that is the one it holds. Otherwise it stays text, and `as_numbers` explains why.
    """
    readable, proven = {}, set()
    for name in frame.columns:
        if name in keep or not pd.api.types.is_string_dtype(frame[name].dropna()):
            continue
        first = distinct_cells(frame[name].head(20))[1]
        if not is_number(first[first != ""]).all():  # Spares long texts the full check.
            continue
        codes, cells = distinct_cells(frame[name])
        given = cells[cells != ""]
        marks = [mark for mark in decimal or ".," if is_number(given, mark).all()]
        if marks and not given.str.fullmatch(f"(?:{_IDENTIFIER})").any():
            readable[name] = codes, cells, marks
            proven |= set(marks) if len(marks) == 1 else set()
    for name, (codes, cells, marks) in readable.items():
        if len(marks) == 2 and cells.str.contains("[.,]").any():
            if len(proven) == 1:
                marks = list(proven)
            elif usual and not cells.str.contains(",").any():
                marks = [usual]
            else:
                continue
        frame[name] = _convert(cells, marks[0])[codes]


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as measurements: most of its cells start or end with an amount."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    if not pd.api.types.is_string_dtype(column.dropna()):
        return False
    codes, cells = distinct_cells(column)
    amounts = cells.str.fullmatch(r"[^\w\s]{0,2} ?[0-9]+(?:[.,' ][0-9]{3})*(?:[.,][0-9]+)? ?[^0-9]{0,6}")
    amounts = (amounts.to_numpy(bool) | is_number(cells)) & ~cells.str.fullmatch(
        f"(?:{_IDENTIFIER})"
    ).to_numpy(bool)
    return bool(2 * amounts[codes].sum() > (cells != "").to_numpy(bool)[codes].sum())


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column as float64, or an error that names the row (the column's index) that prevents it."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, cells = distinct_cells(column)
        empty = (cells == "").to_numpy(bool)
        wrong = ~(is_number(cells) | empty)[codes]
        if wrong.any():
            raise ValueError(
                f"{describe_cell(column, wrong)} is not a number. Correct it, "
                "or list it with --missing-value if it means that there is no value."
            )
        marked = cells.str.contains("[.,]").to_numpy(bool)
        if marked.any() and not _has_only_decimal_points(cells[~empty], column):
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


def _has_only_decimal_points(cells: pd.Series, column: pd.Series) -> bool:
    typed = not pd.api.types.is_string_dtype(
        column.dropna()
    )  # Decimals from Parquet, or numbers among texts.
    return bool(is_number(cells, ".").all() and (typed or not is_number(cells, ",").all()))


def describe_cell(column: pd.Series, where: np.ndarray) -> str:
    """Words for the first cell at which `where` is true."""
    first = int(np.argmax(where))
    place = f"Row {column.index[first]}" + ("" if column.name is None else f", column {column.name!r}")
    return f"{place}: {str(column.iloc[first])[:60]!r}"
