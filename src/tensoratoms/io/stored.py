"""An array as it lies in a file: what every reader returns, and the helpers that readers share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis

# Past these, a header is taken for damaged. An array that can only be read whole counts as a sample.
MAX_SAMPLE_BYTES = 8 << 30
MAX_ARRAY_BYTES = 64 << 40

Shapes = dict[str, tuple[int, ...]]
Y, X, COLOR = Axis("y", "space"), Axis("x", "space"), Axis("color", "color")


@dataclass
class StoredArray:
    """One array of one file, with its axes in the order that the format's own library gives.

    Attributes
    ----------
    read
        `read(axis, start, stop)` gives that range of one axis, and all of the others.
    chunks
        For each axis, how many positions are decoded together. The default is one.
    restarts
        For a stream that decodes along its first axis, the positions where decoding can begin.
    sample_axis
        The axis that counts samples unless the user names one; None if the file is one sample.
    key, variables
        This array's name, and the shape of every array that the file offers.
    files
        Further files that hold parts of this array.
    pause
        Closes the file until the next `read`. It is offered where opening anew would repeat a long scan.
    decoded_whole
        Whether the first `read` decodes all of it, and keeps it.
    read_luma
        `read_luma(start, stop)` gives that range of colour frames as grey bytes, faster than `read` could.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]
    axes: tuple[Axis, ...] = ()
    chunks: tuple[int, ...] = ()
    restarts: np.ndarray | None = None
    sample_axis: int | None = 0
    key: str | None = None
    variables: Shapes = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    pause: Callable[[], None] | None = None
    decoded_whole: bool = False
    read_luma: Callable[[int, int], np.ndarray] | None = None


class KeyNeeded(ValueError):
    """A file holds several arrays, and none of them stands out."""

    def __init__(self, path: Path, variables: Shapes) -> None:
        super().__init__(f"{path} holds several arrays: {_listed(variables)}. Choose one with --key or key=.")
        self.variables = variables


def choose(path: Path, variables: Shapes, key: str | None) -> str:
    """The array that `key` names or, without one, the largest if no other has as many axes."""
    if not variables:
        raise ValueError(f"{path} holds no array of real numbers.")
    if key is not None:
        if (name := key if key in variables else key.strip("/")) not in variables:
            raise ValueError(f"{path} has no numeric array {key!r}. Choose from: {_listed(variables)}.")
        return name
    orders = {name: sum(size > 1 for size in shape) for name, shape in variables.items()}
    largest = max(variables, key=lambda name: prod(variables[name]))
    if sum(order >= orders[largest] for order in orders.values()) > 1:
        raise KeyNeeded(path, variables)
    return largest


def _listed(variables: Shapes, most: int = 20) -> str:
    names = sorted(variables, key=lambda name: -prod(variables[name]))
    listed = ", ".join(f"{name} {variables[name]}" for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def region(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    """The index of a range along one axis."""
    return (*[slice(None)] * axis, slice(start, stop))


def loaded(shape: tuple[int, ...], dtype: Any, load: Callable[[], np.ndarray], **facts: Any) -> StoredArray:
    """An array that its library can only decode whole. That happens once, on first use."""
    kept: list[np.ndarray] = []

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        if not kept:
            kept.append(load())
            kept[0].flags.writeable = False
        return kept[0][region(axis, start, stop)]

    return StoredArray(shape, np.dtype(dtype), read, decoded_whole=True, **facts)


def by_scanning(
    shape: tuple[int, ...], dtype: Any, read_leading: Callable[[int, int], np.ndarray]
) -> Callable[[int, int, int], np.ndarray]:
    """Give a `read` to a format that reads along its first axis alone. Other axes cost a full pass."""

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        if axis == 0:
            return read_leading(start, stop)
        result = np.empty((*shape[:axis], stop - start, *shape[axis + 1 :]), dtype)
        step = max(1, (8 << 20) // (prod(shape[1:]) * result.itemsize))
        for first in range(0, shape[0], step):
            last = min(first + step, shape[0])
            result[first:last] = read_leading(first, last)[region(axis, start, stop)]
        return result

    return read


def transposed(array: StoredArray, order: tuple[int, ...] | None = None) -> StoredArray:
    """The array with its axes permuted; by default reversed, which is what Fortran order means."""
    order = order or tuple(reversed(range(len(array.shape))))
    return StoredArray(
        tuple(array.shape[axis] for axis in order),
        array.dtype,
        lambda axis, start, stop: array.read(order[axis], start, stop).transpose(order),
        chunks=tuple(array.chunks[axis] for axis in order) if array.chunks else (),
    )


def check_length(path: Path, needed: int) -> None:
    """Refuse a file that is shorter than its header says."""
    if needed > (size := path.stat().st_size):
        raise damaged(path, f"its header describes {needed:,} bytes, and it has {size:,}")


def time_axis(axes: tuple[Axis, ...]) -> int:
    """The first axis that is time or, without one, the first axis."""
    return next((index for index, axis in enumerate(axes) if axis.kind == "time"), 0)


def check_size(path: Path, shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse, before it is allocated, something that has to be in memory at once and is absurdly large."""
    if (size := prod(map(int, shape)) * np.dtype(dtype).itemsize) > MAX_SAMPLE_BYTES:
        raise ValueError(
            f"{path} asks for {size / 2**30:,.0f} GiB to be read at once (shape {shape}), and the limit is "
            f"{MAX_SAMPLE_BYTES >> 30} GiB. Its header may be damaged, or the sample axis may be another."
        )


def require(module: str, purpose: str, packages: str | None = None) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        packages = packages or module
        raise ImportError(f"{purpose} needs {packages}. Install with: pip install {packages}") from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a bad file, and each has its own kinds, into one message."""
    try:
        yield
    except (ImportError, MemoryError, PermissionError, FileNotFoundError, Warning):
        raise
    except Exception as error:
        if _raised_here(error):
            raise
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise damaged(path, f"or of another format: {reason}") from error


def _raised_here(error: Exception) -> bool:
    """Whether this is one of the package's own messages, which already say what to do."""
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    module = trace.tb_frame.f_globals.get("__name__", "") if trace else ""
    return isinstance(error, ValueError) and module.startswith("tensoratoms.") and str(error).endswith(".")


def damaged(path: Path, reason: str) -> ValueError:
    """The error for a file that cannot be decoded."""
    return ValueError(f"Cannot read {path}: it is cut short or damaged ({reason}). Copy or export it again.")
