"""Evenly spaced times: every hour, day, weekday or month, or every so many of a plain number."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

_MICROSECONDS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}
_STEPS = {
    **dict.fromkeys(("s", "sec", "second"), ("instant", _MICROSECONDS["second"])),
    **dict.fromkeys(("min", "minute"), ("instant", _MICROSECONDS["minute"])),
    **dict.fromkeys(("h", "hour"), ("instant", _MICROSECONDS["hour"])),
    **dict.fromkeys(("d", "day"), ("day", 1)),
    **dict.fromkeys(("w", "week"), ("day", 7)),
    **dict.fromkeys(("mo", "month"), ("month", 1)),
    **dict.fromkeys(("y", "year"), ("month", 12)),
    "quarter": ("month", 3),
}
# Plain numbers are counted in millionths, so that 0.1 + 0.2 lands on 0.3.
_TICKS = 1_000_000


@dataclass(frozen=True)
class TimeGrid:
    """Position `k` is `origin + k * step` units after 1970, plus `offset` microseconds. All fields are JSON.

    The unit is "number", "instant" (a microsecond) or, on the local calendar, "day", "weekday", "month" or
    "month end". A time anywhere in a `month` counts for it, since monthly means are stamped in many ways.
    """

    unit: str
    step: int
    origin: int
    offset: int = 0
    timezone: str | None = None

    def labels(self, start: int, stop: int) -> pd.Index:
        """The times at positions `start` to `stop - 1`."""
        return self._at(np.arange(start, stop))

    def positions(self, times: pd.Index) -> np.ndarray:
        """The position of each time, or an error that names one that falls between two."""
        positions = self.floor(times)
        if (between := self.between(times)).any():
            raise ValueError(
                f"The times are irregular: they are mostly {self} apart, but {times[between][0]} "
                "falls between two steps. Correct it, or average the rows into steps, as with --every 1h."
            )
        return positions

    def floor(self, times: pd.Index) -> np.ndarray:
        """The position of the step that each time lies in."""
        dated = isinstance(times, pd.DatetimeIndex)
        if dated == (self.unit == "number"):
            raise ValueError(f"Earlier times were {'numbers' if dated else 'dates'}, and {times[0]} is not.")
        if isinstance(times, pd.DatetimeIndex) and (times.tz is None) != (self.timezone is None):
            raise ValueError("Some times have a time zone and others have none. Name it with --timezone.")
        return (_ticks(times, self.unit, self.timezone) - self.origin) // self.step

    def seasons(self) -> tuple[int, ...]:
        """The natural periods, in steps: a day and a week for hours, a week for days, a year for months."""
        day = _MICROSECONDS["day"]
        spans = {"instant": (day, 7 * day), "day": (7,) if self.step < 7 else (364,), "weekday": (5,)}
        lengths = (12,) if "month" in self.unit else spans.get(self.unit, ())
        return tuple(
            length // self.step for length in lengths if length % self.step == 0 and length > self.step
        )

    def between(self, times: pd.Index) -> np.ndarray:
        """Which times do not lie on the grid."""
        floors = self.floor(times)
        ticks = _ticks(times, self.unit, self.timezone)
        between = (ticks - self.origin) % self.step != 0
        if self.unit in ("day", "weekday"):
            between |= np.asarray(self._at(floors) != times)
        return between

    def _at(self, positions: np.ndarray) -> pd.Index:
        ticks = self.origin + self.step * positions.astype(np.int64)
        if self.unit == "number":
            whole = self.origin % _TICKS == self.step % _TICKS == 0
            return pd.Index(ticks // _TICKS if whole else ticks / _TICKS)
        if self.unit == "instant":
            dates = pd.DatetimeIndex(ticks.astype("M8[us]"))
            return dates if self.timezone is None else dates.tz_localize("UTC").tz_convert(self.timezone)
        if self.unit == "weekday":
            starts = np.busday_offset(np.datetime64(0, "D"), ticks)
        elif self.unit == "month end":
            starts = (ticks + 1).astype("M8[M]") - np.timedelta64(1, "D")
        else:
            starts = ticks.astype("M8[D]" if self.unit == "day" else "M8[M]")
        dates = pd.DatetimeIndex(starts.astype("M8[us]") + np.timedelta64(self.offset, "us"))
        return dates.tz_localize(
            self.timezone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward"
        )

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.step / _TICKS:g}"
        count, name = float(self.step), self.unit.removesuffix(" end")
        if self.unit == "instant":
            name = next((name for name, length in _MICROSECONDS.items() if self.step % length == 0), "second")
            count = self.step / _MICROSECONDS[name]
        return f"{count:g} {name}{'' if count == 1 else 's'}"


def time_grid(times: pd.Index, every: str | None = None) -> TimeGrid:
    """The grid that starts at the first of `times`: the one that most lie on, or steps of `every`."""
    times = times.unique().sort_values()
    zone = _zone_name(times)
    if every is not None:
        unit, step = _parse_step(every, isinstance(times, pd.DatetimeIndex))
        first = int(_ticks(times[:1], unit, zone)[0])
        # Weeks start on Mondays, and 1970 on a Thursday. Hours start on the local clock.
        anchor = 4 if (unit, step % 7) == ("day", 0) else 0
        if unit == "instant":
            anchor = first - int(_ticks(_clock(times[:1], zone), unit, None)[0])
        return TimeGrid(unit, step, first - (first - anchor) % step, 0, zone)
    unit = _unit(times, zone)
    ticks = _ticks(times, unit, zone)
    gaps, counts = np.unique(np.diff(ticks), return_counts=True)
    grid = TimeGrid(unit, _TICKS if unit == "number" else 1, int(ticks[0]), 0, zone)
    if unit not in ("number", "instant"):
        past_start = _clock(times, zone) - _clock(grid._at(ticks - ticks[0]), zone)
        grid = replace(grid, offset=int(past_start.as_unit("us").asi8.min()))
    if len(gaps) == 0:
        return grid
    if gaps[0] == 0:
        raise ValueError("The times are less than a millionth apart. Give them in a smaller unit.")
    usual, finest = int(gaps[np.argmax(counts)]), int(np.gcd.reduce(gaps))
    # A few strays are errors. Many, on a finer grid that is well filled, are a series with gaps.
    strays = counts[gaps % usual != 0].sum() / counts.sum()
    gappy = strays > 0.2 and finest == gaps[0] and ticks[-1] - ticks[0] < 4 * finest * len(ticks)
    return replace(grid, step=finest if gappy else usual)


def _unit(times: pd.Index, zone: str | None) -> str:
    if not isinstance(times, pd.DatetimeIndex):
        return "number"
    clock = _clock(times, zone)
    of_day = clock.to_numpy("M8[us]").view(np.int64) % _MICROSECONDS["day"]
    one_clock_time = (of_day == of_day[0]).all() and clock.is_unique
    # The first few times spare most series the calendar.
    monthly = all((np.diff(_ticks(some, "month", zone)) > 0).all() for some in (times[:3], times))
    if len(clock) > 1 and monthly:
        if clock.is_month_end.all():
            return "month end"
        if clock.day.max() <= 28 and (clock.day.nunique() == 1 or clock.day.isin([14, 15, 16, 17]).all()):
            return "month"
    if not one_clock_time:
        return "instant"
    return "weekday" if len(clock) >= 10 and set(clock.day_of_week) == set(range(5)) else "day"


def _clock(times: Any, zone: str | None) -> pd.DatetimeIndex:
    return times if times.tz is None else times.tz_convert(zone).tz_localize(None)


def _ticks(times: pd.Index, unit: str, zone: str | None) -> np.ndarray:
    if unit == "number":
        if np.abs(times.to_numpy(float)).max(initial=0) > 9e12:
            raise ValueError("Times given as numbers must be under 9e12. Give them in a larger unit.")
        return (
            times.to_numpy(np.int64) * _TICKS
            if times.dtype.kind in "iu"
            else np.rint(times.to_numpy(float) * _TICKS).astype(np.int64)
        )
    if unit == "instant":
        return times.to_numpy("M8[us]").astype(np.int64)
    days = _clock(times, zone).to_numpy("M8[us]").astype("M8[D]")
    if unit == "weekday":
        return np.busday_count(np.datetime64(0, "D"), days)
    return (days if unit == "day" else days.astype("M8[M]")).astype(np.int64)


def _zone_name(times: pd.Index) -> str | None:
    """A name that pandas reads back: the zone's own, or its offset."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz is None:
        return None
    name = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None)
    return name or re.sub(r"(..)$", r":\1", times[-1].strftime("%z")).replace("+00:00", "UTC")


def _parse_step(every: str, dated: bool) -> tuple[str, int]:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)? ?([a-z]*?)(?:(?<=[a-z]{3})s)?", every.strip().lower())
    if match and dated == bool(match[2]):
        unit, length = _STEPS.get(match[2], ("", 0)) if dated else ("number", _TICKS)
        step = float(match[1] or 1) * length
        if 1 <= step < 2**62 and abs(step - round(step)) < 1e-6:
            return unit, round(step)
    example = "15min, 1h, 1d, 1w or 1month" if dated else "a plain number, since the times are numbers"
    raise ValueError(f"{every!r} is not a step that can be used here. Try {example}.")
