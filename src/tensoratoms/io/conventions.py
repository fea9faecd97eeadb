"""Fill values and scale factors, as the CF conventions name them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensoratoms.io.stored import StoredArray
from tensoratoms.sources.base import float_type


def unpacked(array: StoredArray, attributes: Mapping[str, Any]) -> StoredArray:
    """The array with NaN for its fill values, then times `scale_factor`, plus `add_offset`."""

    def numbers(name: str) -> list[Any]:
        values = np.ravel(attributes.get(name, []))
        return values.tolist() if values.dtype.kind in "iuf" else []

    fills = [fill for fill in numbers("_FillValue") + numbers("missing_value") if not np.isnan(fill)]
    scale, offset = (numbers("scale_factor") or [1])[0], (numbers("add_offset") or [0])[0]
    if not fills and (scale, offset) == (1, 0):
        return array
    dtype = float_type(array.dtype)

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        packed = array.read(axis, start, stop)
        values = packed.astype(dtype, copy=not packed.flags.writeable)  # What a reader keeps is read-only.
        with np.errstate(over="ignore"):  # A fill value may be beyond the range of the data's type.
            for fill in fills:
                np.copyto(values, np.nan, where=packed == fill)
        if (scale, offset) != (1, 0):
            values *= scale
            values += offset
        return values

    return replace(array, dtype=dtype, read=read)
