"""Options of every command that reads a table. Each is a parameter type whose default is None."""

from typing import Annotated, Any

import typer

Index = Annotated[
    str | None,
    typer.Option(
        "--index", metavar="COLUMNS", help="Table: the columns that label a row, as in date,station."
    ),
]
Values = Annotated[
    str | None,
    typer.Option(
        "--values", metavar="COLUMNS", help="Table: the columns of readings. Default: all with numbers."
    ),
]
MissingValue = Annotated[
    list[str] | None,
    typer.Option("--missing-value", metavar="CELL", help="Table: a cell that means no value, such as -9999."),
]
Duplicates = Annotated[
    str | None,
    typer.Option(
        "--duplicates", metavar="mean|sum|last", help="Table: how to merge rows with the same labels."
    ),
]
Absent = Annotated[
    float | None,
    typer.Option(
        "--absent", metavar="NUMBER", help="Table: the value of absent rows; 0 for counts. Default: missing."
    ),
]
Every = Annotated[
    str | None,
    typer.Option(
        "--every", metavar="STEP", help="Table: average rows into steps such as 15min, 1d or 1month."
    ),
]
Spellings = Annotated[
    str | None,
    typer.Option(
        "--spellings", metavar="merge|keep", help="Table: for labels that differ only in case or punctuation."
    ),
]
Count = Annotated[
    bool,
    typer.Option(
        "--count", help="Table: rows are events. Count them, or add up --values, in a sparse tensor."
    ),
]
Decimal = Annotated[
    str | None, typer.Option("--decimal", metavar=".|,", help="Table: the decimal mark, if it is ambiguous.")
]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="Table: the text encoding. Default: UTF-8.")
]
DayFirst = Annotated[
    bool | None,
    typer.Option(
        "--day-first/--month-first",
        show_default=False,
        help="Table: how to read 01/02/2024, if it is ambiguous.",
    ),
]
DateFormat = Annotated[
    str | None,
    typer.Option(
        "--date-format", metavar="FORMAT", help="Table: such as '%d %b %Y', unix, unix-ms or excel."
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Table: the zone of its times, such as Europe/Paris."),
]


def table_options(**given: Any) -> dict[str, Any]:
    """Keyword arguments for `open_table`, `read_table` or `parse_dates`: the options that the user gave.

    Pass them by those functions' names: `index`, `values`, `missing`, `duplicates`, `absent`, `every`,
    `decimal`, `encoding`, `day_first`, `date_format` and `timezone`. Lists of columns are split at commas.
    """
    options = {name: value for name, value in given.items() if value is not None}
    for name in {"index", "values"} & set(options):
        options[name] = [column.strip() for column in options[name].split(",")]
    return options
