"""Files that say where locations are, or how alike."""

from pathlib import Path
from typing import Any

import pandas as pd

from tensoratoms.io.cells import as_numbers, holds_numbers
from tensoratoms.io.labels import label_texts
from tensoratoms.io.opening import read_array
from tensoratoms.io.paths import TABLES
from tensoratoms.io.table import read_table

LATITUDES, LONGITUDES = ("lat", "latitude"), ("lon", "long", "lng", "longitude")


def degree_columns(frame: pd.DataFrame) -> list[Any]:
    """The columns of latitude and longitude, or none."""
    north, east = (
        [name for name in frame if str(name).lower() in names] for names in (LATITUDES, LONGITUDES)
    )
    return [north[0], east[0]] if north and east else []


def read_coordinates(path: Path, location: str | None) -> Any:
    """An array with a row per location, or a table indexed by its `location` column (or the first)."""
    if path.suffix.lower() not in TABLES:
        return read_array(path)[0]
    frame = _labelled_table(path, location)
    plane = [name for name in frame if str(name).lower() in ("x", "y", "z")]
    names = degree_columns(frame) or plane or [name for name in frame if holds_numbers(frame[name])]
    if not names:
        raise ValueError(f"{path} has no columns of coordinates, such as lat and lon.")
    points = pd.DataFrame({name: as_numbers(frame[name]) for name in names}, frame.index).dropna()
    # A long table repeats a location's coordinates in each of its rows.
    return points[~points.reset_index(allow_duplicates=True).duplicated().to_numpy()]


def read_similarity(path: Path) -> Any:
    """A square array, or a table with locations in its header and in its first column."""
    if path.suffix.lower() not in TABLES:
        return read_array(path)[0]
    frame = _labelled_table(path, None)
    columns = zip(label_texts(frame.columns), frame.columns, strict=True)
    return pd.DataFrame({label: as_numbers(frame[name]) for label, name in columns}, frame.index)


def _labelled_table(path: Path, label: str | None) -> pd.DataFrame:
    label = label or read_table(path).columns[0]
    frame = read_table(path, text=[label])
    return frame.set_axis(pd.Index(label_texts(frame.pop(label)), name=label))
