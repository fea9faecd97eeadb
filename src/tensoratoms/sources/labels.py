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
    labels = variable[name].to_numpy()
    axis = named_axis(str(name), labels.astype(str) if labels.dtype.kind in "OST" else labels)
    return Axis(axis.name, _CF_AXES.get(variable[name].attrs.get("axis"), axis.kind), axis.labels)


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
        expected, labels = ours.labels.astype(str), theirs.labels.astype(str)
        reordered = np.array_equal(np.sort(expected), np.sort(labels))
        if len(wrong := np.flatnonzero(expected != labels)) and (reordered or ours.kind == "category"):
            raise ValueError(
                f"Along {ours.name!r}, the model has {str(expected[wrong[0]])!r} where these samples have "
                f"{str(labels[wrong[0]])!r}. Give them the model's labels, in its order: open a table with "
                "like=model, or reindex an array. To match by position, pass the bare values."
            )
