"""Sparse tensors as text, one entry a line: the .tns files of FROSTT and of the Tensor Toolbox."""

import gzip
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from tensoratoms.io.stored import damaged, decoding
from tensoratoms.sources.sparse import LONGEST_AXIS, SparseSource, grouped

_LINES_AT_ONCE = 1 << 16
_ADVICE = "Each line needs an entry's indices and then its value, with spaces between, as in '3 1 4 0.5'."


def is_tns(path: Path) -> bool:
    return path.name.lower().endswith((".tns", ".tns.gz"))


def open_tns(paths: list[Path], sample_axis: int = 0) -> SparseSource:
    """Read the files' entries. Several files join along the sample axis."""
    parts = [_read(path) for path in paths]
    shapes, order = [shape for _, _, shape, _ in parts], len(parts[0][2])
    if not isinstance(sample_axis, int | np.integer) or not -order <= sample_axis < order:
        raise ValueError(
            f"The sample axis of {paths[0]} is one number from 0 to {order - 1}; got {sample_axis!r}."
        )
    first, length = int(sample_axis) % order, 0
    for path, (indices, _, shape, _) in zip(paths, parts, strict=True):
        if len(shape) != order:
            raise ValueError(
                f"{paths[0]} has {order} axes, but {path} has {len(shape)}. They cannot be joined."
            )
        indices[:, first] += min(length, LONGEST_AXIS)
        length += shape[first]
    others = [axis for axis in range(order) if axis != first]
    indices, values = (_joined([part[place] for part in parts]) for place in (0, 1))
    sizes = [length, *np.max(shapes, axis=0)[others]]
    source = SparseSource(grouped([indices[:, axis] for axis in (first, *others)], values, sizes))
    source.open_ended = not any(stated for *_, stated in parts)
    return source


def _joined(arrays: list) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray, list[int], bool]:
    """Indices from 0, values, the shape, and whether the file states it."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with decoding(path), opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if _has_content(line))
        number, line = next(lines, (1, ""))
        shape: list[int] = []
        count, rest = None, chain([line], file)
        if line.lstrip()[:1].isalpha():
            shape, count, number = _header(path, line, lines)
            rest = chain(file)
        order = len(shape) or max(2, len(line.partition("#")[0].split()) - 1)
        indices, values = _plain_entries(path, number, order) or _entries(path, rest, number, order)
    if count is not None and count != len(values):
        raise damaged(path, f"its header counts {count:,} entries, and {len(values):,} follow")
    if not len(values) and not shape:
        raise ValueError(f"{path} holds no entries. {_ADVICE}")
    # Both layouts count from 1, but some programs write indices from 0.
    indices -= indices.min(initial=1)
    spanned = (indices.max(axis=0, initial=0) + 1).tolist()
    if shape and np.greater(spanned, shape).any():
        raise damaged(
            path, f"its header gives the shape {tuple(shape)}, and its entries span {tuple(spanned)}"
        )
    return indices, values, shape or spanned, bool(shape)


def _has_content(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _header(path: Path, kind: str, lines: Iterator[tuple[int, str]]) -> tuple[list[int], int, int]:
    """The shape and the number of entries that follow a Tensor Toolbox header, and the line they start on."""
    if kind.split() != ["sptensor"]:
        raise ValueError(
            f"{path} starts with {kind.strip()[:40]!r}, not with an entry or 'sptensor'. "
            "Put # before a title; export a dense tensor as .mat or as an sptensor."
        )
    numbered = list(islice(lines, 3))
    rows = [line.split() for _, line in numbered]
    numeric = len(rows) == 3 and all(word.isdecimal() for word in chain(*rows))
    if not numeric or rows[0] != [str(len(rows[1]))] or len(rows[2]) != 1 or len(rows[1]) < 2:
        raise damaged(path, "'sptensor' needs three more lines: two or more axes, their sizes, the entries")
    return list(map(int, rows[1])), int(rows[2][0]), numbered[-1][0] + 1


def _plain_entries(path: Path, first: int, order: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The entries from line `first` on, in one quick call. None unless all have integers in range."""
    entry = np.dtype([("indices", np.int32, order), ("value", float)])
    with warnings.catch_warnings(action="error"):  # NumPy 2.0 only warns as it reads 1.5 as 1.
        try:
            table = np.loadtxt(path, entry, skiprows=first - 1, ndmin=1, encoding="utf-8-sig")
        except (ValueError, Warning):
            return None
    indices = np.asfortranarray(table["indices"])
    return (indices, table["value"]) if 0 <= indices.min() <= indices.max() <= LONGEST_AXIS else None


def _entries(path: Path, lines: Iterator[str], first: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries with indices in any spelling, such as 1e3, or an error that names the line."""
    indices, values = [], []
    while block := list(islice(lines, _LINES_AT_ONCE)):
        if (table := _parsed(block, order)) is None:
            number, line = next(each for each in enumerate(block, first) if _parsed([each[1]], order) is None)
            raise ValueError(
                f"Cannot read line {number} of {path}, {line.strip()[:60]!r}, as {order} whole numbers "
                f"from 1 to {LONGEST_AXIS:,} and a value. {_ADVICE}"
            )
        indices.append(table[:, :-1].astype(np.int32))
        values.append(table[:, -1].copy())
        first += len(block)
    return _joined(indices or [np.empty((0, order), np.int32)]), _joined(values or [np.empty(0)])


def _parsed(lines: list[str], order: int) -> np.ndarray | None:
    if not any(map(_has_content, lines)):
        return np.empty((0, order + 1))
    try:
        table = np.loadtxt(lines, ndmin=2)
    except ValueError:
        return None
    whole = table[:, :-1] == table[:, :-1].round().clip(0, LONGEST_AXIS)
    return table if table.shape[1] == order + 1 and whole.all() else None
