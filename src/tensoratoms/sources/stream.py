"""Batches that come once, from an iterator."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from tensoratoms.sources.arrays import ArraySource, as_source
from tensoratoms.sources.base import Source, float_type
from tensoratoms.sources.gate import Layout, Window, admit, check_samples
from tensoratoms.sources.sparse import SparseSource


def batches_of(stream: Iterator[Any], wanted: Callable[[Source], int]) -> Iterator[Source]:
    """The nonempty batches. The first ones are joined, up to `wanted(batch)` samples, for a good start."""
    sources = _checked(stream)
    held: list[Any] = []
    try:
        for source in sources:
            count = sum(map(len, held))
            sparse = isinstance(source, SparseSource)
            mixed = held and sparse != isinstance(held[0], SparseSource)
            if mixed or count + len(source) > wanted(source):
                sources = chain([source], sources)
                break
            # A copy, since an iterator may fill the same array again.
            raw, rows = source.read(0, len(source)) if sparse else np.array(source), np.arange(len(source))
            piece = admit(
                Window(raw, rows, rows + count), Layout.merging(raw.shape[1:]), float_type(raw.dtype)
            )
            if not sparse:
                piece.checked()
            held.append(source if sparse else ArraySource(raw, source.axes))
    except Exception:
        yield from _joined(held)  # What came before a bad batch is still learned.
        raise
    yield from _joined(held)
    yield from sources


def _joined(held: list[Any]) -> Iterator[Source]:
    if held and isinstance(held[0], SparseSource):
        yield SparseSource.joining(held)
    elif held:
        joined = [ArraySource(np.concatenate([source.array for source in held]), held[0].axes)]
        held.clear()
        yield joined.pop()


def _checked(stream: Iterator[Any]) -> Iterator[Source]:
    shape = None
    for number, batch in enumerate(stream, 1):
        source = as_source(batch)
        if source.shape[:1] == (0,):
            continue
        check_samples(source)
        shape = shape or source.sample_shape
        if source.sample_shape != shape:
            raise ValueError(
                f"Batch {number} has samples of shape {source.sample_shape}, but earlier ones had {shape}. "
                "A batch is (n_samples, I1, ..., IN)."
            )
        yield source
