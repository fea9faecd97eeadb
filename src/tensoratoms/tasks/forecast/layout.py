"""From arrays, xarray and pandas to (variable, location, time) readings, and back with the same labels."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.io.long_table import long_frame, most_cells
from tensoratoms.io.time_grid import TimeGrid, time_grid
from tensoratoms.tasks.forecast.labelled import Form, Labelled

# A last axis with one of these names is part of a map, and does not list variables.
_MAP_AXES = frozenset({"lat", "latitude", "lon", "longitude", "x", "y", "row", "column", "rlat", "rlon"})


@dataclass(frozen=True)
class Layout:
    """How the history was given. `names` are its axes; `labels` and `shape` leave out time.

    `variable_axis` counts from the first axis after time, and all the other axes are locations. `grid` is
    None for rows without times, which simply follow one another. The other fields are as in `Labelled`.
    """

    form: Form
    names: tuple[Any, ...]
    labels: tuple[pd.Index | None, ...]
    shape: tuple[int, ...]
    variable_axis: int | None
    grid: TimeGrid | None
    title: Any = None

    @classmethod
    def of(cls, history: Labelled) -> "Layout":
        names, shape = history.names, history.values.shape[1:]
        if 0 in history.values.shape:
            raise ValueError(f"The history is empty: its shape is {history.values.shape}.")
        grid = None if history.times is None else time_grid(history.times)
        return cls(history.form, names, history.labels, shape, _variable_axis(names[1:]), grid, history.title)

    @property
    def n_locations(self) -> int:
        return prod(size for axis, size in enumerate(self.shape) if axis != self.variable_axis)

    def readings(self, data: Labelled, start: int) -> tuple[int, np.ndarray]:
        """The position of the first row, and the readings from there, with NaN for what is absent.

        Rows without times begin at `start`; rows with times that skip some are preceded by gaps from `start`.
        """
        values, first = self._aligned(data), start
        if self.grid is not None and data.times is not None and len(values):
            first, values = _on_grid(values, data.times, self.grid, start)
        return first, self._flattened(values)

    def _flattened(self, values: np.ndarray) -> np.ndarray:
        """An array with the history's axes as (variable, location, time) readings. `_shaped` undoes it."""
        values = (
            values[..., None]
            if self.variable_axis is None
            else np.moveaxis(values, 1 + self.variable_axis, -1)
        )
        return np.ascontiguousarray(values.reshape(len(values), prod(values.shape[1:-1]), values.shape[-1]).T)

    def _aligned(self, data: Labelled) -> np.ndarray:
        """The values with their axes and labels in this layout's order."""
        values, labels = data.values, list(data.labels)
        if None not in self.names[1:] and set(data.names[1:]) == set(self.names[1:]):
            order = [data.names.index(name) for name in self.names[1:]]
            values, labels = values.transpose(0, *order), [labels[axis - 1] for axis in order]
        for axis, (name, known, given) in enumerate(zip(self.names[1:], self.labels, labels, strict=False)):
            if known is None or given is None or known.equals(given):
                continue
            places = known.astype(str).get_indexer(given.astype(str))
            if (places < 0).any():
                raise ValueError(
                    f"The forecaster does not know the {name or 'label'} {given[places < 0][0]!r}. "
                    "Leave it out, or fit a new forecaster on a history that has it."
                )
            spread = np.full((*values.shape[: axis + 1], len(known), *values.shape[axis + 2 :]), np.nan)
            np.moveaxis(spread, axis + 1, 0)[places] = np.moveaxis(values, axis + 1, 0)
            values = spread
        if values.shape[1:] != self.shape:
            raise ValueError(
                f"The history had rows of shape {self.shape}, and these have {values.shape[1:]}. "
                "Time is the first axis, even for a single row."
            )
        return values

    def times(self, start: int, stop: int) -> pd.Index:
        times = pd.RangeIndex(start, stop) if self.grid is None else self.grid.labels(start, stop)
        return times.rename(self.names[0])

    def _indexes(self) -> list[pd.Index]:
        """The labels of each axis after time; positions where there were none."""
        axes = zip(self.names[1:], self.labels, self.shape, strict=True)
        return [
            (pd.RangeIndex(size) if labels is None else labels).rename(name) for name, labels, size in axes
        ]

    def _shaped(self, readings: np.ndarray) -> np.ndarray:
        """(variable, location, time) readings as an array with the history's axes."""
        if self.variable_axis is None:
            return np.ascontiguousarray(readings.T).reshape(readings.shape[-1], *self.shape)
        places = [size for axis, size in enumerate(self.shape) if axis != self.variable_axis]
        values = readings.T.reshape(readings.shape[-1], *places, len(readings))
        return np.ascontiguousarray(np.moveaxis(values, -1, 1 + self.variable_axis))

    def dressed(self, readings: np.ndarray, start: int) -> Any:
        """Readings from position `start` on, in the form of the history."""
        times = self.times(start, start + readings.shape[-1])
        result = Labelled(self._shaped(readings), self.names, times, self.labels, self.form, self.title)
        return result.dressed()

    def table(self, start: int, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """One row per time and series, with a column for each array of readings."""
        length = next(iter(columns.values())).shape[-1]
        names = ["time" if self.names[0] is None else self.names[0], *self._axis_names()]
        indexes = [self.times(start, start + length), *self._indexes()]
        named = [index.rename(name) for index, name in zip(indexes, names, strict=True)]
        return long_frame(named, {name: self._shaped(values) for name, values in columns.items()})

    @property
    def columns_are_series(self) -> bool:
        """Whether the history is a wide table, whose columns may each have their own unit."""
        return (
            len(self.shape) == 1
            and self.labels[0] is not None
            and (self.form == "wide" or self.names[1] == "variable")
        )

    def group_names(self) -> list[Any]:
        """A name for each group of series that share a unit."""
        axis = 0 if self.columns_are_series else self.variable_axis
        return [self.title or "readings"] if axis is None else list(self._indexes()[axis])

    def _axis_names(self) -> list[Any]:
        """The name of each axis after time, or else its role."""
        roles = ["variable" if axis == self.variable_axis else "location" for axis in range(len(self.shape))]
        return [role if name is None else name for name, role in zip(self.names[1:], roles, strict=True)]

    def series_names(self) -> np.ndarray:
        """Words for each series, shaped (variable, location)."""
        parts = [
            [_words(name, label) for label in index]
            for name, index in zip(self._axis_names(), self._indexes(), strict=True)
        ]
        words = [", ".join(labels) or str(self.title or "series") for labels in product(*parts)]
        return self._flattened(np.array(words).reshape(1, *self.shape))[..., 0]

    def content(self) -> dict[str, Any]:
        labels = [None if labels is None else _savable(labels) for labels in self.labels]
        return vars(self) | {"labels": labels, "grid": self.grid and vars(self.grid)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Layout":
        labels = tuple(None if labels is None else pd.Index(labels) for labels in content["labels"])
        parts: dict[str, Any] = {"labels": labels, "grid": content["grid"] and TimeGrid(**content["grid"])}
        return cls(**content | parts)


def _variable_axis(names: tuple[Any, ...]) -> int | None:
    """Which of the axes after time lists the variables: the one so named, or else the last."""
    if len(names) < 2:  # Columns alone are series that may predict one another, which is what locations are.
        return None
    if "variable" in names:
        return names.index("variable")
    return None if str(names[-1]).lower() in _MAP_AXES else len(names) - 1


def _on_grid(values: np.ndarray, times: pd.Index, grid: TimeGrid, start: int) -> tuple[int, np.ndarray]:
    """The first position, which is `start` at the latest, and a row for every step from there."""
    # An empty row, such as a Sunday among weekdays, need not lie on the grid.
    kept = ~grid.between(times) | ~np.isnan(values.reshape(len(values), -1)).all(axis=1)
    if kept.any():
        values, times = values[kept], times[kept]
    positions = grid.positions(times)
    if (twice := pd.Index(positions).duplicated()).any():
        raise ValueError(f"Two rows have the time {times[twice][0]}. Keep one, or average them.")
    first = min(start, int(positions.min()))
    length = int(positions.max()) + 1 - first
    if length > max(100_000, 100 * len(values)) or length * values[0].size > most_cells(values.size):
        raise ValueError(
            f"From {grid.labels(first, first + 1)[0]} to {times.max()} there are {length:,} "
            f"steps of {grid}, and only {len(values):,} have a row. Is a date mistyped?"
        )
    spread = np.full((length, *values.shape[1:]), np.nan)
    spread[positions - first] = values
    return first, spread


def _words(axis: Any, label: Any) -> str:
    if isinstance(label, str):
        return label
    return f"{axis} {label:.5g}" if isinstance(label, float | np.floating) else f"{axis} {label}"


def _savable(labels: pd.Index) -> np.ndarray:
    return labels.to_numpy() if labels.dtype.kind in "biuf" else labels.astype(str).to_numpy(str)
