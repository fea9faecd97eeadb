"""One view of the ways in which a history can be given: arrays, xarray, pandas and opened files."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd

from tensoratoms.io.dates import NotDatesError, parse_dates
from tensoratoms.io.long_table import LongTable, most_cells
from tensoratoms.sources.base import Source

# The kind of object that a history came as. A DataFrame is "wide" if time alone is its index.
Form = Literal["array", "xarray", "dataset", "series", "wide", "long"]


@dataclass(frozen=True)
class Labelled:
    """Float values with time first. `names` has an entry for each axis, and `labels` for each after time.

    `title` is the name of a Series or DataArray.
    """

    values: np.ndarray
    names: tuple[Any, ...]
    times: pd.Index | None
    labels: tuple[pd.Index | None, ...]
    form: Form
    title: Any = None

    def dressed(self) -> Any:
        """The array, xarray or pandas object of this `form`."""
        values, indexes = self.values, [self.times, *self.labels]
        if self.form == "array":
            return values
        if self.form in ("xarray", "dataset"):
            import xarray

            coordinates = {
                name: (name, index)
                for name, index in zip(self.names, indexes, strict=True)
                if index is not None
            }
            array = xarray.DataArray(values, coordinates, self.names, self.title)
            return array.to_dataset("variable") if self.form == "dataset" else array
        named = [
            (pd.RangeIndex(size) if index is None else index).rename(name)
            for name, index, size in zip(self.names, indexes, values.shape, strict=True)
        ]
        if self.form == "series":
            return pd.Series(values.ravel(), _product(named), name=self.title)
        n_row_levels = 1 if self.form == "wide" else len(named) - 1
        rows, columns = _product(named[:n_row_levels]), _product(named[n_row_levels:])
        return pd.DataFrame(values.reshape(len(rows), len(columns)), rows, columns)


def labelled(data: Any) -> Labelled:
    """Read any kind of history. The values are a copy, in which NaN is missing."""
    if isinstance(data, pd.Series | pd.DataFrame):
        result = _from_pandas(data)
    elif isinstance(data, Source):
        result = _from_source(data)
    elif type(data).__module__.startswith("xarray"):
        result = _from_xarray(data)
    else:
        values = _floats(data)
        result = Labelled(values, (None,) * values.ndim, None, (None,) * (values.ndim - 1), "array")
    if np.isinf(result.values).any():
        position = tuple(np.argwhere(np.isinf(result.values))[0].tolist())
        raise ValueError(f"The reading at {position} is infinite. Use NaN for what is missing.")
    for name, labels in zip(result.names[1:], result.labels, strict=True):
        if labels is not None and labels.has_duplicates:
            raise ValueError(
                f"The {name or 'label'} {labels[labels.duplicated()][0]!r} appears twice. Rename one."
            )
    return result


def _floats(data: Any) -> np.ndarray:
    values = np.ma.asarray(data)
    if values.dtype.kind not in "biuf" or values.ndim == 0:
        raise ValueError(
            f"A history holds real numbers, with time first; got {values.dtype} of shape {values.shape}."
        )
    return np.ma.filled(values.astype(float), np.nan)


def _product(indexes: list[pd.Index]) -> pd.Index:
    return indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes)


def _times(index: pd.Index | None) -> pd.Index | None:
    """Dates or numbers. A count from zero says nothing about time, so such rows just follow the last."""
    if index is None or (index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))):
        return None
    try:
        times = index if index.dtype.kind in "iuf" else parse_dates(index)
    except NotDatesError as error:
        raise ValueError(f"The first axis must be time. {error}") from error
    if times.hasnans:
        raise ValueError(f"Row {np.argmax(times.isna()) + 1} has no time. Fill it in, or remove the row.")
    return times


def _from_source(source: Source) -> Labelled:
    labels = [None if axis.labels is None else pd.Index(axis.labels) for axis in source.axes]
    names, values = tuple(axis.name for axis in source.axes), _floats(np.asarray(source))
    if not isinstance(source, LongTable):
        form: Form = "long" if labels[0] is not None and values.ndim > 1 else "array"
        return Labelled(values, names, _times(labels[0]), tuple(labels[1:]), form)
    indexes = [*source.indexes, pd.Index(source.values)]
    times = indexes[0] if indexes[0].dtype.kind in "iuf" else _times(indexes[0])
    if len(source.values) == 1 and len(source.indexes) > 2:  # A column says which variable a row holds.
        return Labelled(values, names, times, tuple(source.indexes[1:]), "long")
    values = values.reshape([len(index) for index in indexes])
    return Labelled(values, (*names[: len(source.indexes)], "variable"), times, tuple(indexes[1:]), "long")


def _from_xarray(data: Any) -> Labelled:
    form: Form = "dataset" if hasattr(data, "data_vars") else "xarray"
    array = data.to_dataarray("variable").transpose(..., "variable") if form == "dataset" else data
    dated = [name for name in array.dims if name == "time" or array[name].dtype.kind == "M"]
    array = array.transpose(*dated[:1], ...)
    labels = [array.indexes.get(name) for name in array.dims]
    return Labelled(_floats(array.values), array.dims, _times(labels[0]), tuple(labels[1:]), form, array.name)


def _from_pandas(data: pd.Series | pd.DataFrame) -> Labelled:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if others := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(
            f"The column {others[0]!r} does not hold numbers. Make labels the index, with time first, "
            "as in frame.set_index(['date', 'station'])."
        )
    parts = [frame.index] if isinstance(data, pd.Series) else [frame.index, frame.columns]
    levels = [part.get_level_values(level) for part in parts for level in range(part.nlevels)]
    for part in parts:
        if part.has_duplicates:
            raise ValueError(
                f"The label {part[part.duplicated()][0]} appears twice. Keep one, or average them."
            )
    codes, labels = zip(*(pd.factorize(level, use_na_sentinel=False) for level in levels), strict=True)
    shape = [len(distinct) for distinct in labels]
    if prod(shape) > most_cells(frame.size):
        raise ValueError(f"The labels span {shape} combinations, and there are only {frame.size:,} readings.")
    values = np.full(shape, np.nan)
    places = tuple(
        code[:, None] if axis < frame.index.nlevels else code[None] for axis, code in enumerate(codes)
    )
    values[places] = frame.to_numpy(float, na_value=np.nan)
    names = tuple(level.name for level in levels)
    if isinstance(data, pd.Series):
        return Labelled(values, names, _times(labels[0]), labels[1:], "series", data.name)
    form: Form = "wide" if frame.index.nlevels == 1 else "long"
    return Labelled(values, names, _times(labels[0]), labels[1:], form)
