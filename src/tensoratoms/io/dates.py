"""A column of dates, read in one format from top to bottom."""

import datetime
import re
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from tensoratoms.io.cells import describe_cell, distinct_cells, is_given, is_text, matches

_DAYS = (
    *(
        mark.join(order)
        for mark in "/-."
        for year in ("%Y", "%y")
        for order in (("%d", "%m", year), ("%m", "%d", year))
    ),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y/%m", "%m/%Y", "%m-%Y", "%m.%Y"),
    *(
        layout.replace("%b", month)
        for month in ("%b", "%B")
        for layout in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
    ),
    *("%a, %d %b %Y", "%A, %B %d, %Y"),
)
_CLOCKS = (
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M%z",
    " %H:%M:%S%z",
    " %H:%M:%S %z",
)
_OFFSET = re.compile(r":[0-9]{2}(?:\.[0-9]+)? ?(?:Z|([+-])([0-9]{2})(?::?([0-9]{2}))?)$", re.MULTILINE)
_PLAIN_ISO = "[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?)?"
_NO_MARK = re.compile("[^/.,:-]")
_LAYOUTS = [(day, clock, _NO_MARK.sub("", day + clock)) for day in _DAYS for clock in _CLOCKS]
# Dates kept as numbers: the unit, and the day that zero stands for.
_COUNTS: dict[str, Any] = {
    "unix": ("s", "1970-01-01"),
    "unix-ms": ("ms", "1970-01-01"),
    "excel": ("D", "1899-12-30"),
}


class NotDatesError(ValueError):
    """A column holds something else than dates, as opposed to dates with a fault."""


def parse_dates(
    values: Any,
    *,
    day_first: bool | None = None,
    date_format: str | None = None,
    timezone: str | None = None,
    repeated: np.ndarray | None = None,
) -> pd.DatetimeIndex:
    """Read dates, plain years or times of day, in the one format that fits them all.

    Parameters
    ----------
    values : sequence
        Texts, dates or years. Errors name a row by the index of a `Series`.
    day_first : bool, optional
        Settles a column in which every date reads both ways, such as 01/02/2024.
    date_format : str, optional
        A `strptime` format, or "unix", "unix-ms" or "excel" for dates kept as numbers.
    timezone : str, optional
        The zone of times that have no offset, and of the result; for example "Europe/Paris".
    repeated : array of bool, optional
        Rows that are the second reading of their clock time, when clocks go back. Default: repeats.

    Returns
    -------
    DatetimeIndex
        NaT where a cell is empty. Times with several offsets are in UTC, unless they are whole days apart.
    """
    column = values if isinstance(values, pd.Series) else pd.Series(values).rename(lambda row: row + 1)
    if pd.api.types.is_datetime64_any_dtype(column):
        dates = pd.DatetimeIndex(column)
    elif isinstance(column.dtype, pd.PeriodDtype):
        dates = pd.PeriodIndex(column).to_timestamp()
    elif not date_format and (plain := plain_iso_dates(column)) is not None:
        dates = plain
    else:
        codes, cells = distinct_cells(column)
        if any(part in "".join(cells) for part in (".0", "UTC", "GMT")):
            cells = [re.sub(" ?(UTC|GMT)$", "Z", re.sub(r"^([0-9]+)\.0$", r"\1", cell)) for cell in cells]
        dates = _parse(column, codes, cells, day_first, date_format)[codes]
    dates = dates.as_unit("us").rename(None if column.name is None else str(column.name))
    if timezone is None:
        return dates
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(
            f"No time zone is named {timezone!r}. Use a name such as Europe/Paris or UTC."
        ) from error
    if dates.tz is not None:
        return dates.tz_convert(zone)
    second = dates.duplicated() if repeated is None else repeated
    local = dates.tz_localize(zone, ambiguous=~second, nonexistent="NaT")
    skipped = np.asarray(local.isna()) & np.asarray(dates.notna())
    if skipped.any():
        raise ValueError(
            f"{describe_cell(column, skipped)} does not exist in {timezone}: clocks went forward."
        )
    return local


def plain_iso_dates(column: pd.Series) -> pd.DatetimeIndex | None:
    """The dates, if every cell is as programs write them. These need no work cell by cell."""
    if not len(column) or not re.fullmatch(_PLAIN_ISO, str(column.iloc[0])) or not is_text(column):
        return None
    if getattr(column.dtype, "storage", None) == "pyarrow" and not column.hasnans:
        # Arrow checks and parses in one pass, several times as fast. It refuses offsets and nanoseconds.
        with suppress(ValueError):
            return pd.DatetimeIndex(_arrow_dates(column), name=column.name)
    if not column.str.fullmatch(_PLAIN_ISO, na=False).all():
        return None
    dates = pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601", errors="coerce", cache=False))
    return None if dates.hasnans else dates.as_unit("us")


def _arrow_dates(column: pd.Series) -> np.ndarray:
    import pyarrow

    return np.asarray(pyarrow.array(column).cast("timestamp[us]"))


def _parse(
    column: pd.Series, codes: np.ndarray, cells: list[str], day_first: bool | None, date_format: str | None
) -> pd.DatetimeIndex:
    given = is_given(cells)
    if not given.any():
        raise NotDatesError(f"The column {column.name!r} is empty, and should hold dates.")
    formats = [date_format] if date_format else _likely_formats(list(filter(None, cells)), day_first)
    readings = {layout: _read(cells, layout) for layout in formats}
    counts = {layout: np.count_nonzero(dates.notna()) for layout, dates in readings.items()}
    best = max(counts, key=lambda layout: counts[layout], default=None)
    if best is None or counts[best] < given.sum():
        wrong = given if best is None else given & readings[best].isna()
        if not date_format and 2 * wrong[codes].sum() > given[codes].sum():
            raise NotDatesError(
                f"{describe_cell(column, wrong[codes])} is not a date in a known format. Name the format, "
                "such as --date-format '%d %b %Y', or unix, unix-ms or excel for dates kept as numbers."
            )
        raise ValueError(
            f"{describe_cell(column, wrong[codes])} is not a date in the column's format, {best}. "
            "Correct or remove that row, or name the format with --date-format."
        )
    for layout, dates in readings.items():
        if (
            layout != best
            and counts[layout] == counts[best]
            and (differ := given & (dates != readings[best])).any()
        ):
            raise ValueError(
                f"{describe_cell(column, differ[codes])} could have the day or the month first, "
                "and no other row settles it. Say which with --day-first or --month-first."
            )
    return _with_offsets(readings[best], cells)


def _likely_formats(cells: list[str], day_first: bool | None) -> list[str]:
    """The standard format that most cells have, or else those that read the first, middle or last cell."""
    spread = cells[:: 1 + len(cells) // 1000]
    for pattern, layout in (
        ("[0-9]{4}-[0-9]{1,2}(?:-.*)?", "ISO8601"),
        ("[12][0-9]{3}", "%Y"),
        ("(?:1[89]|2[01])[0-9]{2}(?:0[1-9]|1[0-2])", "%Y%m"),
        ("[0-9]{4}[- ]?Q[1-4]", "quarters"),
    ):
        if matches(pattern, spread).mean() > 0.5:
            return [layout]
    excluded = {None: "", True: r"%m.%d.%[Yy]", False: r"%d.%m.%[Yy]"}[day_first]
    probes = [cells[place] for place in (0, len(cells) // 2, -1)]
    probes = [cell for cell in probes if re.search(r"[0-9][^0-9]+[0-9]|[0-9]{8}|[ -][0-9]{4}", cell)]
    # Trying a format is slow, so its punctuation must fit first. An offset brings its own.
    marks = {_NO_MARK.sub("", cell) for cell in probes}
    marks |= {own.removesuffix(end) for own in marks for end in ("-", ":", "-:")}
    formats = [
        day + clock for day, clock, own in _LAYOUTS if own in marks and not re.fullmatch(excluded, day)
    ]
    return [layout for layout in formats if _read(probes, layout).notna().any()]


def _read(cells: list[str], layout: str) -> pd.DatetimeIndex:
    """UTC instants, and NaT where the layout does not fit."""
    if layout in _COUNTS:
        unit, origin = _COUNTS[layout]
        counts = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce").astype(float)
        dates = pd.DatetimeIndex(pd.to_datetime(counts, unit=unit, origin=origin, errors="coerce", utc=True))
        return dates.round("s") if layout == "excel" else dates
    if layout == "quarters":
        cells = [re.sub("[- ]?Q([1-4])$", lambda end: f"-{3 * int(end[1]) - 2:02}", cell) for cell in cells]
        layout = "%Y-%m"
    # pandas reads these two words as the present, whatever the format.
    texts = np.array(["" if cell in ("now", "today") else cell for cell in cells], object)
    return pd.DatetimeIndex(pd.to_datetime(texts, format=layout, errors="coerce", utc=True, cache=False))


def _with_offsets(instants: pd.DatetimeIndex, cells: list[str]) -> pd.DatetimeIndex:
    """Give the UTC readings the clock that the cells were written in."""
    if not _OFFSET.search("\n".join(cells)):
        return instants.tz_localize(None)
    offsets = list(map(_OFFSET.search, cells))
    if bare := next((cell for cell, offset in zip(cells, offsets, strict=True) if cell and not offset), None):
        raise ValueError(
            f"{next(filter(None, offsets)).string!r} has an offset from UTC and {bare!r} has none. "
            "Write all times one way."
        )
    parts = [offset.groups("0") if offset else ("0", "0", "0") for offset in offsets]
    shifts = pd.to_timedelta(
        np.array([int(sign + hours) * 60 + int(sign + minutes) for sign, hours, minutes in parts]), unit="min"
    )
    clock = (instants + shifts).tz_localize(None)
    if shifts[instants.notna()].nunique() == 1:
        return instants.tz_convert(datetime.timezone(shifts[instants.notna()][0].to_pytimedelta()))
    # Daily rows keep their clock time across a clock change, while their instants do not.
    daily = (clock - clock.normalize()).nunique() == 1 and clock.nunique() == instants.nunique()
    return clock if daily else instants
