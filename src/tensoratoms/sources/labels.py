"""Telling what an axis means from its name and labels, and whether two agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis, AxisKind

_NAMES_OF_KINDS: dict[AxisKind, str] = {
    "time": "t time times date day month year frame frames valid_time",
    "space": "x y z lat lon latitude longitude row rows column columns col height width rlat rlon",
    "spectrum": "band bands wavelength wavenumber frequency energy emission excitation",
    "color": "color colour rgb",
    "category": "c channel variable station",
}
_CF_AXES: dict[str, AxisKind] = {"T": "time", "X": "space", "Y": "space"}


def named_axis(name: str, labels: np.ndarray | None = None) -> Axis:
    """An axis whose kind is told from its labels or its name."""
    if labels is not None and labels.dtype.kind in "Mm":
        return Axis(name, "time", labels)
    kinds = [kind for kind, names in _NAMES_OF_KINDS.items() if name.lower() in names.split()]
    texts = labels is not None and labels.dtype.kind == "U"
    return Axis(name, kinds[0] if kinds else "category" if texts else "index", labels)


def coordinate_axis(variable: Any, name: Any) -> Axis:
    """One dimension of an `xarray.DataArray`."""
    if name not in variable.coords:
        return named_axis(str(name))
    axis = named_axis(str(name), _plain(variable[name].to_numpy()))
    return Axis(axis.name, _CF_AXES.get(variable[name].attrs.get("axis"), axis.kind), axis.labels)


def column_axis(columns: Any) -> Axis:
    """The columns of a `pandas.DataFrame`. Those that it has only numbered get no labels."""
    labels = _plain(columns.to_numpy())
    if np.array_equal(labels, np.arange(len(labels))):
        return Axis(str(columns.name or "column"), "category")
    return Axis(str(columns.name or "column"), "time" if labels.dtype.kind in "Mm" else "category", labels)


def _plain(labels: np.ndarray) -> np.ndarray:
    """Numbers and dates as they are, and all else as text."""
    if labels.dtype.kind not in "OST":
        return labels
    texts = [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in labels.tolist()
    ]
    return np.array(texts, str)


def matching(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where two runs of labels agree. Numbers may differ by the rounding of a narrow float."""
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if "f" in kinds and kinds <= set("iuf"):
        narrow = any(each.dtype.kind == "f" and each.itemsize < 8 for each in (ours, theirs))
        rounding = (2e-7 if narrow else 1e-11) * np.fmax.reduce(np.abs(ours), initial=0.0)
        return np.isclose(ours, theirs, 0, rounding, equal_nan=True)
    return ours == theirs if len(kinds) == 1 else ours.astype(str) == theirs.astype(str)


def require_lined_up(learned: Sequence[Axis], given: Sequence[Axis]) -> None:
    """Refuse samples whose names or labels show that their entries are not where a model expects them.

    Other coordinates alone are no fault: atoms can serve another region or day.
    """
    names, found = [axis.name for axis in learned], [axis.name for axis in given]
    if names != found and sorted(names) == sorted(found):
        raise ValueError(f"The model's axes are {names}, but these samples have {found}. Transpose them.")
    for ours, theirs in zip(learned, given, strict=True):
        if ours.labels is None or theirs.labels is None:
            continue
        wrong = np.flatnonzero(~matching(ours.labels, theirs.labels))
        if len(wrong) and (
            ours.kind == "category" or matching(np.sort(ours.labels), np.sort(theirs.labels)).all()
        ):
            raise ValueError(
                f"Along {ours.name!r}, the model has {str(ours.labels[wrong[0]])!r} where these samples have "
                f"{str(theirs.labels[wrong[0]])!r}. Give them the model's labels in its order, or none to "
                "match by position. In Python, open a table with like=model."
            )
