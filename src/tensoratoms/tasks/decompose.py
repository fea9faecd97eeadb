"""Decomposing one whole tensor in one call, with results that TensorLy's functions accept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensoratoms.estimators.cp import OnlineCP
from tensoratoms.estimators.tucker import OnlineTucker
from tensoratoms.sources.arrays import ArraySource, as_source
from tensoratoms.sources.base import Source, float_type
from tensoratoms.sources.sparse import SparseSource
from tensoratoms.tasks.columns import unit


def cp(X: Any, rank: int, nonnegative: bool = True, **settings: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """Approximate a tensor by a sum of `rank` rank-one tensors, skipping NaN.

    The slices along one mode are the samples of an `OnlineCP`, which takes the other `settings`.

    Returns
    -------
    weights : (rank,), in falling order
    factors : one (mode size, rank) array per mode, with unit-norm columns
    """
    source, mode = _tensor(X, settings), 0
    if isinstance(source, ArraySource) and source.in_memory and not _has_per_mode(settings):
        # With the longest mode as samples, the atoms are smallest. Moving it costs a copy of each piece.
        mode = int(np.argmax(source.shape)) if max(source.shape) > 4 * len(source) else 0
        source = ArraySource(np.moveaxis(source.array, mode, 0))
    if isinstance(init := settings.get("init"), list | tuple) and len(init) == len(source.shape):
        settings["init"] = init[1:]  # The first factor is the codes, which follow from the others.
    with _own_positions(X):
        model = OnlineCP(rank, constraint="nonnegative" if nonnegative else None, **settings).fit(source)
    factors = model.factors_
    factors.insert(mode, model.transform(source).astype(np.float64))
    weights, dtype = (
        np.prod([np.linalg.norm(factor, axis=0) for factor in factors], axis=0),
        float_type(source.dtype),
    )
    order = np.argsort(-weights, kind="stable")
    return weights[order].astype(dtype), [
        np.ascontiguousarray(unit(each)[:, order], dtype) for each in factors
    ]


def tucker(
    X: Any, rank: Any, nonnegative: bool = False, **settings: Any
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Approximate a tensor that fits in memory by a core and a factor for every mode, skipping NaN.

    The tensor is the one sample of an `OnlineTucker`, which takes the other `settings`. Factors are
    orthonormal, with ranks cut to their mode's size, unless `nonnegative`.

    Returns
    -------
    core : (J1, ..., JN)
    factors : one (mode size, Jk) array per mode
    """
    source = _tensor(X, settings)
    sample = source.as_one_sample() if isinstance(source, SparseSource) else source.read(0, len(source))[None]
    if np.shape(rank) not in ((), (len(source.shape),)) or np.asarray(rank).dtype.kind not in "iu":
        raise ValueError(f"rank must be an integer, or one for each mode of {source.shape}; got {rank!r}.")
    if not nonnegative:
        rank = np.minimum(rank, source.shape).tolist()
    with _own_positions(X):
        model = OnlineTucker(rank, constraint="nonnegative" if nonnegative else None, **settings).fit(sample)
    core = model.encode(sample)[0]
    return core, [factor.astype(core.dtype) for factor in model.factors_]


@contextmanager
def _own_positions(X: Any) -> Iterator[None]:
    """Name an infinity by its place in the tensor, and not in the samples that were made of it."""
    try:
        yield
    except ValueError:
        if isinstance(X, np.ndarray) and X.dtype.kind == "f" and len(found := np.argwhere(np.isinf(X))):
            place = tuple(found[0].tolist())
            raise ValueError(
                f"The tensor holds infinity at position {place}. Use NaN for a missing value."
            ) from None
        raise


def _has_per_mode(settings: dict[str, Any]) -> bool:
    return any(isinstance(value, list | tuple) for value in settings.values())


def _tensor(X: Any, settings: dict[str, Any]) -> Source:
    if unfit := {"center", "merge", "constraint"} & set(settings):
        raise ValueError(f"A decomposition has no place for {unfit.pop()}. Use OnlineCP or OnlineTucker.")
    source = as_source(X)
    if len(source.shape) < 2:
        raise ValueError(f"Expected a tensor of two or more modes; got shape {source.shape}.")
    return source
