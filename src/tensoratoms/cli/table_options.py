"""The groups of options of every command that reads a table."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tensoratoms.cli.options import given, option

Index = Annotated[str | None, option("COLUMNS", "Table: the columns that label a row, as in date,station.")]


@dataclass(frozen=True)
class TextOptions:
    """How a table's text and dates are written."""

    encoding: Annotated[str | None, option("NAME", "Table: the text encoding. Default: UTF-8.")] = None
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first",
            show_default=False,
            help="Table: how to read 01/02/2024, if it is ambiguous.",
        ),
    ] = None
    date_format: Annotated[
        str | None, option("FORMAT", "Table: such as '%d %b %Y', unix, unix-ms or excel.")
    ] = None
    timezone: Annotated[str | None, option("ZONE", "Table: the zone of its times, such as Europe/Paris.")] = (
        None
    )

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as `tensoratoms.open` takes them."""
        options = given(vars(self))
        for name in {"index", "values"} & set(options):
            options[name] = [column.strip() for column in options[name].split(",")]
        return options


@dataclass(frozen=True)
class _Rows:
    values: Annotated[
        str | None, option("COLUMNS", "Table: the columns of readings. Default: all with numbers.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option("CELL", "Table: a cell that means no value, such as -9999.", "--missing-value"),
    ] = None
    absent: Annotated[
        float | None, option("NUMBER", "Table: the value of absent rows; 0 for counts. Default: missing.")
    ] = None
    duplicates: Annotated[
        str | None, option("mean|sum|last", "Table: how to merge rows with the same labels.")
    ] = None
    every: Annotated[
        str | None, option("STEP", "Table: average rows into steps such as 15min, 1d or 1month.")
    ] = None
    spellings: Annotated[
        str | None, option("merge|keep", "Table: for labels that differ only in case or punctuation.")
    ] = None
    decimal: Annotated[str | None, option(".|,", "Table: the decimal mark, if it is ambiguous.")] = None


# A dataclass takes the fields of its last base first, and `--help` lists them in that order.
@dataclass(frozen=True)
class TableOptions(TextOptions, _Rows):
    """How the rows of a long table become a tensor."""
